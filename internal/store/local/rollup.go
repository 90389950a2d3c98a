package local

import (
	"math"
	"slices"
	"sort"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Rows stay as fine as they came for this long before and after an incident,
// and for this long into each end of one. The middle of an incident that lasts
// for days is rolled up like any other time.
const (
	aroundIncident = time.Minute
	intoIncident   = 5 * time.Minute
)

// rowSum adds up the rows of one series.
type rowSum interface {
	start(f *frame, row int)
	// add reports false, and changes nothing, if the row cannot be added.
	add(f *frame, row int) bool
	appendTo(f *frame)
}

type sum[T any] struct {
	table       *table[T]
	plus        func(to, from *T) bool
	cursor      cursor
	total, next T
}

func (s *sum[T]) start(f *frame, row int) { s.table.get(&s.cursor, f, row, &s.total) }
func (s *sum[T]) appendTo(f *frame)       { s.table.put(&s.cursor, f, &s.total) }

func (s *sum[T]) add(f *frame, row int) bool {
	s.table.get(&s.cursor, f, row, &s.next)
	return s.plus(&s.total, &s.next)
}

func addFlowRow(to, from *model.FlowRow) bool {
	// A tally is exact only if it covers the same packets as the row.
	sameTallies := slices.EqualFunc(to.Tallies, from.Tallies, func(a, b model.Tally) bool { return a.Limit == b.Limit }) &&
		(len(to.Tallies) == 0 || (to.Delay.Count == 0) == (from.Delay.Count == 0))
	if !sameTallies || len(to.Hops) != len(from.Hops) || to.Delay.Count+from.Delay.Count > math.MaxUint32 {
		return false
	}
	to.Span = join(to.Span, from.Span)
	to.Packets += from.Packets
	to.Bytes += from.Bytes
	to.Lost += from.Lost
	to.LostBytes += from.LostBytes
	to.Delay.Merge(&from.Delay)
	for i := range to.Tallies {
		to.Tallies[i].Late += from.Tallies[i].Late
	}
	for i := range to.Hops {
		to.Hops[i].Merge(&from.Hops[i])
	}
	return true
}

func addPortRow(to, from *model.PortRow) bool {
	if to.Delays > math.MaxUint32-from.Delays {
		return false
	}
	to.Span = join(to.Span, from.Span)
	to.Packets += from.Packets
	to.Bytes += from.Bytes
	to.Drops += from.Drops
	to.Merge(&from.HopStats)
	return true
}

func addCoverage(to, from *model.Coverage) bool {
	// A silence between two rows must still show afterwards.
	if from.Start > to.End || (to.Received == 0) != (from.Received == 0) {
		return false
	}
	to.Span = join(to.Span, from.Span)
	to.Received += from.Received
	to.Lost += from.Lost
	to.Rejected += from.Rejected
	return true
}

func join(a, b model.Span) model.Span {
	return model.Span{Start: min(a.Start, b.Start), End: max(a.End, b.End)}
}

// fineSpans is the times that are never rolled up: sorted, and apart.
type fineSpans []model.Span

func spansAround(incidents []model.Span) fineSpans {
	var all []model.Span
	for _, in := range incidents {
		all = append(all,
			model.Span{Start: in.Start.Add(-aroundIncident), End: min(in.End, in.Start.Add(intoIncident))},
			model.Span{Start: max(in.Start, in.End.Add(-intoIncident)), End: in.End.Add(aroundIncident)})
	}
	sort.Slice(all, func(i, j int) bool { return all[i].Start < all[j].Start })
	var spans fineSpans
	for _, s := range all {
		if last := len(spans) - 1; last >= 0 && s.Start <= spans[last].End {
			spans[last] = join(spans[last], s)
		} else {
			spans = append(spans, s)
		}
	}
	return spans
}

func (spans fineSpans) touch(s model.Span) bool {
	i := sort.Search(len(spans), func(i int) bool { return spans[i].End > s.Start })
	return i < len(spans) && spans[i].Start < s.End
}

// roller passes sorted rows to a segment, adding up those of one series that
// start in the same slot. With no step it passes them as they are.
type roller struct {
	out  *segmentWriter
	step time.Duration
	fine fineSpans

	sum  rowSum
	slot rowKey
	open bool
}

func newRoller(out *segmentWriter, step time.Duration, fine fineSpans) *roller {
	r := &roller{out: out, step: step, fine: fine}
	if step > 0 && out.layout.newSum != nil {
		r.sum = out.layout.newSum()
	}
	return r
}

func (r *roller) add(key rowKey, f *frame, row int) error {
	if r.sum == nil || r.fine.touch(f.span(row)) {
		if err := r.finish(); err != nil {
			return err
		}
		return r.out.add(f, row)
	}
	key.start = key.start.Floor(r.step)
	if r.open && key == r.slot && r.sum.add(f, row) {
		return nil
	}
	err := r.finish()
	r.sum.start(f, row)
	r.slot, r.open = key, true
	return err
}

func (r *roller) finish() error {
	if !r.open {
		return nil
	}
	r.open = false
	r.out.gather()
	r.sum.appendTo(r.out.frame)
	return r.out.spill()
}
