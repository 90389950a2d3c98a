package query

import (
	"cmp"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// maxFlowPaths is how many paths are counted for one listed flow.
const maxFlowPaths = 64

// Flows is the flows that match.
type Flows struct {
	Assessment Assessment `json:"assessment"`
	// All the flows that match, on all pages.
	Total Traffic `json:"total"`
	Flows []Flow  `json:"flows"`
	Page  Page    `json:"page"`
	Scope
}

// Flow is one flow over the range.
type Flow struct {
	Flow FlowRef `json:"flow"`
	Traffic
	// How many whole paths it took, counted up to 64.
	Paths int `json:"paths"`
	// The path that carried most of it.
	Path []model.PlaceLabel `json:"path"`
}

type flowTally struct {
	flow model.Flow
	tally
	paths pathCounts
	order float64
}

type pathCount struct {
	path    *model.Path
	packets uint64
}

type pathCounts []pathCount

func (c *pathCounts) add(r *model.FlowRow) {
	for i := range *c {
		if (*c)[i].path.ID == r.Path.ID {
			(*c)[i].packets += r.Packets + r.Lost
			return
		}
	}
	if len(*c) < maxFlowPaths {
		*c = append(*c, pathCount{r.Path, r.Packets + r.Lost})
	}
}

// usual returns the busiest path, a whole one if there is any, or nil.
func (c pathCounts) usual() *model.Path {
	if len(c) == 0 {
		return nil
	}
	whole := func(p pathCount) int { return map[bool]int{false: 1}[p.path.Partial] }
	return slices.MaxFunc(c, func(p, q pathCount) int {
		return cmp.Or(cmp.Compare(whole(p), whole(q)), cmp.Compare(p.packets, q.packets), cmp.Compare(p.path.ID, q.path.ID))
	}).path
}

func (c pathCounts) whole() (n int) {
	for _, p := range c {
		if !p.path.Partial {
			n++
		}
	}
	return n
}

func (a *asking) flows() *Flows {
	key := func(f model.Flow) model.Flow { return f }
	switch a.params.Get("by") {
	case "service":
		key = model.Flow.Service
	case "hosts":
		key = model.Flow.Hosts
	}
	found, inquiry := groups[model.Flow, flowTally]{}, a.newInquiry()
	scan(a, a.store.Flows, a.selection(), func(r *model.FlowRow) {
		inquiry.add(r)
		if f := found.at(a, key(r.Flow), "flows"); f != nil {
			f.flow = key(r.Flow)
			f.add(r)
			f.paths.add(r)
		}
	})
	a.warnIfWider(inquiry.total.span, a.span)

	order := map[string]func(*flowTally) float64{
		"bytes":   func(f *flowTally) float64 { return float64(f.bytes) },
		"packets": func(f *flowTally) float64 { return float64(f.packets) },
		"loss":    func(f *flowTally) float64 { return float64(f.lost) },
		"delay":   func(f *flowTally) float64 { return float64(f.delay.Quantile(0.99)) },
	}[cmp.Or(a.params.Get("sort"), "bytes")]
	sorted := make([]*flowTally, 0, len(found))
	for _, f := range found {
		f.order, sorted = order(f), append(sorted, f)
	}
	slices.SortFunc(sorted, func(f, g *flowTally) int {
		if f.order != g.order {
			return cmp.Compare(g.order, f.order)
		}
		return cmp.Or(cmp.Compare(g.packets, f.packets), f.flow.Compare(g.flow))
	})
	out := &Flows{Assessment: inquiry.conclude(sorted), Total: inquiry.total.traffic()}
	sorted, out.Page = paged(a, sorted, len(sorted))
	for _, f := range sorted {
		out.Flows = append(out.Flows, Flow{Flow: a.ref(f.flow), Traffic: f.traffic(), Paths: f.paths.whole(), Path: a.route(f.paths.usual())})
	}
	return out
}
