package lab

import (
	"errors"
	"fmt"
	"slices"

	"github.com/hopsight/hopsight/internal/scenario"
)

// Dataplane is what a lab's nodes are.
type Dataplane string

// The data planes.
const (
	Linux Dataplane = "linux"
	P4    Dataplane = "p4"
)

// ParseDataplane reads a data plane's name.
func ParseDataplane(text string) (Dataplane, error) {
	if d := Dataplane(text); d == Linux || d == P4 {
		return d, nil
	}
	return "", fmt.Errorf("a lab has no data plane %q: choose linux or p4", text)
}

// IsP4 reports whether a node is a P4 switch.
func (o *Options) IsP4(n *scenario.Node) bool {
	return o.Dataplane == P4 && !slices.Contains(o.LinuxNodes, n.Name)
}

// CheckDataplane says why the nodes cannot be what the options ask.
func (o *Options) CheckDataplane() error {
	s := o.Scenario
	if o.Dataplane != P4 {
		if len(o.LinuxNodes) > 0 {
			return errors.New("--linux-nodes is for --dataplane p4: without it, every node is a Linux router")
		}
		return nil
	}
	if o.Telemetry == Mirrors {
		return errors.New("the P4 program does not send mirrors: choose pathwise, int-md or int-xd")
	}
	for _, name := range o.LinuxNodes {
		if s.Node(name) == nil {
			return fmt.Errorf("%s has no node %q", s.Name, name)
		}
	}
	for _, n := range s.Nodes {
		if o.IsP4(n) && n.Latency >= leastDelay {
			return cannotHold(n)
		}
	}
	for _, f := range s.Faults {
		if f.Kind == scenario.SlowHop && o.IsP4(f.Port.Node) && !o.Idle {
			return cannotHold(f.Port.Node)
		}
	}
	return nil
}

func cannotHold(n *scenario.Node) error {
	return fmt.Errorf("%s is to delay packets outside its queues, which psa_switch cannot: keep that one a Linux router with --linux-nodes %s", n.Name, n.Name)
}
