package packet

import "github.com/hopsight/hopsight/internal/model"

func (p *Packet) ip(at int) error {
	if at < len(p.Data) && p.Data[at]>>4 == 6 {
		return p.ipv6(at)
	}
	return p.ipv4(at)
}

func (p *Packet) ipv4(at int) error {
	if len(p.Data)-at < IPv4Len {
		return ErrShortIP
	}
	b := p.Data[at : at+IPv4Len : at+IPv4Len]
	size := int(b[0]&0xf) * 4
	if b[0]>>4 != 4 || size < IPv4Len {
		return ErrBadIP
	}
	p.Version, p.EtherType, p.IPAt = 4, EtherIPv4, at
	p.DSCP, p.TTL = b[1]>>2, b[8]
	p.Length, p.ID = int(be.Uint16(b[2:])), uint32(be.Uint16(b[4:]))
	fragment := be.Uint16(b[6:])
	p.More, p.FragmentAt = fragment&0x2000 != 0, fragment<<3
	p.Flow.Src, p.Flow.Dst = model.Addr4(b[12:]), model.Addr4(b[16:])
	p.SetTransport(b[9], at+size)
	return nil
}

func (p *Packet) ipv6(at int) error {
	b := p.Data
	if len(b)-at < IPv6Len {
		return ErrShortIP
	}
	first := be.Uint32(b[at:])
	if first>>28 != 6 {
		return ErrBadIP
	}
	p.Version, p.EtherType, p.IPAt = 6, EtherIPv6, at
	p.DSCP, p.FlowLabel, p.TTL = uint8(first>>22)&0x3f, first&0xfffff, b[at+7]
	p.Length = IPv6Len + int(be.Uint16(b[at+4:]))
	p.Flow.Src, p.Flow.Dst = model.Addr6(b[at+8:]), model.Addr6(b[at+24:])
	next := b[at+6]
	for at += IPv6Len; isExtension(next) && p.FragmentAt == 0; {
		size := 8
		switch {
		case at+size > len(b), next == protoFragment:
		case next == protoAuth:
			size += 4 * int(b[at+1])
		default:
			size += 8 * int(b[at+1])
		}
		if at+size > len(b) {
			p.Flow.Kind, p.TransportAt, p.PayloadAt = model.HostFlow, len(b), len(b)
			return ErrExtension
		}
		switch {
		case next == protoHopByHop:
			p.hopByHopAt = int32(at)
		case next == protoDestination && p.destinationAt == 0:
			p.destinationAt = int32(at)
		case next == protoFragment:
			p.FragmentAt, p.More, p.ID = be.Uint16(b[at+2:])&^7, b[at+3]&1 != 0, be.Uint32(b[at+4:])
			if p.More && p.FragmentAt == 0 && isExtension(b[at]) {
				// Reassembly needs to know where the fragmented part starts.
				p.SetTransport(b[at], at+size)
				return nil
			}
		}
		next, at = b[at], at+size
	}
	p.SetTransport(next, at)
	return nil
}

func isExtension(next uint8) bool {
	return next == protoHopByHop || next == protoRouting || next == protoFragment || next == protoAuth || next == protoDestination
}

// SetTransport reads the transport header at an offset. Callers use it where
// telemetry stands between the IP header and the real transport header.
func (p *Packet) SetTransport(proto uint8, at int) {
	at = min(at, len(p.Data))
	left := len(p.Data) - at
	p.TransportAt, p.PayloadAt, p.Flow.Proto = at, at, proto
	hasPorts := left >= 4 && p.FragmentAt == 0
	switch {
	case !hasPorts:
	case proto == ProtoUDP:
		if left >= UDPLen {
			p.PayloadAt = at + UDPLen
		}
	case proto == ProtoTCP:
		if left >= TCPLen {
			if size := int(p.Data[at+12]>>4) * 4; size >= TCPLen && size <= left {
				p.PayloadAt = at + size
			}
		}
	default:
		hasPorts = proto == ProtoSCTP || proto == protoUDPLite
	}
	if !hasPorts {
		p.Flow.Kind, p.Flow.SrcPort, p.Flow.DstPort = model.ProtoFlow, 0, 0
		return
	}
	ports := be.Uint32(p.Data[at : at+4 : at+4])
	p.Flow.Kind, p.Flow.SrcPort, p.Flow.DstPort = model.PortFlow, uint16(ports>>16), uint16(ports)
}
