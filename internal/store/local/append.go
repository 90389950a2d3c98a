package local

import (
	"errors"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

var errBehind = errors.New("rows were given up, because the disk is full or too slow")

// backlog is one table's rows that are not yet in a segment, oldest first.
type backlog struct {
	frames []*frame
	// The first claimed frames are being written, and take no more rows.
	claimed int
	// spare is emptied frames from the last flush.
	spare []*frame
}

// Append implements [store.Writer]. If the disk has fallen too far behind, the
// oldest rows that wait are given up, and the error says so.
func (s *Store) Append(b *model.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	s.newest = max(s.newest, b.Now)
	appendRows(s, flowTable, b.Flows)
	appendRows(s, portTable, b.Ports)
	appendRows(s, eventTable, b.Events)
	appendRows(s, journeyTable, b.Journeys)
	appendRows(s, coverageTable, b.Coverage)

	if s.pendingBytes() > s.options.MaxPending/4 {
		s.flushSoon()
	}
	var err error
	for s.pendingBytes() > s.options.MaxPending && s.shedFrame() {
		err = errBehind
	}
	return err
}

func appendRows[T any](s *Store, t *table[T], rows []T) {
	b := s.pending[t.layout]
	for i := range rows {
		if n := len(b.frames); n == b.claimed || b.frames[n-1].rows == groupRows {
			b.frames = append(b.frames, b.newFrame(t.layout))
		}
		t.put(&s.cursor, b.frames[len(b.frames)-1], &rows[i])
	}
}

// newFrame spares a busy table the cost of growing every column anew.
func (b *backlog) newFrame(l *layout) *frame {
	if n := len(b.spare); n > 0 {
		f := b.spare[n-1]
		b.spare = slices.Delete(b.spare, n-1, n)
		return f
	}
	if n := len(b.frames); n > 0 {
		return b.frames[n-1].like()
	}
	return l.newFrame()
}

// recycle lets go of the frames that were written, but keeps up to so many
// bytes of them for new rows. It returns how many more it could have kept.
func (b *backlog) recycle(bytes int) int {
	b.spare = nil
	for _, f := range slices.Backward(b.frames[:b.claimed]) {
		if f.bytes() > bytes {
			break
		}
		bytes -= f.bytes()
		if f.viewed {
			f = f.like()
		}
		f.reset()
		b.spare = append(b.spare, f)
	}
	b.frames, b.claimed = slices.Delete(b.frames, 0, b.claimed), 0
	return bytes
}

func (s *Store) flushSoon() {
	select {
	case s.hurry <- struct{}{}:
	default:
	}
}

func (s *Store) pendingBytes() int {
	n := 0
	for _, b := range s.pending {
		n += framesBytes(b.frames)
	}
	return n
}

func framesBytes(frames []*frame) int {
	n := 0
	for _, f := range frames {
		n += f.bytes()
	}
	return n
}

// shedFrame gives up the oldest unclaimed frame of the table that has most.
func (s *Store) shedFrame() bool {
	var largest *layout
	most := 0
	for _, l := range layouts {
		b := s.pending[l]
		if n := framesBytes(b.frames[b.claimed:]); n > most {
			largest, most = l, n
		}
	}
	if largest == nil {
		return false
	}
	b := s.pending[largest]
	f := b.frames[b.claimed]
	s.addGap(gap{largest.name, f.cover(), uint64(f.rows)})
	b.frames = slices.Delete(b.frames, b.claimed, b.claimed+1)
	return true
}
