package local

import (
	"bytes"
	"encoding/binary"
	"slices"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/encoding/rle"
	"github.com/parquet-go/parquet-go/format"

	"github.com/hopsight/hopsight/internal/model"
)

// pageBytes is about how much of a list column's varints make a page. Other
// columns are one page to a row group.
const pageBytes = 32 << 10

var levelEncoding = rle.Encoding{BitWidth: 1}

// columnBuffers is what encoding a column works in.
type columnBuffers struct {
	values, levels     []byte
	items              []int64
	repeated, present  []byte
	renumbered, places []int32
	addrs              map[model.Addr]int32
}

func (p *parquetFile) writeColumn(c *column, k kind) {
	switch k {
	case intKind, timeKind:
		p.writeInts(c.ints)
	case floatKind:
		p.chunk.Type = format.Double
		p.values = p.must(parquet.Plain.EncodeInt64(p.values, c.ints)) // they hold the bits
		p.writeValues(len(c.ints), format.Plain)
	case listKind:
		p.writeLists(c)
	case pathKind:
		writeTexts(p, c.ints, c.paths, map[*model.Path]int32{}, appendPath)
	case textKind:
		writeTexts(p, c.ints, c.texts, map[string]int32{}, func(b []byte, text string) []byte { return append(b, text...) })
	default:
		if clear(p.addrs); p.addrs == nil {
			p.addrs = map[model.Addr]int32{}
		}
		writeTexts(p, c.ints, c.addrs, p.addrs, func(b []byte, a model.Addr) []byte { return appendAddr(b, k, a) })
	}
}

func (p *parquetFile) writeValues(rows int, e format.Encoding) {
	p.writeDataPage(format.DataPageHeaderV2{NumValues: int32(rows), NumRows: int32(rows), Encoding: e}, nil, p.values)
}

func (p *parquetFile) writeInts(ints []int64) {
	low, high := ints[0], ints[0]
	for _, n := range ints {
		low, high = min(low, n), max(high, n)
	}
	p.chunk.Type = format.Int64
	p.chunk.Statistics.MinValue, p.chunk.Statistics.MaxValue = parquet.Int64Value(low).Bytes(), parquet.Int64Value(high).Bytes()
	p.values = p.must(parquet.DeltaBinaryPacked.EncodeInt64(p.values, ints))
	p.writeValues(len(ints), format.DeltaBinaryPacked)
}

// writeTexts writes a dictionary with each entry once, and each row's place in it.
func writeTexts[V comparable](p *parquetFile, rows []int64, entries []V, seen map[V]int32, appendText func([]byte, V) []byte) {
	const lengthSize = 4
	var low, high []byte
	p.values, p.renumbered = p.values[:0], p.renumbered[:0]
	for _, v := range entries {
		place, ok := seen[v]
		if !ok {
			place = int32(len(seen))
			seen[v] = place
			at := len(p.values)
			p.values = appendText(append(p.values, make([]byte, lengthSize)...), v)
			text := p.values[at+lengthSize:]
			binary.LittleEndian.PutUint32(p.values[at:], uint32(len(text)))
			if low == nil || bytes.Compare(text, low) < 0 {
				low = text
			}
			if high == nil || bytes.Compare(text, high) > 0 {
				high = text
			}
		}
		p.renumbered = append(p.renumbered, place)
	}
	p.chunk.Type = format.ByteArray
	p.chunk.Statistics.MinValue, p.chunk.Statistics.MaxValue = bytes.Clone(low), bytes.Clone(high)
	p.writeDictionaryPage(len(seen), p.values)

	p.places = resized(p.places, len(rows))
	for row, i := range rows {
		p.places[row] = p.renumbered[i]
	}
	p.values = p.must(parquet.RLEDictionary.EncodeInt32(p.values, p.places))
	p.writeValues(len(rows), format.RLEDictionary)
}

func (p *parquetFile) writeLists(c *column) {
	p.chunk.Type = format.Int64
	p.uses(format.RLE)
	for ends, start := c.ends, uint32(0); len(ends) > 0; {
		rows, _ := slices.BinarySearch(ends, start+pageBytes)
		rows = max(rows, 1)
		p.unpackLists(c.data, start, ends[:rows])
		p.levels = p.must(levelEncoding.EncodeLevels(p.levels, p.repeated))
		p.values = p.must(levelEncoding.EncodeLevels(p.values, p.present))
		h := format.DataPageHeaderV2{
			NumValues: int32(len(p.present)), NumNulls: int32(len(p.present) - len(p.items)), NumRows: int32(rows), Encoding: format.DeltaBinaryPacked,
			RepetitionLevelsByteLength: int32(len(p.levels)), DefinitionLevelsByteLength: int32(len(p.values)),
		}
		p.levels = append(p.levels, p.values...)
		p.values = p.must(parquet.DeltaBinaryPacked.EncodeInt64(p.values, p.items))
		p.writeDataPage(h, p.levels, p.values)
		ends, start = ends[rows:], ends[rows-1]
	}
}

// unpackLists sets the items of some rows, and Parquet's two levels: each item
// is present, and repeated unless it is its row's first. An empty list takes
// one place that is neither.
func (b *columnBuffers) unpackLists(data []byte, start uint32, ends []uint32) {
	most := int(ends[len(ends)-1]-start) + len(ends)
	items, repeated, present := resized(b.items, most), filled(resized(b.repeated, most), 1), filled(resized(b.present, most), 1)
	at, n, empty := int(start), 0, 0
	for _, end := range ends {
		if repeated[n+empty] = 0; at == int(end) {
			present[n+empty] = 0
			empty++
		}
		for ; at < int(end); n++ {
			v := int64(data[at])
			at++
			for shift := 7; data[at-1] >= 0x80; shift += 7 {
				v += (int64(data[at]) - 1) << (shift & 63) // the 1 takes off the last byte's top bit
				at++
			}
			items[n] = v
		}
	}
	b.items, b.repeated, b.present = items[:n], repeated[:n+empty], present[:n+empty]
}

// resized returns a slice of n elements, whose values are left over.
func resized[E any](s []E, n int) []E { return slices.Grow(s[:0], n)[:n] }

func filled[E any](s []E, v E) []E {
	if len(s) > 0 {
		s[0] = v
	}
	for n := 1; n < len(s); n *= 2 {
		copy(s[n:], s[:n])
	}
	return s
}
