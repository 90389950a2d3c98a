package agent

import (
	"bytes"
	"encoding/binary"
	"math"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/cilium/ebpf"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/tap"
	"github.com/hopsight/hopsight/internal/dataplane/match"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// tapRig is the tap, attached to nothing.
type tapRig struct {
	*testing.T
	*tapProgram
	ring *ring
}

func newTapRig(t *testing.T) *tapRig {
	testenv.Root(t)
	program, err := loadTap()
	if err != nil {
		t.Fatalf("%+v", err)
	}
	r := &tapRig{T: t, tapProgram: program}
	r.ring, err = openRing(r.Copies)
	r.check(err)
	t.Cleanup(func() { _ = r.ring.Close(); _ = r.Close() })
	const testRunDevice = 1
	r.check(r.setPorts(map[uint32]tap.TapPort{testRunDevice: {Id: 7}}))
	return r
}

func (r *tapRig) check(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

// copyOf returns the record that a frame leaves in the ring, or nil.
func (r *tapRig) copyOf(frame []byte) (record []byte) {
	// A test run takes the first Ethernet header off.
	_, err := r.HopsightTap.Run(&ebpf.RunOptions{Data: append(packet.AppendEthernet(nil, packet.MAC{}, packet.MAC{}, 0x88b5), frame...)})
	r.check(err)
	r.ring.drain(func(b []byte) { record = slices.Clone(b) })
	return record
}

func oneOf[T any](random *rand.Rand, of ...T) T { return of[random.IntN(len(of))] }

// anyPacket returns an IP packet, in up to depth tunnels, and its EtherType.
func anyPacket(random *rand.Rand, depth int) ([]byte, uint16) {
	hosts := oneOf(random, []string{"10.0.0.1", "10.0.0.2", "10.9.0.1"}, []string{"fd00::1", "fd00::2", "fd09::1"})
	host := func() model.Addr { return model.AddrOf(netip.MustParseAddr(oneOf(random, hosts...))) }
	ip := packet.IP{Src: host(), Dst: host(), DSCP: oneOf[uint8](random, 0, 0, 0, 0, 0, 0, 8, 2), ID: uint16(random.Uint32()), Proto: packet.ProtoUDP}
	body := make([]byte, oneOf(random, 0, 3, 13, 40, 600))
	for i := range body {
		body[i] = oneOf(random, 0x11, 0x60, 0x20, byte(random.Uint32()))
	}
	udp := func(port uint16, parts ...[]byte) []byte {
		payload := slices.Concat(parts...)
		return append(packet.AppendUDP(nil, 40000, port, len(payload)), payload...)
	}
	if depth > 0 {
		inner, etherType := anyPacket(random, depth-1)
		frame := append(packet.AppendEthernet(nil, packet.MAC{}, packet.MAC{}, etherType), inner...)
		switch random.IntN(7) {
		case 0:
			ip.Proto, body = map[uint16]uint8{packet.EtherIPv4: packet.ProtoIPv4, packet.EtherIPv6: packet.ProtoIPv6}[etherType], inner
		case 1:
			ip.Proto, body = packet.ProtoGRE, append(packet.AppendGRE(nil, &packet.GRE{Type: etherType, Flags: oneOf[uint16](random, 0, 0x2000, 0x3000, 1)}), inner...)
		case 2:
			kind := oneOf[uint16](random, mirror.TypeBridged, mirror.TypeERSPAN, mirror.TypeERSPAN3, mirror.TypeMellanox)
			ip.Proto, body = packet.ProtoGRE, append(packet.AppendGRE(nil, &packet.GRE{Type: kind}), frame...)
		case 3:
			body = udp(packet.PortVXLAN, []byte{oneOf[byte](random, 8, 8, 12, 0), 0, 0, 3, 0, 0, 1, 0}, frame)
		case 4:
			body = udp(packet.PortGeneve, []byte{1, 0, 0x65, 0x58, 0, 0, 1, 0, 1, 2, 3, 0}, frame)
		case 5:
			body = udp(packet.PortGTPU, oneOf(random, []byte{0x30, 0xff, 0, 0, 0, 0, 0, 1}, []byte{0x34, 0xff, 0, 0, 0, 0, 0, 1, 0, 0, 0, 0x85, 1, 0, 9, 0}), inner)
		case 6:
			body = udp(6635, []byte{0, 1, 0, 64, 0, 2, 1, 64}, inner)
		}
	} else if ip.Proto = oneOf[uint8](random, 6, 6, 17, 17, 1, 132); ip.Proto == packet.ProtoTCP {
		h := packet.TCP{SrcPort: 40000, DstPort: oneOf[uint16](random, 80, 80, 443, 179), Seq: random.Uint32(), Flags: oneOf[uint8](random, 0x10, 0x10, 0x18, 2, 0x11, 4)}
		body = append(packet.AppendTCP(nil, &h), body...)
	} else if ip.Proto == packet.ProtoUDP {
		body = udp(oneOf[uint16](random, 53, 443, 4791, 4791), body)
	}
	if !ip.Src.Is4() && random.IntN(4) == 0 {
		kind := oneOf[uint8](random, 0, 60, 44)
		body, ip.Proto = append([]byte{ip.Proto, 0, 0, oneOf[byte](random, 0, 1, 8), 0, 0, 0, 9}, body...), kind
	}
	b := append(packet.AppendIP(nil, &ip, len(body)), body...)
	if ip.Src.Is4() && random.IntN(12) == 0 {
		binary.BigEndian.PutUint16(b[6:], oneOf[uint16](random, 0x2000, 185)) // a fragment
	}
	return b, ip.EtherType()
}

func frameToMatch(random *rand.Rand) []byte {
	b, etherType := anyPacket(random, oneOf(random, 0, 0, 0, 1, 1, 2, 5))
	switch random.IntN(16) {
	case 0:
		etherType = oneOf[uint16](random, 0x8808, packet.EtherARP)
	case 1:
		b, etherType = append(binary.BigEndian.AppendUint16([]byte{0, 5}, etherType), b...), packet.EtherVLAN
	case 2:
		b = append(b, 1, 2, 3, 4, 5, 6, 7, 8) // link padding
	case 3:
		b = b[:random.IntN(len(b))]
	}
	return append(packet.AppendEthernet(nil, packet.MAC{2}, packet.MAC{4}, etherType), b...)
}

func TestTapAgreesWithTheReference(t *testing.T) {
	r, random, met := newTapRig(t), rand.New(rand.NewPCG(8, 1)), map[match.Reason]int{}
	marks := []model.Match{
		{Dst: netip.MustParsePrefix("10.9.0.0/16"), DstPort: &model.PortRange{Low: 400, High: 500}},
		{Src: netip.MustParsePrefix("::/0"), Proto: new(uint8(132))}, {Src: netip.MustParsePrefix("fd09::/16"), Dst: netip.MustParsePrefix("fd00::2/128")},
	}
	for range 30 {
		node := match.NewNode(config.Mirrors{
			Sample: oneOf[uint32](random, 1, 2, 3, 8), DebugBit: oneOf[uint8](random, 0, 2), NoConnections: random.IntN(4) == 0,
			NoProtocols: random.IntN(4) == 0, Truncate: oneOf[uint16](random, 64, 192, 1400), Rate: 100_000_000,
		})
		chosen, until := marks[:random.IntN(len(marks)+1)], oneOf[int64](random, 1, math.MaxInt64, math.MaxInt64)
		for _, m := range chosen {
			node.Marks = append(node.Marks, match.Mark{Match: m, Until: until})
		}
		r.check(r.configure(node.Mirrors))
		r.check(r.mark("test", chosen, monotonic(), until))
		r.check(r.UsualSequence.Set(uint64(0)))
		r.check(r.MarkedSequence.Set(uint64(0)))
		for range 400 {
			frame := frameToMatch(random)
			record, want := r.copyOf(frame), node.Match(frame, monotonic())
			if met[want]++; record == nil && want == match.None {
				continue
			}
			if record == nil || match.Reason(view[tap.TapCopy](record).Reason) != want {
				t.Fatalf("under %+v, %x\ngives %x, want reason %d", node.Rules, frame, record, want)
			}
			ours, _ := node.Copy(nil, frame, len(frame), false, int64(view[tap.TapCopy](record).Now))
			var got, wanted mirror.Header
			gotFrame, _ := got.Parse(r.appendCopy(nil, record, node.MarkedSession))
			wantedFrame, _ := wanted.Parse(ours)
			if port, ok := got.Port(); ok != (want == match.Protocol) || ok && port != 7 {
				t.Fatalf("a copy for reason %d has port %d", want, port)
			}
			if got.HasSubheader, got.Subheader, got.Hardware = false, 0, 0; got != wanted || !bytes.Equal(gotFrame, wantedFrame) {
				t.Fatalf("the copy is %+v %x, want %+v %x", got, gotFrame, wanted, wantedFrame)
			}
		}
	}
	for reason := match.None; reason <= match.Marked; reason++ {
		if met[reason] < 100 {
			t.Errorf("only %d packets tried reason %d", met[reason], reason)
		}
	}
}

func TestCopiesOverTheRateTakeANumber(t *testing.T) {
	const rate, packets = 50, 500
	r := newTapRig(t)
	r.check(r.configure(config.Mirrors{Rate: rate}.WithDefaults()))
	frame := packet.AppendUDPFrame(nil, &packet.IP{}, 1, 2, nil)
	began, copies := time.Now(), uint64(0)
	for range packets {
		copies += uint64(flag(r.copyOf(frame) != nil))
	}
	most := uint64(rate * (time.Since(began).Seconds() + 0.1))
	var numbered, limited uint64
	r.check(r.UsualSequence.Get(&numbered))
	r.check(r.Limited.Get(&limited))
	if copies < rate/10 || copies > most || numbered != packets || copies+limited != packets {
		t.Errorf("%d copies (at most %d), %d held back and %d numbered, of %d", copies, most, limited, numbered, packets)
	}
}
