package decode

import (
	"encoding/binary"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// The checks in this file keep plain traffic from being taken for telemetry.
// Each asks for about 30 bits or more to come out right.

var be = binary.BigEndian

const (
	jumboFrame = 9216
	// reservedBits are the metadata bits of a 2.0 report that mean nothing yet.
	reservedBits = 0x007e
)

// convincing reports whether the report in hand, the first of datagram b,
// shows that an unknown sender is sending reports.
func (d *Decoder) convincing(b []byte) bool {
	r, q := &d.report, &d.quoted
	switch d.in.port {
	case packet.PortVXLAN, packet.PortVXLANGPE, packet.PortGeneve, packet.PortGTPU:
		return false
	}
	switch {
	case q.hasINT:
		return true
	case d.reader.Version == report.HostINT:
		// Its other kind of report always holds INT.
		return r.Gap.Count > 0 && b[1] == byte(report.Dropped) && q.Flow.Kind == model.PortFlow && r.Inner[0] == 0x45
	case q.Version != 0 && r.InnerType == report.InnerEthernet:
		return true
	case q.Version != 0:
		return likelyIP(r.Inner) && (r.Inner[0] == 0x45 || d.reader.Version != report.V20 || b[11]&0xf == 0)
	case q.EtherType == packet.EtherARP:
		return r.Flags != 0 && q.IPAt+4 <= len(q.Data) && be.Uint32(q.Data[q.IPAt:]) == 1<<16|packet.EtherIPv4
	case d.reader.Version != report.V20 || r.Type != report.INT || r.Quirks != 0 || r.Bits&reservedBits != 0:
		return false
	case r.Domain == 0:
		return r.Bits != 0 && r.DomainBits == 0 && len(r.DomainMetadata) == 0 && chained(b)
	}
	return len(r.DomainMetadata)+len(r.DomainData) > 0 && (r.Bits != 0 || r.DomainBits != 0) && r.Flags != 0 && chained(b)
}

// likelyIP reports whether b, which parsed as IP, has the values that real packets have.
func likelyIP(b []byte) bool {
	if b[0]>>4 == 6 {
		return be.Uint16(b[4:]) <= jumboFrame && (b[6] == 0 || usualProto(b[6])) && (b[8]>>5 == 1 || b[8] >= 0xfc || b[8] == 0)
	}
	if size := 4 * int(b[0]&0xf); size <= len(b) && packet.Checksum(b[:size]) == 0 {
		return true
	}
	return b[0] == 0x45 && be.Uint16(b[2:]) <= jumboFrame && be.Uint16(b[6:])&0x9fff == 0 && usualProto(b[9])
}

func usualProto(proto uint8) bool {
	const esp = 50
	switch proto {
	case packet.ProtoICMP, packet.ProtoTCP, packet.ProtoUDP, packet.ProtoGRE, packet.ProtoICMP6, packet.ProtoSCTP, esp:
		return true
	}
	return false
}

// chained reports whether the lengths of a 2.0 datagram's reports add up to it exactly.
func chained(b []byte) bool {
	at := report.GroupLen
	for at+report.IndividualLen <= len(b) && b[at+3]&0xf == 0 && b[at+1] != 0 {
		at += report.IndividualLen + 4*int(b[at+1])
	}
	return at == len(b)
}

// resemblesReport reports whether a datagram that does not parse starts so much
// like a report that the user should hear why. Older headers have too few
// fixed bits to say, unless the capture is known to have cut them off.
func resemblesReport(b []byte, snapped bool) bool {
	if len(b) >= 20 && b[0]>>4 == 2 {
		return b[8] >= 0x13 && b[8] <= 0x15 && b[11]&0xf == 0 && b[11] != 0 &&
			be.Uint16(b[12:])&reservedBits == 0 && be.Uint32(b[14:]) == 0
	}
	var r report.Reader
	if !snapped || r.Reset(b) != nil {
		return false
	}
	if r.Version == report.V10 {
		return b[1]>>5 <= 2 && b[2]&0x7e == 0 && be.Uint16(b[2:])&0x1c0 != 0 && be.Uint16(b[4:]) == 0
	}
	return r.Version == report.V05 && r.HasNode && b[1] != 0 && r.Node>>16 == 0
}

// convincingINT reports whether the INT header that parsed in a live packet is
// more than chance. marked says that its DSCP or port is one that INT uses.
func (q *subject) convincingINT(marked bool) bool {
	h := &q.hdr
	switch {
	case h.Mode == inthdr.Destination:
		return marked && h.NPT == inthdr.NPTPayload && h.ShimLength > 0 && q.intAt+h.Size <= len(q.Data)
	case h.Mode == inthdr.MX && !q.likelyMX():
		return false
	case marked || h.Carrier == inthdr.OverGPE || h.Carrier == inthdr.OverGeneve:
		return true
	case h.Layout == inthdr.LayoutUnknown || h.Bitmap == 0 && h.DSInstructions == 0:
		return false
	case h.Quirks&inthdr.CutStack != 0 && !q.Truncated():
		return false
	case h.Version != inthdr.V2:
		return h.Hops > 0 || h.HasTail && h.TailProto == q.Flow.Proto || q.DSCP != 0 && h.Bitmap&inthdr.NodeID != 0
	case h.Domain == 0 && h.DSInstructions|h.DSFlags != 0, h.Bitmap&reservedBits != 0:
		return false
	case h.Mode == inthdr.MX:
		return h.NPT != inthdr.NPTTransport || h.Original <= 0xff
	case h.Domain == 0:
		return int(h.HopWords) == h.Layout.Words(h.Bitmap)
	}
	return h.Bitmap&inthdr.NodeID != 0 && int(h.HopWords) <= h.Layout.Words(h.Bitmap)+4 && h.Remaining <= 64 && h.DSFlags&0xff == 0
}

// likelyMX makes up for how little there is to check in an MX header.
func (q *subject) likelyMX() bool {
	const mostSource = 32
	h := &q.hdr
	if h.Carrier == inthdr.OverTransport && be.Uint16(q.Data[q.intAt+6:]) != 0 || h.Bitmap&reservedBits != 0 && h.Bitmap>>8 != 0 {
		return false
	}
	if h.Hops > 0 || h.ShimLength == inthdr.HeaderLen/4 {
		return true
	}
	return h.Domain != 0 && h.DSInstructions != 0 && h.Bitmap&inthdr.NodeID != 0 && 4*int(h.ShimLength) <= inthdr.HeaderLen+mostSource
}

// markers remembers the DSCP values and UDP ports that have marked INT.
type markers struct {
	dscp  uint64
	ports [1 << 16 / 64]uint64
}

// usualDSCP is the values of the specification's examples, ONOS and GEANT.
const usualDSCP = 1<<0x17 | 1<<0x01 | 1<<0x20

func (m *markers) has(p *packet.Packet) bool {
	port := p.Flow.DstPort
	return (m.dscp|usualDSCP)>>p.DSCP&1 != 0 || p.Flow.Proto == packet.ProtoUDP && m.ports[port/64]>>(port%64)&1 != 0
}

func (m *markers) learn(p *packet.Packet, h *inthdr.Header) {
	switch port := p.Flow.DstPort; {
	case h.Carrier != inthdr.OverTransport:
	case h.NPT != inthdr.NPTPayload || h.HasTail && h.TailPort != port:
		m.ports[port/64] |= 1 << (port % 64)
	case p.DSCP != 0:
		m.dscp |= 1 << p.DSCP
	}
}
