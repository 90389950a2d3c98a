package export_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/testenv"
)

// The network is slow, so that a busy test machine keeps up.
const burst = `
duration: 6s
topology: {kind: leaf-spine, leaves: 3, spines: 1, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: backup, at: leaf2, address: 10.2.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
slos:
  - {name: 'check "out", EU', match: {dst: 10.3.0.1}, latency: {p95: 20ms}, loss: 1%}
traffic:
  - {from: web, to: checkout, rate: 3Mbit/s, connections: 2}
  - {from: backup, to: storage, rate: 1Mbit/s, bursts: [{start: 3s, end: 3.8s, rate: 9Mbit/s}]}
`

const objective = `check "out", EU`

// hook is a webhook that keeps what it gets.
func hook[T any](t testing.TB) (address string, got chan T) {
	got = make(chan T, 100)
	s := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var body T
		if err := json.NewDecoder(r.Body).Decode(&body); err != nil {
			t.Error(err)
		}
		got <- body
	}))
	t.Cleanup(s.Close)
	return s.URL, got
}

func next[T any](t testing.TB, what string, from chan T) T {
	t.Helper()
	eventually(t, what, func() bool { return len(from) > 0 })
	return <-from
}

type notification struct {
	Status string
	Alerts []struct {
		Labels, Annotations map[string]string
		GeneratorURL        string
	}
}

// startAlertmanager returns its address, and what it would send to the person on call.
func startAlertmanager(t testing.TB) (string, chan notification) {
	pager, pages := hook[notification](t)
	addr := testenv.FreeAddr(t)
	settings := writeFile(t, fmt.Sprintf("route: {receiver: pager, group_wait: 100ms, group_interval: 500ms}\n"+
		"receivers: [{name: pager, webhook_configs: [{url: %q, send_resolved: true}]}]", pager))
	launch(t, "http://"+addr+"/-/ready", "prometheus-alertmanager",
		"--config.file="+settings, "--storage.path="+t.TempDir(), "--web.listen-address="+addr, "--cluster.listen-address=")
	return "http://" + addr, pages
}

type prometheus string

func startPrometheus(t testing.TB, s *server.Server) prometheus {
	addr := testenv.FreeAddr(t)
	settings := writeFile(t, fmt.Sprintf("global: {scrape_interval: 1s, evaluation_interval: 1s}\nrule_files: [%q]\n"+
		"scrape_configs: [{job_name: hopsight, static_configs: [{targets: [%q]}]}]", rulesFile(t), strings.TrimPrefix(s.URL(), "http://")))
	launch(t, "http://"+addr+"/-/ready", "prometheus", "--config.file="+settings, "--storage.tsdb.path="+t.TempDir(), "--web.listen-address="+addr)
	return prometheus("http://" + addr)
}

func rulesFile(t testing.TB) string {
	return testenv.Checkout(t, "contrib/prometheus/hopsight.rules.yml")
}

func (p prometheus) values(t testing.TB, q string) (values []float64) {
	t.Helper()
	answer := getJSON[struct {
		Data struct{ Result []struct{ Value [2]any } }
	}](t, string(p)+"/api/v1/query?"+url.Values{"query": {q}}.Encode())
	for _, r := range answer.Data.Result {
		n, err := strconv.ParseFloat(r.Value[1].(string), 64)
		check(t, err)
		values = append(values, n)
	}
	return values
}

func promtool(t testing.TB, stdin string, args ...string) {
	t.Helper()
	cmd := exec.Command(testenv.Program(t, "promtool"), args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Errorf("promtool %v: %v\n%s", args, err, out)
	}
}

func TestPromtoolAcceptsTheRules(t *testing.T) {
	promtool(t, "", "check", "rules", rulesFile(t))
	promtool(t, "", "test", "rules", "testdata/rules_test.yml")
}

func TestAnIncidentReachesEveryServer(t *testing.T) {
	t.Parallel()
	testenv.RealTime(t, testAnIncidentReachesEveryServer)
}

func testAnIncidentReachesEveryServer(t testing.TB) {
	db := startInflux(t, "")
	alertmanager, pages := startAlertmanager(t)
	webhook, notices := hook[alert.Notice](t)
	dir := t.TempDir()
	run(t, "sim", writeFile(t, burst), "--out", dir, "--telemetry", "int-xd")
	network, err := os.ReadFile(filepath.Join(dir, "hopsight.yaml"))
	check(t, err)
	settings := func(clearAfter string) *config.Config {
		return parseConfig(t, "%s\ninfluxdb: {url: %q}\nalerts: {alertmanagers: [{url: %q}], webhooks: [{url: %q}], clear_after: %s, labels: {site: ams}}",
			network, db.url(), alertmanager, webhook, clearAfter)
	}
	s := collect(t, server.Options{Config: settings("1h")})
	prom := startPrometheus(t, s)
	eventually(t, "Prometheus scrapes", func() bool { return len(prom.values(t, "up == 1")) > 0 })
	run(t, "replay", filepath.Join(dir, "reports.pcap"), "--to", s.Addrs()[0].String())

	fired, page := next(t, "the webhook fires", notices), next(t, "Alertmanager pages", pages)
	link := s.URL() + "/#/incidents/1"
	if fired.Status != alert.Firing || fired.URL != link || !strings.Contains(fired.Verdict, "spine1") || fired.Incident.Breaches[0].SLO != objective {
		t.Errorf("the webhook got %+v", fired)
	}
	a := page.Alerts[0]
	if page.Status != "firing" || a.GeneratorURL != link || !strings.Contains(a.Annotations["summary"], "spine1") ||
		a.Labels["slo"] != objective || a.Labels["node"] != "spine1" || a.Labels["site"] != "ams" {
		t.Errorf("Alertmanager sent %+v", page)
	}
	active := func() int { return len(getJSON[[]any](t, alertmanager+"/api/v2/alerts")) }
	if n := active(); n != 1 {
		t.Errorf("Alertmanager shows %d alerts", n)
	}

	shows(t, s, "/metrics", "hopsight_incidents_open 0")
	checkMetrics(t, s, prom)

	// The alert outlives a reload, and ends by the new rule.
	check(t, s.Reload(func() (*config.Config, error) { return settings("0s"), nil }))
	resolved, page := next(t, "the webhook resolves", notices), next(t, "Alertmanager resolves", pages)
	if resolved.Status != alert.Resolved || resolved.ID != fired.ID || resolved.Incident.Culprits[0].Src != "10.2.0.1" || page.Status != "resolved" || active() != 0 {
		t.Errorf("the webhook got %+v, and Alertmanager sent %+v", resolved, page)
	}
	// A collector that stops waits only a few seconds for InfluxDB.
	packets := float64(s.Service().State().SLOs[0].Packets)
	for _, from := range []string{"hopsight_objective", "hopsight_flow WHERE dst_name = 'checkout'"} {
		db.reaches(max(packets, 1), "hopsight", "sum", "SELECT sum(packets) FROM "+from)
	}
	db.reaches(1, "hopsight", "count", `SELECT count(verdict) FROM hopsight_incident WHERE "open" = false`)
	check(t, s.Close())
	if len(notices) > 0 {
		t.Errorf("a third notice: %+v", <-notices)
	}
	points := db.query("hopsight", "SELECT * FROM hopsight_incident")
	if len(points) != 1 || points[0]["open"] != false || points[0]["verdict"] != resolved.Verdict || points[0]["slos"] != objective {
		t.Errorf("InfluxDB has %v", points)
	}
}

// lately lets a test be slow to ask about a gauge that lapses.
func lately(q string) string { return "(" + q + ")[10m:1s]" }

func checkMetrics(t testing.TB, s *server.Server, prom prometheus) {
	exposition, err := get(s.URL() + "/metrics")
	check(t, err)
	promtool(t, exposition, "check", "metrics")

	// The burst adds 2 Mbit/s more than the port carries for 0.8 s, which takes 160 ms to drain.
	for q, want := range map[string][2]float64{
		`hopsight_slo_delay_seconds{statistic="max"}`:                       {0.1, 0.3},
		`max(hopsight_link_delay_max_seconds{node="spine1", next="leaf3"})`: {0.1, 0.3},
		`max(hopsight_link_delay_max_seconds{node="leaf1"})`:                {0, 0.02},
		`hopsight_slo_budget_burnt_ratio{target="p95 < 20ms"}`:              {2, 6},
		`hopsight_incidents_total{cause="contention"}`:                      {1, 1},
		`sum(hopsight_sender_received_total) / sum(hopsight_records_total)`: {1, 1},
	} {
		var got []float64
		for deadline := time.Now().Add(time.Minute); len(got) != 1 || got[0] < want[0] || got[0] > want[1]; time.Sleep(100 * time.Millisecond) {
			if got = prom.values(t, "max_over_time("+lately(q)+")"); time.Now().After(deadline) {
				t.Fatalf("%s is %v, want %v", q, got, want)
			}
		}
	}

	text, err := os.ReadFile(testenv.Checkout(t, "contrib/grafana/hopsight.json"))
	check(t, err)
	var dashboard struct {
		Templating struct {
			List []struct{ Type, Query string }
		}
		Panels []struct{ Targets []struct{ Expr string } }
	}
	check(t, json.Unmarshal(text, &dashboard))
	var queries []string
	for _, v := range dashboard.Templating.List {
		if m := regexp.MustCompile(`^label_values\((\w+), (\w+)\)$`).FindStringSubmatch(v.Query); v.Type == "query" {
			queries = append(queries, m[1]+"{"+m[2]+`!=""}`)
		}
	}
	variables := strings.NewReplacer("$instance", ".*", "$slo", ".*", "$node", ".*", "$__rate_interval", "1m", "$__range", "3h")
	for _, panel := range dashboard.Panels {
		for _, target := range panel.Targets {
			queries = append(queries, variables.Replace(target.Expr))
		}
	}
	for _, q := range queries {
		eventually(t, "there is an answer to "+q, func() bool { return len(prom.values(t, "last_over_time("+lately(q)+")")) > 0 })
	}
	if len(queries) < 20 {
		t.Errorf("found only %d queries", len(queries))
	}

	rules, err := os.ReadFile(rulesFile(t))
	check(t, err)
	for _, name := range regexp.MustCompile(`hopsight_\w+`).FindAllString(string(rules), -1) {
		// This one appears with the first datagram that is shed.
		if !strings.Contains(exposition, "# TYPE "+name+" ") && name != "hopsight_datagrams_shed_total" {
			t.Errorf("a rule uses %s, which is no metric", name)
		}
	}
	eventually(t, "Prometheus has evaluated every rule", func() bool {
		state, _ := get(string(prom) + "/api/v1/rules")
		return strings.Count(state, `"health":"ok"`) == strings.Count(string(rules), "- alert:")
	})
}
