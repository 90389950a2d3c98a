// Package analysis turns rows into verdicts on objectives, and into incidents.
// It knows no wire format, and runs the same on a file and on live traffic.
package analysis

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/diagnose"
	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// Options are an Analyzer's settings. Each may be left out.
type Options struct {
	Objectives []model.Objective
	Names      model.Names
	// FirstID is the number of the first incident.
	FirstID uint64
	// OnIncident is called when an incident opens, changes or closes.
	OnIncident func(model.Incident)
	// OnWindow is called when a window is judged, or judged again.
	OnWindow func(model.Window)
}

// Analyzer judges objectives and diagnoses what breaks. It is for one goroutine.
type Analyzer struct {
	history   *history.Memory
	evaluator *slo.Evaluator
	diagnoser *diagnose.Diagnoser

	objectives []model.Objective
	// sendersLimit is set once a sender has counted packets as late by a
	// limit of its own, which is then an objective too.
	sendersLimit bool
}

// New returns an Analyzer.
func New(o Options) *Analyzer {
	if o.OnIncident == nil {
		o.OnIncident = func(model.Incident) {}
	}
	a := &Analyzer{history: history.New()}
	a.diagnoser = diagnose.New(a.history, o.FirstID, o.OnIncident)
	a.evaluator = slo.New(nil, a.diagnoser.Breach, o.OnWindow)
	a.Reconfigure(o.Objectives, o.Names)
	return a
}

// Reconfigure changes the objectives and names. What has been learned stays.
func (a *Analyzer) Reconfigure(objectives []model.Objective, names model.Names) {
	if names == nil {
		names = model.Unnamed{}
	}
	var longest time.Duration
	for i := range objectives {
		longest = max(longest, objectives[i].Window)
	}
	a.objectives = objectives
	a.setObjectives()
	a.diagnoser.Reconfigure(names, longest)
}

func (a *Analyzer) setObjectives() {
	objectives := a.objectives
	if a.sendersLimit {
		objectives = append(slices.Clip(objectives), model.Objective{Name: "data-plane-delay", Latency: []model.LatencyTarget{{Quantile: 1}}})
	}
	a.evaluator.Reconfigure(objectives)
}

// Add takes a batch. It keeps none of the batch's memory.
func (a *Analyzer) Add(b *model.Batch) {
	for i := 0; i < len(b.Flows) && !a.sendersLimit; i++ {
		if t := b.Flows[i].Tallies; len(t) > 0 && t[0].Limit == 0 && t[0].Late > 0 {
			a.sendersLimit = true
			a.setObjectives()
		}
	}
	a.history.Add(b)
	a.diagnoser.Add(b)
	a.evaluator.Add(b)
}

// Advance moves event time on: windows are judged, and incidents open and close.
func (a *Analyzer) Advance(now model.Time) {
	a.evaluator.Advance(now)
	a.diagnoser.Advance(now)
	a.history.Sweep(now)
}

// Close judges what is left and closes every incident. The Analyzer can then
// go on from any time, as it must when the clock has stepped back.
func (a *Analyzer) Close() {
	a.evaluator.Flush()
	a.history = history.New()
	a.diagnoser.Flush(a.history)
}

// Current returns each objective's state at present.
func (a *Analyzer) Current() []model.Standing { return a.evaluator.Current() }

// Overall returns each objective's state over everything so far.
func (a *Analyzer) Overall() []model.Standing { return a.evaluator.Overall() }

// Shed returns how many records the analysis left out because a table was full.
func (a *Analyzer) Shed() uint64 { return a.history.Shed() + a.diagnoser.Shed() }
