package export

import (
	"fmt"
	"strings"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/export/deliver"
	"github.com/hopsight/hopsight/internal/export/geant"
	"github.com/hopsight/hopsight/internal/export/influx"
	"github.com/hopsight/hopsight/internal/export/metrics"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

func (e *Exports) queues() (all []deliver.Stats) {
	if e.writer != nil {
		all = append(all, e.writer.Stats())
	}
	for _, r := range e.receivers {
		all = append(all, r.Stats())
	}
	return all
}

// Metrics copies the counts, and returns a function that sends them, for any goroutine.
func (e *Exports) Metrics(standings []model.Standing) func(chan<- prometheus.Metric) {
	snapshot, queues, names := e.metrics.Snapshot(), e.queues(), e.config
	return func(ch chan<- prometheus.Metric) {
		snapshot.Collect(ch, names, standings)
		metrics.CollectQueues(ch, queues)
	}
}

// Limits describes the bounds on the exporters' queues and tables.
func (e *Exports) Limits() (all []query.Limit) {
	add := func(name string, used, most int, hits uint64, effect, remedy string) {
		all = append(all, query.Limit{Name: name, Used: uint64(used), Max: uint64(most), Hits: hits, Effect: effect, Remedy: remedy})
	}
	load, folded := e.metrics.Load(), "the rest are summed under the node "+metrics.Other
	add("links in /metrics", load.Links, metrics.MaxLinks, load.FoldedLinks, folded, "")
	add("senders in /metrics", load.Senders, metrics.MaxSenders, load.FoldedSenders, folded, "")
	for _, q := range e.queues() {
		add("bytes waiting for "+q.Name, int(q.Bytes), int(q.MaxBytes), q.Overflowed, "the oldest "+q.Noun+"s are given up",
			"Bring the server back, or make it faster. For InfluxDB, max_queue rides out a longer outage.")
	}
	if len(e.receivers) > 0 {
		alerts, shed := e.tracker.Load()
		add("alerts", alerts, alert.MaxAlerts, shed, "a new incident pages nobody", "Turn all_incidents off, or shorten clear_after.")
	}
	if e.rows != nil {
		sums, shed := e.rows.Load()
		add("sums for InfluxDB", sums, influx.MaxSums, shed, "rows are left out of InfluxDB", "Set flows: false under influxdb.")
	}
	if e.geant != nil {
		s := e.geant.Stats()
		add("flows in int_telemetry", s.Flows, geant.MaxFlows, s.Forgotten, "a new flow's points have no jitter or reordering", "")
	}
	return all
}

// Findings says what is wrong with the exporters.
func (e *Exports) Findings() (all []query.Finding) {
	add := func(harmless bool, remedy, format string, args ...any) {
		all = append(all, query.Finding{Problem: fmt.Sprintf(format, args...), Remedy: remedy, Harmless: harmless})
	}
	for _, q := range e.queues() {
		if !q.DownSince.IsZero() {
			add(false, "Check the server, and its address and login in the config. A reload keeps what waits.",
				"Writing to %s has failed since %s, with %s waiting: %s.", q.Name, model.FormatTime(model.TimeOf(q.DownSince)),
				model.Plural(q.Waiting, q.Noun), strings.TrimSuffix(q.LastError, "."))
		}
		if q.Refused > 0 {
			add(false, "Mend what the server objects to. What it refused is not sent again.",
				"The server refused %s sent to %s: %s.", model.Plural(q.Refused, q.Noun), q.Name, strings.TrimSuffix(q.LastRefusal, "."))
		}
		if q.Expired > 0 {
			add(false, "Run hopsight incidents to see what nobody was told of.",
				"Gave up on %s after failing to reach %s for %s.", model.Plural(q.Expired, q.Noun), q.Name, model.FormatDuration(q.Patience))
		}
	}
	if e.geant == nil {
		return all
	}
	s := e.geant.Stats()
	if s.Unrelated > 0 {
		add(true, "Synchronise the nodes' clocks, or go by hop_delay, which needs no common clock.",
			"%s went to int_telemetry without delay or a link_delay, as the nodes' clocks are unrelated (last seen between %s and %s).",
			model.Plural(s.Unrelated, "packet"), e.nodeName(s.Between[0]), e.nodeName(s.Between[1]))
	}
	if s.Skipped > 0 {
		add(s.Packets > 0, "They are in the hopsight_ measurements. For int_telemetry, have the sinks report INT stacks.",
			"%s did not go to int_telemetry, which holds only sinks' reports of a whole path.", model.Plural(s.Skipped, "record"))
	}
	return all
}

func (e *Exports) nodeName(n model.Node) string {
	return model.Place{Node: n, Port: model.NoPort}.Label(e.config).String()
}
