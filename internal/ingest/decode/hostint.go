package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

const (
	// floorLife is how long a least delay is remembered, since clocks drift.
	floorLife = 30 * time.Second
	// inStep is the most that the least one-way delay can be if two clocks agree.
	inStep = 100 * time.Millisecond
)

// floor is the least difference between two hosts' clocks, over the current
// period and the one before it.
type floor struct {
	current, previous uint32
	since             model.Time
}

// add takes one difference, in nanoseconds modulo 2^32, and returns the least.
func (f *floor) add(now model.Time, difference uint32) uint32 {
	if now.Sub(f.since) > floorLife {
		f.previous, f.current, f.since = f.current, difference, now
	}
	if int32(difference-f.current) < 0 {
		f.current = difference
	}
	if int32(f.previous-f.current) < 0 {
		return f.previous
	}
	return f.current
}

// useHostINT emits a report of Intel's host-int, whose only nodes are the two hosts.
func (d *Decoder) useHostINT(s *sender, o *observation) {
	o.Kind, o.Sampling, o.Verdict = model.WholePath, model.OnChange, model.Delivered
	s.onChange = true
	if gap := d.report.Gap; gap.Count > 0 {
		// The sink missed these packets. Nothing says where they went.
		o.Verdict, o.Weight, o.Partial = model.Dropped, gap.Count, true
		o.Drop = model.Drop{At: model.Place{Port: model.NoPort}, Inferred: true, Reason: "missing from the flow's sequence at the receiving host"}
		o.raw = append(o.raw[:0], inthdr.Hop{Node: gap.Source, In: inthdr.NoPort, Out: inthdr.NoPort, Has: inthdr.NodeID})
	} else if len(o.raw) < 2 {
		s.empty++
		return
	} else {
		d.oneWay(o, &o.raw[0], &o.raw[len(o.raw)-1])
	}
	for i := range o.raw {
		o.raw[i].Has &= inthdr.NodeID | inthdr.Ports
	}
	d.emit(o)
}

// oneWay sets the delay from source to sink, as far as their clocks allow.
func (d *Decoder) oneWay(o *observation, source, sink *inthdr.Hop) {
	if source.Has&inthdr.IngressTime == 0 || sink.Has&inthdr.EgressTime == 0 || source.Ingress == 0 || sink.Egress == 0 {
		return
	}
	difference, pair := uint32(sink.Egress-source.Ingress), [2]uint32{source.Node, sink.Node}
	f := d.floors[pair]
	if f == nil {
		if len(d.floors) >= maxNodes {
			clear(d.floors)
		}
		f = &floor{current: difference, previous: difference, since: o.Time}
		d.floors[pair] = f
	}
	if least := f.add(o.Time, difference); time.Duration(least) < inStep {
		o.Delay, o.DelayKind = time.Duration(difference), model.OneWay
	} else {
		o.Delay, o.DelayKind = time.Duration(difference-least), model.AboveFloor
	}
}
