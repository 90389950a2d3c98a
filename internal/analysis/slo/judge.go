package slo

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

func (o *objective) read(t *target, c *counts, earlier []*window) reading {
	switch t.kind {
	case model.LatencyKind:
		return readLatency(o.Latency[t.index], t.index, c, earlier)
	case model.LossKind:
		return readLoss(o.Loss, c)
	default:
		return readBandwidth(o.Bandwidth, c, o.Window.Seconds())
	}
}

// judge gives the verdict on an objective's i-th window, or revises it.
func (e *Evaluator) judge(o *objective, i int) {
	w := o.windows[i]
	first := w.states == nil
	if first {
		w.states = make([]model.State, len(o.targets))
		o.judged++
	}
	wasBroken := slices.Contains(w.states, model.Broken)
	w.changed = false

	readings := make([]reading, len(o.targets))
	for n, t := range o.targets {
		r := o.read(t, &w.counts, o.windows[:i])
		// A breach has been announced by now, and is not taken back.
		if w.states[n] == model.Broken {
			r.state = model.Broken
		}
		readings[n] = r
		t.record(r, w, w.states[n])
		w.states[n] = r.state
	}
	if slices.Contains(w.states, model.Broken) {
		if !wasBroken {
			o.broken++
		}
		e.announce(o, w, readings, false)
		if i > 0 && o.windows[i-1].End == w.Start {
			e.announce(o, o.windows[i-1], readings, true)
		}
	} else if i > 0 && o.windows[i-1].End == w.Start {
		for n, state := range o.windows[i-1].states {
			readings[n].state = state
		}
		e.announce(o, w, readings, true)
	}
	if e.onWindow != nil {
		e.onWindow(o.verdict(w))
	}
}

func (t *target) record(r reading, w *window, before model.State) {
	if before == model.Met {
		t.met--
	}
	switch r.state {
	case model.Met:
		t.met++
		t.lastMet = max(t.lastMet, w.End)
	case model.Broken:
		if before != model.Broken {
			t.broken++
		}
		t.lastBad = max(t.lastBad, w.End)
	default:
		if before == "" && !r.thin {
			t.blind, t.whyBlind = t.blind+1, r.why
		}
		t.lastSaid = r
		if r.doubtful {
			t.lastDoubt, t.whyDoubt = max(t.lastDoubt, w.End), r.why
		}
	}
	// A broken window outranks any other, whose value may rest on few packets.
	if r.value != "" && r.state != model.Unknown && (t.worst.value == "" ||
		r.state == model.Broken && t.worst.state != model.Broken || r.state == t.worst.state && r.severity > t.worst.severity) {
		t.worst = r
	}
}

// announce hands a window's victims to the diagnosis, once for each broken target.
func (e *Evaluator) announce(o *objective, w *window, readings []reading, edge bool) {
	if !slices.ContainsFunc(readings, func(r reading) bool { return r.state == model.Broken }) {
		return
	}
	victims := o.takeVictims(w)
	for n, t := range o.targets {
		r := readings[n]
		if r.state != model.Broken {
			continue
		}
		b := Breach{SLO: o.Name, Kind: t.kind, Target: t.text, Window: w.Span, Worst: r.value, Severity: r.severity, Allowed: r.allowed, Edge: edge}
		if !edge {
			b.Untimed = w.untimed()
		}
		for _, v := range victims {
			if t.kind == model.LatencyKind {
				v.Late, v.Lost, b.Limit = v.lateByLimit[t.index], 0, o.Latency[t.index].Limit
			}
			if v.Late+v.Lost > 0 {
				b.Victims = append(b.Victims, v)
			}
		}
		if len(b.Victims) > 0 {
			e.onBreach(&b)
		}
	}
}

func (o *objective) verdict(w *window) model.Window {
	d := &w.whole
	if d.Count == 0 && w.some.Count > 0 {
		d = &w.some
	}
	v := model.Window{
		SLO: o.Name, Span: w.Span, State: combine(w.states), Packets: w.packets + w.lost, Lost: w.lost,
		Bps: 8 * w.bytes / o.Window.Seconds(),
		P50: d.Quantile(0.5), P95: d.Quantile(0.95), P99: d.Quantile(0.99), Max: d.Max,
	}
	if len(d.late) > 0 {
		v.Late = slices.Max(d.late)
	}
	return v
}

// combine gives an objective's state: met only if every target is.
func combine(states []model.State) model.State {
	switch {
	case slices.Contains(states, model.Broken):
		return model.Broken
	case len(states) == 0 || slices.Contains(states, model.Unknown):
		return model.Unknown
	}
	return model.Met
}
