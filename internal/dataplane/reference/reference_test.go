package reference

import (
	"bytes"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

type deaf struct{}

func (deaf) Sending(int64, *pathwise.Flow)                                 {}
func (deaf) Arrived(int64, *pathwise.Key, *register.Sink, register.Events) {}
func (deaf) Stepped(int64, *pathwise.Step)                                 {}
func (deaf) Dropped(int64, *register.Drop)                                 {}

func newNode(id uint32, maxFlows int) *Node {
	return New(Config{Settings: register.NewSettings(id, nil), Ports: []Port{{ID: 1}, {ID: 2}}, MaxFlows: maxFlows}, deaf{})
}

// randomPacket is IPv4, with or without options, or IPv6, and may be cut off.
func randomPacket(rng *rand.Rand) []byte {
	b := make([]byte, 80+rng.IntN(1400))
	for i := range b {
		b[i] = byte(rng.Uint32())
	}
	proto := []byte{1, 6, 17, 58}[rng.IntN(4)]
	if rng.IntN(2) == 0 {
		b[0], b[6] = 0x60, proto
		binary.BigEndian.PutUint16(b[4:], uint16(len(b)-40))
	} else {
		b[0], b[6], b[7], b[9], b[10], b[11] = 0x45+byte(rng.IntN(3)), 0x40, 0, proto, 0, 0
		binary.BigEndian.PutUint16(b[2:], uint16(len(b)))
		binary.BigEndian.PutUint16(b[10:], packet.Checksum(b[:b[0]&0xf*4]))
	}
	if rng.IntN(2) == 0 {
		return b[:48]
	}
	return b
}

func TestWhatLeavesIsWhatEntered(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	source, transit, sink := newNode(1, 0), newNode(2, 0), newNode(3, 0)
	for range 3000 {
		original := randomPacket(rng)
		b, tagged := source.Source(slices.Clone(original), 0)
		source.Transit(b, &Hop{In: 1, Out: 2, Delay: time.Microsecond})
		transit.Transit(b, &Hop{In: 1, Out: 2, Delay: 6 * time.Millisecond, Wait: 5 * time.Millisecond})

		p := parseIP(b)
		var h pathwise.Header
		if err := h.Parse(p.header(b, pathwise.DefaultPort)); err != nil || !tagged || p.length != parseIP(original).length+pathwise.Overhead {
			t.Fatalf("%x was tagged as %x", original, b)
		}
		if b[0]>>4 == 4 && packet.Checksum(b[:p.start]) != 0 || int(binary.BigEndian.Uint16(b[p.start+4:])) != int(p.length)-p.start {
			t.Fatalf("wrong checksum or UDP length in %x", b)
		}
		if h.Hops != 2 || h.Delay != 6_001_000 || h.Contended != 2 || h.WorstHop != 1 || h.Packets != 1 ||
			h.Path != pathwise.NextPath(pathwise.NextPath(0, 1, 1, 2), 2, 1, 2) {
			t.Fatalf("got %+v", h)
		}
		if b = sink.Sink(b, &Hop{In: 1, Out: 2}); !bytes.Equal(b, original) {
			t.Fatalf("%x came out as %x", original, b)
		}
	}
}

func udp(sport byte) []byte {
	return []byte{0x45, 0, 3, 0xe8, 0, 0, 0, 0, 64, 17, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, 0, sport, 0, 53, 0, 0, 0, 0}
}

func TestPacketsThatCannotBeTaggedPassUntouched(t *testing.T) {
	for name, spoil := range map[string]func([]byte) []byte{
		"a first fragment":  func(b []byte) []byte { b[6] = 0x20; return b },
		"a later fragment":  func(b []byte) []byte { b[7] = 1; return b },
		"too long":          func(b []byte) []byte { b[2], b[3] = 0xff, 0xf0; return b },
		"ports cut off":     func(b []byte) []byte { return b[:22] },
		"not IP":            func(b []byte) []byte { b[0] = 0; return b },
		"a flow too many":   func([]byte) []byte { return udp(2) },
		"an IPv6 extension": func([]byte) []byte { return append([]byte{0x60, 0, 0, 0, 0, 8, 44}, make([]byte, 41)...) },
	} {
		n := newNode(1, 1)
		n.Source(udp(1), 0)
		want := spoil(udp(1))
		if got, tagged := n.Source(slices.Clone(want), 0); tagged || !bytes.Equal(got, want) {
			t.Errorf("%s: got %x", name, got)
		}
	}
}

func TestAHeaderFromOutsideIsPayload(t *testing.T) {
	outside, _ := newNode(7, 0).Source(udp(1), 0)
	n := newNode(1, 0)
	b, _ := n.Source(slices.Clone(outside), 0)
	if b = n.Sink(b, &Hop{}); !bytes.Equal(b, outside) || n.key.Source != 1 || len(n.sinks) != 1 {
		t.Errorf("got %x, counted as %+v", b, n.key)
	}
}

// The eBPF maps mirror these, field for field.
func TestRegistersHaveNoHiddenPadding(t *testing.T) {
	for _, c := range []struct {
		value any
		size  uintptr
	}{
		{register.Source{}, unsafe.Sizeof(register.Source{})}, {register.Sink{}, unsafe.Sizeof(register.Sink{})},
		{register.Port{}, unsafe.Sizeof(register.Port{})}, {register.Settings{}, unsafe.Sizeof(register.Settings{})},
	} {
		if fields := binary.Size(c.value); fields != int(c.size) {
			t.Errorf("%T takes %d bytes for %d of fields", c.value, c.size, fields)
		}
	}
}

func threeHops() func() {
	source, transit, sink := newNode(1, 0), newNode(2, 0), newNode(3, 0)
	b, hop := slices.Grow(udp(1), pathwise.Overhead), &Hop{In: 1, Out: 2}
	return func() {
		hop.Now += 1000
		hop.Delay = time.Duration(hop.Now % 7000)
		b, _ = source.Source(b, hop.Now)
		source.Transit(b, hop)
		transit.Arrive(b, 1)
		transit.Transit(b, hop)
		sink.Arrive(b, 1)
		b = sink.Sink(b, hop)
	}
}

func TestNoAllocationPerPacket(t *testing.T) {
	if n := testing.AllocsPerRun(1000, threeHops()); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func BenchmarkThreeHops(b *testing.B) {
	send, start := threeHops(), testenv.CPUTime()
	for b.Loop() {
		send()
	}
	b.ReportMetric(float64(testenv.CPUTime()-start)/float64(b.N), "cpu-ns/op")
}

func FuzzNode(f *testing.F) {
	tagged, _ := newNode(1, 0).Source(udp(1), 0)
	f.Add(udp(1))
	f.Add(tagged)
	f.Add(randomPacket(rand.New(rand.NewPCG(2, 2)))[:48])
	f.Fuzz(func(t *testing.T, original []byte) {
		n := newNode(1, 0)
		n.Arrive(original, 1)
		n.Drop(original, 0, 2, pathwise.OtherDrop, "")
		n.Transit(slices.Clone(original), &Hop{})
		n.Sink(slices.Clone(original), &Hop{})
		b, tagged := n.Source(slices.Clone(original), 0)
		if tagged {
			b = n.Sink(b, &Hop{})
		}
		// 0xffff is no IPv4 header's checksum, and comes back as its equal, 0.
		if !bytes.Equal(b, original) && (b[0]>>4 != 4 || original[10]&original[11] != 0xff) {
			t.Errorf("%x came out as %x", original, b)
		}
	})
}
