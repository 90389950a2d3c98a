package local

import (
	"cmp"
	"context"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// fanIn is how many segments of one level make one of the next.
	fanIn = 8
	// A merge makes no segment larger or longer than these, so that a query can
	// pass over most of history and retention can remove it in small pieces.
	maxSegmentRows = 2 << 20
	maxSegmentSpan = 6 * time.Hour
	piecesOfLimit  = 16

	// Rows are rolled up to mediumStep when they leave Retention.KeepFine, and
	// to coarseStep at coarseAge.
	mediumStep = 10 * time.Second
	coarseStep = time.Minute
	coarseAge  = 24 * time.Hour
)

// Tidy applies retention, and does every merge and roll-up that is due. It runs
// by itself at every tick.
func (s *Store) Tidy(ctx context.Context) error {
	s.tidying.Lock()
	defer s.tidying.Unlock()
	return s.setFault("History in %s cannot be merged or trimmed: %s.", s.tidy(ctx))
}

func (s *Store) tidy(ctx context.Context) error {
	for ctx.Err() == nil {
		if err := s.trim(ctx); err != nil {
			return err
		}
		m := s.planner().next()
		if m == nil {
			return nil
		}
		if err := s.run(ctx, m); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// planner chooses merges from the sound segments, oldest first.
type planner struct {
	Retention
	now      model.Time
	segments []*segment
	// crowded says that the folder is nearly full. Detail then goes early, so
	// that whole hours need not.
	crowded bool
}

func (s *Store) planner() *planner {
	s.mu.Lock()
	p := &planner{Retention: s.retention, now: s.ageingLocked()}
	var bytes uint64
	for _, g := range s.segments {
		if bytes += uint64(g.bytes); g.damage == nil {
			p.segments = append(p.segments, g)
		}
	}
	s.mu.Unlock()
	p.crowded = bytes > p.MaxBytes/4*3
	slices.SortStableFunc(p.segments, func(a, b *segment) int { return cmp.Compare(a.End, b.End) })
	return p
}

func (p *planner) next() *merge {
	if m := p.nextRollUp(); m != nil {
		return m
	}
	return p.nextMerge()
}

// stepFor returns the width that a segment's rows should have by now.
func (p *planner) stepFor(g *segment) time.Duration {
	switch age := p.now.Sub(g.End); {
	case g.layout.newSum == nil:
		return 0
	case age > max(coarseAge, p.KeepFine):
		return coarseStep
	case age > p.KeepFine || p.crowded && age > settled+aroundIncident && g.Step == 0:
		return mediumStep
	case p.crowded && age > p.KeepFine/4 && g.Step > 0:
		return coarseStep
	}
	return 0
}

func (p *planner) nextRollUp() *merge {
	for i, first := range p.segments {
		if step := p.stepFor(first); step > first.Step {
			due := slices.DeleteFunc(slices.Clone(p.segments[i:]), func(g *segment) bool {
				return g.layout != first.layout || g.Step >= step || p.stepFor(g) != step
			})
			m := &merge{inputs: p.fitting(due), step: step}
			for _, g := range m.inputs {
				m.level = max(m.level, g.Level)
			}
			return m
		}
	}
	return nil
}

// nextMerge merges like with like, so that a row is rewritten only a few times.
// Low levels go first: they are the many small files.
func (p *planner) nextMerge() *merge {
	type class struct {
		layout *layout
		step   time.Duration
		level  int
	}
	classes := map[class][]*segment{}
	for _, g := range p.segments {
		c := class{g.layout, g.Step, g.Level}
		classes[c] = append(classes[c], g)
	}
	var best *merge
	for c, rest := range classes {
		for ; len(rest) > 1 && (best == nil || c.level+1 < best.level); rest = rest[1:] {
			// A short run that could still grow is left to do so.
			if run := p.fitting(rest); len(run) == fanIn || len(run) > 1 && len(run) < len(rest) {
				best = &merge{inputs: run, step: c.step, level: c.level + 1}
			}
		}
	}
	return best
}

// fitting returns as many of the first segments as make one, and at least one.
func (p *planner) fitting(segments []*segment) []*segment {
	span := segments[0].Span
	var rows, bytes int64
	for i, g := range segments {
		// Windows within a segment's span count as sealed, so it may not cover a time that is yet to come.
		if g.layout == windowTable.layout && g.Start.Sub(span.End) > leap {
			return segments[:i]
		}
		span, rows, bytes = join(span, g.Span), rows+g.rows, bytes+g.bytes
		if i == fanIn || rows > maxSegmentRows || uint64(bytes) > p.MaxBytes/piecesOfLimit ||
			span.Duration() > min(maxSegmentSpan, p.Keep/piecesOfLimit) {
			return segments[:max(i, 1)]
		}
	}
	return segments
}
