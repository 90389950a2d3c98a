package report

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

func bytesOf(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

const (
	inner = "4500001c 00000000 40110000 0a000001 0a000002 03e807d0 00080000"
	// A flow report, a drop report, and one with domain-specific metadata and data.
	datagram = "20400009 00000007" +
		"140b0220 50000000 00000000 00010002 0300001e" + inner +
		"140a0180 00010000 00000000 05470000" + inner +
		"110e0220 2000abcd 80000001 00000064 11111111 00010007 22222222 20070000" + inner
)

func TestCoalescedReports(t *testing.T) {
	packet, b := bytesOf(inner), bytesOf(datagram)
	group := Group{Node: 7, Sequence: 9, Unit: 1, HasNode: true}
	got := AppendGroup(nil, group)
	for _, r := range []Report{
		{Fields: Fields{Flags: Tracked, Bits: inthdr.Ports | inthdr.Queue, Hop: inthdr.Hop{In: 1, Out: 2, QueueID: 3, Queue: 30}}},
		{Fields: Fields{Flags: Dropped, Bits: DropReason, Reason: 71, Hop: inthdr.Hop{QueueID: 5}}},
		{DomainMetadata: bytesOf("11111111"), DomainData: bytesOf("22222222"), Fields: Fields{
			Flags: Tracked, Bits: inthdr.Latency, Hop: inthdr.Hop{Latency: 100}, Domain: 0xabcd, DomainBits: 0x8000, DomainStatus: 1, Template: 7,
		}},
	} {
		r.Type, r.InnerType, r.Inner = INT, InnerIPv4, packet
		got = Append(got, &r)
	}
	if !bytes.Equal(got, b) {
		t.Errorf("encoded %x", got)
	}

	var reader Reader
	var r Report
	allocations := testing.AllocsPerRun(10, func() {
		if err := reader.Reset(b); err != nil || reader.Group != group {
			t.Fatalf("group %+v, %v", reader.Group, err)
		}
		for got = AppendGroup(got[:0], reader.Group); reader.More(); got = Append(got, &r) {
			if err := reader.Next(&r); err != nil {
				t.Fatal(err)
			}
		}
	})
	if allocations != 0 || !bytes.Equal(got, b) {
		t.Errorf("read back %x with %v allocations", got, allocations)
	}
}

func TestBadReportDoesNotSpoilTheNext(t *testing.T) {
	var reader Reader
	var r Report
	if err := reader.Reset(bytesOf("20000001 00000007 74010000 00000000 140a0120 20000000 00000000 00000064" + inner)); err != nil {
		t.Fatal(err)
	}
	if first, second := reader.Next(&r), reader.Next(&r); first == nil || second != nil || r.Hop.Latency != 100 || reader.More() {
		t.Errorf("got %v, then %v and %+v", first, second, r.Hop)
	}
}

func FuzzReader(f *testing.F) {
	for _, seed := range []string{
		datagram, "1a3f8140 00000003 00000001 00000064 00010002 00000032 0500001e 00000096 05500000 00000007" + inner,
		"02200000 00000001 00000064 00000001 00010002 00000000 000000c8 020000000002 020000000001 0800" + inner,
		"04200000 00000001 00000009 00000002" + inner,
	} {
		f.Add(bytesOf(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var reader Reader
		var r Report
		for left, err := len(b), reader.Reset(b); err == nil && reader.More(); {
			_ = reader.Next(&r)
			if left -= IndividualLen + len(r.Inner) + len(r.DomainData) + len(r.DomainMetadata); left < 0 {
				t.Fatal("the reports hold more than the datagram")
			}
		}
	})
}
