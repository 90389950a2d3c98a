package sim

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/match"
)

const protoGRE = 47

// mirrorPlane copies the packets that match to the collector: as they enter
// each node, and as they leave the last.
type mirrorPlane struct {
	stateless
	s             *Sim
	nodes         []*match.Node
	frame, buffer []byte
}

func newMirrorPlane(s *Sim) *mirrorPlane {
	t, rules := &mirrorPlane{s: s}, s.scenario.Mirrors()
	for range s.nodes {
		t.nodes = append(t.nodes, match.NewNode(rules))
	}
	return t
}

func (t *mirrorPlane) ingress(p *packet) { t.copy(p, false, p.arrived) }

func (t *mirrorPlane) egress(p *packet) {
	if p.out.peer == nil && !p.flow.Unmonitored {
		t.copy(p, true, t.s.now)
	}
}

func (*mirrorPlane) drop(*packet, dropReason) {}

func (t *mirrorPlane) copy(p *packet, egress bool, at time.Duration) {
	n := p.in.node
	rules := t.nodes[n.Index]
	payload := max(min(p.flow.Size, int(rules.Truncate))-len(p.frame), 0)
	t.frame = slices.Grow(t.frame[:0], len(p.frame)+payload)[:len(p.frame)+payload]
	clear(t.frame[copy(t.frame, p.frame):])
	var copied bool
	if t.buffer, copied = rules.Copy(t.buffer[:0], t.frame, p.flow.Size, egress, int64(n.clock(at))); copied {
		t.s.sendIP(n, protoGRE, t.buffer)
	}
}
