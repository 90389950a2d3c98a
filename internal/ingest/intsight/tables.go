package intsight

import (
	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// flowTable gives the hosts behind each switch's flow ids, from id 1.
type flowTable [][]hostPair

// flowTable numbers flows as IntSight's controller does. It takes each pair of
// hosts once by comparing their names as text, so h10 comes before h2.
func (n *network) flowTable() flowTable {
	table := make(flowTable, n.switches+1)
	for u := 1; u <= n.hosts(); u++ {
		for v := 1; v <= n.hosts(); v++ {
			if hostName(u) >= hostName(v) {
				continue
			}
			a, b := n.switchOf(u), n.switchOf(v)
			table[a] = append(table[a], hostPair{u, v}, hostPair{v, u})
			if b != a {
				table[b] = append(table[b], hostPair{u, v}, hostPair{v, u})
			}
		}
	}
	return table
}

// lookup returns the hosts of a report's flow, if they hang off its path's ends.
func (t flowTable) lookup(n *network, r *wire.Report) (hostPair, bool) {
	if int(r.Dst) >= len(t) || r.Flow == 0 || uint64(r.Flow) > uint64(len(t[r.Dst])) {
		return hostPair{}, false
	}
	pair := t[r.Dst][r.Flow-1]
	return pair, n.switchOf(pair.src) == int(r.Src) && n.switchOf(pair.dst) == int(r.Dst)
}

// distances returns how many links lie between a switch and each other, or -1.
func (n *network) distances(from int) []int {
	distance := make([]int, n.switches+1)
	for i := range distance {
		distance[i] = -1
	}
	distance[from] = 0
	for queue := []int{from}; len(queue) > 0; queue = queue[1:] {
		for _, next := range n.links[queue[0]] {
			if distance[next] < 0 {
				distance[next] = distance[queue[0]] + 1
				queue = append(queue, next)
			}
		}
	}
	return distance
}

// route names each step on which all the shortest paths agree. The rest stay
// unresolved, since the logs do not explain path codes. If the report's path
// is not a shortest one, only its ends are known.
func (n *network) route(e ends) (steps []model.Step, shortest bool) {
	steps = e.steps()
	if e.src == 0 || e.dst == 0 || int(max(e.src, e.dst)) > n.switches {
		return steps, false
	}
	fromSrc, fromDst := n.distances(int(e.src)), n.distances(int(e.dst))
	links := len(steps) - 1
	if fromSrc[e.dst] != links {
		return steps, false
	}
	choices := make([]int, len(steps))
	for s := 1; s <= n.switches; s++ {
		if i := fromSrc[s]; i >= 0 && i+fromDst[s] == links {
			steps[i].Node = node(uint16(s))
			if choices[i]++; choices[i] > 1 {
				steps[i].Node = model.Node{}
			}
		}
	}
	return steps, true
}
