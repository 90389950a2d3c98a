package export_test

import (
	"encoding/binary"
	"net"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

var be = binary.BigEndian

// pass is one packet of the tests' traffic: three hops whose clocks are in step.
type pass struct {
	number           int
	dst              byte
	ingress, latency [3]uint64
}

const packetGap = 5 * time.Millisecond

// passOf returns the n-th packet. Every fourth goes to a second host.
func passOf(n int) pass {
	p := pass{number: n, dst: 2}
	if n%4 == 3 {
		p.dst = 3
	}
	at := uint64(78_325_098_270_654 + time.Duration(n)*packetGap)
	for i, link := range [3]uint64{2_000_000, 7_000_000, 0} {
		p.ingress[i], p.latency[i] = at, uint64(1000*(i+1)+n*37%500)
		at += p.latency[i] + link
	}
	return p
}

// report lays the packet out as GÉANT's switches do: Telemetry Report 1.0 around
// INT 1.0, with 64-bit timestamps and the newest hop first.
func (p *pass) report(b []byte) []byte {
	const hopWords, dscp = 10, 0x20
	stack := []byte{1, 0, 3 + 3*hopWords, 0, 0x10, 0, hopWords, 1, 0xff, 0, 0, 0}
	for i := 2; i >= 0; i-- {
		stack = be.AppendUint32(be.AppendUint32(stack, uint32(i+1)), 1<<16|2)
		stack = be.AppendUint32(be.AppendUint32(stack, uint32(p.latency[i])), 0)
		stack = be.AppendUint64(be.AppendUint64(be.AppendUint64(stack, p.ingress[i]), p.ingress[i]+p.latency[i]), 0)
	}
	b = be.AppendUint32(be.AppendUint32(append(b, 0x14, 0, 0, 0x40), 3), uint32(p.number))
	b = be.AppendUint32(b, uint32(p.ingress[2]))
	ip := packet.IP{Src: model.Addr4([]byte{10, 0, 1, 1}), Dst: model.Addr4([]byte{10, 0, 2, p.dst}), TTL: 61}
	at := len(b)
	b = packet.AppendUDPFrame(b, &ip, 54474, 17000, stack)
	b[at+15] = dscp << 2
	return b
}

// sendPackets sends the packets from first up to end at their own pace, and waits until the collector has them.
func sendPackets(t testing.TB, s *server.Server, first, end int) {
	t.Helper()
	conn, err := net.Dial("udp", s.Addrs()[0].String())
	check(t, err)
	defer conn.Close()
	start := time.Now()
	for n := first; n < end; n++ {
		time.Sleep(time.Until(start.Add(time.Duration(n-first) * packetGap)))
		p := passOf(n)
		_, err := conn.Write(p.report(nil))
		check(t, err)
	}
	eventually(t, "the reports are decoded", func() bool { return s.Service().State().Totals.Records == uint64(end) })
}
