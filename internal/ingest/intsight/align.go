package intsight

import (
	"cmp"
	"maps"
	"math"
	"slices"

	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// clocks says how many epochs each node's clock is ahead of the common one.
type clocks map[uint16]int64

// start returns a report's epoch on the common clock.
func (c clocks) start(r *wire.Report) int64 { return int64(r.Epoch) - c[r.Src] }

// transit returns the epochs that a report's last packet spent on its way.
func (c clocks) transit(r *wire.Report) int64 { return int64(r.EgressEpoch) - c[r.Dst] - c.start(r) }

// comparison says how far one node's clock is ahead of another's.
type comparison struct {
	from, to      uint16
	ahead, weight float64
}

// alignClocks finds the offsets, to about an epoch, from the two clocks that
// each report holds. It never uses the order of a log, since a report can be
// logged long after its epoch. Groups are the sets of nodes that reports tie
// together. Nothing compares two groups, so each starts at 0.
func alignClocks(reports []wire.Report) (c clocks, groups [][]uint16) {
	around := map[uint16][]comparison{}
	for _, edge := range compareClocks(reports) {
		around[edge.from] = append(around[edge.from], edge)
		around[edge.to] = append(around[edge.to], comparison{edge.to, edge.from, -edge.ahead, edge.weight})
	}
	c = clocks{}
	groupOf := map[uint16]int{}
	for _, root := range slices.Sorted(maps.Keys(around)) {
		if _, done := c[root]; done {
			continue
		}
		offsets := fitClocks(root, around)
		for n, offset := range offsets {
			c[n], groupOf[n] = int64(math.Floor(offset+0.5)), len(groups)
		}
		groups = append(groups, slices.Sorted(maps.Keys(offsets)))
	}
	earliest := slices.Repeat([]int64{math.MaxInt64}, len(groups))
	for i := range reports {
		if r := &reports[i]; c.fits(r) {
			earliest[groupOf[r.Src]] = min(earliest[groupOf[r.Src]], c.start(r))
		}
	}
	for n, group := range groupOf {
		if earliest[group] != math.MaxInt64 {
			c[n] += earliest[group]
		}
	}
	return c, groups
}

// fits reports whether a report's two epochs can belong to one packet. They
// cannot after a switch restarts, or on a damaged line.
func (c clocks) fits(r *wire.Report) bool {
	const slack, longestQueue = 8, 500 // epochs
	t := c.transit(r)
	return -slack <= t && t <= longestQueue
}

// compareClocks sums up the reports between each two nodes.
func compareClocks(reports []wire.Report) []comparison {
	type gaps struct{ calm, queued []int64 }
	pairs := map[[2]uint16]*gaps{}
	for i := range reports {
		r := &reports[i]
		pair := [2]uint16{r.Src, r.Dst}
		if pairs[pair] == nil {
			pairs[pair] = new(gaps)
		}
		g, gap := pairs[pair], int64(r.EgressEpoch)-int64(r.Epoch)
		if r.Contention == 0 && r.HighDelays == 0 {
			g.calm = append(g.calm, gap)
		} else {
			g.queued = append(g.queued, gap)
		}
	}
	var out []comparison
	for pair, g := range pairs {
		// One flow's reports share their rounding error, so more stop helping.
		const enough, queuedWeight = 16, 0.1
		c := comparison{from: pair[0], to: pair[1], weight: float64(min(len(g.calm), enough))}
		if len(g.calm) > 0 {
			c.ahead = meanAround(g.calm, 0.5)
		} else {
			// Queues only add to the gap, so the low end is nearest the truth.
			c.ahead, c.weight = meanAround(g.queued, 0.1), queuedWeight
		}
		out = append(out, c)
	}
	slices.SortFunc(out, func(a, b comparison) int { return cmp.Or(cmp.Compare(a.from, b.from), cmp.Compare(a.to, b.to)) })
	return out
}

// meanAround returns the mean of the gaps within one of a quantile.
func meanAround(gaps []int64, quantile float64) float64 {
	slices.Sort(gaps)
	centre := gaps[int(quantile*float64(len(gaps)-1))]
	var sum, n int64
	for _, gap := range gaps {
		if centre-1 <= gap && gap <= centre+1 {
			sum, n = sum+gap-centre, n+1
		}
	}
	return float64(centre) + float64(sum)/float64(n)
}

// fitClocks returns the offset from root of each node that is tied to it. It
// follows the best-attested comparisons first, and then relaxes towards least
// squares over those that roughly agree.
func fitClocks(root uint16, around map[uint16][]comparison) map[uint16]float64 {
	offsets, order := map[uint16]float64{root: 0}, []uint16{root}
	for frontier := slices.Clone(around[root]); ; {
		frontier = slices.DeleteFunc(frontier, func(c comparison) bool { _, placed := offsets[c.to]; return placed })
		if len(frontier) == 0 {
			break
		}
		best := slices.MaxFunc(frontier, func(a, b comparison) int { return cmp.Compare(a.weight, b.weight) })
		offsets[best.to], order = offsets[best.from]+best.ahead, append(order, best.to)
		frontier = append(frontier, around[best.to]...)
	}
	const rounds, roughly = 50, 4
	for range rounds {
		for _, n := range order[1:] {
			var pull, weight float64
			for _, c := range around[n] {
				if miss := offsets[c.to] - c.ahead - offsets[n]; c.to != n && math.Abs(miss) <= roughly {
					pull, weight = pull+c.weight*miss, weight+c.weight
				}
			}
			if weight > 0 {
				offsets[n] += pull / weight
			}
		}
	}
	return offsets
}
