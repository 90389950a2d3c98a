package local

import (
	"bufio"
	"bytes"
	"encoding/binary"
	"hash/crc32"
	"io"
	"slices"
	"sync"

	"github.com/parquet-go/parquet-go"
	"github.com/parquet-go/parquet-go/compress/zstd"
	"github.com/parquet-go/parquet-go/encoding/thrift"
	"github.com/parquet-go/parquet-go/format"
)

const parquetMagic = "PAR1"

var compression = &zstd.Codec{Level: zstd.SpeedFastest, Concurrency: 1}

// orderedGroup keeps the columns in our order; a parquet.Group sorts them by name.
type orderedGroup struct {
	parquet.Group
	fields []parquet.Field
}

func (g orderedGroup) Fields() []parquet.Field { return g.fields }

func (l *layout) schema() *parquet.Schema {
	root := orderedGroup{Group: parquet.Group{}}
	for _, s := range l.specs {
		var node parquet.Node
		switch s.kind {
		case intKind:
			node = parquet.Int(64)
		case timeKind:
			node = parquet.Timestamp(parquet.Nanosecond)
		case floatKind:
			node = parquet.Leaf(parquet.DoubleType)
		case listKind:
			node = parquet.List(parquet.Int(64))
		default:
			node = parquet.String()
		}
		root.Group[s.name] = node
		root.fields = append(root.fields, parquet.Group{s.name: node}.Fields()...)
	}
	return parquet.NewSchema(l.name, root)
}

// emptyFile has the library describe the table, as a file with no rows.
func (l *layout) emptyFile() (*parquet.File, error) {
	var file bytes.Buffer
	if err := parquet.NewWriter(&file, l.schema()).Close(); err != nil {
		return nil, err
	}
	return parquet.OpenFile(bytes.NewReader(file.Bytes()), int64(file.Len()))
}

// parquetFile writes frames as the row groups of a Parquet file. The library's
// own writer boxes every number and list item, which costs several times what
// encoding them does, so this one hands whole columns to the library's encoders.
type parquetFile struct {
	layout *layout
	footer format.FileMetaData
	leaves [][]string
	out    *bufio.Writer
	size   int64
	// err is the first failure.
	err error

	chunk    *format.ColumnMetaData
	protocol thrift.CompactProtocol
	header   bytes.Buffer
	packed   []byte
	columnBuffers
}

// parquetFiles keeps the buffers from one file to the next.
var parquetFiles = sync.Pool{New: func() any { return &parquetFile{out: bufio.NewWriterSize(nil, 256<<10)} }}

func newParquetFile(l *layout, out io.Writer) (*parquetFile, error) {
	empty, err := l.empty()
	if err != nil {
		return nil, err
	}
	p := parquetFiles.Get().(*parquetFile)
	p.layout, p.footer, p.leaves, p.size, p.err = l, *empty.Metadata(), empty.Schema().Columns(), 0, nil
	p.footer.RowGroups = nil
	p.out.Reset(out)
	p.write([]byte(parquetMagic))
	return p, nil
}

func (p *parquetFile) free() { parquetFiles.Put(p) }

// must notes a failure. What is written after one is never used.
func (p *parquetFile) must(data []byte, err error) []byte {
	if p.err == nil {
		p.err = err
	}
	return data
}

func (p *parquetFile) write(data []byte) {
	n, err := p.out.Write(data)
	p.size += int64(n)
	p.must(nil, err)
}

// writeGroup writes a frame that has rows, and a value for each in every column.
func (p *parquetFile) writeGroup(f *frame) error {
	group := format.RowGroup{NumRows: int64(f.rows), FileOffset: p.size, Ordinal: int16(len(p.footer.RowGroups))}
	group.Columns = make([]format.ColumnChunk, len(f.columns))
	for i := range f.columns {
		p.chunk = &group.Columns[i].MetaData
		p.chunk.PathInSchema, p.chunk.Codec = p.leaves[i], compression.CompressionCodec()
		p.writeColumn(&f.columns[i], p.layout.specs[i].kind)
		group.TotalByteSize += p.chunk.TotalUncompressedSize
	}
	group.TotalCompressedSize = p.size - group.FileOffset
	p.footer.RowGroups, p.footer.NumRows = append(p.footer.RowGroups, group), p.footer.NumRows+group.NumRows
	return p.err
}

func (p *parquetFile) uses(e format.Encoding) {
	if !slices.Contains(p.chunk.Encoding, e) {
		p.chunk.Encoding = append(p.chunk.Encoding, e)
	}
}

func (p *parquetFile) writeDictionaryPage(entries int, values []byte) {
	p.chunk.DictionaryPageOffset = p.size
	p.uses(format.Plain)
	h := format.DictionaryPageHeader{NumValues: int32(entries), Encoding: format.Plain}
	p.writePage(&format.PageHeader{Type: format.DictionaryPage, DictionaryPageHeader: thrift.New(h)}, nil, values)
}

func (p *parquetFile) writeDataPage(h format.DataPageHeaderV2, levels, values []byte) {
	if p.chunk.DataPageOffset == 0 {
		p.chunk.DataPageOffset = p.size
	}
	p.chunk.NumValues += int64(h.NumValues)
	p.chunk.Statistics.NullCount += int64(h.NumNulls)
	p.uses(h.Encoding)
	h.IsCompressed, h.Statistics.NullCount = thrift.New(true), int64(h.NumNulls)
	p.writePage(&format.PageHeader{Type: format.DataPageV2, DataPageHeaderV2: thrift.New(h)}, levels, values)
}

func (p *parquetFile) writePage(h *format.PageHeader, levels, values []byte) {
	p.packed = p.must(compression.Encode(p.packed, values))
	h.UncompressedPageSize, h.CompressedPageSize = int32(len(levels)+len(values)), int32(len(levels)+len(p.packed))
	h.CRC = int32(crc32.Update(crc32.ChecksumIEEE(levels), crc32.IEEETable, p.packed))
	p.header.Reset()
	p.must(nil, thrift.NewEncoder(p.protocol.NewWriter(&p.header)).Encode(h))
	p.chunk.TotalUncompressedSize += int64(p.header.Len()) + int64(h.UncompressedPageSize)
	p.chunk.TotalCompressedSize += int64(p.header.Len()) + int64(h.CompressedPageSize)
	p.write(p.header.Bytes())
	p.write(levels)
	p.write(p.packed)
}

// close writes the footer.
func (p *parquetFile) close(metadata ...format.KeyValue) error {
	p.footer.KeyValueMetadata = metadata
	footer := p.must(thrift.Marshal(&p.protocol, &p.footer))
	p.write(append(binary.LittleEndian.AppendUint32(footer, uint32(len(footer))), parquetMagic...))
	p.must(nil, p.out.Flush())
	return p.err
}
