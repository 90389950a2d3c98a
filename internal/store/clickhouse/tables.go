package clickhouse

import (
	"github.com/hopsight/hopsight/internal/model"
)

// stamp names a row for good: the run that wrote it, its batch, and its place in that.
type stamp struct {
	writer, batch, seq uint64
	// tick is the collector's clock when the row became final.
	tick model.Time
}

type stamped[T any] struct {
	stamp
	row T
}

// stampColumns is how many columns come before a record's own.
const stampColumns = 4

// layout is what is known of a table without its Go type.
type layout struct {
	name  string
	shape *block
	// series, if set, says that rows can be added up, and lists what must be
	// equal besides the key columns.
	series []string
}

type table[T any] struct {
	layout
	record func(*block, *T)
}

func newTable[T any](name string, record func(*block, *T), series ...string) *table[T] {
	t := &table[T]{layout{name: name, series: series}, record}
	t.shape = newBlock(t.fields)
	return t
}

func (t *table[T]) fields(b *block, r *stamped[T]) {
	r.fields(b)
	t.record(b, &r.row)
}

func (s *stamp) fields(b *block) {
	number(b, "writer", key, &s.writer)
	number(b, "batch", key, &s.batch)
	number(b, "seq", key, &s.seq)
	number(b, "tick", most, &s.tick)
}

var (
	// A tally is exact only if it covers the same packets as its row.
	flows    = newTable("flows", flowRow, "delay_count = 0", "length(hop_marks)")
	ports    = newTable("ports", portRow, "delays = 0")
	events   = newTable("events", event)
	journeys = newTable("journeys", journey)
	coverage = newTable("coverage", senderCoverage)
	// Of these two, the row with the highest seq is the one that holds.
	windows   = newTable("windows", window)
	incidents = newTable("incidents", incident)

	recordTables  = []*layout{&flows.layout, &ports.layout, &events.layout, &journeys.layout, &coverage.layout}
	verdictTables = []*layout{&windows.layout, &incidents.layout}
)

func span(b *block, s *model.Span) {
	number(b, "start_ns", least, &s.Start)
	number(b, "end_ns", most, &s.End)
}

func flow(b *block, f *model.Flow) {
	number(b, "flow_kind", key, &f.Kind)
	addr(b, "src", key, &f.Src)
	addr(b, "dst", key, &f.Dst)
	number(b, "proto", key, &f.Proto)
	number(b, "sport", key, &f.SrcPort)
	number(b, "dport", key, &f.DstPort)
}

func place(b *block, p *model.Place) {
	node(b, "node", key, &p.Node)
	number(b, "port", key, &p.Port)
	node(b, "next_node", key, &p.Next)
}

func drop(b *block, d *model.Drop) {
	place(b, &d.At)
	flag(b, "inferred", &d.Inferred)
	number(b, "drop_class", key, &d.Class)
	text(b, "reason", &d.Reason)
}

var unknownPath = model.NewPath(nil, true)

func flowRow(b *block, r *model.FlowRow) {
	span(b, &r.Span)
	flow(b, &r.Flow)
	if path(b, &thePath, &r.Path); r.Path == nil {
		r.Path = unknownPath
	}
	number(b, "packets", sum, &r.Packets)
	number(b, "bytes", sum, &r.Bytes)
	number(b, "lost", sum, &r.Lost)
	number(b, "lost_bytes", sum, &r.LostBytes)
	number(b, "delay_count", sum, &r.Delay.Count)
	number(b, "delay_sum_ns", sum, &r.Delay.Sum)
	number(b, "delay_min_ns", least, &r.Delay.Min)
	number(b, "delay_max_ns", most, &r.Delay.Max)
	list(b, &r.Delay.Bins, func(b *block, bin *model.Bin) {
		number(b, "bin_index", "CAST(tupleElement(sumMap(%s, bin_count), 1) AS Array(UInt16))", &bin.Index)
		count(b, "bin_count", "tupleElement(sumMap(bin_index, %s), 2)", &bin.Count)
	})
	list(b, &r.Tallies, func(b *block, t *model.Tally) {
		number(b, "tally_limit_ns", key, &t.Limit)
		number(b, "tally_late", "sumForEach(%s)", &t.Late)
	})
	list(b, &r.Hops, func(b *block, h *model.HopStats) {
		number(b, "hop_delay_sum_ns", "sumForEach(%s)", &h.DelaySum)
		number(b, "hop_delay_max_ns", "maxForEach(%s)", &h.DelayMax)
		count(b, "hop_delays", "sumForEach(%s)", &h.Delays)
		number(b, "hop_queue_max", "maxForEach(%s)", &h.QueueMax)
		number(b, "hop_marks", "groupBitOrForEach(%s)", &h.Marks)
	})
	number(b, "delay_kind", key, &r.DelayKind)
	number(b, "sampling", key, &r.Sampling)
	flag(b, "shows_loss", &r.ShowsLoss)
}

func portRow(b *block, r *model.PortRow) {
	span(b, &r.Span)
	place(b, &r.Place)
	flag(b, "own", &r.Own)
	number(b, "packets", sum, &r.Packets)
	number(b, "bytes", sum, &r.Bytes)
	number(b, "drops", sum, &r.Drops)
	number(b, "speed", key, &r.Speed)
	number(b, "delay_sum_ns", sum, &r.DelaySum)
	number(b, "delay_max_ns", most, &r.DelayMax)
	// A sum past 32 bits is scaled down with its count, so that the mean holds.
	delays := uint64(r.Delays)
	if number(b, "delays", sum, &delays); b.mode == reading {
		for ; delays>>32 != 0; delays /= 2 {
			r.DelaySum /= 2
		}
		r.Delays = uint32(delays)
	}
	number(b, "queue_max", most, &r.QueueMax)
	number(b, "marks", bits, &r.Marks)
}

func event(b *block, e *model.Event) {
	span(b, &e.Span)
	number(b, "kind", key, &e.Kind)
	flow(b, &e.Flow)
	drop(b, &e.Drop)
	number(b, "packets", sum, &e.Count)
	number(b, "out_of", sum, &e.Of)
	path(b, &thePath, &e.Path)
	path(b, &pathBefore, &e.Before)
}

func journey(b *block, j *model.Journey) {
	instant := model.Span{Start: j.Time, End: j.Time}
	if span(b, &instant); b.mode == reading {
		j.Time = instant.Start
	}
	flow(b, &j.Flow)
	list(b, &j.Hops, func(b *block, h *model.Hop) {
		node(b, thePath.nodes, key, &h.Node)
		number(b, thePath.in, key, &h.In)
		number(b, thePath.out, key, &h.Out)
		number(b, "hop_delay_ns", key, &h.Delay)
		number(b, "hop_clock_ns", key, &h.Clock)
		number(b, "hop_queue", key, &h.Queue)
		number(b, "hop_queue_id", key, &h.QueueID)
		number(b, "hop_has", key, &h.Has)
	})
	header := string(j.Header)
	if text(b, "header", &header); b.mode == reading {
		if j.Header = nil; header != "" {
			j.Header = []byte(header)
		}
	}
	number(b, "packet_length", key, &j.Length)
	number(b, "weight", key, &j.Weight)
	number(b, "delay_ns", key, &j.Delay)
	number(b, "delay_kind", key, &j.DelayKind)
	number(b, "verdict", key, &j.Verdict)
	drop(b, &j.Drop)
	number(b, "sampling", key, &j.Sampling)
	number(b, "interest", key, &j.Interest)
	flag(b, thePath.partial, &j.Partial)
	flag(b, "shows_loss", &j.ShowsLoss)
}

func senderCoverage(b *block, c *model.Coverage) {
	span(b, &c.Span)
	addr(b, "address", key, &c.Sender.Addr)
	node(b, "node", key, &c.Sender.Node)
	number(b, "unit", key, &c.Sender.Unit)
	number(b, "received", sum, &c.Received)
	number(b, "lost", sum, &c.Lost)
	number(b, "rejected", sum, &c.Rejected)
	flag(b, "sequenced", &c.Sequenced)
}

func window(b *block, w *model.Window) {
	span(b, &w.Span)
	text(b, "slo", &w.SLO)
	text(b, "state", &w.State)
	number(b, "packets", sum, &w.Packets)
	number(b, "late", sum, &w.Late)
	number(b, "lost", sum, &w.Lost)
	float(b, "bps", &w.Bps)
	number(b, "p50_ns", most, &w.P50)
	number(b, "p95_ns", most, &w.P95)
	number(b, "p99_ns", most, &w.P99)
	number(b, "max_ns", most, &w.Max)
}

type storedIncident struct {
	model.Span
	id, json string
}

func incident(b *block, in *storedIncident) {
	span(b, &in.Span)
	text(b, "id", &in.id)
	text(b, "json", &in.json)
}
