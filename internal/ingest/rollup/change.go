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
	case p.Partial || f.key.Kind == model.NoFlow || !resolved(p):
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
	if at, ok := fork(w.current, p); ok {
		start := w.since.Floor(r.slot)
		r.Event(&model.Event{
			Span: model.Span{Start: start, End: start.Add(r.slot)}, Kind: model.PathChangeEvent,
			Flow: f.key, Drop: model.Drop{At: at}, Count: w.run, Path: p, Before: w.current,
		})
	}
	w.current, w.candidate = p, nil
}

func resolved(p *model.Path) bool {
	for i := range p.Steps {
		if !p.Steps[i].Node.Known() {
			return false
		}
	}
	return len(p.Steps) > 0
}

// fork returns where the old path leaves the new one.
func fork(old, now *model.Path) (model.Place, bool) {
	if old.Steps[0].Node != now.Steps[0].Node {
		return old.Place(0), true
	}
	for i := range min(len(old.Steps), len(now.Steps)) {
		if old.Place(i) != now.Place(i) {
			return old.Place(i), true
		}
	}
	return model.Place{}, false
}
