package rollup

import (
	"math"
	"math/bits"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// nearBins counts the delays within a factor of two of a row's first, in a
// plain array. That is most of them, and it saves a search for each.
type nearBins struct {
	used   uint64 // a bit for each count that is not zero
	first  uint16 // the bin of counts[0]
	counts [64]uint8
}

func (n *nearBins) add(h *model.Histogram, delay time.Duration) {
	h.AddTotals(delay, 1)
	index := model.BinIndex(delay)
	if n.used == 0 {
		n.first = index - min(index, uint16(len(n.counts)/2))
	}
	at := index - n.first
	switch {
	case int(at) >= len(n.counts):
		h.AddBin(model.Bin{Index: index, Count: 1})
	case n.counts[at] == math.MaxUint8:
		h.AddBin(model.Bin{Index: index, Count: math.MaxUint8})
		n.counts[at] = 1
	default:
		n.counts[at]++
		n.used |= 1 << at
	}
}

// empty moves the counts into the histogram's bins.
func (n *nearBins) empty(h *model.Histogram) {
	for ; n.used != 0; n.used &= n.used - 1 {
		at := bits.TrailingZeros64(n.used)
		h.AddBin(model.Bin{Index: n.first + uint16(at), Count: uint32(n.counts[at])})
		n.counts[at] = 0
	}
}
