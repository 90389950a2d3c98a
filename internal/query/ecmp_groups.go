package query

import (
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// ecmpSteps is how many parts a range is cut into, so that an average does not hide a spell of imbalance.
const ecmpSteps = 30

// load is what one link took in each step. Samples are the packets that were really seen.
type load [ecmpSteps]struct{ bytes, samples float64 }

func (l *load) add(more *load) {
	for i := 0; more != nil && i < ecmpSteps; i++ {
		l[i].bytes += more[i].bytes
		l[i].samples += more[i].samples
	}
}

// ecmpGroup is links of one node that lead equally far to the same exits.
type ecmpGroup struct {
	links []model.Place
	exits []model.Node
	loads []load // one for each link
}

// spread is how nodes shared their traffic out. An exit is the node at which a path ends.
type spread struct {
	span model.Span
	step time.Duration
	// loads is by link, exit and how many hops were left.
	loads groups[wayOut, load]
	// strays is, by link, the packets whose path breaks off after it. Left out, a black hole would look like an idle link.
	strays groups[model.Place, load]
	// distance is the fewest hops seen from a node to an exit.
	distance groups[[2]model.Node, int]
	// neighbours has, for each node, a link to each node next to it, whichever way traffic went.
	neighbours groups[model.Node, map[model.Node]model.Place]
}

type wayOut struct {
	link model.Place
	exit model.Node
	left int
}

// wayOf returns how a path leaves its ith node, if it is whole and goes on from there.
func wayOf(path *model.Path, i int) (wayOut, bool) {
	last := len(path.Steps) - 1
	if i < 0 || path.Steps[i].Node == path.Steps[last].Node || path.Partial || !path.Resolved() {
		return wayOut{}, false
	}
	return wayOut{path.Place(i), path.Steps[last].Node, last - i}, true
}

// asksAbout reports whether the question covers a node's links.
func (a *asking) asksAbout(node model.Node) bool {
	return !a.place.Node.Known() || node == a.place.Node
}

func (a *asking) findSpread() *spread {
	span := a.observed(a.span)
	s := &spread{span: span, step: max(time.Second, (span.Duration()/ecmpSteps).Truncate(time.Second)+time.Second),
		loads: groups[wayOut, load]{}, strays: groups[model.Place, load]{},
		distance: groups[[2]model.Node, int]{}, neighbours: groups[model.Node, map[model.Node]model.Place]{}}
	q, learnt := a.selection(), map[uint64]bool{}
	q.Place, q.Skip = model.Place{}, store.Delays|store.Hops // other nodes' traffic shows the links that stand idle
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if r.Path.Partial || !r.Path.Resolved() {
			for i, step := range r.Path.Steps {
				if a.asksAbout(step.Node) && r.Path.Index(model.Place{Node: step.Node, Port: model.NoPort}) == i {
					s.add(a, s.strays.at(a, r.Path.Place(i).Key(), "links"), r)
				}
			}
			return
		}
		if !learnt[r.Path.ID] {
			if s.learn(a, r.Path); len(learnt) < MaxGroups {
				learnt[r.Path.ID] = true
			}
		}
		for i, step := range r.Path.Steps {
			if way, ok := wayOf(r.Path, i); ok && a.asksAbout(step.Node) {
				s.add(a, s.loads.at(a, way, "ways out of a node"), r)
			}
		}
	})
	return s
}

// add counts what was offered, since packets lost further on were shared out too.
func (s *spread) add(a *asking, l *load, r *model.FlowRow) {
	samples := float64(r.Packets + r.Lost)
	if r.Sampling == model.Sampled {
		samples /= float64(max(a.names.Mirrors.Sample, 1))
	}
	for i := max(int(r.Start.Sub(s.span.Start)/s.step), 0); l != nil && i < ecmpSteps && s.steps(i, i).Start < r.End; i++ {
		part := partIn(r.Span, s.steps(i, i+1))
		l[i].bytes += part * float64(r.Bytes+r.LostBytes)
		l[i].samples += part * samples
	}
}

func partIn(row, span model.Span) float64 {
	return float64(row.Overlap(span)) / float64(max(row.Duration(), 1))
}

// steps returns the span from the start of one step to the start of another.
func (s *spread) steps(from, to int) model.Span {
	at := func(i int) model.Time { return min(s.span.Start.Add(time.Duration(i)*s.step), s.span.End) }
	return model.Span{Start: at(from), End: at(to)}
}

func (s *spread) learn(a *asking, path *model.Path) {
	last := len(path.Steps) - 1
	for i, step := range path.Steps[:last] {
		if d := s.distance.at(a, [2]model.Node{step.Node, path.Steps[last].Node}, "pairs of nodes"); d != nil && (*d == 0 || last-i < *d) {
			*d = last - i
		}
		next := path.Steps[i+1]
		if links := s.linksOf(a, step.Node); links != nil {
			links[next.Node] = path.Place(i)
		}
		if links := s.linksOf(a, next.Node); links != nil && !links[step.Node].Node.Known() {
			links[step.Node] = model.Place{Node: next.Node, Port: next.In, Next: step.Node}
		}
	}
}

// linksOf returns a node's neighbours, or nil if it is not asked about or has no room for more.
func (s *spread) linksOf(a *asking, node model.Node) map[model.Node]model.Place {
	const mostNeighbours = 1024
	if !a.asksAbout(node) {
		return nil
	}
	links := s.neighbours.at(a, node, "nodes")
	if links == nil || len(*links) >= mostNeighbours {
		return nil
	}
	if *links == nil {
		*links = map[model.Node]model.Place{}
	}
	return *links
}

// groups returns the sets of two links or more of one node over which traffic for an exit could go.
func (s *spread) groups() (all []*ecmpGroup) {
	ways := map[model.Node][]wayOut{}
	for way := range s.loads {
		ways[way.link.Node] = append(ways[way.link.Node], way)
	}
	for _, node := range slices.SortedFunc(maps.Keys(ways), model.Node.Compare) {
		all = append(all, s.groupsOf(node, ways[node])...)
	}
	return all
}

func (s *spread) groupsOf(node model.Node, ways []wayOut) []*ecmpGroup {
	members := map[model.Node][]model.Place{}
	for _, way := range ways {
		if way.left == valueOf(s.distance[[2]model.Node{node, way.exit}]) {
			members[way.exit] = append(members[way.exit], way.link)
		}
	}
	for exit, links := range members {
		left := valueOf(s.distance[[2]model.Node{node, exit}])
		for next, link := range valueOf(s.neighbours[node]) {
			used := slices.ContainsFunc(links, func(l model.Place) bool { return l.Next == next })
			if !used && left > 1 && valueOf(s.distance[[2]model.Node{next, exit}]) == left-1 {
				links = append(links, link)
			}
		}
		slices.SortFunc(links, model.Place.Compare)
		members[exit] = links
	}
	// The widest first, so that an exit whose few flows missed a link joins its group.
	exits := slices.SortedFunc(maps.Keys(members), model.Node.Compare)
	slices.SortStableFunc(exits, func(e, f model.Node) int { return len(members[f]) - len(members[e]) })
	var all []*ecmpGroup
	for _, exit := range exits {
		links := members[exit]
		if len(links) < 2 {
			break
		}
		i := slices.IndexFunc(all, func(g *ecmpGroup) bool {
			return !slices.ContainsFunc(links, func(l model.Place) bool { return !slices.Contains(g.links, l) })
		})
		if i < 0 {
			i, all = len(all), append(all, &ecmpGroup{links: links, loads: make([]load, len(links))})
		}
		g := all[i]
		g.exits = append(g.exits, exit)
		for k, link := range g.links {
			g.loads[k].add(s.loads[wayOut{link, exit, valueOf(s.distance[[2]model.Node{node, exit}])}])
			g.loads[k].add(s.strays[link.Key()])
			delete(s.strays, link.Key()) // their exit is not known, so the widest group takes them
		}
	}
	return all
}
