package local

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	// settled is the age past which late data no longer changes a verdict.
	settled = 2 * time.Minute
	// sealEvery is how often settled windows move to a segment.
	sealEvery        = time.Minute
	maxRecentWindows = 100_000
)

type windowKey struct {
	slo   string
	start model.Time
}

// recentWindow is one version of a window. Only saved changes.
type recentWindow struct {
	model.Window
	json  []byte
	saved bool
}

func (w *recentWindow) key() windowKey { return windowKey{w.SLO, w.Start} }

// recentWindows holds the windows that may still be replaced, in memory and in
// the catalogue. Segments cannot change, so a window moves to one only when it
// has settled. One that comes later still stays here, and overrules the segment.
type recentWindows struct{ all map[windowKey]*recentWindow }

func (r *recentWindows) load(c *catalogue) error {
	r.all = map[windowKey]*recentWindow{}
	var text []byte
	return c.each(context.Background(), "SELECT json FROM recent_windows", nil, []any{&text}, func() error {
		w := &recentWindow{saved: true}
		err := json.Unmarshal(text, &w.Window)
		r.all[w.key()] = w
		return err
	})
}

// claim adds the unsaved windows to c, and returns any that are to be sealed.
func (r *recentWindows) claim(c *change, now model.Time, segments []*segment) *frame {
	limit := now.Add(-settled).Floor(sealEvery)
	// This goes by each segment's span and not by the newest time in any, which
	// a wrong clock may have put years ahead.
	var sealed []model.Span
	for _, g := range segments {
		if g.layout == windowTable.layout {
			sealed = append(sealed, g.Span)
		}
	}
	var f *frame
	var cur cursor
	for _, w := range r.all {
		switch {
		case w.End <= limit && !slices.ContainsFunc(sealed, func(s model.Span) bool { return s.Start <= w.Start && w.End <= s.End }):
			if f == nil {
				f = windowTable.newFrame()
			}
			windowTable.put(&cur, f, &w.Window)
			c.dropWindows = append(c.dropWindows, w)
		case !w.saved:
			c.putWindows = append(c.putWindows, w)
		}
	}
	return f
}

func (r *recentWindows) settle(c *change) {
	for _, w := range c.putWindows {
		w.saved, w.json = true, nil
	}
	r.forget(c)
}

// forget drops the windows that c removed, unless they were replaced since.
func (r *recentWindows) forget(c *change) {
	for _, w := range c.dropWindows {
		if r.all[w.key()] == w {
			delete(r.all, w.key())
		}
	}
}

// PutWindow implements [store.Writer].
func (s *Store) PutWindow(window model.Window) error {
	text, err := json.Marshal(window)
	if err != nil {
		return fmt.Errorf("cannot store a window of %s: %w", window.SLO, err)
	}
	w := &recentWindow{Window: window, json: text}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	if s.windows.all[w.key()] == nil && len(s.windows.all) >= maxRecentWindows {
		s.addGap(gap{windowTable.name, w.Span, 1})
		return errBehind
	}
	s.windows.all[w.key()] = w
	return nil
}

// Windows implements [store.Reader].
func (s *Store) Windows(ctx context.Context, q store.Scan, visit func(*model.Window) error) error {
	recent, f := map[windowKey]bool{}, windowTable.newFrame()
	s.mu.Lock()
	snap := s.snapshotLocked(windowTable.layout, &q)
	for key, w := range s.windows.all {
		if q.Overlaps(w.Span) {
			recent[key] = true
			windowTable.put(&s.cursor, f, &w.Window)
		}
	}
	s.mu.Unlock()
	err := scan(ctx, snap, windowTable, func(w *model.Window) bool { return !recent[windowKey{w.SLO, w.Start}] }, visit)
	if err != nil {
		return err
	}
	return scan(ctx, &snapshot{store: s, query: &q, frames: []*frame{f}}, windowTable, func(*model.Window) bool { return true }, visit)
}
