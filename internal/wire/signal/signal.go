// Package signal recognises the packets by which a network speaks of its own
// state: pause frames (IEEE 802.3 annex 31B and 802.1Qbb), BGP (RFC 4271) and
// the negative acknowledgements of RoCEv2. Nothing allocates but the wording.
package signal

import (
	"encoding/binary"
	"fmt"
	"net"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/wire/packet"
)

// The numbers that mark each protocol.
const (
	EtherControl = 0x8808
	PortBGP      = 179
	PortRoCE     = 4791
)

// Kind is a sort of signal.
type Kind uint8

// The kinds.
const (
	None Kind = iota
	// Pause stops one priority or more, or the whole link.
	Pause
	// Control is any other MAC control frame, such as one that ends a pause.
	Control
	BGP
	Nack
)

const (
	opPause, opPFC   = 0x0001, 0x0101
	pauseLen, pfcLen = 4, 20

	bgpMarkerLen, bgpHeaderLen = 16, 19

	// BaseLen is the size of RoCE's base transport header.
	BaseLen       = 12
	ackLen        = 4
	opAcknowledge = 0x11
	// The top three bits of an acknowledgement's syndrome.
	notReady, negative = 1, 3
)

var be = binary.BigEndian

// Signal is what one packet says.
type Signal struct {
	Kind Kind
	// Priorities has a bit for each priority that a pause stops, or none if it stops the link.
	Priorities uint8
	// Code is a BGP message's type, or 0 if none starts here; a NACK's syndrome;
	// or 1 for a control frame that ends a pause.
	Code uint8
	// Len is how many bytes of the payload are the protocol's own header.
	Len uint8
	// From is the sender of a control frame.
	From packet.MAC
}

// Of returns the signal in a packet, which was parsed from an Ethernet frame if it is not IP.
func Of(p *packet.Packet) Signal {
	switch f := &p.Flow; {
	case p.Version == 0:
		if p.EtherType == EtherControl && len(p.Data) >= packet.EthernetLen {
			return control(packet.MAC(p.Data[6:12]), p.Data[p.IPAt:])
		}
	case f.Proto == packet.ProtoTCP && (f.SrcPort == PortBGP || f.DstPort == PortBGP):
		s := Signal{Kind: BGP}
		if b := p.Payload(); p.HasPayload() && len(b) >= bgpHeaderLen && be.Uint64(b)&be.Uint64(b[8:]) == 1<<64-1 {
			s.Code, s.Len = b[bgpMarkerLen+2], bgpHeaderLen
		}
		return s
	case IsRoCE(p):
		if b := p.Payload(); len(b) > BaseLen && b[0] == opAcknowledge && (b[BaseLen]>>5 == negative || b[BaseLen]>>5 == notReady) {
			return Signal{Kind: Nack, Code: b[BaseLen], Len: BaseLen + ackLen}
		}
	}
	return Signal{}
}

// IsRoCE reports whether p's payload starts with a whole RoCEv2 base header.
func IsRoCE(p *packet.Packet) bool {
	return p.Flow.DstPort == PortRoCE && p.Flow.Proto == packet.ProtoUDP && p.HasPayload() && len(p.Payload()) >= BaseLen
}

func control(from packet.MAC, b []byte) Signal {
	s := Signal{Kind: Control, From: from, Len: 2}
	switch {
	case len(b) >= pauseLen && be.Uint16(b) == opPause:
		if s.Len, s.Code = pauseLen, 1; be.Uint16(b[2:]) != 0 {
			s.Kind, s.Code = Pause, 0
		}
	case len(b) >= pfcLen && be.Uint16(b) == opPFC:
		for priority := range 8 {
			// A time of zero lets the priority go again.
			if b[3]>>priority&1 != 0 && be.Uint16(b[4+2*priority:]) != 0 {
				s.Priorities |= 1 << priority
			}
		}
		if s.Len, s.Code = pfcLen, 1; s.Priorities != 0 {
			s.Kind, s.Code = Pause, 0
		}
	}
	return s
}

func (s Signal) String() string {
	from := " from " + net.HardwareAddr(s.From[:]).String()
	switch s.Kind {
	case Pause:
		if s.Priorities == 0 {
			return "pause of the whole link" + from
		}
		var list []string
		for priority := range 8 {
			if s.Priorities>>priority&1 != 0 {
				list = append(list, strconv.Itoa(priority))
			}
		}
		return "PFC pause of priority " + strings.Join(list, "+") + from
	case Control:
		if s.Code != 0 {
			return "end of a pause" + from
		}
		return "MAC control frame" + from
	case BGP:
		return "BGP " + pick(s.Code, "message", "segment", "OPEN", "UPDATE", "NOTIFICATION", "KEEPALIVE", "ROUTE-REFRESH")
	case Nack:
		if s.Code>>5 == notReady {
			return "RoCE NACK (receiver not ready)"
		}
		return "RoCE NACK (" + pick(s.Code&0x1f, "code", "sequence error", "invalid request", "remote access error", "remote operational error") + ")"
	}
	return ""
}

func pick(n uint8, other string, names ...string) string {
	if int(n) < len(names) {
		return names[n]
	}
	return fmt.Sprintf("%s %d", other, n)
}
