package pipeline

import (
	"cmp"
	"fmt"
	"slices"

	"github.com/hopsight/hopsight/internal/analysis/summary"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
)

const maxIncidents = 10000

// Result is the diagnosis of one input. Its JSON is what `analyze --json` prints.
type Result struct {
	Input     model.Input      `json:"input"`
	SLOs      []model.Standing `json:"slos"`
	Incidents []model.Incident `json:"incidents"`
	// UnlistedIncidents counts those past the limit on the list.
	UnlistedIncidents int                 `json:"unlisted_incidents,omitempty"`
	Summary           summary.Summary     `json:"summary"`
	Senders           []decode.SenderInfo `json:"senders,omitempty"`

	// Config is the one that was used: for a folder of logs, with what it adds.
	Config *config.Config `json:"-"`
	Limits Limits         `json:"-"`
}

// State sums the result up: broken if an objective broke or there is any
// incident, unknown if an objective could not be judged, and otherwise met.
func (r *Result) State() model.State {
	in := func(state model.State) bool {
		return slices.ContainsFunc(r.SLOs, func(s model.Standing) bool { return s.State == state })
	}
	switch {
	case len(r.Incidents) > 0 || in(model.Broken):
		return model.Broken
	case in(model.Unknown):
		return model.Unknown
	}
	return model.Met
}

func (r *Result) addFront(f *Front) {
	totals, in := f.Totals(), &r.Input
	in.Packets, in.Records = in.Packets+totals.Packets, in.Records+totals.Records
	in.Rejected, in.RecordsLost = in.Rejected+totals.Rejected, in.RecordsLost+totals.RecordsLost
	addCounts(&in.Formats, totals.Formats)
	addCounts(&in.Reasons, totals.Reasons)
	addCounts(&in.Other, totals.Other)
	r.Senders = append(r.Senders, f.Senders()...)

	before := r.Limits
	r.Limits = f.Limits()
	r.Limits.Rollup.FoldedFlows += before.Rollup.FoldedFlows
	r.Limits.Rollup.FoldedPaths += before.Rollup.FoldedPaths
	r.Limits.Joiner.Shed += before.Joiner.Shed
	r.Limits.Pathwise.Add(before.Pathwise)
}

func addCounts(into *map[string]uint64, counts map[string]uint64) {
	for key, n := range counts {
		if *into == nil {
			*into = map[string]uint64{}
		}
		(*into)[key] += n
	}
}

func (r *Result) sortIncidents() {
	slices.SortStableFunc(r.Incidents, func(a, b model.Incident) int { return cmp.Compare(a.Start, b.Start) })
}

// noteLostTelemetry keeps a met objective from hiding what it was judged without.
func (r *Result) noteLostTelemetry() {
	const worthSaying = 0.01
	missing := r.Input.RecordsLost + r.Input.Rejected
	share := float64(missing) / float64(missing+r.Input.Records)
	for i := range r.SLOs {
		if s := &r.SLOs[i]; s.State == model.Met && s.Reason == "" && share >= worthSaying {
			s.Reason = model.FormatShare(share) + " of all reports were lost or rejected"
		}
	}
}

// limitCosts says what was given up to stay within the tables' bounds.
func (r *Result) limitCosts(shedByAnalysis uint64) []string {
	var costs []string
	note := func(n uint64, noun, what string) {
		if n > 0 {
			costs = append(costs, fmt.Sprintf("%s %s", model.Plural(n, noun), what))
		}
	}
	note(r.Limits.Rollup.FoldedFlows, "record", "went under a coarser flow, as there were too many flows at once")
	note(r.Limits.Rollup.FoldedPaths, "path", "could not be kept, as there were too many at once")
	note(r.Limits.Joiner.Shed, "packet", "could not be followed to the end, as too many were in flight")
	note(shedByAnalysis, "row", "did not reach the diagnosis, as its tables were full")
	return costs
}
