// Package intsight parses and encodes the wire formats of IntSight (Marques,
// Levchenko and Gaspary, CoNEXT 2020): its in-band header and its report.
// Both follow an IPv4 header.
package intsight

import (
	"encoding/binary"
	"time"
)

// The IP protocol numbers, and the DSCP that reports carry.
const (
	HeaderProto = 223
	ReportProto = 224
	ReportDSCP  = 42
)

// Epoch is the unit of the nodes' clocks: 2^16 µs in the published program.
const Epoch = 65536 * time.Microsecond

// MaxHops is how many hops the two bitmaps cover.
const MaxHops = 48

// Path is what the nodes on a path build up, and is the same in header and report.
type Path struct {
	Src    uint16 // the first node, 10 bits
	Length uint8  // nodes so far, 6 bits
	Code   uint16 // tells apart paths with the same ends and length
	// Contention and Suspicion have the first hop in their lowest bit.
	Contention, Suspicion uint64
}

const pathSize = 16

func (p *Path) parse(b []byte) {
	first := binary.BigEndian.Uint16(b)
	p.Src, p.Length, p.Code = first>>6, uint8(first&0x3f), binary.BigEndian.Uint16(b[2:])
	p.Contention = binary.BigEndian.Uint64(b[2:]) & (1<<MaxHops - 1)
	p.Suspicion = binary.BigEndian.Uint64(b[8:]) & (1<<MaxHops - 1)
}

func (p *Path) append(b []byte) []byte {
	b = binary.BigEndian.AppendUint16(b, p.Src<<6|uint16(p.Length&0x3f))
	b = binary.BigEndian.AppendUint64(b, uint64(p.Code)<<MaxHops|p.Contention&(1<<MaxHops-1))
	b = binary.BigEndian.AppendUint16(b, uint16(p.Suspicion>>32))
	return binary.BigEndian.AppendUint32(b, uint32(p.Suspicion))
}

func appendWords(b []byte, words ...uint32) []byte {
	for _, w := range words {
		b = binary.BigEndian.AppendUint32(b, w)
	}
	return b
}
