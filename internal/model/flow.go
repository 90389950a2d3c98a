package model

import (
	"cmp"
	"fmt"
	"math/bits"
	"strconv"
	"strings"
)

// FlowKind says how much of a flow's identity the telemetry gave.
type FlowKind uint8

// The kinds of flow, from least known to most.
const (
	// NoFlow is a record about no one flow, or about a frame that is not IP.
	NoFlow FlowKind = iota
	// NumberedFlow is known only by a number that its edge nodes gave it.
	NumberedFlow
	// HostFlow has addresses.
	HostFlow
	// ProtoFlow has addresses and a protocol.
	ProtoFlow
	// PortFlow has addresses, a protocol and ports.
	PortFlow
)

// Flow identifies traffic in one direction. Fields that its Kind does not
// cover are zero, so flows compare with ==.
type Flow struct {
	Src, Dst         Addr
	SrcPort, DstPort uint16
	Proto            uint8
	Kind             FlowKind
}

// FlowNumbered returns the flow that runs between two nodes under a number.
func FlowNumbered(from, to Node, number uint32) Flow {
	return Flow{Src: Addr(from), Dst: Addr(to), SrcPort: uint16(number >> 16), DstPort: uint16(number), Kind: NumberedFlow}
}

// Number returns the number of a NumberedFlow.
func (f Flow) Number() uint32 { return uint32(f.SrcPort)<<16 | uint32(f.DstPort) }

// Service returns the flow without its ephemeral port, so that all the
// connections from one client to one service share a key.
func (f Flow) Service() Flow {
	const wellKnown, ephemeral = 1024, 32768
	if f.Kind != PortFlow {
		return f
	}
	switch {
	case f.SrcPort < wellKnown && f.DstPort >= wellKnown:
		f.DstPort = 0
	case f.DstPort < ephemeral:
		f.SrcPort = 0
	case f.SrcPort < ephemeral:
		f.DstPort = 0
	default:
		f.SrcPort, f.DstPort = 0, 0
	}
	return f
}

// Hosts returns the flow with only its two ends.
func (f Flow) Hosts() Flow {
	if f.Kind < HostFlow {
		return f
	}
	return Flow{Src: f.Src, Dst: f.Dst, Kind: HostFlow}
}

// Hash mixes the flow with a seed. Tables that senders can fill use a random seed.
func (f *Flow) Hash(seed uint64) uint64 {
	rest := uint64(f.SrcPort)<<32 | uint64(f.DstPort)<<16 | uint64(f.Proto)<<8 | uint64(f.Kind)
	h := Mix(f.Src.Lo^seed, f.Dst.Lo^bits.RotateLeft64(seed, 32))
	return Mix(h^rest, Mix(f.Src.Hi^seed, f.Dst.Hi^seed))
}

// Mix hashes two words by folding their 128-bit product.
func Mix(a, b uint64) uint64 {
	hi, lo := bits.Mul64(a^0x9e3779b97f4a7c15, b^0xd1b54a32d192ed03)
	return hi ^ lo
}

// Compare orders flows, so that output never depends on map order.
func (f Flow) Compare(o Flow) int {
	return cmp.Or(f.Src.Compare(o.Src), f.Dst.Compare(o.Dst), cmp.Compare(f.Proto, o.Proto),
		cmp.Compare(f.DstPort, o.DstPort), cmp.Compare(f.SrcPort, o.SrcPort), cmp.Compare(f.Kind, o.Kind))
}

func (f Flow) String() string { return f.Label(Unnamed{}).String() }

var protoNames = map[uint8]string{
	1: "icmp", 2: "igmp", 6: "tcp", 17: "udp", 47: "gre", 50: "esp", 58: "icmp6", 89: "ospf", 103: "pim", 132: "sctp",
}

// ProtoName returns an IP protocol's usual name, or its number.
func ProtoName(proto uint8) string {
	if name, ok := protoNames[proto]; ok {
		return name
	}
	return strconv.Itoa(int(proto))
}

// ParseProto reads a protocol's name, in any letter case, or its number.
func ParseProto(text string) (uint8, error) {
	lower := strings.ToLower(text)
	if lower == "icmpv6" {
		lower = "icmp6"
	}
	for proto, name := range protoNames {
		if name == lower {
			return proto, nil
		}
	}
	n, err := strconv.ParseUint(text, 10, 8)
	if err != nil {
		return 0, fmt.Errorf("%q is not a protocol: use a name such as tcp, udp or icmp, or a number up to 255", text)
	}
	return uint8(n), nil
}
