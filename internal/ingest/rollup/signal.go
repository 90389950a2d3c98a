package rollup

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/signal"
)

// maxWordings bounds the cache that spares a storm of pauses an allocation each.
const maxWordings = 4096

// signalEvent counts a pause frame or a RoCE NACK, at the first node that saw it.
func (r *Rollup) signalEvent(j *model.Journey, flow model.Flow) {
	var p packet.Packet
	signal.Innermost(&p, j.Header)
	said := signal.Of(&p)
	if said.Kind != signal.Pause && said.Kind != signal.Nack || len(j.Hops) == 0 {
		return
	}
	first := &j.Hops[0]
	e := model.Event{Span: r.current, Kind: model.PauseEvent, Flow: flow, Count: uint64(max(j.Weight, 1))}
	if e.At = (model.Place{Node: first.Node, Port: first.In}); said.Kind == signal.Nack {
		e.Kind = model.NackEvent
	} else if first.In == model.NoPort {
		e.At.Port = first.Out
	}
	if e.Reason = r.wordings[said]; e.Reason == "" {
		if r.wordings == nil || len(r.wordings) == maxWordings {
			r.wordings = map[signal.Signal]string{}
		}
		e.Reason = said.String()
		r.wordings[said] = e.Reason
	}
	r.out.event(&e)
	r.spill()
}

// controlFrame takes a protocol frame that is not IP, and so belongs to no flow's row.
func (r *Rollup) controlFrame(j *model.Journey) {
	r.signalEvent(j, model.Flow{})
	if r.keeper.choose(&r.keeper.frames, j, false) != model.Ordinary {
		r.out.journey(j, model.Protocol, 0, model.NoDelay)
	}
}
