package sim

import (
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// fault is a scenario fault in a run.
type fault struct {
	*scenario.Fault
	active bool
	// effect is what it has done, if the truth is kept.
	effect *effect
}

func (s *Sim) addFault(spec *scenario.Fault) {
	s.agenda.push(spec.Start, &fault{Fault: spec, effect: s.truth.addFault(spec)})
}

// act begins the fault, and later ends it.
func (f *fault) act(s *Sim) {
	if f.active = !f.active; f.active && f.End != scenario.Forever {
		s.agenda.push(f.End, f)
	}
	at := &s.ports[f.Port.Index]
	switch {
	case f.takesLinkDown():
		s.down = toggle(s.down, f, f.active)
		s.routes = s.usual
		if len(s.down) > 0 {
			ports := make([]*scenario.Port, len(s.down))
			for i, d := range s.down {
				ports[i] = d.Port
			}
			s.routes = s.scenario.Routes(ports...)
		}
	case f.Kind == scenario.Loop || f.Kind == scenario.PathChange || f.Kind == scenario.UnevenECMP:
		at.node.detours = toggle(at.node.detours, f, f.active)
	default:
		at.faults = toggle(at.faults, f, f.active)
	}
}

func (f *fault) takesLinkDown() bool { return f.Kind == scenario.PathChange && f.Via == nil }

func toggle(list []*fault, f *fault, in bool) []*fault {
	if in {
		return append(list, f)
	}
	return slices.DeleteFunc(list, func(o *fault) bool { return o == f })
}

// picks reports whether the packet's connection is among the fault's share.
func (f *fault) picks(p *packet) bool {
	return f.Match.Matches(&p.key) && float64(model.Mix(p.hash, ^uint64(f.Port.Index))>>11) < f.Share*(1<<53)
}

// route sets the packet's way out. If there is none it returns what is to blame.
func (s *Sim) route(p *packet) *effect {
	at := p.in.node
	out := p.routes.Choose(at.Node, p.flow.To, p.hash)
	var blame *effect
	if p.routes != s.usual && p.detour == nil && s.truth != nil {
		if usual := s.usual.Choose(at.Node, p.flow.To, p.hash); usual != out {
			blame = s.truth.rerouted(p, usual, out)
		}
	}
	for _, f := range at.detours {
		switch {
		case f.Kind == scenario.Loop && p.in.Port == f.Port && f.picks(p):
			out = f.Port
			s.truth.looped(p, f.effect)
		case f.Kind == scenario.PathChange && out == f.Port && p.in.Port != f.Via && f.picks(p):
			s.truth.moved(p, f.effect, out, f.Via)
			out = f.Via
		case f.Kind == scenario.UnevenECMP && out != f.Port && f.picks(p) &&
			slices.Contains(p.routes.Next(at.Node, p.flow.To.Port.Node), f.Port):
			s.truth.moved(p, f.effect, out, f.Port)
			out = f.Port
		}
	}
	if p.out = nil; out != nil {
		p.out = &s.ports[out.Index]
	}
	return blame
}

// admit applies the faults in front of a queue, and reports whether the packet may join it now.
func (s *Sim) admit(p *packet) bool {
	until := s.now
	for _, f := range p.out.faults {
		switch {
		case f.Kind == scenario.ACLDrop && f.picks(p):
			s.drop(p, denied, f.effect)
			return false
		case f.Kind == scenario.SlowHop && f.picks(p):
			until += f.Delay
			s.truth.slowed(p, f.effect, f.Delay)
		}
	}
	if p.held = until > s.now; p.held {
		s.agenda.push(until, p)
	}
	return !p.held
}

// survives applies the faults of a link, and reports whether the packet crossed it.
func (s *Sim) survives(p *packet) bool {
	for _, f := range p.out.faults {
		if f.Kind == scenario.Blackhole && f.picks(p) ||
			f.Kind == scenario.LossyLink && f.Match.Matches(&p.key) && s.linkLoss.Float64() < f.Share {
			s.lose(p, f.effect)
			return false
		}
	}
	return true
}
