package pathwise

import (
	"bytes"
	"encoding/hex"
	"errors"
	"math"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"regexp"
	"slices"
	"testing"
	"time"
)

// unhex reads hex digits, with spaces and # comments between them.
func unhex(t testing.TB, text string) []byte {
	b, err := hex.DecodeString(regexp.MustCompile(`#.*|\s`).ReplaceAllString(text, ""))
	if err != nil {
		t.Fatal(err)
	}
	return b
}

// The fixtures are written from docs/pathwise.md, not by the encoder.
const headerFixture = `
	78 07 15 06  # type 7, NPT 2; 7 words; version 1, generation 5; TCP
	0065 0c42    # source 101; 3 hops, colour set, worst hop 2
	a1 abcdef    # worst delay; path
	004c4b40     # 5 ms
	00000004     # hop 2 is contended
	000003e8 0016e360  # 1,000 packets and 1,500,000 bytes
	deadbeef`

const reportFixture = `
	20000007 00000003  # version 2, sequence 7; node 3
	10 25 23 00        # INT, no inner packet; 37 words, 35 of them metadata
	0000 4853 8000 beef
	00000002540be400   # 10 s

	35 25 0a000101 0a00050a 06 8000 01bb 01  # sent, 21 bytes: generation 5 under an objective, source 1
	0a 14 64 a08d06                          # last 1 ms ago, born 2 s before; 100 packets, 100,000 bytes

	5f 15 25 0a000101 0a00050a 06 8000 01bb 01  # delivery, 31+21 bytes
	1d 09 0a 14 62 d0fd05                       # current, marks, row, missing; life 9; 98 packets, 98,000 bytes
	02 d00f                                     # 2 packets and 2,000 bytes are missing
	00 e807 03 abcdef c2 20 b817 04             # the last 100 ms; 3 hops; worst hop 2; 3,000 bytes; contended
	e807 e807 b817 02 08 07 08                  # 1, 2 and 5 us; 2 packets in bin 3, and 1 in bin 19
	01 a01f 01                                  # 1 packet over 4 us

	68 0001 02 abcdef 04 00                     # step from source 1, after 2 hops: in by 3, out by no port
	e2 0102                                     # a kind from a later version

	92 0d 04 18 a08d06 64 02  # port 4, contended, at 1e8 bit/s: 100,000 bytes, 100 packets, 2 drops
	0a e807 d00f 07 0102 0304 # 10 delays, mean 1 us, most 2 us; queue 7; sent and received by colour

	b2 01 01 05 02 03 0a 0a   # queue drop counter 1 at port 4: 2 now and 3 before, from 2 ms to 1 ms ago
	02 0001 abcdef 04 66756c6c  # after 2 hops from source 1; "full"

	c2 03 03                  # stopping and full, with 3 packets uncounted
	000000                    # padding`

func TestHeaderFixture(t *testing.T) {
	b, got := unhex(t, headerFixture), Header{}
	want := Header{
		Generation: 5, Proto: 6, Source: 101, Hops: 3, Flags: Colour, WorstHop: 2, WorstDelay: 0xa1, Path: 0xabcdef,
		Delay: 5e6, Contended: 4, Packets: 1000, Bytes: 1.5e6, Clock: 0xdeadbeef,
	}
	if err := got.Parse(b); err != nil || got != want {
		t.Fatalf("got %+v, %v", got, err)
	}
	if err := got.Parse(b[:HeaderLen-1]); !errors.Is(err, ErrNoHeader) {
		t.Errorf("a short header gave %v", err)
	}
}

func records(t testing.TB, b []byte) (Report, []Record) {
	var r Report
	if err := r.Parse(b); err != nil {
		t.Fatal(err)
	}
	var all []Record
	for rec := (Record{}); r.Next(&rec); rec = (Record{}) {
		all = append(all, rec)
	}
	return r, all
}

func fixtureRecords() []Record {
	const ms, now = int64(time.Millisecond), int64(10 * time.Second)
	key := Key{Source: 1, Generation: 5, Flow: Flow{
		Src: netip.MustParseAddr("10.0.1.1").As16(), Dst: netip.MustParseAddr("10.0.5.10").As16(), SrcPort: 32768, DstPort: 443, Proto: 6,
	}}
	return []Record{
		{Kind: KindSent, Sent: Sent{Key: key, Objective: true, Born: now - 2001*ms, Last: now - ms, Packets: 100, Bytes: 100_000}},
		{Kind: KindDelivery, Delivery: Delivery{
			Key: key, Life: 9, Objective: true, Current: true, Born: now - 2001*ms, Last: now - ms, Received: 98, ReceivedBytes: 98_000,
			HasMarks: true, Marks: Marks{High: 100, HighBytes: 100_000},
			Row: Row{
				Start: now - 100*ms, End: now, Hops: 3, Path: 0xabcdef, Packets: 3, Bytes: 3000, Contended: 4, WorstHop: 2, WorstDelay: 0x20,
				Min: 1000, Mean: 2000, Max: 5000, Bins: []Bin{{3, 2}, {19, 1}}, Tallies: []Tally{{4000, 1}},
			},
		}},
		{Kind: KindStep, Step: Step{Source: 1, Hops: 2, Path: 0xabcdef, In: 3, Out: NoPort}},
		{Kind: KindPort, Port: Port{
			ID: 4, Speed: 100e6, Bytes: 100_000, Packets: 100, Drops: 2, Timed: 10, DelayMean: 1000, DelayMax: 2000, QueueMax: 7,
			Sent: [2]uint32{1, 2}, Received: [2]uint32{3, 4}, Colour: 1, Contended: true,
		}},
		{Kind: KindDrop, Drop: Drop{
			ID: 1, Port: 4, Class: QueueDrop, Reason: "full", Count: 2, Total: 5, Start: now - 2*ms, End: now - ms, Hops: 2, Source: 1, Path: 0xabcdef,
		}},
		{Kind: KindStatus, Status: Status{Stopping: true, Full: true, Uncounted: 3}},
	}
}

func TestReportFixture(t *testing.T) {
	r, got := records(t, unhex(t, reportFixture))
	if r.Node != 3 || r.Sequence != 7 || r.Boot != 0xbeef || r.Clock != 10e9 || r.Err() != nil {
		t.Errorf("got %+v", r)
	}
	if want := fixtureRecords(); !reflect.DeepEqual(got, want) {
		t.Errorf("got  %+v\nwant %+v", got, want)
	}
}

func TestBadReports(t *testing.T) {
	for name, c := range map[string]struct {
		at    int
		value byte
		want  error
	}{
		"another domain": {14, 0, ErrNoReport}, "later records": {16, 0x40, ErrVersion},
		"lengths that disagree": {10, 3, ErrLength}, "a short record": {28, 0x24, ErrRecord},
	} {
		b, r := unhex(t, reportFixture), Report{}
		b[c.at] = c.value
		err := r.Parse(b)
		if err == nil && !r.Next(&Record{}) {
			err = r.Err()
		}
		if !errors.Is(err, c.want) {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

func write(w *Writer, r *Record) {
	switch r.Kind {
	case KindSent:
		w.Sent(&r.Sent)
	case KindDelivery:
		w.Delivery(&r.Delivery)
	case KindStep:
		w.Step(&r.Step)
	case KindPort:
		w.Port(&r.Port)
	case KindDrop:
		w.Drop(&r.Drop)
	case KindStatus:
		w.Status(&r.Status)
	}
}

func TestWriterFillsDatagramsAndLosesNothing(t *testing.T) {
	largest := fixtureRecords()[1]
	d := &largest.Delivery
	d.Key.Src[0], d.Received, d.ReceivedBytes = 0x20, 1<<60, 1<<60
	d.Marks = Marks{1 << 31, 1 << 31, 1 << 31, 1 << 31, 1 << 31, 1 << 31, 1 << 31, 1 << 31}
	d.Row.Min, d.Row.Max, d.Row.Bins, d.Row.Packets = 0, math.MaxUint32, nil, MaxBins*math.MaxUint32
	for i := range uint16(MaxBins) {
		d.Row.Bins = append(d.Row.Bins, Bin{i*2 + i/16*7, math.MaxUint32})
	}
	d.Row.Tallies = slices.Repeat([]Tally{{math.MaxUint32, d.Row.Packets}}, MaxLimits)

	var got []Record
	datagrams := uint32(0)
	w := NewWriter(3, 1, func(b []byte) {
		r, some := records(t, b)
		if len(b) > MaxDatagram || r.Sequence != datagrams || r.Err() != nil {
			t.Errorf("datagram %d has %d bytes: %+v", datagrams, len(b), r)
		}
		got, datagrams = append(got, some...), datagrams+1
	})
	w.SetClock(10e9)
	want := append(slices.Repeat(fixtureRecords(), 50), largest)
	for i := range want {
		write(w, &want[i])
	}
	w.Flush()
	if !reflect.DeepEqual(got, want) || datagrams > 9 {
		t.Errorf("%d records came back changed, as %d in %d datagrams", len(want), len(got), datagrams)
	}
}

func TestReadingDoesNotAllocate(t *testing.T) {
	b, r, rec := unhex(t, reportFixture), Report{}, Record{}
	if n := testing.AllocsPerRun(10, func() {
		for err := r.Parse(b); err == nil && r.Next(&rec); {
			continue
		}
	}); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestScales(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		ns := rng.Uint32() >> rng.IntN(32)
		low, high := BinBounds(DelayBin(ns))
		if d := time.Duration(ns); d < low || d > high || high-low > max(low/16, 256) || (CodeDelay(DelayCode(ns))-d).Abs() > d/16+1 {
			t.Fatalf("%d is in bin %v to %v, and has code %v", ns, low, high, CodeDelay(DelayCode(ns)))
		}
	}
	if DelayBin(math.MaxUint32) != BinCount-1 {
		t.Errorf("the last bin is %d", DelayBin(math.MaxUint32))
	}
}

func FuzzHeader(f *testing.F) {
	f.Add(unhex(f, headerFixture))
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		if h.Parse(b) != nil {
			return
		}
		again := make([]byte, HeaderLen)
		if h.Put(again); !bytes.Equal(again, b[:HeaderLen]) {
			t.Errorf("%x came back as %x", b, again)
		}
	})
}

// Whatever is read can be written, and read again.
func FuzzReport(f *testing.F) {
	f.Add(unhex(f, reportFixture))
	f.Fuzz(func(t *testing.T, b []byte) {
		var r Report
		if r.Parse(b) != nil {
			return
		}
		_, read := records(t, b)
		again := 0
		w := NewWriter(r.Node, r.Boot, func(b []byte) {
			_, some := records(t, b)
			again += len(some)
		})
		w.SetClock(r.Clock)
		for i := range read {
			write(w, &read[i])
		}
		if w.Flush(); again != len(read) && r.Clock > -1<<62 && r.Clock < 1<<62 {
			t.Errorf("%d records came back as %d", len(read), again)
		}
	})
}
