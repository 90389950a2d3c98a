package reference

import (
	"encoding/binary"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Source counts a packet as it enters the network, before it queues, and
// inserts the header. It works in place if packet has pathwise.Overhead bytes
// of spare capacity. A fragment, a packet that is malformed or too long, and a
// flow for which there is no room come back untouched, with false.
//
// A header that the packet already has is not trusted: it becomes payload.
func (n *Node) Source(packet []byte, now int64) ([]byte, bool) {
	p, flow := parseIP(packet), &n.key.Flow
	if !p.whole || !p.flow(packet, p.proto, p.start, flow) {
		return packet, false
	}
	r := n.sources[*flow]
	if r == nil {
		if len(n.sources) >= n.maxFlows {
			return packet, false
		}
		// The clock is mixed in so that a restart seldom repeats a generation.
		n.generation++
		r = &register.Source{Born: now, Generation: (n.generation + uint8(now>>20)) & 0xf}
		n.sources[*flow] = r
	}
	if r.Packets+r.Untagged == 0 || now>>register.WakeShift != r.Last>>register.WakeShift {
		n.listener.Sending(now, flow)
	}
	r.Last = now
	if p.length+pathwise.Overhead > math.MaxUint16 {
		r.Untagged++
		r.UntaggedBytes += uint64(p.length)
		return packet, false
	}
	r.Packets++
	r.Bytes += uint64(p.length)

	size := len(packet)
	packet = slices.Grow(packet, pathwise.Overhead)[:size+pathwise.Overhead]
	udp := packet[p.start:]
	copy(udp[pathwise.Overhead:], udp)
	binary.BigEndian.PutUint16(udp, outerPort(flow))
	binary.BigEndian.PutUint16(udp[2:], n.settings.UDPPort)
	binary.BigEndian.PutUint16(udp[4:], uint16(int(p.length)-p.start+pathwise.Overhead))
	binary.BigEndian.PutUint16(udp[6:], 0)
	h := pathwise.Header{
		Generation: r.Generation, Proto: p.proto, Source: uint16(n.settings.Node),
		Packets: uint32(r.Packets), Bytes: uint32(r.Bytes), Clock: uint32(now >> pathwise.ClockShift),
	}
	h.Put(udp[udpHeaderLen:])
	rewrite(packet, protoUDP, p.length+pathwise.Overhead)
	return packet, true
}

// outerPort keeps flows between the same two hosts apart for ECMP.
func outerPort(f *pathwise.Flow) uint16 {
	ports := uint32(f.SrcPort)<<16 | uint32(f.DstPort)
	return 0xc000 | uint16((ports^uint32(f.Proto))*0x9e3779b1>>18)
}
