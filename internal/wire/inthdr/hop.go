package inthdr

import "math/bits"

// Bitmap says which fields each hop gives.
type Bitmap uint16

// The instruction bits of INT 2.1.
const (
	NodeID Bitmap = 0x8000 >> iota
	Ports
	Latency
	Queue
	IngressTime
	EgressTime
	// Ports2 is the level 2 ports. In INT 0.5 it is the queue's congestion.
	Ports2
	Utilisation
	Buffer

	// Checksum is the checksum complement, which goes last in a hop.
	Checksum Bitmap = 1
	// Measured covers the bits that stand for a field of [Hop].
	Measured Bitmap = 0xff80
)

// Layout says how wide a hop's fields are. Nothing on the wire states it.
type Layout uint8

// The layouts.
const (
	// Layout2 is INT 2.x: 64-bit timestamps and level 2 ports of 32 bits each.
	Layout2 Layout = iota
	// Layout10 is INT 1.0: as Layout2, with 32-bit timestamps.
	Layout10
	// Layout05 is INT 0.4 and 0.5: one word for each bit.
	Layout05
	// LayoutGEANT has 64-bit timestamps and level 2 ports of 16 bits each.
	LayoutGEANT
	// LayoutWidePorts is Layout10 with all ports 32 bits wide.
	LayoutWidePorts
	// LayoutNetronome predates 0.5: bit 31 of each word marks the stack's end,
	// bits 1 and 2 are timestamps and bit 5 is the egress port.
	LayoutNetronome
	// LayoutUnknown fits no known layout, so only node ids are read.
	LayoutUnknown
)

// doubled holds, for each layout, the fields that take two words.
var doubled = [8]Bitmap{
	Layout2:         IngressTime | EgressTime | Ports2,
	Layout10:        Ports2,
	LayoutGEANT:     IngressTime | EgressTime,
	LayoutWidePorts: Ports | Ports2,
}

// Words returns how many words the fields of b take.
func (l Layout) Words(b Bitmap) int {
	return bits.OnesCount32(uint32(b)<<16 | uint32(b&doubled[l&7]))
}

// WideTime reports whether timestamps have 64 bits.
func (l Layout) WideTime() bool { return doubled[l&7]&IngressTime != 0 }

// Hop is one node's metadata, in the sender's own units.
type Hop struct {
	Ingress, Egress uint64
	Node            uint32
	In, Out         uint32
	Latency         uint32
	Queue           uint32 // 24 bits
	In2, Out2       uint32
	Utilisation     uint32
	Buffer          uint32 // 24 bits
	// Congestion is the 24-bit queue congestion status of INT 0.5.
	Congestion        uint32
	QueueID, BufferID uint8
	// Has is set by parsers: the fields that were there and not all ones, which
	// means "unavailable". Encoders ignore it.
	Has Bitmap
}

// NoPort is a port that was not given, or was all ones.
const NoPort = 1<<32 - 1

const (
	ones16 = 1<<16 - 1
	ones24 = 1<<24 - 1
	ones32 = 1<<32 - 1
	ones64 = 1<<64 - 1
)

// Read fills h from b, which must hold l.Words(bitmap & Measured) words, or
// one word under LayoutUnknown.
func (h *Hop) Read(b []byte, bitmap Bitmap, l Layout) {
	b = b[:len(b):len(b)] // as fields are sliced to a fixed capacity
	// Most INT 2.x nodes send these fields, and have a value for each. That spares a third of the work.
	const usual, optional = Ports | Latency | Queue, NodeID | IngressTime | EgressTime
	if l != Layout2 || bitmap&(Measured&^optional) != usual {
		h.readAny(b, bitmap, l)
		return
	}
	var node uint32
	var ingress, egress uint64
	at := 0
	if bitmap&NodeID != 0 {
		node, at = word(b, 0), 4
	}
	w := b[at : at+12 : at+12]
	ports, latency, queue := be.Uint32(w), be.Uint32(w[4:]), be.Uint32(w[8:])
	if at += 12; bitmap&IngressTime != 0 {
		ingress, at = be.Uint64(b[at:at+8:at+8]), at+8
	}
	if bitmap&EgressTime != 0 {
		egress = be.Uint64(b[at : at+8 : at+8])
	}
	in, out, depth := ports>>16, ports&ones16, queue&ones24
	if node == ones32 || in == ones16 || out == ones16 || latency == ones32 || depth == ones24 || ingress == ones64 || egress == ones64 {
		h.readAny(b, bitmap, l)
		return
	}
	*h = Hop{}
	h.Node, h.In, h.Out, h.Latency, h.QueueID, h.Queue = node, in, out, latency, uint8(queue>>24), depth
	h.Ingress, h.Egress, h.Has = ingress, egress, bitmap&Measured
}

// readAny is Read for every layout, bitmap and value.
func (h *Hop) readAny(b []byte, bitmap Bitmap, l Layout) {
	*h = Hop{}
	h.In, h.Out = NoPort, NoPort
	switch l {
	case LayoutNetronome:
		h.readNetronome(b, bitmap)
		return
	case LayoutUnknown:
		bitmap &= NodeID
	}
	h.Has = bitmap & Measured
	wide, at := doubled[l&7], 0
	if bitmap&NodeID != 0 {
		if h.Node, at = word(b, 0), 4; h.Node == ones32 {
			h.Has &^= NodeID
		}
	}
	if bitmap&Ports != 0 {
		first := word(b, at)
		if at += 4; wide&Ports == 0 {
			h.In, h.Out = Port(uint16(first>>16)), Port(uint16(first))
		} else {
			h.In, h.Out, at = first, word(b, at), at+4
		}
		if h.In&h.Out == NoPort {
			h.Has &^= Ports
		}
	}
	if bitmap&Latency != 0 {
		if h.Latency, at = word(b, at), at+4; h.Latency == ones32 {
			h.Has &^= Latency
		}
	}
	if bitmap&Queue != 0 {
		both := word(b, at)
		if h.QueueID, h.Queue, at = uint8(both>>24), both&ones24, at+4; h.Queue == ones24 {
			h.Has &^= Queue
		}
	}
	if bitmap&IngressTime != 0 {
		var ones uint64
		if h.Ingress, ones, at = timestamp(b, at, wide&IngressTime != 0); h.Ingress == ones {
			h.Has &^= IngressTime
		}
	}
	if bitmap&EgressTime != 0 {
		var ones uint64
		if h.Egress, ones, at = timestamp(b, at, wide&EgressTime != 0); h.Egress == ones {
			h.Has &^= EgressTime
		}
	}
	if bitmap&(Ports2|Utilisation|Buffer) != 0 {
		h.readRest(b[at:], bitmap, l)
	}
}

// word reads the word at an offset. A slice of fixed capacity takes the fewest instructions.
func word(b []byte, at int) uint32 { return be.Uint32(b[at : at+4 : at+4]) }

func (h *Hop) readRest(b []byte, bitmap Bitmap, l Layout) {
	at := 0
	if bitmap&Ports2 != 0 && l == Layout05 {
		h.Congestion, at = be.Uint32(b)&ones24, 4
		h.Has &^= Ports2
	} else if bitmap&Ports2 != 0 {
		if h.In2, h.Out2, at = ports(b, 0, doubled[l&7]&Ports2 != 0); h.In2&h.Out2 == NoPort {
			h.Has &^= Ports2
		}
	}
	if bitmap&Utilisation != 0 {
		if h.Utilisation, at = be.Uint32(b[at:]), at+4; h.Utilisation == ones32 {
			h.Has &^= Utilisation
		}
	}
	if bitmap&Buffer != 0 {
		both := be.Uint32(b[at:])
		// Before 2.0 the bit was reserved.
		if h.BufferID, h.Buffer = uint8(both>>24), both&ones24; h.Buffer == ones24 || l != Layout2 {
			h.Has &^= Buffer
		}
	}
}

func ports(b []byte, at int, wide bool) (in, out uint32, next int) {
	word := be.Uint32(b[at:])
	if wide {
		return word, be.Uint32(b[at+4:]), at + 8
	}
	return Port(uint16(word >> 16)), Port(uint16(word)), at + 4
}

// Port widens a 16-bit port, of which all ones is NoPort.
func Port(port uint16) uint32 {
	if port == 0xffff {
		return NoPort
	}
	return uint32(port)
}

// timestamp returns a time, the value that it would have if it were all ones, and the offset after it.
func timestamp(b []byte, at int, wide bool) (t, ones uint64, next int) {
	if wide {
		return be.Uint64(b[at : at+8 : at+8]), ones64, at + 8
	}
	return uint64(word(b, at)), ones32, at + 4
}

func (h *Hop) readNetronome(b []byte, bitmap Bitmap) {
	for bit := NodeID; bit >= EgressTime; bit >>= 1 {
		if bitmap&bit == 0 {
			continue
		}
		word := be.Uint32(b) &^ (1 << 31)
		b = b[4:]
		switch bit {
		case NodeID:
			h.Node, h.Has = word, h.Has|NodeID
		case Ports:
			h.Ingress, h.Has = uint64(word), h.Has|IngressTime
		case Latency:
			h.Egress, h.Has = uint64(word), h.Has|EgressTime
		case EgressTime:
			h.Out, h.Has = word, h.Has|Ports
		}
	}
}

// AppendHop appends the fields of h that bitmap selects. Reserved bits get a
// word of all ones, and the checksum complement a word of zeros.
func AppendHop(b []byte, h *Hop, bitmap Bitmap, l Layout) []byte {
	for rest := bitmap; rest != 0; {
		bit := NodeID >> bits.LeadingZeros16(uint16(rest))
		rest &^= bit
		wide := doubled[l&7]&bit != 0
		switch bit {
		case NodeID:
			b = be.AppendUint32(b, h.Node)
		case Ports:
			b = appendPorts(b, h.In, h.Out, wide)
		case Latency:
			b = be.AppendUint32(b, h.Latency)
		case Queue:
			b = be.AppendUint32(b, uint32(h.QueueID)<<24|min(h.Queue, ones24))
		case IngressTime:
			b = appendTime(b, h.Ingress, wide)
		case EgressTime:
			b = appendTime(b, h.Egress, wide)
		case Ports2:
			if l == Layout05 {
				b = be.AppendUint32(b, uint32(h.QueueID)<<24|h.Congestion&ones24)
			} else {
				b = appendPorts(b, h.In2, h.Out2, wide)
			}
		case Utilisation:
			b = be.AppendUint32(b, h.Utilisation)
		case Buffer:
			b = be.AppendUint32(b, uint32(h.BufferID)<<24|min(h.Buffer, ones24))
		case Checksum:
			b = be.AppendUint32(b, 0)
		default:
			b = be.AppendUint32(b, ones32)
		}
	}
	return b
}

func appendPorts(b []byte, in, out uint32, wide bool) []byte {
	if wide {
		return be.AppendUint32(be.AppendUint32(b, in), out)
	}
	return be.AppendUint32(b, in<<16|out&0xffff)
}

func appendTime(b []byte, t uint64, wide bool) []byte {
	if wide {
		return be.AppendUint64(b, t)
	}
	return be.AppendUint32(b, uint32(t))
}
