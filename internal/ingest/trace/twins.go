package trace

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// twinGap is how far apart two records that read the same must arrive to be of
	// two packets, where the node gave no timestamp to tell by.
	twinGap = 10 * time.Millisecond
	// twinLag is the longest that a twin's records can trail each other before it
	// seems that some are of later packets, and so that loss is still to show.
	twinLag = 100 * time.Millisecond
)

// twins is the packets that share one fingerprint, as a UDP flow's do if its IP
// id and payload never change. Each node's records go to them in order, which
// is exact while nothing is lost. A loss shows once the lag outgrows the timeout.
type twins struct {
	salt uint64
	// Twins are numbered from 0, the first packet. Those before oldest take no more records.
	oldest, count uint64
	turns         []turn
	seen          model.Time
	nextFree      *twins
}

// turn is the twin that one node's next record at a TTL and port goes to.
type turn struct {
	from *reporter
	ttl  level
	out  uint32
	next uint64
}

// sameEvent tells a second record of one packet from a second packet that looks
// the same. With no timestamp to tell by, a third such record is another packet's.
func sameEvent(r *record, hop *model.Hop, at model.Time, dropped bool) bool {
	both := r.hop.Has & hop.Has
	switch {
	case both&model.HasClock != 0:
		return r.hop.Clock == hop.Clock
	case dropped, r.doubled, both&model.HasDelay != 0 && r.hop.Delay != hop.Delay:
		return false
	}
	return at.Sub(r.at) < twinGap
}

// startTwins makes p the first of several packets.
func (j *Joiner) startTwins(p *packet) {
	t := j.table.freeTwins
	if t == nil {
		t = new(twins)
	}
	j.table.freeTwins = t.nextFree
	*t = twins{salt: model.Mix(p.id, uint64(p.first)), count: 1, turns: t.turns[:0]}
	p.twins, p.twin = t, true
}

// twin returns the nth packet with first's fingerprint, or nil if it is gone.
func (j *Joiner) twin(first *packet, n uint64) *packet {
	if n == 0 {
		return first
	}
	p, _ := j.table.find(&first.flow, first.twins.salt+n)
	return p
}

// twinFor returns the twin that a record is of, making it if need be.
func (j *Joiner) twinFor(first *packet, s *model.Sighting, from *reporter, at model.Time) *packet {
	t, hop := first.twins, &s.Hops[0]
	t.seen = at
	for ; t.oldest < t.count; t.oldest++ {
		if p := j.twin(first, t.oldest); p != nil && p.stage == open {
			break
		}
	}
	turn := t.turnOf(from, levelOf(s), hop.Out)
	// A turn that starts late is on a new path, which the older twins did not take.
	var since model.Time
	if turn.next == 0 && at.Sub(first.first) > j.timeout() {
		since = at.Add(-hop.Delay - twinLag/4)
	}
	if turn.next > 0 && hop.Has&model.HasClock != 0 {
		if p := j.twin(first, turn.next-1); p != nil {
			if same, _ := p.match(from, levelOf(s)); same != nil && same.hop.Has&model.HasClock != 0 && same.hop.Clock == hop.Clock {
				return p
			}
		}
	}
	for turn.next = max(turn.next, t.oldest); turn.next < t.count; {
		p := j.twin(first, turn.next)
		if turn.next++; p != nil && p.last >= since && p.awaits(from, levelOf(s)) {
			return p
		}
	}
	id := t.salt + t.count
	p, hash := j.table.find(&first.flow, id)
	if p == nil {
		p = j.newPacket(s, id, hash, at)
		p.twin, p.echo = true, t.count == 1 && first.stage == done && !first.lost
	}
	t.count++
	turn.next = t.count
	return p
}

func (t *twins) turnOf(from *reporter, ttl level, out uint32) *turn {
	for i := range t.turns {
		if turn := &t.turns[i]; turn.from == from && turn.ttl == ttl && turn.out == out {
			return turn
		}
	}
	if len(t.turns) == maxRecords {
		t.turns = slices.Delete(t.turns, 0, 1)
	}
	t.turns = append(t.turns, turn{from: from, ttl: ttl, out: out})
	return &t.turns[len(t.turns)-1]
}

// awaits reports whether a record may be this twin's: it has none like it, and
// was not dropped before it got there.
func (p *packet) awaits(from *reporter, ttl level) bool {
	if p.stage != open {
		return false
	}
	beyond := p.drops > 0
	for r := p.records; r != nil; r = r.next {
		if r.from == from && r.ttl == ttl {
			return false
		}
		beyond = beyond && ttl < r.ttl
	}
	return !beyond
}
