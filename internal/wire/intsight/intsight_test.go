package intsight

import (
	"bytes"
	"errors"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

// In both, the path is from node 3, has 5 hops and code 9, and has
// contention at hops 2 and 47, and suspicion at hop 0.
var (
	reportBytes = testenv.Hex(`00000281 00000262 00000003 00c5 0009 800000000004 000000000001 0007
		00000027 00000002 00000053 00002000 00000051 00001f00`)
	headerStart = "0000005d 00c5 0009 800000000004 000000000001 000000b0 00000001 00000062"
	path        = Path{Src: 3, Length: 5, Code: 9, Contention: 1<<47 | 4, Suspicion: 1}
)

func TestReport(t *testing.T) {
	want := Report{
		Epoch: 641, EgressEpoch: 610, Flow: 3, Path: path, Dst: 7, HighDelays: 39, Drops: 2,
		IngressPackets: 83, IngressBytes: 0x2000, EgressPackets: 81, EgressBytes: 0x1f00,
	}
	var got Report
	if err := got.Parse(reportBytes); err != nil || got != want || got.Lost() != 2 || !bytes.Equal(want.Append(nil), reportBytes) {
		t.Errorf("got %+v, %v; encoded %x", got, err, want.Append(nil))
	}
	if err := got.Parse(reportBytes[:ReportSize-1]); !errors.Is(err, ErrShortReport) {
		t.Errorf("a short report gave %v", err)
	}
	if underflow := (Report{Drops: 1<<32 - 1, IngressPackets: 5, EgressPackets: 6}); underflow.Lost() != 0 {
		t.Errorf("an underflow is %d lost", underflow.Lost())
	}
}

func TestHeaderSizeIsFoundFromWhatFollows(t *testing.T) {
	const tcp = "00010002 00000001 00000000 5010ffff 00000000"
	for _, c := range []struct {
		end, transport string
		size           int
		proto          uint8
	}{
		{"01", "08007e8c 2e150001", 33, 1},
		{"01", "00000100 2e150001", 33, 1},
		{"11", "00011100 00080000", 33, 17}, // the ports look like the end of a longer header
		{"06", "00010600" + tcp[8:], 33, 6},
		{"32", "", 33, 50},
		{"0008 00 01", "00001234 2da90001", 36, 1},
		{"0104 00 11", "00010002 00080000", 36, 17},
		{"0600 01 06", tcp, 36, 6},
	} {
		b := testenv.Hex(headerStart + c.end + c.transport)
		var h Header
		rest, err := h.Parse(b)
		if err != nil || h.Size() != c.size || h.NextProto != c.proto || h.Path != path || h.Delay != 176 || h.IngressBytes != 98 {
			t.Errorf("%s: got %+v, %v", c.end, h, err)
		}
		if !bytes.Equal(append(h.Append(nil), rest...), b) {
			t.Errorf("%s: encoded %x", c.end, h.Append(nil))
		}
		if n := testing.AllocsPerRun(10, func() { _, _ = h.Parse(b); _ = new(Report).Parse(reportBytes) }); n != 0 {
			t.Errorf("%v allocations", n)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add(reportBytes)
	f.Add(testenv.Hex(headerStart + "0008 00 01"))
	f.Fuzz(func(t *testing.T, b []byte) {
		var r Report
		if r.Parse(b) == nil && !bytes.HasPrefix(b, r.Append(nil)) {
			t.Errorf("report %+v encodes as %x", r, r.Append(nil))
		}
		var h Header
		if rest, err := h.Parse(b); err == nil && !bytes.Equal(append(h.Append(nil), rest...), b) {
			t.Errorf("header %+v encodes as %x", h, h.Append(nil))
		}
	})
}
