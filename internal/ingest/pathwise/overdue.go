package pathwise

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// promptly is how long a sink takes to say several times that a flow is back.
const promptly = 450 * time.Millisecond

// verdict is what can be said of packets that no sink has told of.
type verdict uint8

const (
	lost verdict = iota
	tooSoon
	// unknowable packets may have reached a sink whose word was lost.
	unknowable
)

// judge decides on the packets missing at a checkpoint, sent at from or later.
func (c *Collector) judge(l *ledger, cp *checkpoint, from model.Time) verdict {
	horizon := wire.Horizon(l.delay)
	due, leader := cp.at.Add(horizon), l.leader()
	switch {
	case cp.tap != fromSource:
	case c.now < due:
		return tooSoon
	case c.uncountedAt >= from:
		return unknowable
	case leader == nil:
		return c.neverArrived(l, from, due)
	case !leader.closed && leader.asOf.Sub(leader.last) < horizon:
		// While packets still come they are late, not lost, or a gap will show.
		return tooSoon
	}
	result := lost
	for i := range l.taps {
		t := &l.taps[i]
		if t.past || t.forsaken && t != leader || t.asOf >= due {
			continue
		}
		if t.closed {
			if v := c.keptQuiet(l, t.node, from, max(due, cp.at.Add(promptly))); v != tooSoon {
				result = max(result, v)
				continue
			}
		}
		if t != leader && c.now.Sub(due) > 3*l.period() {
			t.forsaken, l.rebase = true, true
		}
		return tooSoon
	}
	return result
}

// keptQuiet judges by a node's not having spoken of the flow between from and
// to. After an outage, the node first gets the time for a summary.
func (c *Collector) keptQuiet(l *ledger, n *node, from, to model.Time) verdict {
	switch {
	case n.heard < to, !c.ended && n.heard.Sub(n.outageAt) < l.period():
		return tooSoon
	case n.outageAt >= from:
		return unknowable
	}
	return lost
}

// neverArrived judges a flow that no sink has told of. Its sink might merely not
// report here, so that must be one that does, or else some node must have seen
// packets go missing.
func (c *Collector) neverArrived(l *ledger, from, due model.Time) verdict {
	told := max(l.source.born, c.start).Add(l.period())
	if !l.source.witnessed {
		told = l.opened.Add(3 * l.period())
	}
	if !c.ended {
		due = max(due, told)
	}
	r, known := c.routes[routeKey{l.key.Dst, l.key.Source}]
	switch {
	case len(l.taps) > 0, c.now < due:
		return tooSoon
	case known:
		return c.keptQuiet(l, c.nodes[r.path.last], from, due)
	case c.troubleAt >= from && c.allHeard(from, due):
		return lost
	case c.now.Sub(due) > promptly+l.period():
		return unknowable
	}
	return tooSoon
}

// settleLead lets a flow's first packets count as missing, once any other sink
// that got them would have said so.
func (c *Collector) settleLead(l *ledger) {
	o := &l.source
	if l.lead.packets == 0 || !o.known || l.done.sent == (count{}) || !c.ended && c.now.Sub(l.leadAt) < l.period() {
		return
	}
	lead := l.lead
	if l.lead = (count{}); !o.witnessed {
		return
	}
	if c.uncountedAt >= o.born || !c.allHeard(o.born.Add(-bornSlack), l.leadAt) {
		c.stats.WrittenOff++
		return
	}
	cp := l.done
	cp.from, cp.to, cp.path, cp.early = o.born.Add(-bornSlack/2), l.leadAt, l.first, true
	l.settled, l.pending = l.settled.minus(lead), slices.Insert(l.pending, 0, cp)
}

// allHeard reports whether every node that has spoken since from has been heard
// without a break, and up to to.
func (c *Collector) allHeard(from, to model.Time) bool {
	for _, n := range c.nodes {
		if n.heard >= from && n.heard < to || n.outageAt >= from {
			return false
		}
	}
	return true
}
