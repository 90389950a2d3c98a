package local

import "slices"

// rowRef is one row of one of several frames.
type rowRef struct{ frame, row int32 }

// gathering is rows of some frames, in the order in which another is to have them.
type gathering struct {
	frames []*frame
	rows   []rowRef
	// sources is the column in hand, of each frame.
	sources []column
}

func (g *gathering) add(f *frame, row int) {
	i := slices.Index(g.frames, f) // there are few
	if i < 0 {
		i, g.frames = len(g.frames), append(g.frames, f)
	}
	g.rows = append(g.rows, rowRef{int32(i), int32(row)})
}

// appendTo copies the rows, and forgets them. It goes a column at a time, which
// keeps what it reads in the cache.
func (g *gathering) appendTo(to *frame, specs []spec) {
	if len(g.rows) == 0 {
		return
	}
	for i := range specs {
		g.sources = g.sources[:0]
		for _, f := range g.frames {
			g.sources = append(g.sources, f.columns[i])
		}
		switch dst := &to.columns[i]; specs[i].kind {
		case addrKind, nodeKind:
			for _, r := range g.rows {
				from := &g.sources[r.frame]
				addEntry(dst, &dst.addrs, entry(from, from.addrs, int(r.row)))
			}
		case pathKind:
			for _, r := range g.rows {
				from := &g.sources[r.frame]
				addEntry(dst, &dst.paths, entry(from, from.paths, int(r.row)))
			}
		case textKind:
			for _, r := range g.rows {
				from := &g.sources[r.frame]
				addEntry(dst, &dst.texts, entry(from, from.texts, int(r.row)))
			}
		case listKind:
			gatherLists(dst, g.sources, g.rows)
		default:
			gatherInts(extend(&dst.ints, len(g.rows)), g.sources, g.rows)
		}
	}
	to.rows += len(g.rows)
	g.frames, g.rows = g.frames[:0], g.rows[:0]
}

// extend adds n elements to a slice, and returns them. Their values are left over.
func extend[E any](s *[]E, n int) []E {
	*s = slices.Grow(*s, n)[:len(*s)+n]
	return (*s)[len(*s)-n:]
}

func gatherInts(to []int64, sources []column, rows []rowRef) {
	for i, r := range rows {
		to[i] = sources[r.frame].int(int(r.row))
	}
}

func gatherLists(dst *column, sources []column, rows []rowRef) {
	// Most lists are short, and moving a fixed size takes no call.
	type short [32]byte
	data, ends := dst.data, extend(&dst.ends, len(rows))
	for i, r := range rows {
		list := sources[r.frame].list(int(r.row))
		if room := data[len(data):cap(data)]; len(list) <= len(short{}) && min(cap(list), len(room)) >= len(short{}) {
			piece := short(list[:len(short{})])
			*(*short)(room), data = piece, data[:len(data)+len(list)]
		} else {
			data = append(data, list...)
		}
		ends[i] = uint32(len(data))
	}
	dst.data = data
}
