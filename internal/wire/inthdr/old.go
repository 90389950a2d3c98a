package inthdr

import "math/bits"

// parseOld reads a header from before 2.0. words counts it, the stack and any tail.
func (h *Header) parseOld(shimType byte, b []byte, words int) error {
	if len(b) < oldLen {
		return ErrNotINT
	}
	h.Bitmap, h.Reserved = Bitmap(be.Uint16(b[4:])), be.Uint16(b[6:])
	h.SentBitmap, h.Size = h.Bitmap, ShimLen+4*words
	words -= oldLen / 4
	if h.Bitmap == 0 || words < 0 {
		return ErrNotINT
	}
	if b[0]>>4 == 1 && b[1]&0x7f == 0 && b[2]>>5 == 0 && shimType != typeHostINT {
		return h.parse10(b, words)
	}
	switch {
	case b[1]>>5 != 0:
		return ErrNotINT
	case b[0]>>4 == 0:
		h.Version, h.Copy, h.Exceeded = V05, b[0]&2 != 0, b[0]&1 != 0
	case b[0]>>6 == 1 && b[0]&3 == 0:
		h.Version, h.Copy, h.Exceeded = V04, b[0]&8 != 0, b[0]&4 != 0
	default:
		return ErrNotINT
	}
	return h.parse05(shimType, b, words)
}

func (h *Header) parse10(b []byte, words int) error {
	h.Version, h.Copy, h.Exceeded, h.OverMTU = V10, b[0]&2 != 0, b[0]&1 != 0, b[1]&0x80 != 0
	h.HopWords, h.Remaining = b[2], b[3]
	if h.Bitmap>>8 == 0 && h.Bitmap != Checksum {
		h.lowBitmap(Layout10, LayoutGEANT)
	} else {
		h.fit(Layout10, LayoutGEANT, LayoutWidePorts, Layout2, Layout05)
	}
	if err := h.setStack(b[oldLen:], words); err != nil {
		return err
	}
	switch {
	case h.Layout == LayoutGEANT && h.Bitmap&Ports != 0 && LayoutWidePorts.Words(h.Bitmap) == int(h.HopWords):
		if h.plausibility(LayoutWidePorts) > h.plausibility(LayoutGEANT) {
			h.Layout = LayoutWidePorts
		}
	case h.Layout == Layout10 && h.Bitmap&Ports2 != 0 && LayoutGEANT.Words(h.Bitmap) == int(h.HopWords):
		h.Quirks |= TwoLayouts
	}
	return nil
}

// plausibility scores the stack under one of two layouts that have the same size.
func (h *Header) plausibility(l Layout) (score int) {
	var hop Hop
	for at := 0; at < len(h.Stack); at += 4 * int(h.HopWords) {
		hop.Read(h.Stack[at:], h.Bitmap, l)
		if hop.In != 0 && (hop.In <= 0xffff && hop.Out <= 0xffff) {
			score++
		}
		stay := hop.Egress - hop.Ingress
		if !l.WideTime() {
			stay &= ones32
		}
		if stay > 0 && stay < 1<<31 {
			score++
			if latency := uint64(hop.Latency); stay == latency || stay == 1000*latency {
				score += 2
			}
		}
	}
	return score
}

// parse05 reads 0.4, 0.5 and host-int, which state how many hops there are.
func (h *Header) parse05(shimType byte, b []byte, words int) error {
	count, limit, hops := int(b[1]), b[2], int(b[3])
	if count != bits.OnesCount16(uint16(h.Bitmap)) || h.Reserved != 0 && h.Version == V05 && hops == 0 {
		return ErrNotINT
	}
	h.Layout, h.HopWords, h.Remaining = Layout05, uint8(count), limit-min(limit, b[3])
	if h.Bitmap>>8 == 0 {
		h.Quirks, h.Bitmap = LowBitmap, h.Bitmap<<8
	}
	spare := 0 // words that may follow the stack
	if h.Carrier == OverTransport {
		spare++
	}
	if shimType == typeHostINT {
		h.Version = HostINT
		spare++
	}
	fits := func(hopWords int) bool { return words >= hops*hopWords && words <= hops*hopWords+spare }
	if wide := LayoutGEANT.Words(h.Bitmap); !fits(count) {
		if !fits(wide) {
			return ErrHopLen
		}
		h.Layout, h.HopWords = LayoutGEANT, uint8(wide)
	}
	stack := hops * int(h.HopWords)
	if err := h.setStack(b[oldLen:], stack); err != nil {
		return err
	}
	after, left := b[min(oldLen+4*stack, len(b)):], words-stack
	if h.Version == HostINT && left > 0 && len(after) >= 4 {
		h.Sequence, after, left = be.Uint32(after), after[4:], left-1
	}
	if left > 0 && len(after) >= 4 {
		h.HasTail, h.TailProto, h.TailPort = true, after[0], be.Uint16(after[1:])
	}
	if h.Carrier == OverGPE && h.Layout == Layout05 && h.marksBottom() {
		h.Layout = LayoutNetronome
	}
	return nil
}

// marksBottom reports whether the last word of the stack, and no other, has
// its top bit set, in a field where 0.5 would have a timestamp.
func (h *Header) marksBottom() bool {
	const demo = NodeID | Ports | Latency | IngressTime | EgressTime
	if h.Bitmap != demo || len(h.Stack) == 0 {
		return false
	}
	last := len(h.Stack) - 4
	for at := 0; at < last; at += 4 {
		if h.Stack[at]&0x80 != 0 {
			return false
		}
	}
	return be.Uint16(h.Stack[last:]) == 0x8000
}
