package trace

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// proven is how many whole journeys it takes to trust a route.
	proven = 3
	// A fact gives way to a worse one when nothing has borne it out for this long.
	factPatience = 10 * time.Second
	// retired is how long a node is silent before paths are taken to end without it.
	retired = time.Minute
)

// follows returns the flow's route that the visits keep to, and how far along it they reach.
func (f *flowState) follows(vs []visit) (*route, int) {
	for _, r := range f.routes {
		if reach := r.reach(vs); reach > 0 {
			return r, reach
		}
	}
	return nil, 0
}

// learn takes the packet in hand as a sample of its flow's path.
func (j *Joiner) learn(p *packet) {
	f, n := p.state, &j.net
	if j.guessed {
		return
	}
	if r := f.routes[0]; r.reach(j.visits) > 0 && !j.outworn(p, r) {
		if len(j.visits) == len(r.steps) {
			r.refine(j.visits)
			f.proofs = min(f.proofs+1, proven)
			if !r.partial {
				n.learnLinks(p, j.visits)
			}
		}
		if !r.partial {
			return
		}
	} else if old := f.routes[1]; old.reach(j.visits) > 0 && len(j.visits) < len(old.steps) {
		return
	}
	partial := j.patch(p)
	if p.sampling == model.OnChange && (partial || len(j.visits) < 2) {
		return
	}
	if !partial {
		n.learnLinks(p, j.visits)
	}
	if old := f.routes[0]; f == &n.stranger || old.reach(j.visits) > 0 && old.partial && len(j.visits) < len(old.steps) {
		return
	}
	if r := n.routeOf(j.visits, partial, p.first); r != f.routes[0] {
		if f.proofs >= proven {
			f.routes[1] = f.routes[0]
		}
		f.routes[0], f.proofs, f.patched, f.exitTTL = r, 1, 0, 0
	}
}

// outworn forgets a route, and says so, if its last node has retired, or if a
// node on it still reports but has long had nothing to say of this flow.
func (j *Joiner) outworn(p *packet, r *route) bool {
	f := p.state
	worn := p.first.Sub(r.steps[len(r.steps)-1].node.seen) > retired
	if f.patched > 64 && p.first.Sub(f.patchedSince) > 3*time.Second && r.reach(j.visits) == len(r.steps) {
		for i := range r.steps {
			if node := r.steps[i].node; firstOf(j.visits, node) == nil && node.heard > p.first {
				worn = true
			}
		}
	}
	if worn {
		f.routes, f.proofs = [2]*route{}, 0
	}
	return worn
}

// learnLinks notes each step of a path for the sake of other flows.
func (n *network) learnLinks(p *packet, vs []visit) {
	if p.state.unordered {
		return
	}
	dst, now := p.flow.Dst, p.first
	for i := 1; i < len(vs); i++ {
		from, to := &vs[i-1], &vs[i]
		if from.filled() || to.filled() {
			continue
		}
		from.node.forwards = true
		l := lead{next: to.node, in: to.hop.In, out: to.hop.Out, via: from.hop.Out, gap: gap(from, to), seen: now}
		end, key := n.ends[dst], onwardKey{dst, from.node}
		l.wasEnd = end.node == from.node && end.seen.Sub(end.since) > time.Second
		remember(n, n.onward, key, n.onward[key].update(l))
		if from.hop.Out != model.NoPort {
			key := linkKey{from.node, from.hop.Out}
			remember(n, n.links, key, n.links[key].update(l))
		}
	}
	first, last := &vs[0], &vs[len(vs)-1]
	old := n.origins[p.flow.Src]
	if !first.filled() && (old.node == nil || first.high > old.ttl || first.node == old.node || now.Sub(old.seen) > factPatience) {
		remember(n, n.origins, p.flow.Src, edge{node: first.node, step: first.hop.Step, ttl: first.low, seen: now})
	}
	if len(vs) > 1 && n.ending(p, last) == arrived {
		n.learnEnd(p, last)
	}
}

func (n *network) learnEnd(p *packet, last *visit) {
	if p.state.unordered {
		return
	}
	end, node := n.ends[p.flow.Dst], last.node
	if end.node == node {
		node.delivers = min(node.delivers+1, proven)
	} else {
		end = edge{node: node, since: p.first}
	}
	if last.high != last.low {
		end.ttl, p.state.exitTTL = last.low, last.low
	}
	end.seen = max(end.seen, p.first)
	remember(n, n.ends, p.flow.Dst, end)
}

// update returns the lead to keep. The nearer node wins, as the farther one follows a lost record.
func (l lead) update(news lead) lead {
	switch {
	case l.next == nil || news.seen.Sub(l.seen) > factPatience || news.gap < l.gap && news.next != l.next:
		return news
	case news.gap > l.gap:
		return l
	}
	news.several, news.again, news.wasEnd = l.several || l.next != news.next, true, l.wasEnd
	return news
}

// leadFrom returns what is known of where a visit leads: by its port if it has one.
func (n *network) leadFrom(p *packet, v *visit) lead {
	if v.hop.Out != model.NoPort {
		return n.links[linkKey{v.node, v.hop.Out}]
	}
	return n.onward[onwardKey{p.flow.Dst, v.node}]
}

// patch fills the holes in j.visits from what other flows have taught, for a
// packet that is on no route of its own flow. It reports whether any are left.
func (j *Joiner) patch(p *packet) (partial bool) {
	if p.state.unordered {
		return false
	}
	n := &j.net
	if o := n.origins[p.flow.Src]; o.node != nil && o.ttl >= j.visits[0].high && firstOf(j.visits, o.node) == nil {
		first := &j.visits[0]
		l := n.onward[onwardKey{p.flow.Dst, o.node}]
		if l.next == first.node && o.ttl-first.high == l.gap {
			v := filledVisit(o.node, model.Step{Node: o.node.id, In: o.step.In, Out: l.via})
			v.high, v.low = o.ttl, o.ttl
			j.visits = slices.Insert(j.visits, 0, v)
		} else {
			partial = o.node.forwards && (o.ttl > first.high || o.node.bothWays)
		}
	}
	for i := 1; i < len(j.visits) && len(j.visits) < maxRecords; i++ {
		from, to := &j.visits[i-1], &j.visits[i]
		l := n.leadFrom(p, from)
		// A packet that comes straight back to a node has been to a host, such as a load balancer.
		if l.next == nil || l.next == to.node || from.node == to.node || gap(from, to) <= l.gap {
			continue
		}
		// With copies both ways, a fall of one may be only a lost copy of either node.
		beyond := n.onward[onwardKey{p.flow.Dst, l.next}]
		hole := gap(from, to) > 1 || from.node.bothWays && (from.whole() && to.whole() || beyond.next == to.node)
		if l.several || beyond.next == nil || beyond.several || firstOf(j.visits, l.next) != nil {
			partial = partial || hole
			continue
		}
		if hole {
			v := filledVisit(l.next, model.Step{Node: l.next.id, In: l.in, Out: beyond.via})
			v.high, v.low = from.low-max(l.gap, 1), from.low-1-max(l.gap-1, 0)
			j.visits = slices.Insert(j.visits, i, v)
		}
	}
	return partial
}

// ending is what to make of the last node that saw a packet.
type ending uint8

const (
	arrived ending = iota
	short
	unclear
)

// ending judges a last visit by where other traffic for the destination goes.
func (n *network) ending(p *packet, last *visit) ending {
	if p.state.unordered {
		return arrived
	}
	end := n.ends[p.flow.Dst]
	if beyond := n.onward[onwardKey{p.flow.Dst, end.node}]; end.node != last.node && beyond.next != nil && !beyond.wasEnd {
		end = edge{} // it was learned from a packet whose last record was lost
	}
	onward := n.onward[onwardKey{p.flow.Dst, last.node}]
	goesOn := onward.next != nil && p.first.Sub(onward.next.seen) < retired
	// Traffic for the destination is getting through to another node even now.
	elsewhere := end.node != nil && end.node != last.node && p.first.Sub(end.seen) < 3*binWidth
	if last.hop.Out != model.NoPort {
		link := n.links[linkKey{last.node, last.hop.Out}]
		switch {
		case link.next == nil || p.first.Sub(link.next.seen) >= retired:
			// A port that nothing has come through may face a host, or may have been dead all along.
			if elsewhere && last.node.forwards && last.node.delivers < proven && p.state.routes[1] == nil {
				return short
			}
			return arrived
		case goesOn, end.node != nil && end.node != last.node:
			return short
		case end.node == nil:
			// Either nothing has ever got further, or this traffic is watched no further.
			return unclear
		}
		return arrived
	}
	switch {
	case goesOn && onward.wasEnd && p.state.arrivals != 0:
		return arrived
	case goesOn && (onward.wasEnd || !onward.again):
		return unclear
	case goesOn:
		return short
	case end.node == nil || end.node == last.node || !last.node.forwards || p.first.Sub(end.node.seen) >= retired:
		return arrived
	case last.node.delivers < proven:
		return short
	case elsewhere:
		return unclear
	}
	return arrived
}

// stuck reports whether a packet was mirrored entering its last node but not
// leaving it, where others like it are mirrored both ways.
func (n *network) stuck(p *packet, r *route, last *visit) bool {
	if last.high != last.low || len(r.steps) < 2 || r.steps[len(r.steps)-1].span == 0 {
		return false
	}
	exit := p.state.exitTTL
	if exit == 0 {
		if end := n.ends[p.flow.Dst]; end.node == last.node {
			exit = end.ttl
		}
	}
	return exit != 0 && last.high == exit+1
}

// ahead lists the nodes that should have seen the packet after its last visit.
// The first is nil if the next node is not known.
func (n *network) ahead(p *packet, last *visit) (nodes witnesses) {
	end := n.ends[p.flow.Dst].node
	l := n.leadFrom(p, last)
	if l.several || l.next == nil {
		return witnesses{nodes: [maxDepth]*reporter{nil, end}, count: 2}
	}
	for l.next != nil && !l.several && nodes.count < maxDepth && !nodes.has(l.next) {
		nodes.add(l.next)
		l = n.onward[onwardKey{p.flow.Dst, l.next}]
	}
	if end != nil && end != last.node && !nodes.has(end) {
		nodes.add(end)
	}
	return nodes
}
