package model

import "time"

// Time is nanoseconds since the Unix epoch. Input with no wall clock counts
// from zero. It is an integer because rows hold millions of them.
type Time int64

// wallClockFrom is 1 January 1990: earlier times are offsets, not dates.
const wallClockFrom = Time(631152000 * time.Second)

// TimeOf converts a wall-clock time.
func TimeOf(t time.Time) Time { return Time(t.UnixNano()) }

// UTC converts to a wall-clock time.
func (t Time) UTC() time.Time { return time.Unix(0, int64(t)).UTC() }

// Add returns the time d later.
func (t Time) Add(d time.Duration) Time { return t + Time(d) }

// Sub returns the time from u to t.
func (t Time) Sub(u Time) time.Duration { return time.Duration(t - u) }

// Floor returns the start of the slot of width d that holds t.
func (t Time) Floor(d time.Duration) Time {
	rest := t % Time(d)
	if rest < 0 {
		rest += Time(d)
	}
	return t - rest
}

// IsOffset reports whether t came from input that has no wall clock.
func (t Time) IsOffset() bool { return t < wallClockFrom }

// MarshalText writes RFC 3339 in UTC.
func (t Time) MarshalText() ([]byte, error) { return t.UTC().MarshalText() }

// UnmarshalText reads RFC 3339.
func (t *Time) UnmarshalText(text []byte) error {
	var wall time.Time
	if err := wall.UnmarshalText(text); err != nil {
		return err
	}
	*t = TimeOf(wall)
	return nil
}

// Span is the half-open interval from Start to End.
type Span struct {
	Start Time `json:"start"`
	End   Time `json:"end"`
}

// Duration returns the span's length.
func (s Span) Duration() time.Duration { return s.End.Sub(s.Start) }

// Middle returns the time half way through the span.
func (s Span) Middle() Time { return s.Start + (s.End-s.Start)/2 }

// Overlap returns how long the two spans have in common.
func (s Span) Overlap(o Span) time.Duration {
	return max(0, min(s.End, o.End).Sub(max(s.Start, o.Start)))
}

// Near reports whether the gap between the spans is at most d.
func (s Span) Near(o Span, d time.Duration) bool {
	return s.Start.Sub(o.End) <= d && o.Start.Sub(s.End) <= d
}

// Union returns the shortest span that covers both. The zero span covers nothing.
func (s Span) Union(o Span) Span {
	switch {
	case s == Span{}:
		return o
	case o == Span{}:
		return s
	}
	return Span{min(s.Start, o.Start), max(s.End, o.End)}
}
