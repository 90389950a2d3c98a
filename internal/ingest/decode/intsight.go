package decode

import (
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const intsightReportFormat = "intsight-report"

// intsightReport decodes a packet of IntSight's report protocol, and reports whether it was one.
func (d *Decoder) intsightReport(p *packet.Packet) bool {
	var r wire.Report
	if err := r.Parse(p.Transport()); err != nil {
		if p.DSCP == wire.ReportDSCP {
			d.reject(d.senders.byAddr[d.in.from], err)
		}
		return p.DSCP == wire.ReportDSCP
	}
	s := d.sender(&senderKey{from: d.in.from, to: d.in.to, id: uint32(r.Dst), hasID: true, kind: intsightSender})
	if s == nil {
		d.reject(nil, errSenders)
		return true
	}
	d.accept(s, intsightReportFormat)
	if d.watch != nil {
		rec := describeIntSight(&r)
		rec.Frame, rec.Time, rec.From = d.in.frame, d.in.time, s.Addr.String()
		d.watch(rec)
	}
	if d.intsight == nil {
		d.intsight = intsight.NewConverter()
	}
	d.out.FlowRow(d.intsight.Row(d.in.time, &r))
	return true
}

// LoggedRecord returns the record of a report from IntSight's logs, with the
// time, flow and path that the run's description gave its row.
func LoggedRecord(r *wire.Report, row *model.FlowRow, cfg *config.Config) *Record {
	rec := describeIntSight(r)
	rec.Time, rec.Flow = row.Start, given(row.Flow.Label(cfg), row.Flow.Kind >= model.HostFlow)
	for _, step := range row.Path.Steps {
		rec.Hops = append(rec.Hops, namedHop(step, cfg))
	}
	return rec
}

func describeIntSight(r *wire.Report) *Record {
	rec := &Record{Format: intsightReportFormat, Reporter: model.NodeID(uint64(r.Dst)).String(), Hops: []HopRecord{}}
	rec.Details.add("epoch", r.Epoch).add("egress_epoch", r.EgressEpoch).add("flow_id", r.Flow)
	addPath(&rec.Details, &r.Path).add("path_dst", r.Dst).add("high_delays", r.HighDelays).add("drops", r.Drops)
	rec.Details.add("ingress_packets", r.IngressPackets).add("ingress_bytes", r.IngressBytes)
	rec.Details.add("egress_packets", r.EgressPackets).add("egress_bytes", r.EgressBytes)
	return rec
}

func addPath(d *Details, p *wire.Path) *Details {
	d.add("path_src", p.Src).add("path_length", p.Length).add("path_code", p.Code)
	return d.add("contention_points", p.Contention).add("suspicion_points", p.Suspicion)
}

// intsightHeader decodes IntSight's in-band header. It names no node but the
// first, and the reports count the same packets, so it gives no sighting.
func (d *Decoder) intsightHeader(p *packet.Packet) {
	var h wire.Header
	if _, err := h.Parse(p.Transport()); err != nil {
		d.reject(nil, err)
		return
	}
	s := d.sender(&senderKey{kind: liveSender})
	if s == nil {
		d.reject(nil, errSenders)
		return
	}
	d.accept(s, "intsight-inband")
	if d.watch == nil {
		return
	}
	q := &d.quoted
	q.reset()
	q.Packet = *p
	rec := d.describe(s, nil)
	q.SetTransport(h.NextProto, q.TransportAt+h.Size())
	rec.Inner = d.label(q.Flow)
	addPath(rec.Details.add("epoch", h.Epoch), &h.Path).add("e2e_delay", h.Delay)
	rec.Details.add("ingress_packets", h.IngressPackets).add("ingress_bytes", h.IngressBytes)
	if h.HasLoopFields {
		rec.Details.add("loop_identifier", h.LoopID).add("loop_detected", h.LoopDetected)
	}
	rec.Details.add("next_header", h.NextProto)
	d.watch(rec)
}
