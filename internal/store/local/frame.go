package local

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// groupRows is the size of a frame and of a Parquet row group: large enough to
// compress, small enough that a merge can hold one from each of its inputs.
const groupRows = 16384

// Every table starts with these two columns.
const (
	startColumn = iota
	endColumn
)

// frame is some rows of one table, column by column. Rows wait in frames to be
// written, and segments are read back into them, so one scan serves both.
type frame struct {
	rows    int
	columns []column
	// viewed says that a scan may be reading it, so that it cannot be used again.
	viewed bool
}

// column holds values as its kind says. An empty one reads as zeros, or as its constant.
type column struct {
	// ints holds numbers, or for each row an index into one of the next three.
	ints  []int64
	addrs []model.Addr
	paths []*model.Path
	texts []string
	// A list is a run of varints in data; ends says where each row's stops.
	data []byte
	ends []uint32

	constant int64
}

func (c *column) reset() {
	clear(c.paths)
	*c = column{c.ints[:0], c.addrs[:0], c.paths[:0], c.texts[:0], c.data[:0], c.ends[:0], 0}
}

func (c *column) int(row int) int64 {
	if row < len(c.ints) {
		return c.ints[row]
	}
	return c.constant
}

func (c *column) list(row int) []byte {
	switch {
	case row >= len(c.ends):
		return nil
	case row == 0:
		return c.data[:c.ends[0]]
	}
	return c.data[c.ends[row-1]:c.ends[row]]
}

// entry returns a row's value from one of the column's dictionaries.
func entry[V any](c *column, dictionary []V, row int) (v V) {
	if row < len(c.ints) {
		return dictionary[c.ints[row]]
	}
	return v
}

// addEntry appends a row's value. Only runs share an entry, which costs no
// look-up and catches most repeats once rows are sorted.
func addEntry[V comparable](c *column, dictionary *[]V, v V) {
	if n := len(*dictionary); n == 0 || (*dictionary)[n-1] != v {
		*dictionary = append(*dictionary, v)
	}
	c.ints = append(c.ints, int64(len(*dictionary)-1))
}

func (f *frame) reset() {
	f.rows = 0
	for i := range f.columns {
		f.columns[i].reset()
	}
}

// view returns the rows that are in the frame now. Appends do not disturb it.
func (f *frame) view() *frame {
	f.viewed = true
	return &frame{rows: f.rows, columns: slices.Clone(f.columns)}
}

func (f *frame) span(row int) model.Span {
	return model.Span{Start: model.Time(f.columns[startColumn].int(row)), End: model.Time(f.columns[endColumn].int(row))}
}

// cover returns the span of all the rows, of which there must be one.
func (f *frame) cover() model.Span {
	return model.Span{
		Start: model.Time(slices.Min(f.columns[startColumn].ints)),
		End:   model.Time(slices.Max(f.columns[endColumn].ints)),
	}
}

// bytes returns the memory that the frame holds.
func (f *frame) bytes() int {
	n := 0
	for i := range f.columns {
		c := &f.columns[i]
		n += 8*(cap(c.ints)+cap(c.paths)) + 16*(cap(c.addrs)+cap(c.texts)) + cap(c.data) + 4*cap(c.ends)
	}
	return n
}

// like returns an empty frame with room for a little more than f holds.
func (f *frame) like() *frame {
	room := func(n int) int { return n + n/16 }
	like := &frame{columns: make([]column, len(f.columns))}
	for i := range f.columns {
		c := &f.columns[i]
		like.columns[i] = column{
			ints: make([]int64, 0, len(c.ints)), ends: make([]uint32, 0, len(c.ends)), data: make([]byte, 0, room(len(c.data))),
			addrs: make([]model.Addr, 0, room(len(c.addrs))), paths: make([]*model.Path, 0, room(len(c.paths))),
		}
	}
	return like
}
