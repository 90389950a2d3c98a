package diagnose

import (
	"cmp"
	"fmt"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// swallowed is the share of a flow's packets lost that makes a black hole.
	// It is under one since a fault begins and ends within a row.
	swallowed = 0.8
	// darkFor is how long a black hole stays open once its flows fall silent.
	darkFor = 24 * time.Hour
)

func (w *draft) explainDrops() {
	e := w.e
	if len(e.candidates) > 1 && e.kind == dropped {
		w.At.PlaceLabel = model.Place{Node: e.place.Node, Port: model.NoPort}.Label(w.d.names)
	}
	reason, lost := cmp.Or(e.drop.Reason, "no reason given"), w.lostInAll()
	w.Cause, w.what = model.ReportedDrop, fmt.Sprintf("drop of %s at %s: %s", model.Plural(lost, "packet"), w.At, reason)
	w.say("%s reported dropping %s%s: %s.", w.node(e.place.Node), model.Plural(e.lost, "packet"), w.ofFlows(), reason)
	if e.drop.Class == model.ExpiredDrop && e.lost >= 10*uint64(max(len(w.flows), 1)) {
		w.say("That is more than a traceroute sends: look for a loop that passes through this node.")
	}
	if lost > e.lost {
		w.say("The edges counted %s lost in all; the rest are inferred to have gone the same way.", model.FormatCount(lost))
	}
}

func (w *draft) ofFlows() string {
	if len(w.flows) == 0 {
		return ""
	}
	return " of " + model.Plural(len(w.flows), "flow")
}

func (w *draft) explainLoop() {
	e := w.e
	w.Cause = model.Loop
	lost := w.lostInAll()
	if e.path == nil || len(e.path.Steps) == 0 {
		w.what = "loop through " + w.node(e.place.Node)
		w.doubt(model.Medium)
		w.say("Packets ran out of hops at %s. The telemetry does not show the loop's other nodes.", w.node(e.place.Node))
	} else {
		round := w.route(e.path) + " > " + w.d.names.NodeName(e.path.Steps[0].Node)
		w.what = "loop " + round
		w.say("Packets%s came back to a node that they had already crossed: %s.", w.ofFlows(), round)
	}
	if lost > 0 {
		w.say("%s lost to it: inferred from their going round, whether or not a node reported their end.", wasOrWere(lost))
	}
	if e.circled > 0 {
		w.say("%s went round and still arrived.", model.Plural(e.circled, "packet"))
	}
	for _, place := range e.filled {
		w.say("The packets going round filled the queue at %s.", place.Label(w.d.names))
	}
}

// explainVanishing writes up a loss that no node owned up to: a black hole if
// it takes whole flows, and a lossy link if it takes a share of each.
func (w *draft) explainVanishing() {
	e := w.e
	var where string
	switch {
	case e.kind == lostSomehow:
		where = w.oneOf(e.candidates)
	case len(e.candidates) > 1:
		w.At.PlaceLabel = model.Place{Node: e.place.Next, Port: model.NoPort}.Label(w.d.names)
		w.tie(e.candidates)
		where = fmt.Sprintf("on %d links into %s", len(e.candidates), w.node(e.place.Next))
	default:
		where = w.between(e.place)
	}
	lost := w.lostInAll()
	w.say("%s%s went missing %s. This is inferred: no node reported a drop.", model.Plural(lost, "packet"), w.ofFlows(), where)
	if e.kind == lostSomehow {
		w.say("Only the edges counted the loss, so it may be anywhere on the links that its flows share.")
	}

	if _, lossy := e.lossy.core(0); e.kind == lostSomehow && lossy < 3*finest {
		w.Cause, w.what = model.UnknownCause, fmt.Sprintf("cannot tell why %s lost %s", wasOrWere(lost), where)
		w.doubt(model.Low)
		w.say("The loss lasted %s in all, too briefly to tell a bad link from a stall or a queue that filled unseen.", model.FormatDuration(lossy))
		return
	}
	// History forgets a black hole that stays open, so its last measure is kept.
	if e.darkUntil <= e.span.End {
		e.share, e.byFlow = w.d.shareLost(e)
	}
	share, byFlow := e.share, e.byFlow
	if next := e.place.Next; share >= swallowed && e.kind == vanished && e.sent == 0 && next.Known() && !w.d.heardFrom(next, inner(e.span)) {
		if gap := w.d.history.LostReports(next, e.span.Start); 2*gap >= lost {
			w.Cause, w.what = model.UnknownCause, fmt.Sprintf("the reports of %s were lost, and probably no traffic", w.node(next))
			w.doubt(model.Low)
			w.say("%s reported nothing meanwhile, and its sequence numbers then showed %s lost on their way here: enough to explain it.",
				w.node(next), model.Plural(gap, "report"))
			return
		}
		w.doubt(model.Medium)
		w.say("%s reported nothing at all meanwhile, so it may be only the telemetry from there on that stopped.", w.node(next))
	}
	if e.kind == vanished && !w.d.history.Port(e.place).Normal().Known {
		w.doubt(model.Medium)
		if share < swallowed && len(e.candidates) == 1 && w.explainOverflow() {
			return
		}
		w.say("This telemetry gives neither queues nor reasons for drops, so a full queue or a filter would look the same.")
	}
	switch {
	case share >= swallowed:
		w.Cause, w.what = model.Blackhole, "blackhole "+where
		w.say("The flows that it hit lost %s of their packets%s.", model.FormatShare(share), w.spared())
		if e.darkUntil > e.span.End && e.closed {
			w.say("They then fell silent until %s, so it may have lasted that long. Loss is counted only while they were seen.", model.FormatTime(e.darkUntil))
		} else if e.darkUntil > e.span.End {
			w.say("They have since fallen silent rather than recovered, so it may be going on. Loss is counted only while they were seen.")
		}
	case byFlow:
		w.Cause, w.what = model.LossyLink, fmt.Sprintf("lossy-link %s, losing %s", where, model.FormatShare(share))
		w.say("The flows that it hit lost %s of their packets and delivered the rest: the loss is random, not tied to a flow.", model.FormatShare(share))
	default:
		w.Cause, w.what = model.LossyLink, "lossy-link "+where
		w.doubt(model.Medium)
		if share > 0 {
			w.say("That is %s of the link's packets. Whether the loss is random or tied to certain flows is not known.", model.FormatShare(share))
		}
	}
	// A handful of packets, or half of them, could be either.
	if lost < 10 || share > 0.4 && share < 0.9 {
		w.doubt(model.Medium)
	}
}

// heardFrom reports whether any traffic was seen to cross a node in a span.
func (d *Diagnoser) heardFrom(node model.Node, span model.Span) bool {
	for s := range d.history.Users(model.Place{Node: node, Port: model.NoPort}) {
		if s.In(span).Packets >= 1 {
			return true
		}
	}
	return false
}

// explainOverflow puts a loss down to a full queue that the telemetry cannot
// show, if some flows' rise came with it. It reports whether it did.
func (w *draft) explainOverflow() bool {
	const clearRise = 1.3
	if w.e.blame == nil || w.e.blamedUntil < w.e.span.End {
		w.e.blame = w.d.blame(w.e)
	}
	if b := w.e.blame; b.outcome != someChanged || b.rate < clearRise*b.usual.rate || b.speed > 0 && b.rate < fullShare*b.speed {
		return false
	}
	w.Cause, w.what = model.Contention, "contention at "+w.At.String()
	w.say("The telemetry does not give the port's queue, but the loss came with a rise in its load.")
	w.sayLoad()
	w.listCulprits()
	w.listBystanders()
	return true
}

// spared counts the flows that crossed the place unharmed.
func (w *draft) spared() string {
	if w.e.kind != vanished {
		return ""
	}
	flows := map[model.Flow]bool{}
	for s := range w.d.history.Users(w.e.place) {
		if w.e.victims[s.Flow] == nil && s.In(inner(w.e.span)).Packets >= 1 {
			flows[s.Flow] = true
		}
	}
	if w.e.sparesNone = len(flows) == 0; w.e.sparesNone {
		return ""
	}
	return fmt.Sprintf(", while %s crossed unharmed: the loss is tied to certain flows", model.Plural(len(flows), "other flow"))
}

// inner trims a span's ragged ends, and keeps to what history holds finely.
func inner(span model.Span) model.Span {
	trim := min(span.Duration()/4, 5*finest)
	return model.Span{Start: max(span.Start.Add(trim), span.End.Add(-10*time.Second)), End: span.End.Add(-trim)}
}

// shareLost returns the share of packets lost: of the flows that were hit if
// they are known, and otherwise of the link.
func (d *Diagnoser) shareLost(e *episode) (share float64, byFlow bool) {
	// A flow of one or two packets loses all or nothing whatever the fault.
	const leastPackets = 3
	var lost, packets, weighted float64
	// The episode's span can be too wide, from a link's coarse counters or a
	// stray loss. So each flow is also weighed over its own losses alone.
	var run history.Traffic
	var inRuns, inAll uint64
	for flow, v := range e.victims {
		if inAll += v.lostByRows; v.lostByRows >= leastPackets {
			t := d.traffic(flow, inner(v.span))
			run.Lost, run.Packets, inRuns = run.Lost+t.Lost, run.Packets+t.Packets, inRuns+v.lostByRows
		}
		t := d.traffic(flow, inner(e.span))
		// Rows that are wider than the episode, or folded away, tell nothing finer than their totals.
		if t.Lost == 0 && v.lostByRows > 0 && t.Packets < leastPackets {
			t.Lost, t.Packets = float64(v.lostByRows), max(d.sentBy(flow, v), float64(v.lostByRows))
		}
		if t.Packets >= leastPackets {
			lost, packets, weighted = lost+t.Lost, packets+t.Packets, weighted+t.Lost*t.Lost/t.Packets
		}
	}
	if lost > 0 {
		share, byFlow = lost/packets, true
	}
	// One large flow with a stray loss must not outweigh the flows that lost everything.
	if lost > 0 && weighted/lost >= 0.9 && lost >= 10 {
		share = max(share, weighted/lost)
	}
	if 5*inRuns >= 4*inAll && run.Lost >= 10 && run.Lost > 0.9*run.Packets {
		share, byFlow = max(share, run.Lost/run.Packets), true
	}
	if e.sent > 0 {
		share = max(share, min(float64(e.lost)/float64(e.sent), 1))
	}
	return float64(float32(share)), byFlow // rounded, as the sum's order varies
}

// stillDark reports whether a black hole's flows have gone quiet rather than
// recovered. Senders give up on a dead path, and that is no all-clear.
func (d *Diagnoser) stillDark(e *episode) bool {
	if e.closed || e.said.Cause != model.Blackhole || d.now.Sub(e.span.End) > darkFor {
		return false
	}
	since := model.Span{Start: e.span.End, End: d.now}
	if e.kind == vanished {
		// New connections between the same hosts show recovery as well as the old
		// ones, and any traffic does if the hole took several pairs and spared none.
		hit := map[model.Flow]bool{}
		for flow := range e.victims {
			hit[flow.Hosts()] = true
		}
		for s := range d.history.Users(e.place) {
			if t := s.In(since); (hit[s.Flow.Hosts()] || len(hit) == 0 || e.sparesNone && len(hit) > 1) && t.Packets-t.Lost >= 1 {
				return false
			}
		}
	}
	for flow := range e.victims {
		if t := d.traffic(flow, since); t.Packets-t.Lost >= 1 {
			return false
		}
	}
	return true
}
