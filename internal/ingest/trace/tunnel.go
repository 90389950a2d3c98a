package trace

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// longestTunnel is the most hops that are believed of a tunnel that was left again.
const longestTunnel = 16

// level is how far along its way a packet was seen: its TTL, and then that of
// the tunnel around it, or 0.
type level uint16

func levelOf(s *model.Sighting) level { return level(s.TTL)<<8 | level(s.OuterTTL) }

func (l level) ttl() int16   { return int16(l >> 8) }
func (l level) outer() uint8 { return uint8(l) }

// passage is what a flow's packets have shown of one tunnel, so that a lost
// copy at either end of it does not shift the others.
type passage struct {
	inner     int16
	top, span uint8 // the highest outer TTL, and how far it falls
}

func (f *flowState) passage(inner int16) *passage {
	i := slices.IndexFunc(f.tunnels[:], func(t passage) bool { return t.inner == inner || t.top == 0 })
	if i < 0 {
		i = len(f.tunnels) - 1
		f.tunnels[i] = passage{}
	}
	f.tunnels[i].inner = inner
	return &f.tunnels[i]
}

// straighten gives visits, sorted by their own TTL, the TTLs that they would
// have had with no tunnel. Inside one that TTL stands still and the outer falls.
func straighten(f *flowState, vs []visit) {
	var spent int16
	for len(vs) > 0 {
		inner, n := vs[0].high, 0
		top, bottom := uint8(0), uint8(255)
		for ; n < len(vs) && vs[n].high == inner; n++ {
			if outer := vs[n].outer; outer != 0 {
				top, bottom = max(top, outer), min(bottom, outer)
			}
		}
		same, before := vs[:n], spent
		if vs = vs[n:]; top == 0 {
			for i := range same {
				same[i].high, same[i].low = inner-before, inner-before
			}
			continue
		}
		t := f.passage(inner)
		if t.top = max(t.top, top); t.top-bottom < longestTunnel {
			t.span = max(t.span, t.top-bottom)
		}
		// A tunnel that bridges leaves the TTL alone, so bare copies at both its ends share it.
		leaves := func(bare *visit) bool {
			return slices.ContainsFunc(same, func(v visit) bool { return v.node == bare.node && v.outer != 0 && v.outer < t.top })
		}
		if slices.ContainsFunc(same, func(v visit) bool { return v.outer == 0 && !leaves(&v) }) {
			spent++
		}
		first, span := inner-spent, int16(max(t.span, t.top-bottom))
		spent += span
		for i := range same {
			switch v := &same[i]; {
			case v.outer != 0:
				v.high = first - int16(t.top-v.outer)
			case leaves(v):
				v.high = first - span - 1
			default:
				v.high = inner - before
			}
			same[i].low = same[i].high
		}
	}
}
