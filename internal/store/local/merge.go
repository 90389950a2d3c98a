package local

import (
	"context"
	"errors"
	"time"
)

// merge is a plan to replace some segments of one table by a single one.
type merge struct {
	inputs []*segment
	// step is the width to roll rows up to, or 0 to keep them as they are.
	step  time.Duration
	level int
}

// mergeInput walks one segment in order, a row group at a time.
type mergeInput struct {
	segment    *segment
	reader     *segmentReader
	frame      *frame
	group, row int
	key        rowKey
}

// inputError is a fault in reading a merge's input, not in writing its output.
type inputError struct {
	segment *segment
	error
}

// advance moves to the next row, and reports whether there is one.
func (in *mergeInput) advance() (bool, error) {
	for in.row++; in.row >= in.frame.rows; in.row = 0 {
		if in.group == in.reader.groups() {
			return false, nil
		}
		if g := in.reader.group(in.group, in.frame); !g.loadAll(0) {
			return false, inputError{in.segment, g.err}
		}
		in.group++
	}
	in.key = in.segment.layout.key(in.frame, in.row)
	return true, nil
}

// run does a merge. An input that turns out damaged is noted, so that the
// next plan leaves it out.
func (s *Store) run(ctx context.Context, m *merge) error {
	out := s.newSegment(m.inputs[0].layout)
	out.Step, out.Level, out.Span = m.step, m.level, m.inputs[0].Span
	for _, g := range m.inputs {
		out.Replaces = append(out.Replaces, g.id)
		out.Span = join(out.Span, g.Span)
	}
	incidents, err := s.incidentSpans(ctx, out.Span)
	if err != nil {
		return err
	}
	w, err := newSegmentWriter(s.dir, out)
	if err != nil {
		return err
	}
	err = w.finish(s.interleave(ctx, m.inputs, newRoller(w, m.step, spansAround(incidents))))
	if bad, ok := errors.AsType[inputError](err); ok && s.noteDamage(bad.segment, bad.error) {
		return nil
	}
	if err != nil {
		return err
	}
	return s.commit(&change{add: []*segment{out}, remove: m.inputs}, nil)
}

func (s *Store) interleave(ctx context.Context, segments []*segment, rows *roller) error {
	var inputs []*mergeInput
	paths := pathCache{}
	for _, g := range segments {
		r, err := s.openSegment(g, paths)
		if err != nil {
			return inputError{g, err}
		}
		defer r.close()
		in := &mergeInput{segment: g, reader: r, frame: g.layout.borrowFrame()}
		defer g.layout.frames.Put(in.frame)
		if more, err := in.advance(); err != nil {
			return err
		} else if more {
			inputs = append(inputs, in)
		}
	}
	for n := 0; len(inputs) > 0; n++ {
		if n%groupRows == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		first := 0 // there are too few inputs for a heap to pay
		for i := 1; i < len(inputs); i++ {
			if inputs[i].key.compare(&inputs[first].key) < 0 {
				first = i
			}
		}
		in := inputs[first]
		if err := rows.add(in.key, in.frame, in.row); err != nil {
			return err
		}
		if in.row+1 == in.frame.rows {
			rows.out.gather() // the frame is about to be used again
		}
		if more, err := in.advance(); err != nil {
			return err
		} else if !more {
			inputs = append(inputs[:first], inputs[first+1:]...)
		}
	}
	return rows.finish()
}
