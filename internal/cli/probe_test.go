package cli

import (
	"bytes"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Every line is a dry run, so a guard that failed would still send nothing.
func TestProbesAndMarksAreBounded(t *testing.T) {
	file := filepath.Join(t.TempDir(), "hopsight.yaml")
	err := os.WriteFile(file, []byte(`
nodes: [{id: 1, name: a, address: 192.0.2.1}, {id: 2, name: b, address: 192.0.2.2}, {id: 3, name: c}]
agent: {mode: mirrors, nodes: [{node: a, edge: [eth0], sinks: [10.1.0.0/16, 10.2.0.0/16]}]}`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	const flow = " tcp 10.1.0.1:1 10.2.0.1:2"
	for line, want := range map[string]string{
		"probe link a b":                        "20 probes of 44 bytes",
		"probe drop" + flow:                     "from a (192.0.2.1, agent)",
		"probe link a b --count 5001":           "--count is from 1 to 5000",
		"probe link a b --rate 1001":            "--rate is from 1 to 1000",
		"probe link a b --rate 0":               "more than zero",
		"probe link a c":                        `c has no "address"`,
		"probe link a nobody":                   "neither a node",
		"probe send --via b,a,b,a" + flow:       "at most 4 nodes",
		"probe send icmp 10.1.0.1:1 10.2.0.1:2": "only TCP and UDP",
		"probe send udp 10.1.0.1:1 224.0.0.1:2": "unicast",
		"probe send udp 10.1.0.1 10.2.0.1:2":    "not a host and a port",
		"trace --mark tcp":                      `ask 1 agent to copy all of "tcp" for 30s`,
		"trace --mark tcp --for 11m":            "at most 10m",
		"trace --mark=":                         "needs a filter",
		"trace --for 1s":                        "go with --mark",
	} {
		var out bytes.Buffer
		Run(t.Context(), append(strings.Fields(line), "--dry-run", "--config", file), nil, &out, &out)
		if !strings.Contains(out.String(), want) {
			t.Errorf("%s: %q lacks %q", line, &out, want)
		}
	}
}
