package mirror

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

var framings = map[string]Header{
	"000088be":                            {Kind: ERSPAN1},
	"100088be 00000007 10000064 00000000": {Kind: ERSPAN2, HasSeq: true, Seq: 7, Session: 100},
	"100088be 00000007 1156a69a 00007ff8": {Kind: ERSPAN2, HasSeq: true, Seq: 7, VLAN: 342, CoS: 5, Truncated: true, Session: 666, Index: 32760},

	"100022eb 00000001 20000005 00000000 00000000": {Kind: ERSPAN3, HasSeq: true, Seq: 1, Session: 5},
	"000022eb 20140005 00001458 00001c3f 0c000000 00000009": {
		Kind: ERSPAN3, VLAN: 20, Session: 5, Timestamp: 5208, FrameType: 7, Hardware: 3, Egress: true, Granularity: 3,
		HasSubheader: true, Subheader: 3<<58 | 9,
	},
	"00008949" + strings.Repeat("00", 22): {Kind: Mellanox},
	"b0006558 ffff0000 00000002 00000003": {Kind: Bridged, HasKey: true, Key: 2, HasSeq: true, Seq: 3},
}

func TestFramings(t *testing.T) {
	for text, want := range framings {
		b := testenv.Hex(text + "f00d")
		var h Header
		if frame, err := h.Parse(b); err != nil || h != want || !bytes.Equal(frame, []byte{0xf0, 0x0d}) {
			t.Errorf("%s: got %+v, %x, %v", text, h, frame, err)
		}
		for size := 4; size < len(b)-2; size++ {
			if _, err := h.Parse(b[:size]); !errors.Is(err, ErrShort) {
				t.Errorf("%s cut at %d gave %v", text, size, err)
			}
		}
		if n := testing.AllocsPerRun(10, func() { _, _ = h.Parse(b) }); n != 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]error{
		"00000800 45000014":                   ErrNotMirror,
		"000188be":                            ErrGRE,
		"100088be 00000007 70000064 00000000": ErrVersion,
	} {
		if _, err := new(Header).Parse(testenv.Hex(text)); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", text, err, want)
		}
	}
}

func FuzzParse(f *testing.F) {
	for text := range framings {
		f.Add(testenv.Hex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var h, again Header
		if _, err := h.Parse(b); err != nil {
			return
		}
		if frame, err := again.Parse(h.Append(nil)); err != nil || again != h || len(frame) != 0 {
			t.Errorf("%+v came back as %+v, %v", h, again, err)
		}
	})
}
