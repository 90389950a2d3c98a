package diagnose

import (
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/model"
)

// A queue is standing, rather than coming and going as on any busy port, when
// all of these hold.
const (
	standingDelay = 8   // times the port's normal
	standingShare = 0.4 // the mean delay, as a share of the peak
	longQueue     = 16  // in any unit: packets, cells or bytes
)

// hotSlack is how far apart a standing queue and its harm can seem, as rows are coarse.
const hotSlack = 200 * time.Millisecond

// widestRow is a little over the longest that a node merges troubled epochs for.
const widestRow = 800 * time.Millisecond

// watchPort opens or extends an episode if a port's queue is standing, and
// otherwise lets the port learn from the row.
func (d *Diagnoser) watchPort(row *model.PortRow) {
	port := d.history.Port(row.Place)
	if port == nil {
		return
	}
	// A port's own rows are too wide to time an episode by.
	if hot := standing(&row.HopStats, port.Normal()); !hot {
		port.Learn(row)
		return
	} else if row.Own {
		return
	}
	// So is a slow flow's summary, which is sent at once when its last packet meets a queue.
	if row.Duration() > widestRow {
		end := *row
		end.Start = end.End.Add(-finest)
		row = &end
	}
	e := d.delayAt(port.Place, row.Span)
	e.span, e.changed = e.span.Union(row.Span), true
	facts := &e.delay
	facts.add(&row.HopStats)
	facts.stretches.add(row.Span, row.DelayMax)
	facts.hot, facts.hotFor = facts.stretches.core(facts.at.DelayMax)
}

func standing(stats *model.HopStats, normal history.Normal) bool {
	if stats.Marks&model.Contended != 0 && stats.Delays == 0 {
		// One packet sets the mark, so where its delay is given it must stand out too.
		return stats.DelayMax == 0 || stats.DelayMax > max(standingDelay*normal.Delay, 3*normal.DelayMax)
	}
	if !normal.Known || stats.Marks&model.Watched != 0 && stats.Delays == 0 {
		return false
	}
	queueSeen := stats.Marks&model.QueueSeen != 0
	if queueSeen && stats.QueueMax < max(longQueue, 4*normal.Queue) {
		return false
	}
	if stats.Delays == 0 {
		return queueSeen && stats.QueueMax >= standingDelay*max(normal.Queue, longQueue/2)
	}
	mean := meanDelay(stats)
	return mean > standingDelay*normal.Delay && mean > 2*normal.DelayMax && float64(mean) >= standingShare*float64(stats.DelayMax)
}

func meanDelay(stats *model.HopStats) time.Duration {
	if stats.Delays == 0 {
		return stats.DelayMax
	}
	return stats.DelaySum / time.Duration(stats.Delays)
}

func (f *delayFacts) add(stats *model.HopStats) {
	// The count would wrap in a long incident, and the mean is settled by then.
	if f.at.Delays < 1<<30 {
		f.at.Merge(stats)
	} else {
		f.at.Merge(&model.HopStats{DelayMax: stats.DelayMax, QueueMax: stats.QueueMax, Marks: stats.Marks})
	}
	if stats.Marks&model.QueueSeen != 0 && float64(stats.DelayMax) >= coreShare*float64(f.at.DelayMax) {
		f.queueSum += uint64(stats.QueueMax)
		f.queueRows++
	}
}

// queueAt returns the episode of delay at a place around a span, or nil.
func (d *Diagnoser) queueAt(place model.Place, span model.Span) *episode {
	return latest(d.queues[place.Node], func(e *episode) bool { return e.place.Meets(place) && e.near(span) })
}

// delayAt is queueAt, opening the episode if there is none.
func (d *Diagnoser) delayAt(place model.Place, span model.Span) *episode {
	e := d.queueAt(place, span)
	if e == nil {
		e = d.open(delayed, place, span)
		e.delay.normal = d.history.Port(place).Normal()
	}
	if e.place.Port == model.NoPort {
		e.place.Port = place.Port
	}
	if !e.place.Next.Known() {
		e.place.Next = place.Next
	}
	return e
}

// hotAt returns the episode in which a place's queue stood during a span, or nil.
func (d *Diagnoser) hotAt(place model.Place, span model.Span) *episode {
	return latest(d.queues[place.Node], func(e *episode) bool {
		return e.place.Meets(place) && e.delay.hotFor > 0 && e.delay.hot.Near(span, hotSlack)
	})
}

// queueing is how far the measurements show a queue behind a port's delay.
type queueing uint8

const (
	queueUnmeasured queueing = iota
	queueAbsent
	// queuePossible is a queue above its normal but not by much, or one that
	// is only known to be under the node's threshold.
	queuePossible
	queueClear
)

func (f *delayFacts) queueing() queueing {
	var queue float64
	marked := f.at.Marks&model.Contended != 0
	switch {
	case f.beyond():
		return queueUnmeasured
	case f.queueRows > 0:
		queue = float64(f.queueSum) / float64(f.queueRows)
	case f.ownSawIt():
		queue = float64(f.own.QueueMax)
	case marked && (f.path.DelayMax == 0 || 2*f.hotFor >= f.harm.Duration()):
		return queueClear
	case marked || f.at.Marks&model.Watched != 0:
		return queuePossible
	default:
		return queueUnmeasured
	}
	switch normal := float64(f.normal.Queue); {
	case queue >= 4*normal+longQueue/2, f.isChronic() && queue >= longQueue:
		return queueClear
	case queue >= 1.5*normal+2, marked:
		return queuePossible
	}
	return queueAbsent
}

// beyond reports whether the delay arose past the port, where nothing measures
// a queue. What the port says of its own queue and speed is then beside the point.
func (f *delayFacts) beyond() bool { return f.at.Marks&model.Beyond != 0 && !f.ownSawIt() }

// idle reports whether the port's own counters show it far from full through
// the trouble. They are too coarse to say so of a short burst.
func (e *episode) idle(port *history.Port) (load float64, idle bool) {
	span := inner(e.when())
	if port == nil || e.blame.speed == 0 || e.when().Duration() < lastingQueue || port.Load.Extent().End < span.End {
		return 0, false
	}
	load = port.Load.In(span).Bytes / span.Duration().Seconds() / e.blame.speed
	return load, load > 0 && load < 0.5
}

// queueAccounts reports whether the deepest queue could take anything like the
// delay to drain, at a speed in bytes a second. No unit of depth is larger than a packet.
func (f *delayFacts) queueAccounts(speed float64) bool {
	const jumbo, ordinary = 9000, 1500
	depth := float64(max(f.at.QueueMax, f.own.QueueMax))
	if speed == 0 || f.queueRows == 0 && !f.ownSawIt() {
		return true
	}
	size := float64(ordinary)
	if speed > 1e9/8 {
		size = jumbo
	}
	return depth*size/speed >= 0.4*f.at.DelayMax.Seconds()
}

// ownSawIt reports whether the port's own counters cover the worst of the
// delay. If a heartbeat was lost they do not, and their queue means nothing.
func (f *delayFacts) ownSawIt() bool {
	return f.own.Marks&model.QueueSeen != 0 && 2*f.own.DelayMax >= f.at.DelayMax
}

// isChronic reports whether the port was never seen any better.
func (f *delayFacts) isChronic() bool {
	return !f.normal.Known && f.at.DelayMax > 0 || f.late > 0 && 2*f.chronic > f.late && meanDelay(&f.at) < 2*f.normal.Delay
}
