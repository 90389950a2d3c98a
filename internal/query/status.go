package query

import (
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/units"
)

// Status is the overview.
type Status struct {
	// Broken if the range has an incident or a broken objective, else unknown if one could not be judged or there is no telemetry, else met.
	State model.State `json:"state"`
	// The present, or the end of the capture.
	Now   model.Time   `json:"now"`
	Input *model.Input `json:"input,omitempty"`
	// Each objective over the range.
	SLOs []model.Standing `json:"slos"`
	// Each objective at present. Empty for a capture.
	Current []model.Standing `json:"current"`
	// The newest 100 incidents of the range, oldest first. The filter selects among these alone.
	Incidents []model.Incident `json:"incidents"`
	Telemetry Health           `json:"telemetry"`
	History   History          `json:"history"`
	Scope
}

// Health sums up what the doctor would say.
type Health struct {
	Senders int `json:"senders"`
	Silent  int `json:"silent"`
	// The first few problems, and how many there are.
	Problems     []string `json:"problems"`
	ProblemCount int      `json:"problem_count"`
}

// History says how far back questions can reach.
type History struct {
	// Absent if nothing has been recorded.
	Span  *model.Span `json:"span,omitempty"`
	Bytes uint64      `json:"bytes"`
	// 0 if there is no limit.
	MaxBytes uint64 `json:"max_bytes"`
}

func (a *asking) history() History {
	h := History{Bytes: a.info.Bytes, MaxBytes: a.info.MaxBytes}
	if a.info.Span != (model.Span{}) {
		h.Span = &a.info.Span
	}
	return h
}

func (a *asking) status() *Status {
	found := a.findIncidents(a.whole())
	out := &Status{State: model.Met, Now: a.now(), Input: a.state.Input, SLOs: a.standings(found),
		History: a.history(), Telemetry: a.examine(nil).health()}
	if a.state.Live {
		out.Current = slices.Clone(a.state.SLOs)
	}
	if out.Incidents = slices.DeleteFunc(found, func(in model.Incident) bool { return !a.involves(&in) }); len(out.Incidents) > DefaultLimit {
		out.Incidents = out.Incidents[len(out.Incidents)-DefaultLimit:]
		a.truncate(DefaultLimit, "incidents")
	}
	if a.span.Overlap(a.info.Span) == 0 || a.doubt() != "" || out.Telemetry.Senders > 0 && out.Telemetry.Silent == out.Telemetry.Senders && a.state.Live {
		out.State = model.Unknown
	}
	for _, s := range out.SLOs {
		if s.State != model.Met && out.State != model.Broken {
			out.State = s.State
		}
	}
	if len(out.Incidents) > 0 {
		out.State = model.Broken
	}
	return out
}

// standings judges each objective over the range, given the range's incidents.
func (a *asking) standings(incidents []model.Incident) []model.Standing {
	if !a.state.Live && a.span.Start <= a.info.Span.Start && a.span.End >= a.info.Span.End {
		return slices.Clone(a.state.SLOs)
	}
	type record struct {
		model.Standing
		judged time.Duration
		// unjudged covers the windows that had packets and no verdict.
		unjudged model.Span
	}
	records := map[string]*record{}
	for _, s := range a.state.SLOs {
		records[s.Name] = &record{Standing: model.Standing{Name: s.Name, Measured: s.Measured}}
	}
	lackedBefore := a.lacking
	a.lacking = false
	scan(a, a.store.Windows, a.whole(), func(w *model.Window) {
		if r := records[w.SLO]; r != nil && w.State == model.Unknown && w.Packets > 0 {
			r.unjudged = r.unjudged.Union(w.Span)
		} else if r != nil && w.State != model.Unknown {
			r.Packets += w.Packets
			r.Windows++
			r.LastSeen = max(r.LastSeen, w.End)
			r.judged += w.Overlap(a.span)
			if w.State == model.Broken {
				r.BrokenWindows++
			}
		}
	})
	unreadable := a.lacking
	a.lacking = a.lacking || lackedBefore
	observed := a.observed(a.span).Duration()
	present := a.state.Live && a.span.End >= a.now()
	var out []model.Standing
	for _, now := range a.state.SLOs {
		r := records[now.Name]
		switch {
		case r.BrokenWindows > 0 || present && now.State == model.Broken:
			r.State, r.Targets = model.Broken, breachedTargets(now.Name, incidents)
		case present && now.State == model.Unknown:
			r.State, r.Reason = model.Unknown, now.Reason
			if r.LastSeen = max(r.LastSeen, now.LastSeen); now.LastSeen == 0 && r.LastSeen != 0 {
				r.Reason = "no telemetry for its flows since " + model.FormatTime(r.LastSeen) // before this collector started
			}
		case unreadable:
			r.State, r.Reason = model.Unknown, "some verdicts of the range cannot be read"
		case r.Windows == 0:
			r.State, r.Reason = model.Unknown, "no window in the range could be judged"
		case a.suspectsLoss(now.Name, r.unjudged):
			r.State, r.Reason = model.Unknown, "more of its packets went unseen than lost reports explain: too few to prove a loss, but enough to break it"
		case observed-r.judged > observed/10+5*time.Second:
			r.State, r.Reason = model.Met, fmt.Sprintf("judged for only %s of %s", model.FormatDuration(r.judged), model.FormatDuration(observed))
			// Whoever names no range asks about the present, which is met.
			if 2*r.judged < observed && (a.given("since") || a.given("until")) {
				r.State = model.Unknown
			}
		default:
			r.State = model.Met
		}
		if r.State == now.State && (present || r.State == model.Met) {
			keepTargets(&r.Standing, now)
		} else if r.State == model.Met {
			for _, t := range now.Targets {
				r.Targets = append(r.Targets, model.TargetStanding{Kind: t.Kind, Target: t.Target, State: model.Met})
			}
		}
		out = append(out, r.Standing)
	}
	return a.weighGaps(out)
}

// suspectsLoss reports whether an objective with a loss target may have lost packets in a span.
func (a *asking) suspectsLoss(slo string, span model.Span) (found bool) {
	i := slices.IndexFunc(a.names.Objectives, func(o model.Objective) bool { return o.Name == slo && o.Loss != nil })
	if i < 0 || span.Duration() == 0 {
		return false
	}
	scan(a, a.store.Events, store.Scan{Span: span}, func(e *model.Event) {
		found = found || e.Kind == model.SuspectedDropEvent && a.names.Objectives[i].Match.Matches(&e.Flow)
	})
	return found
}

// keepTargets carries over what the present standing says of each target,
// without its figures, which are for another range.
func keepTargets(s *model.Standing, now model.Standing) {
	if s.Reason == "" {
		s.Reason = now.Reason
	}
	if len(s.Targets) == 0 {
		for _, t := range now.Targets {
			t.Worst, t.Overall = "", ""
			s.Targets = append(s.Targets, t)
		}
	}
}

// breachedTargets lists the targets that incidents broke, each with its worst value.
func breachedTargets(slo string, incidents []model.Incident) []model.TargetStanding {
	var targets []model.TargetStanding
	for _, in := range incidents {
		for _, b := range in.Breaches {
			if b.SLO != slo {
				continue
			}
			if i := slices.IndexFunc(targets, func(t model.TargetStanding) bool { return t.Target == b.Target }); i >= 0 {
				targets[i].Worst = worse(targets[i].Worst, b.Worst)
			} else {
				targets = append(targets, model.TargetStanding{Kind: b.Kind, Target: b.Target, State: model.Broken, Worst: b.Worst})
			}
		}
	}
	return targets
}

// worse returns the longer delay, the larger loss or the lower rate, or nothing if the two cannot be compared.
func worse(x, y string) string {
	harm := func(text string) (float64, bool) {
		if d, err := units.ParseDuration(text); err == nil {
			return float64(d), true
		}
		if share, err := units.ParseShare(text); err == nil {
			return share, true
		}
		bps, err := units.ParseRate(text)
		return -bps, err == nil
	}
	harmX, okX := harm(x)
	harmY, okY := harm(y)
	switch {
	case !okX || !okY:
		return ""
	case harmY > harmX:
		return y
	}
	return x
}
