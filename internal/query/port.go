package query

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// The layers of a stack: enough for an incast's first senders, few enough to read.
const (
	maxLayers        = 12
	maxCulpritLayers = 8
)

// LinkSeries is one port over time.
type LinkSeries struct {
	Axis Axis       `json:"axis"`
	Port PortSeries `json:"port"`
	Scope
}

// PortSeries is what happened at a port, and the traffic through it.
type PortSeries struct {
	At model.PlaceLabel `json:"at"`
	// In bit/s. 0 if not known.
	Speed     uint64 `json:"speed"`
	DelayMean Series `json:"delay_mean_ns"`
	DelayMax  Series `json:"delay_max_ns"`
	// In the node's own unit.
	QueueMax Series `json:"queue_max"`
	Drops    Series `json:"drops"`
	// All the port's traffic, by its own counters, where it reports them. What exceeds the stack is unmonitored.
	OwnBps Series `json:"own_bps"`
	// The monitored traffic. Layers add up: culprits first, then by bytes, then the rest as one or two layers.
	Stack []Layer `json:"stack"`
}

// Role is a flow's part in an incident.
type Role string

// The roles.
const (
	Culprit   Role = "culprit"
	Affected  Role = "affected"
	Bystander Role = "bystander"
	Other     Role = "other"
)

// Layer is the traffic of one service's connections from one client, or of many together.
type Layer struct {
	// Absent if the layer holds many.
	Flow *FlowRef `json:"flow,omitempty"`
	// How many it holds.
	Flows int    `json:"flows"`
	Role  Role   `json:"role"`
	Bps   Series `json:"bps"`
}

func (a *asking) linkSeries() *LinkSeries {
	if !a.place.Node.Known() {
		a.fail(mistake("node", "it is required"))
	}
	out := &LinkSeries{Axis: a.axis(a.span, a.points)}
	out.Port = *a.portSeries(&out.Axis, a.place, &model.Incident{})
	return out
}

func (a *asking) portSeries(x *Axis, place model.Place, in *model.Incident) *PortSeries {
	p := &PortSeries{At: place.Label(a.names), Speed: a.names.PortSpeed(place.Node, place.Port),
		DelayMean: x.blanks(), DelayMax: x.blanks(), QueueMax: x.blanks(), Drops: x.blanks(), OwnBps: x.blanks()}
	delays, ownDrops, eventDrops := x.zeros(), x.blanks(), x.blanks()
	ownMax, ownQueue := x.blanks(), x.blanks()
	q := store.Scan{Span: x.Span(), Place: place, Hints: store.Hints{Step: x.Step}}
	scan(a, a.store.Ports, q, func(r *model.PortRow) {
		if p.Speed == 0 {
			p.Speed = r.Speed
		}
		longest, queue := p.DelayMax, p.QueueMax
		if r.Own {
			longest, queue = ownMax, ownQueue
		}
		x.spread(r.Span, func(i int, share float64) {
			if r.Own {
				p.OwnBps.add(i, float64(r.Bytes)*share)
				ownDrops.add(i, float64(r.Drops)*share)
			} else {
				p.Drops.add(i, float64(r.Drops)*share)
			}
			if r.Delays > 0 {
				p.DelayMean.add(i, float64(r.DelaySum)*share)
				delays[i] += float64(r.Delays) * share
			}
			if r.Delays > 0 || r.DelayMax > 0 {
				longest.raise(i, float64(r.DelayMax))
			}
			if r.Marks&model.QueueSeen != 0 || r.QueueMax > 0 {
				queue.raise(i, float64(r.QueueMax))
			}
		})
	})
	scan(a, a.store.Events, q, func(e *model.Event) {
		if e.Kind == model.DropEvent {
			x.spread(e.Span, func(i int, share float64) { eventDrops.add(i, float64(e.Count)*share) })
		}
	})
	for i := range x.Points {
		p.DelayMean[i] /= delays[i]
		// A flow's row may be seconds wide, and would spread its peak over all that time. The port's own rows are narrow.
		if !math.IsNaN(ownMax[i]) {
			p.DelayMax[i] = ownMax[i]
		}
		if !math.IsNaN(ownQueue[i]) {
			p.QueueMax[i] = ownQueue[i]
		}
		// The three counts see the same drops, so they do not add.
		for _, drops := range []float64{ownDrops[i], eventDrops[i]} {
			if !math.IsNaN(drops) {
				p.Drops.raise(i, drops)
			}
		}
	}
	x.toRates(p.OwnBps)
	q.Filter, q.Skip = a.filter, store.Delays|store.Hops
	p.Stack = a.stack(x, q, in)
	return p
}

// stack reads the rows twice, so that only the layers drawn need a series.
func (a *asking) stack(x *Axis, q store.Scan, in *model.Incident) []Layer {
	type service struct {
		flow  model.Flow
		bytes uint64
		role  Role
		layer int
	}
	services := groups[model.Flow, service]{}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if !model.Sized(r.Packets, r.Bytes) {
			return
		}
		if s := services.at(a, r.Flow.Service(), "flows at the port"); s != nil {
			if s.role == "" {
				s.flow, s.role = r.Flow.Service(), a.roleOf(r.Flow.Service(), in)
			}
			s.bytes += r.Bytes
		}
	})
	rank := map[Role]int{Culprit: 0, Affected: 1, Bystander: 1, Other: 1}
	var layers []Layer
	rest := map[Role]int{}
	restLayer := func(role Role) int {
		if _, ok := rest[role]; !ok {
			rest[role] = len(layers)
			layers = append(layers, Layer{Role: role, Bps: x.zeros()})
		}
		return rest[role]
	}
	victimShown := false
	for _, s := range slices.SortedFunc(maps.Values(services), func(s, t *service) int {
		return cmp.Or(cmp.Compare(rank[s.role], rank[t.role]), cmp.Compare(t.bytes, s.bytes), s.flow.Compare(t.flow))
	}) {
		switch {
		case s.role == Culprit && len(layers) >= maxCulpritLayers:
			s.layer = restLayer(Culprit)
		case len(layers) >= maxLayers && (s.role != Affected || victimShown):
			s.layer = restLayer(Other)
		default:
			s.layer, victimShown = len(layers), victimShown || s.role == Affected
			layers = append(layers, Layer{Flow: new(a.ref(s.flow)), Role: s.role, Bps: x.zeros()})
		}
		layers[s.layer].Flows++
	}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if !model.Sized(r.Packets, r.Bytes) {
			return
		}
		var layer int
		if s := services[r.Flow.Service()]; s != nil {
			layer = s.layer
		} else {
			layer = restLayer(Other)
		}
		x.spread(r.Span, func(i int, share float64) { layers[layer].Bps[i] += float64(r.Bytes) * share })
	})
	for _, layer := range layers {
		x.toRates(layer.Bps)
	}
	return layers
}

func (a *asking) roleOf(service model.Flow, in *model.Incident) Role {
	is := func(l model.FlowLabel) bool {
		f, ok := flowOf(l)
		if !ok || f.Kind != model.NumberedFlow && f.Hosts() != service.Hosts() {
			return false
		}
		// A label may name one connection, the service, or only the hosts.
		return f.Service() == service || a.covers(l, service)
	}
	switch {
	case slices.ContainsFunc(in.Culprits, func(c model.Culprit) bool { return is(c.FlowLabel) }):
		return Culprit
	case slices.ContainsFunc(in.Affected, func(f model.Affected) bool { return is(f.FlowLabel) }):
		return Affected
	case slices.ContainsFunc(in.Bystanders, is):
		return Bystander
	}
	return Other
}
