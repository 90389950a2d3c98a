package query

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// Incidents is the objectives and the incidents.
type Incidents struct {
	// Only when a capture was read.
	Input *model.Input `json:"input,omitempty"`
	// With no range, the standings at present or over the whole capture. Otherwise over the range.
	SLOs      []model.Standing `json:"slos"`
	Incidents []model.Incident `json:"incidents"`
	Page      Page             `json:"page"`
	Scope
}

func (a *asking) incidents() *Incidents {
	all := a.findIncidents(a.whole())
	out := &Incidents{Input: a.state.Input, SLOs: slices.Clone(a.state.SLOs)}
	if a.given("since") || a.given("until") {
		out.SLOs = a.standings(all)
	}
	breaks := func(in model.Incident) bool {
		return slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return b.SLO == a.params.Get("slo") })
	}
	if a.given("slo") && !slices.ContainsFunc(all, breaks) {
		a.objectives() // reports a name that nothing knows
	}
	all = slices.DeleteFunc(all, func(in model.Incident) bool {
		return !a.admits("cause", string(in.Cause)) || !a.admits("open", strconv.FormatBool(in.Open)) ||
			a.given("slo") && !breaks(in) || !a.involves(&in)
	})
	if a.params.Get("order") == "newest" {
		slices.Reverse(all)
	}
	out.Incidents, out.Page = paged(a, all, len(all))
	return out
}

// findIncidents returns the incidents of a range, oldest first. Past the
// limit it keeps the newest.
func (a *asking) findIncidents(q store.Scan) []model.Incident {
	const most = 20 * MaxLimit
	newest := firsts[model.Incident]{n: most, compare: func(x, y *model.Incident) int {
		return cmp.Or(cmp.Compare(y.Start, x.Start), cmp.Compare(len(y.ID), len(x.ID)), cmp.Compare(y.ID, x.ID))
	}}
	scan(a, a.store.Incidents, q, func(in *model.Incident) {
		newest.offer(in, func(in *model.Incident) model.Incident { return *in })
	})
	if newest.total > most {
		a.truncate(most, "incidents")
	}
	var found []model.Incident
	for _, in := range slices.Backward(newest.sorted()) {
		found = append(found, *in)
	}
	return found
}

// placesOf returns an incident's place and those that tie with it.
func placesOf(in *model.Incident) []model.Place {
	var places []model.Place
	for _, label := range append([]model.PlaceLabel{in.At.PlaceLabel}, in.At.Candidates...) {
		if place, err := label.Place(); err == nil && place.Node.Known() && !slices.Contains(places, place) {
			places = append(places, place)
		}
	}
	return places
}

// involves reports whether an incident is at the place asked for, and names a
// flow that the filter selects.
func (a *asking) involves(in *model.Incident) bool {
	places := placesOf(in)
	if a.place.Node.Known() && !slices.ContainsFunc(places, a.place.Meets) {
		return false
	}
	if a.filter == nil {
		return true
	}
	var steps []model.Step
	cross := func(id string) {
		if node, err := model.ParseNode(id); err == nil && node.Known() && !slices.Contains(steps, model.Step{Node: node}) {
			steps = append(steps, model.Step{Node: node})
		}
	}
	for _, hop := range in.Path {
		cross(hop.NodeID)
	}
	for _, place := range places {
		cross(place.Node.String())
		cross(place.Next.String())
	}
	labels := slices.Clone(in.Bystanders)
	for _, f := range in.Affected {
		labels = append(labels, f.FlowLabel)
	}
	for _, f := range slices.Concat(in.Culprits, in.Largest) {
		labels = append(labels, f.FlowLabel)
	}
	if len(labels) == 0 {
		labels = []model.FlowLabel{{}}
	}
	return slices.ContainsFunc(labels, func(l model.FlowLabel) bool {
		f, _ := flowOf(l)
		return a.filter.Match(&f, steps)
	})
}

func (a *asking) incident() *model.Incident {
	in, err := a.store.Incident(a.ctx, a.params.Get("id"))
	if errors.Is(err, store.ErrNotFound) {
		err = fmt.Errorf("incident %q was %w; the incidents command lists those there are", a.params.Get("id"), err)
	}
	a.fail(err)
	return &in
}
