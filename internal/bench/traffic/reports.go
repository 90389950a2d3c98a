// Package traffic makes endless streams of telemetry for benchmarks and
// endurance tests, at a small part of what it costs to read them.
package traffic

import (
	"bytes"
	"encoding/binary"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/intnode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Headers is the size of the Ethernet, IPv4 and UDP headers before a report.
const Headers = 42

// slot is the width of a row.
const slot = 100 * time.Millisecond

const version2, sequenceMask = 2 << 28, 1<<22 - 1

var be = binary.BigEndian

// Load is the shape of a stream. In each 100 ms, as many flows send as gives
// each PerRow records, interleaved and in no order. Then the next take their turn.
type Load struct {
	Flows, PerSecond, PerRow int
}

// flow returns the flow of record n, which is sent at a time.
func (l Load) flow(n uint64, at model.Time) uint32 {
	const scatter = 2654435761 // a prime, so it permutes the flows
	flows := uint64(l.Flows)
	active := min(max(uint64(l.PerSecond/10/l.PerRow), 1), flows)
	return uint32((uint64(at)/uint64(slot)%flows*active + n%active) % flows * scatter % flows)
}

func source(flow uint32) uint32 { return 10<<24 + flow }

// Stream gives the frame that is sent at a time. It is valid until the next call.
type Stream func(at model.Time) []byte

// Frames returns a function that gives a stream's frames, evenly spaced from a fixed time.
func (s Stream) Frames(perSecond int) func() *model.Frame {
	f := &model.Frame{Time: model.TimeOf(time.Date(2026, 1, 5, 2, 14, 0, 0, time.UTC)), Link: 1}
	every := time.Second / time.Duration(perSecond)
	return func() *model.Frame {
		f.Number++
		f.Time = f.Time.Add(every)
		f.Data = s(f.Time)
		f.Length = uint32(len(f.Data))
		return f
	}
}

// template is a report, and where the fields to vary are in it.
type template struct {
	frame        []byte
	src, latency int
	clocks       []int
}

// firstNode keeps the ids apart from those of simulated networks.
const firstNode = 9000

// newTemplate returns the first report of a packet on one of eight paths.
func newTemplate(path int, mode intnode.Mode) *template {
	const marker = 0x1234
	t, src := &template{}, []byte{10, 11, 12, 13}
	send := func(payload []byte) {
		if t.frame == nil {
			outer := packet.IP{Src: model.Addr4([]byte{192, 0, 2, 1}), Dst: model.Addr4([]byte{192, 0, 2, 2})}
			t.frame = packet.AppendUDPFrame(nil, &outer, 5000, 32766, payload)
			clear(t.frame[Headers-2 : Headers]) // no UDP checksum, as the frame is edited in place
		}
	}
	inner := packet.IP{Src: model.Addr4(src), Dst: model.Addr4([]byte{172, 16, 0, byte(1 + path)})}
	frame := packet.AppendUDPFrame(nil, &inner, 40000, 443, make([]byte, 100))
	for hop, id := range []int{1 + path%4, 10 + path/4, 20} {
		frame = intnode.New(intnode.Config{ID: uint32(firstNode + id), Mode: mode, Send: send}).Forward(frame, &intnode.Pass{
			In: 1, Out: uint32(2 + path/4), Ingress: 1e9, Egress: 1e9 + marker + uint64(hop), Queue: 3, FromEdge: hop == 0, ToEdge: hop == 2,
		})
	}
	t.src, t.latency = bytes.Index(t.frame, src), bytes.Index(t.frame, be.AppendUint32(nil, marker))
	for at := range t.frame {
		if bytes.HasPrefix(t.frame[at:], be.AppendUint64(nil, 1e9)) {
			t.clocks = append(t.clocks, at)
		}
	}
	return t
}

func (t *template) fill(sequence uint64, flow uint32, at model.Time) []byte {
	be.PutUint32(t.frame[Headers:], version2|uint32(sequence)&sequenceMask)
	be.PutUint32(t.frame[t.src:], source(flow))
	be.PutUint32(t.frame[t.latency:], 4000+uint32(model.Mix(sequence, 1)%4096))
	for _, clock := range t.clocks {
		be.PutUint64(t.frame[clock:], uint64(at))
	}
	return t.frame
}

// Reports is one sink's 3-hop INT-MD reports, one to a frame, on eight paths.
func Reports(l Load) Stream {
	var paths [8]*template
	for i := range paths {
		paths[i] = newTemplate(i, intnode.MD)
	}
	var n uint64
	return func(at model.Time) []byte {
		n++
		flow := l.flow(n, at)
		return paths[flow%8].fill(n, flow, at)
	}
}

// Packed puts several of a stream's reports in each UDP payload, which takes
// longer to read than to send. The headers before the payload are left stale.
func Packed(reports Stream, each int) Stream {
	const groupHeader = Headers + 8
	var frame []byte
	var sequence uint32
	return func(at model.Time) []byte {
		frame, sequence = append(frame[:0], reports(at)...), sequence+1
		be.PutUint32(frame[Headers:], version2|sequence&sequenceMask)
		for range each - 1 {
			frame = append(frame, reports(at)[groupHeader:]...)
		}
		return frame
	}
}

// Storm is what fills tables: every report is of a new flow. Of each eight, one
// is from a new sender, one is on a new path, and two are the only postcard of
// their packet.
func Storm() Stream {
	const reporterAt, nodeBeforeLatency = Headers + 4, 8
	plain, stranger, astray, postcard := newTemplate(0, intnode.MD), newTemplate(0, intnode.MD), newTemplate(0, intnode.MD), newTemplate(0, intnode.XD)
	var n, reports, postcards uint64
	return func(at model.Time) []byte {
		n++
		flow := uint32(n)
		switch n % 8 {
		case 0:
			be.PutUint32(stranger.frame[reporterAt:], 1<<30+flow)
			return stranger.fill(1, flow, at)
		case 1, 2:
			postcards++
			return postcard.fill(postcards, flow, at)
		case 3:
			reports++
			be.PutUint32(astray.frame[astray.latency-nodeBeforeLatency:], 1<<29+flow)
			return astray.fill(reports, flow, at)
		}
		reports++
		return plain.fill(reports, flow, at)
	}
}
