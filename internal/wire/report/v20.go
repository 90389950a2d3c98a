package report

import (
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const toTheEnd = 0xff

func (r *Reader) reset20(b []byte) error {
	if len(b) < GroupLen+IndividualLen {
		return ErrShort
	}
	word := be.Uint32(b)
	r.Version, r.Unit, r.Sequence = V20, uint8(word>>22)&0x3f, word&(1<<22-1)
	r.Node, r.HasNode = be.Uint32(b[4:]), true
	r.rest = b[GroupLen:]
	// A MAC address can look like an individual header, but a real header is not
	// followed by an EtherType and a matching IP header at just this place.
	if first := r.rest[0]; first != 0x14 && first != 0x13 && first != 0x15 && isEthernet(r.rest) && !selfConsistent(r.rest) {
		r.quirks |= NoIndividual
	}
	return nil
}

// selfConsistent reports whether b starts with an individual header whose length fits.
func selfConsistent(b []byte) bool {
	size := IndividualLen + 4*int(b[1])
	return b[0]>>4 <= byte(IOAM) && b[0]&0xf <= byte(InnerIPv6) && b[0] != 0 && b[3]&0xf == 0 && b[1] != 0 && size <= len(b)
}

// isEthernet reports whether b starts with an Ethernet header and then IP.
func isEthernet(b []byte) bool {
	if len(b) < packet.EthernetLen+packet.IPv4Len {
		return false
	}
	switch be.Uint16(b[12:]) {
	case packet.EtherIPv4:
		return b[14] == 0x45
	case packet.EtherIPv6:
		return b[14]>>4 == 6
	case packet.EtherVLAN:
		return be.Uint16(b[16:]) == packet.EtherIPv4 && b[18] == 0x45
	}
	return false
}

func (r *Reader) next20(b []byte, out *Report) error {
	if out.Quirks&NoIndividual != 0 {
		out.InnerType, out.Flags, out.Inner = InnerEthernet, Tracked, b
		return nil
	}
	if len(b) < IndividualLen {
		return ErrShort
	}
	out.Type, out.InnerType, out.Flags = Type(b[0]>>4), InnerType(b[0]&0xf), Flags(b[3]&0xf0)
	length, mdLen, body := 4*int(b[1]), 4*int(b[2]), b[IndividualLen:]
	switch {
	case length == 0:
		out.Quirks |= ZeroLength
	case length == 4*toTheEnd:
	case length > len(body)+3: // the specification gives no rule for padding
		out.Quirks |= Cut
	case length < len(body):
		if body, r.rest = body[:length], body[length:]; isPadding(r.rest) {
			r.rest = nil
		}
	}
	if out.Type > IOAM || out.InnerType > InnerIPv6 || b[0] == 0 {
		return ErrType
	}
	if out.Type != InnerOnly {
		if len(body) < mainLen+mdLen || out.Type == INT && !out.main(body[:mainLen+mdLen]) { // IOAM's layout was never defined
			if out.Quirks&Cut != 0 {
				return ErrLength
			}
			return ErrMetadata
		}
		body = body[mainLen+mdLen:]
	}
	switch out.InnerType {
	case InnerNone:
	case InnerTLV:
		return out.tlvs(body)
	case InnerDomain:
		out.DomainData = body
	default:
		out.setInner(body)
	}
	return nil
}

// isPadding reports whether b is too short for a report, or starts with a word of zeros.
func isPadding(b []byte) bool { return len(b) < IndividualLen || be.Uint32(b) == 0 }

// main reads the main contents, and reports whether they hold the metadata that they announce.
func (r *Report) main(b []byte) bool {
	head := be.Uint64(b)
	r.Bits, r.Domain, r.DomainBits, r.DomainStatus = inthdr.Bitmap(head>>48), uint16(head>>32), uint16(head>>16), uint16(head)
	metadata := b[mainLen:]
	if r.Bits == 0 && len(metadata) == 0 && r.DomainBits == 0 {
		return true
	}
	// Bit 0 is reserved. Senders that copy the INT bitmap set it, with or without the node id.
	size := 4 * inthdr.Layout2.Words(r.Bits)
	if size > len(metadata) && r.Bits&inthdr.NodeID != 0 {
		r.Bits, size = r.Bits&^inthdr.NodeID, size-4
	}
	if size > len(metadata) {
		return false
	}
	r.DomainMetadata = metadata[size:]
	r.Hop.Read(metadata, r.Bits, inthdr.Layout2)
	if r.HasReason() {
		r.Hop.QueueID, r.Reason = metadata[size-4], metadata[size-3]
	}
	return true
}

// setInner takes a quoted packet, and corrects an inner type that it contradicts.
func (r *Report) setInner(b []byte) {
	r.Inner = b
	if len(b) == 0 {
		return
	}
	version := b[0] >> 4
	switch {
	case r.InnerType == InnerIPv4 && b[0] == 0x45, r.InnerType == InnerIPv6 && version == 6:
	case r.InnerType != InnerEthernet && isEthernet(b):
		r.InnerType, r.Quirks = InnerEthernet, r.Quirks|WrongInnerType
	case r.InnerType == InnerEthernet && b[0] == 0x45 && len(b) >= packet.IPv4Len && packet.Checksum(b[:packet.IPv4Len]) == 0:
		r.InnerType, r.Quirks = InnerIPv4, r.Quirks|WrongInnerType
	}
}

// The types of TLV, which are numbered unlike the inner types.
const (
	tlvDomain = iota
	tlvEthernet
	tlvIPv4
	tlvIPv6
)

func (r *Report) tlvs(b []byte) error {
	for len(b) >= 4 {
		kind, size, template := b[0]>>4, 4+4*int(b[1]), be.Uint16(b[2:])
		if size > len(b)+3 && r.Quirks&Cut == 0 {
			return ErrTLV
		}
		size = min(size, len(b))
		switch {
		case kind == tlvDomain && r.DomainData == nil:
			r.DomainData, r.Template = b[4:size], template
		case kind >= tlvEthernet && kind <= tlvIPv6 && r.Inner == nil:
			r.InnerType = InnerEthernet + InnerType(kind-tlvEthernet)
			r.setInner(b[4:size])
		}
		b = b[size:]
	}
	return nil
}
