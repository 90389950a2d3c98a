package psa

import (
	"maps"
	"net/netip"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
)

// Forwarding returns the routes that follow from the config's ports and their
// neighbours: the fewest hops to each node's sinks, and to each host that is a
// port's neighbour. It also returns the sinks that no route leads to or into.
func (n *Node) Forwarding() (f *Forwarding, unreached []netip.Prefix) {
	// offers has, for each prefix, the nodes that hand it over and by which ports.
	offers := map[netip.Prefix]map[uint32][]uint16{}
	offer := func(p netip.Prefix, node uint32, ports ...uint16) {
		if p = p.Masked(); offers[p] == nil {
			offers[p] = map[uint32][]uint16{}
		}
		offers[p][node] = slices.Compact(append(offers[p][node], ports...))
	}
	for _, node := range n.agent.Nodes {
		var unnamed []uint16
		for _, p := range portsNamed(n.config, node.ID, node.Edge) {
			isHost := false
			for _, h := range n.config.Hosts {
				if strings.EqualFold(h.Name, p.Neighbour) {
					isHost = true
					offer(h.Net, node.ID, uint16(p.ID))
				}
			}
			if !isHost || len(node.Edge) == 1 {
				unnamed = append(unnamed, uint16(p.ID))
			}
		}
		for _, p := range node.Sinks {
			// With several such ports, nothing says which has the prefix.
			if len(unnamed) == 1 && len(offers[p.Masked()][node.ID]) == 0 {
				offer(p, node.ID, unnamed...)
			} else {
				offer(p, node.ID)
			}
		}
	}

	f = &Forwarding{Routes: map[netip.Prefix][]uint16{}, Salt: n.own.ID}
	prefixes, neighbours := slices.SortedFunc(maps.Keys(offers), netip.Prefix.Compare), n.neighbours()
	for _, p := range prefixes {
		ports, isOwn := offers[p][n.own.ID]
		if !isOwn {
			ports = towards(neighbours, n.own.ID, offers[p])
		}
		if len(ports) > 0 {
			f.Routes[p] = ports
		}
	}
	for _, p := range prefixes {
		if !slices.ContainsFunc(prefixes, func(q netip.Prefix) bool { return f.Routes[q] != nil && q.Bits() >= p.Bits() && p.Overlaps(q) }) {
			unreached = append(unreached, p)
		}
	}
	return f, unreached
}

func portsNamed(c *config.Config, node uint32, names []string) []config.Port {
	return slices.DeleteFunc(slices.Clone(portsOf(c, node)), func(p config.Port) bool { return !slices.Contains(names, p.Name) })
}

// neighbour is the node behind a core port.
type neighbour struct {
	port uint16
	node uint32
}

func (n *Node) neighbours() map[uint32][]neighbour {
	all := map[uint32][]neighbour{}
	for _, node := range n.agent.Nodes {
		for _, p := range portsNamed(n.config, node.ID, node.Core) {
			if far := n.config.AgentNode(p.Neighbour); far != nil {
				all[node.ID] = append(all[node.ID], neighbour{uint16(p.ID), far.ID})
			}
		}
	}
	return all
}

// towards returns the ports that begin the shortest ways from a node to any of some others.
func towards(neighbours map[uint32][]neighbour, from uint32, to map[uint32][]uint16) (ports []uint16) {
	reached := map[uint32]bool{}
	for node := range to {
		reached[node] = true
	}
	for {
		for _, next := range neighbours[from] {
			if reached[next.node] {
				ports = append(ports, next.port)
			}
		}
		var ring []uint32
		for node, links := range neighbours {
			if !reached[node] && slices.ContainsFunc(links, func(next neighbour) bool { return reached[next.node] }) {
				ring = append(ring, node)
			}
		}
		if len(ports) > 0 || len(ring) == 0 {
			return ports
		}
		for _, node := range ring {
			reached[node] = true
		}
	}
}
