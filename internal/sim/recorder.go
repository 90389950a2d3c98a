package sim

import (
	"math/rand/v2"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

const (
	// longWait is the wait from which a queue counts as contended, unless an
	// objective is so tight that a quarter of its limit is less.
	longWait = 5 * time.Millisecond
	// calm is how long a queue must stay short for its contention to be over.
	calm = 500 * time.Millisecond
	// keptDelays bounds the delays kept for percentiles, over all flows.
	keptDelays = 16 << 20
)

// history is what has happened to a packet so far.
type history struct {
	// delay is its time inside nodes.
	delay    time.Duration
	queuedAt time.Duration
	// extra is the part of it that is above its flow's usual rate.
	extra float64
	// worst is what delayed it most, by worstBy.
	worst        *effect
	worstBy      time.Duration
	loop, detour *effect
}

// effect is what one fault, or one spell of contention, did to packets.
type effect struct {
	cause model.Cause
	port  *scenario.Port
	fault *scenario.Fault // nil for contention
	scenario.Period
	packets, lost uint64
	peak          time.Duration
	// left counts the packets of a path change by the port that they would have
	// taken, and took by the one that they did.
	left, took map[*scenario.Port]uint64
	// added is the bytes above the usual of each flow in a contended queue,
	// and brought those that a loop or a detour put there.
	added   map[*flow]float64
	brought map[*effect]float64
	broke   []string
}

func (e *effect) touch(now time.Duration) {
	if e.packets++; e.packets == 1 {
		e.Start = now
	}
	e.End = now
}

// flowTally is what became of one flow's packets.
type flowTally struct {
	delivered, lost uint64
	delays          sample
	judges          []*judge
}

// recorder watches every packet, and knows nothing of the telemetry. A nil
// recorder records nothing.
type recorder struct {
	s        *Sim
	longWait time.Duration
	effects  []*effect
	flows    []*flow
	judges   []*judge
	random   *rand.Rand
	room     int
}

func newRecorder(s *Sim) *recorder {
	sc := s.scenario
	r := &recorder{s: s, longWait: longWait, random: rand.New(rand.NewPCG(0, 0))}
	r.room = keptDelays / (1 + len(sc.Flows) + len(sc.Objectives))
	for i := range sc.Objectives {
		r.judges = append(r.judges, newJudge(&sc.Objectives[i], r))
		for _, t := range sc.Objectives[i].Latency {
			r.longWait = min(r.longWait, t.Limit/4)
		}
	}
	return r
}

var causes = map[scenario.FaultKind]model.Cause{
	scenario.SlowHop: model.SlowHop, scenario.ACLDrop: model.ReportedDrop, scenario.Blackhole: model.Blackhole,
	scenario.LossyLink: model.LossyLink, scenario.Loop: model.Loop,
	scenario.PathChange: model.PathChange, scenario.UnevenECMP: model.PathChange,
}

func (r *recorder) addFault(f *scenario.Fault) *effect {
	if r == nil {
		return nil
	}
	e := &effect{cause: causes[f.Kind], port: f.Port, fault: f, left: map[*scenario.Port]uint64{}, took: map[*scenario.Port]uint64{}}
	r.effects = append(r.effects, e)
	return e
}

func (r *recorder) addFlow(f *flow) {
	if r == nil {
		return
	}
	f.tally = new(flowTally)
	for _, j := range r.judges {
		anyPort := j.Match
		anyPort.SrcPort = nil
		if !f.Unmonitored && anyPort.Matches(&f.key) {
			f.tally.judges = append(f.tally.judges, j)
		}
	}
	r.flows = append(r.flows, f)
}

func (r *recorder) sent(p *packet) {
	if r == nil {
		return
	}
	// A flow that has run for less than half of the time so far has no usual rate.
	if f := p.flow; r.s.now < 2*f.Start {
		p.extra = 1
	} else if f.rate > f.Rate {
		p.extra = 1 - f.Rate/f.rate
	}
}

func (r *recorder) slowed(p *packet, e *effect, by time.Duration) {
	if r == nil {
		return
	}
	e.touch(r.s.now)
	e.peak = max(e.peak, by)
	if by > p.worstBy {
		p.worst, p.worstBy = e, by
	}
}

func (r *recorder) looped(p *packet, e *effect) {
	if r != nil && p.loop == nil {
		p.loop = e
		e.touch(r.s.now)
	}
}

func (r *recorder) moved(p *packet, e *effect, usual, instead *scenario.Port) {
	if r != nil {
		p.detour = e
		e.touch(r.s.now)
		e.left[usual]++
		if instead != nil {
			e.took[instead]++
		}
	}
}

// rerouted finds the link that, by being down, took a packet off its usual way.
func (r *recorder) rerouted(p *packet, usual, instead *scenario.Port) *effect {
	var cause *effect
	for _, e := range r.effects {
		if f := e.fault; f != nil && f.Kind == scenario.PathChange && f.Via == nil && f.Start <= r.s.now {
			if cause == nil || f.End >= r.s.now && r.crosses(p, f.Port) {
				cause = e
			}
		}
	}
	r.moved(p, cause, usual, instead)
	return cause
}

// crosses reports whether the packet's usual way goes over the port's link.
func (r *recorder) crosses(p *packet, link *scenario.Port) bool {
	return r.usuallyLeaves(p, link) || r.usuallyLeaves(p, link.Peer)
}

func (r *recorder) usuallyLeaves(p *packet, by *scenario.Port) bool {
	for at := p.flow.From.Port; at != nil; {
		out := r.s.usual.Choose(at.Node, p.flow.To, p.hash)
		if out == by {
			return true
		}
		at = out.Peer
	}
	return false
}

func (r *recorder) waited(p *packet, wait time.Duration) {
	if r != nil && wait >= r.longWait {
		jam := r.contended(p)
		jam.Start = min(jam.Start, p.queuedAt)
		jam.peak = max(jam.peak, wait)
		if wait > p.worstBy {
			p.worst, p.worstBy = jam, wait
		}
	}
}

func (r *recorder) overflowed(p *packet) *effect {
	if r == nil {
		return nil
	}
	return r.contended(p)
}

// contended adds a packet to the spell of contention at its port, planned or not.
func (r *recorder) contended(p *packet) *effect {
	out := p.out
	if out.jam == nil || r.s.now-out.jam.End > calm {
		out.jam = &effect{cause: model.Contention, port: out.Port, added: map[*flow]float64{}, brought: map[*effect]float64{}}
		r.effects = append(r.effects, out.jam)
	}
	jam, size := out.jam, float64(p.flow.Size)
	jam.touch(r.s.now)
	switch {
	case p.loop != nil:
		jam.brought[p.loop] += size
	case p.detour != nil && !r.usuallyLeaves(p, out.Port):
		jam.brought[p.detour] += size
		jam.added[p.flow] += size
	case p.extra > 0:
		jam.added[p.flow] += size * p.extra
	}
	return jam
}

func (r *recorder) delivered(p *packet) {
	if r == nil {
		return
	}
	t := p.flow.tally
	t.delivered++
	t.delays.add(p.delay, r)
	blame := p.worst
	if p.loop != nil {
		blame = p.loop
	} else if p.detour != nil && 2*p.worstBy < p.delay {
		blame = p.detour
	}
	for _, j := range t.judges {
		j.add(p, false, blame)
	}
}

func (r *recorder) lost(p *packet, blame *effect) {
	if r == nil {
		return
	}
	if p.loop != nil {
		blame = p.loop
	}
	if blame != nil {
		if blame.lost++; blame.cause != model.Contention && blame != p.loop && blame != p.detour {
			blame.touch(r.s.now)
		}
	}
	p.flow.tally.lost++
	for _, j := range p.flow.tally.judges {
		j.add(p, true, blame)
	}
}

// sample keeps every delay while there is room, and after that a fair sample.
type sample struct {
	kept []time.Duration
	seen int
	max  time.Duration
}

func (s *sample) add(d time.Duration, r *recorder) {
	s.seen++
	s.max = max(s.max, d)
	if len(s.kept) < r.room {
		s.kept = append(s.kept, d)
	} else if i := r.random.IntN(s.seen); i < len(s.kept) {
		s.kept[i] = d
	}
}

// percentiles are by nearest rank.
func (s *sample) percentiles() Percentiles {
	if len(s.kept) == 0 {
		return Percentiles{}
	}
	slices.Sort(s.kept)
	rank := func(percent int) time.Duration { return s.kept[(len(s.kept)*percent+99)/100-1] }
	return Percentiles{P50: rank(50), P95: rank(95), P99: rank(99), Max: s.max}
}
