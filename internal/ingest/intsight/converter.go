package intsight

import (
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// Converter turns reports into rows as they arrive. It has none of the
// controller's tables, so flows are numbers, only a path's ends are known, and
// the limit that late packets broke is not.
type Converter struct {
	nodes map[uint16]*liveNode
	paths paths
	// recent holds the last report of each flow, by hash. A collision only
	// delays noticing that a node restarted.
	recent [4096]lastReport
	row    model.FlowRow
}

type liveNode struct {
	liveClock
	// sendsCalm says that the node also reports epochs in which nothing happened.
	sendsCalm bool
}

type lastReport struct {
	flow, epoch, egressEpoch uint32
	src, dst                 uint16
}

// NewConverter returns a Converter that knows no node's clock yet.
func NewConverter() *Converter { return &Converter{nodes: map[uint16]*liveNode{}, paths: paths{}} }

// Row returns the row for a report, valid until the next call. It never ends after arrival.
func (c *Converter) Row(arrival model.Time, r *wire.Report) *model.FlowRow {
	first, last := c.node(r.Src), c.node(r.Dst)
	c.noticeRestarts(r, first, last)
	// A report is set off by a packet of a later epoch at the first node,
	// which may still be the same epoch at the last.
	first.observe(arrival, int64(r.Epoch)+1)
	last.observe(arrival, int64(r.EgressEpoch))
	// Both bounds hold, and either clock may have been learned from late reports alone.
	start := min(first.start(int64(r.Epoch)), last.start(int64(r.EgressEpoch)+1), arrival.Add(-wire.Epoch))

	way := endsOf(r)
	way.code = r.Code
	setRow(&c.row, r, c.paths.get(way, ends.placedSteps), max(start, 0))
	c.row.Flow = numberedFlow(r)
	c.row.Tallies = append(c.row.Tallies, model.Tally{Late: uint64(r.HighDelays)})
	last.sendsCalm = last.sendsCalm || !eventful(r)
	if c.row.Sampling = model.WhenEventful; last.sendsCalm {
		c.row.Sampling = model.Counted
	}
	return &c.row
}

func (c *Converter) node(number uint16) *liveNode {
	n := c.nodes[number]
	if n == nil {
		n = new(liveNode)
		c.nodes[number] = n
	}
	return n
}

// noticeRestarts forgets a clock that ran backwards within one flow.
func (c *Converter) noticeRestarts(r *wire.Report, first, last *liveNode) {
	const reordering = 16 // epochs
	before := &c.recent[model.Mix(uint64(r.Dst), uint64(r.Flow))%uint64(len(c.recent))]
	if before.flow == r.Flow && before.src == r.Src && before.dst == r.Dst {
		if int64(r.Epoch) < int64(before.epoch)-reordering {
			first.liveClock = liveClock{}
		}
		if int64(r.EgressEpoch) < int64(before.egressEpoch)-reordering {
			last.liveClock = liveClock{}
		}
	}
	*before = lastReport{r.Flow, r.Epoch, r.EgressEpoch, r.Src, r.Dst}
}

// liveClock maps a node's epochs onto arrival time. A report waits for its
// flow's next packet, which may take minutes, so the least late one is believed.
type liveClock struct {
	known bool
	zero  model.Time // when epoch 0 began
	seen  model.Time
	// A run of reports that are all equally late, over many epochs, means
	// that the clock was set back.
	run      int
	runZero  model.Time
	runEpoch int64
}

func (c *liveClock) start(epoch int64) model.Time { return c.zero.Add(epochs(epoch)) }

// observe takes the fact that an epoch had begun by the time now.
func (c *liveClock) observe(now model.Time, epoch int64) {
	const (
		slowest    = 5000 // a clock may lose one part in this many
		jitter     = 2 * wire.Epoch
		convincing = 16
	)
	zero := now.Add(-epochs(epoch))
	if !c.known {
		c.known, c.zero, c.seen = true, zero, now
	}
	c.zero = min(zero, c.zero.Add(max(now.Sub(c.seen), 0)/slowest))
	c.seen = now
	switch {
	case zero.Sub(c.zero) <= jitter:
		c.run = 0
	case c.run == 0 || zero.Sub(c.runZero).Abs() > jitter:
		c.run, c.runZero, c.runEpoch = 1, zero, epoch
	case epoch > c.runEpoch:
		c.runEpoch = epoch
		if c.run++; c.run == convincing {
			c.zero, c.run = zero, 0
		}
	}
}
