package local

import (
	"cmp"
	"context"
	"database/sql"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// incidentShare is the part of the size limit that incidents may take. They
// outlive the rows behind them, which are far larger.
const incidentShare = 4

// leap is a step in time that is put down to a wrong clock or a stop.
const leap = 10 * time.Minute

// trim removes what is too old, and then the oldest of what is too much.
func (s *Store) trim(ctx context.Context) error {
	used := s.catalogue.bytes()
	c := &change{}

	s.mu.Lock()
	limit, cutoff := s.retention.MaxBytes, s.ageingLocked().Add(-s.retention.Keep)
	segments, future := slices.Clone(s.segments), s.nowLocked().Add(leap)
	for _, w := range s.windows.all {
		if w.End < cutoff {
			c.dropWindows = append(c.dropWindows, w)
		}
	}
	s.gaps = slices.DeleteFunc(s.gaps, func(g gap) bool { return g.End < cutoff })
	s.mu.Unlock()

	var err error
	if c.dropIncidents, err = s.incidentCutoff(ctx, cutoff, limit/incidentShare); err != nil {
		return err
	}
	// The catalogue's share is capped, or a small limit would keep no rows at all.
	used = min(used, limit/2)
	// What a wrong clock left in the future must not push out true history.
	ahead := func(g *segment) int {
		if g.Start > future {
			return 1
		}
		return 0
	}
	slices.SortStableFunc(segments, func(a, b *segment) int { return cmp.Or(ahead(a)-ahead(b), cmp.Compare(b.End, a.End)) })
	for _, g := range segments {
		if g.End >= cutoff {
			used += uint64(g.bytes)
		}
		if used > limit || g.End < cutoff {
			c.remove = append(c.remove, g)
		}
	}
	return s.commit(c, func() { s.windows.forget(c) })
}

// incidentCutoff returns the time before which closed incidents are to go, or
// nil if none is.
func (s *Store) incidentCutoff(ctx context.Context, cutoff model.Time, room uint64) (*model.Time, error) {
	var oldest sql.NullInt64
	var pages, pageSize uint64
	err := s.catalogue.db.QueryRowContext(ctx, `SELECT
		(SELECT end_ns FROM incidents WHERE NOT open ORDER BY end_ns LIMIT 1), page_count, page_size
		FROM pragma_page_count, pragma_page_size`).Scan(&oldest, &pages, &pageSize)
	if err != nil || !oldest.Valid {
		return nil, err
	}
	if pages*pageSize > room {
		var tooMany sql.NullInt64
		err = s.catalogue.db.QueryRowContext(ctx, `SELECT max(end_ns) FROM
			(SELECT end_ns, sum(octet_length(json)) OVER (ORDER BY end_ns DESC) AS newer FROM incidents)
			WHERE newer > ?`, int64(room/4*3)).Scan(&tooMany)
		if tooMany.Valid {
			cutoff = max(cutoff, model.Time(tooMany.Int64)+1)
		}
	}
	if err != nil || model.Time(oldest.Int64) >= cutoff {
		return nil, err
	}
	return &cutoff, nil
}
