package local

import (
	"math/rand/v2"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/model"
)

// Merges compare keys, so the radix sort must give the same order.
func TestKeysAreSortedAsTheyCompare(t *testing.T) {
	rng := rand.New(rand.NewPCG(5, 6))
	for round := range 60 {
		var masks [len(series{}) + 1]uint64 // the bits that differ in each word
		for i := range masks {
			masks[i] = []uint64{0, 0, 1 << rng.IntN(64), 1<<63 | 1, rng.Uint64()}[rng.IntN(5)]
		}
		keys := make([]rowKey, round*round)
		for i := range keys {
			for w := range keys[i].series {
				keys[i].series[w] = rng.Uint64() & masks[w]
			}
			keys[i].start = model.Time(rng.Uint64() & masks[len(series{})])
		}
		var got []rowKey
		for _, next := range sorted(keys) {
			got = append(got, keys[next.index])
		}
		if slices.SortFunc(keys, func(a, b rowKey) int { return a.compare(&b) }); !slices.Equal(got, keys) {
			t.Fatalf("%d keys that differ in %x are out of order", len(keys), masks)
		}
	}
}
