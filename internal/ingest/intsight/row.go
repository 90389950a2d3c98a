// Package intsight turns IntSight's reports into flow rows: from a folder of
// its logs, where network.json explains them, or one by one from packets.
package intsight

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

// setRow makes row say what r counted in the epoch from start, and reuses its
// slices. The caller adds the flow, the sampling and the tally.
func setRow(row *model.FlowRow, r *wire.Report, path *model.Path, start model.Time) {
	*row = model.FlowRow{
		Span: model.Span{Start: start, End: start.Add(wire.Epoch)}, Path: path,
		Packets: uint64(r.EgressPackets), Bytes: uint64(r.EgressBytes), Lost: uint64(r.Lost()), ShowsLoss: true,
		DelayKind: model.InNodes, Tallies: row.Tallies[:0], Hops: row.Hops[:0],
	}
	if row.Lost > 0 && r.IngressBytes > r.EgressBytes {
		row.LostBytes = uint64(r.IngressBytes - r.EgressBytes)
	}
	for i := range path.Steps {
		var marks model.HopMarks
		if i < wire.MaxHops {
			marks = model.Watched
		}
		if r.Contention>>i&1 != 0 {
			marks |= model.Contended
		}
		if r.Suspicion>>i&1 != 0 {
			marks |= model.Suspect
		}
		row.Hops = append(row.Hops, model.HopStats{Marks: marks})
	}
}

// eventful reports whether r shows, without any objective, a reason to have been sent.
func eventful(r *wire.Report) bool {
	return r.Contention|r.Suspicion != 0 || r.HighDelays > 0 || r.Drops != 0 || r.IngressPackets != r.EgressPackets
}

func epochs(n int64) time.Duration { return time.Duration(n) * wire.Epoch }

func node(number uint16) model.Node { return model.NodeID(uint64(number)) }

func numberedFlow(r *wire.Report) model.Flow {
	return model.FlowNumbered(node(r.Src), node(r.Dst), r.Flow)
}

// ends is all that a report says of its path.
type ends struct {
	src, dst uint16
	length   uint8
	// code tells apart paths with the same ends. Only the Converter sets it.
	code uint16
}

func endsOf(r *wire.Report) ends { return ends{src: r.Src, dst: r.Dst, length: r.Length} }

// steps returns the path with only its first and last node known.
func (e ends) steps() []model.Step {
	steps := make([]model.Step, max(e.length, 1))
	for i := range steps {
		steps[i] = model.Step{In: model.NoPort, Out: model.NoPort}
	}
	steps[0].Node = node(e.src)
	steps[len(steps)-1].Node = node(e.dst)
	return steps
}

// placedSteps is steps, with the hops between known by their place on the path,
// so that trouble at one of them is not laid on a neighbour that has a name.
func (e ends) placedSteps() []model.Step {
	steps := e.steps()
	for i := 1; i < len(steps)-1; i++ {
		steps[i].Node = model.NodeOnPath(e.src, e.dst, e.code, uint8(i+1))
	}
	return steps
}

// paths shares one Path among the rows that took it, up to a bound.
type paths map[ends]*model.Path

func (p paths) get(e ends, steps func(ends) []model.Step) *model.Path {
	const most = 1 << 14
	path := p[e]
	if path == nil {
		if len(p) == most {
			clear(p)
		}
		path = model.NewPath(steps(e), false)
		p[e] = path
	}
	return path
}
