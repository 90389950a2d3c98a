package rollup

import (
	"math/rand/v2"
	"reflect"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

func journey(at time.Duration, connection int, nodes ...uint64) *model.Journey {
	j := &model.Journey{Time: model.Time(at), Length: 100, Verdict: model.Delivered, Flow: model.Flow{
		Src: model.Addr4([]byte{10, 0, 0, 1}), Dst: model.Addr4([]byte{10, 0, 0, 2}),
		SrcPort: uint16(40000 + connection), DstPort: 443, Proto: 6, Kind: model.PortFlow,
	}}
	for _, n := range nodes {
		j.Hops = append(j.Hops, model.Hop{Step: model.Step{Node: model.NodeID(n), In: 1, Out: 2}, Delay: time.Millisecond, Has: model.HasDelay})
	}
	return j
}

type tap struct {
	rows   []model.FlowRow
	events []model.Event
	ports  []model.PortRow
}

func (t *tap) take(b *model.Batch) {
	for i := range b.Flows {
		t.rows = append(t.rows, b.Flows[i].Clone())
	}
	t.events, t.ports = append(t.events, b.Events...), append(t.ports, b.Ports...)
}

func TestEveryPacketIsInOneRowWhateverTheOrderAndLimits(t *testing.T) {
	for _, options := range []Options{{}, {MaxFlows: 8, MaxPaths: 4}} {
		var got tap
		r, random := New(options, got.take), rand.New(rand.NewPCG(3, 4))
		var sent, lost uint64
		for now := time.Second; now < 40*time.Second; now += time.Millisecond {
			if now%widestSlot == 0 {
				r.Advance(model.Time(now))
			}
			j := journey(now-time.Duration(random.IntN(3)*random.IntN(300))*time.Millisecond, random.IntN(1+int(now/time.Second)), 1, uint64(10+random.IntN(50)), 2)
			if sent++; random.IntN(10) == 0 {
				j.Verdict, j.Hops = model.Dropped, j.Hops[:2]
				lost++
			}
			r.Journey(j)
		}
		r.Flush()
		var inRows, lostInRows, inEvents, timed uint64
		for _, row := range got.rows {
			inRows, lostInRows, timed = inRows+row.Packets+row.Lost, lostInRows+row.Lost, timed+row.Delay.Count
		}
		for _, e := range got.events {
			inEvents += e.Count * uint64(1-min(e.Kind, 1))
		}
		if inRows != sent || lostInRows != lost || inEvents != lost || timed != sent-lost {
			t.Errorf("%+v: rows hold %d packets, %d lost, %d timed, and events %d; want %d and %d lost", options, inRows, lostInRows, timed, inEvents, sent, lost)
		}
		if s := r.Stats(); s.Flows > s.MaxFlows || s.Paths > s.MaxPaths || (s.FoldedFlows > 0) != (options.MaxFlows > 0) {
			t.Errorf("%+v: stats are %+v", options, s)
		}
	}
}

func TestTalliesAreExactInsideOneBin(t *testing.T) {
	var got tap
	limit := 20 * time.Millisecond
	r := New(Options{Objectives: []model.Objective{{Latency: []model.LatencyTarget{{Quantile: 1, Limit: limit}}}}}, got.take)
	for _, delay := range []time.Duration{limit - 1, limit, limit + 1} {
		j := journey(0, 0, 1)
		j.Hops[0].Delay = delay
		r.Journey(j)
	}
	r.Flush()
	if late, timed := got.rows[0].Late(limit); late != 1 || timed != 3 {
		t.Errorf("%d of %d late, want 1 of 3", late, timed)
	}
}

func TestMovingIsAPathChangeAndSprayingIsNot(t *testing.T) {
	var got tap
	r := New(Options{}, got.take)
	for i := range 2000 {
		now := time.Duration(i) * time.Millisecond
		r.Journey(journey(now, 0, 1, uint64(2+i/1000), 9))
		r.Journey(journey(now, 1, 1, uint64(2+i%2), 9))
	}
	r.Flush()
	if len(got.events) != 1 || got.events[0].Start != model.Time(time.Second) || got.events[0].At.Next != model.NodeID(2) {
		t.Errorf("events are %+v, want one change away from node 2 at 1s", got.events)
	}
}

func TestIdleFlowsAreForgotten(t *testing.T) {
	r := New(Options{}, func(*model.Batch) {})
	for i := range 20000 {
		now := time.Duration(i) * 10 * time.Millisecond
		r.Journey(journey(now, i, 1, uint64(i)))
		r.Advance(model.Time(now))
	}
	if s := r.Stats(); s.Flows > 2100 || s.Paths > 2100 {
		t.Errorf("%d flows and %d paths are held, and only 2,000 were live in the last 20 s", s.Flows, s.Paths)
	}
}

func TestSlotDividesEveryWindow(t *testing.T) {
	for window, want := range map[time.Duration]time.Duration{
		time.Second: widestSlot, 250 * time.Millisecond: 50 * time.Millisecond, 10 * time.Millisecond: narrowestSlot, 65536 * time.Microsecond: 65536 * time.Microsecond,
	} {
		if got := Slot([]model.Objective{{Window: window}}); got != want {
			t.Errorf("window %v has slot %v, want %v", window, got, want)
		}
	}
}

func TestARowsHistogramIsThatOfItsDelays(t *testing.T) {
	var got tap
	var want model.Histogram
	r, random := New(Options{}, got.take), rand.New(rand.NewPCG(7, 8))
	for i := range 5000 {
		j := journey(0, 0, 1)
		j.Hops[0].Delay = []time.Duration{time.Millisecond, time.Duration(random.Int64N(1 << random.IntN(30)))}[i%2]
		want.Add(j.Hops[0].Delay, 1)
		r.Journey(j)
	}
	r.Flush()
	if !reflect.DeepEqual(got.rows[0].Delay, want) {
		t.Errorf("got %+v, want %+v", got.rows[0].Delay, want)
	}
}
