package exporter

import "github.com/hopsight/hopsight/internal/wire/pathwise"

// kinPause is the least time between two calls on the same hosts' flows.
const kinPause = 20 * beat

type hostPair struct{ src, dst [16]byte }

func hostsOf(f *pathwise.Flow) hostPair { return hostPair{f.Src, f.Dst} }

// kin is a sink's flows between two hosts. A client's usual rate is spread over
// its connections, so when one is in trouble the collector needs all of them.
type kin struct {
	flows []*sinkFlow
	// restUntil is when they may next be called on.
	restUntil int64
}

func (e *Exporter) joinKin(f *sinkFlow, now int64) {
	hosts := hostsOf(&f.key.Flow)
	if f.kin = e.kins[hosts]; f.kin == nil {
		f.kin = &kin{restUntil: now}
		e.kins[hosts] = f.kin
	}
	f.kinSlot, f.kin.flows = len(f.kin.flows), append(f.kin.flows, f)
}

func (e *Exporter) leaveKin(f *sinkFlow) {
	k, last := f.kin, len(f.kin.flows)-1
	k.flows[f.kinSlot], k.flows[last].kinSlot = k.flows[last], f.kinSlot
	if k.flows[last], k.flows = nil, k.flows[:last]; last == 0 {
		delete(e.kins, hostsOf(&f.key.Flow))
	}
}

// call brings the quiet flows' summaries forward to the next heartbeat.
func (k *kin) call(e *Exporter, now int64) {
	if now < k.restUntil {
		return
	}
	k.restUntil = now + kinPause
	for _, f := range k.flows {
		if !f.eventful && !f.closed && !f.objective {
			f.summaryAt = after(now, beat)
			e.timers.hasten(&f.timer, f.summaryAt)
		}
	}
}
