package lab

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/bmv2"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// p4Switch is a node that runs the P4 program on psa_switch, with its exporter beside it.
type p4Switch struct {
	node       *scenario.Node
	hosts      []*scenario.Host
	forwarding psa.Forwarding
	// These are nil until the switch has started.
	process  *bmv2.Process
	exporter *psa.Exporter
}

func newSwitches(o *Options) map[*scenario.Node]*p4Switch {
	switches := map[*scenario.Node]*p4Switch{}
	for _, n := range o.Scenario.Nodes {
		if !o.IsP4(n) {
			continue
		}
		f := psa.Forwarding{Routes: map[netip.Prefix][]uint16{}, Addresses: map[uint16][2]packet.MAC{}, Salt: n.ID}
		for _, p := range n.Ports {
			f.Addresses[*number(p)] = [2]packet.MAC{portMAC(p), farMAC(p)}
			if p.Host != nil {
				f.Routes[only(p.Host.Address)] = []uint16{*number(p)}
			}
		}
		switches[n] = &p4Switch{node: n, hosts: o.Scenario.Hosts, forwarding: f}
	}
	return switches
}

func number(p *scenario.Port) *uint16 { return new(uint16(p.ID)) }

func (l *Lab) compile(ctx context.Context) (string, error) {
	slow := time.AfterFunc(time.Second, func() { l.options.Progress("Compiling the P4 program; later runs reuse it") })
	defer slow.Stop()
	compiled, warnings, err := bmv2.Build(ctx, filepath.Join(l.claim.dir.Name(), "p4"))
	if warnings != "" {
		l.options.Warn("the P4 compiler says: " + warnings)
	}
	return compiled, err
}

func (l *Lab) startSwitch(ctx context.Context, s *p4Switch, compiled string) (err error) {
	defer func() {
		if err != nil {
			err = fmt.Errorf("start the switch %s: %w", s.node.Name, err)
		}
	}()
	node, err := psa.NewNode(l.config, s.node.Name)
	if err != nil {
		return err
	}
	scene := l.options.Scenario
	setup, err := node.Setup(psa.Links{MTU: uint16(hostMTU(scene) + tagRoom), Frame: uint16(usualFrame(scene))})
	if err != nil {
		return err
	}
	ns, ports := l.network.nodes[s.node.Index], map[uint16]string{}
	for _, p := range s.node.Ports {
		ports[*number(p)] = portName(p)
	}
	if s.process, err = bmv2.Start(ctx, ns, compiled, ports); err != nil {
		return err
	}
	if err := errors.Join(s.process.Load(setup), s.write()); err != nil {
		return err
	}
	s.exporter, err = psa.Start(psa.Options{
		Node: node, Interface: bmv2.ExporterInterface, Namespace: ns,
		Warn: func(text string) { l.options.Warn("the exporter on " + s.node.Name + ": " + text) },
	})
	return err
}

// close fails if the switch ended by itself, since the run was then not the scenario's.
func (s *p4Switch) close() (err error) {
	if s.exporter != nil {
		err = s.exporter.Close()
	}
	if s.process != nil {
		if ended := s.process.Err(); ended != nil {
			err = errors.Join(err, fmt.Errorf("the switch %s: %w", s.node.Name, ended))
		}
		s.process.Stop()
	}
	return err
}

func (s *p4Switch) write() error {
	if s.process == nil {
		return nil
	}
	return s.process.Write(s.forwarding.Tables())
}

// routeBy has the switch reach a node's hosts by some of its ports. With none there is no route.
func (s *p4Switch) routeBy(to *scenario.Node, ports []*scenario.Port) error {
	var numbers []uint16
	for _, p := range ports {
		numbers = append(numbers, *number(p))
	}
	for _, p := range to.Ports {
		if p.Host != nil {
			s.forwarding.Routes[only(p.Host.Address)] = numbers
		}
	}
	return s.write()
}

// obey brings the switch's policy into line with the faults that are on.
func (s *p4Switch) obey(on []*fault, routes *scenario.Routes) error {
	s.forwarding.Rules = nil
	for _, f := range on {
		if f.Port.Node == s.node {
			s.forwarding.Rules = append(s.forwarding.Rules, s.rulesOf(f, routes)...)
		}
	}
	return s.write()
}

func (s *p4Switch) rulesOf(f *fault, routes *scenario.Routes) (rules []psa.Rule) {
	port := number(f.Port)
	switch {
	case f.Kind == scenario.ACLDrop:
		return []psa.Rule{{Out: port, Match: f.Match, Share: f.Share}}
	case f.Kind == scenario.Loop:
		return []psa.Rule{{In: port, Match: f.Match, Share: f.Share, To: port}}
	case f.Kind == scenario.UnevenECMP:
		for _, h := range s.hosts {
			if m := f.Match; slices.Contains(routes.Next(s.node, h.Port.Node), f.Port) && (!m.Dst.IsValid() || m.Dst.Contains(h.Address)) {
				m.Dst = only(h.Address)
				rules = append(rules, psa.Rule{Match: m, Share: f.Share, To: port})
			}
		}
	case f.Via != nil:
		for _, in := range s.node.Ports {
			if in != f.Via {
				rules = append(rules, psa.Rule{In: number(in), Out: port, Match: f.Match, Share: f.Share, To: number(f.Via)})
			}
		}
	}
	return rules
}
