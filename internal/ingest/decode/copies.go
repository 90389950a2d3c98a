package decode

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

// maxHeader bounds the headers that are kept of a copy.
const maxHeader = 192

// sightCopy passes on the mirrored frame in hand: who saw it, why it was
// copied, and so how many packets it stands for.
func (d *Decoder) sightCopy(s *sender, h *mirror.Header, o *observation) {
	q, rules := &d.quoted, &d.mirrors
	said := signal.Of(&q.Packet)
	if q.Version == 0 && said.Kind == signal.None {
		return
	}
	switch {
	case said.Kind != signal.None:
		o.Interest = model.Protocol
	case h.Session == rules.MarkedSession || (q.DSCP|q.outerDSCP)&rules.DebugBit != 0:
		o.Interest = model.Marked
	}
	o.Fringe = h.Session == rules.MarkedSession && h.Hardware == mirror.FringeHardware
	// A packet that is always copied stands for itself alone.
	always := o.Interest == model.Marked || o.Interest == model.Protocol && !rules.NoProtocols ||
		!rules.NoConnections && signal.OpensOrCloses(&q.Packet)
	if rules.Sample > 1 {
		if o.Sampling = model.Sampled; !always {
			o.Weight = rules.Sample
		}
	}
	step := model.Step{Node: s.Node, In: model.NoPort, Out: model.NoPort}
	if port, ok := h.Port(); ok && said.Kind != signal.None && said.Kind != signal.BGP {
		if h.Egress {
			step.Out = port
		} else {
			step.In = port
		}
	}
	o.Hops, o.Header = append(o.Hops, model.Hop{Step: step}), d.headers(said)
	if q.Version != 0 {
		o.Packet = model.Mix(o.Packet, q.resent())
		o.OuterTTL = q.outerTTL
	}
	d.out.Sighting(&o.Sighting)
}

// headers returns the copied frame up to the end of its innermost headers.
func (d *Decoder) headers(said signal.Signal) []byte {
	q := &d.quoted
	// The innermost packet is a tail of the frame.
	end := cap(q.frame) - cap(q.Data) + signal.HeadersEnd(&q.Packet, said)
	header := q.frame[:min(end, maxHeader)]
	if !q.bare {
		return header
	}
	etherType := uint16(packet.EtherIPv4)
	if header[0]>>4 == 6 {
		etherType = packet.EtherIPv6
	}
	d.header = append(packet.AppendEthernet(d.header[:0], packet.MAC{}, packet.MAC{}, etherType), header...)
	return d.header
}

// resent returns what tells a TCP segment from its retransmission, or one
// duplicate ACK from the next, where there is no IP id to do so: the checksum
// covers their timestamps and SACK blocks. Routers may rewrite a SYN's options.
func (q *subject) resent() uint64 {
	const checksumAt = 16
	t := q.Transport()
	if q.Flow.Proto != packet.ProtoTCP || q.FragmentAt != 0 || q.hasINT || len(t) < checksumAt+2 || signal.OpensOrCloses(&q.Packet) {
		return 0
	}
	return uint64(be.Uint16(t[checksumAt:]))
}
