package diagnose

import (
	"slices"

	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// lateBreach ties each late flow to the place that made it late.
func (d *Diagnoser) lateBreach(b *slo.Breach) {
	type group struct {
		kind  kind
		place model.Place
	}
	findings := make([]finding, len(b.Victims))
	harm := map[group]uint64{}
	var most uint64
	former := map[movedKey]*model.Path{}
	for i := range b.Victims {
		findings[i] = d.locate(&b.Victims[i], b.Limit, former)
	}
	d.joinMoves(findings, b.Victims)
	for i, f := range findings {
		g := group{f.kind, f.place.Key()}
		harm[g] += b.Victims[i].Late
		most = max(most, harm[g])
	}
	for i, f := range findings {
		v := &b.Victims[i]
		e := d.episodeOf(&f, v)
		if isCause(b, harm[group{f.kind, f.place.Key()}], most) {
			if e == nil {
				e = d.openFor(&f, v)
			}
			e.addBreach(b)
		} else if e == nil || !e.hasBreach(b) || b.Edge && !e.span.Near(v.Span, 0) {
			continue
		}
		d.addLate(e, &f, v, b)
	}
}

// episodeOf returns the episode that a finding belongs to, or nil.
func (d *Diagnoser) episodeOf(f *finding, v *slo.Victim) *episode {
	// A flow that sends seldom goes on suffering across any gap in which it sent nothing.
	continues := func(e *episode) bool {
		return e.near(v.Span) || e.victims[v.Flow] != nil && v.Start > e.span.End &&
			d.traffic(v.Flow, model.Span{Start: e.span.End, End: v.Start}).Packets < 1
	}
	switch f.kind {
	case delayed:
		// Where hops tie, the worst changes from window to window. Stay with the first.
		for _, place := range slices.Concat([]model.Place{f.place}, f.ties) {
			e := latest(d.queues[place.Node], func(e *episode) bool { return e.place.Meets(place) && continues(e) })
			if e != nil && e.victims[v.Flow] != nil {
				return e
			}
		}
		return latest(d.queues[f.place.Node], func(e *episode) bool { return e.place.Meets(f.place) && continues(e) })
	case looped:
		return d.circled(v.Span, v.Flow, v.Path)
	case moved:
		return latest(d.episodes, func(e *episode) bool { return e.kind == moved && e.place.Node == f.place.Node && continues(e) })
	default:
		// Late packets with no place of their own go with what already ails that flow.
		if e := latest(d.episodes, func(e *episode) bool {
			return e.kind <= lateSomehow && e.victims[v.Flow] != nil && len(e.breaches) > 0 && e.span.Near(v.Span, 0)
		}); e != nil {
			return e
		}
		return latest(d.episodes, func(e *episode) bool {
			return e.kind == lateSomehow && continues(e) &&
				(e.victims[v.Flow] != nil || len(shared(e.candidates, f.ties)) > 0 || len(e.candidates)+len(f.ties) == 0)
		})
	}
}

func (d *Diagnoser) openFor(f *finding, v *slo.Victim) *episode {
	if f.kind == delayed {
		return d.delayAt(f.place, v.Span)
	}
	e := d.open(f.kind, f.place, v.Span)
	e.path, e.before, e.candidates = f.after, f.before, f.ties
	return e
}

func (d *Diagnoser) addLate(e *episode, f *finding, v *slo.Victim, b *slo.Breach) {
	first := e.delay.late == 0
	e.extend(v.Span)
	e.sampling = v.Sampling
	hurt := e.suffer(v.Flow, v.Path, v.Span)
	hurt.addLate(b.SLO+"\x00"+b.Target, v.Late)
	hurt.breached = true

	facts := &e.delay
	facts.late += v.Late
	facts.kind, facts.untimed = v.DelayKind, max(facts.untimed, b.Untimed)
	facts.path.DelayMax = max(facts.path.DelayMax, v.Delay.DelayMax)
	switch {
	case e.kind != f.kind:
	case e.kind == delayed:
		if hop := v.Path.Index(e.place); hop >= 0 {
			facts.add(&v.Hops[hop])
		}
		weight := float64(v.Late)
		facts.excess, facts.pathExcess = facts.excess+weight*f.excess, facts.pathExcess+weight*f.pathExcess
		if f.chronic {
			facts.chronic += v.Late
		} else if port := d.history.Port(e.place); port != nil {
			port.Hold(v.End.Add(e.gap()))
		}
		// A tie stands only if it holds in every window.
		if tied := slices.Concat([]model.Place{f.place}, f.ties); first {
			e.candidates = tied
		} else {
			e.candidates = shared(e.candidates, tied)
		}
	case e.kind == lateSomehow:
		if both := shared(e.candidates, f.ties); len(both) > 0 {
			e.candidates = both
		}
	}
}
