package memory

import (
	"slices"
	"unsafe"

	"github.com/hopsight/hopsight/internal/model"
)

// kind is what a table must know about its records.
type kind[T any] struct {
	name  string
	when  func(*T) model.Span
	size  func(*T) int
	clone func(*T) *T
	// Records with equal identities can be merged. Both are nil if none can.
	identity func(*T) any
	merge    func(into, from *T)
}

// sizeOf counts a record and the table's pointer to it.
func sizeOf[T any](record *T) int { return int(unsafe.Sizeof(*record) + unsafe.Sizeof(record)) }

func sliceSize[T any](s []T) int { return cap(s) * int(unsafe.Sizeof(s[0])) }

func shallow[T any](record *T) *T { return new(*record) }

func pathID(p *model.Path) uint64 {
	if p == nil {
		return 0
	}
	return p.ID
}

var flowKind = kind[model.FlowRow]{
	name: "flow rows",
	when: func(r *model.FlowRow) model.Span { return r.Span },
	size: func(r *model.FlowRow) int {
		return sizeOf(r) + sliceSize(r.Delay.Bins) + sliceSize(r.Tallies) + sliceSize(r.Hops)
	},
	clone: func(r *model.FlowRow) *model.FlowRow { return new(r.Clone()) },
	identity: func(r *model.FlowRow) any {
		limits := uint64(len(r.Tallies))
		for _, t := range r.Tallies {
			limits = model.Mix(limits, uint64(t.Limit))
		}
		return struct {
			flow             model.Flow
			path, limits     uint64
			tallies          int
			delay            model.DelayKind
			sampling         model.Sampling
			timed, showsLoss bool
		}{r.Flow, r.Path.ID, limits, len(r.Tallies), r.DelayKind, r.Sampling, r.Delay.Count > 0, r.ShowsLoss}
	},
	merge: func(into, from *model.FlowRow) {
		into.Span = into.Union(from.Span)
		into.Packets += from.Packets
		into.Bytes += from.Bytes
		into.Lost += from.Lost
		into.LostBytes += from.LostBytes
		into.Delay.Merge(&from.Delay)
		for i := range from.Tallies {
			into.Tallies[i].Late += from.Tallies[i].Late
		}
		if len(into.Hops) == 0 {
			into.Hops = slices.Clone(from.Hops)
			return
		}
		for i := range min(len(into.Hops), len(from.Hops)) {
			into.Hops[i].Merge(&from.Hops[i])
		}
	},
}

var portKind = kind[model.PortRow]{
	name:     "port rows",
	when:     func(r *model.PortRow) model.Span { return r.Span },
	size:     sizeOf[model.PortRow],
	clone:    shallow[model.PortRow],
	identity: func(r *model.PortRow) any { return model.PortRow{Place: r.Place, Own: r.Own, Speed: r.Speed} },
	merge: func(into, from *model.PortRow) {
		into.Span = into.Union(from.Span)
		into.Packets += from.Packets
		into.Bytes += from.Bytes
		into.Drops += from.Drops
		into.Merge(&from.HopStats)
	},
}

var eventKind = kind[model.Event]{
	name:  "events",
	when:  func(e *model.Event) model.Span { return e.Span },
	size:  sizeOf[model.Event],
	clone: shallow[model.Event],
	identity: func(e *model.Event) any {
		return struct {
			event        model.Event
			path, before uint64
		}{model.Event{Kind: e.Kind, Flow: e.Flow, Drop: e.Drop, Of: min(e.Of, 1)}, pathID(e.Path), pathID(e.Before)}
	},
	merge: func(into, from *model.Event) {
		into.Span = into.Union(from.Span)
		into.Count += from.Count
		into.Of += from.Of
	},
}

var journeyKind = kind[model.Journey]{
	name:  "journeys",
	when:  func(j *model.Journey) model.Span { return model.Span{Start: j.Time, End: j.Time + 1} },
	size:  func(j *model.Journey) int { return sizeOf(j) + sliceSize(j.Hops) + cap(j.Header) },
	clone: func(j *model.Journey) *model.Journey { return new(j.Clone()) },
}

var coverageKind = kind[model.Coverage]{
	name:  "senders' counts",
	when:  func(c *model.Coverage) model.Span { return c.Span },
	size:  sizeOf[model.Coverage],
	clone: shallow[model.Coverage],
	// Silent slots stay apart from the others, so that silence still shows.
	identity: func(c *model.Coverage) any {
		return model.Coverage{Sender: c.Sender, Sequenced: c.Sequenced, Received: min(c.Received, 1)}
	},
	merge: func(into, from *model.Coverage) {
		into.Span = into.Union(from.Span)
		into.Received += from.Received
		into.Lost += from.Lost
		into.Rejected += from.Rejected
	},
}
