package psa_test

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/intnode"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

var modes = []config.AgentMode{config.PathwiseMode, config.INTMDMode, config.PostcardsMode}

func inMode(mode config.AgentMode) func(*config.Config) {
	return func(c *config.Config) { c.Agent.Mode = mode }
}

// standard is the Go reference for INT, and the reports that it has sent.
type standard struct {
	*intnode.Node
	reports [][]byte
}

func newStandard(id uint32, mode intnode.Mode, bitmap inthdr.Bitmap, maxHops uint8) *standard {
	s := &standard{}
	s.Node = intnode.New(intnode.Config{ID: id, Mode: mode, Port: pathwise.DefaultPort, Bitmap: bitmap, MaxHops: maxHops,
		Send: func(payload []byte) { s.reports = append(s.reports, slices.Clone(payload)) }})
	return s
}

func (s *standard) forward(ip []byte, pass intnode.Pass) []byte {
	return s.Forward(framed(ip), &pass)[ethernetLen:]
}

// wellFormed keeps the packets that both take up. The reference mends checksums,
// and looks behind IPv6 extension headers; the switch quotes whole words.
func wellFormed(all []shape) []shape {
	all = slices.DeleteFunc(all, func(s shape) bool {
		return s.payload < 20 || s.cut > 0 || s.badChecksum || s.v6 && slices.Contains([]uint8{0, 43, 44, 51, 60}, s.proto)
	})
	for i := range all {
		all[i].payload &^= 3
		all[i].cut = 0
	}
	return all
}

// timed reads the switch's clock readings back from a hop's latency and ingress time.
func timed(pass intnode.Pass, latencyAndTime []byte) intnode.Pass {
	pass.Ingress = be.Uint64(latencyAndTime[4:])
	pass.Egress = pass.Ingress + uint64(be.Uint32(latencyAndTime))
	return pass
}

// compareReports has the reference do what the switch has just reported, and compares the two reports.
func compareReports(t *testing.T, b *bench, oracle *standard, s shape, ip []byte, pass intnode.Pass) []byte {
	t.Helper()
	const unitAt, flagsAt, latencyAt, congested = 1, 11, 24, 0x40
	if len(b.Reports) > len(oracle.reports) {
		got := b.Reports[len(b.Reports)-1]
		pass = timed(pass, got[latencyAt:])
		if long := pass.Egress-pass.Ingress >= uint64(b.node.Settings.LongQueue); long != (got[flagsAt]&congested != 0) {
			t.Fatalf("%+v took %d ns, and has the flags %x", s, pass.Egress-pass.Ingress, got[flagsAt])
		}
		// The reference has hw_id 0, and does not flag congestion.
		got[unitAt] ^= 0x40
		got[flagsAt] &^= congested
	}
	left := oracle.forward(routed(ip), pass)
	if n := len(b.Reports); n != len(oracle.reports) || n > 0 && !bytes.Equal(b.Reports[n-1], oracle.reports[n-1]) {
		t.Fatalf("after %+v the switch has sent %d reports, and the reference %d:\n%x\n%x", s, n, len(oracle.reports), b.Reports[max(n-1, 0):], oracle.reports[max(n-1, 0):])
	}
	return left
}

func TestINTSourceIsTheReference(t *testing.T) {
	b, random := newRouter(t, psa.Links{MTU: 9400, TagOptions: true}, inMode(config.INTMDMode), newDiary()), rand.New(rand.NewPCG(6, 6))
	oracle := newStandard(7, intnode.MD, psa.Instructions, 8)
	for _, s := range wellFormed(shapes(random, 500)) {
		s.network = there
		ip, pass := s.bytes(random), intnode.Pass{In: edgeIn, Out: coreOut, FromEdge: true}
		got := b.pass(edgeIn, coreOut, ip)
		if len(got) > len(ip) {
			pass = timed(pass, tagOf(got)[16+8:])
		}
		want := oracle.forward(routed(ip), pass)
		if tag := tagOf(want); len(want) > len(ip) && len(got) == len(want) {
			// The outer source port is any hash of the flow.
			at := len(want) - len(tag) - 8
			copy(want[at:at+2], got[at:])
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("%+v left the switch as\n%x\nand the reference as\n%x", s, got, want)
		}
	}
}

// stacked returns a packet that has been through some of the reference's nodes.
func stacked(ip []byte, bitmap inthdr.Bitmap, maxHops uint8, hops int) []byte {
	for i := range uint32(hops) {
		ip = newStandard(100+i, intnode.MD, bitmap, maxHops).forward(ip, intnode.Pass{In: i, Out: i + 1, Ingress: 5, Egress: 9, FromEdge: i == 0})
	}
	return ip
}

func TestINTTransitIsTheReference(t *testing.T) {
	b, random := newRouter(t, psa.Links{MTU: 9400, TagOptions: true}, inMode(config.INTMDMode), newDiary()), rand.New(rand.NewPCG(7, 7))
	oracle := newStandard(7, intnode.MD, psa.Instructions, 8)
	const known = inthdr.NodeID | inthdr.Ports | inthdr.Latency | inthdr.IngressTime | inthdr.EgressTime
	for _, s := range wellFormed(shapes(random, 500)) {
		s.network, s.payload = there, min(s.payload, 1400)
		bitmap := inthdr.Bitmap(random.Uint32())&inthdr.Measured | inthdr.Latency | inthdr.IngressTime
		hops := 1 + random.IntN([]int{3, 60}[random.IntN(2)])
		ip := stacked(s.bytes(random), bitmap, uint8(hops+random.IntN(3)), hops)
		got, pass := b.pass(coreIn, coreOut, ip), intnode.Pass{In: coreIn, Out: coreOut}
		var hop inthdr.Hop
		if len(got) > len(ip) {
			hop.Read(tagOf(got)[16:], bitmap, inthdr.Layout2)
			pass.Ingress, pass.Egress = hop.Ingress, hop.Ingress+uint64(hop.Latency)
			if hop.Has != bitmap&known {
				t.Fatalf("asked for %x, the switch gave %x", bitmap, hop.Has)
			}
		}
		want := oracle.forward(routed(ip), pass)
		if len(want) > len(ip) {
			// What the switch cannot measure is all ones, where the reference has zeros.
			const ones = 1<<32 - 1
			hop.Read(tagOf(want)[16:], bitmap, inthdr.Layout2)
			hop.QueueID, hop.Queue, hop.In2, hop.Out2, hop.Utilisation, hop.BufferID, hop.Buffer = 0xff, ones, ones, ones, ones, 0xff, ones
			copy(tagOf(want)[16:], inthdr.AppendHop(nil, &hop, bitmap, inthdr.Layout2))
		}
		if !bytes.Equal(got, want) {
			t.Fatalf("%+v with %d hops of %x left the switch as\n%x\nand the reference as\n%x", s, hops, bitmap, got, want)
		}
	}
}

func TestINTSinkIsTheReference(t *testing.T) {
	b, random := newRouter(t, psa.Links{TagOptions: true}, inMode(config.INTMDMode), newDiary()), rand.New(rand.NewPCG(8, 8))
	oracle := newStandard(7, intnode.MD, psa.Instructions, 8)
	for _, s := range wellFormed(shapes(random, 500)) {
		s.network = here
		original := s.bytes(random)
		ip := stacked(original, psa.Instructions, 16, 1+random.IntN(14))
		got := b.pass(coreIn, edgeOut, ip)
		if want := compareReports(t, b, oracle, s, ip, intnode.Pass{In: coreIn, Out: edgeOut, ToEdge: true}); !bytes.Equal(got, want) || !bytes.Equal(got, routed(original)) {
			t.Fatalf("%+v left the switch as\n%x\nand the reference as\n%x", s, got, want)
		}
	}

	// A stack too deep to report is still taken off, and leaves a gap in the reports' numbers.
	original, before := shape{network: here, proto: udp, payload: 40}.bytes(random), len(b.Reports)
	for _, hops := range []int{50, 1} {
		if got := b.pass(coreIn, edgeOut, stacked(original, psa.Instructions, 255, hops)); !bytes.Equal(got, routed(original)) {
			t.Fatalf("%d hops left %x", hops, got)
		}
	}
	if len(b.Reports) != before+1 || int(be.Uint16(b.Reports[before][2:])) != before+1 {
		t.Errorf("after %d reports came %x", before, b.Reports[before:])
	}
}

func TestPostcardsAreTheReference(t *testing.T) {
	b, random := newRouter(t, psa.Links{}, inMode(config.PostcardsMode), newDiary()), rand.New(rand.NewPCG(9, 9))
	oracle := newStandard(7, intnode.XD, psa.Instructions, 8)
	for _, s := range wellFormed(shapes(random, 500)) {
		s.network = nobody
		ip := s.bytes(random)
		got := b.pass(coreIn, coreOut, ip)
		if want := compareReports(t, b, oracle, s, ip, intnode.Pass{In: coreIn, Out: coreOut}); !bytes.Equal(got, want) {
			t.Fatalf("%+v was changed to %x", s, got)
		}
	}

	ip, before := shape{network: unrouted, proto: tcp, sport: 1, dport: 2, payload: 100}.bytes(random), len(b.Reports)
	b.send(edgeIn, ip)
	b.until("a drop report", func() bool { return len(b.Reports) > before })
	got := b.Reports[before]
	got[1] ^= 0x40
	oracle.Drop(framed(ip), &intnode.Pass{In: edgeIn, Out: inthdr.NoPort, Ingress: be.Uint64(got[24:])}, intnode.ReasonNoRoute)
	if want := oracle.reports[before]; !bytes.Equal(got, want) {
		t.Errorf("the switch reports a drop as\n%x\nand the reference as\n%x", got, want)
	}
}

func TestReportsOverTheRateLeaveAGap(t *testing.T) {
	b := newRouter(t, psa.Links{}, func(c *config.Config) { c.Agent.Mode, c.Agent.ReportRate = config.PostcardsMode, 1 }, newDiary())
	ip, sent := shape{network: there, proto: udp, payload: 40}.bytes(rand.New(rand.NewPCG(1, 1))), 0
	eventually(t, "a report to be left out", func() bool {
		for range 10 {
			b.send(edgeIn, ip)
		}
		for range 10 {
			b.receive(coreOut)
		}
		sent += 10
		must(t, b.Drain())
		n := len(b.Reports)
		return n > 0 && int(be.Uint16(b.Reports[n-1][2:])) >= n
	})
	if len(b.Reports) >= sent {
		t.Errorf("%d packets had %d reports", sent, len(b.Reports))
	}
}
