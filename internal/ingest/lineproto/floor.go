package lineproto

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/clocks"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// maxDrift is more than two working oscillators differ. A floor that
	// slopes more is the delay's own doing.
	maxDrift = 200e-6
	// Drift is looked for only in so long a run, of so many packets.
	driftSpan    = 10 * time.Second
	driftSamples = 100
)

// sample is one packet's difference of two clocks, which is rewritten in place.
type sample struct {
	time  model.Time
	value *time.Duration
}

// aboveFloor turns differences of two unrelated clocks, in order of time, into
// delays above the least. A jump that no delay explains is a clock being set.
func aboveFloor(samples []sample) {
	var before time.Duration
	start := 0
	for i, s := range samples {
		change := clocks.Unwrap(*s.value - before)
		switch before = *s.value; {
		case i == 0:
		case change.Abs() < clocks.LongestDelay:
			*s.value = *samples[i-1].value + change
		default:
			subtractFloor(samples[start:i])
			start = i
		}
	}
	if len(samples) > 0 {
		subtractFloor(samples[start:])
	}
}

func subtractFloor(run []sample) {
	first := *run[0].value
	for _, s := range run {
		*s.value -= first // small numbers keep their digits as floats
	}
	slope, least := drift(run), time.Duration(0)
	for _, s := range run {
		*s.value -= time.Duration(slope * float64(s.time-run[0].time))
		least = min(least, *s.value)
	}
	for _, s := range run {
		*s.value -= least
	}
}

// drift returns the slope of the line that lies closest under all the samples,
// which is the edge of their lower hull at the middle.
func drift(run []sample) float64 {
	if len(run) < driftSamples || run[len(run)-1].time.Sub(run[0].time) < driftSpan {
		return 0
	}
	slope := func(a, b sample) float64 { return float64(*b.value-*a.value) / float64(max(b.time-a.time, 1)) }
	var hull []sample
	for _, s := range run {
		for n := len(hull); n >= 2 && slope(hull[n-2], hull[n-1]) >= slope(hull[n-1], s); n-- {
			hull = hull[:n-1]
		}
		hull = append(hull, s)
	}
	middle := run[len(run)/2].time
	i := max(slices.IndexFunc(hull, func(s sample) bool { return s.time >= middle }), 1)
	if found := slope(hull[i-1], hull[i]); found > -maxDrift && found < maxDrift {
		return found
	}
	return 0
}
