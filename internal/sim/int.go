package sim

import (
	"github.com/hopsight/hopsight/internal/dataplane/intnode"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

// intPlane runs standard INT, with a report for every packet.
type intPlane struct {
	stateless
	s     *Sim
	nodes []*intnode.Node
	pass  intnode.Pass
}

func newINTPlane(s *Sim) *intPlane {
	t := &intPlane{s: s}
	mode := map[Telemetry]intnode.Mode{INTMD: intnode.MD, INTMX: intnode.MX, INTXD: intnode.XD}[s.opts.Telemetry]
	for i := range s.nodes {
		n := &s.nodes[i]
		t.nodes = append(t.nodes, intnode.New(intnode.Config{ID: n.ID, Mode: mode, Send: func(payload []byte) { s.sendUDP(n, payload) }}))
	}
	return t
}

func (t *intPlane) describe(p *packet) *intnode.Pass {
	n := p.in.node
	t.pass = intnode.Pass{In: p.in.ID, Out: inthdr.NoPort, Ingress: n.clock(p.arrived), Egress: n.clock(t.s.now), FromEdge: p.in.peer == nil}
	if out := p.out; out != nil {
		t.pass.Out, t.pass.Queue, t.pass.ToEdge = out.ID, uint32(p.found), out.peer == nil
	}
	return &t.pass
}

func (t *intPlane) egress(p *packet) {
	if !p.flow.Unmonitored {
		p.frame = t.nodes[p.in.Node.Index].Forward(p.frame, t.describe(p))
	}
}

var intReasons = [...]uint8{queueFull: intnode.ReasonQueue, denied: intnode.ReasonACL, expired: intnode.ReasonTTL, noRoute: intnode.ReasonNoRoute}

func (t *intPlane) drop(p *packet, why dropReason) {
	if !p.flow.Unmonitored {
		t.nodes[p.in.Node.Index].Drop(p.frame, t.describe(p), intReasons[why])
	}
}
