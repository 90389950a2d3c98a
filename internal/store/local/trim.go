package local

import (
	"cmp"
	"context"
	"database/sql"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// incidentShare is the part of the size limit that incidents may take. They
// outlive the rows behind them, which are far larger.
const incidentShare = 4

// trim removes what is too old, and then the oldest of what is too much.
func (s *Store) trim(ctx context.Context) error {
	used := s.catalogue.bytes()
	c := &change{}

	s.mu.Lock()
	limit, cutoff := s.retention.MaxBytes, s.ageingLocked().Add(-s.retention.Keep)
	segments := slices.Clone(s.segments)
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
	slices.SortStableFunc(segments, func(a, b *segment) int { return cmp.Compare(b.End, a.End) })
	for i, g := range segments {
		if used += uint64(g.bytes); used > limit || g.End < cutoff {
			c.remove = segments[i:]
			break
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
