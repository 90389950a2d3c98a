package local

import (
	"context"
	"database/sql"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"strconv"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// maxUnsavedIncidents bounds the incidents that wait for a full disk.
const maxUnsavedIncidents = 4096

// savedIncident never changes: a new version is a new value.
type savedIncident struct {
	id string
	model.Span
	open bool
	json []byte
}

// PutIncident implements [store.Writer].
func (s *Store) PutIncident(in model.Incident) error {
	text, err := json.Marshal(in)
	if err != nil {
		return fmt.Errorf("cannot store incident %s: %w", in.ID, err)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return errClosed
	}
	if n, err := strconv.ParseUint(in.ID, 10, 64); err == nil && n > s.lastIncident {
		s.lastIncident = n
		s.flushSoon() // people will quote this id, so a crash must not free it
	}
	if s.unsaved.incidents[in.ID] == nil && len(s.unsaved.incidents) >= maxUnsavedIncidents {
		s.addGap(gap{"incidents", in.Span, 1})
		return errBehind
	}
	s.unsaved.incidents[in.ID] = &savedIncident{in.ID, in.Span, in.Open, text}
	return nil
}

// LastIncidentID returns the highest numeric id that the folder has ever held.
func (s *Store) LastIncidentID() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.lastIncident
}

// Incidents implements [store.Reader].
func (s *Store) Incidents(ctx context.Context, q store.Scan, visit func(*model.Incident) error) error {
	// Taken first: whatever leaves memory after this is in the catalogue by then.
	s.mu.Lock()
	unsaved := maps.Clone(s.unsaved.incidents)
	s.mu.Unlock()

	offer := func(in *savedIncident) error {
		if err := ctx.Err(); err != nil || !q.Overlaps(in.Span) {
			return err
		}
		var incident model.Incident
		if err := json.Unmarshal(in.json, &incident); err != nil {
			q.Unreadable(fmt.Sprintf("Incident %s cannot be read (%v).", in.id, err))
			return nil
		}
		return visit(&incident)
	}
	var in savedIncident
	err := s.catalogue.each(ctx, "SELECT id, start_ns, end_ns, json FROM incidents WHERE end_ns >= ? AND start_ns < ?",
		[]any{q.Span.Start, q.Span.End}, []any{&in.id, &in.Start, &in.End, &in.json},
		func() error {
			if unsaved[in.id] != nil {
				return nil
			}
			return offer(&in)
		})
	for _, in := range unsaved {
		if err == nil {
			err = offer(in)
		}
	}
	return err
}

// Incident implements [store.Reader].
func (s *Store) Incident(ctx context.Context, id string) (in model.Incident, err error) {
	s.mu.Lock()
	unsaved := s.unsaved.incidents[id]
	s.mu.Unlock()
	var text []byte
	if unsaved != nil {
		text = unsaved.json
	} else {
		err = s.catalogue.db.QueryRowContext(ctx, "SELECT json FROM incidents WHERE id = ?", id).Scan(&text)
	}
	if errors.Is(err, sql.ErrNoRows) {
		return in, store.ErrNotFound
	} else if err != nil {
		return in, err
	}
	err = json.Unmarshal(text, &in)
	return in, err
}

// incidentSpans returns when there were incidents, in or near a span.
func (s *Store) incidentSpans(ctx context.Context, near model.Span) ([]model.Span, error) {
	var spans []model.Span
	s.mu.Lock()
	for _, in := range s.unsaved.incidents {
		spans = append(spans, in.Span)
	}
	s.mu.Unlock()
	var span model.Span
	err := s.catalogue.each(ctx, "SELECT start_ns, end_ns FROM incidents WHERE end_ns >= ? AND start_ns <= ?",
		[]any{near.Start.Add(-aroundIncident), near.End.Add(aroundIncident)}, []any{&span.Start, &span.End},
		func() error {
			spans = append(spans, span)
			return nil
		})
	return spans, err
}
