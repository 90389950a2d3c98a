// Package clickhouse keeps history in ClickHouse, for any number of collectors.
//
// Each server is a shard, and knows nothing of the others. A writer gathers
// rows into numbered batches, and sends each batch whole to one shard, followed
// by a receipt. Batches that cannot be sent wait in a spool. After any failure
// the writer asks what the shard already has, so no row is stored twice. Scans
// ask every shard, and fail if one does not answer.
//
// The SQL is what release 18.16 and current releases have in common.
package clickhouse

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"strings"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// The defaults of [Options].
const (
	DefaultKeep       = 30 * 24 * time.Hour
	DefaultKeepFine   = time.Hour
	DefaultSpoolBytes = 10_000_000_000
	DefaultFlushEvery = time.Second
)

const (
	retryEvery = 500 * time.Millisecond
	// closingTime is how long Close tries to send, before it leaves the rest in the spool.
	closingTime = 5 * time.Second
)

// Retention says how much history to keep. Ages count from when a row was stored.
type Retention struct {
	Keep, KeepFine time.Duration
	// MaxBytes bounds the database over all shards. Zero is no bound.
	MaxBytes uint64
}

// Options tunes a store. The zero Options is valid.
type Options struct {
	// Name is the collector's, by which the analyzer knows it from run to run.
	Name string
	// Dir is the spool's folder. Without one, batches wait only in memory.
	Dir        string
	SpoolBytes int64
	FlushEvery time.Duration
	// Retention, if set, makes this the process that rolls up and removes old history.
	Retention *Retention
	// Patient opens the store even if a server cannot be reached.
	Patient bool
	// Warn is told of each fault as it happens, from any goroutine.
	Warn func(message string, err error)
}

// Store implements [store.Store]. Its writing methods never wait for the network or the disk.
type Store struct {
	options Options
	shards  []*shard
	spool   *spool

	mu        sync.Mutex
	draft     draft
	version   uint64
	retention Retention
	// away is why batches are not getting through, and untidy why old history stays.
	away, untidy error

	// sending is held by whoever empties the spool.
	sending chan struct{}
	sealed  chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
}

// Open connects to the servers of a clickhouse:// URL, and makes the schema if it is missing.
func Open(ctx context.Context, url string, o Options) (*Store, error) {
	a, err := parseAddress(url)
	if err != nil {
		return nil, fmt.Errorf("the store's URL: %w", err)
	}
	if o.Warn == nil {
		o.Warn = func(string, error) {}
	}
	s := &Store{options: o, shards: newShards(a), sending: make(chan struct{}, 1), sealed: make(chan struct{}, 1)}
	s.draft = newDraft(Receipt{Writer: max(rand.Uint64(), 1), Name: o.Name})
	if s.spool, err = openSpool(o.Dir, cmp.Or(o.SpoolBytes, DefaultSpoolBytes), o.Warn); err != nil {
		return nil, err
	}
	patience := requestTimeout
	if o.Patient {
		patience = dialTimeout
	}
	first, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	if err := onEach(first, s.shards, func(context.Context, *shard) error { return nil }); err != nil {
		if failure, ok := errors.AsType[*Error](err); !o.Patient || !ok || failure.Refused {
			return nil, errors.Join(err, s.spool.close())
		}
		s.noteSending(err)
	}
	ctx, s.stop = context.WithCancel(context.WithoutCancel(ctx))
	s.workers.Go(func() { s.keepSealing(ctx) })
	s.workers.Go(func() { s.keepSending(ctx) })
	if o.Retention != nil {
		s.SetRetention(*o.Retention)
		s.workers.Go(func() { s.keepTidy(ctx) })
	}
	return s, nil
}

// String names the servers and the database, without credentials.
func (s *Store) String() string {
	a := s.shards[0].address
	return strings.Join(a.hosts, ",") + "/" + a.database
}

// SetRetention takes effect at the next tidying.
func (s *Store) SetRetention(r Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retention = Retention{cmp.Or(r.Keep, DefaultKeep), cmp.Or(r.KeepFine, DefaultKeepFine), r.MaxBytes}
}

// Backlog is what has not reached ClickHouse.
type Backlog struct {
	Batches         int
	Bytes, MaxBytes int64
	// Shed counts the rows that were given up, of which the latest covered ShedSpan.
	Shed     uint64
	ShedSpan model.Span
	// Away is why the last attempt to send failed, or nil.
	Away error
}

// Backlog returns the state of the spool.
func (s *Store) Backlog() Backlog {
	b := s.spool.backlog()
	s.mu.Lock()
	defer s.mu.Unlock()
	b.Away = s.away
	return b
}

// Close sends what it can, and leaves the rest in the spool for the next run.
func (s *Store) Close() error {
	s.mu.Lock()
	s.draft.finish()
	s.mu.Unlock()
	ctx, cancel := context.WithTimeout(context.Background(), closingTime)
	defer cancel()
	unsent := s.Flush(ctx)
	s.stop()
	s.workers.Wait()
	s.shards[0].client.CloseIdleConnections()
	if err := s.spool.close(); err != nil {
		return errors.Join(err, unsent)
	}
	return nil
}

func pause(ctx context.Context, d time.Duration) {
	select {
	case <-ctx.Done():
	case <-time.After(d):
	}
}
