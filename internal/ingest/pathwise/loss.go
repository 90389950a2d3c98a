package pathwise

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// A row's loss cannot be taken back, so only a lower bound is ever written: what
// the source had sent at some checkpoint, less the most that every sink can have
// received of it, once each has spoken a horizon later. The totals run on, so
// whatever one checkpoint leaves out the next one finds.

const (
	maxPending = 64
	fromSource = -1
)

// count is packets and bytes by the source's counters. Both wrap.
type count struct{ packets, bytes uint32 }

func (a count) plus(b count) count  { return count{a.packets + b.packets, a.bytes + b.bytes} }
func (a count) minus(b count) count { return count{a.packets - b.packets, a.bytes - b.bytes} }
func (a count) after(b count) bool  { return int32(a.packets-b.packets) > 0 }

type account struct {
	// settled is written as lost, or written off, or in lead or excused.
	settled count
	// lead was sent before the first packet that any sink has told of. It may
	// yet turn up at a sink that has not spoken.
	lead   count
	leadAt model.Time
	// excused went missing while a sink could not be heard.
	excused count
	// done is the latest checkpoint to have been settled.
	done checkpoint
	// pending rises by what was sent. All before clean is settled.
	pending []checkpoint
	clean   model.Time
	// anyLost says that loss has been written. Rebase writes off all that is
	// missing at the next marks.
	anyLost, rebase bool
}

// checkpoint is a moment at which the source is known to have sent so much.
type checkpoint struct {
	sent count
	// inOrder is what the tap had received, less what had come late.
	inOrder count
	// The last packet was sent or arrived at at. Loss is put between from and to.
	at, from, to model.Time
	// path is where a sink's gap is put. It has no hops if that is not known.
	path pathRef
	// early puts the loss before what is clean.
	early bool
	tap   int
}

// period is the longest that a node takes to speak of the flow, with a margin.
func (l *ledger) period() time.Duration {
	if l.objective {
		return 600 * time.Millisecond
	}
	return 11 * time.Second
}

func (t *tap) high() count   { return count{t.marks.High, t.marks.HighBytes} }
func (t *tap) filled() count { return count{t.marks.Filled, t.marks.FilledBytes} }
func (t *tap) total() count  { return count{uint32(t.received), uint32(t.bytes)} }
func (t *tap) counts() bool  { return t.marked && !t.past }

// leader returns the tap that has seen furthest, or nil.
func (l *ledger) leader() *tap {
	var best *tap
	for i := range l.taps {
		if t := &l.taps[i]; t.counts() && (best == nil || t.high().after(best.high())) {
			best = t
		}
	}
	return best
}

// restart begins the account again, for a source that has.
func (l *ledger) restart(at model.Time) {
	l.since, l.source, l.account = at, origin{}, account{clean: at, pending: l.pending[:0]}
	for i := range l.taps {
		t := &l.taps[i]
		t.past = t.past || t.born < at.Add(-bornSlack)
		l.rebase = l.rebase || t.counts()
	}
}

// dropTap makes room, by moving the oldest finished tap into what is settled.
func (c *Collector) dropTap(l *ledger) {
	at := slices.IndexFunc(l.taps, func(t tap) bool { return t.closed || t.past || t.forsaken })
	if at < 0 {
		at, l.rebase = 0, true
	}
	if t := &l.taps[at]; !t.past {
		l.settled = l.settled.plus(t.total())
	}
	l.taps, l.pending, l.lead = slices.Delete(l.taps, at, at+1), l.pending[:0], count{}
}

// noteMarks takes in how far a sink has got.
func (c *Collector) noteMarks(l *ledger, at int, d *wire.Delivery, from, asOf model.Time) {
	t := &l.taps[at]
	first := !t.marked
	if first && !t.past {
		l.admit(t, d)
	}
	moved := first || d.Marks.High != t.marks.High
	l.rebase = l.rebase || t.forsaken
	if moved && !first && t == l.leader() {
		// Its totals now cover the time in which it was not heard.
		l.settled, l.excused = l.settled.minus(l.excused), count{}
	}
	if asOf >= t.asOf {
		t.asOf, t.closed = asOf, d.Closed
	}
	t.marks, t.last, t.marked, t.forsaken = d.Marks, t.node.time(d.Last), true, false
	switch {
	case t.past:
	case l.rebase:
		if !first {
			c.stats.WrittenOff++
		}
		l.settled = l.leader().high().minus(l.received(&checkpoint{tap: fromSource}))
		l.rebase, l.clean, l.pending = false, max(l.clean, t.last), l.pending[:0]
		l.lead, l.excused = count{}, count{}
	case moved:
		l.expect(checkpoint{sent: t.high(), inOrder: t.total().minus(t.filled()), at: t.last, from: from, to: min(t.last, t.end), path: l.suspect, tap: at})
	}
}

// admit fits a sink that is heard for the first time into the account.
func (l *ledger) admit(t *tap, d *wire.Delivery) {
	before := count{d.Marks.Before, d.Marks.BeforeBytes}
	for i := range l.taps {
		// A node has one register for a key, so an older one there is gone.
		switch old := &l.taps[i]; {
		case old.node != t.node || !old.counts() || old.nodeLife == t.nodeLife && old.bornClock > t.bornClock:
		case old.high().after(count{packets: d.Marks.High}):
			old.past = true
			l.restart(t.born)
		case !old.closed:
			old.forsaken, l.rebase = true, true
		}
	}
	switch {
	case !t.witnessed:
		l.rebase = true
	case l.anyLost:
	case l.leader() == nil:
		l.settled, l.lead, l.excused, l.leadAt, l.clean = before, before, count{}, t.born, t.born
	case l.lead.after(before):
		l.settled, l.lead, l.leadAt = l.settled.minus(l.lead).plus(before), before, t.born
	}
}

// expect adds a checkpoint. A sink's marks say more than a source's total that
// they have passed.
func (l *ledger) expect(cp checkpoint) {
	if cp.tap != fromSource {
		l.pending = slices.DeleteFunc(l.pending, func(p checkpoint) bool { return p.tap == fromSource && !p.sent.after(cp.sent) })
	} else if t := l.leader(); t != nil && !cp.sent.after(t.high()) {
		return
	}
	if len(l.pending) >= maxPending {
		last := len(l.pending) - 1
		cp.from, l.pending = min(cp.from, l.pending[last].from), l.pending[:last]
	}
	at := len(l.pending)
	for at > 0 && l.pending[at-1].sent.after(cp.sent) {
		at--
	}
	l.pending = slices.Insert(l.pending, at, cp)
}

// received is the most that can have arrived of what a checkpoint had sent.
func (l *ledger) received(cp *checkpoint) (sum count) {
	for i := range l.taps {
		switch t := &l.taps[i]; {
		case t.past:
		case i == cp.tap:
			sum = sum.plus(cp.inOrder).plus(t.filled())
		default:
			sum = sum.plus(t.total())
		}
	}
	return sum
}

// settle writes the loss that is certain, and notes whether time may show more.
func (c *Collector) settle(l *ledger) {
	c.settleLead(l)
	for len(l.pending) > 0 && !l.rebase {
		cp := &l.pending[0]
		if missing := cp.sent.minus(l.received(cp)).minus(l.settled); missing.after(count{}) {
			from := cp.from
			if !cp.early {
				from = max(from, l.clean)
			}
			switch c.judge(l, cp, from) {
			case tooSoon:
				c.await(l)
				return
			case lost:
				l.settled = l.settled.plus(c.writeLoss(l, missing, c.lossPath(l, cp, from), from, cp.to))
			case unknowable:
				c.stats.WrittenOff++
				l.settled, l.excused = l.settled.plus(missing), l.excused.plus(missing)
			}
		}
		l.done, l.clean = *cp, max(l.clean, cp.to)
		l.pending = slices.Delete(l.pending, 0, 1)
	}
	c.await(l)
}

// needsTime reports whether the passing of time may settle more. One open sink
// will speak again, and then that is the only thing to wait for.
func (l *ledger) needsTime() bool {
	return l.lead.packets != 0 || len(l.pending) > 0 && (len(l.taps) != 1 || l.taps[0].closed)
}

func (c *Collector) await(l *ledger) {
	if l.waiting || !l.needsTime() {
		return
	}
	if l.waiting = true; l.objective {
		c.urgent = append(c.urgent, l)
	} else {
		c.patient = append(c.patient, l)
	}
}

func (c *Collector) revisit(waiting []*ledger) []*ledger {
	return slices.DeleteFunc(waiting, func(l *ledger) bool {
		c.settle(l)
		l.waiting = l.needsTime()
		return !l.waiting
	})
}

// writeLoss writes a row of lost packets, and returns what it wrote.
func (c *Collector) writeLoss(l *ledger, missing count, path pathRef, from, to model.Time) count {
	// The bytes have wrapped as often as best fits the flow's mean packet size.
	bytes := int64(int32(missing.bytes))
	if o := &l.source; o.packets > 0 {
		likely := float64(missing.packets) * min(float64(o.bytes)/float64(o.packets), math.MaxUint16)
		bytes += int64(math.Round((likely-float64(bytes))/(1<<32))) << 32
	}
	bytes = max(bytes, 0)
	row := c.newRow(&l.key.Flow, max(from, to.Add(-ledgerLife)), to)
	row.Lost, row.LostBytes, l.anyLost = uint64(missing.packets), uint64(bytes), true
	c.writeRow(path, hopFacts{})
	return count{missing.packets, uint32(bytes)}
}
