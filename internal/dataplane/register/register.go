// Package register is the seam between the two halves of a path-wise node. The
// per-packet half (plain Go, eBPF or P4) keeps these registers and tells a
// [Listener] when to look. The exporter reads them through a [Reader].
//
// The structs have fixed sizes and no hidden padding, so that a C struct with
// the same fields has the same layout. Times are nanoseconds on the node's own
// monotonic clock. The exporter never writes a flow's register, so a reader
// needs only a consistent copy.
package register

import "github.com/hopsight/hopsight/internal/wire/pathwise"

const (
	// Slots is how many different delay bins one slice can hold.
	Slots = 24
	// WindowWords sizes the sink's memory of which packets it has seen. It
	// knows a duplicate up to 64 x (WindowWords-1) packets behind the furthest.
	WindowWords = 8
	// WakeShift cuts time into periods of 1.07 s. A busy flow wakes the
	// exporter once in each, so that a lost wake-up does no lasting harm.
	WakeShift = 30
	// StepShift cuts time into periods of 17 s. A step in use is told once in each.
	StepShift = 34
	// FloorShift lets the delay floor rise by 244 ppm, to follow clock drift.
	FloorShift = 12
	// RestartTicks is about 100 ms of the header's clock. A packet that much
	// younger than the furthest one, but with a lower count, shows a restart.
	RestartTicks = 100_000
)

// Source is what the first node keeps for a flow, keyed by [pathwise.Flow].
type Source struct {
	Born, Last     int64
	Packets, Bytes uint64
	// Untagged counts packets that went without a header. They too set Last.
	Untagged, UntaggedBytes uint64
	Generation              uint8
	// Withheld is 1 while nothing is tagged because the sink does not answer.
	Withheld uint8
	_        [6]uint8
}

// Sink is what the last node keeps for a flow, keyed by [pathwise.Key].
type Sink struct {
	Born, Last int64
	// Received counts distinct packets.
	Received, ReceivedBytes uint64
	pathwise.Marks
	// HighClock is the source's clock in the packet that set High.
	HighClock uint32
	// Floor is the least time outside nodes, plus the offset between the two
	// clocks, in ticks of the header's clock. FloorAt is when it last rose.
	Floor   uint32
	FloorAt int64
	// Window has bit n%64 of word n/64%WindowWords set if packet n was seen.
	Window [WindowWords]uint64
	Slice  Slice
}

// Events are the reasons why a packet, or a slice, is worth a prompt report.
type Events uint8

// The events.
const (
	// Queued packets crossed a contended port.
	Queued Events = 1 << iota
	// Slow packets spent Settings.LongQueue in one node, or had unseen delay.
	Slow
	// Late packets exceeded the tightest limit.
	Late
	// Disordered packets left a gap in the count, or filled one.
	Disordered
	// Moved packets took another path than the one before.
	Moved
)

// Slice is a run of one flow's packets on one path. It ends before a packet if
// that packet is the first eventful one, if it is eventful itself and an epoch
// old, if the path or the settings changed, if the packet's bin has no slot or
// a full one, or if a new wake period has begun.
type Slice struct {
	First    int64
	Bytes    uint64
	DelaySum uint64
	// Number counts the register's slices from 0.
	Number    uint32
	Packets   uint32
	Path      uint32
	Contended uint32
	Min, Max  uint32
	// Late counts the packets over each of Settings.Limits.
	Late                 [pathwise.MaxLimits]uint32
	Hops                 uint8
	WorstHop, WorstDelay uint8
	Events               Events
	Unseen, Exhausted    uint8 // 0 or 1
	Revision             uint8
	// Used is how many slots are taken. They are taken in order.
	Used   uint8
	Bins   [Slots]uint16
	Counts [Slots]uint16
}

// Port is what a node keeps for a port. Counters run on.
type Port struct {
	// Speed is bit/s, or 0 if not known.
	Speed uint64
	// Packets and Bytes left by the port, tagged or not.
	Packets, Bytes uint64
	Drops          uint64
	// DelaySum is nanoseconds over Timed packets, of which Contended met a long queue.
	DelaySum, Timed, Contended uint64
	// FullUntil is an epoch after the queue last overflowed.
	FullUntil int64
	// Sent and Received count tagged packets by colour.
	Sent, Received [2]uint32
	ID             uint32
	// DelayMax and QueueMax are cleared by reading.
	DelayMax, QueueMax uint32
	// Colour is that of the last tagged packet received.
	Colour uint8
	// BeforeQueue is 1 if packets are coloured and counted before they queue.
	BeforeQueue uint8
	_           [2]uint8
}

// Drop is packets that a node dropped, or that ran out of hops.
type Drop struct {
	Count   uint64
	HasFlow bool
	Flow    pathwise.Flow
	// Port is the egress port, or pathwise.NoPort.
	Port   uint32
	Class  pathwise.DropClass
	Reason string
	// Hops, Source and Path are from the packet's header, if it had one.
	Hops   uint8
	Source uint16
	Path   uint32
}

// Listener is woken by the per-packet half. Arguments are valid only during
// the call, and the listener does not call back from inside it. A lost call
// costs detail, but is never taken for lost traffic.
type Listener interface {
	// Sending tells of a flow's first packet in a wake period.
	Sending(now int64, flow *pathwise.Flow)
	// Arrived tells that a packet with these events has begun a slice. Before
	// is the register without that packet: its slice is the one that has
	// ended, or empty if the register is new.
	Arrived(now int64, key *pathwise.Key, before *Sink, events Events)
	// Stepped tells of a step, at least on its first use in a step period.
	Stepped(now int64, step *pathwise.Step)
	Dropped(now int64, drop *Drop)
}

// Reader gives the exporter the registers.
type Reader interface {
	// ReadSource and ReadSink copy a register, or report that there is none.
	ReadSource(flow *pathwise.Flow, into *Source) bool
	ReadSink(key *pathwise.Key, into *Sink) bool
	DeleteSource(flow *pathwise.Flow)
	DeleteSink(key *pathwise.Key)
	// ReadPorts appends every port, in the same order each time.
	ReadPorts(into []Port) []Port
	// Uncounted is how many packets the sink has had no room to count.
	Uncounted() uint64
}

// Refuser is a [Reader] that knows how many packets its source has let pass
// unmeasured, with no room for their flows.
type Refuser interface {
	Unmeasured() uint64
}
