package match

import (
	"math"
	"net/netip"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

func addr(text string) model.Addr { return model.AddrOf(netip.MustParseAddr(text)) }

var (
	v4 = packet.IP{Src: addr("10.0.0.1"), Dst: addr("10.0.1.1")}
	v6 = packet.IP{Src: addr("2001:db8::1"), Dst: addr("2001:db8:1::1")}
)

func tcp(ip packet.IP, port uint16, seq uint32, flags uint8) []byte {
	ip.Proto = packet.ProtoTCP
	return packet.AppendFrame(nil, &ip, append(packet.AppendTCP(nil, &packet.TCP{SrcPort: 40000, DstPort: port, Seq: seq, Flags: flags}), make([]byte, 300)...))
}

func wrap(proto uint8, payload []byte) []byte {
	return packet.AppendFrame(nil, &packet.IP{Src: addr("192.0.2.1"), Dst: addr("192.0.2.2"), Proto: proto}, payload)
}

func vxlan(frame []byte) []byte {
	return packet.AppendUDPFrame(nil, &v4, 50000, packet.PortVXLAN, append([]byte{8, 0, 0, 0, 0, 0, 1, 0}, frame...))
}

func TestRules(t *testing.T) {
	debug := v6
	debug.DSCP = 0x2f
	roce := func(syndrome byte) []byte {
		return packet.AppendUDPFrame(nil, &v4, 50000, 4791, []byte{0x11, 0, 0xff, 0xff, 0, 0, 0, 9, 0, 0, 0, 5, syndrome, 0, 0, 1})
	}
	pfc := append(packet.AppendEthernet(nil, packet.MAC{1, 0x80, 0xc2, 0, 0, 1}, packet.MAC{2}, 0x8808), make([]byte, 46)...)
	rules := Rules{config.Mirrors{Sample: config.MaxMirrorSample, DebugBit: 1}, []Mark{{model.Match{DstPort: &model.PortRange{Low: 5432, High: 5432}}, 10}}}
	copied, _ := NewNode(config.Mirrors{}).Copy(nil, tcp(v4, 80, 1, 0x02), 354, false, 1e9)
	for name, c := range map[string]struct {
		frame []byte
		now   int64
		want  Reason
	}{
		"plain": {tcp(v4, 80, 1, 0x10), 0, None}, "syn": {tcp(v4, 80, 1, 0x02), 0, Connection},
		"fin": {tcp(v6, 80, 1, 0x11), 0, Connection}, "wrapped rst": {vxlan(tcp(v6, 80, 1, 0x04)), 0, Connection},
		"debug": {tcp(debug, 80, 1, 0x10), 0, Debug}, "wrapped debug": {vxlan(tcp(debug, 80, 1, 0x10)), 0, Debug},
		"bgp": {tcp(v4, 179, 1, 0x10), 0, Protocol}, "pfc": {pfc, 0, Protocol},
		"nack": {roce(0x60), 0, Protocol}, "ack": {roce(0x1f), 0, None},
		"marked": {tcp(v4, 5432, 1, 0x10), 9, Marked}, "mark expired": {tcp(v4, 5432, 1, 0x10), 10, None},
	} {
		if got := rules.Match(c.frame, c.now); got != c.want {
			t.Errorf("%s: reason %d, want %d", name, got, c.want)
		}
	}
	all := Rules{Marks: []Mark{{Until: 1}}}
	for _, frame := range [][]byte{wrap(packet.ProtoGRE, copied), vxlan(wrap(packet.ProtoGRE, copied))} {
		if got := all.Match(frame, 0); got != None {
			t.Errorf("a copy is copied again, for reason %d", got)
		}
	}
}

func TestSamplingIsFairAndTheSameAtEveryNode(t *testing.T) {
	const packets = 20000
	for _, n := range []uint32{8, 100} {
		for proto, ip := range map[uint8]packet.IP{packet.ProtoIPv4: v4, packet.ProtoIPv6: v6} { // both with no id to go by
			rules, taken, later := Rules{Mirrors: config.Mirrors{Sample: n}}, 0.0, ip
			later.TTL, later.DSCP = 9, 8
			for i := range uint32(packets) {
				first, frame := rules.Match(tcp(ip, 80, i*1024, 0x10), 0), tcp(later, 80, i*1024, 0x10)
				if first != rules.Match(frame, 0) || first != rules.Match(wrap(proto, frame[packet.EthernetLen:]), 0) {
					t.Fatalf("nodes disagree on packet %d", i)
				}
				if first == Sampled {
					taken++
				}
			}
			if want := float64(packets / n); math.Abs(taken-want) > 4*math.Sqrt(want) {
				t.Errorf("one in %d of %s: took %v, want about %v", n, ip.Src, taken, want)
			}
		}
	}
}

func TestCopiesAreCutLimitedAndNumbered(t *testing.T) {
	n, frame := NewNode(config.Mirrors{Rate: 100, Truncate: 96}), tcp(v4, 80, 1, 0x10)
	sent := 0
	for i := range 2000 {
		b, ok := n.Copy(nil, frame, len(frame), true, int64(time.Hour+time.Duration(i)*time.Millisecond))
		if !ok {
			continue
		}
		sent++
		var h mirror.Header
		if inner, err := h.Parse(b); err != nil || string(inner) != string(frame[:96]) || !h.Truncated || !h.Egress || h.Seq != uint32(i) {
			t.Fatalf("copy %d: %+v, %d bytes, %v", i, h, len(inner), err)
		}
	}
	if sent < 200 || sent > 210 || int(n.Limited) != 2000-sent {
		t.Errorf("sent %d and held back %d in 2 s at 100 a second", sent, n.Limited)
	}
}

func FuzzMatch(f *testing.F) {
	f.Add(vxlan(tcp(v6, 179, 1, 0x02)))
	f.Fuzz(func(t *testing.T, frame []byte) {
		if b, _ := NewNode(config.Mirrors{Sample: 2}).Copy(nil, frame, len(frame), false, 1e9); len(b) > 20+192 {
			t.Errorf("a copy of %d bytes", len(b))
		}
	})
}
