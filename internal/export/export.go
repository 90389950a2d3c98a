// Package export hands what the collector makes to other systems: InfluxDB,
// Prometheus, Alertmanager and webhooks. None of them can hold collection up.
package export

import (
	"cmp"
	"io"
	"log/slog"
	"slices"
	"sync"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/export/geant"
	"github.com/hopsight/hopsight/internal/export/influx"
	"github.com/hopsight/hopsight/internal/export/metrics"
	"github.com/hopsight/hopsight/internal/model"
)

// Options are the settings that do not come from the config.
type Options struct {
	// PageURL is where the page is, unless the config says.
	PageURL string
	// Echo, unless nil, gets each line that InfluxDB took.
	Echo io.Writer
	Log  *slog.Logger
}

// Exports is every way out. It is for one goroutine at a time.
type Exports struct {
	options Options
	config  *config.Config
	metrics *metrics.Recorder

	tracker   *alert.Tracker
	receivers []*alert.Receiver
	refreshed model.Time

	// These are nil unless the config asks for them.
	writer *influx.Writer
	rows   *influx.Rows
	geant  *geant.Points

	toldOfClocks bool
	closing      sync.WaitGroup
}

// New starts exporting.
func New(plan *Plan, now model.Time, o Options) *Exports {
	e := &Exports{options: o, metrics: metrics.NewRecorder()}
	e.tracker = alert.NewTracker(now, func(n alert.Notice) {
		for _, r := range e.receivers {
			r.Notify(n)
		}
	})
	e.Reconfigure(plan)
	return e
}

// Reconfigure follows a new plan. What waits for a server that stays, or whose
// address was changed, is kept.
func (e *Exports) Reconfigure(plan *Plan) {
	e.config = plan.config
	alerts := plan.config.Alerts
	alerts.PageURL = cmp.Or(alerts.PageURL, e.options.PageURL)
	e.tracker.Reconfigure(alerts)
	e.setReceivers(plan.targets)
	e.setDatabase(plan.database)
}

func (e *Exports) setReceivers(targets []*alert.Target) {
	old := e.receivers
	e.receivers, e.refreshed = make([]*alert.Receiver, len(targets)), 0
	for _, sameAddress := range []bool{true, false} {
		for i, to := range targets {
			at := slices.IndexFunc(old, func(r *alert.Receiver) bool {
				return r.Target().Kind == to.Kind && (!sameAddress || r.Target().Client.SameAddress(to.Client))
			})
			if at >= 0 && e.receivers[i] == nil {
				e.receivers[i], old = old[at], slices.Concat(old[:at], old[at+1:])
				e.receivers[i].Reconfigure(to)
			}
		}
	}
	for i, to := range targets {
		if e.receivers[i] == nil {
			e.receivers[i] = alert.NewReceiver(to, e.options.Log)
		}
	}
	for _, r := range old {
		e.closing.Go(r.Close)
	}
}

func (e *Exports) setDatabase(db *influx.Database) {
	switch {
	case db == nil && e.writer == nil:
		return
	case db == nil:
		e.rows.Flush()
		e.closing.Go(e.writer.Close)
		e.writer, e.rows, e.geant = nil, nil, nil
		return
	case e.writer == nil:
		e.writer = influx.NewWriter(db, e.options.Log, e.options.Echo)
		e.rows = influx.NewRows(e.writer)
	default:
		e.writer.Reconfigure(db)
	}
	e.rows.Reconfigure(e.config, !e.config.InfluxDB.NoFlows)
	if !e.config.InfluxDB.GEANT {
		e.geant = nil
	} else if e.geant == nil {
		e.geant = geant.New(e.writer)
	}
}

// Tap returns what needs every record, or nil. It changes with Reconfigure.
func (e *Exports) Tap() func(*model.Sighting) {
	if e.geant == nil {
		return nil
	}
	return e.geant.Sighting
}

// Batch takes a tick's rows, and moves time on.
func (e *Exports) Batch(b *model.Batch) {
	e.metrics.Batch(b)
	e.tracker.Advance(b.Now)
	if b.Now.Sub(e.refreshed) >= alert.RefreshEvery {
		e.refreshed = b.Now
		e.Refresh()
	}
	if e.geant != nil {
		e.geant.Advance(b.Now)
		if s := e.geant.Stats(); s.Unrelated > 0 && !e.toldOfClocks {
			e.toldOfClocks = true
			e.options.Log.Warn("delay and link_delay are left out between nodes whose clocks are unrelated",
				"from", e.nodeName(s.Between[0]), "to", e.nodeName(s.Between[1]))
		}
	}
	if e.writer != nil {
		e.rows.Add(b)
		e.writer.Advance(b.Now)
	}
}

// Refresh keeps Alertmanager from taking the firing alerts for resolved. Batch
// does so too, so it is for whoever can go [alert.RefreshEvery] without one.
func (e *Exports) Refresh() {
	current := e.tracker.Current()
	for _, r := range e.receivers {
		r.Refresh(current)
	}
}

// Window takes the verdict on one window of an objective.
func (e *Exports) Window(w model.Window) {
	e.metrics.Window(w)
	if e.rows != nil {
		e.rows.Window(w)
	}
}

// Incident takes an incident as it opens, changes or closes. cutShort says that
// it closed only because the collector is stopping.
func (e *Exports) Incident(in model.Incident, cutShort bool) {
	e.metrics.Incident(&in)
	e.tracker.Incident(in, cutShort)
	if e.rows != nil {
		e.rows.Incident(&in, e.tracker.Link(in.ID))
	}
}

// LeftOpen takes an incident that a crash left open, now closed.
func (e *Exports) LeftOpen(in model.Incident) {
	e.tracker.LeftOpen(in)
	if e.rows != nil {
		e.rows.Incident(&in, e.tracker.Link(in.ID))
	}
}

// Resume goes on from a run that ended with Suspend or a crash, given its latest incidents.
func (e *Exports) Resume(incidents []model.Incident, now model.Time) {
	e.tracker.Resume(incidents, now)
}

// Stop queues all that is held, and ends the alerts and the exporters.
func (e *Exports) Stop() {
	e.tracker.Close()
	e.Suspend()
}

// Suspend is Stop with the alerts left firing, for the next run to take up.
func (e *Exports) Suspend() {
	e.setReceivers(nil)
	e.setDatabase(nil)
}

// Wait returns once the exporters have sent what they could after Stop, which
// takes a few seconds at most. Other methods may be called meanwhile.
func (e *Exports) Wait() { e.closing.Wait() }
