package history

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// sample is the traffic in one span, packed small since there are millions.
type sample struct {
	start  model.Time
	micros uint32
	// What was offered, and how many of the packets were lost.
	bytes, packets, lost float32
}

func (s *sample) span() model.Span {
	return model.Span{Start: s.start, End: s.start.Add(time.Duration(s.micros) * time.Microsecond)}
}

func (s *sample) setSpan(span model.Span) {
	s.start, s.micros = span.Start, uint32(min(max(span.Duration().Microseconds(), 1), math.MaxUint32))
}

// Traffic is an amount offered, and how many of its packets were lost.
type Traffic struct{ Bytes, Packets, Lost float64 }

// Timeline is traffic over time: fine for the last seconds, coarser with age.
type Timeline struct{ samples []sample }

// maxSamples bounds a timeline whose rows are narrow or overlap.
const maxSamples = 256

// grainAt returns the width to which samples of a given age are merged. The
// fine stretch outlasts the wait for a short incident to close.
func grainAt(age time.Duration) time.Duration {
	switch {
	case age < 6*time.Second:
		return 0
	case age < 16*time.Second:
		return time.Second
	case age < 48*time.Second:
		return 4 * time.Second
	}
	return 16 * time.Second
}

func (t *Timeline) add(span model.Span, amount Traffic, now model.Time) {
	next := sample{bytes: float32(amount.Bytes), packets: float32(amount.Packets), lost: float32(amount.Lost)}
	next.setSpan(span)
	if n := len(t.samples); n > 0 && t.samples[n-1].start == next.start && t.samples[n-1].micros == next.micros {
		t.samples[n-1].absorb(&next)
		return
	}
	if n := len(t.samples); n == cap(t.samples) && n >= 8 {
		t.compact(now, 0)
		for least := 100 * time.Millisecond; len(t.samples) >= maxSamples; least *= 2 {
			t.compact(now, least)
		}
		// Growing by a quarter wastes less than append's doubling.
		if room := len(t.samples) + len(t.samples)/4 + 2; room > cap(t.samples) {
			t.samples = append(make([]sample, 0, room), t.samples...)
		}
	}
	t.samples = append(t.samples, next)
}

func (s *sample) absorb(o *sample) {
	s.setSpan(s.span().Union(o.span()))
	s.bytes += o.bytes
	s.packets += o.packets
	s.lost += o.lost
}

// compact forgets what is past retention, and merges samples that share a grain.
func (t *Timeline) compact(now model.Time, leastGrain time.Duration) {
	order := func(a, b sample) int { return int(min(max(a.start-b.start, -1), 1)) }
	if !slices.IsSortedFunc(t.samples, order) {
		slices.SortStableFunc(t.samples, order)
	}
	kept := t.samples[:0]
	var grainEnd model.Time
	for i := range t.samples {
		s := t.samples[i]
		age := now.Sub(s.span().End)
		if age > Retention {
			continue
		}
		grain := max(grainAt(age), leastGrain)
		if grain > 0 && len(kept) > 0 && s.start < grainEnd {
			kept[len(kept)-1].absorb(&s)
			continue
		}
		kept, grainEnd = append(kept, s), s.start
		if grain > 0 {
			grainEnd = s.start.Floor(grain).Add(grain)
		}
	}
	t.samples = kept
}

// In returns the traffic in a span, taking each sample as even over its own.
func (t *Timeline) In(span model.Span) Traffic {
	var sum Traffic
	for i := range t.samples {
		s := &t.samples[i]
		if shared := span.Overlap(s.span()); shared > 0 {
			share := float64(shared) / float64(s.span().Duration())
			sum.Bytes += share * float64(s.bytes)
			sum.Packets += share * float64(s.packets)
			sum.Lost += share * float64(s.lost)
		}
	}
	return sum
}

// Spread adds the timeline's bytes to equal buckets that divide a span.
func (t *Timeline) Spread(span model.Span, buckets []float64) {
	width := float64(span.Duration()) / float64(len(buckets))
	for i := range t.samples {
		s := &t.samples[i]
		if span.Overlap(s.span()) <= 0 {
			continue
		}
		from, to := float64(s.start-span.Start)/width, float64(s.span().End-span.Start)/width
		for b := max(int(from), 0); b < len(buckets) && float64(b) < to; b++ {
			buckets[b] += float64(s.bytes) * (min(to, float64(b+1)) - max(from, float64(b))) / (to - from)
		}
	}
}

// Extent returns the span that the samples cover.
func (t *Timeline) Extent() model.Span {
	var all model.Span
	for i := range t.samples {
		all = all.Union(t.samples[i].span())
	}
	return all
}
