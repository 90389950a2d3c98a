// Package pipeline wires the stages together: decode, trace and rollup make a
// Front, and a Front with an Analyzer makes an Engine.
package pipeline

import (
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/ingest/rollup"
	"github.com/hopsight/hopsight/internal/ingest/trace"
	"github.com/hopsight/hopsight/internal/model"
)

// Tick is how often event time must be advanced.
const Tick = 100 * time.Millisecond

// Front turns wire bytes into batches. It is for one goroutine.
type Front struct {
	*decode.Decoder
	stages *stages
	relay  *relay
}

// stages is where the decoder's output goes.
type stages struct {
	*rollup.Rollup
	joiner *trace.Joiner
	tap    func(*model.Sighting)
}

// Limits says how full a Front's tables are, and what their bounds have cost.
type Limits struct {
	Rollup   rollup.Stats
	Joiner   trace.Stats
	Pathwise pathwise.Stats
}

// NewFront returns a Front that hands its batches to emit.
func NewFront(cfg *config.Config, emit func(*model.Batch)) *Front {
	f := &Front{stages: &stages{}}
	f.stages.Rollup = rollup.New(rollupOptions(cfg), emit)
	f.stages.joiner = trace.New(f.stages.Rollup)
	f.relay = newRelay(f.stages)
	f.Decoder = decode.New(cfg, f.relay)
	return f
}

func rollupOptions(cfg *config.Config) rollup.Options {
	return rollup.Options{Objectives: cfg.Objectives, ReportsDrops: func(n model.Node) bool {
		node := cfg.Node(n)
		return node != nil && node.ReportsDrops
	}}
}

// Sighting passes a record on. A sink reports a packet after its queues, so
// the time is moved back to when it set out: rates are then what the flows
// offered, and a backlog that drains does not look like a burst.
func (s *stages) Sighting(seen *model.Sighting) {
	if s.tap != nil {
		s.tap(seen)
	}
	if seen.Kind == model.WholePath {
		var held time.Duration
		hops := seen.Hops
		for i := range hops {
			if hop := &hops[i]; hop.Has&model.HasDelay != 0 {
				held += hop.Delay
			}
		}
		seen.Time = max(seen.Time.Add(-min(held, time.Second)), 0)
	}
	s.joiner.Sighting(seen)
}

// Coverage goes to both: the joiner weighs missing postcards against it.
func (s *stages) Coverage(c *model.Coverage) {
	s.joiner.Coverage(c)
	s.Rollup.Coverage(c)
}

// Tap has every sighting passed to tap, with its time of arrival. nil ends that.
func (f *Front) Tap(tap func(*model.Sighting)) { f.stages.tap = tap }

// FlowRow takes a row that needs no decoding, such as one from a log.
func (f *Front) FlowRow(row *model.FlowRow) { f.relay.FlowRow(row) }

// Advance moves event time on, and emits at least one batch. Call it every Tick.
func (f *Front) Advance(now model.Time) {
	f.Decoder.Advance(now)
	f.relay.at(now, (*stages).advance)
}

func (s *stages) advance(now model.Time) {
	s.joiner.Advance(now)
	s.Advance(now)
}

// Close emits all that is still held.
func (f *Front) Close() {
	f.Flush()
	f.relay.join()
	f.stages.joiner.Flush()
	f.stages.Flush()
}

// Reconfigure goes on under a new config, with nothing lost.
func (f *Front) Reconfigure(cfg *config.Config) {
	f.Decoder.Reconfigure(cfg)
	f.relay.then(func() { f.stages.Reconfigure(rollupOptions(cfg)) })
}

// Limits returns the state of the tables.
func (f *Front) Limits() Limits {
	return Limits{f.stages.Stats(), f.stages.joiner.Stats(), f.PathwiseStats()}
}
