// Package influx writes points to InfluxDB, and turns rows, windows and
// incidents into points.
package influx

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"log/slog"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/export/deliver"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// batchPoints is the size that InfluxDB advises, and batchBytes is far
	// within the 25 MB that it takes by default.
	batchPoints = 5000
	batchBytes  = 1 << 20

	defaultFlushEvery = time.Second
	defaultMaxQueue   = 256_000_000
)

// Writer gathers points into batches and queues them. It is for one goroutine,
// and never waits for the server.
type Writer struct {
	db    atomic.Pointer[Database]
	queue *deliver.Queue[[]byte]

	batch   []byte
	points  uint64
	stamp   stamp
	flushed model.Time
}

// NewWriter starts writing to db. echo, unless nil, gets each line that the server took.
func NewWriter(db *Database, log *slog.Logger, echo io.Writer) *Writer {
	w := &Writer{}
	w.db.Store(db)
	w.queue = deliver.NewQueue(queueOptions(db), log, func(ctx context.Context, lines []byte) error {
		err := w.db.Load().write(ctx, lines)
		if err == nil && echo != nil {
			_, _ = echo.Write(lines) // the points are safe, whatever becomes of the copy
		}
		return err
	})
	return w
}

func queueOptions(db *Database) deliver.Options {
	return deliver.Options{Name: "influxdb " + db.client.Host(), Noun: "point", MaxBytes: cmp.Or(db.settings.MaxQueue, defaultMaxQueue)}
}

// Reconfigure sends what waits, and all that follows, to db.
func (w *Writer) Reconfigure(db *Database) {
	w.db.Store(db)
	w.queue.Reconfigure(queueOptions(db))
}

// Write adds a point, unless it has no field.
func (w *Writer) Write(l *Line, t model.Time) {
	if !l.hasFields {
		return
	}
	w.batch = append(append(w.batch, l.text...), w.stamp.of(t)...)
	if w.points++; w.points >= batchPoints || len(w.batch) >= batchBytes {
		w.flush()
	}
}

// Advance queues a batch that has waited long enough.
func (w *Writer) Advance(now model.Time) {
	if now.Sub(w.flushed) >= cmp.Or(w.db.Load().settings.FlushEvery, defaultFlushEvery) {
		w.flushed = now
		w.flush()
	}
}

func (w *Writer) flush() {
	if w.points > 0 {
		w.queue.Put(bytes.Clone(w.batch), w.points, len(w.batch))
		w.batch, w.points = w.batch[:0], 0
	}
}

// Stats accounts for the points that were queued.
func (w *Writer) Stats() deliver.Stats { return w.queue.Stats() }

// Close sends what it can in a few seconds.
func (w *Writer) Close() {
	w.flush()
	w.queue.Close()
}
