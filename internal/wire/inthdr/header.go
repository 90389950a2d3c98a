// Package inthdr parses and encodes in-band network telemetry headers: INT
// 0.4 to 2.1 of the P4.org specification, and the dialects that depart from it.
//
// No port or DSCP value is standard, so headers are recognised by their own
// consistency. Nothing allocates.
package inthdr

import (
	"encoding/binary"
	"errors"
)

var be = binary.BigEndian

// Version is the header's layout. INT 2.0 and 2.1 cannot be told apart.
type Version uint8

// The versions.
const (
	V2 Version = iota
	V10
	V05
	// V04 has a 2-bit version field of 1. With 0 there it reads as V05.
	V04
	// HostINT is Intel's host-int: a 0.5 header with a flow sequence number.
	HostINT
)

// Mode says where the metadata goes.
type Mode uint8

// The modes.
const (
	// MD has each node push its metadata on the packet.
	MD Mode = iota
	// MX carries only instructions: each node sends a postcard.
	MX
	// Destination is meant for the sink alone, and has no defined layout.
	Destination
)

// NPT says what follows an INT 2.x stack in TCP or UDP.
type NPT uint8

// The next protocol types, and what Header.Original holds under each.
const (
	// NPTPayload: the original DSCP.
	NPTPayload NPT = iota
	// NPTPort: the original UDP destination port.
	NPTPort
	// NPTTransport: the original IP protocol, whose header follows the stack.
	NPTTransport
)

// Carrier is the protocol that holds the shim.
type Carrier uint8

// The carriers.
const (
	OverTransport Carrier = iota
	OverGRE
	OverGPE
	OverGeneve
)

func (c Carrier) String() string { return [...]string{"tcp/udp", "gre", "vxlan-gpe", "geneve"}[c&3] }

// Quirks are departures from the specification that did not stop the parser.
type Quirks uint8

// The quirks.
const (
	// LowBitmap has only reserved instruction bits set: most likely a mask in
	// the wrong byte. If the hops fit it, Bitmap holds the intended mask.
	LowBitmap Quirks = 1 << iota
	// HopsInMX is hop metadata after an MX header.
	HopsInMX
	// CutStack has lost its oldest hops to truncation.
	CutStack
	// UnsureDepth may end in source-only metadata of unknown size, which would
	// read as further hops.
	UnsureDepth
	// TwoLayouts fits the specification and a dialect alike.
	TwoLayouts
)

// Sizes in bytes.
const (
	ShimLen   = 4
	HeaderLen = 12 // of INT 2.x, after the shim
	MarkerLen = 8
	oldLen    = 8 // the header before 2.0
)

// Why bytes were not read as INT.
var (
	// ErrNotINT means that the bytes are something else, which is no fault.
	ErrNotINT = errors.New("no INT header")
	ErrLength = errors.New("INT shim length is too small for its header")
	ErrHopLen = errors.New("INT stack is not a whole number of hops")
	ErrShort  = errors.New("packet ends inside the INT header")
)

// Header is a shim, an INT header and its stack.
type Header struct {
	// Stack holds whole hops, the newest first.
	Stack []byte
	// Source is the source-only or source-inserted metadata.
	Source []byte
	Fields
}

// Fields are the fixed parts of a [Header].
type Fields struct {
	// Size is how many bytes the telemetry takes, from shim to tail.
	Size int
	// Hops is how many hops Stack holds.
	Hops int
	// Sequence is host-int's number of the packet in its flow.
	Sequence uint32
	// Bitmap is the fields in each hop, and SentBitmap the field on the wire.
	Bitmap, SentBitmap              Bitmap
	Domain, DSInstructions, DSFlags uint16
	// Reserved is the field after the bitmap before 2.0, where GEANT counts packets.
	Reserved uint16
	// Original is what the marker replaced: see NPT. Over a tunnel it is the
	// EtherType of what follows.
	Original uint16
	// The tail of 0.4 and 0.5 holds the original protocol and destination port.
	TailPort  uint16
	TailProto uint8
	HasTail   bool

	Version Version
	Mode    Mode
	Layout  Layout
	Carrier Carrier
	NPT     NPT
	Quirks  Quirks
	// ShimLength is the shim's length field, whose meaning varies by version.
	ShimLength uint8
	// HopWords is the size of a hop. Encoders work it out.
	HopWords uint8
	// Remaining is how many more hops may add themselves.
	Remaining uint8
	// Discard marks a probe or a clone that the sink does not deliver.
	Discard bool
	// Copy marks a replica.
	Copy bool
	// Exceeded and OverMTU say that some node did not add itself.
	Exceeded, OverMTU bool
	// Added says that the source added the tunnel for the sake of INT.
	Added bool
}

// Hop reads hop i, counting in travel order.
func (h *Header) Hop(i int, hop *Hop) {
	hop.Read(h.Stack[(h.Hops-1-i)*4*int(h.HopWords):], h.Bitmap, h.Layout)
}

// AllHops reads the stack into hops, in travel order. There must be h.Hops of them.
func (h *Header) AllHops(hops []Hop) {
	size, at := 4*int(h.HopWords), len(h.Stack)
	for i := range hops {
		at -= size
		hops[i].Read(h.Stack[at:], h.Bitmap, h.Layout)
	}
}

// Incomplete reports whether hops are known to be missing from the stack.
func (h *Header) Incomplete() bool { return h.Exceeded || h.OverMTU || h.Quirks&CutStack != 0 }

// Name returns the version and mode, such as "int-md-2.1".
func (h *Header) Name() string {
	switch {
	case h.Version != V2:
		return [...]string{V10: "int-1.0", V05: "int-0.5", V04: "int-0.4", HostINT: "host-int"}[h.Version]
	case h.Mode == MX:
		return "int-mx-2.1"
	case h.Mode == Destination:
		return "int-destination-2.1"
	}
	return "int-md-2.1"
}

// SetLayout overrules the layout, if the hops are large enough for it.
func (h *Header) SetLayout(l Layout) bool {
	if l.Words(h.Bitmap) > int(h.HopWords) {
		return false
	}
	h.Layout, h.Quirks = l, h.Quirks&^TwoLayouts
	return true
}
