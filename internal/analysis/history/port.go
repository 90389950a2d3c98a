package history

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// maxLevels is two minutes of one-second levels.
const maxLevels = 120

// Normal is how a port behaves when nothing is wrong.
type Normal struct {
	Delay, DelayMax time.Duration
	Queue           uint32
	// Known is false until the port has been seen calm.
	Known bool
}

// level is a port's delay and queue over a short stretch.
type level struct {
	delay, delayMax float32
	queue           uint32
}

// Port is what is remembered of one egress port.
type Port struct {
	Place model.Place
	// Since is when the first traffic was seen here.
	Since model.Time
	Speed uint64
	// Load is all the port's traffic, from its own counters. It may be empty.
	Load Timeline

	own       []model.PortRow // the last few rows from its own counters
	seen      model.Time
	heldUntil model.Time
	levels    []level
	oldest    int // in levels, once it is full
	open      model.HopStats
	openUntil model.Time
	normal    Normal
	stale     int // levels added since normal was worked out
}

// maxOwnRows is enough heartbeats to outlast the wait for a verdict.
const maxOwnRows = 16

func (p *Port) addOwn(row *model.PortRow, now model.Time) {
	p.Load.add(row.Span, Traffic{Bytes: float64(row.Bytes), Packets: float64(row.Packets)}, now)
	if len(p.own) == maxOwnRows {
		p.own = slices.Delete(p.own, 0, 1)
	}
	p.own = append(p.own, *row)
}

// Own returns the delay and queue that the port itself gave for a recent span.
func (p *Port) Own(span model.Span) model.HopStats {
	var stats model.HopStats
	for i := 0; p != nil && i < len(p.own); i++ {
		if span.Overlap(p.own[i].Span) > 0 {
			stats.Merge(&p.own[i].HopStats)
		}
	}
	return stats
}

// Hold keeps a stretch of trouble out of the port's normal.
func (p *Port) Hold(until model.Time) { p.heldUntil = max(p.heldUntil, until) }

// Learn counts a calm row towards the port's normal.
func (p *Port) Learn(row *model.PortRow) {
	if row.Start < p.heldUntil || row.Packets == 0 || row.Delays == 0 && row.DelayMax == 0 && row.Marks&model.QueueSeen == 0 {
		return
	}
	if row.Start >= p.openUntil {
		p.closeLevel()
		// A young port gets narrow levels, so that it soon has enough of them.
		p.openUntil = max(row.Start+1, row.Start.Add(min(row.Start.Sub(p.Since)/32, time.Second)))
	}
	p.open.Merge(&row.HopStats)
}

func (p *Port) closeLevel() {
	if p.open == (model.HopStats{}) {
		return
	}
	l := levelOf(&p.open)
	p.open = model.HopStats{}
	if len(p.levels) < maxLevels {
		p.levels = append(p.levels, l)
	} else {
		p.levels[p.oldest] = l
		p.oldest = (p.oldest + 1) % maxLevels
	}
	p.stale++
}

func levelOf(stats *model.HopStats) level {
	l := level{delay: float32(stats.DelayMax), delayMax: float32(stats.DelayMax), queue: stats.QueueMax}
	if stats.Delays > 0 {
		l.delay = float32(stats.DelaySum) / float32(stats.Delays)
	}
	return l
}

// Normal returns the port's normal. It comes from the calmer half of the
// levels, so it holds when a capture is mostly trouble.
func (p *Port) Normal() Normal {
	if p == nil {
		return Normal{}
	}
	if len(p.levels) == 0 && p.open != (model.HopStats{}) {
		l := levelOf(&p.open)
		return Normal{time.Duration(l.delay), time.Duration(l.delayMax), l.queue, true}
	}
	if p.stale <= len(p.levels)/16 {
		return p.normal
	}
	p.stale = 0
	var room [maxLevels]level
	calm := append(room[:0], p.levels...)
	slices.SortFunc(calm, func(a, b level) int { return cmp.Or(cmp.Compare(a.delay, b.delay), cmp.Compare(a.queue, b.queue)) })
	calm = calm[:(len(calm)+1)/2]
	typical := calm[(len(calm)-1)/2].delay
	p.normal = Normal{Delay: time.Duration(typical), Known: true}
	calm = slices.DeleteFunc(calm, func(l level) bool { return l.delay > 8*typical && typical > 0 })
	upper := (len(calm) - 1) * 3 / 4
	slices.SortFunc(calm, func(a, b level) int { return cmp.Compare(a.delayMax, b.delayMax) })
	p.normal.DelayMax = time.Duration(calm[upper].delayMax)
	slices.SortFunc(calm, func(a, b level) int { return cmp.Compare(a.queue, b.queue) })
	p.normal.Queue = calm[upper].queue
	return p.normal
}
