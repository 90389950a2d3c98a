package local

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
)

var compression = &zstd.Codec{Level: zstd.SpeedFastest, Concurrency: 1}

// orderedGroup keeps the columns in our order; a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (l *layout) schema() *parquet.Schema {
	numbers := func(n parquet.Node) parquet.Node { return parquet.Encoded(n, &parquet.DeltaBinaryPacked) }
	root := orderedGroup{Group: parquet.Group{}}
	for _, s := range l.specs {
		var node parquet.Node
		switch s.kind {
		case intKind:
			node = numbers(parquet.Int(64))
		case timeKind:
			node = numbers(parquet.Timestamp(parquet.Nanosecond))
		case floatKind:
			node = parquet.Leaf(parquet.DoubleType)
		case listKind:
			node = parquet.List(numbers(parquet.Int(64)))
		default:
			node = parquet.Encoded(parquet.String(), &parquet.RLEDictionary)
		}
		root.Group[s.name] = node
		root.fields = append(root.fields, parquet.Group{s.name: node}.Fields()...)
	}
	return parquet.NewSchema(l.name, root)
}

// segmentWriter makes one segment from rows that come in order. The file gets
// its name only when it is whole and on disk.
type segmentWriter struct {
	*segment
	dir    string
	file   *os.File
	writer *parquet.GenericWriter[any]
	frame  *frame
	taken  []rowRef
	values []parquet.Value
	text   []byte
}

func newSegmentWriter(dir string, g *segment) (*segmentWriter, error) {
	file, err := os.OpenFile(g.path(dir)+unfinishedSuffix, os.O_RDWR|os.O_CREATE|os.O_TRUNC, fileMode)
	if err != nil {
		return nil, err
	}
	writer := parquet.NewGenericWriter[any](file, g.layout.schema(), parquet.Compression(compression),
		parquet.PageBufferSize(64<<10), parquet.KeyValueMetadata(formatKey, strconv.Itoa(segmentFormat)))
	return &segmentWriter{segment: g, dir: dir, file: file, writer: writer, frame: g.layout.borrowFrame()}, nil
}

// add takes a row, whose frame must not change until the next gather.
func (w *segmentWriter) add(f *frame, row int) error {
	w.taken = append(w.taken, rowRef{f, row})
	return w.spill()
}

// gather copies the rows that have been added.
func (w *segmentWriter) gather() {
	if len(w.taken) > 0 {
		w.layout.gather(w.frame, w.taken)
		w.taken = w.taken[:0]
	}
}

// spill writes the frame if it is full.
func (w *segmentWriter) spill() error {
	if w.frame.rows+len(w.taken) < groupRows {
		return nil
	}
	return w.writeGroup()
}

func (w *segmentWriter) writeGroup() error {
	w.gather()
	f := w.frame
	if f.rows == 0 {
		return nil
	}
	if w.rows == 0 {
		w.Span = f.cover()
	}
	w.Span = join(w.Span, f.cover())
	w.rows += int64(f.rows)
	const rowsAtOnce = 2048
	for i, out := range w.writer.ColumnWriters() {
		for from := 0; from < f.rows; from += rowsAtOnce {
			w.fill(i, from, min(from+rowsAtOnce, f.rows))
			if _, err := out.WriteRowValues(w.values); err != nil {
				return err
			}
		}
	}
	f.reset()
	return w.writer.Flush()
}

// fill sets w.values to some rows of one column.
func (w *segmentWriter) fill(index, from, to int) {
	c, k := &w.frame.columns[index], w.layout.specs[index].kind
	values := slices.Grow(w.values[:0], to-from)
	switch k {
	case intKind, timeKind:
		for _, n := range c.ints[from:to] {
			values = append(values, parquet.Int64Value(n))
		}
	case floatKind:
		for _, n := range c.ints[from:to] {
			values = append(values, parquet.DoubleValue(math.Float64frombits(uint64(n))))
		}
	case listKind:
		values = appendLists(values, c, from, to)
	default:
		w.text = w.text[:0]
		var value parquet.Value
		for row := from; row < to; row++ {
			if row == from || c.ints[row] != c.ints[row-1] {
				start := len(w.text)
				w.text = c.appendText(w.text, k, row)
				value = parquet.ByteArrayValue(w.text[start:])
			}
			values = append(values, value)
		}
	}
	w.values = values
}

// smallItems holds ready-made list items, first and later, since making one
// costs several times what copying it does. A column writer ignores their
// column number.
var smallItems = sync.OnceValue(func() (items *[2][1024]parquet.Value) {
	items = new([2][1024]parquet.Value)
	for repeated := range items {
		for n := range items[repeated] {
			items[repeated][n] = parquet.Int64Value(int64(n)).Level(repeated, 1, 0)
		}
	}
	return items
})

func appendLists(values []parquet.Value, c *column, from, to int) []parquet.Value {
	small := smallItems()
	for row := from; row < to; row++ {
		varints := c.list(row)
		if len(varints) == 0 {
			values = append(values, parquet.Value{})
		}
		for repeated := 0; len(varints) > 0; repeated = 1 {
			v, n := binary.Uvarint(varints)
			if varints = varints[n:]; v < uint64(len(small[0])) {
				values = append(values, small[repeated][v])
			} else {
				values = append(values, parquet.Int64Value(int64(v)).Level(repeated, 1, 0))
			}
		}
	}
	return values
}

func (c *column) appendText(b []byte, k kind, row int) []byte {
	switch k {
	case pathKind:
		return appendPath(b, entry(c, c.paths, row))
	case textKind:
		return append(b, entry(c, c.texts, row)...)
	}
	return appendAddr(b, k, entry(c, c.addrs, row))
}

// finish ends the file. With an error, its own or the caller's, it leaves
// nothing behind.
func (w *segmentWriter) finish(err error) error {
	if err == nil {
		err = w.seal()
	}
	w.layout.frames.Put(w.frame)
	if closing := w.file.Close(); err == nil {
		err = closing
	}
	if err == nil {
		err = os.Rename(w.file.Name(), w.path(w.dir))
	}
	if err != nil {
		_ = os.Remove(w.file.Name()) // or the next start will
		return err
	}
	syncDir(filepath.Dir(w.file.Name()))
	return nil
}

func (w *segmentWriter) seal() error {
	if err := w.writeGroup(); err != nil {
		return err
	}
	text, err := json.Marshal(w.summary)
	if err != nil {
		return err
	}
	w.writer.SetKeyValueMetadata(summaryKey, string(text))
	if err := w.writer.Close(); err != nil {
		return err
	}
	info, err := w.file.Stat()
	if err != nil {
		return err
	}
	w.bytes = info.Size()
	w.footer, err = footerChecksum(w.file, w.bytes)
	return errors.Join(err, w.file.Sync())
}

// syncDir makes a rename last through a power cut, where the system allows.
func syncDir(path string) {
	if dir, err := os.Open(path); err == nil {
		_ = dir.Sync()
		_ = dir.Close()
	}
}
