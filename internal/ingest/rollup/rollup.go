// Package rollup turns journeys into rows, one time slot at a time. Nothing
// after it knows a wire format.
package rollup

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

const (
	// widestSlot resolves the shortest bursts that break an objective.
	widestSlot    = 100 * time.Millisecond
	narrowestSlot = 10 * time.Millisecond
	// grace keeps a row open for stragglers. Later ones get a row of their own.
	grace = 100 * time.Millisecond
	// idleAfter is longer than the slowest summary, so a quiet flow keeps its path.
	idleAfter  = 15 * time.Second
	sweepEvery = 5 * time.Second
	// batchRows bounds a batch when the clock stands still.
	batchRows = 1 << 15
)

// The default limits.
const (
	DefaultMaxFlows = 1 << 20
	DefaultMaxPaths = 1 << 18
)

// Options are a Rollup's settings. The zero value is usable.
type Options struct {
	// Objectives set the slot's width and the delay limits that are tallied exactly.
	Objectives []model.Objective
	// ReportsDrops says whether a node is known to report every drop.
	ReportsDrops       func(model.Node) bool
	MaxFlows, MaxPaths int
}

// Stats says how full the tables are, and what their limits have cost.
type Stats struct {
	Flows, MaxFlows int
	Paths, MaxPaths int
	// FoldedFlows counts records kept under a coarser flow, and FoldedPaths
	// records kept without their path, because a table was full.
	FoldedFlows, FoldedPaths uint64
}

// Rollup holds the open row of each live flow. It is for one goroutine.
type Rollup struct {
	options Options
	slot    time.Duration
	current model.Span // the slot of the last journey, which saves a division
	emit    func(*model.Batch)
	now     model.Time
	swept   model.Time

	flows flowTable
	open  []*series // in the order they opened, so that batches are repeatable
	paths pathTable
	stats Stats
	// limits is scratch space for setLimits.
	limits     []time.Duration
	lastLimits *[]time.Duration
	forecast   forecast

	out      output
	keeper   keeper
	wordings map[signal.Signal]string
}

// New returns a Rollup that hands its batches to emit.
func New(options Options, emit func(*model.Batch)) *Rollup {
	r := &Rollup{emit: emit, flows: newFlowTable(), paths: newPathTable(), out: newOutput(), keeper: newKeeper()}
	r.Reconfigure(options)
	return r
}

// Slot returns the width of rows: the widest that divides every window.
func Slot(objectives []model.Objective) time.Duration {
	slot, shortest := widestSlot, widestSlot
	for i := range objectives {
		window := objectives[i].Window
		if window <= 0 {
			continue
		}
		shortest = min(shortest, window)
		for window != 0 {
			slot, window = window, slot%window
		}
	}
	if slot < narrowestSlot {
		return max(shortest, narrowestSlot)
	}
	return slot
}

// Reconfigure closes the open rows and goes on under new options.
func (r *Rollup) Reconfigure(options Options) {
	if options.MaxFlows <= 0 {
		options.MaxFlows = DefaultMaxFlows
	}
	if options.MaxPaths <= 0 {
		options.MaxPaths = DefaultMaxPaths
	}
	r.closeRows(func(*series) bool { return true })
	r.options, r.slot, r.current = options, Slot(options.Objectives), model.Span{}
	for f := range r.flows.all() {
		r.setLimits(f)
	}
	r.paths.reconfigure(options.ReportsDrops)
}

// FlowRow takes a row from a sender that counts for itself.
func (r *Rollup) FlowRow(row *model.FlowRow) {
	f := r.flow(&row.Flow, row.End)
	via := r.routeOf(row.Path, row.End)
	if row.Packets > 0 {
		r.watchPath(f, via, row.Span, row.Packets)
	}
	kept := *row
	kept.Flow, kept.Path = f.key, via.path
	if len(kept.Hops) != len(via.path.Steps) {
		kept.Hops = nil
	}
	r.out.flowRow(&kept, via, r.slot)
	r.spill()
}

// PortRow takes a row from a port's own counters.
func (r *Rollup) PortRow(row *model.PortRow) {
	r.out.Ports = append(r.out.Ports, *row)
	r.spill()
}

// Event takes an event that a sender reported or its counters showed.
func (r *Rollup) Event(e *model.Event) {
	r.out.Events = append(r.out.Events, *e)
	r.spill()
}

// Coverage takes the account of one sender's telemetry.
func (r *Rollup) Coverage(c *model.Coverage) {
	r.out.Coverage = append(r.out.Coverage, *c)
	r.spill()
}

// Advance moves the clock on, and emits the rows whose slot has passed. The
// batch may be empty: it still tells the time.
func (r *Rollup) Advance(now model.Time) {
	r.now = max(r.now, now)
	r.closeRows(func(s *series) bool { return s.row.End.Add(grace) <= r.now })
	r.send()
	r.keeper.refill()
	if r.now.Sub(r.swept) >= sweepEvery {
		r.swept = r.now
		r.forgetIdle()
	}
}

// Flush emits every open row.
func (r *Rollup) Flush() {
	r.closeRows(func(*series) bool { return true })
	r.send()
}

// Stats returns the state of the tables.
func (r *Rollup) Stats() Stats {
	s := r.stats
	s.Flows, s.MaxFlows = r.flows.count, r.options.MaxFlows
	s.Paths, s.MaxPaths = len(r.paths.routes), r.options.MaxPaths
	return s
}

func (r *Rollup) closeRows(due func(*series) bool) {
	kept := r.open[:0]
	for _, s := range r.open {
		if !due(s) {
			kept = append(kept, s)
			continue
		}
		r.closeRow(s)
		s.open = false
		r.spill()
	}
	clear(r.open[len(kept):])
	r.open = kept
}

func (r *Rollup) closeRow(s *series) {
	s.near.empty(&s.row.Delay)
	r.out.flowRow(&s.row, s.via, r.slot)
}

func (r *Rollup) spill() {
	if r.out.size() >= batchRows {
		r.send()
	}
}

func (r *Rollup) send() {
	r.out.Now = r.now
	r.emit(&r.out.Batch)
	r.out.reset()
}
