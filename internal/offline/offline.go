// Package offline reads a capture into memory, so that it can be asked the
// same questions as a running collector.
package offline

import (
	"context"

	"github.com/hopsight/hopsight/internal/ingest/trace"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store/memory"
)

// Load analyses inputs as [pipeline.Analyze] does, and keeps their history. It
// sets the options' taps itself.
func Load(ctx context.Context, inputs []string, o pipeline.Options) (*query.Service, *pipeline.Result, error) {
	history := memory.New(memory.DefaultBytes)
	// Writing to memory never fails.
	o.OnBatch = func(b *model.Batch) { _ = history.Append(b) }
	o.OnWindow = func(w model.Window) { _ = history.PutWindow(w) }
	o.OnIncident = func(in model.Incident) { _ = history.PutIncident(in) }
	result, err := pipeline.Analyze(ctx, inputs, o)
	if err != nil {
		return nil, nil, err
	}
	for _, in := range result.Incidents {
		_ = history.PutIncident(in)
	}
	state := query.State{Config: result.Config, SLOs: result.SLOs, Senders: result.Senders, Limits: Limits(result.Limits), Findings: Findings(result.Limits),
		Input: new(result.Input)}
	state.First = result.Summary.Start
	for _, s := range result.Senders {
		state.First = min(state.First, s.FirstSeen.Floor(pipeline.Tick))
	}
	return query.New(history, func() query.State { return state }), result, nil
}

// Limits describes the bounds on the pipeline's tables.
func Limits(l pipeline.Limits) []query.Limit {
	const remedy = "Have the nodes watch less traffic, or split it among more collectors or captures."
	return []query.Limit{
		{Name: "flows", Used: uint64(l.Rollup.Flows), Max: uint64(l.Rollup.MaxFlows), Hits: l.Rollup.FoldedFlows,
			Effect: "records go under a coarser flow", Remedy: remedy},
		{Name: "paths", Used: uint64(l.Rollup.Paths), Max: uint64(l.Rollup.MaxPaths), Hits: l.Rollup.FoldedPaths,
			Effect: "records are kept without their path", Remedy: remedy},
		{Name: "open journeys", Used: uint64(l.Joiner.Held), Max: uint64(trace.MaxHeld()), Hits: l.Joiner.Shed,
			Effect: "packets are not followed to their end", Remedy: remedy},
	}
}
