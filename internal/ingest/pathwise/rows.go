package pathwise

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// holdFor is how long a record waits for its path: several announcements of a
// new one, or two rounds of a small network's.
const holdFor = 1100 * time.Millisecond

// hopFacts is what a row says about its hops, which means nothing without the path.
type hopFacts struct {
	known     bool
	contended uint32
	worstHop  uint8
	worst     time.Duration
}

// held is a row, or else an event, that waits for its path.
type held struct {
	until model.Time
	ref   pathRef
	row   *model.FlowRow
	facts hopFacts
	event *model.Event
}

// newRow clears c.row for a flow and a span.
func (c *Collector) newRow(flow *wire.Flow, start, end model.Time) *model.FlowRow {
	row := &c.row
	row.Delay.Reset()
	*row = model.FlowRow{
		Span: spanOf(start, end), Flow: flowOf(flow), Sampling: model.Counted, ShowsLoss: true,
		Delay: row.Delay, Tallies: row.Tallies[:0], Hops: row.Hops[:0],
	}
	return row
}

// fill puts a report's row into a flow row.
func fill(row *model.FlowRow, r *wire.Row) hopFacts {
	row.Packets, row.Bytes, row.DelayKind = r.Packets, r.Bytes, model.InNodes
	if r.Unseen {
		row.DelayKind = model.AboveFloor
	}
	least, most := time.Duration(r.Min), time.Duration(r.Max)
	for _, bin := range r.Bins {
		// A bin here is two of the model's, and its packets are shared between them.
		low, high := wire.BinBounds(bin.Index)
		low, high = max(low, least), min(high, most)
		lower, quarter := (bin.Count+uint32(bin.Index&1))/2, (high-low)/4
		row.Delay.Add(low+quarter, lower)
		row.Delay.Add(high-quarter, bin.Count-lower)
	}
	row.Delay.Min, row.Delay.Max, row.Delay.Sum = least, most, time.Duration(r.Mean)*time.Duration(r.Packets)
	for _, t := range r.Tallies {
		row.Tallies = append(row.Tallies, model.Tally{Limit: time.Duration(t.Limit), Late: t.Late})
	}
	return hopFacts{r.Hops > 0, r.Contended, r.WorstHop, min(wire.CodeDelay(r.WorstDelay), most)}
}

// writeRow writes c.row on a path, now or when the path is known.
func (c *Collector) writeRow(ref pathRef, facts hopFacts) {
	path, whole := c.paths.resolve(ref, c.now)
	if whole || len(c.held) >= maxHeld {
		c.finishRow(&c.row, path, whole, facts)
		return
	}
	c.held = append(c.held, held{until: c.now.Add(holdFor), ref: ref, row: new(c.row.Clone()), facts: facts})
}

// release writes the held records whose path is known or whose time is up.
func (c *Collector) release(all bool) {
	c.held = slices.DeleteFunc(c.held, func(h held) bool {
		path, whole := c.paths.resolve(h.ref, c.now)
		switch {
		case !whole && !all && c.now < h.until:
			return false
		case h.row != nil:
			c.finishRow(h.row, path, whole, h.facts)
		default:
			c.finishLoop(h.event, path)
		}
		return true
	})
}

func (c *Collector) finishRow(row *model.FlowRow, path *model.Path, whole bool, facts hopFacts) {
	if c.stats.Rows++; !whole {
		c.stats.Unresolved++
	}
	if row.Path = path; facts.known {
		c.mark(row, facts)
	}
	c.out.FlowRow(row)
}

func (c *Collector) mark(row *model.FlowRow, facts hopFacts) {
	steps, worst := row.Path.Steps, int(facts.worstHop)
	for i := range steps {
		hop := model.HopStats{Marks: model.Watched}
		// The last bit stands for all later hops, of which the worst is the likeliest.
		bit := i
		if i >= wire.LastContendedBit {
			if bit = wire.LastContendedBit; i != max(worst, wire.LastContendedBit) {
				bit = 32
			}
		}
		if facts.contended>>bit&1 != 0 {
			hop.Marks |= model.Contended
			if c.isHeavy(row, &steps[i]) {
				hop.Marks |= model.Suspect
			}
		}
		row.Hops = append(row.Hops, hop)
	}
	delay := facts.worst
	if row.DelayKind == model.AboveFloor && 2*delay < row.Delay.Max {
		// Most of the delay was outside the nodes. Only one link leaves no doubt where.
		if len(steps) != 2 {
			return
		}
		worst, delay = 0, row.Delay.Max-delay
		row.Hops[0].Marks |= model.Beyond
	}
	if worst < len(steps) {
		row.Hops[worst].Marks |= model.Worst
		row.Hops[worst].DelayMax = delay
	}
}

// isHeavy reports whether a row took half of a step's port or more.
func (c *Collector) isHeavy(row *model.FlowRow, s *model.Step) bool {
	const fewest = 8 // a few packets back to back fill any port
	id, known := s.Node.ID()
	n := c.nodes[uint32(id)]
	if !known || n == nil || row.Packets < fewest {
		return false
	}
	p := n.ports[s.Out]
	return p != nil && p.last.Speed > 0 && float64(row.Bytes)*8 >= float64(p.last.Speed)/2*row.Duration().Seconds()
}
