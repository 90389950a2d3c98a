package server

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"path/filepath"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/room"
	"github.com/hopsight/hopsight/internal/store/clickhouse"
	"github.com/hopsight/hopsight/internal/store/local"
	"github.com/hopsight/hopsight/internal/store/memory"
)

// part is the work of a role that has no collector: the analyzer or a reshuffler.
type part interface {
	// run returns once ctx has ended and the part has let go of what it holds.
	run(ctx context.Context)
	state() query.State
	reconfigure(*config.Config, config.Serve, *export.Plan)
}

// shared is a server's hold on ClickHouse.
type shared struct {
	*clickhouse.Store
	name string
	lock *os.File
}

func checkRole(settings config.Serve, reading bool) error {
	switch role := settings.Role; {
	case reading && role != "":
		return fmt.Errorf("--read serves a capture from memory, so it cannot be a %s", role)
	case role == config.ReshufflerRole && len(settings.Collectors) == 0:
		return errors.New("a reshuffler needs --collectors, such as 192.0.2.11:32766,192.0.2.12:32766")
	case role != "" && role != config.ReshufflerRole && settings.Store == "":
		return fmt.Errorf("the %s role needs --store, such as clickhouse://192.0.2.20:8123/hopsight", role)
	}
	return nil
}

// defaultHTTP leaves the usual port to the one process that answers questions.
func defaultHTTP(role config.Role, usual string) string {
	if role == config.CollectorRole || role == config.ReshufflerRole {
		return "127.0.0.1:0"
	}
	return usual
}

func sharedRetention(settings config.Serve) clickhouse.Retention {
	return clickhouse.Retention{Keep: settings.Keep, KeepFine: settings.KeepFine, MaxBytes: uint64(settings.MaxSize)}
}

func (s *Server) openHistory(ctx context.Context) error {
	switch {
	case s.started.Role == config.ReshufflerRole:
		return nil
	case s.started.Store == "":
		return s.openFolder()
	}
	sh := &shared{}
	s.shared = sh
	o := clickhouse.Options{Warn: func(message string, err error) { s.log.Warn(message, "error", err) }}
	if s.started.Role != config.AnalyzerRole { // which can work out again whatever it did not store
		var err error
		if sh.lock, err = local.Lock(s.started.Data); err != nil {
			return fmt.Errorf("cannot use the data folder %s: %w", s.started.Data, err)
		}
		o.Dir = filepath.Join(s.started.Data, "spool")
	}
	if s.started.Role == config.CollectorRole {
		sh.name = cmp.Or(s.started.Name, defaultName(s.started))
		o.Name, o.SpoolBytes, o.Patient = sh.name, s.started.MaxSize, true
	} else {
		o.Retention = new(sharedRetention(s.started))
	}
	var err error
	if sh.Store, err = clickhouse.Open(ctx, s.started.Store, o); err != nil {
		return err
	}
	s.options.Store = sh.Store
	s.log.Info("keeping history", "clickhouse", sh.String())
	return nil
}

// defaultName is the same from run to run, and differs between collectors on one machine.
func defaultName(settings config.Serve) string {
	host, _ := os.Hostname() // the address tells them apart without it
	address := settings.Listen[0]
	if parsed, err := netip.ParseAddrPort(address); err == nil && parsed.Port() == 0 || address == ":0" {
		data, _ := filepath.Abs(settings.Data)
		return host + ":" + data
	}
	if address[0] == ':' {
		return host + address
	}
	return host + "/" + address
}

func (sh *shared) close() (err error) {
	if sh.Store != nil {
		err = sh.Close()
	}
	if sh.lock != nil {
		_ = sh.lock.Close() // it holds nothing
	}
	return err
}

// limits describes the spool.
func (sh *shared) limits() []query.Limit {
	b := sh.Backlog()
	return []query.Limit{{
		Name: "bytes waiting for ClickHouse", Used: uint64(b.Bytes), Max: uint64(b.MaxBytes), Hits: b.Shed,
		Effect: "the oldest waiting rows are given up", Remedy: "Bring ClickHouse back sooner, or give the collector a larger max_size.",
	}}
}

func (sh *shared) findings() []query.Finding {
	b := sh.Backlog()
	if b.Away == nil {
		return nil
	}
	return []query.Finding{{
		Problem: fmt.Sprintf("Rows wait in the spool, in %d batches: %v.", b.Batches, b.Away), Remedy: "Bring ClickHouse back. They are then sent.",
	}}
}

// withoutHistory answers for a role that must stay up while ClickHouse is away.
func withoutHistory(role config.Role, state func() query.State) *query.Service {
	return query.New(memory.New(0), func() query.State {
		s := state()
		s.SLOs, s.Doubt = nil, "this is a "+string(role)
		s.Findings = append([]query.Finding{{
			Problem: fmt.Sprintf("This is a %s, which judges nothing and keeps no history.", role), Remedy: "Ask the analyzer.", Harmless: true,
		}}, s.Findings...)
		return s
	})
}

func (s *Server) openReceiver() (*receive.Receiver, error) {
	o := &s.options
	return receive.Open(receive.Options{
		Listen: s.started.Listen, Allow: s.started.Allow, Raw: !o.UDPOnly, XDP: s.started.XDP, Clock: s.clock,
		QueueBytes: cmp.Or(o.QueueBytes, room.Share(receive.DefaultQueueBytes, 2)),
	})
}

func (s *Server) logListening(receiver *receive.Receiver) {
	for _, addr := range receiver.Addrs() {
		s.log.Info("listening", "udp", addr.String())
	}
	if err := receiver.XDPError(); err != nil {
		s.log.Warn("cannot use XDP, so sockets take everything", "device", s.started.XDP, "why", err)
	} else if s.started.XDP != "" {
		s.log.Info("listening", "xdp", s.started.XDP)
	}
	if err := receiver.RawError(); err != nil {
		s.log.Info("not listening for GRE mirrors or IntSight reports", "why", err)
	}
}

// startPart runs the part until stopPart.
func (s *Server) startPart() {
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan struct{})
	s.stopPart = func() { cancel(); <-done }
	go func() {
		defer close(done)
		s.part.run(ctx)
	}()
}
