package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	tidyEvery = 5 * time.Minute
	// tidyTimeout is for one hour of one table.
	tidyTimeout = 30 * time.Minute
	// Rows stay as they came for aroundIncident before and after an incident,
	// and for intoIncident at each end of it.
	aroundIncident = time.Minute
	intoIncident   = 5 * time.Minute
	maxFineSpans   = 200
	// spillBytes is the memory past which a server adds rows up on disk.
	spillBytes = 1 << 30
)

func (s *Store) keepTidy(ctx context.Context) {
	for {
		err := s.tidy(ctx, 0)
		if ctx.Err() != nil {
			return
		}
		s.mu.Lock()
		s.untidy = err
		s.mu.Unlock()
		if err != nil {
			s.options.Warn("old history could not be rolled up or removed", err)
		}
		pause(ctx, tidyEvery)
	}
}

// tidy removes and rolls up whole hours, as of some time ahead of each server's clock.
func (s *Store) tidy(ctx context.Context, ahead time.Duration) error {
	s.mu.Lock()
	r := s.retention
	s.mu.Unlock()
	return onEach(ctx, s.shards, func(ctx context.Context, sh *shard) error {
		defer sh.held.forget()
		now, err := sh.number(ctx, request{sql: "SELECT toUInt64(toUInt32(now()))"})
		if err != nil {
			return err
		}
		// before returns the first hour that is not wholly of an age.
		before := func(age time.Duration) uint64 {
			return uint64(max(0, (time.Duration(now)*time.Second+ahead-age)/time.Hour))
		}
		if err := sh.expire(ctx, before(r.Keep), slices.Concat(recordTables, verdictTables)); err != nil {
			return err
		}
		if err := sh.trim(ctx, r.MaxBytes/uint64(len(s.shards)), before(time.Minute)); err != nil {
			return err
		}
		for _, l := range []*layout{&flows.layout, &ports.layout} {
			if err := s.rollUp(ctx, sh, l, 10*time.Second, before(r.KeepFine)); err != nil {
				return err
			}
			if err := s.rollUp(ctx, sh, l, time.Minute, before(max(24*time.Hour, r.KeepFine))); err != nil {
				return err
			}
		}
		return nil
	})
}

// hours lists a table's partitions before an hour, oldest first.
func (s *shard) hours(ctx context.Context, table string, before uint64) ([]uint64, error) {
	all, err := s.numbers(ctx, request{sql: fmt.Sprintf(
		"SELECT DISTINCT toUInt64OrZero(partition) AS h FROM system.parts WHERE active AND database = '%s' AND table = '%s' ORDER BY h", s.address.database, table)})
	return slices.DeleteFunc(all, func(hour uint64) bool { return hour >= before }), err
}

func (s *shard) expire(ctx context.Context, before uint64, tables []*layout) error {
	for _, l := range append(slices.Clip(tables), &layout{name: "batches"}) {
		hours, err := s.hours(ctx, l.name, before)
		for i := 0; i < len(hours) && err == nil; i++ {
			err = s.alter(ctx, fmt.Sprintf("ALTER TABLE {db}.%s DROP PARTITION %d", l.name, hours[i]))
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// trim removes the oldest hours of records until the shard fits. Verdicts outlive them.
func (s *shard) trim(ctx context.Context, maxBytes, before uint64) error {
	if maxBytes == 0 {
		return nil
	}
	hours, err := s.hours(ctx, "batches", before)
	for i := 0; i < len(hours) && err == nil; i++ {
		if bytes, err := s.bytes(ctx); err != nil || bytes <= maxBytes {
			return err
		}
		err = s.expire(ctx, hours[i]+1, recordTables)
	}
	return err
}

func (s *shard) alter(ctx context.Context, sql string) error {
	ctx, cancel := context.WithTimeout(ctx, tidyTimeout)
	defer cancel()
	// One id, so that a statement which outlived its process holds off the next.
	return s.exec(ctx, request{sql: sql, id: "hopsight-tidy-" + s.address.database})
}

// rollUp adds up each hour that has come of age. An hour is replaced in one
// step, and adding it up twice changes nothing, so a crash does no harm.
func (s *Store) rollUp(ctx context.Context, sh *shard, l *layout, step time.Duration, before uint64) error {
	name := fmt.Sprintf("rolled/%s/%d", l.name, step/time.Second)
	notes, err := sh.recall(ctx, name)
	if err != nil {
		return err
	}
	done, _ := strconv.ParseUint(notes[name], 10, 64) // zero at first
	hours, err := sh.hours(ctx, l.name, before)
	for _, hour := range hours {
		if hour > done && err == nil {
			if err = s.rollHour(ctx, sh, l, step, hour); err == nil {
				err = sh.remember(ctx, storedNote{name, strconv.FormatUint(hour, 10), hour})
			}
		}
	}
	return err
}

func (s *Store) rollHour(ctx context.Context, sh *shard, l *layout, step time.Duration, hour uint64) error {
	fine, err := s.staysFine(ctx, sh, l, hour)
	if err != nil {
		return err
	}
	work, names := l.name+"_rolling", strings.Join(l.shape.names(), ", ")
	columns, groupBy := l.selection(store.Hints{Step: step})
	sums := fmt.Sprintf("SELECT max(tick) AS latest, %s FROM {db}.%s WHERE stored = %d AND NOT (%s)%s SETTINGS max_bytes_before_external_group_by = %d",
		aliased(columns), l.name, hour, fine, groupBy, spillBytes)
	for i := range columns {
		columns[i] = fmt.Sprint("c", i)
	}
	// Sums that an earlier roll-up made may be kept, and the engine merges rows with one stamp.
	s.mu.Lock()
	batch := s.nextVersion()
	s.mu.Unlock()
	insert := fmt.Sprintf("INSERT INTO {db}.%s (stored, %s) ", work, names)
	for _, sql := range []string{
		"DROP TABLE IF EXISTS {db}." + work,
		l.create(work),
		insert + fmt.Sprintf("SELECT stored, %s FROM {db}.%s WHERE stored = %d AND (%s)", names, l.name, hour, fine),
		insert + fmt.Sprintf("SELECT toUInt32(%d), toUInt64(0), toUInt64(%d), rowNumberInAllBlocks(), latest, %s FROM (%s)",
			hour, batch, strings.Join(columns, ", "), sums),
		fmt.Sprintf("ALTER TABLE {db}.%s REPLACE PARTITION %d FROM {db}.%s", l.name, hour, work),
		"DROP TABLE {db}." + work,
	} {
		if err := sh.alter(ctx, sql); err != nil {
			return err
		}
	}
	return nil
}

// staysFine selects the rows near an incident, and those without a receipt,
// which their writer will look for by their stamps.
func (s *Store) staysFine(ctx context.Context, sh *shard, l *layout, hour uint64) (string, error) {
	held, err := rowsOf(ctx, sh, request{sql: fmt.Sprintf("SELECT min(start_ns), max(end_ns) FROM {db}.%s WHERE stored = %d", l.name, hour)}, span)
	if err != nil || len(held) == 0 {
		return "0", err
	}
	var spans []model.Span
	near := store.Scan{Span: model.Span{Start: held[0].Start.Add(-aroundIncident), End: held[0].End.Add(aroundIncident)}}
	err = s.Incidents(ctx, near, func(in *model.Incident) error {
		spans = append(spans,
			model.Span{Start: in.Start.Add(-aroundIncident), End: min(in.End, in.Start.Add(intoIncident))},
			model.Span{Start: max(in.Start, in.End.Add(-intoIncident)), End: in.End.Add(aroundIncident)})
		return nil
	})
	parts := []string{fmt.Sprintf("writer != 0 AND (writer, batch) NOT IN (SELECT writer, batch FROM {db}.batches WHERE stored >= %d AND stored <= %d)", hour, hour+1)}
	for _, span := range joined(spans) {
		parts = append(parts, overlapping(span))
	}
	return strings.Join(parts, " OR "), err
}

// joined merges spans that touch, and then ever further ones until they fit in a statement.
func joined(spans []model.Span) []model.Span {
	slices.SortFunc(spans, func(a, b model.Span) int { return int(min(max(a.Start-b.Start, -1), 1)) })
	for gap := time.Duration(0); ; gap = 2*gap + time.Second {
		var out []model.Span
		for _, s := range spans {
			if last := len(out) - 1; last >= 0 && out[last].Near(s, gap) {
				out[last] = out[last].Union(s)
			} else {
				out = append(out, s)
			}
		}
		if spans = out; len(spans) <= maxFineSpans {
			return spans
		}
	}
}
