package cluster

import (
	"fmt"
	"slices"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// maxGaps bounds the gaps that are remembered. The windows in older ones stay unknown.
const maxGaps = 1024

const endedInGap = "It ends as coverage does, so it may have lasted longer."

// reason is why a gap is one. Its values are stored.
type reason string

const (
	missing   reason = "missing"
	unsettled reason = "unsettled"
	skipped   reason = "skipped"
)

// gap is a time that was judged without part of the telemetry.
type gap struct {
	model.Span
	Collector string `json:"collector,omitempty"`
	Why       reason `json:"why"`
}

// cause is a clause.
func (g *gap) cause() string {
	switch g.Why {
	case missing:
		return fmt.Sprintf("the collector %s was missing", model.Printable(g.Collector))
	case unsettled:
		return fmt.Sprintf("the collector %s was changing its share of the flows, or was cut off from its reshuffler", model.Printable(g.Collector))
	}
	return "no analyzer was running"
}

func (g *gap) String() string {
	return fmt.Sprintf("Coverage is incomplete from %s: %s.", model.FormatSpan(g.Span), g.cause())
}

func (r *roster) addGap(name string, why reason, span model.Span) {
	for _, g := range slices.Backward(r.gaps) {
		if g.Collector == name && g.Why == why && g.Near(span, 0) {
			g.Span = g.Union(span)
			return
		}
	}
	if len(r.gaps) >= maxGaps {
		oldest := slices.MinFunc(r.gaps, func(a, b *gap) int { return int(min(max(a.End-b.End, -1), 1)) })
		r.gaps = slices.DeleteFunc(r.gaps, func(g *gap) bool { return g == oldest })
	}
	r.gaps = append(r.gaps, &gap{span, name, why})
}

// gapIn returns a gap that overlaps a span, or nil. A missing collector is the better explanation.
func (r *roster) gapIn(span model.Span) (found *gap) {
	for _, g := range r.gaps {
		if g.Overlap(span) > 0 && (found == nil || found.Why != missing || g.Why == missing) {
			found = g
		}
	}
	return found
}

func (r *roster) wasMissing(name string, tick model.Time) bool {
	return slices.ContainsFunc(r.gaps, func(g *gap) bool {
		return g.Collector == name && g.Why == missing && g.Start.Add(slo.Lag) <= tick && tick < g.End
	})
}

// qualify keeps an incident from being sure of itself over missing rows.
func (r *roster) qualify(in model.Incident) model.Incident {
	during, before := r.gapIn(in.Span), r.gapIn(model.Span{Start: in.Start.Add(-history.Retention), End: in.Start})
	if !in.Open && r.gapIn(model.Span{Start: in.End, End: in.End.Add(slo.Lag)}) != nil {
		in.Evidence = append(slices.Clip(in.Evidence), endedInGap)
	}
	switch {
	case during != nil:
		in.Confidence = model.Low
		in.Evidence = append(slices.Clip(in.Evidence),
			"During it "+during.cause()+", so the objectives were judged on part of their traffic, and victims and culprits may be left out.")
	case before != nil && len(in.Culprits) > 0 && before.Duration() > history.Retention/8:
		if in.Confidence == model.High {
			in.Confidence = model.Medium
		}
		in.Evidence = append(slices.Clip(in.Evidence), "Shortly before it "+before.cause()+", so a flow's usual rate may be too low.")
	}
	return in
}
