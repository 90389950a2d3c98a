package trace

import (
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

func stackOf(kind model.SightingKind, id uint64, at time.Duration, nodes ...int) model.Sighting {
	s := postcard(0, id, 0, 0, 0, 64, at)
	s.Kind, s.Hops = kind, nil
	for i, node := range nodes {
		s.Hops = append(s.Hops, postcard(0, id, node, 1, 2, 64, time.Duration(i)).Hops[0])
	}
	return s
}

func join(sightings ...model.Sighting) *outcome {
	o := newOutcome()
	j := New(o)
	for i := range sightings {
		j.Advance(sightings[i].Time)
		j.Sighting(&sightings[i])
	}
	j.Flush()
	return o
}

func TestOnePacketsRecords(t *testing.T) {
	with := func(s model.Sighting, v model.Verdict, class model.DropClass) model.Sighting {
		s.Verdict, s.Drop = v, model.Drop{Class: class, Reason: "why"}
		return s
	}
	card := func(node int, ttl uint8) model.Sighting { return postcard(0, 1, node, 1, 2, ttl, 0) }
	for name, c := range map[string]struct {
		in      []model.Sighting
		verdict model.Verdict
		nodes   string
	}{
		"postcards backwards": {[]model.Sighting{card(3, 62), card(2, 63), card(1, 64)}, model.Delivered, "1 2 3"},
		"one switch":          {[]model.Sighting{card(3, 62), card(3, 62)}, model.Delivered, "3"},
		"live MX packet too":  {[]model.Sighting{stackOf(model.PathSoFar, 1, 0), card(1, 64), card(2, 63)}, model.Delivered, "1 2"},
		"postcard, then drop": {[]model.Sighting{card(1, 64), card(2, 63), with(card(2, 63), model.Dropped, 0)}, model.Dropped, "1 2"},
		"expiry with no loop": {[]model.Sighting{card(1, 2), with(card(2, 1), model.Dropped, model.ExpiredDrop)}, model.Dropped, "1 2"},
		"expiry in a loop": {[]model.Sighting{
			with(card(2, 1), model.Dropped, model.ExpiredDrop), card(1, 4), card(2, 3), card(3, 2),
		}, model.Looped, "1 2 3 2"},
		"three taps": {[]model.Sighting{
			stackOf(model.PathSoFar, 1, 0, 1), stackOf(model.PathSoFar, 1, ms, 1, 2, 3), stackOf(model.PathSoFar, 1, 2*ms, 1, 2),
		}, model.Unfinished, "1 2 3"},
		"tap, then sink": {[]model.Sighting{
			stackOf(model.PathSoFar, 1, 0, 1), with(stackOf(model.WholePath, 0, ms, 1, 2), model.Delivered, 0),
		}, model.Delivered, "1 2"},
		"sink, then tap": {[]model.Sighting{
			with(stackOf(model.WholePath, 0, 0, 1, 2), model.Delivered, 0), stackOf(model.PathSoFar, 1, ms, 1),
		}, model.Delivered, "1 2"},
		"tap, then drop": {[]model.Sighting{
			stackOf(model.PathSoFar, 1, 0, 1), with(stackOf(model.WholePath, 1, ms, 1, 2), model.Dropped, 0),
		}, model.Dropped, "1 2"},
		"stack goes round": {[]model.Sighting{stackOf(model.PathSoFar, 1, 0, 1, 2, 3, 2, 3, 2)}, model.Looped, "1 2 3 2"},
	} {
		o := join(c.in...)
		if len(o.journeys) != 1 || o.total() != 1 || o.journeys[0].Verdict != c.verdict || nodesOf(&o.journeys[0]) != c.nodes {
			t.Errorf("%s: %+v", name, o.journeys)
		} else if name == "one switch" && o.journeys[0].ShowsLoss {
			t.Error("one switch cannot show loss")
		}
	}
}

func TestFullTableShedsAndBlamesNoOne(t *testing.T) {
	o := newOutcome()
	j := New(o)
	j.table.limit = 64
	f := fabric{flows: 8, pps: 2000, seconds: 3, path: chain, jitter: 80 * ms}
	for _, s := range f.send(rand.New(rand.NewPCG(1, 1)), o) {
		j.Advance(s.Time.Floor(100 * ms))
		j.Sighting(s)
		if j.table.packets > 64 || j.table.records > 64*recordsPerPacket {
			t.Fatalf("%d packets and %d records held", j.table.packets, j.table.records)
		}
	}
	j.Flush()
	if j.Stats().Shed == 0 || len(o.places) > 0 || o.total() < o.sent {
		t.Errorf("%+v, losses at %v", j.Stats(), o.places)
	}
}

// FuzzSightings holds that no input crashes the joiner or stays in it.
func FuzzSightings(f *testing.F) {
	r := rand.New(rand.NewPCG(1, 2))
	for range 20 {
		seed := make([]byte, 3000)
		for i := range seed {
			seed[i] = byte(r.Uint32())
		}
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		j, now := New(discard{}), time.Duration(0)
		for ; len(b) >= 4; b = b[4:] {
			if b[3] > 240 {
				now += time.Duration(b[3]-240) * 60 * ms
			}
			s := postcard(int(b[0]&1), uint64(b[0]>>3), int(b[1]&7), 1, int(b[1]>>7), b[2]&7, now)
			if s.Kind = model.Postcard; b[3] < 12 {
				s = stackOf(model.SightingKind(b[3]&1), s.Packet, now, []int{1, 2, int(b[1] & 3), 2, 3}[:b[2]%6]...)
			}
			if b[2] > 248 {
				s.Verdict, s.Drop.Class = model.Dropped, model.DropClass(b[1]%3)
			}
			j.Advance(s.Time)
			j.Sighting(&s)
		}
		j.Flush()
		if j.table.packets != 0 || j.table.records != 0 {
			t.Errorf("%d packets and %d records left", j.table.packets, j.table.records)
		}
	})
}

type discard struct{}

func (discard) Journey(*model.Journey) {}

// mirrorStream returns a function that feeds the next of an endless stream of
// copies: five to a packet, over 1,000 flows.
func mirrorStream(j *Joiner, gap time.Duration, loss float64) func() {
	s, r, n := postcard(0, 0, 0, 0, 0, 0, 0), rand.New(rand.NewPCG(1, 1)), 0
	s.Kind, s.Hops[0] = model.Mirror, model.Hop{Step: model.Step{In: model.NoPort, Out: model.NoPort}}
	return func() {
		for n++; r.Float64() < loss; {
			n++
		}
		// A packet's copies are 100 packets apart.
		hop := n % 5
		id := n/5 + (4-hop)*100
		s.Time, s.Packet, s.TTL, s.Flow.SrcPort = epoch.Add(time.Duration(n)*gap), uint64(id), uint8(64-hop), uint16(id%1000)
		s.Hops[0].Node = model.NodeID(uint64(hop*4 + id%4*(hop%4)/3))
		j.Advance(s.Time.Floor(100 * ms))
		j.Sighting(&s)
	}
}

func TestSteadyStateDoesNotAllocate(t *testing.T) {
	next := mirrorStream(New(discard{}), 50*time.Microsecond, 0.03)
	second := func() {
		for range 20_000 {
			next()
		}
	}
	for range 8 {
		second()
	}
	if allocs := testing.AllocsPerRun(5, second); allocs > 0 {
		t.Errorf("%v allocations a second", allocs)
	}
}

func benchmark(b *testing.B, next func()) {
	b.ReportAllocs()
	start := testenv.CPUTime()
	for b.Loop() {
		next()
	}
	b.ReportMetric(float64(b.N)/(testenv.CPUTime()-start).Seconds(), "records/cpu-s")
}

func BenchmarkMirrors(b *testing.B) {
	for name, loss := range map[string]float64{"whole": 0, "3% lost": 0.03} {
		b.Run(name, func(b *testing.B) {
			j := New(discard{})
			benchmark(b, mirrorStream(j, time.Microsecond, loss))
			b.ReportMetric(float64(j.Stats().Shed), "shed")
		})
	}
}

func BenchmarkWholePath(b *testing.B) {
	j, s := New(discard{}), stackOf(model.WholePath, 0, 0, 1, 2, 3)
	s.Verdict = model.Delivered
	benchmark(b, func() {
		s.Flow.SrcPort++
		j.Sighting(&s)
	})
}
