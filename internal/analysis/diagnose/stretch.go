package diagnose

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	maxStretches = 64
	// coreShare is how near the peak a stretch's delay must come to be part
	// of the trouble, rather than a flicker before or after it.
	coreShare = 0.2
)

// stretch is a span in which a port's queue stood, with its worst delay if known.
type stretch struct {
	model.Span
	stood time.Duration
	peak  time.Duration
}

// stretches are an episode's standing queue over time.
type stretches []stretch

func (s *stretches) add(span model.Span, peak time.Duration) {
	list := *s
	stood := span.Duration()
	for i := len(list) - 1; i >= 0; i-- {
		if list[i].Span == span {
			list[i].peak = max(list[i].peak, peak)
			return
		}
		stood -= list[i].Overlap(span)
	}
	if len(list) == maxStretches {
		for i := range maxStretches / 2 {
			a, b := list[2*i], list[2*i+1]
			list[i] = stretch{a.Union(b.Span), a.stood + b.stood, max(a.peak, b.peak)}
		}
		list = list[:maxStretches/2]
	}
	*s = append(list, stretch{span, max(stood, 0), peak})
}

// core returns the span of the stretches near the peak, with those that lead
// straight into them, and how long the queue stood in it.
func (s stretches) core(peak time.Duration) (span model.Span, stood time.Duration) {
	var known time.Duration
	for _, one := range s {
		known = max(known, one.peak)
	}
	if known == 0 {
		peak = 0 // the nodes only marked the queue
	}
	for _, one := range s {
		if float64(one.peak) >= coreShare*float64(peak) {
			span = span.Union(one.Span)
		}
	}
	for i := len(s) - 1; i >= 0; i-- {
		if one := s[i]; one.Start < span.Start && one.End >= span.Start && one.peak > 0 {
			span.Start = one.Start
		}
	}
	for _, one := range s {
		if span.Overlap(one.Span) > 0 {
			stood += one.stood
		}
	}
	return span, stood
}
