package packet

import "github.com/hopsight/hopsight/internal/model"

// MAC is an Ethernet address.
type MAC [6]byte

// AppendEthernet appends an Ethernet header.
func AppendEthernet(b []byte, dst, src MAC, etherType uint16) []byte {
	return be.AppendUint16(append(append(b, dst[:]...), src[:]...), etherType)
}

// IP is an IPv4 or IPv6 header to build. Src decides which.
type IP struct {
	Src, Dst model.Addr
	Proto    uint8
	DSCP     uint8
	TTL      uint8 // 0 is written as 64
	// ID is the IPv4 identification.
	ID uint16
	// FlowLabel is for IPv6.
	FlowLabel uint32
}

// EtherType returns the EtherType that goes before the header.
func (h *IP) EtherType() uint16 {
	if h.Src.Is4() {
		return EtherIPv4
	}
	return EtherIPv6
}

// Len returns the size of the header.
func (h *IP) Len() int {
	if h.Src.Is4() {
		return IPv4Len
	}
	return IPv6Len
}

// AppendIP appends the header, with its checksum, of a packet that carries
// payload bytes after it. Those need not follow: reports quote headers only.
func AppendIP(b []byte, h *IP, payload int) []byte {
	ttl := h.TTL
	if ttl == 0 {
		ttl = 64
	}
	if !h.Src.Is4() {
		b = be.AppendUint32(b, 6<<28|uint32(h.DSCP&0x3f)<<22|h.FlowLabel&0xfffff)
		b = append(be.AppendUint16(b, uint16(payload)), h.Proto, ttl)
		b = be.AppendUint64(be.AppendUint64(b, h.Src.Hi), h.Src.Lo)
		return be.AppendUint64(be.AppendUint64(b, h.Dst.Hi), h.Dst.Lo)
	}
	start := len(b)
	b = be.AppendUint16(append(b, 0x45, h.DSCP<<2), uint16(IPv4Len+payload))
	b = append(be.AppendUint16(b, h.ID), 0, 0, ttl, h.Proto, 0, 0)
	b = be.AppendUint32(be.AppendUint32(b, uint32(h.Src.Lo)), uint32(h.Dst.Lo))
	be.PutUint16(b[start+10:], Checksum(b[start:]))
	return b
}

// AppendUDP appends a UDP header, with no checksum, for payload bytes.
func AppendUDP(b []byte, srcPort, dstPort uint16, payload int) []byte {
	b = be.AppendUint16(be.AppendUint16(b, srcPort), dstPort)
	return append(be.AppendUint16(b, uint16(UDPLen+payload)), 0, 0)
}

// TCP is a TCP header to build, without options.
type TCP struct {
	SrcPort, DstPort uint16
	Seq, Ack         uint32
	Flags            uint8 // 0x10 is ACK
	Window           uint16
}

// AppendTCP appends a TCP header with no checksum.
func AppendTCP(b []byte, h *TCP) []byte {
	b = be.AppendUint16(be.AppendUint16(b, h.SrcPort), h.DstPort)
	b = be.AppendUint32(be.AppendUint32(b, h.Seq), h.Ack)
	return append(be.AppendUint16(append(b, TCPLen/4<<4, h.Flags), h.Window), 0, 0, 0, 0)
}

// AppendGRE appends a GRE header, with the key and sequence number if the
// flags ask for them. It writes no checksum.
func AppendGRE(b []byte, g *GRE) []byte {
	b = be.AppendUint16(be.AppendUint16(b, g.Flags&^GREChecksum), g.Type)
	if g.Flags&GREKey != 0 {
		b = be.AppendUint32(b, g.Key)
	}
	if g.Flags&GRESequence != 0 {
		b = be.AppendUint32(b, g.Sequence)
	}
	return b
}

// AppendFrame appends Ethernet and IP headers and then payload. The Ethernet
// addresses are local ones, made from the IP addresses.
func AppendFrame(b []byte, h *IP, payload []byte) []byte {
	b = AppendEthernet(b, localMAC(h.Dst), localMAC(h.Src), h.EtherType())
	return append(AppendIP(b, h, len(payload)), payload...)
}

// AppendUDPFrame appends a whole Ethernet frame, with checksums, that holds
// one UDP datagram. It ignores h.Proto.
func AppendUDPFrame(b []byte, h *IP, srcPort, dstPort uint16, payload []byte) []byte {
	ip := *h
	ip.Proto = ProtoUDP
	b = AppendEthernet(b, localMAC(ip.Dst), localMAC(ip.Src), ip.EtherType())
	b = AppendIP(b, &ip, UDPLen+len(payload))
	start := len(b)
	b = append(AppendUDP(b, srcPort, dstPort, len(payload)), payload...)
	SetTransportChecksum(&ip, b[start:])
	return b
}

func localMAC(a model.Addr) MAC {
	return MAC{2, 0, byte(a.Lo >> 24), byte(a.Lo >> 16), byte(a.Lo >> 8), byte(a.Lo)}
}

// Checksum returns the Internet checksum of b (RFC 1071).
func Checksum(b []byte) uint16 { return fold(sum(b)) }

// SetTransportChecksum fills in the checksum of a whole TCP or UDP segment.
func SetTransportChecksum(h *IP, segment []byte) {
	at := 6
	if h.Proto == ProtoTCP {
		at = 16
	}
	be.PutUint16(segment[at:], 0)
	// The 0xffff of a mapped IPv4 address adds nothing in ones' complement.
	total := sum(segment) + uint64(h.Proto) + uint64(len(segment))
	for _, word := range [...]uint64{h.Src.Hi, h.Src.Lo, h.Dst.Hi, h.Dst.Lo} {
		total += word>>32 + word&0xffffffff
	}
	check := fold(total)
	if check == 0 && h.Proto == ProtoUDP {
		check = 0xffff
	}
	be.PutUint16(segment[at:], check)
}

func sum(b []byte) (total uint64) {
	for ; len(b) >= 4; b = b[4:] {
		total += uint64(be.Uint32(b))
	}
	for i, c := range b {
		total += uint64(c) << (24 - 8*i)
	}
	return total
}

func fold(total uint64) uint16 {
	for total > 0xffff {
		total = total>>16 + total&0xffff
	}
	return ^uint16(total)
}
