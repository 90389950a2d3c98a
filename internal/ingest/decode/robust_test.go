package decode

import (
	"encoding/json"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

func TestPlainTrafficIsNeverTelemetry(t *testing.T) {
	rng := rand.New(rand.NewPCG(3, 4))
	d := New(nil, Discard{})
	d.Watch(func(r *Record) { t.Errorf("plain traffic gave %v", r.Lines()) })
	payload, frame := make([]byte, 120), []byte(nil)
	fills := []func() byte{
		func() byte { return byte(rng.Uint32()) },
		func() byte { return byte(' ' + rng.IntN(95)) },
		func() byte { return byte(rng.IntN(2) * rng.IntN(256)) }, // binary protocols are full of zeros
	}
	for i := range 300_000 {
		for j := range payload {
			payload[j] = fills[i%len(fills)]()
		}
		ip := packet.IP{Src: addr("10.0.0.1"), Dst: addr("10.0.0.2"), DSCP: []uint8{0, 0x20, 46, 0}[i%4]}
		frame = packet.AppendUDPFrame(frame[:0], &ip, 1000, uint16(rng.Uint32()), payload[:rng.IntN(len(payload))])
		d.Frame(&model.Frame{Link: 1, Data: frame, Length: uint32(len(frame))})
	}
	equal(t, "senders", len(d.Senders()), 0)
}

func TestTablesAreBounded(t *testing.T) {
	d := New(nil, Discard{})
	for id := range uint32(maxSenders + 5) {
		d.Datagram(0, addr("192.0.2.1"), stackReport(1, 1000, 0x20, latencyOnly, hop(1e6+id, 1), hop(2e6+id, 1), hop(3e6+id, 1), hop(4e6+id, 1), hop(id, 1)))
	}
	equal(t, "sizes", [2]int{len(d.senders.all), len(d.nodes.byID)}, [2]int{maxSenders, maxNodes})
	equal(t, "refused", d.Totals().Reasons["too many senders"], 5)
	d.Advance(model.Time(2 * time.Minute))
	equal(t, "sizes later", [2]int{len(d.senders.byKey), len(d.nodes.byID)}, [2]int{})
	equal(t, "records", d.Totals().Formats["report-2.0"], maxSenders)
}

// load returns 3-hop reports of 10,000 flows, and a function that decodes the next.
func load() (d *Decoder, next func()) {
	const bitmap = inthdr.NodeID | inthdr.Ports | inthdr.Latency | inthdr.Queue
	frames := make([]model.Frame, 10_000)
	for i := range frames {
		b := reportFrame("192.0.2.1", stackReport(0, uint16(i), 0x20, bitmap, hop(1+uint32(i%8), 900), hop(20+uint32(i%4), 800), hop(3, 700)))
		frames[i] = model.Frame{Link: 1, Length: uint32(len(b)), Data: b}
	}
	d = New(nil, Discard{})
	var n uint32
	return d, func() {
		f := &frames[n%uint32(len(frames))]
		be.PutUint32(f.Data[42:], 2<<28|n&(1<<22-1))
		f.Time = model.Time(n) * 1000
		n++
		d.Frame(f)
	}
}

func TestReportsDoNotAllocate(t *testing.T) {
	d, next := load()
	for range 100 {
		next()
	}
	equal(t, "allocations", testing.AllocsPerRun(5, func() {
		for range 1000 {
			next()
		}
	}), 0)
	equal(t, "records", d.Totals().Records, d.Totals().Packets)
}

func BenchmarkThreeHopReport(b *testing.B) {
	d, next := load()
	b.ReportAllocs()
	start := testenv.CPUTime()
	for b.Loop() {
		next()
	}
	b.ReportMetric(float64(testenv.CPUTime()-start)/float64(b.N), "cpu-ns/op")
	if got := d.Totals(); got.Records != got.Packets {
		b.Fatalf("%+v", got)
	}
}

func seeds() [][]byte {
	const stack = "20000206 90000000 00000000 00000002 00000014 00000001 0000000a"
	return [][]byte{
		reportFrame("192.0.2.1", stackReport(1, 1000, 0x20, 0xff80, hop(1, 100), hop(2, 200))),
		sent(postcard05(0x20, 0, 1, frameUDP)),
		sent("00200000 00000001 00000064", macs, "0800 45040034 00000000 40110000 0a000001 0a000002 03e807d0 00200000 01000600 00021001 a0000000 00000009 00000032 1107d000"),
		sent("1a3f8140 00000003 00000001 00000064 00010002 00000032 0500001e 00000096 05500000 00000007", ipUDP),
		sent("20000001 00000003 11130320 5000abcd 80000000 00010002 0000001e 11111111 00020007 22222222 33333333 200a0000", ipTCP),
		sent("03800000 00000001 00000009 00000001 00000002 00030004 00000009 00000029 00000005", ipTCP),
		sent("00000005 00000001 c0000201 00000000 00000003 00000001 00000001 00000005 00000020 00000002 00000000 00000001 00000000 00000001 00000002 00000001 00000000"),
		inBand("01000900 10000607 cc000000 00000001 00010002 00000000 000003e8 00000000 000005dc"),
		udpFrame(0, 6081, "08006558 00000100 01030107", stack, frameUDP),
		udpFrame(0, 4790, "0c000082 00000100 10070003", stack, frameUDP),
		ipFrame(0, 47, "0000fe01 18070800", stack, ipTCP),
		ipFrame(0, 47, "100022eb 00000001 20000005 00000000 00000000", frameUDP),
		ipFrame(42, 224, "0000005d 0000006d 00000008 00c20000", ipTCP),
		ipFrame(0, 223, "0000005d 00c10000", ipTCP),
		packet.AppendFrame(nil, &packet.IP{Src: addr("::1"), Dst: addr("::2")}, bytesOf("3b030100 311a0000 007b0802 80000000 00000000 00000000 3e000002 3f000001")),
	}
}

// checkAny decodes frames of any contents, which must all be accounted for.
func checkAny(t *testing.T, frames ...[]byte) {
	r := decodeAll(frames...)
	got := r.Totals()
	accounted := got.Records + got.Rejected
	for _, n := range got.Other {
		accounted += n
	}
	if accounted < got.Packets {
		t.Fatalf("%x is not accounted for: %+v", frames, got)
	}
	for _, s := range r.sightings {
		for _, h := range s.Hops {
			if h.Delay < 0 || h.Delay > longestStay {
				t.Fatalf("%x gave a delay of %v", frames, h.Delay)
			}
		}
	}
	r.text()
	if _, err := json.Marshal([]any{r.records, r.Senders()}); err != nil {
		t.Fatal(err)
	}
}

func TestEveryCutAndChangedByte(t *testing.T) {
	for _, seed := range seeds() {
		frames := [][]byte{seed}
		for at := range seed {
			frames = append(frames, seed[:at:at])
			for _, value := range []byte{0, 1, 0xff, seed[at] + 1, seed[at] - 1, seed[at] ^ 0x10} {
				changed := append([]byte(nil), seed...)
				changed[at] = value
				frames = append(frames, changed)
			}
		}
		checkAny(t, frames...)
	}
}

func FuzzFrames(f *testing.F) {
	for _, seed := range seeds() {
		f.Add(seed, seed)
	}
	f.Fuzz(func(t *testing.T, first, second []byte) { checkAny(t, first, second) })
}
