package pipeline

import (
	"slices"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/prefetch"
)

const (
	// nearRun is few enough sightings to stay in the cache, and enough for their
	// flows to be sent for in time.
	nearRun = 32
	// farRun is enough to make a hand-over to another core cheap, and farRuns of
	// them let decoding go on while a slot's rows are closed.
	farRun  = 1024
	farRuns = 32
	// lead is how many sightings ahead the memory of a far run is sent for.
	lead = 8
)

// run is a stretch of the decoder's output, in order.
type run struct {
	sightings []model.Sighting
	hops      []model.Hop
	headers   []byte
	calls     []call
}

func newRun(size int) *run {
	const usualHops = 4
	return &run{sightings: make([]model.Sighting, 0, size), hops: make([]model.Hop, 0, usualHops*size)}
}

// call is anything but a sighting, and comes before the one at its index.
type call struct {
	index int
	do    func()
}

// relay carries the decoder's output to the later stages in runs. They see the
// same calls in the same order, whether on this goroutine or, after split, on
// another.
type relay struct {
	stages      *stages
	run         *run
	full, empty chan *run
}

func newRelay(s *stages) *relay { return &relay{stages: s, run: newRun(nearRun)} }

// split moves the later stages to a goroutine of their own, until join.
func (r *relay) split() {
	r.pass()
	full, empty, s := make(chan *run, farRuns), make(chan *run, farRuns), r.stages
	for range farRuns - 1 {
		empty <- newRun(farRun)
	}
	go func() {
		defer close(empty)
		for next := range full {
			next.play(s)
			empty <- next
		}
	}()
	r.full, r.empty, r.run = full, empty, newRun(farRun)
}

// join returns once the later stages have caught up.
func (r *relay) join() {
	if r.pass(); r.full != nil {
		close(r.full)
		for range r.empty {
			continue
		}
		r.full, r.empty, r.run = nil, nil, newRun(nearRun)
	}
}

func (r *relay) pass() {
	if r.full == nil {
		r.run.play(r.stages)
		return
	}
	r.full <- r.run
	r.run = <-r.empty
}

// then has the later stages do something once they have had all before it.
func (r *relay) then(do func()) {
	if r.full == nil {
		r.pass()
		do()
		return
	}
	if r.run.calls = append(r.run.calls, call{len(r.run.sightings), do}); len(r.run.calls) == farRun {
		r.pass()
	}
}

// at is then for a tick, and allocates only if the call has to wait.
func (r *relay) at(now model.Time, do func(*stages, model.Time)) {
	if s := r.stages; r.full == nil {
		r.pass()
		do(s, now)
	} else {
		r.then(func() { do(s, now) })
	}
}

func (r *relay) Sighting(seen *model.Sighting) {
	u := r.run
	n := len(u.sightings)
	if r.full != nil {
		prefetch.Span(u.sightings, n+lead, 1)
		prefetch.Span(u.hops, len(u.hops)+lead*len(seen.Hops), len(seen.Hops))
	}
	u.sightings = u.sightings[:n+1] // append would copy it twice
	kept := &u.sightings[n]
	*kept = *seen
	start, hops := len(u.hops), seen.Hops
	u.hops = slices.Grow(u.hops, len(hops))[:start+len(hops)]
	copies := u.hops[start:len(u.hops):len(u.hops)]
	for i := range copies { // too few for copy to pay
		copies[i] = hops[i]
	}
	kept.Hops = copies
	if seen.Header != nil {
		at := len(u.headers)
		u.headers = append(u.headers, seen.Header...)
		kept.Header = u.headers[at:len(u.headers):len(u.headers)]
	}
	if len(u.sightings) == cap(u.sightings) {
		r.pass()
	}
}

func (r *relay) FlowRow(row *model.FlowRow) {
	forward(r, (*stages).FlowRow, row, (*model.FlowRow).Clone)
}
func (r *relay) PortRow(row *model.PortRow) { forward(r, (*stages).PortRow, row, shallow) }
func (r *relay) Event(e *model.Event)       { forward(r, (*stages).Event, e, shallow) }
func (r *relay) Coverage(c *model.Coverage) { forward(r, (*stages).Coverage, c, shallow) }

// SharedCoverage and Interrupted make the relay a [decode.SharedOutput].
func (r *relay) SharedCoverage(own, whole *model.Coverage) {
	ours, all, s := *own, *whole, r.stages
	r.then(func() { s.joiner.Coverage(&all); s.Rollup.Coverage(&ours) })
}

func (r *relay) Interrupted(at model.Time) {
	s := r.stages
	r.then(func() { s.joiner.Interrupted(at) })
}

var _ decode.SharedOutput = (*relay)(nil)

func shallow[T any](v *T) T { return *v }

// forward passes a record on, and copies it only if it has to wait.
func forward[T any](r *relay, take func(*stages, *T), record *T, clone func(*T) T) {
	if r.full == nil {
		r.pass()
		take(r.stages, record)
		return
	}
	kept, s := clone(record), r.stages
	r.then(func() { take(s, &kept) })
}

func (u *run) play(s *stages) {
	from := 0
	for _, c := range u.calls {
		s.sightings(u.sightings[from:c.index])
		from = c.index
		c.do()
	}
	s.sightings(u.sightings[from:])
	clear(u.calls)
	u.sightings, u.hops, u.headers, u.calls = u.sightings[:0], u.hops[:0], u.headers[:0], u.calls[:0]
}

func (s *stages) sightings(all []model.Sighting) {
	for len(all) > 0 {
		some := all[:min(len(all), nearRun)]
		all = all[len(some):]
		s.joiner.Expect(some)
		s.Expect(some)
		for i := range some {
			if i < len(all) { // a far run, which another core wrote
				hops := some[(i+lead)%nearRun].Hops
				prefetch.Span(hops, 0, len(hops))
				prefetch.Of(&all[i])
			}
			s.Sighting(&some[i])
		}
	}
}
