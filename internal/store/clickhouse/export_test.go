package clickhouse

import (
	"context"
	"time"
)

// TidyLater tidies as if some time had passed.
func (s *Store) TidyLater(ctx context.Context, ahead time.Duration, r Retention) error {
	s.SetRetention(r)
	return s.tidy(ctx, ahead)
}

// Round is what happens each FlushEvery.
func (s *Store) Round() { s.round() }
