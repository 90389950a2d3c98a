package clickhouse

import (
	"encoding/binary"
	"fmt"
	"math"
	"slices"
	"unsafe"

	"github.com/hopsight/hopsight/internal/model"
)

// roll is the SQL that adds a column up over rows, with %s for its name.
type roll string

const (
	// key tells series apart, so it is grouped by.
	key   roll = "%s"
	same  roll = "any(%s)"
	sum   roll = "sum(%s)"
	least roll = "min(%s)"
	most  roll = "max(%s)"
	bits  roll = "groupBitOr(%s)"
)

type integer interface {
	~uint8 | ~uint16 | ~uint32 | ~uint64 | ~int64
}

func number[T integer](b *block, name string, r roll, v *T) {
	size := int(unsafe.Sizeof(*v))
	switch b.mode {
	case writing:
		c := b.take()
		c.data = le.AppendUint64(c.data, uint64(*v))[:len(c.data)+size]
	case reading:
		c := b.take()
		switch data := c.data[c.at:]; size {
		case 1:
			*v = T(data[0])
		case 2:
			*v = T(le.Uint16(data))
		case 4:
			*v = T(le.Uint32(data))
		default:
			*v = T(le.Uint64(data))
		}
		c.at += size
	case defining:
		kind := fmt.Sprint("UInt", 8*size)
		if ^T(0) < 0 {
			kind = kind[1:]
		}
		b.define(name, kind, size, r)
	}
}

// count stores 32 bits as 64, in which the server's sums cannot wrap.
func count(b *block, name string, r roll, v *uint32) {
	wide := uint64(*v)
	if number(b, name, r, &wide); b.mode == reading {
		*v = uint32(min(wide, math.MaxUint32))
	}
}

func flag(b *block, name string, v *bool) {
	var n uint8
	if *v {
		n = 1
	}
	if number(b, name, key, &n); b.mode == reading {
		*v = n != 0
	}
}

func float(b *block, name string, v *float64) {
	if b.mode == defining {
		b.define(name, "Float64", 8, key)
		return
	}
	n := math.Float64bits(*v)
	if number(b, name, key, &n); b.mode == reading {
		*v = math.Float64frombits(n)
	}
}

func text[T ~string](b *block, name string, v *T) {
	switch b.mode {
	case writing:
		c := b.take()
		c.data = appendText(c.data, string(*v))
	case reading:
		c := b.take()
		value, size := cutText(c.data[c.at:])
		if c.at += size; string(value) != string(*v) {
			*v = T(value)
		}
	case defining:
		b.define(name, "String", 0, key)
	}
}

// addr stores the 16 bytes that IPv6NumToString reads.
func addr(b *block, name string, r roll, v *model.Addr) {
	switch b.mode {
	case writing:
		c := b.take()
		c.data = binary.BigEndian.AppendUint64(binary.BigEndian.AppendUint64(c.data, v.Hi), v.Lo)
	case reading:
		c := b.take()
		*v, c.at = model.Addr6(c.data[c.at:]), c.at+16
	case defining:
		b.define(name, "FixedString(16)", 16, r)
	}
}

func node(b *block, name string, r roll, v *model.Node) { addr(b, name, r, (*model.Addr)(v)) }

// list stores a slice as one array for each field. Reading reuses its memory, if it has any.
func list[E any](b *block, v *[]E, fields func(*block, *E)) {
	if b.mode == defining {
		first := len(b.columns)
		b.inList = true
		fields(b, new(E))
		b.inList, b.columns[first].group = false, len(b.columns)-first
		return
	}
	first, c := b.next, b.columns[b.next]
	if b.mode == reading {
		if n := c.nextLength(); n <= cap(*v) {
			*v = (*v)[:n]
		} else {
			*v = carve[E](c, n)
		}
	}
	for i := range *v {
		b.next = first
		fields(b, &(*v)[i])
	}
	if b.next = first + c.group; b.mode == writing {
		c.values += uint64(len(*v))
		for _, each := range b.columns[first:b.next] {
			each.ends = le.AppendUint64(each.ends, c.values)
		}
	}
}

// carve cuts a list from memory that many share, which spares an allocation for each row.
func carve[E any](c *column, n int) []E {
	const together = 1024
	spare, _ := c.spare.(*[]E)
	if spare == nil {
		spare = new([]E)
		c.spare = spare
	}
	if len(*spare) < n {
		*spare = make([]E, max(n, min(together, n*len(c.ends)/8)))
	}
	list := (*spare)[:n:n]
	*spare = (*spare)[n:]
	return list
}

// skipList passes over a list of values that have a fixed size.
func (b *block) skipList() {
	first := b.columns[b.next]
	n := first.nextLength()
	for range first.group {
		c := b.take()
		c.at += n * c.size
	}
}

func (c *column) nextLength() int {
	before := c.values
	c.values, c.endsAt = le.Uint64(c.ends[c.endsAt:]), c.endsAt+8
	return int(c.values - before)
}

// pathColumns names the columns of one path.
type pathColumns struct{ id, partial, nodes, in, out string }

var (
	thePath    = pathColumns{"path_id", "path_partial", "path_nodes", "path_in", "path_out"}
	pathBefore = pathColumns{"before_id", "before_partial", "before_nodes", "before_in", "before_out"}
)

// maxSharedPaths bounds the paths that the rows of one answer share.
const maxSharedPaths = 1 << 16

// path stores no path as the id 0.
func path(b *block, names *pathColumns, v **model.Path) {
	var p model.Path
	if b.mode == writing && *v != nil {
		p = **v
	}
	number(b, names.id, key, &p.ID)
	flag(b, names.partial, &p.Partial)
	if b.mode == reading {
		if *v = b.paths[p.ID]; *v != nil || p.ID == 0 {
			b.skipList()
			return
		}
	}
	list(b, &p.Steps, func(b *block, s *model.Step) {
		node(b, names.nodes, same, &s.Node)
		number(b, names.in, same, &s.In)
		number(b, names.out, same, &s.Out)
	})
	if b.mode == reading {
		if b.paths == nil || len(b.paths) >= maxSharedPaths {
			b.paths = map[uint64]*model.Path{}
		}
		*v = model.NewPath(slices.Clone(p.Steps), p.Partial)
		b.paths[p.ID] = *v
	}
}
