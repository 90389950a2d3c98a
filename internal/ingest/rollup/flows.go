package rollup

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// maxSeries bounds the paths that one flow keeps rows open for.
const maxSeries = 32

// flow is what is kept of a live flow.
type flow struct {
	key    model.Flow
	seen   model.Time
	limits []time.Duration // ascending
	change pathWatch
	kept   keptCount
	// Nearly every flow has one path, so the first series needs no second fetch.
	first series
}

// series is a flow's open row on one path.
type series struct {
	pathID uint64
	via    *route
	next   *series
	open   bool
	row    model.FlowRow
}

// flow finds or adds a flow. When the table is full, new connections fold into
// their service and, when the room kept for those is gone too, into no flow.
func (r *Rollup) flow(key *model.Flow, now model.Time) *flow {
	f := r.find(key, r.options.MaxFlows-r.options.MaxFlows/8)
	if f == nil {
		r.stats.FoldedFlows++
		service := key.Service()
		if f = r.find(&service, r.options.MaxFlows-1); f == nil {
			f = r.find(&model.Flow{}, len(r.flows)+1)
		}
	}
	f.seen = max(f.seen, now)
	return f
}

// find returns the flow, adding it if the table holds fewer than room.
func (r *Rollup) find(key *model.Flow, room int) *flow {
	for hash := key.Hash(r.seed); ; hash++ {
		f := r.flows[hash]
		if f == nil {
			if len(r.flows) >= room {
				return nil
			}
			f = &flow{key: *key, limits: r.limitsOf(key)}
			r.flows[hash] = f
		}
		if f.key == *key {
			return f
		}
	}
}

func (r *Rollup) limitsOf(key *model.Flow) []time.Duration {
	var limits []time.Duration
	for i := range r.options.Objectives {
		if o := &r.options.Objectives[i]; len(o.Latency) > 0 && o.Match.Matches(key) {
			for _, target := range o.Latency {
				limits = append(limits, target.Limit)
			}
		}
	}
	slices.Sort(limits)
	return slices.Compact(limits)
}

// seriesOf returns the flow's series for a journey's path.
func (r *Rollup) seriesOf(f *flow, j *model.Journey, partial bool) *series {
	id := model.PathSeed(partial)
	for i := range j.Hops {
		id = model.PathStep(id, j.Hops[i].Node, j.Hops[i].In, j.Hops[i].Out)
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
	case count < maxSeries:
		spare = &series{}
		last.next = spare
	default:
		// The last series takes turns. Its row is closed early, so nothing is lost.
		spare = last
		r.out.flowRow(&spare.row, spare.via, r.slot)
		spare.row.Span = model.Span{}
		spare.row.Packets, spare.row.Lost = 0, 0
	}
	spare.pathID, spare.via = id, r.routeOfJourney(id, j, partial)
	return spare
}

func (r *Rollup) forgetIdle() {
	oldest := r.now.Add(-idleAfter)
	for hash, f := range r.flows {
		if f.seen < oldest {
			delete(r.flows, hash)
		}
	}
	r.paths.forget(oldest)
}
