package trace

import "github.com/hopsight/hopsight/internal/model"

// route is a path that packets have been seen to take. Flows share routes.
type route struct {
	steps []routeStep
	// partial says that the TTL shows a hop that could not be named.
	partial bool
	// revisits says that it passes some node twice.
	revisits bool
}

type routeStep struct {
	model.Step
	node *reporter
	// gap is the least fall in TTL from the step before, and span the most within this one.
	gap, span int16
	site      *site // the link to the next step, or the way out of the last; it may be nil
}

func (r *route) index(node *reporter) int {
	for i := range r.steps {
		if r.steps[i].node == node {
			return i
		}
	}
	return -1
}

// fall returns the least that the TTL falls between two steps.
func (r *route) fall(from, to int) (ttl int16) {
	for i := from + 1; i <= to; i++ {
		ttl += r.steps[i].gap
		if i < to {
			ttl += r.steps[i].span
		}
	}
	return ttl
}

func samePort(a, b uint32) bool { return a == b || a == model.NoPort || b == model.NoPort }

func (s *routeStep) admits(v *visit) bool {
	return s.node == v.node && samePort(s.Out, v.hop.Out) && samePort(s.In, v.hop.In)
}

// reach returns how many steps it takes to cover the visits, or 0 if they did
// not follow this route. A step may be skipped only if the TTL leaves room for it.
func (r *route) reach(vs []visit) int {
	if r == nil {
		return 0
	}
	next := 0
	for i := range vs {
		at := r.stepOf(vs, i, next)
		if at == len(r.steps) ||
			i > 0 && at > next && !vs[i-1].filled() && !vs[i].filled() && gap(&vs[i-1], &vs[i]) < r.fall(next-1, at) {
			return 0
		}
		next = at + 1
	}
	return next
}

// stepOf returns the step, from next on, that visit i is, or len(r.steps). Where the
// route passes the node twice, as around a load balancer, the TTL says which time.
func (r *route) stepOf(vs []visit, i, next int) int {
	at := next
	for at < len(r.steps) && !r.steps[at].admits(&vs[i]) {
		at++
	}
	if !r.revisits || i == 0 || vs[i-1].filled() || vs[i].filled() {
		return at
	}
	for later := at + 1; later < len(r.steps); later++ {
		if r.steps[later].admits(&vs[i]) && gap(&vs[i-1], &vs[i]) >= r.fall(next-1, later) {
			at = later
		}
	}
	return at
}

// leavesBy reports whether a visit's egress port is the route's way out of the network.
func (r *route) leavesBy(v *visit) bool {
	if r == nil || v.hop.Out == model.NoPort {
		return false
	}
	end := &r.steps[len(r.steps)-1]
	return end.node == v.node && end.Out == v.hop.Out && !r.partial && v.node.delivers >= proven
}

// holds reports whether the visits lie within the first n steps.
func (r *route) holds(vs []visit, n int) bool {
	reach := r.reach(vs)
	return reach > 0 && reach <= n
}

// begins reports whether the visits are the route's first steps, with no room for another between.
func (r *route) begins(vs []visit) bool {
	if len(vs) > len(r.steps) {
		return false
	}
	for i := range vs {
		if !r.steps[i].admits(&vs[i]) || i > 0 && gap(&vs[i-1], &vs[i]) != r.steps[i].gap {
			return false
		}
	}
	return true
}

// fill appends the first n steps to out: the visit where there is one, and otherwise the step, marked.
func (r *route) fill(out, vs []visit, n int) []visit {
	seen, next := 0, 0
	for i := range n {
		step := &r.steps[i]
		if seen == len(vs) || r.stepOf(vs, seen, next) != i {
			out = append(out, filledVisit(step.node, step.Step))
			continue
		}
		out, seen, next = append(out, vs[seen]), seen+1, i+1
		complete(&out[len(out)-1].hop, &model.Hop{Step: step.Step})
	}
	return out
}

// refine takes the TTLs of a packet that was seen at every step.
func (r *route) refine(vs []visit) {
	for i := range vs {
		step := &r.steps[i]
		if vs[i].filled() {
			continue
		}
		step.span = max(step.span, vs[i].high-vs[i].low)
		if i > 0 && !vs[i-1].filled() {
			step.gap = min(step.gap, gap(&vs[i-1], &vs[i]))
		}
	}
}

// routeOf returns the route that is exactly these visits.
func (n *network) routeOf(vs []visit, partial bool, now model.Time) *route {
	id := model.PathSeed(partial)
	for i := range vs {
		id = model.PathStep(id, vs[i].node.id, vs[i].hop.In, vs[i].hop.Out)
	}
	if r := n.routes[id]; r != nil && len(r.steps) == len(vs) && r.reach(vs) == len(vs) {
		r.refine(vs)
		return r
	}
	if n.routeSteps += len(vs); n.routeSteps > maxRouteSteps {
		n.unlearned++
		return nil
	}
	r := &route{steps: make([]routeStep, len(vs)), partial: partial}
	for i := range vs {
		v, step := &vs[i], &r.steps[i]
		*step = routeStep{Step: v.hop.Step, node: v.node, span: v.high - v.low}
		r.revisits = r.revisits || r.index(v.node) < i
		if i > 0 {
			step.gap = gap(&vs[i-1], v)
		}
		if rest := len(vs) - 1 - i; rest > 0 && !partial {
			step.site = n.site(v.node, v.hop.Out, vs[i+1].node, rest, now)
		}
	}
	n.routes[id] = r
	return r
}
