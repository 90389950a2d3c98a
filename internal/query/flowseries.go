package query

import (
	"cmp"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	maxPathSeries = 16
	// binsPerBand makes four bands of the heat map to each doubling of delay.
	binsPerBand = 8
)

// FlowSeries is the flows that match, pooled, over time.
type FlowSeries struct {
	Axis    Axis          `json:"axis"`
	Total   Traffic       `json:"total"`
	Traffic TrafficSeries `json:"traffic"`
	Heatmap Heatmap       `json:"heatmap"`
	// The 16 busiest paths.
	Paths []PathSeries `json:"paths"`
	// How many paths there are in all.
	PathCount int `json:"path_count"`
	Scope
}

// Heatmap counts packets by delay and time.
type Heatmap struct {
	// The edges of the bands, rising on a log scale: band i runs from edge i to edge i+1. Empty if no delay was measured.
	Edges []time.Duration `json:"edges_ns"`
	// For each band, the packets at each point.
	Bands []Series `json:"bands"`
}

// PathSeries is the traffic on one path.
type PathSeries struct {
	ID string `json:"id"`
	// True if hops are missing, as when packets were dropped on the way.
	Partial bool       `json:"partial"`
	Hops    []RouteHop `json:"hops"`
	Total   Traffic    `json:"total"`
	// Packets offered, lost ones included.
	Packets Series `json:"packets"`
}

// RouteHop is one step of a path, with what the flows met there. A hop that
// could not be resolved has no node, and what was not measured is absent.
type RouteHop struct {
	model.PlaceLabel
	// The ingress port.
	In string `json:"in,omitempty"`
	Queueing
}

// Queueing is what traffic met at a port.
type Queueing struct {
	DelayMean *time.Duration `json:"delay_mean_ns,omitempty"`
	DelayMax  *time.Duration `json:"delay_max_ns,omitempty"`
	// In the node's own unit.
	QueueMax *uint32 `json:"queue_max,omitempty"`
	// True if the node found its queue long.
	Contended bool `json:"contended,omitempty"`
}

// hopTally adds up HopStats, whose own count would overflow on a long range.
type hopTally struct {
	sum, count float64
	peak       model.HopStats
}

func (t *hopTally) add(h *model.HopStats) {
	t.sum, t.count = t.sum+float64(h.DelaySum), t.count+float64(h.Delays)
	t.peak.Merge(h)
}

func (t *hopTally) queueing() Queueing {
	q := Queueing{Contended: t.peak.Marks&model.Contended != 0}
	if t.count > 0 {
		q.DelayMean = new(time.Duration(t.sum / t.count))
	}
	if t.count > 0 || t.peak.DelayMax > 0 {
		q.DelayMax = new(t.peak.DelayMax)
	}
	if t.peak.Marks&model.QueueSeen != 0 || t.peak.QueueMax > 0 {
		q.QueueMax = new(t.peak.QueueMax)
	}
	return q
}

type pathTally struct {
	path *model.Path
	tally
	hops    []hopTally
	packets Series
}

func (a *asking) flowSeries() *FlowSeries {
	out := &FlowSeries{Axis: a.axis(a.span, a.points)}
	x, q := &out.Axis, a.selection()
	q.Span, q.Step = x.Span(), x.Step
	var total tally
	c, bands, paths := newCourse(x), map[uint16]Series{}, groups[uint64, pathTally]{}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		c.add(r)
		for _, bin := range r.Delay.Bins {
			band := bands[bin.Index/binsPerBand]
			if band == nil {
				band = x.zeros()
				bands[bin.Index/binsPerBand] = band
			}
			x.spread(r.Span, func(i int, share float64) { band[i] += float64(bin.Count) * share })
		}
		if r.Overlap(a.span) == 0 {
			return // the axis is rounded outwards, but the totals are not
		}
		total.add(r)
		if p := paths.at(a, r.Path.ID, "paths"); p != nil {
			if p.path == nil {
				p.path, p.hops = r.Path, make([]hopTally, len(r.Path.Steps))
			}
			p.add(r)
			for i := range min(len(r.Hops), len(p.hops)) {
				p.hops[i].add(&r.Hops[i])
			}
		}
	})
	out.Total, out.Traffic, out.Heatmap, out.PathCount = total.traffic(), c.series(), heatmap(x, bands), len(paths)

	busiest := head(slices.SortedFunc(maps.Values(paths), func(p, q *pathTally) int {
		return cmp.Or(cmp.Compare(q.tally.packets+q.lost, p.tally.packets+p.lost), cmp.Compare(p.path.ID, q.path.ID))
	}), maxPathSeries)
	for _, p := range busiest {
		p.packets = x.zeros()
	}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if p := paths[r.Path.ID]; p != nil && p.packets != nil {
			x.spread(r.Span, func(i int, share float64) { p.packets[i] += float64(r.Packets+r.Lost) * share })
		}
	})
	for _, p := range busiest {
		series := PathSeries{ID: strconv.FormatUint(p.path.ID, 16), Partial: p.path.Partial, Total: p.traffic(), Packets: p.packets}
		for i, step := range p.path.Steps {
			series.Hops = append(series.Hops, RouteHop{p.path.Place(i).Label(a.names), a.inPort(step), p.hops[i].queueing()})
		}
		out.Paths = append(out.Paths, series)
	}
	return out
}

func (a *asking) inPort(step model.Step) string {
	if !step.Node.Known() {
		return ""
	}
	return a.names.PortName(step.Node, step.In)
}

func heatmap(x *Axis, bands map[uint16]Series) (h Heatmap) {
	used := slices.Sorted(maps.Keys(bands))
	if len(used) == 0 {
		return h
	}
	last := used[len(used)-1]
	for band := used[0]; band <= last; band++ {
		if bands[band] == nil {
			bands[band] = x.zeros()
		}
		low, _ := model.BinBounds(band * binsPerBand)
		h.Edges, h.Bands = append(h.Edges, low), append(h.Bands, bands[band])
	}
	_, high := model.BinBounds((last+1)*binsPerBand - 1)
	h.Edges = append(h.Edges, max(high, high+1))
	return h
}
