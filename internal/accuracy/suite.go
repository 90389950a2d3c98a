package accuracy

import (
	"errors"
	"fmt"
	"io"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

// Outcome is a case with its score.
type Outcome struct {
	Case
	Score
}

// Diagnose simulates a scenario into the engine. It returns what happened, and what the engine made of it.
func Diagnose(sc *scenario.Scenario, seed uint64, kind sim.Telemetry, opts pipeline.Options) (*sim.Truth, *pipeline.Result, error) {
	opts.Config = sc.Config()
	engine := pipeline.NewEngine(opts)
	onFrame, baseline := engine.Frame, controller{engine: engine}
	if kind == sim.IntSight {
		baseline.converter, onFrame = intsight.NewConverter(), baseline.frame
	}
	s, err := sim.New(sc, sim.Options{Seed: seed, Telemetry: kind, Truth: true, OnFrame: onFrame})
	if err != nil {
		return nil, nil, err
	}
	baseline.sim = s
	s.Run()
	return s.Truth(), engine.Close(), nil
}

func (c *Case) run(kind sim.Telemetry) (*sim.Truth, *pipeline.Result, Score, error) {
	sc, err := scenario.Parse(fmt.Sprint("seed-", c.Seed), []byte(c.YAML))
	if err != nil {
		return nil, nil, Score{}, err
	}
	truth, result, err := Diagnose(sc, c.Seed, kind, pipeline.Options{})
	if err != nil {
		return nil, nil, Score{}, err
	}
	return truth, result, Judge(truth, c.Plan != Healthy, result.Incidents, result.SLOs), nil
}

// Suite scores the case of each seed. The outcomes do not depend on the number of workers.
func Suite(seeds []uint64, kind sim.Telemetry, workers int) ([]Outcome, error) {
	return Conditions{}.Suite(seeds, kind, workers)
}

// Suite scores the case of each seed under these conditions.
func (c Conditions) Suite(seeds []uint64, kind sim.Telemetry, workers int) ([]Outcome, error) {
	outcomes, errs := make([]Outcome, len(seeds)), make([]error, len(seeds))
	var next atomic.Int64
	var wg sync.WaitGroup
	for range max(workers, 1) {
		wg.Go(func() {
			for i := int(next.Add(1)) - 1; i < len(seeds); i = int(next.Add(1)) - 1 {
				o := &outcomes[i]
				o.Case = c.Generate(seeds[i])
				_, _, o.Score, errs[i] = o.run(kind)
			}
		})
	}
	wg.Wait()
	return outcomes, errors.Join(errs...)
}

// Explain runs one case, and writes its scenario, truth, diagnosis and failures.
func Explain(w io.Writer, c Case, kind sim.Telemetry) error {
	truth, result, score, err := c.run(kind)
	if err != nil {
		return err
	}
	var out strings.Builder
	// All but the scenario is comment, so that the output can be given to `hopsight sim`.
	note := func(format string, args ...any) { fmt.Fprintf(&out, "# "+format+"\n", args...) }
	out.WriteString(c.YAML)
	note("Truth, with --seed %d --telemetry %s:", c.Seed, kind)
	for i := range truth.Faults {
		note("  %s", sayFault(&truth.Faults[i], truth))
	}
	for _, slo := range truth.SLOs {
		note("  %s is %s: %d delivered, %d lost, worst delay %s, %d broken windows", slo.Name, slo.State, slo.Delivered, slo.Lost, slo.Max, len(slo.Broken))
	}
	note("Diagnosis:")
	for i := range result.Incidents {
		in := &result.Incidents[i]
		note("  %s: %s", sayIncident(in, truth), in.Verdict)
		for _, line := range in.Evidence {
			note("    %s", line)
		}
	}
	for _, slo := range result.SLOs {
		note("  %s is %s: %d packets, %d broken windows. %s", slo.Name, slo.State, slo.Packets, slo.BrokenWindows, slo.Reason)
	}
	for _, line := range score.Failures {
		note("FAILED %s", line)
	}
	_, err = io.WriteString(w, out.String())
	return err
}
