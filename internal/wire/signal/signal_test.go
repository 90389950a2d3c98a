package signal

import (
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Scapy 2.5.0 built these frames.
var frames = []struct {
	kind    Kind
	words   string
	headers int
	opens   bool
	hex     string
}{
	{Pause, "pause of the whole link from 02:00:00:00:00:01", 18, false,
		"0180c200000102000000000188080001ffff000000000000000000000000000000000000000000000000000000000000000000000000000000000000"},
	{Control, "end of a pause from 02:00:00:00:00:01", 18, false,
		"0180c2000001020000000001880800010000000000000000000000000000000000000000000000000000000000000000000000000000000000000000"},
	// Priority 4 is let go, and 6 has a time but is not enabled.
	{Pause, "PFC pause of priority 3+5 from 02:00:00:00:00:01", 34, false,
		"0180c200000102000000000188080101003800000000000000ff00000001000900000000000000000000000000000000000000000000000000000000"},
	{BGP, "BGP KEEPALIVE", 73, false,
		"02000000000202000000000108004500003b00010000400666ba0a0000010a0000029c4000b3000000000000000050182000dab00000ffffffffffffffffffffffffffffffff001304"},
	{BGP, "BGP segment", 54, true,
		"02000000000202000000000108004500002800010000400666cd0a0000010a0000029c4000b3000000000000000050022000deec0000"},
	// In VXLAN, with FIN.
	{BGP, "BGP KEEPALIVE", 73, true,
		"02000000000202000000000108004500006d000100004011f67bc0000201c0000202138812b500595428080000000000010002000000000202000000000108004500003b00010000400666ba0a0000010a0000029c4000b3000000000000000050112000dab70000ffffffffffffffffffffffffffffffff001304"},
	{Nack, "RoCE NACK (sequence error)", 58, false,
		"02000000000202000000000108004500003000010000401166ba0a0000010a000002c00012b7001c00001100ffff0000000500000009600000018f01ef0a"},
	{Nack, "RoCE NACK (receiver not ready)", 58, false,
		"02000000000202000000000108004500003000010000401166ba0a0000010a000002c00012b7001c00001100ffff00000005000000092e000001812e2471"},
	// A plain RoCE acknowledgement.
	{None, "", 54, false,
		"02000000000202000000000108004500003000010000401166ba0a0000010a000002c00012b7001c00001100ffff00000005000000091f00000145b1b339"},
}

func TestFrames(t *testing.T) {
	for i, want := range frames {
		var p packet.Packet
		Innermost(&p, testenv.Hex(want.hex))
		s := Of(&p)
		if s.Kind != want.kind || s.String() != want.words || HeadersEnd(&p, s) != want.headers || OpensOrCloses(&p) != want.opens {
			t.Errorf("frame %d: %q (%#v), headers to %d, opens or closes %v; want %+v", i, s, s, HeadersEnd(&p, s), OpensOrCloses(&p), want)
		}
	}
}

// Only a copy's headers are kept, and its signal is read from them again.
func FuzzHeadersHoldTheSignal(f *testing.F) {
	for _, frame := range frames {
		f.Add(testenv.Hex(frame.hex))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var p, again packet.Packet
		Innermost(&p, b)
		s := Of(&p)
		OpensOrCloses(&p)
		if (s.Kind == None) != (s.String() == "") {
			t.Errorf("%#v reads %q", s, s)
		}
		headers := b[:len(b)-len(p.Data)+HeadersEnd(&p, s)]
		if Innermost(&again, headers); s.Kind != None && Of(&again) != s {
			t.Errorf("the frame says %#v, and its first %d bytes %#v", s, len(headers), Of(&again))
		}
	})
}
