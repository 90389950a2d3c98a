package decode

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

const (
	// The first sightings wait up to warmUp, and maxEarly of them, for their
	// units to show. A unit that changed later would look like a jump in delay.
	warmUp   = 1500 * time.Millisecond
	maxEarly = 8192
	// longestStay is more than any node holds a packet.
	longestStay = 10 * time.Second
)

// emit passes an observation on, once its units are known.
func (d *Decoder) emit(o *observation) {
	t := &d.nodes
	if t.warm {
		d.convert(o, true)
		return
	}
	for i := range o.raw {
		if n := t.of(&o.raw[i], o.Time); n.learning {
			n.study(&o.raw[i], o, t)
		}
	}
	if t.undecided == 0 && len(d.early) == 0 {
		t.warm = len(o.raw) > 0
		d.convert(o, false)
		return
	}
	kept := *o
	kept.raw, kept.Hops = slices.Clone(o.raw), nil
	if len(d.early) == cap(d.early) {
		d.early = slices.Grow(d.early, 3*len(d.early)) // append's small steps would copy it many times
	}
	d.early = append(d.early, kept)
	if t.undecided == 0 || len(d.early) == maxEarly || o.Time.Sub(d.early[0].Time) >= warmUp {
		d.releaseEarly()
	}
}

func (d *Decoder) releaseEarly() {
	for i := range d.early {
		d.nodes.warm = true
		d.convert(&d.early[i], false)
	}
	d.early = nil
}

func (t *nodeTable) of(h *inthdr.Hop, now model.Time) *node {
	if h.Has&inthdr.NodeID == 0 {
		return &t.unnamed
	}
	return t.get(h.Node, now)
}

// convert puts the hops in common units and emits the sighting.
func (d *Decoder) convert(o *observation, study bool) {
	t, raw := &d.nodes, o.raw
	if cap(o.Hops) < len(raw) {
		o.Hops = make([]model.Hop, len(raw))
	}
	o.Hops = o.Hops[:len(raw)]
	allReportDrops := len(raw) > 0
	for i := range raw {
		h := &raw[i]
		n := *t.slot(h.Node)
		if n == nil || n.id != h.Node || h.Has&inthdr.NodeID == 0 || n.learning || n.edition != t.edition {
			n = t.prepare(h, o, study)
		}
		n.hops++
		n.last = o.Time
		if n.via != o.from && (n.via == nil || o.from.key.id == n.id && n.via.key.id != n.id) {
			n.via = o.from
		}
		allReportDrops = allReportDrops && n.reportsDrops
		hop := &o.Hops[i]
		*hop = model.Hop{}
		hop.In, hop.Out = h.In, h.Out
		if h.Has&inthdr.NodeID != 0 {
			hop.Node = model.NodeID(uint64(h.Node))
		}
		var has model.HopFields
		if h.Has&inthdr.Queue != 0 {
			hop.Queue, hop.QueueID, has = h.Queue, h.QueueID, model.HasQueue
		}
		if h.Has&inthdr.IngressTime != 0 && h.Ingress != 0 {
			hop.Clock, has = time.Duration(h.Ingress)*n.clockTick, has|model.HasClock
		}
		// The product can only overflow for a latency that is refused anyway.
		delay := time.Duration(h.Latency) * n.latencyTick
		if h.Has&inthdr.Latency != 0 && int32(h.Latency) > 0 && delay >= 0 && delay <= longestStay && !n.isUptime && !isEgressTime(h) {
			hop.Delay, hop.Has, n.nonZero = delay, has|model.HasDelay, true
			n.timed++
		} else {
			hop.Has = has
			n.addOtherDelay(hop, h)
		}
	}
	o.ShowsLoss = o.ShowsLoss || allReportDrops && o.Sampling != model.OnChange
	d.out.Sighting(&o.Sighting)
}

func (n *node) addOtherDelay(hop *model.Hop, h *inthdr.Hop) {
	if delay, ok := n.otherDelay(h); ok {
		hop.Delay, hop.Has = delay, hop.Has|model.HasDelay
		n.timed++
	}
}

// prepare returns a hop's node, with its units up to date.
func (t *nodeTable) prepare(h *inthdr.Hop, o *observation, study bool) *node {
	n := t.of(h, o.Time)
	if n.learning && study {
		n.study(h, o, t)
	} else if n.edition != t.edition {
		n.chooseUnits(t)
	}
	return n
}

const bothTimes = inthdr.IngressTime | inthdr.EgressTime

// residence returns a hop's egress time less its ingress time, if both are
// real and in order. A 32-bit clock may wrap between them, whatever the width
// of the field.
func residence(h *inthdr.Hop) (ticks uint64, ok bool) {
	if h.Has&bothTimes != bothTimes || h.Ingress == 0 || h.Egress == 0 {
		return 0, false
	}
	ticks = h.Egress - h.Ingress
	if (h.Ingress|h.Egress)>>32 == 0 {
		return ticks & (1<<32 - 1), int32(ticks) > 0
	}
	return ticks, ticks > 0 && ticks < 1<<40
}

// otherDelay returns the time that a packet spent in the node, if the hop shows
// it though it has no latency above zero that can be believed.
func (n *node) otherDelay(h *inthdr.Hop) (time.Duration, bool) {
	stay, timed := residence(h)
	byClock := time.Duration(stay) * n.clockTick
	if h.Has&inthdr.Latency != 0 {
		switch {
		case h.Latency == 0:
			if n.nonZero && !timed {
				return 0, true
			}
		case n.isUptime, isEgressTime(h):
			n.uptimes++
		default:
			n.implausible++
			return byClock, timed && byClock <= longestStay
		}
	}
	switch {
	case timed && byClock <= longestStay && byClock > 0:
		return byClock, true
	case h.Has&bothTimes == bothTimes && h.Ingress != 0 && h.Egress != 0 && h.Ingress != h.Egress:
		n.implausible++
	case h.Has&bothTimes == bothTimes, h.Has&inthdr.Latency != 0 && h.Latency == 0:
		n.zeros++
	}
	return 0, false
}

// isEgressTime reports whether a hop's latency is its egress time, in the same
// unit or in microseconds against nanoseconds. A program that subtracts an
// ingress time which it has lost, as on a cloned packet, sends its uptime.
func isEgressTime(h *inthdr.Hop) bool {
	return h.Has&inthdr.EgressTime != 0 && (h.Latency == uint32(h.Egress) || h.Latency*1000 == uint32(h.Egress))
}
