package rollup

import (
	"unsafe"

	"github.com/hopsight/hopsight/internal/model"
)

// cachedFlows is about how many flows stay in a core's own cache.
const cachedFlows = 512

// Expect brings the flows of some sightings into the cache, and changes
// nothing. Loads that do not depend on each other overlap, where those of one
// journey after another would each wait for memory.
func (r *Rollup) Expect(sightings []model.Sighting) {
	const cacheLine = 64
	t := &r.flows
	if t.count < cachedFlows {
		return
	}
	var space [32]*flowSlot
	slots, mask := space[:0], uint64(len(t.slots)-1)
	for i := range sightings[:min(len(sightings), len(space))] {
		if s := &sightings[i]; s.Kind == model.WholePath {
			slots = append(slots, &t.slots[s.Flow.Hash(t.seed)&mask])
		}
	}
	var sum byte
	for _, slot := range slots {
		if slot.flow != nil {
			bytes := (*[unsafe.Sizeof(flow{})]byte)(unsafe.Pointer(slot.flow))
			for at := 0; at < len(bytes); at += cacheLine {
				sum += bytes[at]
			}
		}
	}
	r.touched = sum
}
