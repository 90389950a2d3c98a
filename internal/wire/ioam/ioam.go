// Package ioam parses and encodes In situ OAM options in IPv6: the traces of
// RFC 9197 and the direct export of RFC 9326, carried as in RFC 9486.
package ioam

import (
	"encoding/binary"
	"errors"
	"math/bits"
	"slices"
)

// The IPv6 option types. Data that changes on the way has the first.
const (
	OptionMutable   = 0x31
	OptionImmutable = 0x11
)

// Kind is the IOAM option type.
type Kind uint8

// The kinds of option. Proof of transit and edge to edge hold no hops.
const (
	Preallocated Kind = iota
	Incremental
	ProofOfTransit
	EdgeToEdge
	DirectExport
)

// The trace flags.
const (
	// Overflow says that some node found no room, so the path is partial.
	Overflow = 8
	Loopback = 4
	Active   = 2
)

// The reasons that Parse and Find give.
var (
	// ErrAbsent is no fault: the header holds no IOAM trace or direct export.
	ErrAbsent      = errors.New("no IOAM option")
	ErrShortHeader = errors.New("IPv6 options header is longer than the packet")
	ErrShortOption = errors.New("IPv6 option is longer than its header")
	ErrShort       = errors.New("IOAM option is cut off")
	ErrNodeLength  = errors.New("IOAM node length does not fit the trace type")
	ErrRemaining   = errors.New("IOAM remaining length is longer than the trace")
	ErrPartialNode = errors.New("IOAM trace ends inside a node")
	ErrTooLong     = errors.New("IOAM trace does not fit in an IPv6 option")
)

// Option is one trace or direct export.
type Option struct {
	Kind      Kind
	Namespace uint16
	Flags     uint8
	Fields    Fields
	// Remaining is the room left for more nodes, in words.
	Remaining uint8
	// Nodes are in travel order. Parsing reuses the slice.
	Nodes []Node

	// Direct export only.
	ExtFlags          uint8
	HasFlowID, HasSeq bool
	FlowID, Seq       uint32
}

const (
	pad1, padN = 0, 1
	// fixedSize covers the reserved byte, the kind, and the header of a trace or an export.
	fixedSize = 10
	extFlowID = 0x80
	extSeq    = 0x40
)

// Find parses the first trace in a hop-by-hop or destination options header,
// or failing that its first direct export. Header starts at the next-header
// byte, and may run on past the options.
func (o *Option) Find(header []byte) error {
	if len(header) < 2 || len(header) < 8+8*int(header[1]) {
		return ErrShortHeader
	}
	var export []byte
	for b := header[2 : 8+8*int(header[1])]; len(b) > 0; {
		if b[0] == pad1 {
			b = b[1:]
			continue
		}
		if len(b) < 2 || len(b) < 2+int(b[1]) {
			return ErrShortOption
		}
		data := b[2 : 2+int(b[1])]
		switch {
		case b[0] != OptionMutable && b[0] != OptionImmutable:
		case len(data) < 2 || Kind(data[1]) <= Incremental:
			return o.Parse(data)
		case Kind(data[1]) == DirectExport && export == nil:
			export = data
		}
		b = b[2+len(data):]
	}
	if export == nil {
		return ErrAbsent
	}
	return o.Parse(export)
}

// Parse reads an IPv6 option's data, which follows its type and length.
func (o *Option) Parse(b []byte) error {
	if len(b) >= 2 && Kind(b[1]) > Incremental && Kind(b[1]) != DirectExport {
		return ErrAbsent
	}
	if len(b) < fixedSize {
		return ErrShort
	}
	*o = Option{
		Kind: Kind(b[1]), Namespace: binary.BigEndian.Uint16(b[2:]),
		Fields: Fields(binary.BigEndian.Uint32(b[6:]) >> 8), Nodes: o.Nodes[:0],
	}
	if o.Kind == DirectExport {
		o.Flags, o.ExtFlags = b[4], b[5]
		return o.parseExport(b[fixedSize:])
	}
	lengths := binary.BigEndian.Uint16(b[4:])
	o.Flags, o.Remaining = uint8(lengths>>7)&0xf, uint8(lengths)&0x7f
	if b = b[fixedSize:]; o.Kind == Preallocated {
		if len(b) < 4*int(o.Remaining) {
			return ErrRemaining
		}
		b = b[4*int(o.Remaining):]
	}
	return o.parseNodes(b, 4*int(lengths>>11))
}

func (o *Option) parseExport(b []byte) error {
	// One implementation numbers the two flags from the low end.
	flags := o.ExtFlags
	if flags&(extFlowID|extSeq) == 0 && len(b) > 0 {
		flags = bits.Reverse8(flags)
	}
	o.HasFlowID, o.HasSeq = flags&extFlowID != 0, flags&extSeq != 0
	if o.HasFlowID {
		if len(b) < 4 {
			return ErrShort
		}
		o.FlowID, b = binary.BigEndian.Uint32(b), b[4:]
	}
	if o.HasSeq {
		if len(b) < 4 {
			return ErrShort
		}
		o.Seq = binary.BigEndian.Uint32(b)
	}
	return nil
}

func (o *Option) parseNodes(b []byte, nodeSize int) error {
	if nodeSize < o.Fields.size() || nodeSize == 0 && o.Fields&HasSnapshot == 0 {
		return ErrNodeLength
	}
	for len(b) > 0 {
		size := nodeSize
		if o.Fields&HasSnapshot != 0 {
			if size += 4; len(b) >= size {
				size += 4 * int(b[nodeSize])
			}
		}
		if len(b) < size {
			return ErrPartialNode
		}
		o.Nodes = append(o.Nodes, Node{})
		o.Nodes[len(o.Nodes)-1].parse(b, o.Fields)
		b = b[size:]
	}
	slices.Reverse(o.Nodes)
	return nil
}

// AppendHeader encodes a whole options header that holds only this option.
func (o *Option) AppendHeader(b []byte, nextHeader uint8) ([]byte, error) {
	start := len(b)
	b = append(b, nextHeader, 0, padN, 0, OptionMutable, 0, 0, byte(o.Kind))
	b = binary.BigEndian.AppendUint16(b, o.Namespace)
	if o.Kind == DirectExport {
		b = o.appendExport(b)
	} else {
		b = o.appendTrace(b)
	}
	size := len(b) - start - 6
	if size > 255 {
		return b[:start], ErrTooLong
	}
	if (len(b)-start)%8 != 0 {
		b = append(b, padN, 2, 0, 0)
	}
	b[start+1], b[start+5] = byte((len(b)-start)/8-1), byte(size)
	return b, nil
}

func (o *Option) appendExport(b []byte) []byte {
	at := len(b) + 1
	b = binary.BigEndian.AppendUint32(append(b, o.Flags, 0), uint32(o.Fields)<<8)
	if o.HasFlowID {
		b[at] |= extFlowID
		b = binary.BigEndian.AppendUint32(b, o.FlowID)
	}
	if o.HasSeq {
		b[at] |= extSeq
		b = binary.BigEndian.AppendUint32(b, o.Seq)
	}
	return b
}

func (o *Option) appendTrace(b []byte) []byte {
	b = binary.BigEndian.AppendUint16(b, uint16(o.Fields.size()/4)<<11|uint16(o.Flags&0xf)<<7|uint16(o.Remaining&0x7f))
	b = binary.BigEndian.AppendUint32(b, uint32(o.Fields)<<8)
	if o.Kind == Preallocated {
		b = append(b, make([]byte, 4*int(o.Remaining&0x7f))...)
	}
	for i := len(o.Nodes) - 1; i >= 0; i-- {
		b = o.Nodes[i].append(b, o.Fields)
	}
	return b
}
