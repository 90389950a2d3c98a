package model

import (
	"slices"
	"time"
)

// HopFields says which of a hop's measurements are there and can be trusted.
type HopFields uint8

// The measurements that a hop may have.
const (
	HasDelay HopFields = 1 << iota
	HasQueue
	// HasClock says that Clock is set. It is the node's own clock.
	HasClock
	// Filled marks a hop whose report was lost, taken from the flow's known path.
	Filled
)

// Hop is what one node said about one packet, in common units.
type Hop struct {
	Step
	Delay   time.Duration // inside the node
	Clock   time.Duration // at ingress, by the node's own clock, which may wrap
	Queue   uint32        // occupancy, in the sender's unit
	QueueID uint8
	Has     HopFields
}

// DelayKind says which delay was measured.
type DelayKind uint8

// The kinds of delay. Their numbers are stored.
const (
	NoDelay DelayKind = iota
	// InNodes is the time inside nodes, summed. It leaves out the links.
	InNodes
	// AboveFloor is the one-way delay less the least seen on that path.
	AboveFloor
	// OneWay is from first node to last, by clocks shown to be comparable.
	OneWay
	// InSomeNodes is InNodes with some hop's share missing: a lower bound.
	InSomeNodes
)

func (k DelayKind) String() string {
	return word(k, "not measured", "time inside nodes", "delay above the floor", "one-way delay",
		"time inside the nodes that gave it")
}

// Sampling says which packets the telemetry speaks for.
type Sampling uint8

// The kinds of sampling. Their numbers are stored.
const (
	// PerPacket is a record for each watched packet.
	PerPacket Sampling = iota
	// Counted is totals that the nodes kept over every watched packet.
	Counted
	// Sampled is one packet in n, with counts scaled up by n where n is known.
	Sampled
	// OnChange is records sent when something changed: no sample of packets.
	OnChange
	// WhenEventful is totals that the nodes sent only for troubled epochs.
	WhenEventful
)

func (s Sampling) String() string {
	return word(s, "a record per packet", "counted in the nodes", "a sample of packets", "reports sent on change",
		"counted in the nodes, sent for troubled epochs")
}

// Verdict is how a journey ended.
type Verdict uint8

// The verdicts. Their numbers are stored.
const (
	// Unfinished is a journey whose end was not seen, and may have been a lost report.
	Unfinished Verdict = iota
	Delivered
	Dropped
	Looped
)

func (v Verdict) String() string { return word(v, "unknown", "delivered", "dropped", "looped") }

// DropClass groups drop reasons by what the diagnosis makes of them.
type DropClass uint8

// The classes of drop. Their numbers are stored.
const (
	// OtherDrop is policy, routing or a bad packet.
	OtherDrop DropClass = iota
	// QueueDrop is a full queue or buffer: a sign of contention.
	QueueDrop
	// ExpiredDrop is a packet out of TTL or hops: a sign of a loop.
	ExpiredDrop
	// UnexplainedDrop is reported with no reason, or a number whose meaning is not known.
	UnexplainedDrop
)

// Drop says where and why packets were lost.
type Drop struct {
	At Place
	// Inferred is set when no node reported the drop.
	Inferred bool
	Class    DropClass
	// Reason is in words, with the sender's number: "ACL deny (80)".
	Reason string
}

// Interest is why a journey is worth keeping whole.
type Interest uint8

// The reasons to keep a journey. Their numbers are stored.
const (
	Ordinary Interest = iota
	// Example is one of the few ordinary journeys kept for each flow.
	Example
	// Abnormal was dropped, looped or late.
	Abnormal
	// Marked carried the debug mark.
	Marked
	// Protocol is a pause frame, BGP or a RoCE NACK.
	Protocol
)

func (i Interest) String() string {
	return word(i, "ordinary", "example", "abnormal", "marked", "protocol")
}

// Journey is one packet's way through the network.
type Journey struct {
	Time Time // when it entered the network, as nearly as its records show
	Flow Flow
	Hops []Hop // in travel order
	// Header is the start of a mirrored packet's Ethernet frame, up to the end
	// of its innermost headers. It never holds payload.
	Header []byte
	// Length is the packet's IP length without telemetry, or 0 if not known.
	Length uint32
	// Weight is how many packets this one stands for. Zero counts as one.
	Weight uint32
	// Delay and DelayKind are set when the sender measured end to end.
	// Otherwise the hops' delays are summed.
	Delay     time.Duration
	DelayKind DelayKind
	Verdict   Verdict
	Drop      Drop // if Dropped or Looped; for an unknown end, where it is suspected to have been lost
	Sampling  Sampling
	Interest  Interest
	// Partial says that hops are missing from the path.
	Partial bool
	// ShowsLoss says that this telemetry would have shown the packet's loss.
	// Reports that only the last node sends do not.
	ShowsLoss bool
}

// Clone returns a copy that shares no memory.
func (j *Journey) Clone() Journey {
	c := *j
	c.Hops, c.Header = slices.Clone(j.Hops), slices.Clone(j.Header)
	return c
}

// SightingKind says how much of a journey one record holds.
type SightingKind uint8

// The kinds of sighting.
const (
	// WholePath is every hop up to the journey's end: a sink's report, or a
	// drop report that carries a stack.
	WholePath SightingKind = iota
	// PathSoFar is a stack seen in mid-path: a live packet or an intermediate report.
	PathSoFar
	// Postcard is one node's report of its own hop, or of its own drop.
	Postcard
	// Mirror is a copy of the packet from one node, with no measurements.
	Mirror
)

// Sighting is what one telemetry record says about one packet.
type Sighting struct {
	Journey
	Kind   SightingKind
	Sender Sender
	// Packet is a hash of the fields that stay the same from hop to hop and
	// differ from packet to packet. It is set on all kinds but a delivered WholePath.
	Packet uint64
	// TTL is the packet's TTL or hop limit where it was seen.
	TTL uint8
	// OuterTTL is the TTL of the tunnel around a mirrored packet, or 0 if there is none.
	OuterTTL uint8
	// Fringe says that a mark was beginning or ending, so other nodes may not have copied the packet.
	Fringe bool
	// Sequence is the report's number, of SequenceBits bits. Both are zero if it has none.
	SequenceBits uint8
	Sequence     uint32
}

// word names a small enumeration, and survives a number from a later release.
func word[T ~uint8](n T, words ...string) string {
	if int(n) < len(words) {
		return words[n]
	}
	return "unknown"
}
