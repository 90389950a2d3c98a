package api

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promhttp"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

func metricsHandler(service *query.Service, given *prometheus.Registry, more []prometheus.Collector) http.Handler {
	own := prometheus.NewRegistry()
	own.MustRegister(metrics{service})
	own.MustRegister(more...)
	if given == nil {
		given = prometheus.NewRegistry()
		given.MustRegister(collectors.NewGoCollector(), collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}))
	}
	return promhttp.HandlerFor(prometheus.Gatherers{own, given}, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// metrics reads the collector's state at each scrape, so the hot path counts nothing twice.
type metrics struct{ service *query.Service }

// Describe leaves the collector unchecked: which metrics it has depends on the state.
func (metrics) Describe(chan<- *prometheus.Desc) {}

// sampler sends one sample. Its labels are names and values in turn.
type sampler chan<- prometheus.Metric

func (out sampler) send(name, help string, value float64, labels ...string) {
	kind := prometheus.GaugeValue
	if strings.HasSuffix(name, "_total") {
		kind = prometheus.CounterValue
	}
	var names, values []string
	for i := 0; i < len(labels); i += 2 {
		names, values = append(names, labels[i]), append(values, strings.ToValidUTF8(labels[i+1], "?"))
	}
	out <- prometheus.MustNewConstMetric(prometheus.NewDesc("hopsight_"+name, help, names, nil), kind, value, values...)
}

func (out sampler) sendEach(name, help, label string, counts map[string]uint64) {
	for key, n := range counts {
		out.send(name, help, float64(n), label, key)
	}
}

func (m metrics) Collect(ch chan<- prometheus.Metric) {
	out, state := sampler(ch), m.service.State()
	for _, s := range state.SLOs {
		for _, possible := range []model.State{model.Met, model.Broken, model.Unknown} {
			out.send("slo_state", "1 for the objective's present state, and 0 for the others.",
				map[bool]float64{true: 1}[s.State == possible], "slo", s.Name, "state", string(possible))
		}
	}
	if in := state.Intake; in != nil {
		out.send("datagrams_received_total", "Datagrams read from the network: used, rejected and shed together.", float64(in.Received))
		out.send("datagrams_used_total", "Datagrams that were decoded.", float64(in.Used))
		out.sendEach("datagrams_rejected_total", "Datagrams that could not be decoded.", "reason", in.Rejected)
		out.sendEach("datagrams_shed_total", "Datagrams that were discarded unread.", "reason", in.Shed)
		out.send("kernel_drops_total", "Datagrams that the kernel dropped before they were received.", float64(in.KernelDrops))
	}
	out.sendEach("records_total", "Telemetry records decoded.", "format", state.Decoded().Formats)
	out.send("senders", "Senders heard since the collector started.", float64(len(state.Senders)))
	for _, l := range state.Limits {
		out.send("limit_used", "Entries in a bounded table.", float64(l.Used), "limit", l.Name)
		out.send("limit_max", "The bound on a table.", float64(l.Max), "limit", l.Name)
		out.send("limit_hits_total", "Times that a table was full.", float64(l.Hits), "limit", l.Name)
	}
	ctx, cancel := context.WithTimeout(context.Background(), 5*time.Second)
	defer cancel()
	info, err := m.service.History(ctx)
	problems := len(info.Warnings)
	if err != nil {
		problems++
	}
	out.send("history_problems", "Things wrong with the history, such as a full disk. The doctor command names them.", float64(problems))
	if err == nil {
		out.send("history_bytes", "Space that the history takes.", float64(info.Bytes))
	}
	if info.Span != (model.Span{}) {
		out.send("history_oldest_timestamp_seconds", "The start of the oldest record.", time.Duration(info.Span.Start).Seconds())
		out.send("history_newest_timestamp_seconds", "The end of the newest record.", time.Duration(info.Span.End).Seconds())
	}
}
