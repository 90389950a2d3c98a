package diagnose

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// causeOf returns the episode of which another is only an effect, or nil.
func (d *Diagnoser) causeOf(e *episode) *episode {
	switch e.kind {
	case delayed:
		return d.loopBehind(e)
	case vanished:
		// Where queues are not measured, a loop's full queue shows only as loss on its link.
		if loop := d.loopBehind(e); loop != nil && loop.path != nil && !d.history.Port(e.place).Normal().Known {
			return loop
		}
		// A dead node takes all its links with it at once, but they are not all proved at once.
		for _, o := range d.losses {
			if o == e {
				break
			}
			if o.kind == vanished && o.lost > 0 && e.place.Next.Known() && o.allInto(e.place.Next) && e.allInto(e.place.Next) &&
				o.span.Start.Sub(e.span.Start).Abs() < sameOnset && d.failAlike(o, e) {
				return o
			}
		}
		return nil
	case lostSomehow:
		return d.overflowNear(e.candidates, e.span, e.claimed)
	default:
		return nil
	}
}

// loopBehind returns the loop that made an episode's trouble, or nil. Packets
// that go round fill the loop's own links, and that is no second fault.
func (d *Diagnoser) loopBehind(e *episode) *episode {
	// A queue can show before the first packet has been round often enough.
	const lead = time.Second
	if e.kind == delayed && e.delay.hotFor == 0 && e.lost == 0 && e.delay.queueing() == queueAbsent {
		return nil
	}
	return latest(d.losses, func(loop *episode) bool {
		return loop.kind == looped && loop.span.Near(e.when(), lead) && e.when().Start >= loop.span.Start.Add(-lead) &&
			loop.onLoop(e.place.Node) && (loop.path == nil || loop.goesBy(e.place))
	})
}

// overflowNear returns a queue at one of the places that overflowed within
// seconds of a far smaller loss, or that stood right next to a brief one.
// A port near its limit drops a few packets
// before its queue stands and after it has cleared.
func (d *Diagnoser) overflowNear(places []model.Place, span model.Span, lost uint64) *episode {
	const smaller = 20
	for _, place := range places {
		if e := latest(d.queues[place.Node], func(e *episode) bool {
			leadsIn := span.Duration() < 3*finest && e.delay.hotFor >= lastingQueue && e.delay.hot.Near(span, delayGap)
			return e.place.Meets(place) && e.delay.hotFor > 0 && (leadsIn || e.delay.hot.Near(span, lossGap) && e.claimed > smaller*(e.stray+lost))
		}); e != nil {
			return e
		}
	}
	return nil
}

// failAlike reports whether two links lose a like share of packets.
func (d *Diagnoser) failAlike(a, b *episode) bool {
	x, _ := d.shareLost(a)
	y, _ := d.shareLost(b)
	return max(x, y) <= 3*min(x, y) || min(x, y) == 0
}

// allInto reports whether every link of the episode leads to one node.
func (e *episode) allInto(node model.Node) bool {
	return !slices.ContainsFunc(e.candidates, func(p model.Place) bool { return p.Next != node })
}

// goesBy reports whether a loop's packets leave by a place.
func (e *episode) goesBy(place model.Place) bool {
	for i := range e.path.Steps {
		if place.Meets(e.loopLink(i)) {
			return true
		}
	}
	return false
}

// loopLink returns a loop's i-th link. The last leads back to the first node.
func (e *episode) loopLink(i int) model.Place {
	steps := e.path.Steps
	return model.Place{Node: steps[i].Node, Port: steps[i].Out, Next: steps[(i+1)%len(steps)].Node}
}

// gatherEffects folds into an episode those that it caused. An effect can show
// sooner than its cause: if one is an incident already, the cause takes its id.
func (d *Diagnoser) gatherEffects(cause *episode) {
	if cause.kind != looped && (cause.kind != delayed || cause.delay.hotFor == 0) {
		return
	}
	for _, e := range d.episodes {
		if e.kind == cause.kind || !e.mayMatter() || e.id != "" && cause.id != "" || d.causeOf(e) != cause {
			continue
		}
		if e.id != "" {
			cause.id, e.id = e.id, ""
		}
		e.foldInto(cause)
	}
	cause.changed = false
}

// foldInto moves what an episode has gathered so far to the one that caused it.
func (e *episode) foldInto(cause *episode) {
	cause.window, cause.changed = max(cause.window, e.window), true
	switch e.kind {
	case lostSomehow:
		cause.stray, cause.claimed = cause.stray+e.claimed, cause.claimed+e.claimed
	case vanished:
		cause.extend(e.span)
		cause.lost, cause.sent, cause.claimed = cause.lost+e.lost, cause.sent+e.sent, cause.claimed+e.claimed
		for _, place := range e.candidates {
			cause.addPlace(place)
		}
	default:
		if cause.extend(e.when()); !slices.Contains(cause.filled, e.place) {
			cause.filled = append(cause.filled, e.place)
		}
	}
	for _, b := range e.breaches {
		i := cause.breachOf(b.SLO, b.Target)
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
	// A queue's episode goes on gathering its port's rows. Of a loss, nothing is left.
	if e.kind != delayed {
		*e = episode{kind: e.kind, place: nowhere, victims: e.victims, closed: true}
	}
}
