package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
)

// ReportEvery is how often a collector says how it is.
const ReportEvery = 2 * time.Second

const (
	reportPrefix = "collector/"
	// maxDescribed bounds the senders in a report. All senders' counts are in the coverage rows.
	maxDescribed = 1000
)

// Report is what a collector says of itself, for the analyzer's doctor.
type Report struct {
	Started  model.Time          `json:"started"`
	Intake   *query.Intake       `json:"intake"`
	Totals   decode.Totals       `json:"totals"`
	Senders  []decode.SenderInfo `json:"senders"`
	Limits   []query.Limit       `json:"limits"`
	Findings []query.Finding     `json:"findings"`
}

// Publish stores a collector's state.
func Publish(ctx context.Context, to *clickhouse.Store, name string, state query.State) error {
	r := Report{state.Started, state.Intake, state.Totals, state.Senders, state.Limits, state.Findings}
	if len(r.Senders) > maxDescribed {
		r.Senders = slices.SortedStableFunc(slices.Values(r.Senders), func(a, b decode.SenderInfo) int {
			return cmp.Compare(len(b.Findings), len(a.Findings))
		})[:maxDescribed]
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return to.Remember(ctx, reportPrefix+name, data)
}

// reports is the collectors' latest reports. The counts of runs that have ended
// are kept, as Prometheus takes a counter that falls to have started from zero.
type reports struct {
	latest map[string]*Report
	ended  Report
}

// replace takes the newest reports, and returns a sum to add them to.
func (rs *reports) replace(latest map[string]*Report) (sum Report) {
	for name, old := range rs.latest {
		if r := latest[name]; r == nil || r.Started != old.Started {
			rs.ended.count(old)
		}
	}
	rs.latest = latest
	sum.count(&rs.ended)
	return sum
}

func (all *Report) count(r *Report) {
	if all.Intake == nil {
		all.Intake = &query.Intake{}
	}
	if in, sum := r.Intake, all.Intake; in != nil {
		sum.Received, sum.Used, sum.KernelDrops = sum.Received+in.Received, sum.Used+in.Used, sum.KernelDrops+in.KernelDrops
		addCounts(&sum.Rejected, in.Rejected)
		addCounts(&sum.Shed, in.Shed)
	}
	t, sum := &r.Totals, &all.Totals
	sum.Packets, sum.Records, sum.Rejected, sum.RecordsLost = sum.Packets+t.Packets, sum.Records+t.Records, sum.Rejected+t.Rejected, sum.RecordsLost+t.RecordsLost
	addCounts(&sum.Reasons, t.Reasons)
	addCounts(&sum.Other, t.Other)
	addCounts(&sum.Formats, t.Formats)
}

// add takes in one collector's report. Of one that is gone, only the counts still hold.
func (all *Report) add(name string, r *Report, running bool) {
	all.count(r)
	if all.Senders = append(all.Senders, r.Senders...); !running {
		return
	}
	if r.Intake != nil {
		for _, address := range r.Intake.Listening {
			all.Intake.Listening = append(all.Intake.Listening, address+" on "+name)
		}
	}
	for _, l := range r.Limits {
		l.Name += " on " + name
		all.Limits = append(all.Limits, l)
	}
	for _, f := range r.Findings {
		f.Problem = "Collector " + name + ": " + f.Problem
		all.Findings = append(all.Findings, f)
	}
}

func addCounts(into *map[string]uint64, counts map[string]uint64) {
	for key, n := range counts {
		if *into == nil {
			*into = map[string]uint64{}
		}
		(*into)[key] += n
	}
}
