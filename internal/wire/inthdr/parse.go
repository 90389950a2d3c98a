package inthdr

// Shim types.
const (
	typeMD          = 1
	typeDestination = 2
	typeMX          = 3
	typeHostINT     = 3 // in a 0.5 shim
)

// The flags in the first byte of a 2.x header.
const (
	flagDiscard  = 0x08
	flagExceeded = 0x04
	flagMTU      = 0x02
)

// Parse reads INT from the start of a TCP or UDP payload. It returns ErrNotINT
// unless the bytes have the fixed bits of some version.
func (h *Header) Parse(b []byte) error {
	if len(b) < ShimLen+oldLen {
		return ErrNotINT
	}
	switch b[0] {
	case 0x10, 0x14, 0x18, 0x30, 0x34, 0x38, 0x20, 0x24, 0x28:
		*h = Header{}
		h.ShimLength, h.NPT = b[1], NPT(b[0]>>2&3)
		h.Original = h.NPT.original(b)
		return h.parse2(b[0]>>4, b[ShimLen:])
	case typeMD, typeDestination, typeHostINT:
		if b[1] != 0 {
			return ErrNotINT
		}
		*h = Header{}
		h.ShimLength, h.Original = b[2], uint16(b[3]>>2)
		return h.parseOld(b[0], b[ShimLen:], int(b[2])-1)
	}
	return ErrNotINT
}

// original reads what a 2.x shim over TCP or UDP keeps of the packet.
func (n NPT) original(shim []byte) uint16 {
	field := be.Uint16(shim[2:])
	if n == NPTPayload {
		return field & 0xff >> 2
	}
	return field
}

// parse2 reads a 2.x header, given the shim's type and with ShimLength set.
func (h *Header) parse2(shimType byte, b []byte) error {
	if len(b) < 4 || b[0]>>4 != 2 || b[0]&1 != 0 || b[1] != 0 || b[2]>>5 != 0 {
		return ErrNotINT
	}
	size := 4 * int(h.ShimLength)
	h.Size, h.Discard = ShimLen+size, b[0]&flagDiscard != 0
	switch {
	case shimType == typeDestination:
		h.Mode = Destination
		return nil
	case shimType != typeMD && shimType != typeMX:
		return ErrNotINT
	case size < HeaderLen:
		return ErrLength
	case len(b) < HeaderLen:
		return ErrShort
	}
	h.Bitmap, h.Domain = Bitmap(be.Uint16(b[4:])), be.Uint16(b[6:])
	h.SentBitmap, h.DSInstructions, h.DSFlags = h.Bitmap, be.Uint16(b[8:]), be.Uint16(b[10:])
	words, baseline := int(h.ShimLength)-HeaderLen/4, Layout2.Words(h.Bitmap)
	rest := b[HeaderLen:min(size, len(b))]
	if shimType == typeMX {
		h.Mode = MX
		// Source-inserted metadata needs a domain to define it.
		if h.DSInstructions != 0 || words == 0 || baseline == 0 || words%baseline != 0 {
			h.Source = rest
			return nil
		}
		h.Quirks, h.HopWords = HopsInMX, uint8(baseline)
		return h.setStack(rest, words)
	}
	h.Exceeded, h.OverMTU = b[0]&flagExceeded != 0, b[0]&flagMTU != 0
	h.HopWords, h.Remaining = b[2], b[3]
	// Of the low byte only the buffer and the checksum mean anything.
	if h.Bitmap>>8 == 0 && h.Bitmap&^(Buffer|Checksum) != 0 {
		h.lowBitmap(Layout2)
	} else if baseline > int(h.HopWords) {
		h.fit(Layout10, LayoutGEANT)
	}
	if h.DSInstructions != 0 {
		words -= h.sourceOnly(words, baseline)
		h.Source = rest[min(4*words, len(rest)):]
	}
	return h.setStack(rest, words)
}

// sourceOnly returns how many words at the bottom of the stack belong to no hop.
func (h *Header) sourceOnly(words, baseline int) int {
	// The one domain that the specification describes: the source device's MAC.
	const cableLabs, sourceMAC, macWords = 0x5453, 0x8000, 2
	switch {
	case h.HopWords == 0:
		return words
	case h.Domain == cableLabs && h.DSInstructions == sourceMAC && words >= macWords:
		return macWords
	case words%int(h.HopWords) != 0:
		return words % int(h.HopWords)
	case int(h.HopWords) == baseline && words > 0:
		// The domain asks for something, and it is not in each hop.
		h.Quirks |= UnsureDepth
	}
	return 0
}

// setStack takes the whole hops that are present of a stack of so many words.
func (h *Header) setStack(b []byte, words int) error {
	if words == 0 {
		return nil
	}
	// The narrow types make the division quick.
	if h.HopWords == 0 || uint8(words)%h.HopWords != 0 {
		return ErrHopLen
	}
	if 4*words > len(b) {
		h.Quirks |= CutStack
		words = len(b) / 4
	}
	h.Hops = int(uint8(words) / h.HopWords)
	h.Stack = b[:4*h.Hops*int(h.HopWords)]
	return nil
}

// fit picks the first layout whose hop size is the header's.
func (h *Header) fit(layouts ...Layout) bool {
	for _, l := range layouts {
		if l.Words(h.Bitmap) == int(h.HopWords) {
			h.Layout = l
			return true
		}
	}
	h.Layout = LayoutUnknown
	return false
}

// lowBitmap tries the reading that the operator meant.
func (h *Header) lowBitmap(layouts ...Layout) {
	h.Quirks |= LowBitmap
	if h.Bitmap <<= 8; !h.fit(layouts...) {
		h.Bitmap = 0
	}
}
