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
	high, low int16 // TTL
	outer     uint8 // the TTL of the tunnel that it was in, or 0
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
		all = append(all, visit{hop: r.hop, node: r.from, at: r.at, high: r.ttl.ttl(), low: r.ttl.ttl(), outer: r.ttl.outer()})
	}
	slices.Reverse(all)
	insertionSort(all, func(a, b *visit) bool { return a.high > b.high })
	j.guessed = false
	if p.tunnelled {
		j.guessed = straighten(p.state, all)
		insertionSort(all, func(a, b *visit) bool { return a.high > b.high })
	}
	j.spare = all
	if p.size == p.nodes {
		j.visits, j.spare = all, j.visits
	} else {
		j.visits = pairUp(j.visits[:0], all)
	}
	vs := j.visits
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
	vs, unordered := j.visits, false
	if !p.voted {
		p.voted = true
		j.net.order.poll(p, vs)
	}
	insertionSort(vs, func(a, b *visit) bool {
		switch {
		case a.high != b.high:
			return a.high > b.high
		case a.low != b.low:
			// One node has both its copies, so the other has only its egress copy, and came first.
			return a.low > b.low
		}
		if !a.node.bothWays && !b.node.bothWays {
			first, sure := j.net.order.before(p, a, b)
			unordered = unordered || !sure
			return first
		}
		// One's egress copy and the other's ingress copy, with their partners lost.
		j.guessed = true
		if r := p.state.routes[0]; r != nil && r.index(a.node) >= 0 && r.index(b.node) >= 0 {
			return r.index(a.node) < r.index(b.node)
		}
		return j.net.onward[onwardKey{p.flow.Dst, a.node}].next == b.node || j.net.ends[p.flow.Dst].node == b.node ||
			j.net.origins[p.flow.Src].node == a.node
	})
	p.state.unordered = unordered
}

func insertionSort(vs []visit, before func(a, b *visit) bool) {
	for i := 1; i < len(vs); i++ {
		for k := i; k > 0 && before(&vs[k], &vs[k-1]); k-- {
			vs[k], vs[k-1] = vs[k-1], vs[k]
		}
	}
}
