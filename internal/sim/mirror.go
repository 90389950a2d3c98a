package sim

import (
	"encoding/binary"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
)

const (
	protoGRE = 47
	// mirrorCut is how much of a frame a copy keeps.
	mirrorCut = 128
)

// mirrorPlane copies sampled packets to the collector in ERSPAN III: as they
// enter each node, and as they leave the last.
type mirrorPlane struct {
	stateless
	s         *Sim
	sequences []uint32
	buffer    []byte
}

func newMirrorPlane(s *Sim) *mirrorPlane {
	return &mirrorPlane{s: s, sequences: make([]uint32, len(s.nodes))}
}

func (t *mirrorPlane) ingress(p *packet) { t.copy(p, false) }

func (t *mirrorPlane) egress(p *packet) {
	if p.out.peer == nil && !p.flow.Unmonitored {
		t.copy(p, true)
	}
}

func (*mirrorPlane) drop(*packet, dropReason) {}

func (t *mirrorPlane) copy(p *packet, egress bool) {
	// Every node hashes the same fields, so all of them pick the same packets.
	ip := p.frame[ethernetLen:]
	hash := model.Mix(binary.BigEndian.Uint64(ip[12:]), uint64(binary.BigEndian.Uint16(ip[4:])))
	if model.Mix(hash, 0)>>16%uint64(t.s.scenario.Telemetry.Sample) != 0 {
		return
	}
	const ticksOf100ns = 1
	n := p.in.node
	h := mirror.Header{
		Kind: mirror.ERSPAN3, HasSeq: true, Seq: t.sequences[n.Index], Session: 1, Truncated: p.flow.Size > mirrorCut,
		Timestamp: uint32(n.clock(p.arrived) / 100), Granularity: ticksOf100ns, Egress: egress,
	}
	if egress {
		h.Timestamp = uint32(n.clock(t.s.now) / 100)
	}
	t.sequences[n.Index]++
	t.buffer = append(h.Append(t.buffer[:0]), p.frame...)
	var payload [mirrorCut]byte
	t.buffer = append(t.buffer, payload[len(p.frame):min(p.flow.Size, mirrorCut)]...)
	t.s.sendIP(n, protoGRE, t.buffer)
}
