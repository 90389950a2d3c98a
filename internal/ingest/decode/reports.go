package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/profile"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// maxHops is the deepest stack that a shim can cover, and the reporter.
const maxHops = 256

// observation is a sighting whose hops are still in their senders' units.
type observation struct {
	model.Sighting
	raw  []inthdr.Hop
	from *sender
	// bmv2 says that the dialect is one that only the bmv2 software switch sends.
	bmv2 bool
}

// start begins an observation of the subject in hand.
func (d *Decoder) start(s *sender, kind model.SightingKind) *observation {
	o, q := &d.seen, &d.quoted
	hops := o.Hops[:0]
	o.Sighting = model.Sighting{}
	o.Hops, o.raw, o.from, o.bmv2 = hops, o.raw[:0], s, false
	o.Time, o.Kind = d.in.time, kind
	o.Sender = s.Sender
	if q.Version != 0 {
		o.Length, o.Packet, o.TTL = q.length(), q.fingerprint(), q.TTL
		o.Flow = q.Flow
	} else {
		o.Packet = model.Mix(d.counts.records, d.counts.packets) // joins with nothing
	}
	return o
}

// readStack puts the subject's INT stack in o, in travel order.
func (d *Decoder) readStack(s *sender, o *observation) {
	h := &d.quoted.hdr
	if d.nodes.profiled {
		d.overruleLayout(s, h)
	}
	s.noteINT(h)
	o.raw, o.Partial = o.raw[:h.Hops], h.Incomplete()
	h.AllHops(o.raw)
}

// overruleLayout applies the profile of the sender, or else of the last hop.
func (d *Decoder) overruleLayout(s *sender, h *inthdr.Header) {
	p := s.profile
	if p == nil && h.Hops > 0 && h.Bitmap&inthdr.NodeID != 0 {
		p = d.nodes.get(be.Uint32(h.Stack), d.in.time).profile
	}
	if p == nil {
		return
	}
	if layout, ok := p.Layouts[h.Version]; ok && !h.SetLayout(layout) {
		s.misfits++
	}
}

// readHops fills o with the hops of the report in hand, and reports whether the
// reporter is among them. Its data may be in the stack, in the report, or both.
func (d *Decoder) readHops(s *sender, o *observation) (hasOwn bool) {
	r, own := &d.report, &d.report.Hop
	if d.quoted.hasINT {
		d.readStack(s, o)
	}
	if !d.reader.HasNode {
		return false
	}
	if n := len(o.raw); n > 0 {
		top := &o.raw[n-1]
		switch {
		case top.Has&inthdr.NodeID != 0 && top.Node == own.Node:
			if own.Has&^top.Has != 0 {
				complete(top, own)
			}
			return true
		case r.Bits == 0 && r.Flags&report.Dropped == 0 && (r.Type == report.InnerOnly || top.Has&inthdr.NodeID == 0):
			return false
		}
	}
	o.raw = append(o.raw, *own)
	return true
}

// complete adds to a hop of the stack what only the report's header says.
func complete(hop, own *inthdr.Hop) {
	const times = inthdr.IngressTime | inthdr.EgressTime
	missing := own.Has &^ hop.Has & (inthdr.Ports | inthdr.Latency | inthdr.Queue | times)
	if missing&inthdr.Ports != 0 {
		hop.In, hop.Out = own.In, own.Out
	}
	if missing&inthdr.Latency != 0 {
		hop.Latency = own.Latency
	}
	if missing&inthdr.Queue != 0 {
		hop.Queue, hop.QueueID = own.Queue, own.QueueID
	}
	// The header's clock may have another unit than the stack's, so they never mix.
	if hop.Has&times == 0 && own.Ingress != 0 {
		hop.Ingress, hop.Egress = own.Ingress, own.Egress
	} else {
		missing &^= times
	}
	hop.Has |= missing
}

// useReport turns the report in hand into a sighting.
func (d *Decoder) useReport(s *sender) {
	r, q := &d.report, &d.quoted
	d.accept(s, d.reader.Version.String())
	s.quirks |= r.Quirks
	o := d.start(s, model.Postcard)
	o.Sequence, o.SequenceBits = d.reader.Sequence, d.reader.Version.SequenceBits()
	hasOwn := d.readHops(s, o)
	if d.watch != nil {
		d.watch(d.describeReport(s, false))
	}
	o.Sampling = d.sampling(s, o)
	if d.reader.Version == report.HostINT {
		d.useHostINT(s, o)
		return
	}
	stack := q.hasINT && q.hdr.Mode == inthdr.MD
	dropped := r.Flags&report.Dropped != 0
	if len(o.raw) == 0 && !dropped || !stack && !dropped && r.Bits == 0 && q.Version == 0 {
		s.empty++
		return
	}
	o.bmv2 = d.fromBMv2()
	if stack {
		d.placeStack(s, o)
	} else {
		s.postcards++
	}
	switch {
	case dropped:
		d.markDropped(s, o)
	case d.repeats(s, o, stack):
		s.repeats++
		return
	case d.pairs(s, o, hasOwn):
		return
	}
	d.emit(o)
}

// queueOnly reports whether a full queue, and no watched flow, caused the report.
func queueOnly(r *report.Report) bool {
	return r.Flags&(report.Congested|report.Tracked|report.Dropped) == report.Congested
}

// placeStack decides whether a stack is a whole path or was seen on the way.
func (d *Decoder) placeStack(s *sender, o *observation) {
	r := &d.report
	switch {
	case r.Flags&report.Dropped != 0:
		o.Kind, o.Partial = model.WholePath, true
	case r.Flags&report.Intermediate != 0, queueOnly(r) && (s.paths == 0 || len(o.raw) < 2):
		o.Kind, o.Partial = model.PathSoFar, true
	default:
		o.Kind, o.Verdict = model.WholePath, model.Delivered
		s.paths++
		d.sinkSeen = d.in.time + 1
	}
}

func (d *Decoder) markDropped(s *sender, o *observation) {
	r := &d.report
	o.Verdict, o.ShowsLoss = model.Dropped, true
	o.Drop = model.Drop{At: model.Place{Node: s.Node, Port: model.NoPort}, Class: model.UnexplainedDrop, Reason: "no reason given"}
	if n := len(o.raw); n > 0 && (d.reader.HasNode || !s.key.hasID && s.Node == model.NodeAt(s.Addr)) {
		last := &o.raw[n-1]
		o.Drop.At.Port = last.Out
		if last.Has&inthdr.NodeID != 0 {
			o.Drop.At.Node = model.NodeID(uint64(last.Node))
		}
	}
	if r.HasReason() {
		reason := &s.reasons()[r.Reason]
		o.Drop.Reason, o.Drop.Class = reason.Text, reason.Class
		s.drops++
	}
	if words := r.ReasonWords(); len(words) > 0 {
		if string(words) != s.words {
			s.words = model.Printable(string(words))
		}
		o.Drop.Reason = s.words
		if o.Drop.Class == model.UnexplainedDrop {
			o.Drop.Class = model.OtherDrop
		}
	}
}

func (s *sender) reasons() *profile.Reasons {
	if s.profile != nil && s.profile.Reasons != nil {
		return s.profile.Reasons
	}
	return profile.UsualReasons
}

// fromBMv2 reports whether the report in hand has the marks of the public bmv2
// programs, which count in microseconds.
func (d *Decoder) fromBMv2() bool {
	const times = inthdr.IngressTime | inthdr.EgressTime
	if d.report.Quirks&(report.ZeroLength|report.NoIndividual) != 0 {
		return d.quoted.hasINT && d.quoted.hdr.Bitmap&times == times
	}
	g := &d.reader.Group
	onos := g.Version == report.V05 && !g.HasNode && g.Unit == 1 && g.Sequence == 0
	return onos && !d.in.socket && d.outer.Flow.SrcPort == 0
}

// sinkMemory is how long after its last report a sink is taken to be reporting.
const sinkMemory = 5 * time.Second

// repeats reports whether another report speaks for the same packet at the same
// node. A switch may send a flow report and a queue report for one packet.
func (d *Decoder) repeats(s *sender, o *observation, stack bool) bool {
	queue := queueOnly(&d.report)
	if queue && o.Kind != model.WholePath {
		if stack && d.sinkSeen != 0 && d.in.time.Sub(d.sinkSeen) < sinkMemory {
			return true // the sink will report this hop with the rest
		}
		o.Sampling = model.OnChange
	}
	// The lowest bit of an entry says which kind of report made it.
	entry := (o.Packet + d.report.Hop.Ingress<<9 + uint64(o.TTL)<<1) &^ 1
	slot := &s.recent[o.Packet>>32%uint64(len(s.recent))]
	if queue {
		entry |= 1
	}
	if *slot == entry^1 {
		*slot = 0
		return true
	}
	*slot = entry
	return false
}
