// Package server is the live collector: it receives telemetry, runs the same
// engine on it as analyze does, keeps history, and answers over HTTP.
package server

import (
	"cmp"
	"context"
	"errors"
	"io"
	"log/slog"
	"net/http"
	"net/netip"
	"sync"

	"github.com/prometheus/client_golang/prometheus"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/room"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/local"
)

// Where a collector listens and keeps history unless told otherwise.
const (
	DefaultListen = ":32766"
	DefaultData   = "hopsight-data"
)

// Options are a server's settings. Each may be left out.
type Options struct {
	Config *config.Config
	// Flags overrule the config's "serve" section, also after a reload.
	Flags config.Serve
	// Token, if set, is needed to ask anything.
	Token string
	// Store is used in place of a data folder. The caller closes it. Its
	// writing methods must not block.
	Store store.Store
	// UDPOnly leaves out the raw sockets for mirrors and IntSight reports.
	UDPOnly bool
	// QueueBytes bounds the datagrams that wait to be decoded.
	QueueBytes int
	// Wall is read in place of the system's clock.
	Wall func() model.Time

	// ClearInfluxDB empties the config's database once the ports are open.
	ClearInfluxDB bool
	// EchoPoints gets each line that InfluxDB took.
	EchoPoints io.Writer

	// Read is captures to load and serve in place of live traffic.
	Read  []string
	Stdin io.Reader

	// The taps run on the goroutine that collects, and must neither block nor
	// ask the server anything.
	OnBatch    func(*model.Batch)
	OnWindow   func(model.Window)
	OnIncident func(model.Incident)

	// These three go to [api.Options].
	Page     http.Handler
	Routes   map[string]http.Handler
	Registry *prometheus.Registry

	Log *slog.Logger
}

// Server is a running collector.
type Server struct {
	options Options
	log     *slog.Logger
	endLog  func()
	web     *web
	api     *api.Server
	service *query.Service
	// folder is nil if history is kept elsewhere, and collector is nil for a capture.
	folder    *local.Store
	clock     *receive.Clock
	ageing    ageing
	collector *collector
	exports   *export.Exports

	// shared is set if history is in ClickHouse, and part for an analyzer or a reshuffler.
	shared   *shared
	part     part
	stopPart func()

	failed    chan error
	reloading sync.Mutex
	// started is the settings that only a restart changes.
	started config.Serve
	close   func() error
}

// Start returns once the server receives and answers. ctx can cut short the
// loading of a capture, and has no effect after that.
func Start(ctx context.Context, o Options) (*Server, error) {
	o.Config = cmp.Or(o.Config, &config.Config{})
	log, endLog := queued(o.Log)
	s := &Server{options: o, log: quiet(log), endLog: endLog, failed: make(chan error, 1)}
	s.started, s.close = s.settings(o.Config), sync.OnceValue(s.stop)
	// Those who share history must keep to the times that they have told the others.
	s.clock = &receive.Clock{Wall: o.Wall, MayReturn: s.started.Role == "" && s.started.Store == ""}
	if err := s.start(ctx); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	return s, nil
}

func (s *Server) settings(cfg *config.Config) config.Serve {
	given := s.options.Flags.Over(cfg.Serve)
	return given.Over(config.Serve{Listen: []string{DefaultListen}, HTTP: defaultHTTP(given.Role, api.DefaultAddr), Data: DefaultData})
}

func (s *Server) start(ctx context.Context) (err error) {
	o := &s.options
	if err := cmp.Or(checkRole(s.started, len(o.Read) > 0), checkExposure(s.started.HTTP, o.Token)); err != nil {
		return err
	}
	// The folder comes before the ports: "another hopsight is using it" says
	// more than "address in use".
	if len(o.Read) == 0 && o.Store == nil {
		if err := s.openHistory(ctx); err != nil {
			return err
		}
	}
	if s.web, err = listenHTTP(s.started); err != nil {
		return err
	}
	switch {
	case len(o.Read) > 0:
		err = s.load(ctx)
	case s.started.Role == config.AnalyzerRole:
		err = s.analyze(ctx)
	case s.started.Role == config.ReshufflerRole:
		err = s.reshuffle()
	default:
		err = s.listen(ctx)
	}
	if err != nil {
		return err
	}

	var metrics []prometheus.Collector
	if s.collector != nil {
		metrics = append(metrics, exportMetrics{s.collector})
	} else if a, ok := s.part.(*analyzer); ok {
		metrics = append(metrics, a)
	}
	var probes api.Probes
	// One collector of several sees only some copies, and would give wrong verdicts.
	if s.collector != nil && s.started.Role != config.CollectorRole {
		probes = s.collector
	}
	s.api = api.New(s.service, api.Options{
		Probes: probes,
		Token:  o.Token, Hosts: s.started.HTTPHosts, Page: o.Page, Routes: o.Routes, Registry: o.Registry, Collectors: metrics, Log: s.log,
	})
	if s.collector != nil {
		s.collector.start()
	} else if s.part != nil {
		s.startPart()
	}
	s.web.serve(s.api, s.log, s.failed)
	if !s.web.isLoopback() && !s.web.hasTLS() {
		s.log.Warn("the token crosses the network in clear text: give --tls-cert and --tls-key, or put a TLS proxy in front")
	}
	s.log.Info("serving", "url", s.URL())
	return nil
}

func (s *Server) openFolder() (err error) {
	s.folder, err = local.Open(s.started.Data, local.Options{
		Retention: retention(s.started), Now: s.clock.Now, Ageing: s.ageing.now,
		MaxPending: room.Share(local.DefaultMaxPending, 1), Warn: func(text string) { s.log.Warn(text) },
	})
	if err == nil {
		s.options.Store = s.folder
		saved, _ := s.folder.Recall(ageingName) // without it, the wall clock is believed
		s.ageing.resume(saved)
		s.folder.Remember(ageingName, s.ageing.saved())
		s.log.Info("keeping history", "data", s.started.Data)
	}
	return err
}

func retention(settings config.Serve) local.Retention {
	return local.Retention{Keep: settings.Keep, KeepFine: settings.KeepFine, MaxBytes: uint64(settings.MaxSize)}
}

func (s *Server) listen(ctx context.Context) error {
	o := &s.options
	plan, err := export.NewPlan(o.Config)
	if err != nil {
		return err
	}
	if s.folder != nil {
		s.resumeClock(ctx)
	}
	s.exports = s.newExports(plan, s.clock.Now())
	lastID, err := s.resumeIncidents(ctx)
	if err != nil {
		return err
	}
	receiver, err := s.openReceiver()
	if err != nil {
		return err
	}
	s.collector = newCollector(s, receiver, plan, lastID)
	if s.service = query.New(o.Store, s.collector.state); s.collector.inlet != nil {
		s.service = withoutHistory(config.CollectorRole, s.collector.state)
	}
	if o.ClearInfluxDB {
		if err := plan.ClearDatabase(ctx); err != nil {
			return err
		}
	}
	s.logListening(receiver)
	return nil
}

// URL returns where the API is served.
func (s *Server) URL() string { return s.web.url() }

// Addrs returns the UDP addresses that take reports.
func (s *Server) Addrs() []netip.AddrPort {
	if r, ok := s.part.(*reshuffler); ok {
		return r.receiver.Addrs()
	} else if s.collector == nil {
		return nil
	}
	return s.collector.receiver.Addrs()
}

// Service answers the API's questions within the process.
func (s *Server) Service() *query.Service { return s.service }

// Failed yields an error if the server stops answering by itself.
func (s *Server) Failed() <-chan error { return s.failed }

// Close stops receiving, judges what has been received, writes it, and stops
// answering.
func (s *Server) Close() error { return s.close() }

func (s *Server) stop() error {
	defer s.endLog()
	if s.api != nil {
		s.log.Info("stopping")
	}
	if s.collector != nil {
		s.collector.close()
		s.exports = s.collector.exports
	} else if s.stopPart != nil {
		s.stopPart()
	} else if s.exports != nil {
		s.exports.Suspend()
	}
	if s.exports != nil {
		defer s.exports.Wait()
	}
	if s.folder != nil {
		// Before the wait for clients, in case whoever is stopping us will not wait.
		_ = s.folder.Flush()
	}
	if s.api != nil {
		s.api.Close()
	}
	if s.web != nil {
		s.web.close()
	}
	if s.folder != nil {
		return s.folder.Close()
	} else if s.shared != nil {
		return s.shared.close()
	}
	return nil
}
