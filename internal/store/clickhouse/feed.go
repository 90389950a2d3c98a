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

// Newest returns each collector's latest receipt that ends in a span or, failing
// that, after it. One from a clock that was once far ahead thus hides no other.
func (s *Store) Newest(ctx context.Context, ends model.Span) (map[string]Receipt, error) {
	all, err := s.receipts(ctx, fmt.Sprintf("until_ns >= %d ORDER BY until_ns > %d, until_ns DESC, batch DESC LIMIT 1 BY name", ends.Start, ends.End))
	newest := map[string]Receipt{}
	for _, r := range all {
		if _, found := newest[r.Name]; !found || r.Clock.End <= ends.End {
			newest[r.Name] = r
		}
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
