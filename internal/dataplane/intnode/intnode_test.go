package intnode

import (
	"bytes"
	"net/netip"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/report"
)

func frameFrom(src, dst string) []byte {
	ip := packet.IP{Src: model.AddrOf(netip.MustParseAddr(src)), Dst: model.AddrOf(netip.MustParseAddr(dst))}
	return packet.AppendUDPFrame(nil, &ip, 40000, 53, []byte("a payload that is longer than what a report quotes"))
}

// cross sends a frame through nodes 1 to hops, and returns it with the reports.
func cross(cfg Config, frame []byte, hops uint32) (out []byte, reports [][]byte) {
	cfg.Send = func(payload []byte) { reports = append(reports, slices.Clone(payload)) }
	out = slices.Clone(frame)
	for cfg.ID = 1; cfg.ID <= hops; cfg.ID++ {
		out = New(cfg).Forward(out, &Pass{In: 1, Out: 2, Ingress: 1000, Egress: 1000 + 10*uint64(cfg.ID), FromEdge: cfg.ID == 1, ToEdge: cfg.ID == hops})
	}
	return out, reports
}

func read(t *testing.T, payload []byte) (r report.Report, inner packet.Packet) {
	t.Helper()
	var reader report.Reader
	if reader.Reset(payload) != nil || reader.Next(&r) != nil || inner.ParseIP(r.Inner) != nil {
		t.Fatalf("cannot read %x", payload)
	}
	return r, inner
}

func TestSinkRestoresThePacket(t *testing.T) {
	for mode, want := range map[Mode]int{MD: 1, MX: 3, XD: 3} {
		for _, frame := range [][]byte{frameFrom("10.0.0.1", "10.0.0.2"), frameFrom("2001:db8::1", "2001:db8::2")} {
			out, reports := cross(Config{Mode: mode}, frame, 3)
			if !bytes.Equal(out, frame) || len(reports) != want {
				t.Fatalf("mode %d: %d reports, and %x became %x", mode, len(reports), frame, out)
			}
			if r, _ := read(t, reports[want-1]); r.Hop.Latency != 30 || r.Hop.Out != 2 {
				t.Errorf("mode %d: the sink said %+v", mode, r.Hop)
			}
		}
	}
}

func TestStackHoldsHopsUpToItsLimit(t *testing.T) {
	_, reports := cross(Config{MaxHops: 3}, frameFrom("10.0.0.1", "10.0.0.2"), 6)
	_, inner := read(t, reports[0])
	var h inthdr.Header
	if err := h.Parse(inner.Payload()); err != nil || h.Hops != 3 || !h.Exceeded || packet.Checksum(inner.Data[:20]) != 0 {
		t.Fatalf("%v: %+v", err, h.Fields)
	}
	for i := range uint32(3) {
		var hop inthdr.Hop
		if h.Hop(int(i), &hop); hop.Node != i+1 || hop.Latency != 10*(i+1) {
			t.Errorf("hop %d is %+v", i, hop)
		}
	}
}

func TestDropGivesItsReason(t *testing.T) {
	var sent []byte
	New(Config{ID: 4, Send: func(b []byte) { sent = b }}).Drop(frameFrom("10.0.0.1", "10.0.0.2"), &Pass{In: 1, Out: 7, FromEdge: true}, ReasonACL)
	if r, inner := read(t, sent); r.Flags&report.Dropped == 0 || r.Reason != ReasonACL || r.Hop.Out != 7 || inner.Flow.DstPort != 53 {
		t.Errorf("%+v", r.Fields)
	}
}

func FuzzForward(f *testing.F) {
	frame := frameFrom("10.0.0.1", "10.0.0.2")
	f.Add(frame)
	f.Add(frameFrom("2001:db8::1", "2001:db8::2"))
	f.Add(New(Config{}).Forward(slices.Clone(frame), &Pass{FromEdge: true}))
	f.Fuzz(func(t *testing.T, frame []byte) {
		n := New(Config{Send: func([]byte) {}})
		n.Drop(frame, &Pass{}, ReasonQueue)
		n.Forward(n.Forward(slices.Clone(frame), &Pass{}), &Pass{ToEdge: true})
		if n.parse(frame) && n.tagged() && len(n.tag(slices.Clone(frame))) == len(frame) {
			return // a tag from outside, with no room to wrap it
		}
		if out, _ := cross(Config{}, frame, 3); len(out) != len(frame) {
			t.Fatalf("%x became %x", frame, out)
		}
	})
}
