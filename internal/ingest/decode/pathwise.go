package decode

import (
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/relay"
	"github.com/hopsight/hopsight/internal/wire/report"
)

const pathwiseFormat = "pathwise"

// pathwiseReport decodes a datagram of hopsight's own path-wise records.
func (d *Decoder) pathwiseReport(b []byte) {
	g := &d.reader.Group
	key := senderKey{from: d.in.from, to: d.in.to, id: g.Node, unit: g.Unit, hasID: true}
	s := d.senders.find(&key)
	if s == nil || s.port != d.in.port {
		if s = d.reporter(&key); s == nil {
			d.reject(nil, errSenders)
			return
		}
	}
	duplicate := s.add(g.Sequence, report.V20.SequenceBits(), digest(b), d.in.time)
	if d.watch != nil {
		d.describePathwise(s, b, duplicate)
	}
	if duplicate {
		d.counts.other[otherDuplicate]++
		return
	}
	d.pathwise.SetCopied(g.Node, d.item != nil && d.item.Flags&relay.Copy != 0)
	records, err := d.pathwise.Datagram(d.in.time, b)
	if d.item != nil {
		records, s.last = max(records-int(d.item.Part), 0), max(s.last, d.in.time)
	}
	for range records {
		d.accept(s, pathwiseFormat)
	}
	s.held(uint32(records))
	s.perDatagram = true
	if err != nil {
		d.reject(s, err)
	} else if records == 0 && d.item == nil {
		d.counts.other["empty report"]++
	}
}

func (d *Decoder) describePathwise(s *sender, b []byte, duplicate bool) {
	var (
		r   wire.Report
		one wire.Record
	)
	for err := r.Parse(b); err == nil && r.Next(&one); {
		rec := &Record{
			Frame: d.in.frame, Time: d.in.time, Format: pathwiseFormat, Reporter: s.Node.String(),
			Sequence: new(r.Sequence), Duplicate: duplicate, Hops: []HopRecord{},
		}
		if s.Addr != (model.Addr{}) {
			rec.From = s.Addr.String()
		}
		rec.Details.add("kind", one.Kind.String())
		d.addPathwise(rec, &one)
		d.watch(rec)
	}
}

func (d *Decoder) addPathwise(rec *Record, one *wire.Record) {
	all := &rec.Details
	switch one.Kind {
	case wire.KindSent:
		v := &one.Sent
		rec.Flow = d.pathwiseFlow(&v.Key.Flow)
		all.add("source", v.Key.Source).add("generation", v.Key.Generation).add("packets", v.Packets).add("bytes", v.Bytes).add("untagged", v.Untagged)
	case wire.KindDelivery:
		v, row := &one.Delivery, &one.Delivery.Row
		rec.Flow = d.pathwiseFlow(&v.Key.Flow)
		all.add("source", v.Key.Source).add("generation", v.Key.Generation).add("received", v.Received).add("received_bytes", v.ReceivedBytes)
		if row.Packets > 0 {
			all.add("span_ns", row.End-row.Start).add("packets", row.Packets).add("bytes", row.Bytes)
			all.add("path", hexadecimal(row.Path, 6)).add("path_length", row.Hops).add("contended", hexadecimal(row.Contended, 1)).add("worst_hop", row.WorstHop)
			all.add("delay_min_ns", row.Min).add("delay_mean_ns", row.Mean).add("delay_max_ns", row.Max)
		}
	case wire.KindStep:
		v := &one.Step
		all.add("source", v.Source).add("path", hexadecimal(v.Path, 6)).add("path_length", v.Hops).add("in", v.In).add("out", v.Out)
	case wire.KindPort:
		v := &one.Port
		all.add("port", v.ID).add("speed", v.Speed).add("packets", v.Packets).add("bytes", v.Bytes).add("drops", v.Drops)
		all.add("sent", v.Sent).add("received", v.Received).add("contended", v.Contended)
		all.add("delay_mean_ns", v.DelayMean).add("delay_max_ns", v.DelayMax).add("queue_max", v.QueueMax)
	case wire.KindDrop:
		v := &one.Drop
		if v.HasFlow {
			rec.Flow = d.pathwiseFlow(&v.Flow)
		}
		rec.Drop = &DropRecord{Reason: v.Reason, Count: uint32(min(v.Count, 1<<32-1))}
		if v.Port != wire.NoPort {
			all.add("port", v.Port)
		}
		all.add("total", v.Total)
	case wire.KindStatus:
		all.add("uncounted", one.Status.Uncounted).add("full", one.Status.Full).add("stopping", one.Status.Stopping)
	}
}

func (d *Decoder) pathwiseFlow(f *wire.Flow) *model.FlowLabel {
	flow := model.Flow{Src: model.Addr6(f.Src[:]), Dst: model.Addr6(f.Dst[:]), Proto: f.Proto, Kind: model.ProtoFlow}
	if f.HasPorts() {
		flow.SrcPort, flow.DstPort, flow.Kind = f.SrcPort, f.DstPort, model.PortFlow
	}
	return d.label(flow)
}
