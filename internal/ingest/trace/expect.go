package trace

import "github.com/hopsight/hopsight/internal/model"

// Expect brings the packets of some sightings into the cache, and changes
// nothing. Loads that do not depend on each other overlap.
func (j *Joiner) Expect(sightings []model.Sighting) {
	t := &j.table
	if t.packets == 0 {
		return
	}
	var space [32]uint64
	buckets := space[:0]
	for i := range sightings[:min(len(sightings), len(space))] {
		if s := &sightings[i]; s.Kind != model.WholePath {
			buckets = append(buckets, t.hash(&s.Flow, s.Packet)%maxPackets)
		}
	}
	var sum uint64
	for _, at := range buckets {
		if p := t.buckets[at]; p != nil {
			sum += p.hash + uint64(p.last)
		}
	}
	t.touched = sum
}
