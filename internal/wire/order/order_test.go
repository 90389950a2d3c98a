package order

import (
	"encoding/hex"
	"errors"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

var key = NewKey([]byte("key"))

// fixture follows the layout in docs/probes.md, and was signed by Python's hmac.
const fixture = "68737072010100020000000000000003020000006500000000000000000000000000000009000000000000000500000000000000066869a4f71286d36cabc7eba380bbf506179e9eac45717d8915ea722c67a6038f37bd"

func TestOnlyASignedOrderOpens(t *testing.T) {
	b, _ := hex.DecodeString(fixture)
	o, err := Open(key, b)
	if err != nil || o.Stamp != (stamp.Stamp{Run: 3, Index: 2, Wraps: 1}) || o.Kind != Inject || o.Node != 101 || o.Boot[15] != 9 ||
		o.Deadline != 5 || o.ID != 6 || string(o.Body) != "hi" || hex.EncodeToString(o.Seal(key)) != fixture {
		t.Fatalf("%+v, %v", o, err)
	}
	for i := range b {
		b[i] ^= 1
		_, changed := Open(key, b)
		b[i] ^= 1
		if _, cut := Open(key, b[:i]); changed == nil || cut == nil {
			t.Errorf("byte %d is not covered", i)
		}
	}
}

func TestGate(t *testing.T) {
	const second = int64(time.Second)
	g := NewGate(1)
	for _, c := range []struct {
		order Order
		now   int64
		want  error
	}{
		{Order{Node: 1, Boot: g.Boot, Deadline: 5 * second, ID: 1}, 0, nil},
		{Order{Node: 1, Boot: g.Boot, Deadline: 5 * second, ID: 1}, 5 * second, ErrReplayed},
		{Order{Node: 1, Boot: g.Boot, Deadline: 5 * second, ID: 1}, 7 * second, ErrStale},
		{Order{Node: 1, Boot: g.Boot, Deadline: 60 * second, ID: 2}, 7 * second, ErrStale},
		{Order{Node: 2, Boot: g.Boot, Deadline: 9 * second, ID: 3}, 7 * second, ErrStale},
		{Order{Node: 1, Boot: NewGate(1).Boot, Deadline: 9 * second, ID: 4}, 7 * second, ErrStale},
	} {
		if err := g.Admit(&c.order, c.now, 100); !errors.Is(err, c.want) {
			t.Errorf("%+v: %v, want %v", c, err, c.want)
		}
	}
	admitted := 0
	for i := range int64(10001) { // a thousand a second
		now := 100*second + i*second/1000
		if g.Admit(&Order{Node: 1, Boot: g.Boot, Deadline: now + second, ID: uint64(10 + i)}, now, 100) == nil {
			admitted++
		}
	}
	if admitted != 1100 || len(g.seen) > 2100 {
		t.Errorf("admitted %d in 10 s at 100 a second, and remembers %d", admitted, len(g.seen))
	}
}

func FuzzOnlyDiscardedPacketsAreHarmless(f *testing.F) {
	for _, l := range []model.FlowLabel{{Src: "10.0.0.1", Dst: "10.0.0.2", Proto: "tcp", DstPort: 1}, {Src: "fd00::1", Dst: "fd00::2", Proto: "udp", DstPort: 1}} {
		probe := stamp.Probe(l.Flow(), 1, 100, stamp.Stamp{Run: 7})
		if !Harmless(key, 1, probe) {
			f.Errorf("a probe of %s is refused", l)
		}
		f.Add(probe)
	}
	f.Fuzz(func(t *testing.T, ip []byte) {
		_, _ = Open(key, ip)
		var p packet.Packet
		_ = p.ParseIP(ip)
		if _, stamped := stamp.Find(p); !Harmless(key, 1, ip) {
			return
		} else if !stamped {
			t.Fatal("it has no stamp")
		}
		for !stamp.Starts(p.Payload()) && p.Unwrap() {
		}
		mended := append([]byte(nil), p.Transport()...)
		packet.SetTransportChecksum(&packet.IP{Src: p.Flow.Src, Dst: p.Flow.Dst, Proto: p.Flow.Proto}, mended)
		if string(mended) == string(p.Transport()) {
			t.Fatal("its checksum is right")
		}
	})
}
