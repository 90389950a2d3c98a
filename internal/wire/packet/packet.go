// Package packet parses and builds link, IP and transport headers.
//
// One parser serves captured packets and the packets that reports and mirrors
// quote. Quoted packets are normally cut short and their length fields are
// often stale, so lengths are reported and never trusted. Nothing allocates.
package packet

import (
	"encoding/binary"
	"errors"

	"github.com/hopsight/hopsight/internal/model"
)

// The pcap link types that [Packet.Parse] reads.
const (
	LinkNull     = 0
	LinkEthernet = 1
	LinkRaw      = 101
	LinkLoop     = 108
	LinkSLL      = 113
	LinkIPv4     = 228
	LinkIPv6     = 229
	LinkSLL2     = 276
)

// EtherTypes.
const (
	EtherLLC      = 0 // stands for every 802.3 length
	EtherIPv4     = 0x0800
	EtherARP      = 0x0806
	EtherBridged  = 0x6558 // Ethernet inside GRE or Geneve
	EtherVLAN     = 0x8100
	EtherIPv6     = 0x86dd
	EtherMPLS     = 0x8847
	EtherQinQ     = 0x88a8
	EtherCiscoTag = 0x8988

	etherMPLSMulticast = 0x8848
	etherOldQinQ       = 0x9100
	etherVNTag         = 0x8926
	etherFirst         = 0x0600
)

// IP protocols.
const (
	ProtoICMP  = 1
	ProtoIPv4  = 4
	ProtoTCP   = 6
	ProtoUDP   = 17
	ProtoIPv6  = 41
	ProtoGRE   = 47
	ProtoICMP6 = 58
	ProtoSCTP  = 132

	protoHopByHop    = 0
	protoRouting     = 43
	protoFragment    = 44
	protoAuth        = 51
	protoDestination = 60
	protoUDPLite     = 136
)

// Header sizes without options.
const (
	EthernetLen = 14
	IPv4Len     = 20
	IPv6Len     = 40
	UDPLen      = 8
	TCPLen      = 20
)

// Why a packet could not be read.
var (
	ErrLinkType  = errors.New("link type is not supported")
	ErrShortLink = errors.New("packet ends inside its link header")
	ErrShortIP   = errors.New("packet ends inside its IP header")
	ErrBadIP     = errors.New("IP header has a wrong version or header length")
	ErrExtension = errors.New("IPv6 extension header is longer than the packet")
)

var be = binary.BigEndian

// Packet is one IP packet and the link headers before it. It points into the
// bytes that it was parsed from.
type Packet struct {
	// Data is everything that was captured.
	Data []byte
	Fields
}

// Fields is what the parser found. Offsets are into Packet.Data.
type Fields struct {
	// Flow is of kind NoFlow if the frame is not IP, and has no ports if they
	// were cut off or are in another fragment.
	Flow model.Flow
	// IPAt is where the IP header starts, or the payload of a frame that is not IP.
	IPAt int
	// TransportAt is past the IP options and extension headers.
	TransportAt int
	// PayloadAt is past a whole TCP or UDP header, and otherwise TransportAt.
	PayloadAt int
	// Length is the IP length that the header claims, header included.
	Length int
	// ID is the IPv4 identification, or that of an IPv6 fragment header.
	ID        uint32
	FlowLabel uint32
	// FragmentAt is the offset of this fragment in bytes.
	FragmentAt uint16
	EtherType  uint16
	// VLANs holds the ids of the first Tags tags, outermost first.
	VLANs   [2]uint16
	Tags    uint8
	Labels  uint8 // MPLS
	Version uint8 // 4, 6, or 0 if not IP
	DSCP    uint8
	TTL     uint8
	// More says that further fragments follow.
	More bool
	// Offsets of the IPv6 option headers, or 0.
	hopByHopAt, destinationAt int32
}

// Parse reads a frame of the given pcap link type. A frame that is not IP is
// no error. After ErrExtension the addresses are still valid.
func (p *Packet) Parse(link uint16, b []byte) error {
	p.reset(b)
	switch link {
	case LinkEthernet:
		return p.afterLink(12, EthernetLen)
	case LinkSLL:
		return p.afterLink(14, 16)
	case LinkSLL2:
		return p.afterLink(0, 20)
	case LinkRaw, LinkIPv4, LinkIPv6, 12, 14: // the last two are raw IP on some BSDs
		return p.ip(0)
	case LinkNull, LinkLoop:
		// The address family's value and byte order depend on the capturing host.
		if len(b) < 4 {
			return ErrShortLink
		}
		if len(b) == 4 || b[4]>>4 != 4 && b[4]>>4 != 6 {
			p.IPAt = 4
			return nil
		}
		return p.ip(4)
	}
	return ErrLinkType
}

// ParseEthernet reads an Ethernet frame.
func (p *Packet) ParseEthernet(b []byte) error {
	p.reset(b)
	return p.afterLink(12, EthernetLen)
}

// ParseIP reads an IPv4 or IPv6 packet.
func (p *Packet) ParseIP(b []byte) error {
	p.reset(b)
	return p.ip(0)
}

// ParseEtherType reads what follows an EtherType, as in GRE and Geneve.
func (p *Packet) ParseEtherType(etherType uint16, b []byte) error {
	if etherType == EtherBridged {
		return p.ParseEthernet(b)
	}
	p.reset(b)
	return p.network(etherType, 0)
}

func (p *Packet) reset(b []byte) {
	*p = Packet{}
	p.Data = b
}

func (p *Packet) afterLink(typeAt, size int) error {
	if len(p.Data) < size {
		return ErrShortLink
	}
	return p.network(be.Uint16(p.Data[typeAt:typeAt+2:typeAt+2]), size)
}

// network steps over tags and labels.
func (p *Packet) network(etherType uint16, at int) error {
	b := p.Data
	for {
		p.EtherType, p.IPAt = etherType, at
		size := 4
		switch etherType {
		case EtherIPv4:
			return p.ipv4(at)
		case EtherIPv6:
			return p.ipv6(at)
		case EtherMPLS, etherMPLSMulticast:
			return p.mpls(at)
		case EtherVLAN, EtherQinQ, etherOldQinQ:
			if at+2 <= len(b) && int(p.Tags) < len(p.VLANs) {
				p.VLANs[p.Tags] = be.Uint16(b[at:]) & 0xfff
				p.Tags++
			}
		case EtherCiscoTag:
			size = 8
		case etherVNTag:
			size = 6
		default:
			if etherType < etherFirst {
				p.EtherType = EtherLLC
			}
			return nil
		}
		if at += size; at > len(b) {
			return ErrShortLink
		}
		etherType = be.Uint16(b[at-2:])
	}
}

func (p *Packet) mpls(at int) error {
	b := p.Data
	for bottom := false; !bottom; at += 4 {
		if at+4 >= len(b) {
			return ErrShortLink
		}
		bottom = b[at+2]&1 != 0
		p.Labels++
	}
	// A label does not say what it carries: go by the first nibble (RFC 4928).
	p.IPAt = at
	switch b[at] >> 4 {
	case 4, 6:
		return p.ip(at)
	case 0: // a pseudowire's control word, then Ethernet
		if at += 4 + EthernetLen; at <= len(b) {
			return p.network(be.Uint16(b[at-2:]), at)
		}
	}
	return nil
}

// Transport returns the captured bytes from the transport header on,
// whatever the length fields claim.
func (p *Packet) Transport() []byte { return p.Data[p.TransportAt:] }

// Payload returns the captured bytes after the TCP or UDP header, whatever
// the length fields claim.
func (p *Packet) Payload() []byte { return p.Data[p.PayloadAt:] }

// HasPayload reports whether a whole TCP or UDP header was read.
func (p *Packet) HasPayload() bool { return p.PayloadAt > p.TransportAt }

// End returns where the IP packet ends, which leaves out link padding and
// trailers. A length too small for the headers, as segmentation offload
// writes, is ignored.
func (p *Packet) End() int {
	if end := p.IPAt + p.Length; end >= p.PayloadAt && end < len(p.Data) {
		return end
	}
	return len(p.Data)
}

// Truncated reports whether fewer bytes are present than the IP header claims.
func (p *Packet) Truncated() bool { return p.IPAt+p.Length > len(p.Data) }

// IsFragment reports whether the packet is part of a larger one.
func (p *Packet) IsFragment() bool { return p.More || p.FragmentAt != 0 }

// HopByHop returns the whole IPv6 hop-by-hop header, or nil.
func (p *Packet) HopByHop() []byte { return p.extension(int(p.hopByHopAt)) }

// DestinationOptions returns the whole first IPv6 destination options header, or nil.
func (p *Packet) DestinationOptions() []byte { return p.extension(int(p.destinationAt)) }

func (p *Packet) extension(at int) []byte {
	if at == 0 {
		return nil
	}
	return p.Data[at : at+8+8*int(p.Data[at+1])]
}
