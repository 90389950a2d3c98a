package stamp

import (
	"testing"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Scapy 2.5.0 built these packets and their checksums, around a stamp laid out as docs/probes.md says.
var packets = []struct {
	name      string
	wraps     uint8
	discarded bool
	hex       string
}{
	{"UDP", 1, true,
		"4500002c00070000201186b80a0000010a0000029c40cf080018cf7568737072010100071122334455667788"},
	{"TCP over IPv6", 1, true,
		"600000000024062020010db800000000000000000000000120010db80000000000000000000000029c4001bb000000000000000050102000f14b000068737072010100071122334455667788"},
	{"a checksum that a host would accept", 1, false,
		"4500002c00070000201186b80a0000010a0000029c40cf080018952f68737072010100071122334455667788"},
	{"in IP in GRE", 3, false,
		"4500005800010000402ff672c0000201c00002020000080045000040000100004004f6b5c0000201c00002024500002c00070000201186b80a0000010a0000029c40cf080018cf7568737072010100071122334455667788"},
}

func TestPackets(t *testing.T) {
	for _, c := range packets {
		b, want := testenv.Hex(c.hex), Stamp{Run: 0x1122334455667788, Index: 7, Wraps: c.wraps}
		var p packet.Packet
		if err := p.ParseIP(b); err != nil {
			t.Fatal(c.name, err)
		}
		if got, ok := Find(p); !ok || got != want || Discarded(&p) != c.discarded {
			t.Errorf("%s: got %+v, %v, discarded %v", c.name, got, ok, Discarded(&p))
		}
		for size := range len(b) {
			_ = p.ParseIP(b[:size])
			if got, ok := Find(p); ok || Discarded(&p) {
				t.Errorf("%s cut at %d: got %+v, discarded %v", c.name, size, got, Discarded(&p))
			}
		}
	}
}

func FuzzFind(f *testing.F) {
	for _, c := range packets {
		f.Add(testenv.Hex(c.hex))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var p packet.Packet
		_ = p.ParseIP(b)
		s, found := Find(p)
		if Discarded(&p) && !found {
			t.Error("a probe has no stamp")
		}
		flow := p.Flow
		if !found || !p.HasPayload() || flow.Kind != model.PortFlow || flow.Src.Is4() != flow.Dst.Is4() {
			return
		}
		err := p.ParseIP(Probe(flow, p.DSCP, min(len(b), 1500), s))
		if again, ok := Parse(p.Payload()); err != nil || !ok || again != s || p.Flow != flow || !Discarded(&p) {
			t.Errorf("%+v of %v came back as %+v of %v, discarded %v: %v", s, flow, again, p.Flow, Discarded(&p), err)
		}
	})
}
