package diagnose

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// placeWait is how long a loss that the edges counted waits for the event
	// that places it.
	placeWait  = 1500 * time.Millisecond
	maxPending = 1 << 16
	// sameOnset is how close together two links must fail to share a cause.
	sameOnset = time.Second
)

// lostRow is a flow row's loss.
type lostRow struct {
	model.Span
	flow     model.Flow
	path     *model.Path
	lost     uint64 // zero to look up a loss that is already counted
	sampling model.Sampling
	due      model.Time
}

func (d *Diagnoser) dropEvent(ev *model.Event) {
	at := ev.At
	if port := d.history.Port(at); port != nil && at.Port != model.NoPort && !at.Next.Known() {
		at.Next = port.Place.Next
	}
	e := d.explainDrop(ev, at)
	if e == nil {
		k := dropped
		if ev.Inferred {
			k = vanished
		}
		e = d.openLoss(k, at, ev)
	}
	if e.kind == dropped || e.kind == vanished {
		e.addPlace(at)
	}
	if e.lost == 0 || e.kind == delayed && !ev.Inferred {
		e.drop = ev.Drop
	}
	e.count(ev)
}

// explainDrop returns the episode that a drop belongs to, or nil for new trouble.
func (d *Diagnoser) explainDrop(ev *model.Event, at model.Place) *episode {
	if !ev.Inferred && ev.Class == model.QueueDrop {
		return d.delayAt(at, ev.Span)
	}
	if ev.Class == model.ExpiredDrop || ev.Inferred {
		if e := latest(d.losses, func(e *episode) bool {
			return e.kind == looped && e.near(ev.Span) && e.onLoop(at.Node) && (ev.Flow.Kind == model.NoFlow && !ev.Inferred || e.victims[ev.Flow] != nil)
		}); e != nil {
			return e
		}
	}
	e := latest(d.losses, func(e *episode) bool {
		if !e.near(ev.Span) {
			return false
		}
		together := ev.Start.Sub(e.span.Start).Abs() < sameOnset
		switch {
		case e.kind == dropped && ev.Inferred:
			// The drop report itself was lost, or the link's counters saw the same loss.
			return (e.place.Meets(at) || ev.Of == 0 && (e.place.Node == at.Node || e.place.Node == at.Next)) && (e.victims[ev.Flow] != nil || ev.Flow.Kind == model.NoFlow && together)
		case e.kind == dropped:
			return e.place.Node == at.Node && e.drop.Reason == ev.Reason
		case e.kind == vanished && ev.Inferred:
			return slices.ContainsFunc(e.candidates, at.Meets)
		}
		return false
	})
	// Packets that go missing, or are dropped with no reason given, at a port
	// whose queue is standing have fallen off that queue.
	if e == nil && (ev.Inferred || ev.Class == model.UnexplainedDrop) {
		for _, place := range d.queuesBehind(ev, at) {
			if hot := d.hotAt(place, ev.Span); hot != nil && hot.delay.mayOverflowUnseen(ev) {
				return hot
			}
		}
	}
	return e
}

// queuesBehind returns the ports whose queues could have taken a packet. A
// node that reports at egress says nothing of one that its queue refused, so
// the packet is last seen a hop before.
func (d *Diagnoser) queuesBehind(ev *model.Event, at model.Place) []model.Place {
	places := []model.Place{at}
	if !ev.Inferred || !at.Next.Known() {
		return places
	}
	for s := range d.history.Flow(ev.Flow) {
		if i := s.Path.Index(at); i >= 0 && i+1 < len(s.Path.Steps) {
			places = append(places, s.Path.Place(i+1))
		}
	}
	if len(places) == 1 && ev.Flow.Kind != model.NoFlow {
		// None of the flow got through, so any port of that node may be the one.
		places = append(places, model.Place{Node: at.Next, Port: model.NoPort})
	}
	return places
}

// mayOverflowUnseen reports whether a drop with no reason can be put down to
// the queue. Nodes that mark their queue also report what falls off it.
func (f *delayFacts) mayOverflowUnseen(ev *model.Event) bool {
	return f.queueing() == queueClear && (!ev.Inferred || f.at.Marks&model.Watched == 0)
}

// openLoss opens an episode for a loss that has a place. If the loss was
// already known without one, that episode is given the place instead.
func (d *Diagnoser) openLoss(k kind, at model.Place, ev *model.Event) *episode {
	e := latest(d.losses, func(e *episode) bool {
		known := e.victims[ev.Flow] != nil
		switch {
		case !e.near(ev.Span):
			return false
		case e.kind == lostSomehow:
			return known || slices.ContainsFunc(e.candidates, func(p model.Place) bool { return p.Node == at.Node || p.Next == at.Node })
		case e.kind == dropped:
			return k == looped && e.drop.Class == model.ExpiredDrop && (known || e.place.Node == at.Node)
		}
		return false
	})
	if e == nil {
		return d.open(k, at, ev.Span)
	}
	e.kind, e.place, e.candidates, e.nextLook = k, at, nil, 0
	return e
}

func (e *episode) addPlace(at model.Place) {
	if len(e.candidates) < maxPlaces && !slices.ContainsFunc(e.candidates, at.Meets) && (e.kind == vanished || e.kind == dropped && at.Node == e.place.Node) {
		e.candidates = append(e.candidates, at)
	}
}

func (e *episode) count(ev *model.Event) {
	e.extend(ev.Span)
	e.lost, e.sent = e.lost+ev.Count, e.sent+ev.Of
	if ev.Flow.Kind != model.NoFlow {
		e.victim(ev.Flow).lostByEvents += ev.Count
	}
}

// circled returns the loop of packets whose own path shows it, though they arrived.
func (d *Diagnoser) circled(span model.Span, flow model.Flow, path *model.Path) *episode {
	round := path.Round
	last := round.Steps[len(round.Steps)-1]
	at := model.Place{Node: last.Node, Port: last.Out, Next: round.Steps[0].Node}
	e := d.loopEvent(&model.Event{Span: span, Kind: model.LoopEvent, Flow: flow, Drop: model.Drop{At: at}, Path: round})
	e.suffer(flow, path, span)
	return e
}

func (d *Diagnoser) loopEvent(ev *model.Event) *episode {
	e := latest(d.losses, func(e *episode) bool {
		if e.kind != looped || !e.near(ev.Span) {
			return false
		}
		return e.onLoop(ev.At.Node) || e.victims[ev.Flow] != nil ||
			ev.Path != nil && slices.ContainsFunc(ev.Path.Steps, func(s model.Step) bool { return s.Node == e.place.Node })
	})
	if e == nil {
		e = d.openLoss(looped, ev.At, ev)
	}
	if e.path == nil && ev.Path != nil {
		e.path, e.place = ev.Path, ev.At
	}
	e.count(ev)
	return e
}

func (e *episode) onLoop(node model.Node) bool {
	return e.place.Node == node || e.path != nil && slices.ContainsFunc(e.path.Steps, func(s model.Step) bool { return s.Node == node })
}

// lostRow ties a flow's loss to its episode, or holds it until one turns up.
func (d *Diagnoser) lostRow(r lostRow) {
	if e := d.placedLoss(&r); e != nil && e.fit(&r) > sameNode {
		d.addLost(e, &r)
	} else if len(d.pending) < maxPending {
		d.pending = append(d.pending, r)
	} else {
		d.addLost(d.unplacedLoss(&r), &r)
	}
}

// settle ties the waiting losses that now have an episode, and stops waiting for those that are due.
func (d *Diagnoser) settle(due func(*lostRow) bool) {
	d.pending = slices.DeleteFunc(d.pending, func(r lostRow) bool {
		e := d.placedLoss(&r)
		if !due(&r) && (e == nil || e.fit(&r) <= sameNode) {
			return false
		}
		if e == nil {
			e = d.unplacedLoss(&r)
		}
		d.addLost(e, &r)
		return true
	})
}

func (d *Diagnoser) addLost(e *episode, r *lostRow) {
	// Events time an episode. A summary's span may be far wider than the loss in it.
	switch {
	case e.lost > 0:
	case e.kind == delayed && !e.delay.hot.Near(r.Span, hotSlack):
		e.stray += r.lost
	default:
		e.extend(r.Span)
		e.lossy.add(r.Span, 0)
	}
	e.sampling, e.claimed = r.sampling, e.claimed+r.lost
	e.suffer(r.flow, r.path, r.Span).lostByRows += r.lost
}

// placedLoss returns the episode whose events best explain a flow's loss, or nil.
func (d *Diagnoser) placedLoss(r *lostRow) *episode {
	var best *episode
	bestFit := 0
	for _, e := range d.episodes {
		if e.lost == 0 || !e.span.Near(r.Span, placeWait) {
			continue
		}
		fit := e.fit(r)
		if fit > 0 && e.span.Near(r.Span, 0) {
			fit++
		}
		if fit > bestFit || fit > 0 && fit == bestFit && e.lost+best.claimed > best.lost+e.claimed {
			best, bestFit = e, fit
		}
	}
	return best
}

// The parts of a fit, from the weakest.
const sameNode, onPath, endsHere, named = 1, 3, 4, 8

// fit scores how well an episode explains a flow's loss. Zero is not at all.
func (e *episode) fit(r *lostRow) int {
	path := r.path
	hop := path.Index(e.place)
	for _, place := range e.candidates {
		hop = max(hop, path.Index(place))
	}
	if e.kind == looped || e.kind == dropped {
		// These happen inside a node, whichever port the flow would have left by.
		hop = slices.IndexFunc(path.Steps, func(s model.Step) bool { return e.onLoop(s.Node) })
	}
	fit := 0
	// Events that name the flow explain only as many of its packets as they count.
	if v := e.victims[r.flow]; v != nil && (v.lostByEvents > v.lostByRows || r.lost == 0 && v.lost() > 0) {
		fit += named
	}
	if hop >= 0 {
		fit += onPath
		if path.Partial && hop == len(path.Steps)-1 {
			fit += endsHere
		}
	} else if e.claimed < e.lost && path.Index(model.Place{Node: e.place.Node, Port: model.NoPort}) >= 0 || !path.Resolved() {
		// A counted loss is laid on the flow's last known path, which it may
		// have left at this node, or which may not be known at all.
		fit += sameNode
	}
	return fit
}

// unplacedLoss returns an episode for a loss that no event explains: a
// standing queue on the flow's path, or else its links as candidates.
func (d *Diagnoser) unplacedLoss(r *lostRow) *episode {
	var longest *episode
	for i := range r.path.Steps {
		if e := d.hotAt(r.path.Place(i), r.Span); e != nil && (longest == nil || e.delay.hotFor > longest.delay.hotFor) {
			longest = e
		}
	}
	if longest != nil {
		return longest
	}
	// The last node counted the loss, so it arose before that node.
	var links []model.Place
	if r.path.Resolved() && len(r.path.Steps) > 1 {
		links = placesOf(r.path, len(r.path.Steps)-1)
	}
	if e := d.overflowNear(links, r.Span, r.lost); e != nil {
		return e
	}
	e := latest(d.losses, func(e *episode) bool {
		return e.kind == lostSomehow && e.near(r.Span) &&
			(e.victims[r.flow] != nil || len(shared(e.candidates, links)) > 0 || len(e.candidates) == 0 || len(links) == 0)
	})
	if e == nil {
		e = d.open(lostSomehow, nowhere, r.Span)
	}
	if both := shared(e.candidates, links); len(both) > 0 {
		e.candidates = both
	} else if len(e.candidates) == 0 {
		e.candidates = links
	}
	return e
}

// lossBreach ties a breach of loss or bandwidth to the episodes that hold its losses.
func (d *Diagnoser) lossBreach(b *slo.Breach) {
	d.settle(func(r *lostRow) bool { return r.Middle() < b.Window.End })
	homes := make([]*episode, len(b.Victims))
	harm := map[*episode]uint64{}
	var most uint64
	for i := range b.Victims {
		v := &b.Victims[i]
		counted := lostRow{Span: v.Span, flow: v.Flow, path: v.Path}
		e := d.placedLoss(&counted)
		if e == nil {
			e = d.unplacedLoss(&counted)
		}
		homes[i] = e
		harm[e] += v.Lost
		most = max(most, harm[e])
	}
	for i, e := range homes {
		// One lost packet can tip a bandwidth target, so only a real share of the loss counts.
		if isCause(b, harm[e], most) && (b.Kind == model.LossKind || 4*harm[e] >= most) {
			e.addBreach(b)
			e.victim(b.Victims[i].Flow).breached = true
		}
	}
}
