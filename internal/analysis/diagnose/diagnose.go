// Package diagnose turns breaches and signs of trouble into incidents.
//
// Trouble is gathered into episodes, one for each place and kind: a long
// queue, reported drops, vanishing packets, a loop, a change of path. Each
// breach is tied to the episode that explains it. An episode is an incident
// once it has a breach, or if it matters without one. docs/diagnosis.md gives
// the reasoning and its thresholds.
package diagnose

import (
	"iter"
	"reflect"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// History is all that the diagnosis asks of the past.
type History interface {
	// Users returns the traffic that left by a place.
	Users(model.Place) iter.Seq[*history.Series]
	// Flow returns one flow's traffic on each of its paths.
	Flow(model.Flow) iter.Seq[*history.Series]
	// Port returns a port's normal and its own counters, or nil.
	Port(model.Place) *history.Port
	// Telemetry returns how many reports came and were lost around a span.
	Telemetry(model.Span) (received, lost uint64)
	// LostReports returns how many of one node's reports were found lost since a time.
	LostReports(node model.Node, since model.Time) uint64
	// Span returns the stretch of time that is remembered.
	Span() model.Span
}

// maxEpisodes bounds the episodes that are open or still remembered.
const maxEpisodes = 4096

// Diagnoser gathers episodes and writes incidents. It is for one goroutine.
type Diagnoser struct {
	history    History
	names      model.Names
	onIncident func(model.Incident)
	nextID     uint64
	// longestWindow is how long a breach can follow the trouble behind it.
	longestWindow time.Duration

	now      model.Time
	episodes []*episode // oldest first
	queues   map[model.Node][]*episode
	losses   []*episode
	pending  []lostRow
	shed     uint64
}

// New returns a Diagnoser that numbers incidents from firstID, and calls
// onIncident whenever one opens, changes or closes.
func New(h History, firstID uint64, onIncident func(model.Incident)) *Diagnoser {
	return &Diagnoser{
		history: h, names: model.Unnamed{}, onIncident: onIncident, nextID: max(firstID, 1),
		queues: map[model.Node][]*episode{},
	}
}

// Reconfigure sets the names that incidents use, and the objectives' longest window.
func (d *Diagnoser) Reconfigure(names model.Names, longestWindow time.Duration) {
	d.names, d.longestWindow = names, longestWindow
}

// Add looks for trouble in a batch that history already holds.
func (d *Diagnoser) Add(b *model.Batch) {
	for i := range b.Ports {
		d.watchPort(&b.Ports[i])
	}
	for i := range b.Events {
		switch e := &b.Events[i]; e.Kind {
		case model.DropEvent:
			d.dropEvent(e)
		case model.LoopEvent:
			d.loopEvent(e)
		default: // a change of path matters only once it breaks something
		}
	}
	for i := range b.Flows {
		row := &b.Flows[i]
		if row.Path.Round != nil && row.Packets > 0 {
			d.circled(row.Span, row.Flow, row.Path).circled += row.Packets
		}
		if row.Lost > 0 {
			d.lostRow(lostRow{Span: row.Span, flow: row.Flow, path: row.Path, lost: row.Lost, sampling: row.Sampling, due: max(b.Now, d.now).Add(placeWait)})
		}
	}
}

// Breach ties a broken window's victims to the episodes that explain them.
func (d *Diagnoser) Breach(b *slo.Breach) {
	if b.Kind == model.LatencyKind {
		d.lateBreach(b)
	} else {
		d.lossBreach(b)
	}
}

// Advance writes the incidents that have changed, and closes those that are over.
func (d *Diagnoser) Advance(now model.Time) {
	d.now = max(d.now, now)
	d.settle(func(r *lostRow) bool { return r.due <= d.now })
	for _, e := range d.episodes {
		over := d.now > e.span.End.Add(e.gap()+e.window+slo.Lag)
		if over && d.stillDark(e) {
			e.changed = e.changed || e.darkUntil <= e.span.End
			e.darkUntil, over = d.now, false
		}
		switch {
		case over && (!e.closed || e.changed):
			d.close(e)
		case !over && (e.changed || e.closed) && d.now >= e.nextLook:
			e.closed = false
			d.look(e)
		}
	}
	oldest := d.now.Add(-slo.Horizon - d.longestWindow)
	d.forget(func(e *episode) bool { return e.closed && e.span.End < oldest })
}

// Flush closes every episode, and starts the clock anew on the given history.
func (d *Diagnoser) Flush(next History) {
	d.settle(func(*lostRow) bool { return true })
	// The second round takes in what the first has folded into its cause.
	for range 2 {
		for _, e := range d.episodes {
			if !e.closed || e.changed {
				e.cutShort = d.history.Span().End.Sub(e.span.End) < 3*finest
				d.close(e)
			}
		}
	}
	d.forget(func(*episode) bool { return true })
	d.history, d.now = next, 0
}

// Shed returns how many signs of trouble were left out because too many
// episodes were open.
func (d *Diagnoser) Shed() uint64 { return d.shed }

func (d *Diagnoser) close(e *episode) {
	e.closed = true
	// History grows coarse with age. If a breach may yet come, find the culprits now.
	if e.kind == delayed && e.id == "" && d.longestWindow > 2*time.Second && e.blame == nil {
		e.blame = d.blame(e)
	}
	d.look(e)
	if e.blame != nil {
		e.blamedUntil = e.when().End
	}
}

// look diagnoses an episode, and announces it if it is an incident.
func (d *Diagnoser) look(e *episode) {
	e.changed = false
	if !e.mayMatter() {
		return
	}
	if cause := d.causeOf(e); cause != nil && e.id == "" {
		e.foldInto(cause)
		return
	}
	d.gatherEffects(e)
	// A long incident changes slowly, and costs more to look at.
	e.nextLook = d.now.Add(min(max(e.span.Duration()/10, 500*time.Millisecond), 5*time.Second))
	incident := d.incident(e)
	if e.id == "" {
		if len(e.breaches) == 0 && e.kind == delayed && e.lost == 0 && incident.Cause != model.Contention {
			return
		}
		e.id = strconv.FormatUint(d.nextID, 10)
		d.nextID++
	}
	incident.ID = e.id
	if !reflect.DeepEqual(incident, e.said) {
		e.said = incident
		d.onIncident(incident)
	}
}

func (d *Diagnoser) forget(gone func(*episode) bool) {
	if !slices.ContainsFunc(d.episodes, gone) {
		return
	}
	d.episodes = slices.DeleteFunc(d.episodes, gone)
	d.losses = slices.DeleteFunc(d.losses, gone)
	for node, list := range d.queues {
		if d.queues[node] = slices.DeleteFunc(list, gone); len(d.queues[node]) == 0 {
			delete(d.queues, node)
		}
	}
}
