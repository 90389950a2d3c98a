package trace

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// visit is one pass of a packet through a node. A node that mirrors both ways
// shows it twice, at TTLs one apart.
type visit struct {
	hop       model.Hop
	node      *reporter
	at        model.Time
	count     uint32
	high, low int16 // TTL
}

func (v *visit) filled() bool { return v.hop.Has&model.Filled != 0 }

// whole reports whether all the node's copies of this visit came, so that its TTL can be trusted.
func (v *visit) whole() bool { return v.high != v.low || !v.node.bothWays }

func filledVisit(node *reporter, step model.Step) visit {
	return visit{hop: model.Hop{Step: step, Has: model.Filled}, node: node}
}

// gap is how far the TTL fell between two visits.
func gap(from, to *visit) int16 { return from.low - to.high }

// assemble puts the packet's visits in j.visits, in travel order.
func (j *Joiner) assemble(p *packet) {
	all := j.spare[:0]
	for r := p.records; r != nil; r = r.next {
		all = append(all, visit{hop: r.hop, node: r.from, at: r.at, count: r.count, high: int16(r.ttl), low: int16(r.ttl)})
	}
	slices.Reverse(all)
	insertionSort(all, func(a, b *visit) bool { return a.high > b.high })
	j.spare = all
	if p.size == p.nodes {
		j.visits, j.spare = all, j.visits
	} else {
		j.visits = pairUp(j.visits[:0], all)
	}
	vs := j.visits
	j.guessed = false
	for i := 1; i < len(vs); i++ {
		if vs[i-1].high == vs[i].high {
			j.breakTies(p)
			return
		}
	}
}

// pairUp folds each node's egress copy into its ingress copy.
func pairUp(out, all []visit) []visit {
	for i := range all {
		v, k := &all[i], len(out)-1
		for k >= 0 && out[k].high <= v.high+1 && out[k].node != v.node {
			k--
		}
		if k < 0 || out[k].high != v.high+1 {
			out = append(out, *v)
			continue
		}
		out[k].low, v.node.bothWays = v.low, true
		complete(&out[k].hop, &v.hop)
	}
	return out
}

// breakTies orders visits that share a TTL.
func (j *Joiner) breakTies(p *packet) {
	vs := j.visits
	insertionSort(vs, func(a, b *visit) bool {
		switch {
		case a.high != b.high:
			return a.high > b.high
		case a.low != b.low:
			// One node has both its copies, so the other has only its egress copy, and came first.
			return a.low > b.low
		}
		if !a.node.bothWays && !b.node.bothWays {
			return j.net.order.before(p, a, b)
		}
		// One's egress copy and the other's ingress copy, with their partners lost.
		j.guessed = true
		if r := p.state.routes[0]; r != nil && r.index(a.node) >= 0 && r.index(b.node) >= 0 {
			return r.index(a.node) < r.index(b.node)
		}
		return j.net.onward[onwardKey{p.flow.Dst, a.node}].next == b.node || j.net.ends[p.flow.Dst].node == b.node ||
			j.net.origins[p.flow.Src].node == a.node
	})
}

func insertionSort(vs []visit, before func(a, b *visit) bool) {
	for i := 1; i < len(vs); i++ {
		for k := i; k > 0 && before(&vs[k], &vs[k-1]); k-- {
			vs[k], vs[k-1] = vs[k-1], vs[k]
		}
	}
}

// precedence learns which of two nodes comes first where the TTL does not say,
// from whose record usually arrives first. It keeps to its answer until the
// arrivals clearly disagree, as each change of mind reads as a path change.
type precedence struct{ pairs *[1 << 15]pair }

type pair struct {
	key         uint64
	lead, votes float32
	lowFirst    bool
}

// before reports whether a comes before b.
func (o *precedence) before(p *packet, a, b *visit) bool {
	if a.node.id.Compare(b.node.id) > 0 {
		return !o.before(p, b, a)
	}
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
		*e = pair{key: key, lowFirst: a.at <= b.at}
	}
	const memory, young, sure = 64, 24, 40
	if a.at != b.at {
		e.votes++
		e.lead -= e.lead / memory
		if a.at < b.at == e.lowFirst {
			e.lead++
		} else {
			e.lead--
		}
	}
	if -e.lead > min(max(e.votes-young, 0)/4, sure) {
		e.lowFirst, e.lead = !e.lowFirst, -e.lead
	}
	return e.lowFirst
}

// multiple returns how many packets the visits stand for: what most nodes counted.
func multiple(vs []visit) uint32 {
	best := uint32(1)
	for i := range vs {
		seen, asMany := 0, 0
		for k := range vs {
			if !vs[k].filled() {
				seen++
			}
			if vs[k].count >= vs[i].count {
				asMany++
			}
		}
		if 2*asMany > seen {
			best = max(best, vs[i].count)
		}
	}
	return best
}
