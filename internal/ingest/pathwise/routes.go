package pathwise

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Lost packets bring no path, so theirs is inferred from packets that arrived.

// spellGap is the most between two losses at a port in one spell.
const spellGap = time.Second

// routeKey and route tell where flows like a new one went, in case it never arrives.
type routeKey struct {
	dst    [16]byte
	source uint16
}

type route struct {
	path pathRef
	// mixed says that they took more than one path.
	mixed bool
}

// notePath takes in the path of a row. A gap at a change of path is put down to
// the path with a long queue, and failing that to the old one.
func (c *Collector) notePath(l *ledger, ref pathRef, queued bool) {
	if ref.hops == 0 {
		return
	}
	if l.first.hops == 0 {
		l.first = ref
	}
	if l.queued = queued; l.suspect.hops == 0 || queued && !l.suspectQueued {
		l.suspect, l.suspectQueued = ref, queued
	}
	if l.routed && ref == l.path {
		return
	}
	l.path, l.routed = ref, true
	key := routeKey{l.key.Dst, l.key.Source}
	r, known := c.routes[key]
	if !known && room.Full(len(c.routes), maxRoutes) {
		clear(c.routes)
	}
	c.routes[key] = route{ref, r.mixed || known && r.path != ref}
}

// lastPath returns the flow's own, or else the one path that flows like it took.
func (c *Collector) lastPath(l *ledger) pathRef {
	if l.path.hops > 0 {
		return l.path
	}
	if r, known := c.routes[routeKey{l.key.Dst, l.key.Source}]; known && !r.mixed {
		return r.path
	}
	return l.path
}

// noteTrouble remembers that packets were lost at p, which may be nil.
func (c *Collector) noteTrouble(p *port, e *model.Event) {
	c.troubleAt = max(c.troubleAt, e.End)
	if p == nil {
		return
	}
	if p.losing == (model.Span{}) {
		c.losing = append(c.losing, p)
	}
	if !p.losing.Near(e.Span, spellGap) {
		p.losing, p.full = e.Span, true
	}
	p.losing, p.full = p.losing.Union(e.Span), p.full && e.Class == model.QueueDrop
}

// lossPath returns the path to write a checkpoint's loss on. A flow that never
// arrived has none of its own. If just one port that its source's packets use
// was losing them at the time, it is given the way to that port.
func (c *Collector) lossPath(l *ledger, cp *checkpoint, from model.Time) pathRef {
	if cp.path.hops > 0 {
		return cp.path
	}
	usual := c.lastPath(l)
	if l.path.hops > 0 {
		return usual
	}
	path, _ := c.paths.resolve(usual, c.now)
	var ways []stepKey
	for _, p := range c.losing {
		if !p.losing.Near(spanOf(from, cp.to), wire.ColourBlock) {
			continue
		}
		if usual.hops > 0 && path.Index(c.place(p.node, p.id)) >= 0 {
			return usual
		}
		// A full queue seldom takes every packet of a flow.
		if way, ok := c.paths.exits[exit{p.node.id, p.id, l.key.Source}]; ok && !p.full {
			ways = append(ways, way)
		}
	}
	if len(ways) != 1 {
		return usual
	}
	return pathRef{stepKey: ways[0], cut: true}
}
