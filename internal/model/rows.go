package model

import (
	"slices"
	"time"
)

// HopStats is what a flow met at one step of its path, over one row.
type HopStats struct {
	DelaySum, DelayMax time.Duration
	Delays             uint32 // how many delays are in DelaySum
	QueueMax           uint32
	Marks              HopMarks
}

// HopMarks are facts about a hop that come without a number.
type HopMarks uint8

// The marks. Their values are stored.
const (
	// QueueSeen says that QueueMax was measured, even if it is zero.
	QueueSeen HopMarks = 1 << iota
	// Watched says that the node would have set Contended had its queue been long.
	Watched
	// Contended says that the node found its queue long.
	Contended
	// Suspect says that the node found this flow heavy.
	Suspect
	// Worst says that this hop delayed the flow most, by DelayMax.
	Worst
	// Beyond says that DelayMax arose after this node and before the next, in
	// links or routers that take no part.
	Beyond
)

// Merge adds o.
func (h *HopStats) Merge(o *HopStats) {
	h.DelaySum += o.DelaySum
	h.DelayMax = max(h.DelayMax, o.DelayMax)
	h.Delays += o.Delays
	h.QueueMax = max(h.QueueMax, o.QueueMax)
	h.Marks |= o.Marks
}

// Tally is an exact count of the packets whose delay exceeded a limit.
type Tally struct {
	Limit time.Duration // zero if the sender's limit is not known
	Late  uint64
}

// FlowRow is one flow on one path over one span. Rows add up: no packet is
// in two of them, and two may share a flow, a path and a span.
type FlowRow struct {
	Span
	Flow Flow
	Path *Path // never nil; it may have no steps
	// Packets and Bytes were seen and not found lost. What the flow offered is
	// these plus Lost and LostBytes.
	Packets, Bytes  uint64
	Lost, LostBytes uint64
	Delay           Histogram
	// Tallies make a verdict exact where the histogram is 2% off, and are all
	// there is from senders that only count late packets.
	Tallies   []Tally
	Hops      []HopStats // one for each step, or none
	DelayKind DelayKind
	Sampling  Sampling
	// ShowsLoss says that Lost was measured, even if it is zero.
	ShowsLoss bool
}

// Clone returns a copy that shares only the path.
func (r *FlowRow) Clone() FlowRow {
	c := *r
	c.Delay = r.Delay.Clone()
	c.Tallies = slices.Clone(r.Tallies)
	c.Hops = slices.Clone(r.Hops)
	return c
}

// Late returns how many packets exceeded limit, out of how many that were
// timed. It returns 0, 0 if the row cannot tell.
func (r *FlowRow) Late(limit time.Duration) (late, timed uint64) {
	timed = r.Delay.Count
	for _, t := range r.Tallies {
		if t.Limit == limit {
			if timed == 0 && (r.Sampling == Counted || r.Sampling == WhenEventful) {
				timed = max(r.Packets, t.Late)
			}
			return t.Late, timed
		}
	}
	if limit == 0 {
		return 0, 0 // only a sender that has a limit of its own can tell
	}
	return r.Delay.Over(limit), timed
}

// PortRow is one egress port over one span.
type PortRow struct {
	Span
	Place Place
	// Own is set on a row from the port's own counters, which cover all its
	// traffic. Other rows are sums over the flow rows, so the two never add.
	Own            bool
	Packets, Bytes uint64
	Drops          uint64
	Speed          uint64 // bit/s, or 0 if not known
	HopStats
}

// EventKind says what happened.
type EventKind uint8

// The kinds of event. Their numbers are stored.
const (
	// DropEvent is packets lost at a place, reported or inferred.
	DropEvent EventKind = iota
	// LoopEvent is packets that came back to a node.
	LoopEvent
	// PathChangeEvent is a flow that left one path for another.
	PathChangeEvent
	// PauseEvent is pause frames, and NackEvent RoCE NACKs. They are placed
	// where they were first seen, and Reason says what they said.
	PauseEvent
	NackEvent
	// ProbeEvent is the result of a run of probes. Reason is its verdict, and Count the probes that failed.
	ProbeEvent
	// SuspectedDropEvent is more packets going unseen past a link than lost
	// reports would explain, but too few to prove a drop. Rows count them as seen.
	SuspectedDropEvent
)

func (k EventKind) String() string {
	return word(k, "drop", "loop", "path-change", "pause", "nack", "probe", "suspected-drop")
}

// IsLoss reports whether events of this kind count lost packets.
func (k EventKind) IsLoss() bool { return k == DropEvent || k == LoopEvent }

// Event is something that happened to Count packets at one place. Lost
// packets are also in a flow row where their flow is known, so events give
// the place and the reason, and rows give the totals.
type Event struct {
	Span
	Kind EventKind
	Flow Flow // of kind NoFlow if only the link's counters showed it
	// Drop.At is the place of every kind: for a path change, where the old
	// path left the node at which the two part.
	Drop
	Count uint64
	// Of is how many packets Count is out of, or 0 if not known.
	Of uint64
	// Path is the loop's nodes in order, or the new path. It may be nil.
	Path *Path
	// Before is the old path of a path change.
	Before *Path
}

// Sender is one stream of telemetry with its own sequence numbers.
type Sender struct {
	Addr Addr
	Node Node
	Unit uint8 // the pipe or worker, hw_id in the reports
}

// Coverage is how much of one sender's telemetry arrived over one span.
type Coverage struct {
	Span
	Sender   Sender
	Received uint64
	// Lost comes from gaps in sequence numbers. It is lost telemetry, not lost traffic.
	Lost     uint64
	Rejected uint64
	// Bunched is how many numbers went missing two or more in a row. It is not stored.
	Bunched uint64 `json:"-"`
	// Sequenced says that the sender numbers its reports, so that Lost means something.
	Sequenced bool
}

// Batch is the records that became final at one tick of the clock. It and the
// slices inside its rows are reused: a consumer clones what it keeps.
type Batch struct {
	// Now is the event time of the tick. It never goes back. Rows may be older.
	Now      Time
	Flows    []FlowRow
	Ports    []PortRow
	Events   []Event
	Journeys []Journey
	Coverage []Coverage
}

// Recorder takes the records of senders that count for themselves. Arguments
// are valid only during the call.
type Recorder interface {
	FlowRow(*FlowRow)
	PortRow(*PortRow)
	Event(*Event)
	Coverage(*Coverage)
}

// Sized reports whether a count of bytes is known. Packets that have none came
// from telemetry that gives no sizes.
func Sized(packets, bytes uint64) bool { return bytes > 0 || packets == 0 }
