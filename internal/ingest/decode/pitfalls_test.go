package decode

import (
	"bytes"
	"os"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Each test here is a fault that some other collector or sender has had.

func TestTwoLayoutsUnderOneVersion(t *testing.T) {
	for _, frame := range [][]byte{
		inBand("01000900 10000607 cc000000 00000001 00010002 00000000 000003e8 00000000 000005dc"),
		inBand("01000700 10000407 cc000000 00000001 00010002 000003e8 000005dc"),
	} {
		r := decodeAll(frame)
		contains(t, r.text(), "hop 1 node 1 in 1 out 2 latency 500 ingress 1000 egress 1500")
		equal(t, "delays", delays(r.only(t)), "1:500ns")
	}
}

func TestMaskInTheWrongByte(t *testing.T) {
	r := decodeAll(inBand("01000300 10000604 00cc0000"))
	equal(t, "records", r.Totals().Formats["int-1.0"], 1)
	equal(t, "hops", len(r.records[0].Hops), 0)
	contains(t, r.findings(), "Only reserved instruction bits are set")
}

func TestMaskInTheWrongByteOfVersion2(t *testing.T) {
	r := decodeAll(inBand("10030000 20000604 00cc0000 00000000"))
	contains(t, r.findings(), "the mask is probably in the wrong byte")
}

func TestShimLengthLeavesOutTheShim(t *testing.T) {
	r := decodeAll(inBand("10050000 20000106 80000000 00000000 00000002 00000001 deadbeef"))
	equal(t, "path", delays(r.only(t)), "1:- 2:-")
	equal(t, "length", r.only(t).Length, 32)
}

func TestReportLengthLeavesOutItsOwnWord(t *testing.T) {
	r := decodeAll(sent("20000001 00000007 140a0120 20000000 00000000 00000064", ipUDP, "140a0120 20000000 00000000 000000c8", ipUDP))
	equal(t, "records", r.Totals().Records, 2)
	equal(t, "lost", r.Totals().RecordsLost, 0)
	equal(t, "delays", delays(&r.sightings[0])+" "+delays(&r.sightings[1]), "7:100ns 7:200ns")
}

func TestGapsAreLostTelemetry(t *testing.T) {
	r := newRig()
	for _, c := range [][2]uint32{{0, 0x07880ba0}, {0, 0x07880ba1}, {1, 0xffffffff}, {1, 0}, {0, 0x07880ba3}, {0, 0x07880ba5}} {
		r.feed(sent(postcard05(0x20, uint8(c[0]), c[1], frameUDP)))
	}
	senders := r.done().Senders()
	equal(t, "received", r.Totals().Records, 6)
	equal(t, "lost by hw_id", [2]uint64{senders[0].Lost, senders[1].Lost}, [2]uint64{2, 0})
	equal(t, "a packet dropped", slices.ContainsFunc(r.sightings, func(s model.Sighting) bool { return s.Verdict == model.Dropped }), false)
}

func TestSequenceThatIsAlwaysZero(t *testing.T) {
	frame := sent(postcard05(0x20, 1, 0, frameUDP))
	r := decodeAll(frame, frame, frame)
	s := r.Senders()[0]
	equal(t, "records, lost, duplicates", [3]uint64{s.Records, s.Lost, s.Duplicates}, [3]uint64{3, 0, 0})
	equal(t, "sequenced", s.Sequenced || r.coverage[0].Sequenced, false)
	contains(t, r.findings(), "always 0")
}

func TestZeroTimestampsAreNoMeasurement(t *testing.T) {
	for _, egress := range []string{"00000000", "000005dc"} {
		r := decodeAll(inBand("01000600 10000307 8c000000 00000001 00000000", egress))
		equal(t, "delays", delays(r.only(t)), "1:-")
		equal(t, "latency shown", r.records[0].Hops[0].Latency, nil)
		contains(t, r.findings(), "timing fields of node 1 are zero")
	}
}

func TestMirrorFramings(t *testing.T) {
	for header, want := range map[string]string{
		"000088be":                                                       "erspan-1",
		"100088be 00000007 10000064 00000000":                            "erspan-2 from 10.0.0.1 seq 7 flow " + udpFlow + " session_id 100",
		"100022eb 00000001 20000005 00000000 00000000":                   "session_id 5",
		"100022eb 00000001 20000005 00000000 00000001 0c000000 00000000": "session_id 5",
		"00008949 00000000 00000000 00000000 00000000 00000000 0000":     "gre-mellanox",
		// A mirror that copied its own output.
		"000088be" + macs + "0800 45000042 00000000 402f0000 0a000001 0a000002 000088be": "erspan-1",
	} {
		r := decodeAll(ipFrame(0, 47, header, frameUDP))
		contains(t, r.text(), want)
		equal(t, "flow", r.only(t).Flow.String(), udpFlow)
	}
}

func TestHopByHopHeaderLongerThanThePacket(t *testing.T) {
	option := bytesOf("3b030100 311a0000 007b0802 80000000 00000000 00000000 3e000002 3f000001")
	ip := &packet.IP{Src: addr("2001:db8::1"), Dst: addr("2001:db8::2")}
	r := decodeAll(packet.AppendFrame(nil, ip, option[:8]), packet.AppendFrame(nil, ip, option))
	contains(t, r.text(), "#1 rejected: IPv6 extension header is longer than the packet", "namespace 123")
	equal(t, "path", delays(r.only(t)), "1:- 2:-")
}

func TestUnknownSFlowSampleIsSkipped(t *testing.T) {
	b, err := os.ReadFile(testenv.Shared(t, "data/captures/sflow-drop-egress-queue.bin"))
	if err != nil {
		t.Fatal(err)
	}
	b = slices.Concat(b[:24], bytesOf("00000002 00000063 00000004 00000000"), b[28:])
	r := decodeAll(reportFrame("192.0.2.1", b))
	equal(t, "rejected", r.Totals().Rejected, 0)
	equal(t, "verdict", r.only(t).Verdict, model.Dropped)
	contains(t, r.text(), "in 1 out 2", "(1)", "egress_queue 42")
}

func TestReportThatStartsLikeSFlow(t *testing.T) {
	r := decodeAll(sent("00000005 00000001 00000064", macs, "0800 45040030 00000000 40110000 0a000001 0a000002 03e807d0 001c0000 01000500 00011001 80000000 00000001 1107d000"))
	equal(t, "path", delays(r.only(t)), "1:-")
}

func TestTwoSendersWithOneID(t *testing.T) {
	r := newRig()
	for i := range uint32(5) {
		r.feed(reportFrame("192.0.2.1", bytesOf(postcard05(0x20, 0, 10+i, frameUDP))), reportFrame("192.0.2.2", bytesOf(postcard05(0x20, 0, 500+i, frameUDP))))
	}
	equal(t, "senders", len(r.done().Senders()), 2)
	equal(t, "lost", r.Totals().RecordsLost, 0)
	contains(t, r.findings(), "Node id 1 is also used by 192.0.2.2")
}

func TestReportThatGotAnINTHeaderItself(t *testing.T) {
	r := decodeAll(udpFrame(1, 32766, "03000900 00040201 cc000000 00000009 00030003 00000064 00000064 00000029 117ffe00", postcard05(0x20, 0, 1, frameUDP)))
	equal(t, "reports", r.Totals().Formats["report-0.5"], 1)
	equal(t, "delays", delays(r.only(t)), "1:100ns")
}

func TestLyingLengthsAreRejectedWithTheirReason(t *testing.T) {
	good := stackReport(1, 1000, 0x20, 0xa000, hop(1, 100), hop(2, 200))
	const reportLength, mdLength, ipLength, shimLength, hopLength = 9, 10, 22, 49, 54
	for want, edits := range map[string]map[int]byte{
		"report length is more than the datagram holds": {reportLength: 200},
		"metadata length":                   {mdLength: 100},
		"not a whole number of hops":        {hopLength: 3},
		"more than the packet holds":        {shimLength: 203, ipLength: 0},
		"too small for its header":          {shimLength: 1},
		"unknown report type or inner type": {8: 0x74},
		"of a known version":                {0: 0x70},
	} {
		bad := bytes.Clone(good)
		bad[3] = 2
		for at, value := range edits {
			bad[at] = value
		}
		r := decodeAll(reportFrame("192.0.2.1", good), reportFrame("192.0.2.1", bad))
		used, reason := r.Outcome()
		equal(t, "used", used, false)
		contains(t, reason, want)
		equal(t, "sightings", len(r.sightings), 1)
		equal(t, "rejected", r.Senders()[0].Rejected, 1)
		contains(t, r.text(), "#2 rejected: ", want)
	}
}

func TestSnapLengthIsNamed(t *testing.T) {
	b, r := reportFrame("192.0.2.1", stackReport(1, 1000, 0x20, 0xa000, hop(1, 100))), newRig()
	r.Frame(&model.Frame{Number: 1, Link: 1, Length: uint32(len(b)), Data: b[:68]})
	contains(t, r.done().findings(), "snap length")
}
