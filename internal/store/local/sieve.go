package local

import (
	"slices"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// sieve appends to rows those of a group that a scan may select. It tries the
// cheapest tests first, and reads only the columns that they need.
func sieve(l *layout, q *store.Scan, g *group, rows []int32) []int32 {
	first, _, known := g.bounds(startColumn)
	_, last, _ := g.bounds(endColumn)
	if known && !mayOverlap(q, model.Span{Start: model.Time(first.Int64()), End: model.Time(last.Int64())}) {
		return rows
	}
	if hasFlow := l.specs[srcColumn].name == "src"; hasFlow && !q.Filter.Possible(g.couldMatch) {
		return rows
	}
	if l == flowTable.layout && q.Place.Node.Known() {
		rows = g.crossing(q, rows)
	} else {
		for row := range int32(g.rows) {
			rows = append(rows, row)
		}
	}
	if len(rows) > 0 && l == flowTable.layout && q.Filter != nil {
		rows = g.matching(q.Filter, rows)
	}
	if len(rows) == 0 || !g.load(startColumn, endColumn) {
		return rows[:0]
	}
	return slices.DeleteFunc(rows, func(row int32) bool { return !q.Overlaps(g.span(int(row))) })
}

// mayOverlap reports whether a scan can select any record within cover,
// including an instant at its very end.
func mayOverlap(q *store.Scan, cover model.Span) bool {
	return cover.Start < q.Span.End && cover.End >= q.Span.Start
}

// couldMatch reports whether a term can hold for some row.
func (g *group) couldMatch(term *filter.Expr) bool {
	switch term.Op {
	case filter.Net:
		return term.Side != filter.Dst && g.hasAddress(srcColumn, term) || term.Side != filter.Src && g.hasAddress(dstColumn, term)
	case filter.Port:
		low, high := int64(term.Ports.Low), int64(term.Ports.High)
		return term.Side != filter.Dst && g.hasNumber(sportColumn, low, high) ||
			term.Side != filter.Src && g.hasNumber(dportColumn, low, high)
	case filter.Proto:
		return g.hasNumber(protoColumn, int64(term.Proto), int64(term.Proto))
	}
	return true
}

func (g *group) hasNumber(column int, from, to int64) bool {
	low, high, ok := g.bounds(column)
	return !ok || low.Int64() <= to && from <= high.Int64()
}

func (g *group) hasAddress(column int, term *filter.Expr) bool {
	if low, high, ok := g.bounds(column); ok && term.Net.IsSingleIP() {
		text := string(appendAddr(nil, addrKind, model.AddrOf(term.Net.Addr())))
		if text < string(low.ByteArray()) || text > string(high.ByteArray()) {
			return false
		}
	}
	return g.load(column) &&
		slices.ContainsFunc(g.columns[column].addrs, func(a model.Addr) bool { return term.Net.Contains(a.IP()) })
}

// crossing appends the flow rows whose path leaves by the scan's place.
func (g *group) crossing(q *store.Scan, rows []int32) []int32 {
	if !g.load(pathColumn) {
		return rows
	}
	c := &g.columns[pathColumn]
	crosses := make([]bool, len(c.paths))
	for i, path := range c.paths {
		crosses[i] = q.Crosses(path)
	}
	for row, i := range c.ints {
		if crosses[i] {
			rows = append(rows, int32(row))
		}
	}
	return rows
}

// matching keeps the flow rows that pass the filter. Rows are sorted by flow,
// so it is asked once for each run of them.
func (g *group) matching(e *filter.Expr, rows []int32) []int32 {
	if !g.load(srcColumn, dstColumn, protoColumn, dportColumn, sportColumn, flowKindColumn, pathColumn) {
		return rows[:0]
	}
	var (
		flow, lastFlow model.Flow
		path, lastPath *model.Path
		matches        bool
	)
	return slices.DeleteFunc(rows, func(row int32) bool {
		c := cursor{frame: g.frame, row: int(row), at: srcColumn}
		c.flow(&flow)
		c.path("path", &path)
		if path != lastPath || flow != lastFlow {
			lastFlow, lastPath, matches = flow, path, e.Match(&flow, path.Steps)
		}
		return !matches
	})
}
