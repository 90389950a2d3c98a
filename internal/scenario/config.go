package scenario

import (
	"net/netip"

	"github.com/hopsight/hopsight/internal/config"
)

// Mirrors returns the rules by which the nodes copy packets.
func (s *Scenario) Mirrors() config.Mirrors {
	return config.Mirrors{Sample: uint32(s.Telemetry.Sample), Truncate: 128, Rate: 10_000_000}
}

// Config returns what an operator of this network would tell the collector:
// names, port speeds and objectives. It says nothing of traffic or faults.
func (s *Scenario) Config() *config.Config {
	c := &config.Config{Objectives: s.Objectives}
	if s.Telemetry.Sample > 1 {
		c.Mirrors.Sample = s.Mirrors().Sample
	}
	for _, n := range s.Nodes {
		node := config.Node{ID: n.Identity(), Name: n.Name, Address: n.Address}
		for _, p := range n.Ports {
			node.Ports = append(node.Ports, config.Port{ID: p.ID, Speed: uint64(p.Speed)})
		}
		c.Nodes = append(c.Nodes, node)
	}
	for _, h := range s.Hosts {
		c.Hosts = append(c.Hosts, config.Host{Name: h.Name, Net: netip.PrefixFrom(h.Address, h.Address.BitLen())})
	}
	return c
}
