package replay

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/intsight"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/report"
	"github.com/hopsight/hopsight/internal/wire/sflow"
)

const (
	maxStreams = 1 << 16
	maxPayload = 65507
)

// picker finds the reports in a capture. Other traffic is never sent.
type picker struct {
	// streams have carried a report. What else they carry is sent too, so that
	// the collector sees bad reports and no false gaps.
	streams map[model.Flow]bool
	outer   packet.Packet
}

func newPicker() *picker { return &picker{streams: map[model.Flow]bool{}} }

// pick returns a frame's sender and UDP payload, or else what kind of frame it is.
func (p *picker) pick(f *model.Frame) (from model.Addr, payload []byte, skipped string) {
	if f.Link == model.LinkPayload {
		if !isReport(f.Data) || len(f.Data) > maxPayload {
			return from, nil, "UDP that is not a report"
		}
		return from, f.Data, ""
	}
	outer := &p.outer
	switch err := outer.Parse(f.Link, f.Data); {
	case err != nil:
		return from, nil, err.Error()
	case outer.Version == 0:
		return from, nil, "not IP"
	case outer.IsFragment():
		return from, nil, "IP fragments"
	case outer.Flow.Proto == intsight.ReportProto:
		return from, nil, "IntSight reports, which are not UDP"
	case outer.Flow.Proto == packet.ProtoGRE:
		return from, nil, "mirrors or tunnels in GRE, which is not UDP"
	case outer.Flow.Proto != packet.ProtoUDP || !outer.HasPayload():
		return from, nil, "not UDP"
	}
	payload = outer.Data[outer.PayloadAt:max(outer.End(), outer.PayloadAt)]
	stream := outer.Flow
	stream.SrcPort = 0
	switch {
	case len(payload) > maxPayload:
		return from, nil, "too long for a datagram"
	case p.streams[stream]:
	case !isReport(payload):
		return from, nil, "UDP that is not a report"
	case len(p.streams) < maxStreams:
		p.streams[stream] = true
	}
	return stream.Src, payload, ""
}

func isReport(payload []byte) bool {
	if pathwise.IsReport(payload) || new(sflow.Datagram).Parse(payload) == nil {
		return true
	}
	var reader report.Reader
	var r report.Report
	if reader.Reset(payload) != nil || !reader.More() || reader.Next(&r) != nil {
		return false
	}
	// The header's checks are weak, so the quoted packet has to parse too.
	var inner packet.Packet
	switch r.InnerType {
	case report.InnerEthernet:
		return inner.ParseEthernet(r.Inner) == nil && inner.Version != 0
	case report.InnerIPv4, report.InnerIPv6:
		return inner.ParseIP(r.Inner) == nil
	}
	return r.Type == report.INT && r.Quirks == 0
}
