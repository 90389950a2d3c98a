package psa_test

import (
	"bytes"
	"maps"
	"math"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const randomPackets = 1500

// twins is the switch and the Go reference with the same settings. The
// reference is told the times that the switch measured, so that every byte can be compared.
type twins struct {
	*bench
	oracle    *reference.Node
	got, want *diary
	// delays is each port's sum so far.
	delays map[uint32]uint64
}

func newTwins(t *testing.T) *twins {
	w := &twins{got: newDiary(), want: newDiary(), delays: map[uint32]uint64{}}
	w.bench = newRouter(t, psa.Links{MTU: 9400, TagOptions: true}, nil, w.got)
	w.oracle = reference.New(reference.Config{Settings: w.node.Settings, Ports: []reference.Port{{ID: 1}, {ID: 2}, {ID: 3}, {ID: 4}}}, w.want)
	return w
}

// reconfigure gives both the node's settings as they now stand.
func (w *twins) reconfigure() {
	setup, err := w.node.Setup(psa.Links{MTU: 9400, TagOptions: true})
	must(w.t, err)
	setup.Tables = benchRoutes().Around(setup.Tables)
	must(w.t, w.process.Load(setup))
	w.oracle.Reconfigure(w.node.Settings)
}

// hop returns the way that the last packet took, with the delay that the switch added to its port's sum.
func (w *twins) hop(in, out uint32, ip []byte) *reference.Hop {
	port := w.ReadPorts(nil)[out-1]
	delay := time.Duration(port.DelaySum - w.delays[out])
	if w.delays[out] = port.DelaySum; port.DelayMax != uint32(delay) {
		w.t.Fatalf("port %d's peak is %d after one packet that took %d", out, port.DelayMax, delay)
	}
	length := uint32(be.Uint16(ip[2:]))
	if ip[0]>>4 == 6 {
		length = 40 + uint32(be.Uint16(ip[4:]))
	}
	return &reference.Hop{In: in, Out: out, Delay: delay, Wait: delay, Length: ethernetLen + length}
}

func (w *twins) compare(s shape, got, want []byte) {
	w.t.Helper()
	if !bytes.Equal(got, want) {
		w.t.Fatalf("%+v left the switch as\n%x\nand the reference as\n%x", s, got[:min(len(got), 140)], want[:min(len(want), 140)])
	}
}

// finish compares all that the two have counted and told.
func (w *twins) finish() {
	w.t.Helper()
	want := w.oracle.ReadPorts(nil)
	for i, got := range w.ReadPorts(nil) {
		if want[i].DelayMax, got.QueueMax = 0, 0; got != want[i] {
			w.t.Errorf("the switch's port is\n%+v\nand the reference's\n%+v", got, want[i])
		}
	}
	if !maps.Equal(w.got.steps, w.want.steps) || len(w.got.steps) == 0 {
		w.t.Errorf("the switch told of %d steps, and the reference of %d", len(w.got.steps), len(w.want.steps))
	}
	if !slices.Equal(w.got.sending, w.want.sending) {
		w.t.Errorf("the switch woke for %d flows, and the reference for %d", len(w.got.sending), len(w.want.sending))
	}
	if !slices.Equal(w.got.drops, w.want.drops) {
		w.t.Errorf("the switch told of the drops\n%+v\nand the reference of\n%+v", w.got.drops, w.want.drops)
	}
}

func colourOf(ip []byte) int64 {
	var h pathwise.Header
	_ = h.Parse(tagOf(ip))
	return int64(h.Flags&pathwise.Colour) << pathwise.ColourShift
}

func TestTheProgramCompilesWithoutWarnings(t *testing.T) {
	if warnings := compiled(t).warnings; warnings != "" {
		t.Error(warnings)
	}
}

func TestSourceIsTheReference(t *testing.T) {
	w, random := newTwins(t), rand.New(rand.NewPCG(1, 1))
	tagged := 0
	for _, s := range shapes(random, randomPackets) {
		s.network = there
		ip := s.bytes(random)
		got := w.pass(edgeIn, coreOut, ip)
		// The header's clock is too coarse, so the time comes from the flow's register.
		var reg, wantReg register.Source
		flow, isFlow := flowOf(ip)
		if isFlow && !w.ReadSource(&flow, &reg) {
			t.Fatalf("%+v has no register", s)
		}
		want, _ := w.oracle.Source(routed(ip), reg.Last)
		hop := w.hop(edgeIn, coreOut, want)
		hop.Now = reg.Last + int64(hop.Delay)
		w.oracle.Transit(want, hop)
		w.compare(s, got, want)
		if w.oracle.ReadSource(&flow, &wantReg); reg != wantReg {
			t.Fatalf("after %+v the switch has\n%+v\nand the reference\n%+v", s, reg, wantReg)
		}
		if len(got) > len(ip) {
			tagged++
		}
	}
	if w.finish(); tagged < randomPackets/2 {
		t.Errorf("only %d packets were tagged", tagged)
	}
}

// flowOf returns the flow that the reference would count a packet to.
func flowOf(ip []byte) (pathwise.Flow, bool) {
	d := newDiary()
	reference.New(reference.Config{}, d).Source(slices.Clone(ip), 0)
	if len(d.sending) == 0 {
		return pathwise.Flow{}, false
	}
	return d.sending[0], true
}

// upstream tags packets as a node before the switch would.
func upstream() *reference.Node {
	return reference.New(reference.Config{Settings: register.NewSettings(8, nil)}, newDiary())
}

// edit changes a packet's header, if it has one.
func edit(ip []byte, change func(*pathwise.Header)) {
	var h pathwise.Header
	if h.Parse(tagOf(ip)) == nil {
		change(&h)
		h.Put(tagOf(ip))
	}
}

func TestTransitIsTheReference(t *testing.T) {
	w, random, source := newTwins(t), rand.New(rand.NewPCG(2, 2)), upstream()
	for _, s := range shapes(random, randomPackets) {
		s.network = there
		ip, _ := source.Source(s.bytes(random), 0)
		edit(ip, func(h *pathwise.Header) {
			h.Hops, h.Flags = []uint8{1, 30, 31, 32, 62, 63, uint8(random.IntN(64))}[random.IntN(7)], pathwise.Flags(random.IntN(16))
			h.Path, h.Contended, h.WorstHop, h.WorstDelay = random.Uint32(), random.Uint32()>>random.IntN(33), uint8(random.IntN(64)), uint8(random.IntN(200))
			h.Delay = ^uint32(random.IntN(1e5)) >> (random.IntN(4) * 5)
		})
		// Every few packets, any wait at all is long.
		if random.IntN(50) == 0 {
			w.node.Settings.LongQueue = []uint32{1, 1e9}[random.IntN(2)]
			w.reconfigure()
		}
		got, want := w.pass(coreIn, coreOut, ip), routed(ip)
		hop := w.hop(coreIn, coreOut, want)
		hop.Now = colourOf(got)
		w.oracle.Arrive(want, coreIn)
		w.oracle.Transit(want, hop)
		w.compare(s, got, want)
	}
	if w.finish(); len(w.got.drops) == 0 {
		t.Error("no packet ran out of hops")
	}
}

func TestSinkIsTheReference(t *testing.T) {
	w, random, source := newTwins(t), rand.New(rand.NewPCG(3, 3)), upstream()
	type sent struct {
		shape
		original, tagged []byte
	}
	// Packets set out at a time that is only roughly known, and are lost, repeated and reordered.
	var line []sent
	began := time.Now()
	for i, s := range shapes(random, randomPackets) {
		s.network = here
		if quiet := i%500 >= 300; quiet {
			s = shape{network: here, proto: tcp, sport: 7, dport: 443, payload: 100}
		}
		p := sent{shape: s, original: s.bytes(random)}
		p.tagged, _ = source.Source(slices.Clone(p.original), int64(time.Since(began)))
		edit(p.tagged, func(h *pathwise.Header) {
			h.Hops, h.Path, h.Delay = 2, 0xabcdef, uint32(random.IntN(1<<random.IntN(22)))
			if s.sport == 7 {
				h.Clock += uint32(i) << 12 // so that none seems slow
			} else if random.IntN(10) == 0 {
				h.Path, h.Contended, h.WorstDelay = uint32(random.IntN(2)), uint32(random.IntN(4)), uint8(random.IntN(240))
				h.Delay, h.Flags = random.Uint32()>>random.IntN(10), pathwise.Flags(random.IntN(4))
			}
		})
		line = append(line, p)
		for len(line) > 0 && (s.sport == 7 || random.IntN(20) > 0) {
			next := 0
			if s.sport != 7 && random.IntN(2) == 0 {
				next = len(line) - 1
			}
			p, fate := line[next], random.IntN(30)
			if s.sport == 7 || fate > 0 {
				line = slices.Delete(line, next, next+1)
			}
			if s.sport == 7 || fate != 1 {
				w.deliver(p.shape, p.original, p.tagged)
			}
		}
	}
	w.finish()
	var seen register.Events
	for _, a := range w.got.arrivals {
		seen |= a.events
	}
	if seen != register.Queued|register.Slow|register.Late|register.Disordered|register.Moved {
		t.Errorf("the packets had only the events %b", seen)
	}
}

func (w *twins) deliver(s shape, original, tagged []byte) {
	w.t.Helper()
	got := w.pass(coreIn, edgeOut, tagged)
	w.compare(s, got, routed(original))
	var h pathwise.Header
	var reg, wantReg register.Sink
	_ = h.Parse(tagOf(tagged))
	key := pathwise.Key{Source: h.Source, Generation: h.Generation}
	key.Flow, _ = flowOf(original)
	w.ReadSink(&key, &reg)
	hop := w.hop(coreIn, edgeOut, original)
	hop.Now = reg.Last
	w.oracle.Arrive(tagged, coreIn)
	w.compare(s, got, w.oracle.Sink(routed(tagged), hop))
	if w.oracle.ReadSink(&key, &wantReg); reg != shown(wantReg) {
		w.t.Fatalf("after %+v with %+v the switch has\n%+v\nand the reference\n%+v", s, h, reg, shown(wantReg))
	}
	if got, want := w.got.arrivals, w.want.arrivals; len(got) != len(want) || len(got) > 0 && got[len(got)-1] != want[len(got)-1] {
		w.t.Fatalf("after %+v the switch has ended %d slices, and the reference %d:\n%+v\n%+v", s, len(got), len(want), got[len(got)-1], want[len(want)-1])
	}
}

func TestASliceEndsWhenItsBinsAreUsedUp(t *testing.T) {
	w, random, source := newTwins(t), rand.New(rand.NewPCG(4, 4)), upstream()
	// An eventful slice then lasts for seconds.
	s := &w.node.Settings
	s.Epoch, s.Unseen = math.MaxUint32, 0
	w.reconfigure()
	p := shape{network: here, proto: udp, sport: 1, dport: 2, payload: 50}
	eventually(t, "a slice with every bin in use", func() bool {
		original := p.bytes(random)
		tagged, _ := source.Source(slices.Clone(original), 0)
		edit(tagged, func(h *pathwise.Header) { h.Contended, h.Delay = 1, random.Uint32()>>random.IntN(3) })
		w.deliver(p, original, tagged)
		return slices.ContainsFunc(w.got.arrivals, func(a arrival) bool { return a.before.Slice.Used == register.Slots })
	})
}

func TestSinkSeesItsSourceRestart(t *testing.T) {
	w, random := newTwins(t), rand.New(rand.NewPCG(4, 4))
	s := shape{network: here, proto: udp, sport: 1, dport: 2, payload: 50}
	for life := range int64(2) {
		// Sixteen times 2^20 ns apart, the two lives have the same generation.
		for source, i := upstream(), 0; i < 5; i++ {
			original := s.bytes(random)
			tagged, _ := source.Source(slices.Clone(original), life<<28)
			w.deliver(s, original, tagged)
		}
	}
	if w.finish(); !slices.ContainsFunc(w.got.arrivals[1:], func(a arrival) bool { return a.before.Received == 0 }) {
		t.Errorf("the register never began again: %+v", w.got.arrivals)
	}
}

func TestWhatLeavesTheSinkEnteredTheSource(t *testing.T) {
	for _, mode := range modes {
		t.Run(string(mode), func(t *testing.T) {
			b, random := newRouter(t, psa.Links{MTU: 9400, TagOptions: true}, inMode(mode), newDiary()), rand.New(rand.NewPCG(5, 5))
			for _, s := range shapes(random, 300) {
				s.network = here
				ip := s.bytes(random)
				if got := b.pass(edgeIn, edgeOut, ip); !bytes.Equal(got, routed(ip)) {
					t.Fatalf("%+v went from edge to edge as\n%x\nwant\n%x", s, got, routed(ip))
				}
			}
			// The same switch is source, transit and sink in turn, as its route changes.
			var entered, travelling [][]byte
			for _, s := range shapes(random, 300) {
				s.network = there
				entered = append(entered, s.bytes(random))
				travelling = append(travelling, b.pass(coreIn, coreOut, b.pass(edgeIn, coreOut, entered[len(entered)-1])))
			}
			routes := benchRoutes()
			for prefix := range routes.Routes {
				routes.Routes[prefix] = []uint16{edgeOut}
			}
			must(t, b.process.Write(routes.Tables()))
			for i, ip := range travelling {
				if got, want := b.pass(coreIn, edgeOut, ip), routed(routed(routed(entered[i]))); !bytes.Equal(got, want) {
					t.Fatalf("this left the sink:\n%x\nwant\n%x", got, want)
				}
			}
		})
	}
}
