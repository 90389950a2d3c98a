package rollup

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

// route is a path in use, shared by all the flows on it.
type route struct {
	path *model.Path
	seen model.Time
	// ports caches where the path's port rows are in the batch being built.
	ports     []int32
	portsFor  model.Span
	portsIn   uint64
	showsLoss bool
	forgotten bool
}

type pathTable struct {
	routes       map[uint64]*route
	unknown      *route // for paths past the limit
	reportsDrops func(model.Node) bool
}

func newPathTable() pathTable {
	return pathTable{routes: map[uint64]*route{}, unknown: &route{path: model.NewPath(nil, true)}}
}

func (t *pathTable) reconfigure(reportsDrops func(model.Node) bool) {
	t.reportsDrops = reportsDrops
	for _, via := range t.routes {
		via.showsLoss = t.showsLoss(via.path)
	}
}

func (t *pathTable) showsLoss(p *model.Path) bool {
	return t.reportsDrops != nil && len(p.Steps) > 0 && !p.Partial &&
		!slices.ContainsFunc(p.Steps, func(s model.Step) bool { return !t.reportsDrops(s.Node) })
}

func (t *pathTable) forget(before model.Time) {
	for id, via := range t.routes {
		if via.seen < before {
			via.forgotten = true
			delete(t.routes, id)
		}
	}
}

func (r *Rollup) routeOf(p *model.Path, now model.Time) *route {
	via := r.paths.routes[p.ID]
	if via == nil {
		if room.Full(len(r.paths.routes), r.options.MaxPaths) {
			r.stats.FoldedPaths++
			return r.paths.unknown
		}
		via = &route{path: p, showsLoss: r.paths.showsLoss(p)}
		r.paths.routes[p.ID] = via
	}
	via.seen = max(via.seen, now)
	return via
}

func (r *Rollup) routeOfJourney(id uint64, j *model.Journey, partial bool) *route {
	if via := r.paths.routes[id]; via != nil {
		return via
	}
	return r.routeOf(model.NewPath(stepsOf(j.Hops), partial), j.Time)
}

func stepsOf(hops []model.Hop) []model.Step {
	steps := make([]model.Step, len(hops))
	for i := range hops {
		steps[i] = hops[i].Step
	}
	return steps
}
