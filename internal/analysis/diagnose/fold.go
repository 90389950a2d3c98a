package diagnose

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// loopBehind returns the loop that made an episode's trouble, or nil. Packets
// that go round fill the loop's own links, and that is no second fault.
func (d *Diagnoser) loopBehind(e *episode) *episode {
	// A queue can show before the first packet has been round often enough.
	const lead = time.Second
	if e.kind != delayed || e.delay.hotFor == 0 && e.lost == 0 && e.delay.queueing() == queueAbsent {
		return nil
	}
	return latest(d.losses, func(loop *episode) bool {
		return loop.kind == looped && loop.span.Near(e.when(), lead) && e.when().Start >= loop.span.Start.Add(-lead) &&
			loop.onLoop(e.place.Node) && (loop.path == nil || loop.goesBy(e.place))
	})
}

// goesBy reports whether a loop's packets leave by a place.
func (e *episode) goesBy(place model.Place) bool {
	for i, step := range e.path.Steps {
		if place.Meets(model.Place{Node: step.Node, Port: step.Out, Next: e.path.Steps[(i+1)%len(e.path.Steps)].Node}) {
			return true
		}
	}
	return false
}

// gatherQueues folds into a loop the queues that it filled. A queue shows
// sooner than a loop does: if one is an incident already, it becomes the loop.
func (d *Diagnoser) gatherQueues(loop *episode) {
	for _, e := range d.episodes {
		if e.kind != delayed || !e.mayMatter() || e.id != "" && loop.id != "" || d.loopBehind(e) != loop {
			continue
		}
		if e.id != "" {
			loop.id, e.id = e.id, ""
		}
		e.foldInto(loop)
	}
	loop.changed = false
}

// foldInto moves what an episode has gathered so far to the one that caused it.
func (e *episode) foldInto(cause *episode) {
	cause.extend(e.when())
	cause.window = max(cause.window, e.window)
	if !slices.Contains(cause.filled, e.place) {
		cause.filled = append(cause.filled, e.place)
	}
	for _, b := range e.breaches {
		i := slices.IndexFunc(cause.breaches, func(have breach) bool { return have.SLO == b.SLO && have.Target == b.Target })
		if i < 0 {
			cause.breaches, cause.nextLook = append(cause.breaches, b), 0
			continue
		}
		have := &cause.breaches[i]
		have.Windows = max(have.Windows, b.Windows)
		if b.severity > have.severity {
			have.Worst, have.severity = b.Worst, b.severity
		}
	}
	for flow, v := range e.victims {
		into := cause.victim(flow)
		if v.path != nil {
			cause.suffer(flow, v.path, v.span)
		}
		into.lostByEvents, into.lostByRows = into.lostByEvents+v.lostByEvents, into.lostByRows+v.lostByRows
		into.breached = into.breached || v.breached
		for target, late := range v.late {
			into.addLate(target, late)
		}
	}
	e.victims = map[model.Flow]*victim{}
}
