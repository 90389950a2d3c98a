// Package pathwise reads and writes hopsight's own telemetry: the in-band
// header that nodes update along a path, and the reports that they send to the
// collector. docs/pathwise.md is the specification.
package pathwise

import (
	"encoding/binary"
	"errors"
)

const (
	// DefaultPort is the UDP destination port that marks a tagged packet.
	DefaultPort = 18520
	// HeaderLen is the header with its shim, on any path.
	HeaderLen = 32
	// Overhead is what a tagged packet grows by: a UDP header and the header.
	Overhead = 8 + HeaderLen
	// Version is that of the header and of the report records.
	Version = 1
	// MaxHops is the most nodes that can add themselves to one packet.
	MaxHops = 63
	// LastContendedBit is shared by that hop and all later ones.
	LastContendedBit = 31

	// shimType is INT type 7, which INT 2.1 leaves unassigned, with NPT 2.
	shimType  = 7<<4 | 2<<2
	shimWords = HeaderLen/4 - 1
)

// Flags are the header's four flag bits.
type Flags uint8

const (
	// Colour is rewritten by each hop, so that both ends of a link count a
	// packet in the same block (as in RFC 9341).
	Colour Flags = 1 << iota
	// Exhausted says that the packet ran out of hops, and that a node has said so.
	Exhausted
)

// Header is the in-band header.
//
//	word 0  type:4 npt:2 0:2 | length:8 | version:4 generation:4 | protocol:8
//	word 1  source:16 | hops:6 | flags:4 | worst hop:6
//	word 2  worst delay:8 | path hash:24
//	word 3  delay    word 4  contended    word 5  packets
//	word 6  bytes    word 7  clock
type Header struct {
	// Generation tells one life of the source's counters from the next.
	Generation uint8
	// Proto is the packet's own IP protocol, which the sink restores.
	Proto uint8
	// Source is the low 16 bits of the first node's id.
	Source uint16
	Hops   uint8
	Flags  Flags
	// WorstHop counts from 0. WorstDelay is its delay as a [DelayCode].
	WorstHop, WorstDelay uint8
	Path                 uint32
	// Delay is nanoseconds inside nodes. It stops at 2^32-1.
	Delay uint32
	// Contended has bit i set if hop i found its queue long.
	Contended uint32
	// Packets and Bytes are the flow's totals with this packet. They wrap.
	Packets, Bytes uint32
	// Clock is when the packet entered the source, in [ClockUnit]. It wraps.
	Clock uint32
}

// ErrNoHeader means that the bytes do not start with a path-wise header.
var ErrNoHeader = errors.New("not a path-wise header of version 1")

// IsHeader reports whether b, a UDP payload, starts with a whole header.
func IsHeader(b []byte) bool {
	return len(b) >= HeaderLen && b[0] == shimType && b[1] == shimWords && b[2]>>4 == Version
}

// Parse reads the header at the start of b.
func (h *Header) Parse(b []byte) error {
	if !IsHeader(b) {
		return ErrNoHeader
	}
	b = b[:HeaderLen]
	place, path := binary.BigEndian.Uint32(b[4:]), binary.BigEndian.Uint32(b[8:])
	h.Generation, h.Proto = b[2]&0xf, b[3]
	h.Source, h.Hops = uint16(place>>16), uint8(place>>10)&0x3f
	h.Flags, h.WorstHop = Flags(place>>6)&0xf, uint8(place)&0x3f
	h.WorstDelay, h.Path = uint8(path>>24), path&pathMask
	h.Delay = binary.BigEndian.Uint32(b[12:])
	h.Contended = binary.BigEndian.Uint32(b[16:])
	h.Packets = binary.BigEndian.Uint32(b[20:])
	h.Bytes = binary.BigEndian.Uint32(b[24:])
	h.Clock = binary.BigEndian.Uint32(b[28:])
	return nil
}

// Put writes the header into the first HeaderLen bytes of b.
func (h *Header) Put(b []byte) {
	b = b[:HeaderLen]
	b[0], b[1], b[2], b[3] = shimType, shimWords, Version<<4|h.Generation&0xf, h.Proto
	binary.BigEndian.PutUint32(b[4:],
		uint32(h.Source)<<16|uint32(h.Hops&0x3f)<<10|uint32(h.Flags&0xf)<<6|uint32(h.WorstHop&0x3f))
	binary.BigEndian.PutUint32(b[8:], uint32(h.WorstDelay)<<24|h.Path&pathMask)
	binary.BigEndian.PutUint32(b[12:], h.Delay)
	binary.BigEndian.PutUint32(b[16:], h.Contended)
	binary.BigEndian.PutUint32(b[20:], h.Packets)
	binary.BigEndian.PutUint32(b[24:], h.Bytes)
	binary.BigEndian.PutUint32(b[28:], h.Clock)
}
