package inthdr

import "encoding/binary"

// Memo spares most packets the working out of their header. A network has few
// kinds of stack, and the first 16 bytes of an INT-MD 2.x stack say all there is
// to say about its kind. The zero Memo is ready.
type Memo struct {
	// kinds is indexed by the shim's length, which differs from depth to depth.
	kinds [32]kind
}

// kind is what Parse made of some first bytes.
type kind struct {
	start [2]uint64
	Fields
}

// Parse gives what h.Parse(b) gives.
func (m *Memo) Parse(h *Header, b []byte) error {
	const fixed = ShimLen + HeaderLen
	if len(b) < fixed {
		return h.Parse(b)
	}
	// The shim's last two bytes differ from flow to flow.
	const ofFlow = 0xffff << 16
	first, second := binary.LittleEndian.Uint64(b)&^ofFlow, binary.LittleEndian.Uint64(b[8:])
	k := &m.kinds[first>>8%uint64(len(m.kinds))]
	if k.start[0] == first && k.start[1] == second && k.Size > fixed && k.Size <= len(b) {
		h.Fields = k.Fields
		h.Original = k.NPT.original(b)
		h.Stack, h.Source = b[fixed:k.Size], nil
		return nil
	}
	err := h.Parse(b)
	if err == nil && h.Version == V2 && h.Mode == MD && h.Source == nil && h.Size == fixed+len(h.Stack) {
		k.start, k.Fields = [2]uint64{first, second}, h.Fields
	}
	return err
}
