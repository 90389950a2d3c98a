package local

import (
	"cmp"
	"math/bits"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// series stands for the columns that say what a row is about: its first two
// addresses, its numbers packed for as long as they fit, and a hash of all.
type series [6]uint64

// rowKey orders a segment: each series together, and oldest first within it.
type rowKey struct {
	series series
	start  model.Time
}

func (k *rowKey) compare(o *rowKey) int {
	for i := range k.series {
		if k.series[i] != o.series[i] {
			return cmp.Compare(k.series[i], o.series[i])
		}
	}
	return cmp.Compare(k.start, o.start)
}

func (l *layout) key(f *frame, row int) rowKey {
	const packed, hash = 4, 5
	k := rowKey{start: f.span(row).Start}
	word, shift := 0, 48
	for i := endColumn + 1; i < l.seriesEnd; i++ {
		c, h := &f.columns[i], k.series[hash]
		switch l.specs[i].kind {
		case addrKind, nodeKind:
			a := entry(c, c.addrs, row)
			if word < packed {
				k.series[word], k.series[word+1] = a.Hi, a.Lo
				word += 2
			}
			h = model.Mix(h+a.Hi, a.Lo)
		case pathKind:
			if p := entry(c, c.paths, row); p != nil {
				h = model.Mix(h, p.ID)
			}
		case textKind:
			for _, b := range []byte(entry(c, c.texts, row)) {
				h = model.Mix(h, uint64(b))
			}
		default:
			v := uint64(c.int(row))
			if shift >= 0 {
				k.series[packed] |= v & 0xffff << shift
				shift -= 16
			}
			h = model.Mix(h, v)
		}
		k.series[hash] = h
	}
	return k
}

// word returns part of the key, as a number that sorts in the same order.
func (k *rowKey) word(i int) uint64 {
	if i < len(k.series) {
		return k.series[i]
	}
	return uint64(k.start) ^ 1<<63
}

// ranked is the place of a key, and the word of it that is being sorted by.
type ranked struct {
	word  uint64
	index int32
}

// sorter orders keys by radix, a word at a time. Most of a key's bits are the
// same in all rows and cost nothing then, where a comparison reads them all.
type sorter struct {
	keys  []rowKey
	spare []ranked
}

// sorted returns the places of the keys, least first.
func sorted(keys []rowKey) []ranked {
	s, order := sorter{keys, make([]ranked, len(keys))}, make([]ranked, len(keys))
	for i := range order {
		order[i].index = int32(i)
	}
	s.sortFrom(order, 0)
	return order
}

// sortFrom orders a run of keys that are the same before a word.
func (s *sorter) sortFrom(run []ranked, word int) {
	const few = 48
	if len(run) <= few {
		slices.SortFunc(run, func(a, b ranked) int { return s.keys[a.index].compare(&s.keys[b.index]) })
		return
	}
	var differing uint64
	for i := range run {
		run[i].word = s.keys[run[i].index].word(word)
		differing |= run[i].word ^ run[0].word
	}
	for differing != 0 {
		shift := bits.TrailingZeros64(differing)
		s.sortByByte(run, shift)
		differing &^= 0xff << shift
	}
	for len(run) > 1 && word < len(series{}) {
		n := 1
		for n < len(run) && run[n].word == run[0].word {
			n++
		}
		if n > 1 {
			s.sortFrom(run[:n], word+1)
		}
		run = run[n:]
	}
}

// sortByByte keeps the order of equals.
func (s *sorter) sortByByte(run []ranked, shift int) {
	var next [256]int32
	for _, r := range run {
		next[byte(r.word>>shift)]++
	}
	var sum int32
	for b, n := range next {
		next[b], sum = sum, sum+n
	}
	for _, r := range run {
		b := byte(r.word >> shift)
		s.spare[next[b]] = r
		next[b]++
	}
	copy(run, s.spare)
}
