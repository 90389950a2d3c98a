// Package reference is the per-packet half of a path-wise node in plain Go: the
// oracle for the eBPF and P4 versions, and what the simulator runs. It keeps to
// what they can do, with integer arithmetic and bounded state.
//
// A packet is its bytes from the IP header on, and may be cut off after its
// ports: lengths come from the IP header. On its way it meets
//
//	first node:  Source, the queue, Transit
//	other nodes: Arrive, the queue, Transit
//	last node:   Arrive, the queue, Sink
//
// A node that is both first and last calls Source and Sink. Packets that are
// not watched skip Source, and count only towards a port's load.
package reference

import (
	"cmp"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// DefaultFlows is how many flows a node keeps as source, and as sink.
const DefaultFlows = 1 << 16

// Port describes one port of a node.
type Port struct {
	ID    uint16
	Speed uint64 // bit/s, or 0 if not known
}

// Config describes a node.
type Config struct {
	register.Settings
	// Ports are those that the node counts on. Others carry traffic uncounted.
	Ports []Port
	// MaxFlows bounds each flow table. Zero means DefaultFlows.
	MaxFlows int
}

// Hop is what a node knows about a packet as the packet leaves.
type Hop struct {
	// Now is nanoseconds on the node's own clock.
	Now     int64
	In, Out uint32
	// Delay is the time inside the node. Wait is the part spent behind other packets.
	Delay, Wait time.Duration
	// Queue is the queue's length in packets.
	Queue uint32
	// Length is the size on the wire, or 0 to use the IP length.
	Length uint32
}

// Node is one node's registers and the code that updates them. It implements
// [register.Reader], and is for one goroutine.
type Node struct {
	settings register.Settings
	listener register.Listener
	maxFlows int

	sources    map[pathwise.Flow]*register.Source
	sinks      map[pathwise.Key]*register.Sink
	ports      []register.Port
	portByID   []*register.Port
	otherPorts register.Port
	steps      [stepSets][2]uint32
	generation uint8
	uncounted  uint64

	// What the listener is shown lives here, so that no call allocates.
	key  pathwise.Key
	step pathwise.Step
	drop register.Drop
}

// New returns a node that wakes listener.
func New(c Config, listener register.Listener) *Node {
	n := &Node{
		settings: c.Settings, listener: listener, maxFlows: cmp.Or(c.MaxFlows, DefaultFlows),
		sources: map[pathwise.Flow]*register.Source{}, sinks: map[pathwise.Key]*register.Sink{},
		ports: make([]register.Port, len(c.Ports)),
	}
	for i, p := range c.Ports {
		n.ports[i] = register.Port{ID: uint32(p.ID), Speed: p.Speed}
		for len(n.portByID) <= int(p.ID) {
			n.portByID = append(n.portByID, &n.otherPorts)
		}
		n.portByID[p.ID] = &n.ports[i]
	}
	return n
}

// Reconfigure replaces the settings and keeps every count.
func (n *Node) Reconfigure(s register.Settings) { n.settings = s }

func (n *Node) port(id uint32) *register.Port {
	if id < uint32(len(n.portByID)) {
		return n.portByID[id]
	}
	return &n.otherPorts
}

// ReadSource copies a flow's register at its source.
func (n *Node) ReadSource(flow *pathwise.Flow, into *register.Source) bool {
	r := n.sources[*flow]
	if r != nil {
		*into = *r
	}
	return r != nil
}

// ReadSink copies a flow's register at its sink.
func (n *Node) ReadSink(key *pathwise.Key, into *register.Sink) bool {
	r := n.sinks[*key]
	if r != nil {
		*into = *r
	}
	return r != nil
}

// DeleteSource forgets a flow at its source.
func (n *Node) DeleteSource(flow *pathwise.Flow) { delete(n.sources, *flow) }

// DeleteSink forgets a flow at its sink.
func (n *Node) DeleteSink(key *pathwise.Key) { delete(n.sinks, *key) }

// ReadPorts appends the ports' registers, and clears their peaks.
func (n *Node) ReadPorts(into []register.Port) []register.Port {
	into = append(into, n.ports...)
	for i := range n.ports {
		n.ports[i].DelayMax, n.ports[i].QueueMax = 0, 0
	}
	return into
}

// Uncounted is how many packets the sink has had no room to count.
func (n *Node) Uncounted() uint64 { return n.uncounted }
