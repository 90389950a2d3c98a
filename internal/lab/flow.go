package lab

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// trailer ends each of a scenario's packets. By it hosts count and discard
// them, where they would else answer each with a reset or an ICMP error.
const trailer = 0x4c414221

const protoTCP, protoUDP = 6, 17

// portMAC is the address of a node's port, and farMAC that of what it faces.
func portMAC(p *scenario.Port) packet.MAC { return mac(1, p.Index) }

func farMAC(p *scenario.Port) packet.MAC {
	if p.Peer != nil {
		return portMAC(p.Peer)
	}
	return mac(2, p.Index)
}

func mac(kind byte, n int) packet.MAC { return packet.MAC{2, 0, kind, 0, byte(n >> 8), byte(n)} }

// flow makes one scenario flow's frames and says when each is due. As in the
// simulator, it keeps its rate whatever is lost.
type flow struct {
	*scenario.Flow
	random *rand.Rand
	// due is when the next frame is to be sent, or [scenario.Forever].
	due  time.Duration
	sent uint64
}

func newFlow(spec *scenario.Flow, index int) *flow {
	f := &flow{Flow: spec, random: rand.New(rand.NewPCG(1, uint64(index)))}
	f.wait(f.random.Float64())
	return f
}

// next appends the frame that is due, and moves on to the one after.
func (f *flow) next(b []byte) []byte {
	const ipLen, tcpLen, udpLen, ack = 20, 20, 8, 0x10
	start, sport := len(b), f.Port(f.connection())
	ip := packet.IP{Src: model.AddrOf(f.From.Address), Dst: model.AddrOf(f.To.Address), Proto: f.Proto, ID: uint16(f.sent)}
	segment := f.Size - ethernetLen - ipLen
	b = packet.AppendIP(packet.AppendEthernet(b, portMAC(f.From.Port), farMAC(f.From.Port), ip.EtherType()), &ip, segment)
	if f.Proto == protoTCP {
		b = packet.AppendTCP(b, &packet.TCP{SrcPort: sport, DstPort: f.DstPort, Seq: uint32(f.sent) * uint32(segment-tcpLen), Ack: 1, Flags: ack, Window: 1 << 15})
	} else {
		b = packet.AppendUDP(b, sport, f.DstPort, segment-udpLen)
	}
	b = binary.BigEndian.AppendUint32(b, uint32(f.sent))
	b = append(b, make([]byte, start+f.Size-len(b))...)
	binary.BigEndian.PutUint32(b[len(b)-4:], trailer)
	packet.SetTransportChecksum(&ip, b[len(b)-segment:])
	f.sent++
	f.skip()
	return b
}

// skip moves on to the next frame's time.
func (f *flow) skip() {
	if f.Poisson {
		f.wait(f.random.ExpFloat64())
	} else {
		// Without jitter, steady flows lock in phase and a full queue always drops the same one.
		f.wait(0.9 + 0.2*f.random.Float64())
	}
}

// connection picks the connection that sends now. Their lifetimes are staggered.
func (f *flow) connection() int {
	slot := int(f.sent % uint64(f.Connections))
	if f.Poisson {
		slot = f.random.IntN(f.Connections)
	}
	if f.Lifetime == 0 {
		return slot
	}
	stagger := f.Lifetime / time.Duration(f.Connections) * time.Duration(slot)
	return slot + f.Connections*int((f.due-f.Start+stagger)/f.Lifetime)
}

// wait sets due to when the flow has earned that many frames' worth of bits.
func (f *flow) wait(frames float64) {
	bits := frames * float64(8*f.Size)
	for t := f.due; t < f.End; t = f.SteadyUntil(t) {
		rate := f.RateAt(t)
		earned := rate * (f.SteadyUntil(t) - t).Seconds()
		if bits < earned {
			f.due = t + time.Duration(bits/rate*1e9)
			return
		}
		bits -= earned
	}
	f.due = scenario.Forever
}

// agenda is a heap of flows, the one due first on top.
type agenda []*flow

func (a agenda) Len() int           { return len(a) }
func (a agenda) Less(i, j int) bool { return a[i].due < a[j].due }
func (a agenda) Swap(i, j int)      { a[i], a[j] = a[j], a[i] }
func (a *agenda) Push(x any)        { *a = append(*a, x.(*flow)) }

func (a *agenda) Pop() any {
	last := (*a)[len(*a)-1]
	*a = (*a)[:len(*a)-1]
	return last
}
