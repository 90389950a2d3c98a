package api

import (
	"bufio"
	"context"
	"io"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/getkin/kin-openapi/openapi3"
	"github.com/getkin/kin-openapi/openapi3filter"
	"github.com/getkin/kin-openapi/routers/legacy"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/memory"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

var sampleSpan = model.Span{Start: storetest.Start.Add(time.Second), End: storetest.Start.Add(2 * time.Second)}

func sample(batches int) *query.Service {
	history, state := memory.New(memory.DefaultBytes), query.State{NotReady: "starting"}
	for i := range batches {
		_ = history.Append(storetest.Batch(i))
		_ = history.PutIncident(storetest.Incident("1", sampleSpan))
		_ = history.PutWindow(model.Window{SLO: "checkout", Span: sampleSpan, State: model.Broken, Packets: 9, Max: 5})
		state = query.State{Live: true, Now: storetest.Start.Add(3 * time.Second), SLOs: []model.Standing{{Name: "checkout", State: model.Met}},
			Config:  &config.Config{Objectives: []model.Objective{{Name: "checkout", Latency: []model.LatencyTarget{{Quantile: 1, Limit: 5}}, Loss: &model.LossTarget{}}}},
			Intake:  &query.Intake{Received: 9, Used: 6, Rejected: map[string]uint64{"too \"short\"": 1}, Shed: map[string]uint64{"overload": 2}},
			Senders: []decode.SenderInfo{{Node: "1", Findings: []decode.Finding{{Problem: "p", Remedy: "r"}}}},
			Limits:  []query.Limit{{Name: "flows", Max: 1, Hits: 1}}}
	}
	return query.New(history, func() query.State { return state })
}

// send makes a request, written "METHOD PATH [BODY]", with headers as names and values in turn.
func send(h http.Handler, line string, headers ...string) (*http.Request, *httptest.ResponseRecorder) {
	words := strings.SplitN(line+" ", " ", 3)
	r := httptest.NewRequest(words[0], words[1], strings.NewReader(words[2]))
	r.Host = DefaultAddr
	for i := 0; i < len(headers); i += 2 {
		if r.Header.Set(headers[i], headers[i+1]); headers[i] == "Host" {
			r.Host = headers[i+1]
		}
	}
	w := httptest.NewRecorder()
	h.ServeHTTP(w, r)
	return r, w
}

// oneRun is a collector that has seen one copy of a probe.
type oneRun struct{}

func (oneRun) OpenRun() uint64                                 { return 0xa }
func (oneRun) Record(context.Context, model.ProbeResult) error { return nil }
func (oneRun) Copies(run uint64, _ int) ([]model.ProbeCopy, bool, error) {
	if run != 0xa {
		return nil, false, store.ErrNotFound
	}
	return []model.ProbeCopy{{From: "192.0.2.1"}}, false, nil
}

func TestAnswersFitTheDescription(t *testing.T) {
	doc, err := openapi3.NewLoader().LoadFromData(OpenAPI)
	if err != nil {
		t.Fatal(err)
	}
	// Clients must allow for new fields, but the server must send no undescribed one.
	for _, s := range doc.Components.Schemas {
		if len(s.Value.Properties) > 0 {
			s.Value.AdditionalProperties.Has = new(false)
		}
	}
	router, err := legacy.NewRouter(doc)
	if err != nil {
		t.Fatal(err)
	}
	const get = "GET " + Prefix
	requests := map[string]int{"GET /healthz": 200, "GET /readyz": 200, "GET /metrics": 200, get + "openapi.json": 200, get + "session": 200,
		"POST " + Prefix + "session {}": 200, "DELETE " + Prefix + "session": 200, get + "stream?x=1": 400, get + "flows?filter=prot+1": 400,
		get + "incidents/2": 404, get + "links/series": 400, get + "links/series?node=2": 200, get + "links?node=2&limit=1": 200,
		get + "ecmp": 200, get + "ecmp?node=1": 200, get + "diff?since=1.5s": 200, get + "flows?filter=port+9": 200}
	maps.Copy(requests, map[string]int{"POST " + Prefix + "probes": 200, get + "probes/a": 200, get + "probes/b": 404, get + "probes/a?skip=-1": 400,
		"POST " + Prefix + `probes/results {"verdict":"lost"}`: 200, "POST " + Prefix + "probes/results {}": 400})
	for _, q := range query.Questions {
		if line := get + strings.Replace(q.Path, "{id}", "1", 1); requests[line] == 0 {
			requests[line] = 200
		}
	}
	tried := map[*openapi3.Operation]bool{}
	for _, batches := range []int{30, 0} {
		server := New(sample(batches), Options{Probes: oneRun{}})
		for line, want := range requests {
			r, w := send(server, line)
			route, params, err := router.FindRoute(r)
			if err != nil || w.Code != want && batches > 0 || w.Code == http.StatusInternalServerError {
				t.Fatalf("%s: %v, status %d, want %d: %s", line, err, w.Code, want, w.Body)
			}
			tried[route.Operation] = true
			if err := openapi3filter.ValidateResponse(t.Context(), &openapi3filter.ResponseValidationInput{Status: w.Code, Header: w.Header(), Body: io.NopCloser(w.Body),
				RequestValidationInput: &openapi3filter.RequestValidationInput{Request: r, PathParams: params, Route: route}}); err != nil {
				t.Errorf("%s with %d batches: %.500v", line, batches, err)
			}
		}
	}
	for path, item := range doc.Paths.Map() {
		for method, op := range item.Operations() {
			if !tried[op] {
				t.Errorf("%s %s is described, but was not tried", method, path)
			}
		}
	}
}

func TestWhoIsAnswered(t *testing.T) {
	page := http.HandlerFunc(func(http.ResponseWriter, *http.Request) {})
	open := New(sample(0), Options{Hosts: []string{"Collector.example"}, Routes: map[string]http.Handler{"POST /demo": page}})
	locked := New(sample(0), Options{Token: "secret", Page: page, Routes: map[string]http.Handler{"POST /demo": page}})
	_, w := send(locked, `POST /api/v1/session {"token":"secret"}`)
	cookie, err := http.ParseSetCookie(w.Header().Get("Set-Cookie"))
	if err != nil || !cookie.HttpOnly || cookie.SameSite != http.SameSiteStrictMode || strings.Contains(cookie.Value, "secret") {
		t.Fatalf("cookie %v, %v", cookie, err)
	}
	const status = "GET /api/v1/status"
	expect := func(want int, s *Server, line string, headers ...string) {
		t.Helper()
		if _, w := send(s, line, headers...); w.Code != want {
			t.Errorf("%s %q: status %d, want %d", line, headers, w.Code, want)
		}
	}
	for _, host := range []string{"localhost:8470", "[::1]:8470", "collector.example."} {
		expect(200, open, status, "Host", host)
	}
	expect(403, open, status, "Host", "localhost.other.example")
	expect(403, open, "POST /demo", "Sec-Fetch-Site", "cross-site")
	expect(405, open, "POST /api/v1/status")
	expect(503, open, "GET /readyz")
	for _, line := range []string{status, "GET /metrics", "GET /api/v1/stream", "POST /demo", `POST /api/v1/session {"token":"guess"}`} {
		expect(401, locked, line)
	}
	expect(200, locked, "GET /incidents/1")
	expect(404, locked, "GET /api/v1/nothing")
	expect(200, locked, "GET /healthz")
	expect(200, locked, status, "Authorization", "Bearer secret")
	expect(401, locked, status, "Authorization", "Bearer secre")
	expect(200, locked, status, "Cookie", cookieName+"="+cookie.Value)
	expect(401, locked, status, "Cookie", cookieName+"=9"+cookie.Value)
	expect(401, locked, status, "Cookie", cookieName+"="+locked.guard.ticket(time.Now().Unix()-1))
	expect(401, New(sample(0), Options{Token: "changed"}), status, "Cookie", cookieName+"="+cookie.Value)
}

func TestLoadToken(t *testing.T) {
	t.Setenv(TokenVariable, "from-env")
	path := filepath.Join(t.TempDir(), "token")
	for text, want := range map[string]string{"\ufeffabc\r\n": "abc", "\n": "", "a\nb": ""} {
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		if got, err := LoadToken(path); got != want || (err != nil) != (want == "") {
			t.Errorf("%q gave %q, %v", text, got, err)
		}
	}
	if got, _ := LoadToken(""); got != "from-env" {
		t.Errorf("got %q", got)
	}
}

func TestMetrics(t *testing.T) {
	_, w := send(New(sample(1), Options{}), "GET /metrics")
	for _, want := range []string{`hopsight_slo_state{slo="checkout",state="met"} 1`, `hopsight_slo_state{slo="checkout",state="broken"} 0`,
		`hopsight_datagrams_rejected_total{reason="too \"short\""} 1`, "hopsight_datagrams_received_total 9", "go_goroutines"} {
		if !strings.Contains(w.Body.String(), want) {
			t.Errorf("no %s", want)
		}
	}
}

func TestStream(t *testing.T) {
	s := New(sample(1), Options{})
	server := httptest.NewServer(s)
	defer server.Close()
	response, err := server.Client().Get(server.URL + Prefix + "stream")
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = response.Body.Close() }()
	lines := bufio.NewReader(response.Body)
	if first, _ := lines.ReadString('\n'); first != "event: tick\n" {
		t.Fatalf("the stream begins %q", first)
	}
	s.Publish(model.Incident{ID: "4", Verdict: "two\n\nlines"})
	s.Close()
	rest, err := io.ReadAll(lines)
	if text := string(rest); err != nil || !strings.Contains(text, "event: incident\ndata: {\"id\":\"4\"") ||
		!strings.Contains(text, `two\n\nlines`) || !strings.HasSuffix(text, "event: reset\ndata: {}\n\n") {
		t.Errorf("got %q, %v", rest, err)
	}
}

func TestStalledClientsAreBounded(t *testing.T) {
	s := New(sample(0), Options{})
	for range maxStreams {
		s.hub.join()
	}
	if _, w := send(s, "GET /api/v1/stream"); w.Code != http.StatusServiceUnavailable {
		t.Errorf("one stream too many got status %d", w.Code)
	}
	for range streamBacklog + 1 {
		s.Publish(model.Incident{})
	}
	if n := len(s.hub.clients); n != 0 {
		t.Errorf("%d clients that read nothing are still there", n)
	}
}
