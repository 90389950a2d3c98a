package local

import (
	"encoding/binary"
	"math"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// kind is how a column is held in a frame and typed in Parquet.
type kind uint8

const (
	intKind kind = iota
	timeKind
	floatKind
	listKind
	// The rest are text in Parquet.
	addrKind
	nodeKind
	pathKind
	textKind
)

type spec struct {
	name string
	kind kind
	part store.Columns // if a scan may skip it
}

// layout is what the store knows of a table without knowing its Go type.
type layout struct {
	name  string
	specs []spec
	// The columns from the span up to seriesEnd say what a row is about.
	seriesEnd int
	// newSum is nil for a table whose rows are never rolled up.
	newSum func() rowSum
	frames sync.Pool
	empty  func() (*parquet.File, error)
}

func (l *layout) newFrame() *frame { return &frame{columns: make([]column, len(l.specs))} }

// borrowFrame returns an empty frame, to be put back in l.frames.
func (l *layout) borrowFrame() *frame {
	if f, ok := l.frames.Get().(*frame); ok {
		f.reset()
		return f
	}
	return l.newFrame()
}

// table maps one kind of record to columns. Its fields function names each
// field once, and is run to list the columns, to write a row and to read one,
// so that the three cannot disagree.
type table[T any] struct {
	*layout
	fields func(*cursor, *T)
}

// newTable makes a table. add, if not nil, adds one row of a series to another
// and reports whether that could be done without loss.
func newTable[T any](name string, fields func(*cursor, *T), add func(to, from *T) bool) *table[T] {
	t := &table[T]{&layout{name: name}, fields}
	fields(&cursor{describe: t.layout}, new(T))
	t.empty = sync.OnceValues(t.emptyFile)
	if add != nil {
		t.newSum = func() rowSum { return &sum[T]{table: t, plus: add} }
	}
	return t
}

// put appends a record to a frame. The caller keeps the cursor, so that a row
// allocates nothing.
func (t *table[T]) put(c *cursor, f *frame, record *T) {
	*c = cursor{frame: f, writing: true}
	t.fields(c, record)
	f.rows++
}

// get reads a row over record, and reuses its slices.
func (t *table[T]) get(c *cursor, f *frame, row int, record *T) {
	*c = cursor{frame: f, row: row, skip: c.skip}
	t.fields(c, record)
}

// cursor walks the columns of one row.
type cursor struct {
	describe *layout
	part     store.Columns
	skip     store.Columns // what the reader has no use for
	frame    *frame
	writing  bool
	row, at  int
}

// next returns the next column, or nil if columns are only being listed.
func (c *cursor) next(name string, k kind) *column {
	if c.describe != nil {
		c.describe.specs = append(c.describe.specs, spec{name, k, c.part})
		return nil
	}
	c.at++
	return &c.frame.columns[c.at-1]
}

// endSeries says that the columns so far tell what the row is about.
func (c *cursor) endSeries() {
	if c.describe != nil {
		c.describe.seriesEnd = len(c.describe.specs)
	}
}

func (c *cursor) reading() bool { return c.frame != nil && !c.writing }

type integer interface {
	~int64 | ~uint8 | ~uint16 | ~uint32 | ~uint64
}

func scalar[N integer](c *cursor, name string, k kind, v *N) {
	switch col := c.next(name, k); {
	case col == nil:
	case c.writing:
		col.ints = append(col.ints, int64(*v))
	default:
		*v = N(col.int(c.row))
	}
}

func number[N integer](c *cursor, name string, v *N) { scalar(c, name, intKind, v) }

func (c *cursor) flag(name string, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(c, name, &n); c.reading() {
		*v = n != 0
	}
}

func (c *cursor) float(name string, v *float64) {
	bits := math.Float64bits(*v)
	if scalar(c, name, floatKind, &bits); c.reading() {
		*v = math.Float64frombits(bits)
	}
}

// port stores a port that is not known as -1.
func (c *cursor) port(name string, v *uint32) {
	n := int64(*v)
	if *v == model.NoPort {
		n = -1
	}
	if number(c, name, &n); c.reading() {
		*v = uint32(n)
	}
}

func (c *cursor) address(name string, k kind, v *model.Addr) {
	switch col := c.next(name, k); {
	case col == nil:
	case c.writing:
		addEntry(col, &col.addrs, *v)
	default:
		*v = entry(col, col.addrs, c.row)
	}
}

func (c *cursor) node(name string, v *model.Node) { c.address(name, nodeKind, (*model.Addr)(v)) }

func (c *cursor) path(name string, v **model.Path) {
	switch col := c.next(name, pathKind); {
	case col == nil:
	case c.writing:
		addEntry(col, &col.paths, *v)
	default:
		*v = entry(col, col.paths, c.row)
	}
}

func (c *cursor) text(name string, v *string) {
	switch col := c.next(name, textKind); {
	case col == nil:
	case c.writing:
		addEntry(col, &col.texts, *v)
	default:
		*v = entry(col, col.texts, c.row)
	}
}

// list stores one field of each item. Reading it sets how many items there are.
func list[E any, N integer](c *cursor, name string, items *[]E, field func(*E) *N) {
	if c.reading() {
		n := 0
		for _, b := range c.frame.columns[c.at].list(c.row) {
			n += int(^b >> 7) // the last byte of a varint
		}
		*items = slices.Grow((*items)[:0], n)[:n]
		clear(*items)
	}
	alongside(c, name, *items, field)
}

// alongside stores another field of the items that list has stored.
func alongside[E any, N integer](c *cursor, name string, items []E, field func(*E) *N) {
	switch col := c.next(name, listKind); {
	case col == nil:
	case c.writing:
		data := col.data
		for i := range items {
			data = binary.AppendUvarint(data, uint64(*field(&items[i])))
		}
		col.data, col.ends = data, append(col.ends, uint32(len(data)))
	case len(items) > 0:
		data := col.list(c.row)
		for i := range items {
			v, n := binary.Uvarint(data)
			*field(&items[i]), data = N(v), data[n:]
		}
	}
}
