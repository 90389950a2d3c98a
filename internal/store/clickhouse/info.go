package clickhouse

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// heldLife is how long a shard's span is only extended, before it is worked out anew.
const heldLife = 10 * time.Minute

// heldSpan saves every question from reading all of a shard's receipts.
type heldSpan struct {
	mu   sync.Mutex
	span model.Span
	hour uint32
	read time.Time
}

func (h *heldSpan) forget() {
	h.mu.Lock()
	defer h.mu.Unlock()
	h.read = time.Time{}
}

func (s *shard) span(ctx context.Context) (model.Span, error) {
	type extent struct {
		model.Span
		hour uint32
	}
	h := &s.held
	h.mu.Lock()
	if time.Since(h.read) > heldLife {
		h.span, h.hour, h.read = model.Span{}, 0, time.Now()
	}
	known := extent{h.span, h.hour}
	h.mu.Unlock()
	found, err := rowsOf(ctx, s, request{sql: fmt.Sprintf("SELECT min(start_ns), max(end_ns), max(stored) FROM {db}.batches WHERE stored >= %d AND records > 0", known.hour)},
		func(b *block, e *extent) { span(b, &e.Span); number(b, "stored", most, &e.hour) })
	for _, e := range found {
		known = extent{known.Union(e.Span), max(known.hour, e.hour)}
	}
	h.mu.Lock()
	defer h.mu.Unlock()
	h.span, h.hour = known.Span, known.hour
	return known.Span, err
}

func (s *shard) bytes(ctx context.Context) (uint64, error) {
	return s.number(ctx, request{sql: "SELECT sum(bytes_on_disk) FROM system.parts WHERE active AND database = '" + s.address.database + "'"})
}

// Info implements [store.Reader].
func (s *Store) Info(ctx context.Context) (store.Info, error) {
	if err := s.Flush(ctx); err != nil {
		return store.Info{}, err
	}
	s.mu.Lock()
	info := store.Info{MaxBytes: s.retention.MaxBytes}
	if s.untidy != nil {
		info.Warnings = append(info.Warnings, fmt.Sprintf("Old history could not be rolled up or removed: %v.", s.untidy))
	}
	s.mu.Unlock()
	var mu sync.Mutex
	err := onEach(ctx, s.shards, func(ctx context.Context, sh *shard) error {
		span, err := sh.span(ctx)
		if err != nil {
			return err
		}
		bytes, err := sh.bytes(ctx)
		mu.Lock()
		defer mu.Unlock()
		info.Span, info.Bytes = info.Span.Union(span), info.Bytes+bytes
		return err
	})
	return info, err
}
