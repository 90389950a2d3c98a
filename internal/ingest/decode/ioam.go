package decode

import (
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/ioam"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// traced decodes the IOAM option of an IPv6 packet, and reports whether it had one.
func (d *Decoder) traced(p *packet.Packet) bool {
	opt, err := &d.ioam, ioam.ErrAbsent
	for _, header := range [...][]byte{p.HopByHop(), p.DestinationOptions()} {
		if header != nil && errors.Is(err, ioam.ErrAbsent) {
			err = opt.Find(header)
		}
	}
	if errors.Is(err, ioam.ErrAbsent) {
		return false
	}
	if err != nil {
		d.reject(nil, err)
		return true
	}
	key, format := senderKey{kind: liveSender}, "ioam-trace"
	if n := len(opt.Nodes); n > 0 && opt.Nodes[n-1].Has&(ioam.HasID|ioam.HasWideID) != 0 && opt.Nodes[n-1].ID>>32 == 0 {
		key.id, key.hasID = uint32(opt.Nodes[n-1].ID), true
	}
	if opt.Kind == ioam.DirectExport {
		format = "ioam-dex"
	}
	s := d.sender(&key)
	if s == nil {
		d.reject(nil, errSenders)
		return true
	}
	d.accept(s, format)
	q := &d.quoted
	q.reset()
	q.Packet, q.overhead = *p, len(p.HopByHop())
	q.unwrapAll()
	o := d.start(s, model.PathSoFar)
	for i := range opt.Nodes {
		o.Hops = append(o.Hops, ioamHop(&opt.Nodes[i]))
	}
	if d.watch != nil {
		d.watch(d.describeIOAM(s, o.Hops))
	}
	if o.Partial = opt.Flags&ioam.Overflow != 0; len(o.Hops) > 0 {
		d.out.Sighting(&o.Sighting)
	}
	return true
}

func ioamHop(n *ioam.Node) model.Hop {
	hop := model.Hop{Step: model.Step{In: model.NoPort, Out: model.NoPort}}
	if n.Has&(ioam.HasID|ioam.HasWideID) != 0 {
		hop.Node = model.NodeID(n.ID)
	}
	if n.Has&(ioam.HasPorts|ioam.HasWidePorts) != 0 {
		hop.In, hop.Out = n.In, n.Out
	}
	if overflowed := int32(n.Delay) < 0; n.Has&ioam.HasDelay != 0 && !overflowed {
		hop.Delay, hop.Has = time.Duration(n.Delay), model.HasDelay
	}
	if n.Has&ioam.HasQueue != 0 {
		hop.Queue, hop.Has = n.Queue, hop.Has|model.HasQueue
	}
	// Linux gives microseconds. A larger fraction is in some other unit.
	if both := ioam.HasSeconds | ioam.HasFraction; n.Has&both == both && n.Fraction < 1e6 {
		hop.Clock = time.Duration(n.Seconds)*time.Second + time.Duration(n.Fraction)*time.Microsecond
		hop.Has |= model.HasClock
	}
	return hop
}

func (d *Decoder) describeIOAM(s *sender, hops []model.Hop) *Record {
	opt, rec := &d.ioam, d.describe(s, nil)
	for i := range hops {
		n, hop := &opt.Nodes[i], namedHop(hops[i].Step, d.cfg)
		hop.Latency, hop.Queue = given(uint64(n.Delay), n.Has&ioam.HasDelay != 0), given(n.Queue, n.Has&ioam.HasQueue != 0)
		hop.Seconds, hop.Fraction = given(n.Seconds, n.Has&ioam.HasSeconds != 0), given(n.Fraction, n.Has&ioam.HasFraction != 0)
		hop.HopLimit, hop.Buffer = given(n.HopLimit, hops[i].Node.Known()), given(n.Buffer, n.Has&ioam.HasBuffer != 0)
		rec.Hops = append(rec.Hops, hop)
	}
	rec.Details.add("namespace", opt.Namespace).add("ioam_type", uint8(opt.Kind)).add("trace_type", hexadecimal(opt.Fields, 6)).add("flags", opt.Flags)
	if opt.HasFlowID {
		rec.Details.add("flow_id", opt.FlowID)
	}
	rec.Sequence = given(opt.Seq, opt.HasSeq)
	if opt.Kind != ioam.DirectExport && opt.Flags&ioam.Overflow != 0 {
		rec.Warnings = append(rec.Warnings, "The trace overflowed, so later hops are missing.")
	}
	return rec
}
