// Package clocks decides whether two nodes' timestamps may be subtracted.
//
// Nothing in a report says that clocks are in step. What the data can show is
// that a packet arrives after it left, and no later than a link could explain.
package clocks

import (
	"maps"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// LongestDelay is more than any packet takes.
	LongestDelay = 10 * time.Second
	// wallTime is the year 2000. A clock past it was set, and one before it counts from a boot.
	wallTime = 946684800 * time.Second
	// slack is how far clocks that are in step may still be apart.
	slack = 100 * time.Microsecond
	// memory is how long evidence about a pair of clocks counts.
	memory   = time.Minute
	maxPairs = 1 << 16
)

// periods are the wraps of 32 bits of nanoseconds, 32 of microseconds and 48 of nanoseconds.
var periods = [...]time.Duration{1 << 32, 1000 << 32, 1 << 48}

// LongestLink returns the most that the quickest packets can spend between two
// nodes whose clocks read so. Counters that began at boot get less benefit of
// the doubt, as nodes often boot together.
func LongestLink(a, b time.Duration) time.Duration {
	if min(a, b) > wallTime {
		return 400 * time.Millisecond
	}
	return 100 * time.Millisecond
}

// Between returns the time from one reading to another near it, across a wrap.
func Between(from, to time.Duration) time.Duration {
	d := to - from
	for _, period := range periods {
		if max(from, to) < period {
			return nearest(d, period)
		}
	}
	return d
}

func nearest(d, period time.Duration) time.Duration {
	switch {
	case d > period/2:
		return d - period
	case d < -period/2:
		return d + period
	}
	return d
}

// Unwrap takes a wrap out of the change in a difference of two clocks.
func Unwrap(change time.Duration) time.Duration {
	for _, period := range periods {
		if rest := nearest(change, period); rest.Abs() < 200*time.Millisecond {
			return rest
		}
	}
	return change
}

// Elapsed returns the time between two readings of one clock that came about
// so far apart, or false if the clock was reset in between.
func Elapsed(from, to, about time.Duration) (time.Duration, bool) {
	d := to - from
	for _, period := range periods {
		if max(from, to) >= period {
			continue
		}
		if behind := about - d; behind > period/2 {
			d += behind.Round(period)
		} else if about < time.Second && d > period-200*time.Millisecond {
			d -= period // reordered across the wrap
		}
		break
	}
	return d, d > -LongestDelay && d < about+time.Hour
}

// Judge remembers what packets have shown of each pair of nodes. The zero
// Judge is ready, and is for one goroutine.
type Judge struct {
	pairs map[[2]model.Node]*evidence
	swept model.Time
}

type evidence struct {
	// Each counts until its time. plausible is by direction.
	plausible  [2]model.Time
	impossible model.Time
}

// Transit returns the time from a packet's entering one hop to its entering a
// later one, if their clocks are comparable. held is what it is known to have
// spent inside nodes meanwhile.
//
// It goes by a pair's quickest packets, so a long wait on the way is a delay
// like any other. One packet that arrives before it left, in either direction,
// outweighs them.
func (j *Judge) Transit(from, to *model.Hop, held time.Duration, now model.Time) (time.Duration, bool) {
	key, direction := [2]model.Node{from.Node, to.Node}, 0
	if from.Node.Compare(to.Node) > 0 {
		key, direction = [2]model.Node{to.Node, from.Node}, 1
	}
	e := j.evidence(key, now)
	transit := Between(from.Clock, to.Clock)
	switch {
	case e == nil:
		return 0, false
	case transit < 0 || transit < held-slack:
		e.impossible = now.Add(memory)
	case transit-held <= LongestLink(from.Clock, to.Clock):
		e.plausible[direction] = now.Add(memory)
	}
	return transit, now >= e.impossible && now < e.plausible[direction] && transit < LongestDelay
}

func (j *Judge) evidence(key [2]model.Node, now model.Time) *evidence {
	if e := j.pairs[key]; e != nil {
		return e
	}
	if len(j.pairs) >= maxPairs && now.Sub(j.swept) > memory {
		j.swept = now
		maps.DeleteFunc(j.pairs, func(_ [2]model.Node, e *evidence) bool {
			return max(e.plausible[0], e.plausible[1], e.impossible) < now
		})
	}
	if len(j.pairs) >= maxPairs {
		return nil
	}
	if j.pairs == nil {
		j.pairs = map[[2]model.Node]*evidence{}
	}
	j.pairs[key] = &evidence{}
	return j.pairs[key]
}
