package report

import "github.com/hopsight/hopsight/internal/wire/inthdr"

// AppendGroup appends the 2.0 group header that starts a datagram. The
// sequence number counts datagrams, and is cut to its 22 bits.
func AppendGroup(b []byte, g Group) []byte {
	b = be.AppendUint32(b, 2<<28|uint32(g.Unit&0x3f)<<22|g.Sequence&(1<<22-1))
	return be.AppendUint32(b, g.Node)
}

// Len returns how many bytes [Append] writes.
func (r *Report) Len() int {
	size := IndividualLen + padded(r.Inner) + padded(r.DomainData)
	if r.Type != InnerOnly {
		size += mainLen + r.mdLen()
	}
	if r.needsTLVs() {
		size += 8
	}
	return size
}

func (r *Report) mdLen() int {
	return 4*inthdr.Layout2.Words(r.Bits&^inthdr.NodeID) + padded(r.DomainMetadata)
}

func (r *Report) needsTLVs() bool { return len(r.Inner) > 0 && len(r.DomainData) > 0 }

// Append appends one individual 2.0 report. InnerType need only be set for a
// quoted packet; with both a packet and DomainData it writes TLVs. Each part is
// padded to whole words, and all but Inner may have at most 1,020 bytes.
//
// A report longer than MaxLen runs to the end of the datagram, so nothing may follow it.
func Append(b []byte, r *Report) []byte {
	innerType, mdLen := r.InnerType, 0
	switch {
	case r.needsTLVs():
		innerType = InnerTLV
	case len(r.DomainData) > 0:
		innerType = InnerDomain
	}
	if r.Type != InnerOnly {
		mdLen = r.mdLen()
	}
	b = append(b, byte(r.Type)<<4|byte(innerType), byte(min((r.Len()-IndividualLen)/4, toTheEnd)), byte(mdLen/4), byte(r.Flags))
	if r.Type != InnerOnly {
		b = be.AppendUint16(be.AppendUint16(b, uint16(r.Bits&^inthdr.NodeID)), r.Domain)
		b = be.AppendUint16(be.AppendUint16(b, r.DomainBits), r.DomainStatus)
		b = inthdr.AppendHop(b, &r.Hop, r.Bits&^(inthdr.NodeID|DropReason), inthdr.Layout2)
		if r.HasReason() {
			b = append(b, r.Hop.QueueID, r.Reason, 0, 0)
		}
		b = appendPadded(b, r.DomainMetadata)
	}
	if !r.needsTLVs() {
		return appendPadded(appendPadded(b, r.DomainData), r.Inner)
	}
	b = appendTLV(b, tlvDomain, r.Template, r.DomainData)
	return appendTLV(b, tlvEthernet+byte(r.InnerType-InnerEthernet), 0, r.Inner)
}

func appendTLV(b []byte, kind byte, template uint16, data []byte) []byte {
	return appendPadded(be.AppendUint16(append(b, kind<<4, byte(min(padded(data)/4, 0xff))), template), data)
}

func padded(b []byte) int { return (len(b) + 3) &^ 3 }

func appendPadded(b, data []byte) []byte {
	var zeros [3]byte
	return append(append(b, data...), zeros[:padded(data)-len(data)]...)
}
