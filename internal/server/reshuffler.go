package server

import (
	"context"
	"fmt"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/ingest/reshuffle"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

// reshuffler hands what the receiver delivers to the collectors.
type reshuffler struct {
	receiver *receive.Receiver
	started  model.Time

	mu           sync.Mutex
	out          *reshuffle.Reshuffler
	now          model.Time
	taken, loops uint64
}

func (s *Server) reshuffle() error {
	out, err := reshuffle.New(reshuffle.Options{
		Collectors: s.started.Collectors, DeadAfter: s.started.DeadAfter,
		OnChange: func(collector string, alive bool) {
			if alive {
				s.log.Info("a collector answers again, and has its share back", "collector", collector)
			} else {
				s.log.Error("a collector does not answer, so its share goes to the others", "collector", collector)
			}
		},
	})
	if err != nil {
		return err
	}
	receiver, err := s.openReceiver()
	if err != nil {
		out.Close()
		return err
	}
	s.part = &reshuffler{receiver: receiver, started: receiver.Clock.Now(), out: out}
	s.service = withoutHistory(config.ReshufflerRole, s.part.state)
	s.logListening(receiver)
	return nil
}

func (r *reshuffler) run(ctx context.Context) {
	ticker := time.NewTicker(pipeline.Tick)
	defer ticker.Stop()
	r.advance()
	for {
		select {
		case <-r.receiver.Ready():
			r.take()
		case <-ticker.C:
			r.advance()
		case <-ctx.Done():
			r.receiver.Close()
			for deadline := time.Now().Add(closingTime); r.take() && time.Now().Before(deadline); {
				continue
			}
			r.mu.Lock()
			defer r.mu.Unlock()
			r.out.Close()
			return
		}
	}
}

func (r *reshuffler) advance() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.out.Advance(r.receiver.Clock.Now())
}

func (r *reshuffler) take() (more bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.now = r.receiver.Clock.Now()
	if more = r.receiver.Take(r.packet); !more {
		r.out.Flush()
	}
	return more
}

func (r *reshuffler) packet(p *receive.Packet) {
	switch r.taken++; {
	case p.IP:
		r.out.Packet(p.Time, r.now.Sub(p.Time), p.Data)
	case relay.Is(p.Data): // sent on, it could go round for ever
		r.loops++
	default:
		r.out.Datagram(p.Time, r.now.Sub(p.Time), p.From, p.Data)
	}
}

func (r *reshuffler) reconfigure(_ *config.Config, settings config.Serve, _ *export.Plan) {
	r.receiver.SetAllow(settings.Allow)
}

func (r *reshuffler) state() query.State {
	r.mu.Lock()
	defer r.mu.Unlock()
	stats := r.receiver.Stats()
	in := intakeOf(r.receiver, stats, r.taken-r.loops-r.out.Duplicates, map[string]uint64{})
	for reason, n := range map[string]uint64{notACollector: r.loops, nothingNew: r.out.Duplicates} {
		if n > 0 {
			in.Rejected[reason] = n
		}
	}
	state := query.State{Live: true, Now: r.receiver.Clock.Now(), Started: r.started, Intake: in, Forwarding: in.Used > 0}
	for _, m := range r.out.Members() {
		f := query.Finding{Problem: fmt.Sprintf("The collector at %s answers, and has been sent %s.", m.Name, model.Plural(m.Items, "record")), Harmless: true}
		if !m.Alive {
			f = query.Finding{Problem: fmt.Sprintf("The collector at %s does not answer.", m.Name),
				Remedy: "See that it runs with --role collector, allows this machine, and can send UDP back to it."}
		}
		if state.Findings = append(state.Findings, f); m.Failed > 0 {
			state.Findings = append(state.Findings, query.Finding{
				Problem: fmt.Sprintf("%s could not be sent to %s.", model.Plural(m.Failed, "record"), m.Name), Remedy: "Check the route to it, and the load on the link."})
		}
	}
	return state
}
