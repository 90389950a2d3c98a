package slo

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// maxVictims bounds the victims that one objective holds at a time.
	maxVictims = 1 << 15
	// maxSpread bounds the windows that one row's bytes are shared between.
	maxSpread = 2048
)

// objective is an objective with its recent windows and its totals.
type objective struct {
	model.Objective
	targets []*target
	windows []*window // by start
	victims int
	// lastUsed saves the search, as rows come in runs of one slot.
	lastUsed *window

	seen       model.Span
	longestGap time.Duration
	total      counts
	judged     uint64
	broken     uint64
}

// delays is the timed packets of a window.
type delays struct {
	model.Histogram
	// By latency target. Senders that only count late packets give no histogram.
	late, timed []uint64
}

// counts is what the matching flows did, in a window or in all of them.
type counts struct {
	packets, lost uint64
	// reported counts the drops that nodes reported. Rows should count them too.
	reported uint64
	// suspected counts the packets, among those seen, that may well have been lost.
	suspected uint64
	// covered counts the packets whose loss would have shown.
	covered          uint64
	bytes, lostBytes float64
	// some holds delays that leave out a hop, and so are only lower bounds.
	whole, some delays
	delayKinds  uint8 // a bit for each model.DelayKind
	samplings   uint8 // a bit for each model.Sampling
	showsLoss   bool
}

type victimKey struct {
	flow model.Flow
	path uint64
	// slowest keeps apart the rows that different hops held up, which may be two faults.
	slowest int
}

type window struct {
	model.Span
	counts
	victims []Victim
	index   map[victimKey]int
	// states holds the last verdict on each target, and is nil before the first.
	states  []model.State
	changed bool
}

func newObjective(spec model.Objective) *objective {
	return &objective{Objective: spec, targets: targetsOf(&spec), total: newCounts(len(spec.Latency))}
}

func newCounts(latencyTargets int) counts {
	n := latencyTargets
	room := make([]uint64, 4*n)
	return counts{whole: delays{late: room[:n], timed: room[n : 2*n]}, some: delays{late: room[2*n : 3*n], timed: room[3*n:]}}
}

// add counts a row. Its packets go to the window that holds its middle, and
// its bytes are shared between all that it overlaps.
func (o *objective) add(row *model.FlowRow) {
	if o.seen != (model.Span{}) {
		o.longestGap = max(o.longestGap, row.Start.Sub(o.seen.End))
	}
	o.seen = o.seen.Union(row.Span)
	w := o.window(row.Middle())
	if late := w.addPackets(row, o.Latency); late || row.Lost > 0 {
		o.addVictim(w, row)
	}
	if row.Start >= w.Start && row.End <= w.End || row.Duration() > maxSpread*o.Window {
		w.addBytes(row, 1)
		return
	}
	for t := row.Start; t < row.End; t = w.End {
		w = o.window(t)
		w.addBytes(row, float64(w.Overlap(row.Span))/float64(row.Duration()))
	}
}

func (o *objective) window(t model.Time) *window {
	w := o.lastUsed
	if w == nil || t < w.Start || t >= w.End {
		start := t.Floor(o.Window)
		i, found := slices.BinarySearchFunc(o.windows, start, func(w *window, t model.Time) int { return int(min(max(w.Start-t, -1), 1)) })
		if !found {
			w = &window{Span: model.Span{Start: start, End: start.Add(o.Window)}, counts: newCounts(len(o.Latency))}
			o.windows = slices.Insert(o.windows, i, w)
		}
		w = o.windows[i]
		o.lastUsed = w
	}
	w.changed = true
	return w
}

func (c *counts) addPackets(row *model.FlowRow, targets []model.LatencyTarget) (anyLate bool) {
	c.packets += row.Packets
	c.lost += row.Lost
	if row.ShowsLoss {
		c.covered += row.Packets
	}
	d := &c.whole
	if row.DelayKind == model.InSomeNodes {
		d = &c.some
	}
	c.delayKinds |= 1 << row.DelayKind
	d.Merge(&row.Delay)
	for i := range targets {
		late, timed := row.Late(targets[i].Limit)
		d.late[i] += late
		d.timed[i] += timed
		anyLate = anyLate || late > 0
	}
	return anyLate
}

func (c *counts) addBytes(row *model.FlowRow, share float64) {
	c.bytes += share * float64(row.Bytes)
	c.lostBytes += share * float64(row.LostBytes)
	c.samplings |= 1 << row.Sampling
	c.showsLoss = c.showsLoss || row.ShowsLoss
}

func (c *counts) merge(o *counts) {
	c.packets, c.lost, c.covered = c.packets+o.packets, c.lost+o.lost, c.covered+o.covered
	c.reported, c.suspected = c.reported+o.reported, c.suspected+o.suspected
	c.bytes, c.lostBytes = c.bytes+o.bytes, c.lostBytes+o.lostBytes
	c.delayKinds, c.samplings = c.delayKinds|o.delayKinds, c.samplings|o.samplings
	c.showsLoss = c.showsLoss || o.showsLoss
	c.whole.merge(&o.whole)
	c.some.merge(&o.some)
}

func (d *delays) merge(o *delays) {
	d.Merge(&o.Histogram)
	for i := range d.late {
		d.late[i] += o.late[i]
		d.timed[i] += o.timed[i]
	}
}

// untimed returns the share of the packets that arrived whose delay was not measured.
func (c *counts) untimed() float64 {
	if len(c.whole.timed) == 0 || c.packets == 0 {
		return 0
	}
	return max(0, 1-float64(slices.Max(c.whole.timed)+slices.Max(c.some.timed))/float64(c.packets))
}

func (c *counts) sampled(s model.Sampling) bool { return c.samplings&(1<<s) != 0 }

func (o *objective) addVictim(w *window, row *model.FlowRow) {
	key := victimKey{flow: row.Flow, path: row.Path.ID}
	for h := range row.Hops {
		if row.Hops[h].DelayMax > row.Hops[key.slowest].DelayMax {
			key.slowest = h
		}
	}
	i, ok := w.index[key]
	if !ok {
		if o.victims >= maxVictims && len(w.victims) >= 64 {
			return
		}
		if w.index == nil {
			w.index = map[victimKey]int{}
		}
		i, w.index[key] = len(w.victims), len(w.victims)
		w.victims = append(w.victims, Victim{
			Flow: row.Flow, Path: row.Path, Hops: make([]model.HopStats, len(row.Path.Steps)),
			lateByLimit: make([]uint64, len(o.Latency)),
		})
		o.victims++
	}
	v := &w.victims[i]
	v.Span, v.DelayKind, v.Sampling = v.Union(row.Span), row.DelayKind, row.Sampling
	v.Lost += row.Lost
	v.Delay.Merge(&model.HopStats{DelaySum: row.Delay.Sum, DelayMax: row.Delay.Max, Delays: uint32(row.Delay.Count)})
	for t := range o.Latency {
		late, _ := row.Late(o.Latency[t].Limit)
		v.lateByLimit[t] += late
	}
	for h := range row.Hops {
		v.Hops[h].Merge(&row.Hops[h])
	}
}

// takeVictims hands over a window's victims, so that none is given twice.
func (o *objective) takeVictims(w *window) []Victim {
	victims := w.victims
	o.victims -= len(victims)
	w.victims, w.index = nil, nil
	return victims
}

// retire moves windows that ended before a time into the totals.
func (o *objective) retire(before model.Time) {
	n := 0
	for ; n < len(o.windows) && o.windows[n].End < before; n++ {
		o.takeVictims(o.windows[n])
		o.total.merge(&o.windows[n].counts)
	}
	if n > 0 {
		o.windows, o.lastUsed = slices.Delete(o.windows, 0, n), nil
	}
}
