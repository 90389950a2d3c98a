package reshuffle

import (
	"fmt"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/report"
)

const healthy = `
duration: 9s
topology: {kind: leaf-spine, leaves: 3, spines: 2, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
slos:
  - {name: checkout, match: {dst: 10.3.0.1}, latency: {p95: 20ms}, loss: 1%}
traffic:
  - {from: web, to: checkout, rate: 6Mbit/s, connections: 24}
`

type sent struct {
	at   model.Time
	from model.Addr
	data []byte
	ip   bool
}

func simulate(t testing.TB, text string, telemetry sim.Telemetry) (cfg *config.Config, all []sent) {
	sc, err := scenario.Parse("scenario", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	o := sim.Options{Seed: 1, Telemetry: telemetry, OnDatagram: func(at model.Time, from model.Addr, b []byte) {
		all = append(all, sent{at, from, slices.Clone(b), false})
	}}
	if telemetry == sim.Mirrors {
		o.OnFrame = func(f *model.Frame) {
			all = append(all, sent{f.Time, model.Addr{}, slices.Clone(f.Data[packet.EthernetLen:]), true})
		}
	}
	s, err := sim.New(sc, o)
	if err != nil {
		t.Fatal(err)
	}
	s.Run()
	return sc.Config(), all
}

// coalesce packs each sender's reports four to a datagram, as switches do.
func coalesce(all []sent) (packed []sent) {
	open, counts, numbers := map[model.Addr][]byte{}, map[model.Addr]int{}, map[model.Addr]uint32{}
	for _, s := range all {
		var r report.Reader
		_ = r.Reset(s.data)
		if counts[s.from]++; open[s.from] == nil {
			numbers[s.from]++
			open[s.from] = report.AppendGroup(nil, report.Group{Node: r.Node, Sequence: numbers[s.from]})
		}
		if open[s.from] = append(open[s.from], s.data[report.GroupLen:]...); counts[s.from]%4 == 0 {
			packed, open[s.from] = append(packed, sent{s.at, s.from, open[s.from], false}), nil
		}
	}
	return packed
}

// sums is what must not depend on how many collectors there are.
type sums struct {
	packets, lost, portBytes, dropped, received, lostReports uint64
	incidents                                                string
}

// rig is collectors and an analyzer on event time. With none asked for, one hears the senders directly.
type rig struct {
	r      *Reshuffler
	fronts []*pipeline.Front
	// before is called at each tick, and deaf says whether a bundle is lost.
	before func(elapsed time.Duration)
	deaf   func(collector int) bool
}

func offline(collectors int) *Reshuffler {
	r := &Reshuffler{boot: 1}
	for i := range collectors {
		r.members = append(r.members, &member{Member: Member{Alive: true, Addr: netip.AddrPortFrom(netip.IPv4Unspecified(), uint16(i))}, key: model.Mix(uint64(i), 5)})
	}
	r.Splitter = decode.NewSplitter(collectors, (*fanout)(r))
	r.share()
	return r
}

func (g *rig) run(t *testing.T, cfg *config.Config, collectors int, all []sent) (got sums) {
	found := map[string]string{}
	a := analysis.New(analysis.Options{Objectives: cfg.Objectives, Names: cfg, OnIncident: func(in model.Incident) { found[in.ID] = fmt.Sprint(in.Cause, " at ", in.At) }})
	for range max(collectors, 1) {
		g.fronts = append(g.fronts, pipeline.NewFront(cfg, func(b *model.Batch) {
			a.Add(b)
			for _, r := range b.Flows {
				got.packets, got.lost = got.packets+r.Packets, got.lost+r.Lost
			}
			for _, r := range b.Ports {
				if r.Own {
					got.portBytes += r.Bytes
				}
			}
			for _, e := range b.Events {
				got.dropped += e.Count
			}
			for _, c := range b.Coverage {
				got.received, got.lostReports = got.received+c.Received, got.lostReports+c.Lost
			}
		}))
	}
	now, next, inlets := all[0].at, all[0].at.Floor(pipeline.Tick), make([]Inlet, collectors)
	g.r = offline(max(collectors, 1))
	g.r.write = func(b []byte, to netip.AddrPort) (int, error) {
		if i := int(to.Port()); g.deaf == nil || !g.deaf(i) {
			if err := inlets[i].Message(g.fronts[i].Decoder, now, model.Addr{}, b); err != nil {
				t.Fatal(err)
			}
		}
		return len(b), nil
	}
	for _, s := range all {
		for now = s.at; next <= now; next = next.Add(pipeline.Tick) {
			if g.r.Splitter.Advance(next); g.before != nil {
				g.before(next.Sub(all[0].at))
			}
			for _, f := range g.fronts {
				f.Advance(next)
			}
			a.Advance(next)
		}
		switch {
		case collectors == 0 && s.ip:
			g.fronts[0].Frame(&model.Frame{Time: now, Link: 101, Length: uint32(len(s.data)), Data: s.data})
		case collectors == 0:
			g.fronts[0].Datagram(now, s.from, s.data)
		case s.ip:
			g.r.Packet(now, 0, s.data)
		default:
			g.r.Datagram(now, 0, s.from, s.data)
		}
		g.r.Flush()
	}
	for i, f := range g.fronts {
		if f.Close(); f.Totals().Records == 0 || f.Totals().Rejected > 0 {
			t.Errorf("collector %d had %+v", i, f.Totals())
		}
	}
	a.Close()
	got.incidents = fmt.Sprint(found)
	return got
}

var telemetries = []sim.Telemetry{sim.Pathwise, sim.INTMD, sim.INTXD, sim.Mirrors}

func TestSplittingChangesNoTotal(t *testing.T) {
	for _, telemetry := range telemetries {
		t.Run(string(telemetry), func(t *testing.T) {
			cfg, all := simulate(t, healthy+"faults: [{kind: blackhole, at: leaf1, towards: spine1, start: 3s, end: 5s}]", telemetry)
			if telemetry == sim.INTXD {
				all = coalesce(all)
			}
			want, got := new(rig).run(t, cfg, 0, all), new(rig).run(t, cfg, 3, all)
			if got != want || want.packets == 0 || telemetry != sim.INTMD && want.lost == 0 {
				t.Errorf("three collectors found\n%+v, and one\n%+v", got, want)
			}
		})
	}
}

func TestLostReportsAreCountedOnceAndAreNoLoss(t *testing.T) {
	for _, telemetry := range telemetries {
		t.Run(string(telemetry), func(t *testing.T) {
			cfg, all := simulate(t, healthy, telemetry)
			if telemetry == sim.INTXD {
				all = coalesce(all)
			}
			rng, end := rand.New(rand.NewPCG(1, 2)), all[len(all)-1].at.Add(-2*time.Second)
			whole := new(rig).run(t, cfg, 0, all)
			thinned := slices.DeleteFunc(slices.Clone(all), func(s sent) bool { return s.at < end && s.at.Sub(all[0].at) > time.Second && rng.IntN(10) == 0 })
			want, before := new(rig).run(t, cfg, 0, thinned), new(rig).run(t, cfg, 3, thinned)
			if off := int(before.lostReports) - int(want.lostReports); before.received != want.received || before.lost > 0 || 20*max(off, -off) > int(want.lostReports) {
				t.Errorf("with loss before the reshuffler, three collectors found\n%+v, and one\n%+v", before, want)
			}
			g := &rig{}
			g.before = func(elapsed time.Duration) {
				g.deaf = func(i int) bool {
					return i == 0 && elapsed > time.Second && elapsed < 7*time.Second && rng.IntN(10) == 0
				}
			}
			after := g.run(t, cfg, 3, all)
			if after.lost > 0 || after.lostReports == 0 || telemetry != sim.Pathwise && after.received+after.lostReports != whole.received {
				t.Errorf("with loss after the reshuffler, three collectors found\n%+v, of\n%+v", after, whole)
			}
		})
	}
}

func TestACollectorThatGoesAndReturnsIsNoLoss(t *testing.T) {
	for _, telemetry := range telemetries {
		t.Run(string(telemetry), func(t *testing.T) {
			cfg, all := simulate(t, healthy, telemetry)
			g := &rig{}
			g.before = func(elapsed time.Duration) {
				g.deaf = func(i int) bool { return i == 1 && elapsed > 2*time.Second && elapsed < 6*time.Second }
				if alive := elapsed < 4*time.Second || elapsed > 6*time.Second; alive != g.r.members[1].Alive {
					g.r.members[1].Alive = alive
					g.r.share()
				}
			}
			got, whole := g.run(t, cfg, 3, all), new(rig).run(t, cfg, 0, all)
			if got.lost+got.dropped > 0 || got.incidents != whole.incidents || got.packets > whole.packets || got.packets < whole.packets*3/4 {
				t.Errorf("found\n%+v, of\n%+v", got, whole)
			}
		})
	}
}

func TestOnlyADeadCollectorsShareMoves(t *testing.T) {
	r := offline(10)
	before := r.table
	r.members[3].Alive = false
	r.share()
	var shares [10]int
	for slot, owner := range r.table {
		if shares[owner]++; owner == 3 || owner != before[slot] && before[slot] != 3 {
			t.Fatalf("slot %d went from %d to %d", slot, before[slot], owner)
		}
	}
	for i, n := range shares {
		if i != 3 && (n < slots/9*95/100 || n > slots/9*105/100) {
			t.Errorf("the shares are %v", shares)
		}
	}
}

func FuzzSplit(f *testing.F) {
	for _, telemetry := range telemetries {
		_, all := simulate(f, healthy, telemetry)
		f.Add(all[len(all)/2].data)
	}
	f.Add(notices(1))
	f.Fuzz(func(t *testing.T, b []byte) {
		r, d := offline(2), decode.New(nil, decode.Discard{})
		r.write = func(bundle []byte, _ netip.AddrPort) (int, error) {
			if err := new(Inlet).Message(d, 1, model.Addr{}, bundle); err != nil {
				t.Error(err)
			}
			return 0, nil
		}
		r.Datagram(1, 0, model.Addr{Lo: 1}, b)
		r.Packet(1, 0, b)
		r.Flush()
	})
}

// BenchmarkReshuffler sends to real sockets that nobody reads.
func BenchmarkReshuffler(b *testing.B) {
	for _, telemetry := range []sim.Telemetry{sim.INTMD, sim.Pathwise} {
		b.Run(string(telemetry), func(b *testing.B) {
			_, all := simulate(b, healthy, telemetry)
			var o Options
			for range 4 {
				conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
				if err != nil {
					b.Fatal(err)
				}
				defer conn.Close()
				o.Collectors = append(o.Collectors, conn.LocalAddr().String())
			}
			r, err := New(o)
			if err != nil {
				b.Fatal(err)
			}
			defer r.Close()
			began := testenv.CPUTime()
			for b.Loop() {
				r.Splitter = decode.NewSplitter(4, (*fanout)(r))
				for _, s := range all {
					r.Datagram(s.at, 0, s.from, s.data)
				}
			}
			b.ReportMetric(float64(testenv.CPUTime()-began)/float64(b.N*len(all)), "cpu-ns/datagram")
		})
	}
}
