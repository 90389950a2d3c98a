package pathwise

import (
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	never = model.Time(math.MinInt64 / 2)
	// driftShift lets a clock's offset rise by 488 ppm, more than clocks drift.
	driftShift = 11
	// A clock has stepped back if stepReports in a row arrive stepLag late.
	stepLag     = 2 * time.Second
	stepReports = 20
	// outageGap is the lost reports in a row that can hide all copies of a record.
	outageGap = 4
)

// node is one sender.
type node struct {
	id   uint32
	boot uint16
	// offset maps the node's clock onto ours. It is that of the fastest report.
	offset   model.Time
	lagging  int
	clock    int64
	sequence uint32
	// heard is the mapped time of the latest report, and outageAt that of the
	// first after several were lost.
	heard, outageAt model.Time
	stopping        bool
	uncounted       uint64
	ports           map[uint32]*port
}

func (n *node) time(clock int64) model.Time { return model.Time(clock) + n.offset }

func (c *Collector) node(id uint32) *node {
	n := c.nodes[id]
	if n == nil && len(c.nodes) < maxNodes {
		n = &node{id: id, heard: never, outageAt: never, ports: map[uint32]*port{}}
		c.nodes[id] = n
	}
	return n
}

// hear takes in a report's headers. It returns nil if there is no room for the sender.
func (c *Collector) hear(t model.Time, r *wire.Report) *node {
	n := c.node(r.Node)
	if n == nil {
		return nil
	}
	offset := t - model.Time(r.Clock)
	if n.lagging++; offset.Sub(n.offset) < stepLag {
		n.lagging = 0
	}
	if n.heard == never || n.boot != r.Boot || n.lagging >= stepReports {
		if n.heard != never {
			n.outageAt = t
		}
		n.boot, n.offset, n.lagging, n.clock, n.sequence, n.heard = r.Boot, offset, 0, r.Clock, r.Sequence, t
		n.stopping = false
		for _, p := range n.ports {
			p.forget()
		}
		return n
	}
	n.offset = min(offset, n.offset+model.Time(max(r.Clock-n.clock, 0)>>driftShift))
	n.clock = max(n.clock, r.Clock)
	n.heard = n.time(n.clock)
	if ahead := (r.Sequence - n.sequence) & wire.SequenceMask; ahead < wire.SequenceMask/2 {
		if n.sequence = r.Sequence; ahead > outageGap {
			n.outageAt = n.heard
		}
	}
	return n
}

func (c *Collector) status(n *node, s *wire.Status) {
	if s.Uncounted != n.uncounted && s.Uncounted != 0 {
		c.uncountedAt = n.heard
	}
	n.uncounted, n.stopping = s.Uncounted, s.Stopping
}
