package ioam

import (
	"errors"
	"reflect"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/testenv"
)

const twoNodes = "3b030100 311a0000 007b0802 80000000 00000000 00000000 3e000002 3f000001"

var headers = map[string]Option{
	twoNodes: {Namespace: 123, Fields: HasID, Remaining: 2, Nodes: []Node{{Has: HasID, HopLimit: 63, ID: 1}, {Has: HasID, HopLimit: 62, ID: 2}}},

	// As Linux writes it: the transit delay is all ones. It follows a router alert.
	"11050502 00000000 31220000 00013400 fa000000 3f000009 0001ffff 00000064 000001f4 ffffffff 00000bb8 01020000": {
		Namespace: 1, Flags: Overflow, Fields: HasID | HasPorts | HasSeconds | HasFraction | HasDelay | HasQueue,
		Nodes: []Node{{
			Has: HasID | HasPorts | HasSeconds | HasFraction | HasQueue, HopLimit: 63, ID: 9, In: 1, Out: 1<<32 - 1,
			Seconds: 100, Fraction: 500, Queue: 3000,
		}},
	},
	// Incremental, with wide ids, an undefined bit, and snapshots of unequal length.
	"3b060100 312e0001 00011805 00880200 3e000001 00000002 ffffffff 01000007 aaaaaaaa 3f000000 00000001 ffffffff 00ffffff 01020000": {
		Kind: Incremental, Namespace: 1, Remaining: 5, Fields: 0x008802,
		Nodes: []Node{{Has: HasWideID, HopLimit: 63, ID: 1}, {Has: HasWideID, HopLimit: 62, ID: 1<<32 | 2}},
	},
	"3a020100 31120004 007b00c0 80000000 00000015 00000007": export(0xc0),
	"3a020100 31120004 007b0003 80000000 00000015 00000007": export(0x03),
}

func export(flags uint8) Option {
	return Option{Kind: DirectExport, Namespace: 123, Fields: HasID, ExtFlags: flags, HasFlowID: true, FlowID: 21, HasSeq: true, Seq: 7}
}

func TestHeaders(t *testing.T) {
	for text, want := range headers {
		b := testenv.Hex(text)
		var o Option
		if err := o.Find(b); err != nil || !reflect.DeepEqual(o, want) {
			t.Errorf("%s:\ngot  %+v, %v\nwant %+v", text, o, err, want)
		}
		if n := testing.AllocsPerRun(10, func() { _ = o.Find(b) }); n != 0 {
			t.Errorf("%s: %v allocations", text, n)
		}
	}
	want := headers[twoNodes]
	if got, err := want.AppendHeader(nil, 59); err != nil || !slices.Equal(got, testenv.Hex(twoNodes)) {
		t.Errorf("encoded %x, %v", got, err)
	}
}

func TestRefusals(t *testing.T) {
	for text, want := range map[string]error{
		twoNodes[:17]:                         ErrShortHeader,
		"3b000502 00000100":                   ErrAbsent,
		"3b003102 00030100":                   ErrAbsent,
		"3b000100 31090000":                   ErrShortOption,
		"3b000100 31020000":                   ErrShort,
		"3b010100 310a0000 007b0801 80000000": ErrRemaining,
		"3b010100 310a0000 007b0000 80000000": ErrNodeLength,

		"3b020100 310e0000 007b1000 c0000000 3f000001 01020000": ErrPartialNode,
	} {
		if err := new(Option).Find(testenv.Hex(text)); !errors.Is(err, want) {
			t.Errorf("%s gave %v, want %v", text, err, want)
		}
	}
}

func FuzzFind(f *testing.F) {
	for text := range headers {
		f.Add(testenv.Hex(text))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var o, again Option
		if o.Find(b) != nil || len(o.Nodes) == 0 || o.Fields.size() == 0 {
			return
		}
		encoded, err := o.AppendHeader(nil, 59)
		if err := errors.Join(err, again.Find(encoded)); err != nil || !reflect.DeepEqual(o, again) {
			t.Errorf("%+v came back as %+v, %v", o, again, err)
		}
	})
}
