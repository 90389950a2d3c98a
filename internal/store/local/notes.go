package local

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
)

// The store's own keys in the catalogue's state table.
const (
	gapsKey         = "gaps"
	lastIncidentKey = "last_incident"
)

// notes is what waits to go into the catalogue beside the segments.
type notes struct {
	incidents map[string]*savedIncident
	values    map[string][]byte
	gaps      bool
}

func newNotes() notes {
	return notes{incidents: map[string]*savedIncident{}, values: map[string][]byte{}}
}

func (s *Store) claimNotes(c *change) {
	if c.incidents = slices.Collect(maps.Values(s.unsaved.incidents)); len(c.incidents) > 0 {
		c.set(lastIncidentKey, strconv.AppendUint(nil, s.lastIncident, 10))
	}
	for name, value := range s.unsaved.values {
		c.set(name, value)
	}
	if s.unsaved.gaps {
		text, _ := json.Marshal(s.gaps) // it has only text and numbers
		c.set(gapsKey, text)
		s.unsaved.gaps = false
	}
}

// settle forgets what was committed, unless it has changed since.
func (n *notes) settle(c *change) {
	for _, in := range c.incidents {
		if n.incidents[in.id] == in {
			delete(n.incidents, in.id)
		}
	}
	for name, value := range c.values {
		if bytes.Equal(n.values[name], value) {
			delete(n.values, name)
		}
	}
}

// Remember keeps something that the collector has learnt for its next start.
func (s *Store) Remember(name string, value []byte) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.unsaved.values["learnt/"+name] = slices.Clone(value)
}

// Recall returns what was remembered under name, or nil.
func (s *Store) Recall(name string) ([]byte, error) {
	s.mu.Lock()
	value, waiting := s.unsaved.values["learnt/"+name]
	s.mu.Unlock()
	if waiting {
		return slices.Clone(value), nil
	}
	return s.catalogue.value("learnt/" + name)
}
