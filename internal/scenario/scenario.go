// Package scenario reads descriptions of networks with known faults. The
// simulator and the namespace lab build from the same resolved [Scenario].
package scenario

import (
	"fmt"
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Scenario is a checked scenario with every name resolved. Running it does
// not change it. Its times count from the start of the run.
type Scenario struct {
	Name, About string
	Duration    time.Duration
	Nodes       []*Node
	// Ports is every node's ports, in the order of their Index.
	Ports      []*Port
	Hosts      []*Host
	Flows      []*Flow
	Faults     []*Fault
	Objectives []model.Objective
	Telemetry  Telemetry

	nodes map[string]*Node
	hosts map[string]*Host
}

// Node is a switch or router.
type Node struct {
	Index int
	// ID is the id in its telemetry: Index + 1.
	ID   uint32
	Name string
	// Address is where its reports come from.
	Address netip.Addr
	// Latency is the time that it takes to forward a packet with no queue.
	Latency time.Duration
	// Ports has the hosts' ports first, then the links in the order given.
	Ports []*Port
}

// Port is one end of a link, with the queue of packets that leave by it.
type Port struct {
	Index int
	// ID counts from 1 on each node.
	ID   uint32
	Node *Node
	// Either Peer or Host is at the far end.
	Peer *Port
	Host *Host
	Link
}

// Link is what a link does to packets, in each direction.
type Link struct {
	Speed float64 // bit/s
	Delay time.Duration
	Queue int // packets
	Cost  int
}

// Host is an end of traffic. One with a Service is a named service.
type Host struct {
	Name    string
	Address netip.Addr
	// Port is the node's port that faces the host.
	Port *Port
	// Service and Proto are the defaults for traffic to this host, or zero.
	Service uint16
	Proto   uint8
}

// Telemetry is how well the network is watched.
type Telemetry struct {
	// Start is when the collector begins to listen.
	Start time.Duration
	// ReportsLost is the share of report packets that never reach it.
	ReportsLost float64
	// Each node's clock is off by up to ClockOffset, and gains or loses up to
	// the share ClockDrift.
	ClockOffset time.Duration
	ClockDrift  float64
	// Epoch is how long nodes that count wait between reports, or 0 for their default.
	Epoch time.Duration
	// Contended is the delay at which a node calls its queue long, or 0 for its default.
	Contended time.Duration
	// Sample is the n in "mirror one packet in n".
	Sample int
}

// Identity returns the node as the collector knows it.
func (n *Node) Identity() model.Node { return model.NodeID(uint64(n.ID)) }

// Place returns the port as the collector knows it.
func (p *Port) Place() model.Place {
	place := model.Place{Node: p.Node.Identity(), Port: p.ID}
	if p.Peer != nil {
		place.Next = p.Peer.Node.Identity()
	}
	return place
}

// Towards returns the name of the node or host at the far end.
func (p *Port) Towards() string {
	if p.Peer != nil {
		return p.Peer.Node.Name
	}
	return p.Host.Name
}

func (p *Port) String() string { return p.Node.Name + " towards " + p.Towards() }

// Node returns the node with that name, or nil.
func (s *Scenario) Node(name string) *Node { return s.nodes[name] }

// Host returns the host with that name, or nil.
func (s *Scenario) Host(name string) *Host { return s.hosts[name] }

// Port returns the node's first port towards the named node or host.
func (n *Node) Port(towards string) (*Port, error) {
	for _, p := range n.Ports {
		if p.Towards() == towards {
			return p, nil
		}
	}
	names := make([]string, len(n.Ports))
	for i, p := range n.Ports {
		names[i] = p.Towards()
	}
	return nil, fmt.Errorf("%s has no link to %q, only to %s", n.Name, towards, list(names))
}
