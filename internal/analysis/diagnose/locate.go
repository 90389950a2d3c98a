package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// tieShare is how near to the worst hop's excess another's must be to tie.
const tieShare = 0.8

// finding is where one victim's delay came from.
type finding struct {
	kind  kind
	place model.Place
	hop   int
	ties  []model.Place
	// excess is at the hop, and pathExcess on all hops, in nanoseconds.
	excess, pathExcess float64
	// chronic says that no hop changed. slowPath says that one did, but that the
	// path is over the limit even when all is normal.
	chronic, slowPath bool
	before, after     *model.Path
}

// locate finds the hop that made a victim late, judging each against its own normal.
func (d *Diagnoser) locate(v *slo.Victim, limit time.Duration, former map[movedKey]*model.Path) finding {
	if v.Path.Round != nil {
		return finding{kind: looped, place: nowhere}
	}
	excess, usual := d.excesses(v)
	worst, total := -1, 0.0
	for i, x := range excess {
		total += x
		if x > 0 && (worst < 0 || x > excess[worst]) {
			worst = i
		}
	}
	// A hop explains the breach if it used up a fair part of the headroom.
	headroom := float64(limit - usual)
	explains := worst >= 0 && excess[worst] >= max(0.2*headroom, 0.1*float64(limit))
	// It must also be a fair part of all the excess, which may lie between the hops.
	explains = explains && excess[worst] >= 0.15*float64(v.Delay.DelayMax-usual)

	if explains && headroom > 0 {
		return hopFinding(v, worst, excess, total)
	}
	marked, isMarked := d.locateByMarks(v)
	if isMarked && v.Delay.DelayMax == 0 {
		return marked
	}
	key := movedKey{v.Flow.Service(), v.Path.ID}
	if _, asked := former[key]; !asked {
		former[key] = d.formerPath(v, limit)
	}
	if before := former[key]; before != nil {
		return finding{kind: moved, place: v.Path.Place(v.Path.Fork(before)), before: before, after: v.Path}
	}
	if explains && (d.hotAt(v.Path.Place(worst), v.Span) != nil || excess[worst] >= 0.5*float64(usual)) {
		f := hopFinding(v, worst, excess, total)
		f.slowPath = true
		return f
	}
	if isMarked && d.hotAt(marked.place, v.Span) != nil && (v.Hops[marked.hop].DelayMax == 0 || 5*v.Hops[marked.hop].DelayMax > v.Delay.DelayMax) {
		return marked
	}
	return locateChronic(v)
}

// excesses returns each hop's delay above its normal, and the path's normal delay.
func (d *Diagnoser) excesses(v *slo.Victim) (excess []float64, usual time.Duration) {
	excess = make([]float64, len(v.Hops))
	for i := range v.Hops {
		stats, place := &v.Hops[i], v.Path.Place(i)
		normal := d.normalAt(place, v.Span)
		usual += normal.Delay
		if stats.DelayMax == 0 || !place.Node.Known() {
			continue
		}
		if !normal.Known && stats.Marks&model.Contended == 0 {
			usual += meanDelay(stats)
			continue
		}
		excess[i] = float64(max(stats.DelayMax-normal.DelayMax, 0))
		if stats.Delays > 0 {
			// The mean finds a shift in every packet, and the peak a spike in a few.
			// A lone spike on a jittery hop must not outvote a shift elsewhere.
			spike := excess[i]
			if late := float64(v.Late) / float64(stats.Delays); late > 0.5 {
				spike *= 1 - late
			}
			excess[i] = max(float64(meanDelay(stats)-normal.Delay), spike)
		}
	}
	return excess, usual
}

// normalAt returns a port's normal, as it was before any trouble that is still on.
func (d *Diagnoser) normalAt(place model.Place, span model.Span) history.Normal {
	normal := d.history.Port(place).Normal()
	if e := d.queueAt(place, span); e != nil && e.delay.normal.Known && e.delay.normal.Delay < normal.Delay {
		return e.delay.normal
	}
	return normal
}

func hopFinding(v *slo.Victim, worst int, excess []float64, total float64) finding {
	f := finding{kind: delayed, place: v.Path.Place(worst), hop: worst, excess: excess[worst], pathExcess: total}
	for i, x := range excess {
		if i != worst && x >= tieShare*excess[worst] {
			f.ties = append(f.ties, v.Path.Place(i))
		}
	}
	return f
}

// locateByMarks uses the hops that found their queue long: those that said so
// on the victim's own packets, or failing that on anybody's.
func (d *Diagnoser) locateByMarks(v *slo.Victim) (finding, bool) {
	var marked, hot []int
	for i := range v.Hops {
		switch {
		case !v.Path.Steps[i].Node.Known():
			if v.Hops[i].Marks&(model.Contended|model.Worst) != 0 {
				return finding{}, false // a hop with no name may be the one, so no named hop is blamed
			}
		case v.Hops[i].Marks&model.Contended != 0:
			marked = append(marked, i)
		case v.Hops[i].Delays == 0 && d.hotAt(v.Path.Place(i), v.Span) != nil:
			hot = append(hot, i)
		}
	}
	if len(marked) == 0 {
		marked = hot
	}
	if len(marked) == 0 {
		return finding{}, false
	}
	// A queue that has stood since long before the victim suffered is not what
	// changed. Of the rest, the one that stands longest is the bottleneck.
	type rank struct{ old, stood time.Duration }
	rankOf := func(i int) (r rank) {
		if e := d.hotAt(v.Path.Place(i), v.Span); e != nil {
			if r.stood = e.delay.hotFor; e.victims[v.Flow] == nil {
				r.old = max(v.Start.Sub(e.delay.hot.Start), 0).Truncate(time.Second)
			}
		}
		return r
	}
	slices.SortStableFunc(marked, func(a, b int) int {
		return cmp.Or(cmp.Compare(rankOf(a).old, rankOf(b).old), cmp.Compare(rankOf(b).stood, rankOf(a).stood))
	})
	f, first := finding{kind: delayed, place: v.Path.Place(marked[0]), hop: marked[0]}, rankOf(marked[0])
	for _, i := range marked[1:] {
		if r := rankOf(i); r.old == first.old && float64(r.stood) >= tieShare*float64(first.stood) {
			f.ties = append(f.ties, v.Path.Place(i))
		}
	}
	return f, true
}

// locateChronic deals with a victim none of whose hops changed: it was always
// late. If one hop holds most of the delay, that is still the place to look.
func locateChronic(v *slo.Victim) finding {
	whole, worst := float64(meanDelay(&v.Delay)), -1
	for i := range v.Hops {
		if v.Path.Steps[i].Node.Known() && (worst < 0 || meanDelay(&v.Hops[i]) > meanDelay(&v.Hops[worst])) {
			worst = i
		}
	}
	if worst >= 0 && whole > 0 {
		if at := float64(meanDelay(&v.Hops[worst])); at > 0.5*whole {
			return finding{kind: delayed, place: v.Path.Place(worst), hop: worst, excess: min(at, whole), pathExcess: whole, chronic: true}
		}
	}
	last := len(v.Path.Steps)
	if v.DelayKind == model.OneWay || v.DelayKind == model.AboveFloor {
		last = max(last-1, 0) // what the nodes did not add, the links between them did
	}
	return finding{kind: lateSomehow, place: nowhere, ties: placesOf(v.Path, last)}
}
