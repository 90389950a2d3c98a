package server_test

import (
	"bytes"
	"crypto/x509"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/local"
	"github.com/hopsight/hopsight/internal/store/memory"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func onLoopback(o server.Options) server.Options {
	o.Flags = o.Flags.Over(config.Serve{Listen: []string{"127.0.0.1:0"}, HTTP: "127.0.0.1:0"})
	if o.Flags.Data == "" && o.Store == nil {
		o.Store = memory.New(memory.DefaultBytes)
	}
	o.UDPOnly = true
	return o
}

func start(t testing.TB, o server.Options) *server.Server {
	t.Helper()
	s, err := server.Start(t.Context(), onLoopback(o))
	check(t, err)
	t.Cleanup(func() { check(t, s.Close()) })
	return s
}

// ask asks over HTTP.
func ask[T any](t testing.TB, url, path string) (answer T) {
	t.Helper()
	client, err := api.NewClient(url, "")
	check(t, err)
	check(t, client.Ask(t.Context(), path, nil, &answer))
	return answer
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

// inRealTime is for what a stall of the machine can spoil: it fails only if every try does.
func inRealTime(t *testing.T, try func() error) {
	t.Helper()
	const tries = 4
	for range tries {
		err := try()
		if err == nil {
			return
		}
		t.Log(err)
	}
	t.Errorf("that was %d times in a row", tries)
}

func dial(t testing.TB, to string) (send func([]byte)) {
	t.Helper()
	c, err := net.Dial("udp", to)
	check(t, err)
	t.Cleanup(func() { _ = c.Close() })
	return func(payload []byte) {
		_, err := c.Write(payload)
		check(t, err)
	}
}

func problems(findings []query.Finding) (text string) {
	for _, f := range findings {
		text += f.Problem + "\n"
	}
	return text
}

func TestEveryDatagramIsAccountedFor(t *testing.T) {
	reports := simulate(t, healthy, sim.INTMD, 0).payloads()
	s := start(t, server.Options{QueueBytes: 32 << 10})
	send, sent := dial(t, s.Addrs()[0].String()), uint64(0)
	offer := func(payloads ...[]byte) {
		for _, p := range payloads {
			send(p)
			sent++
		}
		eventually(t, "all have come", func() bool { return s.Backlog().Received+s.Backlog().KernelDrops == sent })
	}
	offer(reports[:20]...)
	offer(reports[19], []byte("hello"), nil, reports[20][:30])
	resume := s.Stall()
	offer(reports[21:1000]...)
	resume()
	check(t, s.Reload(func() (*config.Config, error) { return config.Parse("f", []byte("serve: {allow: 192.0.2.0/24}")) }))
	offer(reports[1000:1007]...)

	var d query.Doctor
	eventually(t, "all are decoded", func() bool {
		d = ask[query.Doctor](t, s.URL(), "doctor")
		if in := d.Intake; in.Received != in.Used+query.Sum(in.Rejected)+query.Sum(in.Shed) {
			t.Fatalf("the counts do not add up: %+v", in)
		}
		return d.Intake.Received+d.Intake.KernelDrops == sent
	})
	in := d.Intake
	if in.Used != d.Input.Records || in.Used < 20 || in.Rejected["sender not allowed"] != 7 || query.Sum(in.Rejected) != 7+4 || in.Shed["overload"] == 0 {
		t.Errorf("%+v, with %d records", in, d.Input.Records)
	}
	if text := problems(d.Findings); !strings.Contains(text, "overload") {
		t.Errorf("doctor says:\n%s", text)
	}
}

// easyObjective is met by a few of [traffic.Reports], however slowly they come.
func easyObjective(t *testing.T) *config.Config {
	cfg, err := config.Parse("f", []byte("slos: [{name: all, latency: {p50: 1ms}}]"))
	check(t, err)
	return cfg
}

func TestASilentSenderTurnsItsObjectivesUnknown(t *testing.T) {
	t.Parallel()
	s := start(t, server.Options{Config: easyObjective(t)})
	current := func() model.Standing { return ask[query.Status](t, s.URL(), "status").Current[0] }
	if got := current(); got.State != model.Unknown {
		t.Errorf("before any report: %+v", got)
	}
	send, stream := dial(t, s.Addrs()[0].String()), traffic.Reports(traffic.Load{Flows: 5, PerSecond: 100, PerRow: 2})
	eventually(t, "the objective is met", func() bool {
		for range 50 {
			send(stream(model.TimeOf(time.Now()))[traffic.Headers:])
		}
		return current().State == model.Met
	})
	eventually(t, "the objective is unknown", func() bool { return current().State == model.Unknown })
	if got := current(); !strings.Contains(got.Reason, "no telemetry") {
		t.Errorf("the reason is %q", got.Reason)
	}
}

func TestIncidentsCarryOnAcrossRestarts(t *testing.T) {
	dir, now := t.TempDir(), model.TimeOf(time.Now())
	crashed, err := local.Open(dir, local.Options{})
	check(t, err)
	check(t, errors.Join(crashed.PutIncident(model.Incident{ID: "41", Span: model.Span{Start: now, End: now}, Open: true}), crashed.Close()))

	run := simulate(t, burst, sim.INTMD, tomorrow())
	s := start(t, server.Options{Config: run.config, Flags: config.Serve{Data: dir}})
	run.feed(s, run.start.Add(3500*time.Millisecond)) // stops while the burst goes on
	check(t, s.Close())

	history, err := local.Open(dir, local.Options{})
	check(t, err)
	defer func() { check(t, history.Close()) }()
	var ids []string
	check(t, history.Incidents(t.Context(), store.Scan{Span: store.Always}, func(in *model.Incident) error {
		if ids = append(ids, in.ID); in.Open || !strings.Contains(in.Evidence[len(in.Evidence)-1], "may have lasted longer") {
			t.Errorf("%+v", in)
		}
		return nil
	}))
	if slices.Sort(ids); fmt.Sprint(ids) != "[41 42]" {
		t.Errorf("the incidents are %v", ids)
	}
}

func TestPathsAreKnownAfterARestart(t *testing.T) {
	run := simulate(t, healthy, sim.Pathwise, tomorrow())
	// unresolved runs a collector on a short stretch of the reports.
	unresolved := func(dir string, from time.Duration) (rows, unknown int) {
		s := start(t, server.Options{Config: run.config, Flags: config.Serve{Data: dir}, OnBatch: func(b *model.Batch) {
			for _, r := range b.Flows {
				if rows++; slices.ContainsFunc(r.Path.Steps, func(s model.Step) bool { return !s.Node.Known() }) {
					unknown++
				}
			}
		}})
		run.from(from).feed(s, run.start.Add(from+200*time.Millisecond))
		check(t, s.Close())
		return rows, unknown
	}
	// Nodes repeat their announcements, so find a stretch that has too few.
	late := 2 * time.Second
	for _, unknown := unresolved(t.TempDir(), late); unknown == 0; _, unknown = unresolved(t.TempDir(), late) {
		if late += 100 * time.Millisecond; late > 6*time.Second {
			t.Fatal("every stretch of reports resolves its paths, so this tests nothing")
		}
	}
	dir := t.TempDir()
	unresolved(dir, 0)
	if rows, unknown := unresolved(dir, late); rows == 0 || unknown > 0 {
		t.Errorf("%d of %d rows have an unresolved path", unknown, rows)
	}
}

func TestOnlyLoopbackIsServedWithoutAToken(t *testing.T) {
	for _, address := range []string{":0", "0.0.0.0:0", "[::]:0", "192.0.2.1:0"} {
		dir := filepath.Join(t.TempDir(), "data")
		_, err := server.Start(t.Context(), onLoopback(server.Options{Flags: config.Serve{HTTP: address, Data: dir}}))
		if _, made := os.Stat(dir); err == nil || !strings.Contains(err.Error(), "needs a token") || made == nil {
			t.Errorf("%s gives %v", address, err)
		}
	}
}

func TestAFailedStartLetsGoOfEverything(t *testing.T) {
	taken, dir := start(t, server.Options{}).Addrs()[0].String(), t.TempDir()
	_, err := server.Start(t.Context(), onLoopback(server.Options{Flags: config.Serve{Data: dir, Listen: []string{taken}}}))
	if err == nil || !strings.Contains(err.Error(), taken) {
		t.Errorf("a port in use gives %v", err)
	}
	start(t, server.Options{Flags: config.Serve{Data: dir}})
}

func TestTLSAndToken(t *testing.T) {
	donor := httptest.NewTLSServer(nil) // for its certificate, and a client that trusts it
	defer donor.Close()
	certificate := donor.TLS.Certificates[0]
	key, err := x509.MarshalPKCS8PrivateKey(certificate.PrivateKey)
	flags := config.Serve{TLSCert: filepath.Join(t.TempDir(), "cert"), TLSKey: filepath.Join(t.TempDir(), "key")}
	check(t, errors.Join(err,
		os.WriteFile(flags.TLSCert, pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: certificate.Certificate[0]}), 0o600),
		os.WriteFile(flags.TLSKey, pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key}), 0o600)))

	const token = "a token that is long enough"
	s := start(t, server.Options{Flags: flags, Token: token})
	// A bad certificate at a reload must leave the good one in use.
	check(t, os.WriteFile(flags.TLSCert, nil, 0o600))
	if err := s.Reload(func() (*config.Config, error) { return config.Load("") }); err == nil {
		t.Error("an empty certificate was accepted")
	}
	for given, want := range map[string]int{token: http.StatusOK, "wrong": http.StatusUnauthorized} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, s.URL()+"/api/v1/status", nil)
		check(t, err)
		request.Header.Set("Authorization", "Bearer "+given)
		response, err := donor.Client().Do(request)
		check(t, err)
		body, err := io.ReadAll(response.Body)
		check(t, errors.Join(err, response.Body.Close()))
		if response.StatusCode != want || response.TLS == nil {
			t.Errorf("%q gives %s: %s", given, response.Status, body)
		}
	}
}

func TestAllowedSendersComeFromFlagsBeforeTheFile(t *testing.T) {
	s := start(t, server.Options{Flags: config.Serve{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}}})
	check(t, s.Reload(func() (*config.Config, error) { return config.Parse("f", []byte("serve: {allow: 127.0.0.0/8}")) }))
	dial(t, s.Addrs()[0].String())([]byte("x"))
	eventually(t, "it has come", func() bool { return s.Backlog().Received == 1 })
	if got := s.Backlog(); got.Refused != 1 {
		t.Errorf("%+v", got)
	}
}

func TestNoWarningIsRepeatedWithinAMinute(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var out bytes.Buffer
		log := server.Quiet(slog.New(slog.NewTextHandler(&out, nil)))
		for second := range 61 {
			log.With("second", second).Warn("disk")
			log.Info("news")
			time.Sleep(time.Second)
		}
		log.Warn("other")
		text := out.String()
		if strings.Count(text, "disk") != 2 || strings.Count(text, "news") != 61 || !strings.Contains(text, "repeats=59") || !strings.Contains(text, "other") {
			t.Errorf("the log is:\n%s", text)
		}
	})
}

func TestAnIncidentIsLoggedOnceAsItOpensAndOnceAsItCloses(t *testing.T) {
	var out bytes.Buffer
	log, open := slog.New(slog.NewTextHandler(&out, nil)), map[string]bool{}
	for _, in := range []model.Incident{{ID: "1", Open: true}, {ID: "1", Open: true}, {ID: "1"}, {ID: "2"}, {ID: "1"}, {ID: "2"}} {
		server.LogIncident(log, open, &in)
	}
	if text := out.String(); strings.Count(text, "opened") != 1 || strings.Count(text, "closed") != 2 {
		t.Errorf("the log is:\n%s", text)
	}
}
