package inthdr

import (
	"bytes"
	"encoding/hex"
	"math/rand/v2"
	"strings"
	"testing"
)

func bytesOf(text string) []byte {
	b, err := hex.DecodeString(strings.ReplaceAll(text, " ", ""))
	if err != nil {
		panic(err)
	}
	return b
}

// The specification's example of INT-MD over TCP, with DSCP 5 before the source.
const example = "10070014 20000206 90000000 00000000 00000002 00000014 00000001 0000000a"

func TestSpecificationExample(t *testing.T) {
	want := []Hop{{Node: 1, Queue: 10}, {Node: 2, Queue: 20}}
	b := bytesOf(example)
	if got := Append(nil, &Header{Fields: Fields{Bitmap: NodeID | Queue, Remaining: 6, Original: 5}}, want); !bytes.Equal(got, b) {
		t.Errorf("encoded %x", got)
	}
	var h Header
	var hop Hop
	allocations := testing.AllocsPerRun(10, func() {
		if err := h.Parse(b); err != nil {
			t.Fatal(err)
		}
		h.Hop(0, &hop)
	})
	if allocations != 0 || h.Hops != 2 || h.Size != len(b) || h.Original != 5 || hop.Node != 1 || hop.Queue != 10 {
		t.Errorf("parsed %+v, %+v with %v allocations", h.Fields, hop, allocations)
	}
}

func TestEveryBitmapSurvivesARoundTrip(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 1))
	for bits := Bitmap(1); bits < 1<<9; bits++ {
		in := Header{Fields: Fields{Bitmap: bits<<7 | bits&Checksum, NPT: NPTPort, Original: 443}}
		hops := make([]Hop, 1+rng.IntN(5))
		for i := range hops {
			n := rng.Uint32N(60000)
			hops[i] = Hop{Node: n, In: n + 1, Out: n + 2, Latency: n + 3, Queue: n + 4, Ingress: 1<<40 + 5, Egress: 1<<40 + 6, In2: 7, Out2: 8, Utilisation: 9, Buffer: 10}
		}
		b := Append(nil, &in, hops)
		var h Header
		if err := h.Parse(b); err != nil || h.Hops != len(hops) || h.Size != in.Len(len(hops)) {
			t.Fatalf("bitmap %04x: %v, %+v", in.Bitmap, err, h.Fields)
		}
		for i := range hops {
			if h.Hop(i, &hops[i]); hops[i].Has != in.Bitmap&Measured {
				t.Fatalf("bitmap %04x gave fields %04x", in.Bitmap, hops[i].Has)
			}
		}
		if again := Append(nil, &h, hops); !bytes.Equal(again, b) {
			t.Fatalf("bitmap %04x: %x became %x", in.Bitmap, b, again)
		}
	}
}

func TestAllOnesIsUnavailable(t *testing.T) {
	var hop Hop
	if hop.Read(bytes.Repeat([]byte{0xff}, 48), Measured, Layout2); hop.Has != 0 || hop.In != NoPort {
		t.Errorf("read %+v", hop)
	}
}

func TestTooManyHopsSetTheFlag(t *testing.T) {
	var h Header
	if err := h.Parse(Append(nil, &Header{Fields: Fields{Bitmap: 0xff00}}, make([]Hop, 30))); err != nil || h.Hops != 22 || !h.Incomplete() {
		t.Errorf("%v, %+v", err, h.Fields)
	}
}

func checkRead(t *testing.T, b []byte, bitmap Bitmap) {
	var got, want Hop
	got.Read(b, bitmap, Layout2)
	if want.readAny(b, bitmap, Layout2); got != want {
		t.Fatalf("%x under %#x gives %+v, want %+v", b, bitmap, got, want)
	}
}

func TestUsualHopsReadLikeAnyOther(t *testing.T) {
	for fields := range Bitmap(1 << 9) {
		bitmap := fields<<7 | Checksum
		b := make([]byte, 4*Layout2.Words(bitmap))
		for _, size := range []int{2, 3, 4, 8} {
			for at := 0; at+size <= len(b); at++ {
				for i := range b {
					b[i] = byte(i + 1)
				}
				copy(b[at:], bytes.Repeat([]byte{0xff}, size))
				checkRead(t, b, bitmap)
			}
		}
	}
}

func FuzzRead(f *testing.F) {
	f.Add(bytesOf("00000001 ffff0002 00000003 04ffffff 00000000 00000005 ffffffff ffffffff"), uint16(0xfc00))
	f.Fuzz(func(t *testing.T, b []byte, bitmap uint16) {
		if len(b) >= 4*Layout2.Words(Bitmap(bitmap)&Measured) {
			checkRead(t, b, Bitmap(bitmap))
		}
	})
}

func FuzzParse(f *testing.F) {
	for _, seed := range []string{
		example, "01000800 00021002 90000000 00000002 00000014 00000001 0000000a 0607d000",
		"01000900 10000607 cc000000 00000001 00010002 00000000 000003e8 00000000 000005dc",
		"01000803 0005ff01 ec000000 00000001 00000008 00000111 00000000 80000009",
		"04006558 00000100 01030303 20000000 90000000 00000000",
	} {
		f.Add(bytesOf(seed))
	}
	f.Fuzz(func(t *testing.T, b []byte) {
		var h Header
		geneve := func(b []byte) error { _, err := h.ParseGeneve(b); return err }
		for _, parse := range []func([]byte) error{h.Parse, h.ParseGRE, h.ParseGPE, geneve} {
			if parse(b) != nil {
				continue
			}
			if len(h.Stack) != 4*h.Hops*int(h.HopWords) || len(h.Stack)+len(h.Source) > h.Size {
				t.Fatalf("sizes disagree: %+v", h)
			}
			for l := range LayoutUnknown {
				for i := range h.Hops {
					h.Hop(i, new(Hop))
				}
				h.SetLayout(l)
			}
		}
	})
}
