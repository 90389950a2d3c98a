package model

import (
	"math"
	"math/bits"
	"slices"
	"time"
)

// subBits gives 32 bins to each power of two. A bin's middle is then within
// 1/64 (1.6%) of every value in it. Stored rows depend on this number.
const subBits = 5

// Bin counts the delays that share an index.
type Bin struct {
	Index uint16
	Count uint32
}

// Histogram holds delays in log-linear bins. It is sparse, since one flow's
// delays in one slot fall in few bins, and merging two loses nothing.
type Histogram struct {
	Bins     []Bin // sorted by Index
	Count    uint64
	Sum      time.Duration
	Min, Max time.Duration
}

// BinIndex returns the bin that holds d.
func BinIndex(d time.Duration) uint16 {
	v := uint64(max(d, 0))
	shift := max(bits.Len64(v)-subBits-1, 0)
	return uint16(uint64(shift)<<subBits + v>>shift)
}

// BinBounds returns the least and the greatest delay in a bin.
func BinBounds(index uint16) (low, high time.Duration) {
	shift := max(int(index>>subBits)-1, 0)
	low = time.Duration(int(index)-shift<<subBits) << shift
	return low, low + (1<<shift - 1)
}

// BinValue returns the delay that stands for a bin.
func BinValue(index uint16) time.Duration {
	low, high := BinBounds(index)
	return low + (high-low)/2
}

// Add counts n packets with delay d.
func (h *Histogram) Add(d time.Duration, n uint32) {
	if n > 0 {
		h.AddTotals(d, n)
		h.AddBin(Bin{BinIndex(d), n})
	}
}

// AddTotals is the half of Add that leaves the bins alone, for a caller that
// gathers bins itself.
func (h *Histogram) AddTotals(d time.Duration, n uint32) {
	if h.Count == 0 {
		h.Min = d
	}
	h.Min, h.Max = min(h.Min, d), max(h.Max, d)
	h.Count += uint64(n)
	h.Sum += d * time.Duration(n)
}

// AddBin is the other half. It is quickest when bins come in order.
func (h *Histogram) AddBin(b Bin) {
	if n := len(h.Bins); n == 0 || h.Bins[n-1].Index < b.Index {
		h.Bins = append(h.Bins, b)
		return
	}
	h.addBin(0, b)
}

// addBin adds b at or after position from, and returns where it went.
func (h *Histogram) addBin(from int, b Bin) int {
	low, high := from, len(h.Bins)
	// A pooled histogram has few gaps, so the bin is usually just as far on as its index.
	if low < high {
		if at := low + int(b.Index) - int(h.Bins[low].Index); at >= low && at < high && h.Bins[at].Index == b.Index {
			low, high = at, at
		}
	}
	for low < high {
		if mid := (low + high) / 2; h.Bins[mid].Index < b.Index {
			low = mid + 1
		} else {
			high = mid
		}
	}
	if low < len(h.Bins) && h.Bins[low].Index == b.Index {
		h.Bins[low].Count = uint32(min(uint64(h.Bins[low].Count)+uint64(b.Count), math.MaxUint32))
		return low
	}
	h.Bins = append(h.Bins, b)
	for i := len(h.Bins) - 1; i > low; i-- {
		h.Bins[i] = h.Bins[i-1]
	}
	h.Bins[low] = b
	return low
}

// Merge adds all of o.
func (h *Histogram) Merge(o *Histogram) {
	if o.Count == 0 {
		return
	}
	if h.Count == 0 || o.Min < h.Min {
		h.Min = o.Min
	}
	h.Max = max(h.Max, o.Max)
	h.Count += o.Count
	h.Sum += o.Sum
	at := 0
	for _, b := range o.Bins {
		at = h.addBin(at, b)
	}
}

// Reset empties the histogram and keeps its memory.
func (h *Histogram) Reset() { *h = Histogram{Bins: h.Bins[:0]} }

// Clone returns a copy that shares no memory.
func (h *Histogram) Clone() Histogram {
	c := *h
	c.Bins = slices.Clone(h.Bins)
	return c
}

// Mean returns the exact mean, or zero if there are no delays.
func (h *Histogram) Mean() time.Duration {
	if h.Count == 0 {
		return 0
	}
	return h.Sum / time.Duration(h.Count)
}

// Quantile returns the delay that a share q of packets did not exceed, by
// nearest rank. At q = 1 it is the exact maximum.
func (h *Histogram) Quantile(q float64) time.Duration {
	var total uint64
	for _, b := range h.Bins {
		total += uint64(b.Count)
	}
	// The nudge keeps 0.95 x 100 from rounding up to rank 96.
	rank := uint64(math.Ceil(q*float64(total) - 1e-9))
	if rank >= total {
		return h.Max
	}
	var seen uint64
	for _, b := range h.Bins {
		if seen += uint64(b.Count); seen >= rank {
			return min(max(BinValue(b.Index), h.Min), h.Max)
		}
	}
	return h.Max
}

// Over returns how many delays exceed limit. Only those in the limit's own
// bin can be miscounted.
func (h *Histogram) Over(limit time.Duration) uint64 {
	switch {
	case h.Count == 0 || h.Max <= limit:
		return 0
	case h.Min > limit:
		return h.Count
	}
	var n uint64
	for i := len(h.Bins) - 1; i >= 0 && BinValue(h.Bins[i].Index) > limit; i-- {
		n += uint64(h.Bins[i].Count)
	}
	return max(n, 1)
}
