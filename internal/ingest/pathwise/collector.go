// Package pathwise is the collector's side of path-wise telemetry. It turns
// the nodes' reports into the common records: it maps their clocks, resolves
// paths, settles loss between sources and sinks, and compares the counters at
// the two ends of each link.
package pathwise

import (
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// The bounds on the tables. What does not fit is counted in [Stats].
const (
	maxNodes    = 1 << 16
	maxPorts    = 1 << 18
	maxLedgers  = 1 << 20
	maxSteps    = 1 << 21
	maxPaths    = 1 << 18
	maxRoutes   = 1 << 18
	maxCounters = 1 << 18
	maxHeld     = 1 << 15

	sweepEvery = 5 * time.Second
)

// ErrTooManyNodes rejects a report from a node for which there is no room.
var ErrTooManyNodes = errors.New("more path-wise nodes than the collector keeps")

// Stats counts what the collector could not do in full.
type Stats struct {
	// Rows is the flow rows written.
	Rows uint64 `json:"rows"`
	// Unresolved is rows whose path has a hop that is not known.
	Unresolved uint64 `json:"unresolved_rows"`
	// Collisions is announcements whose hash another step already had.
	Collisions uint64 `json:"path_collisions"`
	// Undetailed is packets known only from totals, as their report was lost.
	Undetailed uint64 `json:"packets_without_detail"`
	// WrittenOff is how often a flow's loss could not be settled, and was left out.
	WrittenOff uint64 `json:"loss_written_off"`
	// Overflow is records that found a table full.
	Overflow uint64 `json:"table_overflow"`
}

// Add adds another collector's counts.
func (s *Stats) Add(o Stats) {
	s.Rows, s.Unresolved, s.Collisions = s.Rows+o.Rows, s.Unresolved+o.Unresolved, s.Collisions+o.Collisions
	s.Undetailed, s.WrittenOff, s.Overflow = s.Undetailed+o.Undetailed, s.WrittenOff+o.WrittenOff, s.Overflow+o.Overflow
}

// Collector reads the reports of a whole network: a flow's source and sink, and
// the two ends of a link, must reach the same one. It is for one goroutine.
type Collector struct {
	out model.Recorder
	// start is when the first report came, and now is the latest time given.
	start, now     model.Time
	swept, checked model.Time
	started        bool
	stats          Stats

	nodes map[uint32]*node
	ports int
	// losing has the ports that have lost packets.
	losing  []*port
	links   []*port
	paths   pathTable
	held    []held
	routes  map[routeKey]route
	drops   map[dropKey]dropCounter
	ledgers map[wire.Key]*ledger
	// all has the ledgers in order of arrival, so that output does not depend on map order.
	all []*ledger
	// urgent and patient are the ledgers that time alone may settle.
	urgent, patient []*ledger
	// troubleAt is when packets were last dropped anywhere, and uncountedAt
	// when a sink last had no room for a flow.
	troubleAt, uncountedAt model.Time
	// handedOver is when flows last changed collectors.
	handedOver model.Time
	// ended says that the input is over, and that every node had said all it knew.
	ended bool

	report wire.Report
	record wire.Record
	row    model.FlowRow
	port   model.PortRow
	event  model.Event
}

// New returns a collector that writes to out. It writes no Coverage: that
// comes from the reports' sequence numbers, as for any other sender.
func New(out model.Recorder) *Collector {
	return &Collector{
		out: out, nodes: map[uint32]*node{}, paths: newPathTable(), routes: map[routeKey]route{},
		drops: map[dropKey]dropCounter{}, ledgers: map[wire.Key]*ledger{},
		troubleAt: never, uncountedAt: never, handedOver: never,
	}
}

// Datagram reads one report, a UDP payload that arrived at t, and returns how
// many records it used. Those before a bad record count, and come with the error.
func (c *Collector) Datagram(t model.Time, payload []byte) (records int, err error) {
	if err := c.report.Parse(payload); err != nil {
		return 0, err
	}
	if !c.started {
		c.started = true
		c.start, c.now, c.swept, c.checked = t, t, t, t
	}
	c.now = max(c.now, t)
	n := c.hear(t, &c.report)
	if n == nil {
		c.stats.Overflow++
		return 0, ErrTooManyNodes
	}
	for r := &c.record; c.report.Next(r); records++ {
		switch r.Kind {
		case wire.KindSent:
			c.sent(n, &r.Sent)
		case wire.KindDelivery:
			c.delivery(n, &r.Delivery)
		case wire.KindStep:
			c.step(n.id, &r.Step)
		case wire.KindPort:
			c.heartbeat(n, &r.Port)
		case wire.KindDrop:
			c.drop(n, &r.Drop)
		case wire.KindStatus:
			c.status(n, &r.Status)
		}
	}
	return records, c.report.Err()
}

// Advance writes what has become certain by now. Call it about every 100 ms.
func (c *Collector) Advance(now model.Time) {
	c.now = max(c.now, now)
	for _, p := range c.links {
		c.compare(p)
	}
	c.urgent = c.revisit(c.urgent)
	if c.now.Sub(c.checked) >= time.Second {
		c.checked, c.patient = c.now, c.revisit(c.patient)
	}
	c.release(false)
	if c.now.Sub(c.swept) >= sweepEvery {
		c.swept = c.now
		c.sweep()
	}
}

// Flush writes what is held back, at the end of the input. Loss that is not
// certain by then is left out.
func (c *Collector) Flush() {
	c.ended = true
	for _, n := range c.nodes {
		c.ended = c.ended && n.stopping
	}
	for _, p := range c.links {
		c.compare(p)
	}
	for _, l := range c.all {
		c.settle(l)
	}
	c.ended = false
	c.release(true)
}

// Stats returns the counts so far.
func (c *Collector) Stats() Stats { return c.stats }

func (c *Collector) sweep() {
	kept := c.all[:0]
	for _, l := range c.all {
		if c.now.Sub(l.heard) < ledgerLife {
			kept = append(kept, l)
			continue
		}
		l.pending, l.lead = nil, count{}
		delete(c.ledgers, l.key)
	}
	clear(c.all[len(kept):])
	c.all = kept
	for key, d := range c.drops {
		if c.now.Sub(d.heard) > counterLife {
			delete(c.drops, key)
		}
	}
	c.paths.sweep(c.now)
}

func flowOf(f *wire.Flow) model.Flow {
	flow := model.Flow{
		Src: model.Addr6(f.Src[:]), Dst: model.Addr6(f.Dst[:]),
		SrcPort: f.SrcPort, DstPort: f.DstPort, Proto: f.Proto, Kind: model.ProtoFlow,
	}
	if f.HasPorts() {
		flow.Kind = model.PortFlow
	}
	return flow
}

// spanOf returns a span that is not empty.
func spanOf(start, end model.Time) model.Span {
	return model.Span{Start: min(start, end.Add(-wire.TimeUnit)), End: end}
}
