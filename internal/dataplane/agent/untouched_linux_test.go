package agent

import (
	"bytes"
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/wire/packet"
)

var entering = trip{in: edgePort, out: corePort}

func TestWhatCannotBeTaggedPassesUntouchedAndIsCounted(t *testing.T) {
	t.Parallel()
	r := newRig(t, "1", "watch: [{proto: tcp, dport: 440-449}, {dst: \"::/0\"}],", loadOptions{stopClock: true, maxFlows: 4})
	random := rand.New(rand.NewPCG(3, 4))
	tcp := func(v6 bool, port uint16, size int, edit func(ip []byte)) []byte {
		frame := makeFrame(random, v6, packet.ProtoTCP, port, size)
		if edit != nil {
			edit(frame[ethernet:])
		}
		return frame
	}
	var want Untagged
	check := func(name string, frame []byte, way trip, counter *uint64, n uint64) {
		t.Helper()
		*counter += n
		if got := r.pass(frame, way); !bytes.Equal(got, frame) {
			t.Errorf("%s: the packet was changed", name)
		}
		if got := r.stats(); got.Untagged != want || got.Tagged != 0 {
			t.Fatalf("%s: counted %+v, want %+v", name, got, want)
		}
	}
	check("no answer yet", tcp(false, 443, 100, nil), entering, &want.Unacknowledged, 1)
	r.lease(sink4)
	r.lease(sink6)
	check("a byte too big", tcp(false, 443, 1600-40-20+1, nil), entering, &want.TooBig, 1)
	check("low TTL", tcp(false, 443, 100, func(ip []byte) { ip[8] = 15 }), entering, &want.LowTTL, 1)
	check("GSO", tcp(false, 443, 20+3001, nil), trip{in: edgePort, out: corePort, gsoSize: 1000}, &want.GSO, 4)
	check("first fragment", tcp(false, 443, 100, func(ip []byte) { ip[6] = 0x20 }), entering, &want.Fragment, 1)
	check("IPv4 options", tcp(false, 443, 100, func(ip []byte) { ip[0]++; copy(ip[24:], ip[20:24]) }), entering, &want.Options, 1)
	check("IPv6 fragment", tcp(true, 443, 100, func(ip []byte) { ip[6] = 44 }), entering, &want.Fragment, 1)
	check("IPv6 options", tcp(true, 443, 100, func(ip []byte) { ip[6] = 60 }), entering, &want.Options, 1)
	check("last room", tcp(false, 444, 100, func(ip []byte) { ip[8] = 1 }), entering, &want.LowTTL, 1)
	check("table full", tcp(false, 445, 100, nil), entering, &want.TableFull, 1)

	var none uint64
	check("not watched", tcp(false, 450, 100, nil), entering, &none, 0)
	check("no sink", tcp(false, 443, 100, func(ip []byte) { ip[17] = 4 }), entering, &none, 0)
	check("already inside", tcp(false, 443, 100, nil), trip{in: otherCorePort, out: corePort}, &none, 0)
	check("shorter than it claims", tcp(false, 443, 100, nil)[:80], entering, &none, 0)
	check("not IP", slices.Replace(tcp(false, 443, 100, nil), 12, 14, 0x08, 0x06), entering, &none, 0)

	if frame := tcp(false, 443, 1600-40-20, nil); len(r.pass(frame, entering)) != len(frame)+40 {
		t.Error("a packet that just fits was not tagged")
	}
	r.must(r.AliveUntil.Set(uint64(0)))
	if frame := tcp(false, 443, 100, nil); !bytes.Equal(r.pass(frame, entering), frame) {
		t.Error("a packet was tagged with the process dead")
	}
}

func TestATagFromOutsideIsNeverBelieved(t *testing.T) {
	t.Parallel()
	source, sink := newRig(t, "1", "", loadOptions{}), newRig(t, "3", "", loadOptions{})
	source.lease(sink4)
	random := rand.New(rand.NewPCG(5, 6))
	tagged := source.pass(makeFrame(random, false, packet.ProtoTCP, 22, 100), entering)

	for name, way := range map[string]trip{"an edge port": entering, "no port of the agent's": {out: corePort}} {
		if _, verdict := source.run(tagged, way); verdict != swallow {
			t.Errorf("a tag from %s entered the domain", name)
		}
	}
	left := sink.pass(sink.pass(tagged, trip{in: edgePort}), trip{in: edgePort, out: edgePort})
	if s := sink.stats(); !bytes.Equal(left, tagged) || s.Stripped != 0 || source.stats().Forged != 2 {
		t.Errorf("the sink took a tag from its edge: %+v", s)
	}

	// Ordinary UDP to the same port has a checksum, and is no tag.
	ordinary := bytes.Clone(tagged)
	ordinary[ethernet+packet.IPv4Len+6] = 0x12
	if got := sink.pass(source.pass(ordinary, entering), trip{in: corePort}); !bytes.Equal(got, ordinary) {
		t.Error("an ordinary datagram to the tags' port was changed")
	}
}

// Whatever the bytes, a packet that crosses the domain comes out as it went in.
func TestDamagedPacketsCrossUnchanged(t *testing.T) {
	t.Parallel()
	random := rand.New(rand.NewPCG(7, 8))
	source, sink := newRig(t, "1", "", loadOptions{}), newRig(t, "3", "", loadOptions{})
	source.lease(sink4)
	source.lease(sink6)
	for range 1500 {
		frame := anyFrame(random)
		for range random.IntN(4) {
			frame[ethernet+random.IntN(10)] = byte(random.Uint32())
		}
		if random.IntN(4) == 0 {
			frame = frame[:min(len(frame), ethernet+packet.IPv6Len+random.IntN(60))]
		}
		if left := sink.pass(source.pass(frame, entering), trip{in: corePort}); !bytes.Equal(left, frame) {
			t.Fatalf("entered\n%x\nleft\n%x", frame, left)
		}
	}
	if tagged := source.stats().Tagged; tagged < 300 || tagged != sink.stats().Stripped {
		t.Errorf("%d tagged and %d stripped", tagged, sink.stats().Stripped)
	}
}
