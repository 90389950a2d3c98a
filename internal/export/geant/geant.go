// Package geant writes the points of GÉANT's int-collector: for each packet,
// one for its whole path and one for each hop. docs/geant.md has the schema.
package geant

import (
	"fmt"
	"maps"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/export/influx"
	"github.com/hopsight/hopsight/internal/ingest/clocks"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// Database and Port are the ones that their tools expect.
	Database = "int_telemetry_db"
	Port     = 8090

	// MaxFlows bounds the flows whose last packet is remembered.
	MaxFlows = 1 << 17
	flowLife = 5 * time.Minute
	// maxHops is more than a stack with timestamps can hold.
	maxHops = 128
)

var hopTags = func() (tags [maxHops]string) {
	for i := range tags {
		tags[i] = ",hop_index=" + strconv.Itoa(i)
	}
	return tags
}()

// Stats says what became of the reports.
type Stats struct {
	Packets uint64
	// Skipped were no sink's report of a whole path.
	Skipped uint64
	// Unrelated counts the packets that had a delay left out, and Between is the last such pair of nodes.
	Unrelated uint64
	Between   [2]model.Node
	Flows     int
	// Forgotten counts the packets whose flow found no room.
	Forgotten uint64
}

// Points turns sinks' reports into points. It is for one goroutine.
type Points struct {
	writer *influx.Writer
	line   influx.Line
	judge  clocks.Judge
	flows  map[model.Flow]*flow
	// latest is the time of the last point.
	latest, swept model.Time
	stats         Stats
}

// flow is a flow's tags, and its last packet.
type flow struct {
	// hop_index sorts between head and tail.
	head, tail string
	time       model.Time
	sender     model.Sender
	sequence   uint32
	hops       []reading
}

// reading is a node's clock at one packet.
type reading struct {
	node  model.Node
	clock time.Duration
	known bool
}

// New returns a Points that writes to w.
func New(w *influx.Writer) *Points { return &Points{writer: w, flows: map[model.Flow]*flow{}} }

// Sighting writes one report's points.
func (p *Points) Sighting(s *model.Sighting) {
	if s.Kind != model.WholePath || s.Verdict != model.Delivered || len(s.Hops) == 0 || len(s.Hops) > maxHops || s.Flow.Kind < model.HostFlow {
		p.stats.Skipped++
		return
	}
	p.stats.Packets++
	// Points with the same time would replace each other, and the dashboard counts them.
	p.latest = max(s.Time, p.latest+1)
	f := p.flow(&s.Flow)
	related := p.writePath(s, f)
	for i := range s.Hops {
		related = p.writeHop(s, f, i) && related
	}
	if !related {
		p.stats.Unrelated++
	}
	f.time, f.sender, f.sequence, f.hops = s.Time, s.Sender, s.Sequence, f.hops[:0]
	for i := range s.Hops {
		hop := &s.Hops[i]
		f.hops = append(f.hops, reading{hop.Node, hop.Clock, hasClock(hop)})
	}
}

func hasClock(hop *model.Hop) bool { return hop.Has&model.HasClock != 0 }

func (p *Points) flow(key *model.Flow) *flow {
	if f := p.flows[*key]; f != nil {
		return f
	}
	f := &flow{
		head: fmt.Sprintf("int_telemetry,dstip=%s,dstp=%d", key.Dst, key.DstPort),
		tail: fmt.Sprintf(",protocol=%d,srcip=%s,srcp=%d", key.Proto, key.Src, key.SrcPort),
	}
	if len(p.flows) < MaxFlows {
		p.flows[*key] = f
	} else {
		p.stats.Forgotten++
	}
	return f
}

// writePath writes the end-to-end point, and returns false if the clocks kept its delay out.
func (p *Points) writePath(s *model.Sighting, f *flow) (related bool) {
	l, source, sink := p.line.Series(f.head, f.tail), &s.Hops[0], &s.Hops[len(s.Hops)-1]
	if hasClock(source) {
		l.WholeFloat("origts", int64(source.Clock))
	}
	if hasClock(sink) {
		l.WholeFloat("dstts", int64(sink.Clock))
	}
	delay, known, related := p.transit(s.Hops, s.Time)
	if known {
		l.WholeFloat("delay", int64(delay))
	}
	l.WholeFloat("seq", int64(s.Sequence))
	if gap, ok := f.since(len(f.hops)-1, sink, s.Time); ok {
		l.WholeFloat("sink_jitter", int64(gap))
	}
	if len(f.hops) > 0 && f.sender == s.Sender && s.SequenceBits > 0 {
		spare := 32 - s.SequenceBits
		l.WholeFloat("reordering", int64(int32((s.Sequence-f.sequence)<<spare)>>spare)-1)
	}
	p.writer.Write(l, p.latest)
	return related
}

func (p *Points) writeHop(s *model.Sighting, f *flow, i int) (related bool) {
	l, hop := p.line.Series(f.head, hopTags[i], f.tail), &s.Hops[i]
	if hop.Has&model.HasDelay != 0 {
		l.Int("hop_delay", int64(hop.Delay))
	}
	delay, known, related := p.transit(s.Hops[max(i-1, 0):i+1], s.Time)
	if known && i > 0 {
		l.Int("link_delay", int64(delay))
	}
	if gap, ok := f.since(i, hop, s.Time); ok {
		l.Int("hop_jitter", int64(gap))
	}
	p.writer.Write(l, p.latest)
	return related
}

// transit returns the time from entering the first of hops to entering the last.
func (p *Points) transit(hops []model.Hop, now model.Time) (delay time.Duration, known, related bool) {
	from, to := &hops[0], &hops[len(hops)-1]
	if !hasClock(from) || !hasClock(to) || from == to {
		return 0, hasClock(from) && from == to, true
	}
	var held time.Duration
	for i := range hops[1:] {
		held += hops[i].Delay
	}
	if delay, related = p.judge.Transit(from, to, held, now); !related {
		p.stats.Between = [2]model.Node{from.Node, to.Node}
	}
	return delay, related, related
}

// since returns the time since the flow's last packet was at its i-th hop, if that was the same node.
func (f *flow) since(i int, hop *model.Hop, now model.Time) (time.Duration, bool) {
	if i < 0 || i >= len(f.hops) || !f.hops[i].known || !hasClock(hop) || f.hops[i].node != hop.Node {
		return 0, false
	}
	return clocks.Elapsed(f.hops[i].clock, hop.Clock, now.Sub(f.time))
}

// Advance forgets idle flows, and sooner when there are many.
func (p *Points) Advance(now model.Time) {
	const sweepEvery = 10 * time.Second
	if now.Sub(p.swept) < sweepEvery {
		return
	}
	life := flowLife
	if p.swept = now; len(p.flows) > MaxFlows/2 {
		life = sweepEvery
	}
	maps.DeleteFunc(p.flows, func(_ model.Flow, f *flow) bool { return now.Sub(f.time) > life })
}

// Stats returns the counts so far.
func (p *Points) Stats() Stats {
	p.stats.Flows = len(p.flows)
	return p.stats
}
