package analysis_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/model"
)

func TestAnObjectiveIsMetOnlyOnEvidence(t *testing.T) {
	each := func(change func(*model.Journey)) func(time.Duration, *model.Journey) bool {
		return func(_ time.Duration, j *model.Journey) bool { change(j); return true }
	}
	showsLoss := each(func(j *model.Journey) { j.ShowsLoss = true })
	suspect := func(length time.Duration) func(time.Duration, *model.Journey) bool {
		return func(now time.Duration, j *model.Journey) bool {
			if j.ShowsLoss = true; now >= 5*s && now < 5*s+length {
				j.Verdict, j.Drop = 0, model.Drop{Inferred: true}
			}
			return true
		}
	}
	latency := objective(1, 0.99, 5*ms)
	loss := model.Objective{Loss: &model.LossTarget{Share: 0.01}, Match: latency.Match}
	bandwidth := model.Objective{Bandwidth: 2e6, Match: latency.Match}
	for name, c := range map[string]struct {
		objective model.Objective
		rate      func(time.Duration) float64
		edit      func(time.Duration, *model.Journey) bool
		want      model.State
		why       string
	}{
		"healthy":                 {latency, steady(500), nil, model.Met, ""},
		"thin windows are pooled": {latency, steady(10), nil, model.Met, ""},
		"too few for a p99":       {latency, steady(2), nil, model.Unknown, "at least 100 packets"},
		"few, and all late":       {latency, steady(2), hold(2, 3, 9*ms, 1, 0, time.Hour), model.Broken, ""},
		"one late in a thousand":  {latency, steady(1000), hold(2, 3, 9*ms, 1, 5*s, 5001*ms), model.Met, ""},
		"nothing matches":         {latency, steady(0), nil, model.Unknown, "no telemetry matched"},
		"falls silent":            {latency, burst(0, 500, 0, 5*s), nil, model.Unknown, "then no telemetry"},
		"no delays":               {latency, steady(500), each(func(j *model.Journey) { j.Hops = nil }), model.Unknown, "no delay"},
		"a hop gives no delay":    {latency, steady(500), each(func(j *model.Journey) { j.Hops[2].Has = 0 }), model.Unknown, "lower bound"},
		"a hop falls silent": {latency, steady(500), func(now time.Duration, j *model.Journey) bool {
			if now > 10*s {
				j.Hops[1].Has = model.Filled
			}
			return true
		}, model.Unknown, "of 20 windows"},
		"loss that would show":     {loss, steady(500), showsLoss, model.Met, ""},
		"loss that would not show": {loss, steady(500), nil, model.Unknown, "would not show"},
		"a drop report shows no silent loss": {loss, steady(500), func(now time.Duration, j *model.Journey) bool {
			if now == 5*s {
				lose(j, model.Drop{Reason: "ACL"})
			}
			return true
		}, model.Unknown, "would not show"},
		"suspected loss that would break it": {loss, steady(500), suspect(100 * ms), model.Unknown, "too few to prove"},
		"suspected loss that would not":      {loss, steady(500), suspect(6 * ms), model.Met, ""},
		"enough bandwidth":                   {bandwidth, steady(500), nil, model.Met, ""},
		"less is offered":                    {bandwidth, burst(500, 50, 5*s, 10*s), showsLoss, model.Met, ""},
		"less arrives, who knows":            {bandwidth, burst(500, 50, 5*s, 10*s), nil, model.Unknown, "how much was offered"},
		"reports on change": {latency, steady(500), func(now time.Duration, j *model.Journey) bool {
			j.Sampling = model.OnChange
			return hold(2, 3, 9*ms, 1, 5*s, 5200*ms)(now, j)
		}, model.Unknown, "on change"},
	} {
		n := network{length: 20 * s, edit: c.edit, flows: []flow{{src: 1, dst: 9, path: through, rate: c.rate}, {src: 2, dst: 9, path: aside, rate: steady(10)}}}
		n.config.Objectives = []model.Objective{c.objective}
		out := n.run()
		if got := out.overall[0]; got.State != c.want || !strings.Contains(got.Reason, c.why) {
			t.Errorf("%s: %s (%s), want %s (%s)", name, got.State, got.Reason, c.want, c.why)
		}
		if (len(out.incidents) > 0) != (c.want == model.Broken) {
			t.Errorf("%s: incidents are %+v", name, out.incidents)
		}
	}
}

func TestTheCurrentStateFollowsTheLatestWindows(t *testing.T) {
	for want, n := range map[model.State]network{
		model.Met:     watched(20*s, hold(2, 3, 30*ms, 1, 2*s, 4*s)),
		model.Broken:  watched(20*s, hold(2, 3, 30*ms, 1, 15*s, 20*s)),
		model.Unknown: watched(20*s, func(now time.Duration, _ *model.Journey) bool { return now < 12*s }),
	} {
		if got := n.run().current[0]; got.State != want {
			t.Errorf("got %s (%s), want %s", got.State, got.Reason, want)
		}
	}
}

func TestReportedDropsThatTheEdgesMissedAreNotMet(t *testing.T) {
	a := analysis.New(analysis.Options{Objectives: []model.Objective{{Loss: &model.LossTarget{Share: 0.01}}}})
	span, key := model.Span{End: model.Time(s)}, flow{src: 1, dst: 9}.journey(0, nil).Flow
	a.Add(&model.Batch{
		Flows:  []model.FlowRow{{Span: span, Flow: key, Path: model.NewPath(nil, false), Packets: 100, ShowsLoss: true}},
		Events: []model.Event{{Span: span, Flow: key, Count: 50}},
	})
	a.Close()
	if got := a.Overall()[0]; got.State != model.Unknown || !strings.Contains(got.Reason, "50 packets") {
		t.Errorf("%s (%s)", got.State, got.Reason)
	}
}
