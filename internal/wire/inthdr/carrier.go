package inthdr

import "github.com/hopsight/hopsight/internal/wire/packet"

// The Geneve option classes of INT: the assigned one, and that of earlier examples.
const (
	geneveClass    = 0x0103
	geneveOldClass = 0x00ab
)

// The VXLAN-GPE next protocols that stand for INT in its 0.5 and 1.0 editions.
const gpeINT05, gpeINT10 = 0x05, 0x08

// ParseGRE reads INT 2.x from the bytes after a GRE header. Its GRE protocol
// type was never assigned.
func (h *Header) ParseGRE(b []byte) error {
	if len(b) < ShimLen || b[0]&7 != 0 {
		return ErrNotINT
	}
	*h = Header{}
	h.Carrier, h.Added, h.ShimLength, h.Original = OverGRE, b[0]&8 != 0, b[1], be.Uint16(b[2:])
	return h.parse2(b[0]>>4, b[ShimLen:])
}

// ParseGPE reads INT from the bytes after a VXLAN-GPE header. Each version
// names another next protocol there, so the shim alone decides.
func (h *Header) ParseGPE(b []byte) error {
	if len(b) < ShimLen {
		return ErrNotINT
	}
	*h = Header{}
	h.Carrier, h.Original = OverGPE, packet.GPEEtherType(b[3])
	switch {
	case (b[0] == typeMD || b[0] == typeDestination) && b[1] == 0:
		h.ShimLength = b[2]
		err := h.parseOld(b[0], b[ShimLen:], int(b[2])-1)
		if err == nil && (b[3] == gpeINT05 || b[3] == gpeINT10) {
			h.skipPiggyback(b)
		}
		return err
	case b[0]&0xf == 0:
		h.ShimLength, h.Added = b[1], b[2]&0x80 != 0
		return h.parse2(b[0]>>4, b[ShimLen:])
	}
	return ErrNotINT
}

// skipPiggyback steps over a destination header that follows the stack, which
// INT 0.5 allows for a host's own use. b starts at the first shim.
func (h *Header) skipPiggyback(b []byte) {
	if h.Size+ShimLen > len(b) {
		return
	}
	if shim := b[h.Size:]; shim[0] == typeDestination && shim[1] == 0 && shim[2] > 0 {
		h.Size, h.Original = h.Size+4*int(shim[2]), packet.GPEEtherType(shim[3])
	}
}

// ParseGeneve reads INT from among the options of a Geneve header. It returns
// the offset of the tunnel's payload.
func (h *Header) ParseGeneve(b []byte) (payloadAt int, err error) {
	if len(b) < 8 || b[0]>>6 != 0 {
		return 0, ErrNotINT
	}
	end := 8 + 4*int(b[0]&0x3f)
	for at := 8; at < end && at+ShimLen < len(b); {
		class, optionType, words := be.Uint16(b[at:]), b[at+2]&0x7f, b[at+3]&0x1f
		body := b[at+ShimLen:]
		at += ShimLen + 4*int(words)
		if class != geneveClass && class != geneveOldClass || optionType == typeDestination {
			continue
		}
		*h = Header{}
		h.Carrier, h.ShimLength, h.Original = OverGeneve, words, be.Uint16(b[2:])
		if body[0]>>4 == 2 {
			err = h.parse2(optionType, body)
		} else {
			err = h.parseOld(optionType, body, int(words))
		}
		// The specification's example leaves the option's own header out of the total.
		return max(at, end), err
	}
	return 0, ErrNotINT
}
