package query

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// SLOs is the objectives over time.
type SLOs struct {
	Axis Axis  `json:"axis"`
	SLOs []SLO `json:"slos"`
	Scope
}

// SLO is one objective's standing over the range, its terms and its history.
type SLO struct {
	model.Standing
	Terms   Terms    `json:"terms"`
	History Verdicts `json:"history"`
}

// Terms is what an objective promises.
type Terms struct {
	// Selects the objective's flows. Empty if it covers all traffic.
	Filter  string        `json:"filter"`
	Window  time.Duration `json:"window_ns"`
	Latency []LatencyTerm `json:"latency"`
	// The greatest share lost, from 0 to 1.
	Loss *float64 `json:"loss,omitempty"`
	// The least rate.
	Bps float64 `json:"bps,omitempty"`
}

// LatencyTerm bounds one percentile.
type LatencyTerm struct {
	// Such as "p95" or "max".
	Statistic string        `json:"statistic"`
	Quantile  float64       `json:"quantile"`
	Limit     time.Duration `json:"limit_ns"`
}

// Verdicts is an objective's windows along the axis. Counts are summed, and
// each delay is that of the worst window in the step.
type Verdicts struct {
	// Broken if a window in the step broke, met if met windows cover half of it, and otherwise unknown.
	States  []model.State `json:"states"`
	Packets Series        `json:"packets"`
	Late    Series        `json:"late"`
	Lost    Series        `json:"lost"`
	Bps     Series        `json:"bps"`
	P50     Series        `json:"p50_ns"`
	P95     Series        `json:"p95_ns"`
	P99     Series        `json:"p99_ns"`
	Max     Series        `json:"max_ns"`

	met Series // nanoseconds
}

func termsOf(o *model.Objective) Terms {
	terms := Terms{Filter: filter.OfMatch(o.Match).String(), Window: o.Window, Bps: o.Bandwidth}
	for _, t := range o.Latency {
		terms.Latency = append(terms.Latency, LatencyTerm{Statistic: t.Statistic(), Quantile: t.Quantile, Limit: t.Limit})
	}
	if o.Loss != nil {
		terms.Loss = &o.Loss.Share
	}
	return terms
}

func (a *asking) slos() *SLOs {
	out := &SLOs{Axis: a.axis(a.span, a.points)}
	objectives := a.objectives()
	standings := a.standings(a.findIncidents(a.whole()))
	histories := a.verdicts(&out.Axis, objectives)
	for _, o := range objectives {
		slo := SLO{Standing: model.Standing{Name: o.Name, State: model.Unknown}, Terms: termsOf(&o), History: *histories[o.Name]}
		if i := slices.IndexFunc(standings, func(s model.Standing) bool { return s.Name == o.Name }); i >= 0 {
			slo.Standing = standings[i]
		}
		out.SLOs = append(out.SLOs, slo)
	}
	return out
}

func (a *asking) verdicts(x *Axis, objectives []model.Objective) map[string]*Verdicts {
	all := map[string]*Verdicts{}
	for _, o := range objectives {
		all[o.Name] = &Verdicts{States: slices.Repeat([]model.State{model.Unknown}, x.Points), met: x.zeros(), Packets: x.blanks(),
			Late: x.blanks(), Lost: x.blanks(), Bps: x.blanks(), P50: x.blanks(), P95: x.blanks(), P99: x.blanks(), Max: x.blanks()}
	}
	scan(a, a.store.Windows, store.Scan{Span: x.Span()}, func(w *model.Window) {
		if v := all[w.SLO]; v != nil {
			x.spread(w.Span, func(i int, share float64) { v.add(w, i, share) })
		}
	})
	for _, v := range all {
		x.toRates(v.Bps)
		for i, met := range v.met {
			if v.States[i] != model.Broken && met > 0 && 2*met >= float64(x.Point(i).Overlap(x.observed)) {
				v.States[i] = model.Met
			}
		}
	}
	return all
}

func (v *Verdicts) add(w *model.Window, i int, share float64) {
	switch w.State {
	case model.Broken:
		v.States[i] = model.Broken
	case model.Met:
		v.met[i] += float64(w.Duration()) * share
	}
	if w.Packets+w.Lost == 0 {
		return
	}
	v.Packets.add(i, float64(w.Packets)*share)
	v.Late.add(i, float64(w.Late)*share)
	v.Lost.add(i, float64(w.Lost)*share)
	if w.HasRate() {
		v.Bps.add(i, w.Bps/8*w.Duration().Seconds()*share)
	}
	if w.Max > 0 {
		v.P50.raise(i, float64(w.P50))
		v.P95.raise(i, float64(w.P95))
		v.P99.raise(i, float64(w.P99))
		v.Max.raise(i, float64(w.Max))
	}
}
