// Package config reads the one YAML file that configures hopsight.
package config

import (
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Config is a checked configuration. The zero Config is valid, and a Config
// does not change once it is in use. It implements [model.Names].
type Config struct {
	Nodes      []Node
	Hosts      []Host
	Objectives []model.Objective
	Serve      Serve
	Agent      Agent
	Alerts     Alerts
	// InfluxDB is nil if nothing is written there.
	InfluxDB *InfluxDB
	Mirrors  Mirrors
	Probes   Probes
}

// Node is what the operator says about one node.
type Node struct {
	// ID is the node's identity: its id if it has one, else its address.
	ID      model.Node
	Name    string
	Address netip.Addr
	// Profile overrules the dialect found from the bytes. It is lower case.
	Profile string
	// LatencyUnit is one tick of the node's hop latency, or 0 to infer it.
	LatencyUnit time.Duration
	// ReportsDrops says that the node reports every drop, so that no drop
	// report means no loss.
	ReportsDrops bool
	Ports        []Port
}

// Port is one port of a node.
type Port struct {
	ID    uint32
	Name  string
	Speed uint64 // bit/s, or 0 if not known
	// Neighbour names the device at the other end, or is empty.
	Neighbour string
}

// Host names an address or a network.
type Host struct {
	Name string
	Net  netip.Prefix
}

// Node returns what the operator says about n, or nil.
func (c *Config) Node(n model.Node) *Node {
	for i := range c.Nodes {
		node := &c.Nodes[i]
		if node.ID == n || node.Address.IsValid() && model.NodeAt(model.AddrOf(node.Address)) == n {
			return node
		}
	}
	return nil
}

func (c *Config) port(n model.Node, id uint32) Port {
	if node := c.Node(n); node != nil {
		for _, p := range node.Ports {
			if p.ID == id {
				return p
			}
		}
	}
	return Port{}
}

// NodeName returns the node's name, or failing that its id or address.
func (c *Config) NodeName(n model.Node) string {
	if node := c.Node(n); node != nil && node.Name != "" {
		return node.Name
	}
	return n.String()
}

// PortName returns the port's name, or failing that its number.
func (c *Config) PortName(n model.Node, port uint32) string {
	if name := c.port(n, port).Name; name != "" {
		return name
	}
	return model.Unnamed{}.PortName(n, port)
}

// PortSpeed returns the port's speed in bit/s, or 0 if not known.
func (c *Config) PortSpeed(n model.Node, port uint32) uint64 { return c.port(n, port).Speed }

// Neighbour returns the name of the device at the other end of a port, or "".
func (c *Config) Neighbour(n model.Node, port uint32) string { return c.port(n, port).Neighbour }

// HostName returns the name of the narrowest network that holds a, or "".
func (c *Config) HostName(a model.Addr) string {
	name, bits, ip := "", -1, a.IP()
	for _, h := range c.Hosts {
		if h.Net.Bits() > bits && h.Net.Contains(ip) {
			name, bits = h.Name, h.Net.Bits()
		}
	}
	return name
}
