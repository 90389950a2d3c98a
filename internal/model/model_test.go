package model

import (
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
)

func TestQuantilesAreWithinTwoPercent(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		var whole, left, right Histogram
		values := make([]time.Duration, 1+random.IntN(500))
		scale := 1 + 40*random.Float64()
		for i := range values {
			values[i] = time.Duration(math.Exp2(scale * random.Float64()))
			whole.Add(values[i], 1)
			[]*Histogram{&left, &right}[i%2].Add(values[i], 1)
		}
		left.Merge(&right)
		if !slices.Equal(left.Bins, whole.Bins) || left.Sum != whole.Sum || left.Min != whole.Min {
			t.Fatalf("merging two halves gave %+v, want %+v", left, whole)
		}
		slices.Sort(values)
		for _, q := range []float64{0.01, 0.5, 0.95, 0.99, 0.999, 1} {
			want := values[max(int(math.Ceil(q*float64(len(values))-1e-9))-1, 0)]
			if got := whole.Quantile(q); math.Abs(float64(got-want)) > 0.02*float64(want) {
				t.Fatalf("quantile %v of %d values is %v, want %v", q, len(values), got, want)
			}
		}
	}
}

func TestBinsTileEveryDuration(t *testing.T) {
	next := time.Duration(0)
	for index := range BinIndex(math.MaxInt64) + 1 {
		low, high := BinBounds(index)
		if low != next || BinIndex(low) != index || BinIndex(high) != index {
			t.Fatalf("bin %d covers %d to %d, want it to start at %d", index, low, high, next)
		}
		next = high + 1
	}
}

func TestServiceDropsTheEphemeralPort(t *testing.T) {
	for _, c := range []struct{ sport, dport, wantS, wantD uint16 }{
		{51000, 443, 0, 443}, {443, 51000, 443, 0}, {2000, 5001, 0, 5001}, {5432, 40000, 5432, 0}, {40000, 50051, 0, 0}, {53, 53, 0, 53},
	} {
		got := Flow{SrcPort: c.sport, DstPort: c.dport, Kind: PortFlow}.Service()
		if got.SrcPort != c.wantS || got.DstPort != c.wantD {
			t.Errorf("%d > %d is service %d > %d, want %d > %d", c.sport, c.dport, got.SrcPort, got.DstPort, c.wantS, c.wantD)
		}
	}
}

func TestNodesSurviveText(t *testing.T) {
	for _, n := range []Node{{}, NodeID(0), NodeOnPath(1, 3, 0, 2), NodeOnPath(1023, 65535, 7, 9), NodeID(math.MaxUint64), NodeAt(AddrOf(netip.MustParseAddr("192.0.2.1"))), NodeAt(AddrOf(netip.MustParseAddr("2001:db8::1")))} {
		if got, err := ParseNode(n.String()); got != n || err != nil {
			t.Errorf("%q reads back as %v, %v", n, got, err)
		}
	}
}

// Stored rows hold path ids, so the hash may never change.
func TestPathIDIsFixed(t *testing.T) {
	path := NewPath([]Step{{NodeID(1), 1, 2}, {NodeID(2), 3, NoPort}}, false)
	if path.ID != 0x4868814ad7825725 {
		t.Errorf("id is %#x", path.ID)
	}
}

func TestFormats(t *testing.T) {
	for got, want := range map[string]string{
		FormatDuration(858 * time.Microsecond):    "858us",
		FormatDuration(999700):                    "1ms",
		FormatDuration(1211 * time.Microsecond):   "1.21ms",
		FormatRate(15e6):                          "15Mbit/s",
		FormatShare(0.0001):                       "0.01%",
		FormatCount(1234567):                      "1,234,567",
		FormatTime(Time(1500 * time.Millisecond)): "+1.50s",
		Printable("a\x1b[2J\nb é"):                `a\x1b[2J\nb é`,
	} {
		if got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
