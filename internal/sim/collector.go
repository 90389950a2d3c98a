package sim

import (
	"encoding/binary"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// collectorAddress is 198.19.0.1, beside the nodes' addresses.
	collectorAddress = 198<<24 | 19<<16 | 1
	reportPort       = 32766
	linkEthernet     = 1
)

// collector is the end of the management network, which may lose reports.
type collector struct {
	frame model.Frame
}

// arrives counts a report with that many bytes after its IP header, and says whether the collector gets it.
func (s *Sim) arrives(size int) bool {
	t := &s.scenario.Telemetry
	if s.now < t.Start {
		return false
	}
	s.stats.Reports++
	s.stats.ReportBytes += uint64(ethernetLen + ipLen + size)
	if t.ReportsLost > 0 && s.reportLoss.Float64() < t.ReportsLost {
		s.stats.ReportsLost++
		return false
	}
	return true
}

func (s *Sim) sendUDP(from *node, payload []byte) {
	if !s.arrives(udpLen + len(payload)) {
		return
	}
	if s.opts.OnDatagram != nil {
		s.opts.OnDatagram(s.Time(), model.AddrOf(from.Address), payload)
	}
	var udp [udpLen]byte
	binary.BigEndian.PutUint64(udp[:], reportPort<<48|reportPort<<32|uint64(udpLen+len(payload))<<16)
	s.capture(from, protoUDP, udp[:], payload)
}

// sendIP sends a report that is not UDP.
func (s *Sim) sendIP(from *node, proto uint8, payload []byte) {
	if s.arrives(len(payload)) {
		s.capture(from, proto, nil, payload)
	}
}

func (s *Sim) capture(from *node, proto uint8, header, payload []byte) {
	if s.opts.OnFrame == nil {
		return
	}
	f, src := &s.collector.frame, from.Address.As4()
	f.Data = append(append(append(f.Data[:0], make([]byte, ethernetLen+ipLen)...), header...), payload...)
	f.Number++
	f.Time, f.Link, f.Length = s.Time(), linkEthernet, uint32(len(f.Data))
	putHeaders(f.Data, binary.BigEndian.Uint32(src[:]), collectorAddress, proto, uint16(f.Number), len(f.Data))
	s.opts.OnFrame(f)
}
