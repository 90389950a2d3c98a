package decode

import (
	"errors"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/intsight"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

var errSnapped = errors.New("the capture's snap length cut the telemetry off")

// Frame decodes one captured packet.
func (d *Decoder) Frame(f *model.Frame) {
	d.begin(f.Time, f.Number)
	if f.Link == model.LinkPayload {
		d.in.socket = true
		d.datagram(f.Data)
		return
	}
	p := &d.outer
	err := p.Parse(f.Link, f.Data)
	d.in.snapped = int(f.Length) > len(f.Data) && p.Truncated()
	if err != nil {
		d.unreadable(err)
		return
	}
	if p.IsFragment() && !d.reassemble(p) {
		return
	}
	if p.Version == 0 || !d.telemetry(p) {
		d.plain(p)
	}
}

// unreadable accounts for a frame whose own headers do not parse.
func (d *Decoder) unreadable(err error) {
	switch {
	case errors.Is(err, packet.ErrLinkType):
		d.counts.other["unsupported link type"]++
	case errors.Is(err, packet.ErrExtension) && !d.in.snapped:
		// Telemetry may be in the header that is broken.
		d.reject(nil, err)
	default:
		d.counts.other[otherBroken]++
	}
}

// telemetry decodes an IP packet, and reports whether it held telemetry.
func (d *Decoder) telemetry(p *packet.Packet) bool {
	d.in.from, d.in.to, d.in.port = p.Flow.Src, p.Flow.Dst, p.Flow.DstPort
	switch p.Flow.Proto {
	case packet.ProtoUDP:
		if b := p.Payload(); p.HasPayload() && (!mayBeOldShim(b) || !isShim(b)) && d.datagram(reportBytes(p, b)) {
			return true
		}
		if isTagged(p) {
			d.counts.other["path-wise tagged packet"]++
			return true
		}
	case packet.ProtoGRE:
		if d.mirrored(p) {
			return true
		}
	case intsight.ReportProto:
		return d.intsightReport(p)
	case intsight.HeaderProto:
		d.intsightHeader(p)
		return true
	}
	return p.Version == 6 && d.traced(p) || d.live(p)
}

// reportBytes returns the reports in b, the packet's UDP payload. Link padding
// would read as one more report in a datagram that chains them, so there the
// IP length is believed. Other senders leave it stale.
func reportBytes(p *packet.Packet, b []byte) []byte {
	if len(b) > 9 && b[0]>>4 == 2 && b[9] != 0 {
		return b[:p.End()-p.PayloadAt]
	}
	return b
}

// isTagged reports whether p is a user's packet with the path-wise header. The
// nodes count it, so a capture of it adds nothing.
func isTagged(p *packet.Packet) bool {
	return p.Flow.DstPort == pathwise.DefaultPort && pathwise.IsHeader(p.Payload())
}

// mayBeOldShim reports whether a UDP payload starts like INT before 2.0. That
// shim starts like a 0.5 report too, but has a length where that has zeros.
func mayBeOldShim(b []byte) bool { return len(b) > 2 && b[0] <= 3 && b[2] != 0 }

func isShim(b []byte) bool {
	var h inthdr.Header
	return h.Parse(b) == nil
}
