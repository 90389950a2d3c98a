package signal

import "github.com/hopsight/hopsight/internal/wire/packet"

// MaxTunnels is how many tunnels are opened to find the packet that a host sent.
const MaxTunnels = 4

// Innermost parses an Ethernet frame into p, down through its tunnels.
func Innermost(p *packet.Packet, frame []byte) {
	_ = p.ParseEthernet(frame) // what was read before a cut is still of use
	for depth := 0; depth < MaxTunnels && p.Unwrap(); depth++ {
	}
}

// OpensOrCloses reports whether p is TCP with SYN, FIN or RST set.
func OpensOrCloses(p *packet.Packet) bool {
	const flagsAt, finSynRst = 13, 0x07
	t := p.Transport()
	return p.Flow.Proto == packet.ProtoTCP && p.FragmentAt == 0 && len(t) > flagsAt && t[flagsAt]&finSynRst != 0
}

// HeadersEnd returns where in p.Data the headers end and a user's bytes may
// begin. s is the packet's signal.
func HeadersEnd(p *packet.Packet, s Signal) int {
	const icmpLen, sctpLen = 8, 12
	end := p.PayloadAt
	switch proto := p.Flow.Proto; {
	case p.Version == 0:
		end = p.IPAt + int(s.Len)
	case p.FragmentAt != 0:
	case s.Len > 0:
		end += int(s.Len)
	case IsRoCE(p):
		end += BaseLen
	case p.HasPayload():
	case proto == packet.ProtoTCP:
		end += packet.TCPLen
	case proto == packet.ProtoICMP, proto == packet.ProtoICMP6, proto == packet.ProtoUDP:
		end += icmpLen
	case proto == packet.ProtoSCTP:
		end += sctpLen
	}
	return min(end, len(p.Data))
}
