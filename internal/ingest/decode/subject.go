package decode

import (
	"errors"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

// maxTunnels bounds how deep a packet is unwrapped.
const maxTunnels = 4

var errStackLength = errors.New("INT shim length is more than the packet holds")

// subject is the packet that some telemetry is about: quoted, mirrored or live.
// Once stripped, Packet is the innermost packet as its host sent it.
type subject struct {
	packet.Packet
	hdr  inthdr.Header
	memo *inthdr.Memo
	// tunnel is the outermost flow, if the packet was in a tunnel.
	tunnel model.Flow
	// outerTTL and outerDSCP are the outermost tunnel's, or 0.
	outerTTL, outerDSCP uint8
	// frame is the whole of a mirrored frame. bare says that it starts at its IP header.
	frame []byte
	bare  bool
	// intAt is where the shim starts, and afterAt where a Geneve header ends.
	intAt, afterAt int
	// overhead is how many of the bytes in Packet.Length are telemetry.
	overhead int
	hasINT   bool
	// marker says that a probe marker stands before the shim.
	marker bool
	// rewritten says that each hop may change the transport checksum.
	rewritten bool
}

func (q *subject) reset() {
	q.hasINT, q.marker, q.rewritten, q.overhead, q.tunnel.Kind = false, false, false, 0, model.NoFlow
	q.outerTTL, q.outerDSCP = 0, 0
}

// readQuoted finds the INT in a quoted packet, and the original packet under it.
// postcard says that the report has data of its own, so there need be no INT.
func (q *subject) readQuoted(postcard bool) error {
	for depth := 0; ; depth++ {
		err := q.findINT()
		// A postcard quotes the user's payload, which can look like anything.
		unmarked := postcard && q.DSCP == 0 && q.hdr.NPT == inthdr.NPTPayload && q.hdr.Carrier == inthdr.OverTransport
		switch {
		case err == nil && (!unmarked || q.convincingINT(false)):
			if q.overruns() {
				return errStackLength
			}
			q.strip()
			return nil
		case err != nil && !unmarked && !errors.Is(err, inthdr.ErrNotINT):
			return err
		case depth == maxTunnels || !q.unwrap():
			return nil
		}
	}
}

// overruns reports whether the shim claims more than the packet ever had.
func (q *subject) overruns() bool {
	return q.hdr.Quirks&inthdr.CutStack != 0 && q.intAt+q.hdr.Size > q.IPAt+q.Length
}

// findINT parses INT wherever the packet's outermost layer can hold it.
func (q *subject) findINT() error {
	switch {
	case q.FragmentAt != 0:
	case q.Flow.Proto == packet.ProtoUDP && q.HasPayload():
		return q.findInUDP()
	case q.Flow.Proto == packet.ProtoTCP && q.TransportAt+packet.TCPLen <= len(q.Data):
		// INT may stand on either side of the options.
		beforeOptions := q.TransportAt + packet.TCPLen
		if q.PayloadAt > beforeOptions {
			if err := q.findAt(q.PayloadAt); err == nil || !errors.Is(err, inthdr.ErrNotINT) {
				return err
			}
		}
		return q.findAt(beforeOptions)
	case q.Flow.Proto == packet.ProtoGRE:
		var gre packet.GRE
		if size := gre.Parse(q.Transport()); size > 0 && gre.Type != packet.EtherBridged {
			q.intAt = q.TransportAt + size
			return q.hdr.ParseGRE(q.Data[q.intAt:])
		}
	}
	return inthdr.ErrNotINT
}

func (q *subject) findInUDP() error {
	const gpeLen = 8
	var err error
	switch b := q.Payload(); {
	case q.Flow.DstPort == packet.PortVXLANGPE && len(b) > gpeLen && (b[3] == 0 || b[3] > 4):
		q.intAt = q.PayloadAt + gpeLen
		err = q.hdr.ParseGPE(b[gpeLen:])
	case q.Flow.DstPort == packet.PortGeneve:
		q.afterAt, err = q.hdr.ParseGeneve(b)
		q.intAt, q.afterAt = q.PayloadAt, q.PayloadAt+q.afterAt
	default:
		return q.findAt(q.PayloadAt)
	}
	if errors.Is(err, inthdr.ErrNotINT) {
		return q.findAt(q.PayloadAt) // a DSCP can mark INT before the tunnel's header
	}
	return err
}

// findAt parses a shim at an offset, or after a probe marker there.
func (q *subject) findAt(at int) error {
	q.intAt = at
	err := q.memo.Parse(&q.hdr, q.Data[at:])
	if err == nil || !errors.Is(err, inthdr.ErrNotINT) || at+inthdr.MarkerLen > len(q.Data) {
		return err
	}
	// The marker's value is the operator's choice, so what follows must be beyond doubt.
	q.intAt += inthdr.MarkerLen
	if q.hdr.Parse(q.Data[q.intAt:]) != nil || q.hdr.NPT != inthdr.NPTPayload || !q.convincingINT(false) {
		return inthdr.ErrNotINT
	}
	q.marker = true
	return nil
}

// strip undoes what the INT source did, and opens the tunnels under the header.
func (q *subject) strip() {
	h := &q.hdr
	q.hasINT, q.overhead = true, h.Size
	after := min(q.intAt+h.Size, len(q.Data))
	switch {
	case h.Carrier != inthdr.OverTransport:
		if h.Carrier == inthdr.OverGeneve {
			after = min(q.afterAt, len(q.Data))
		}
		if !q.enter(h.Original, q.Data[after:]) {
			q.PayloadAt, q.rewritten = after, true
			return
		}
	case h.NPT == inthdr.NPTTransport:
		q.overhead += packet.UDPLen
		q.SetTransport(uint8(h.Original), after)
	default:
		if q.marker {
			q.overhead += inthdr.MarkerLen
		}
		q.PayloadAt, q.rewritten = after, h.Mode == inthdr.MD
		if h.NPT == inthdr.NPTPort {
			q.Flow.DstPort = h.Original
		} else if h.HasTail {
			q.applyTail(after)
		}
	}
	if q.MayBeTunnel() {
		q.unwrapAll()
	}
}

func (q *subject) unwrapAll() {
	for range maxTunnels {
		if !q.unwrap() {
			return
		}
	}
}

// applyTail restores what the tail of INT 0.5 kept.
func (q *subject) applyTail(after int) {
	switch h := &q.hdr; {
	case h.TailProto == q.Flow.Proto && h.TailPort != 0:
		q.Flow.DstPort = h.TailPort
	case h.TailProto != q.Flow.Proto && h.TailProto != 0 && q.Flow.Proto == packet.ProtoUDP:
		q.overhead += packet.UDPLen
		q.SetTransport(h.TailProto, after)
	}
}

func (q *subject) unwrap() bool {
	if !q.MayBeTunnel() {
		return false
	}
	etherType, inner := q.Tunnel()
	return etherType != 0 && q.enter(etherType, inner)
}

func (q *subject) enter(etherType uint16, inner []byte) bool {
	outer, ttl, dscp := q.Flow, q.TTL, q.DSCP
	if !q.Enter(etherType, inner) {
		return false
	}
	if q.tunnel.Kind == model.NoFlow {
		q.tunnel, q.outerTTL, q.outerDSCP = outer, ttl, dscp
	}
	q.overhead, q.rewritten = 0, false
	return true
}

// length returns the IP length without telemetry, or 0 if it is not known.
func (q *subject) length() uint32 {
	least := packet.IPv4Len + packet.UDPLen
	switch {
	case q.Length < packet.IPv4Len:
		return 0
	case q.Length-q.overhead < least:
		// Too short to include the telemetry: the source did not update it.
		return uint32(q.Length)
	}
	return uint32(q.Length - q.overhead)
}

// fingerprint hashes what tells this packet from others of its flow and is the
// same at every hop. The IPv4 id is not enough: many hosts leave it constant.
// Payload is the last resort, since senders cut packets at different lengths.
func (q *subject) fingerprint() uint64 {
	const tcpFlagsAt, udpChecksumAt = 13, 6
	var own uint64
	switch t := q.Transport(); {
	case q.Flow.Proto == packet.ProtoTCP && len(t) > tcpFlagsAt:
		own = be.Uint64(t[4:]) ^ uint64(t[tcpFlagsAt]&0x3f)<<58 // without the ECN flags
	case q.Flow.Proto != packet.ProtoUDP || q.FragmentAt != 0:
		own = firstWord(t)
	case len(t) < packet.UDPLen:
	case signal.IsRoCE(&q.Packet):
		// The opcode, queue pair and sequence number, without the congestion bits.
		own = be.Uint64(q.Payload()[4:])&^(0xff<<56) | uint64(q.Payload()[0])<<56
	case !q.rewritten && be.Uint16(t[udpChecksumAt:]) != 0:
		own = uint64(be.Uint16(t[udpChecksumAt:]))
	default:
		own = firstWord(q.Data[q.PayloadAt:min(len(q.Data), max(q.PayloadAt, q.IPAt+q.Length))])
	}
	return model.Mix(q.Flow.Hash(uint64(q.ID)<<32|uint64(q.FragmentAt)<<20^uint64(q.FlowLabel)), own)
}

func firstWord(b []byte) uint64 {
	if len(b) < 8 {
		return 0
	}
	return be.Uint64(b)
}
