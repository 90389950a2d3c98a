package decode

import (
	"errors"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// live decodes the INT in a packet captured on its way, and reports whether it had any.
func (d *Decoder) live(p *packet.Packet) bool {
	q := &d.quoted
	q.reset()
	q.Packet = *p
	found, err := d.findLive()
	switch {
	case !found:
		return false
	case err != nil:
		d.reject(nil, err)
		return true
	}
	h := &q.hdr
	if d.taggedReport() {
		return true
	}
	key := senderKey{kind: liveSender}
	if h.Hops > 0 && h.Bitmap&inthdr.NodeID != 0 {
		var top inthdr.Hop
		h.Hop(h.Hops-1, &top)
		key.id, key.hasID = top.Node, true
	}
	s := d.sender(&key)
	if s == nil {
		d.reject(nil, errSenders)
		return true
	}
	d.accept(s, h.Name())
	o := d.start(s, model.PathSoFar)
	d.readStack(s, o)
	if d.watch != nil {
		d.watch(d.describe(s, o.raw))
	}
	if o.Partial = true; len(o.raw) > 0 {
		d.emit(o)
	}
	return true
}

// taggedReport decodes the subject as reports, if it is a datagram of them that
// was itself given an INT header on its way to the collector.
func (d *Decoder) taggedReport() bool {
	q := d.quoted
	if q.Flow.Proto != packet.ProtoUDP || !q.HasPayload() || q.tunnel.Kind != model.NoFlow {
		return false
	}
	d.in.port = q.Flow.DstPort
	if d.datagram(reportBytes(&q.Packet, q.Payload())) {
		return true
	}
	d.quoted = q
	return false
}

// findLive looks for INT in the subject and in the tunnels that it carries, and
// leaves the subject stripped. With no report around it, a header that parses
// can still be chance, and one that does not is an error only if it is marked.
func (d *Decoder) findLive() (found bool, err error) {
	q := &d.quoted
	for depth := 0; ; depth++ {
		err := q.findINT()
		if !errors.Is(err, inthdr.ErrNotINT) {
			carrier := q.hdr.Carrier
			marked := carrier == inthdr.OverTransport && d.markers.has(&q.Packet)
			switch {
			case err == nil && q.convincingINT(marked):
				if q.hdr.Quirks&inthdr.CutStack != 0 && (q.overruns() || q.hdr.Hops == 0) {
					return true, errStackLength
				}
				if !q.marker {
					d.markers.learn(&q.Packet, &q.hdr)
				}
				q.strip()
				return true, nil
			case err != nil && (marked || carrier == inthdr.OverGPE || carrier == inthdr.OverGeneve):
				return true, err
			}
		}
		if depth == maxTunnels || !q.unwrap() {
			return false, nil
		}
	}
}
