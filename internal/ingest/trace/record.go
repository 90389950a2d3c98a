package trace

import "github.com/hopsight/hopsight/internal/model"

// packetFor returns the packet that a sighting is of, making it if need be.
func (j *Joiner) packetFor(s *model.Sighting, at model.Time) *packet {
	if j.table.above(8) {
		j.makeRoom(at)
	}
	p, hash := j.table.find(&s.Flow, s.Packet)
	if p == nil {
		p = j.newPacket(s, s.Packet, hash, at)
	}
	return p
}

func (j *Joiner) newPacket(s *model.Sighting, id, hash uint64, at model.Time) *packet {
	p := j.table.insert(&s.Flow, id, hash)
	j.begin(p, s, at)
	j.table.start(at)
	j.table.schedule(p, at.Add(j.timeout()))
	return p
}

func (j *Joiner) begin(p *packet, s *model.Sighting, at model.Time) {
	p.time, p.first, p.last, p.sampling = s.Time, at, at, s.Sampling
}

// note takes what a sighting says about the packet as a whole.
func (p *packet) note(s *model.Sighting) {
	p.time = min(p.time, s.Time)
	p.weight = max(p.weight, s.Weight)
	p.interest = max(p.interest, s.Interest)
	if p.length == 0 || s.Length != 0 && s.Length < p.length {
		p.length = s.Length // the least, as a tunnel adds to it
	}
	if p.sampling == model.OnChange {
		p.sampling = s.Sampling
	}
}

// noteCopy keeps the headers of the copy from nearest the sender.
func (p *packet) noteCopy(s *model.Sighting) {
	p.fringe = p.fringe || s.Fringe
	p.tunnelled = p.tunnelled || s.OuterTTL != 0
	if len(s.Header) > 0 && (len(p.header) == 0 || s.TTL > p.headerTTL) {
		p.header, p.headerTTL = append(p.header[:0], s.Header...), s.TTL
	}
}

// addRecord takes a postcard or a mirrored copy.
func (j *Joiner) addRecord(s *model.Sighting) {
	at, hop := j.arrival(s), &s.Hops[0]
	from := j.net.reporter(hop.Node)
	if from == nil {
		j.stats.Shed++
		j.passOn(s)
		return
	}
	from.hear(at, s.Sampling != model.OnChange)
	p := j.packetFor(s, at)
	dropped := s.Verdict == model.Dropped

	same, newNode := p.match(from, levelOf(s))
	// A node may send both a postcard and a drop report for one packet.
	again := func() bool { return same != nil && (!dropped || p.drops > 0) }
	if p.twins == nil && again() && !sameEvent(same, hop, at, dropped) {
		j.startTwins(p)
	}
	if p.twins != nil {
		p = j.twinFor(p, s, from, at)
		same, newNode = p.match(from, levelOf(s))
	}
	if again() {
		complete(&same.hop, hop)
		same.doubled = true
		j.stats.Duplicates++
		return
	}
	if p.twin {
		j.lull = max(j.lull, min(hop.Delay, maxTimeout))
	}
	if p.state == nil {
		p.state = j.net.flow(&s.Flow, at)
	}
	p.note(s)
	p.noteCopy(s)
	if dropped {
		p.drop, p.showsLoss = s.Drop, s.ShowsLoss
		p.drops++
		if !p.drop.At.Node.Known() {
			p.drop.At = model.Place{Node: hop.Node, Port: hop.Out}
		}
	}
	if same != nil {
		complete(&same.hop, hop)
	} else if p.size < maxRecords {
		r := j.table.prepend(&p.records, hop, at)
		r.from, r.ttl = from, levelOf(s)
		p.size++
		if newNode {
			p.nodes++
		}
	}
	j.heardOf(p, at)
	if p.stage == open {
		j.finishIfComplete(p)
	}
}

// heardOf restarts the wait for a packet of which there is news.
func (j *Joiner) heardOf(p *packet, at model.Time) {
	if !p.twin {
		j.lull = max(j.lull, min(at.Sub(p.last), maxTimeout))
	}
	p.last = max(p.last, at)
	if p.stage == done {
		p.grew = true
		return
	}
	p.uncount()
	p.stage = open
}

// match returns the node's record at this TTL, and whether it has none at any.
func (p *packet) match(from *reporter, ttl level) (same *record, newNode bool) {
	newNode = true
	for r := p.records; r != nil; r = r.next {
		if r.from == from {
			if r.ttl == ttl {
				return r, false
			}
			newNode = false
		}
	}
	return nil, newNode
}

// complete gives a hop what only a second record of it has.
func complete(h, other *model.Hop) {
	if h.In == model.NoPort {
		h.In = other.In
	}
	if h.Out == model.NoPort {
		h.Out = other.Out
	}
	missing := other.Has &^ h.Has
	if missing&model.HasDelay != 0 {
		h.Delay = other.Delay
	}
	if missing&model.HasQueue != 0 {
		h.Queue, h.QueueID = other.Queue, other.QueueID
	}
	if missing&model.HasClock != 0 {
		h.Clock = other.Clock
	}
	h.Has |= missing
}
