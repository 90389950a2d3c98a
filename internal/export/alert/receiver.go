package alert

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/export/deliver"
)

const (
	maxQueueBytes = 32_000_000
	// patience keeps a notice that a server chokes on from blocking the rest for ever.
	patience = time.Hour
	// batchSize is how many alerts go in one request, as from Prometheus.
	batchSize = 64
)

// Kind is a kind of receiver.
type Kind string

// The kinds of receiver.
const (
	Alertmanager Kind = "alertmanager"
	Webhook      Kind = "webhook"
)

// Target is where a receiver sends.
type Target struct {
	Kind Kind
	// Name tells it from the others, and holds no secret.
	Name   string
	Client *deliver.Client
}

// Receiver delivers notices to one server.
type Receiver struct {
	target atomic.Pointer[Target]
	queue  *deliver.Queue[[]Notice]
	// shown belongs to the queue's goroutine.
	shown shownTimes
}

// NewReceiver starts delivering to a target.
func NewReceiver(to *Target, log *slog.Logger) *Receiver {
	r := &Receiver{shown: shownTimes{}}
	r.target.Store(to)
	r.queue = deliver.NewQueue(queueOptions(to), log, r.send)
	return r
}

func queueOptions(to *Target) deliver.Options {
	return deliver.Options{Name: to.Name, Noun: "alert", MaxBytes: maxQueueBytes, Patience: patience}
}

// Target returns where it sends.
func (r *Receiver) Target() *Target { return r.target.Load() }

// Reconfigure sends what waits, and all that follows, to a target of the same kind.
func (r *Receiver) Reconfigure(to *Target) {
	r.target.Store(to)
	r.queue.Reconfigure(queueOptions(to))
}

// Notify queues the news that an alert fired or ended.
func (r *Receiver) Notify(n Notice) {
	// Alertmanager knows only firing and resolved, so an interrupted alert is left to lapse.
	if n.Status != Interrupted || r.Target().Kind == Webhook {
		r.put([]Notice{n})
	}
}

// Refresh repeats the current alerts to an Alertmanager, which forgets them otherwise.
func (r *Receiver) Refresh(current []Notice) {
	if r.Target().Kind == Alertmanager && r.queue.Stats().Waiting == 0 {
		for batch := range slices.Chunk(current, batchSize) {
			r.put(batch)
		}
	}
}

func (r *Receiver) put(notices []Notice) {
	const perNotice, perLine = 1024, 200 // roughly what they hold in memory
	size := 0
	for i := range notices {
		in := &notices[i].Incident
		size += perNotice + perLine*(len(in.Affected)+len(in.Culprits)+len(in.Bystanders)+len(in.Evidence)+len(in.Path))
	}
	r.queue.Put(notices, uint64(len(notices)), size)
}

func (r *Receiver) send(ctx context.Context, notices []Notice) error {
	to := r.Target()
	if to.Kind == Webhook {
		return post(ctx, to.Client, "", hookBody{notices[0], notices[0].text()}, 1)
	}
	alerts := r.shown.alerts(notices, time.Now())
	if len(alerts) == 0 {
		return nil
	}
	err := post(ctx, to.Client, "api/v2/alerts", alerts, len(alerts))
	if err == nil {
		r.shown.note(notices, time.Now())
	}
	return err
}

// hookBody adds the one field that chat servers' incoming webhooks need.
type hookBody struct {
	Notice
	Text string `json:"text"`
}

func (n *Notice) text() string {
	return fmt.Sprintf("[%s] %s %s", n.Status, n.Verdict, n.URL)
}

func post(ctx context.Context, client *deliver.Client, path string, message any, count int) error {
	body, err := json.Marshal(message)
	if err != nil {
		return &deliver.Refusal{Count: uint64(count), Err: err}
	}
	_, err = client.Post(ctx, path, nil, "application/json", body)
	if status, ok := errors.AsType[*deliver.StatusError](err); ok && status.BlamesData() {
		return &deliver.Refusal{Count: uint64(count), Err: err}
	}
	return err
}

// Stats accounts for the alerts that were queued.
func (r *Receiver) Stats() deliver.Stats { return r.queue.Stats() }

// Close sends what it can in a few seconds.
func (r *Receiver) Close() { r.queue.Close() }
