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
	// bridges says that it leaves the TTL alone, and exit is the node that unwraps.
	bridges bool
	exit    *reporter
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
// It reports whether a bare copy's side of the tunnel is a guess.
func straighten(f *flowState, vs []visit) (guessed bool) {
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
		t.top = max(t.top, top)
		guessed = t.findEnds(same) || guessed
		// Only a packet that came out again shows the tunnel's length.
		if left := len(vs) > 0 || t.exit != nil && firstOf(same, t.exit) != nil; left && t.top-bottom < longestTunnel {
			t.span = max(t.span, t.top-bottom)
		}
		if t.bridges {
			spent++
		}
		first, span := inner-spent, int16(max(t.span, t.top-bottom))
		spent += span
		for i := range same {
			switch v := &same[i]; {
			case v.outer != 0:
				v.high = first - int16(t.top-v.outer)
			case v.node == t.exit:
				v.high = first - span - 1
			default:
				v.high = inner - before
			}
			same[i].low = same[i].high
		}
	}
	return guessed
}

// findEnds learns which bare copies come after the tunnel. It reports whether
// several are left, of which only one can have come just before.
func (t *passage) findEnds(same []visit) (guessed bool) {
	entries := 0
	for i := range same {
		bare := &same[i]
		switch {
		case bare.outer != 0 || bare.node == t.exit:
		case slices.ContainsFunc(same, func(v visit) bool { return v.node == bare.node && v.outer != 0 && v.outer < t.top }):
			t.exit = bare.node
		default:
			t.bridges = true
			entries++
		}
	}
	return entries > 1
}
