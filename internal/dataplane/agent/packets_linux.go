package agent

import (
	"encoding/binary"
	"net/netip"
	"strings"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/report"
)

const (
	// packetUnit is the hw_id of reports about single packets. They are
	// numbered apart from the exporter's, which has 0.
	packetUnit = 1
	// maxDatagram fits the least MTU of IPv6.
	maxDatagram = 1232
	noDelay     = 1<<32 - 1
)

var be = binary.BigEndian

// packetReports writes postcards, INT-MD stacks and single drops as Telemetry Report 2.0.
type packetReports struct {
	node      uint32
	send      func([]byte)
	explainer *explainer

	datagram, segment []byte
	sequence          uint32
	// reports and datagrams are totals, and skipped is how many of the reports
	// that were over the rate have been shown as a gap in the sequence.
	reports, datagrams, skipped uint64
}

// add reports a packet, or each of its segments, and returns how many that was.
func (w *packetReports) add(k *kernel.AgentPacketReport) uint64 {
	quote := k.Quote.Bytes[k.Start:min(int(k.End), len(k.Quote.Bytes))]
	r := report.Report{Inner: quote, Fields: report.Fields{
		Type: report.INT, InnerType: report.InnerIPv4, Flags: report.Tracked, Bits: inthdr.Ports,
		// A latency of 0 is what switches that cannot measure say.
		Hop: inthdr.Hop{In: k.In, Out: k.Out, Latency: max(k.Delay, 1), Queue: k.Queue},
	}}
	if quote[0]>>4 == 6 {
		r.InnerType = report.InnerIPv6
	}
	if k.Delay != noDelay {
		r.Bits |= inthdr.Latency | inthdr.Queue
	}
	if k.Dropped != 0 {
		w.explain(&r, k)
	} else if k.Contended != 0 {
		r.Flags |= report.Congested
	}
	var n uint64
	for r.Inner = range segments(quote, k.Length, uint32(k.GsoSize), &w.segment) {
		if len(w.datagram)+r.Len() > maxDatagram {
			w.sendDatagram()
		}
		if len(w.datagram) == 0 {
			w.datagram = report.AppendGroup(w.datagram, report.Group{Node: w.node, Sequence: w.sequence, Unit: packetUnit})
		}
		w.datagram = report.Append(w.datagram, &r)
		n++
	}
	w.reports += n
	return n
}

// usualCodes are the drop codes on which the public switch programs agree.
var usualCodes = map[string]uint8{"TTL expired": 26, "no route": 29, "queue full": 71, "firewall rule": 80}

// explain gives a drop's reason as a code that other collectors know, and in words.
func (w *packetReports) explain(r *report.Report, k *kernel.AgentPacketReport) {
	dst := netip.AddrFrom4([4]byte(k.Quote.Bytes[16:]))
	if r.InnerType == report.InnerIPv6 {
		dst = netip.AddrFrom16([16]byte(k.Quote.Bytes[24:]))
	}
	_, text := w.explainer.explain(k.Reason, kernel.AgentDropFact(k.Facts), k.Out != pathwise.NoPort, dst)
	words, _, _ := strings.Cut(text, " (")
	r.Flags |= report.Dropped
	r.Bits |= report.DropReason
	r.Reason = usualCodes[words]
	r.SetReasonWords(text)
}

func (w *packetReports) sendDatagram() {
	if len(w.datagram) > 0 {
		w.send(w.datagram)
		w.datagram = w.datagram[:0]
		w.sequence++
		w.datagrams++
	}
}

// flush sends what is waiting. Reports that were over the rate leave a gap in
// the sequence of about as many datagrams as they would have filled, so that
// the collector takes them for lost telemetry and not for lost packets.
func (w *packetReports) flush(p *programs) {
	if len(w.datagram) == 0 {
		return
	}
	w.sendDatagram()
	if owed := p.counter(kernel.AgentCounterCOUNT_REPORTS_SKIPPED) - w.skipped; owed > 0 {
		const longestGap = 1 << 16 // or it would look like a restart
		w.sequence += uint32(min(1+owed*w.datagrams/w.reports, longestGap))
		w.skipped += owed
	}
}

// segments yields the headers of each segment that the kernel will cut a GSO
// packet into, which is what the next node will see. Other packets yield
// themselves. Length is the whole IP packet's.
func segments(quote []byte, length, gsoSize uint32, scratch *[]byte) func(yield func([]byte) bool) {
	return func(yield func([]byte) bool) {
		ip, proto := uint32(quote[0]&0xf)*4, quote[9]
		if quote[0]>>4 == 6 {
			ip, proto = packet.IPv6Len, quote[6]
		}
		headers := ip + packet.UDPLen
		if proto == packet.ProtoTCP && len(quote) >= int(ip)+packet.TCPLen {
			headers = ip + uint32(quote[ip+12]>>4)*4
		} else if proto != packet.ProtoUDP || len(quote) < int(headers) {
			gsoSize = 0
		}
		if gsoSize == 0 || length <= headers {
			yield(quote)
			return
		}
		for i, at := uint32(0), headers; at < length; i, at = i+1, at+gsoSize {
			b, size := append((*scratch)[:0], quote...), headers+min(gsoSize, length-at)
			*scratch = b
			if b[0]>>4 == 6 {
				be.PutUint16(b[4:], uint16(size-ip))
			} else {
				be.PutUint16(b[2:], uint16(size))
				be.PutUint16(b[4:], be.Uint16(b[4:])+uint16(i))
				be.PutUint16(b[10:], 0)
				be.PutUint16(b[10:], packet.Checksum(b[:ip]))
			}
			cutTransport(b[ip:], proto, size-ip, at-headers, at+gsoSize >= length)
			if !yield(b) {
				return
			}
		}
	}
}

func cutTransport(b []byte, proto uint8, size, offset uint32, last bool) {
	const fin, push, cwr = 0x01, 0x08, 0x80
	if proto == packet.ProtoUDP {
		be.PutUint16(b[4:], uint16(size))
		return
	}
	be.PutUint32(b[4:], be.Uint32(b[4:])+offset)
	if !last {
		b[13] &^= fin | push
	}
	if offset > 0 {
		b[13] &^= cwr
	}
}
