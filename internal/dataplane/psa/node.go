// Package psa is the software beside a switch that runs the P4 program in p4/:
// the table entries that a config gives it, and its exporter. Nothing here
// depends on a target. docs/p4.md describes the whole.
package psa

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
)

// The program's defaults, from p4/hopsight/constants.p4.
const (
	// ExporterPort leads to the exporter. The switch's other ports have lower numbers.
	ExporterPort = 511
	// CloneSession sends to ExporterPort.
	CloneSession = 511
)

// modes has the program's number for each mode that it has.
var modes = map[config.AgentMode]uint8{config.PathwiseMode: 1, config.INTMDMode: 2, config.PostcardsMode: 3}

// Node is a config worked out for one switch.
type Node struct {
	Name     string
	Ports    []Port
	Settings register.Settings

	config *config.Config
	agent  config.Agent // with defaults
	own    *config.AgentNode
}

// Port is one of a switch's ports.
type Port struct {
	config.Port
	Core bool
	// Queue is the rate and limit that the config gives the port, or nil.
	Queue *config.AgentQueue
}

// NewNode finds a switch under the config's "agent" section, by name or id. The
// name may be empty if there is only one.
func NewNode(c *config.Config, name string) (*Node, error) {
	n := &Node{config: c, agent: c.Agent.WithDefaults(), own: c.AgentNode(name)}
	switch nodes := c.Agent.Nodes; {
	case len(nodes) == 0:
		return nil, errors.New(`the config lists no switches: give it "agent:", with "nodes:" under it`)
	case name == "" && len(nodes) == 1:
		n.own = &nodes[0]
	case n.own == nil:
		var known []string
		for _, node := range nodes[:min(len(nodes), 10)] {
			known = append(known, c.NodeName(identity(node.ID)))
		}
		problem := fmt.Sprintf(`the config has no node %q under "agent"`, name)
		if name == "" {
			problem = `the config has several nodes under "agent"`
		}
		return nil, fmt.Errorf("%s: name one with --node, such as %s", problem, strings.Join(known, ", "))
	}
	if _, ok := modes[n.agent.Mode]; !ok {
		return nil, fmt.Errorf("the P4 program has no %s mode: choose pathwise, int-md or postcards", n.agent.Mode)
	}
	n.Name = c.NodeName(identity(n.own.ID))
	if err := n.listPorts(); err != nil {
		return nil, err
	}
	n.chooseSettings()
	return n, nil
}

func identity(id uint32) model.Node { return model.NodeID(uint64(id)) }

// portsOf returns what the top-level "nodes" say of a node's ports.
func portsOf(c *config.Config, id uint32) []config.Port {
	if node := c.Node(identity(id)); node != nil {
		return node.Ports
	}
	return nil
}

func (n *Node) listPorts() error {
	described := portsOf(n.config, n.own.ID)
	for _, name := range n.own.Ports() {
		i := slices.IndexFunc(described, func(p config.Port) bool { return p.Name == name })
		if i < 0 {
			return fmt.Errorf(`%s's port %q has no number: list it under that node's "ports" in the top-level "nodes"`, n.Name, name)
		}
		p := Port{Port: described[i], Core: slices.Contains(n.own.Core, name), Queue: n.own.Queue(name)}
		if p.ID >= ExporterPort {
			return fmt.Errorf("%s's port %q has the number %d, and the P4 program counts ports up to %d", n.Name, name, p.ID, ExporterPort-1)
		}
		if p.Queue != nil {
			p.Speed = p.Queue.Rate
		}
		n.Ports = append(n.Ports, p)
	}
	slices.SortFunc(n.Ports, func(a, b Port) int { return cmp.Compare(a.ID, b.ID) })
	return nil
}

func (n *Node) chooseSettings() {
	s := register.NewSettings(n.own.ID, n.config.Objectives)
	s.UDPPort = n.agent.UDPPort
	for _, p := range n.Ports {
		s.AllowFor(p.Speed)
	}
	// A software switch spends time on a packet before its first timestamp and
	// after its last. That must be no more of an event than a wait as long.
	s.Unseen = max(s.Unseen, s.LongQueue)
	// The entries and the exporter are made apart, so the limits name their own revision.
	var sum uint64
	for _, limit := range s.Limits {
		sum = model.Mix(sum, uint64(limit))
	}
	s.Revision = uint8(sum)
	n.Settings = s
}
