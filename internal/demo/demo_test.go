package demo

import (
	"net/http"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

func start(t *testing.T, o Options) *Demo {
	t.Helper()
	d, err := Start(t.Context(), o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := d.Close(); err != nil {
			t.Error(err)
		}
	})
	return d
}

func TestOnceEndsAtTheFirstDiagnosisAndLeavesNoFiles(t *testing.T) {
	dir := t.TempDir()
	t.Chdir(dir)
	t.Setenv("TMPDIR", dir)
	sc, err := scenario.Parse("acl", []byte(`
duration: 30s
topology: {kind: chain, nodes: 2, hosts_per_node: 1}
traffic: [{from: h1, to: h2, rate: 2Mbit/s}]
faults: [{kind: acl-drop, at: s2, towards: h2, start: 500ms, end: 1s}]`))
	if err != nil {
		t.Fatal(err)
	}
	var told []model.Incident
	d := start(t, Options{Scenario: sc, Once: true, OnDiagnosis: func(in *model.Incident) { told = append(told, *in) }})
	if err := d.Run(t.Context()); err != nil {
		t.Fatal(err)
	}
	if len(told) != 1 || told[0].Cause != model.ReportedDrop || told[0].At.Node != "s2" || d.sim.Now() >= sc.Duration {
		t.Errorf("after %v of simulation, told %+v", d.sim.Now(), told)
	}
	if left, _ := os.ReadDir(dir); len(left) > 0 {
		t.Errorf("left %v", left)
	}
}

func TestFaultsAreTakenOneAtATimeAndOnlyFromThePage(t *testing.T) {
	d := start(t, Options{Scenario: load(t, "")})
	for _, c := range []struct {
		method, fault, header, value string
		want                         int
	}{
		{"POST", "loop", "Sec-Fetch-Site", "cross-site", http.StatusForbidden},
		{"POST", "loop", "Origin", "http://localhost:1", http.StatusForbidden},
		{"GET", "loop", "Sec-Fetch-Site", "same-origin", http.StatusNotFound},
		{"POST", "flood", "Sec-Fetch-Site", "same-origin", http.StatusNotFound},
		{"POST", "loop", "Sec-Fetch-Site", "same-origin", http.StatusOK},
		{"POST", "burst", "Sec-Fetch-Site", "same-origin", http.StatusConflict},
	} {
		request, err := http.NewRequestWithContext(t.Context(), c.method, d.URL()+"/demo/faults/"+c.fault, nil)
		if err != nil {
			t.Fatal(err)
		}
		request.Header.Set(c.header, c.value)
		response, err := http.DefaultClient.Do(request)
		if err != nil {
			t.Fatal(err)
		}
		if response.Body.Close(); response.StatusCode != c.want {
			t.Errorf("%+v: status %d", c, response.StatusCode)
		}
	}
}

func TestServesOnlyOnLoopback(t *testing.T) {
	if _, err := Start(t.Context(), Options{Scenario: load(t, ""), HTTP: ":0"}); err == nil || !strings.Contains(err.Error(), "loopback") {
		t.Errorf("got %v", err)
	}
}

func TestNewsWaitsForAnIncidentToSettle(t *testing.T) {
	n, now := newNews(), time.Now()
	in := model.Incident{ID: "1", Open: true, Cause: model.LossyLink}
	step := func(d time.Duration, want int, why string) {
		t.Helper()
		now = now.Add(d)
		if settled, _ := n.take(now); len(settled) != want {
			t.Fatalf("%s: told %d times, want %d", why, len(settled), want)
		}
	}
	for range 3 {
		in.End++
		n.note(in, now)
		step(patience/4, 0, "still growing")
	}
	step(patience/4, 1, "settled")
	in.End++
	n.note(in, now)
	step(patience, 0, "only longer")
	in.Cause, in.Open = model.Blackhole, false
	n.note(in, now)
	step(0, 1, "another cause")
	if len(n.stories) > 0 {
		t.Error("a closed incident is kept")
	}
}
