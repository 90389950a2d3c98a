package server

import (
	"context"
	"log/slog"
	"sync/atomic"
	"time"
)

const (
	queuedLines = 1024
	// logGrace is how long closing waits for a log that nobody reads.
	logGrace = 2 * time.Second
)

// logQueue writes the log from a goroutine of its own, so that a pipe that is
// not read loses lines and not telemetry.
type logQueue struct {
	lines chan func()
	lost  atomic.Uint64
	stop  chan struct{}
	done  chan struct{}
}

type queuedHandler struct {
	slog.Handler
	queue *logQueue
}

// queued returns a logger that never blocks, and a function that ends it.
func queued(log *slog.Logger) (*slog.Logger, func()) {
	if log == nil {
		return nil, func() {}
	}
	q := &logQueue{lines: make(chan func(), queuedLines), stop: make(chan struct{}), done: make(chan struct{})}
	go q.write(log)
	return slog.New(queuedHandler{log.Handler(), q}), func() {
		close(q.stop)
		select {
		case <-q.done:
		case <-time.After(logGrace):
		}
	}
}

func (q *logQueue) write(log *slog.Logger) {
	defer close(q.done)
	for {
		select {
		case line := <-q.lines:
			line()
			if len(q.lines) == 0 && q.lost.Load() > 0 {
				log.Warn("log lines were lost, as the log was not being read", "lines", q.lost.Swap(0))
			}
		case <-q.stop:
			if len(q.lines) == 0 {
				return
			}
		}
	}
}

func (h queuedHandler) Handle(ctx context.Context, r slog.Record) error {
	r = r.Clone()
	select {
	case h.queue.lines <- func() { _ = h.Handler.Handle(context.WithoutCancel(ctx), r) }:
	default:
		h.queue.lost.Add(1)
	}
	return nil
}

func (h queuedHandler) WithAttrs(attrs []slog.Attr) slog.Handler {
	return queuedHandler{h.Handler.WithAttrs(attrs), h.queue}
}

func (h queuedHandler) WithGroup(name string) slog.Handler {
	return queuedHandler{h.Handler.WithGroup(name), h.queue}
}
