package decode

import (
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/report"
)

func TestSinkReportIsAWholePath(t *testing.T) {
	s := decodeAll(reportFrame("192.0.2.1", stackReport(1, 1000, report.Tracked, 0xe000, hop(1, 100), hop(2, 200)))).only(t)
	equal(t, "kind", s.Kind, model.WholePath)
	equal(t, "verdict", s.Verdict, model.Delivered)
	equal(t, "delays", delays(s), "1:100ns 2:200ns")
	equal(t, "length without telemetry", s.Length, 1028)
	equal(t, "partial or showing loss", s.Partial || s.ShowsLoss, false)

	s = decodeAll(reportFrame("192.0.2.1", stackReport(1, 1000, report.Tracked|report.Intermediate, 0xe000, hop(1, 100)))).only(t)
	equal(t, "intermediate kind", s.Kind, model.PathSoFar)
}

func TestStaleInnerLength(t *testing.T) {
	b := stackReport(1, 1000, report.Tracked, 0xe000, hop(1, 100), hop(2, 200))
	copy(b[22:], []byte{0, 46})
	equal(t, "length", decodeAll(reportFrame("192.0.2.1", b)).only(t).Length, 46)
}

func TestDropReasons(t *testing.T) {
	for _, c := range []struct {
		profile, want string
		code          uint8
		class         model.DropClass
	}{
		{"", "ACL deny (80)", 80, model.OtherDrop},
		{"", "TTL expired (26)", 26, model.ExpiredDrop},
		{"tofino", "WRED (73)", 73, model.QueueDrop},
		{"tofino", "unlisted reason (128)", 128, model.UnexplainedDrop},
		{"fabric-tna", "next-id miss (128)", 128, model.OtherDrop},
		{"spec", "unlisted reason (71)", 71, model.UnexplainedDrop},
	} {
		r := newRig(config.Node{ID: model.NodeID(3), Profile: c.profile})
		s := r.feed(sent(fmt.Sprintf("20000001 00000003 140b0280 40010000 00000000 00010002 00%02x0000", c.code), ipUDP)).done().only(t)
		equal(t, "drop", s.Drop, model.Drop{At: model.Place{Node: model.NodeID(3), Port: 2}, Class: c.class, Reason: c.want})
		equal(t, "on change", s.Sampling == model.OnChange, c.profile == "fabric-tna")
	}
}

func TestQueueReportCountsOnce(t *testing.T) {
	const tracked, congested = 0x20, 0x40
	other := strings.Replace(frameUDP, "001c 0000", "001c 0009", 1)
	r := decodeAll(sent(postcard05(tracked, 0, 1, frameUDP)), sent(postcard05(congested, 0, 2, frameUDP)), sent(postcard05(congested, 0, 3, other)))
	equal(t, "records", r.Totals().Records, 3)
	equal(t, "sightings", len(r.sightings), 2)
	equal(t, "a lone queue report", r.sightings[1].Sampling, model.OnChange)

	sink := func(seq uint32, port uint16, flags report.Flags) []byte {
		b := stackReport(7, port, flags, latencyOnly, hop(1, 100), hop(2, 900))
		b[3] = byte(seq)
		return reportFrame("192.0.2.2", b)
	}
	transit := reportFrame("192.0.2.1", stackReport(7, 1000, congested, latencyOnly, hop(1, 100)))
	r = decodeAll(sink(1, 1000, tracked), transit, sink(2, 1000, congested), sink(3, 1001, congested))
	equal(t, "packets", len(r.sightings), 2)
	equal(t, "a sink's only report of a packet", r.sightings[1].Verdict, model.Delivered)
}

func TestOwnHopInASeparateReport(t *testing.T) {
	stack := func(seq uint32) []byte {
		return sent(fmt.Sprintf("00200000 %08x 00000064", seq), macs, "0800 45040034 00000000 40110000 0a000001 0a000002 03e807d0 00200000",
			"01000600 00021001 a0000000 00000009 00000032 1107d000")
	}
	own := func(seq uint32) []byte { return sent(postcard05(0x20, 0, seq, frameUDP)) }
	r := decodeAll(stack(1), own(2), own(3), stack(4), stack(5))
	var got []string
	for i := range r.sightings {
		got = append(got, delays(&r.sightings[i]))
	}
	equal(t, "journeys", strings.Join(got, ", "), "9:50ns 1:100ns, 9:50ns 1:100ns, 9:50ns")
	equal(t, "senders", len(r.Senders()), 1)
	equal(t, "lost", r.Totals().RecordsLost, 0)
}

func TestHostINT(t *testing.T) {
	latency := func(seq int, sinkID string, sinkClock uint32) []byte {
		return sent(fmt.Sprintf("04200000 %08x 00000009", seq), sinkID, "45040100 00070000 40060000 0a000001 0a000002", tcp,
			fmt.Sprintf("03000c00 00040202 cc000000 00000002 00040004 %08x %08[1]x 00000001 00030003 000003e8 000003e8 00000029", sinkClock))
	}
	for _, sinkID := range []string{"00000002", ""} {
		s := decodeAll(latency(1, sinkID, 51_000)).only(t)
		equal(t, "host-int", fmt.Sprint(delays(s), ", ", s.Delay, " ", s.DelayKind, ", ", s.Sampling), "1:- 2:-, 50µs one-way delay, reports sent on change")
	}
	s := decodeAll(latency(1, "", 3e9), latency(2, "", 3e9+70_000)).sightings[1]
	equal(t, "clocks apart", fmt.Sprint(s.Delay, " ", s.DelayKind), "70µs delay above the floor")

	gap := decodeAll(sent("03800000 00000001 00000009 00000001 00000002 00030004 00000009 00000029 00000005 45000000 00000000 00060000 0a000001 0a000002", tcp)).only(t)
	equal(t, "gap", fmt.Sprint(gap.Flow, " ", gap.Verdict, " ", gap.Weight, " ", gap.Drop.Inferred), tcpFlow+" dropped 5 true")
}

func TestFingerprints(t *testing.T) {
	mirrored := func(frame ...string) uint64 {
		return decodeAll(ipFrame(0, 47, "000088be", strings.Join(frame, ""))).only(t).Packet
	}
	for name, c := range map[string]struct{ packet, old, changed string }{
		"tcp":                {ipTCP, "00000001 00000002", "000005b5 00000002"},
		"udp":                {"45000024 00000000 40110000 0a000001 0a000002 03e807d0 0010abcd 00000000 00000000", "abcd", "abce"},
		"udp, zero checksum": {"45000024 00000000 40110000 0a000001 0a000002 03e807d0 00100000 00000000 00000abc", "0abc", "0abd"},
		"icmp":               {"4500001c 00000000 40010000 0a000001 0a000002 08001234 00010abc", "0abc", "0abd"},
	} {
		first := mirrored(macs, "0800", c.packet)
		routed := "4503" + c.packet[4:18] + "3f" + c.packet[20:22] + "beef" + c.packet[26:]
		equal(t, name+" a hop on", mirrored(macs, "8100 0005 0800", routed), first)
		equal(t, name+" in VXLAN", mirrored(hex.EncodeToString(udpFrame(0, 4789, "08000000 00000100", macs, "0800", c.packet))), first)
		equal(t, name+" in IP", mirrored(hex.EncodeToString(ipFrame(0, 4, c.packet))), first)
		equal(t, name+" differs", mirrored(macs, "0800", strings.Replace(c.packet, c.old, c.changed, 1)) != first, true)
	}
}

func TestMirrorTakesItsConfiguredID(t *testing.T) {
	r := newRig(config.Node{ID: model.NodeID(101), Name: "leaf1", Address: addr("10.0.0.1").IP()})
	equal(t, "node", r.feed(ipFrame(0, 47, "000088be", frameUDP)).only(t).Hops[0].Node, model.NodeID(101))
	equal(t, "name", r.Senders()[0].Name, "leaf1")
}

func TestOuterFragments(t *testing.T) {
	datagram := reportFrame("192.0.2.1", stackReport(1, 1000, 0x20, latencyOnly, hop(1, 100), hop(2, 200)))[34:]
	for _, from := range []string{"192.0.2.1", "2001:db8::1"} {
		fragment := func(id uint16, at int) []byte {
			ip, data, more := packet.IP{Src: addr(from), Dst: addr(from), Proto: 17, ID: id}, datagram[at:min(at+32, len(datagram))], 0
			if at+32 < len(datagram) {
				more = 1
			}
			if !ip.Src.Is4() {
				ip.Proto = 44
				return packet.AppendFrame(nil, &ip, append(bytesOf(fmt.Sprintf("1100%04x %08x", at|more, id)), data...))
			}
			b := packet.AppendFrame(nil, &ip, data)
			be.PutUint16(b[20:], uint16(more<<13|at/8))
			return b
		}
		r := newRig().feed(fragment(1, 64), fragment(2, 0), fragment(1, 0), fragment(1, 0), fragment(1, 32))
		r.wait(time.Minute)
		r.feed(fragment(2, 32), fragment(2, 64))
		for id := range uint16(1000) {
			r.feed(fragment(10+id, 0))
		}
		equal(t, "bounded", len(r.fragments.open), maxAssemblies)
		equal(t, "delays", delays(r.done().only(t)), "1:100ns 2:200ns")
		equal(t, "frame", r.records[0].Frame, 3)
		equal(t, "accounted for", r.Totals().Other[otherFragment], r.Totals().Packets-1)
	}
}

func TestPathwiseReports(t *testing.T) {
	r := newRig()
	w := pathwise.NewWriter(7, 1, func(b []byte) { r.feed(reportFrame("192.0.2.7", slices.Clone(b))) })
	w.Step(&pathwise.Step{In: 1, Out: 2, Source: 7})
	w.Port(&pathwise.Port{ID: 2, Packets: 10})
	w.Flush()
	equal(t, "records", r.done().Totals().Formats["pathwise"], 2)
	contains(t, r.text(), "pathwise node 7", "in 1 out 2", "port 2")
}

func TestASourceWithNoRoomIsAFinding(t *testing.T) {
	for _, full := range []bool{false, true} {
		r := newRig()
		w := pathwise.NewWriter(7, 1, func(b []byte) { r.feed(reportFrame("192.0.2.7", slices.Clone(b))) })
		w.Status(&pathwise.Status{Full: full})
		w.Flush()
		equal(t, "found", strings.Contains(r.done().findings(), "passed unmeasured"), full)
	}
}

func TestReportingOnChangeIsSpotted(t *testing.T) {
	for step, want := range map[uint32]model.Sampling{1: model.PerPacket, 500: model.OnChange} {
		r := newRig()
		for n := range uint32(8) {
			r.wait(1073 * time.Millisecond)
			r.feed(sent(postcard05(0x20, 0, n, strings.Replace(frameUDP, "001c 0000", fmt.Sprintf("001c %04x", n*step), 1))))
		}
		equal(t, "sampling", r.done().sightings[7].Sampling, want)
	}
}
