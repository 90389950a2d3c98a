package query

import (
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

// blindSpots lists what the telemetry did not see. It returns the first reason,
// if any, why the network cannot be cleared.
func (q *inquiry) blindSpots(out *Assessment, hosts map[model.Flow][]model.Flow) (reason string) {
	note := func(why, format string, args ...any) {
		out.NotObserved = append(out.NotObserved, fmt.Sprintf(format, args...))
		if reason == "" {
			reason = why
		}
	}
	t := &q.total
	if !t.seen() {
		note("no telemetry matches in this range", "This traffic: none was sent, it is not watched, or it died before any node reported it.")
		return reason
	}
	if 2*t.watched < t.packets+t.lost {
		note("loss was not measured", "Loss: this telemetry reports only packets that arrive, so a lost one leaves no trace.")
	}
	if t.delay.Count == 0 {
		note("delay was not measured", "Delay: this telemetry gives none that can be used.")
	} else if t.kinds&(1<<model.InSomeNodes) != 0 {
		note("some hops gave no delay", "The delay at some hops: they gave none that can be used.")
	} else if t.kinds == 1<<model.InNodes {
		note("", "Time on the links: only time inside nodes was measured.")
	}
	if timed := share(t.delay.Count, t.packets); t.samplings == 1<<model.Counted && t.delay.Count > 0 && timed < 0.99 {
		why := ""
		if timed < 0.8 {
			why = "the delay of many packets is not known"
		}
		note(why, "The delay of %s of the packets, which are known only from totals.", model.FormatShare(1-timed))
	}
	if t.samplings&(1<<model.OnChange|1<<model.Sampled) != 0 {
		note("", "Most packets: the figures come from %s.", strings.SplitN(t.measured(), "; ", 2)[1])
	}
	if gaps, unseen := q.gaps(); len(gaps) > 0 {
		why := ""
		if 2*unseen > q.axis.observed.Duration() {
			why = "nothing was seen for most of the range"
		}
		note(why, "%s without a report of this traffic, which was idle or unreported: %s.", model.FormatDuration(unseen), listOf(gaps, 3))
	}
	if asked := q.span; q.given("since") && 2*q.observed(asked).Duration() < asked.Duration() {
		note("", "The part of the range outside %s, for which there is no history.", model.FormatSpan(q.observed(asked)))
	}
	if q.lacking {
		note("part of the history is missing from this answer", "What the warnings name.")
	}
	q.lostReports(note)
	if back, ok := q.unseenReturn(hosts); ok {
		note("", "The way back, %s.", back.Label(q.names))
	}
	note("", "The hosts themselves, and any hop before the first or after the last node that reports.")
	return reason
}

// gaps returns the spells, of over a second, in which no row was seen.
func (q *inquiry) gaps() (gaps []string, total time.Duration) {
	var gap model.Span
	for i := range q.axis.Points + 1 {
		if i < q.axis.Points && !q.seen[i] {
			gap = gap.Union(q.axis.Point(i))
			continue
		}
		gap = model.Span{Start: max(gap.Start, q.axis.observed.Start), End: min(gap.End, q.axis.observed.End)}
		if gap.Duration() > time.Second {
			gaps, total = append(gaps, model.FormatSpan(gap)), total+gap.Duration()
		}
		gap = model.Span{}
	}
	return gaps, total
}

// lostReports notes the nodes on the paths whose reports did not all arrive.
func (q *inquiry) lostReports(note func(why, format string, args ...any)) {
	onPath := map[model.Node]bool{}
	for _, p := range q.paths {
		for _, step := range p.Steps {
			onPath[step.Node] = true
		}
	}
	if onPath[model.Node{}] {
		note("", "Part of the path: a hop could not be resolved.")
	}
	var lossy []string
	why := ""
	losses := q.reportLosses()
	for _, node := range slices.SortedFunc(maps.Keys(losses), model.Node.Compare) {
		if lost := losses[node]; onPath[node] && lost >= 0.01 {
			lossy = append(lossy, fmt.Sprintf("%s of those from %s", model.FormatShare(lost), model.Place{Node: node, Port: model.NoPort}.Label(q.names)))
			if lost >= 0.5 {
				why = "most of a node's reports were lost"
			}
		}
	}
	if lossy != nil {
		note(why, "Reports lost on their way here: %s.", listOf(lossy, 3))
	}
}

// unseenReturn finds a pair of hosts, if the question is about one, whose
// traffic was seen in one direction alone.
func (q *inquiry) unseenReturn(hosts map[model.Flow][]model.Flow) (model.Flow, bool) {
	if len(hosts) != 1 || !q.filter.Uses(filter.Net) || q.place.Node.Known() {
		return model.Flow{}, false
	}
	pair := slices.Collect(maps.Keys(hosts))[0]
	return model.Flow{Src: pair.Dst, Dst: pair.Src, Kind: model.HostFlow}, pair.Kind == model.HostFlow
}

func listOf(items []string, most int) string {
	text := strings.Join(head(items, most), "; ")
	if len(items) > most {
		text += fmt.Sprintf("; and %d more", len(items)-most)
	}
	return text
}

// cannotClear says why finding no loss in some traffic does not show that there was none, or is empty.
func (a *asking) cannotClear(t *tally) string {
	switch observed := a.observed(a.span); {
	case !t.seen():
		return "no telemetry shows any traffic that matches in this range"
	case 2*t.watched < t.packets+t.lost:
		return "this telemetry reports only packets that arrive, so a lost one leaves no trace"
	case a.lacking:
		return "part of the history is missing from this answer"
	case 2*t.span.Overlap(observed) < observed.Duration():
		return "this traffic was seen only from " + model.FormatSpan(t.span)
	}
	return a.doubt()
}

// unseenLoss lists the losses that would not have shown.
func (a *asking) unseenLoss(t *tally) (notObserved []string) {
	if offered := t.packets + t.lost; offered == 0 {
		notObserved = append(notObserved, "Any traffic that matches: no telemetry shows it in this range.")
	} else if t.watched < offered {
		notObserved = append(notObserved, fmt.Sprintf(
			"Silent loss among %s of the packets: their telemetry reports only those that arrive.", model.FormatShare(1-share(t.watched, offered))))
	}
	if health := a.examine(nil).health(); health.Silent > 0 {
		notObserved = append(notObserved, fmt.Sprintf("What %d of the %s saw after going silent.", health.Silent, model.Plural(health.Senders, "sender")))
	}
	return notObserved
}
