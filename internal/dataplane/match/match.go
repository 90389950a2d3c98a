// Package match is match-and-mirror in plain Go: which packets a node copies to
// the collector, and the copy that it makes. The simulator runs it, and it is
// the standard for the agent. docs/everflow.md gives the rules.
package match

import (
	"encoding/binary"
	"math/bits"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

// Reason is the rule that a packet met. Of several, it is the latest in this list.
type Reason uint8

// The reasons.
const (
	None Reason = iota
	Sampled
	// Connection is TCP with SYN, FIN or RST.
	Connection
	// Protocol is a pause frame, BGP or a RoCE NACK.
	Protocol
	// Debug carries the debug bit, in any of its IP headers.
	Debug
	// Marked met a mark that is in force.
	Marked
)

// Mark asks for some flows to be traced in full for a time.
type Mark struct {
	Match model.Match
	// Until is on the clock that is passed to [Rules.Match], in ns.
	Until int64
}

// Rules say which packets are copied.
type Rules struct {
	config.Mirrors
	Marks []Mark
}

// Match returns why an Ethernet frame is to be copied, or None. The rules look
// at the innermost packet, so a tunnel does not change their answer.
func (r *Rules) Match(frame []byte, now int64) Reason {
	var p packet.Packet
	_ = p.ParseEthernet(frame) // a broken packet meets no rule, or is judged on what it has
	dscp := p.DSCP
	for depth := 0; ; depth++ {
		if isCopy(&p) {
			return None
		}
		if depth == signal.MaxTunnels || !p.Unwrap() {
			break
		}
		dscp |= p.DSCP
	}
	for i := range r.Marks {
		if m := &r.Marks[i]; now < m.Until && p.Version != 0 && m.Match.Matches(&p.Flow) {
			return Marked
		}
	}
	switch {
	case dscp&r.DebugBit != 0:
		return Debug
	case !r.NoProtocols && signal.Of(&p).Kind != signal.None:
		return Protocol
	case p.Version == 0:
		return None
	case !r.NoConnections && signal.OpensOrCloses(&p):
		return Connection
	case r.Sample <= 1 || Hash(&p)%r.Sample == 0:
		return Sampled
	}
	return None
}

// isCopy reports whether p is some node's copy. Plain Ethernet in GRE is taken
// for a tunnel, as that is what it usually is.
func isCopy(p *packet.Packet) bool {
	t := p.Transport()
	if p.Flow.Proto != packet.ProtoGRE || p.FragmentAt != 0 || len(t) < 4 {
		return false
	}
	kind := binary.BigEndian.Uint16(t[2:])
	return kind == mirror.TypeERSPAN || kind == mirror.TypeERSPAN3 || kind == mirror.TypeMellanox
}

// Hash mixes what no router changes and what differs from packet to packet, in
// 32-bit steps that eBPF can follow. Its big-endian words are: the last four
// bytes of the source and of the destination; the IPv4 id, or 0 for IPv6; and
// five words from the start of the transport header. Of those five, TCP's last
// two count as 0, as does any that is not wholly inside the IP packet.
func Hash(p *packet.Packet) uint32 {
	words := [8]uint32{uint32(p.Flow.Src.Lo), uint32(p.Flow.Dst.Lo)}
	if p.Version == 4 {
		words[2] = p.ID
	}
	t, count := p.Data[p.TransportAt:p.End()], 5
	if p.Flow.Proto == packet.ProtoTCP {
		count = 3
	}
	for i := range min(count, len(t)/4) {
		words[3+i] = binary.BigEndian.Uint32(t[4*i:])
	}
	var h uint32
	for _, w := range words {
		h = bits.RotateLeft32((h^w)*0x9e3779b1, 15)
	}
	h = (h ^ h>>16) * 0x85ebca6b
	return h ^ h>>13
}
