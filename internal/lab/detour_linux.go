package lab

import (
	"errors"
	"net"
	"net/netip"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/scenario"
)

func (f *fault) takesLinkDown() bool { return f.Kind == scenario.PathChange && f.Via == nil }

func (f *fault) isDetour() bool {
	return f.Kind == scenario.Loop || f.Kind == scenario.UnevenECMP || f.Via != nil
}

// reroute brings all the routes into line with the faults that are on.
func (fs *faults) reroute() error {
	var down []*scenario.Port
	for _, f := range fs.on {
		if f.takesLinkDown() {
			down = append(down, f.Port)
		}
	}
	fs.routes = fs.scenario.Routes(down...)
	err := fs.route(fs.routes)
	for _, f := range fs.on {
		if s := fs.switches[f.Port.Node]; s != nil {
			err = errors.Join(err, s.obey(fs.on, fs.routes))
		} else if f.isDetour() {
			err = errors.Join(err, fs.fillTable(f, f.ways))
		}
	}
	return err
}

// detour routes the picked packets by a table of their own, marking them as they enter the node.
func (fs *faults) detour(f *fault, picked asm.Instructions) error {
	node := f.Port.Node
	f.undo = append(f.undo, func() error {
		return fs.fillTable(f, func([]*scenario.Port) []*scenario.Port { return nil })
	})
	if err := fs.fillTable(f, f.ways); err != nil {
		return err
	}
	if f.Kind == scenario.Loop && f.picksByAddress() {
		if err := f.attach(fs.ports[f.Port.Index], ingress, firstFilter, picked, verdict(passOn)); err != nil { // only to count
			return err
		}
		return fs.addRule(f, func(rule *netlink.Rule) {
			rule.IifName, rule.Src, rule.Dst = portName(f.Port), ruleNet(f.Match.Src), ruleNet(f.Match.Dst)
		})
	}
	if err := fs.addRule(f, func(rule *netlink.Rule) { rule.Mark = uint32(f.table) }); err != nil {
		return err
	}
	for _, in := range node.Ports {
		if f.Kind == scenario.Loop && in != f.Port || in == f.Via {
			continue
		}
		if err := f.attach(fs.ports[in.Index], ingress, firstFilter, picked, setMark(f.table)); err != nil {
			return err
		}
	}
	return nil
}

// picksByAddress reports whether routing alone can pick the fault's packets.
// A loop is better made so: a sink asks routing whether a packet is about to
// leave the network, and asks before any mark is set.
func (f *fault) picksByAddress() bool {
	m := f.Match
	return f.Share == 1 && m.Proto == nil && m.SrcPort == nil && m.DstPort == nil && !m.Src.Addr().Is6() && !m.Dst.Addr().Is6()
}

func ruleNet(p netip.Prefix) *net.IPNet {
	if !p.IsValid() {
		return nil
	}
	return namespace.IPNet(p.Masked())
}

func (fs *faults) addRule(f *fault, choose func(*netlink.Rule)) error {
	nl, rule := fs.nodes[f.Port.Node.Index].Netlink, netlink.NewRule()
	rule.Table, rule.Priority = f.table, f.table
	choose(rule)
	if err := nl.RuleAdd(rule); err != nil {
		return err
	}
	f.undo = append(f.undo, func() error { return nl.RuleDel(rule) })
	return nil
}

// fillTable sets a detour's ports towards each node, given the usual ones.
// What it has no route for falls through to the main table.
func (fs *faults) fillTable(f *fault, ways func(usual []*scenario.Port) []*scenario.Port) (err error) {
	from := f.Port.Node
	for _, to := range fs.scenario.Nodes {
		err = errors.Join(err, fs.routeBy(f.table, from, to, ways(fs.routes.Next(from, to))))
	}
	return err
}

func (f *fault) ways(usual []*scenario.Port) []*scenario.Port {
	switch i := slices.Index(usual, f.Port); {
	case f.Kind == scenario.Loop, f.Kind == scenario.UnevenECMP && i >= 0:
		return []*scenario.Port{f.Port}
	case i >= 0:
		// In the same place, so that the other ports keep their connections.
		return slices.Replace(slices.Clone(usual), i, i+1, f.Via)
	}
	return nil
}
