package pathwise_test

import (
	"container/heap"
	"encoding/binary"
	"math/rand/v2"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	ms    = time.Millisecond
	epoch = model.Time(1767579240 * time.Second)
	// Flows to watchedPort are under an objective. Those to plainPort are not.
	watchedPort, plainPort = 443, 8080
	limit                  = 20 * ms
	hostPort               = 9
)

var objectives = []model.Objective{{
	Name: "watched", Match: model.Match{DstPort: &model.PortRange{Low: watchedPort, High: watchedPort}},
	Latency: []model.LatencyTarget{{Quantile: 1, Limit: limit}},
}}

// network runs real nodes and exporters into a collector. Nodes count from 1,
// and the port between two nodes has the other's number.
type network struct {
	t      testing.TB
	rng    *rand.Rand
	now    time.Duration
	agenda agenda
	nodes  []*testNode
	// lose decides whether a node's report is lost.
	lose      func(node int) bool
	collector *pathwise.Collector
	datagrams [][]byte
	records
}

type testNode struct {
	*reference.Node
	exporter *exporter.Exporter
	offset   int64
	drift    float64
}

// records keeps what the collector wrote, and when.
type records struct {
	clock   *time.Duration
	flows   []model.FlowRow
	written []time.Duration
	ports   []model.PortRow
	events  []model.Event
	noticed []time.Duration
}

func (r *records) FlowRow(row *model.FlowRow) {
	r.flows, r.written = append(r.flows, row.Clone()), append(r.written, *r.clock)
}

func (r *records) Event(e *model.Event) {
	r.events, r.noticed = append(r.events, *e), append(r.noticed, *r.clock)
}
func (r *records) PortRow(row *model.PortRow) { r.ports = append(r.ports, *row) }
func (r *records) Coverage(*model.Coverage)   {}

// total sums the rows of the flows to a port.
func (r *records) total(port uint16) (sum model.FlowRow) {
	for i := range r.flows {
		if row := &r.flows[i]; row.Flow.DstPort == port {
			sum.Packets, sum.Bytes = sum.Packets+row.Packets, sum.Bytes+row.Bytes
			sum.Lost, sum.LostBytes = sum.Lost+row.Lost, sum.LostBytes+row.LostBytes
			sum.Delay.Merge(&row.Delay)
		}
	}
	return sum
}

func newNetwork(t testing.TB, seed uint64, nodes int) *network {
	n := &network{t: t, rng: rand.New(rand.NewPCG(seed, 1)), nodes: make([]*testNode, nodes+1), lose: func(int) bool { return false }}
	n.clock = &n.now
	n.collector = pathwise.New(&n.records)
	for id := 1; id <= nodes; id++ {
		n.nodes[id] = &testNode{offset: n.rng.Int64N(1 << 50), drift: (n.rng.Float64() - 0.5) * 100e-6}
		n.boot(id, 0)
	}
	n.every(0, 10*ms, time.Hour, func() {
		for _, node := range n.nodes[1:] {
			node.exporter.Tick(node.clock(n.now), node)
		}
	})
	n.every(0, 100*ms, time.Hour, func() { n.collector.Advance(epoch.Add(n.now)) })
	return n
}

// boot starts a node afresh, with empty registers.
func (n *network) boot(id, maxFlows int) {
	cfg := reference.Config{Settings: register.NewSettings(uint32(id), objectives), MaxFlows: maxFlows}
	for port := range uint16(hostPort) {
		cfg.Ports = append(cfg.Ports, reference.Port{ID: port + 1, Speed: 100e6})
	}
	node := n.nodes[id]
	node.exporter = exporter.New(exporter.Config{Settings: cfg.Settings, Objectives: objectives, Send: func(b []byte) {
		if n.lose(id) {
			return
		}
		n.datagrams = append(n.datagrams, slices.Clone(b))
		if _, err := n.collector.Datagram(epoch.Add(n.now), b); err != nil {
			n.t.Fatalf("at %v: %v in %x", n.now, err, b)
		}
	}})
	node.Node = reference.New(cfg, node.exporter)
}

func (n *testNode) clock(t time.Duration) int64 {
	return n.offset + int64(t) + int64(float64(t)*n.drift)
}

func (n *network) at(t time.Duration, do func()) {
	n.agenda.made++
	heap.Push(&n.agenda, entry{t, n.agenda.made, do})
}

func (n *network) every(from, period, until time.Duration, do func()) {
	if from < until {
		n.at(from, func() { do(); n.every(from+period, period, until, do) })
	}
}

func (n *network) run(until time.Duration) {
	for n.agenda.entries[0].at <= until {
		e := heap.Pop(&n.agenda).(entry)
		n.now = e.at
		e.do()
	}
}

func (n *network) stop(at time.Duration) {
	n.run(at)
	for _, node := range n.nodes[1:] {
		node.exporter.Stop(node.clock(n.now), node)
	}
	n.collector.Flush()
}

// trip is what happens to one packet. Its maps are by hop, counted from 0.
type trip struct {
	sport, dport uint16
	size         int
	route        []int
	wait, slow   map[int]time.Duration
	// onLink is extra time on the link after a hop.
	onLink map[int]time.Duration
	// vanish, drop and double happen after that many hops, if not 0.
	vanish, drop, double int
	class                wire.DropClass
	// tamper edits the header as it leaves the source.
	tamper func(*wire.Header)
}

func (n *network) send(p trip) {
	b := make([]byte, 28, 28+wire.Overhead)
	b[0], b[8], b[9] = 0x45, 64, 17
	binary.BigEndian.PutUint16(b[2:], uint16(max(p.size, 100)))
	copy(b[12:], []byte{10, 0, 0, 1, 10, 0, 0, 2})
	binary.BigEndian.PutUint32(b[20:], uint32(p.sport)<<16|uint32(p.dport))
	source := n.nodes[p.route[0]]
	b, _ = source.Source(b, source.clock(n.now))
	if p.tamper != nil {
		var h wire.Header
		_ = h.Parse(b[28:])
		p.tamper(&h)
		h.Put(b[28:])
	}
	n.enter(&p, b, 0)
}

func (n *network) enter(p *trip, b []byte, i int) {
	node := n.nodes[p.route[i]]
	hop := reference.Hop{In: hostPort, Out: hostPort, Wait: p.wait[i], Delay: 10*time.Microsecond + p.wait[i] + p.slow[i]}
	if i > 0 {
		hop.In = uint32(p.route[i-1])
		node.Arrive(b, hop.In)
	}
	if i+1 < len(p.route) {
		hop.Out = uint32(p.route[i+1])
	}
	if p.drop == i && i > 0 {
		node.Drop(b, node.clock(n.now), hop.Out, p.class, "as planned")
		return
	}
	n.at(n.now+hop.Delay, func() {
		if hop.Now = node.clock(n.now); hop.Out == hostPort {
			node.Sink(b, &hop)
			return
		}
		node.Transit(b, &hop)
		if p.vanish == i+1 {
			return
		}
		if p.double == i+1 {
			twin := slices.Clone(b)
			n.at(n.now+ms, func() { n.enter(p, twin, i+1) })
		}
		n.at(n.now+100*time.Microsecond+p.onLink[i], func() { n.enter(p, b, i+1) })
	})
}

type entry struct {
	at    time.Duration
	order int
	do    func()
}

type agenda struct {
	entries []entry
	made    int
}

func (a *agenda) Len() int      { return len(a.entries) }
func (a *agenda) Swap(i, j int) { a.entries[i], a.entries[j] = a.entries[j], a.entries[i] }
func (a *agenda) Push(e any)    { a.entries = append(a.entries, e.(entry)) }

func (a *agenda) Less(i, j int) bool {
	x, y := a.entries[i], a.entries[j]
	return x.at < y.at || x.at == y.at && x.order < y.order
}

func (a *agenda) Pop() any {
	e := a.entries[len(a.entries)-1]
	a.entries = a.entries[:len(a.entries)-1]
	return e
}
