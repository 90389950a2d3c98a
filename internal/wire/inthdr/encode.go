package inthdr

// Len returns how many bytes [Append] writes for a number of hops.
func (h *Header) Len(hops int) int {
	size := ShimLen + HeaderLen + len(h.Source)
	if h.Mode == MD {
		size += 4 * hops * Layout2.Words(h.Bitmap)
	}
	return size
}

// MaxHops returns how many hops the shim's length field can cover.
func (h *Header) MaxHops() int {
	return (255 - (HeaderLen+len(h.Source))/4) / max(1, Layout2.Words(h.Bitmap))
}

// Append appends an INT 2.1 shim for TCP or UDP, an MD or MX header, and for
// MD the hops, which are given in travel order. Hops past [Header.MaxHops] are
// left out and the E flag is set, as a switch would do.
//
// It reads Mode, NPT, Original, Bitmap, Remaining, the flags, the domain's
// fields and Source, which must be whole words.
func Append(b []byte, h *Header, hops []Hop) []byte {
	shimType, flags := byte(typeMD), flag(h.Discard, flagDiscard)
	var hopWords, remaining byte
	if h.Mode == MX {
		shimType, hops = typeMX, nil
	} else {
		flags |= flag(h.Exceeded || len(hops) > h.MaxHops(), flagExceeded) | flag(h.OverMTU, flagMTU)
		hops = hops[:min(len(hops), h.MaxHops())]
		hopWords, remaining = byte(Layout2.Words(h.Bitmap)), h.Remaining
	}
	original := h.Original
	if h.NPT == NPTPayload {
		original = original & 0x3f << 2
	}
	b = append(b, shimType<<4|byte(h.NPT)<<2, byte((h.Len(len(hops))-ShimLen)/4))
	b = append(be.AppendUint16(b, original), 2<<4|flags, 0, hopWords, remaining)
	b = be.AppendUint16(be.AppendUint16(b, uint16(h.Bitmap)), h.Domain)
	b = be.AppendUint16(be.AppendUint16(b, h.DSInstructions), h.DSFlags)
	for i := len(hops) - 1; i >= 0; i-- {
		b = AppendHop(b, &hops[i], h.Bitmap, Layout2)
	}
	return append(b, h.Source...)
}

func flag(set bool, bit byte) byte {
	if set {
		return bit
	}
	return 0
}
