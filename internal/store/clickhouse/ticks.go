package clickhouse

import (
	"cmp"
	"context"
	"slices"
	"strings"
	"sync"

	"github.com/hopsight/hopsight/internal/model"
)

// Tick is what one run of a collector made final at one tick of its clock.
type Tick struct {
	Writer uint64
	model.Batch
	batch uint64
}

// Ticks reads back what the collectors wrote over a span of their clocks, in
// order of time and then of writer, with each one's rows in the order written.
// It leaves out the journeys, which no analysis needs.
//
// A batch lies on one shard, so each shard's rows are decoded on a core of their own.
func (s *Store) Ticks(ctx context.Context, ticks model.Span) (all []*Tick, err error) {
	ctx, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	var mu sync.Mutex
	err = onEach(ctx, s.shards, func(ctx context.Context, sh *shard) error {
		r := reread{shard: sh, where: ticked(ticks) + " AND writer != 0", byStamp: map[stamp]*Tick{}}
		gather(ctx, &r, flows, func(t *Tick) *[]model.FlowRow { return &t.Flows })
		gather(ctx, &r, ports, func(t *Tick) *[]model.PortRow { return &t.Ports })
		gather(ctx, &r, events, func(t *Tick) *[]model.Event { return &t.Events })
		gather(ctx, &r, coverage, func(t *Tick) *[]model.Coverage { return &t.Coverage })
		mu.Lock()
		defer mu.Unlock()
		for _, t := range r.byStamp {
			all = append(all, t)
		}
		return r.err
	})
	order := func(a, b *Tick) int {
		return cmp.Or(cmp.Compare(a.Now, b.Now), cmp.Compare(a.Writer, b.Writer), cmp.Compare(a.batch, b.batch))
	}
	slices.SortFunc(all, order)
	return slices.CompactFunc(all, func(a, b *Tick) bool { return order(a, b) == 0 }), err
}

// reread is the reading of one shard's ticks.
type reread struct {
	shard   *shard
	where   string
	byStamp map[stamp]*Tick
	err     error
}

// run is rows that were written one after another, from the one with its stamp.
type run[T any] struct {
	stamp
	rows []T
}

func (r *run[T]) next() stamp { return stamp{r.writer, r.batch, r.seq + uint64(len(r.rows)), r.tick} }

// gather adds one table's rows to their ticks. Rows are large, and mostly come
// in the order written, so it is runs of them that are sorted.
func gather[T any](ctx context.Context, r *reread, t *table[T], into func(*Tick) *[]T) {
	if r.err != nil {
		return
	}
	var runs []run[T]
	b := newBlock(t.fields)
	sql := "SELECT " + strings.Join(b.names(), ", ") + " FROM {db}." + t.name + " WHERE " + r.where
	r.err = r.shard.query(ctx, request{sql: sql}, b, func() error {
		rows := make([]T, b.rows)
		for i := range rows {
			var s stamp
			s.fields(b.startRow())
			t.record(b, &rows[i])
			if last := len(runs) - 1; i > 0 && runs[last].next() == s {
				runs[last].rows = rows[i-len(runs[last].rows) : i+1]
			} else {
				runs = append(runs, run[T]{s, rows[i : i+1]})
			}
		}
		return nil
	})
	slices.SortFunc(runs, func(a, b run[T]) int {
		return cmp.Or(cmp.Compare(a.writer, b.writer), cmp.Compare(a.batch, b.batch), cmp.Compare(a.seq, b.seq))
	})
	var reached stamp
	for _, run := range runs {
		rows, next := run.rows, run.next()
		if run.writer == reached.writer && run.batch == reached.batch && run.seq < reached.seq { // stored twice
			if next.seq <= reached.seq {
				continue
			}
			rows = rows[reached.seq-run.seq:]
		}
		reached = next
		id := stamp{writer: run.writer, batch: run.batch, tick: run.tick}
		if r.byStamp[id] == nil {
			r.byStamp[id] = &Tick{id.writer, model.Batch{Now: id.tick}, id.batch}
		}
		if to := into(r.byStamp[id]); *to == nil {
			*to = slices.Clip(rows)
		} else {
			*to = append(*to, rows...)
		}
	}
}
