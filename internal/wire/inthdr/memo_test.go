package inthdr

import (
	"errors"
	"reflect"
	"slices"
	"testing"
)

// checkMemo parses some inputs in turn, with a memo and without.
func checkMemo(t *testing.T, inputs ...[]byte) {
	var m Memo
	var got, want Header
	for _, b := range inputs {
		if gotErr, wantErr := m.Parse(&got, b), want.Parse(b); !errors.Is(gotErr, wantErr) || !reflect.DeepEqual(got, want) {
			t.Fatalf("of %x, %x gives\n%+v, %v; without the memo\n%+v, %v", inputs, b, got, gotErr, want, wantErr)
		}
	}
}

var memoSeeds = []string{
	example,
	"140701bb 20000206 90000000 00000000 00000002 00000014 00000001 0000000a 61626364",
	"18070011 20000206 90005453 80000000 00000002 00000014 0000aabb ccddeeff",
	"30070000 20000000 90000000 00000000 00000002 00000014 00000001 0000000a",
	"01000800 00021002 90000000 00000002 00000014 00000001 0000000a 0607d000",
}

func TestMemoAgreesAfterEveryCutAndChangedByte(t *testing.T) {
	for _, text := range memoSeeds {
		seed := bytesOf(text)
		for at := range seed {
			checkMemo(t, seed, seed[:at], seed)
			checkMemo(t, seed[:at], seed)
			for value := range 256 {
				changed := slices.Clone(seed)
				changed[at] = byte(value)
				checkMemo(t, seed, changed, changed, seed)
			}
		}
	}
}

func TestMemoIsUsed(t *testing.T) {
	var m Memo
	var h Header
	b := bytesOf(example)
	_ = m.Parse(&h, b)
	m.kinds[b[1]].Remaining = 99
	if b[3]++; m.Parse(&h, b) != nil || h.Remaining != 99 {
		t.Errorf("the header was worked out anew: %+v", h.Fields)
	}
}

func FuzzMemo(f *testing.F) {
	for _, seed := range memoSeeds {
		f.Add(bytesOf(seed), bytesOf(seed))
	}
	f.Fuzz(func(t *testing.T, first, second []byte) { checkMemo(t, first, second, first, second) })
}
