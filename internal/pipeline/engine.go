package pipeline

import (
	"fmt"
	"io"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/analysis/summary"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// settleTime is how far into a silence the clock still moves tick by tick,
	// so that what was waiting ends as it would have live.
	settleTime = 10 * time.Second
	// maxRestarts bounds the work on a file whose times jump back and forth.
	maxRestarts = 64
)

// Options are the settings for reading an input. Each may be left out.
type Options struct {
	Config *config.Config
	// Stdin is read for the input "-".
	Stdin io.Reader
	Warn  func(string)
	// These tap the stream, to keep history. They are called one at a time, but
	// Analyze may call them on another goroutine than Warn.
	OnIncident func(model.Incident)
	OnBatch    func(*model.Batch)
	OnWindow   func(model.Window)
}

// Engine runs the whole pipeline on frames, keeping time by them. It is for one goroutine.
type Engine struct {
	options  Options
	front    *Front
	analyzer *analysis.Analyzer
	summary  summary.Builder
	result   Result
	// byID finds an incident in the result, to replace it as it changes.
	byID map[string]int

	// Frames from oldest up to nextTick need no attention to the clock.
	oldest, nextTick model.Time
	started          bool
	restarts         int
	// split says that all after decoding runs on a second goroutine.
	split bool
}

// NewEngine returns an Engine.
func NewEngine(o Options) *Engine {
	if o.Config == nil {
		o.Config = &config.Config{}
	}
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	e := &Engine{options: o, byID: map[string]int{}, result: Result{Config: o.Config, Incidents: []model.Incident{}}}
	e.analyzer = analysis.New(analysis.Options{Objectives: o.Config.Objectives, Names: o.Config, OnIncident: e.keep, OnWindow: o.OnWindow})
	e.front = NewFront(o.Config, e.batch)
	return e
}

func (e *Engine) useTwoCores() {
	e.split = true
	e.front.relay.split()
}

// Frame takes one captured packet.
func (e *Engine) Frame(f *model.Frame) {
	if f.Time >= e.nextTick || f.Time < e.oldest {
		e.keepTime(f.Time)
	}
	e.front.Frame(f)
}

// FlowRow takes a row that needs no decoding.
func (e *Engine) FlowRow(row *model.FlowRow) {
	if row.End >= e.nextTick || row.End < e.oldest {
		e.keepTime(row.End)
	}
	e.front.FlowRow(row)
}

func (e *Engine) keepTime(now model.Time) {
	switch {
	case !e.started:
		e.started = true
		e.advance(now.Floor(Tick))
	case now < e.oldest:
		e.restart(now)
	default:
		for limit := e.nextTick.Add(settleTime); e.nextTick <= now && e.nextTick < limit; {
			e.advance(e.nextTick)
		}
		if e.nextTick <= now {
			e.advance(now.Floor(Tick))
		}
	}
}

func (e *Engine) advance(now model.Time) {
	e.front.Advance(now)
	e.front.relay.then(func() { e.analyzer.Advance(now) })
	e.front.relay.pass() // a pipe may have nothing more for a while
	e.oldest, e.nextTick = now.Add(-slo.Horizon), now.Add(Tick)
}

// restart ends what was read so far and begins anew, for a capture whose clock
// steps back further than late data can be taken in.
func (e *Engine) restart(now model.Time) {
	if e.restarts++; e.restarts > maxRestarts {
		if e.restarts == maxRestarts+1 {
			e.options.Warn("the input's times keep stepping back, so places and culprits may be wrong: sort it by time (reordercap does)")
		}
		return
	}
	if e.restarts == 1 {
		e.options.Warn(fmt.Sprintf("time steps back from %s to %s; what follows is analysed apart from what came before",
			model.FormatTime(e.nextTick.Add(-Tick)), model.FormatTime(now)))
	}
	e.finish()
	if e.front = NewFront(e.options.Config, e.batch); e.split {
		e.front.relay.split()
	}
	e.advance(now.Floor(Tick))
}

func (e *Engine) batch(b *model.Batch) {
	e.analyzer.Add(b)
	e.summary.Add(b)
	if e.options.OnBatch != nil {
		e.options.OnBatch(b)
	}
}

func (e *Engine) keep(incident model.Incident) {
	if e.options.OnIncident != nil {
		e.options.OnIncident(incident)
	}
	i, seen := e.byID[incident.ID]
	switch {
	case seen:
		e.result.Incidents[i] = incident
	case len(e.byID) < maxIncidents:
		e.byID[incident.ID] = len(e.result.Incidents)
		e.result.Incidents = append(e.result.Incidents, incident)
	case !incident.Open:
		e.result.UnlistedIncidents++
	}
}

func (e *Engine) finish() {
	e.front.Close()
	e.analyzer.Close()
	e.result.addFront(e.front)
}

// Close ends the input and returns the result.
func (e *Engine) Close() *Result {
	e.finish()
	r := &e.result
	r.SLOs, r.Summary = e.analyzer.Overall(), e.summary.Summary(r.Config)
	r.sortIncidents()
	r.noteLostTelemetry()
	for _, cost := range r.limitCosts(e.analyzer.Shed()) {
		e.options.Warn(cost)
	}
	return r
}
