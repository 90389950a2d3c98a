package psa_test

import (
	"fmt"
	"maps"
	"net/netip"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
)

// fabric is two leaves, two spines, and a leaf that nothing is known to link to.
const fabric = `
nodes:
  - {id: 1, name: leaf1, ports: {1: {name: a, neighbour: web}, 2: {name: b, neighbour: cache}, 8: {name: c, neighbour: spine1}, 9: {name: d, neighbour: spine2}}}
  - {id: 2, name: leaf2, ports: {1: a, 8: {name: c, neighbour: spine1}, 9: {name: d, neighbour: spine2}}}
  - {id: 3, name: spine1, ports: {1: {name: a, neighbour: leaf1}, 2: {name: b, neighbour: leaf2}}}
  - {id: 4, name: spine2, ports: {1: {name: a, neighbour: leaf1}, 2: {name: b, neighbour: leaf2}}}
  - {id: 5, name: island, ports: {1: a}}
hosts: [{name: web, net: 10.1.0.1}, {name: cache, net: 10.1.0.2}]
agent:
  nodes:
    - {node: leaf1, edge: [a, b], core: [c, d], sinks: [10.1.0.0/24], queues: [{port: c, rate: 8Mbit/s, limit: 100kB}]}
    - {node: leaf2, edge: [a], core: [c, d], sinks: [10.2.0.0/24, "2001:db8:2::/48"]}
    - {node: spine1, core: [a, b]}
    - {node: spine2, core: [a, b]}
    - {node: island, edge: [a], sinks: [10.5.0.0/24]}
`

func TestRoutesFollowTheNeighbours(t *testing.T) {
	for name, want := range map[string]string{
		"leaf1":  "10.1.0.1/32 [1], 10.1.0.2/32 [2], 10.2.0.0/24 [8 9], 2001:db8:2::/48 [8 9]",
		"leaf2":  "10.1.0.0/24 [8 9], 10.1.0.1/32 [8 9], 10.1.0.2/32 [8 9], 10.2.0.0/24 [1], 2001:db8:2::/48 [1]",
		"spine2": "10.1.0.0/24 [1], 10.1.0.1/32 [1], 10.1.0.2/32 [1], 10.2.0.0/24 [2], 2001:db8:2::/48 [2]",
	} {
		node, err := psa.NewNode(parse(t, fabric), name)
		must(t, err)
		f, unreached := node.Forwarding()
		var routes []string
		for _, p := range slices.SortedFunc(maps.Keys(f.Routes), netip.Prefix.Compare) {
			routes = append(routes, fmt.Sprint(p, " ", f.Routes[p]))
		}
		if got := strings.Join(routes, ", "); got != want || fmt.Sprint(unreached) != "[10.5.0.0/24]" {
			t.Errorf("%s has the routes %s, and none to %s; want %s", name, got, unreached, want)
		}
	}
}

func TestNextHopsKeepTheirNumbers(t *testing.T) {
	first, second := netip.MustParsePrefix("10.1.0.0/16"), netip.MustParsePrefix("10.2.0.0/16")
	f := psa.Forwarding{Routes: map[netip.Prefix][]uint16{first: {1, 2}, second: {3}}}
	before := fmt.Sprint(f.Tables()[3].Entries[1].Action)
	f.Routes[first] = []uint16{2}
	if after := fmt.Sprint(f.Tables()[3].Entries[1].Action); after != before {
		t.Errorf("a route that did not change went from %s to %s", before, after)
	}
}

func TestQueuesAreCountedInFrames(t *testing.T) {
	node, err := psa.NewNode(parse(t, fabric), "1")
	must(t, err)
	setup, err := node.Setup(psa.Links{Frame: 1000})
	must(t, err)
	if want := (psa.Queue{Port: 8, PerSecond: 1000, Packets: 100}); !slices.Contains(setup.Queues, want) {
		t.Errorf("the queues are %+v, want %+v", setup.Queues, want)
	}
}

func TestAConfigThatDoesNotFitIsExplained(t *testing.T) {
	for _, c := range []struct{ config, node, want string }{
		{"slos: []", "", "lists no switches"},
		{fabric, "", "several nodes under \"agent\": name one with --node, such as leaf1"},
		{fabric, "leaf9", `no node "leaf9"`},
		{strings.Replace(fabric, "agent:", "agent:\n  mode: mirrors", 1), "leaf1", "no mirrors mode"},
		{"agent: {nodes: [{node: 1, edge: [eth0]}]}", "", `port "eth0" has no number`},
		{"nodes: [{id: 1, ports: {511: eth0}}]\nagent: {nodes: [{node: 1, edge: [eth0]}]}", "", "ports up to 510"},
	} {
		if _, err := psa.NewNode(parse(t, c.config), c.node); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}
