//go:build linux

package cluster_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store/clickhouse/clickhousetest"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const asCommand = "HOPSIGHT_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

// process is `hopsight serve` as a user runs it.
type process struct {
	*exec.Cmd
	args     []string
	logFile  string
	udp, url string
}

func spawn(t testing.TB, args ...string) *process {
	t.Helper()
	p := &process{args: args, logFile: filepath.Join(t.TempDir(), "log")}
	log, err := os.Create(p.logFile)
	check(t, err)
	defer log.Close()
	p.Cmd = exec.Command(os.Args[0], append([]string{"serve", "--http", "127.0.0.1:0"}, args...)...)
	p.Env, p.Stderr = append(os.Environ(), asCommand+"=1", "HOPSIGHT_TOKEN="), log
	check(t, p.Start())
	t.Cleanup(func() {
		if p.kill(); strings.Contains(p.log(), "DATA RACE") {
			t.Error("a race")
		}
		if t.Failed() {
			t.Logf("%v\n%s", args, p.log())
		}
	})
	find := func(key string) string {
		if m := regexp.MustCompile(" " + key + `=(\S+)\n`).FindStringSubmatch(p.log()); m != nil {
			return m[1]
		}
		return ""
	}
	eventually(t, "it serves", func() bool { p.url, p.udp = find("url"), find("udp"); return p.url != "" })
	return p
}

func (p *process) log() string {
	text, _ := os.ReadFile(p.logFile)
	return string(text)
}

func (p *process) kill() {
	_ = p.Process.Kill()
	_ = p.Wait()
}

func (p *process) get(t testing.TB, path string, into any) (status int, body string) {
	t.Helper()
	resp, err := http.Get(p.url + "/api/v1/" + path)
	check(t, err)
	defer resp.Body.Close()
	data, err := io.ReadAll(resp.Body)
	if check(t, err); resp.StatusCode == http.StatusOK {
		check(t, json.Unmarshal(data, into))
	}
	return resp.StatusCode, string(data)
}

func (p *process) status(t testing.TB) (s query.Status) {
	t.Helper()
	p.get(t, "status", &s)
	return s
}

type deployment struct {
	reshuffler, analyzer *process
	collectors           []*process
	mu                   sync.Mutex
	// alerts is the status and id of each webhook.
	alerts []string
}

// deploy gives the reshuffler an address of its own, as raw sockets have no ports.
func deploy(t testing.TB, servers []*clickhousetest.Server, r *run, host byte, settings string) *deployment {
	d := &deployment{}
	hook := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, req *http.Request) {
		var notice struct{ Status, ID string }
		_ = json.NewDecoder(req.Body).Decode(&notice)
		d.mu.Lock()
		defer d.mu.Unlock()
		d.alerts = append(d.alerts, notice.Status+" "+notice.ID)
	}))
	t.Cleanup(hook.Close)
	url, _ := clickhousetest.NewURL(servers...)
	text, err := r.config.YAML()
	check(t, err)
	file := filepath.Join(t.TempDir(), "hopsight.yaml")
	text = fmt.Appendf(text, "serve: {store: %q, %s}\nalerts: {all_incidents: true, clear_after: 1h, webhooks: [{url: %q}]}\n", url, settings, hook.URL)
	check(t, os.WriteFile(file, text, 0o600))
	listen := fmt.Sprintf("127.84.%d.%d:0", os.Getpid()%251, host) // no other test gets a killed one's port
	for _, name := range []string{"a", "b"} {
		d.collectors = append(d.collectors, spawn(t, "--config", file, "--role", "collector", "--name", name, "--listen", listen, "--data", t.TempDir()))
	}
	d.reshuffler = spawn(t, "--config", file, "--role", "reshuffler", "--listen", fmt.Sprintf("127.83.%d.%d:0", os.Getpid()%251, host),
		"--collectors", d.collectors[0].udp+","+d.collectors[1].udp)
	d.analyzer = spawn(t, "--config", file, "--role", "analyzer")
	eventually(t, "both collectors have joined", func() bool { return strings.Count(d.analyzer.log(), "has joined") == 2 })
	return d
}

// play sends a run's frames at their own pace, each sender from an address of its own.
func (d *deployment) play(t testing.TB, r *run) {
	to, conns := netip.MustParseAddrPort(d.reshuffler.udp), map[model.Addr]net.Conn{}
	began := time.Now()
	for _, f := range r.frames {
		var p packet.Packet
		err := p.Parse(f.Link, f.Data)
		conn, gre := conns[p.Flow.Src], p.Flow.Proto == packet.ProtoGRE
		if from := loopback(p.Flow.Src).IP().AsSlice(); conn == nil && err == nil {
			if gre {
				conn, err = net.DialIP("ip4:47", &net.IPAddr{IP: from}, &net.IPAddr{IP: to.Addr().AsSlice()})
			} else {
				conn, err = net.DialUDP("udp4", &net.UDPAddr{IP: from}, net.UDPAddrFromAddrPort(to))
			}
			if err == nil {
				conns[p.Flow.Src] = conn
				defer conn.Close()
			}
		}
		if err == nil {
			time.Sleep(f.Time.Sub(r.frames[0].Time) - time.Since(began))
			at := p.PayloadAt
			if gre {
				at = p.TransportAt
			}
			_, err = conn.Write(p.Data[at:p.End()])
		}
		if err != nil {
			t.Error(err)
			return
		}
	}
}

func loopback(a model.Addr) model.Addr { return model.Addr{Lo: a.Lo&^(0xff<<24) | 127<<24} }

// judged waits until the analyzer has passed the present and every incident has closed.
func (d *deployment) judged(t testing.TB) (s query.Status) {
	t.Helper()
	after := model.TimeOf(time.Now().Add(4 * time.Second))
	eventually(t, "all is judged", func() bool {
		s = d.analyzer.status(t)
		return s.Now.Add(-5*time.Second) > after && !strings.Contains(fmt.Sprint(s.Telemetry.Problems, s.Current), "behind") &&
			!strings.Contains(fmt.Sprint(s.Current), "warming") && !slices.ContainsFunc(s.Incidents, func(in model.Incident) bool { return in.Open })
	})
	return s
}

func (d *deployment) awaitAlert(t testing.TB) {
	t.Helper()
	eventually(t, "the alert has fired", func() bool { d.mu.Lock(); defer d.mu.Unlock(); return len(d.alerts) > 0 })
}

func (d *deployment) expectSameAsAnalyze(t testing.TB, r *run) {
	t.Helper()
	want, got := r.analyze(), d.judged(t)
	if len(want.Incidents) != 1 || gist(got.Incidents) != gist(want.Incidents) {
		t.Fatalf("the cluster found\n%sanalyze found\n%s", gist(got.Incidents), gist(want.Incidents))
	}
	var doctor query.Doctor
	d.analyzer.get(t, "doctor", &doctor)
	var received, lost uint64
	for _, s := range doctor.Senders {
		received, lost = received+s.Received, lost+s.Lost
	}
	if received != want.Input.Records || lost != 0 {
		t.Errorf("history has %d records and %d lost, of %d sent", received, lost, want.Input.Records)
	}
	for _, c := range d.collectors {
		if c.get(t, "doctor", &doctor); doctor.Input.Records == 0 {
			t.Error("a collector had no share")
		}
	}
	if _, body := d.reshuffler.get(t, "doctor", new(any)); strings.Contains(body, "No telemetry has arrived") {
		t.Errorf("the reshuffler's doctor says %s", body)
	}
	d.awaitAlert(t)
	d.mu.Lock()
	defer d.mu.Unlock()
	if !slices.Equal(d.alerts, []string{"firing 1"}) {
		t.Errorf("the alerts were %q", d.alerts)
	}
}

// A starved test machine must not look like a dead collector.
const patient = "wait: 2m, dead_after: 2m"

// The deployments run at once, as they mostly wait.
func TestADeploymentGivesTheIncidentsOfAnalyze(t *testing.T) {
	servers := clickhousetest.Start(t, 2)
	var all sync.WaitGroup
	start := func(name string, test func(testing.TB)) {
		all.Go(func() { t.Run(name, func(t *testing.T) { testenv.RealTime(t, test) }) })
	}
	for i, telemetry := range []sim.Telemetry{sim.INTMD, sim.Pathwise, sim.Mirrors} {
		start(string(telemetry), func(t testing.TB) { testTelemetry(t, servers, telemetry, byte(1+i)) })
	}
	// About one run in twenty counts a few records too many. testClickHouseKilled then logs any row that was stored twice.
	all.Go(func() {
		t.Run("ClickHouse and the analyzer are killed", func(t *testing.T) { testenv.Twice(t, testClickHouseKilled) })
	})
	start("a collector is killed", func(t testing.TB) { testCollectorKilled(t, servers) })
	start("an alert is renewed while nothing is judged", func(t testing.TB) { testAlertRenewed(t, servers) })
	all.Wait()
}

func testTelemetry(t testing.TB, servers []*clickhousetest.Server, telemetry sim.Telemetry, host byte) {
	scenario := burst
	if telemetry == sim.Mirrors { // they carry no delays
		testenv.Root(t)
		scenario = blackhole
	}
	r := simulate(t, scenario, telemetry)
	for i := 0; telemetry == sim.Mirrors && i < len(r.config.Nodes); i++ {
		r.config.Nodes[i].Address = loopback(model.AddrOf(r.config.Nodes[i].Address)).IP()
	}
	d := deploy(t, servers, r, host, patient)
	d.play(t, r)
	d.expectSameAsAnalyze(t, simulate(t, scenario, telemetry))
}

func testClickHouseKilled(t testing.TB) {
	servers, r := clickhousetest.Start(t, 2), simulate(t, burst, sim.Pathwise)
	d := deploy(t, servers, r, 4, patient)
	var playing sync.WaitGroup
	defer playing.Wait()
	playing.Go(func() { d.play(t, r) })
	eventually(t, "rows are stored", func() bool { return d.analyzer.status(t).History.Span != nil })
	servers[1].Kill()
	if code, body := d.analyzer.get(t, "flows", new(any)); code != http.StatusServiceUnavailable || !strings.Contains(body, servers[1].Host) {
		t.Errorf("with a shard down, a question gave %d: %s", code, body)
	}
	servers[0].Kill()
	playing.Wait()
	servers[0].Restart(t)
	servers[1].Restart(t)
	d.awaitAlert(t)
	d.analyzer.kill()
	d.analyzer = spawn(t, d.analyzer.args...)
	d.expectSameAsAnalyze(t, r)
	for _, s := range servers {
		db := strings.TrimSpace(s.Query(t, "SELECT database FROM system.tables WHERE name = 'coverage'"))
		if twice := s.Query(t, "SELECT writer, batch, seq FROM "+db+".coverage GROUP BY writer, batch, seq HAVING count() > 1"); strings.TrimSpace(twice) != "" {
			t.Errorf("%s stores these rows twice:\n%s", s.Host, twice)
		}
	}
}

// Alertmanager takes an alert that is not renewed for resolved.
func testAlertRenewed(t testing.TB, servers []*clickhousetest.Server) {
	var posted atomic.Bool
	alertmanager := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) { posted.Store(true) }))
	t.Cleanup(alertmanager.Close)
	d, file := newDesk(t, servers, nil, 0), filepath.Join(t.TempDir(), "hopsight.yaml")
	now := model.TimeOf(time.Now())
	check(t, d.store.PutIncident(model.Incident{ID: "1", Open: true, Span: model.Span{Start: now, End: now}, Cause: model.Loop, Breaches: []model.Breach{{SLO: "web"}}}))
	check(t, d.store.Flush(t.Context()))
	check(t, os.WriteFile(file, fmt.Appendf(nil, "alerts: {alertmanagers: [{url: %q}]}", alertmanager.URL), 0o600))
	spawn(t, "--config", file, "--role", "analyzer", "--store", d.url)
	eventually(t, "Alertmanager hears of it", posted.Load)
}

func testCollectorKilled(t testing.TB, servers []*clickhousetest.Server) {
	r := simulate(t, strings.Replace(healthy, "duration: 6s", "duration: 14s", 1), sim.Pathwise)
	d := deploy(t, servers, r, 5, "wait: 4s")
	var playing sync.WaitGroup
	defer playing.Wait()
	playing.Go(func() { d.play(t, r) })
	eventually(t, "a window is judged", func() bool { s := d.analyzer.status(t); return len(s.SLOs) > 0 && s.SLOs[0].Windows > 0 })
	d.collectors[1].kill()
	killed := model.TimeOf(time.Now())
	playing.Wait()
	s := d.judged(t)
	if len(s.Incidents) > 0 || s.State != model.Unknown || !strings.Contains(fmt.Sprint(s.Warnings), "the collector b was missing") {
		t.Errorf("the status is %s, with the warnings %q and the incidents\n%s", s.State, s.Warnings, gist(s.Incidents))
	}
	eventually(t, "the other has taken its share", func() bool {
		_, body := d.analyzer.get(t, "doctor", new(any))
		return strings.Contains(body, "The collector b is out, and the others have taken its share")
	})
	since, until := killed.UTC().Format(time.RFC3339Nano), killed.Add(2*time.Second).UTC().Format(time.RFC3339Nano)
	var flows bytes.Buffer
	if code := cli.Run(t.Context(), []string{"status", "--server", d.analyzer.url, "--since", since, "--until", until}, nil, &flows, &flows); code != 3 {
		t.Errorf("status exits with %d:\n%s", code, &flows)
	}
	check(t, d.collectors[0].Process.Signal(syscall.SIGTERM))
	check(t, d.collectors[0].Wait())
}
