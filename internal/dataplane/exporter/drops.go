package exporter

import (
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// A port and reason has counters for this many flows, and one for all the
	// rest. A full queue hits whoever comes, so who came says little.
	queueDropFlows = 16
	otherDropFlows = 256
	// maxFlowDrops bounds the counters that have a flow, and maxDrops all of them.
	maxFlowDrops = 2048
	maxDrops     = 4096
	dropLife     = 20 * beat
)

type dropKey struct {
	reason  string
	flow    pathwise.Flow
	port    uint32
	class   pathwise.DropClass
	hasFlow bool
}

// pooled returns the key that all flows share.
func (k dropKey) pooled() dropKey { return dropKey{reason: k.reason, port: k.port, class: k.class} }

type dropCounter struct {
	timer
	key    dropKey
	record pathwise.Drop
	// times is how often the record has been sent as it stands.
	times uint8
}

// Dropped counts dropped packets. The first are reported at the next tick and
// the rest at each heartbeat, so that the rate is limited and the count exact.
func (e *Exporter) Dropped(now int64, drop *register.Drop) {
	if drop.Count == 0 {
		return
	}
	c := e.dropCounter(now, drop)
	r := &c.record
	if c.times > 0 {
		c.times, r.Count, r.Hops = 0, 0, 0
		e.timers.hasten(&c.timer, after(now, beat))
	}
	if r.Count == 0 {
		r.Start = now
	}
	r.Count += drop.Count
	r.Total += drop.Count
	r.End = max(r.End, r.Start, now)
	// The longest path is the likeliest to show a loop.
	if drop.Hops > r.Hops {
		r.Hops, r.Source, r.Path = drop.Hops, drop.Source, drop.Path
	}
}

func (e *Exporter) dropCounter(now int64, drop *register.Drop) *dropCounter {
	key := dropKey{reason: drop.Reason, port: drop.Port, class: drop.Class, hasFlow: drop.HasFlow}
	if drop.HasFlow {
		key.flow = drop.Flow
		if c := e.drops[key]; c != nil {
			return c
		}
		limit := otherDropFlows
		if drop.Class == pathwise.QueueDrop {
			limit = queueDropFlows
		}
		if len(e.drops) >= maxFlowDrops || e.dropping[key.pooled()] >= limit {
			key = key.pooled()
		}
	}
	c := e.drops[key]
	if c == nil && len(e.drops) >= maxDrops {
		key = dropKey{reason: "too many reasons to list", port: pathwise.NoPort}
		c = e.drops[key]
	}
	if c != nil {
		return c
	}
	e.lastDrop++
	c = &dropCounter{key: key, record: pathwise.Drop{
		ID: e.lastDrop, HasFlow: key.hasFlow, Flow: key.flow, Port: key.port, Class: key.class, Reason: key.reason, End: now,
	}}
	c.task = c
	e.drops[key] = c
	if key.hasFlow {
		e.dropping[key.pooled()]++
	}
	e.timers.set(&c.timer, now)
	return c
}

func (c *dropCounter) fire(e *Exporter, now int64, _ register.Reader) {
	if c.times < copies {
		e.out.Drop(&c.record)
		pause := beat
		if c.times++; c.times == copies {
			pause = dropLife
		}
		e.timers.set(&c.timer, after(now, pause))
		return
	}
	delete(e.drops, c.key)
	if pool := c.key.pooled(); c.key.hasFlow {
		if e.dropping[pool]--; e.dropping[pool] == 0 {
			delete(e.dropping, pool)
		}
	}
	e.timers.cancel(&c.timer)
}

func (c *dropCounter) finish(e *Exporter, _ int64, _ register.Reader) {
	if c.times < copies {
		e.out.Drop(&c.record)
	}
}
