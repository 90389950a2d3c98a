package decode

import (
	"errors"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// mirrored decodes a GRE packet, and reports whether it was a copy of another.
func (d *Decoder) mirrored(p *packet.Packet) bool {
	var h mirror.Header
	gre := p.Data[p.TransportAt:p.End()]
	frame, err := h.Parse(gre)
	if errors.Is(err, mirror.ErrNotMirror) {
		return false
	}
	if err != nil {
		d.reject(d.senders.byAddr[d.in.from], err)
		return true
	}
	s := d.mirrorSender(&h)
	if s == nil {
		d.reject(nil, errSenders)
		return true
	}
	duplicate := (h.HasSeq || d.numbered()) && d.number(s, h.Seq, 32, gre)
	if err := d.readCopy(h.FrameType, frame); err != nil {
		d.reject(s, err)
		return true
	}
	o := d.start(s, model.Mirror)
	if d.quoted.hasINT {
		d.readStack(s, o)
	}
	if d.watch != nil {
		rec := d.describe(s, o.raw)
		rec.Format, rec.Sequence, rec.Duplicate, rec.Details = h.Kind.String(), given(h.Seq, h.HasSeq), duplicate, d.mirrorDetails(&h)
		d.watch(rec)
	}
	if duplicate {
		d.counts.other[otherDuplicate]++
		return true
	}
	d.accept(s, h.Kind.String())
	switch {
	case stamp.Starts(d.quoted.Payload()):
		d.sightProbe(s, &h)
	case len(o.raw) > 0:
		o.Kind, o.Partial = model.PathSoFar, true
		d.emit(o)
	default:
		d.sightCopy(s, &h, o)
	}
	return true
}

// mirrorSender tells sessions apart, as each has its own sequence numbers.
func (d *Decoder) mirrorSender(h *mirror.Header) *sender {
	return d.sender(&senderKey{from: d.in.from, to: d.in.to, id: uint32(h.Session) ^ h.Key<<10, kind: mirrorSender})
}

var errCopyShort = errors.New("the mirrored frame ends before its addresses")

// readCopy makes a mirrored frame the subject. A mirror on an egress port can
// copy its own output, so copies of copies are opened down to the original.
func (d *Decoder) readCopy(frameType uint8, frame []byte) error {
	const maxCopies = 32
	q := &d.quoted
	q.reset()
	for depth := 0; ; depth++ {
		var err error
		q.frame, q.bare = frame, frameType == mirror.FrameIP
		switch frameType {
		case mirror.FrameEthernet:
			err = q.ParseEthernet(frame)
		case mirror.FrameIP:
			err = q.ParseIP(frame)
		default:
			q.Packet = packet.Packet{}
		}
		if q.Version == 0 {
			if err != nil && depth == 0 && !errors.Is(err, packet.ErrBadIP) {
				return errCopyShort
			}
			return nil
		}
		if q.Flow.Proto != packet.ProtoGRE || q.FragmentAt != 0 || depth == maxCopies {
			break
		}
		var inner mirror.Header
		// Plain Ethernet in GRE is a user's tunnel, whose TTL tells the hops apart.
		if frame, err = inner.Parse(q.Transport()); err != nil || inner.Kind == mirror.Bridged {
			break
		}
		frameType = inner.FrameType
	}
	// A fault in the user's packet is not the mirror's.
	_, _ = d.findLive()
	q.hasINT = q.hasINT && q.hdr.Mode != inthdr.Destination
	return nil
}

// mirrorDetails returns the fields of the framing, and of a frame that is not IP.
func (d *Decoder) mirrorDetails(h *mirror.Header) Details {
	var all Details
	if h.HasKey {
		all.add("gre_key", h.Key)
	}
	if h.Kind == mirror.ERSPAN2 || h.Kind == mirror.ERSPAN3 {
		all.add("session_id", h.Session).add("vlan", h.VLAN).add("truncated", h.Truncated)
	}
	switch h.Kind {
	case mirror.ERSPAN2:
		all.add("index", h.Index)
	case mirror.ERSPAN3:
		all.add("timestamp", h.Timestamp).add("granularity", h.Granularity).add("frame_type", h.FrameType)
		all.add("hw_id", h.Hardware).add("egress", h.Egress)
		if h.HasSubheader {
			all.add("platform_id", h.Platform())
		}
	}
	q := &d.quoted
	if q.Tags > 0 {
		all.add("frame_vlans", append([]uint16{}, q.VLANs[:q.Tags]...))
	}
	if q.Version == 0 && q.Data != nil {
		all.add("ethertype", etherTypeName(q.EtherType))
	}
	return all
}

func etherTypeName(etherType uint16) string {
	if etherType == packet.EtherLLC {
		return "llc"
	}
	return hexadecimal(etherType, 4)
}
