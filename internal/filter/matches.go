package filter

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/hopsight/hopsight/internal/model"
)

// Matches returns at most limit matches that together select what the filter
// does, for a node that can test only one packet's headers.
func (e *Expr) Matches(limit int) ([]model.Match, error) {
	all, err := e.narrow([]model.Match{{}}, limit)
	if err == nil && len(all) == 0 {
		err = errors.New("no packet can match the filter")
	}
	return all, err
}

// narrow returns what both the filter and one of from select.
func (e *Expr) narrow(from []model.Match, limit int) (out []model.Match, err error) {
	if e == nil {
		return from, nil
	}
	switch e.Op {
	case And:
		out = from
		for _, arg := range e.Args {
			if out, err = arg.narrow(out, limit); err != nil {
				return nil, err
			}
		}
	case Or:
		for _, arg := range e.Args {
			some, err := arg.narrow(from, limit)
			if err != nil {
				return nil, err
			}
			out = append(out, some...)
		}
	case Net, Port, Proto:
		for _, m := range from {
			out = e.appendNarrowed(out, m)
		}
	default:
		return nil, errors.New(`a node can match only addresses, ports and protocols, joined by "and" and "or"`)
	}
	if len(out) > limit {
		return nil, fmt.Errorf("the filter needs more than %d rules: say src or dst where you can", limit)
	}
	return out, nil
}

func (e *Expr) appendNarrowed(out []model.Match, m model.Match) []model.Match {
	if e.Op == Proto {
		if m.Proto == nil || *m.Proto == e.Proto {
			m.Proto = &e.Proto
			out = append(out, m)
		}
		return out
	}
	if src := m; e.Side != Dst && e.narrowEnd(&src.Src, &src.SrcPort) {
		out = append(out, src)
	}
	if dst := m; e.Side != Src && e.narrowEnd(&dst.Dst, &dst.DstPort) {
		out = append(out, dst)
	}
	return out
}

// narrowEnd applies the term to one end of a match, and reports whether anything is left.
func (e *Expr) narrowEnd(network *netip.Prefix, ports **model.PortRange) bool {
	if e.Op == Net {
		overlaps := !network.IsValid() || network.Overlaps(e.Net)
		if e.Net.Bits() > network.Bits() {
			*network = e.Net
		}
		return overlaps
	}
	both := e.Ports
	if old := *ports; old != nil {
		both = model.PortRange{Low: max(old.Low, both.Low), High: min(old.High, both.High)}
	}
	*ports = &both
	return both.Low <= both.High
}
