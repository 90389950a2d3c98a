// Package history is the diagnosis's memory: who sent how much through which
// port over the last two minutes, and how each port behaves when it is well.
package history

import (
	"iter"
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

// Retention is far longer than an overload takes to build.
const Retention = 2 * time.Minute

const (
	// A connection that has ended is folded into its service, which keeps the
	// usual rate at a fraction of the memory.
	foldAfter  = 20 * time.Second
	sweepEvery = 5 * time.Second
	maxSeries  = 1 << 20
	maxPorts   = 1 << 18
	maxGaps    = 1 << 18
)

// Series is one flow's traffic on one path.
type Series struct {
	Flow     model.Flow
	Path     *model.Path
	Sampling model.Sampling
	// SuspectAt is the end of the last row in which a node found the flow heavy.
	SuspectAt model.Time
	Timeline

	seen model.Time
	next *Series // with the same flow hash
}

type route struct {
	path   *model.Path
	series []*Series
}

// second is all senders' telemetry in one second.
type second struct {
	start          model.Time
	received, lost uint64
}

// gap is reports that one node's sequence numbers showed to be lost.
type gap struct {
	node  model.Node
	found model.Time
	lost  uint64
}

// Memory holds recent history. It is for one goroutine.
type Memory struct {
	seed   uint64
	flows  map[uint64]*Series
	count  int
	routes map[uint64]*route
	order  []*route // oldest first, so that sweeps are repeatable
	byNode map[model.Node][]*route
	ports  map[model.Place]*Port

	coverage   []second
	gaps       []gap
	now, swept model.Time
	span       model.Span
	// began is when listening began. Some summaries reach further back, but not every flow's.
	began model.Time
	shed  uint64
}

// New returns an empty history.
func New() *Memory {
	return &Memory{
		seed: rand.Uint64(), flows: map[uint64]*Series{}, routes: map[uint64]*route{},
		byNode: map[model.Node][]*route{}, ports: map[model.Place]*Port{},
	}
}

// Add remembers a batch's traffic. Ports learn their normal apart from it,
// since only the diagnosis knows which rows are calm.
func (m *Memory) Add(b *model.Batch) {
	if m.now == 0 {
		m.began = b.Now
	}
	m.now = max(m.now, b.Now, 1)
	for i := range b.Flows {
		m.addFlow(&b.Flows[i])
	}
	for i := range b.Ports {
		m.addPort(&b.Ports[i])
	}
	for i := range b.Coverage {
		c := &b.Coverage[i]
		start := c.Start.Floor(time.Second)
		if n := len(m.coverage); n == 0 || m.coverage[n-1].start < start {
			m.coverage = append(m.coverage, second{start: start})
		}
		last := &m.coverage[len(m.coverage)-1]
		last.received += c.Received
		last.lost += c.Lost
		if c.Lost > 0 && len(m.gaps) < maxGaps {
			m.gaps = append(m.gaps, gap{c.Sender.Node, c.End, c.Lost})
		}
	}
}

func (m *Memory) addFlow(row *model.FlowRow) {
	m.span = m.span.Union(row.Span)
	s := m.series(&row.Flow, row.Path, m.count < maxSeries-maxSeries/8 && !room.Tight())
	if s == nil {
		service := row.Flow.Service()
		if s = m.series(&service, row.Path, !room.Full(m.count, maxSeries)); s == nil {
			m.shed++
			return
		}
	}
	s.seen, s.Sampling = max(s.seen, row.End), row.Sampling
	for i := range row.Hops {
		if row.Hops[i].Marks&model.Suspect != 0 {
			s.SuspectAt = max(s.SuspectAt, row.End)
		}
	}
	s.add(row.Span, Traffic{float64(row.Bytes + row.LostBytes), float64(row.Packets + row.Lost), float64(row.Lost)}, m.now)
}

// series finds a series, or adds it if it may.
func (m *Memory) series(flow *model.Flow, path *model.Path, mayAdd bool) *Series {
	hash := flow.Hash(m.seed)
	head := m.flows[hash]
	for s := head; s != nil; s = s.next {
		if s.Path.ID == path.ID && s.Flow == *flow {
			return s
		}
	}
	if !mayAdd {
		return nil
	}
	r := m.routes[path.ID]
	if r == nil {
		r = &route{path: path}
		m.routes[path.ID], m.order = r, append(m.order, r)
		m.index(r)
	}
	s := &Series{Flow: *flow, Path: r.path, next: head}
	m.flows[hash], r.series = s, append(r.series, s)
	m.count++
	return s
}

func (m *Memory) index(r *route) {
	for _, step := range r.path.Steps {
		if at := m.byNode[step.Node]; step.Node.Known() && (len(at) == 0 || at[len(at)-1] != r) {
			m.byNode[step.Node] = append(at, r)
		}
	}
}

func (m *Memory) addPort(row *model.PortRow) {
	p := m.ports[row.Place.Key()]
	if p == nil {
		if room.Full(len(m.ports), maxPorts) {
			m.shed++
			return
		}
		p = &Port{Place: row.Place, Since: row.Start}
		m.ports[row.Place.Key()] = p
	}
	if row.Place.Next.Known() {
		p.Place.Next = row.Place.Next
	}
	p.Since, p.seen = min(p.Since, row.Start), max(p.seen, row.End)
	if row.Speed > 0 {
		p.Speed = row.Speed
	}
	if row.Own {
		p.addOwn(row, m.now)
	}
}

// Users returns every series whose path leaves by a place.
func (m *Memory) Users(place model.Place) iter.Seq[*Series] {
	return func(yield func(*Series) bool) {
		for _, r := range m.byNode[place.Node] {
			if r.path.Index(place) < 0 {
				continue
			}
			for _, s := range r.series {
				if !yield(s) {
					return
				}
			}
		}
	}
}

// Flow returns a flow's series, one for each path that it has taken.
func (m *Memory) Flow(flow model.Flow) iter.Seq[*Series] {
	return func(yield func(*Series) bool) {
		for s := m.flows[flow.Hash(m.seed)]; s != nil; s = s.next {
			if s.Flow == flow && !yield(s) {
				return
			}
		}
	}
}

// Port returns what is known of a port, or nil.
func (m *Memory) Port(place model.Place) *Port { return m.ports[place.Key()] }

// Span returns the stretch of time that is remembered.
func (m *Memory) Span() model.Span {
	return model.Span{Start: max(m.span.Start, m.began, m.now.Add(-Retention)), End: m.span.End}
}

// Telemetry returns how many reports came and how many were lost around a span.
func (m *Memory) Telemetry(span model.Span) (received, lost uint64) {
	for _, s := range m.coverage {
		if span.Near(model.Span{Start: s.start, End: s.start.Add(time.Second)}, time.Second) {
			received, lost = received+s.received, lost+s.lost
		}
	}
	return received, lost
}

// LostReports returns how many of a node's reports were found to be lost since a time.
func (m *Memory) LostReports(node model.Node, since model.Time) (lost uint64) {
	for _, g := range m.gaps {
		if g.node == node && g.found > since {
			lost += g.lost
		}
	}
	return lost
}

// Shed returns how many rows were left out because a table was full.
func (m *Memory) Shed() uint64 { return m.shed }

// Sweep forgets what has passed out of retention.
func (m *Memory) Sweep(now model.Time) {
	if m.now = max(m.now, now); m.now.Sub(m.swept) < sweepEvery {
		return
	}
	m.swept = m.now
	oldest := m.now.Add(-Retention)
	for _, r := range m.order {
		m.sweepRoute(r, oldest)
	}
	routes := len(m.order)
	if m.order = slices.DeleteFunc(m.order, func(r *route) bool { return len(r.series) == 0 }); len(m.order) < routes {
		clear(m.routes)
		clear(m.byNode)
		for _, r := range m.order {
			m.routes[r.path.ID] = r
			m.index(r)
		}
	}
	for key, p := range m.ports {
		if p.seen < oldest {
			delete(m.ports, key)
		}
	}
	m.gaps = slices.DeleteFunc(m.gaps, func(g gap) bool { return g.found < oldest })
	m.coverage = slices.DeleteFunc(m.coverage, func(s second) bool { return s.start < oldest })
}

func (m *Memory) sweepRoute(r *route, oldest model.Time) {
	var ended []*Series
	r.series = slices.DeleteFunc(r.series, func(s *Series) bool {
		if m.now.Sub(s.seen) < foldAfter || s.seen >= oldest && s.Flow == s.Flow.Service() {
			return false
		}
		m.unlink(s)
		if s.seen >= oldest {
			ended = append(ended, s)
		}
		return true
	})
	for _, s := range ended {
		service := s.Flow.Service()
		into := m.series(&service, s.Path, true)
		into.seen, into.Sampling = max(into.seen, s.seen), s.Sampling
		into.samples = append(into.samples, s.samples...)
		into.compact(m.now, 0)
	}
}

func (m *Memory) unlink(s *Series) {
	m.count--
	hash := s.Flow.Hash(m.seed)
	head := m.flows[hash]
	switch {
	case head == s && s.next == nil:
		delete(m.flows, hash)
	case head == s:
		m.flows[hash] = s.next
	default:
		for head.next != s {
			head = head.next
		}
		head.next = s.next
	}
}
