package agent

import (
	"bytes"
	"fmt"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"
	"time"
	"unsafe"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/intnode"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const ethernet = 14

var sink4, sink6 = netip.MustParseAddr("10.3.0.1"), netip.MustParseAddr("fd03::1")

// makeFrame builds a packet to the sink with size bytes after the IP header.
func makeFrame(random *rand.Rand, v6 bool, proto uint8, port uint16, size int) []byte {
	ip := packet.IP{
		Src: model.Addr4([]byte{10, 1, 0, 1}), Dst: model.AddrOf(sink4), Proto: proto,
		TTL: uint8(16 + random.IntN(200)), DSCP: uint8(random.Uint32()), ID: uint16(random.Uint32()), FlowLabel: random.Uint32(),
	}
	if v6 {
		ip.Src, ip.Dst = model.AddrOf(netip.MustParseAddr("fd01::1")), model.AddrOf(sink6)
	}
	body := make([]byte, size)
	for i := range body {
		body[i] = byte(random.Uint32())
	}
	switch proto {
	case packet.ProtoTCP:
		packet.AppendTCP(body[:0], &packet.TCP{SrcPort: 40000, DstPort: port, Seq: random.Uint32(), Flags: 0x18})
	case packet.ProtoUDP:
		packet.AppendUDP(body[:0], 40000, port, size-packet.UDPLen)
	}
	return packet.AppendFrame(nil, &ip, body)
}

func anyFrame(random *rand.Rand) []byte {
	proto := []uint8{packet.ProtoTCP, packet.ProtoUDP, packet.ProtoUDP, 1}[random.IntN(4)]
	return makeFrame(random, random.IntN(2) == 0, proto, 443, packet.TCPLen+random.IntN(1400))
}

// anyDelay is nothing for a quiet spell, and otherwise spans nanoseconds to a second.
func anyDelay(random *rand.Rand, quiet bool) time.Duration {
	if quiet {
		return time.Duration(random.IntN(20000))
	}
	return time.Duration(random.Int64N(1 << random.IntN(31)))
}

// calls records what a listener is told.
type calls struct {
	told      []string
	flows     map[pathwise.Flow]bool
	keys      map[pathwise.Key]bool
	events    register.Events
	exhausted uint64
	noFloor   bool
}

func (c *calls) Sending(now int64, flow *pathwise.Flow) {
	c.told, c.flows[*flow] = append(c.told, fmt.Sprint("sending", now, *flow)), true
}

func (c *calls) Arrived(now int64, key *pathwise.Key, before *register.Sink, events register.Events) {
	c.told, c.keys[*key] = append(c.told, fmt.Sprintf("arrived %d %v %d %+v", now, *key, events, c.visible(*before))), true
	c.events |= events
}

func (c *calls) Stepped(now int64, step *pathwise.Step) {
	c.told = append(c.told, fmt.Sprint("stepped", now, *step))
}

func (c *calls) Dropped(_ int64, drop *register.Drop) { c.exhausted += drop.Count }

func (c *calls) visible(r register.Sink) register.Sink {
	if c.noFloor {
		r.Floor = 0
	}
	return r
}

// twin is the same node in eBPF and in Go.
type twin struct {
	*rig
	reference *reference.Node
	got, want calls
}

func newTwin(t *testing.T, node string, adjust func(*policy)) *twin {
	w := &twin{rig: newRig(t, node, "", loadOptions{stopClock: true})}
	adjust(w.policy)
	w.write()
	for _, c := range []*calls{&w.got, &w.want} {
		*c = calls{flows: map[pathwise.Flow]bool{}, keys: map[pathwise.Key]bool{}, noFloor: w.policy.registers.Unseen == 0}
	}
	ports := []reference.Port{{ID: edgePort, Speed: rigSpeed}, {ID: corePort, Speed: rigSpeed}, {ID: otherCorePort, Speed: rigSpeed}}
	w.reference = reference.New(reference.Config{Settings: w.policy.registers, Ports: ports}, &w.want)
	return w
}

// agree compares the packet that each half made, and what each has told its listener.
func (w *twin) agree(got, wantIP []byte) []byte {
	w.Helper()
	if !bytes.Equal(got[ethernet:], wantIP) {
		w.Fatalf("node %d made\n%x\nand the reference\n%x", w.policy.node.ID, got[ethernet:min(len(got), 120)], wantIP[:min(len(wantIP), 106)])
	}
	w.ring.drain(func(record []byte) { deliverMessage(record, &w.got) })
	if !slices.Equal(w.got.told, w.want.told) {
		w.Fatalf("node %d told\n%v\nand the reference\n%v", w.policy.node.ID, w.got.told, w.want.told)
	}
	w.got.told, w.want.told = nil, nil
	return got
}

func (w *twin) hop(now int64, delay time.Duration, in, out, frameLen int) *reference.Hop {
	w.at(now, delay)
	return &reference.Hop{Now: now, In: uint32(in), Out: uint32(out), Delay: delay, Wait: delay, Queue: uint32(delay / 1000), Length: uint32(frameLen)}
}

func (w *twin) source(frame []byte, now int64, delay time.Duration) []byte {
	hop := w.hop(now, delay, edgePort, corePort, len(frame)+pathwise.Overhead)
	want, _ := w.reference.Source(bytes.Clone(frame[ethernet:]), now)
	w.reference.Transit(want, hop)
	return w.agree(w.pass(frame, trip{in: edgePort, out: corePort}), want)
}

func (w *twin) transit(frame []byte, now int64, delay time.Duration, out int) []byte {
	hop, want := w.hop(now, delay, corePort, out, len(frame)), bytes.Clone(frame[ethernet:])
	w.reference.Arrive(want, corePort)
	w.reference.Transit(want, hop)
	return w.agree(w.pass(w.pass(frame, trip{in: corePort}), trip{in: corePort, out: out}), want)
}

// sink strips at ingress if the prefix is the node's own, and otherwise at the edge port.
func (w *twin) sink(frame []byte, now int64, delay time.Duration) []byte {
	hop, want := w.hop(now, delay, corePort, edgePort, len(frame)-pathwise.Overhead), bytes.Clone(frame[ethernet:])
	w.reference.Arrive(want, corePort)
	got := w.pass(frame, trip{in: corePort})
	if len(got) == len(frame) {
		got = w.pass(got, trip{in: corePort, out: edgePort})
	} else {
		*hop = reference.Hop{Now: now, In: corePort, Out: pathwise.NoPort}
	}
	return w.agree(got, w.reference.Sink(want, hop))
}

func (w *twin) registersAgree() {
	for flow := range w.want.flows {
		var got, want register.Source
		if !w.regs.ReadSource(&flow, &got) || !w.reference.ReadSource(&flow, &want) || got != want {
			w.Errorf("source register\n%+v\nwant\n%+v", got, want)
		}
	}
	for key := range w.want.keys {
		var got, want register.Sink
		if !w.regs.ReadSink(&key, &got) || !w.reference.ReadSink(&key, &want) || w.got.visible(got) != w.want.visible(want) {
			w.Errorf("sink register\n%+v\nwant\n%+v", got, want)
		}
	}
	got, want := w.regs.ReadPorts(nil), w.reference.ReadPorts(nil)
	for i := range want {
		want[i].BeforeQueue = 1
	}
	if !slices.Equal(got, want) {
		w.Errorf("node %d has ports\n%+v\nwant\n%+v", w.policy.node.ID, got, want)
	}
	drops := dropTables{programs: w.programs}
	drops.collect(w.got.Dropped)
	drops.collect(w.got.Dropped)
	if w.got.exhausted != w.want.exhausted {
		w.Errorf("%d packets ran out of hops, want %d", w.got.exhausted, w.want.exhausted)
	}
}

// The same packets, delayed, lost, repeated, reordered, rerouted and looped,
// must leave the same bytes, messages and registers in both halves.
func TestPathwiseAgreesWithTheReference(t *testing.T) {
	for seed, c := range []struct {
		name, sink string
		// A forecast puts the sink's departure after its clock, where the
		// reference has one time for both. So it is compared without the floor.
		lastHopDelays bool
	}{{"stripped on arrival", "3", false}, {"stripped at the edge", "2", true}} {
		t.Run(c.name, func(t *testing.T) {
			t.Parallel()
			random := rand.New(rand.NewPCG(uint64(seed), 7))
			source, transit := newTwin(t, "1", func(*policy) {}), newTwin(t, "2", func(*policy) {})
			sink := newTwin(t, c.sink, func(p *policy) {
				if c.lastHopDelays {
					p.registers.Unseen = 0
				}
			})
			source.lease(sink4)
			source.lease(sink6)

			type flying struct{ sent, tagged []byte }
			var held []flying
			now, out := int64(time.Hour), corePort
			arrive := func(f flying, quiet bool) {
				const clockOffset = 123456789012
				if left := sink.sink(f.tagged, now+clockOffset, anyDelay(random, quiet)); !bytes.Equal(left, f.sent) {
					t.Fatalf("entered\n%x\nleft\n%x", f.sent, left)
				}
			}
			for i := range 1200 {
				quiet := i/150%2 == 0
				now += int64(anyDelay(random, quiet)) + 50_000
				if !quiet && random.IntN(20) == 0 {
					out = corePort + random.IntN(2)
				}
				f := flying{sent: anyFrame(random)}
				f.tagged = source.source(f.sent, now, anyDelay(random, quiet))
				laps := 1
				if i%400 == 399 {
					laps = pathwise.MaxHops + 2
				}
				for range laps {
					f.tagged = transit.transit(f.tagged, now+999, anyDelay(random, quiet), out)
				}
				switch fate := random.IntN(12); {
				case quiet || fate > 2:
					arrive(f, quiet)
				case fate == 0:
					arrive(f, quiet)
					held = append(held, f)
				case fate == 1:
					held = append(held, f)
				}
				if len(held) > 0 && random.IntN(10) == 0 {
					arrive(held[0], quiet)
					held = held[1:]
				}
				if i == 1000 { // the source forgets, and in time comes back to a generation
					for flow := range source.want.flows {
						source.regs.DeleteSource(&flow)
						source.reference.DeleteSource(&flow)
					}
				}
			}
			for _, w := range []*twin{source, transit, sink} {
				w.registersAgree()
			}
			if all := register.Queued | register.Slow | register.Late | register.Disordered | register.Moved; sink.want.events != all || transit.want.exhausted == 0 {
				t.Errorf("the packets made only events %b and %d loops", sink.want.events, transit.want.exhausted)
			}
		})
	}
}

func TestINTMDAgreesWithTheStandardNode(t *testing.T) {
	t.Parallel()
	const maxHops = 4
	random := rand.New(rand.NewPCG(1, 2))
	var rigs []*rig
	var nodes []*intnode.Node
	for id := range uint32(3) {
		rigs = append(rigs, newRig(t, fmt.Sprint(id+1), fmt.Sprintf("mode: int-md, max_hops: %d,", maxHops), loadOptions{stopClock: true}))
		nodes = append(nodes, intnode.New(intnode.Config{
			ID: id + 1, Port: pathwise.DefaultPort, MaxHops: maxHops, Bitmap: inthdr.NodeID | inthdr.Ports | inthdr.Latency | inthdr.Queue,
		}))
	}
	rigs[0].lease(sink4)
	rigs[0].lease(sink6)
	for range 200 {
		sent := anyFrame(random)
		frame := sent
		for hop := range 1 + random.IntN(maxHops+2) {
			node, in, delay := min(hop, 1), min(edgePort+hop, corePort), anyDelay(random, false)
			want := nodes[node].Forward(bytes.Clone(frame), &intnode.Pass{
				In: uint32(in), Out: corePort, Egress: uint64(max(delay, 1)), Queue: uint32(delay / 1000), FromEdge: hop == 0,
			})
			rigs[node].at(1, delay)
			frame = rigs[node].pass(frame, trip{in: in, out: corePort})
			// Each derives the new source port from the flow in its own way.
			udp := ethernet + map[byte]int{4: packet.IPv4Len, 6: packet.IPv6Len}[frame[ethernet]>>4]
			copy(want[udp:udp+2], frame[udp:])
			if !bytes.Equal(frame, want) {
				t.Fatalf("hop %d made\n%x\nwant\n%x", hop, frame[:min(len(frame), 170)], want[:min(len(want), 170)])
			}
		}
		if left := rigs[2].pass(frame, trip{in: corePort}); !bytes.Equal(left, sent) {
			t.Fatalf("entered\n%x\nleft\n%x", sent, left)
		}
	}
}

func TestINTMDFromASwitchGetsTheFieldsItAsksFor(t *testing.T) {
	t.Parallel()
	const asked = inthdr.NodeID | inthdr.Latency | inthdr.IngressTime
	transit, sink := newRig(t, "2", "mode: int-md,", loadOptions{stopClock: true}), newRig(t, "3", "mode: int-md,", loadOptions{})
	source := intnode.New(intnode.Config{ID: 1, Port: pathwise.DefaultPort, Bitmap: asked})
	transit.at(1, 5000)
	for size, wantHops := range map[int]int{100: 2, 1600 - packet.IPv4Len - 40 - 15: 1} {
		sent := makeFrame(rand.New(rand.NewPCG(1, 3)), false, packet.ProtoUDP, 443, size)
		frame := transit.pass(source.Forward(bytes.Clone(sent), &intnode.Pass{FromEdge: true}), trip{in: corePort, out: otherCorePort})
		var h inthdr.Header
		var last inthdr.Hop
		transit.must(h.Parse(frame[ethernet+packet.IPv4Len+packet.UDPLen:]))
		h.Hop(h.Hops-1, &last)
		if h.Hops != wantHops || h.OverMTU != (wantHops == 1) ||
			wantHops == 2 && (last.Node != 2 || last.Latency != 5000 || last.Has != inthdr.NodeID|inthdr.Latency) {
			t.Errorf("with %d bytes: %+v, ending in %+v", size, h.Fields, last)
		}
		if !bytes.Equal(sink.pass(frame, trip{in: corePort}), sent) {
			t.Errorf("with %d bytes the packet was changed", size)
		}
	}
}

func TestGoAndCAgreeOnSizes(t *testing.T) {
	for name, sizes := range map[string][2]uintptr{
		"source":  {unsafe.Sizeof(sourceValue{}), unsafe.Sizeof(kernel.AgentSource{})},
		"sink":    {unsafe.Sizeof(sinkValue{}), unsafe.Sizeof(kernel.AgentLockedSink{})},
		"arrived": {unsafe.Sizeof(arrivedMessage{}), unsafe.Sizeof(kernel.AgentOutbox{}.OldSlice)},
	} {
		if sizes[0] != sizes[1] {
			t.Errorf("%s has %d bytes in Go and %d in C", name, sizes[0], sizes[1])
		}
	}
}
