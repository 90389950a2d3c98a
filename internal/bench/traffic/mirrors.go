package traffic

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// tcpFrame returns the first 128 bytes of a TCP segment's frame.
func tcpFrame(ttl uint8) []byte {
	ip := packet.IP{Src: model.Addr4([]byte{10, 0, 0, 1}), Dst: model.Addr4([]byte{172, 16, 0, 1}), Proto: packet.ProtoTCP, TTL: ttl}
	segment := packet.AppendTCP(nil, &packet.TCP{SrcPort: 40000, DstPort: 5001, Flags: 0x10, Window: 512})
	return packet.AppendFrame(nil, &ip, append(segment, make([]byte, tcpPayload)...))
}

const tcpPayload, ethernetHeader = 74, 14

// Mirrors is ERSPAN II copies of TCP segments, from each of three nodes on their path.
func Mirrors(l Load) Stream {
	const nodes, greSequence, inner = 3, 38, 50
	const id, src, tcpSequence = inner + 18, inner + 26, inner + 38
	var frames [nodes][]byte
	for i := range frames {
		h := mirror.Header{Kind: mirror.ERSPAN2, HasSeq: true, Session: 1}
		outer := packet.IP{Src: model.Addr4([]byte{192, 0, 2, byte(11 + i)}), Dst: model.Addr4([]byte{192, 0, 2, 2}), Proto: packet.ProtoGRE}
		frames[i] = packet.AppendFrame(nil, &outer, append(h.Append(nil), tcpFrame(uint8(64-i))...))
	}
	sent := make([]uint32, l.Flows)
	var n uint64
	var flow uint32
	return func(at model.Time) []byte {
		f := frames[n%nodes]
		if n%nodes == 0 {
			flow = l.flow(n/nodes, at)
			sent[flow]++
		}
		be.PutUint32(f[greSequence:], uint32(n/nodes))
		be.PutUint16(f[id:], uint16(sent[flow]))
		be.PutUint32(f[src:], source(flow))
		be.PutUint32(f[tcpSequence:], sent[flow]*tcpPayload)
		n++
		return f
	}
}

// Unnumbered returns an IPv4 packet of a mirror as ERSPAN I, which has no sequence number.
func Unnumbered(mirrored []byte) []byte {
	const ipHeader, srcAt, dstAt = 20, 12, 16
	frame, _ := new(mirror.Header).Parse(mirrored[ipHeader:])
	outer := packet.IP{Src: model.Addr4(mirrored[srcAt:]), Dst: model.Addr4(mirrored[dstAt:]), Proto: packet.ProtoGRE}
	return packet.AppendFrame(nil, &outer, append((&mirror.Header{Kind: mirror.ERSPAN1}).Append(nil), frame...))[ethernetHeader:]
}

// SFlow is sFlow datagrams with one flow sample each, for collectors that read no INT.
func SFlow(l Load) Stream {
	header := tcpFrame(64)
	size := uint32(len(header))
	frame := make([]byte, Headers)
	for _, word := range []uint32{
		5, 1, 192<<24 | 2<<8 | 1, 0, 0, 1000, 1, // version, agent, sub-agent, sequence, uptime, samples
		1, 56 + size, 0, 1, 1, 1, 0, 1, 2, 1, // a flow sample: sequence, source, rate, pool, drops, ports, records
		1, 16 + size, 1, size + 4, 4, size, // a raw Ethernet header
	} {
		frame = be.AppendUint32(frame, word)
	}
	src := len(frame) + 26
	frame = append(frame, header...)
	var n uint64
	return func(at model.Time) []byte {
		n++
		be.PutUint32(frame[Headers+16:], uint32(n))
		be.PutUint32(frame[src:], source(l.flow(n, at)))
		return frame
	}
}
