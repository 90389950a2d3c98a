package cli_test

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// counted is what the collector made of a capture.
type counted struct {
	// paths has the packets by whole path, as "1 2 3".
	paths         map[string]uint64
	packets, lost uint64
	incidents     []string
}

func (m *mirrors) count(cfg *config.Config) counted {
	c := counted{paths: map[string]uint64{}}
	short := strings.NewReplacer("192.0.2.", "")
	result, err := pipeline.Analyze(m.t.Context(), []string{m.write()}, pipeline.Options{Config: cfg, OnBatch: func(b *model.Batch) {
		for _, row := range b.Flows {
			var nodes []string
			for _, step := range row.Path.Steps {
				nodes = append(nodes, short.Replace(step.Node.String()))
			}
			if c.packets, c.lost = c.packets+row.Packets+row.Lost, c.lost+row.Lost; !row.Path.Partial {
				c.paths[strings.Join(nodes, " ")] += row.Packets
			}
			if row.Path.Partial {
				c.paths[strings.Join(nodes, " ")+" (partial)"] += row.Packets
			}
			if row.Delay.Count > 0 {
				m.t.Error("a delay was made up from the arrival times of copies")
			}
		}
	}})
	if err != nil {
		m.t.Fatal(err)
	}
	for _, in := range result.Incidents {
		c.incidents = append(c.incidents, short.Replace(fmt.Sprintf("%s at %s", in.Cause, in.At.PlaceLabel)))
	}
	return c
}

// ways is packets that a collector could mistake for each other, or for a loop.
// Each way is cut after node 2 for a black hole, where a loop also turns back.
var ways = []struct {
	name  string
	way   []sight
	path  string
	frame func(m *mirrors, n int, s sight) []byte
}{
	{"constant id", straight, "1 2 3 4", plainTCP},
	{"IPv6", straight, "1 2 3 4", func(m *mirrors, n int, s sight) []byte {
		return m.bytes(segment("2001:db8::1", "2001:db8:4::1", s.ttl, layers.TCP{Seq: uint32(n)})...)
	}},
	{"IPv6 UDP", straight, "1 2 3 4", func(m *mirrors, n int, s sight) []byte {
		return m.bytes(append(between("2001:db8::1", "2001:db8:4::1", layers.IPProtocolUDP, s.ttl, 0),
			&layers.UDP{SrcPort: 40000, DstPort: 443}, gopacket.Payload(fmt.Sprintf("%s%c%c", secret[:20], n%128, n/128)))...)
	}},
	{"RoCE", straight, "1 2 3 4", func(m *mirrors, n int, s sight) []byte {
		return m.roce("2001:db8::1", "2001:db8:4::1", s.ttl, 0x07, n, secret)
	}},
	{"retransmissions", straight, "1 2 3 4", func(m *mirrors, n int, s sight) []byte {
		stamp := layers.TCPOption{OptionType: layers.TCPOptionKindTimestamps, OptionData: binary.BigEndian.AppendUint64(nil, uint64(n)<<32)}
		return m.bytes(segment("2001:db8::1", "2001:db8:4::1", s.ttl, layers.TCP{Seq: uint32(n / 3), Options: []layers.TCPOption{stamp}})...)
	}},
	{"both ways", []sight{{1, 64, 0}, {1, 63, 0}, {2, 63, 0}, {2, 62, 0}, {3, 62, 0}, {3, 61, 0}, {4, 61, 0}, {4, 60, 0}}, "1 2 3 4", plainTCP},
	{"IP in IP", []sight{{1, 64, 0}, {2, 63, 255}, {3, 63, 254}, {4, 63, 253}, {5, 62, 0}}, "1 2 3 4 5", plainTCP},
	{"load balancer", []sight{{1, 64, 0}, {5, 63, 0}, {6, 62, 0}, {6, 60, 64}, {5, 60, 63}, {2, 60, 62}, {3, 60, 61}, {4, 60, 60}}, "1 5 6 6 5 2 3 4", plainTCP},
	{"VXLAN", []sight{{1, 64, 0}, {2, 64, 64}, {3, 64, 63}, {4, 64, 62}}, "1 2 3 4", inVXLAN},
	{"VXLAN both ways", []sight{{1, 64, 0}, {1, 64, 64}, {2, 64, 64}, {2, 64, 63}, {3, 64, 63}, {3, 64, 62}, {4, 64, 62}, {4, 64, 0}}, "1 2 3 4", inVXLAN},
}

func inVXLAN(m *mirrors, n int, s sight) []byte {
	frame := plainTCP(m, n, sight{ttl: s.ttl})
	if s.outer == 0 {
		return frame
	}
	return m.bytes(append(between("10.9.0.1", "10.9.0.2", layers.IPProtocolUDP, s.outer, 0),
		&layers.UDP{SrcPort: 55555, DstPort: 4789}, &layers.VXLAN{ValidIDFlag: true, VNI: 5}, gopacket.Payload(frame))...)
}

func TestMirroredPacketsAreToldApartAndPutInOrder(t *testing.T) {
	const packets, every = 1000, 4 * time.Millisecond
	for _, c := range ways {
		cut := c.way[:slices.IndexFunc(c.way, func(s sight) bool { return s.node == 3 })]
		for _, fault := range []struct {
			name     string
			way      []sight
			numbered bool
			incident []string
		}{
			{"healthy", c.way, false, nil},
			{"black hole", cut, true, []string{"blackhole at 2 towards 3"}},
			{"loop", goRound(cut), true, []string{"loop at 3 towards 2"}},
		} {
			t.Run(c.name+"/"+fault.name, func(t *testing.T) {
				m := newMirrors(t)
				m.lost, m.numbered = 0.03, fault.numbered
				for n := range packets {
					way := c.way
					if n >= 500 && n < 750 {
						way = fault.way
					}
					m.travel(time.Duration(n)*every, way, func(s sight) []byte { return c.frame(m, n, s) })
				}
				got, lost := m.count(nil), uint64(250*len(fault.incident))
				if got.packets != packets || got.lost < lost*9/10 || got.lost > lost*11/10 || !slices.Equal(got.incidents, fault.incident) {
					t.Errorf("%d packets, %d lost, %q; want %d, about %d, %q", got.packets, got.lost, got.incidents, packets, lost, fault.incident)
				}
				// Lost copies are filled in, but for those of the last node.
				if got.paths[c.path] < (packets-lost)*94/100 {
					t.Errorf("paths %v, want nearly all on %s", got.paths, c.path)
				}
			})
		}
	}
}

func TestSampledCopiesAreScaledUpAndOthersAreNot(t *testing.T) {
	m := newMirrors(t)
	for n := range 30 {
		m.travel(time.Duration(n)*time.Millisecond, straight, func(s sight) []byte {
			parts := segment("10.0.1.1", "10.0.4.1", s.ttl, layers.TCP{Seq: uint32(n), SYN: n%3 == 1})
			if n%3 == 2 {
				parts[1].(*layers.IPv4).TOS = 1 << 2
			}
			return m.bytes(parts...)
		})
	}
	got := m.count(&config.Config{Mirrors: config.Mirrors{Sample: 64, DebugBit: 1}})
	if want := map[string]uint64{"1 2 3 4": 10*64 + 10 + 10}; !maps.Equal(got.paths, want) {
		t.Errorf("got %v, want %v", got.paths, want)
	}
}

// Behind one address, a load balancer's flows end at different nodes.
func TestOneAddressManyServers(t *testing.T) {
	m := newMirrors(t)
	m.lost = 0.03
	for n := range 3000 {
		flow := n % 12
		way := []sight{{1, 64, 0}, {2, 63, 0}, {6, 62, 0}, {6, 61, 64}, {2, 61, 63}, {uint8(3 + flow%3), 61, 62}}
		if flow%4 == 3 {
			way = way[:4] // a server in the balancer's own rack
		}
		m.travel(time.Duration(n)*2*time.Millisecond, way, func(s sight) []byte {
			parts := segment("10.0.1.1", "10.0.4.1", s.ttl, layers.TCP{SrcPort: layers.TCPPort(40000 + flow + 12*(n/600)), Seq: uint32(n)})
			if s.outer != 0 {
				parts = append(between("10.9.0.1", fmt.Sprint("10.9.1.", flow), layers.IPProtocolIPv4, s.outer, 0), parts[1:]...)
			}
			return m.bytes(parts...)
		})
	}
	if got := m.count(nil); got.packets != 3000 || got.lost != 0 || got.incidents != nil {
		t.Errorf("%+v", got)
	}
}
