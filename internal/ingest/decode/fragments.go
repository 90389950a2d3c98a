package decode

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// The bounds of reassembly: at most 16 MiB in all.
const (
	maxAssemblies = 256
	maxPieces     = 64
	maxDatagram   = 1 << 16
	fragmentWait  = 2 * time.Second
)

type fragmentKey struct {
	src, dst model.Addr
	id       uint32
	proto    uint8
}

// assembly is one IP packet of which some fragments have come.
type assembly struct {
	key   fragmentKey
	since model.Time
	// frame is the number of the frame with the first fragment.
	frame  uint64
	data   []byte
	pieces [][2]int
	// size is known once the last fragment is in.
	size int
}

// reassembler keeps its assemblies oldest first, and reuses their memory.
type reassembler struct{ open, spare []*assembly }

// reassemble takes a fragment, and reports whether p is now a packet to decode.
func (d *Decoder) reassemble(p *packet.Packet) bool {
	proto := p.Flow.Proto
	if p.Truncated() || proto != packet.ProtoUDP && proto != packet.ProtoGRE {
		// Either it can never be whole, or only its first fragment can hold telemetry.
		if p.FragmentAt != 0 {
			d.counts.other[otherFragment]++
		}
		return p.FragmentAt == 0
	}
	a, evicted := d.fragments.find(fragmentKey{p.Flow.Src, p.Flow.Dst, p.ID, proto}, d.in.time)
	d.counts.other[otherFragment] += evicted
	if !a.add(p, d.in.frame) {
		d.counts.other[otherFragment]++
		return false
	}
	if !a.whole() {
		return false
	}
	d.counts.other[otherFragment] += d.fragments.remove(slices.Index(d.fragments.open, a)) - 1
	d.in.frame = a.frame
	*p = packet.Packet{Data: a.data[:a.size], Fields: packet.Fields{
		Flow: p.Flow, Version: p.Version, EtherType: p.EtherType, DSCP: p.DSCP, TTL: p.TTL, ID: p.ID,
		// The IP header stands before the data, where it is not kept.
		IPAt: p.IPAt - p.TransportAt, Length: p.TransportAt - p.IPAt + a.size,
	}}
	p.SetTransport(proto, 0)
	return true
}

// find returns the assembly for a key, and how many fragments made room for it.
func (r *reassembler) find(key fragmentKey, now model.Time) (a *assembly, evicted uint64) {
	evicted = r.expire(now.Add(-fragmentWait))
	for _, a := range slices.Backward(r.open) {
		if a.key == key {
			return a, evicted
		}
	}
	if len(r.open) == maxAssemblies {
		evicted += r.remove(0)
	}
	if n := len(r.spare); n > 0 {
		a, r.spare = r.spare[n-1], r.spare[:n-1]
	} else {
		a = new(assembly)
	}
	*a = assembly{key: key, since: now, data: a.data[:0], pieces: a.pieces[:0]}
	r.open = append(r.open, a)
	return a, evicted
}

// remove closes an assembly and returns how many fragments it had.
func (r *reassembler) remove(i int) uint64 {
	a := r.open[i]
	r.open, r.spare = slices.Delete(r.open, i, i+1), append(r.spare, a)
	return uint64(len(a.pieces))
}

// expire gives up on old assemblies and returns how many fragments they had.
func (r *reassembler) expire(before model.Time) (fragments uint64) {
	for len(r.open) > 0 && r.open[0].since < before {
		fragments += r.remove(0)
	}
	return fragments
}

// add stores a fragment, unless it overlaps another or is out of bounds.
func (a *assembly) add(p *packet.Packet, frame uint64) bool {
	data := p.Data[p.TransportAt:p.End()]
	from, to := int(p.FragmentAt), int(p.FragmentAt)+len(data)
	overlaps := func(piece [2]int) bool { return from < piece[1] && piece[0] < to }
	if to > maxDatagram || len(a.pieces) == maxPieces || slices.ContainsFunc(a.pieces, overlaps) {
		return false
	}
	if to > len(a.data) {
		a.data = slices.Grow(a.data, to-len(a.data))[:to]
	}
	copy(a.data[from:], data)
	a.pieces = append(a.pieces, [2]int{from, to})
	if from == 0 {
		a.frame = frame
	}
	if !p.More {
		a.size = to
	}
	return true
}

func (a *assembly) whole() bool {
	have := 0
	for _, piece := range a.pieces {
		have += piece[1] - piece[0]
	}
	return a.size > 0 && have == a.size && len(a.data) == a.size
}
