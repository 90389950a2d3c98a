package probe

import (
	"cmp"
	"net/netip"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// sighting is a copy, with the node that made it.
type sighting struct {
	model.ProbeCopy
	node model.Node
}

// since returns the time between two copies from one node: by its own clock, or
// else by their arrival, as both took the same way to the collector.
func (s *sighting) since(earlier *sighting) time.Duration {
	if s.Tick != 0 && s.Tick == earlier.Tick {
		return time.Duration(s.Clock-earlier.Clock) * s.Tick
	}
	return s.Time.Sub(earlier.Time)
}

// trip is one probe's sightings in travel order, from the first node of its route on.
type trip []sighting

// nodes returns the nodes that saw the probe. A switch's two copies are one visit.
func (t trip) nodes() (nodes []model.Node) {
	for _, s := range t {
		nodes = append(nodes, s.node)
	}
	return slices.Compact(nodes)
}

// loop returns the nodes of the cycle in which the probe ended, in order. To come
// back to a node once may be a trip through a firewall; a loop crosses a link twice.
func (t trip) loop() []model.Node {
	bare := slices.DeleteFunc(slices.Clone(t), func(s sighting) bool { return s.Wraps > 0 }).nodes()
	last := len(bare) - 1
	if t.revisits() {
		return bare[last:]
	}
	for i := last - 1; i > 0; i-- {
		if bare[i] == bare[last] && bare[i-1] == bare[last-1] {
			cycle := bare[i:last]
			entered := slices.Index(cycle, bare[slices.IndexFunc(bare, func(n model.Node) bool { return slices.Contains(cycle, n) })])
			return slices.Concat(cycle[entered:], cycle[:entered])
		}
	}
	return nil
}

// revisits reports whether the last node saw the probe a third time with no other
// seeing it between, as it does in a loop whose other nodes do not mirror.
func (t trip) revisits() bool {
	const twoLaps = 4 // of TTL
	end := t[len(t)-1]
	for _, s := range slices.Backward(t) {
		if s.node != end.node || s.Wraps > 0 {
			break
		}
		if s.TTL-end.TTL >= twoLaps {
			return true
		}
	}
	return false
}

func (t trip) visits(node model.Node) bool {
	return slices.ContainsFunc(t, func(s sighting) bool { return s.node == node })
}

// stillWrapped reports whether the probe was never seen as a packet of its flow.
func (t trip) stillWrapped() bool { return t[len(t)-1].Wraps > 0 }

func tally(trips []trip, is func(trip) bool) (n int) {
	for _, t := range trips {
		if is(t) {
			n++
		}
	}
	return n
}

// outcome is what one step saw.
type outcome struct {
	// trips has each batch's probes that some node saw. The others may never have set out.
	trips [][]trip
	// copyLoss is the share of each node's copies that were lost meanwhile, if it numbers them.
	copyLoss map[model.Node]float64
}

func (p *Prober) sort(batches []batch, owners []int, copies []model.ProbeCopy) *outcome {
	all, nodes := make([]trip, len(owners)), map[string]model.Node{}
	first, last := map[model.Node]model.ProbeCopy{}, map[model.Node]model.ProbeCopy{}
	for _, c := range copies {
		node, known := nodes[c.From]
		if !known {
			address, _ := netip.ParseAddr(c.From)
			node = model.NodeAt(model.AddrOf(address))
			if n := p.Config.Node(node); n != nil {
				node = n.ID
			}
			nodes[c.From], first[node] = node, c
		}
		if last[node] = c; int(c.Index) >= len(owners) {
			continue
		}
		// On its way to the first node, a probe is not yet under test.
		if route := batches[owners[c.Index]].route; int(c.Wraps) < len(route) || node == route[0].ID {
			all[c.Index] = append(all[c.Index], sighting{c, node})
		}
	}
	o := &outcome{trips: make([][]trip, len(batches)), copyLoss: map[model.Node]float64{}}
	for node, c := range last {
		if before := first[node]; c.Numbered {
			lost, received := c.Lost-min(before.Lost, c.Lost), c.Received-min(before.Received, c.Received)
			o.copyLoss[node] = float64(lost) / float64(max(lost+received, 1))
		}
	}
	// A node lowers the TTL between its two copies, so its egress copy comes before the next one's ingress.
	rank := func(s sighting) int {
		if s.Egress {
			return 2*int(s.TTL) + 1
		}
		return 2 * int(s.TTL)
	}
	for index, t := range all {
		slices.SortStableFunc(t, func(a, b sighting) int { return cmp.Or(cmp.Compare(b.Wraps, a.Wraps), cmp.Compare(rank(b), rank(a))) })
		if len(t) > 0 {
			o.trips[owners[index]] = append(o.trips[owners[index]], t)
		}
	}
	return o
}

// commonest returns the key that most items have, the first of them on a tie, and how many have it.
func commonest[T any, K comparable](items []T, key func(T) K) (best K, count int) {
	counts := map[K]int{}
	for _, item := range items {
		k := key(item)
		if counts[k]++; counts[k] > count {
			best, count = k, counts[k]
		}
	}
	return best, count
}
