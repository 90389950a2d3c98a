package exporter

import (
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// sourceLife is how long a silent flow keeps its register at the source. It is
// well over sinkLife, so that no sink confuses two lives of one flow.
const sourceLife = 600 * beat

// sourceFlow reports how much of a flow has been sent.
type sourceFlow struct {
	timer
	watch
	flow pathwise.Flow
	// told is the packets last reported, and times is how often they were.
	told   uint64
	times  uint8
	asleep bool
}

// Sending starts, or wakes, a flow's summaries.
func (e *Exporter) Sending(now int64, flow *pathwise.Flow) {
	f := e.sources[*flow]
	if f == nil {
		if len(e.sources) >= e.config.MaxFlows {
			return
		}
		f = &sourceFlow{flow: *flow, asleep: true}
		f.task = f
		e.sources[*flow] = f
	}
	switch promoted := e.refresh(&f.watch, flow); {
	case f.objective && (promoted || f.asleep):
		e.timers.hasten(&f.timer, after(now, beat))
	case f.asleep:
		e.timers.hasten(&f.timer, firstSummary(now, flow))
	}
	f.asleep = false
}

func (f *sourceFlow) fire(e *Exporter, now int64, r register.Reader) {
	reg := &e.source
	if !r.ReadSource(&f.flow, reg) || f.times >= copies && now-reg.Last >= sourceLife {
		r.DeleteSource(&f.flow)
		delete(e.sources, f.flow)
		e.timers.cancel(&f.timer)
		return
	}
	e.refresh(&f.watch, &f.flow)
	if packets := reg.Packets + reg.Untagged; packets != f.told {
		f.told, f.times = packets, 0
	}
	if f.times < copies {
		f.times++
		f.report(e, reg)
	}
	over := now-reg.Last >= f.silence()
	switch f.asleep = over && f.times >= copies; {
	case f.asleep:
		e.timers.set(&f.timer, max(after(reg.Last, sourceLife+beat), after(now, beat)))
	case over || f.objective:
		e.timers.set(&f.timer, after(now, poll))
	default:
		e.timers.set(&f.timer, after(now, slowSummary))
	}
}

func (f *sourceFlow) finish(e *Exporter, _ int64, r register.Reader) {
	if !f.asleep && r.ReadSource(&f.flow, &e.source) {
		f.report(e, &e.source)
	}
}

func (f *sourceFlow) report(e *Exporter, reg *register.Source) {
	e.out.Sent(&pathwise.Sent{
		Key:       pathwise.Key{Flow: f.flow, Source: uint16(e.config.Settings.Node), Generation: reg.Generation},
		Objective: f.objective, Born: reg.Born, Last: reg.Last, Packets: reg.Packets, Bytes: reg.Bytes,
		Untagged: reg.Untagged, UntaggedBytes: reg.UntaggedBytes, Withheld: reg.Withheld != 0,
	})
}
