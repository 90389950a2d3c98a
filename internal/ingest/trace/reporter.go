package trace

import (
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	binWidth      = 100 * time.Millisecond
	binsPerSecond = 10
	ringBins      = 128
	// longWindow is the most bins that any estimate looks at.
	longWindow = 100
	// unmeasuredLoss is the report loss allowed to a node that gives no means to measure it.
	unmeasuredLoss = 0.1
)

func binOf(t model.Time) int64 { return int64(t) / int64(binWidth) }

// ring keeps a cell for each of the last bins.
type ring[T any] struct {
	cells [ringBins]T
	head  int64
	stale T
}

// at returns a bin's cell for writing.
func (r *ring[T]) at(bin int64) *T {
	if bin > r.head {
		var zero T
		for b := max(r.head+1, bin-ringBins+1); b <= bin; b++ {
			r.cells[uint64(b)%ringBins] = zero
		}
		r.head = bin
	} else if bin <= r.head-ringBins {
		return &r.stale
	}
	return &r.cells[uint64(bin)%ringBins]
}

func (r *ring[T]) get(bin int64) (cell T) {
	if bin > r.head || bin <= r.head-ringBins {
		return cell
	}
	return r.cells[uint64(bin)%ringBins]
}

// tally is how many records were missed, out of how many that were due.
type tally struct{ missed, due uint32 }

func (t *tally) add(o tally) { t.missed, t.due = t.missed+o.missed, t.due+o.due }

func (t *tally) count(missed bool) {
	t.due++
	if missed {
		t.missed++
	}
}

// chance is an estimate of a probability, and a bound that it is unlikely to exceed.
type chance struct{ mean, high float64 }

func (t tally) chance(burstiness float64) chance {
	missed, due := float64(t.missed), float64(max(t.due, 1))
	return chance{min(missed/due, 1), min((missed+2*math.Sqrt(missed*burstiness)+2)/due, 1)}
}

func (c chance) atLeast(o chance) chance { return chance{max(c.mean, o.mean), max(c.high, o.high)} }
func (c chance) times(o chance) chance   { return chance{c.mean * o.mean, c.high * o.high} }

// activity is one node's doings over some bins.
type activity struct {
	heard uint32
	// holes counts packets seen later on, which this node should have reported.
	holes tally
	// awaited counts packets last seen just before this node, and ended those last seen at it.
	awaited, ended uint32
	// dropped counts the drops that it reported.
	dropped uint32
	// lost, numbered and bunched come from sequence numbers, spread over the span that they were given for.
	lost, numbered, bunched float32
	// inSpan says that the bin before shares that span.
	inSpan bool
}

// reporter is a node as a source of telemetry.
type reporter struct {
	id model.Node
	// heard is its last record, leaving out those sent on change; seen is its last of any kind.
	heard, seen model.Time
	// covered is how far its sequence numbers have been accounted for.
	covered model.Time
	// forwards says that packets have gone on from it, and delivers how often paths have ended at it.
	forwards bool
	delivers uint16
	// bothWays says that it mirrors packets as they enter and as they leave.
	bothWays bool
	bins     ring[activity]
}

func (r *reporter) hear(at model.Time, regular bool) {
	r.seen = max(r.seen, at)
	if regular {
		r.heard = max(r.heard, at)
		r.bins.at(binOf(at)).heard++
	}
}

// silentSince returns about when the node was last heard up to the end of a
// bin, though it may have spoken again since, or 0 if that is not known.
func (r *reporter) silentSince(bin int64) model.Time {
	if binOf(r.heard) <= bin {
		return r.heard
	}
	for b := bin; b > r.bins.head-ringBins; b-- {
		if r.bins.get(b).heard > 0 {
			return model.Time(b * int64(binWidth)).Add(binWidth / 2)
		}
	}
	return 0
}

func (r *reporter) cover(c *model.Coverage) {
	last := binOf(c.End - 1)
	first := min(max(binOf(c.Start), last-longWindow), last)
	bins := float32(last - first + 1)
	for b := first; b <= last; b++ {
		cell := r.bins.at(b)
		cell.inSpan = cell.inSpan || b > first
		cell.lost += float32(c.Lost+c.Rejected) / bins
		cell.bunched += float32(c.Bunched+2*c.Rejected) / bins
		cell.numbered += float32(c.Lost+c.Rejected+c.Received) / bins
	}
	r.covered = max(r.covered, c.End)
}

// sequenced reports whether the node's sequence numbers have been of use of late.
func (r *reporter) sequenced() bool { return r.covered != 0 && r.heard.Sub(r.covered) < 3*time.Second }

// over sums the bins from first to last.
func (r *reporter) over(first, last int64) (sum activity) {
	for b := max(first, r.bins.head-ringBins+1); b <= min(last, r.bins.head); b++ {
		cell := &r.bins.cells[uint64(b)%ringBins]
		sum.heard += cell.heard
		sum.holes.add(cell.holes)
		sum.awaited += cell.awaited
		sum.ended += cell.ended
		sum.dropped += cell.dropped
		sum.bunched += cell.bunched
		sum.lost += cell.lost
		sum.numbered += cell.numbered
	}
	return sum
}

// accounted returns the last bin whose lost records would by now have shown as
// a gap, which takes a later record and then a count.
func (r *reporter) accounted() int64 {
	const lag = 2 // a fresh gap is not counted, as a late report may yet fill it
	bin := binOf(r.covered) - 1 - lag
	for floor := bin - ringBins; bin > floor && r.bins.get(bin).heard == 0; {
		bin--
	}
	return bin - 1
}

// loss estimates how likely a node's record was to be lost over some bins, and
// says whether the node itself gave the means.
func (n *network) loss(r *reporter, first, last int64) (c chance, measured bool) {
	if r == nil {
		return n.runLoss(1, first, last), false
	}
	near, long := r.over(first, last), r.over(last-longWindow, r.bins.head)
	if near.heard == 0 {
		return chance{1, 1}, false
	}
	const enough = 50
	if long.holes.due >= enough {
		c, measured = long.holes.chance(n.burstiness), true
		if near.holes.due >= enough {
			rate := near.holes.chance(1).mean
			c = chance{rate, max(rate, c.high)}
		}
	}
	if r.sequenced() && long.numbered > 0 {
		// Gaps are counted late, so the bins that follow matter too.
		late := r.over(first, last+binsPerSecond)
		rate := float64(late.lost / max(late.numbered, 1))
		high := max(rate, tally{uint32(long.lost), uint32(long.numbered)}.chance(1).high)
		return chance{max(c.mean, rate), max(c.mean, high)}, true
	}
	if !measured {
		c = n.runLoss(1, first, last)
		c.high = max(unmeasuredLoss, min(2*c.mean, 1))
	}
	return c, measured
}

// runLoss estimates how often so many records in a row are lost, over all
// nodes. It catches losses that nodes share, as at a busy collector.
func (n *network) runLoss(length int, first, last int64) chance {
	var near, long tally
	for b := last - longWindow; b <= last; b++ {
		cell := n.runs.get(b)[length-1]
		long.add(cell)
		if b >= first {
			near.add(cell)
		}
	}
	switch {
	case long.due > 0:
		c := long.chance(n.burstiness)
		c.high = max(c.high, near.chance(1).mean)
		return c
	case length > 1:
		return n.runLoss(length-1, first, last)
	}
	return chance{0, unmeasuredLoss}
}

// measureBursts sees how much more the holes bunch than independent losses would.
func (n *network) measureBursts(now int64) {
	var spread, holes uint64 // whole numbers, so that the map's order cannot change the sum
	for _, r := range n.reporters {
		all := r.over(now-longWindow, now).holes
		// A node that loses most of its records is out, not bursty.
		if all.missed == 0 || all.missed > all.due/2 {
			continue
		}
		rate, squares := float64(all.missed)/float64(all.due), 0.0
		for b := now - longWindow; b <= now; b++ {
			cell := r.bins.get(b).holes
			off := float64(cell.missed) - rate*float64(cell.due)
			squares += off * off
		}
		spread, holes = spread+uint64(squares), holes+uint64(all.missed)
	}
	n.burstiness = max(1, n.burstiness*0.95, float64(spread)/float64(max(holes, 1)))
}
