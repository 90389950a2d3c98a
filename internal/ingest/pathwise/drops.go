package pathwise

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// counterLife is far longer than a node keeps a drop counter that stands still.
const counterLife = time.Minute

type dropKey struct {
	node, id uint32
	life     uint16
}

type dropCounter struct {
	total      uint64
	end, heard model.Time
}

func (c *Collector) drop(n *node, d *wire.Drop) {
	key := dropKey{n.id, d.ID, n.life}
	start, end := n.time(d.Start), n.time(d.End)
	was, known := c.drops[key]
	switch {
	case !known && room.Full(len(c.drops), maxCounters):
		c.stats.Overflow++
		return
	case !known && start.Sub(c.start) < witnessSlack && d.Total > 3*d.Count:
		// The counter may be from long before this collector's time.
		was.total = d.Total - d.Count
	case was.heard < c.handedOver && start.Sub(c.handedOver) < witnessSlack:
		was.total = max(was.total, d.Total-d.Count) // another collector heard the rest
	case known && d.Total-d.Count > was.total:
		start = min(start, was.end)
	}
	if d.Total <= was.total {
		return
	}
	c.drops[key] = dropCounter{d.Total, end, c.now}

	e := &c.event
	*e = model.Event{
		Span: spanOf(start, end.Add(wire.TimeUnit)), Kind: model.DropEvent, Count: d.Total - was.total,
		Drop: model.Drop{At: c.place(n, d.Port), Reason: d.Reason},
	}
	if d.HasFlow {
		e.Flow = flowOf(&d.Flow)
	}
	switch d.Class {
	case wire.QueueDrop:
		e.Class = model.QueueDrop
	case wire.OutOfHops:
		e.Kind, e.Class = model.LoopEvent, model.ExpiredDrop
	case wire.ExpiredDrop:
		e.Class = model.ExpiredDrop
	case wire.OtherDrop:
	}
	c.noteTrouble(n.ports[d.Port], e)
	if e.Class != model.ExpiredDrop {
		c.out.Event(e)
		// A loop can fill a queue, and lose its packets there before they expire.
		if e.Kind = model.LoopEvent; e.Class != model.QueueDrop || d.Hops < 3 {
			return
		}
		if !d.HasFlow {
			e.Count = 1
		}
	}
	ref := pathRef{stepKey: stepKey{d.Path, d.Source, d.Hops}, cut: true}
	if path, whole := c.paths.resolve(ref, c.now); whole || len(c.held) >= maxHeld {
		c.finishLoop(e, path)
	} else {
		c.held = append(c.held, held{until: c.now.Add(holdFor), ref: ref, event: new(*e)})
	}
}

// finishLoop writes packets that were dropped, or ran out of hops, as a loop if
// their path shows one. Otherwise a TTL was merely low, or a path very long.
func (c *Collector) finishLoop(e *model.Event, path *model.Path) {
	cycle := cycleOf(path)
	switch {
	case cycle != nil:
		e.Kind, e.Path = model.LoopEvent, cycle
		if e.Class == model.QueueDrop {
			e.Drop = model.Drop{At: cycle.Place(0)}
		}
	case e.Class == model.QueueDrop:
		return
	case e.Kind == model.LoopEvent && len(path.Steps) > 1 && path.Steps[1].Node.Known():
		return
	}
	c.out.Event(e)
}
