package ioam

import (
	"encoding/binary"
	"math"
	"math/bits"
)

// Fields is the 24-bit trace type: which fields each node adds.
type Fields uint32

// The bits of the trace type, from bit 0 (RFC 9197, section 4.4.1).
const (
	HasID Fields = 1 << (23 - iota)
	HasPorts
	HasSeconds
	HasFraction
	HasDelay
	HasData
	HasQueue
	HasChecksum
	HasWideID
	HasWidePorts
	HasWideData
	HasBuffer

	HasSnapshot Fields = 2

	wideFields = HasWideID | HasWidePorts | HasWideData
	// fixedFields are bits 0 to 21. Those with no meaning yet take a word each.
	fixedFields Fields = 0xfffffc
)

// size returns a node's bytes, without its snapshot.
func (f Fields) size() int {
	return 4 * (bits.OnesCount32(uint32(f&fixedFields)) + bits.OnesCount32(uint32(f&wideFields)))
}

// Node is what one node added.
type Node struct {
	// Has is the trace type less the fields that the node marked as unavailable.
	// Where a short and a wide field are both there, the short one is kept.
	Has      Fields
	HopLimit uint8
	ID       uint64
	In, Out  uint32
	// Fraction is in µs from Linux, and in ns or 2^-32 s from other senders.
	Seconds, Fraction uint32
	Delay             uint32 // ns; the top bit says that it overflowed
	Queue, Buffer     uint32
}

const (
	shortID = 1<<24 - 1
	wideID  = 1<<56 - 1
)

// word returns the variable behind a field that is one plain word, or nil.
func (n *Node) word(field Fields) *uint32 {
	switch field {
	case HasSeconds:
		return &n.Seconds
	case HasFraction:
		return &n.Fraction
	case HasDelay:
		return &n.Delay
	case HasQueue:
		return &n.Queue
	case HasBuffer:
		return &n.Buffer
	}
	return nil
}

func (n *Node) parse(b []byte, fields Fields) {
	for field := HasID; field >= HasBuffer; field >>= 1 {
		if fields&field == 0 {
			continue
		}
		v, wide := binary.BigEndian.Uint32(b), uint64(0)
		if field&wideFields != 0 {
			wide = binary.BigEndian.Uint64(b)
		}
		there := false
		switch word := n.word(field); {
		case word != nil && v != math.MaxUint32:
			*word, there = v, true
		case field == HasID && v&shortID != shortID:
			n.HopLimit, n.ID, there = b[0], uint64(v&shortID), true
		case field == HasWideID && n.Has&HasID == 0 && wide&wideID != wideID:
			n.HopLimit, n.ID, there = b[0], wide&wideID, true
		case field == HasPorts && v != math.MaxUint32:
			n.In, n.Out, there = widen(uint16(v>>16)), widen(uint16(v)), true
		case field == HasWidePorts && n.Has&HasPorts == 0 && wide != math.MaxUint64:
			n.In, n.Out, there = v, uint32(wide), true
		}
		if there {
			n.Has |= field
		}
		b = b[field.size():]
	}
}

// widen keeps an unavailable port all ones.
func widen(port uint16) uint32 {
	if port == math.MaxUint16 {
		return math.MaxUint32
	}
	return uint32(port)
}

// append writes all ones for each field that the node lacks.
func (n *Node) append(b []byte, fields Fields) []byte {
	for field := HasID; field&fixedFields != 0; field >>= 1 {
		if fields&field == 0 {
			continue
		}
		v := uint64(math.MaxUint64)
		switch word := n.word(field); {
		case n.Has&field == 0:
		case word != nil:
			v = uint64(*word)
		case field == HasID:
			v = uint64(n.HopLimit)<<24 | n.ID&shortID
		case field == HasWideID:
			v = uint64(n.HopLimit)<<56 | n.ID&wideID
		case field == HasPorts:
			v = uint64(n.In)<<16 | uint64(uint16(n.Out))
		case field == HasWidePorts:
			v = uint64(n.In)<<32 | uint64(n.Out)
		}
		if field&wideFields != 0 {
			b = binary.BigEndian.AppendUint64(b, v)
		} else {
			b = binary.BigEndian.AppendUint32(b, uint32(v))
		}
	}
	if fields&HasSnapshot != 0 {
		b = append(b, 0, 0xff, 0xff, 0xff) // no data, and no schema
	}
	return b
}
