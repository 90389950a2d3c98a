package analysis_test

import (
	"math"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

var (
	through = []uint64{1, 2, 3}
	joining = []uint64{4, 2, 3}
	aside   = []uint64{4, 2, 5}
)

// watched has host 1 under an objective, crossing node 2 towards node 3.
func watched(length time.Duration, edit func(time.Duration, *model.Journey) bool, others ...flow) network {
	return network{
		config: config.Config{Objectives: []model.Objective{objective(1, 0.95, 5*ms)}}, length: length, edit: edit,
		flows: append([]flow{{src: 1, dst: 9, path: through, rate: steady(500)}}, others...),
	}
}

func withSpeed(n network, packetsPerSecond uint64) network {
	n.config.Nodes = []config.Node{{ID: model.NodeID(2), Ports: []config.Port{{ID: 3, Speed: 8000 * packetsPerSecond}}}}
	return n
}

func wantSaid(t *testing.T, in model.Incident, words string) {
	t.Helper()
	if !strings.Contains(strings.Join(in.Evidence, " "), words) {
		t.Errorf("the evidence does not say %q: %q", words, in.Evidence)
	}
}

func TestBurstIsBlamedAndNeitherTheLargestFlowNorABurstElsewhere(t *testing.T) {
	out := watched(10*s, hold(2, 3, 30*ms, 300, 5*s, 5100*ms),
		flow{src: 2, dst: 9, path: joining, rate: steady(6000)},
		flow{src: 3, dst: 9, path: joining, rate: burst(500, 5000, 5*s, 5100*ms)},
		flow{src: 4, dst: 8, path: aside, rate: burst(500, 20000, 5*s, 5100*ms)},
	).run()
	in := out.one(t, model.Contention, "2", 3)
	if c := in.Culprits[0]; math.Abs(c.Bps-40e6) > 2e6 || math.Abs(c.UsualBps-4e6) > 0.2e6 {
		t.Errorf("the culprit sent %v, usually %v; want 40 and 4 Mbit/s", c.Bps, c.UsualBps)
	}
	if len(in.Affected) != 1 || in.Affected[0].Late != 50 || len(in.Bystanders) != 1 || in.Bystanders[0].Src != host(2) {
		t.Errorf("affected %+v, bystanders %v", in.Affected, in.Bystanders)
	}
	if in.Confidence != model.High || in.At.Next != "3" || in.Open || in.Span != (model.Span{Start: model.Time(5 * s), End: model.Time(5100 * ms)}) {
		t.Errorf("incident is %+v", in)
	}
	if out.firstSeen > 8*s {
		t.Errorf("announced at %v, more than 2 s after the window ended", out.firstSeen)
	}
}

func TestOverloadThatBuildsSlowlyIsOneIncident(t *testing.T) {
	ramp := func(top float64) func(time.Duration) float64 {
		return func(now time.Duration) float64 { return 300 + top*min(max((now-25*s).Seconds()/20, 0), 1) }
	}
	in := watched(200*s, hold(2, 3, 40*ms, 400, 43*s, 190*s),
		flow{src: 2, dst: 9, path: joining, rate: steady(1500)},
		flow{src: 3, dst: 9, path: joining, rate: ramp(400)},
		flow{src: 4, dst: 9, path: joining, rate: ramp(700)},
	).run().one(t, model.Contention, "2", 4, 3)
	if in.Breaches[0].Windows != 147 || math.Abs(in.Culprits[0].UsualBps-2.4e6) > 0.2e6 || math.Abs(float64(in.Affected[0].Packets)-73500) > 200 {
		t.Errorf("breaches %+v, culprits %+v, affected %+v", in.Breaches, in.Culprits, in.Affected)
	}
}

func TestNewConnectionsOfASteadyClientAreNotGuilty(t *testing.T) {
	watched(40*s, hold(2, 3, 30*ms, 300, 35*s, 35200*ms),
		flow{src: 2, dst: 9, path: joining, rate: steady(3000), lifetime: 70 * ms},
		flow{src: 3, dst: 9, path: joining, rate: burst(0, 2000, 35*s, 35200*ms)},
	).run().one(t, model.Contention, "2", 3)
}

func TestYoungSteadyFlowIsNotBlamedForAnothersBurst(t *testing.T) {
	watched(40*s, hold(2, 3, 30*ms, 300, 30*s, 30200*ms),
		flow{src: 2, dst: 9, path: joining, rate: burst(0, 4000, 22*s, 40*s)},
		flow{src: 3, dst: 9, path: joining, rate: burst(100, 2500, 30*s, 30200*ms)},
	).run().one(t, model.Contention, "2", 3)
}

func TestIncastListsEverySenderAndWhatTheyShare(t *testing.T) {
	var senders []flow
	var want []byte
	for src := byte(10); src < 40; src++ {
		senders, want = append(senders, flow{src: src, dst: 9, path: joining, rate: burst(0, 500, 3*s, 3100*ms)}), append(want, src)
	}
	in := watched(6*s, hold(2, 3, 30*ms, 300, 3*s, 3100*ms), senders...).run().one(t, model.Contention, "2", want...)
	wantSaid(t, in, "all to 10.0.0.9 on port 443")
}

func TestNobodyIsBlamedWhenNobodyChanged(t *testing.T) {
	n := watched(10*s, hold(2, 3, 30*ms, 300, 5*s, 6*s), flow{src: 2, dst: 9, path: joining, rate: steady(3000)})
	wantSaid(t, withSpeed(n, 10000).run().one(t, model.Contention, "2"), "the rest is unmonitored traffic")
	full := withSpeed(n, 3600).run().one(t, model.Contention, "2")
	if wantSaid(t, full, "the port is simply full. "); full.Largest[0].Src != host(2) {
		t.Errorf("largest users are %+v", full.Largest)
	}
	if in := n.run().one(t, model.Contention, "2"); in.Confidence == model.High {
		t.Error("with no speed known, the confidence is high")
	}
}

func TestSmallRiseIsNotBlamedForAnUnmonitoredFlood(t *testing.T) {
	n := watched(10*s, hold(2, 3, 30*ms, 300, 5*s, 6*s), flow{src: 2, dst: 9, path: joining, rate: burst(500, 1000, 5*s, 6*s)})
	withSpeed(n, 10000).run().one(t, model.Contention, "2")
}

func TestSlowHopHasNoCulpritEvenBesideABurst(t *testing.T) {
	watched(10*s, hold(2, 3, 30*ms, 1, 5*s, 7*s), flow{src: 3, dst: 9, path: joining, rate: burst(100, 2000, 5*s, 7*s)}).run().one(t, model.SlowHop, "2")
}

func TestPlaceIsJudgedAgainstItsOwnNormal(t *testing.T) {
	always, briefly := hold(1, 2, 4*ms, 1, 0, time.Hour), hold(3, 99, 2*ms, 1, 5*s, 7*s)
	watched(10*s, func(now time.Duration, j *model.Journey) bool { return always(now, j) && briefly(now, j) }).run().one(t, model.SlowHop, "3")
}

func TestInputThatBeginsInTroubleUsesWhatCameAfter(t *testing.T) {
	in := watched(10*s, hold(2, 3, 30*ms, 300, 0, 2*s),
		flow{src: 2, dst: 9, path: joining, rate: steady(4000)},
		flow{src: 3, dst: 9, path: joining, rate: burst(100, 3000, 0, 2*s)},
	).run().one(t, model.Contention, "2", 3)
	if in.Confidence == model.High {
		t.Error("with no calm time before it, the confidence is high")
	}
}

func TestOneCauseThatBreaksTwoObjectivesIsOneIncident(t *testing.T) {
	n := watched(10*s, hold(2, 3, 30*ms, 1, 4*s, 7*s), flow{src: 2, dst: 9, path: joining, rate: steady(500)})
	n.config.Objectives = append(n.config.Objectives, objective(2, 1, 10*ms))
	if in := n.run().one(t, model.SlowHop, "2"); len(in.Breaches) != 2 || len(in.Affected) != 2 {
		t.Errorf("breaches %+v, affected %+v", in.Breaches, in.Affected)
	}
}

func TestTwoCausesAreTwoIncidents(t *testing.T) {
	first, second := hold(2, 3, 30*ms, 1, 3*s, 4*s), hold(1, 2, 30*ms, 1, 4*s, 5*s)
	out := watched(10*s, func(now time.Duration, j *model.Journey) bool { return first(now, j) && second(now, j) }).run()
	if len(out.incidents) != 2 || out.incidents[0].At.Node != "2" || out.incidents[1].At.Node != "1" {
		t.Errorf("incidents are %+v", out.incidents)
	}
}

func TestOnlyLastingContentionIsAnIncidentWithNoObjective(t *testing.T) {
	for length, want := range map[time.Duration]int{200 * ms: 0, 3 * s: 1} {
		n := watched(10*s, hold(2, 3, 30*ms, 300, 4*s, 4*s+length), flow{src: 3, dst: 9, path: joining, rate: burst(100, 2000, 4*s, 4*s+length)})
		if n.config.Objectives = nil; len(n.run().incidents) != want {
			t.Errorf("a queue that stands for %v gives %+v", length, n.run().incidents)
		}
	}
}

func TestSlowerPathIsAPathChange(t *testing.T) {
	detour := flow{src: 1, dst: 9, path: []uint64{1, 6, 7, 3}}
	slow := hold(6, 7, 8*ms, 1, 0, time.Hour)
	watched(40*s, func(now time.Duration, j *model.Journey) bool {
		if now >= 5*s {
			*j = detour.journey(now, nil)
		}
		return slow(now, j)
	}).run().one(t, model.PathChange, "1")
}

func TestLossIsToldApartByWhoOwnedUpAndWhomItHit(t *testing.T) {
	inferred := model.Drop{Inferred: true}
	for _, c := range []struct {
		cause model.Cause
		drop  model.Drop
		hits  func(n int, j *model.Journey) bool
		said  string
	}{
		{model.ReportedDrop, model.Drop{Reason: "ACL deny (80)"}, func(n int, _ *model.Journey) bool { return n%7 == 0 }, "reported dropping"},
		{model.LossyLink, inferred, func(n int, _ *model.Journey) bool { return n%21 == 0 }, "inferred"},
		{model.Blackhole, inferred, func(_ int, j *model.Journey) bool { return j.Hops[0].Node == model.NodeID(4) }, "1 other flow crossed unharmed"},
	} {
		var seen int
		var lost uint64
		in := watched(10*s, func(now time.Duration, j *model.Journey) bool {
			if seen++; now >= 3*s && now < 6*s && c.hits(seen, j) {
				lose(j, c.drop)
				lost++
			}
			return true
		}, flow{src: 2, dst: 9, path: joining, rate: steady(500)}).run().one(t, c.cause, "2")
		wantSaid(t, in, c.said)
		for _, a := range in.Affected {
			lost -= a.Lost
		}
		if lost != 0 {
			t.Errorf("%s: the affected flows' losses are off by %d", c.cause, int64(lost))
		}
	}
}

func TestQueueDropsBelongToTheirContention(t *testing.T) {
	queue := hold(2, 3, 30*ms, 300, 5*s, 6*s)
	n := watched(10*s, func(now time.Duration, j *model.Journey) bool {
		if queue(now, j); now >= 5*s && now < 6*s && now%(10*ms) < 2*ms {
			lose(j, model.Drop{Class: model.QueueDrop, Reason: "queue full (71)"})
		}
		return true
	}, flow{src: 3, dst: 9, path: joining, rate: burst(100, 3000, 5*s, 6*s)})
	n.config.Objectives[0].Loss, n.config.Objectives[0].Bandwidth = &model.LossTarget{Share: 0.01}, 3.5e6
	if in := n.run().one(t, model.Contention, "2", 3); len(in.Breaches) != 3 {
		t.Errorf("breaches are %+v, want latency, loss and bandwidth", in.Breaches)
	}
}

func TestLossWithNoPlaceIsNotGivenACauseOnThinEvidence(t *testing.T) {
	edges := func(from, to time.Duration) []model.Incident {
		var incidents []model.Incident
		a := analysis.New(analysis.Options{OnIncident: func(in model.Incident) { incidents = append(incidents, in) }})
		j := flow{src: 1, dst: 9, path: through}.journey(0, nil)
		path := model.NewPath([]model.Step{j.Hops[0].Step, j.Hops[1].Step, j.Hops[2].Step}, false)
		for now := s; now < 10*s; now += 100 * ms {
			row := model.FlowRow{Span: model.Span{Start: model.Time(now - 100*ms), End: model.Time(now)}, Flow: j.Flow, Path: path, Packets: 100, Sampling: model.Counted}
			if from < now && now <= to {
				row.Lost = 5
			}
			a.Add(&model.Batch{Now: row.End, Flows: []model.FlowRow{row}})
			a.Advance(row.End)
		}
		a.Close()
		return incidents
	}
	for to, want := range map[time.Duration]model.Cause{3100 * ms: model.UnknownCause, 6 * s: model.LossyLink} {
		incidents := edges(3*s, to)
		if in := incidents[len(incidents)-1]; in.ID != "1" || in.Cause != want || in.Confidence != model.Low || len(in.At.Candidates) != 2 {
			t.Errorf("a loss until %v gives %+v", to, in)
		}
	}
}

func TestPacketsLastSeenBeforeAFullQueueFellOffIt(t *testing.T) {
	queue := hold(2, 3, 30*ms, 300, 5*s, 6*s)
	in := watched(10*s, func(now time.Duration, j *model.Journey) bool {
		if queue(now, j); now >= 5300*ms && now < 6*s && now%(10*ms) < 2*ms {
			at := model.Place{Node: j.Hops[0].Node, Port: j.Hops[0].Out, Next: j.Hops[1].Node}
			j.Verdict, j.Hops, j.Drop = model.Dropped, j.Hops[:1], model.Drop{At: at, Inferred: true}
		}
		return true
	}, flow{src: 3, dst: 9, path: joining, rate: burst(100, 3000, 5*s, 6*s)}).run().one(t, model.Contention, "2", 3)
	wantSaid(t, in, "inferred")
}

func TestDelayInRoutersThatTakeNoPartIsBetweenTheEnds(t *testing.T) {
	var last model.Incident
	a := analysis.New(analysis.Options{Objectives: []model.Objective{objective(1, 0.95, 5*ms)}, OnIncident: func(in model.Incident) { last = in }})
	path := model.NewPath([]model.Step{{Node: model.NodeID(1), Out: 2}, {Node: model.NodeID(3), Out: 9}}, false)
	for now := s; now < 10*s; now += 100 * ms {
		batch := model.Batch{Now: model.Time(now)}
		for _, src := range []byte{1, 2} {
			row := model.FlowRow{
				Span: model.Span{Start: model.Time(now - 100*ms), End: model.Time(now)}, Flow: flow{src: src, dst: 9}.journey(0, nil).Flow, Path: path,
				Packets: 50, Sampling: model.Counted, DelayKind: model.AboveFloor, Hops: []model.HopStats{{Marks: model.Watched}, {Marks: model.Watched}},
			}
			delay := ms
			if 5*s < now && now <= 6*s {
				row.Packets, delay = row.Packets*uint64(src*src*src), 40*ms
				row.Hops[0] = model.HopStats{DelayMax: delay, Marks: model.Watched | model.Worst | model.Beyond}
			}
			row.Bytes = 1000 * row.Packets
			row.Delay.Add(delay, uint32(row.Packets))
			batch.Flows = append(batch.Flows, row)
			batch.Ports = append(batch.Ports, model.PortRow{Span: row.Span, Place: path.Place(0), Own: true, Packets: 1, Speed: 10e9, HopStats: model.HopStats{Delays: 1, DelaySum: 10, DelayMax: 10, Marks: model.QueueSeen}})
		}
		a.Add(&batch)
		a.Advance(batch.Now)
	}
	a.Close()
	if in := (outcome{incidents: []model.Incident{last}}).one(t, model.Contention, "1", 2); !strings.Contains(in.Verdict, "between node 1 port 2 and node 3") {
		t.Errorf("the verdict is %q", in.Verdict)
	}
}

func TestABlackHoleBeforeASilentNodeMayBeOnlyItsTelemetry(t *testing.T) {
	n := watched(10*s, func(now time.Duration, j *model.Journey) bool {
		if now >= 3*s && now < 5*s {
			lose(j, model.Drop{Inferred: true})
		}
		return true
	})
	if in := n.run().one(t, model.Blackhole, "2"); in.Confidence != model.Medium {
		t.Errorf("confidence is %s", in.Confidence)
	}
	n.gap = &model.Coverage{Span: model.Span{Start: model.Time(5 * s), End: model.Time(6 * s)}, Sender: model.Sender{Node: model.NodeID(3)}, Lost: 1000}
	n.run().one(t, model.UnknownCause, "2")
}

func TestABlackHoleLastsWhileItsFlowsAreSilent(t *testing.T) {
	n := watched(10*time.Minute, func(now time.Duration, j *model.Journey) bool {
		if j.Hops[0].Node == model.NodeID(1) && now >= 3*s && now < 5*s {
			lose(j, model.Drop{Inferred: true})
		}
		return true
	}, flow{src: 2, dst: 9, path: joining, rate: steady(20)})
	n.flows[0].rate = burst(50, 0, 5*s, 9*time.Minute)
	wantSaid(t, n.run().one(t, model.Blackhole, "2"), "silent until +540.")
}

func TestASlowFlowsWideSummaryDoesNotStretchAQueue(t *testing.T) {
	var last model.Incident
	a := analysis.New(analysis.Options{OnIncident: func(in model.Incident) { last = in }})
	stood := func(from, to time.Duration) {
		a.Add(&model.Batch{Now: model.Time(to), Ports: []model.PortRow{{
			Span: model.Span{Start: model.Time(from), End: model.Time(to)}, Place: model.Place{Node: model.NodeID(1), Port: 2},
			Packets: 9, HopStats: model.HopStats{DelayMax: 8 * ms, Marks: model.Watched | model.Contended | model.Worst},
		}}})
	}
	for now := 10 * s; now < 12*s; now += 500 * ms {
		stood(now, now+500*ms)
	}
	stood(s, 11*s)
	if a.Close(); last.Start != model.Time(10*s) || last.End != model.Time(12*s) {
		t.Errorf("the incident is %+v", last)
	}
}
