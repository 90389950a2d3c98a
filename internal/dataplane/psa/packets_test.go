package psa_test

import (
	"encoding/binary"
	"math/rand/v2"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	ethernetLen    = 14
	icmp, tcp, udp = 1, 6, 17
	// A destination is 10.N.0.9 or 2001:db8:N::9, for these N. No node is the sink of nobody.
	here, there, nobody, unrouted = 1, 2, 3, 4
)

var be = binary.BigEndian

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func parse(t testing.TB, text string) *config.Config {
	t.Helper()
	path := filepath.Join(t.TempDir(), "hopsight.yaml")
	must(t, os.WriteFile(path, []byte(text), 0o600))
	c, err := config.Load(path)
	must(t, err)
	return c
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting for %s", what)
		}
	}
}

// shape describes a packet.
type shape struct {
	v6           bool
	network      byte
	proto, ttl   uint8
	sport, dport uint16
	// payload is the bytes after the IP header, which begin with as much of the ports as fits.
	payload int
	// options is in words, and fragment is IPv4's flags and offset.
	options  int
	fragment uint16
	// cut bytes are missing from the frame's end, or if negative are added to it.
	cut         int
	badChecksum bool
}

func (s shape) bytes(random *rand.Rand) []byte {
	noise := func(n int) []byte {
		b := make([]byte, n)
		for i := range b {
			b[i] = byte(random.Uint32())
		}
		return b
	}
	if s.ttl == 0 {
		s.ttl = 64
	}
	payload := noise(s.payload)
	copy(payload, be.AppendUint16(be.AppendUint16(nil, s.sport), s.dport))
	var b []byte
	if s.v6 {
		b = be.AppendUint16(be.AppendUint32(nil, 6<<28|random.Uint32()>>4), uint16(s.payload))
		dst := netip.MustParseAddr("2001:db8::9").As16()
		dst[5] = s.network
		b = slices.Concat(b, []byte{s.proto, s.ttl}, netip.MustParseAddr("2001:db8:9::1").AsSlice(), dst[:])
	} else {
		b = be.AppendUint16([]byte{0x45 + byte(s.options), byte(random.Uint32())}, uint16(20+4*s.options+s.payload))
		b = be.AppendUint16(append(b, noise(2)...), s.fragment)
		b = append(append(b, s.ttl, s.proto, 0, 0, 10, 9, 0, 1, 10, s.network, 0, 9), noise(4*s.options)...)
		if be.PutUint16(b[10:], packet.Checksum(b)); s.badChecksum {
			b[10] ^= 0x41
		}
	}
	return slices.Concat(b, payload[:len(payload)-max(s.cut, 0)], make([]byte, max(-s.cut, 0)))
}

// shapes has each case worth naming for both IP versions, and then n random ones.
func shapes(random *rand.Rand, n int) (all []shape) {
	for _, v6 := range []bool{false, true} {
		for _, s := range []shape{
			{proto: tcp, sport: 40000, dport: 443, payload: 1200}, {proto: udp, sport: 40000, dport: 53, payload: 8},
			{proto: icmp, payload: 64}, {proto: 58, payload: 8}, {proto: 47, payload: 2}, {proto: 132, payload: 0},
			{proto: udp, sport: 1, dport: 2, payload: 8, cut: -18},
			{proto: tcp, sport: 1, dport: 2, payload: 3, cut: -20}, {proto: udp, payload: 0}, {proto: tcp, sport: 1, dport: 2, payload: 4},
			{proto: tcp, sport: 1, dport: 2, payload: 500, cut: 470}, {proto: tcp, sport: 1, dport: 2, payload: 500, cut: 498},
			{proto: tcp, sport: 1, dport: 2, payload: 40, badChecksum: true},
			{proto: tcp, sport: 1, dport: 2, payload: 40, options: 1}, {proto: udp, sport: 1, dport: 2, payload: 40, options: 10},
			{proto: udp, sport: 1, dport: 2, payload: 64, fragment: 0x2000}, {proto: udp, payload: 64, fragment: 0x0008},
			{proto: udp, sport: 1, dport: 2, payload: 64, fragment: 0x4000},
			{proto: 0, payload: 48}, {proto: 43, payload: 48}, {proto: 44, payload: 48}, {proto: 51, payload: 48}, {proto: 60, payload: 48},
			{proto: tcp, sport: 1, dport: 2, payload: 8900},
		} {
			s.v6 = v6
			all = append(all, s)
		}
	}
	for range n {
		s := shape{
			v6: random.IntN(3) == 0, proto: []uint8{tcp, tcp, udp, udp, icmp, byte(random.IntN(4) * 22)}[random.IntN(6)],
			sport: 40000 + uint16(random.IntN(2)), dport: []uint16{53, 443}[random.IntN(2)], ttl: uint8(8 + random.IntN(248)),
			payload: random.IntN([]int{8, 64, 1500}[random.IntN(3)]), badChecksum: random.IntN(20) == 0,
		}
		if random.IntN(5) == 0 {
			s.options = random.IntN(11)
		}
		if random.IntN(10) == 0 {
			s.fragment = uint16(random.Uint32())
		}
		if random.IntN(10) == 0 {
			s.cut = -random.IntN(20)
		}
		all = append(all, s)
	}
	return all
}

func framed(ip []byte) []byte {
	etherType := uint16(0x0800)
	if ip[0]>>4 == 6 {
		etherType = 0x86dd
	}
	return append(packet.AppendEthernet(nil, packet.MAC{2, 0, 0, 0, 0, 2}, packet.MAC{2, 0, 0, 0, 0, 1}, etherType), ip...)
}

// routed returns a packet as a router passes it on.
func routed(ip []byte) []byte {
	ip = slices.Clone(ip)
	if ip[0]>>4 == 6 {
		ip[7]--
		return ip
	}
	ip[8]--
	sum := uint32(^be.Uint16(ip[10:])) + 0xfeff
	be.PutUint16(ip[10:], ^uint16(sum+sum>>16))
	return ip
}

// tagOf returns what follows the UDP header of a packet that is sent to the tags' port, or nil.
func tagOf(ip []byte) []byte {
	start, proto := 4*int(ip[0]&0xf), ip[9]
	if ip[0]>>4 == 6 {
		start, proto = 40, ip[6]
	}
	if proto != udp || len(ip) < start+24 || be.Uint16(ip[start+2:]) != pathwise.DefaultPort {
		return nil
	}
	return ip[start+8:]
}

// diary keeps what a node tells its listener.
type diary struct {
	sending  []pathwise.Flow
	arrivals []arrival
	steps    map[pathwise.Step]bool
	drops    []register.Drop
}

type arrival struct {
	now    int64
	key    pathwise.Key
	before register.Sink
	events register.Events
}

func newDiary() *diary { return &diary{steps: map[pathwise.Step]bool{}} }

func (d *diary) Sending(_ int64, flow *pathwise.Flow) { d.sending = append(d.sending, *flow) }
func (d *diary) Stepped(_ int64, step *pathwise.Step) { d.steps[*step] = true }
func (d *diary) Dropped(_ int64, drop *register.Drop) { d.drops = append(d.drops, *drop) }

func (d *diary) Arrived(now int64, key *pathwise.Key, before *register.Sink, events register.Events) {
	d.arrivals = append(d.arrivals, arrival{now, *key, shown(*before), events})
}

// shown leaves out the parts of a register that the exporter does not read.
func shown(s register.Sink) register.Sink {
	s.HighClock, s.Floor, s.FloorAt, s.Window = 0, 0, 0, [register.WindowWords]uint64{}
	return s
}
