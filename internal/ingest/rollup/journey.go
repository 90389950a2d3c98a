package rollup

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// Journey counts one packet into its flow's row.
func (r *Rollup) Journey(j *model.Journey) {
	if j.Time < r.current.Start || j.Time >= r.current.End {
		start := j.Time.Floor(r.slot)
		r.current = model.Span{Start: start, End: start.Add(r.slot)}
	}
	if j.Interest == model.Protocol && j.Flow.Kind == model.NoFlow {
		r.controlFrame(j)
		return
	}
	lost := j.Verdict == model.Dropped || j.Verdict == model.Looped
	partial := j.Partial || lost
	f := r.flow(&j.Flow, j.Time)
	s := r.seriesOf(f, j, partial)
	// A packet just behind the open row joins it, or jitter at a slot's edge
	// would make a row of each packet.
	if !s.open || s.row.Start != r.current.Start && s.row.Start != r.current.End {
		r.openRow(f, s, j)
	}

	row, weight := &s.row, max(j.Weight, 1)
	row.ShowsLoss = row.ShowsLoss || j.ShowsLoss
	row.Sampling = max(row.Sampling, j.Sampling)
	delay, kind := addHops(row, j, partial)
	late := false
	if lost {
		row.Lost += uint64(weight)
		row.LostBytes += uint64(weight) * uint64(j.Length)
		r.lossEvent(f, j, uint64(weight))
	} else {
		row.Packets += uint64(weight)
		row.Bytes += uint64(weight) * uint64(j.Length)
		if kind != model.NoDelay {
			late = s.addDelay(delay, kind)
		}
		r.watchPath(f, s.via, model.Span{Start: j.Time, End: j.Time}, 1)
		if j.Drop.Inferred {
			r.lossEvent(f, j, uint64(weight))
		}
	}
	if j.Interest == model.Protocol {
		r.signalEvent(j, f.key)
	}
	if interest := r.keeper.choose(&f.kept, j, lost || late); interest != model.Ordinary {
		r.out.journey(j, interest, delay, kind)
	}
}

func (r *Rollup) openRow(f *flow, s *series, j *model.Journey) {
	if !s.open {
		s.open = true
		r.open = append(r.open, s)
	} else if s.row.Packets+s.row.Lost > 0 {
		r.closeRow(s)
		r.spill()
	}
	s.via.seen = max(s.via.seen, j.Time)
	row, steps := &s.row, len(s.via.path.Steps)
	*row = model.FlowRow{
		Span: r.current, Flow: f.key, Path: s.via.path, ShowsLoss: s.via.showsLoss,
		Delay:   model.Histogram{Bins: row.Delay.Bins[:0]},
		Tallies: row.Tallies[:0],
		Hops:    slices.Grow(row.Hops[:0], steps)[:steps],
	}
	clear(row.Hops)
	for _, limit := range *f.limits {
		row.Tallies = append(row.Tallies, model.Tally{Limit: limit})
	}
}

// addHops counts what the packet met at each hop, and returns its whole delay.
func addHops(row *model.FlowRow, j *model.Journey, partial bool) (time.Duration, model.DelayKind) {
	var sum time.Duration
	some, all := model.HopFields(0), model.HasDelay
	var unkept model.HopStats // for a row that has no path
	hops, kept := j.Hops, row.Hops
	for i := range hops {
		hop, stats := &hops[i], &unkept
		if i < len(kept) {
			stats = &kept[i]
		}
		has := hop.Has
		some, all = some|has, all&has
		if delay := hop.Delay; has&model.HasDelay != 0 {
			sum += delay
			stats.DelaySum += delay
			stats.DelayMax = max(stats.DelayMax, delay)
			stats.Delays++
		}
		if has&model.HasQueue != 0 {
			stats.QueueMax = max(stats.QueueMax, hop.Queue)
			stats.Marks |= model.QueueSeen
		}
	}
	switch {
	case j.DelayKind != model.NoDelay:
		return j.Delay, j.DelayKind
	case some&model.HasDelay == 0 || some&model.Filled != 0:
		// A lost report leaves a hole in the sum. Leaving the packet out keeps
		// the percentiles true, as reports are lost whatever their delay.
		return 0, model.NoDelay
	case all == 0 || partial:
		return sum, model.InSomeNodes
	}
	return sum, model.InNodes
}

// addDelay counts a delay, and reports whether it exceeded any limit.
func (s *series) addDelay(delay time.Duration, kind model.DelayKind) (late bool) {
	row := &s.row
	if kind == model.InSomeNodes && row.DelayKind != kind && row.DelayKind != model.NoDelay {
		return false // a lower bound would dilute the whole delays
	}
	if row.DelayKind == model.InSomeNodes && kind != model.InSomeNodes {
		s.near.empty(&row.Delay)
		row.Delay.Reset()
		for i := range row.Tallies {
			row.Tallies[i].Late = 0
		}
	}
	row.DelayKind = kind
	s.near.add(&row.Delay, delay)
	for i := range row.Tallies {
		if delay <= row.Tallies[i].Limit {
			break
		}
		row.Tallies[i].Late++
		late = true
	}
	return late
}

func (r *Rollup) lossEvent(f *flow, j *model.Journey, count uint64) {
	e := model.Event{Span: r.current, Kind: model.DropEvent, Flow: f.key, Drop: j.Drop, Count: count}
	if j.Verdict == model.Looped {
		e.Kind = model.LoopEvent
	} else if j.Verdict != model.Dropped {
		e.Kind = model.SuspectedDropEvent
	}
	if added := r.out.event(&e); added != nil && e.Kind == model.LoopEvent {
		added.Path = cycleOf(j.Hops)
	}
	r.spill()
}

// cycleOf returns the latest round of a loop, or nil if the hops show none.
func cycleOf(hops []model.Hop) *model.Path {
	for end := len(hops) - 1; end > 0; end-- {
		for start := end - 1; start >= 0; start-- {
			if hops[start].Node == hops[end].Node {
				return model.NewPath(stepsOf(hops[start:end]), true)
			}
		}
	}
	return nil
}
