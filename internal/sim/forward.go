package sim

import (
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

// node is a scenario node in a run.
type node struct {
	*scenario.Node
	// Its clock reads offset at the start, and gains drift seconds each second.
	offset time.Duration
	drift  float64
	// detours are the faults in force that change where it sends packets.
	detours []*fault
}

// port is an egress queue and the link behind it.
type port struct {
	*scenario.Port
	node       *node
	peer       *port
	nsPerByte  float64
	head, tail *packet
	queued     int
	busyUntil  time.Duration
	// faults are those in force that delay or lose its packets.
	faults []*fault
	// jam is its latest contention, if the truth is kept.
	jam *effect
}

// dropReason is why a node dropped a packet.
type dropReason uint8

const (
	queueFull dropReason = iota
	denied
	expired
	noRoute
)

func (s *Sim) build() {
	sc, random := s.scenario, s.stream(clockStream)
	s.nodes, s.ports = make([]node, len(sc.Nodes)), make([]port, len(sc.Ports))
	for i, n := range sc.Nodes {
		s.nodes[i] = node{
			Node:   n,
			offset: time.Duration(s.opts.Start) + time.Duration((2*random.Float64()-1)*float64(sc.Telemetry.ClockOffset)),
			drift:  (2*random.Float64() - 1) * sc.Telemetry.ClockDrift,
		}
	}
	for i, p := range sc.Ports {
		s.ports[i] = port{Port: p, node: &s.nodes[p.Node.Index], nsPerByte: 8e9 / p.Speed}
		if p.Peer != nil {
			s.ports[i].peer = &s.ports[p.Peer.Index]
		}
	}
}

// clock returns what the node's clock reads, in ns, at time t of the run.
func (n *node) clock(t time.Duration) uint64 {
	return uint64(n.offset + t + time.Duration(float64(t)*n.drift))
}

// travel brings a packet to a port at time t. Its next event is when the node
// has looked at it, which saves one event at each hop.
func (s *Sim) travel(p *packet, in *port, t time.Duration) {
	p.in, p.arrived = in, t
	s.agenda.push(t+in.Node.Latency, p)
}

// act routes a packet that has come in, or queues one that was held.
func (p *packet) act(s *Sim) {
	if p.held {
		p.held = false
		s.enqueue(p)
		return
	}
	s.stats.Hops++
	p.found, p.waited = 0, 0
	blame := s.route(p)
	if !p.flow.Unmonitored {
		s.plane.ingress(p)
	}
	switch {
	case p.out == nil:
		s.drop(p, noRoute, blame)
	case p.frame[ttlAt] <= 1:
		s.drop(p, expired, p.loop)
	case len(p.out.faults) == 0 || s.admit(p):
		s.enqueue(p)
	}
}

func (s *Sim) enqueue(p *packet) {
	out := p.out
	p.found = out.queued
	switch {
	case out.head == nil && out.busyUntil <= s.now:
		s.transmit(p)
	case out.queued >= out.Queue:
		s.drop(p, queueFull, s.truth.overflowed(p))
	case out.head == nil:
		out.head, out.tail, out.queued, p.queuedAt = p, p, 1, s.now
		s.agenda.push(out.busyUntil, out)
	default:
		out.tail.next, out.tail, p.queuedAt = p, p, s.now
		out.queued++
	}
}

// act sends the packet at the head of the queue.
func (out *port) act(s *Sim) {
	p := out.head
	out.head, p.next = p.next, nil
	out.queued--
	p.waited = s.now - p.queuedAt
	s.truth.waited(p, p.waited)
	s.transmit(p)
	if out.head != nil {
		s.agenda.push(out.busyUntil, out)
	}
}

func (s *Sim) transmit(p *packet) {
	out := p.out
	p.delay += s.now - p.arrived
	p.age()
	s.plane.egress(p)
	s.stats.TrafficBytes += uint64(p.flow.Size)
	s.stats.HeaderBytes += uint64(len(p.frame) - p.bare)
	out.busyUntil = s.now + time.Duration(float64(p.length())*out.nsPerByte)
	switch {
	case len(out.faults) > 0 && !s.survives(p):
	case out.peer == nil:
		s.truth.delivered(p)
		s.release(p)
	default:
		s.travel(p, out.peer, out.busyUntil+out.Delay)
	}
}

// drop discards a packet inside a node, which knows that it did.
func (s *Sim) drop(p *packet, why dropReason, blame *effect) {
	s.plane.drop(p, why)
	s.lose(p, blame)
}

func (s *Sim) lose(p *packet, blame *effect) {
	s.stats.Lost++
	s.truth.lost(p, blame)
	s.release(p)
}
