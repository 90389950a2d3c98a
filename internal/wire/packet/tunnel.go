package packet

// The UDP ports of tunnels.
const (
	PortVXLAN      = 4789
	PortVXLANGPE   = 4790
	PortGeneve     = 6081
	PortGTPU       = 2152
	portLinuxVXLAN = 8472
	portMPLS       = 6635
)

// The flags of a GRE header that add a word to it.
const (
	GREChecksum = 0x8000
	GREKey      = 0x2000
	GRESequence = 0x1000
)

// GRE is a version 0 GRE header (RFC 2784 and 2890).
type GRE struct {
	Flags, Type   uint16
	Key, Sequence uint32
}

// Parse reads the header and returns its size, or 0 if it is cut short or of
// another version.
func (g *GRE) Parse(b []byte) int {
	const routingAndVersion = 0x4007
	if len(b) < 4 || be.Uint16(b)&routingAndVersion != 0 {
		return 0
	}
	*g = GRE{Flags: be.Uint16(b), Type: be.Uint16(b[2:])}
	size := 4
	for _, flag := range [...]uint16{GREChecksum, GREKey, GRESequence} {
		if g.Flags&flag == 0 {
			continue
		}
		if size+4 > len(b) {
			return 0
		}
		switch flag {
		case GREKey:
			g.Key = be.Uint32(b[size:])
		case GRESequence:
			g.Sequence = be.Uint32(b[size:])
		}
		size += 4
	}
	return size
}

// GPEEtherType translates a VXLAN-GPE next protocol, or returns 0.
func GPEEtherType(next uint8) uint16 {
	switch next {
	case 1:
		return EtherIPv4
	case 2:
		return EtherIPv6
	case 3:
		return EtherBridged
	case 5:
		return EtherMPLS
	}
	return 0
}

// MayBeTunnel is a quick test that is true of every packet that Tunnel can open.
func (p *Packet) MayBeTunnel() bool {
	if p.Flow.Proto != ProtoUDP {
		return p.Flow.Proto != ProtoTCP
	}
	switch p.Flow.DstPort {
	case PortVXLAN, portLinuxVXLAN, PortVXLANGPE, PortGeneve, PortGTPU, portMPLS:
		return true
	}
	return false
}

// Tunnel returns what an IP-in-IP, GRE, VXLAN, VXLAN-GPE, Geneve, GTP-U or
// MPLS-in-UDP packet carries, for [Packet.ParseEtherType]. The EtherType is 0
// if the packet is no tunnel.
func (p *Packet) Tunnel() (etherType uint16, inner []byte) {
	if p.Version == 0 || p.FragmentAt != 0 {
		return 0, nil
	}
	switch p.Flow.Proto {
	case ProtoIPv4:
		return EtherIPv4, p.Transport()
	case ProtoIPv6:
		return EtherIPv6, p.Transport()
	case ProtoGRE:
		var g GRE
		if size := g.Parse(p.Transport()); size > 0 {
			return g.Type, p.Transport()[size:]
		}
	case ProtoUDP:
		if b := p.Payload(); p.HasPayload() && len(b) > 8 {
			return udpTunnel(p.Flow.DstPort, b)
		}
	}
	return 0, nil
}

func udpTunnel(port uint16, b []byte) (etherType uint16, inner []byte) {
	switch port {
	case PortVXLAN, portLinuxVXLAN, PortVXLANGPE:
		const hasNext, hasVNI = 0x04, 0x08
		if b[0]&hasNext != 0 {
			return GPEEtherType(b[3]), b[8:]
		}
		if b[0]&hasVNI != 0 {
			return EtherBridged, b[8:]
		}
	case PortGeneve:
		if size := 8 + 4*int(b[0]&0x3f); b[0]>>6 == 0 && size < len(b) {
			return be.Uint16(b[2:]), b[size:]
		}
	case PortGTPU:
		return gtpu(b)
	case portMPLS:
		return EtherMPLS, b
	}
	return 0, nil
}

func gtpu(b []byte) (etherType uint16, inner []byte) {
	const version1, userData, optional, extended = 0x30, 0xff, 0x07, 0x04
	if b[0]&0xf0 != version1 || b[1] != userData {
		return 0, nil
	}
	at := 8
	if b[0]&optional != 0 {
		at += 4
	}
	// Each extension starts with its length in words and ends with the next one's type.
	for b[0]&extended != 0 && at < len(b) && b[at-1] != 0 && b[at] != 0 {
		at += 4 * int(b[at])
	}
	switch {
	case at >= len(b):
		return 0, nil
	case b[at]>>4 == 6:
		return EtherIPv6, b[at:]
	}
	return EtherIPv4, b[at:]
}

// Unwrap replaces p by the IP packet that it tunnels, and reports whether
// there was one.
func (p *Packet) Unwrap() bool {
	etherType, inner := p.Tunnel()
	return etherType != 0 && p.Enter(etherType, inner)
}

// Enter replaces p by the IP packet in b, and reports whether there was one.
func (p *Packet) Enter(etherType uint16, b []byte) bool {
	var in Packet
	_ = in.ParseEtherType(etherType, b) // a packet cut off after its addresses is still of use
	if in.Version == 0 {
		return false
	}
	*p = in
	return true
}
