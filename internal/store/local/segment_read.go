package local

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strconv"

	"github.com/parquet-go/parquet-go"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// ErrNewer says that a later release wrote the data.
var ErrNewer = errors.New("it was written by a newer hopsight")

var errChanged = errors.New("it has changed since it was written")

// segmentReader reads one segment, a column of a row group at a time.
type segmentReader struct {
	layout  *layout
	file    *os.File
	parquet *parquet.File
	// leaves maps our columns to the file's, or to -1 for one that it predates.
	leaves []int
	paths  pathCache
}

// survive turns a panic into an error: the Parquet library trusts page
// headers, which no checksum covers.
func survive(err *error) {
	if cause := recover(); cause != nil {
		*err = fmt.Errorf("malformed data: %v", cause)
	}
}

// readSegment takes over file, which must be g's.
func readSegment(file *os.File, g *segment, paths pathCache) (r *segmentReader, err error) {
	defer func() {
		if err != nil {
			_ = file.Close()
		}
	}()
	defer survive(&err)
	if sum, err := footerChecksum(file, g.bytes); err != nil {
		return nil, err
	} else if sum != g.footer {
		return nil, errChanged
	}
	r = &segmentReader{layout: g.layout, file: file, paths: paths}
	r.parquet, err = parquet.OpenFile(file, g.bytes, parquet.SkipPageIndex(true), parquet.SkipBloomFilters(true),
		parquet.ReadBufferSize(32<<10))
	if err != nil {
		return nil, err
	}
	text, _ := r.parquet.Lookup(formatKey)
	if format, err := strconv.Atoi(text); err != nil {
		return nil, errors.New("it is not a hopsight segment")
	} else if format > segmentFormat {
		return nil, fmt.Errorf("%w, in format %d where this one reads up to %d", ErrNewer, format, segmentFormat)
	}
	columns := r.parquet.Schema().Columns()
	for _, s := range g.layout.specs {
		r.leaves = append(r.leaves, slices.IndexFunc(columns, func(path []string) bool { return path[0] == s.name }))
	}
	return r, nil
}

func (r *segmentReader) close() { _ = r.file.Close() }

func (r *segmentReader) groups() int { return len(r.parquet.RowGroups()) }

// group empties f and ties it to one row group.
func (r *segmentReader) group(index int, f *frame) *group {
	rows := r.parquet.RowGroups()[index]
	f.reset()
	f.rows = int(rows.NumRows())
	return &group{frame: f, reader: r, chunks: rows.ColumnChunks()}
}

// group is a frame whose columns are read when they are first needed. With no
// reader, they are all there already.
type group struct {
	*frame
	reader *segmentReader
	chunks []parquet.ColumnChunk
	loaded uint64
	// only, if set, is the rows that will be looked at. The others may be left wrong.
	only []int32
	// err is the first failure. The columns are not to be used after it.
	err error
}

// bounds returns the least and the greatest value of a column, if the file says.
func (g *group) bounds(column int) (low, high parquet.Value, ok bool) {
	if g.reader == nil || g.reader.leaves[column] < 0 {
		return low, high, false
	}
	return g.chunks[g.reader.leaves[column]].(*parquet.FileColumnChunk).Bounds()
}

// load reports whether the columns could be read.
func (g *group) load(columns ...int) bool {
	for _, i := range columns {
		if g.reader != nil && g.err == nil && g.loaded&(1<<i) == 0 && g.reader.leaves[i] >= 0 {
			g.loaded |= 1 << i
			g.err = g.read(i)
		}
	}
	return g.err == nil
}

func (g *group) loadAll(skip store.Columns) bool {
	if g.reader != nil {
		for i, s := range g.reader.layout.specs {
			if s.part&skip == 0 {
				g.load(i)
			}
		}
	}
	return g.err == nil
}

func (g *group) read(index int) (err error) {
	defer survive(&err)
	c, s := &g.columns[index], g.reader.layout.specs[index]
	if low, high, ok := g.bounds(index); ok && s.kind == intKind && low.Int64() == high.Int64() {
		c.constant = low.Int64()
		return nil
	}
	pages := g.chunks[g.reader.leaves[index]].Pages()
	defer func() { _ = pages.Close() }()
	var dictionary parquet.Dictionary
	for {
		page, err := pages.ReadPage()
		if errors.Is(err, io.EOF) {
			break
		} else if err != nil {
			return err
		}
		dictionary, err = page.Dictionary(), c.appendPage(page, s.kind)
		parquet.Release(page)
		if err != nil {
			return err
		}
	}
	if got := len(c.ints) + len(c.ends); got != g.rows {
		return fmt.Errorf("column %s has %d of %d rows", s.name, got, g.rows)
	}
	switch {
	case s.kind < addrKind || g.rows == 0:
		return nil
	case s.kind == addrKind && g.only != nil && len(g.only) < g.rows/4:
		return c.setSomeAddrs(dictionary, g.only)
	}
	return c.setDictionary(dictionary, s.kind, g.reader.paths)
}

func (c *column) appendPage(page parquet.Page, k kind) error {
	data := page.Data()
	switch k {
	case intKind, timeKind:
		c.ints = append(c.ints, data.Int64()...)
	case floatKind:
		for _, v := range data.Double() {
			c.ints = append(c.ints, int64(math.Float64bits(v)))
		}
	case listKind:
		c.appendLists(data.Int64(), page.RepetitionLevels(), page.DefinitionLevels())
	default:
		size, places := uint32(page.Dictionary().Len()), data.Int32()
		ints := extend(&c.ints, len(places))
		for row, i := range places {
			if uint32(i) >= size {
				return errChanged
			}
			ints[row] = int64(i)
		}
	}
	return nil
}

// appendLists undoes [columnBuffers.unpackLists].
func (c *column) appendLists(items []int64, repeated, present []byte) {
	// Each place writes its row's end, and only a row's first moves on to the next.
	data, ends, row := c.data, slices.Grow(c.ends, len(repeated))[:len(c.ends)+len(repeated)], len(c.ends)-1
	for i, r := range repeated {
		if present[i] != 0 {
			data, items = binary.AppendUvarint(data, uint64(items[0])), items[1:]
		}
		row += 1 - int(r)
		ends[row] = uint32(len(data))
	}
	c.data, c.ends = data, ends[:row+1]
}

func (c *column) setDictionary(dictionary parquet.Dictionary, k kind, paths pathCache) (err error) {
	for i := 0; i < dictionary.Len() && err == nil; i++ {
		switch text := dictionary.Index(int32(i)).ByteArray(); k {
		case textKind:
			c.texts = append(c.texts, string(text))
		case pathKind:
			var p *model.Path
			p, err = paths.parse(text)
			c.paths = append(c.paths, p)
		default:
			var a model.Addr
			a, err = parseAddr(k, string(text))
			c.addrs = append(c.addrs, a)
		}
	}
	return err
}

// setSomeAddrs parses the addresses of a few rows, and spares the rest of the dictionary.
func (c *column) setSomeAddrs(dictionary parquet.Dictionary, rows []int32) (err error) {
	clear(extend(&c.addrs, dictionary.Len()))
	for _, row := range rows {
		if i := c.ints[row]; c.addrs[i] == (model.Addr{}) && err == nil {
			c.addrs[i], err = parseAddr(addrKind, string(dictionary.Index(int32(i)).ByteArray()))
		}
	}
	return err
}
