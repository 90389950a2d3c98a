package pathwise

import "github.com/hopsight/hopsight/internal/model"

// Where collectors share a network, each gets its own flows' records and a copy
// of all the rest, which it needs to judge them. Only one writes what a node
// says of its ports and drops.

// ownOnly leaves out the port rows and events of the nodes that are another collector's.
type ownOnly struct {
	model.Recorder
	others map[model.Node]bool
}

func (o *ownOnly) PortRow(r *model.PortRow) {
	if !o.others[r.Place.Node] {
		o.Recorder.PortRow(r)
	}
}

func (o *ownOnly) Event(e *model.Event) {
	if !o.others[e.At.Node] {
		o.Recorder.Event(e)
	}
}

// SetCopied says whether another collector writes a node's ports and drops.
func (c *Collector) SetCopied(node uint32, copied bool) {
	filter, filtering := c.out.(*ownOnly)
	if !filtering && copied {
		filter, filtering = &ownOnly{c.out, map[model.Node]bool{}}, true
		c.out = filter
	}
	switch {
	case copied && len(filter.others) < maxNodes:
		filter.others[nodeID(node)] = true
	case filtering && !copied:
		delete(filter.others, nodeID(node))
	}
}

// HandOver says that flows have changed collectors. Every account starts anew,
// since a record that went to another collector would read as lost packets here.
func (c *Collector) HandOver(now model.Time) {
	c.handedOver = now
	clear(c.ledgers)
	c.all, c.urgent, c.patient = nil, nil, nil
	for _, n := range c.nodes {
		n.outageAt = now
		for _, p := range n.ports {
			p.forget()
		}
	}
}
