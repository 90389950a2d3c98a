package cli_test

import (
	"cmp"
	"encoding/binary"
	"math/rand/v2"
	"net"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"github.com/gopacket/gopacket/pcapgo"
)

// secret is the payload of every packet. It must never be kept.
const secret = "a user's secret, long enough to fill what a mirror keeps of the packet, and then some"

// mirrors is a capture of copies made with gopacket, and none of our encoders.
// Node n sends from 192.0.2.n.
type mirrors struct {
	t      *testing.T
	random *rand.Rand
	// lost is the share of copies that never arrive.
	lost float64
	// numbered sends ERSPAN II, and otherwise ERSPAN I as SONiC does.
	numbered bool
	port     uint32
	sequence [256]uint32
	copies   []mirrorCopy
}

type mirrorCopy struct {
	at    time.Duration
	frame []byte
}

// sight is one copy of a packet: who made it, and the TTLs then. A packet in no tunnel has no outer.
type sight struct{ node, ttl, outer uint8 }

type stack = []gopacket.SerializableLayer

func newMirrors(t *testing.T) *mirrors {
	return &mirrors{t: t, random: rand.New(rand.NewPCG(1, 2)), numbered: true}
}

func (m *mirrors) bytes(parts ...gopacket.SerializableLayer) []byte {
	var ip gopacket.NetworkLayer
	for _, part := range parts {
		switch l := part.(type) {
		case gopacket.NetworkLayer:
			ip = l
		case *layers.TCP:
			_ = l.SetNetworkLayerForChecksum(ip)
		case *layers.UDP:
			_ = l.SetNetworkLayerForChecksum(ip)
		}
	}
	b := gopacket.NewSerializeBuffer()
	if err := gopacket.SerializeLayers(b, gopacket.SerializeOptions{FixLengths: true, ComputeChecksums: true}, parts...); err != nil {
		m.t.Fatal(err)
	}
	return b.Bytes()
}

func ethernet(kind layers.EthernetType) *layers.Ethernet {
	return &layers.Ethernet{SrcMAC: net.HardwareAddr{2, 0, 0, 0, 0, 0xa1}, DstMAC: net.HardwareAddr{2, 0, 0, 0, 0, 0xb2}, EthernetType: kind}
}

// between returns Ethernet and IP headers. The IPv4 id is always 0.
func between(src, dst string, proto layers.IPProtocol, ttl, dscp uint8) stack {
	from, to := net.ParseIP(src), net.ParseIP(dst)
	if from.To4() == nil {
		return stack{ethernet(layers.EthernetTypeIPv6), &layers.IPv6{Version: 6, SrcIP: from, DstIP: to, NextHeader: proto, HopLimit: ttl, TrafficClass: dscp << 2}}
	}
	return stack{ethernet(layers.EthernetTypeIPv4), &layers.IPv4{Version: 4, SrcIP: from, DstIP: to, Protocol: proto, TTL: ttl, TOS: dscp << 2}}
}

func segment(src, dst string, ttl uint8, tcp layers.TCP) stack {
	tcp.SrcPort, tcp.DstPort, tcp.ACK = cmp.Or(tcp.SrcPort, 40000), cmp.Or(tcp.DstPort, 443), true
	return append(between(src, dst, layers.IPProtocolTCP, ttl, 0), &tcp, gopacket.Payload(secret))
}

// roce returns a RoCEv2 frame, whose UDP checksum is zero.
func (m *mirrors) roce(src, dst string, ttl, opcode uint8, psn int, rest string) []byte {
	header := binary.BigEndian.AppendUint32([]byte{opcode, 0x40, 0xff, 0xff, 0, 0, 0, 0x11}, uint32(psn))
	b := m.bytes(append(between(src, dst, layers.IPProtocolUDP, ttl, 0), &layers.UDP{SrcPort: 50000, DstPort: 4791}, gopacket.Payload(string(header)+rest))...)
	clear(b[len(b)-len(rest)-len(header)-2:][:2])
	return b
}

// send has a node copy a frame. Each node's copies take their own time to the
// collector, so they do not come in travel order.
func (m *mirrors) send(at time.Duration, node uint8, frame []byte) {
	m.sequence[node]++
	if m.random.Float64() < m.lost {
		return
	}
	parts := append(between(net.IPv4(192, 0, 2, node).String(), "192.0.2.250", layers.IPProtocolGRE, 60, 0),
		&layers.GRE{Protocol: layers.EthernetTypeERSPAN, SeqPresent: m.numbered, Seq: m.sequence[node]})
	if m.numbered {
		parts = append(parts, &layers.ERSPANII{Version: 1, SessionID: 7, Index: m.port})
	}
	at += time.Duration(node*5%7) * 300 * time.Microsecond
	m.copies = append(m.copies, mirrorCopy{at, m.bytes(append(parts, gopacket.Payload(frame[:min(len(frame), 160)]))...)})
}

func (m *mirrors) travel(at time.Duration, way []sight, frame func(sight) []byte) {
	for i, s := range way {
		m.send(at+time.Duration(i)*10*time.Microsecond, s.node, frame(s))
	}
}

func (m *mirrors) write() string {
	path := filepath.Join(m.t.TempDir(), "mirrors.pcap")
	f, err := os.Create(path)
	if err != nil {
		m.t.Fatal(err)
	}
	w := pcapgo.NewWriterNanos(f)
	err = w.WriteFileHeader(65535, layers.LinkTypeEthernet)
	slices.SortStableFunc(m.copies, func(a, b mirrorCopy) int { return cmp.Compare(a.at, b.at) })
	for _, c := range m.copies {
		err = cmp.Or(err, w.WritePacket(gopacket.CaptureInfo{Timestamp: time.Unix(1767579240, 0).Add(c.at), CaptureLength: len(c.frame), Length: len(c.frame)}, c.frame))
	}
	if err = cmp.Or(err, f.Close()); err != nil {
		m.t.Fatal(err)
	}
	return path
}

var straight = []sight{{1, 64, 0}, {2, 63, 0}, {3, 62, 0}, {4, 61, 0}}

func plainTCP(m *mirrors, n int, s sight) []byte {
	parts := segment("10.0.1.1", "10.0.4.1", s.ttl, layers.TCP{Seq: uint32(n)})
	if s.outer != 0 {
		parts = append(between("10.9.0.1", "10.9.0.2", layers.IPProtocolIPv4, s.outer, 0), parts[1:]...)
	}
	return m.bytes(parts...)
}

// goRound continues a way from its last copy, between nodes 2 and 3, for some turns.
func goRound(way []sight) []sight {
	bothWays := way[0].node == way[1].node
	way = slices.Clone(way)
	for last := way[len(way)-1]; len(way) < 24; way = append(way, last) {
		if last.node = 5 - last.node; bothWays {
			way = append(way, last)
		}
		if last.outer != 0 {
			last.outer--
		} else {
			last.ttl--
		}
	}
	return way
}
