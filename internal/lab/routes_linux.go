package lab

import (
	"errors"
	"fmt"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/scenario"
)

// Tables besides the main one. Each detour has its own, from firstDetourTable up.
const (
	managementTable  = 100
	firstDetourTable = 1000
)

var everywhere = netip.MustParsePrefix("0.0.0.0/0")

// hop is a neighbour, and the device that leads to it.
type hop struct {
	device
	via netip.Addr
}

// setRoute adds or replaces a route in the hops' namespace.
func setRoute(table int, to netip.Prefix, hops ...hop) error {
	route := &netlink.Route{Table: table, Dst: namespace.IPNet(to)}
	for _, h := range hops {
		route.MultiPath = append(route.MultiPath, &netlink.NexthopInfo{LinkIndex: h.index, Gw: h.via.AsSlice(), Flags: int(netlink.FLAG_ONLINK)})
	}
	if err := hops[0].ns.Netlink.RouteReplace(route); err != nil {
		return fmt.Errorf("route to %s in %s: %w", to, hops[0].ns.Name, err)
	}
	return nil
}

// routeBy has a node reach another, and the hosts there, by some of its ports. With none there is no route.
func (n *network) routeBy(table int, from, to *scenario.Node, ports []*scenario.Port) (err error) {
	if s := n.switches[from]; s != nil {
		return s.routeBy(to, ports)
	}
	var hops []hop
	for _, p := range ports {
		hops = append(hops, hop{n.ports[p.Index], p.Peer.Node.Address})
	}
	addresses := []netip.Addr{to.Address}
	for _, p := range to.Ports {
		if p.Host != nil {
			addresses = append(addresses, p.Host.Address)
		}
	}
	for _, address := range addresses {
		if len(hops) > 0 {
			err = errors.Join(err, setRoute(table, only(address), hops...))
			continue
		}
		gone := n.nodes[from.Index].Netlink.RouteDel(&netlink.Route{Table: table, Dst: namespace.IPNet(only(address))})
		if !errors.Is(gone, unix.ESRCH) {
			err = errors.Join(err, gone)
		}
	}
	return err
}

// route puts routes in force on every node. A node changes only after those
// that it will send to have, so that no packet loops in the meantime.
func (n *network) route(routes *scenario.Routes) (err error) {
	for _, h := range n.scenario.Hosts {
		if n.switches[h.Port.Node] == nil {
			err = errors.Join(err, setRoute(unix.RT_TABLE_MAIN, only(h.Address), hop{n.ports[h.Port.Index], h.Address}))
		}
	}
	for _, to := range n.scenario.Nodes {
		done := map[*scenario.Node]bool{to: true}
		var change func(*scenario.Node)
		change = func(from *scenario.Node) {
			if done[from] {
				return
			}
			done[from] = true
			next := routes.Next(from, to)
			for _, p := range next {
				change(p.Peer.Node)
			}
			err = errors.Join(err, n.routeBy(unix.RT_TABLE_MAIN, from, to, next))
		}
		for _, from := range n.scenario.Nodes {
			change(from)
		}
	}
	return err
}
