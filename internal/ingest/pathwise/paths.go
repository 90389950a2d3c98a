package pathwise

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// rivalLife is how long two announcements that disagree cast doubt. Steps
	// in use are announced again well within it.
	rivalLife = 2 * time.Minute
	// stepLife is how long a step that nobody announces is kept, once room is short.
	stepLife = 10 * time.Minute
)

// stepKey is a packet's state after some hops.
type stepKey struct {
	hash   uint32
	source uint16
	hops   uint8
}

// pathRef is a path as a report gives it.
type pathRef struct {
	stepKey
	// last is the node that reported, which is the path's last unless it is cut.
	last uint32
	// cut says that the packet went on beyond the hops.
	cut bool
}

type step struct {
	node, in, out  uint32
	before         uint32
	heard, rivalAt model.Time
}

type exit struct {
	node, out uint32
	source    uint16
}

type pathTable struct {
	steps map[stepKey]step
	// whole caches the paths that resolved in full.
	whole map[pathRef]*model.Path
	// exits has a way from each source to each port that its packets leave by.
	exits map[exit]stepKey
	// sources gives the node behind the 16 bits in a header.
	sources map[uint16]uint32
}

func newPathTable() pathTable {
	return pathTable{
		steps: map[stepKey]step{}, whole: map[pathRef]*model.Path{},
		exits: map[exit]stepKey{}, sources: map[uint16]uint32{},
	}
}

func (c *Collector) step(id uint32, s *wire.Step) {
	t := &c.paths
	key := stepKey{wire.NextPath(s.Path, id, s.In, s.Out), s.Source, s.Hops + 1}
	news := step{node: id, in: s.In, out: s.Out, before: s.Path, heard: c.now, rivalAt: never}
	old, known := t.steps[key]
	switch {
	case !known && room.Full(len(t.steps), maxSteps):
		c.stats.Overflow++
		return
	case !known:
	case old.node == id && old.in == s.In && old.out == s.Out && old.before == s.Path:
		news.rivalAt = old.rivalAt
	default:
		c.stats.Collisions++
		clear(t.whole)
		if c.now.Sub(old.heard) < rivalLife {
			news.rivalAt = c.now
		}
	}
	t.steps[key] = news
	// The shortest way is kept, since longer ones may go round a loop.
	if way, ok := t.exits[exit{id, s.Out, s.Source}]; !ok || key.hops <= way.hops {
		t.exits[exit{id, s.Out, s.Source}] = key
	}
	if s.Hops == 0 {
		t.sources[s.Source] = id
	} else if before, ok := t.find(stepKey{s.Path, s.Source, s.Hops}, c.now); ok {
		c.connect(before.node, before.out, id, s.In)
	}
}

func (t *pathTable) find(key stepKey, now model.Time) (step, bool) {
	s, ok := t.steps[key]
	return s, ok && now.Sub(s.rivalAt) >= rivalLife
}

// resolve walks back from a path's end. From the first step that is missing or
// in doubt, the hops are zero but for the nodes at the two ends.
func (t *pathTable) resolve(ref pathRef, now model.Time) (path *model.Path, whole bool) {
	if p := t.whole[ref]; p != nil {
		return p, true
	}
	steps := make([]model.Step, ref.hops)
	key := ref.stepKey
	for ; key.hops > 0; key.hops-- {
		s, ok := t.find(key, now)
		if !ok || key.hops == ref.hops && !ref.cut && s.node != ref.last {
			break
		}
		steps[key.hops-1] = model.Step{Node: nodeID(s.node), In: s.in, Out: s.out}
		key.hash = s.before
	}
	for i := range key.hops {
		steps[i] = model.Step{In: model.NoPort, Out: model.NoPort}
	}
	source, sourceKnown := t.sources[ref.source]
	switch {
	case ref.hops == 0 && sourceKnown:
		steps = []model.Step{{Node: nodeID(source), In: model.NoPort, Out: model.NoPort}}
	case key.hops > 0 && sourceKnown:
		steps[0].Node = nodeID(source)
	}
	if key.hops > 0 && !ref.cut {
		steps[ref.hops-1].Node = nodeID(ref.last)
	}
	path = model.NewPath(steps, ref.cut || ref.hops == 0)
	if key.hops == 0 && len(steps) > 0 {
		if room.Full(len(t.whole), maxPaths) {
			clear(t.whole)
		}
		t.whole[ref] = path
	}
	return path, key.hops == 0
}

func (t *pathTable) sweep(now model.Time) {
	if len(t.steps) < maxSteps/2 {
		return
	}
	for key, s := range t.steps {
		if now.Sub(s.heard) > stepLife {
			delete(t.steps, key)
			delete(t.exits, exit{s.node, s.out, key.source})
		}
	}
}

func nodeID(id uint32) model.Node { return model.NodeID(uint64(id)) }

// cycleOf returns the last round of a loop, or nil if the path shows none.
func cycleOf(p *model.Path) *model.Path {
	for end := len(p.Steps) - 1; end > 0 && p.Steps[end].Node.Known(); end-- {
		for start := end - 1; start >= 0 && p.Steps[start].Node.Known(); start-- {
			if p.Steps[start].Node != p.Steps[end].Node {
				continue
			}
			// Start the round where the packet first entered it, so that it reads
			// the same wherever the packet happened to expire.
			for start > 0 && p.Steps[start-1].Node == p.Steps[end-1].Node {
				start, end = start-1, end-1
			}
			return model.NewPath(p.Steps[start:end:end], true)
		}
	}
	return nil
}
