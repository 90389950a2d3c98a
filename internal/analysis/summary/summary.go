// Package summary totals an input: its flows, its paths, and the topology
// that the paths show, with each port's delay.
package summary

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// The tables' bounds. Past maxFlows the smaller half of the flows is let go,
// so memory does not follow the input's length.
const (
	maxFlows = 1 << 16
	maxPaths = 1 << 14
	maxPorts = 1 << 16
	// listed is how many of each a Summary holds.
	listed = 100
)

// Summary is what an input held, with the largest of each list first.
type Summary struct {
	model.Span
	Packets uint64 `json:"packets"`
	Lost    uint64 `json:"lost"`
	// The counts are lower bounds if Overflowed is set.
	FlowCount   int    `json:"flow_count"`
	PathCount   int    `json:"path_count"`
	PortCount   int    `json:"port_count"`
	Overflowed  bool   `json:"overflowed,omitempty"`
	PathChanges uint64 `json:"path_changes"`
	Flows       []Flow `json:"flows"`
	Paths       []Path `json:"paths"`
	// Ports is the topology, slowest port first.
	Ports []Port `json:"ports"`
}

// Delay is a mean and a peak, or zeros if no delay was measured.
type Delay struct {
	Mean time.Duration `json:"mean_delay_ns,omitempty"`
	Max  time.Duration `json:"max_delay_ns,omitempty"`
}

// Flow is one flow's totals.
type Flow struct {
	model.FlowLabel
	Packets uint64 `json:"packets"`
	// Bytes is nil if the telemetry gives no sizes.
	Bytes *uint64 `json:"bytes,omitempty"`
	Lost  uint64  `json:"lost"`
	Delay
}

// Path is one path's totals.
type Path struct {
	Hops []model.PlaceLabel `json:"hops"`
	// Partial says that hops are missing, or that the packets went no further.
	Partial bool   `json:"partial,omitempty"`
	Packets uint64 `json:"packets"`
	Lost    uint64 `json:"lost"`
	Delay
	Measured string `json:"measured,omitempty"`
}

// Port is one port's totals.
type Port struct {
	model.PlaceLabel
	Packets uint64 `json:"packets"`
	Drops   uint64 `json:"drops"`
	Delay
	// QueueMax is in the node's own unit.
	QueueMax  *uint32 `json:"max_queue,omitempty"`
	Contended bool    `json:"contended,omitempty"`
}

type totals struct {
	packets, bytes, lost, timed uint64
	delaySum                    float64
	delayMax                    time.Duration
}

func (t *totals) addRow(row *model.FlowRow) {
	t.packets, t.bytes, t.lost = t.packets+row.Packets, t.bytes+row.Bytes, t.lost+row.Lost
	t.timed, t.delaySum, t.delayMax = t.timed+row.Delay.Count, t.delaySum+float64(row.Delay.Sum), max(t.delayMax, row.Delay.Max)
}

func (t *totals) delay() Delay {
	return Delay{Mean: time.Duration(t.delaySum / float64(max(t.timed, 1))), Max: t.delayMax}
}

type flowTotals struct {
	flow model.Flow
	totals
}

type pathTotals struct {
	path *model.Path
	kind model.DelayKind
	totals
}

type portTotals struct {
	place    model.Place
	queueMax uint32
	marks    model.HopMarks
	totals
}

// Builder totals batches. The zero Builder is ready.
type Builder struct {
	span        model.Span
	all         totals
	flows       map[uint64]*flowTotals
	paths       map[uint64]*pathTotals
	ports       map[model.Place]*portTotals
	pathChanges uint64
	overflowed  bool
}

// Add counts a batch.
func (b *Builder) Add(batch *model.Batch) {
	if b.flows == nil {
		b.flows, b.paths, b.ports = map[uint64]*flowTotals{}, map[uint64]*pathTotals{}, map[model.Place]*portTotals{}
	}
	for i := range batch.Flows {
		b.addFlow(&batch.Flows[i])
	}
	for i := range batch.Ports {
		b.addPort(&batch.Ports[i])
	}
	for i := range batch.Events {
		if batch.Events[i].Kind == model.PathChangeEvent {
			b.pathChanges++
		}
	}
}

func (b *Builder) addFlow(row *model.FlowRow) {
	b.span = b.span.Union(row.Span)
	b.all.addRow(row)

	hash := row.Flow.Hash(0)
	f := b.flows[hash]
	for f != nil && f.flow != row.Flow {
		hash++
		f = b.flows[hash]
	}
	if f == nil {
		if len(b.flows) >= maxFlows {
			b.dropSmallFlows()
		}
		f = &flowTotals{flow: row.Flow}
		b.flows[hash] = f
	}
	f.addRow(row)

	p := b.paths[row.Path.ID]
	if p == nil {
		if len(b.paths) >= maxPaths {
			b.overflowed = true
			return
		}
		p = &pathTotals{path: row.Path}
		b.paths[row.Path.ID] = p
	}
	p.kind = max(p.kind, row.DelayKind)
	p.addRow(row)
}

func largerFlow(x, y *flowTotals) int {
	if x.bytes != y.bytes {
		return cmp.Compare(y.bytes, x.bytes)
	}
	return cmp.Or(cmp.Compare(y.packets+y.lost, x.packets+x.lost), x.flow.Compare(y.flow))
}

func (b *Builder) dropSmallFlows() {
	b.overflowed = true
	bar := slices.SortedFunc(maps.Values(b.flows), largerFlow)[len(b.flows)/2]
	maps.DeleteFunc(b.flows, func(_ uint64, f *flowTotals) bool { return largerFlow(f, bar) >= 0 })
}

func (b *Builder) addPort(row *model.PortRow) {
	p := b.ports[row.Place.Key()]
	if p == nil {
		if len(b.ports) >= maxPorts {
			b.overflowed = true
			return
		}
		p = &portTotals{place: row.Place}
		b.ports[row.Place.Key()] = p
	}
	if row.Place.Next.Known() {
		p.place.Next = row.Place.Next
	}
	if !row.Own {
		p.packets, p.lost = p.packets+row.Packets, p.lost+row.Drops
	}
	p.timed, p.delaySum = p.timed+uint64(row.Delays), p.delaySum+float64(row.DelaySum)
	p.delayMax, p.queueMax, p.marks = max(p.delayMax, row.DelayMax), max(p.queueMax, row.QueueMax), p.marks|row.Marks
}

// Summary returns the totals so far.
func (b *Builder) Summary(names model.Names) Summary {
	s := Summary{
		Span: b.span, Packets: b.all.packets + b.all.lost, Lost: b.all.lost, PathChanges: b.pathChanges, Overflowed: b.overflowed,
		FlowCount: len(b.flows), PathCount: len(b.paths), PortCount: len(b.ports),
		Flows: []Flow{}, Paths: []Path{}, Ports: []Port{},
	}
	for _, f := range first(b.flows, largerFlow) {
		flow := Flow{FlowLabel: f.flow.Label(names), Packets: f.packets + f.lost, Lost: f.lost, Delay: f.delay()}
		if model.Sized(f.packets, f.bytes) {
			flow.Bytes = new(f.bytes)
		}
		s.Flows = append(s.Flows, flow)
	}
	for _, p := range first(b.paths, func(x, y *pathTotals) int {
		return cmp.Or(cmp.Compare(y.packets+y.lost, x.packets+x.lost), cmp.Compare(x.path.ID, y.path.ID))
	}) {
		path := Path{Hops: []model.PlaceLabel{}, Partial: p.path.Partial, Packets: p.packets + p.lost, Lost: p.lost, Delay: p.delay()}
		if p.timed > 0 {
			path.Measured = p.kind.String()
		}
		for i := range p.path.Steps {
			path.Hops = append(path.Hops, p.path.Place(i).Label(names))
		}
		s.Paths = append(s.Paths, path)
	}
	for _, p := range first(b.ports, func(x, y *portTotals) int {
		return cmp.Or(cmp.Compare(y.delayMax, x.delayMax), cmp.Compare(y.marks&model.Contended, x.marks&model.Contended), x.place.Compare(y.place))
	}) {
		port := Port{PlaceLabel: p.place.Label(names), Packets: p.packets, Drops: p.lost, Delay: p.delay(), Contended: p.marks&model.Contended != 0}
		if p.marks&model.QueueSeen != 0 {
			port.QueueMax = &p.queueMax
		}
		s.Ports = append(s.Ports, port)
	}
	return s
}

func first[K comparable, V any](table map[K]V, order func(V, V) int) []V {
	sorted := slices.SortedFunc(maps.Values(table), order)
	return sorted[:min(len(sorted), listed)]
}
