package pipeline

import (
	"encoding/binary"
	"math/rand/v2"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/intnode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// traffic makes an endless stream of 3-hop INT-MD reports, one to a frame,
// from a set of flows on eight paths.
type traffic struct {
	frames [][]byte
	order  []uint32
	every  time.Duration
	frame  model.Frame
	// hopLatency is where the newest hop's latency is in a frame.
	hopLatency int
	random     *rand.Rand
}

// sequenceAt is where the report's sequence number is: after Ethernet, IPv4 and UDP.
const sequenceAt = 42

func newTraffic(flows int, perSecond int) *traffic {
	t := &traffic{every: time.Second / time.Duration(perSecond), random: rand.New(rand.NewPCG(5, 6))}
	t.frame = model.Frame{Time: model.TimeOf(time.Date(2026, 1, 5, 2, 14, 0, 0, time.UTC)), Link: 1}
	const marker = 0x1234
	send := func(payload []byte) {
		outer := packet.IP{Src: model.Addr4([]byte{192, 0, 2, 1}), Dst: model.Addr4([]byte{192, 0, 2, 2}), TTL: 64}
		frame := packet.AppendUDPFrame(nil, &outer, 5000, 32766, payload)
		frame[40], frame[41] = 0, 0 // no UDP checksum, as the frames are edited in place
		t.frames = append(t.frames, frame)
	}
	nodes := map[int]*intnode.Node{}
	for i := range flows {
		inner := packet.IP{Src: model.Addr4([]byte{10, byte(i >> 16), byte(i >> 8), byte(i)}), Dst: model.Addr4([]byte{10, 200, 0, byte(i % 50)}), TTL: 64}
		frame := packet.AppendUDPFrame(nil, &inner, uint16(32768+i%20000), 443, make([]byte, 100))
		for hop, id := range []int{1 + i%4, 10 + i/4%2, 20} {
			if nodes[id] == nil {
				nodes[id] = intnode.New(intnode.Config{ID: uint32(id), Mode: intnode.MD, Send: send})
			}
			frame = nodes[id].Forward(frame, &intnode.Pass{In: 1, Out: uint32(2 + i/4%2), Ingress: 1e9, Egress: 1e9 + marker + uint64(hop), Queue: 3, FromEdge: hop == 0, ToEdge: hop == 2})
		}
	}
	for at := sequenceAt; t.hopLatency == 0; at += 2 {
		if binary.BigEndian.Uint32(t.frames[0][at:]) == marker+1 {
			t.hopLatency = at
		}
	}
	for _, i := range t.random.Perm(flows) {
		t.order = append(t.order, uint32(i))
	}
	return t
}

// next returns the next frame, with a fresh time, sequence number and latency.
func (t *traffic) next() *model.Frame {
	f := &t.frame
	f.Number++
	f.Time = f.Time.Add(t.every)
	f.Data = t.frames[t.order[f.Number%uint64(len(t.order))]]
	f.Length = uint32(len(f.Data))
	binary.BigEndian.PutUint32(f.Data[sequenceAt:], 2<<28|uint32(f.Number)&(1<<22-1))
	binary.BigEndian.PutUint32(f.Data[t.hopLatency:], 4000+t.random.Uint32()%4096)
	return f
}
