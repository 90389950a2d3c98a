package reshuffle

import (
	"encoding/binary"
	"maps"
	"net/netip"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/sflow"
)

const noticeFlows = 12

var agent = netip.MustParseAddr("192.0.2.1")

// notices is a datagram with a notice for each flow, and one that quotes no packet.
func notices(seq uint32) []byte {
	all := []sflow.Sample{{Reason: sflow.NoBuffer, In: 1, Out: 2}}
	for flow := range uint16(noticeFlows) {
		ip := packet.IP{Src: model.Addr4([]byte{10, 1, 0, 1}), Dst: model.Addr4([]byte{10, 3, 0, 1}), TTL: 9, ID: uint16(seq)}
		frame := packet.AppendUDPFrame(nil, &ip, 40000+flow, 53, make([]byte, 20))
		all = append(all, sflow.Sample{Reason: sflow.NoBuffer, In: 1, Out: 2, HeaderProto: sflow.HeaderEthernet, FrameLength: uint32(len(frame)), Header: frame})
	}
	return (&sflow.Datagram{Agent: agent, Seq: seq}).Append(nil, all...)
}

// counters is a datagram with no drop in it.
func counters(seq uint32) []byte {
	const counterSample = 2
	b := (&sflow.Datagram{Agent: agent, Seq: seq}).Append(nil)
	b[len(b)-1] = 1
	return append(binary.BigEndian.AppendUint64(b, counterSample<<32|12), make([]byte, 12)...)
}

// heard is what the collectors made of some sFlow.
type heard struct {
	drops, lostReports uint64
	totals             decode.Totals
	// holders is the collectors that had each flow, as bits.
	holders map[model.Flow]uint
	bytes   int
}

// hearSFlow sends datagrams to one collector, or through a reshuffler to several.
func hearSFlow(t *testing.T, collectors int, datagrams [][]byte) heard {
	h := heard{holders: map[model.Flow]uint{}, totals: decode.Totals{Reasons: map[string]uint64{}, Other: map[string]uint64{}}}
	var fronts []*pipeline.Front
	for i := range collectors {
		fronts = append(fronts, pipeline.NewFront(&config.Config{}, func(b *model.Batch) {
			for _, e := range b.Events {
				h.drops += e.Count
				h.holders[e.Flow] |= 1 << i
			}
			for _, c := range b.Coverage {
				h.lostReports += c.Lost
			}
		}))
	}
	r, now, inlets := offline(collectors), model.Time(1_700_000_000e9), make([]Inlet, collectors)
	r.write = func(b []byte, to netip.AddrPort) (int, error) {
		h.bytes += len(b)
		if err := inlets[to.Port()].Message(fronts[to.Port()].Decoder, now, model.Addr{}, b); err != nil {
			t.Fatal(err)
		}
		return len(b), nil
	}
	for _, b := range datagrams {
		now = now.Add(200 * time.Millisecond)
		r.Splitter.Advance(now)
		for _, f := range fronts {
			f.Advance(now)
		}
		if collectors == 1 {
			fronts[0].Datagram(now, model.AddrOf(agent), b)
		} else {
			r.Datagram(now, 0, model.AddrOf(agent), b)
			r.Flush()
		}
	}
	for _, f := range fronts {
		f.Close()
		totals := f.Totals()
		h.totals.Records += totals.Records
		for reason, n := range totals.Reasons {
			h.totals.Reasons[reason] += n
		}
		for kind, n := range totals.Other {
			h.totals.Other[kind] += n
		}
	}
	return h
}

func TestEachDropNoticeGoesOnceByItsOwnFlow(t *testing.T) {
	var datagrams [][]byte
	size := 0
	for seq := uint32(1); seq <= 40; seq++ {
		switch b := notices(seq); seq {
		case 10, 11: // lost on the way
		case 20:
			datagrams = append(datagrams, b, b)
		case 30:
			datagrams = append(datagrams, b[:len(b)-10])
		default:
			datagrams, size = append(datagrams, b), size+len(b)
		}
	}
	want, got := hearSFlow(t, 1, datagrams), hearSFlow(t, 3, datagrams)
	if want.drops != 38*(noticeFlows+1)-1 || got.drops != want.drops || got.totals.Records != want.totals.Records ||
		want.lostReports != 2*(noticeFlows+1) || got.lostReports != want.lostReports || len(want.totals.Reasons) != 1 || !maps.Equal(got.totals.Reasons, want.totals.Reasons) {
		t.Errorf("three collectors found\n%+v, and one\n%+v", got, want)
	}
	var used uint
	for flow, holders := range got.holders {
		if used |= holders; holders&(holders-1) != 0 {
			t.Errorf("%v went to the collectors %03b", flow, holders)
		}
	}
	if used != 0b111 || len(got.holders) != noticeFlows+1 || got.bytes > 2*size {
		t.Errorf("%d flows went to the collectors %03b, and %d bytes became %d", len(got.holders), used, size, got.bytes)
	}
}

func TestAnSFlowAgentThatDropsNothingIsStillHeard(t *testing.T) {
	datagrams := [][]byte{counters(1), counters(2), counters(3)}
	want, got := hearSFlow(t, 1, datagrams), hearSFlow(t, 3, datagrams)
	if len(want.totals.Other) != 1 || !maps.Equal(got.totals.Other, want.totals.Other) || len(got.totals.Reasons) > 0 {
		t.Errorf("three collectors found\n%+v, and one\n%+v", got, want)
	}
}
