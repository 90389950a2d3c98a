package trace

import (
	"cmp"

	"github.com/hopsight/hopsight/internal/model"
)

// findLoop reports whether the packet in hand ended going round, and if so
// cuts j.visits down to the way in and one turn. A packet that comes back to a
// node and then goes on, as from a firewall or a load balancer, did not.
func (j *Joiner) findLoop(p *packet) bool {
	vs := j.visits
	if len(vs) == int(p.nodes) {
		return false
	}
	// period is the fall in TTL over one turn: the commonest, as lost copies stretch or shrink some.
	var period uint8
	var turns [256]uint16
	var most, lastTimes int
	linkTwice := false
	for i := range vs {
		lastTimes = 1
		for k := i - 1; k >= 0; k-- {
			if vs[k].node != vs[i].node {
				continue
			}
			lastTimes++
			if turn := uint8(vs[k].high - vs[i].high); lastTimes == 2 {
				if turns[turn]++; turns[turn] > turns[period] || turns[turn] == turns[period] && turn < period {
					period = turn
				}
			}
			linkTwice = linkTwice || k > 0 && vs[k-1].node == vs[i-1].node
		}
		most = max(most, lastTimes)
	}
	last := &vs[len(vs)-1]
	expired := last.low <= 1 || p.drops > 0 && p.drop.Class == model.ExpiredDrop
	switch {
	case most < 2, lastTimes < 2 && !expired && p.size < maxRecords:
		return false
	case !expired && p.state.routes[0].leavesBy(last):
		return false // the loop was mended in time
	case expired, most > 2:
	// Twins that took paths of different lengths show each node twice.
	case p.twin, !linkTwice:
		return false
	}
	// Among many turns, a node passed only twice was on a detour before them.
	const manyTurns = 6
	least := 2
	if most >= manyTurns && p.tunnelled {
		least = 3
	}
	j.oneTurn(p, int16(period), least)
	return true
}

// oneTurn rebuilds the first turn, taking any hop that it lacks from a later
// one, so that lost copies do not make one loop look like several.
func (j *Joiner) oneTurn(p *packet, period int16, leastTimes int) {
	vs := j.visits
	inCycle := func(node *reporter) bool {
		times := 0
		for i := range vs {
			if vs[i].node == node {
				times++
			}
		}
		return times >= leastTimes
	}
	entry := 0
	for !inCycle(vs[entry].node) {
		entry++
	}
	out, start := append(j.spare[:0], vs[:entry]...), *firstOf(vs, vs[entry].node)
	if r := p.state.routes[0]; r != nil {
		// The known path says where the loop is entered, whichever copies were lost.
		for i := range r.steps {
			if !inCycle(r.steps[i].node) {
				continue
			}
			if known := firstOf(vs, r.steps[i].node); entry == 0 || r.holds(vs[:entry], i) {
				out, start = r.fill(out[:0], vs[:entry], i), *known
			}
			break
		}
	}
	way := len(out)
	out = append(out, start)
	for step := int16(1); step < period; step++ {
		for i := entry; i < len(vs); i++ {
			v := firstOf(vs[entry:], vs[i].node)
			if behind := ((start.high-v.high)%period + period) % period; behind == step && firstOf(out[way:], v.node) == nil {
				out = append(out, *v)
				break
			}
		}
	}
	back := start
	for i := range vs {
		if vs[i].node == start.node && vs[i].high < start.high {
			back = vs[i]
			break
		}
	}
	out = append(out, back)
	j.visits, j.spare = out, vs
}

// firstOf returns a node's first whole visit, or failing that its first, or nil.
func firstOf(vs []visit, node *reporter) *visit {
	var first *visit
	for i := range vs {
		if vs[i].node != node {
			continue
		}
		if vs[i].whole() {
			return &vs[i]
		}
		first = cmp.Or(first, &vs[i])
	}
	return first
}

// markLooped gives the verdict to a journey whose last hop closes a cycle.
func markLooped(out *model.Journey) {
	sender, back := &out.Hops[len(out.Hops)-2], &out.Hops[len(out.Hops)-1]
	if out.Verdict != model.Dropped {
		out.Drop = model.Drop{Inferred: true, Class: model.ExpiredDrop}
	}
	out.Drop.At = model.Place{Node: sender.Node, Port: sender.Out}
	if back.Node != sender.Node {
		out.Drop.At.Next = back.Node
	}
	out.Verdict, out.Partial = model.Looped, true
}
