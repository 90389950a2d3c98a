package store

import (
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

// Always is the span that covers all of history.
var Always = model.Span{Start: math.MinInt64, End: math.MaxInt64}

// Scan selects records. Its methods define exactly which: a store prunes as it
// can, and then asks them about each record that is left.
type Scan struct {
	// Span selects the records that overlap it, whole.
	Span model.Span
	// Filter may be nil.
	Filter *filter.Expr
	// Place, if its node is known, selects the traffic that left by it. Its
	// port must be [model.NoPort] to mean the whole node.
	Place model.Place
	Hints
	// Warn, which may be nil, is told in a sentence of each part of history
	// that the scan needed and could not read. The scan goes on without it.
	// Like visit, it is never called from two goroutines at once.
	Warn func(string)
}

// Overlaps reports whether a record with this span is in the scan's range. A
// span of no length is an instant.
func (s *Scan) Overlaps(span model.Span) bool {
	return span.Start < s.Span.End && (span.End > s.Span.Start || span.Start >= s.Span.Start)
}

// Crosses reports whether a path leaves by the scan's place, if it has one.
func (s *Scan) Crosses(path *model.Path) bool {
	return !s.Place.Node.Known() || path.Index(s.Place) >= 0
}

// HasFlow reports whether the scan selects r.
func (s *Scan) HasFlow(r *model.FlowRow) bool {
	return s.Overlaps(r.Span) && s.Filter.Match(&r.Flow, r.Path.Steps) && s.Crosses(r.Path)
}

// HasPort reports whether the scan selects r.
func (s *Scan) HasPort(r *model.PortRow) bool { return s.Overlaps(r.Span) && s.isAt(r.Place) }

func (s *Scan) isAt(place model.Place) bool { return !s.Place.Node.Known() || s.Place.Meets(place) }

// HasEvent reports whether the scan selects e. To a filter, an event's nodes
// are those of its paths and of its place.
func (s *Scan) HasEvent(e *model.Event) bool {
	if !s.Overlaps(e.Span) || !s.isAt(e.At) {
		return false
	}
	steps := make([]model.Step, 0, 16)
	if s.Filter.Uses(filter.Node) {
		for _, path := range []*model.Path{e.Before, e.Path} {
			if path != nil {
				steps = append(steps, path.Steps...)
			}
		}
		for _, node := range []model.Node{e.At.Node, e.At.Next} {
			if node.Known() && !slices.ContainsFunc(steps, func(s model.Step) bool { return s.Node == node }) {
				steps = append(steps, model.Step{Node: node})
			}
		}
	}
	return s.Filter.Match(&e.Flow, steps)
}

// HasJourney reports whether the scan selects j.
func (s *Scan) HasJourney(j *model.Journey) bool {
	if !s.Overlaps(model.Span{Start: j.Time, End: j.Time}) {
		return false
	}
	steps := make([]model.Step, 0, 16)
	for i := range j.Hops {
		steps = append(steps, j.Hops[i].Step)
	}
	return s.Filter.Match(&j.Flow, steps) && s.Crosses(&model.Path{Steps: steps})
}

// Unreadable passes a sentence to Warn, if it is set.
func (s *Scan) Unreadable(text string) {
	if s.Warn != nil {
		s.Warn(text)
	}
}
