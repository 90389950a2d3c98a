package relay

import (
	"bytes"
	"reflect"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

// Written from the table in docs/cluster.md.
var bundle = testenv.Hex(`f7485301 0000000000000001 0000000000000002 0000000000000003
	06 0002 00000000000000000000ffffc0000201 000003e8 0004 00000005 00000006 00000007 00000008 abcd`)

func TestABundleIsLaidOutAsDocumented(t *testing.T) {
	var h Header
	var it Item
	body, err := h.Parse(bundle)
	if err == nil {
		body, err = it.Parse(body)
	}
	want := Item{Numbered | Sequenced, model.Addr4([]byte{192, 0, 2, 1}), time.Millisecond, 4, Account{5, 6, 7, 8}, []byte{0xab, 0xcd}}
	if err != nil || !Is(bundle) || len(body) > 0 || h != (Header{Bundle, 1, 2, 3}) || !reflect.DeepEqual(it, want) {
		t.Errorf("read %+v and %+v, %v", h, it, err)
	}
	if got := it.Append(h.Append(nil)); !bytes.Equal(got, bundle) {
		t.Errorf("wrote %x", got)
	}
}

func FuzzParse(f *testing.F) {
	f.Add(bundle)
	f.Add(AppendPing((&Header{Kind: Ping}).Append(nil), 9, []uint64{1, 2}))
	f.Fuzz(func(t *testing.T, b []byte) {
		body, err := new(Header).Parse(b)
		if port, members, err := ParsePing(body, nil); err == nil && !bytes.Equal(AppendPing(nil, port, members), body) {
			t.Errorf("the ping %x changed", body)
		}
		for err == nil {
			var it, again Item
			if body, err = it.Parse(body); err == nil {
				if _, err := again.Parse(it.Append(nil)); err != nil || !reflect.DeepEqual(it, again) {
					t.Errorf("%+v became %+v, %v", it, again, err)
				}
			}
		}
	})
}
