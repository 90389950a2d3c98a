package cli

import (
	"bytes"
	"encoding/json"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func analyzeWith(t *testing.T, stdin []byte, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = Run(t.Context(), append([]string{"analyze"}, args...), bytes.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), code
}

func TestAnalyzeAnswersWithTextJSONAndAnExitCode(t *testing.T) {
	dir := t.TempDir()
	var discard strings.Builder
	if Run(t.Context(), []string{"sim", "slow-hop", "--telemetry", "int-md", "--out", dir}, nil, &discard, &discard) != 0 {
		t.Fatal(discard.String())
	}
	capture, err := os.ReadFile(filepath.Join(dir, "reports.pcap"))
	if err != nil {
		t.Fatal(err)
	}
	configFile := func(text string) string {
		path := filepath.Join(t.TempDir(), "c.yaml")
		if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		return path
	}
	strict := configFile(`slos: [{name: "a\e[2Jb", latency: {max: 5ms}}]`)

	for name, c := range map[string]struct {
		input        []byte
		config       string
		code         int
		first, later string
		warning      string
	}{
		"broken":       {capture, strict, 1, `INCIDENT 1  a\x1b[2Jb broke max < 5ms`, "] => ", ""},
		"met":          {capture, configFile(`slos: [{name: a, latency: {max: 5s}}]`), 0, "MET", "Hops (", ""},
		"unknown":      {capture, configFile(`slos: [{name: a, match: {dport: 1}, latency: {max: 5s}}]`), 3, "UNKNOWN", "no telemetry matched", ""},
		"no config":    {capture, "", 0, "NO INCIDENT", "Paths (", ""},
		"cut off":      {capture[:5001], "", 0, "NO INCIDENT", "Flows (", "hopsight: warning: "},
		"no packets":   {capture[:24], strict, 3, "NO TELEMETRY", "UNKNOWN", ""},
		"bad config":   {capture, configFile("slos:\n  - {name: a, latencyy: {max: 5s}}"), 2, "", "", "c.yaml line 2"},
		"not captured": {[]byte("just some text, and no capture\n"), "", 2, "", "", "hopsight: "},
	} {
		stdout, stderr, code := analyzeWith(t, c.input, "-", "--config", c.config)
		if code != c.code || !strings.HasPrefix(stdout, c.first) || !strings.Contains(stdout, c.later) || strings.Contains(stdout, "\x1b") {
			t.Errorf("%s: exit %d\n%s", name, code, stdout)
		}
		if !strings.Contains(stderr, c.warning) || strings.Count(stderr, "\n") != min(len(c.warning), 1) {
			t.Errorf("%s: standard error is %q", name, stderr)
		}
	}

	// The names are spelt out here, since programs depend on them.
	var got struct {
		Input     map[string]any
		SLOs      []map[string]any
		Incidents []map[string]any
	}
	stdout, _, _ := analyzeWith(t, capture, "-", "--config", strict, "--json")
	if err := json.Unmarshal([]byte(stdout), &got); err != nil || len(got.Incidents) != 1 {
		t.Fatal(err, stdout)
	}
	in := got.Incidents[0]
	for keys, object := range map[string]any{
		"packets records rejected records_lost": got.Input,
		"name state":                            got.SLOs[0],
		"id start end breaches cause at confidence affected culprits bystanders evidence": in,
		"node port next":                              in["at"],
		"slo kind target worst":                       in["breaches"].([]any)[0],
		"src dst proto sport dport packets late lost": in["affected"].([]any)[0],
	} {
		for key := range strings.FieldsSeq(keys) {
			if object.(map[string]any)[key] == nil {
				t.Errorf("no %q in %v", key, object)
			}
		}
	}
}
