package rollup

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// A flow has moved once this many packets in a row have taken the new path,
// over this long. Flows that are sprayed over several paths never have.
const (
	settlePackets = 8
	settleTime    = 200 * time.Millisecond
)

// pathWatch notices a flow leaving its path for good.
type pathWatch struct {
	current, candidate *model.Path
	since              model.Time // of the candidate's run
	run                uint64
}

func (r *Rollup) watchPath(f *flow, via *route, when model.Span, packets uint64) {
	w, p := &f.change, via.path
	switch {
	case w.current == p:
		w.candidate = nil
		return
	case p.Partial || f.key.Kind == model.NoFlow || !p.Resolved():
		return
	case w.current == nil || w.current.ID == p.ID:
		w.current, w.candidate = p, nil
		return
	case w.candidate != p:
		w.candidate, w.since, w.run = p, when.Start, 0
	}
	if w.run += packets; w.run < settlePackets || when.End.Sub(w.since) < settleTime {
		return
	}
	if fork := w.current.Fork(p); fork >= 0 {
		start := w.since.Floor(r.slot)
		r.Event(&model.Event{
			Span: model.Span{Start: start, End: start.Add(r.slot)}, Kind: model.PathChangeEvent,
			Flow: f.key, Drop: model.Drop{At: w.current.Place(fork)}, Count: w.run, Path: p, Before: w.current,
		})
	}
	w.current, w.candidate = p, nil
}
