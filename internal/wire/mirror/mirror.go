// Package mirror parses and encodes the GRE framings in which switches send
// copies of packets. ERSPAN is described in draft-foschiano-erspan, and GRE in
// RFC 2784 and RFC 2890.
package mirror

import (
	"encoding/binary"
	"errors"
)

// Kind is a framing.
type Kind uint8

// The framings.
const (
	ERSPAN1 Kind = iota + 1
	ERSPAN2
	ERSPAN3
	// Mellanox has 22 bytes with no published layout before the frame.
	Mellanox
	// Bridged is plain Ethernet in GRE.
	Bridged
)

func (k Kind) String() string {
	names := [...]string{"", "erspan-1", "erspan-2", "erspan-3", "gre-mellanox", "gre-teb"}
	if int(k) >= len(names) {
		return ""
	}
	return names[k]
}

// The GRE protocol types.
const (
	TypeERSPAN   = 0x88be
	TypeERSPAN3  = 0x22eb
	TypeMellanox = 0x8949
	TypeBridged  = 0x6558
)

// FringeHardware is the hardware id by which an agent says that a marked copy
// was made as a mark began or ended.
const FringeHardware = 63

// What follows an ERSPAN III header.
const (
	FrameEthernet = 0
	FrameIP       = 2
)

const (
	flagChecksum = 0x8000
	flagRouting  = 0x4000
	flagKey      = 0x2000
	flagSeq      = 0x1000
	greVersion   = 0x0007

	erspan2Size   = 8
	erspan3Size   = 12
	subheaderSize = 8
	mellanoxSize  = 22
)

// The reasons that Parse gives.
var (
	// ErrNotMirror is no fault: the packet is an ordinary GRE tunnel.
	ErrNotMirror = errors.New("GRE packet is not a mirror")
	ErrShort     = errors.New("mirror header is cut off")
	ErrGRE       = errors.New("mirror has a GRE version or routing flag that is not known")
	ErrVersion   = errors.New("ERSPAN version does not match its GRE type")
)

// Header is everything from the GRE header up to the copied frame.
type Header struct {
	Kind           Kind
	HasKey, HasSeq bool
	Key, Seq       uint32

	// ERSPAN II and III.
	VLAN      uint16
	CoS       uint8
	Truncated bool
	Session   uint16

	// ERSPAN II.
	Index uint32 // the port, by a rule of the platform's own

	// ERSPAN III.
	Timestamp    uint32
	FrameType    uint8
	Hardware     uint8
	Egress       bool
	Granularity  uint8 // of Timestamp: 100 µs, 100 ns, IEEE 1588, or the platform's own
	HasSubheader bool
	Subheader    uint64
}

// Platform returns the id that gives the subheader its layout.
func (h *Header) Platform() uint8 { return uint8(h.Subheader >> 58) }

// Port returns the port that the frame was copied at, if the header gives it.
func (h *Header) Port() (port uint32, ok bool) {
	switch h.Platform() {
	case 1:
		return uint32(h.Subheader), true
	case 3:
		return uint32(h.Subheader>>32) & 0x3fff, true
	case 5, 6:
		return uint32(h.Subheader>>32) & 0xffff, true
	}
	return h.Index, h.Index != 0
}

// Type returns the GRE protocol type.
func (h *Header) Type() uint16 {
	switch h.Kind {
	case ERSPAN1, ERSPAN2:
		return TypeERSPAN
	case ERSPAN3:
		return TypeERSPAN3
	case Mellanox:
		return TypeMellanox
	}
	return TypeBridged
}

// Parse reads from the start of a GRE header and returns the copied frame,
// which is Ethernet unless FrameType says otherwise.
func (h *Header) Parse(b []byte) (frame []byte, err error) {
	*h = Header{}
	if b, err = h.parseGRE(b); err != nil {
		return nil, err
	}
	switch h.Kind {
	case ERSPAN2, ERSPAN3:
		return h.parseERSPAN(b)
	case Mellanox:
		if len(b) < mellanoxSize {
			return nil, ErrShort
		}
		return b[mellanoxSize:], nil
	}
	return b, nil
}

func (h *Header) parseGRE(b []byte) ([]byte, error) {
	if len(b) < 4 {
		return nil, ErrNotMirror
	}
	flags := binary.BigEndian.Uint16(b)
	h.HasKey, h.HasSeq = flags&flagKey != 0, flags&flagSeq != 0
	switch binary.BigEndian.Uint16(b[2:]) {
	case TypeERSPAN:
		// Only the sequence flag tells the two apart.
		if h.Kind = ERSPAN1; h.HasSeq {
			h.Kind = ERSPAN2
		}
	case TypeERSPAN3:
		h.Kind = ERSPAN3
	case TypeMellanox:
		h.Kind = Mellanox
	case TypeBridged:
		h.Kind = Bridged
	default:
		return nil, ErrNotMirror
	}
	if flags&(flagRouting|greVersion) != 0 {
		return nil, ErrGRE
	}
	keyAt := 4 + 4*bit(flags&flagChecksum != 0)
	seqAt := keyAt + 4*bit(h.HasKey)
	size := seqAt + 4*bit(h.HasSeq)
	if len(b) < int(size) {
		return nil, ErrShort
	}
	if h.HasKey {
		h.Key = binary.BigEndian.Uint32(b[keyAt:])
	}
	if h.HasSeq {
		h.Seq = binary.BigEndian.Uint32(b[seqAt:])
	}
	return b[size:], nil
}

func (h *Header) parseERSPAN(b []byte) ([]byte, error) {
	if len(b) < erspan2Size {
		return nil, ErrShort
	}
	first := binary.BigEndian.Uint32(b)
	h.VLAN, h.CoS = uint16(first>>16)&0xfff, uint8(first>>13)&7
	h.Truncated, h.Session = first>>10&1 != 0, uint16(first)&0x3ff
	switch version := first >> 28; {
	case version == 1 && h.Kind == ERSPAN2:
		h.Index = binary.BigEndian.Uint32(b[4:]) & 0xfffff
		return b[erspan2Size:], nil
	case version != 2:
		return nil, ErrVersion
	case len(b) < erspan3Size:
		return nil, ErrShort
	}
	// Version 2 fixes the layout, even under the older GRE type.
	h.Kind = ERSPAN3
	last := binary.BigEndian.Uint16(b[10:])
	h.Timestamp, h.FrameType, h.Hardware = binary.BigEndian.Uint32(b[4:]), uint8(last>>10)&0x1f, uint8(last>>4)&0x3f
	h.Egress, h.Granularity, h.HasSubheader = last&8 != 0, uint8(last>>1)&3, last&1 != 0
	if b = b[erspan3Size:]; !h.HasSubheader {
		return b, nil
	}
	if len(b) < subheaderSize {
		return nil, ErrShort
	}
	h.Subheader = binary.BigEndian.Uint64(b)
	return b[subheaderSize:], nil
}

// Append encodes the header. The caller appends the frame. ERSPAN II always
// has a sequence number, and ERSPAN I never.
func (h *Header) Append(b []byte) []byte {
	hasSeq := h.Kind == ERSPAN2 || h.HasSeq && h.Kind != ERSPAN1
	b = binary.BigEndian.AppendUint32(b, (bit(h.HasKey)*flagKey|bit(hasSeq)*flagSeq)<<16|uint32(h.Type()))
	if h.HasKey {
		b = binary.BigEndian.AppendUint32(b, h.Key)
	}
	if hasSeq {
		b = binary.BigEndian.AppendUint32(b, h.Seq)
	}
	first := uint32(h.VLAN&0xfff)<<16 | uint32(h.CoS&7)<<13 | bit(h.Truncated)<<10 | uint32(h.Session&0x3ff)
	switch h.Kind {
	case ERSPAN2:
		b = binary.BigEndian.AppendUint64(b, uint64(1<<28|first)<<32|uint64(h.Index&0xfffff))
	case ERSPAN3:
		b = binary.BigEndian.AppendUint64(b, uint64(2<<28|first)<<32|uint64(h.Timestamp))
		b = binary.BigEndian.AppendUint32(b, uint32(h.FrameType&0x1f)<<10|uint32(h.Hardware&0x3f)<<4|
			bit(h.Egress)<<3|uint32(h.Granularity&3)<<1|bit(h.HasSubheader))
		if h.HasSubheader {
			b = binary.BigEndian.AppendUint64(b, h.Subheader)
		}
	case Mellanox:
		b = append(b, make([]byte, mellanoxSize)...)
	}
	return b
}

func bit(set bool) uint32 {
	if set {
		return 1
	}
	return 0
}
