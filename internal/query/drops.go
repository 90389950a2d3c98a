package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	// ongoingWithin is how lately something must have happened to be still going on.
	ongoingWithin = 3 * time.Second
	maxNamedFlows = 5
	// maxDropFlows bounds the flows counted over all the drops of an answer.
	maxDropFlows = 2 * MaxGroups
)

// Drops is where packets were lost.
type Drops struct {
	// One of ongoing, stopped, none and unknown. It is unknown if a loss is only suspected, or would have left no trace.
	State string `json:"state"`
	// The answer in a sentence or two.
	Verdict string `json:"verdict"`
	// Most packets first.
	Drops []Drop `json:"drops"`
	// The 100 largest loops. A looping packet may be among the drops too.
	Loops []Drop `json:"loops"`
	// The totals of the flows that match, to set the drops against.
	Total Traffic `json:"total"`
	// Packets that flows lost at no known place. Their loss is inferred.
	Unplaced uint64 `json:"unplaced"`
	// What the telemetry could not see.
	NotObserved []string `json:"not_observed"`
	Page        Page     `json:"page"`
	Scope
}

// How says how a drop is known.
type How string

// The ways.
const (
	Reported  How = "reported"
	Inferred  How = "inferred"
	Suspected How = "suspected"
)

// Drop is the packets lost, or looping, at one place for one reason.
type Drop struct {
	At model.PlaceLabel `json:"at"`
	// Reported by a node, or inferred from packets that went missing. A suspected drop is not proved, and is in no total.
	How    How    `json:"how"`
	Reason string `json:"reason"`
	Count  uint64 `json:"count"`
	// How many packets count is out of, where that is known.
	Of    uint64     `json:"of,omitempty"`
	First model.Time `json:"first"`
	Last  model.Time `json:"last"`
	// True if it happened in the last second of the range, or within 3 seconds of the present.
	Ongoing bool `json:"ongoing"`
	// A loop's nodes, in order.
	Loop []model.PlaceLabel `json:"loop,omitempty"`
	// How many flows lost packets, and the five that lost most. With none, count is of all the link's traffic, whatever the filter.
	FlowCount int         `json:"flow_count"`
	Flows     []FlowCount `json:"flows"`
	// How many of count name no flow, as the node only counted them.
	Unnamed uint64 `json:"unnamed"`
	// For a drop that was not reported, the share of reports lost from the nodes on either side, if they number their reports.
	ReportLoss *float64 `json:"report_loss,omitempty"`
}

// FlowCount is a flow with a number of its packets.
type FlowCount struct {
	Flow  FlowRef `json:"flow"`
	Count uint64  `json:"count"`
}

func howOf(d model.Drop) How {
	if d.Inferred {
		return Inferred
	}
	return Reported
}

func reasonOf(d model.Drop) string {
	if d.Inferred && d.Class == model.ExpiredDrop {
		return cmp.Or(d.Reason, "packets went round a loop")
	}
	if d.Inferred {
		return cmp.Or(d.Reason, "packets vanished")
	}
	return cmp.Or(d.Reason, "no reason given")
}

type dropKey struct {
	kind model.EventKind
	model.Drop
}

type dropTally struct {
	span      model.Span
	count, of uint64
	unnamed   uint64
	ofUnknown bool
	loop      *model.Path
	flows     map[model.Flow]uint64
}

type foundDrops struct {
	drops, loops []Drop
	moves        uint64 // path changes
	withFlow     uint64 // dropped or looped packets whose flow is known
}

func (a *asking) findDrops(q store.Scan) (found foundDrops) {
	tallies, flows := groups[dropKey, dropTally]{}, 0
	scan(a, a.store.Events, q, func(e *model.Event) {
		if e.Kind == model.PathChangeEvent {
			found.moves++
		}
		if !e.Kind.IsLoss() && e.Kind != model.SuspectedDropEvent {
			return
		}
		t := tallies.at(a, dropKey{e.Kind, e.Drop}, "kinds of drop")
		if t == nil {
			return
		}
		t.span, t.count, t.of, t.ofUnknown = t.span.Union(e.Span), t.count+e.Count, t.of+e.Of, t.ofUnknown || e.Of == 0
		if e.Kind == model.LoopEvent && pathID(e.Path) > pathID(t.loop) {
			t.loop = e.Path
		}
		if e.Flow.Kind == model.NoFlow {
			t.unnamed += e.Count
			return
		}
		if e.Kind.IsLoss() {
			found.withFlow += e.Count
		}
		if t.flows == nil {
			t.flows = map[model.Flow]uint64{}
		}
		if _, known := t.flows[e.Flow]; !known {
			if flows++; flows > maxDropFlows {
				a.truncate(maxDropFlows, "flows with drops")
				return
			}
		}
		t.flows[e.Flow] += e.Count
	})
	for _, key := range slices.SortedFunc(maps.Keys(tallies), func(k, l dropKey) int {
		return cmp.Or(cmp.Compare(tallies[l].count, tallies[k].count), k.At.Compare(l.At), cmp.Compare(k.Reason, l.Reason),
			cmp.Compare(howOf(k.Drop), howOf(l.Drop)), cmp.Compare(k.Class, l.Class), cmp.Compare(k.kind, l.kind))
	}) {
		d := a.drop(key.Drop, tallies[key])
		if key.kind == model.SuspectedDropEvent {
			d.How, d.Reason = Suspected, "more went unseen than lost reports explain, but too few to be sure"
		}
		if key.kind == model.LoopEvent {
			found.loops = append(found.loops, d)
		} else {
			found.drops = append(found.drops, d)
		}
	}
	return found
}

func pathID(p *model.Path) uint64 {
	if p == nil {
		return 0
	}
	return p.ID
}

func (a *asking) drop(what model.Drop, t *dropTally) Drop {
	d := Drop{At: what.At.Label(a.names), How: howOf(what), Reason: reasonOf(what), Count: t.count, First: t.span.Start, Last: t.span.End,
		Ongoing: a.ongoing(t.span.End), Loop: a.route(t.loop), FlowCount: len(t.flows), Unnamed: t.unnamed}
	if !t.ofUnknown {
		d.Of = t.of
	}
	for _, f := range head(slices.SortedFunc(maps.Keys(t.flows), func(f, g model.Flow) int {
		return cmp.Or(cmp.Compare(t.flows[g], t.flows[f]), f.Compare(g))
	}), maxNamedFlows) {
		d.Flows = append(d.Flows, FlowCount{Flow: a.ref(f), Count: t.flows[f]})
	}
	return d
}

func (a *asking) ongoing(last model.Time) bool {
	return min(a.span.End, a.now()).Sub(last) <= time.Second || a.state.Live && a.now().Sub(last) <= ongoingWithin
}

// flowLosses is what the selected flows lost, by their own counts.
type flowLosses struct {
	tally
	// lossy is when the flows that cross each place lost packets.
	lossy    groups[model.Place, model.Span]
	lastLost model.Time
}

func (a *asking) lossesInFlows() *flowLosses {
	total, q := &flowLosses{lossy: groups[model.Place, model.Span]{}}, a.selection()
	q.Skip = store.Hops
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if total.add(r); r.Lost > 0 {
			total.lastLost = max(total.lastLost, r.End)
		}
		for i := 0; r.Lost > 0 && i < len(r.Path.Steps); i++ {
			if span := total.lossy.at(a, r.Path.Place(i).Key(), "links"); span != nil {
				*span = span.Union(r.Span)
			}
		}
	})
	a.warnIfWider(total.span, a.span)
	return total
}

func (a *asking) drops() *Drops {
	total, found := a.lossesInFlows(), a.findDrops(a.selection())
	if a.filter != nil && total.lost > found.withFlow {
		found.drops = append(found.drops, a.linkDrops(total.lossy, found.drops)...)
	}
	out := &Drops{Loops: head(found.loops, DefaultLimit), Total: total.traffic()}
	if len(found.loops) > DefaultLimit {
		a.truncate(DefaultLimit, "loops")
	}
	placed := found.withFlow
	for _, d := range slices.Concat(found.drops, found.loops) {
		if d.How != Suspected {
			placed += d.Unnamed // a link's counters place what the flows' counters miss
		}
	}
	if !a.place.Node.Known() && total.lost > placed {
		out.Unplaced = total.lost - placed
	}
	out.Drops, out.Page = paged(a, found.drops, len(found.drops))
	losses := a.reportLosses()
	for i := range out.Drops {
		d := &out.Drops[i]
		place, _ := d.At.Place() // the label was made just now
		for _, node := range []model.Node{place.Node, place.Next} {
			if lost, ok := losses[node]; ok && d.How != Reported && (d.ReportLoss == nil || lost > *d.ReportLoss) {
				d.ReportLoss = &lost
			}
		}
	}
	out.NotObserved = a.unseenLoss(&total.tally)
	if a.filter != nil && (total.lost > found.withFlow || total.watched < total.packets || total.packets == 0) {
		out.NotObserved = append(out.NotObserved, "Whose packets were in a drop that names no flow. Ask with no filter to see all such drops.")
	}
	out.State, out.Verdict = a.judgeDrops(total, slices.Concat(found.drops, found.loops))
	return out
}

func (a *asking) judgeDrops(total *flowLosses, all []Drop) (state, verdict string) {
	seen := model.Plural(total.packets+total.lost, "packet")
	suspected := slices.DeleteFunc(slices.Clone(all), func(d Drop) bool { return d.How != Suspected })
	all = slices.DeleteFunc(all, func(d Drop) bool { return d.How == Suspected })
	switch why := a.cannotClear(&total.tally); {
	case len(all) > 0 || total.lost > 0:
	case len(suspected) > 0:
		return "unknown", fmt.Sprintf("No drop is proved, but one is suspected at %s.", suspected[0].At)
	case why != "":
		return "unknown", "No drop was reported, which proves nothing: " + why + "."
	default:
		return "none", fmt.Sprintf("No drop was reported or inferred, among %s seen.", seen)
	}
	state, verdict = "stopped", fmt.Sprintf("The flows seen lost %s of %s.", model.FormatCount(total.lost), seen)
	if a.ongoing(total.lastLost) && len(all) == 0 {
		state = "ongoing"
	}
	which := "The most"
	if ongoing := slices.DeleteFunc(slices.Clone(all), func(d Drop) bool { return !d.Ongoing }); len(ongoing) > 0 {
		state, all, which = "ongoing", ongoing, "Of those still being lost, the most"
	}
	if len(all) > 0 {
		most := slices.MaxFunc(all, func(d, e Drop) int { return cmp.Compare(d.Count, e.Count) })
		verdict += fmt.Sprintf(" %s were at %s: %s, %s.", which, most.At, most.How, most.Reason)
	}
	return state, verdict
}

// linkDrops returns the drops that name no flow, and so escaped the filter, on
// links where and when the selected flows lost packets.
func (a *asking) linkDrops(lossy groups[model.Place, model.Span], listed []Drop) []Drop {
	q := a.selection()
	q.Filter = nil
	var found []Drop
	for _, d := range a.findDrops(q).drops {
		place, _ := d.At.Place() // the label was made just now
		when := lossy[place.Key()]
		if d.Unnamed == 0 || when == nil || !when.Near(model.Span{Start: d.First, End: d.Last}, time.Second) ||
			slices.ContainsFunc(listed, func(l Drop) bool { return l.Unnamed > 0 && l.At.String() == d.At.String() && l.Reason == d.Reason }) {
			continue
		}
		if d.FlowCount > 0 { // the filter has judged the rest
			d.Count, d.Of, d.FlowCount, d.Flows = d.Unnamed, 0, 0, nil
		}
		found = append(found, d)
	}
	return found
}
