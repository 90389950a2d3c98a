package rollup

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/prefetch"
)

const (
	// cachedFlows is about how many flows stay in a core's own cache.
	cachedFlows = 512
	// lead is how many journeys are counted in the time that a flow takes to come from memory.
	lead = 4
)

// forecast is a guess at the flows of the next journeys, in order. A guess may be nil, or wrong.
type forecast struct {
	hashes []uint64
	flows  []*flow
	next   int
}

// Expect says that the journeys of these sightings come next. It changes no
// result. Each flow can then be on its way from memory while those before it
// are counted.
func (r *Rollup) Expect(sightings []model.Sighting) {
	t, c := &r.flows, &r.forecast
	if c.forget(); t.count < cachedFlows {
		return
	}
	hashes, flows := c.hashes[:0], c.flows
	for i := range sightings {
		if s := &sightings[i]; s.Kind == model.WholePath {
			hash := s.Flow.Hash(t.seed)
			prefetch.Of(t.home(hash))
			hashes = append(hashes, hash)
		}
	}
	for i, hash := range hashes {
		f := t.guess(hash)
		if flows = append(flows, f); i < lead && f != nil {
			prefetch.Of(f)
		}
	}
	c.hashes, c.flows = hashes, flows
}

// take returns the next guess, and sends for a later one.
func (c *forecast) take() *flow {
	at := c.next
	if at >= len(c.flows) {
		return nil
	}
	if c.next++; at+lead < len(c.flows) && c.flows[at+lead] != nil {
		prefetch.Of(c.flows[at+lead])
	}
	return c.flows[at]
}

// forget must be called when flows leave the table.
func (c *forecast) forget() { c.flows, c.next = c.flows[:0], 0 }
