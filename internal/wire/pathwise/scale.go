package pathwise

import (
	"math/bits"
	"time"
)

const (
	// ClockShift turns nanoseconds into the header's clock.
	ClockShift = 10
	// ClockUnit is one tick of the header's clock, which wraps in 73 minutes.
	ClockUnit = time.Nanosecond << ClockShift
	// ColourShift picks the bit of a node's clock that is its colour.
	ColourShift = 28
	// ColourBlock is how long a node keeps one colour: 268 ms.
	ColourBlock = time.Nanosecond << ColourShift
	// BinCount is how many bins [DelayBin] can return.
	BinCount = 336

	pathMask = 1<<24 - 1
	binShift = 8
)

// NextPath extends a path hash, which starts at 0, by one hop.
func NextPath(path, node, in, out uint32) uint32 {
	return stir(stir(stir(path^stir(node))^in)^out) >> 8
}

// stir is a bijection in which every input bit reaches every output bit.
func stir(x uint32) uint32 {
	x = (x + 0x9e3779b9) * 0x85ebca6b
	x = (x ^ x>>15) * 0xc2b2ae35
	return x ^ x>>16
}

// DelayCode puts nanoseconds on a scale of 8 steps to each power of two.
func DelayCode(ns uint32) uint8 { return uint8(logIndex(ns, 3)) }

// CodeDelay returns the middle of a [DelayCode]'s step, which is within 6.3%.
func CodeDelay(code uint8) time.Duration {
	low, width := logBounds(uint32(code), 3)
	return low + width/2
}

// DelayBin returns the histogram bin for nanoseconds: steps of 256 ns up to
// 8 us, and then 16 to each power of two.
func DelayBin(ns uint32) uint16 { return uint16(logIndex(ns>>binShift, 4)) }

// BinBounds returns the least and the greatest delay in a bin.
func BinBounds(bin uint16) (low, high time.Duration) {
	low, width := logBounds(uint32(bin), 4)
	return low << binShift, (low+width)<<binShift - 1
}

func logIndex(v uint32, sub int) uint32 {
	shift := max(bits.Len32(v)-sub-1, 0)
	return uint32(shift)<<sub + v>>shift
}

func logBounds(index uint32, sub int) (low, width time.Duration) {
	shift := max(index>>sub, 1) - 1
	return time.Duration(index-shift<<sub) << shift, 1 << shift
}
