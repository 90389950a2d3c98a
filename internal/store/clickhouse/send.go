package clickhouse

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// settleTime lets a request that was given up on begin, on a server that has just woken.
const settleTime = 500 * time.Millisecond

// Flush returns once ClickHouse has all that was written before the call.
func (s *Store) Flush(ctx context.Context) error {
	s.mu.Lock()
	s.seal()
	s.mu.Unlock()
	return s.sendAll(ctx)
}

func (s *Store) keepSending(ctx context.Context) {
	for ctx.Err() == nil {
		if s.sendAll(ctx) != nil {
			pause(ctx, retryEvery)
			continue
		}
		select {
		case <-ctx.Done():
		case <-s.sealed:
		}
	}
}

// sendAll sends the waiting batches in order, so that a receipt vouches for all before it.
func (s *Store) sendAll(ctx context.Context) error {
	last := s.spool.newest()
	if last == 0 {
		return ctx.Err()
	}
	select {
	case s.sending <- struct{}{}:
		defer func() { <-s.sending }()
	case <-ctx.Done():
		return ctx.Err()
	}
	for {
		e, b := s.spool.oldest(last)
		if e == nil {
			return nil
		}
		repeat, err := s.send(ctx, b, e.doubted)
		if s.spool.done(e, err == nil); repeat {
			s.spool.doubtOldest()
		}
		if ctx.Err() == nil {
			s.noteSending(err)
		}
		if err != nil {
			return err
		}
	}
}

func (s *Store) noteSending(err error) {
	s.mu.Lock()
	s.away = err
	s.mu.Unlock()
	if err != nil {
		s.options.Warn("rows cannot be stored, so they wait", err)
	}
}

// send reports a repeat if no record of the batch was news.
func (s *Store) send(ctx context.Context, b *batch, doubted bool) (repeat bool, err error) {
	repeat = doubted
	if b.Host != "" {
		at := max(0, slices.IndexFunc(s.shards, func(sh *shard) bool { return sh.host == b.Host }))
		err = onEach(ctx, s.shards[at:at+1], func(ctx context.Context, sh *shard) (err error) {
			if doubted {
				repeat, err = sh.holds(ctx, &b.Receipt, "batches", fmt.Sprint("until_ns = ", int64(b.Receipt.Clock.End)))
			}
			if repeat || err != nil {
				return err
			}
			return sh.store(ctx, b, doubted)
		})
	}
	// These replace themselves, so sending one twice does no harm.
	for i := 0; i < len(b.Verdicts) && err == nil; i++ {
		err = onEach(ctx, s.shards[:1], func(ctx context.Context, sh *shard) error { return sh.insert(ctx, b.Verdicts[i], "") })
	}
	return repeat, err
}

// store inserts a batch's records and then its receipt. If an earlier attempt
// may have got some way, it inserts only what is missing.
func (s *shard) store(ctx context.Context, b *batch, doubted bool) error {
	r := &b.Receipt
	if doubted {
		pause(ctx, settleTime)
	}
	for _, p := range b.Records {
		var found bool
		var err error
		if doubted {
			found, err = s.holds(ctx, r, p.Table, ticked(model.Span{Start: r.Clock.Start, End: r.Clock.End + 1}))
		}
		if !found && err == nil {
			err = s.insert(ctx, p, r.queryID(p.Table))
		}
		if err != nil {
			return err
		}
	}
	one := newBlock(receipt)
	receipt(one.startRow(), r)
	one.rows++
	return s.insert(ctx, newPiece("batches", one), "")
}

func (r *Receipt) queryID(table string) string {
	return fmt.Sprintf("hopsight-%016x-%d-%s", r.Writer, r.Batch, table)
}

// holds reports whether a table has a batch. The question shares its insert's id, so it fails while that still runs.
func (s *shard) holds(ctx context.Context, r *Receipt, table, where string) (bool, error) {
	sql := fmt.Sprintf("SELECT count() FROM {db}.%s WHERE %s AND writer = %d AND batch = %d", table, where, r.Writer, r.Batch)
	n, err := s.number(ctx, request{id: r.queryID(table), sql: sql})
	return n > 0, err
}

func (s *shard) insert(ctx context.Context, p piece, id string) error {
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	return s.exec(ctx, request{sql: "INSERT INTO {db}." + p.Table + " (" + p.Columns + ") FORMAT Native", id: id, data: p.Data})
}
