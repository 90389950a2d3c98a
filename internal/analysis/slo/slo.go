// Package slo judges objectives, window by window, from flow rows.
package slo

import (
	"reflect"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// Lag is how long after its end a window is first judged. It covers the
	// wait for a packet's last postcard and for a node's next summary.
	Lag = 1200 * time.Millisecond
	// Horizon is how long a judged window is kept for rows that come late.
	Horizon = 30 * time.Second
	// WorthSaying is the share of packets with no delay that a verdict mentions.
	WorthSaying = 0.02
)

// Victim is a flow on one path that suffered in one window.
type Victim struct {
	// Span covers the rows in which it suffered. So do the other fields.
	model.Span
	Flow        model.Flow
	Path        *model.Path
	Late, Lost  uint64
	Hops        []model.HopStats
	Delay       model.HopStats // of the whole path
	DelayKind   model.DelayKind
	Sampling    model.Sampling
	lateByLimit []uint64
}

// Breach is one target broken in one window.
type Breach struct {
	SLO    string
	Kind   model.TargetKind
	Target string
	Window model.Span
	// Worst is the value in words. Of two breaches of one target, the one with
	// the greater Severity is the worse.
	Worst    string
	Severity float64
	// Limit is set for latency.
	Limit time.Duration
	// Untimed is the share of the window's packets whose delay was not measured.
	Untimed float64
	// Allowed is how many late or lost packets the window could have borne.
	Allowed uint64
	// Edge marks a window that held, but has the first or last victims of the
	// breach next to it.
	Edge bool
	// Victims are those not given before: a window that is judged again gives
	// only what is new.
	Victims []Victim
}

// Evaluator judges a set of objectives. It is for one goroutine.
type Evaluator struct {
	objectives []*objective
	onBreach   func(*Breach)
	onWindow   func(model.Window)
	// input covers every row, matched or not.
	input model.Span
	now   model.Time
}

// New returns an Evaluator. onWindow may be nil.
func New(objectives []model.Objective, onBreach func(*Breach), onWindow func(model.Window)) *Evaluator {
	e := &Evaluator{onBreach: onBreach, onWindow: onWindow}
	e.Reconfigure(objectives)
	return e
}

// Reconfigure changes the objectives. Those that are unchanged keep their past.
func (e *Evaluator) Reconfigure(objectives []model.Objective) {
	old := e.objectives
	e.objectives = nil
	for _, spec := range objectives {
		if spec.Window <= 0 {
			spec.Window = time.Second
		}
		if i := slices.IndexFunc(old, func(o *objective) bool { return reflect.DeepEqual(o.Objective, spec) }); i >= 0 {
			e.objectives = append(e.objectives, old[i])
		} else {
			e.objectives = append(e.objectives, newObjective(spec))
		}
	}
}

// Add counts a batch's rows into their windows.
func (e *Evaluator) Add(b *model.Batch) {
	for i := range b.Events {
		ev := &b.Events[i]
		suspected := ev.Kind == model.SuspectedDropEvent
		if ev.Flow.Kind == model.NoFlow || !suspected && (ev.Kind != model.DropEvent || ev.Inferred) {
			continue
		}
		for _, o := range e.objectives {
			switch {
			case o.Loss == nil || !o.Match.Matches(&ev.Flow):
			case suspected:
				o.window(ev.Middle()).suspected += ev.Count
			default:
				o.window(ev.Middle()).reported += ev.Count
			}
		}
	}
	for i := range b.Flows {
		row := &b.Flows[i]
		e.input = e.input.Union(row.Span)
		for _, o := range e.objectives {
			if o.Match.Matches(&row.Flow) {
				o.add(row)
			}
		}
	}
}

// Advance judges the windows that have ended at least Lag ago.
func (e *Evaluator) Advance(now model.Time) {
	e.now = max(e.now, now)
	for _, o := range e.objectives {
		for i, w := range o.windows {
			if w.End.Add(Lag) > e.now {
				break
			}
			if w.changed {
				e.judge(o, i)
			}
		}
		o.retire(e.now.Add(-Horizon))
	}
}

// Flush judges every window, ended or not, and starts the clock anew.
func (e *Evaluator) Flush() {
	for _, o := range e.objectives {
		for i, w := range o.windows {
			if w.changed {
				e.judge(o, i)
			}
		}
		o.retire(1<<63 - 1)
	}
	e.now = 0
}
