package scenario

import (
	"cmp"
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
)

// Forever is the end of what lasts as long as the run.
const Forever = time.Duration(math.MaxInt64)

// Period is a part of the run, from Start up to End.
type Period struct{ Start, End time.Duration }

// Holds reports whether t lies in the period.
func (p Period) Holds(t time.Duration) bool { return p.Start <= t && t < p.End }

// Flow is traffic from one host to one service.
type Flow struct {
	Period
	From, To *Host
	Proto    uint8
	// SrcPort is that of the first connection. Each later one takes the next.
	SrcPort, DstPort uint16
	// Rate is in bit/s, and counts whole Ethernet frames of Size bytes.
	Rate float64
	Size int
	// Poisson spaces packets at random. Otherwise they are steady.
	Poisson bool
	// Connections share the rate. Each gives way to a new one after Lifetime, if that is set.
	Connections int
	Lifetime    time.Duration
	// Unmonitored traffic fills queues and port counters, and is in no other telemetry.
	Unmonitored bool
	Bursts      []Burst
}

// Burst is a period in which a flow leaves its usual rate.
type Burst struct {
	Period
	Rate float64
	// Cosine rises to Rate and falls back along one cosine period. Otherwise
	// the rate steps.
	Cosine bool
}

// RateAt returns the bit/s that the flow offers at time t.
func (f *Flow) RateAt(t time.Duration) float64 {
	if !f.Holds(t) {
		return 0
	}
	for _, b := range f.Bursts {
		switch {
		case !b.Holds(t):
		case b.Cosine:
			phase := 2 * math.Pi * float64(t-b.Start) / float64(b.End-b.Start)
			return f.Rate + (b.Rate-f.Rate)*(1-math.Cos(phase))/2
		default:
			return b.Rate
		}
	}
	return f.Rate
}

// SteadyUntil returns the time up to which the rate at t may be taken to hold.
func (f *Flow) SteadyUntil(t time.Duration) time.Duration {
	const cosineSteps = 1000
	if t < f.Start {
		return f.Start
	}
	until := f.End
	for _, b := range f.Bursts {
		switch {
		case t < b.Start:
			until = min(until, b.Start)
		case t < b.End && b.Cosine:
			until = min(until, b.End, t+1+(b.End-b.Start)/cosineSteps)
		case t < b.End:
			until = min(until, b.End)
		}
	}
	return until
}

// Port returns the source port of the flow's nth connection, counted from 0.
func (f *Flow) Port(n int) uint16 {
	if n == 0 {
		return f.SrcPort
	}
	return uint16(firstEphemeral + (int(f.SrcPort)-firstEphemeral+2*ephemeralPorts+n)%ephemeralPorts)
}

// The ports that clients choose from.
const (
	firstEphemeral = 32768
	ephemeralPorts = 28232
)

// The bounds of a flow. Sizes are of whole Ethernet frames.
const (
	MinSize        = 64
	MaxSize        = 9216
	maxConnections = 10_000
	maxRate        = 400e9
)

func (s *Scenario) readTraffic(v strict.Value) error {
	return v.List(func(v strict.Value) error {
		f := new(Flow)
		if err := s.readFlow(v, f); err != nil {
			return err
		}
		s.Flows = append(s.Flows, f)
		for _, b := range f.Bursts {
			if b.Start >= s.Duration {
				return v.Errorf("a burst starts at %s, but the run lasts only %s", b.Start, s.Duration)
			}
		}
		return s.checkStart(v, f.Start)
	})
}

func (s *Scenario) readFlow(v strict.Value, f *Flow) error {
	pattern, monitored := "", true
	f.Size, f.Connections = 1250, 1
	err := readPeriod(v, &f.Period, strict.Fields{
		"from": named(&f.From, "host", s.hosts), "to": named(&f.To, "host", s.hosts), "proto": readProto(&f.Proto),
		"sport": strict.Int(&f.SrcPort, 1, math.MaxUint16), "dport": strict.Int(&f.DstPort, 1, math.MaxUint16),
		"rate": readRate(&f.Rate), "size": strict.Int(&f.Size, MinSize, MaxSize), "pattern": strict.OneOf(&pattern, "steady", "poisson"),
		"connections": strict.Int(&f.Connections, 1, maxConnections), "lifetime": strict.Positive(&f.Lifetime, readTime),
		"monitored": strict.Bool(&monitored), "bursts": f.readBursts,
	}, "from", "to", "rate")
	switch {
	case err != nil:
		return err
	case f.From == f.To:
		return v.Errorf("goes from %s to itself", f.From.Name)
	case f.Rate == 0 && len(f.Bursts) == 0:
		return v.Errorf("has a rate of 0 and no bursts, so it sends nothing")
	}
	f.Poisson, f.Unmonitored = pattern == "poisson", !monitored
	s.fillPorts(f)
	return nil
}

// fillPorts gives a flow the protocol and ports that it left out.
func (s *Scenario) fillPorts(f *Flow) {
	const iperf, apart = 5001, 1009
	f.Proto, f.DstPort = cmp.Or(f.Proto, f.To.Proto, udp), cmp.Or(f.DstPort, f.To.Service, iperf)
	f.SrcPort = cmp.Or(f.SrcPort, uint16(firstEphemeral+(len(s.Flows)+1)*apart%ephemeralPorts))
}

func (f *Flow) readBursts(v strict.Value) error {
	return strict.Each(&f.Bursts, func(v strict.Value, b *Burst) error {
		var shape string
		fields := strict.Fields{"rate": readRate(&b.Rate), "shape": strict.OneOf(&shape, "step", "cosine")}
		if err := readPeriod(v, &b.Period, fields, "start", "end", "rate"); err != nil {
			return err
		}
		b.Cosine = shape == "cosine"
		for i := range f.Bursts {
			if other := &f.Bursts[i]; other != b && other.Start < b.End && b.Start < other.End {
				return v.Errorf("overlaps the burst from %s to %s", other.Start, other.End)
			}
		}
		return nil
	})(v)
}

func readRate(to *float64) strict.Reader {
	return func(v strict.Value) error {
		if err := strict.Rate(to)(v); err != nil || *to <= maxRate {
			return err
		}
		return v.Errorf("the highest rate is 400Gbit/s")
	}
}
