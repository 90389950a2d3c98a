package lab

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

// ShortRun is the most that a shortened scenario lasts.
const ShortRun = 16 * time.Second

const (
	// briefStretch is not shortened if there is another way, as a burst's size is its rate by its length.
	briefStretch = time.Second
	// steadyStretch is long enough to learn usual rates, and lastStretch to see an incident end.
	steadyStretch = 4 * time.Second
	lastStretch   = 2 * time.Second
)

// Shorten returns a scenario that lasts at most [ShortRun], with the same rates
// and the same events in the same order. The time between events shrinks.
func Shorten(s *scenario.Scenario) *scenario.Scenario {
	if s.Duration <= ShortRun {
		return s
	}
	short := clone(s)
	times := timesOf(short)
	marks := []time.Duration{0}
	for _, t := range times {
		marks = append(marks, min(*t, s.Duration))
	}
	slices.Sort(marks)
	marks = slices.Compact(marks)

	scale := float64(ShortRun) / float64(s.Duration)
	moved := make([]time.Duration, len(marks))
	for i := 1; i < len(marks); i++ {
		length := marks[i] - marks[i-1]
		scaled := time.Duration(float64(length) * scale)
		switch {
		case ramps(s, marks[i-1]):
			length = scaled
		case i == len(marks)-1 && i > 1 && !troubled(s, marks[i-1]):
			length = min(length, lastStretch)
		default:
			length = min(length, max(scaled, briefStretch), steadyStretch)
		}
		moved[i] = moved[i-1] + length
	}
	squeeze := min(1, float64(ShortRun)/float64(moved[len(moved)-1]))
	for _, t := range times {
		if i, found := slices.BinarySearch(marks, *t); found {
			*t = min(time.Duration(float64(moved[i])*squeeze), ShortRun)
		} else if *t != scenario.Forever {
			*t = time.Duration(float64(moved[len(moved)-1])*squeeze + float64(*t-s.Duration)*scale)
		}
	}
	return short
}

// clone copies all that has a time in it, and shares the topology.
func clone(s *scenario.Scenario) *scenario.Scenario {
	c := *s
	c.Flows, c.Faults = nil, nil
	for _, f := range s.Flows {
		flow := *f
		flow.Bursts = slices.Clone(f.Bursts)
		c.Flows = append(c.Flows, &flow)
	}
	for _, f := range s.Faults {
		c.Faults = append(c.Faults, new(*f))
	}
	return &c
}

func timesOf(s *scenario.Scenario) []*time.Duration {
	times := []*time.Duration{&s.Duration, &s.Telemetry.Start}
	for _, f := range s.Flows {
		times = append(times, &f.Start, &f.End)
		for i := range f.Bursts {
			times = append(times, &f.Bursts[i].Start, &f.Bursts[i].End)
		}
	}
	for _, f := range s.Faults {
		times = append(times, &f.Start, &f.End)
	}
	return times
}

func anyBurst(flows []*scenario.Flow, is func(scenario.Burst) bool) bool {
	return slices.ContainsFunc(flows, func(f *scenario.Flow) bool { return slices.ContainsFunc(f.Bursts, is) })
}

// ramps reports whether a rate is changing at t. Ramps shrink evenly, to keep their shapes.
func ramps(s *scenario.Scenario, t time.Duration) bool {
	return anyBurst(s.Flows, func(b scenario.Burst) bool { return b.Cosine && b.Holds(t) })
}

func troubled(s *scenario.Scenario, t time.Duration) bool {
	return anyBurst(s.Flows, func(b scenario.Burst) bool { return b.Holds(t) }) ||
		slices.ContainsFunc(s.Faults, func(f *scenario.Fault) bool { return f.Holds(t) })
}
