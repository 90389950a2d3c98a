package decode

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/sflow"
)

// sflowSender starts g on b if that is an sFlow datagram, and says whose it is.
func (d *Decoder) sflowSender(b []byte, g *sflow.Datagram) (key senderKey, ok bool) {
	const version = 5
	if len(b) <= 4 || be.Uint32(b) != version || g.Parse(b) != nil {
		return key, false
	}
	// A report 0.5 can start with the same word, so some sample must parse.
	if trial := *g; d.in.port != sflow.Port && (!g.Agent.IsValid() || trial.Next(new(sflow.Sample)) != nil) {
		return key, false
	}
	key = senderKey{from: d.in.from, to: d.in.to, id: g.SubAgent, kind: sflowSender}
	if g.Agent.IsValid() && !g.Agent.IsUnspecified() {
		key.from = model.AddrOf(g.Agent)
	}
	return key, true
}

// dropNotices decodes an sFlow datagram, and reports whether b was one.
func (d *Decoder) dropNotices(b []byte) bool {
	var g sflow.Datagram
	key, ok := d.sflowSender(b, &g)
	if !ok {
		return false
	}
	s := d.sender(&key)
	if s == nil {
		d.reject(nil, errSenders)
		return true
	}
	if d.number(s, g.Seq, 32, b) {
		d.counts.other[otherDuplicate]++
		return true
	}
	records, rejected := s.records, s.rejected
	var sample sflow.Sample
	for s.format = "sflow-drop"; g.More(); {
		if err := g.Next(&sample); err != nil {
			d.reject(s, err)
		} else if sample.Dropped {
			d.useDropNotice(s, &g, &sample)
		}
	}
	s.held(uint32(s.records - records))
	if s.records == records && s.rejected == rejected {
		d.counts.other["sflow without drops"]++
	}
	return true
}

// quoteSample makes a notice's packet the subject.
func (d *Decoder) quoteSample(n *sflow.Sample) {
	q := &d.quoted
	q.reset()
	// The notice is of use without its packet.
	switch n.HeaderProto {
	case sflow.HeaderEthernet:
		_ = q.ParseEthernet(n.Header)
	case sflow.HeaderIPv4, sflow.HeaderIPv6:
		_ = q.ParseIP(n.Header)
	default:
		q.Packet = packet.Packet{}
	}
	if q.Version != 0 {
		_, _ = d.findLive()
	}
}

func (d *Decoder) useDropNotice(s *sender, g *sflow.Datagram, n *sflow.Sample) {
	d.accept(s, s.format)
	d.quoteSample(n)
	step := model.Step{Node: s.Node, In: ifIndex(n.In), Out: ifIndex(n.Out)}
	o := d.start(s, model.Postcard)
	o.Hops = append(o.Hops, model.Hop{Step: step})
	// Notices are rate-limited and show no delivered packet, so they give no share.
	o.Verdict, o.Weight, o.Sampling, s.onChange = model.Dropped, n.Rate, model.OnChange, true
	o.Drop = model.Drop{At: model.Place{Node: s.Node, Port: step.Out}, Reason: n.Reason.String()}
	switch {
	case n.Reason.Congestion():
		o.Drop.Class = model.QueueDrop
	case n.Reason == sflow.TTLExceeded:
		o.Drop.Class = model.ExpiredDrop
	}
	if d.watch != nil {
		d.watch(d.describeDropNotice(s, g, n, step))
	}
	d.out.Sighting(&o.Sighting)
}

func ifIndex(port uint32) uint32 {
	if port == 0 {
		return model.NoPort
	}
	return port
}

func (d *Decoder) describeDropNotice(s *sender, g *sflow.Datagram, n *sflow.Sample, step model.Step) *Record {
	rec := d.describe(s, nil)
	rec.Sequence, rec.Hops, rec.Flags = new(g.Seq), []HopRecord{namedHop(step, d.cfg)}, []string{"dropped"}
	rec.Drop = &DropRecord{Code: new(uint32(n.Reason)), Reason: n.Reason.String()}
	if n.Rate > 1 {
		rec.Drop.Count = n.Rate
	}
	rec.Details.add("sub_agent", g.SubAgent).add("uptime_ms", g.Uptime).add("sample_format", n.Format).add("sample_seq", n.Seq)
	rec.Details.add("source_class", n.SourceClass).add("source_index", n.SourceIndex).add("drops", n.Missed)
	if n.HasQueue {
		rec.Details.add("egress_queue", n.Queue)
	}
	if n.HasACL {
		rec.Details.add("acl", n.ACLNumber).add("acl_name", string(n.ACLName))
	}
	if n.Function != nil {
		rec.Details.add("function", string(n.Function))
	}
	return rec
}
