package trace

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/prefetch"
)

// Expect brings what some sightings will touch into the cache, and changes
// nothing. The waits for memory then overlap.
func (j *Joiner) Expect(sightings []model.Sighting) {
	t := &j.table
	var space [64]uint32
	wanted := space[:0]
	for i := range sightings[:min(len(sightings), len(space))] {
		if s := &sightings[i]; s.Kind == model.WholePath {
			j.sinks.expect(&s.Flow)
		} else if t.packets > 0 {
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
