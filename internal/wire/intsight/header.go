package intsight

import (
	"encoding/binary"
	"errors"
)

// The lengths of the in-band header: the published one, and that of a fork
// that adds loop detection.
const (
	HeaderSize     = 33
	LoopHeaderSize = 36
)

// ErrShortHeader is a packet that ends inside its in-band header.
var ErrShortHeader = errors.New("IntSight in-band header is cut off")

// Header is the in-band header.
type Header struct {
	Epoch uint32
	Path
	Delay                        uint32 // µs so far, with a constant for each hop
	IngressPackets, IngressBytes uint32
	// HasLoopFields says that the header has 36 bytes, with the next two fields.
	HasLoopFields bool
	LoopID        uint16
	LoopDetected  uint8
	NextProto     uint8
}

// Parse reads a header from the start of b, the IP payload, and returns what
// follows it. No field gives the header's length, so Parse takes the one under
// which the transport header makes more sense.
func (h *Header) Parse(b []byte) (rest []byte, err error) {
	if len(b) < HeaderSize {
		return nil, ErrShortHeader
	}
	word := func(at int) uint32 { return binary.BigEndian.Uint32(b[at:]) }
	*h = Header{Epoch: word(0), Delay: word(20), IngressPackets: word(24), IngressBytes: word(28), NextProto: b[32]}
	h.parse(b[4 : 4+pathSize])
	if len(b) >= LoopHeaderSize && b[34] <= 1 && sense(b[35], b[LoopHeaderSize:]) > sense(b[32], b[HeaderSize:]) {
		h.HasLoopFields, h.LoopID, h.LoopDetected, h.NextProto = true, binary.BigEndian.Uint16(b[32:]), b[34], b[35]
	}
	return b[h.Size():], nil
}

// sense scores b as the start of a packet of the given protocol.
func sense(proto uint8, b []byte) int {
	const icmp, tcp, udp = 1, 6, 17
	const impossible, unusual, usual, confirmed = 0, 1, 2, 3
	switch {
	case proto == 0: // an IPv6 extension header cannot follow IPv4
		return impossible
	case proto == udp && len(b) >= 8 && int(binary.BigEndian.Uint16(b[4:])) == len(b),
		proto == tcp && len(b) >= 20 && b[12]>>4 >= 5 && b[12]&0x0e == 0,
		proto == icmp && len(b) >= 8 && (b[0] == 0 || b[0] == 8) && b[1] == 0:
		return confirmed
	case proto == icmp || proto == tcp || proto == udp:
		return usual
	}
	return unusual
}

// Size returns the header's length on the wire.
func (h *Header) Size() int {
	if h.HasLoopFields {
		return LoopHeaderSize
	}
	return HeaderSize
}

// Append encodes the header.
func (h *Header) Append(b []byte) []byte {
	b = appendWords(h.append(appendWords(b, h.Epoch)), h.Delay, h.IngressPackets, h.IngressBytes)
	if h.HasLoopFields {
		b = append(binary.BigEndian.AppendUint16(b, h.LoopID), h.LoopDetected)
	}
	return append(b, h.NextProto)
}
