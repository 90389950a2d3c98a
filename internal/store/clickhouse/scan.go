package clickhouse

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// stepFor returns the width to which the server may add rows up, or 0.
func stepFor(h store.Hints) time.Duration {
	for _, step := range []time.Duration{time.Hour, 10 * time.Minute, time.Minute, 10 * time.Second, time.Second} {
		if step <= h.Step {
			return step
		}
	}
	return 0
}

func (c *column) skipped(skip store.Columns) bool {
	return c.array && (skip&store.Hops != 0 && strings.HasPrefix(c.name, "hop_") ||
		skip&store.Delays != 0 && (strings.HasPrefix(c.name, "bin_") || strings.HasPrefix(c.name, "tally_")))
}

// selection returns the expressions for a record's columns and, if the hints
// let rows be added up, the clause that does it.
func (l *layout) selection(h store.Hints) (columns []string, groupBy string) {
	step := stepFor(h)
	adding := step > 0 && l.series != nil
	keys := []string{fmt.Sprintf("intDiv(start_ns, %d)", step)}
	for _, c := range l.shape.columns[stampColumns:] {
		switch {
		case c.skipped(h.Skip):
			columns = append(columns, "emptyArray"+strings.TrimSuffix(strings.TrimPrefix(c.kind, "Array("), ")")+"()")
		case !adding:
			columns = append(columns, c.name)
		default:
			if columns = append(columns, fmt.Sprintf(string(c.roll), c.name)); c.roll == key {
				keys = append(keys, c.name)
			}
		}
	}
	if adding {
		groupBy = " GROUP BY " + strings.Join(append(keys, l.series...), ", ")
	}
	return columns, groupBy
}

// aliased names expressions apart from the columns, which an alias would hide from WHERE.
func aliased(columns []string) string {
	var parts []string
	for i, c := range columns {
		parts = append(parts, fmt.Sprintf("%s AS c%d", c, i))
	}
	return strings.Join(parts, ", ")
}

// stream visits the rows of a query on several shards, one row at a time.
func stream[T any](ctx context.Context, shards []*shard, sql string, fields func(*block, *T), visit func(*T) error) error {
	var mu sync.Mutex
	var stopped error
	return onEach(ctx, shards, func(ctx context.Context, s *shard) error {
		var row T
		b := newBlock(fields)
		return s.query(ctx, request{sql: sql}, b, func() error {
			mu.Lock()
			defer mu.Unlock()
			for i := 0; i < b.rows && stopped == nil; i++ {
				fields(b.startRow(), &row)
				stopped = visit(&row)
			}
			return stopped
		})
	})
}

func scan[T any](ctx context.Context, s *Store, t *table[T], h store.Hints, where string, selected func(*T) bool, visit func(*T) error) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	columns, groupBy := t.selection(h)
	sql := "SELECT " + aliased(columns) + " FROM {db}." + t.name + " WHERE " + where + groupBy
	return stream(ctx, s.shards, sql, t.record, func(r *T) error {
		if !selected(r) {
			return nil
		}
		return visit(r)
	})
}

// Flows implements [store.Reader].
func (s *Store) Flows(ctx context.Context, q store.Scan, visit func(*model.FlowRow) error) error {
	return scan(ctx, s, flows, q.Hints, allOf(during(q.Span), matching(q.Filter), crossing(&q)), q.HasFlow, visit)
}

// Ports implements [store.Reader].
func (s *Store) Ports(ctx context.Context, q store.Scan, visit func(*model.PortRow) error) error {
	return scan(ctx, s, ports, q.Hints, allOf(during(q.Span), at(&q)), q.HasPort, visit)
}

// Events implements [store.Reader].
func (s *Store) Events(ctx context.Context, q store.Scan, visit func(*model.Event) error) error {
	where := allOf(during(q.Span), at(&q))
	if !q.Filter.Uses(filter.Node) { // an event's nodes are more than its path's
		where = allOf(where, matching(q.Filter))
	}
	return scan(ctx, s, events, store.Hints{}, where, q.HasEvent, visit)
}

// Journeys implements [store.Reader].
func (s *Store) Journeys(ctx context.Context, q store.Scan, visit func(*model.Journey) error) error {
	return scan(ctx, s, journeys, store.Hints{}, allOf(during(q.Span), matching(q.Filter), crossing(&q)), q.HasJourney, visit)
}

// Coverage implements [store.Reader]. Collectors that shared a sender's reports
// each have a row for the same second, and these are given as one.
func (s *Store) Coverage(ctx context.Context, q store.Scan, visit func(*model.Coverage) error) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	sql := "SELECT start_ns, end_ns, address, node, unit, sum(received), sum(lost), sum(rejected), max(sequenced) FROM {db}.coverage WHERE " +
		during(q.Span) + " GROUP BY start_ns, end_ns, address, node, unit"
	return stream(ctx, s.shards, sql, coverage.record, visit)
}

// latest returns the query for the newest version of each row.
func (l *layout) latest(where string, keys ...string) string {
	var columns []string
	for _, name := range l.shape.names()[stampColumns:] {
		if !slices.Contains(keys, name) {
			name = "argMax(" + name + ", seq)"
		}
		columns = append(columns, name)
	}
	return "SELECT " + aliased(columns) + " FROM {db}." + l.name + " WHERE " + where + " GROUP BY " + strings.Join(keys, ", ")
}

// Windows implements [store.Reader].
func (s *Store) Windows(ctx context.Context, q store.Scan, visit func(*model.Window) error) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	return stream(ctx, s.shards[:1], windows.latest(overlapping(q.Span), "start_ns", "slo"), windows.record, visit)
}

// Incidents implements [store.Reader].
func (s *Store) Incidents(ctx context.Context, q store.Scan, visit func(*model.Incident) error) error {
	return s.incidents(ctx, "id IN (SELECT id FROM {db}.incidents WHERE "+overlapping(q.Span)+")", func(in *model.Incident) error {
		if !q.Overlaps(in.Span) { // only an earlier version did
			return nil
		}
		return visit(in)
	})
}

// Incident implements [store.Reader].
func (s *Store) Incident(ctx context.Context, id string) (found model.Incident, err error) {
	missing := store.ErrNotFound
	if err := s.incidents(ctx, "id = "+quote(id), func(in *model.Incident) error { found, missing = *in, nil; return nil }); err != nil {
		return found, err
	}
	return found, missing
}

func (s *Store) incidents(ctx context.Context, where string, visit func(*model.Incident) error) error {
	if err := s.Flush(ctx); err != nil {
		return err
	}
	return stream(ctx, s.shards[:1], incidents.latest(where, "id"), incidents.record, func(stored *storedIncident) error {
		var in model.Incident
		if err := json.Unmarshal([]byte(stored.json), &in); err != nil {
			return fmt.Errorf("the stored incident %q cannot be read: %w", stored.id, err)
		}
		return visit(&in)
	})
}
