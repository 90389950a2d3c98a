// Package sflow parses sFlow version 5 datagrams for their dropped packet
// notices, and encodes such notices.
package sflow

import (
	"encoding/binary"
	"errors"
	"net/netip"
)

// Port is the usual UDP port of a collector.
const Port = 6343

const (
	version    = 5
	familyNone = 0
	familyIPv4 = 1
	familyIPv6 = 2
)

// The reasons that parsing gives.
var (
	// ErrNotSFlow is no fault: the payload is something else.
	ErrNotSFlow    = errors.New("not an sFlow version 5 datagram")
	ErrShort       = errors.New("sFlow sample is longer than the datagram")
	ErrShortSample = errors.New("sFlow sample is cut off")
	ErrShortRecord = errors.New("sFlow record is longer than its sample")
)

// Datagram is a datagram's header, and a cursor over its samples:
//
//	for d.More() {
//		err := d.Next(&sample)
//	}
type Datagram struct {
	Agent    netip.Addr // not valid if the agent gave none
	SubAgent uint32
	Seq      uint32
	Uptime   uint32 // ms
	Samples  uint32

	left uint32
	rest cursor
	// head is the header up to its count, and last the sample that was read last.
	head, last []byte
}

// Parse reads the header of the UDP payload b, which must outlive the samples.
func (d *Datagram) Parse(b []byte) error {
	*d = Datagram{}
	c := cursor{b: b}
	if c.word() != version {
		return ErrNotSFlow
	}
	family := c.word()
	switch family {
	case familyIPv4:
		d.Agent, _ = netip.AddrFromSlice(c.bytes(4))
	case familyIPv6:
		d.Agent, _ = netip.AddrFromSlice(c.bytes(16))
	}
	d.SubAgent, d.Seq, d.Uptime, d.Samples = c.word(), c.word(), c.word(), c.word()
	// A report 0.5 can start with the same word, but its bytes fail as a count.
	const mostSamples = 65535 / 8
	if c.short || family > familyIPv6 || d.Samples > mostSamples || d.Samples == 0 && len(c.b) > 0 {
		return ErrNotSFlow
	}
	d.left, d.rest, d.head = d.Samples, c, b[:len(b)-len(c.b)-4]
	return nil
}

// More reports whether a sample is left.
func (d *Datagram) More() bool { return d.left > 0 }

// Next reads a sample. One that is bad or of an unknown format does not stop
// those after it, unless its own length is wrong.
func (d *Datagram) Next(s *Sample) error {
	d.last = d.rest.b
	*s = Sample{Format: d.rest.word()}
	body := d.rest.opaque()
	if d.rest.short || d.left == 0 {
		d.left = 0
		return ErrShort
	}
	d.left, d.last = d.left-1, d.last[:len(d.last)-len(d.rest.b)]
	return s.parse(cursor{b: body})
}

// AppendEmpty encodes the datagram with only an empty sample, of no format.
func (d *Datagram) AppendEmpty(b []byte) []byte {
	return appendWords(append(b, d.head...), 1, 0, 0)
}

// AppendLast encodes the datagram with the sample that was read last. An empty
// one goes first, by which it is known for sFlow even if that one is bad.
func (d *Datagram) AppendLast(b []byte) []byte {
	return append(appendWords(append(b, d.head...), 2, 0, 0), d.last...)
}

// Append encodes the datagram with the samples as drop notices.
func (d *Datagram) Append(b []byte, notices ...Sample) []byte {
	switch {
	case d.Agent.Is4():
		b = append(appendWords(b, version, familyIPv4), d.Agent.AsSlice()...)
	case d.Agent.Is6():
		b = append(appendWords(b, version, familyIPv6), d.Agent.AsSlice()...)
	default:
		b = appendWords(b, version, familyNone)
	}
	b = appendWords(b, d.SubAgent, d.Seq, d.Uptime, uint32(len(notices)))
	for i := range notices {
		b = notices[i].appendNotice(b)
	}
	return b
}

// cursor reads XDR. Past the end it gives zeros, and remembers.
type cursor struct {
	b     []byte
	short bool
}

func (c *cursor) bytes(n uint32) []byte {
	if uint64(n) > uint64(len(c.b)) {
		c.b, c.short = nil, true
		return nil
	}
	out := c.b[:n:n]
	c.b = c.b[min((int(n)+3)&^3, len(c.b)):]
	return out
}

func (c *cursor) word() uint32 {
	if b := c.bytes(4); b != nil {
		return binary.BigEndian.Uint32(b)
	}
	return 0
}

func (c *cursor) opaque() []byte { return c.bytes(c.word()) }

func appendWords(b []byte, words ...uint32) []byte {
	for _, w := range words {
		b = binary.BigEndian.AppendUint32(b, w)
	}
	return b
}

func appendOpaque(b, data []byte) []byte {
	b = append(appendWords(b, uint32(len(data))), data...)
	return append(b, make([]byte, -len(data)&3)...)
}
