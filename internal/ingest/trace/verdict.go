package trace

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// settle is how long a packet on an unproven path waits for others to bear it out.
	settle = 150 * time.Millisecond
	// maxHold is how long past its timeout a short journey waits for evidence.
	maxHold = 2500 * time.Millisecond
	recheck = 150 * time.Millisecond
	// maxLife ends the wait for a packet that keeps being seen.
	maxLife = 5 * time.Second
	// linger is how long a packet with records missing is kept after it is sent on.
	linger = time.Second
)

// finishIfComplete sends a packet on at once if every node on its proven route has spoken.
func (j *Joiner) finishIfComplete(p *packet) {
	f := p.state
	r := f.routes[0]
	if f.proofs < proven || r == nil || p.first < f.wary ||
		int(p.nodes) != len(r.steps) && (p.drops == 0 || p.drop.Class == model.ExpiredDrop) {
		return
	}
	if p.twin && p.size > p.nodes && p.size < 2*p.nodes {
		return // its other copies would be taken for the next twin's
	}
	j.assemble(p)
	if !r.begins(j.visits) {
		return
	}
	switch last := &j.visits[len(j.visits)-1]; {
	case p.drops > 0:
		if last.node.id == p.drop.At.Node && p.drop.Class != model.ExpiredDrop {
			j.finishLost(p)
		}
	case len(j.visits) < len(r.steps), j.net.stuck(p, r, last):
	case f.arrivalBin/binsPerSecond == binOf(p.first)/binsPerSecond && f.arrivals != 0:
		j.deliver(p, r)
	case j.net.ending(p, last) == arrived: // looked up once a second, which also keeps the facts fresh
		if !r.partial {
			j.net.learnLinks(p, j.visits)
			j.deliver(p, r)
		}
	}
}

// review moves on a packet that has come due, and puts it back on the wheel unless it is gone.
func (j *Joiner) review(p *packet) {
	quiet := p.last.Add(j.timeout())
	switch {
	case (p.stage == open || p.stage == done) && quiet > j.now && !j.flushing && j.now.Sub(p.first) < maxLife:
		j.table.schedule(p, quiet)
		return
	case p.stage == done && p.twins != nil && !j.flushing && j.now.Sub(p.twins.seen) < j.timeout()+linger:
		// It stays for its twins to be found by.
	case p.stage == done:
		j.retire(p)
		j.table.remove(p)
		return
	case p.stage == open:
		j.close(p)
	case p.stage == settling:
		j.assemble(p)
		j.judge(p)
	default:
		j.sentence(p)
	}
	j.table.schedule(p, j.now.Add([...]time.Duration{settling: settle, doubted: recheck, done: linger}[p.stage]))
}

// close ends the wait for a packet's records.
func (j *Joiner) close(p *packet) {
	if p.stacked() {
		j.finishStack(p)
		return
	}
	j.assemble(p)
	if j.finishLost(p) {
		return
	}
	if p.fringe { // its missing copies are neither lost packets nor lost telemetry
		p.stage = done
		return
	}
	if r := p.state.routes[0]; p.echo && r != nil && r.reach(j.visits) > 0 && 2*len(j.visits) <= len(r.steps) {
		j.stats.Duplicates += uint64(p.size)
		p.stage = done
		return
	}
	p.stage = settling
	j.learn(p)
	if f := p.state; f.proofs >= proven && !j.flushing && f.routes[0].reach(j.visits) > 0 {
		j.judge(p)
	}
}

// finishLost sends on the packet in hand if it looped or a node reported its drop.
func (j *Joiner) finishLost(p *packet) bool {
	looped := j.findLoop(p)
	if !looped && p.drops == 0 {
		return false
	}
	if !looped {
		j.fillToDrop(p)
	}
	out := j.compose(p)
	// A node that reports nothing but drops gives no share of loss.
	watched := p.nodes > 1 || p.state.routes[0] != nil && len(p.state.routes[0].steps) > 1
	out.Partial, out.ShowsLoss = true, p.showsLoss || watched && p.sampling != model.OnChange
	if p.drops > 0 {
		out.Verdict, out.Drop = model.Dropped, p.drop
		if r := j.net.reporters[p.drop.At.Node]; r != nil {
			r.bins.at(binOf(p.first)).dropped += p.drops
		}
	}
	if looped {
		markLooped(out)
	}
	p.stage, p.lost, p.state.dropReported = done, true, max(p.state.dropReported, p.first)
	j.emit(out)
	return true
}

// fillToDrop fills the way to the node that dropped the packet, whose own egress port may be any.
func (j *Joiner) fillToDrop(p *packet) {
	last := &j.visits[len(j.visits)-1]
	port := last.hop.Out
	last.hop.Out = model.NoPort
	if r, reach := p.state.follows(j.visits); r != nil {
		j.fill(r, reach)
	}
	j.visits[len(j.visits)-1].hop.Out = port
}

func (j *Joiner) fill(r *route, steps int) {
	j.visits, j.spare = r.fill(j.spare[:0], j.visits, steps), j.visits
}

// place fills j.visits from what is known, and returns the flow's route if the packet kept to it.
func (j *Joiner) place(p *packet) (r *route, partial bool) {
	r, reach := p.state.follows(j.visits)
	if r == nil {
		return nil, j.patch(p)
	}
	j.fill(r, reach)
	return r, r.partial
}

// judge decides whether the packet in hand got to the end of its path.
func (j *Joiner) judge(p *packet) {
	r, partial := j.place(p)
	seen, last := len(j.visits), &j.visits[len(j.visits)-1]
	var silent witnesses
	end := short
	if r != nil && seen < len(r.steps) {
		for i := seen; i < len(r.steps); i++ {
			silent.add(r.steps[i].node)
		}
		if partial {
			silent = j.net.ahead(p, last)
		}
	} else if end = j.net.ending(p, last); end == short {
		silent = j.net.ahead(p, last)
	} else if end == arrived && r != nil && j.net.stuck(p, r, last) {
		end = short
		silent.add(last.node)
	}
	f, onChange := p.state, p.sampling == model.OnChange
	switch {
	case onChange && j.sinks.covers(&p.flow, p.first):
		j.stats.Duplicates++
		p.stage = done
	case end == arrived && r != nil:
		j.deliver(p, r)
	case end == arrived && !onChange:
		out := j.compose(p)
		out.Verdict, out.Partial, out.ShowsLoss = model.Delivered, partial, seen > 1 && !partial && !f.unordered
		f.arrive(binOf(p.first))
		j.send(p, out)
	case end != short, onChange, p.echo, f.unordered,
		// The next node did see it, so the order of its records is wrong.
		silent.nodes[0] != last.node && firstOf(j.visits, silent.nodes[0]) != nil,
		j.flushing && j.lastRecord.Sub(p.last) < j.timeout(),
		j.shedAt != 0 && p.first.Sub(j.shedAt) < maxTimeout,
		// Most likely the drop's own report was lost.
		f.dropReported != 0 && p.first.Sub(f.dropReported).Abs() < time.Second:
		j.unfinished(p)
	default:
		j.doubt(p, &silent)
	}
}

// deliver sends on a packet whose visits are now one to each step of its route.
func (j *Joiner) deliver(p *packet, r *route) {
	f, vs, bin := p.state, j.visits, binOf(p.first)
	out := j.compose(p)
	out.Verdict, out.Partial = model.Delivered, r.partial
	if last := &vs[len(vs)-1]; bin > f.arrivalBin && len(vs) > 1 {
		j.net.learnEnd(p, last)
	}
	f.arrive(bin)
	if p.sampling != model.OnChange && len(vs) > 1 && !r.partial && !f.unordered {
		j.net.countCrossings(r, vs, p.first)
		last := r.steps[len(vs)-2].site
		out.ShowsLoss = last != nil && !j.net.hides(last, p.first) && (!p.twin || p.last.Sub(p.first) < twinLag)
	}
	if int(p.nodes) >= len(vs) {
		f.patched = 0
	} else if f.patched++; f.patched == 1 {
		f.patchedSince = p.first
	}
	j.send(p, out)
}

// countCrossings notes that a packet crossed each link, and whose records of it were lost.
func (n *network) countCrossings(r *route, vs []visit, at model.Time) {
	bin, run := binOf(at), 0
	if last := &vs[len(vs)-1]; last.high != last.low {
		end := &r.steps[len(vs)-1]
		if end.site == nil {
			end.site = n.site(last.node, last.hop.Out, last.node, 1, at)
		}
		if s := end.site; s != nil {
			s.bins.at(bin).due++
			s.seen = at
		}
	}
	runs := n.runs.at(bin)
	for i := range len(vs) - 1 {
		v := &vs[i]
		if s := r.steps[i].site; s != nil {
			s.bins.at(bin).due++
			s.seen = at
		}
		v.node.bins.at(bin).holes.count(v.filled())
		switch {
		case !v.filled():
			run = 0
		case at.Sub(v.node.heard) > time.Second:
			continue // a node that is out says nothing about the others
		default:
			run++
		}
		for length := range min(i+1, maxDepth) {
			runs[length].count(run > length)
		}
	}
}

// doubt holds a short journey until the evidence says whether it was dropped.
func (j *Joiner) doubt(p *packet, silent *witnesses) {
	last := &j.visits[len(j.visits)-1]
	p.site = j.net.site(last.node, last.hop.Out, silent.nodes[0], silent.count, p.first)
	if p.site == nil {
		j.unfinished(p)
		return
	}
	p.site.beyond, p.stage = silent.nodes[silent.count-1], doubted
	j.net.expect(p, p.site.beyond)
	*j.net.shorts.at(binOf(p.first))++
	p.count()
	if p.state != &j.net.stranger {
		j.extend(p, silent)
	}
	if p.state.swallowed(binOf(p.first)) {
		j.infer(p, p.state.hole)
	}
}

// sentence looks again at a journey in doubt.
func (j *Joiner) sentence(p *packet) {
	f, s, bin := p.state, p.site, binOf(p.first)
	over := j.flushing || j.now.Sub(p.last) > j.timeout()+maxHold
	guilty := !f.swallowed(bin) && j.guilty(s, bin)
	if guilty && f.at == s && f.bins >= 4 && bin >= f.first-1 {
		f.convict() // the link loses packets, and this flow has lost all of its own
	}
	switch {
	case j.shedAt != 0 && p.first.Sub(j.shedAt).Abs() < maxTimeout:
		p.uncount()
		j.assemble(p)
		j.unfinished(p)
	case f.swallowed(bin):
		j.infer(p, f.hole)
	// While one flow may turn out to bear all the loss, the others wait.
	case guilty && (over || j.ripe(s) >= bin+nearby && s.streaking < bin-2*nearby):
		if j.blames(s, bin, f.arrivedIn(bin, bin)) {
			j.infer(p, s)
		} else {
			j.acquit(p)
		}
	case over:
		j.acquit(p)
	}
}

func (j *Joiner) acquit(p *packet) {
	s := p.site
	silent := witnesses{nodes: [maxDepth]*reporter{s.next, s.beyond}, count: 2}
	j.assemble(p)
	j.place(p)
	out := j.compose(p)
	out.Partial, out.ShowsLoss = true, silent.heardSince(p.first.Add(binWidth)) && (s.depth > 1 || !j.net.hides(s, p.first))
	if j.suspects(s, binOf(p.first)) {
		out.Drop = model.Drop{At: s.place(), Inferred: true}
	}
	j.send(p, out)
}

// infer sends a packet on as dropped at a site, which may lie past its last record.
func (j *Joiner) infer(p *packet, s *site) {
	j.assemble(p)
	if r, _ := j.place(p); r != nil && r.index(s.node) >= len(j.visits) {
		j.fill(r, r.index(s.node)+1)
	}
	if p.state.swallowed(binOf(p.first)) {
		p.uncount() // so that the link's other flows are judged on their own
	}
	out := j.compose(p)
	out.Verdict, out.Drop = model.Dropped, model.Drop{At: s.place(), Inferred: true}
	out.Partial, out.ShowsLoss, p.lost = true, true, true
	j.send(p, out)
}

func (j *Joiner) unfinished(p *packet) {
	out := j.compose(p)
	out.Partial, out.ShowsLoss = true, false
	j.send(p, out)
}

// giveUp sends a packet on with what its own records prove, and no more.
func (j *Joiner) giveUp(p *packet) {
	p.uncount()
	if p.stacked() {
		j.finishStack(p)
		return
	}
	if j.assemble(p); !j.finishLost(p) {
		j.unfinished(p)
	}
}

// makeRoom frees a good part of a full table, giving up on packets only if it must.
func (j *Joiner) makeRoom(now model.Time) {
	j.table.sweep(now.Add(-j.lull / 2))
	for j.table.above(7) {
		p := j.table.earliest()
		if p.stage != done {
			j.stats.Shed++
			j.giveUp(p)
			j.shedAt = now // its other records will look like a packet that stopped short
		}
		j.table.remove(p)
	}
}

// retire takes a last look at a packet that was sent on. If it turns out to
// have gone further, its flow's route was wrong, and a drop or loop is still told.
func (j *Joiner) retire(p *packet) {
	if !p.grew || p.lost || p.stacked() {
		return
	}
	j.assemble(p)
	if j.finishLost(p) {
		p.state.wary = j.now.Add(maxLife)
	} else if r, _ := p.state.follows(j.visits); r == nil || r.reach(j.visits) == len(j.visits) {
		j.learn(p)
	}
}
