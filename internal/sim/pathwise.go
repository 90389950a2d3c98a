package sim

import (
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// pathwisePlane runs both halves of the reference path-wise node.
type pathwisePlane struct {
	s         *Sim
	nodes     []*reference.Node
	exporters []*exporter.Exporter
	hop       reference.Hop
}

func newPathwisePlane(s *Sim) *pathwisePlane {
	t, sc := &pathwisePlane{s: s}, s.scenario
	for i := range s.nodes {
		n := &s.nodes[i]
		cfg := reference.Config{Settings: register.NewSettings(n.ID, sc.Objectives)}
		for _, p := range n.Ports {
			cfg.AllowFor(uint64(p.Speed))
		}
		if d := sc.Telemetry.Epoch; d > 0 {
			cfg.Epoch = register.Nanoseconds(d)
		}
		if d := sc.Telemetry.Contended; d > 0 {
			cfg.LongQueue = register.Nanoseconds(d)
		}
		for _, p := range n.Ports {
			cfg.Ports = append(cfg.Ports, reference.Port{ID: uint16(p.ID), Speed: uint64(p.Speed)})
		}
		e := exporter.New(exporter.Config{Settings: cfg.Settings, Objectives: sc.Objectives, Send: func(payload []byte) { s.sendUDP(n, payload) }})
		t.nodes, t.exporters = append(t.nodes, reference.New(cfg, e)), append(t.exporters, e)
	}
	return t
}

// setIP takes over the length of a packet that the reference node changed in place.
func (p *packet) setIP(ip []byte) { p.frame = p.frame[:ethernetLen+len(ip)] }

func (t *pathwisePlane) ingress(p *packet) {
	n := t.nodes[p.in.Node.Index]
	if p.in.peer != nil {
		n.Arrive(p.frame[ethernetLen:], p.in.ID)
		return
	}
	ip, _ := n.Source(p.frame[ethernetLen:], int64(p.in.node.clock(p.arrived)))
	p.setIP(ip)
}

func (t *pathwisePlane) egress(p *packet) {
	n := t.nodes[p.in.Node.Index]
	t.hop = reference.Hop{
		Now: int64(p.in.node.clock(t.s.now)), In: p.in.ID, Out: p.out.ID,
		Delay: t.s.now - p.arrived, Wait: p.waited, Queue: uint32(p.found), Length: uint32(p.length()),
	}
	switch {
	case p.flow.Unmonitored:
		n.Transit(nil, &t.hop)
	case p.out.peer != nil:
		n.Transit(p.frame[ethernetLen:], &t.hop)
	default:
		t.hop.Length = uint32(p.flow.Size)
		p.setIP(n.Sink(p.frame[ethernetLen:], &t.hop))
	}
}

var pathwiseDrops = [...]struct {
	class  pathwise.DropClass
	reason string
}{
	queueFull: {pathwise.QueueDrop, "queue full"},
	denied:    {pathwise.OtherDrop, "ACL deny"},
	expired:   {pathwise.ExpiredDrop, "TTL expired"},
	noRoute:   {pathwise.OtherDrop, "no route"},
}

func (t *pathwisePlane) drop(p *packet, why dropReason) {
	out, ip := uint32(pathwise.NoPort), p.frame[ethernetLen:]
	if p.out != nil {
		out = p.out.ID
	}
	if p.flow.Unmonitored {
		ip = nil
	}
	t.nodes[p.in.Node.Index].Drop(ip, int64(p.in.node.clock(t.s.now)), out, pathwiseDrops[why].class, pathwiseDrops[why].reason)
}

func (t *pathwisePlane) tick() {
	for i, e := range t.exporters {
		e.Tick(int64(t.s.nodes[i].clock(t.s.now)), t.nodes[i])
	}
}

// finish leaves time for one more round of summaries and heartbeats, and then stops the exporters.
func (t *pathwisePlane) finish() {
	t.s.RunUntil(t.s.now + time.Second)
	for i, e := range t.exporters {
		e.Stop(int64(t.s.nodes[i].clock(t.s.now)), t.nodes[i])
	}
}
