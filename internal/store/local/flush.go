package local

import "slices"

// Flush makes all that the store has taken durable. It runs by itself at
// every tick. After a failure nothing is lost, and the next one tries again.
func (s *Store) Flush() error {
	s.flushing.Lock()
	defer s.flushing.Unlock()
	return s.setFault("History cannot be written to %s: %s. The newest of it is held in memory.", s.flush())
}

func (s *Store) flush() error {
	c, claimed := s.claim()
	var err error
	for _, l := range layouts {
		if len(claimed[l]) > 0 && err == nil {
			var g *segment
			if g, err = s.writeFrames(l, claimed[l]); err == nil {
				c.add = append(c.add, g)
			}
		}
	}
	if err == nil {
		err = s.commit(c, func() { s.settle(c) })
	} else {
		s.discard(c.add)
	}
	if err != nil {
		s.unclaim(c)
	}
	return err
}

// claim takes what is to be written. Scans go on seeing it until it is settled.
func (s *Store) claim() (*change, map[*layout][]*frame) {
	s.mu.Lock()
	defer s.mu.Unlock()
	c := &change{}
	claimed := map[*layout][]*frame{}
	for l, b := range s.pending {
		b.claimed = len(b.frames)
		claimed[l] = slices.Clone(b.frames)
	}
	if f := s.windows.claim(c, s.nowLocked(), s.segments); f != nil {
		claimed[windowTable.layout] = []*frame{f}
	}
	s.claimNotes(c)
	return c, claimed
}

func (s *Store) settle(c *change) {
	// All the spare frames together stay under the size that calls for the next flush.
	room := s.options.MaxPending / 5
	for _, l := range layouts {
		if b := s.pending[l]; b != nil {
			room = b.recycle(room)
		}
	}
	s.windows.settle(c)
	s.unsaved.settle(c)
}

func (s *Store) unclaim(c *change) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, b := range s.pending {
		b.claimed = 0
	}
	s.unsaved.gaps = s.unsaved.gaps || c.values[gapsKey] != nil
}

// writeFrames sorts rows into a new segment.
func (s *Store) writeFrames(l *layout, frames []*frame) (*segment, error) {
	w, err := newSegmentWriter(s.dir, s.newSegment(l))
	if err != nil {
		return nil, err
	}
	n := 0
	for _, f := range frames {
		n += f.rows
	}
	rows, keys := make([]rowRef, 0, n), make([]rowKey, 0, n)
	for i, f := range frames {
		for row := range f.rows {
			rows, keys = append(rows, rowRef{int32(i), int32(row)}), append(keys, l.key(f, row))
		}
	}
	for _, next := range sorted(keys) {
		r := rows[next.index]
		if err = w.add(frames[r.frame], int(r.row)); err != nil {
			break
		}
	}
	return w.segment, w.finish(err)
}
