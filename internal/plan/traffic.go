package plan

import (
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/repetita"
)

// The IntSight paper's model of flows and epochs.
const (
	packetsPerFlow  = 1000
	maxFlowsPerPair = 512
	epochsPerSecond = 100
)

// traffic is the demands, routed by hop count and summed. Rates are per second.
type traffic struct {
	nodes, diameter int
	// ports counts each link's sending end, and one port for hosts on each node.
	ports, mostPorts int
	// longest is the most links on a path in use, and equalPaths the most shortest paths between two nodes.
	longest    int
	equalPaths float64

	packets, packetLinks float64
	// epochs counts the epochs in which a flow has a packet.
	epochs, epochLinks float64
	flows              float64
	// busiest is the most flows that begin, or end, at one node.
	busiest float64
	// steps counts the ways in which a node extends a path.
	steps float64
	pairs []pair
}

// pair is the traffic from one node to another.
type pair struct {
	flows, packets, epochs float64
	// exposure is the share of all nodes that are on its path, or 0 if it crosses no link.
	exposure float64
}

func measure(g *repetita.Graph, demands []repetita.Demand, o Options) *traffic {
	n := len(g.Nodes)
	t := &traffic{nodes: n, ports: len(g.Edges) + n}
	next, from := make([][]int, n), make([][]repetita.Demand, n)
	for _, e := range g.Edges {
		next[e.Src] = append(next[e.Src], e.Dst)
	}
	for i := range next {
		t.mostPorts = max(t.mostPorts, len(next[i])+1)
		slices.Sort(next[i])
		next[i] = slices.Compact(next[i])
	}
	for _, d := range demands {
		from[d.Src] = append(from[d.Src], d)
	}
	arriving := make([]float64, n)
	for src := range n {
		tree := shortestPaths(next, src)
		kbps, used := make([]float64, n), make([]bool, n)
		for _, d := range from[src] {
			kbps[d.Dst] += d.Kbps
		}
		var leaving float64
		for dst, at := range tree {
			t.diameter, t.equalPaths = max(t.diameter, at.links), max(t.equalPaths, at.paths)
			if kbps[dst] == 0 {
				continue
			}
			flows := t.add(math.Ceil(1000*kbps[dst]/(8*float64(o.PacketBytes))), at.links)
			leaving += flows
			arriving[dst] += flows
			t.busiest = max(t.busiest, leaving, arriving[dst])
			t.steps++
			for node := dst; node != src && !used[node]; node = tree[node].parent {
				used[node] = true
				t.steps++
			}
		}
	}
	return t
}

// add counts one pair's packets, and returns how many flows they make.
func (t *traffic) add(packets float64, links int) float64 {
	p := pair{packets: packets, flows: min(maxFlowsPerPair, math.Ceil(packets/packetsPerFlow))}
	p.epochs = min(packets, epochsPerSecond*p.flows)
	if links > 0 {
		p.exposure = float64(links+1) / float64(t.nodes)
	}
	t.pairs = append(t.pairs, p)
	t.longest = max(t.longest, links)
	t.flows += p.flows
	t.packets += packets
	t.packetLinks += packets * float64(links)
	t.epochs += p.epochs
	t.epochLinks += p.epochs * float64(links)
	return p.flows
}

// reach is how a node is got to from the root.
type reach struct {
	links, parent int
	paths         float64
}

func shortestPaths(next [][]int, root int) []reach {
	const manyPaths = 1 << 53
	tree := make([]reach, len(next))
	tree[root].paths = 1
	for queue := []int{root}; len(queue) > 0; queue = queue[1:] {
		node := queue[0]
		for _, to := range next[node] {
			if tree[to].paths == 0 {
				tree[to] = reach{links: tree[node].links + 1, parent: node}
				queue = append(queue, to)
			}
			if tree[to].links == tree[node].links+1 {
				tree[to].paths = min(tree[to].paths+tree[node].paths, manyPaths)
			}
		}
	}
	return tree
}
