package query

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const maxVictims = 8

// Timeline is an incident with what happened around it, on one time axis.
type Timeline struct {
	Incident model.Incident `json:"incident"`
	Axis     Axis           `json:"axis"`
	// One for each objective that broke, up to 8. If none did, one for the affected flows together.
	Victims []Victim `json:"victims"`
	// The incident's place, or the first of those that tie. Absent if it has none. The filter narrows its stack.
	Port *PortSeries `json:"port,omitempty"`
	Scope
}

// Victim is traffic that suffered.
type Victim struct {
	// Empty for flows under no objective.
	SLO     string        `json:"slo"`
	Terms   Terms         `json:"terms"`
	Traffic TrafficSeries `json:"traffic"`
	// One for each latency term.
	Targets []TargetSeries `json:"targets"`
	// Absent for flows under no objective.
	Verdicts *Verdicts `json:"verdicts,omitempty"`
}

// TargetSeries is a percentile over time, to draw against its limit.
type TargetSeries struct {
	LatencyTerm
	Value Series `json:"value_ns"`
	// Packets over the limit. Senders that only count late packets give this and no value.
	Late Series `json:"late"`
}

func (a *asking) timeline() *Timeline {
	in := a.incident()
	margin := min(max(in.Duration(), 3*time.Second), time.Hour)
	if !a.given("since") {
		a.span.Start = in.Start.Add(-margin)
	}
	if !a.given("until") {
		a.span.End = max(in.End, a.span.Start).Add(margin)
	}
	a.span.Start = min(a.span.Start, a.span.End)
	out := &Timeline{Incident: *in, Axis: a.axis(a.span, a.points)}

	var broken []model.Objective
	for _, o := range a.names.Objectives {
		if slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return b.SLO == o.Name }) {
			broken = append(broken, o)
		}
	}
	if len(broken) > maxVictims {
		broken = broken[:maxVictims]
		a.truncate(maxVictims, "broken objectives")
	}
	verdicts := a.verdicts(&out.Axis, broken)
	for _, o := range broken {
		victim := a.victim(&out.Axis, filter.OfMatch(o.Match), termsOf(&o))
		victim.SLO, victim.Verdicts = o.Name, verdicts[o.Name]
		out.Victims = append(out.Victims, victim)
	}
	if affected := affectedFilter(in); broken == nil && affected != nil {
		out.Victims = []Victim{a.victim(&out.Axis, affected, Terms{Filter: affected.String()})}
	}
	if places := placesOf(in); len(places) > 0 {
		out.Port = a.portSeries(&out.Axis, places[0], in)
	}
	return out
}

// affectedFilter selects the worst affected flows, or is nil if none is named.
func affectedFilter(in *model.Incident) *filter.Expr {
	var parts []*filter.Expr
	for _, f := range head(in.Affected, 20) {
		if e := labelFilter(f.FlowLabel); e != nil {
			parts = append(parts, e)
		}
	}
	return filter.Any(parts...)
}

func (a *asking) victim(x *Axis, flows *filter.Expr, terms Terms) Victim {
	v, c := Victim{Terms: terms}, newCourse(x)
	for _, term := range terms.Latency {
		v.Targets = append(v.Targets, TargetSeries{LatencyTerm: term, Late: x.blanks()})
	}
	scan(a, a.store.Flows, store.Scan{Span: x.Span(), Filter: flows, Hints: store.Hints{Skip: store.Hops, Step: x.Step}}, func(r *model.FlowRow) {
		c.add(r)
		for _, t := range v.Targets {
			if late, timed := r.Late(t.Limit); timed > 0 {
				x.spread(r.Span, func(i int, share float64) { t.Late.add(i, float64(late)*share) })
			}
		}
	})
	for i := range v.Targets {
		v.Targets[i].Value = c.quantile(v.Targets[i].Quantile)
	}
	v.Traffic = c.series()
	return v
}
