package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/cluster"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// analyzer announces what is found in all the collectors' rows. It is a [cluster.Output].
type analyzer struct {
	server *Server
	engine *cluster.Analyzer
	open   map[string]bool

	// mu guards the server's exports, and the rest.
	mu        sync.Mutex
	stopped   bool
	badReload error
}

func (s *Server) analyze(ctx context.Context) error {
	plan, err := export.NewPlan(s.options.Config)
	if err != nil {
		return err
	}
	s.exports = export.New(plan, 0, export.Options{PageURL: s.web.pageURL(), Log: s.log})
	a := &analyzer{server: s, open: map[string]bool{}}
	a.engine, err = cluster.New(ctx, cluster.Options{
		Store: s.shared.Store, Config: s.options.Config, Settings: s.started, Output: a, Now: new(receive.Clock).Now, Log: s.log,
	})
	if err == nil {
		s.part, s.service = a, query.New(s.shared.Store, a.state)
	}
	return err
}

func (a *analyzer) run(ctx context.Context) {
	var refreshing sync.WaitGroup
	refreshing.Go(func() { a.keepAlertsFiring(ctx) })
	a.engine.Run(ctx)
	refreshing.Wait()
	a.export(func(e *export.Exports) { e.Suspend(); a.stopped = true })
}

// keepAlertsFiring goes by the wall clock: judging stands still while ClickHouse is away, which is no recovery.
func (a *analyzer) keepAlertsFiring(ctx context.Context) {
	for {
		a.export((*export.Exports).Refresh)
		select {
		case <-ctx.Done():
			return
		case <-time.After(alert.RefreshEvery):
		}
	}
}

func (a *analyzer) export(do func(*export.Exports)) {
	a.mu.Lock()
	defer a.mu.Unlock()
	if !a.stopped {
		do(a.server.exports)
	}
}

func (a *analyzer) state() query.State {
	state := a.engine.State()
	a.export(func(e *export.Exports) {
		state.Limits, state.Findings = append(state.Limits, e.Limits()...), append(state.Findings, e.Findings()...)
		if a.badReload != nil {
			state.Findings = append(state.Findings, query.Finding{
				Problem: fmt.Sprintf("The config was not reloaded, so the old one is in use: %v.", a.badReload), Remedy: "Mend the file and send SIGHUP again."})
		}
	})
	return state
}

func (a *analyzer) reconfigure(cfg *config.Config, settings config.Serve, plan *export.Plan) {
	a.engine.Reconfigure(cfg, settings)
	a.export(func(e *export.Exports) { e.Reconfigure(plan) })
}

func (a *analyzer) Resume(incidents []model.Incident, now model.Time) {
	a.export(func(e *export.Exports) { e.Resume(incidents, now) })
	for _, in := range incidents {
		if in.Open {
			a.open[in.ID] = true
		}
	}
}

func (a *analyzer) Batch(b *model.Batch) {
	a.export(func(e *export.Exports) { e.Batch(b) })
	if tap := a.server.options.OnBatch; tap != nil {
		tap(b)
	}
}

func (a *analyzer) Window(w model.Window) {
	a.export(func(e *export.Exports) { e.Window(w) })
	if tap := a.server.options.OnWindow; tap != nil {
		tap(w)
	}
}

func (a *analyzer) Incident(in model.Incident, cutShort bool) {
	a.server.api.Publish(in)
	a.export(func(e *export.Exports) { e.Incident(in, cutShort) })
	if tap := a.server.options.OnIncident; tap != nil {
		tap(in)
	}
	logIncident(a.server.log, a.open, &in)
}

// Describe leaves the metrics unchecked: which there are depends on the traffic.
func (*analyzer) Describe(chan<- *prometheus.Desc) {}

func (a *analyzer) Collect(ch chan<- prometheus.Metric) {
	standings, send := a.engine.State().SLOs, func(chan<- prometheus.Metric) {}
	a.export(func(e *export.Exports) { send = e.Metrics(standings) })
	send(ch)
}
