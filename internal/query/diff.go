package query

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// Diff is what changed from an earlier range to the range asked for. Each list holds its first 100.
type Diff struct {
	// One of worse, changed, same and unknown. Worse: there are new incidents or drops, or the share lost or a p99 over 100us doubled.
	// Changed: flows moved, or a link's rate or delay halved or doubled. Unknown: one of the ranges shows no traffic.
	State string `json:"state"`
	// The answer in a few sentences.
	Verdict string `json:"verdict"`
	// The earlier range.
	Before model.Span `json:"before"`
	Total  Change     `json:"total"`
	// The traffic under each objective.
	SLOs []Change `json:"slos"`
	// Flows seen in both ranges whose usual path changed, or that sent a tenth of their packets a new way, by where the two paths part.
	Moves []Move `json:"moves"`
	// How many flows were seen in both ranges.
	FlowsCompared int `json:"flows_compared"`
	// Drops and loops at a place, or for a reason, that the earlier range does not have.
	NewDrops []Drop `json:"new_drops"`
	// Links whose rate or mean delay halved or doubled, greatest change first.
	Links []LinkChange `json:"links"`
	// The incidents that began in the later range.
	Incidents []model.Incident `json:"incidents"`
	Scope
}

// Change is some traffic in both ranges.
type Change struct {
	// The objective's name. Empty for the total.
	SLO    string  `json:"slo"`
	Before Traffic `json:"before"`
	After  Traffic `json:"after"`
}

// Move is flows that left a node another way.
type Move struct {
	From    model.PlaceLabel `json:"from"`
	To      model.PlaceLabel `json:"to"`
	Flows   int              `json:"flows"`
	Example FlowRef          `json:"example"`
}

// LinkChange is one link in both ranges. A range that does not show it has zero counts.
type LinkChange struct {
	At     model.PlaceLabel `json:"at"`
	Before Link             `json:"before"`
	After  Link             `json:"after"`
}

// period is what one of the two ranges holds.
type period struct {
	total tally
	slos  []tally
	paths groups[model.Flow, pathCounts]
	drops []Drop
	links map[model.Place]Link
}

func (a *asking) period(span model.Span) *period {
	objectives := a.names.Objectives
	p := &period{slos: make([]tally, len(objectives)), paths: groups[model.Flow, pathCounts]{}, links: map[model.Place]Link{}}
	q := store.Scan{Span: span, Filter: a.filter, Hints: store.Hints{Step: a.observed(span).Duration() / 100}}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		p.total.add(r)
		for i := range objectives {
			if objectives[i].Match.Matches(&r.Flow) {
				p.slos[i].add(r)
			}
		}
		if !r.Path.Partial && r.Flow.Kind != model.NoFlow {
			if paths := p.paths.at(a, r.Flow, "flows"); paths != nil {
				paths.add(r)
			}
		}
	})
	a.warnIfWider(p.total.span, span)
	if !p.total.seen() {
		a.warn(fmt.Sprintf("No traffic was seen from %s, so there is nothing to compare.", model.FormatSpan(span)))
	}
	found := a.findDrops(q)
	p.drops = slices.Concat(found.drops, found.loops)
	for _, l := range a.findLinks(q).list(a.observed(span).Duration()) {
		place, _ := l.At.Place() // the label was made just now
		p.links[place.Key()] = l
	}
	return p
}

func (a *asking) earlierRange() (span model.Span, err error) {
	if span.End, err = a.time("before_until", a.span.Start, a.span.End); err != nil {
		return span, err
	}
	start := span.End.Add(-min(a.span.Duration(), longest))
	if first := a.info.Span.Start; first < span.End {
		start = max(start, first)
	}
	if span.Start, err = a.time("before_since", start, span.End); err != nil {
		return span, err
	}
	if span.Start > span.End {
		return span, mistake("before_since", "%s is not before the earlier range's end, %s", model.FormatTime(span.Start), model.FormatTime(span.End))
	}
	return span, nil
}

func (a *asking) diff() *Diff {
	earlier, err := a.earlierRange()
	a.fail(err)
	before, after := a.period(earlier), a.period(a.span)
	out := &Diff{Before: earlier, Total: Change{Before: before.total.traffic(), After: after.total.traffic()}}
	for i, o := range a.names.Objectives {
		out.SLOs = append(out.SLOs, Change{SLO: o.Name, Before: before.slos[i].traffic(), After: after.slos[i].traffic()})
	}
	out.Moves, out.FlowsCompared = a.moves(before, after)
	old := map[string]bool{}
	for _, d := range before.drops {
		old[d.At.String()+"\x00"+d.Reason] = true
	}
	out.NewDrops = slices.DeleteFunc(after.drops, func(d Drop) bool { return old[d.At.String()+"\x00"+d.Reason] })
	out.Links = changedLinks(before, after)
	out.Incidents = slices.DeleteFunc(a.findIncidents(store.Scan{Span: a.span}), func(in model.Incident) bool {
		return in.Start < a.span.Start || !a.involves(&in)
	})
	out.judge(before.total.seen() && after.total.seen())
	if max(len(out.Moves), len(out.NewDrops), len(out.Links), len(out.Incidents)) > DefaultLimit {
		a.truncate(DefaultLimit, "changes of one kind")
	}
	out.Moves, out.NewDrops = head(out.Moves, DefaultLimit), head(out.NewDrops, DefaultLimit)
	out.Links, out.Incidents = head(out.Links, DefaultLimit), head(out.Incidents, DefaultLimit)
	return out
}

func (d *Diff) judge(bothSeen bool) {
	if !bothSeen {
		d.State, d.Verdict = "unknown", "One of the two ranges shows no traffic."
		return
	}
	moved := 0
	for _, m := range d.Moves {
		moved += m.Flows
	}
	d.Verdict = fmt.Sprintf("%s of %s moved. %s, %s.", model.FormatCount(moved), model.Plural(d.FlowsCompared, "flow"),
		model.Plural(len(d.Incidents), "new incident"), model.Plural(len(d.NewDrops), "new drop reason"))
	harm := ""
	for _, c := range append(slices.Clone(d.SLOs), d.Total) {
		harm = cmp.Or(harm, c.harm())
	}
	switch d.Verdict = harm + d.Verdict; {
	case harm != "" || len(d.Incidents)+len(d.NewDrops) > 0:
		d.State = "worse"
	case moved+len(d.Links) > 0:
		d.State = "changed"
	default:
		d.State = "same"
	}
}

// harm says in a sentence that the p99 or the loss doubled, or is empty. The floors keep a doubling of next to nothing from counting.
func (c *Change) harm() string {
	name, was, is := cmp.Or(c.SLO, "all traffic"), valueOf(c.Before.Delay), valueOf(c.After.Delay)
	if min(was.Count, is.Count) >= 100 && is.P99 >= max(2*was.P99, 100*time.Microsecond) {
		return fmt.Sprintf("The p99 of %s went from %s to %s. ", name, model.FormatDuration(was.P99), model.FormatDuration(is.P99))
	}
	if was, is := c.Before.Loss, valueOf(c.After.Loss); was != nil && is >= max(2**was, notableLoss) {
		return fmt.Sprintf("The loss of %s went from %s to %s. ", name, model.FormatShare(*was), model.FormatShare(is))
	}
	return ""
}

func (a *asking) moves(before, after *period) (moves []Move, compared int) {
	index := map[[2]model.Place]int{}
	for _, flow := range slices.SortedFunc(maps.Keys(after.paths), model.Flow.Compare) {
		if before.paths[flow] == nil {
			continue
		}
		compared++
		was, is := before.paths[flow].usual(), after.paths[flow].newcomer(*before.paths[flow])
		for i := range min(len(was.Steps), len(is.Steps)) {
			fork := [2]model.Place{was.Place(i), is.Place(i)}
			if fork[0] == fork[1] {
				continue
			}
			if _, ok := index[fork]; !ok {
				index[fork] = len(moves)
				moves = append(moves, Move{From: fork[0].Label(a.names), To: fork[1].Label(a.names), Example: a.ref(flow)})
			}
			moves[index[fork]].Flows++
			break
		}
	}
	slices.SortStableFunc(moves, func(m, n Move) int { return cmp.Compare(n.Flows, m.Flows) })
	return moves, compared
}

// newcomer returns the busiest path that old lacks, if it carried a tenth of
// the packets, and otherwise the usual one. A detour that ended still shows.
func (c pathCounts) newcomer(old pathCounts) *model.Path {
	var total uint64
	for _, p := range c {
		total += p.packets
	}
	fresh := slices.DeleteFunc(slices.Clone(c), func(p pathCount) bool {
		return 10*p.packets < total || slices.ContainsFunc(old, func(o pathCount) bool { return o.path.ID == p.path.ID })
	})
	return cmp.Or(fresh.usual(), c.usual())
}

func changedLinks(before, after *period) []LinkChange {
	all, busiest := map[model.Place]Link{}, 0.0
	for _, links := range []map[model.Place]Link{before.links, after.links} {
		for place, l := range links {
			all[place], busiest = l, max(busiest, valueOf(l.Bps))
		}
	}
	// The floors keep a doubling of next to nothing from counting.
	doublings := func(x, y, floor float64) float64 { return math.Abs(math.Log2(max(x, floor) / max(y, floor))) }
	size := func(c LinkChange) float64 {
		size := doublings(valueOf(c.Before.Bps), valueOf(c.After.Bps), busiest/50+1)
		if was, is := c.Before.DelayMean, c.After.DelayMean; was != nil && is != nil {
			size = max(size, doublings(float64(*was), float64(*is), float64(10*time.Microsecond)))
		}
		return size
	}
	var changes []LinkChange
	for _, place := range slices.SortedFunc(maps.Keys(all), model.Place.Compare) {
		c := LinkChange{At: all[place].At, Before: before.links[place], After: after.links[place]}
		if c.Before.At, c.After.At = c.At, c.At; size(c) >= 1 {
			changes = append(changes, c)
		}
	}
	slices.SortStableFunc(changes, func(c, d LinkChange) int { return cmp.Compare(size(d), size(c)) })
	return changes
}
