// Package filter is the one language in which people select traffic. It uses
// tcpdump's words, and refuses anything that it does not understand.
package filter

import (
	"net/netip"

	"github.com/hopsight/hopsight/internal/model"
)

// Op says what an expression tests.
type Op uint8

// The operators. The first three join other expressions; the rest are terms.
const (
	And Op = iota
	Or
	Not
	// Net tests an address against Expr.Net. A host is a full-length prefix.
	Net
	// Port tests a transport port against Expr.Ports.
	Port
	// Proto tests the IP protocol against Expr.Proto.
	Proto
	// Node tests whether the traffic crossed Expr.Node.
	Node
	// Number tests the number of a flow that has no addresses.
	Number
)

// Side says which end of a flow a term tests. The ends of a Node term are the
// first and the last node of the path.
type Side uint8

// The sides.
const (
	Either Side = iota
	Src
	Dst
)

// Expr is a parsed filter. The nil Expr matches everything. A term is false
// for a flow whose telemetry did not give the field that it tests.
type Expr struct {
	Op   Op
	Args []*Expr // two or more for And and Or, one for Not

	Side   Side
	Net    netip.Prefix
	Ports  model.PortRange
	Proto  uint8
	Node   model.Node
	Number uint32
}

// All returns the filter that needs each of parts. It skips nil ones.
func All(parts ...*Expr) *Expr {
	var args []*Expr
	for _, part := range parts {
		switch {
		case part == nil:
		case part.Op == And:
			args = append(args, part.Args...)
		default:
			args = append(args, part)
		}
	}
	return join(And, args)
}

// Any returns the filter that needs one of parts. A nil part, or none at all,
// makes it match everything.
func Any(parts ...*Expr) *Expr {
	var args []*Expr
	for _, part := range parts {
		switch {
		case part == nil:
			return nil
		case part.Op == Or:
			args = append(args, part.Args...)
		default:
			args = append(args, part)
		}
	}
	return join(Or, args)
}

func join(op Op, args []*Expr) *Expr {
	switch len(args) {
	case 0:
		return nil
	case 1:
		return args[0]
	}
	return &Expr{Op: op, Args: args}
}

// OfMatch returns the filter that selects an objective's flows.
func OfMatch(m model.Match) *Expr {
	var parts []*Expr
	if m.Src.IsValid() {
		parts = append(parts, &Expr{Op: Net, Side: Src, Net: m.Src})
	}
	if m.Dst.IsValid() {
		parts = append(parts, &Expr{Op: Net, Side: Dst, Net: m.Dst})
	}
	if m.Proto != nil {
		parts = append(parts, &Expr{Op: Proto, Proto: *m.Proto})
	}
	if m.SrcPort != nil {
		parts = append(parts, &Expr{Op: Port, Side: Src, Ports: *m.SrcPort})
	}
	if m.DstPort != nil {
		parts = append(parts, &Expr{Op: Port, Side: Dst, Ports: *m.DstPort})
	}
	return All(parts...)
}

// OfFlow returns the filter that selects f. A zero port, as
// [model.Flow.Service] leaves, stands for any port.
func OfFlow(f model.Flow) *Expr {
	switch f.Kind {
	case model.NoFlow:
		return nil
	case model.NumberedFlow:
		return &Expr{Op: Number, Number: f.Number()}
	}
	src, dst := f.Src.IP(), f.Dst.IP()
	m := model.Match{Src: netip.PrefixFrom(src, src.BitLen()), Dst: netip.PrefixFrom(dst, dst.BitLen())}
	if f.Kind >= model.ProtoFlow {
		m.Proto = &f.Proto
	}
	if f.SrcPort != 0 {
		m.SrcPort = &model.PortRange{Low: f.SrcPort, High: f.SrcPort}
	}
	if f.DstPort != 0 {
		m.DstPort = &model.PortRange{Low: f.DstPort, High: f.DstPort}
	}
	return OfMatch(m)
}

// Match reports whether a flow that took the given steps is selected.
func (e *Expr) Match(f *model.Flow, steps []model.Step) bool {
	if e == nil {
		return true
	}
	switch e.Op {
	case And, Or:
		for _, arg := range e.Args {
			if arg.Match(f, steps) == (e.Op == Or) {
				return e.Op == Or
			}
		}
		return e.Op == And
	case Not:
		return !e.Args[0].Match(f, steps)
	case Net:
		return f.Kind >= model.HostFlow &&
			(e.Side != Dst && e.Net.Contains(f.Src.IP()) || e.Side != Src && e.Net.Contains(f.Dst.IP()))
	case Port:
		return f.Kind == model.PortFlow && (e.Side != Dst && e.hasPort(f.SrcPort) || e.Side != Src && e.hasPort(f.DstPort))
	case Proto:
		return f.Kind >= model.ProtoFlow && f.Proto == e.Proto
	case Number:
		return f.Kind == model.NumberedFlow && f.Number() == e.Number
	case Node:
		for i := range steps {
			if steps[i].Node == e.Node && (e.Side == Either || e.Side == Src && i == 0 || e.Side == Dst && i == len(steps)-1) {
				return true
			}
		}
	}
	return false
}

func (e *Expr) hasPort(port uint16) bool { return e.Ports.Low <= port && port <= e.Ports.High }

// Possible reports whether any row of some set could match, so that a store
// can skip the set. could says whether a term can hold for some row of it, and
// answers true when it does not know.
func (e *Expr) Possible(could func(term *Expr) bool) bool { return e.possible(could, false) }

func (e *Expr) possible(could func(*Expr) bool, negated bool) bool {
	if e == nil {
		return true
	}
	switch e.Op {
	case Not:
		return e.Args[0].possible(could, !negated)
	case And, Or:
		oneIsEnough := (e.Op == Or) != negated
		for _, arg := range e.Args {
			if arg.possible(could, negated) == oneIsEnough {
				return oneIsEnough
			}
		}
		return !oneIsEnough
	}
	return negated || could(e)
}

// Uses reports whether op occurs in the filter, so that a store can leave
// unread the columns that no term tests.
func (e *Expr) Uses(op Op) bool {
	if e == nil {
		return false
	}
	for _, arg := range e.Args {
		if arg.Uses(op) {
			return true
		}
	}
	return e.Op == op
}
