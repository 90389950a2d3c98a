// Package memory keeps history in a bounded amount of memory, for questions
// about a capture and for the demo. When it fills up it merges old rows into
// wider ones, sparing those near incidents, and only then forgets the oldest.
package memory

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// DefaultBytes is a limit that holds about a million flow rows.
const DefaultBytes = 768 << 20

const (
	maxIncidents = 10_000
	windowBytes  = 200
	// nearIncident is how far around an incident rows stay fine.
	nearIncident = 5 * time.Second
)

type windowKey struct {
	slo   string
	start model.Time
}

// Store implements [store.Store].
type Store struct {
	mu       sync.RWMutex
	maxBytes int
	flows    table[model.FlowRow]
	ports    table[model.PortRow]
	events   table[model.Event]
	journeys table[model.Journey]
	coverage table[model.Coverage]

	windows   map[windowKey]model.Window
	incidents map[string]model.Incident
	// Windows and incidents that start before these times may be forgotten.
	windowsFrom, incidentsFrom model.Time
}

// New returns an empty store that keeps about maxBytes of records.
func New(maxBytes int) *Store {
	s := &Store{maxBytes: maxBytes, windows: map[windowKey]model.Window{}, incidents: map[string]model.Incident{}}
	share := maxBytes / 20
	s.flows.kind, s.flows.limit = flowKind, 11*share
	s.ports.kind, s.ports.limit = portKind, 3*share
	s.events.kind, s.events.limit = eventKind, 2*share
	s.journeys.kind, s.journeys.limit = journeyKind, 2*share
	s.coverage.kind, s.coverage.limit = coverageKind, share
	return s
}

// Append adds a copy of each record. It never fails.
func (s *Store) Append(b *model.Batch) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.flows.add(b.Flows, s.incidentSpans)
	s.ports.add(b.Ports, s.incidentSpans)
	s.events.add(b.Events, s.incidentSpans)
	s.journeys.add(b.Journeys, s.incidentSpans)
	s.coverage.add(b.Coverage, s.incidentSpans)
	return nil
}

// incidentSpans returns the times at which detail matters: sorted, and apart.
func (s *Store) incidentSpans() []model.Span {
	var spans []model.Span
	for _, in := range slices.SortedFunc(maps.Values(s.incidents), byStart) {
		span := model.Span{Start: in.Start.Add(-nearIncident), End: in.End.Add(nearIncident)}
		if last := len(spans) - 1; last >= 0 && spans[last].Near(span, 0) {
			spans[last] = spans[last].Union(span)
		} else {
			spans = append(spans, span)
		}
	}
	return spans
}

func byStart(a, b model.Incident) int {
	return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID))
}

// PutWindow adds or replaces a window. It never fails.
func (s *Store) PutWindow(w model.Window) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.windows[windowKey{w.SLO, w.Start}] = w
	if len(s.windows) > max(s.maxBytes/20/windowBytes, 4) {
		keys := slices.SortedFunc(maps.Keys(s.windows), func(a, b windowKey) int {
			return cmp.Or(cmp.Compare(a.start, b.start), cmp.Compare(a.slo, b.slo))
		})
		for _, key := range keys[:len(keys)/4] {
			s.windowsFrom = max(s.windowsFrom, s.windows[key].End)
			delete(s.windows, key)
		}
	}
	return nil
}

// PutIncident adds or replaces an incident. It never fails.
func (s *Store) PutIncident(in model.Incident) error {
	in.Breaches, in.Path, in.Evidence = slices.Clone(in.Breaches), slices.Clone(in.Path), slices.Clone(in.Evidence)
	in.Affected, in.Bystanders = slices.Clone(in.Affected), slices.Clone(in.Bystanders)
	in.Culprits, in.Largest, in.At.Candidates = slices.Clone(in.Culprits), slices.Clone(in.Largest), slices.Clone(in.At.Candidates)
	s.mu.Lock()
	defer s.mu.Unlock()
	s.incidents[in.ID] = in
	if len(s.incidents) > maxIncidents {
		for _, old := range slices.SortedFunc(maps.Values(s.incidents), byStart)[:maxIncidents/4] {
			s.incidentsFrom = max(s.incidentsFrom, old.Start+1)
			delete(s.incidents, old.ID)
		}
	}
	return nil
}

// Flows implements [store.Reader].
func (s *Store) Flows(ctx context.Context, q store.Scan, visit func(*model.FlowRow) error) error {
	return s.flows.scan(ctx, &s.mu, &q, q.HasFlow, visit)
}

// Ports implements [store.Reader].
func (s *Store) Ports(ctx context.Context, q store.Scan, visit func(*model.PortRow) error) error {
	return s.ports.scan(ctx, &s.mu, &q, q.HasPort, visit)
}

// Events implements [store.Reader].
func (s *Store) Events(ctx context.Context, q store.Scan, visit func(*model.Event) error) error {
	return s.events.scan(ctx, &s.mu, &q, q.HasEvent, visit)
}

// Journeys implements [store.Reader].
func (s *Store) Journeys(ctx context.Context, q store.Scan, visit func(*model.Journey) error) error {
	return s.journeys.scan(ctx, &s.mu, &q, q.HasJourney, visit)
}

// Coverage implements [store.Reader].
func (s *Store) Coverage(ctx context.Context, q store.Scan, visit func(*model.Coverage) error) error {
	return s.coverage.scan(ctx, &s.mu, &q, func(c *model.Coverage) bool { return q.Overlaps(c.Span) }, visit)
}

// Windows implements [store.Reader].
func (s *Store) Windows(ctx context.Context, q store.Scan, visit func(*model.Window) error) error {
	var found []model.Window
	s.mu.RLock()
	for _, w := range s.windows {
		if q.Overlaps(w.Span) {
			found = append(found, w)
		}
	}
	from := s.windowsFrom
	s.mu.RUnlock()
	if from != 0 && q.Span.Start < from {
		q.Unreadable(forgot("objectives' windows", from))
	}
	return each(ctx, found, visit)
}

// Incidents implements [store.Reader].
func (s *Store) Incidents(ctx context.Context, q store.Scan, visit func(*model.Incident) error) error {
	var found []model.Incident
	s.mu.RLock()
	for _, in := range s.incidents {
		if q.Overlaps(in.Span) {
			found = append(found, in)
		}
	}
	from := s.incidentsFrom
	s.mu.RUnlock()
	if from != 0 && q.Span.Start < from {
		q.Unreadable(forgot("incidents", from))
	}
	return each(ctx, found, visit)
}

// Incident implements [store.Reader].
func (s *Store) Incident(_ context.Context, id string) (model.Incident, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	in, ok := s.incidents[id]
	if !ok {
		return in, store.ErrNotFound
	}
	return in, nil
}

// Info implements [store.Reader].
func (s *Store) Info(context.Context) (store.Info, error) {
	s.mu.RLock()
	defer s.mu.RUnlock()
	info := store.Info{MaxBytes: uint64(s.maxBytes), Bytes: uint64(len(s.windows) * windowBytes)}
	s.flows.describe(&info)
	s.ports.describe(&info)
	s.events.describe(&info)
	s.journeys.describe(&info)
	s.coverage.describe(&info)
	return info, nil
}

func forgot(what string, before model.Time) string {
	return fmt.Sprintf("Memory ran short, so %s from before %s were forgotten.", what, model.FormatTime(before))
}
