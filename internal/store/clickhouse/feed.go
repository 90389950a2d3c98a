package clickhouse

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// Receipt says that a batch is stored, and that its writer will send nothing
// from before the end of its clock.
type Receipt struct {
	// Writer is one run of the collector called Name, which began at Began.
	Writer, Batch uint64
	Name          string
	Began         model.Time
	// Clock is the ticks that it covers, and Rows the span of its records.
	Clock, Rows model.Span
	Records     uint64
	// Last says that the collector stopped in good order.
	Last bool
	Share
}

// Share is a collector's place among those that reshufflers feed.
type Share struct {
	// Member is the collector's key, or 0 if any telemetry reaches it directly.
	Member uint64
	// View is the keys of all that have a share.
	View []uint64
	// Unsettled says that flows were changing hands, so some loss could not be told.
	Unsettled bool
}

func receipt(b *block, r *Receipt) {
	number(b, "writer", key, &r.Writer)
	number(b, "batch", key, &r.Batch)
	text(b, "name", &r.Name)
	number(b, "began_ns", key, &r.Began)
	number(b, "since_ns", key, &r.Clock.Start)
	number(b, "until_ns", key, &r.Clock.End)
	span(b, &r.Rows)
	number(b, "records", key, &r.Records)
	flag(b, "is_last", &r.Last)
	number(b, "member", key, &r.Member)
	list(b, &r.View, func(b *block, member *uint64) { number(b, "members", key, member) })
	flag(b, "unsettled", &r.Unsettled)
}

// Newest returns each collector's latest receipt, if that reaches a time.
func (s *Store) Newest(ctx context.Context, from model.Time) (map[string]Receipt, error) {
	all, err := s.receipts(ctx, fmt.Sprintf("until_ns >= %d ORDER BY until_ns DESC, batch DESC LIMIT 1 BY name", from))
	newest := map[string]Receipt{}
	for _, r := range all {
		newest[r.Name] = r
	}
	return newest, err
}

// Receipts returns the collectors' receipts for a span of ticks, oldest first.
func (s *Store) Receipts(ctx context.Context, ticks model.Span) ([]Receipt, error) {
	return s.receipts(ctx, fmt.Sprintf("until_ns >= %d AND since_ns < %d", ticks.Start, ticks.End))
}

func (s *Store) receipts(ctx context.Context, where string) (all []Receipt, err error) {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	sql := "SELECT " + strings.Join(newBlock(receipt).names(), ", ") + " FROM {db}.batches WHERE name != '' AND " + where
	err = stream(ctx, s.shards, sql, receipt, func(r *Receipt) error {
		all, r.View = append(all, *r), nil
		return nil
	})
	slices.SortFunc(all, func(a, b Receipt) int {
		return cmp.Or(cmp.Compare(a.Clock.End, b.Clock.End), cmp.Compare(a.Batch, b.Batch))
	})
	return all, err
}

// Tick is what one run of a collector made final at one tick of its clock.
type Tick struct {
	Writer uint64
	model.Batch
}

// Ticks reads back what the collectors wrote over a span of their clocks, in
// order of time and then of writer, with each one's rows in the order written.
// It leaves out the journeys, which no analysis needs.
func (s *Store) Ticks(ctx context.Context, ticks model.Span) ([]*Tick, error) {
	ctx, cancel := context.WithTimeout(ctx, 4*requestTimeout)
	defer cancel()
	r := reread{store: s, where: ticked(ticks) + " AND writer != 0", byStamp: map[stamp]*Tick{}}
	gather(ctx, &r, flows, (*model.FlowRow).Clone, func(t *Tick) *[]model.FlowRow { return &t.Flows })
	gather(ctx, &r, ports, value, func(t *Tick) *[]model.PortRow { return &t.Ports })
	gather(ctx, &r, events, value, func(t *Tick) *[]model.Event { return &t.Events })
	gather(ctx, &r, coverage, value, func(t *Tick) *[]model.Coverage { return &t.Coverage })
	slices.SortFunc(r.all, func(a, b *Tick) int { return cmp.Or(cmp.Compare(a.Now, b.Now), cmp.Compare(a.Writer, b.Writer)) })
	return r.all, r.err
}

type reread struct {
	store   *Store
	where   string
	byStamp map[stamp]*Tick
	all     []*Tick
	err     error
}

func value[T any](v *T) T { return *v }

func gather[T any](ctx context.Context, r *reread, t *table[T], clone func(*T) T, into func(*Tick) *[]T) {
	if r.err != nil {
		return
	}
	// Rows are large, so it is their stamps that are sorted.
	const page = 1024
	var pages [][]T
	var order []stamped[int]
	sql := "SELECT " + strings.Join(t.shape.names(), ", ") + " FROM {db}." + t.name + " WHERE " + r.where
	r.err = stream(ctx, r.store.shards, sql, t.fields, func(row *stamped[T]) error {
		n := len(order)
		if n%page == 0 {
			pages = append(pages, make([]T, page))
		}
		pages[n/page][n%page], order = clone(&row.row), append(order, stamped[int]{row.stamp, n})
		return nil
	})
	slices.SortFunc(order, func(a, b stamped[int]) int {
		switch {
		case a.writer != b.writer:
			return cmp.Compare(a.writer, b.writer)
		case a.batch != b.batch:
			return cmp.Compare(a.batch, b.batch)
		}
		return cmp.Compare(a.seq, b.seq)
	})
	order = slices.CompactFunc(order, func(a, b stamped[int]) bool { return a.stamp == b.stamp })
	for len(order) > 0 {
		id, n := stamp{writer: order[0].writer, tick: order[0].tick}, 1
		for n < len(order) && order[n].tick == id.tick && order[n].writer == id.writer {
			n++
		}
		if r.byStamp[id] == nil {
			r.byStamp[id] = &Tick{id.writer, model.Batch{Now: id.tick}}
			r.all = append(r.all, r.byStamp[id])
		}
		rows := into(r.byStamp[id])
		*rows = slices.Grow(*rows, n)
		for _, at := range order[:n] {
			*rows = append(*rows, pages[at.row/page][at.row%page])
		}
		order = order[n:]
	}
}
