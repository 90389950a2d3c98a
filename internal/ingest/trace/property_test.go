package trace

import (
	"flag"
	"fmt"
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

var soak = flag.Float64("soak", 6, "seconds of healthy traffic in each case")

var seed = flag.Uint64("seed", 0, "the first seed")

// telemetries runs a test on each kind of per-hop telemetry.
func telemetries(t *testing.T, test func(*testing.T, fabric)) {
	for i, c := range []struct {
		name string
		f    fabric
	}{
		{"numbered postcards", fabric{sequenced: true}},
		{"postcards", fabric{}},
		{"mirrors", fabric{mirrors: true}},
		{"mirrors both ways", fabric{mirrors: true, bothWays: true}},
	} {
		c.f.seed, c.f.jitter = *seed+uint64(i), 2*ms
		t.Run(c.name, func(t *testing.T) { test(t, c.f) })
	}
}

func (f *fabric) link(from, to int) model.Place {
	place := model.Place{Node: model.NodeID(uint64(from)), Port: uint32(to), Next: model.NodeID(uint64(to))}
	if f.mirrors {
		place.Port = model.NoPort
	}
	return place
}

func (o *outcome) total() int { return o.verdicts[0] + o.verdicts[1] + o.verdicts[2] + o.verdicts[3] }

func (o *outcome) wantNoLoss(t *testing.T) {
	t.Helper()
	if len(o.places) > 0 {
		t.Errorf("no packet was lost, yet from %v: %v", o.firstDrop, o.places)
	}
	if o.total() > o.sent || o.stats.Held != 0 {
		t.Errorf("%d journeys of %d packets, %d still held", o.total(), o.sent, o.stats.Held)
	}
}

func (o *outcome) wantLoss(t *testing.T, at model.Place, least float64, by time.Duration) {
	t.Helper()
	share := float64(o.places[at]) / float64(o.lost)
	t.Logf("%d of %d lost packets, told at %v", o.places[at], o.lost, o.firstDrop)
	if len(o.places) != 1 || share < least || share > 1.15 || o.firstDrop > by {
		t.Errorf("%d lost at %v; told at %v: %v", o.lost, at, o.firstDrop, o.places)
	}
}

func TestLostReportsAreNotLostTraffic(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		for i, c := range []fabric{
			{}, {burst: 5}, {burst: 40}, {burst: 300}, {burst: 10, sharedLoss: true},
			{path: chain, duplicates: 0.05}, {shortFlows: true}, {pps: 20, flows: 4}, {pps: 50, burst: 8, flows: 1},
		} {
			t.Run(fmt.Sprint(i), func(t *testing.T) {
				c.mirrors, c.bothWays, c.sequenced, c.jitter = f.mirrors, f.bothWays, f.sequenced, f.jitter
				c.seed, c.loss, c.seconds = f.seed*100+uint64(i), 0.05, *soak
				o := c.run()
				o.wantNoLoss(t)
				if c.burst > 0 {
					return
				}
				if o.verdicts[model.Delivered] < o.sent*88/100 {
					t.Errorf("verdicts %v of %d packets", o.verdicts, o.sent)
				}
				wrong := o.verdicts[model.Delivered]
				for _, j := range o.journeys {
					if j.Verdict == model.Delivered && (j.Partial || len(j.Hops) == 3 && c.path == nil || len(j.Hops) == 5) {
						wrong--
					}
				}
				if wrong > 1 {
					t.Errorf("false paths: %v", o.paths)
				}
			})
		}
	})
}

func TestWholeTelemetryGivesEveryPacketOnce(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		f.path, f.jitter, f.seconds = chain, 30*ms, 2
		if o := f.run(); o.paths["1 2 3 4 5"] != o.sent || o.total() != o.sent {
			t.Errorf("%d packets gave %v, %v", o.sent, o.verdicts, o.paths)
		}
	})
}

func TestBlackHoleOfOneFlowInEight(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		for _, link := range [][2]int{{1, 12}, {12, 3}} {
			for _, from := range []time.Duration{0, 2 * time.Second} {
				t.Run(fmt.Sprint(link, from), func(t *testing.T) {
					f.loss = 0.05
					f.drops = func(_ *rand.Rand, flow, node int, t time.Duration) bool {
						return flow == 1 && node == link[0] && t >= from && t < from+3*time.Second
					}
					want := f.link(link[0], link[1])
					if f.mirrors && from == 0 && link[0] == 1 {
						want.Next = model.Node{} // either spine
					}
					o := f.run()
					if o.places[want] == 0 {
						want = f.link(link[0], link[1])
					}
					o.wantLoss(t, want, 0.88, from+2100*ms)
					for _, j := range o.journeys {
						if j.Verdict == model.Dropped && (j.Flow != flowOf(1) || !j.Drop.Inferred || j.Interest != model.Abnormal) {
							t.Fatalf("blamed %+v", j)
						}
					}
				})
			}
		}
	})
}

func lossy(at int, share float64) func(*rand.Rand, int, int, time.Duration) bool {
	return func(r *rand.Rand, _, node int, t time.Duration) bool {
		return node == at && t >= 2*time.Second && t < 7*time.Second && r.Float64() < share
	}
}

func TestLossyLink(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		for _, loss := range []float64{0, 0.05} {
			f.path, f.loss, f.seconds, f.drops = chain, loss, 8, lossy(2, 0.02)
			f.run().wantLoss(t, f.link(2, 3), 0.8, 5*time.Second)
		}
	})
}

func TestLossTooSmallToProveIsSuspected(t *testing.T) {
	f := fabric{seed: 1, path: chain, seconds: 8, loss: 0.05, sequenced: true}
	if o := f.run(); o.suspected > 0 {
		t.Errorf("%d packets of a healthy network are suspected", o.suspected)
	}
	f.drops = func(r *rand.Rand, _, node int, t time.Duration) bool {
		return node == 3 && t >= 3*time.Second && t < 3300*time.Millisecond && r.Float64() < 0.03
	}
	o := f.run()
	if o.wantNoLoss(t); o.suspected < o.lost/2 || o.suspected > 2*o.lost {
		t.Errorf("%d packets were lost, and %d suspected", o.lost, o.suspected)
	}
}

func TestLossyLastLinkNeedsAMeasureOfTheLastNode(t *testing.T) {
	f := fabric{path: chain, seconds: 9, drops: lossy(4, 0.02), sequenced: true}
	f.run().wantLoss(t, f.link(4, 5), 0.95, 4*time.Second)

	noisy := f
	noisy.loss, noisy.seconds = 0.05, 16
	noisy.drops = func(r *rand.Rand, _, node int, t time.Duration) bool {
		return node == 4 && t > 2*time.Second && r.Float64() < 0.02
	}
	noisy.run().wantLoss(t, f.link(4, 5), 0.4, 11*time.Second)

	f.sequenced = false
	o := f.run()
	o.wantNoLoss(t)
	for _, j := range o.journeys {
		if at := j.Time.Sub(epoch); j.ShowsLoss && at > 4*time.Second && at < 7*time.Second {
			t.Fatalf("loss that cannot be told from lost reports is said to show, at %v", at)
		}
	}
}

func TestDropInsideTheLastNodeShowsInEgressCopies(t *testing.T) {
	for _, sequenced := range []bool{false, true} {
		f := fabric{mirrors: true, bothWays: true, sequenced: sequenced, loss: 0.03, jitter: ms}
		f.drops = func(_ *rand.Rand, flow, node int, t time.Duration) bool {
			return flow == 1 && node == 3 && t > 2*time.Second && t < 5*time.Second
		}
		f.run().wantLoss(t, model.Place{Node: model.NodeID(3), Port: model.NoPort}, 0.9, 4*time.Second)
	}
}

func TestDeadTelemetryIsNotABlackHole(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		for _, dead := range []int{1, 3, 5} {
			f.path, f.mute = chain, func(node int, t time.Duration) bool { return node == dead && t > 2*time.Second }
			o := f.run()
			o.wantNoLoss(t)
			last := o.journeys[len(o.journeys)-1]
			if (dead == 5) != (last.Verdict == model.Unfinished && !last.ShowsLoss) {
				t.Errorf("with node %d silent: %+v", dead, last)
			}
		}
	})
}

func TestCutThatSilencesSeveralNodes(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		f.path, f.seconds, f.drops = chain, 8, lossy(2, 1)
		f.run().wantLoss(t, f.link(2, 3), 0.98, 4*time.Second)
	})
}

func TestShortCutAtTheLastLinkShowsInSequenceNumbers(t *testing.T) {
	f := fabric{path: chain, sequenced: true, drops: func(_ *rand.Rand, _, node int, t time.Duration) bool {
		return node == 4 && t > 2*time.Second && t < 2300*ms
	}}
	f.run().wantLoss(t, f.link(4, 5), 0.98, 4*time.Second)
}

func TestReroutesAreNotLoss(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		for want, after := range map[string][]int{
			"1 5": {1, 5}, "1 2 6": {1, 2, 6}, "1 7 8 9 10 4 5": {1, 7, 8, 9, 10, 4, 5}, "1 2 3 4 5 6": {1, 2, 3, 4, 5, 6}, "1 2 3": {1, 2, 3},
		} {
			if f.mirrors && want == "1 2 3" {
				continue // without ports this is what a black hole looks like
			}
			f.loss, f.seconds, f.path = 0.03, 5, func(flow int, t time.Duration) []int {
				if t > 2*time.Second && flow < 4 {
					return after
				}
				return chain(0, 0)
			}
			t.Run(want, func(t *testing.T) {
				o := f.run()
				o.wantNoLoss(t)
				if o.paths[want] < 1100 {
					t.Errorf("paths: %v", o.paths)
				}
			})
		}
	})
}

func TestSuddenQueueIsNotLoss(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		f.path, f.pps, f.seconds = chain, 200, 20
		f.queue = func(node int, t time.Duration) time.Duration {
			if node == 2 && t > 15*time.Second && t < 18*time.Second {
				return 700 * ms
			}
			return 0
		}
		o := f.run()
		o.wantNoLoss(t)
		if o.paths["1 2 3 4 5"] != o.sent {
			t.Errorf("%d packets gave %v", o.sent, o.verdicts)
		}
	})
}

func TestLoop(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		round := []int{1}
		for len(round) < 40 {
			round = append(round, 2, 3, 4)
		}
		f.loss, f.pps, f.seconds, f.path = 0.05, 400, 4, func(_ int, t time.Duration) []int {
			if t >= 2*time.Second && t < 3*time.Second {
				return round
			}
			return chain(0, 0)
		}
		o := f.run()
		o.lost = 400
		o.wantLoss(t, f.link(4, 2), 0.99, 2800*ms)
		for _, j := range o.journeys {
			if j.Verdict == model.Dropped || j.Verdict == model.Looped && nodesOf(&j) != "1 2 3 4 2" {
				t.Fatalf("%v by way of %s", j.Verdict, nodesOf(&j))
			}
		}
	})
}

func TestHairpinIsNotALoop(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		f.loss, f.seconds, f.path = 0.05, 3, func(int, time.Duration) []int { return []int{1, 2, 7, 2, 3} }
		o := f.run()
		o.wantNoLoss(t)
		if o.paths["1 2 7 2 3"] < o.sent*85/100 {
			t.Errorf("paths: %v", o.paths)
		}
	})
}

func TestReportedDropsStayWhereTheyWereReported(t *testing.T) {
	for _, share := range []float64{0.2, 1} {
		f := fabric{path: chain, sequenced: true, owned: true, loss: 0.05, seconds: 8, drops: lossy(3, share)}
		o := f.run()
		o.wantLoss(t, model.Place{Node: model.NodeID(3), Port: 4}, 0.92, 2500*ms)
		if o.stats.Inferred > 0 {
			t.Errorf("%d drops inferred", o.stats.Inferred)
		}
	}
}

func TestIdenticalPacketsAreCountedAndAreNoLoop(t *testing.T) {
	telemetries(t, func(t *testing.T, f fabric) {
		f.twins, f.path, f.pps = true, chain, 200
		for _, f.loss = range []float64{0, 0.05} {
			o := f.run()
			o.wantNoLoss(t)
			if o.total() < o.sent*9/10 {
				t.Errorf("%d packets gave %v", o.sent, o.verdicts)
			}
		}
	})
}

func TestOrderWithoutTTL(t *testing.T) {
	f := fabric{flatTTL: true, loss: 0.05, jitter: ms, path: func(int, time.Duration) []int { return []int{5, 2, 4, 1} },
		queue: func(int, time.Duration) time.Duration { return 300 * time.Microsecond }}
	o := f.run()
	o.wantNoLoss(t)
	if o.paths["5 2 4 1"] < o.sent*9/10 {
		t.Errorf("paths: %v", o.paths)
	}
}

func TestReportsOnChangeImplyNothing(t *testing.T) {
	o := fabric{path: chain, sampling: model.OnChange, sequenced: true, drops: lossy(2, 0.5)}.run()
	o.wantNoLoss(t)
	for _, j := range o.journeys {
		if j.ShowsLoss {
			t.Fatalf("%+v is said to show loss", j)
		}
	}
}

func TestSameInputSameJourneys(t *testing.T) {
	f := fabric{mirrors: true, loss: 0.05, burst: 3, jitter: 5 * ms, drops: lossy(1, 0.2)}
	if a, b := f.run(), f.run(); !reflect.DeepEqual(a, b) || len(a.places) == 0 {
		t.Errorf("%v, then %v", a.stats, b.stats)
	}
}

func TestIdenticalPacketsKeepTheirOwnDelays(t *testing.T) {
	slow := func(node int, at time.Duration) time.Duration {
		if node == 3 && at >= 2*time.Second && at < 2100*ms {
			return 40*ms + 500*time.Microsecond
		}
		return 0
	}
	f := fabric{seed: 1, flows: 1, pps: 1000, seconds: 4, path: chain, twins: true, queue: slow}
	o := newOutcome()
	j := New(o)
	for _, s := range f.send(rand.New(rand.NewPCG(1, 1)), o) {
		s.Hops[0].Delay += slow(int(s.Hops[0].Out)-1, s.Hops[0].Clock)
		j.Advance(s.Time.Floor(100 * ms))
		j.Sighting(s)
	}
	j.Flush()
	late := 0
	for _, journey := range o.journeys {
		if len(journey.Hops) == 5 && journey.Hops[2].Delay >= 40*ms {
			late++
		}
	}
	if late != 100 || o.verdicts[model.Delivered] != o.sent {
		t.Errorf("%d packets, 100 of them late, gave %v with %d late", o.sent, o.verdicts, late)
	}
}

func TestIdenticalPacketsShowABlackHole(t *testing.T) {
	hole := func(_ *rand.Rand, flow, node int, at time.Duration) bool {
		return flow == 0 && node == 2 && at > 2*time.Second
	}
	o := fabric{path: chain, twins: true, sequenced: true, seconds: 8, drops: hole}.run()
	if got := o.places[model.Place{Node: model.NodeID(2), Port: 3, Next: model.NodeID(3)}]; got < o.lost*8/10 || len(o.places) != 1 {
		t.Errorf("%d packets were lost after node 2, and found at %v", o.lost, o.places)
	}
}

func TestShuffledRecordsWithoutTTLAreOrderedByClocks(t *testing.T) {
	o := fabric{flatTTL: true, sequenced: true, jitter: 50 * ms, path: func(int, time.Duration) []int { return []int{5, 2, 4, 1} }}.run()
	o.wantNoLoss(t)
	if o.paths["5 2 4 1"] != o.sent {
		t.Errorf("paths: %v", o.paths)
	}
}

func TestAGuessedOrderPlacesNoLoss(t *testing.T) {
	o := fabric{mirrors: true, flatTTL: true, sequenced: true, jitter: 20 * ms}.run()
	o.wantNoLoss(t)
	for _, j := range o.journeys {
		if j.ShowsLoss {
			t.Fatalf("a journey in guessed order claims to show loss: %s", nodesOf(&j))
		}
	}
}

// Node 3 ends one path and starts the other, and mirrors name no ports.
func TestALostFirstRecordDoesNotMoveTheEndOfAPath(t *testing.T) {
	o := newOutcome()
	j := New(o)
	for n := range 400 {
		at := time.Duration(n) * 10 * ms
		j.Advance(epoch.Add(at).Floor(100 * ms))
		for flow, path := range [][]int{{3, 4, 5}, {1, 2, 3}} {
			for i, node := range path {
				if n == 0 && flow == 1 && node == 3 {
					continue
				}
				s := postcard(flow, uint64(n), node, 0, 0, uint8(64-i), at)
				s.Kind, s.Flow.Dst = model.Mirror, model.Addr4([]byte{10, 0, 3, byte(flow)})
				s.Hops[0] = model.Hop{Step: model.Step{Node: s.Hops[0].Node, In: model.NoPort, Out: model.NoPort}}
				j.Sighting(&s)
			}
		}
	}
	j.Flush()
	if len(o.places) > 0 || o.paths["1 2 3"] < 390 {
		t.Errorf("loss at %v, and paths %v", o.places, o.paths)
	}
}

func TestIdenticalStacksInLivePacketsAreCounted(t *testing.T) {
	o := newOutcome()
	j := New(o)
	for n := range 1000 {
		s := postcard(0, 7, 1, host, 2, 64, time.Duration(n)*ms)
		s.Kind, s.Hops[0].Has = model.PathSoFar, model.HasDelay
		j.Advance(s.Time.Floor(100 * ms))
		j.Sighting(&s)
	}
	j.Flush()
	// The first repeats cannot be told from copies.
	if len(o.journeys) != 998 {
		t.Errorf("1000 packets gave %d journeys", len(o.journeys))
	}
}

func TestTwoNodesThatFallSilentAndReturnShowABlackHole(t *testing.T) {
	hole := func(_ *rand.Rand, _, node int, at time.Duration) bool {
		return node == 3 && at >= 2*time.Second && at < 3200*ms
	}
	o := fabric{path: chain, seconds: 6, drops: hole}.run()
	if got := o.places[model.Place{Node: model.NodeID(3), Port: 4, Next: model.NodeID(4)}]; got < o.lost*8/10 || len(o.places) != 1 {
		t.Errorf("%d packets were lost after node 3, and found at %v", o.lost, o.places)
	}
}
