package sim

import (
	"crypto/sha256"
	"math"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/testenv"
	wire "github.com/hopsight/hopsight/internal/wire/packet"
)

const chain = `
duration: 2s
topology: {kind: chain, nodes: 3, hosts_per_node: 2, speed: 10Mbit/s, queue: 100}
slos: [{name: web, match: {dst: 10.0.3.5}, latency: {max: 20ms}, loss: 0%}]
traffic:
  - {from: h1, to: h5, rate: 2Mbit/s, proto: tcp, connections: 4}
`

const burst = "  - {from: h3, to: h6, rate: 1Mbit/s, bursts: [{start: 1s, end: 1.1s, rate: 13Mbit/s}]}\n"

func start(t testing.TB, text string, opts Options) *Sim {
	t.Helper()
	sc, err := scenario.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	s, err := New(sc, opts)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

// truthOf runs with mirrors, which add no bytes to packets.
func truthOf(t *testing.T, text string) *Truth {
	t.Helper()
	s := start(t, text, Options{Telemetry: Mirrors, Truth: true})
	s.Run()
	return s.Truth()
}

func near(got, want, share float64) bool { return math.Abs(got-want) <= share*want }

func TestQueueAgreesWithTheory(t *testing.T) {
	// In an M/D/1 queue at load r, a share 1-r of packets do not wait, and Erlang's
	// formula gives P(wait <= k service times) = 0.9471 for r = 0.5 and k = 2.
	truth := truthOf(t, `
duration: 200s
topology: {kind: chain, nodes: 1, hosts_per_node: 2, speed: 10Mbit/s, latency: 0}
slos: [{name: all, latency: {p50: 1s}}]
traffic: [{from: h1, to: h2, rate: 5Mbit/s, size: 1250, pattern: poisson}]`)
	f := truth.Flows[0]
	if !near(float64(f.Sent), 100_000, 0.01) || f.P50 > 30*time.Microsecond || !near(f.P95.Seconds(), 0.002046, 0.04) {
		t.Errorf("%+v", f)
	}
}

func TestBurstFillsTheQueueAtItsExcessRate(t *testing.T) {
	truth := truthOf(t, chain+burst)
	if len(truth.Faults) == 0 {
		t.Fatal("no contention")
	}
	// 15 Mbit/s into 10 for 100 ms leaves 50 ms of backlog.
	f := truth.Faults[0]
	if f.Cause != model.Contention || f.At.Node != "s2" || f.At.Next != "s3" || !near(f.Peak.Seconds(), 0.05, 0.05) || f.Lost != 0 ||
		len(f.Culprits) != 1 || f.Culprits[0].SrcName != "h3" || !slices.Equal(f.Broke, []string{"web"}) {
		t.Errorf("%+v", f)
	}
	if slo := truth.SLOs[0]; slo.State != model.Broken || len(slo.Broken) != 1 || slo.Broken[0].Start != DefaultStart.Add(time.Second) {
		t.Errorf("%+v", slo)
	}
}

func TestFaultsDoWhatTheySay(t *testing.T) {
	// The flow sends 200 packets in the second that each fault lasts.
	for _, c := range []struct {
		fault       string
		cause       model.Cause
		least, most uint64
	}{
		{"kind: slow-hop, at: s2, towards: s3, delay: 30ms", model.SlowHop, 0, 0},
		{"kind: acl-drop, at: s3, towards: h5", model.ReportedDrop, 195, 205},
		{"kind: blackhole, at: s1, towards: s2", model.Blackhole, 195, 205},
		{"kind: lossy-link, at: s2, towards: s3, share: 25%", model.LossyLink, 30, 70},
		{"kind: loop, at: s3, towards: s2", model.Loop, 195, 205},
		{"kind: path-change, at: s2, towards: s3", model.PathChange, 195, 205},
	} {
		truth := truthOf(t, strings.Replace(chain, "10Mbit", "1Gbit", 1)+"faults: [{start: 0.5s, end: 1.5s, "+c.fault+"}]")
		f, flow := truth.Faults[0], truth.Flows[0]
		if f.Cause != c.cause || f.Lost < c.least || f.Lost > c.most || !f.Harmful() || !near(f.Duration().Seconds(), 1, 0.2) {
			t.Errorf("%s: %+v", c.fault, f)
		}
		if flow.Lost != f.Lost || flow.Sent != flow.Delivered+flow.Lost {
			t.Errorf("%s: packets are not conserved: %+v", c.fault, flow)
		}
	}
}

func TestFaultThatTouchesNothingIsNotTrue(t *testing.T) {
	truth := truthOf(t, chain+"faults: [{kind: blackhole, at: s2, towards: s1}, {kind: slow-hop, at: s1, towards: s2, delay: 1ms}]")
	if len(truth.Faults) != 1 || truth.Faults[0].Cause != model.SlowHop || truth.Faults[0].Harmful() || truth.SLOs[0].State != model.Met {
		t.Errorf("%+v", truth)
	}
}

func TestSameSeedSameBytes(t *testing.T) {
	for _, kind := range Telemetries() {
		digest := func(seed uint64, step time.Duration) [32]byte {
			var all []byte
			var last model.Time
			s := start(t, chain+burst+"telemetry: {reports_lost: 5%}", Options{Seed: seed, Telemetry: kind, OnFrame: func(f *model.Frame) {
				var p wire.Packet
				if err := p.ParseEthernet(f.Data); err != nil || p.Truncated() || wire.Checksum(f.Data[14:34]) != 0 || f.Time < last {
					t.Fatalf("%s: frame %d is bad or out of order: %x", kind, f.Number, f.Data)
				}
				all, last = append(all, f.Data...), f.Time
			}})
			for s.Now() < time.Second {
				s.RunUntil(s.Now() + step)
			}
			s.Run()
			return sha256.Sum256(all)
		}
		if whole := digest(1, time.Second); whole != digest(1, 7*time.Millisecond) || whole == digest(2, time.Second) {
			t.Errorf("%s: the bytes must follow from the seed alone", kind)
		}
	}
}

func TestPacketsLeaveAsTheyCame(t *testing.T) {
	for _, kind := range Telemetries() {
		s := start(t, chain+burst, Options{Telemetry: kind})
		s.Run()
		for p := s.free; p != nil; p = p.next {
			var got wire.Packet
			if err := got.ParseEthernet(p.frame); err != nil || got.Flow != p.key || got.Length != p.flow.Size-14 ||
				len(p.frame) != p.bare || wire.Checksum(p.frame[14:34]) != 0 || got.TTL < 61 || got.TTL > 62 {
				t.Fatalf("%s: delivered %x", kind, p.frame)
			}
		}
	}
}

func TestInjectMatchesAPlannedFault(t *testing.T) {
	s := start(t, chain, Options{Telemetry: Mirrors, Truth: true})
	s.RunUntil(time.Second)
	fault, err := s.scenario.ParseFault("{kind: blackhole, at: s1, towards: s2, end: 500ms}")
	if err != nil || s.Inject(fault) != nil {
		t.Fatal(err)
	}
	s.Run()
	planned := truthOf(t, chain+"faults: [{kind: blackhole, at: s1, towards: s2, start: 1s, end: 1.5s}]")
	if got := s.Truth(); len(got.Faults) != 1 || !reflect.DeepEqual(got, planned) {
		t.Errorf("got %+v, want %+v", got, planned)
	}
	if start(t, chain, Options{}).Inject(fault) == nil {
		t.Error("took a fault at another scenario's port")
	}
}

func TestAddedFlowIsTheCulprit(t *testing.T) {
	s := start(t, chain, Options{Telemetry: Mirrors, Truth: true})
	s.RunUntil(time.Second)
	flow, err := s.scenario.ParseFlow("{from: h3, to: h6, rate: 13Mbit/s, end: 100ms, monitored: false}")
	if err != nil || s.AddFlow(flow) != nil {
		t.Fatal(err)
	}
	s.Run()
	if f := s.Truth().Faults[0]; len(f.Culprits) != 1 || !f.Culprits[0].Unmonitored || f.Start < DefaultStart.Add(time.Second) {
		t.Errorf("%+v", f)
	}
}

func TestMirrorsSampleTheSamePacketsEverywhere(t *testing.T) {
	copies := map[string]int{}
	s := start(t, chain+"telemetry: {sample: 4}", Options{Telemetry: Mirrors, OnFrame: func(f *model.Frame) {
		copies[string(f.Data[len(f.Data)-128+18:][:2])]++
	}})
	s.Run()
	for id, n := range copies {
		if n != 4 {
			t.Fatalf("packet %x has %d copies, and not one for each node and one for leaving", id, n)
		}
	}
	if !near(float64(len(copies)), 100, 0.25) {
		t.Errorf("sampled %d of 400", len(copies))
	}
}

func TestLostReportsAreCounted(t *testing.T) {
	var got uint64
	s := start(t, chain+"telemetry: {reports_lost: 20%, start: 1s}", Options{Telemetry: INTXD, OnDatagram: func(model.Time, model.Addr, []byte) { got++ }})
	s.Run()
	if st := s.Stats(); !near(float64(st.Reports), 600, 0.03) || got != st.Reports-st.ReportsLost || !near(float64(got), 480, 0.1) {
		t.Errorf("got %d of %+v", got, st)
	}
}

func TestNoAllocationPerPacket(t *testing.T) {
	for _, kind := range Telemetries() {
		s := start(t, chain, Options{Telemetry: kind, OnFrame: func(*model.Frame) {}})
		s.RunUntil(3 * time.Second)
		// Each step has 20 packets.
		if n := testing.AllocsPerRun(20, func() { s.RunUntil(s.Now() + 100*time.Millisecond) }); n > 0 {
			t.Errorf("%s: %v allocations", kind, n)
		}
	}
}

func BenchmarkRun(b *testing.B) {
	for _, kind := range Telemetries() {
		b.Run(string(kind), func(b *testing.B) {
			s := start(b, string(scenario.Source("healthy")), Options{Telemetry: kind, OnFrame: func(*model.Frame) {}})
			before := testenv.CPUTime()
			for b.Loop() {
				s.RunUntil(s.Now() + time.Second)
			}
			b.ReportMetric(float64(s.Stats().Hops)/(testenv.CPUTime()-before).Seconds(), "hops/cpu-s")
		})
	}
}
