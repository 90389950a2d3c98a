// Package local keeps history in one folder: rows in immutable Parquet
// segments, and the list of segments and the incidents in SQLite.
//
// New rows wait in memory, where scans already see them, and are written every
// two seconds. A segment is part of history once the catalogue lists it, and
// every change to that list is one transaction, so a crash at any moment
// neither repeats a row nor loses one that was written.
package local

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// The defaults of [Options].
const (
	DefaultKeep       = 30 * 24 * time.Hour
	DefaultKeepFine   = time.Hour
	DefaultMaxBytes   = 10_000_000_000
	DefaultMaxPending = 96 << 20
	DefaultFlushEvery = 2 * time.Second
)

// History says who talked to whom, so other users may not read it.
const (
	fileMode = 0o640
	dirMode  = 0o750
)

// Retention says how much history to keep. A zero field takes its default.
type Retention struct {
	// Keep is the age at which history is removed.
	Keep time.Duration
	// KeepFine is the age at which rows away from incidents are rolled up.
	KeepFine time.Duration
	// MaxBytes bounds the folder.
	MaxBytes uint64
}

// Options tunes a store. The zero Options is valid.
type Options struct {
	Retention
	// MaxPending bounds the memory of rows that are not yet written.
	MaxPending int
	FlushEvery time.Duration
	// Now is the time. If it is nil, that of the newest batch is used.
	Now func() model.Time
	// Ageing, if set, is used in place of Now to remove and roll up history.
	Ageing func() model.Time
	// Warn is told of each fault as it happens, from any goroutine.
	Warn func(string)
}

// Store is an open data folder. It implements [store.Store]. Its writing
// methods never wait for the disk.
type Store struct {
	dir       string
	options   Options
	lock      *os.File
	catalogue *catalogue

	// committing is held from a change to the catalogue until segments shows it.
	committing sync.Mutex
	flushing   sync.Mutex
	tidying    sync.Mutex

	mu        sync.Mutex
	retention Retention
	segments  []*segment
	lastID    int64
	newest    model.Time
	pending   map[*layout]*backlog
	cursor    cursor
	windows   recentWindows
	unsaved   notes
	// lastIncident is the highest id ever put, even if since removed.
	lastIncident uint64
	gaps         []gap
	shedRows     uint64
	faults       map[string]string // what is wrong now, by activity
	closed       bool

	hurry   chan struct{}
	stop    context.CancelFunc
	workers sync.WaitGroup
}

var _ store.Store = (*Store)(nil)

var errClosed = errors.New("the data folder is closed")

// Open opens a data folder, or makes it. Only one process can have it open.
func Open(dir string, o Options) (*Store, error) {
	o.MaxPending = cmp.Or(o.MaxPending, DefaultMaxPending)
	o.FlushEvery = cmp.Or(o.FlushEvery, DefaultFlushEvery)
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	s := &Store{dir: dir, options: o, pending: map[*layout]*backlog{}, faults: map[string]string{}, hurry: make(chan struct{}, 1)}
	s.SetRetention(o.Retention)
	s.unsaved = newNotes()
	if err := s.open(); err != nil {
		s.closeFiles()
		return nil, fmt.Errorf("cannot open the data folder %s: %w", dir, err)
	}
	ctx, stop := context.WithCancel(context.Background())
	s.stop = stop
	s.workers.Go(func() { s.repeat(ctx, s.hurry, s.Flush) })
	s.workers.Go(func() { s.repeat(ctx, nil, func() error { return s.Tidy(ctx) }) })
	return s, nil
}

func (s *Store) open() (err error) {
	if err := os.MkdirAll(s.dir, dirMode); err != nil {
		return withoutPath(err)
	}
	if s.lock, err = lockFolder(filepath.Join(s.dir, "lock")); err != nil {
		return err
	}
	for _, l := range layouts {
		s.pending[l] = &backlog{}
		if err := os.MkdirAll(filepath.Join(s.dir, l.name), dirMode); err != nil {
			return err
		}
	}
	return s.restore()
}

// repeat does one activity at every tick. The activity reports its own faults.
func (s *Store) repeat(ctx context.Context, sooner <-chan struct{}, work func() error) {
	tick := time.NewTicker(s.options.FlushEvery)
	defer tick.Stop()
	for {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		case <-sooner:
		}
		if work() != nil {
			// A full disk is not worth hammering.
			select {
			case <-ctx.Done():
			case <-time.After(s.options.FlushEvery):
			}
		}
	}
}

// SetRetention changes how much history is kept.
func (s *Store) SetRetention(r Retention) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.retention = Retention{cmp.Or(r.Keep, DefaultKeep), cmp.Or(r.KeepFine, DefaultKeepFine), cmp.Or(r.MaxBytes, DefaultMaxBytes)}
}

func (s *Store) nowLocked() model.Time {
	if s.options.Now != nil {
		return s.options.Now()
	}
	return s.newest
}

func (s *Store) ageingLocked() model.Time {
	if s.options.Ageing != nil {
		return s.options.Ageing()
	}
	return s.nowLocked()
}

// Close writes what is still in memory, and lets go of the folder.
func (s *Store) Close() error {
	s.mu.Lock()
	closed := s.closed
	s.closed = true
	s.mu.Unlock()
	if closed {
		return nil
	}
	s.stop()
	s.workers.Wait()
	err := s.Flush()
	s.closeFiles()
	if err != nil {
		return fmt.Errorf("cannot write the newest history to %s: %w", s.dir, withoutPath(err))
	}
	return nil
}

func (s *Store) closeFiles() {
	if s.catalogue != nil {
		s.catalogue.close()
	}
	if s.lock != nil {
		_ = s.lock.Close()
	}
}
