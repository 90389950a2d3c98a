package sim

import (
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// judge holds one objective against the packets themselves. It shares no code
// with the analysis, which it is there to check.
type judge struct {
	*model.Objective
	r *recorder
	// The open window: its start, and its packets by fate.
	start            model.Time
	delivered, lost  harm
	late             []harm
	bytes, lostBytes uint64
	delays           sample

	all     sample
	allLost uint64
	broken  []BrokenWindow
}

// harm counts packets, and what did it to them.
type harm struct {
	packets uint64
	by      map[*effect]uint64
}

func (h *harm) add(blame *effect) {
	if h.packets++; blame != nil {
		if h.by == nil {
			h.by = map[*effect]uint64{}
		}
		h.by[blame]++
	}
}

func newJudge(o *model.Objective, r *recorder) *judge {
	return &judge{Objective: o, r: r, late: make([]harm, len(o.Latency))}
}

func (j *judge) add(p *packet, lost bool, blame *effect) {
	if j.Match.SrcPort != nil && !j.Match.Matches(&p.key) {
		return
	}
	if now := j.r.s.Time(); now.Sub(j.start) >= j.Window {
		j.close()
		j.start = now.Floor(j.Window)
	}
	size := uint64(p.flow.Size - ethernetLen)
	if lost {
		j.lost.add(blame)
		j.lostBytes += size
		j.allLost++
		return
	}
	j.delivered.add(nil)
	j.bytes += size
	j.delays.add(p.delay, j.r)
	j.all.add(p.delay, j.r)
	for i, t := range j.Latency {
		if p.delay > t.Limit {
			j.late[i].add(blame)
		}
	}
}

// close judges the open window.
func (j *judge) close() {
	broken := false
	allowed := func(share float64, of, spare uint64) uint64 {
		return uint64(math.Floor(share*float64(of)+1e-9)) + spare
	}
	for i, t := range j.Latency {
		if j.late[i].packets > allowed(1-t.Quantile, j.delivered.packets, t.Spare) {
			broken = true
			j.charge(&j.late[i])
		}
	}
	need := j.Bandwidth * j.Window.Seconds() / 8
	if j.Loss != nil && j.lost.packets > allowed(j.Loss.Share, j.delivered.packets+j.lost.packets, j.Loss.Spare) ||
		float64(j.bytes) < need && float64(j.bytes+j.lostBytes) >= need {
		broken = true
		j.charge(&j.lost)
	}
	if broken {
		j.broken = append(j.broken, BrokenWindow{
			Span: model.Span{Start: j.start, End: j.start.Add(j.Window)}, Packets: j.delivered.packets, Lost: j.lost.packets,
			Percentiles: j.delays.percentiles(),
		})
	}
	clear(j.late)
	j.delivered, j.lost, j.bytes, j.lostBytes, j.delays = harm{}, harm{}, 0, 0, sample{kept: j.delays.kept[:0]}
}

// charge lays a breach on whatever did at least a quarter of the harm.
func (j *judge) charge(h *harm) {
	for e, packets := range h.by {
		if 4*packets >= h.packets && !slices.Contains(e.broke, j.Name) {
			e.broke = append(e.broke, j.Name)
		}
	}
}
