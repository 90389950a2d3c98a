// Package intnode is a standard INT 2.1 node in plain Go, working on packet
// bytes. The simulator runs it, and it is the oracle for other data planes.
package intnode

import (
	"cmp"
	"encoding/binary"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// Mode says where a node puts what it measured.
type Mode uint8

// The modes.
const (
	// MD pushes it on the packet, and the last node reports the stack.
	MD Mode = iota
	// MX marks the packet with instructions, and every node sends a postcard.
	MX
	// XD sends a postcard and leaves the packet alone.
	XD
)

// The defaults of a [Config].
const (
	DefaultPort    = 5021
	DefaultBitmap  = inthdr.NodeID | inthdr.Ports | inthdr.Latency | inthdr.Queue | inthdr.IngressTime
	DefaultMaxHops = 32
)

// Drop reasons, numbered as SD-Fabric's switches do.
const (
	ReasonTTL     = 26
	ReasonNoRoute = 29
	ReasonQueue   = 71
	ReasonACL     = 80
)

// quoted is how much of the packet a report holds from its transport header on.
const quoted = 32

// Config sets up a node. Port, Bitmap and MaxHops have defaults.
type Config struct {
	ID   uint32
	Mode Mode
	// Port is the destination of the UDP header that goes before the INT shim.
	Port    uint16
	Bitmap  inthdr.Bitmap
	MaxHops uint8
	// Send takes the UDP payload of each report, valid only during the call.
	Send func(payload []byte)
}

// Pass is one packet's way through the node.
type Pass struct {
	// Ports have 16 bits. Out is [inthdr.NoPort] for a packet with no route.
	In, Out uint32
	// Ingress and Egress are the node's clock in ns.
	Ingress, Egress uint64
	Queue           uint32
	// FromEdge makes the node this packet's source, and ToEdge its sink.
	FromEdge, ToEdge bool
}

// Node is a source, transit and sink. It is not safe for concurrent use.
//
// Frames are Ethernet, and may end after the transport header: lengths are
// taken from the IP header. A frame grows in place if it has the capacity.
type Node struct {
	cfg      Config
	sequence uint32
	packet   packet.Packet
	header   inthdr.Header
	report   report.Report
	scratch  []byte
}

// New returns a node.
func New(cfg Config) *Node {
	cfg.Port, cfg.Bitmap, cfg.MaxHops = cmp.Or(cfg.Port, DefaultPort), cmp.Or(cfg.Bitmap, DefaultBitmap), cmp.Or(cfg.MaxHops, DefaultMaxHops)
	return &Node{cfg: cfg}
}

// Forward handles a packet that leaves the node, and returns it as it leaves.
// What is not IP, is a fragment, ends before its transport header, or was not
// tagged by a source passes untouched. It does not guard the domain's edge: a
// tag from outside is wrapped like any payload, and taken for ours if that cannot be done.
func (n *Node) Forward(frame []byte, pass *Pass) []byte {
	if !n.parse(frame) {
		return frame
	}
	hop := n.hop(pass)
	if n.cfg.Mode == XD {
		n.send(frame, n.packet.TransportAt, &hop, report.Tracked, 0)
		return frame
	}
	if pass.FromEdge {
		frame = n.tag(frame)
	}
	if !n.tagged() {
		return frame
	}
	if n.cfg.Mode == MX || pass.ToEdge {
		n.send(frame, n.packet.PayloadAt+n.header.Size, &hop, report.Tracked, 0)
	}
	switch {
	case pass.ToEdge:
		return n.strip(frame)
	case n.cfg.Mode == MD:
		return n.push(frame, &hop)
	}
	return frame
}

// Drop reports a packet that the node discards, with any stack that it carries.
func (n *Node) Drop(frame []byte, pass *Pass, reason uint8) {
	if !n.parse(frame) {
		return
	}
	hop, transportAt := n.hop(pass), n.packet.TransportAt
	if n.cfg.Mode != XD && !pass.FromEdge && n.tagged() {
		transportAt = n.packet.PayloadAt + n.header.Size
	}
	n.send(frame, transportAt, &hop, report.Dropped|report.Tracked, reason)
}

func (n *Node) parse(frame []byte) bool {
	p := &n.packet
	return p.ParseEthernet(frame) == nil && p.Version != 0 && !p.IsFragment() && p.TransportAt < len(frame) && p.TransportAt < p.IPAt+p.Length
}

func (n *Node) hop(pass *Pass) inthdr.Hop {
	// All ones would mean "unavailable".
	const maxLatency, maxQueue = math.MaxUint32 - 1, 1<<24 - 2
	return inthdr.Hop{
		Node: n.cfg.ID, In: pass.In, Out: pass.Out, Ingress: pass.Ingress, Egress: pass.Egress,
		Latency: uint32(min(pass.Egress-pass.Ingress, maxLatency)), Queue: min(pass.Queue, maxQueue),
	}
}

// tagged reads the INT header of the parsed packet, if it has one of ours.
func (n *Node) tagged() bool {
	p, h := &n.packet, &n.header
	return p.Flow.Proto == packet.ProtoUDP && p.Flow.DstPort == n.cfg.Port && p.HasPayload() && n.plain() &&
		h.Parse(p.Payload()) == nil && h.Version == inthdr.V2 && h.NPT == inthdr.NPTTransport && p.PayloadAt+h.Size <= len(p.Data)
}

// plain reports whether the IP header itself names the transport protocol.
func (n *Node) plain() bool {
	return n.packet.Version == 4 || n.packet.TransportAt == n.packet.IPAt+packet.IPv6Len
}

// tag puts a UDP header, a shim and an INT header before the transport header.
func (n *Node) tag(frame []byte) []byte {
	p := &n.packet
	h := inthdr.Header{Fields: inthdr.Fields{NPT: inthdr.NPTTransport, Original: uint16(p.Flow.Proto), Bitmap: n.cfg.Bitmap, Remaining: n.cfg.MaxHops}}
	if n.cfg.Mode == MX {
		h.Mode = inthdr.MX
	}
	if !n.plain() || p.Length+packet.UDPLen+h.Len(0) > math.MaxUint16 {
		return frame
	}
	// The source port keeps the flow's entropy, for ECMP inside the domain.
	const dynamicPorts = 0xc000
	srcPort := uint16(p.Flow.Hash(0)) | dynamicPorts
	n.scratch = packet.AppendUDP(n.scratch[:0], srcPort, n.cfg.Port, p.Length-(p.TransportAt-p.IPAt)+h.Len(0))
	n.scratch = inthdr.Append(n.scratch, &h, nil)
	frame = slices.Insert(frame, p.TransportAt, n.scratch...)
	n.rewriteIP(frame, packet.ProtoUDP, len(n.scratch))
	n.parse(frame)
	return frame
}

// push adds the node's hop on top of the stack, or says that there was no room.
func (n *Node) push(frame []byte, hop *inthdr.Hop) []byte {
	const lengthAt, flagsAt, remainingAt, exceeded = 1, inthdr.ShimLen, inthdr.ShimLen + 3, 0x04
	p, h := &n.packet, &n.header
	shim := frame[p.PayloadAt:]
	n.scratch = inthdr.AppendHop(n.scratch[:0], hop, h.Bitmap, inthdr.Layout2)
	words := len(n.scratch) / 4
	if h.Remaining == 0 || int(h.ShimLength)+words > math.MaxUint8 || p.Length+len(n.scratch) > math.MaxUint16 {
		shim[flagsAt] |= exceeded
		return frame
	}
	shim[lengthAt] += uint8(words)
	shim[remainingAt]--
	grow(frame[p.TransportAt+4:], len(n.scratch))
	n.rewriteIP(frame, packet.ProtoUDP, len(n.scratch))
	return slices.Insert(frame, p.PayloadAt+inthdr.ShimLen+inthdr.HeaderLen, n.scratch...)
}

func (n *Node) strip(frame []byte) []byte {
	from, to := n.packet.TransportAt, n.packet.PayloadAt+n.header.Size
	n.rewriteIP(frame, uint8(n.header.Original), from-to)
	return append(frame[:from], frame[to:]...)
}

// rewriteIP sets the protocol, and changes the length.
func (n *Node) rewriteIP(frame []byte, proto uint8, by int) {
	ip := frame[n.packet.IPAt:n.packet.TransportAt]
	if n.packet.Version == 6 {
		grow(ip[4:], by)
		ip[6] = proto
		return
	}
	grow(ip[2:], by)
	ip[9], ip[10], ip[11] = proto, 0, 0
	binary.BigEndian.PutUint16(ip[10:], packet.Checksum(ip))
}

func grow(length []byte, by int) {
	binary.BigEndian.PutUint16(length, uint16(int(binary.BigEndian.Uint16(length))+by))
}

// send reports the node's hop, quoting the frame to a little past transportAt.
func (n *Node) send(frame []byte, transportAt int, hop *inthdr.Hop, flags report.Flags, reason uint8) {
	r := &n.report
	r.Type, r.Flags, r.Reason, r.Hop, r.Bits = report.INT, flags, reason, *hop, n.cfg.Bitmap&inthdr.Measured&^inthdr.NodeID
	if flags&report.Dropped != 0 {
		r.Bits = r.Bits&^(inthdr.Latency|inthdr.EgressTime) | report.DropReason
	}
	if r.InnerType = report.InnerIPv4; n.packet.Version == 6 {
		r.InnerType = report.InnerIPv6
	}
	r.Inner = frame[n.packet.IPAt:min(len(frame), transportAt+quoted)]
	n.scratch = report.AppendGroup(n.scratch[:0], report.Group{Node: n.cfg.ID, Sequence: n.sequence})
	n.scratch = report.Append(n.scratch, r)
	n.sequence++
	n.cfg.Send(n.scratch)
}
