// Package sim is a seeded packet-level simulator. Its nodes work on packet
// bytes and send real reports, and it keeps the truth to check them against.
package sim

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// DefaultStart is when a run begins unless told otherwise: 2026-01-05 02:14:00 UTC.
const DefaultStart = model.Time(1767579240 * time.Second)

// Options says how to run a scenario. The same options give the same bytes.
type Options struct {
	Seed uint64
	// Telemetry is what the nodes send. The default is Pathwise.
	Telemetry Telemetry
	// Start is the time at which the run begins, or 0 for DefaultStart.
	Start model.Time
	// OnFrame takes each report that reaches the collector, in time order.
	OnFrame func(*model.Frame)
	// OnDatagram takes the UDP payload of each such report that has one.
	OnDatagram func(t model.Time, from model.Addr, payload []byte)
	// Truth keeps what [Sim.Truth] needs. It grows with the run, so an endless run leaves it off.
	Truth bool
}

// Stats counts what has happened so far.
type Stats struct {
	// Packets were sent by hosts, and made Hops steps between them.
	Packets uint64 `json:"packets"`
	Hops    uint64 `json:"hops"`
	Lost    uint64 `json:"lost"`
	// Reports are the packets sent to the collector, and ReportBytes their
	// Ethernet frames. Both include the ReportsLost.
	Reports     uint64 `json:"reports"`
	ReportBytes uint64 `json:"report_bytes"`
	ReportsLost uint64 `json:"reports_lost"`
	// TrafficBytes and HeaderBytes are summed over every port that a packet
	// left by. HeaderBytes is what in-band telemetry added.
	TrafficBytes uint64 `json:"traffic_bytes"`
	HeaderBytes  uint64 `json:"header_bytes"`
}

// Sim is one run. It is not safe for concurrent use.
type Sim struct {
	scenario *scenario.Scenario
	opts     Options
	now      time.Duration
	agenda   agenda
	nodes    []node
	ports    []port
	// usual is the routes with nothing wrong, and routes those in force.
	usual, routes *scenario.Routes
	down          []*fault
	free          *packet
	flows         int
	// Each kind of chance has its own stream, so that the traffic is the same
	// under every kind of telemetry.
	linkLoss, reportLoss *rand.Rand
	plane                plane
	collector            collector
	truth                *recorder
	stats                Stats
}

// The random streams of a seed. Flows take those from flowStreams on.
const (
	clockStream = iota
	linkStream
	reportStream
	flowStreams
)

// New returns a simulation at time zero.
func New(sc *scenario.Scenario, opts Options) (*Sim, error) {
	if opts.Start == 0 {
		opts.Start = DefaultStart
	}
	if opts.Telemetry == "" {
		opts.Telemetry = Pathwise
	}
	s := &Sim{scenario: sc, opts: opts, usual: sc.Routes()}
	s.routes, s.linkLoss, s.reportLoss = s.usual, s.stream(linkStream), s.stream(reportStream)
	s.build()
	if opts.Truth {
		s.truth = newRecorder(s)
	}
	var err error
	if s.plane, err = newPlane(s); err != nil {
		return nil, err
	}
	for _, f := range sc.Faults {
		s.addFault(f)
	}
	for _, f := range sc.Flows {
		s.addFlow(f)
	}
	s.agenda.push(tickEvery, ticker{})
	return s, nil
}

func (s *Sim) stream(n uint64) *rand.Rand {
	return rand.New(rand.NewPCG(model.Mix(s.opts.Seed, n), n))
}

// Now returns how long the run has lasted.
func (s *Sim) Now() time.Duration { return s.now }

// Time returns the collector's clock.
func (s *Sim) Time() model.Time { return s.opts.Start.Add(s.now) }

// Stats returns the counts so far.
func (s *Sim) Stats() Stats { return s.stats }

// RunUntil advances to time t. Traffic goes on past the scenario's duration
// for a caller that keeps asking.
func (s *Sim) RunUntil(t time.Duration) {
	for len(s.agenda) > 0 && s.agenda[0].at < t {
		next := s.agenda.pop()
		s.now = next.at
		next.actor.act(s)
	}
	s.now = max(s.now, t)
}

// Run runs to the end of the scenario and finishes.
func (s *Sim) Run() {
	s.RunUntil(s.scenario.Duration)
	s.Finish()
}

// Inject starts a fault. Its period counts from now.
func (s *Sim) Inject(f scenario.Fault) error {
	if f.Port == nil || f.Port.Index >= len(s.ports) || s.ports[f.Port.Index].Port != f.Port {
		return fmt.Errorf("the %s fault is not at a port of scenario %s", f.Kind, s.scenario.Name)
	}
	f.Period = s.fromNow(f.Period)
	s.addFault(&f)
	return nil
}

// AddFlow starts more traffic. Its period and its bursts count from now.
func (s *Sim) AddFlow(f scenario.Flow) error {
	if f.From == nil || f.To == nil || s.scenario.Host(f.From.Name) != f.From || s.scenario.Host(f.To.Name) != f.To {
		return fmt.Errorf("the flow is not between hosts of scenario %s", s.scenario.Name)
	}
	if f.Connections < 1 || f.Size < scenario.MinSize {
		return errors.New("the flow needs a size and a number of connections")
	}
	f.Period, f.Bursts = s.fromNow(f.Period), append([]scenario.Burst(nil), f.Bursts...)
	for i := range f.Bursts {
		f.Bursts[i].Period = s.fromNow(f.Bursts[i].Period)
	}
	s.addFlow(&f)
	return nil
}

func (s *Sim) fromNow(p scenario.Period) scenario.Period {
	return scenario.Period{Start: s.now + p.Start, End: s.now + min(p.End, scenario.Forever-s.now)}
}

// Finish ends the run: hosts stop sending, the packets on their way arrive,
// and the nodes send the reports that they still hold.
func (s *Sim) Finish() {
	for drained := false; !drained; {
		drained = true
		for _, e := range s.agenda {
			switch a := e.actor.(type) {
			case *flow:
				a.stopped = true
			case *packet, *port:
				drained = false
			}
		}
		if !drained {
			s.RunUntil(s.now + tickEvery)
		}
	}
	s.plane.finish()
}
