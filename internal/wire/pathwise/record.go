package pathwise

import (
	"encoding/binary"
	"math"
	"time"
)

const (
	// NoPort stands for a port that the node does not know.
	NoPort = math.MaxUint32
	// MaxLimits is how many latency limits a sink counts late packets for.
	MaxLimits = 8
	// MaxReason is the most bytes in a drop's reason.
	MaxReason = 63
	// MaxBins is the most bins in one row, so that any row fits a datagram.
	MaxBins = 128
	// TimeUnit is the precision of the times in records.
	TimeUnit = 100 * time.Microsecond
)

// Horizon is how long a missing packet may still turn up, on a flow whose
// packets have lately been delayed by up to worst.
func Horizon(worst time.Duration) time.Duration { return max(300*time.Millisecond, 2*worst) }

// Flow is a packet's five-tuple, with IPv4 addresses in their IPv6-mapped
// form. Only TCP and UDP have ports.
type Flow struct {
	Src, Dst         [16]byte
	SrcPort, DstPort uint16
	Proto            uint8
}

// HasPorts reports whether the protocol is TCP or UDP.
func (f *Flow) HasPorts() bool { return f.Proto == 6 || f.Proto == 17 }

// Is4 reports whether both addresses are IPv4.
func (f *Flow) Is4() bool { return mapped(&f.Src) && mapped(&f.Dst) }

func mapped(a *[16]byte) bool {
	return binary.BigEndian.Uint64(a[:]) == 0 && binary.BigEndian.Uint32(a[8:]) == 0xffff
}

// Key names one life of one source's counters for one flow.
type Key struct {
	Flow
	Source     uint16
	Generation uint8
}

// Kind says which of a [Record]'s parts is set.
type Kind uint8

// The kinds of record. A reader skips kinds that it does not know.
const (
	KindSent Kind = 1 + iota
	KindDelivery
	KindStep
	KindPort
	KindDrop
	KindStatus
)

func (k Kind) String() string {
	if k < KindSent || k > KindStatus {
		return "unknown"
	}
	return [...]string{"sent", "delivery", "step", "port", "drop", "status"}[k-KindSent]
}

// Record is one record of any kind. Times in records are nanoseconds on the
// sender's own clock, like [Report.Clock].
type Record struct {
	Kind     Kind
	Sent     Sent
	Delivery Delivery
	Step     Step
	Port     Port
	Drop     Drop
	Status   Status
}

// Sent is a source's totals for one flow.
type Sent struct {
	Key Key
	// Objective says that the flow is reported at the faster pace.
	Objective bool
	// Born and Last are the times of the first and the latest packet.
	Born, Last     int64
	Packets, Bytes uint64
	// Untagged counts the flow's packets that went without a header.
	Untagged, UntaggedBytes uint64
	// Withheld says that the source tags nothing, as the sink does not answer.
	Withheld bool
}

// Delivery is a sink's totals for one flow, and what arrived since it last spoke.
type Delivery struct {
	Key Key
	// Life tells one life of the sink's counters from the next.
	Life      uint8
	Objective bool
	// Current says that the totals held when the report was sent. Otherwise
	// they held at the row's end.
	Current bool
	// Closed promises that the sink will speak at once if a packet comes.
	Closed     bool
	Born, Last int64
	// Received counts distinct packets, up to and with the row's.
	Received, ReceivedBytes uint64
	// HasMarks is unset on all but the last of rows that share a span.
	HasMarks bool
	Marks    Marks
	// Row is absent if its Packets is 0.
	Row Row
}

// Marks is how far a sink has got through the source's counters. All wrap.
type Marks struct {
	// High is the furthest count that a packet has carried.
	High, HighBytes uint32
	// Before is the count just before the first packet that this sink saw.
	Before, BeforeBytes uint32
	// Filled counts the packets that arrived after a later one.
	Filled, FilledBytes uint32
	// Dropped counts packets that were received, and then lost in the sink's
	// own queue. Only a sink that counts before that queue has any.
	Dropped, DroppedBytes uint32
}

// Row is the packets of one flow that arrived by one path over one span.
type Row struct {
	// The span is when the packets set out: their arrival less their delay.
	Start, End     int64
	Hops           uint8
	Path           uint32
	Packets, Bytes uint64
	Contended      uint32
	// WorstHop and WorstDelay are from the packet with the greatest WorstDelay.
	WorstHop, WorstDelay uint8
	// Unseen says that delays include time spent outside the nodes.
	Unseen bool
	// Exhausted says that the path is longer than its hops.
	Exhausted bool
	// Min, Max and Mean are nanoseconds.
	Min, Max, Mean uint32
	// Bins rise by index, and their counts add up to Packets.
	Bins    []Bin
	Tallies []Tally
}

// Bin counts the packets that share a [DelayBin].
type Bin struct {
	Index uint16
	Count uint32
}

// Tally counts the packets whose delay exceeded Limit nanoseconds.
type Tally struct {
	Limit uint32
	Late  uint64
}

// Step announces that the sender extends a path. The hash after it is
// NextPath(Path, sender, In, Out).
type Step struct {
	// Path and Hops are as the packet arrived.
	Path    uint32
	In, Out uint32
	Source  uint16
	Hops    uint8
	_       uint8
}

// Port is a heartbeat for one port. Counters run on, and the 32-bit ones wrap.
type Port struct {
	ID    uint32
	Speed uint64 // bit/s, or 0 if not known
	// Packets and Bytes left by the port, tagged or not.
	Packets uint32
	Bytes   uint64
	Drops   uint32
	// Sent and Received count tagged packets by colour.
	Sent, Received [2]uint32
	// Colour is that of the last tagged packet received.
	Colour uint8
	// BeforeQueue says that Sent includes packets that the queue then dropped.
	BeforeQueue bool
	// The rest covers the time since the last heartbeat. Delays are nanoseconds.
	Contended                     bool
	Timed                         uint32
	DelayMean, DelayMax, QueueMax uint32
}

// DropClass says what sort of drop a record is about.
type DropClass uint8

// The classes of drop.
const (
	OtherDrop DropClass = iota
	QueueDrop
	ExpiredDrop
	// OutOfHops is no drop: the packet went on, with no room for more hops.
	OutOfHops
)

// Drop counts the packets that a node dropped for one reason at one port.
type Drop struct {
	// ID names the counter, for as long as the sender runs.
	ID      uint32
	HasFlow bool
	Flow    Flow
	// Port is the egress port, or NoPort.
	Port   uint32
	Class  DropClass
	Reason string
	// Total runs on. Count is the part of it that fell from Start to End.
	Total, Count uint64
	Start, End   int64
	// Hops, if not 0, Source and Path are from the packet that had come furthest.
	Hops   uint8
	Source uint16
	Path   uint32
}

// Status is what a node says about itself.
type Status struct {
	// Uncounted is packets that the sink delivered but had no room to count.
	Uncounted uint64
	// Full says that the source has let packets pass unmeasured, with no room for their flows.
	Full bool
	// Stopping says that the node has reported all that it knows.
	Stopping bool
}
