package pathwise_test

import (
	"bytes"
	"math"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

func TestPercentilesAndTallies(t *testing.T) {
	for seed := range uint64(12) {
		n := newNetwork(t, seed, 3)
		scale, spread := math.Pow(10, 4+3*n.rng.Float64()), 3*n.rng.Float64()
		delays := map[uint16][]time.Duration{}
		n.every(0, ms/2, 2*time.Second, func() {
			for _, port := range []uint16{watchedPort, plainPort} {
				wait := min(time.Duration(scale*math.Exp(spread*n.rng.NormFloat64())), 140*ms)
				delays[port] = append(delays[port], wait+30*time.Microsecond)
				n.send(trip{dport: port, route: []int{1, 2, 3}, wait: map[int]time.Duration{1: wait}})
			}
		})
		n.stop(3 * time.Second)
		for port, truth := range delays {
			slices.Sort(truth)
			got := n.total(port).Delay
			if got.Count != uint64(len(truth)) || got.Max != truth[len(truth)-1] || got.Min != truth[0] {
				t.Errorf("seed %d: %d delays from %v to %v, want %d from %v to %v", seed, got.Count, got.Min, got.Max, len(truth), truth[0], truth[len(truth)-1])
			}
			for _, q := range []float64{0.5, 0.95, 0.99} {
				want := truth[int(math.Ceil(q*float64(len(truth))))-1]
				if off := float64(got.Quantile(q))/float64(want) - 1; math.Abs(off) > 0.05 {
					t.Errorf("seed %d: quantile %v is %v, want %v", seed, q, got.Quantile(q), want)
				}
			}
		}
		var late uint64
		for _, row := range n.flows {
			if (len(row.Tallies) == 1) != (row.Flow.DstPort == watchedPort) {
				t.Fatalf("seed %d: a row of %v has tallies %v", seed, row.Flow, row.Tallies)
			}
			for _, tally := range row.Tallies {
				late += tally.Late
			}
		}
		onTime, _ := slices.BinarySearch(delays[watchedPort], limit+1)
		if want := len(delays[watchedPort]) - onTime; late != uint64(want) {
			t.Errorf("seed %d: %d late, want %d", seed, late, want)
		}
	}
}

// A flow under no objective sends 8 Mbit/s, and 80 for 300 ms behind a queue.
func TestBurstStandsApartFromTheUsualRate(t *testing.T) {
	n := newNetwork(t, 1, 3)
	const start, end = 15 * time.Second, 15300 * ms
	n.every(0, ms/10, 20*time.Second, func() {
		p := trip{dport: plainPort, size: 1000, route: []int{1, 2, 3}}
		if n.now >= start && n.now < end {
			p.wait = map[int]time.Duration{1: 3*ms + (n.now-start)/4}
		} else if n.now%ms != 0 {
			return
		}
		n.send(p)
	})
	n.stop(21 * time.Second)
	contended := 0
	for i, row := range n.flows {
		rate, middle := float64(row.Bytes)*8/row.Duration().Seconds(), row.Middle().Sub(epoch)
		marks := row.Hops[1].Marks
		switch {
		case middle < start || middle > end+100*ms:
			if marks&model.Contended != 0 || math.Abs(rate/8e6-1) > 0.1 {
				t.Errorf("quiet row at %v: %.0f bit/s, marks %b", middle, rate, marks)
			}
		case row.End.Sub(epoch) < end:
			if marks != model.Watched|model.Contended|model.Suspect|model.Worst || row.Hops[0].Marks != model.Watched || math.Abs(rate/80e6-1) > 0.15 {
				t.Errorf("burst row at %v: %.0f bit/s, hops %+v", middle, rate, row.Hops)
			}
			if contended++; contended == 1 && n.written[i] > start+30*ms {
				t.Errorf("the burst was first reported at %v", n.written[i])
			}
		}
		if i > 0 && row.Start.Sub(n.flows[i-1].End).Abs() > ms {
			t.Errorf("a row ends at %v and the next starts at %v", n.flows[i-1].End.Sub(epoch), row.Start.Sub(epoch))
		}
	}
	if contended < 2 || len(n.flows) > 15 {
		t.Errorf("%d rows, of which %d are in the burst", len(n.flows), contended)
	}
}

func TestWatchedFlowsAreReportedTwiceASecond(t *testing.T) {
	n := newNetwork(t, 1, 2)
	n.every(0, 3*ms, time.Hour, func() { n.send(trip{dport: watchedPort, route: []int{1, 2}}) })
	n.run(10 * time.Second)
	if len(n.flows) < 20 || len(n.flows) > 25 {
		t.Errorf("%d rows in 10 s", len(n.flows))
	}
	for _, row := range n.flows {
		if row.Duration() > 515*ms || row.Sampling != model.Counted || !row.ShowsLoss || row.DelayKind != model.InNodes {
			t.Errorf("got %+v", row)
		}
	}
}

func TestDelayWithoutAQueue(t *testing.T) {
	for name, c := range map[string]struct {
		trip  trip
		kind  model.DelayKind
		worst int
	}{
		"a slow hop":              {trip{route: []int{1, 2, 3}, slow: map[int]time.Duration{1: 30 * ms}}, model.InNodes, 1},
		"between the only two":    {trip{route: []int{1, 3}, onLink: map[int]time.Duration{0: 30 * ms}}, model.AboveFloor, 0},
		"on one of several links": {trip{route: []int{1, 2, 3}, onLink: map[int]time.Duration{1: 30 * ms}}, model.AboveFloor, -1},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 3)
			n.every(0, 2*ms, 3*time.Second, func() {
				p := trip{route: c.trip.route}
				if n.now >= 2*time.Second {
					p = c.trip
				}
				p.dport = plainPort
				n.send(p)
			})
			n.stop(4 * time.Second)
			row := n.flows[len(n.flows)-1]
			if row.DelayKind != c.kind || (row.Delay.Max-30*ms).Abs() > ms {
				t.Errorf("got %v of %v", row.DelayKind, row.Delay.Max)
			}
			for i, hop := range row.Hops {
				if worst := hop.Marks&model.Worst != 0; hop.Marks&model.Contended != 0 || worst != (i == c.worst) || worst && (hop.DelayMax-30*ms).Abs() > 2*ms {
					t.Errorf("hop %d is %+v", i, hop)
				}
			}
		})
	}
}

func TestPortRowsCoverAllTraffic(t *testing.T) {
	n := newNetwork(t, 1, 3)
	n.lose = func(int) bool { return n.now > 0 && n.rng.IntN(10) == 0 }
	n.every(ms, ms, 2001*ms, func() {
		p := trip{dport: plainPort, size: 1000, route: []int{1, 2, 3}, wait: map[int]time.Duration{1: 4 * ms}, class: wire.QueueDrop}
		if n.now%(10*ms) == 0 {
			p.drop = 1
		}
		n.send(p)
	})
	n.stop(4 * time.Second)
	var sum model.PortRow
	for _, row := range n.ports {
		if row.Place.Node == model.NodeID(2) && row.Place.Port == 3 {
			sum.Packets, sum.Bytes, sum.Drops = sum.Packets+row.Packets, sum.Bytes+row.Bytes, sum.Drops+row.Drops
			sum.Place, sum.Speed, sum.Own = row.Place, row.Speed, row.Own
			sum.Merge(&row.HopStats)
		}
	}
	if sum.Packets != 1800 || sum.Bytes != 1800*1040 || sum.Drops != 200 || sum.Speed != 100e6 || !sum.Own ||
		sum.Place.Next != model.NodeID(3) || sum.Marks&model.Contended == 0 || sum.DelayMax != 4010*time.Microsecond {
		t.Errorf("got %+v", sum)
	}
	var dropped uint64
	for _, e := range n.events {
		if dropped += e.Count; e.Class != model.QueueDrop || e.Inferred || e.Reason != "as planned" || e.Flow.DstPort != plainPort || !e.At.Meets(sum.Place) {
			t.Errorf("got %+v", e)
		}
	}
	if dropped != 200 {
		t.Errorf("events count %d drops, want 200", dropped)
	}
}

func TestLoops(t *testing.T) {
	round := func(hops int) []int {
		route := []int{1}
		for len(route) < hops {
			route = append(route, 2+(len(route)-1)%3)
		}
		return route
	}
	for name, c := range map[string]struct {
		trip trip
		loop bool
	}{
		"out of TTL":  {trip{route: round(21), drop: 20, class: wire.ExpiredDrop}, true},
		"out of hops": {trip{route: round(70), vanish: 69}, true},
		"a low TTL":   {trip{route: round(4), drop: 2, class: wire.ExpiredDrop}, false},
	} {
		t.Run(name, func(t *testing.T) {
			n := newNetwork(t, 1, 4)
			n.every(0, 10*ms, 100*ms, func() { n.send(c.trip) })
			n.stop(time.Second)
			var count uint64
			for _, e := range n.events {
				if count += e.Count; (e.Kind == model.LoopEvent) != c.loop || e.Class != model.ExpiredDrop {
					t.Fatalf("got %+v", e)
				}
				if c.loop && nodesOf(e.Path) != "2 3 4" {
					t.Errorf("the loop is %s", nodesOf(e.Path))
				}
			}
			if count != 10 {
				t.Errorf("events count %d packets, want 10", count)
			}
		})
	}
}

func TestLoopThatFillsAQueue(t *testing.T) {
	n := newNetwork(t, 1, 3)
	n.at(0, func() { n.send(trip{route: []int{1, 2, 3, 2, 3, 2}, drop: 4, class: wire.QueueDrop}) })
	n.stop(time.Second)
	if len(n.events) != 2 || n.events[0].Class != model.QueueDrop || n.events[1].Kind != model.LoopEvent || nodesOf(n.events[1].Path) != "2 3" {
		t.Errorf("got %+v", n.events)
	}
}

func TestUntaggedPacketsAreSeenButNotMeasured(t *testing.T) {
	n := newNetwork(t, 1, 2)
	n.every(0, 10*ms, time.Second, func() {
		n.send(trip{dport: watchedPort, route: []int{1, 2}})
		n.send(trip{dport: watchedPort, route: []int{1, 2}, size: 65530})
	})
	n.stop(2 * time.Second)
	if got := n.total(watchedPort); got.Packets != 200 || got.Bytes != 100*65630 || got.Delay.Count != 100 || got.Lost != 0 {
		t.Errorf("got %+v", got)
	}
	for _, row := range n.flows {
		if row.ShowsLoss != (row.Delay.Count > 0) {
			t.Errorf("got %+v", row)
		}
	}
}

func TestDropsAfterTheSinkCountedAreLoss(t *testing.T) {
	out := &records{clock: new(time.Duration)}
	c := pathwise.New(out)
	w := wire.NewWriter(1, 0, func(d []byte) { _, _ = c.Datagram(epoch, d) })
	for range 2 {
		w.Delivery(&wire.Delivery{
			Received: 10, ReceivedBytes: 1000, HasMarks: true, Marks: wire.Marks{High: 10, HighBytes: 1000, Dropped: 3, DroppedBytes: 300},
			Row: wire.Row{Packets: 10, Bytes: 1000, Bins: []wire.Bin{{Count: 10}}},
		})
	}
	w.Flush()
	c.Flush()
	if got := out.total(0); got.Packets != 7 || got.Bytes != 700 || got.Lost != 3 || got.LostBytes != 300 {
		t.Errorf("got %+v", got)
	}
}

func nodesOf(p *model.Path) string {
	var names []string
	for _, s := range p.Steps {
		names = append(names, s.Node.String())
	}
	return strings.Join(names, " ")
}

func TestUnresolvedHopsAreShownAsSuch(t *testing.T) {
	n := newNetwork(t, 1, 4)
	n.lose = func(node int) bool { return node == 2 }
	n.every(0, 10*ms, time.Second, func() { n.send(trip{dport: watchedPort, route: []int{1, 2, 3, 4}}) })
	n.run(3 * time.Second)
	if got := n.total(watchedPort).Packets; got != 100 || nodesOf(n.flows[0].Path) != "1  3 4" || n.collector.Stats().Unresolved == 0 {
		t.Errorf("%d packets by %q", got, nodesOf(n.flows[0].Path))
	}
}

func TestCollidingPathsAreNotGuessed(t *testing.T) {
	// Find two ingress ports of node 1 that give the same hash.
	seen, a, b := map[uint32]uint32{}, uint32(0), uint32(1)
	for ; a == 0; b++ {
		hash := wire.NextPath(0, 1, b, 2)
		a, seen[hash] = seen[hash], b
	}
	b--
	out := &records{clock: new(time.Duration)}
	c := pathwise.New(out)
	writer := func(node uint32) *wire.Writer {
		return wire.NewWriter(node, 0, func(d []byte) { _, _ = c.Datagram(epoch, d) })
	}
	source, sink, hash := writer(1), writer(2), wire.NextPath(0, 1, a, 2)
	source.Step(&wire.Step{Source: 1, In: a, Out: 2})
	source.Step(&wire.Step{Source: 1, In: b, Out: 2})
	source.Flush()
	sink.Step(&wire.Step{Source: 1, Hops: 1, Path: hash, In: 1, Out: 9})
	sink.Delivery(&wire.Delivery{Key: wire.Key{Source: 1}, Received: 1, Row: wire.Row{
		Hops: 2, Path: wire.NextPath(hash, 2, 1, 9), Packets: 1, Bins: []wire.Bin{{Count: 1}},
	}})
	sink.Flush()
	c.Flush()
	if len(out.flows) != 1 || out.flows[0].Path.Steps[0].In != model.NoPort || out.flows[0].Path.Steps[1].Out != 9 || c.Stats().Collisions != 1 {
		t.Errorf("got %+v with %+v", out.flows, c.Stats())
	}
}

func TestSavedPathsSpareTheWait(t *testing.T) {
	for _, restore := range []bool{true, false} {
		n := newNetwork(t, 1, 4)
		n.every(0, 10*ms, time.Hour, func() { n.send(trip{dport: watchedPort, route: []int{1, 2, 3, 4}}) })
		n.run(1500 * ms)
		var saved bytes.Buffer
		if err := n.collector.SavePaths(&saved); err != nil {
			t.Fatal(err)
		}
		n.collector, n.flows = pathwise.New(&n.records), nil
		if restore {
			if err := n.collector.RestorePaths(&saved); err != nil {
				t.Fatal(err)
			}
		}
		n.lose = func(node int) bool { return node == 2 && n.now < 4*time.Second }
		n.run(3500 * ms)
		if got := nodesOf(n.flows[0].Path); (got == "1 2 3 4") != restore {
			t.Errorf("restored: %v, path %q", restore, got)
		}
		n.run(6 * time.Second)
		if got := nodesOf(n.flows[len(n.flows)-1].Path); got != "1 2 3 4" {
			t.Errorf("after the announcements came round, the path is %q", got)
		}
	}
	err := pathwise.New(nil).RestorePaths(strings.NewReader("hopsight paths 1: source hops hash node in out\n1 0 0 1 9 2\n1 1 x\n"))
	if err == nil || !strings.HasPrefix(err.Error(), "line 3: ") {
		t.Errorf("got %v", err)
	}
}

// eventful returns the reports of a short run with something of everything.
func eventful(t testing.TB) *network {
	n := newNetwork(t, 1, 3)
	n.every(0, 5*ms, 600*ms, func() {
		p := trip{dport: watchedPort, route: []int{1, 2, 3}, wait: map[int]time.Duration{1: n.now / 20}, class: wire.ExpiredDrop}
		p.drop = int(n.now / (5 * ms) % 20 / 19)
		n.send(p)
	})
	n.stop(1500 * ms)
	return n
}

func TestRepeatedReportsCountOnce(t *testing.T) {
	n := eventful(t)
	out := &records{clock: new(time.Duration)}
	c := pathwise.New(out)
	for i, d := range n.datagrams {
		// Each report comes again a little later, out of order.
		for _, d := range [][]byte{d, n.datagrams[max(i-4, 0)]} {
			if _, err := c.Datagram(epoch.Add(time.Duration(i)*1500*ms/time.Duration(len(n.datagrams))), d); err != nil {
				t.Fatal(err)
			}
		}
	}
	c.Flush()
	got, want := out.total(watchedPort), n.total(watchedPort)
	if got.Packets != want.Packets || got.Lost != want.Lost || len(out.events) != len(n.events) || want.Lost != 6 {
		t.Errorf("got %d packets, %d lost, %d events; want %d, %d, %d", got.Packets, got.Lost, len(out.events), want.Packets, want.Lost, len(n.events))
	}
}

// Whatever one report says, in the midst of sound ones, the records keep their shape.
func FuzzCollector(f *testing.F) {
	sound := eventful(f).datagrams
	for i := 0; i < len(sound); i += 3 {
		f.Add(sound[i], uint8(i))
	}
	f.Fuzz(func(t *testing.T, odd []byte, at uint8) {
		out := &records{clock: new(time.Duration)}
		c := pathwise.New(out)
		for i, d := range sound {
			now := epoch.Add(time.Duration(i) * 30 * ms)
			if i == int(at)%len(sound) {
				_, _ = c.Datagram(now, odd)
			}
			_, _ = c.Datagram(now, d)
			c.Advance(now)
		}
		c.Flush()
		for _, row := range out.flows {
			if row.Path == nil || len(row.Hops) != 0 && len(row.Hops) != len(row.Path.Steps) || row.Duration() <= 0 || row.Delay.Min > row.Delay.Max {
				t.Fatalf("got %+v", row)
			}
		}
	})
}
