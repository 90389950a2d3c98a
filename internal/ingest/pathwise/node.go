package pathwise

import (
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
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
	// firstReports is how many of its first reports show that a node began again.
	firstReports = 8
)

// node is one sender.
type node struct {
	id   uint32
	boot uint16
	// life counts its restarts. No counter of one life goes on in the next.
	life uint16
	// offset maps the node's clock onto ours. It is that of the fastest report.
	offset   model.Time
	lagging  int
	clock    int64
	sequence uint32
	// heard is the mapped time of the latest report, and outageAt that of the
	// first after several were lost.
	heard, outageAt model.Time
	// gained is how far the clock has lately run ahead of ours, beyond drift.
	// shiftedAt is when that was last too far to set it against another node's.
	gained    time.Duration
	shiftedAt model.Time
	shifts    uint64
	stopping  bool
	full      bool
	uncounted uint64
	withheld  Withheld
	ports     map[uint32]*port
}

func (n *node) time(clock int64) model.Time { return model.Time(clock) + n.offset }

func (c *Collector) node(id uint32) *node {
	n := c.nodes[id]
	if n == nil && !room.Full(len(c.nodes), maxNodes) {
		n = &node{id: id, heard: never, outageAt: never, shiftedAt: never, ports: map[uint32]*port{}}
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
	restarted := n.boot != r.Boot || r.Sequence < firstReports && time.Duration(n.clock-r.Clock) > stepLag
	if n.heard == never || restarted || n.lagging >= stepReports {
		if n.heard != never {
			n.outageAt = t
		}
		if restarted {
			n.life++
		} else if n.heard != never {
			n.shift(t)
		}
		n.boot, n.offset, n.lagging, n.clock, n.sequence, n.heard = r.Boot, offset, 0, r.Clock, r.Sequence, t
		n.stopping = false
		for _, p := range n.ports {
			p.forget()
		}
		return n
	}
	drift := model.Time(max(r.Clock-n.clock, 0) >> driftShift)
	offset = min(offset, n.offset+drift)
	if n.gained = max(0, n.gained+(n.offset-drift).Sub(offset)); n.gained > slack/2 {
		n.shift(t)
	}
	n.offset = offset
	n.clock = max(n.clock, r.Clock)
	n.heard = n.time(n.clock)
	if ahead := (r.Sequence - n.sequence) & wire.SequenceMask; ahead < wire.SequenceMask/2 {
		if n.sequence = r.Sequence; ahead > outageGap {
			n.outageAt = n.heard
		}
	}
	return n
}

// shift notes that the clock's mapping has moved, as it does while reports that
// were held up arrive together, or a capture is replayed at another pace.
func (n *node) shift(t model.Time) {
	n.gained, n.shiftedAt = 0, t
	n.shifts++
}

// NodeStats counts what limits the worth of one node's reports.
type NodeStats struct {
	// Shifts is how often its clock had to be mapped anew.
	Shifts uint64
	// Uncounted is the packets of flows for which it had no room.
	Uncounted uint64
	// Full says that as a source it has had no room for some flows.
	Full bool
	// Withheld is zero unless a sink has lately left it unanswered.
	Withheld Withheld
}

// NodeStats returns a node's counts so far.
func (c *Collector) NodeStats(id uint32) NodeStats {
	n := c.nodes[id]
	if n == nil {
		return NodeStats{}
	}
	stats := NodeStats{Shifts: n.shifts, Uncounted: n.uncounted, Full: n.full}
	if c.now.Sub(n.withheld.Last) < withheldFor {
		stats.Withheld = n.withheld
	}
	return stats
}

func (c *Collector) status(n *node, s *wire.Status) {
	if s.Uncounted != n.uncounted && s.Uncounted != 0 {
		c.uncountedAt = n.heard
	}
	n.uncounted, n.full, n.stopping = s.Uncounted, s.Full, s.Stopping
}
