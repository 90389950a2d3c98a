package trace

import (
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// pairedEnds is what a site knows of the last nodes beyond it that mirror both
// ways. A packet that got through seems to stop short only if two of that
// node's copies are lost. Either that is two separate chances, or the two lie
// in one gap of its sequence numbers, which a single loss does not.
type pairedEnds struct {
	nodes []*reporter
	// spoilt is the last bin in which a short journey was due at no such node.
	spoilt int64
}

const maxPairedEnds = 8

// expect notes the last node that a short journey should have reached.
func (n *network) expect(p *packet, last *reporter) {
	s, end := p.site, n.ends[p.flow.Dst]
	e := &s.ends
	switch {
	case last == nil || last == s.node || end.node != last || end.ttl == 0:
		e.spoilt = max(e.spoilt, binOf(p.first))
	case slices.Contains(e.nodes, last):
	case len(e.nodes) == maxPairedEnds:
		e.nodes, e.spoilt = e.nodes[:0], max(e.spoilt, binOf(p.first))
	default:
		e.nodes = append(e.nodes, last)
	}
}

// pairsLost bounds how many of a site's packets lost both their last copies:
// so many in gaps of several numbers, and a share of the rest by chance.
func (n *network) pairsLost(s *site, first, last int64) (inGaps, share float64, ok bool) {
	if len(s.ends.nodes) == 0 || s.ends.spoilt >= first {
		return 0, 0, false
	}
	for _, r := range s.ends.nodes {
		if !r.sequenced() || r.accounted() < last {
			return 0, 0, false
		}
		from := first
		for r.bins.get(from).inSpan {
			from--
		}
		inGaps += float64(r.over(from, r.bins.head).bunched) / 2
		c, _ := n.loss(r, first, last)
		share = max(share, c.high*c.high)
	}
	return inGaps, share, true
}

// lacksPairs reports whether more journeys stop short than lost pairs of copies explain.
func (j *Joiner) lacksPairs(s *site, first, last int64) bool {
	const least = 5
	for _, r := range s.ends.nodes {
		// Its count must cover the packets that were held up on their way to it.
		last = min(last, r.accounted()-binOf(model.Time(j.lull)))
	}
	inGaps, share, ok := j.net.pairsLost(s, first, last)
	all, _, _ := s.over(first, last)
	if !ok || float64(all.missed) < inGaps+least {
		return false
	}
	beyond := j.net.lostBeyond(s, all, first, last)
	all.missed -= uint32(math.Ceil(inGaps))
	return surprise(all, min(share+beyond.high, 1)) >= proof
}
