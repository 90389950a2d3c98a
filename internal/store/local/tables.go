package local

import (
	"encoding/hex"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// The tables. Their names, and their columns' names and meanings, are stored:
// columns may be added, and read as zero from older segments.
var (
	flowTable     = newTable("flows", flowFields, addFlowRow)
	portTable     = newTable("ports", portFields, addPortRow)
	eventTable    = newTable("events", eventFields, nil)
	journeyTable  = newTable("journeys", journeyFields, nil)
	coverageTable = newTable("coverage", coverageFields, addCoverage)
	windowTable   = newTable("windows", windowFields, nil)

	layouts = []*layout{
		flowTable.layout, portTable.layout, eventTable.layout, journeyTable.layout, coverageTable.layout, windowTable.layout,
	}
)

func layoutNamed(name string) *layout {
	for _, l := range layouts {
		if l.name == name {
			return l
		}
	}
	return nil
}

func (c *cursor) span(s *model.Span) {
	scalar(c, "start_time", timeKind, &s.Start)
	scalar(c, "end_time", timeKind, &s.End)
}

// The columns that follow the span in every table that has a flow.
const (
	srcColumn = endColumn + 1 + iota
	dstColumn
	protoColumn
	dportColumn
	sportColumn
	flowKindColumn
	pathColumn
)

func (c *cursor) flow(f *model.Flow) {
	c.address("src", addrKind, &f.Src)
	c.address("dst", addrKind, &f.Dst)
	number(c, "proto", &f.Proto)
	number(c, "dport", &f.DstPort)
	number(c, "sport", &f.SrcPort)
	number(c, "flow_kind", &f.Kind)
}

func (c *cursor) place(p *model.Place) {
	c.node("node", &p.Node)
	c.port("port", &p.Port)
	c.node("next_node", &p.Next)
}

func (c *cursor) drop(d *model.Drop) {
	c.place(&d.At)
	c.flag("inferred", &d.Inferred)
	number(c, "drop_class", &d.Class)
	c.text("reason", &d.Reason)
}

func flowFields(c *cursor, r *model.FlowRow) {
	c.span(&r.Span)
	c.flow(&r.Flow)
	c.path("path", &r.Path)
	number(c, "delay_kind", &r.DelayKind)
	number(c, "sampling", &r.Sampling)
	c.flag("shows_loss", &r.ShowsLoss)
	c.endSeries()
	number(c, "packets", &r.Packets)
	number(c, "bytes", &r.Bytes)
	number(c, "lost", &r.Lost)
	number(c, "lost_bytes", &r.LostBytes)

	if c.skip == store.Delays|store.Hops {
		return
	}
	c.part = store.Delays
	number(c, "delays", &r.Delay.Count)
	number(c, "delay_sum_ns", &r.Delay.Sum)
	number(c, "delay_min_ns", &r.Delay.Min)
	number(c, "delay_max_ns", &r.Delay.Max)
	list(c, "delay_bins", &r.Delay.Bins, func(b *model.Bin) *uint16 { return &b.Index })
	alongside(c, "delay_counts", r.Delay.Bins, func(b *model.Bin) *uint32 { return &b.Count })
	list(c, "late_limits_ns", &r.Tallies, func(t *model.Tally) *time.Duration { return &t.Limit })
	alongside(c, "late_counts", r.Tallies, func(t *model.Tally) *uint64 { return &t.Late })

	c.part = store.Hops
	list(c, "hop_delays", &r.Hops, func(h *model.HopStats) *uint32 { return &h.Delays })
	alongside(c, "hop_delay_sum_ns", r.Hops, func(h *model.HopStats) *time.Duration { return &h.DelaySum })
	alongside(c, "hop_delay_max_ns", r.Hops, func(h *model.HopStats) *time.Duration { return &h.DelayMax })
	alongside(c, "hop_queue_max", r.Hops, func(h *model.HopStats) *uint32 { return &h.QueueMax })
	alongside(c, "hop_marks", r.Hops, func(h *model.HopStats) *model.HopMarks { return &h.Marks })
}

func portFields(c *cursor, r *model.PortRow) {
	c.span(&r.Span)
	c.place(&r.Place)
	c.flag("own", &r.Own)
	number(c, "speed_bps", &r.Speed)
	c.endSeries()
	number(c, "packets", &r.Packets)
	number(c, "bytes", &r.Bytes)
	number(c, "drops", &r.Drops)
	number(c, "delays", &r.Delays)
	number(c, "delay_sum_ns", &r.DelaySum)
	number(c, "delay_max_ns", &r.DelayMax)
	number(c, "queue_max", &r.QueueMax)
	number(c, "marks", &r.Marks)
}

func eventFields(c *cursor, e *model.Event) {
	c.span(&e.Span)
	c.flow(&e.Flow)
	c.endSeries()
	c.path("path", &e.Path)
	c.path("path_before", &e.Before)
	number(c, "kind", &e.Kind)
	c.drop(&e.Drop)
	number(c, "packets", &e.Count)
	number(c, "out_of", &e.Of)
}

func journeyFields(c *cursor, j *model.Journey) {
	span := model.Span{Start: j.Time, End: j.Time}
	if c.span(&span); c.reading() {
		j.Time = span.Start
	}
	c.flow(&j.Flow)
	c.endSeries()

	var path *model.Path
	if c.writing {
		steps := make([]model.Step, len(j.Hops))
		for i := range steps {
			steps[i] = j.Hops[i].Step
		}
		path = model.NewPath(steps, j.Partial)
	}
	c.path("path", &path)
	list(c, "hop_fields", &j.Hops, func(h *model.Hop) *model.HopFields { return &h.Has })
	alongside(c, "hop_delay_ns", j.Hops, func(h *model.Hop) *time.Duration { return &h.Delay })
	alongside(c, "hop_clock_ns", j.Hops, func(h *model.Hop) *time.Duration { return &h.Clock })
	alongside(c, "hop_queue", j.Hops, func(h *model.Hop) *uint32 { return &h.Queue })
	alongside(c, "hop_queue_id", j.Hops, func(h *model.Hop) *uint8 { return &h.QueueID })
	if c.reading() && path != nil {
		j.Partial = path.Partial
		for i := range min(len(path.Steps), len(j.Hops)) {
			j.Hops[i].Step = path.Steps[i]
		}
	}

	number(c, "length", &j.Length)
	number(c, "weight", &j.Weight)
	number(c, "delay_ns", &j.Delay)
	number(c, "delay_kind", &j.DelayKind)
	number(c, "verdict", &j.Verdict)
	c.drop(&j.Drop)
	number(c, "sampling", &j.Sampling)
	number(c, "interest", &j.Interest)
	c.flag("shows_loss", &j.ShowsLoss)
	header := ""
	if c.writing {
		header = hex.EncodeToString(j.Header)
	}
	if c.text("header_hex", &header); c.reading() {
		j.Header, _ = hex.AppendDecode(nil, []byte(header))
	}
}

func coverageFields(c *cursor, r *model.Coverage) {
	c.span(&r.Span)
	c.address("sender", addrKind, &r.Sender.Addr)
	c.node("node", &r.Sender.Node)
	number(c, "unit", &r.Sender.Unit)
	c.flag("sequenced", &r.Sequenced)
	c.endSeries()
	number(c, "received", &r.Received)
	number(c, "lost", &r.Lost)
	number(c, "rejected", &r.Rejected)
}

func windowFields(c *cursor, w *model.Window) {
	c.span(&w.Span)
	c.text("slo", &w.SLO)
	c.endSeries()
	c.text("state", (*string)(&w.State))
	number(c, "packets", &w.Packets)
	number(c, "late", &w.Late)
	number(c, "lost", &w.Lost)
	c.float("bps", &w.Bps)
	number(c, "p50_ns", &w.P50)
	number(c, "p95_ns", &w.P95)
	number(c, "p99_ns", &w.P99)
	number(c, "max_ns", &w.Max)
}
