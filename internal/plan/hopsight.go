package plan

import (
	"encoding/binary"
	"net/netip"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// The exporter's pace, in records a second. A test holds the idle ones to the exporter itself.
const (
	heartbeats      = 10
	slowSummaries   = 0.1
	sourceSummaries = 5 // of a flow under an objective
	sinkSummaries   = 2
	// A flow through a contended port sends a few rows at once, and then merges them.
	firstRows, fastRows, slowRows = 2, 10, 2
)

// encoded returns a record's size, and that of the datagram around it, from the real encoder.
func encoded(write func(*pathwise.Writer)) (record, datagram float64) {
	const count = 4 // whole words, so that no padding is counted
	size := func(records int) (bytes int) {
		w := pathwise.NewWriter(1, 0, func(b []byte) { bytes += len(b) })
		w.SetClock(int64(time.Hour))
		for range records {
			write(w)
		}
		w.Flush()
		return bytes
	}
	few, more := size(count), size(2*count)
	return float64(more-few) / count, float64(2*few-more) + ipAndUDP
}

// typicalSizes encodes the records of an IPv4 flow, a minute old, at 500 packets a second.
func typicalSizes() (sent, delivery, step, port, datagram float64) {
	const now, packets, bytes = int64(time.Hour), 30_000, 30_000 * 891
	addr := netip.MustParseAddr("10.0.0.1").As16()
	key := pathwise.Key{Flow: pathwise.Flow{Src: addr, Dst: addr, SrcPort: 40000, DstPort: 443, Proto: 6}, Source: 200}
	born := now - int64(time.Minute)
	row := pathwise.Row{
		Start: now - int64(time.Second), End: now, Hops: 6, Path: 1 << 23, Packets: 480, Bytes: 480 * 891,
		Min: 20_000, Max: 200_000, Mean: 50_000,
	}
	for i := range uint16(12) {
		row.Bins = append(row.Bins, pathwise.Bin{Index: 60 + i, Count: 40})
	}
	sent, datagram = encoded(func(w *pathwise.Writer) {
		w.Sent(&pathwise.Sent{Key: key, Born: born, Last: now, Packets: packets, Bytes: bytes})
	})
	delivery, _ = encoded(func(w *pathwise.Writer) {
		w.Delivery(&pathwise.Delivery{
			Key: key, Current: true, Born: born, Last: now, Received: packets, ReceivedBytes: bytes,
			HasMarks: true, Marks: pathwise.Marks{High: packets, HighBytes: bytes}, Row: row,
		})
	})
	step, _ = encoded(func(w *pathwise.Writer) {
		w.Step(&pathwise.Step{Path: 1 << 23, In: 1, Out: 2, Source: 200, Hops: 3})
	})
	port, _ = encoded(func(w *pathwise.Writer) {
		const many = 1 << 24
		w.Port(&pathwise.Port{
			ID: 1, Speed: 10e9, Packets: many, Bytes: many * 891, Sent: [2]uint32{many, many}, Received: [2]uint32{many, many},
			Timed: 3000, DelayMean: 10_000, DelayMax: 50_000, QueueMax: 20,
		})
	})
	return sent, delivery, step, port, datagram
}

// stepPause returns the seconds between announcements of a step, which a node
// spaces out as it has more of them.
func stepPause(stepsAtNode float64) float64 {
	const perSecond, many, shortest, longest = 40, 128, 0.5, 20
	return min(max(stepsAtNode/perSecond*(1+stepsAtNode/many), shortest), longest)
}

func hopsight(t *traffic, o Options) cost {
	sent, delivery, step, port, datagram := typicalSizes()
	c := cost{header: pathwise.Overhead}
	for _, p := range t.pairs {
		watched, rest := p.flows*o.ObjectiveShare, p.flows*(1-o.ObjectiveShare)
		// A flow cannot have more news than it has packets.
		each := p.epochs / p.flows
		c.idle.add(watched*sourceSummaries+rest*slowSummaries, sent)
		c.idle.add(watched*sinkSummaries+rest*slowSummaries, delivery)
		c.trouble.add(p.exposure*(watched*min(each, firstRows+fastRows)+rest*min(each, firstRows+slowRows)), delivery)
	}
	c.idle.add(t.steps/stepPause(t.steps/float64(t.nodes)), step)
	c.idle.add(float64(t.ports)*heartbeats, port)

	// Records share datagrams: one from each node at each heartbeat, and more as those fill.
	room := pathwise.MaxDatagram + ipAndUDP - datagram
	c.idle.bytes += (float64(t.nodes)*heartbeats + c.idle.bytes/room) * datagram
	c.trouble.bytes += (min(c.trouble.reports, float64(t.nodes)*epochsPerSecond) + c.trouble.bytes/room) * datagram

	c.memory = func(flows float64) float64 {
		perFlow := binary.Size(pathwise.Flow{}) + binary.Size(register.Source{}) + binary.Size(pathwise.Key{}) + binary.Size(register.Sink{})
		return flows*float64(perFlow) + float64(t.mostPorts*binary.Size(register.Port{}))
	}
	return c
}
