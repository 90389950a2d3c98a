package packet

import (
	"bytes"
	"encoding/hex"
	"errors"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
)

func bytesOf(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

const (
	macs  = "020000000002 020000000001"
	udp   = "03e807d0 00080000"
	ip4   = "4500001c 00000000 40110000 0a000001 0a000002" + udp
	ends6 = "20010db8 00000000 00000000 00000001 20010db8 00000000 00000000 00000002"
	outer = "00000000 40%s0000 c0000201 c0000202"
	flow4 = "10.0.0.1:1000 -> 10.0.0.2:2000 udp"
	flow6 = "[2001:db8::1]:1000 -> [2001:db8::2]:2000 udp"
)

var cases = map[string]struct {
	link        uint16
	bytes, flow string
	err         error
}{
	"ethernet":       {LinkEthernet, macs + "0800" + ip4, flow4, nil},
	"two tags":       {LinkEthernet, macs + "88a8 0001 8100 0002 0800" + ip4, flow4, nil},
	"cisco tag":      {LinkEthernet, macs + "8988 010203040506 0800" + ip4, flow4, nil},
	"two labels":     {LinkEthernet, macs + "8847 00010040 00020140" + ip4, flow4, nil},
	"pseudowire":     {LinkEthernet, macs + "8847 00020140 00000000" + macs + "0800" + ip4, flow4, nil},
	"loopback":       {LinkNull, "02000000" + ip4, flow4, nil},
	"cooked":         {LinkSLL, "0000 0001 0006 0200000000010000 0800" + ip4, flow4, nil},
	"cooked 2":       {LinkSLL2, "0800 0000 00000001 0001 00 06 0200000000010000" + ip4, flow4, nil},
	"ip options":     {LinkRaw, "46000020 00000000 40110000 0a000001 0a000002 01010101" + udp, flow4, nil},
	"cut after port": {LinkIPv4, "450005dc 00000000 40110000 0a000001 0a000002 03e807d0", flow4, nil},
	"later fragment": {LinkRaw, "4500001c 00000001 40110000 0a000001 0a000002" + udp, "10.0.0.1 -> 10.0.0.2 udp", nil},
	"extensions":     {LinkIPv6, "60000000 00280040" + ends6 + "2b000104 00000000 2c000000 00000000 3c000001 00000009 11000104 00000000" + udp, "2001:db8::1 -> 2001:db8::2 60", nil},
	"whole ipv6":     {LinkRaw, "60000000 00180040" + ends6 + "2b000104 00000000 11000000 00000000" + udp, flow6, nil},
	"long extension": {LinkRaw, "60000000 00080040" + ends6 + "11030104 00000000", "2001:db8::1 -> 2001:db8::2", ErrExtension},
	"arp":            {LinkEthernet, macs + "0806 00010800", "(no IP flow)", nil},
	"cut in ip":      {LinkEthernet, macs + "0800 4500001c", "(no IP flow)", ErrShortIP},
	"cut in a tag":   {LinkEthernet, macs + "8100 00", "(no IP flow)", ErrShortLink},
	"wrong version":  {LinkEthernet, macs + "0800 5" + ip4[1:], "(no IP flow)", ErrBadIP},
	"wireless":       {105, ip4, "(no IP flow)", ErrLinkType},
}

func TestParse(t *testing.T) {
	for name, c := range cases {
		var p Packet
		b := bytesOf(c.bytes)
		if err := p.Parse(c.link, b); !errors.Is(err, c.err) || p.Flow.String() != c.flow {
			t.Errorf("%s: got %v, %v; want %s, %v", name, p.Flow, err, c.flow, c.err)
		}
		if testing.AllocsPerRun(10, func() { _ = p.Parse(c.link, b) }) != 0 {
			t.Errorf("%s allocates", name)
		}
	}
}

func TestUnwrap(t *testing.T) {
	for name, c := range map[string][2]string{
		"ip in ip":  {"04", ""},
		"gre":       {"2f", "b0000800 00000000 00000001 00000002"},
		"vxlan":     {"11", "000112b5 00000000 08000000 00000100" + macs + "0800"},
		"vxlan-gpe": {"11", "000112b6 00000000 0c000001 00000100"},
		"geneve":    {"11", "000117c1 00000000 01000800 00000100 01020300"},
		"gtp-u":     {"11", "00010868 00000000 34ff0000 00000001 00000085 01100100"},
	} {
		var p Packet
		err := p.ParseIP(bytesOf("45000100" + strings.Replace(outer, "%s", c[0], 1) + c[1] + ip4))
		if err != nil || !p.Unwrap() || p.Flow.String() != flow4 || p.Unwrap() {
			t.Errorf("%s: got %v, %v", name, p.Flow, err)
		}
	}
}

// The checksums here were worked out by a separate implementation.
func TestBuiltFrames(t *testing.T) {
	for _, c := range []struct {
		ip   IP
		want string
	}{
		{IP{Src: model.Addr4([]byte{10, 0, 0, 1}), Dst: model.Addr4([]byte{10, 0, 0, 2}), DSCP: 0x17, ID: 7},
			"0800 455c001f 00070000 40116669 0a000001 0a000002 03e807d0 000b1bbb 616263"},
		{IP{Src: model.Addr6(bytesOf(ends6)), Dst: model.Addr6(bytesOf(ends6)[16:]), TTL: 9, FlowLabel: 5},
			"86dd 60000005 000b1109" + ends6 + "03e807d0 000bd448 616263"},
	} {
		if got := AppendUDPFrame(nil, &c.ip, 1000, 2000, []byte("abc"))[12:]; !bytes.Equal(got, bytesOf(c.want)) {
			t.Errorf("got %x, want %s", got, c.want)
		}
	}
}

func TestMayBeTunnelMissesNone(t *testing.T) {
	for _, payload := range []string{"08000800 00000100 45", "30ff0014 00000001 45", "00000800 00000100 45"} {
		p := Packet{Data: bytesOf("00000000 00000000" + payload), Fields: Fields{Version: 4, PayloadAt: UDPLen}}
		for n := range 1<<16 + 256 {
			if p.Flow.Proto, p.Flow.DstPort = ProtoUDP, uint16(n); n >= 1<<16 {
				p.Flow.Proto = uint8(n)
			}
			if etherType, _ := p.Tunnel(); etherType != 0 && !p.MayBeTunnel() {
				t.Errorf("%v is a tunnel", p.Flow)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, c := range cases {
		f.Add(c.link, bytesOf(c.bytes))
	}
	f.Fuzz(func(t *testing.T, link uint16, b []byte) {
		var p Packet
		_ = p.Parse(link, b)
		for more := p.Version != 0; more; more = p.Unwrap() {
			if p.IPAt > p.TransportAt || p.TransportAt > p.PayloadAt || p.PayloadAt > p.End() || len(p.HopByHop())%8+len(p.DestinationOptions())%8 != 0 {
				t.Fatalf("offsets out of order: %+v", p.Fields)
			}
		}
	})
}
