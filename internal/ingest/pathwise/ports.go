package pathwise

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// idleRow is how wide the rows of a port with no traffic are.
const idleRow = time.Second

// port is one port of a node, and the link that leaves by it.
type port struct {
	node *node
	id   uint32
	// last is the latest heartbeat, of time clock. Rows have been written up to from.
	last        wire.Port
	clock, from int64
	beating     bool
	link        link
	// upstream is the port that feeds this one, and arrivals its latest counts.
	upstream *port
	sharedAt model.Time
	arrivals [8]arrival
	// losing is the latest spell in which packets were lost here, and full says
	// that a full queue was all that lost them.
	losing model.Span
	full   bool
	beats  int
}

func (c *Collector) portOf(n *node, id uint32) *port {
	if n == nil {
		return nil
	}
	p := n.ports[id]
	if p == nil {
		if room.Full(c.ports, maxPorts) {
			c.stats.Overflow++
			return nil
		}
		c.ports++
		p = &port{node: n, id: id, sharedAt: never, link: link{sharedAt: never}}
		n.ports[id] = p
	}
	return p
}

// forget drops what rests on the port's counters, which have started again.
func (p *port) forget() {
	p.beating, p.beats = false, 0
	p.link.forget()
	if p.upstream != nil {
		p.upstream.link.forget()
	}
}

func (c *Collector) place(n *node, id uint32) model.Place {
	place := model.Place{Node: nodeID(n.id), Port: id}
	if p := n.ports[id]; p != nil && p.link.to != nil && c.now.Sub(p.link.sharedAt) >= rivalLife {
		place.Next = nodeID(p.link.to.node.id)
	}
	return place
}

func (c *Collector) heartbeat(n *node, beat *wire.Port) {
	p, clock := c.portOf(n, beat.ID), c.report.Clock
	if p == nil || p.beating && clock <= p.clock {
		return
	}
	if beat.Bytes < p.last.Bytes && p.beating {
		p.forget()
	}
	if p.beating {
		c.portRows(p, beat, clock)
	} else {
		p.from = clock
	}
	p.noteBlock(beat, clock)
	p.arrivals[p.beats%len(p.arrivals)] = arrival{n.time(clock), beat.Received, beat.Colour}
	p.last, p.clock, p.beating = *beat, clock, true
	p.beats++
}

func (c *Collector) portRows(p *port, beat *wire.Port, clock int64) {
	packets, drops := beat.Packets-p.last.Packets, beat.Drops-p.last.Drops
	idle := packets == 0 && drops == 0
	if idle && time.Duration(clock-p.from) < idleRow {
		return
	}
	row := &c.port
	*row = model.PortRow{Place: c.place(p.node, p.id), Own: true, Speed: beat.Speed}
	row.Marks = model.Watched | model.QueueSeen
	if !idle && p.from < p.clock {
		row.Span, p.from = spanOf(p.node.time(p.from), p.node.time(p.clock)), p.clock
		c.out.PortRow(row)
	}
	row.Span, p.from = spanOf(p.node.time(p.from), p.node.time(clock)), clock
	row.Packets, row.Bytes, row.Drops = uint64(packets), beat.Bytes-p.last.Bytes, uint64(drops)
	row.Delays, row.DelaySum = beat.Timed, time.Duration(beat.DelayMean)*time.Duration(beat.Timed)
	row.DelayMax, row.QueueMax = time.Duration(beat.DelayMax), beat.QueueMax
	if beat.Contended {
		row.Marks |= model.Contended
	}
	c.out.PortRow(row)
}
