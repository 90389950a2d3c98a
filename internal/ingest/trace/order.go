package trace

import (
	"cmp"
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// precedence learns which of two nodes comes first where the TTL does not say,
// from whose record usually arrives first and, where arrivals are in no order,
// from clocks that agree. It keeps to its answer until the
// arrivals clearly disagree, as each change of mind reads as a path change.
type precedence struct{ pairs *[1 << 15]pair }

type pair struct {
	key            uint64
	lead, votes    float32
	lowFirst, sure bool
}

// before reports whether a comes before b, and whether that is more than a guess.
func (o *precedence) before(p *packet, a, b *visit) (first, sure bool) {
	if a.node.id.Compare(b.node.id) > 0 {
		e := o.pair(p, b, a)
		return !e.lowFirst, e.sure
	}
	e := o.pair(p, a, b)
	return e.lowFirst, e.sure
}

// poll takes a packet's votes. Every pair has one: the pairs that a sort
// compares depend on the arrivals, and would give a biased count.
func (o *precedence) poll(p *packet, vs []visit) {
	const reach = 8
	for i := range vs {
		for k := i + 1; k < min(len(vs), i+reach) && vs[k].high == vs[i].high; k++ {
			a, b := &vs[i], &vs[k]
			if a.node.id.Compare(b.node.id) > 0 {
				a, b = b, a
			}
			if !a.node.bothWays && !b.node.bothWays {
				o.pair(p, a, b).vote(float32(cmp.Compare(b.at, a.at)), clockOrder(&a.hop, &b.hop))
			}
		}
	}
}

// pair returns what is known of two visits, of which a has the lower node.
func (o *precedence) pair(p *packet, a, b *visit) *pair {
	if o.pairs == nil {
		o.pairs = new([1 << 15]pair)
	}
	// Ports give the direction of travel for every flow; without them the hosts must.
	key := model.PathStep(model.PathStep(1, a.node.id, a.hop.In, a.hop.Out), b.node.id, b.hop.In, b.hop.Out)
	if a.hop.Out == model.NoPort || b.hop.Out == model.NoPort {
		hosts := p.flow.Hosts()
		key = hosts.Hash(key)
	}
	e := &o.pairs[key%uint64(len(o.pairs))]
	if e.key != key {
		byClock := clockOrder(&a.hop, &b.hop)
		*e = pair{key: key, lowFirst: byClock > 0 || byClock == 0 && a.at <= b.at}
	}
	return e
}

// vote takes what one packet's arrivals and clocks say: 1 if the lower node came first, -1 if the other did.
func (e *pair) vote(byArrival, byClock float32) {
	const memory, young, clockWeight = 64, 12, 0.75
	if !e.lowFirst {
		byArrival, byClock = -byArrival, -byClock
	}
	if byArrival == 0 && byClock == 0 {
		return
	}
	e.votes = min(e.votes+1, memory/2)
	e.lead += byArrival + clockWeight*byClock - e.lead/memory
	// Arrivals in no order would give a lead of about this much.
	chance := float32(math.Sqrt(float64(e.votes)))
	beyondDoubt := 4.5 * chance
	switch {
	case e.lead < -beyondDoubt, e.lead < 0 && e.votes < young && byClock <= 0:
		e.lowFirst, e.lead, e.sure = !e.lowFirst, -e.lead, e.lead < -beyondDoubt
	case e.lead > beyondDoubt, byClock > 0:
		e.sure = true
	case e.lead < 0 && byClock < 0:
		e.sure = false
	}
}

// clockOrder returns 1 if b's clock shows the packet soon after it left a, -1
// for the reverse, and otherwise 0: the two clocks may then be unrelated.
func clockOrder(a, b *model.Hop) float32 {
	const soon = 10 * time.Millisecond
	switch ahead := b.Clock - a.Clock; {
	case a.Has&b.Has&model.HasClock == 0:
	case ahead > 0 && ahead >= a.Delay && ahead < a.Delay+soon:
		return 1
	case ahead < 0 && -ahead >= b.Delay && -ahead < b.Delay+soon:
		return -1
	}
	return 0
}
