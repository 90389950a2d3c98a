package server

import (
	"context"
	"log/slog"
	"maps"
	"sync"
	"time"
)

const (
	repeatAfter = time.Minute
	// maxWarnings is how many different warnings are logged in a minute.
	maxWarnings = 256
)

// quietHandler lets each warning through once a minute at most. Warnings are
// told apart by their message, so what varies belongs in attributes.
type quietHandler struct {
	slog.Handler
	*warningTimes
}

type warningTimes struct {
	mu   sync.Mutex
	seen map[string]*warning
}

type warning struct {
	logged  time.Time
	skipped int
}

func quiet(log *slog.Logger) *slog.Logger {
	if log == nil {
		return slog.New(slog.DiscardHandler)
	}
	return slog.New(quietHandler{log.Handler(), &warningTimes{seen: map[string]*warning{}}})
}

func (h quietHandler) Handle(ctx context.Context, r slog.Record) error {
	if r.Level == slog.LevelWarn {
		skipped, due := h.due(r.Message, r.Time)
		if !due {
			return nil
		}
		if skipped > 0 {
			r = r.Clone()
			r.AddAttrs(slog.Int("repeats", skipped))
		}
	}
	return h.Handler.Handle(ctx, r)
}

func (w *warningTimes) due(message string, now time.Time) (skipped int, due bool) {
	w.mu.Lock()
	defer w.mu.Unlock()
	switch last := w.seen[message]; {
	case last != nil && now.Sub(last.logged) < repeatAfter:
		last.skipped++
		return 0, false
	case last != nil:
		skipped = last.skipped
	case len(w.seen) >= maxWarnings:
		maps.DeleteFunc(w.seen, func(_ string, old *warning) bool { return now.Sub(old.logged) >= repeatAfter })
		if len(w.seen) >= maxWarnings {
			return 0, false
		}
	}
	w.seen[message] = &warning{logged: now}
	return skipped, true
}

func (h quietHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return quietHandler{h.Handler.WithAttrs(attrs), h.warningTimes}
}

func (h quietHandler) WithGroup(name string) slog.Handler {
	return quietHandler{h.Handler.WithGroup(name), h.warningTimes}
}
