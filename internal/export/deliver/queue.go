// Package deliver gets messages to other servers without ever holding up the
// caller: in order, from a bounded queue, trying again until they are taken.
package deliver

import (
	"context"
	"errors"
	"log/slog"
	"math/rand/v2"
	"sync"
	"time"
)

const (
	firstPause   = 250 * time.Millisecond
	longestPause = 15 * time.Second
	// longestRetryAfter bounds the wait that a server can ask for.
	longestRetryAfter = 10 * time.Minute
	// ClosingTime is how long a queue may go on sending once it is closed.
	ClosingTime = 3 * time.Second
)

// Options are a queue's settings.
type Options struct {
	// Name says where messages go, and Noun what they hold: "point".
	Name, Noun string
	// MaxBytes bounds what waits. Past it the oldest messages are given up.
	MaxBytes int64
	// Patience is the age at which a message that fails is given up, or 0 for never.
	Patience time.Duration
}

// Refusal is the error of a send that is not to be tried again.
type Refusal struct {
	// Count is how much of the message was refused. The rest was taken.
	Count uint64
	Err   error
}

func (r *Refusal) Error() string { return r.Err.Error() }

// Stats accounts for a queue: all that was put in is sent, waiting or given up.
type Stats struct {
	Options
	Sent, Waiting uint64
	Bytes         int64
	// These were given up: for want of room, by the server, and for their age or at shutdown.
	Overflowed, Refused, Expired uint64
	// Failures counts the attempts that failed.
	Failures uint64
	// DownSince is when attempts began to fail, or zero if the last did not.
	DownSince              time.Time
	LastError, LastRefusal string
}

type entry[T any] struct {
	message T
	count   uint64
	bytes   int64
	added   time.Time
}

// Queue sends messages one at a time. Its methods are safe for concurrent use.
type Queue[T any] struct {
	send func(context.Context, T) error
	log  *slog.Logger
	// ready tells of a new message, and hurry cuts a pause short.
	ready, hurry  chan struct{}
	closing, done chan struct{}
	cancel        context.CancelFunc

	mu      sync.Mutex
	waiting []entry[T]
	stats   Stats
}

// NewQueue starts a queue. send is called from one goroutine, and again for
// the same message after any error but a [Refusal].
func NewQueue[T any](o Options, log *slog.Logger, send func(context.Context, T) error) *Queue[T] {
	ctx, cancel := context.WithCancel(context.Background())
	q := &Queue[T]{
		send: send, log: log, stats: Stats{Options: o}, cancel: cancel,
		ready: make(chan struct{}, 1), hurry: make(chan struct{}, 1), closing: make(chan struct{}), done: make(chan struct{}),
	}
	go q.run(ctx)
	return q
}

// Put adds a message that holds count things and takes so many bytes.
func (q *Queue[T]) Put(message T, count uint64, bytes int) {
	q.mu.Lock()
	defer q.mu.Unlock()
	q.waiting = append(q.waiting, entry[T]{message, count, int64(bytes), time.Now()})
	q.stats.Waiting += count
	q.stats.Bytes += int64(bytes)
	for q.stats.Bytes > q.stats.MaxBytes && len(q.waiting) > 1 {
		oldest := q.pop()
		q.stats.Overflowed += oldest.count
		q.release(oldest)
	}
	signal(q.ready)
}

func signal(c chan struct{}) {
	select {
	case c <- struct{}{}:
	default:
	}
}

func (q *Queue[T]) pop() entry[T] {
	e := q.waiting[0]
	q.waiting[0], q.waiting = entry[T]{}, q.waiting[1:]
	return e
}

func (q *Queue[T]) release(e entry[T]) {
	q.stats.Waiting -= e.count
	q.stats.Bytes -= e.bytes
}

// Reconfigure keeps what waits, and tries it at once.
func (q *Queue[T]) Reconfigure(o Options) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if q.stats.Options = o; !q.stats.DownSince.IsZero() {
		signal(q.hurry)
	}
}

// Stats returns the counts so far.
func (q *Queue[T]) Stats() Stats {
	q.mu.Lock()
	defer q.mu.Unlock()
	return q.stats
}

// Close sends what it can within [ClosingTime], and logs what it could not.
func (q *Queue[T]) Close() {
	close(q.closing)
	signal(q.hurry)
	timer := time.AfterFunc(ClosingTime, q.cancel)
	<-q.done
	timer.Stop()
	q.cancel()

	q.mu.Lock()
	s := q.stats
	q.waiting, q.stats.Waiting, q.stats.Bytes, q.stats.Expired = nil, 0, 0, s.Expired+s.Waiting
	q.mu.Unlock()
	if s.Waiting > 0 {
		q.log.Error("stopped before all was exported", "to", s.Name, s.Noun+"s", s.Waiting, "error", s.LastError)
	}
}

func (q *Queue[T]) run(ctx context.Context) {
	defer close(q.done)
	for closing := false; ctx.Err() == nil; {
		switch e, ok := q.next(); {
		case ok:
			q.deliver(ctx, e)
		case closing:
			return
		default:
			select {
			case <-q.ready:
			case <-q.closing:
				closing = true
			}
		}
	}
}

func (q *Queue[T]) next() (e entry[T], ok bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	if len(q.waiting) == 0 {
		return e, false
	}
	return q.pop(), true
}

func (q *Queue[T]) deliver(ctx context.Context, e entry[T]) {
	for pause := firstPause; ; pause = min(2*pause, longestPause) {
		err := q.send(ctx, e.message)
		if err != nil && ctx.Err() != nil {
			return
		}
		before, settled := q.record(e, err)
		q.logAttempt(before, err)
		if settled {
			return
		}
		// Chance keeps many collectors from coming back all at once.
		wait := pause/2 + rand.N(pause/2)
		if status, ok := errors.AsType[*StatusError](err); ok {
			wait = max(wait, min(status.RetryAfter, longestRetryAfter))
		}
		select {
		case <-time.After(wait):
		case <-q.hurry:
			pause = firstPause
		case <-ctx.Done():
			return
		}
	}
}

// record counts an attempt, and reports whether the message is done with.
func (q *Queue[T]) record(e entry[T], err error) (before Stats, settled bool) {
	q.mu.Lock()
	defer q.mu.Unlock()
	s := &q.stats
	before = *s
	switch refusal, refused := errors.AsType[*Refusal](err); {
	case err == nil:
		s.Sent, s.DownSince = s.Sent+e.count, time.Time{}
	case refused:
		lost := min(refusal.Count, e.count)
		s.Sent, s.Refused, s.DownSince, s.LastRefusal = s.Sent+e.count-lost, s.Refused+lost, time.Time{}, err.Error()
	default:
		if s.Failures, s.LastError = s.Failures+1, err.Error(); s.DownSince.IsZero() {
			s.DownSince = time.Now()
		}
		if s.Patience == 0 || time.Since(e.added) < s.Patience {
			return before, false
		}
		s.Expired += e.count
	}
	q.release(e)
	return before, true
}

func (q *Queue[T]) logAttempt(before Stats, err error) {
	switch _, refused := errors.AsType[*Refusal](err); {
	case refused:
		q.log.Warn(before.Name+" refused some "+before.Noun+"s", "error", err)
	case err != nil:
		q.log.Warn("cannot write to "+before.Name+", and will try again", "error", err, "waiting", before.Waiting)
	case !before.DownSince.IsZero():
		q.log.Info("writing to "+before.Name+" again", "after", time.Since(before.DownSince).Round(time.Second))
	}
}
