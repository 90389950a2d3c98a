package trace

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/prefetch"
)

// Expect brings the packets of some sightings into the cache, and changes
// nothing. The waits for memory then overlap.
func (j *Joiner) Expect(sightings []model.Sighting) {
	t := &j.table
	if t.packets == 0 {
		return
	}
	var space [32]uint32
	wanted := space[:0]
	for i := range sightings[:min(len(sightings), len(space))] {
		if s := &sightings[i]; s.Kind != model.WholePath {
			at := uint32(t.hash(&s.Flow, s.Packet) % buckets)
			prefetch.Of(&t.buckets[at])
			wanted = append(wanted, at)
		}
	}
	for _, at := range wanted {
		if p := t.buckets[at]; p != nil {
			prefetch.Of(p)
		}
	}
}
