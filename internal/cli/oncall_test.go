package cli_test

import (
	"bytes"
	"encoding/json"
	"net/http/httptest"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// onCall asks about one simulated capture, directly or through a server.
type onCall struct {
	t            *testing.T
	read, server []string
}

// A node with this name must reach the terminal as text.
const unrulyName = `"=spine\e[2J"`

func newOnCall(t *testing.T, scenario, telemetry string) *onCall {
	o, dir := &onCall{t: t}, t.TempDir()
	o.run(0, "sim", scenario, "--out", dir, "--telemetry", telemetry)
	capture, settings, token := filepath.Join(dir, "reports.pcap"), filepath.Join(dir, "hopsight.yaml"), filepath.Join(dir, "token")
	text, err := os.ReadFile(settings)
	o.check(err)
	o.check(os.WriteFile(settings, bytes.Replace(text, []byte("name: spine2"), []byte("name: "+unrulyName), 1), 0o600))
	o.check(os.WriteFile(token, []byte("secret\n"), 0o600))
	cfg, err := config.Load(settings)
	o.check(err)
	service, _, err := offline.Load(t.Context(), []string{capture}, pipeline.Options{Config: cfg})
	o.check(err)
	server := httptest.NewServer(api.New(service, api.Options{Token: "secret"}))
	t.Cleanup(server.Close)
	o.read, o.server = []string{"--read", capture, "--config", settings}, []string{"--server", server.URL, "--token-file", token}
	return o
}

func (o *onCall) check(err error) {
	o.t.Helper()
	if err != nil {
		o.t.Fatal(err)
	}
}

func (o *onCall) run(code int, args ...string) (stdout, both string) {
	o.t.Helper()
	var out, errs bytes.Buffer
	if got := cli.Run(o.t.Context(), args, nil, &out, &errs); got != code {
		o.t.Fatalf("%q: exit %d, want %d\n%s%s", args, got, code, &out, &errs)
	}
	return out.String(), out.String() + errs.String()
}

// expect asks the server, and looks for phrases however the lines were wrapped.
func (o *onCall) expect(code int, line string, phrases ...string) {
	o.t.Helper()
	_, text := o.run(code, slices.Concat(strings.Fields(line), o.server)...)
	for _, phrase := range phrases {
		if !strings.Contains(strings.Join(strings.Fields(text), " "), phrase) || strings.Contains(text, "\x1b") {
			o.t.Errorf("%s: want %q and no control character in:\n%s", line, phrase, text)
		}
	}
}

func TestOnCallIncast(t *testing.T) {
	o := newOnCall(t, "incast", "int-xd")
	o.expect(1, "status", "BROKEN", "contention at leaf3 port 1", "hopsight why 1 --server")
	o.expect(0, "status --until +4s", "MET")
	o.expect(3, "status --since 2020-01-01 --until 2020-01-02", "UNKNOWN", "outside the history")
	o.expect(0, "incidents host worker1", "contention")
	o.expect(0, "incidents --cause loop", "No incidents")
	o.expect(0, "why 1", "Culprits", "worker1")
	o.expect(0, "flows --from web --to checkout", "The network hurt this traffic", "Incident 1", "Not observed", `=spine\x1b[2J`)
	o.expect(0, "flows host checkout and host db", "Not the monitored network", "The hosts themselves")
	o.expect(0, "drops dst host checkout", "at leaf3 port 1: reported, queue full")
	o.expect(0, "links --node leaf1", "towards spine1", "Largest flows")
	o.expect(0, "bursts --limit 1", "BURSTS 1 of", "leaf3 port 1:", "went to checkout (10.3.0.1), from 5 senders")
	o.expect(0, "trace --verdict dropped --limit 1", "DROPPED", "Lost at leaf3 port 1: reported")
	o.expect(0, "diff --since +5s", "WORSE The p99 of checkout", "1 new incident, 1 new drop reason")
	o.expect(0, "doctor node leaf3", "1 sender", "report-2.0")
	o.expect(2, "flows udp prot 53", `column 5`, `did you mean "port"?`)
	o.expect(2, "flows checkout", `did you mean "host checkout"?`)
	o.expect(2, "drops --since soon", `--since: "soon" is not a time`)
	o.expect(2, "diff --since +5s --before +1s..soon", `--before: "soon" is not a time`)
	o.expect(2, "flows --port 443", `use the filter "port 443"`)
	o.expect(2, "why 99", `incident "99" was not found`)
	t.Setenv(api.TokenVariable, "wrong")
	if _, text := o.run(2, "status", o.server[0], o.server[1]); !strings.Contains(text, "--token-file") {
		t.Errorf("with a wrong token: %s", text)
	}

	dir := filepath.Join(t.TempDir(), "evidence")
	o.expect(0, "why 1 --export "+dir, "Wrote summary.md")
	for name, want := range map[string]string{"summary.md": "    INCIDENT 1", "timeline.csv": "culprit worker1", "flows.csv": "worker1,checkout", "drops.csv": "reported", "incident.html": `"timelines":{"1":`} {
		if data, err := os.ReadFile(filepath.Join(dir, name)); err != nil || !bytes.Contains(data, []byte(want)) {
			t.Errorf("%s lacks %q: %v", name, want, err)
		}
	}
	o.expect(2, "why 1 --export "+dir, "not empty")

	fromFile, _ := o.run(0, append([]string{"flows", "--json"}, o.read...)...)
	if fromServer, _ := o.run(0, append([]string{"flows", "--json"}, o.server...)...); fromFile != fromServer {
		t.Errorf("the capture gives\n%.900s\nand the server\n%.900s", fromFile, fromServer)
	}
	var analysed, listed struct{ Input, SLOs, Incidents any }
	text, _ := o.run(1, append([]string{"analyze", "--json"}, o.read[1:]...)...)
	o.check(json.Unmarshal([]byte(text), &analysed))
	text, _ = o.run(0, append([]string{"incidents", "--json"}, o.server...)...)
	o.check(json.Unmarshal([]byte(text), &listed))
	if !reflect.DeepEqual(analysed, listed) {
		t.Errorf("analyze gives\n%v\nand incidents\n%v", analysed, listed)
	}
}

func TestOnCallLoop(t *testing.T) {
	o := newOnCall(t, "loop", "int-xd")
	o.expect(0, "drops", "Loops", "spine1 > leaf4", "stopped")
	o.expect(0, "drops --until +6s", "ONGOING The flows")
	o.expect(0, "loops", "STOPPED Packets last went round spine1 > leaf4 > spine1")
	o.expect(0, "loops --until +6s --to db", "ONGOING Packets were still going round")
	o.expect(0, "loops --to search", "NONE")
	o.expect(0, "ecmp leaf3", "EVEN The busiest") // the link that leads into the loop is not idle
	o.expect(0, "ecmp leaf4", "No traffic was seen to go on")
	o.expect(0, "loops port 9", "UNKNOWN")
}

func TestOnCallSilentLoss(t *testing.T) {
	newOnCall(t, "lossy-link", "int-xd").expect(0, "drops", "towards spine1: inferred", "0% of the reports")
}

func TestOnCallCountedTelemetry(t *testing.T) {
	o := newOnCall(t, "blackhole", "pathwise")
	o.expect(0, "drops host storage", "towards leaf3: inferred", "not by flow")
	o.expect(0, "ecmp leaf3", "EVEN The busiest")
	o.expect(0, "drops host search", "No drop")
	o.expect(0, "trace host db", "totals of each path", "spine1")
}

// Hop stacks come only from packets that arrive, so they must not clear the network of a black hole.
func TestOnCallBlindToLoss(t *testing.T) {
	o := newOnCall(t, "blackhole", "int-md")
	o.expect(0, "drops", "UNKNOWN", "leaves no trace")
	o.expect(0, "loops", "UNKNOWN")
}

// Idle connections, which were spread evenly before the fault, must not hide a skewed hash.
func TestOnCallSkewedHash(t *testing.T) {
	o := newOnCall(t, "uneven-ecmp", "pathwise")
	for _, line := range []string{"ecmp", "ecmp leaf1", "ecmp --node leaf1"} {
		o.expect(0, line, "UNEVEN leaf1 port 3 towards spine1", "look at the hash", "batch (10.1.0.2) -> storage")
	}
	// The node names the flows of only some of its drops. The rest have a place all the same.
	for _, line := range []string{"drops", "drops host storage"} {
		if _, text := o.run(0, append(strings.Fields(line), o.server...)...); strings.Contains(text, "unknown place") {
			t.Errorf("%s counts some drops twice:\n%s", line, text)
		}
	}
	o.expect(0, "ecmp dst host storage", "UNEVEN", "too few to be sure")
	o.expect(0, "diff --since +2s --until +4s", "SAME")
}

func TestOnCallDetour(t *testing.T) {
	newOnCall(t, "path-change", "int-xd").expect(0, "diff --since +3s", "2 flows from s1 port 2 towards s2 to s1 port 3 towards s8")
}
