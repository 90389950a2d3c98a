package lab

import (
	"errors"
	"slices"

	"github.com/cilium/ebpf/asm"
	"github.com/vishvananda/netlink"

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
		if f.isDetour() {
			err = errors.Join(err, fs.fillTable(f, f.ways))
		}
	}
	return err
}

// detour marks the picked packets as they enter the node, and routes them by a table of their own.
func (fs *faults) detour(f *fault, picked asm.Instructions) error {
	node := f.Port.Node
	f.undo = append(f.undo, func() error {
		return fs.fillTable(f, func([]*scenario.Port) []*scenario.Port { return nil })
	})
	if err := fs.fillTable(f, f.ways); err != nil {
		return err
	}
	nl, rule := fs.nodes[node.Index].Netlink, netlink.NewRule()
	rule.Table, rule.Priority, rule.Mark = f.table, f.table, uint32(f.table)
	if err := nl.RuleAdd(rule); err != nil {
		return err
	}
	f.undo = append(f.undo, func() error { return nl.RuleDel(rule) })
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
