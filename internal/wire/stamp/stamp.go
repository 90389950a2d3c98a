// Package stamp builds probes, and knows them again in a node's copy. A probe
// is a TCP or UDP packet whose payload starts with a stamp and whose checksum
// is wrong, so that a host discards it. docs/probes.md gives the layout.
package stamp

import (
	"encoding/binary"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const (
	// Len is the size of a stamp.
	Len = 16
	// TTL is what a probe starts with. It bounds the copies that a loop makes of it.
	TTL = 32
	// MaxRoute is the most nodes that a probe may be handed through.
	MaxRoute = 4

	magic = "hspr\x01" // its last byte is the version
	// spoil turns a right checksum into one that is wrong.
	spoil = 0x5a5a
)

var be = binary.BigEndian

// Stamp says which probe a packet is.
type Stamp struct {
	Run   uint64
	Index uint16
	// Wraps is how many nodes have yet to unwrap it.
	Wraps uint8
}

// Append encodes the stamp.
func (s Stamp) Append(b []byte) []byte {
	return be.AppendUint64(be.AppendUint16(append(append(b, magic...), s.Wraps), s.Index), s.Run)
}

// Starts reports whether a payload starts with a stamp.
func Starts(b []byte) bool { return len(b) >= Len && string(b[:len(magic)]) == magic }

// Parse reads the stamp at the start of a payload.
func Parse(b []byte) (Stamp, bool) {
	if !Starts(b) {
		return Stamp{}, false
	}
	return Stamp{Wraps: b[5], Index: be.Uint16(b[6:]), Run: be.Uint64(b[8:])}, true
}

// Find returns the stamp of a probe in any tunnels, which count among its Wraps.
func Find(p packet.Packet) (Stamp, bool) {
	for tunnels := range uint8(MaxRoute + 1) {
		if s, ok := Parse(p.Payload()); ok && p.HasPayload() {
			s.Wraps += tunnels
			return s, true
		}
		if !p.Unwrap() {
			break
		}
	}
	return Stamp{}, false
}

// Probe returns an IP packet of a TCP or UDP flow, of size bytes or the least
// that holds the stamp.
func Probe(f model.Flow, dscp uint8, size int, s Stamp) []byte {
	ip := packet.IP{Src: f.Src, Dst: f.Dst, Proto: f.Proto, DSCP: dscp, TTL: TTL, ID: s.Index}
	header := packet.UDPLen
	if f.Proto == packet.ProtoTCP {
		header = packet.TCPLen
	}
	payload := max(size-ip.Len()-header, Len)
	b := packet.AppendIP(nil, &ip, header+payload)
	if f.Proto == packet.ProtoTCP {
		const ack = 0x10
		b = packet.AppendTCP(b, &packet.TCP{SrcPort: f.SrcPort, DstPort: f.DstPort, Seq: uint32(s.Run) + uint32(s.Index), Flags: ack})
	} else {
		b = packet.AppendUDP(b, f.SrcPort, f.DstPort, payload)
	}
	b = append(s.Append(b), make([]byte, payload-Len)...)
	spoilChecksum(&ip, b[ip.Len():])
	return b
}

func spoilChecksum(ip *packet.IP, segment []byte) {
	packet.SetTransportChecksum(ip, segment)
	field := segment[6:]
	if ip.Proto == packet.ProtoTCP {
		field = segment[16:]
	}
	wrong := be.Uint16(field) ^ spoil
	if wrong == 0 { // which UDP takes for "no checksum"
		wrong = 1
	}
	be.PutUint16(field, wrong)
}

// Discarded reports whether p is a whole probe with the checksum that [Probe] gives.
func Discarded(p *packet.Packet) bool {
	if !p.HasPayload() || !Starts(p.Payload()) || p.IsFragment() || p.IPAt+p.Length != len(p.Data) {
		return false
	}
	segment := p.Transport()
	// A host would check only as much as this length covers.
	if p.Flow.Proto == packet.ProtoUDP && int(be.Uint16(segment[4:])) != len(segment) {
		return false
	}
	want := append([]byte(nil), segment...)
	spoilChecksum(&packet.IP{Src: p.Flow.Src, Dst: p.Flow.Dst, Proto: p.Flow.Proto}, want)
	return string(want) == string(segment)
}
