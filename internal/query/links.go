package query

import (
	"cmp"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// Links is the topology that the range's telemetry shows.
type Links struct {
	// Every node, whatever the page.
	Nodes []Node `json:"nodes"`
	Links []Link `json:"links"`
	Page  Page   `json:"page"`
	Scope
}

// Node is a switch, router or host that takes part in telemetry.
type Node struct {
	ID   string `json:"id"`
	Name string `json:"name"`
	// True if traffic left the monitored network here, which suits a layout's outer rank.
	Edge bool `json:"edge"`
}

// Link is one direction of a link: an egress port. It has no next node at the edge of the network.
type Link struct {
	At      model.PlaceLabel `json:"at"`
	Packets uint64           `json:"packets"`
	// Absent if the telemetry gives no sizes, as are bps, load and share.
	Bytes *uint64 `json:"bytes,omitempty"`
	// The mean rate over the range.
	Bps *float64 `json:"bps,omitempty"`
	// True if the counts are the port's own, of all its traffic. Otherwise they are of monitored traffic alone.
	Own bool `json:"own"`
	// In bit/s. 0 if not known.
	Speed uint64 `json:"speed"`
	// The mean rate as a share of the speed. Absent if the speed is not known.
	Load *float64 `json:"load,omitempty"`
	// This link's part of the bytes that its node sent to other nodes, or to the edge for a link to the edge.
	Share *float64 `json:"share,omitempty"`
	Queueing
	// The drops known here, of which inferred_drops were not reported by a node.
	Drops         uint64 `json:"drops"`
	InferredDrops uint64 `json:"inferred_drops"`
	// The drops as a share of the packets offered.
	Loss float64 `json:"loss"`
	// The ids of the range's incidents at this link.
	Incidents []string `json:"incidents"`
	// Only when a node is given: how many flows left by the link, and the three largest.
	FlowCount int         `json:"flow_count,omitempty"`
	Largest   []FlowShare `json:"largest,omitempty"`
}

// FlowShare is a flow with its part of a link's monitored bytes.
type FlowShare struct {
	Flow  FlowRef `json:"flow"`
	Share float64 `json:"share"`
}

type counts struct {
	packets, bytes, drops float64
	seen                  bool
}

type linkTally struct {
	place              model.Place
	own, summed        counts
	hops               hopTally
	speed              uint64
	reported, inferred uint64
	incidents          []string
}

type linkTable struct {
	*asking
	links groups[model.Place, linkTally]
	// byNext finds a link with a port from a place that gives only the next node.
	byNext map[model.Place]*linkTally
	// inferredLoops is how many packets looped with no node reporting their loss.
	inferredLoops uint64
}

// at returns the link at a place, or nil if the place has no node or the table no room.
func (t *linkTable) at(place model.Place) *linkTally {
	if !place.Node.Known() {
		return nil
	}
	l := t.links.at(t.asking, place.Key(), "links")
	if l != nil && (!l.place.Node.Known() || place.Next.Compare(l.place.Next) > 0) {
		l.place = place
	}
	return l
}

// near returns the link that an event or incident is at, by port or by next node.
func (t *linkTable) near(place model.Place) *linkTally {
	if l := t.byNext[place]; l != nil && t.links[place.Key()] == nil {
		return l
	}
	return t.at(place)
}

// findLinks reads port rows or, for a filter, flow rows. A row that lies partly
// outside the range counts in proportion, so that rates are right.
func (a *asking) findLinks(q store.Scan) *linkTable {
	t := &linkTable{asking: a, links: groups[model.Place, linkTally]{}, byNext: map[model.Place]*linkTally{}}
	add := func(r *model.PortRow) {
		l := t.at(r.Place)
		if l == nil {
			return
		}
		c, part := &l.summed, 1.0
		if r.Own {
			c = &l.own
		}
		if r.Duration() > 0 {
			part = float64(r.Overlap(q.Span)) / float64(r.Duration())
		}
		*c = counts{c.packets + float64(r.Packets)*part, c.bytes + float64(r.Bytes)*part, c.drops + float64(r.Drops)*part, true}
		l.hops.add(&r.HopStats)
		l.speed = max(l.speed, r.Speed)
	}
	if q.Filter == nil {
		scan(a, a.store.Ports, q, add)
	} else {
		scan(a, a.store.Flows, q, func(r *model.FlowRow) { portRowsOf(r, &q, add) })
	}
	for _, l := range t.sorted() {
		if l.place.Next.Known() {
			t.byNext[model.Place{Node: l.place.Node, Port: model.NoPort, Next: l.place.Next}] = l
		}
	}
	scan(a, a.store.Events, q, func(e *model.Event) {
		if e.Kind == model.LoopEvent && e.Inferred {
			t.inferredLoops += e.Count
		}
		if e.Kind != model.DropEvent {
			return
		}
		if l := t.near(e.At); l != nil && e.Inferred {
			l.inferred += e.Count
		} else if l != nil {
			l.reported += e.Count
		}
	})
	return t
}

// portRowsOf gives what one flow row adds to each port that the scan selects.
func portRowsOf(r *model.FlowRow, q *store.Scan, visit func(*model.PortRow)) {
	for i := range r.Path.Steps {
		port := model.PortRow{Span: r.Span, Place: r.Path.Place(i), Packets: r.Packets, Bytes: r.Bytes}
		if i < len(r.Hops) {
			port.HopStats = r.Hops[i]
		}
		if q.HasPort(&port) {
			visit(&port)
		}
	}
}

func (t *linkTable) sorted() []*linkTally {
	return slices.SortedFunc(maps.Values(t.links), func(l, m *linkTally) int { return l.place.Compare(m.place) })
}

// list returns the links in order of place.
func (t *linkTable) list(over time.Duration) []Link {
	type side struct {
		node    string
		inwards bool
	}
	var links []Link
	sent := map[side]uint64{}
	for _, l := range t.sorted() {
		c := l.summed
		if l.own.seen {
			c = l.own
		}
		link := Link{At: l.place.Label(t.names), Packets: uint64(c.packets + 0.5),
			Own: l.own.seen, Speed: cmp.Or(t.names.PortSpeed(l.place.Node, l.place.Port), l.speed), Queueing: l.hops.queueing(),
			InferredDrops: l.inferred, Incidents: l.incidents}
		// Events, the port's counters and the flows' sums see the same drops.
		known := max(l.reported, uint64(l.own.drops+0.5)) + l.inferred
		link.Drops = max(known, uint64(l.summed.drops+0.5))
		link.InferredDrops += min(link.Drops-known, t.inferredLoops) // a loop's event is not where its packets died
		link.Loss = share(link.Drops, link.Packets+link.Drops)
		if c.bytes > 0 || c.packets == 0 {
			link.Bytes, link.Bps = new(uint64(c.bytes+0.5)), new(rate(c.bytes, over))
		}
		if link.Speed > 0 && link.Bps != nil {
			link.Load = new(*link.Bps / float64(link.Speed))
		}
		sent[side{link.At.NodeID, link.At.NextID != ""}] += valueOf(link.Bytes)
		links = append(links, link)
	}
	for i := range links {
		if l := &links[i]; l.Bytes != nil {
			l.Share = new(share(*l.Bytes, sent[side{l.At.NodeID, l.At.NextID != ""}]))
		}
	}
	return links
}

func (a *asking) links() *Links {
	t := a.findLinks(a.selection())
	for _, in := range a.findIncidents(store.Scan{Span: a.span}) {
		for _, place := range placesOf(&in) {
			if l := cmp.Or(t.links[place.Key()], t.byNext[place]); l != nil && len(l.incidents) < DefaultLimit {
				l.incidents = append(l.incidents, in.ID)
			}
		}
	}
	out := &Links{}
	edge := map[model.Node]bool{}
	for _, l := range t.links {
		edge[l.place.Node] = edge[l.place.Node] || !l.place.Next.Known() && l.summed.packets > 0
		if _, known := edge[l.place.Next]; !known && l.place.Next.Known() {
			edge[l.place.Next] = false
		}
	}
	for _, node := range slices.SortedFunc(maps.Keys(edge), model.Node.Compare) {
		out.Nodes = append(out.Nodes, Node{ID: node.String(), Name: a.names.NodeName(node), Edge: edge[node]})
	}
	links := t.list(a.observed(a.span).Duration())
	slices.SortStableFunc(links, func(l, m Link) int {
		switch a.params.Get("sort") {
		case "delay":
			return cmp.Compare(valueOf(m.DelayMax), valueOf(l.DelayMax))
		case "loss":
			return cmp.Compare(m.Loss, l.Loss)
		case "load":
			return cmp.Or(cmp.Compare(valueOf(m.Load), valueOf(l.Load)), cmp.Compare(valueOf(m.Bps), valueOf(l.Bps)))
		}
		return 0
	})
	out.Links, out.Page = paged(a, links, len(links))
	if a.place.Node.Known() {
		a.nameLargest(out.Links)
	}
	return out
}

func valueOf[T any](p *T) (v T) {
	if p != nil {
		v = *p
	}
	return v
}

// nameLargest adds the flows to the links of one node, which shows why ECMP is uneven.
func (a *asking) nameLargest(links []Link) {
	type use struct {
		place model.Place
		flow  model.Flow
	}
	bytes, q := groups[use, uint64]{}, a.selection()
	q.Skip = store.Delays | store.Hops
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if r.Bytes == 0 {
			return
		}
		if n := bytes.at(a, use{r.Path.Place(r.Path.Index(a.place)).Key(), r.Flow}, "flows"); n != nil {
			*n += r.Bytes
		}
	})
	users, totals := map[model.Place][]use{}, map[model.Place]uint64{}
	for u, n := range bytes {
		users[u.place], totals[u.place] = append(users[u.place], u), totals[u.place]+*n
	}
	for i := range links {
		place, _ := links[i].At.Place() // the label was made just now
		all := users[place.Key()]
		slices.SortFunc(all, func(u, v use) int { return cmp.Or(cmp.Compare(*bytes[v], *bytes[u]), u.flow.Compare(v.flow)) })
		links[i].FlowCount = len(all)
		for _, u := range head(all, 3) {
			links[i].Largest = append(links[i].Largest, FlowShare{Flow: a.ref(u.flow), Share: share(*bytes[u], totals[u.place])})
		}
	}
}
