package sim

import (
	"cmp"
	"encoding/binary"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/intsight"
	wire "github.com/hopsight/hopsight/internal/wire/packet"
)

// The paper's thresholds, kept in proportion: a queue is long from an eighth
// of its room, or from a wait of 15,625 µs under an objective of 20 ms.
const (
	intSightLongQueue = 8
	intSightLongWait  = 15625 * time.Microsecond
	intSightLimit     = 20 * time.Millisecond
)

// intSightPlane follows IntSight's rule: counters that restart in each epoch,
// and a report of a troubled epoch when the flow's next one begins.
type intSightPlane struct {
	stateless
	s               *Sim
	epoch, longWait time.Duration
	flows           []*intSightFlow
	byKey           map[model.Flow]*intSightFlow
	// codes and steps are the controller's rules: each code is a path so far.
	codes  map[codeStep]uint16
	steps  map[uint16][]codeStep
	paths  map[uint32]*model.Path
	header intsight.Header
	buffer []byte
}

// codeStep is one node's turn in a path from the node src.
type codeStep struct {
	src, before uint16
	out         *port
}

// intSightFlow is a connection's registers at its first node and at its last.
// Each has its own, so that paths of equal cost are not mixed up.
type intSightFlow struct {
	key model.Flow
	id  uint32
	// The objectives that the controller set: a delay, and bytes in an epoch.
	limit time.Duration
	least uint32

	epoch, packets, bytes uint32
	sink                  intsight.Report
}

func newIntSightPlane(s *Sim) *intSightPlane {
	t := &intSightPlane{
		s: s, epoch: cmp.Or(s.scenario.Telemetry.Epoch, intsight.Epoch), longWait: intSightLongWait, byKey: map[model.Flow]*intSightFlow{},
		codes: map[codeStep]uint16{}, steps: map[uint16][]codeStep{}, paths: map[uint32]*model.Path{},
	}
	for _, o := range s.scenario.Objectives {
		for _, target := range o.Latency {
			t.longWait = min(t.longWait, time.Duration(float64(target.Limit)*float64(intSightLongWait)/float64(intSightLimit)))
		}
	}
	t.longWait = cmp.Or(s.scenario.Telemetry.Contended, t.longWait)
	return t
}

func (t *intSightPlane) flowOf(p *packet) *intSightFlow {
	f := t.byKey[p.key]
	if f == nil {
		f = &intSightFlow{key: p.key, id: uint32(len(t.flows) + 1)}
		t.flows, t.byKey[p.key] = append(t.flows, f), f
		for _, o := range t.s.scenario.Objectives {
			if o.Match.Matches(&p.key) {
				f.least = max(f.least, uint32(o.Bandwidth*t.epoch.Seconds()/8)/uint32(p.flow.Connections))
				for _, target := range o.Latency {
					f.limit = min(cmp.Or(f.limit, target.Limit), target.Limit)
				}
			}
		}
	}
	return f
}

func (t *intSightPlane) epochAt(n *node, at time.Duration) uint32 {
	// Switches count from when they were switched on, which was two days ago.
	return uint32((n.clock(at) - uint64(t.s.opts.Start) + uint64(48*time.Hour)) / uint64(t.epoch))
}

const intSightAt = ethernetLen + ipLen

func (t *intSightPlane) ingress(p *packet) {
	if p.in.peer != nil {
		return
	}
	f := t.flowOf(p)
	if epoch := t.epochAt(p.in.node, p.arrived); epoch != f.epoch {
		f.epoch, f.packets, f.bytes = epoch, 0, 0
	}
	f.packets++
	f.bytes += uint32(p.flow.Size - ethernetLen)
	t.header = intsight.Header{
		Epoch: f.epoch, Path: intsight.Path{Src: uint16(p.in.Node.ID)}, IngressPackets: f.packets, IngressBytes: f.bytes, NextProto: p.flow.Proto,
	}
	t.buffer = t.header.Append(t.buffer[:0])
	p.frame = slices.Insert(p.frame, intSightAt, t.buffer...)
	p.rewriteIP(intsight.HeaderProto)
}

func (t *intSightPlane) egress(p *packet) {
	if p.flow.Unmonitored {
		return
	}
	h, out := &t.header, p.out
	if _, err := h.Parse(p.frame[intSightAt : intSightAt+intsight.HeaderSize]); err != nil {
		return
	}
	if h.Length < intsight.MaxHops {
		if p.found*intSightLongQueue >= max(out.Queue, intSightLongQueue) || p.waited >= t.longWait {
			h.Contention |= 1 << h.Length
		}
		if float64(h.IngressBytes)*out.nsPerByte >= float64(t.epoch)/2 {
			h.Suspicion |= 1 << h.Length
		}
		h.Length++
		h.Code = t.code(codeStep{h.Src, h.Code, out})
	}
	h.Delay += uint32((t.s.now - p.arrived).Microseconds())
	if out.peer != nil {
		h.Append(p.frame[:intSightAt])
		return
	}
	t.count(t.flowOf(p), p)
	p.frame = append(p.frame[:intSightAt], p.frame[intSightAt+intsight.HeaderSize:]...)
	p.rewriteIP(h.NextProto)
}

func (*intSightPlane) drop(*packet, dropReason) {}

// code stands in for the rules that a controller would have set for every path.
func (t *intSightPlane) code(step codeStep) uint16 {
	code, known := t.codes[step]
	if !known && len(t.steps[step.src]) < 1<<16-1 {
		t.steps[step.src] = append(t.steps[step.src], step)
		code = uint16(len(t.steps[step.src]))
		t.codes[step] = code
	}
	return code
}

// count is the last node's work.
func (t *intSightPlane) count(f *intSightFlow, p *packet) {
	h, r, n := &t.header, &f.sink, p.in.node
	if h.Epoch > r.Epoch {
		r.Drops = r.IngressPackets - r.EgressPackets
		if r.EgressPackets > 0 && (r.HighDelays > 0 || r.Drops != 0 || r.EgressBytes < f.least || r.Contention|r.Suspicion != 0) {
			t.buffer = r.Append(t.buffer[:0])
			t.s.sendIP(n, intsight.ReportProto, t.buffer)
		}
		*r = intsight.Report{Epoch: h.Epoch, Flow: f.id, Dst: uint16(n.ID)}
	}
	r.EgressEpoch, r.Src, r.Length, r.Code = t.epochAt(n, t.s.now), h.Src, h.Length, h.Code
	r.Contention |= h.Contention
	r.Suspicion |= h.Suspicion
	if h.Epoch == r.Epoch {
		r.IngressPackets, r.IngressBytes = max(r.IngressPackets, h.IngressPackets), max(r.IngressBytes, h.IngressBytes)
	}
	r.EgressPackets++
	r.EgressBytes += uint32(p.flow.Size - ethernetLen)
	if f.limit > 0 && time.Duration(h.Delay)*time.Microsecond > f.limit {
		r.HighDelays++
	}
}

// rewriteIP sets the protocol, and makes the length fit the frame.
func (p *packet) rewriteIP(proto uint8) {
	ip := p.frame[ethernetLen : ethernetLen+ipLen]
	binary.BigEndian.PutUint16(ip[2:], uint16(p.length()-ethernetLen))
	ip[9], ip[10], ip[11] = proto, 0, 0
	binary.BigEndian.PutUint16(ip[10:], wire.Checksum(ip))
}

// LookUp is IntSight's controller. From its tables it returns the flow and the
// path that a report's numbers stand for, and the delay that made packets
// late, or 0. The path is nil if the run did not make the report.
func (s *Sim) LookUp(r *intsight.Report) (model.Flow, *model.Path, time.Duration) {
	t, _ := s.plane.(*intSightPlane)
	if t == nil || r.Flow == 0 || int(r.Flow) > len(t.flows) || int(r.Code) > len(t.steps[r.Src]) {
		return model.Flow{}, nil, 0
	}
	f, id := t.flows[r.Flow-1], uint32(r.Src)<<16|uint32(r.Code)
	if t.paths[id] == nil {
		var steps []model.Step
		for code := r.Code; code != 0; code = t.steps[r.Src][code-1].before {
			out := t.steps[r.Src][code-1].out
			steps = append(steps, model.Step{Node: out.Node.Identity(), In: model.NoPort, Out: out.ID})
		}
		slices.Reverse(steps)
		t.paths[id] = model.NewPath(steps, false)
	}
	return f.key, t.paths[id], f.limit
}
