package local

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// maxListedDamage keeps a failing disk from drowning the other warnings.
const maxListedDamage = 10

// gapNews is how long a gap is a present fault. Scans report it for good.
const gapNews = time.Hour

// Info implements [store.Reader].
func (s *Store) Info(context.Context) (store.Info, error) {
	catalogue := s.catalogue.bytes()
	s.mu.Lock()
	defer s.mu.Unlock()
	info := store.Info{Bytes: catalogue, MaxBytes: s.retention.MaxBytes}
	for _, activity := range slices.Sorted(maps.Keys(s.faults)) {
		info.Warnings = append(info.Warnings, s.faults[activity])
	}
	damaged := 0
	for _, g := range s.segments {
		info.Bytes += uint64(g.bytes)
		if g.layout != windowTable.layout {
			info.Span = info.Span.Union(g.Span)
		}
		if g.damage != nil {
			if damaged++; damaged <= maxListedDamage {
				info.Warnings = append(info.Warnings, g.complaint(g.damage))
			}
		}
	}
	if damaged > maxListedDamage {
		info.Warnings = append(info.Warnings, fmt.Sprintf("In all, %d segments cannot be read.", damaged))
	}
	for _, b := range s.pending {
		for _, f := range b.frames {
			info.Span = info.Span.Union(f.cover())
		}
	}
	for _, g := range s.gaps {
		if s.nowLocked().Sub(g.End) < gapNews {
			info.Warnings = append(info.Warnings, g.String())
		}
	}
	return info, nil
}

// Backlog is the state of the rows that wait to be written.
type Backlog struct {
	Bytes, MaxBytes int
	// Shed counts the records given up for lack of room since the store was opened.
	Shed uint64
}

// Backlog returns how far writing is behind.
func (s *Store) Backlog() Backlog {
	s.mu.Lock()
	defer s.mu.Unlock()
	return Backlog{s.pendingBytes(), s.options.MaxPending, s.shedRows}
}

// setFault records how an activity last went, and returns err. format has a
// verb for the folder and one for the cause.
func (s *Store) setFault(format string, err error) error {
	if errors.Is(err, context.Canceled) {
		return err
	}
	text := ""
	if err != nil {
		text = fmt.Sprintf(format, s.dir, cause(err))
		s.options.Warn(text)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.faults[format] = text; err == nil {
		delete(s.faults, format)
	}
	return err
}

func cause(err error) string {
	if isFull(err) {
		return "the disk is full"
	}
	return withoutPath(err).Error()
}

// noteDamage keeps a segment out of merges, and reports whether the fault was
// the file's. Scans still read what they can of it.
func (s *Store) noteDamage(g *segment, err error) bool {
	if errors.Is(err, syscall.EMFILE) || errors.Is(err, syscall.ENFILE) || errors.Is(err, syscall.ENOMEM) {
		return false
	}
	s.mu.Lock()
	known := g.damage != nil
	g.damage = err
	s.mu.Unlock()
	if !known {
		s.options.Warn(g.complaint(err))
	}
	return true
}

// gap is records that were given up because they could not be written in time.
type gap struct {
	Table string `json:"table"`
	model.Span
	Rows uint64 `json:"rows"`
}

func (g gap) String() string {
	return fmt.Sprintf("History lacks %s of %s from %s: the disk was full or too slow.",
		model.Plural(g.Rows, "row"), g.Table, model.FormatSpan(g.Span))
}

// addGap widens a gap that is near, or the table's last one if there are many.
func (s *Store) addGap(g gap) {
	const near, many = time.Minute, 256
	s.shedRows += g.Rows
	s.unsaved.gaps = true
	for i, old := range slices.Backward(s.gaps) {
		if old.Table == g.Table && (old.Near(g.Span, near) || len(s.gaps) >= many) {
			s.gaps[i] = gap{g.Table, join(old.Span, g.Span), old.Rows + g.Rows}
			return
		}
	}
	s.gaps = append(s.gaps, g)
}
