package server

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/store"
)

// The bounds on what is kept of probes. The oldest goes first.
const (
	maxRuns         = 8
	maxRunCopies    = 100_000
	maxProbeResults = 1024
	// maxProbeEvidence is for one incident.
	maxProbeEvidence = 8
	probeEvidence    = "Probes at "
)

// probeLog holds the copies of the latest runs of probes, and the evidence
// that their results add. The collector's lock guards it.
type probeLog struct {
	runs []*probeRun
	// evidence is added again whenever analysis rewrites an incident.
	evidence []probeNote
}

type probeRun struct {
	id     uint64
	copies []model.ProbeCopy
	full   bool
}

type probeNote struct{ incident, text string }

func (l *probeLog) run(id uint64) *probeRun {
	if i := slices.IndexFunc(l.runs, func(r *probeRun) bool { return r.id == id }); i >= 0 {
		return l.runs[i]
	}
	return nil
}

func (l *probeLog) add(id uint64, c model.ProbeCopy) {
	if r := l.run(id); r != nil {
		if r.full = len(r.copies) == maxRunCopies; !r.full {
			r.copies = append(r.copies, c)
		}
	}
}

// addEvidence gives an incident the results that it lacks, and keeps the newest.
func (l *probeLog) addEvidence(in *model.Incident) {
	var own, probes []string
	for _, note := range l.evidence {
		if note.incident == in.ID {
			probes = append(probes, note.text)
		}
	}
	if probes == nil {
		return
	}
	for _, text := range in.Evidence {
		if !slices.Contains(probes, text) {
			own = append(own, text)
		}
	}
	in.Evidence = slices.Concat(own, newest(probes, maxProbeEvidence))
}

func newest[T any](list []T, n int) []T { return slices.Delete(list, 0, max(len(list)-n, 0)) }

// OpenRun, Copies and Record make the collector an [api.Probes].
func (c *collector) OpenRun() uint64 {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := &probeRun{id: rand.Uint64() | 1} //nolint:gosec // an id, not a secret
	c.probes.runs = newest(append(c.probes.runs, r), maxRuns)
	return r.id
}

func (c *collector) Copies(id uint64, skip int) ([]model.ProbeCopy, bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	r := c.probes.run(id)
	if r == nil {
		return nil, false, fmt.Errorf("the run of probes was %w: the collector keeps the last %d, until it stops", store.ErrNotFound, maxRuns)
	}
	return slices.Clone(r.copies[min(skip, len(r.copies)):]), r.full, nil
}

func (c *collector) Record(ctx context.Context, r model.ProbeResult) error {
	at, err := r.At.Place()
	if err != nil {
		return err
	}
	history := c.server.options.Store
	// Under the lock, so that analysis does not write a newer version in between.
	c.mu.Lock()
	defer c.mu.Unlock()
	now := c.nextTick.Add(-pipeline.Tick)
	if r.Incident != "" {
		in, err := history.Incident(ctx, r.Incident)
		if err != nil {
			return fmt.Errorf("incident %q: %w", r.Incident, err)
		}
		note := probeNote{in.ID, probeEvidence + model.FormatTime(now) + ": " + r.Verdict}
		c.probes.evidence = newest(append(c.probes.evidence, note), maxProbeResults)
		c.probes.addEvidence(&in)
		if err := history.PutIncident(in); err != nil {
			return err
		}
		c.server.api.Publish(in)
	}
	c.log.Info("probes were run", "incident", r.Incident, "verdict", r.Verdict)
	return history.Append(&model.Batch{Now: now, Events: []model.Event{{
		Span: model.Span{Start: now.Add(-time.Millisecond), End: now}, Kind: model.ProbeEvent, Flow: r.Flow.Flow(),
		Drop: model.Drop{At: at, Reason: r.Verdict}, Count: uint64(r.Failed), Of: uint64(r.Probes),
	}}})
}
