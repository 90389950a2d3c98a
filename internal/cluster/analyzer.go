// Package cluster is the analyzer of a deployment with many collectors. It
// reads their rows back from ClickHouse in order of time, and runs the same
// analysis on them as a lone collector does on its own.
package cluster

import (
	"cmp"
	"context"
	"log/slog"
	"math/rand/v2"
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
)

// DefaultWait is how far one collector may fall behind before the rest are judged without it.
const DefaultWait = 10 * time.Second

const (
	pollEvery = 250 * time.Millisecond
	// One step reads no more than this, unless a single tick has more rows.
	maxStep     = 30 * time.Second
	maxStepRows = 500_000
)

// Output takes what is new. Nothing is given twice, even across a restart. Its
// methods are called from one goroutine.
type Output interface {
	// Resume gives the latest incidents of earlier runs, oldest first, and the time reached.
	Resume(incidents []model.Incident, now model.Time)
	Batch(*model.Batch)
	Window(model.Window)
	// Incident is told if it closed only for want of telemetry, which is no recovery.
	Incident(in model.Incident, cutShort bool)
}

// Options are an Analyzer's settings.
type Options struct {
	Store  *clickhouse.Store
	Config *config.Config
	// Settings is the config's "serve" section, with the flags applied.
	Settings config.Serve
	Output   Output
	Now      func() model.Time
	Log      *slog.Logger
}

// Analyzer judges all the collectors' rows. There must be only one for a database.
type Analyzer struct {
	options  Options
	analysis *analysis.Analyzer
	roster   *roster
	ledger   *ledger
	reports  reports
	// clock is the next tick to judge, or 0 until a collector has spoken. Ticks
	// before resumeAt were judged by an earlier run, and only warm this one up.
	clock, resumeAt, saved model.Time
	claim                  claim
	// windows and incidents are in the store's queue, and not yet announced.
	windows   []model.Window
	incidents []model.Incident

	// mu guards what other goroutines see.
	mu       sync.Mutex
	config   *config.Config
	settings config.Serve
	seen     snapshot
}

// New returns an Analyzer that goes on from where the last one stopped.
func New(ctx context.Context, o Options) (*Analyzer, error) {
	a := &Analyzer{options: o, config: o.Config, settings: o.Settings, roster: newRoster(o.Log)}
	a.analysis = analysis.New(analysis.Options{Objectives: o.Config.Objectives, Names: o.Config, OnIncident: a.found, OnWindow: a.judged})
	a.seen.started, a.claim.run = o.Now(), rand.Uint64()
	if err := a.resume(ctx); err != nil {
		return nil, err
	}
	a.publish(nil)
	return a, nil
}

// Reconfigure takes effect at the next step.
func (a *Analyzer) Reconfigure(cfg *config.Config, settings config.Serve) {
	a.mu.Lock()
	defer a.mu.Unlock()
	a.config, a.settings = cfg, settings
}

// Run works until ctx ends. Incidents that are open then stay open, for the next run.
func (a *Analyzer) Run(ctx context.Context) {
	for ctx.Err() == nil {
		more, err := a.Step(ctx)
		if err != nil && ctx.Err() == nil {
			a.options.Log.Warn("the collectors' rows cannot be read, so judging waits", "error", err)
		}
		if !more {
			select {
			case <-ctx.Done():
			case <-time.After(pollEvery):
			}
		}
	}
	// What the store's last flush is about to write would otherwise never be announced.
	last, cancel := context.WithTimeout(context.WithoutCancel(ctx), 3*time.Second)
	defer cancel()
	_ = a.commit(last) // the next run judges that part again
}

// Step judges the next stretch that all collectors have written, and reports
// whether another is ready.
func (a *Analyzer) Step(ctx context.Context) (more bool, err error) {
	a.mu.Lock()
	cfg, settings := a.config, a.settings
	a.mu.Unlock()
	if cfg != a.options.Config {
		a.options.Config = cfg
		a.analysis.Reconfigure(cfg.Objectives, cfg)
	}
	a.roster.wait, a.roster.retired = cmp.Or(settings.Wait, DefaultWait), settings.Retired
	if more, err = a.step(ctx); err == nil {
		err = a.hearCollectors(ctx)
	}
	if err != nil {
		a.roster.forgive()
	}
	a.publish(err)
	return more && err == nil, err
}

func (a *Analyzer) step(ctx context.Context) (more bool, err error) {
	if err := a.commit(ctx); err != nil {
		return false, err
	}
	history, now := a.options.Store, a.options.Now()
	earliest := cmp.Or(a.clock, now.Add(-maxCatchUp))
	newest, err := history.Newest(ctx, model.Span{Start: earliest, End: now.Add(maxAhead)})
	if err != nil {
		return false, err
	}
	a.roster.hear(newest, max(a.clock, a.resumeAt), now)
	if a.clock == 0 {
		if len(a.roster.members) == 0 {
			return false, nil
		}
		a.clock = max(a.roster.began(), earliest).Floor(pipeline.Tick)
	}
	target := a.resumeAt
	if a.clock >= target {
		target = a.roster.target(a.clock, now).Floor(pipeline.Tick)
	}
	if target <= a.clock {
		return false, nil
	}
	// Receipts come first: the rows that they vouch for are then sure to be there.
	span := model.Span{Start: a.clock, End: min(target, a.clock.Add(maxStep))}
	receipts, err := history.Receipts(ctx, span)
	if err != nil {
		return false, err
	}
	var ticks []*clickhouse.Tick
	if rows := rowsIn(receipts, span); rows > 0 {
		if rows > maxStepRows {
			span.End = span.Start.Add(max(pipeline.Tick, time.Duration(float64(span.Duration())*maxStepRows/rows))).Floor(pipeline.Tick)
		}
		if ticks, err = history.Ticks(ctx, span); err != nil {
			return false, err
		}
	}
	a.judge(span.End, receipts, ticks)
	return span.End < target || span.Start < a.resumeAt, a.commit(ctx)
}

// rowsIn estimates how many rows became final in a span. It is 0 only if none did.
func rowsIn(receipts []clickhouse.Receipt, span model.Span) (rows float64) {
	for _, r := range receipts {
		rows += float64(r.Records) * float64(r.Clock.Overlap(span)+1) / float64(r.Clock.Duration()+1)
	}
	return rows
}

func (a *Analyzer) judge(until model.Time, receipts []clickhouse.Receipt, ticks []*clickhouse.Tick) {
	for ; a.clock < until; a.clock = a.clock.Add(pipeline.Tick) {
		warming := a.clock < a.resumeAt
		writers := a.roster.call(a.clock, receipts, warming)
		take := func(b *model.Batch) {
			if a.analysis.Add(b); !warming {
				a.options.Output.Batch(b)
			}
		}
		take(&model.Batch{Now: a.clock})
		for ; len(ticks) > 0 && ticks[0].Now < a.clock.Add(pipeline.Tick); ticks = ticks[1:] {
			if writers[ticks[0].Writer] {
				take(&ticks[0].Batch)
			}
		}
		a.analysis.Advance(a.clock)
		a.ledger.advance(a.clock.Add(pipeline.Tick), a.record)
	}
}

func (a *Analyzer) judged(w model.Window) {
	if a.clock < a.resumeAt {
		return
	}
	if w.State == model.Met && a.roster.gapIn(w.Span) != nil {
		w.State = model.Unknown
	}
	_ = a.options.Store.PutWindow(w) // it only queues
	a.windows = append(a.windows, w)
}

func (a *Analyzer) found(in model.Incident) {
	a.ledger.take(a.roster.qualify(in), a.clock, a.record)
}

func (a *Analyzer) record(in model.Incident) {
	if err := a.options.Store.PutIncident(in); err != nil {
		a.options.Log.Warn("history is incomplete", "error", err)
	}
	a.incidents = append(a.incidents, in)
}

// commit stores the verdicts before it announces them, so that a later run
// knows of every one that anybody was told.
func (a *Analyzer) commit(ctx context.Context) error {
	if err := a.options.Store.Flush(ctx); err != nil {
		return err
	}
	for _, w := range a.windows {
		a.options.Output.Window(w)
	}
	for _, in := range a.incidents {
		a.options.Output.Incident(in, slices.Contains(in.Evidence, notFoundAgain) || slices.Contains(in.Evidence, endedInGap))
	}
	a.windows, a.incidents = nil, nil
	return a.save(ctx)
}
