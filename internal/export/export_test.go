package export_test

import (
	"fmt"
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	client "github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/export/metrics"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/store/memory"
)

func newPlan(t *testing.T, cfg *config.Config) *export.Plan {
	plan, err := export.NewPlan(cfg)
	check(t, err)
	return plan
}

func newExports(t *testing.T, cfg *config.Config, now model.Time) *export.Exports {
	e := export.New(newPlan(t, cfg), now, export.Options{PageURL: "http://127.0.0.1", Log: slog.New(slog.DiscardHandler)})
	t.Cleanup(func() {
		e.Stop()
		e.Wait()
	})
	return e
}

func openIncident(id string, now model.Time) model.Incident {
	return model.Incident{ID: id, Open: true, Span: model.Span{Start: now, End: now}, Cause: model.Loop, Breaches: []model.Breach{{SLO: "web"}}}
}

func TestAlertmanagerHearsAgainOfWhatStillFires(t *testing.T) {
	t.Parallel()
	alertmanager, _ := startAlertmanager(t)
	now := model.TimeOf(time.Now())
	e := newExports(t, &config.Config{}, now)
	e.Incident(openIncident("1", now), false)
	e.Reconfigure(newPlan(t, parseConfig(t, "alerts: {alertmanagers: {url: %q}}", alertmanager+"/api/v2/alerts")))
	var lease, asked time.Time
	for range 2 {
		asked = time.Now()
		eventually(t, "the alert has a longer lease", func() bool {
			now = now.Add(alert.RefreshEvery)
			e.Batch(&model.Batch{Now: now})
			alerts := getJSON[[]struct{ EndsAt time.Time }](t, alertmanager+"/api/v2/alerts")
			longer := len(alerts) == 1 && alerts[0].EndsAt.After(lease)
			if longer {
				lease = alerts[0].EndsAt
			}
			return longer
		})
	}
	e.Stop()
	e.Wait()
	if alerts := getJSON[[]any](t, alertmanager+"/api/v2/alerts"); len(alerts) != 1 || lease.Sub(asked) < 2*alert.RefreshEvery {
		t.Errorf("after a stop it shows %v, until %s", alerts, lease)
	}
}

func TestAWebhookHearsOfAnIncidentThatACrashLeftOpen(t *testing.T) {
	webhook, notices := hook[struct {
		alert.Notice
		Text string
	}](t)
	history := memory.New(memory.DefaultBytes)
	check(t, history.PutIncident(openIncident("7", model.TimeOf(time.Now()))))
	collect(t, server.Options{Store: history, Config: parseConfig(t, "alerts: {page_url: 'https://noc.example/hs/', webhooks: [{url: %q}]}", webhook)})
	if n := next(t, "the webhook is told", notices); n.Status != alert.Interrupted || n.URL != "https://noc.example/hs/#/incidents/7" ||
		!strings.HasPrefix(n.Text, "[interrupted] ") || !strings.HasSuffix(n.Text, n.URL) {
		t.Errorf("%+v", n)
	}
}

func TestLateRowsAddToTheirSecond(t *testing.T) {
	t.Parallel()
	db := startInflux(t, "")
	start := model.TimeOf(time.Now()).Floor(time.Second)
	e := newExports(t, parseConfig(t, "influxdb: {url: %q}", db.url()), start)
	row := model.FlowRow{Span: model.Span{Start: start, End: start + 1e8}, Packets: 3, Flow: model.Flow{Kind: model.PortFlow, DstPort: 443}}
	for tick := range 100 {
		row.Flow.SrcPort = uint16(40000 + tick)
		e.Batch(&model.Batch{Now: start.Add(time.Duration(tick) * 100 * time.Millisecond), Flows: []model.FlowRow{row, row}})
	}
	e.Batch(&model.Batch{Now: start.Add(time.Minute)})
	db.reaches(600, "hopsight", "sum", fmt.Sprintf("SELECT sum(packets) FROM hopsight_flow WHERE time >= %d AND time < %d", start, start+1e6))
	if series := db.query("hopsight", "SHOW SERIES"); len(series) != 1 {
		t.Errorf("the series are %v", series)
	}
	if fields := fmt.Sprint(db.query("hopsight", "SHOW FIELD KEYS")); strings.Contains(fields, "bytes") {
		t.Errorf("packets of no known size have %s", fields)
	}
}

// Debian has no InfluxDB 2, so this checks the request against its documented form.
func TestABucketIsWrittenWithAToken(t *testing.T) {
	requests := make(chan string, 10)
	db := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		requests <- fmt.Sprint(r.Method, " ", r.URL, " ", r.Header.Get("Authorization"), " ", string(body))
		w.WriteHeader(http.StatusNoContent)
	}))
	defer db.Close()
	e := newExports(t, parseConfig(t, "influxdb: {url: %q, org: a&b, bucket: net, token_file: %q}", db.URL+"/db/api/v2/write/", writeFile(t, "t0ken\n")), 0)
	e.Window(model.Window{SLO: "web", State: model.Met, Span: model.Span{Start: 5}})
	e.Batch(&model.Batch{Now: 1e10})
	const want = "POST /db/api/v2/write?bucket=net&org=a%26b Token t0ken hopsight_objective,slo=web state=\"met\",packets=0i,late=0i,lost=0i 5\n"
	if got := next(t, "it writes", requests); got != want {
		t.Error(got)
	}
}

func TestMetricsAreBoundedAndStillAddUp(t *testing.T) {
	e := newExports(t, &config.Config{}, 0)
	b := model.Batch{Now: 1e9}
	const many = metrics.MaxLinks + 500
	for n := range uint64(many) {
		b.Ports = append(b.Ports, model.PortRow{Place: model.Place{Node: model.NodeID(n)}, Packets: 2, HopStats: model.HopStats{DelayMax: 5}})
		b.Coverage = append(b.Coverage, model.Coverage{Span: model.Span{End: 1e9}, Sender: model.Sender{Node: model.NodeID(n)}, Received: 3})
	}
	e.Window(model.Window{SLO: "web", Span: model.Span{End: 60e9}, Packets: 5})
	gather := func() (series map[string]int, sums map[string]float64) {
		registry := client.NewRegistry()
		registry.MustRegister(client.CollectorFunc(e.Metrics([]model.Standing{{Name: "web"}})))
		families, err := registry.Gather()
		check(t, err)
		series, sums = map[string]int{}, map[string]float64{}
		for _, f := range families {
			name := strings.TrimPrefix(f.GetName(), "hopsight_")
			for _, m := range f.Metric {
				series[name], sums[name] = series[name]+1, sums[name]+m.GetCounter().GetValue()
			}
		}
		return series, sums
	}
	e.Batch(&b)
	e.Batch(&model.Batch{Now: 60e9})
	series, sums := gather()
	if series["link_delay_max_seconds"] != metrics.MaxLinks+1 || sums["link_packets_total"] != 2*many || e.Limits()[0].Hits != 500 ||
		series["sender_received_total"] != metrics.MaxSenders+1 || sums["sender_received_total"] != 3*many {
		t.Error(series, sums)
	}
	if series["link_bytes_total"]+series["slo_throughput_bytes_per_second"] > 0 {
		t.Errorf("packets of no known size give %v", series)
	}
	e.Batch(&model.Batch{Now: 72e9})
	if series, _ = gather(); series["link_delay_max_seconds"] != 0 {
		t.Error("a silent link still shows a delay")
	}
}
