package local

import (
	"context"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// maxScanWorkers bounds the cores, and the row groups in memory, of one scan.
const maxScanWorkers = 4

// Flows implements [store.Reader].
func (s *Store) Flows(ctx context.Context, q store.Scan, visit func(*model.FlowRow) error) error {
	return scan(ctx, s.snapshot(flowTable.layout, &q), flowTable, q.HasFlow, visit)
}

// Ports implements [store.Reader].
func (s *Store) Ports(ctx context.Context, q store.Scan, visit func(*model.PortRow) error) error {
	return scan(ctx, s.snapshot(portTable.layout, &q), portTable, q.HasPort, visit)
}

// Events implements [store.Reader].
func (s *Store) Events(ctx context.Context, q store.Scan, visit func(*model.Event) error) error {
	return scan(ctx, s.snapshot(eventTable.layout, &q), eventTable, q.HasEvent, visit)
}

// Journeys implements [store.Reader].
func (s *Store) Journeys(ctx context.Context, q store.Scan, visit func(*model.Journey) error) error {
	return scan(ctx, s.snapshot(journeyTable.layout, &q), journeyTable, q.HasJourney, visit)
}

// Coverage implements [store.Reader].
func (s *Store) Coverage(ctx context.Context, q store.Scan, visit func(*model.Coverage) error) error {
	return scan(ctx, s.snapshot(coverageTable.layout, &q), coverageTable, func(*model.Coverage) bool { return true }, visit)
}

// snapshot is one table at one moment, as far as one scan needs it. Every row
// is in it once, whatever is written, merged or removed meanwhile.
type snapshot struct {
	store    *Store
	query    *store.Scan
	segments []*segment
	frames   []*frame
	gaps     []gap
}

func (s *Store) snapshot(l *layout, q *store.Scan) *snapshot {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.snapshotLocked(l, q)
}

func (s *Store) snapshotLocked(l *layout, q *store.Scan) *snapshot {
	snap := &snapshot{store: s, query: q}
	for _, g := range s.segments {
		if g.layout == l && mayOverlap(q, g.Span) {
			g.readers++
			snap.segments = append(snap.segments, g)
		}
	}
	for _, f := range s.pending[l].frames {
		snap.frames = append(snap.frames, f.view())
	}
	for _, g := range s.gaps {
		if g.Table == l.name && mayOverlap(q, g.Span) {
			snap.gaps = append(snap.gaps, g)
		}
	}
	return snap
}

// sifted is the rows of a frame that are worth a look, or why there are none.
type sifted struct {
	frame     *frame
	rows      []int32
	complaint string
}

// scan reads segments on other goroutines, and visits on the caller's.
func scan[T any](ctx context.Context, snap *snapshot, t *table[T], has func(*T) bool, visit func(*T) error) error {
	defer snap.store.release(snap.segments)
	ctx, stop := context.WithCancel(ctx)
	found := snap.siftSegments(ctx, t.layout)
	defer func() {
		stop()
		for range found { // the workers must let go of their files first
			continue
		}
	}()

	var record T
	c := cursor{skip: snap.query.Skip}
	visitAll := func(f *frame, rows []int32) error {
		for _, row := range rows {
			if t.get(&c, f, int(row), &record); has(&record) {
				if err := visit(&record); err != nil {
					return err
				}
			}
		}
		return ctx.Err()
	}
	for _, g := range snap.gaps {
		snap.query.Unreadable(g.String())
	}
	for next := range found {
		if next.complaint != "" {
			snap.query.Unreadable(next.complaint)
			continue
		}
		if err := visitAll(next.frame, next.rows); err != nil {
			return err
		}
		t.frames.Put(next.frame)
	}
	for _, f := range snap.frames {
		if err := visitAll(f, sieve(t.layout, snap.query, &group{frame: f}, nil)); err != nil {
			return err
		}
	}
	return ctx.Err()
}

func (snap *snapshot) siftSegments(ctx context.Context, l *layout) <-chan sifted {
	found := make(chan sifted)
	var workers sync.WaitGroup
	var taken atomic.Int64
	for range min(len(snap.segments), runtime.GOMAXPROCS(0), maxScanWorkers) {
		workers.Go(func() {
			paths := pathCache{}
			for i := taken.Add(1) - 1; int(i) < len(snap.segments) && ctx.Err() == nil; i = taken.Add(1) - 1 {
				g := snap.segments[i]
				if err := snap.sift(ctx, l, g, paths, found); err != nil {
					snap.store.noteDamage(g, err)
					found <- sifted{complaint: g.complaint(err)}
				}
			}
		})
	}
	go func() {
		workers.Wait()
		close(found)
	}()
	return found
}

// sift sends every row group of a segment that can be read, and returns the
// first fault.
func (snap *snapshot) sift(ctx context.Context, l *layout, seg *segment, paths pathCache, found chan<- sifted) error {
	r, err := snap.store.openSegment(seg, paths)
	if err != nil {
		return err
	}
	defer r.close()
	f := l.borrowFrame()
	defer func() { l.frames.Put(f) }()
	var rows []int32
	for i := 0; i < r.groups() && ctx.Err() == nil; i++ {
		g := r.group(i, f)
		rows = sieve(l, snap.query, g, rows[:0])
		if g.only = rows; len(rows) > 0 && g.loadAll(snap.query.Skip) {
			found <- sifted{frame: f, rows: rows}
			f, rows = l.borrowFrame(), make([]int32, 0, len(rows))
		}
		if err == nil {
			err = g.err
		}
	}
	return err
}
