package pathwise_test

import (
	"flag"
	"fmt"
	"math"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

var seeds = flag.Uint64("seeds", 60, "how many random networks each property is tried on")

// Every packet ends up in exactly one row, as delivered or as lost, whatever
// mixture of troubles a seed draws.
func TestLossIsExact(t *testing.T) {
	for seed := range *seeds {
		n := newNetwork(t, seed, 5)
		rng := n.rng
		pick := func(values ...float64) float64 { return values[rng.IntN(len(values))] }
		reportLoss := pick(0, 0.05)
		n.lose = func(int) bool { return rng.Float64() < reportLoss }
		want, about := map[uint16]*model.FlowRow{}, map[uint16]string{}
		length := time.Duration(pick(3, 3, 25)) * time.Second
		for _, port := range []uint16{watchedPort, plainPort} {
			loss, jitter, doubles := pick(0, 0, 0.002, 0.2), time.Duration(pick(0, 0, 5, 60))*ms, pick(0, 0.05)
			// The sink changes never, once, now and then, or with every packet.
			sinkPeriod := time.Duration(pick(1e6, 1e6, 1700, 400, 0.001) * float64(ms))
			hole := time.Duration(rng.Float64()*pick(1, 1, 0)*float64(length)) + time.Duration(pick(0, 1e6))*ms
			holeEnd := hole + time.Duration(pick(50, 900, 1e6))*ms
			period := length / time.Duration(pick(20, 1500))
			about[port] = fmt.Sprint("loss ", loss, " jitter ", jitter, " doubles ", doubles, " sinks ", sinkPeriod, " hole ", hole, holeEnd, " period ", period)
			sum := &model.FlowRow{}
			want[port] = sum
			n.every(400*ms, period, length, func() {
				p := trip{dport: port, size: 100 + rng.IntN(1400), route: []int{1, 2, 3}}
				if n.now/sinkPeriod%2 == 1 || sinkPeriod < ms && rng.IntN(2) == 0 {
					p.route = []int{1, 2, 4, 5}
				}
				p.wait = map[int]time.Duration{1: time.Duration(rng.Int64N(int64(jitter) + 1))}
				if rng.Float64() < doubles {
					p.double = 2
				}
				if rng.Float64() < loss || n.now >= hole && n.now < holeEnd {
					p.drop, sum.Lost, sum.LostBytes = 1, sum.Lost+1, sum.LostBytes+uint64(p.size)
				} else {
					sum.Packets, sum.Bytes = sum.Packets+1, sum.Bytes+uint64(p.size)
				}
				n.send(p)
			})
		}
		// Half the runs end by themselves, and half by the nodes stopping.
		if seed%2 == 0 {
			n.stop(length + time.Second)
		} else {
			n.run(length + 30*time.Second)
		}
		for port, w := range want {
			if got := n.total(port); got.Packets != w.Packets || got.Bytes != w.Bytes || got.Lost != w.Lost || got.LostBytes != w.LostBytes {
				t.Errorf("seed %d port %d (%v, reports lost %v, %s): got %d packets (%d B) and %d lost (%d B), want %d (%d B) and %d (%d B)",
					seed, port, length, reportLoss, about[port], got.Packets, got.Bytes, got.Lost, got.LostBytes, w.Packets, w.Bytes, w.Lost, w.LostBytes)
			}
		}
		for _, e := range n.events {
			if e.Inferred {
				t.Errorf("seed %d: no packet vanished on a link, but got %+v", seed, e)
			}
		}
	}
}

func TestCountersWrap(t *testing.T) {
	n := newNetwork(t, 1, 3)
	// The source has been counting for long: the sink sees its counters just short of 2^32.
	n.lose = func(node int) bool { return node == 1 }
	sent := 0
	n.every(0, ms, 2*time.Second, func() {
		p := trip{dport: watchedPort, size: 1000, route: []int{1, 2, 3}, tamper: func(h *wire.Header) {
			h.Packets += math.MaxUint32 - 1000
			h.Bytes += math.MaxUint32 - 500_000
		}}
		if sent++; sent%10 == 1 && sent > 1 {
			p.vanish = 1
		}
		p.wait = map[int]time.Duration{1: time.Duration(sent%4) * 2 * ms}
		n.send(p)
	})
	n.stop(3 * time.Second)
	if got := n.total(watchedPort); got.Packets != 1801 || got.Lost != 199 || got.LostBytes != 199_000 {
		t.Errorf("got %d packets, %d lost, %d bytes lost", got.Packets, got.Lost, got.LostBytes)
	}
}

func TestDeadPathIsReportedWithinASecond(t *testing.T) {
	for seed := range uint64(20) {
		n := newNetwork(t, seed, 4)
		dies := 2*time.Second + time.Duration(n.rng.Int64N(int64(time.Second)))
		n.every(0, 5*ms, time.Hour, func() {
			p := trip{dport: watchedPort, route: []int{1, 2, 3, 4}}
			if n.now >= dies {
				p.vanish = 2
			}
			n.send(p)
		})
		n.run(dies + time.Second)
		if n.total(watchedPort).Lost == 0 || len(n.events) == 0 {
			t.Fatalf("seed %d: a second on, %d are lost and there are %d events", seed, n.total(watchedPort).Lost, len(n.events))
		}
		for _, row := range n.flows {
			if row.Lost > 0 && (row.Start < epoch.Add(dies-20*ms) || len(row.Path.Steps) != 4) {
				t.Errorf("seed %d: the path died at %v, but loss starts at %v on %v", seed, dies, row.Start.Sub(epoch), row.Path)
			}
		}
		link := model.Place{Node: model.NodeID(2), Port: 3, Next: model.NodeID(3)}
		for i, e := range n.events {
			if e.At != link || !e.Inferred || e.Count == 0 || i > 0 && e.Count != e.Of {
				t.Errorf("seed %d: got %+v", seed, e)
			}
		}
	}
}

func TestLinkLossIsCountedOnItsLink(t *testing.T) {
	for seed := range uint64(10) {
		n := newNetwork(t, seed, 4)
		n.lose = func(int) bool { return n.rng.Float64() < 0.05 }
		var want, got uint64
		n.every(0, 2*ms, 8*time.Second, func() {
			p := trip{dport: plainPort, route: []int{1, 2, 3, 4}, onLink: map[int]time.Duration{0: 40 * ms}}
			if n.now > 2*time.Second && n.now < 5*time.Second && n.rng.Float64() < 0.02 {
				p.vanish = 3
				want++
			}
			n.send(p)
		})
		n.stop(9 * time.Second)
		for _, e := range n.events {
			if got += e.Count; e.At.Node != model.NodeID(3) || e.Of < e.Count {
				t.Errorf("seed %d: got %+v", seed, e)
			}
		}
		if got != want {
			t.Errorf("seed %d: links lost %d, want %d", seed, got, want)
		}
	}
}

// In each of these no packet is lost, though some count says otherwise.
func TestMissingTelemetryIsNotLoss(t *testing.T) {
	during := func(n *network, node int) {
		n.lose = func(from int) bool { return from == node && n.now > 2*time.Second && n.now < 17*time.Second }
	}
	for name, trouble := range map[string]func(*network){
		"the sink is cut off for a while":   func(n *network) { during(n, 3) },
		"the source is cut off for a while": func(n *network) { during(n, 1) },
		"the sink never reports":            func(n *network) { n.lose = func(node int) bool { return node == 3 } },
		"the sink restarts":                 func(n *network) { n.at(12*time.Second+ms/2, func() { n.boot(3, 0) }) },
		"a transit node restarts":           func(n *network) { n.at(12*time.Second+ms/2, func() { n.boot(2, 0) }) },
		"the sink's table is full":          func(n *network) { n.boot(3, 1) },
		"the source restarts many times": func(n *network) {
			n.every(time.Second+ms/2, 431*ms, 20*time.Second, func() { n.boot(1, 0) })
		},
		"the collector starts late": func(n *network) {
			n.at(7*time.Second, func() { n.collector = pathwise.New(&n.records) })
		},
		"a third of all reports are lost": func(n *network) { n.lose = func(int) bool { return n.rng.IntN(3) == 0 } },
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 3, 3)
			trouble(n)
			n.every(0, 10*ms, 20*time.Second, func() {
				for _, port := range []uint16{watchedPort, plainPort} {
					n.send(trip{dport: port, route: []int{1, 2, 3}})
					n.send(trip{sport: uint16(n.now/(300*ms)) + 1, dport: port, route: []int{1, 2, 3}})
				}
			})
			n.run(70 * time.Second)
			if watched, plain := n.total(watchedPort), n.total(plainPort); watched.Lost+plain.Lost != 0 || len(n.events) > 0 {
				t.Errorf("%d and %d packets are called lost, with events %+v", watched.Lost, plain.Lost, n.events)
			}
		})
	}
}

func TestLossIsSeenAfterRestarts(t *testing.T) {
	for node := 1; node <= 3; node++ {
		for seed := range uint64(20) {
			n := newNetwork(t, seed, 3)
			n.at(2*time.Second+ms, func() { n.boot(node, 0) })
			n.every(0, 10*ms, 6*time.Second, func() {
				p := trip{dport: watchedPort, route: []int{1, 2, 3}}
				if n.now >= 4*time.Second && n.now < 4100*ms {
					p.drop = 1
				}
				n.send(p)
			})
			n.stop(7 * time.Second)
			if lost := n.total(watchedPort).Lost; lost != 10 {
				t.Errorf("node %d restarted, seed %d: %d lost, want 10", node, seed, lost)
			}
		}
	}
}

func TestConnectionsThatNeverArriveAreLostOnTheKnownPath(t *testing.T) {
	n := newNetwork(t, 1, 3)
	var want uint64
	n.every(0, 10*ms, 4*time.Second, func() {
		p := trip{sport: uint16(n.now/(100*ms)) + 1, dport: watchedPort, route: []int{1, 2, 3}}
		if n.now >= 2*time.Second {
			p.vanish = 2
			want++
		}
		n.send(p)
	})
	n.run(3 * time.Second)
	if n.total(watchedPort).Lost == 0 {
		t.Error("no loss after a second")
	}
	n.run(5 * time.Second)
	if got := n.total(watchedPort).Lost; got != want {
		t.Errorf("%d lost, want %d", got, want)
	}
	for _, row := range n.flows {
		if len(row.Path.Steps) != 3 {
			t.Fatalf("a row has path %v", row.Path)
		}
	}
}
