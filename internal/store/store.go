// Package store is the narrow interface to history, which every kind of
// storage implements. Package storetest holds them all to the same behaviour.
package store

import (
	"context"
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Store is history that can be added to and read, from many goroutines at once.
type Store interface {
	Writer
	Reader
}

// Writer adds to history. It copies what it keeps. What it has taken is seen
// by the next scan, whether or not it is durable yet.
type Writer interface {
	Append(*model.Batch) error
	// PutWindow replaces any window with the same objective and start.
	PutWindow(model.Window) error
	// PutIncident replaces any incident with the same ID.
	PutIncident(model.Incident) error
}

// Reader scans history.
//
// A scan calls visit once for each record that the [Scan] selects, in no set
// order, and never from two goroutines at once. The record is valid only during
// the call and must not be changed; its Path may be kept. An error from visit,
// or the end of ctx, ends the scan and is returned.
//
// A store may merge rows into wider ones, so long as the totals stay the same.
type Reader interface {
	Flows(ctx context.Context, s Scan, visit func(*model.FlowRow) error) error
	// Ports ignores the scan's filter.
	Ports(ctx context.Context, s Scan, visit func(*model.PortRow) error) error
	Events(ctx context.Context, s Scan, visit func(*model.Event) error) error
	Journeys(ctx context.Context, s Scan, visit func(*model.Journey) error) error
	// Coverage ignores the scan's filter and place.
	Coverage(ctx context.Context, s Scan, visit func(*model.Coverage) error) error
	// Windows gives the latest version of each window of every objective. It
	// ignores the scan's filter and place.
	Windows(ctx context.Context, s Scan, visit func(*model.Window) error) error
	// Incidents gives the latest version of each incident. It ignores the
	// scan's filter and place. The incident's slices may be kept.
	Incidents(ctx context.Context, s Scan, visit func(*model.Incident) error) error
	// Incident returns [ErrNotFound] if there is none with that id.
	Incident(ctx context.Context, id string) (model.Incident, error)
	Info(ctx context.Context) (Info, error)
}

// ErrNotFound says that history holds no such thing.
var ErrNotFound = errors.New("not found")

// ErrUnavailable says that history is kept on a server which cannot give it now.
var ErrUnavailable = errors.New("history is unavailable")

// Info describes what a store holds.
type Info struct {
	// Span runs from the start of the oldest flow row, port row, event,
	// journey or coverage to the end of the newest. It is zero if there is none.
	Span model.Span
	// Bytes is the space in use, and MaxBytes its limit, or 0 if it has none.
	Bytes, MaxBytes uint64
	// Warnings are sentences on what is wrong now: a full disk, a damaged
	// file, history forgotten for lack of room.
	Warnings []string
}

// Columns names the costly parts of a flow row.
type Columns uint8

// The parts that a scan can do without.
const (
	// Delays is FlowRow.Delay and FlowRow.Tallies.
	Delays Columns = 1 << iota
	// Hops is FlowRow.Hops.
	Hops
)

// Hints let a store do less work. A store may ignore them.
type Hints struct {
	// Skip names what the caller will not read.
	Skip Columns
	// Step says that rows this wide are fine enough, so a roll-up will do.
	// Zero asks for the finest rows that there are.
	Step time.Duration
}
