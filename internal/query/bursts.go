package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// The thresholds that [BurstyPort] describes.
const (
	burstFactor = 10
	burstMargin = 50 * time.Microsecond
	peakFactor  = 4
	// surePeak catches bursts so frequent that they set the usual peak themselves.
	surePeak = 500 * time.Microsecond
	// leastBurstBits is four full frames. On a slow port, waiting behind one or two takes long, and is no burst.
	leastBurstBits = 4 * 1500 * 8
	maxHotSlots    = 5 * MaxGroups
	// maxBurstScans is how many ports of a page have their senders looked up.
	maxBurstScans = 10
)

// Bursts is the ports that queued for short spells.
type Bursts struct {
	// One of bursts, none and unknown. It is unknown if no port gave a delay or a queue mark.
	State string `json:"state"`
	// The answer in a sentence or two.
	Verdict string `json:"verdict"`
	// Highest peak first.
	Ports []BurstyPort `json:"ports"`
	// How many ports gave a delay or a queue mark, and so could show a burst.
	Watched int  `json:"watched"`
	Page    Page `json:"page"`
	Scope
}

// BurstyPort is the bursts at one port. A burst is a run of slots whose longest delay is over
// 10 times and 50us above the port's usual delay, and over 500us or 4 times a usual slot's longest,
// and over the time that the port takes to send four full frames; or in which the node found its queue long.
type BurstyPort struct {
	At    model.PlaceLabel `json:"at"`
	Count int              `json:"count"`
	// The median of the slots' mean delays.
	Usual time.Duration `json:"usual_ns"`
	// The longest delay of any packet: the time that the deepest queue took to drain.
	Peak time.Duration `json:"peak_ns"`
	// The longest burst, rounded up to whole slots of history.
	Longest time.Duration `json:"longest_ns"`
	// The time from one burst to the next, if it is regular.
	Period time.Duration `json:"period_ns,omitempty"`
	// The burst with the highest peak.
	Worst model.Span `json:"worst"`
	// For the first 10 ports of a page: the host that received most during the worst burst, and how many sent to it.
	Receiver string `json:"receiver,omitempty"`
	Senders  int    `json:"senders,omitempty"`
	// The pause frames that were mirrored at the port's node over the range.
	Pauses uint64 `json:"pauses,omitempty"`
}

type hotSlot struct {
	model.Span
	peak time.Duration
}

type burstTally struct {
	place        model.Place
	means, peaks model.Histogram
	threshold    time.Duration
	hot          []hotSlot
	// timesItself says that the port's own rows give delays. A flow's row may
	// be seconds wide, and would make one long burst of all that time.
	timesItself bool
}

func (a *asking) bursts() *Bursts {
	q := a.selection()
	q.Step = 0
	read := func(visit func(*model.PortRow)) {
		if q.Filter == nil {
			scan(a, a.store.Ports, q, visit)
		} else {
			scan(a, a.store.Flows, q, func(r *model.FlowRow) { portRowsOf(r, &q, visit) })
		}
	}
	ports, hot := groups[model.Place, burstTally]{}, 0
	read(func(r *model.PortRow) {
		if r.Delays == 0 && r.DelayMax == 0 && r.Marks&(model.Watched|model.Contended) == 0 {
			return
		}
		if p := ports.at(a, r.Place.Key(), "ports"); p != nil {
			if r.Place.Compare(p.place) > 0 {
				p.place = r.Place
			}
			if r.Delays > 0 {
				p.timesItself = p.timesItself || r.Own
				p.means.Add(r.DelaySum/time.Duration(r.Delays), 1)
				p.peaks.Add(r.DelayMax, 1)
			}
		}
	})
	read(func(r *model.PortRow) {
		p := ports[r.Place.Key()]
		if p == nil || p.timesItself && !r.Own {
			return
		}
		if p.threshold == 0 {
			usual := p.means.Quantile(0.5)
			p.threshold = max(usual*burstFactor, usual+burstMargin, min(p.peaks.Quantile(0.5)*peakFactor, surePeak))
			if speed := cmp.Or(a.names.PortSpeed(r.Place.Node, r.Place.Port), r.Speed); speed > 0 {
				p.threshold = max(p.threshold, time.Duration(leastBurstBits*uint64(time.Second)/speed))
			}
		}
		if r.DelayMax > p.threshold || r.Marks&model.Contended != 0 {
			if hot++; hot <= maxHotSlots {
				p.hot = append(p.hot, hotSlot{r.Span, r.DelayMax})
			}
		}
	})
	if hot > maxHotSlots {
		a.truncate(maxHotSlots, "slots with queueing")
	}
	var found []BurstyPort
	for _, place := range slices.SortedFunc(maps.Keys(ports), model.Place.Compare) {
		if p := ports[place]; len(p.hot) > 0 {
			found = append(found, p.summary(a.names))
		}
	}
	slices.SortStableFunc(found, func(p, q BurstyPort) int { return cmp.Compare(q.Peak, p.Peak) })
	out := &Bursts{Watched: len(ports)}
	out.Ports, out.Page = paged(a, found, len(found))
	for i := range head(out.Ports, maxBurstScans) {
		a.nameReceiver(&out.Ports[i])
	}
	switch {
	case len(found) > 0:
		a.countPauses(out.Ports)
		out.State, out.Verdict = "bursts", fmt.Sprintf("%d of %s queued in bursts. The deepest queue was at %s", len(found), model.Plural(len(ports), "port"), found[0].At)
		if found[0].Peak > 0 {
			out.Verdict += ", and took " + model.FormatDuration(found[0].Peak) + " to drain"
		}
		out.Verdict += "."
	case len(ports) == 0:
		out.State, out.Verdict = "unknown", "No port gave a delay or a queue mark."
	case a.lacking:
		out.State, out.Verdict = "unknown", "No burst was seen, but part of the history is missing from this answer."
	default:
		out.State, out.Verdict = "none", fmt.Sprintf("No burst was seen at %s.", model.Plural(len(ports), "port"))
	}
	return out
}

// countPauses goes by node, since a full queue sends its pauses out of other ports.
func (a *asking) countPauses(ports []BurstyPort) {
	pauses := groups[model.Node, uint64]{}
	scan(a, a.store.Events, store.Scan{Span: a.span}, func(e *model.Event) {
		if e.Kind != model.PauseEvent {
			return
		}
		if n := pauses.at(a, e.At.Node, "nodes"); n != nil {
			*n += e.Count
		}
	})
	for i := range ports {
		place, _ := ports[i].At.Place() // the label was made just now
		ports[i].Pauses = valueOf(pauses[place.Node])
	}
}

func (p *burstTally) summary(names model.Names) BurstyPort {
	slices.SortFunc(p.hot, func(s, t hotSlot) int { return cmp.Compare(s.Start, t.Start) })
	var runs []hotSlot
	for _, slot := range p.hot {
		// Rows timed by a node's own clock do not meet exactly.
		if last := len(runs) - 1; last >= 0 && runs[last].Near(slot.Span, slot.Duration()/10) {
			runs[last] = hotSlot{runs[last].Union(slot.Span), max(runs[last].peak, slot.peak)}
		} else {
			runs = append(runs, slot)
		}
	}
	worst := slices.MaxFunc(runs, func(s, t hotSlot) int { return cmp.Compare(s.peak, t.peak) })
	out := BurstyPort{At: p.place.Label(names), Count: len(runs), Usual: p.means.Quantile(0.5), Peak: worst.peak, Worst: worst.Span}
	var gaps []time.Duration
	for i, run := range runs {
		if out.Longest = max(out.Longest, run.Duration()); i > 0 {
			gaps = append(gaps, run.Start.Sub(runs[i-1].Start))
		}
	}
	// Regular means that the middle half of the gaps agree to within a fifth.
	if slices.Sort(gaps); len(gaps) >= 3 && gaps[len(gaps)*3/4]-gaps[len(gaps)/4] <= gaps[len(gaps)/2]/5 {
		out.Period = gaps[len(gaps)/2]
	}
	return out
}

func (a *asking) nameReceiver(p *BurstyPort) {
	place, _ := p.At.Place() // the label was made just now
	pairs := groups[model.Flow, uint64]{}
	q := store.Scan{Span: p.Worst, Place: place, Hints: store.Hints{Skip: store.Delays | store.Hops}}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		if n := pairs.at(a, r.Flow.Hosts(), "pairs of hosts"); n != nil {
			*n += r.Bytes + r.LostBytes
		}
	})
	bytes, senders := map[model.Addr]uint64{}, map[model.Addr]int{}
	for pair, n := range pairs {
		if pair.Kind == model.HostFlow {
			bytes[pair.Dst] += *n
			senders[pair.Dst]++
		}
	}
	if len(bytes) > 0 {
		dst := slices.MaxFunc(slices.Collect(maps.Keys(bytes)), func(x, y model.Addr) int { return cmp.Or(cmp.Compare(bytes[x], bytes[y]), x.Compare(y)) })
		p.Receiver, p.Senders = dst.String(), senders[dst]
		if name := a.names.HostName(dst); name != "" {
			p.Receiver = name + " (" + p.Receiver + ")"
		}
	}
}
