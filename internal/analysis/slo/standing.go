package slo

import (
	"fmt"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// leastSilence is the shortest silence that makes a verdict stale.
const leastSilence = 3 * time.Second

// Overall returns the verdict on each objective over all the rows so far.
func (e *Evaluator) Overall() []model.Standing {
	standings := make([]model.Standing, 0, len(e.objectives))
	for _, o := range e.objectives {
		total := o.sum()
		s := o.standing(&total, func(t *target) (model.State, string) { return o.overallState(t, &total) })
		if s.State == model.Met {
			e.weighSilence(o, &s)
		}
		standings = append(standings, s)
	}
	return standings
}

// Current returns the verdict on each objective at present.
func (e *Evaluator) Current() []model.Standing {
	standings := make([]model.Standing, 0, len(e.objectives))
	for _, o := range e.objectives {
		total := o.sum()
		fresh := e.now.Add(-Lag - o.Window - leastSilence)
		standings = append(standings, o.standing(&total, func(t *target) (model.State, string) {
			switch {
			case t.broken > 0 && t.lastBad >= fresh:
				return model.Broken, ""
			case t.lastDoubt != 0 && t.lastDoubt >= fresh:
				return model.Unknown, t.whyDoubt
			case t.met > 0 && t.lastMet >= fresh:
				return model.Met, ""
			case o.seen.End < fresh:
				return model.Unknown, "no telemetry for its flows since " + model.FormatTime(o.seen.End)
			case t.lastSaid.why == "":
				return model.Unknown, "its first window has not ended"
			}
			return model.Unknown, t.lastSaid.why
		}))
	}
	return standings
}

func (o *objective) sum() counts {
	total := newCounts(len(o.Latency))
	total.merge(&o.total)
	for _, w := range o.windows {
		total.merge(&w.counts)
	}
	return total
}

func (o *objective) overallState(t *target, total *counts) (model.State, string) {
	// The first and the last window of a flow are usually short of bytes.
	const partialWindows = 2
	switch {
	case t.broken > 0:
		return model.Broken, ""
	case t.lastDoubt != 0:
		return model.Unknown, "up to " + model.FormatTime(t.lastDoubt) + " " + t.whyDoubt
	case t.kind == model.BandwidthKind && t.blind > partialWindows,
		t.kind == model.LatencyKind && t.met > 0 && 5*t.blind > t.met+t.blind,
		t.kind == model.LossKind && t.met > 0 && t.blind > 1 && 5*t.blind > t.met+t.blind:
		return model.Unknown, fmt.Sprintf("in %s of %s %s", model.FormatCount(t.blind), model.Plural(o.judged, "window"), t.whyBlind)
	case t.kind == model.BandwidthKind && t.met > 0:
		return model.Met, ""
	case t.kind == model.BandwidthKind:
		return model.Unknown, t.lastSaid.why
	}
	// No window broke. The whole can still be too thin, or too patchy, to call met.
	r := o.read(t, total, nil)
	if r.state == model.Met || r.state == model.Broken && t.met > 0 {
		return model.Met, ""
	}
	if r.why == "" {
		r.why = t.lastSaid.why
	}
	return model.Unknown, r.why
}

// weighSilence keeps an objective from being met on the strength of its first
// seconds. Flows that stop look the same as flows that are being swallowed.
func (e *Evaluator) weighSilence(o *objective, s *model.Standing) {
	tail := e.input.End.Sub(o.seen.End)
	switch {
	case tail > max(leastSilence, 2*o.Window, 3*o.longestGap, e.input.Duration()/5):
		s.State = model.Unknown
		s.Reason = fmt.Sprintf("met until %s, then no telemetry for its flows for %s: they ended, or they or their reports were lost",
			model.FormatTime(o.seen.End), model.FormatDuration(tail))
	case o.longestGap > max(leastSilence, 2*o.Window):
		s.Reason = "not judged through gaps in its telemetry, the longest " + model.FormatDuration(o.longestGap)
	}
}

func (o *objective) standing(total *counts, state func(*target) (model.State, string)) model.Standing {
	s := model.Standing{
		Name: o.Name, Packets: total.packets + total.lost, Windows: o.judged, BrokenWindows: o.broken,
		LastSeen: o.seen.End, Measured: measured(total, len(o.Latency) > 0),
	}
	var states []model.State
	var doubts []string
	for _, t := range o.targets {
		ts := model.TargetStanding{Kind: t.kind, Target: t.text, Worst: t.worst.value, Overall: o.overallValue(t, total)}
		if ts.State, ts.Reason = state(t); s.Packets == 0 {
			ts.State, ts.Reason = model.Unknown, "no telemetry matched its flows"
		}
		if ts.State == model.Met && t.kind == model.BandwidthKind && ts.Worst == "" {
			ts.Reason = "that much was never offered"
		}
		if ts.State == model.Unknown && (len(doubts) == 0 || doubts[len(doubts)-1] != ts.Reason) {
			doubts = append(doubts, ts.Reason)
		}
		ts.Budget = o.budget(t, total)
		states, s.Targets = append(states, ts.State), append(s.Targets, ts)
	}
	if s.State = combine(states); s.State == model.Unknown {
		s.Reason = strings.Join(doubts, "; ")
	}
	return s
}

// budget counts a target's bad packets, among those of which that is known.
func (o *objective) budget(t *target, total *counts) model.Budget {
	switch {
	case total.sampled(model.OnChange) || total.sampled(model.WhenEventful): // no sample of packets
	case t.kind == model.LatencyKind:
		// A lower bound on a delay can show a packet to be late, but not on time.
		surely := total.some.late[t.index]
		return model.Budget{Bad: total.whole.late[t.index] + surely, Judged: total.whole.timed[t.index] + surely, Share: 1 - o.Latency[t.index].Quantile}
	case t.kind == model.LossKind && t.met+t.broken > 0:
		return model.Budget{Bad: total.lost, Judged: total.packets + total.lost, Share: o.Loss.Share}
	}
	return model.Budget{}
}

func (o *objective) overallValue(t *target, total *counts) string {
	switch {
	case total.packets+total.lost == 0:
		return ""
	case t.kind == model.LatencyKind:
		return readLatency(o.Latency[t.index], t.index, total, nil).value
	case t.kind == model.LossKind:
		if total.lost > 0 && !total.sampled(model.OnChange) {
			return model.FormatShare(float64(total.lost) / float64(total.packets+total.lost))
		}
		return readLoss(o.Loss, total).value
	case total.sampled(model.OnChange), total.bytes+total.lostBytes == 0:
		return ""
	}
	return model.FormatRate(8 * total.bytes / o.Window.Seconds() / float64(max(o.judged, 1)))
}

// measured says which delay was judged, and how the packets were sampled.
func measured(c *counts, withDelay bool) string {
	var parts []string
	for kind := model.InNodes; withDelay && kind <= model.InSomeNodes; kind++ {
		if c.delayKinds&(1<<kind) != 0 && (kind != model.InSomeNodes || c.some.Count > c.whole.Count) {
			parts = append(parts, kind.String())
		}
	}
	if untimed := c.untimed(); untimed >= WorthSaying && untimed < 1 {
		parts = append(parts, "on "+model.FormatShare(1-untimed)+" of the packets")
	}
	for s := model.PerPacket; s <= model.WhenEventful; s++ {
		if c.sampled(s) {
			parts = append(parts, s.String())
		}
	}
	return strings.Join(parts, "; ")
}
