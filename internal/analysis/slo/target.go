package slo

import (
	"math"

	"github.com/hopsight/hopsight/internal/model"
)

// target is one bound of an objective, with its record so far.
type target struct {
	kind model.TargetKind
	text string
	// index is its place among the objective's latency targets.
	index int

	met, broken uint64
	// blind counts the windows that had traffic, in which it may have broken unseen.
	blind    uint64
	whyBlind string
	worst    reading
	lastMet  model.Time
	lastBad  model.Time
	lastSaid reading
	// lastDoubt ends the last window in which there were signs of a breach, short of proof.
	lastDoubt model.Time
	whyDoubt  string
}

// reading is the verdict on one target in one window.
type reading struct {
	state    model.State
	value    string
	severity float64
	allowed  uint64
	// why says why the state is unknown.
	why string
	// thin is set when all that is lacking is more packets.
	thin bool
	// doubtful is set when there are signs of a breach, short of proof.
	doubtful bool
}

func targetsOf(o *model.Objective) []*target {
	var targets []*target
	for i, l := range o.Latency {
		text := l.Statistic() + " < " + model.FormatDuration(l.Limit)
		if l.Limit == 0 {
			text = "the sender's own delay limit"
		}
		targets = append(targets, &target{kind: model.LatencyKind, text: text, index: i})
	}
	if o.Loss != nil {
		text := "loss < " + model.FormatShare(o.Loss.Share)
		switch {
		case o.Loss.Share == 0 && o.Loss.Spare == 0:
			text = "no loss"
		case o.Loss.Share == 0:
			text = "at most " + model.Plural(o.Loss.Spare, "lost packet")
		}
		targets = append(targets, &target{kind: model.LossKind, text: text})
	}
	if o.Bandwidth > 0 {
		targets = append(targets, &target{kind: model.BandwidthKind, text: "bandwidth > " + model.FormatRate(o.Bandwidth)})
	}
	return targets
}

// enough returns how many packets a percentile needs: 100 for p99.
func enough(l model.LatencyTarget) uint64 {
	if l.Quantile >= 1 {
		return 1
	}
	return uint64(math.Ceil(1/(1-l.Quantile) - 1e-6))
}

// allowedLate returns how many of n packets may be late.
func allowedLate(l model.LatencyTarget, n uint64) uint64 {
	return uint64((1-l.Quantile)*float64(max(n, enough(l)))+1e-6) + l.Spare
}

// readLatency judges one latency target. A window with too few packets for
// its percentile borrows from the earlier windows, nearest last.
func readLatency(l model.LatencyTarget, i int, c *counts, earlier []*window) reading {
	d, lowerBound := &c.whole, false
	if c.some.timed[i] > c.whole.timed[i] && c.whole.late[i] <= allowedLate(l, c.whole.timed[i]) ||
		c.some.late[i] > allowedLate(l, c.whole.timed[i]+c.some.timed[i])+c.whole.late[i] {
		d, lowerBound = &c.some, true
	}
	late, timed := d.late[i], d.timed[i]
	if timed == 0 {
		why := "the telemetry carries no delay"
		if c.sampled(model.Counted) || c.sampled(model.WhenEventful) {
			why = "the sender gives no delays, or only counts packets over another limit"
		}
		return reading{state: model.Unknown, why: why, thin: c.packets == 0}
	}
	r := reading{state: model.Met, allowed: allowedLate(l, timed)}
	if d.Count > 0 {
		value := d.Quantile(l.Quantile)
		if late > r.allowed {
			value = max(value, l.Limit) // the exact count outranks the bin
		}
		r.value, r.severity = model.FormatDuration(value), float64(value)
	} else {
		r.value, r.severity = model.FormatCount(late)+" of "+model.Plural(timed, "packet")+" late", float64(late)
	}
	if c.sampled(model.OnChange) && l.Quantile < 1 && late > 0 {
		if late < timed {
			r.state, r.why = model.Unknown, "reports sent on change are no sample of packets, and some were late"
		} else {
			r.state = model.Broken
		}
		return r
	}

	pooledLate, pooled := late, timed
	for j := len(earlier) - 1; j >= 0 && pooled < enough(l); j-- {
		e := &earlier[j].whole
		if lowerBound {
			e = &earlier[j].some
		}
		pooledLate, pooled = pooledLate+e.late[i], pooled+e.timed[i]
	}
	switch {
	case late > r.allowed, late > 0 && pooledLate > allowedLate(l, pooled):
		r.state = model.Broken
	case lowerBound:
		r.state, r.why = model.Unknown, "some hops gave no delay, so the total is only a lower bound"
	case pooled < enough(l):
		r.state, r.why, r.thin = model.Unknown, l.Statistic()+" needs at least "+model.Plural(enough(l), "packet"), true
	}
	return r
}

const lossHidden = "this telemetry would not show a lost packet (if the nodes report every drop, set reports_drops on them)"

func readLoss(l *model.LossTarget, c *counts) reading {
	sent := c.packets + c.lost
	if sent == 0 {
		return reading{state: model.Unknown, why: "no packets were seen", thin: true}
	}
	share := float64(c.lost) / float64(sent)
	r := reading{state: model.Met, value: model.FormatShare(share), severity: share, allowed: uint64(l.Share*float64(sent)+1e-9) + l.Spare}
	switch {
	case c.sampled(model.OnChange) && c.lost > 0 && l.Share > 0:
		return reading{state: model.Unknown, why: "reports sent on change do not count the packets that arrived"}
	case c.lost > r.allowed:
		r.state = model.Broken
	case c.lost == 0 && c.reported > r.allowed:
		return reading{state: model.Unknown, why: "nodes reported dropping " + model.Plural(c.reported, "packet") + " that the edges counted as delivered"}
	case c.lost+c.suspected > r.allowed:
		return reading{state: model.Unknown, doubtful: true,
			why: "about " + model.Plural(c.suspected, "packet") + " more went unseen than lost reports explain: too few to prove a loss, but enough to break it"}
	case c.covered < c.packets/2+c.packets%2:
		return reading{state: model.Unknown, why: lossHidden}
	}
	return r
}

const offerHidden = "less arrived than the target, and this telemetry does not show how much was offered"

func readBandwidth(target float64, c *counts, seconds float64) reading {
	if c.sampled(model.OnChange) {
		return reading{state: model.Unknown, why: "reports sent on change do not count bytes"}
	}
	if c.bytes+c.lostBytes == 0 {
		return reading{state: model.Unknown, why: "the telemetry gives no packet sizes"}
	}
	delivered, offered := 8*c.bytes/seconds, 8*(c.bytes+c.lostBytes)/seconds
	r := reading{state: model.Met, value: model.FormatRate(delivered), severity: -delivered}
	switch {
	case delivered >= target:
	case offered >= target:
		r.state = model.Broken
	case c.showsLoss:
		// Too little was offered for the value to mean anything.
		r.value, r.severity = "", math.Inf(-1)
	default:
		return reading{state: model.Unknown, why: offerHidden}
	}
	return r
}
