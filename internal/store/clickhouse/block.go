package clickhouse

import (
	"bufio"
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

var le = binary.LittleEndian

// block is rows in ClickHouse's Native format. A block is stored whole or not
// at all, whereas a stream of rows that is cut off may be stored in part.
//
// One function for each table lists its fields. Run on a block, it defines the
// columns, writes a row or reads one, according to the block's mode.
type block struct {
	mode    mode
	columns []*column
	rows    int
	// next is the column in hand.
	next   int
	inList bool
	paths  map[uint64]*model.Path
}

type mode uint8

const (
	defining mode = iota
	writing
	reading
)

type column struct {
	name, kind string
	roll       roll
	// size is that of a value, or 0 for a string.
	size  int
	array bool
	// group is how many columns make up the list that begins with this one.
	group int
	data  []byte
	// ends has, for each row of an array, the number of values up to its end.
	ends []byte
	// The places reached in data and in ends, and the values passed.
	at, endsAt int
	values     uint64
	// spare is the memory that lists are carved from.
	spare any
}

func newBlock[T any](fields func(*block, *T)) *block {
	b := &block{}
	fields(b, new(T))
	b.mode = writing
	return b
}

func (b *block) startRow() *block {
	b.next = 0
	return b
}

func (b *block) define(name, kind string, size int, r roll) {
	if b.inList {
		kind = "Array(" + kind + ")"
	}
	b.columns = append(b.columns, &column{name: name, kind: kind, size: size, roll: r, array: b.inList})
}

func (b *block) take() *column {
	b.next++
	return b.columns[b.next-1]
}

func (b *block) size() (bytes int) {
	for _, c := range b.columns {
		bytes += len(c.data) + len(c.ends)
	}
	return bytes
}

func (b *block) names() []string {
	var names []string
	for _, c := range b.columns {
		names = append(names, c.name)
	}
	return names
}

func appendText(to []byte, text string) []byte {
	return append(binary.AppendUvarint(to, uint64(len(text))), text...)
}

// drain returns the rows that were written, and empties the block.
func (b *block) drain() []byte {
	const headerBytes = 64
	out := make([]byte, 0, b.size()+headerBytes*len(b.columns))
	out = binary.AppendUvarint(binary.AppendUvarint(out, uint64(len(b.columns))), uint64(b.rows))
	for _, c := range b.columns {
		out = append(append(appendText(appendText(out, c.name), c.kind), c.ends...), c.data...)
		c.data, c.ends, c.values = c.data[:0], c.ends[:0], 0
	}
	b.rows = 0
	return out
}

// maxColumnBytes is far more than a server puts in one block.
const maxColumnBytes = 1 << 30

var errAnswer = errors.New("unexpected answer")

// readFrom reads the next block of an answer, if there is one.
func (b *block) readFrom(in *bufio.Reader) (more bool, err error) {
	head, err := in.Peek(1)
	if errors.Is(err, io.EOF) {
		return false, nil
	} else if err != nil {
		return false, err
	}
	if int(head[0]) != len(b.columns) {
		return false, fmt.Errorf("%w: %s", errAnswer, serverText(in))
	}
	_, _ = in.ReadByte() // it was peeked
	rows, err := binary.ReadUvarint(in)
	if err == nil && rows > maxColumnBytes {
		err = fmt.Errorf("%w: a block of %d rows", errAnswer, rows)
	}
	b.mode, b.rows = reading, int(rows)
	for i := 0; i < len(b.columns) && err == nil; i++ {
		err = b.columns[i].readFrom(in, rows)
	}
	for i, c := range b.columns {
		for _, other := range b.columns[i : i+c.group] {
			if err == nil && !slices.Equal(c.ends, other.ends) {
				err = fmt.Errorf("%w: %s and %s differ in length", errAnswer, c.name, other.name)
			}
		}
	}
	return err == nil, err
}

func (c *column) readFrom(in *bufio.Reader, values uint64) (err error) {
	c.at, c.endsAt, c.values, c.ends = 0, 0, 0, c.ends[:0]
	for range 2 { // its name, and then its type
		if c.data, err = readText(in, c.data[:0]); err != nil {
			return err
		}
	}
	if kind, _ := cutText(c.data); string(kind) != c.kind {
		return fmt.Errorf("%w: %s is %.40q, not %s", errAnswer, c.name, kind, c.kind)
	}
	if c.array {
		if c.ends, err = readBytes(in, c.ends, 8*values); err != nil {
			return err
		}
		values = 0
		for end := range slices.Chunk(c.ends, 8) {
			if le.Uint64(end) < values || le.Uint64(end) > maxColumnBytes {
				return fmt.Errorf("%w: the lengths in %s", errAnswer, c.name)
			}
			values = le.Uint64(end)
		}
	}
	c.data, err = readBytes(in, c.data[:0], values*uint64(c.size))
	for ; c.size == 0 && values > 0 && err == nil; values-- {
		c.data, err = readText(in, c.data)
	}
	return err
}

func readText(in *bufio.Reader, to []byte) ([]byte, error) {
	n, err := binary.ReadUvarint(in)
	if err != nil {
		return to, err
	}
	return readBytes(in, binary.AppendUvarint(to, n), n)
}

// readBytes grows to only as the bytes come, so a wrong length costs no memory.
func readBytes(in io.Reader, to []byte, n uint64) ([]byte, error) {
	if n > maxColumnBytes || n+uint64(len(to)) > maxColumnBytes {
		return to, fmt.Errorf("%w: a column of %d bytes", errAnswer, n)
	}
	for n > 0 {
		part := int(min(n, 1<<20))
		to = slices.Grow(to, part)[:len(to)+part]
		if _, err := io.ReadFull(in, to[len(to)-part:]); err != nil {
			return to, err
		}
		n -= uint64(part)
	}
	return to, nil
}

func cutText(b []byte) (text []byte, size int) {
	n, at := binary.Uvarint(b)
	return b[at : at+int(n)], at + int(n)
}
