package trace

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/prefetch"
)

// sinkLog remembers which flows a sink reports on. A sink's report has no
// fingerprint, so it is by flow that other records of its packet are left out.
type sinkLog struct {
	slots *[1 << 16]sinkSlot
	// A write that misses the cache holds up all the writes after it, so the
	// latest few notes wait here for their slots to come.
	waiting [4]sinkNote
	notes   uint
}

type sinkSlot struct{ tag, bin uint32 }

type sinkNote struct {
	sinkSlot
	at  uint16
	due bool
}

func (l *sinkLog) note(flow *model.Flow, at model.Time) {
	if l.slots == nil {
		l.slots = new([1 << 16]sinkSlot)
	}
	hash, n := flow.Hash(0), l.writeOldest()
	n.tag, n.bin, n.at, n.due = uint32(hash>>32), uint32(binOf(at)), uint16(hash), true
	prefetch.Of(&l.slots[n.at])
}

// writeOldest returns the place that this frees.
func (l *sinkLog) writeOldest() *sinkNote {
	l.notes++
	n := &l.waiting[l.notes%uint(len(l.waiting))]
	if n.due {
		l.slots[n.at], n.due = n.sinkSlot, false
	}
	return n
}

// covers reports whether a sink has reported the flow since shortly before a time.
func (l *sinkLog) covers(flow *model.Flow, at model.Time) bool {
	if l.slots == nil {
		return false
	}
	for range l.waiting {
		l.writeOldest()
	}
	hash := flow.Hash(0)
	slot := l.slots[uint16(hash)]
	return slot.tag == uint32(hash>>32) && int32(slot.bin-uint32(binOf(at))) >= -binsPerSecond
}

// wholePath sends on a journey that needs no joining.
func (j *Joiner) wholePath(s *model.Sighting) {
	if s.Verdict != model.Dropped && s.Verdict != model.Looped {
		j.sinks.note(&s.Flow, s.Time)
		j.emit(&s.Journey)
		return
	}
	if j.table.packets > 0 && s.Flow.Kind != model.NoFlow {
		p := j.packetFor(s, j.arrival(s))
		p.uncount()
		p.stage, p.lost = done, true
	}
	out := &j.journey
	hops := append(out.Hops[:0], s.Hops...)
	*out = s.Journey
	out.Hops = hops
	if out.Verdict == model.Dropped {
		markStackLoop(out)
	}
	j.emit(out)
}

// addStack takes a stack seen in mid-path. Of one packet's stacks the longest is kept.
func (j *Joiner) addStack(s *model.Sighting) {
	at := j.arrival(s)
	p := j.packetFor(s, at)
	hops := s.Hops[:min(len(s.Hops), maxRecords)]
	if p.stack != nil && !p.sharesStack(hops, at) {
		if p.stage != done {
			j.giveUp(p)
		}
		j.table.reuse(p)
		j.begin(p, s, at)
	}
	p.note(s)
	if len(hops) <= int(p.depth) {
		if p.stack != nil {
			j.stats.Duplicates++
			if len(hops) == int(p.depth) {
				// A stack that keeps coming is that of one packet after another.
				p.twin, p.stack.doubled = p.twin || p.stack.doubled, true
			}
		}
		return
	}
	j.table.release(&p.stack)
	for i := range hops {
		j.table.prepend(&p.stack, &hops[i], at)
	}
	p.depth, p.delay, p.delayKind = int32(len(hops)), s.Delay, s.DelayKind
	if s.Verdict == model.Dropped {
		p.drop, p.drops, p.showsLoss = s.Drop, 1, s.ShowsLoss
	}
	j.heardOf(p, at)
}

// sharesStack reports whether one of the two stacks begins with the other, as
// those of one packet do.
func (p *packet) sharesStack(hops []model.Hop, at model.Time) bool {
	i := int(p.depth)
	for r := p.stack; r != nil; r = r.next {
		if i--; i >= len(hops) {
			continue
		}
		h, both := &hops[i], hops[i].Has&r.hop.Has
		if h.Node != r.hop.Node || both&model.HasClock != 0 && h.Clock != r.hop.Clock ||
			both&model.HasDelay != 0 && h.Delay != r.hop.Delay {
			return false
		}
	}
	const acrossOneLink = 100 * time.Millisecond
	return len(hops) != int(p.depth) || p.stack.hop.Has&model.HasClock != 0 || !p.twin && at.Sub(p.stack.at) < acrossOneLink
}

// stacked reports whether the packet's stack says more than its other records.
func (p *packet) stacked() bool { return p.records == nil || p.depth > 0 && p.depth >= p.nodes }

// finishStack sends on a packet that was seen only in mid-path, or until its drop.
func (j *Joiner) finishStack(p *packet) {
	out := j.header(p)
	for r := p.stack; r != nil; r = r.next {
		out.Hops = append(out.Hops, r.hop)
	}
	slices.Reverse(out.Hops)
	out.Partial, out.Delay, out.DelayKind = true, p.delay, p.delayKind
	if p.drops > 0 {
		out.Verdict, out.Drop, out.ShowsLoss, p.lost = model.Dropped, p.drop, p.showsLoss, true
		for r := p.records; r != nil; r = r.next {
			if r.hop.Node == p.drop.At.Node && r.hop.Node != out.Hops[len(out.Hops)-1].Node {
				out.Hops = append(out.Hops, r.hop)
			}
		}
	}
	markStackLoop(out)
	p.stage = done
	if out.Verdict == model.Unfinished && j.sinks.covers(&p.flow, p.first) {
		j.stats.Duplicates++
		return
	}
	j.emit(out)
}

// markStackLoop makes a journey Looped if its stack goes round: it crosses a
// link twice, or comes back to a node and then runs out of TTL.
func markStackLoop(out *model.Journey) {
	hops := out.Hops
	expired := out.Verdict == model.Dropped && out.Drop.Class == model.ExpiredDrop
	for back := 2; back < len(hops); back++ {
		for first := range back - 1 {
			if hops[first].Node != hops[back].Node || hops[back-1].Node == hops[back].Node || !hops[back].Node.Known() {
				continue
			}
			if expired || back+1 < len(hops) && hops[back+1].Node == hops[first+1].Node {
				out.Hops = hops[:back+1]
				markLooped(out)
				return
			}
		}
	}
}
