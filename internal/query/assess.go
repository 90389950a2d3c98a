package query

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// With no objective to go by, these decide what is worth blaming the network for.
const (
	notableLoss  = 0.001
	notableP99   = time.Millisecond
	notableSpike = 10 * time.Millisecond
	// maxSuspects is how many of the range's newest incidents are held against the rows.
	maxSuspects = 200
)

// Blame is the answer to "is it the network?".
type Blame string

// The answers.
const (
	Yes        Blame = "yes"
	Maybe      Blame = "maybe"
	No         Blame = "no"
	CannotTell Blame = "unknown"
)

// Assessment says whether the network hurt the flows that match.
type Assessment struct {
	// Yes: an incident hurt them, or 0.1% were lost. Maybe: fewer were lost, they queued, or they crossed an incident.
	// No: delay and loss were both measured and fine. Unknown: too little was measured.
	Network Blame `json:"network"`
	// The answer in a sentence, with figures.
	Answer   string   `json:"answer"`
	Findings []string `json:"findings"`
	// What the telemetry could not see.
	NotObserved []string `json:"not_observed"`
	// The ids of the incidents that the findings name.
	Incidents []string `json:"incidents"`
}

// inquiry gathers, row by row, what an assessment needs.
type inquiry struct {
	*asking
	total    tally
	axis     Axis
	seen     []bool
	paths    groups[uint64, model.Path]
	suspects []suspect
	// The hop with the longest delay.
	slowest   time.Duration
	slowestAt model.Place
	// Packets that a node found late or queued, without giving a delay.
	flagged uint64
}

type suspect struct {
	model.Incident
	places  []model.Place
	crossed bool
}

func (a *asking) newInquiry() *inquiry {
	q := &inquiry{asking: a, axis: a.axis(a.span, 100), paths: groups[uint64, model.Path]{}}
	q.seen = make([]bool, q.axis.Points)
	for _, in := range slices.Backward(a.findIncidents(store.Scan{Span: a.span})) {
		if len(q.suspects) == maxSuspects {
			a.truncate(maxSuspects, "incidents")
			break
		}
		q.suspects = append(q.suspects, suspect{Incident: in, places: placesOf(&in)})
	}
	return q
}

func (q *inquiry) add(r *model.FlowRow) {
	q.total.add(r)
	if r.Packets+r.Lost > 0 {
		q.axis.spread(r.Span, func(i int, _ float64) { q.seen[i] = true })
	}
	if p := q.paths.at(q.asking, r.Path.ID, "paths"); p != nil {
		*p = *r.Path
	}
	for i := range min(len(r.Hops), len(r.Path.Steps)) {
		if d := r.Hops[i].DelayMax; d > q.slowest || d == q.slowest && d > 0 && r.Path.Place(i).Compare(q.slowestAt) < 0 {
			q.slowest, q.slowestAt = d, r.Path.Place(i)
		}
	}
	if r.Delay.Count == 0 && len(r.Tallies) > 0 {
		q.flagged += r.Tallies[0].Late
	}
	for i := range q.suspects {
		if s := &q.suspects[i]; !s.crossed && r.Overlap(s.Span) > 0 {
			s.crossed = slices.ContainsFunc(s.places, func(p model.Place) bool { return r.Path.Index(p) >= 0 })
		}
	}
}

func (q *inquiry) conclude(flows []*flowTally) Assessment {
	out := Assessment{Network: No}
	raise := func(to Blame, format string, args ...any) {
		out.Findings = append(out.Findings, fmt.Sprintf(format, args...))
		if out.Network != Yes && to != No {
			out.Network = to
		}
	}
	hosts := map[model.Flow][]model.Flow{}
	for _, f := range flows {
		hosts[f.flow.Hosts()] = append(hosts[f.flow.Hosts()], f.flow)
	}
	for _, s := range slices.Backward(q.suspects) {
		hurt := slices.ContainsFunc(s.Affected, func(f model.Affected) bool { return q.listed(f.FlowLabel, hosts, flows) })
		const format = "Incident %s (%s at %s, %s) %s."
		switch {
		case hurt:
			raise(Yes, format, s.ID, s.Cause, s.At.PlaceLabel, model.FormatSpan(s.Span), "hurt this traffic")
		case s.crossed:
			raise(Maybe, format, s.ID, s.Cause, s.At.PlaceLabel, model.FormatSpan(s.Span), "was on its path, but does not list it as affected")
		default:
			continue
		}
		out.Incidents = append(out.Incidents, s.ID)
	}
	q.weighLoss(raise)
	q.weighDelay(raise)
	blind := q.blindSpots(&out, hosts)
	if out.Network == No && blind != "" {
		out.Network = CannotTell
	}
	lead := map[Blame]string{Yes: "The network hurt this traffic", Maybe: "The network may have hurt this traffic",
		No: "Not the monitored network", CannotTell: "Cannot tell, as " + blind}[out.Network]
	if gaps, _ := q.gaps(); out.Network == No && len(gaps) > 0 {
		lead += ", in the part of the range when this traffic was seen"
	}
	if out.Answer = lead + "."; q.total.seen() {
		out.Answer = lead + ": " + q.figures() + "."
	}
	return out
}

// listed reports whether a flow that an incident names is among those found.
func (q *inquiry) listed(l model.FlowLabel, hosts map[model.Flow][]model.Flow, flows []*flowTally) bool {
	f, ok := flowOf(l)
	if f.Kind == model.NumberedFlow {
		return slices.ContainsFunc(flows, func(g *flowTally) bool { return q.covers(l, g.flow) })
	}
	return ok && slices.ContainsFunc(hosts[f.Hosts()], func(g model.Flow) bool {
		// Flows pooled by service or hosts say less than the label does.
		pooled := (g == f.Service() || g == f.Hosts()) && (q.filter.Uses(filter.Node) || q.filter.Match(&f, nil))
		return pooled || q.covers(l, g)
	})
}

func (q *inquiry) weighLoss(raise func(Blame, string, ...any)) {
	t := &q.total
	blame := Maybe
	if t.loss() >= notableLoss {
		blame = Yes
	}
	if t.lost > 0 {
		raise(blame, "It lost %s (%s).", model.Plural(t.lost, "packet"), model.FormatShare(t.loss()))
	}
	found := q.findDrops(q.selection())
	for _, d := range head(found.drops, 3) {
		raise(Maybe, "%s lost at %s (%s: %s).", model.Plural(d.Count, "packet"), d.At, d.How, d.Reason)
	}
	for _, l := range head(found.loops, 3) {
		raise(Yes, "%s went round a loop at %s.", model.Plural(l.Count, "packet"), l.At)
	}
	if found.moves > 0 {
		raise(No, "Its path changed %s.", model.Plural(found.moves, "time"))
	}
}

func (q *inquiry) weighDelay(raise func(Blame, string, ...any)) {
	if q.flagged > 0 {
		raise(Maybe, "The nodes counted %s as late.", model.Plural(q.flagged, "packet"))
	}
	h := &q.total.delay
	var floor time.Duration
	if q.total.kinds&(1<<model.OneWay) != 0 {
		floor = h.Min // the links' length is no fault
	}
	if h.Count == 0 || h.Quantile(0.99)-floor < notableP99 && h.Max-floor < notableSpike {
		return
	}
	where := ""
	if q.slowest > 0 {
		where = fmt.Sprintf("; the slowest hop was %s, at up to %s", q.slowestAt.Label(q.names), model.FormatDuration(q.slowest))
	}
	raise(Maybe, "Delay ranged from %s to %s, with a median of %s%s.",
		model.FormatDuration(h.Min), model.FormatDuration(h.Max), model.FormatDuration(h.Quantile(0.5)), where)
}

func (q *inquiry) figures() string {
	t := &q.total
	var parts []string
	if h := &t.delay; h.Count >= 100 {
		parts = append(parts, "p99 "+model.FormatDuration(h.Quantile(0.99)))
	}
	if t.delay.Count > 0 {
		parts = append(parts, "max "+model.FormatDuration(t.delay.Max))
	}
	if q.flagged > 0 {
		parts = append(parts, model.FormatCount(q.flagged)+" late")
	}
	if t.watched > 0 {
		return strings.Join(append(parts, model.FormatCount(t.lost)+" lost of "+model.Plural(t.packets+t.lost, "packet")), ", ")
	}
	return strings.Join(append(parts, model.Plural(t.packets, "packet")+" seen"), ", ")
}
