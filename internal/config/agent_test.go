package config

import (
	"reflect"
	"strings"
	"testing"
)

const agentFile = `
agent:
  collector: 192.0.2.10:32766
  mode: INT-MD
  ack_timeout: 1s
  watch: [{dst: 10.3.0.0/24, proto: tcp}]
  nodes:
    - node: leaf1
      edge: [eth0]
      core: [eth1]
      sinks: [10.1.0.0/24, "2001:db8:1::/48"]
      queues: [{port: eth1, rate: 100Mbit/s, limit: 2MB}]
    - {node: 7, core: [eth0]}
nodes:
  - {id: 101, name: leaf1}
`

func TestAgentSectionReadsAndWritesBack(t *testing.T) {
	c, err := Parse("f", []byte(agentFile))
	if err != nil {
		t.Fatal(err)
	}
	n := c.AgentNode("Leaf1")
	if n == nil || n != c.AgentNode("101") || *n.Queue("eth1") != (AgentQueue{"eth1", 1e8, 2e6}) || len(n.Sinks) != 2 || c.Agent.Mode != INTMDMode {
		t.Fatalf("read %+v", c.Agent)
	}
	text, err := c.YAML()
	if err != nil {
		t.Fatal(err)
	}
	if again, err := Parse("f", text); err != nil || !reflect.DeepEqual(again, c) {
		t.Fatalf("wrote\n%s\nwhich reads as %+v, %v", text, again, err)
	}
}

func TestAgentSectionRefusesMistakes(t *testing.T) {
	for _, c := range [][3]string{
		{"node: leaf1", "node: leaf9", `line 8: node: "leaf9" is neither`},
		{"node: 7", "node: 101", "duplicate node leaf1"},
		{"core: [eth1]", "core: [eth0]", `duplicate port "eth0"`},
		{"port: eth1", "port: eth5", `"eth5" is under neither`},
		{", core: [eth0]", "", "this has 0"},
		{"ack_timeout: 1s", "ack_timeout: 5s", "not from 100ms to 2.5s"},
		{"limit: 2MB", "limit: 200MB", "drain within 4s"},
		{":32766", "", "not a host and a port"},
	} {
		_, err := Parse("f", []byte(strings.Replace(agentFile, c[0], c[1], 1)))
		if err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("with %q: got %v, want %q", c[1], err, c[2])
		}
	}
}
