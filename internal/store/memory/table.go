package memory

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sort"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// steps are the widths that old rows are merged to, each tried in turn.
var steps = []time.Duration{time.Second, 10 * time.Second, time.Minute}

// table holds one kind of record. A record never changes once it is in rows,
// and shrinking makes a new slice, so a scan needs the lock only to start.
type table[T any] struct {
	kind[T]
	rows         []*T
	bytes, limit int
	span         model.Span

	level int // the first of steps that is still worth trying
	// Rows before coarseUntil may be as wide as coarseStep.
	coarseUntil model.Time
	coarseStep  time.Duration
	keptFrom    model.Time // rows that end at or before it may be forgotten
}

func (t *table[T]) add(records []T, spare func() []model.Span) {
	for i := range records {
		t.keep(t.clone(&records[i]))
		if t.bytes > t.limit {
			t.shrink(spare())
		}
	}
}

func (t *table[T]) keep(row *T) {
	t.rows = append(t.rows, row)
	t.bytes += t.size(row)
	t.span = t.span.Union(t.when(row))
}

func (t *table[T]) replace(rows []*T) {
	t.rows, t.bytes, t.span = make([]*T, 0, len(rows)), 0, model.Span{}
	for _, row := range rows {
		t.keep(row)
	}
}

// shrink frees a quarter of the limit, so that its cost is spread over many rows.
func (t *table[T]) shrink(spare []model.Span) {
	goal := t.limit / 4 * 3
	for t.merge != nil {
		t.coarsen(steps[t.level], spare)
		if t.bytes <= goal || t.level == len(steps)-1 {
			break
		}
		t.level++
	}
	rows := slices.Clone(t.rows)
	slices.SortStableFunc(rows, func(a, b *T) int { return cmp.Compare(t.when(a).End, t.when(b).End) })
	for _, sparing := range [][]model.Span{spare, nil} {
		rows = slices.DeleteFunc(rows, func(row *T) bool {
			if t.bytes <= goal || touches(sparing, t.when(row)) {
				return false
			}
			t.bytes -= t.size(row)
			t.keptFrom = max(t.keptFrom, t.when(row).End, 1)
			return true
		})
	}
	t.replace(rows)
}

// coarsen merges all but the newest quarter of the rows into slots of one step.
func (t *table[T]) coarsen(step time.Duration, spare []model.Span) {
	type slot struct {
		identity any
		start    model.Time
	}
	type target struct {
		at     int
		cloned bool
	}
	var rows []*T
	targets := map[slot]target{}
	for i, row := range t.rows {
		span := t.when(row)
		if i >= len(t.rows)/4*3 || touches(spare, span) {
			rows = append(rows, row)
			continue
		}
		key := slot{t.identity(row), span.Start.Floor(step)}
		into, ok := targets[key]
		if !ok {
			targets[key] = target{at: len(rows)}
			rows = append(rows, row)
			continue
		}
		if !into.cloned { // a scan may be reading the original
			rows[into.at], targets[key] = t.clone(rows[into.at]), target{into.at, true}
		}
		t.merge(rows[into.at], row)
		t.coarseUntil, t.coarseStep = max(t.coarseUntil, span.End), step
	}
	t.replace(rows)
}

func touches(sorted []model.Span, span model.Span) bool {
	i := sort.Search(len(sorted), func(i int) bool { return sorted[i].End >= span.Start })
	return i < len(sorted) && sorted[i].Start <= span.End
}

func (t *table[T]) scan(ctx context.Context, mu *sync.RWMutex, q *store.Scan, selected func(*T) bool, visit func(*T) error) error {
	mu.RLock()
	rows, warnings := t.rows, t.losses(q.Span.Start, q.Step)
	mu.RUnlock()
	for _, text := range warnings {
		q.Unreadable(text)
	}
	for i, row := range rows {
		if i%1024 == 0 && ctx.Err() != nil {
			break
		}
		if selected(row) {
			if err := visit(row); err != nil {
				return err
			}
		}
	}
	return ctx.Err()
}

// losses says what detail is gone from a given time on, for a reader who
// wants rows no wider than step.
func (t *table[T]) losses(from model.Time, step time.Duration) []string {
	var texts []string
	if from < t.coarseUntil && step < t.coarseStep {
		texts = append(texts, fmt.Sprintf("Memory ran short, so %s from before %s were merged into steps of up to %s.",
			t.name, model.FormatTime(t.coarseUntil), model.FormatDuration(t.coarseStep)))
	}
	if t.keptFrom != 0 && from <= t.keptFrom {
		texts = append(texts, forgot(t.name, t.keptFrom))
	}
	return texts
}

func (t *table[T]) describe(info *store.Info) {
	info.Span = info.Span.Union(t.span)
	info.Bytes += uint64(t.bytes)
	info.Warnings = append(info.Warnings, t.losses(store.Always.Start, 0)...)
}

func each[T any](ctx context.Context, records []T, visit func(*T) error) error {
	for i := range records {
		if err := ctx.Err(); err != nil {
			return err
		}
		if err := visit(&records[i]); err != nil {
			return err
		}
	}
	return ctx.Err()
}
