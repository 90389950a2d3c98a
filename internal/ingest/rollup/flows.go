package rollup

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

// maxSeries bounds the paths that one flow keeps rows open for.
const maxSeries = 32

// flow is what is kept of a live flow. With many flows each is a cache miss, so
// all that a packet touches lies together, the usual few hops and one limit too.
type flow struct {
	key    model.Flow
	seen   model.Time
	change pathWatch
	kept   keptCount
	// Nearly every flow has one path.
	first     series
	tallyRoom [1]model.Tally
	hopRoom   [4]model.HopStats
	limits    *[]time.Duration // ascending
}

// is compares keys without the call that == would make.
func (f *flow) is(key *model.Flow) bool {
	k := &f.key
	return k.Src == key.Src && k.Dst == key.Dst && k.SrcPort == key.SrcPort && k.DstPort == key.DstPort && k.Proto == key.Proto && k.Kind == key.Kind
}

// series is a flow's open row on one path.
type series struct {
	pathID uint64
	via    *route
	next   *series
	open   bool
	row    model.FlowRow
	near   nearBins
}

// flow finds or adds a flow. When the table is full, new connections fold into
// their service and, when the room kept for those is gone too, into no flow.
func (r *Rollup) flow(key *model.Flow, now model.Time) *flow {
	f := r.forecast.take()
	if f == nil || !f.is(key) {
		if f = r.flows.find(key); f == nil {
			f = r.addFlow(*key)
		}
	}
	f.seen = max(f.seen, now)
	return f
}

func (r *Rollup) addFlow(key model.Flow) *flow {
	if most := r.options.MaxFlows; r.flows.count >= most-most/8-1 || room.Tight() {
		r.stats.FoldedFlows++
		if key = key.Service(); room.Full(r.flows.count, most-1) && r.flows.find(&key) == nil {
			key = model.Flow{}
		}
		if f := r.flows.find(&key); f != nil {
			return f
		}
	}
	f := &flow{key: key}
	f.first.row.Tallies, f.first.row.Hops = f.tallyRoom[:0], f.hopRoom[:0]
	r.setLimits(f)
	r.flows.add(f)
	return f
}

func (r *Rollup) setLimits(f *flow) {
	limits := r.limits[:0]
	for i := range r.options.Objectives {
		if o := &r.options.Objectives[i]; len(o.Latency) > 0 && o.Match.Matches(&f.key) {
			for _, target := range o.Latency {
				limits = append(limits, target.Limit)
			}
		}
	}
	slices.Sort(limits)
	r.limits = slices.Compact(limits)
	// Most flows have the limits of the one before, and share its copy.
	if r.lastLimits == nil || !slices.Equal(*r.lastLimits, r.limits) {
		r.lastLimits = new(slices.Clone(r.limits))
	}
	f.limits = r.lastLimits
}

// seriesOf returns the flow's series for a journey's path.
func (r *Rollup) seriesOf(f *flow, j *model.Journey, partial bool) *series {
	id, hops := model.PathSeed(partial), j.Hops
	for i := range hops {
		hop := &hops[i]
		id = model.PathStep(id, hop.Node, hop.In, hop.Out)
	}
	var spare, last *series
	count := 0
	for s := &f.first; s != nil; s = s.next {
		if s.pathID == id && s.via != nil && !s.via.forgotten {
			return s
		}
		if !s.open && spare == nil {
			spare = s
		}
		last = s
		count++
	}
	switch {
	case spare != nil:
	case count < maxSeries && !room.Tight():
		spare = &series{}
		last.next = spare
	default:
		// The last series takes turns. Its row is closed early, so nothing is lost.
		spare = last
		r.closeRow(spare)
		spare.row.Span = model.Span{}
		spare.row.Packets, spare.row.Lost = 0, 0
	}
	spare.pathID, spare.via = id, r.routeOfJourney(id, j, partial)
	return spare
}

func (r *Rollup) forgetIdle() {
	oldest := r.now.Add(-idleAfter)
	r.forecast.forget()
	r.flows.keep(func(f *flow) bool { return f.seen >= oldest })
	r.paths.forget(oldest)
}
