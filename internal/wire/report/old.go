package report

import (
	"math/bits"

	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const (
	header05 = 12
	header10 = 16
)

// The next protocols of a 0.5 report. The last two are host-int's.
const (
	nextEthernet = iota
	nextDrop
	nextLocal
	nextHostGap
	nextHostLatency
)

// size05 is the size of all the headers, by next protocol.
var size05 = [...]int{header05, header05 + 12, header05 + 16, header05 + 24, header05 + 4}

// headerSize05 allows for the releases of host-int that leave out the sink's id.
func headerSize05(b []byte) int {
	isIPv4At := func(at int) bool {
		return len(b) > at+9 && b[at] == 0x45 && (b[at+9] == packet.ProtoTCP || b[at+9] == packet.ProtoUDP)
	}
	if b[0] == nextHostLatency && isIPv4At(header05) && !isIPv4At(header05+4) {
		return header05
	}
	return size05[b[0]]
}

func (r *Reader) reset05(b []byte) error {
	if len(b) < size05[b[0]] {
		return ErrShort
	}
	if b[1]&0x1f != 0 || b[2] != 0 || b[3]>>6 != 0 {
		return ErrVersion
	}
	r.Group = Group{Version: V05, Unit: b[3], Sequence: be.Uint32(b[4:]), HasNode: b[0] != nextEthernet}
	switch b[0] {
	case nextDrop, nextLocal:
		r.Node = be.Uint32(b[header05:])
	case nextHostGap:
		r.Version, r.Node = HostINT, be.Uint32(b[header05+4:])
	case nextHostLatency:
		if r.Version, r.HasNode = HostINT, headerSize05(b) > header05; r.HasNode {
			r.Node = be.Uint32(b[header05:])
		}
	}
	r.rest = b
	return nil
}

func (r *Report) parse05(b []byte) {
	r.Type, r.Flags, r.InnerType = INT, Flags(b[1]), InnerEthernet
	hop, own := &r.Hop, b[header05:]
	switch b[0] {
	case nextDrop:
		hop.Read(own[4:], inthdr.Ports, inthdr.Layout05)
		hop.QueueID, r.Reason = own[8], own[9]
		r.Bits, r.Flags = inthdr.Ports|DropReason, r.Flags|Dropped
	case nextLocal:
		r.Bits = inthdr.Ports | inthdr.Queue | inthdr.EgressTime
		hop.Read(own[4:], r.Bits, inthdr.Layout05)
	case nextHostGap:
		hop.Read(own[8:], inthdr.Ports, inthdr.Layout05)
		r.Gap = Gap{Source: be.Uint32(own), Sequence: be.Uint32(own[16:]), Count: be.Uint32(own[20:])}
		r.Bits, r.Flags = inthdr.Ports, r.Flags|Dropped
	}
	if b[0] >= nextHostGap { // host-int's own timestamp is in seconds, and of no use
		r.InnerType = InnerIPv4
	} else {
		hop.Ingress, hop.Has = uint64(be.Uint32(b[8:])), hop.Has|inthdr.IngressTime
	}
	r.setInner(b[headerSize05(b):])
}

func mdBits10(b []byte) uint8 { return uint8(be.Uint16(b[1:])>>7) & 0x3f }

// is10 reports whether the length covers the metadata bits, as it must in 1.0.
func is10(b []byte) bool {
	return len(b) >= header10 && int(b[0]&0xf) >= header10/4+bits.OnesCount8(mdBits10(b))
}

func (r *Reader) reset10(b []byte) error {
	if len(b) < 4*int(b[0]&0xf) {
		return ErrShort
	}
	r.Group = Group{Version: V10, Unit: b[3] & 0x3f, Node: be.Uint32(b[4:]), Sequence: be.Uint32(b[8:]), HasNode: true}
	r.rest = b
	return nil
}

// bits10 gives the meaning of each metadata bit of 1.0, highest first.
var bits10 = [...]inthdr.Bitmap{inthdr.Ports, inthdr.Latency, inthdr.Queue, inthdr.EgressTime, DropReason, inthdr.Utilisation}

func (r *Report) parse10(b []byte) error {
	next := InnerType(b[1] >> 5)
	if next > InnerIPv6-InnerEthernet {
		return ErrType
	}
	r.Type, r.InnerType, r.Flags = INT, InnerEthernet+next, Flags(be.Uint16(b[2:])>>1)&(Dropped|Congested|Tracked)
	for i, bit := range bits10 {
		if mdBits10(b)&(0x20>>i) != 0 {
			r.Bits |= bit
		}
	}
	// Up to the drop reason the fields are in the order of INT.
	leading := r.Bits &^ (DropReason | inthdr.Utilisation)
	r.Hop.Read(b[header10:], leading, inthdr.Layout10)
	rest := b[header10+4*inthdr.Layout10.Words(leading):]
	if r.HasReason() {
		r.Hop.QueueID, r.Reason, rest = rest[0], rest[1], rest[4:]
	}
	if r.Bits&inthdr.Utilisation != 0 {
		r.Hop.Utilisation, r.Hop.Has = be.Uint32(rest), r.Hop.Has|inthdr.Utilisation
	}
	r.Hop.Ingress, r.Hop.Has = uint64(be.Uint32(b[12:])), r.Hop.Has|inthdr.IngressTime
	r.setInner(b[4*int(b[0]&0xf):])
	return nil
}
