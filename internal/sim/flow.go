package sim

import (
	"math/rand/v2"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// flow sends one scenario flow's packets.
type flow struct {
	*scenario.Flow
	index   int
	random  *rand.Rand
	key     model.Flow
	sent    uint64
	stopped bool
	// rate holds until the time steady.
	rate   float64
	steady time.Duration
	tally  *flowTally
}

func (s *Sim) addFlow(spec *scenario.Flow) {
	f := &flow{Flow: spec, index: s.flows, random: s.stream(flowStreams + uint64(s.flows)), key: spec.Key(0)}
	s.flows++
	s.truth.addFlow(f)
	f.wait(s, f.random.Float64())
}

func (f *flow) act(s *Sim) {
	if f.stopped {
		return
	}
	p := s.newPacket()
	p.flow, p.routes, p.key = f, s.routes, f.key
	p.key.SrcPort = f.Port(f.connection(s.now))
	p.hash = scenario.Hash(&p.key)
	p.write(f.sent)
	f.sent++
	s.stats.Packets++
	s.truth.sent(p)
	s.travel(p, &s.ports[f.From.Port.Index], s.now)

	if f.Poisson {
		f.wait(s, f.random.ExpFloat64())
	} else {
		// Without jitter, steady flows lock in phase and a full queue always drops the same one.
		f.wait(s, 0.9+0.2*f.random.Float64())
	}
}

// connection picks the connection that sends now. Their lifetimes are staggered.
func (f *flow) connection(now time.Duration) int {
	slot := int(f.sent % uint64(f.Connections))
	if f.Poisson && f.Connections > 1 {
		slot = f.random.IntN(f.Connections)
	}
	if f.Lifetime == 0 {
		return slot
	}
	stagger := f.Lifetime / time.Duration(f.Connections) * time.Duration(slot)
	return slot + f.Connections*int((now-f.Start+stagger)/f.Lifetime)
}

// wait schedules the next packet for when the flow has earned that many packets' worth of bits.
func (f *flow) wait(s *Sim, packets float64) {
	bits := packets * float64(8*f.Size)
	for t := s.now; t < f.End; t = f.steady {
		if t >= f.steady {
			f.rate, f.steady = f.RateAt(t), f.SteadyUntil(t)
		}
		earned := f.rate * float64(f.steady-t) * 1e-9
		if bits < earned {
			s.agenda.push(t+time.Duration(bits/f.rate*1e9), f)
			return
		}
		bits -= earned
	}
}
