package sonic

import (
	"errors"
	"fmt"
	"net/netip"
	"reflect"
	"slices"
	"strconv"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

// MaxRules bounds a plan, since a chip has room for few ACL rules.
const MaxRules = 256

var errTooMany = fmt.Errorf("that takes over %d ACL rules: watch less, or wider networks", MaxRules)

// Matches turns a filter into matches, any one of which selects a packet.
func Matches(e *filter.Expr) ([]model.Match, error) {
	all, err := expand(e)
	if err == nil && len(all) == 0 {
		err = errors.New("no packet can match it")
	}
	return all, err
}

func expand(e *filter.Expr) ([]model.Match, error) {
	if e == nil {
		return []model.Match{{}}, nil
	}
	var src, dst model.Match
	switch e.Op {
	case filter.And, filter.Or:
		return combine(e)
	case filter.Proto:
		return []model.Match{{Proto: &e.Proto}}, nil
	case filter.Net:
		src.Src, dst.Dst = e.Net, e.Net
	case filter.Port:
		src.SrcPort, dst.DstPort = &e.Ports, &e.Ports
	default:
		return nil, fmt.Errorf("an ACL rule cannot say %q: use addresses, protocols and ports, joined by and and or", e)
	}
	return map[filter.Side][]model.Match{filter.Src: {src}, filter.Dst: {dst}, filter.Either: {dst, src}}[e.Side], nil
}

func combine(e *filter.Expr) ([]model.Match, error) {
	var all []model.Match
	for i, arg := range e.Args {
		next, err := expand(arg)
		if err != nil {
			return nil, err
		}
		if i == 0 || e.Op == filter.Or {
			all = append(all, next...)
		} else {
			all = intersections(all, next)
		}
		if all = distinct(all); len(all) > MaxRules {
			return nil, errTooMany
		}
	}
	return all, nil
}

func intersections(these, those []model.Match) []model.Match {
	var all []model.Match
	for _, a := range these {
		for _, b := range those {
			// One more than the bound is enough to refuse the filter.
			if m, ok := intersect(a, b); ok && len(all) <= MaxRules {
				all = addNew(all, m)
			}
		}
	}
	return all
}

func addNew[T any](items []T, item T) []T {
	if slices.ContainsFunc(items, func(other T) bool { return reflect.DeepEqual(other, item) }) {
		return items
	}
	return append(items, item)
}

func distinct[T any](items []T) (kept []T) {
	for _, item := range items {
		kept = addNew(kept, item)
	}
	return kept
}

// intersect returns the match for packets that meet both, if any can.
func intersect(a, b model.Match) (model.Match, bool) {
	ok := a.Proto == nil || b.Proto == nil || *a.Proto == *b.Proto
	net := func(p, q netip.Prefix) netip.Prefix {
		ok = ok && (!p.IsValid() || !q.IsValid() || p.Overlaps(q))
		if q.Bits() > p.Bits() {
			return q
		}
		return p
	}
	ports := func(p, q *model.PortRange) *model.PortRange {
		if p == nil {
			return q
		} else if q != nil {
			p = &model.PortRange{Low: max(p.Low, q.Low), High: min(p.High, q.High)}
			ok = ok && p.Low <= p.High
		}
		return p
	}
	m := model.Match{Src: net(a.Src, b.Src), Dst: net(a.Dst, b.Dst), Proto: a.Proto, SrcPort: ports(a.SrcPort, b.SrcPort), DstPort: ports(a.DstPort, b.DstPort)}
	if m.Proto == nil {
		m.Proto = b.Proto
	}
	return m, ok && (!m.Src.IsValid() || !m.Dst.IsValid() || m.Src.Addr().Is4() == m.Dst.Addr().Is4())
}

// selector is the match fields of one rule.
type selector struct {
	v6     bool
	fields configdb.Entry
}

// with returns a copy that has more fields, given as name and value in turn.
func (s selector) with(pairs ...string) selector {
	fields := s.fields.Upper()
	for pair := range slices.Chunk(pairs, 2) {
		fields[pair[0]] = pair[1]
	}
	return selector{s.v6, fields}
}

// families returns a selector for all packets of each IP version in use.
func (p *planner) families() []selector {
	if p.IPv6 {
		return []selector{family(false), family(true)}
	}
	return []selector{family(false)}
}

func family(v6 bool) selector {
	if v6 {
		return selector{true, configdb.Entry{"IP_TYPE": "IPV6ANY"}}
	}
	return selector{false, configdb.Entry{"ETHER_TYPE": "0x0800"}}
}

// selectors returns the rules that the watched traffic takes, in a watchlist
// or in a mirror table.
func (p *planner) selectors(watchlist bool) ([]selector, error) {
	var all []selector
	for _, m := range p.Watch {
		bases := p.families()
		if m.Src.IsValid() || m.Dst.IsValid() {
			bases = []selector{family(m.Src.Addr().Is6() || m.Dst.Addr().Is6())}
		} else if m.Proto != nil && *m.Proto == 58 { // ICMPv6
			bases = []selector{family(true)}
		} else if !p.IPv6 {
			p.say("Traffic given without an address is watched over IPv4 only: add --ipv6 for both.")
		}
		for _, base := range bases {
			for _, src := range portFields("L4_SRC_PORT", m.SrcPort, watchlist) {
				for _, dst := range portFields("L4_DST_PORT", m.DstPort, watchlist) {
					if all = addNew(all, base.with(slices.Concat(ipFields(m, base.v6, watchlist), src, dst)...)); len(all) > MaxRules {
						return nil, errTooMany
					}
				}
			}
		}
	}
	return all, nil
}

func ipFields(m model.Match, v6, watchlist bool) (pairs []string) {
	suffix, proto := "", "IP_PROTOCOL"
	if v6 {
		suffix = "V6"
	}
	// Only mirror tables turn IP_PROTOCOL into NEXT_HEADER, which YANG lacks.
	if v6 && watchlist {
		proto = "NEXT_HEADER"
	}
	if m.Src.IsValid() {
		pairs = append(pairs, "SRC_IP"+suffix, m.Src.Masked().String())
	}
	if m.Dst.IsValid() {
		pairs = append(pairs, "DST_IP"+suffix, m.Dst.Masked().String())
	}
	if m.Proto != nil {
		pairs = append(pairs, proto, strconv.Itoa(int(*m.Proto)))
	}
	return pairs
}

// portFields lists the alternatives that cover a range. A watchlist has no
// ranges, and YANG has none that start at 0.
func portFields(name string, r *model.PortRange, watchlist bool) (all [][]string) {
	if r == nil || r.Low == 0 && r.High == 65535 {
		return [][]string{nil}
	}
	for port, high := int(r.Low), int(r.High); port <= high && len(all) <= MaxRules; port++ {
		if !watchlist && port != 0 && port < high {
			return append(all, []string{name + "_RANGE", fmt.Sprintf("%d-%d", port, high)})
		}
		all = append(all, []string{name, strconv.Itoa(port)})
	}
	return all
}
