package server

import (
	"context"

	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// Quiet is the logger that holds back repeated warnings.
var Quiet = quiet

// Stall stops decoding until resume is called.
func (s *Server) Stall() (resume func()) {
	s.collector.mu.Lock()
	return s.collector.mu.Unlock
}

// Backlog returns the receiver's own counts, which a stall does not hold up.
func (s *Server) Backlog() receive.Stats { return s.collector.receiver.Stats() }

// Feed gives the collector a packet with a time of the test's choosing. The
// time must be in the future, where the real clock does not interfere.
func (s *Server) Feed(p *receive.Packet) {
	s.collector.mu.Lock()
	defer s.collector.mu.Unlock()
	s.collector.packet(p)
}

// EventTime is the last tick. It is for use inside a tap.
func (s *Server) EventTime() model.Time { return s.collector.nextTick }

// ClockLag is how far event time can trail the clock while nothing arrives.
const ClockLag = 2*pulse + pipeline.Tick

// CutShort is the note on an incident that ended with the collector.
const CutShort = cutShort

// Unwritten is the share of its limit that waits for the disk.
func (s *Server) Unwritten() float64 {
	b := s.folder.Backlog()
	return float64(b.Bytes) / float64(b.MaxBytes)
}

// StartAt makes the engine begin at a time, as it does for a capture.
func (s *Server) StartAt(t model.Time) {
	s.collector.mu.Lock()
	defer s.collector.mu.Unlock()
	s.collector.newEngine(1, t)
}

// Queued is the logger that never blocks.
var Queued = queued

// Tidy applies retention now.
func (s *Server) Tidy(ctx context.Context) error { return s.folder.Tidy(ctx) }

// LogIncident logs the incidents that open or close.
var LogIncident = logIncident
