package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

// Nothing in a packet states its unit. Two things give it away: how fast a
// node's timestamps run against the arrival times, and how its hop latency
// compares with the difference of its two timestamps.

// unitSource says where a node's units come from, from the weakest up.
type unitSource uint8

const (
	byDefault unitSource = iota
	byNeighbours
	byDialect
	byTimestamps
	byClockRate
	byProfile
	byConfig
)

const (
	// clockSpan is the least time over which a clock's rate is judged.
	clockSpan = 20 * time.Millisecond
	// uptimeSpan is the same for a latency that may be a clock.
	uptimeSpan = 200 * time.Millisecond
	// leastUptime is one second in microseconds.
	leastUptime = 1_000_000
	// sureAfter is how many agreeing measurements end the study of a clock, and
	// hopeless how many that fit no unit.
	sureAfter, hopeless = 3, 64
)

// evidence is what a node's hops have shown.
type evidence struct {
	// tick is the measured unit of the timestamps, or 0.
	tick time.Duration
	// scale is how many timestamp ticks make one of latency, or 0 if not known.
	scale         uint32
	agreed, tries uint8
	// bmv2 says that it was seen in a dialect that counts microseconds.
	bmv2 bool
	// isUptime says that its latency field is a clock, and notUptime that it is not.
	isUptime, notUptime bool
	// pending says that it is counted in nodeTable.undecided.
	pending bool
	// hasClock says that it gives a timestamp, and wide that one needed 64 bits.
	hasClock, wide   bool
	clock, firstWait reading
}

// reading is a counter's value, and when it arrived.
type reading struct {
	value uint64
	at    model.Time
}

// study learns from one of the node's hops.
func (n *node) study(h *inthdr.Hop, o *observation, t *nodeTable) {
	tick, scale := n.tick, n.scale
	n.bmv2 = n.bmv2 || o.bmv2
	stamp := h.Ingress
	if h.Has&inthdr.IngressTime == 0 || stamp == 0 {
		if stamp = h.Egress; h.Has&inthdr.EgressTime == 0 {
			stamp = 0
		}
	}
	if stamp != 0 && n.agreed < sureAfter && n.tries < hopeless {
		n.studyClock(stamp, o.Time)
	}
	stay, timed := residence(h)
	hasLatency := h.Has&inthdr.Latency != 0 && h.Latency != 0
	switch {
	case !hasLatency:
	case timed:
		n.notUptime = true // each hop can be checked against its own timestamps
		n.studyScale(h, stay)
	case !n.notUptime && !n.isUptime:
		n.studyLatency(h.Latency, o.Time)
	}
	if n.tick != tick || n.scale != scale {
		t.share(n)
	}
	n.chooseUnits(t)
	maybeUptime := hasLatency && !n.notUptime && !n.isUptime
	pending := maybeUptime || stamp != 0 && n.tick == 0 && n.tries < sureAfter && n.source < byTimestamps
	if pending != n.pending {
		if n.pending = pending; pending {
			t.undecided++
		} else {
			t.undecided--
		}
	}
	const patience = 64 // hops, for a node that gives no timestamp
	clockDone := n.agreed >= sureAfter || n.tries >= hopeless || !n.hasClock && n.hops > patience
	n.learning = maybeUptime || !clockDone
}

// studyClock compares the node's clock with the arrival times.
func (n *node) studyClock(stamp uint64, now model.Time) {
	n.wide = n.wide || stamp>>32 != 0
	if !n.hasClock || now < n.clock.at {
		n.hasClock, n.clock = true, reading{stamp, now}
		return
	}
	elapsed := now.Sub(n.clock.at)
	if elapsed < clockSpan<<min(n.tries, 5) {
		return
	}
	for _, tick := range [...]time.Duration{time.Microsecond, time.Nanosecond} {
		expected := int64(elapsed / tick)
		if !n.wide && expected >= 3<<30 {
			continue // near a whole wrap, any slow clock would fit
		}
		miss := int64(stamp-n.clock.value) - expected
		if !n.wide {
			miss = int64(int32(miss))
		}
		if slack := min(expected/4, int64(100*time.Millisecond/tick)); miss < -slack || miss > slack {
			continue
		}
		if n.tick != tick {
			n.tick, n.agreed = tick, 0
		}
		n.agreed++
		n.clock = reading{stamp, now}
		return
	}
	// Queueing skews a short span, so let it grow; but the clock may also have jumped.
	if n.tries++; elapsed > time.Second {
		n.clock = reading{stamp, now}
	}
}

// studyScale compares a hop's latency with the difference of its timestamps.
func (n *node) studyScale(h *inthdr.Hop, stay uint64) {
	switch latency := uint64(h.Latency); {
	case stay == latency:
		n.scale = 1
	case stay == 1000*latency, h.Latency*1000 == uint32(h.Egress):
		n.scale = 1000
	}
}

// studyLatency looks for a latency that has kept pace with time since it was
// first seen. A queue starts short and grows more slowly than that.
func (n *node) studyLatency(latency uint32, now model.Time) {
	first := n.firstWait
	if first.value == 0 {
		n.firstWait, n.notUptime = reading{uint64(latency), now}, latency < leastUptime
		return
	}
	elapsed := now.Sub(first.at)
	if elapsed < uptimeSpan {
		return
	}
	for _, tick := range [...]time.Duration{time.Nanosecond, time.Microsecond} {
		expected := int64(elapsed / tick)
		if miss := int64(int32(int64(latency) - int64(first.value) - expected)); max(miss, -miss) <= expected/10 {
			if n.isUptime = true; n.tick == 0 && !n.hasClock {
				n.tick = tick
			}
			return
		}
	}
	n.notUptime = true
}

// share offers a node's evidence to the nodes that have none.
func (t *nodeTable) share(n *node) {
	c := &t.common
	if n.tick != 0 {
		c.divided = c.divided || c.tick != 0 && c.tick != n.tick
		c.tick = n.tick
	}
	if n.scale != 0 {
		c.divided = c.divided || c.scale != 0 && c.scale != n.scale
		c.scale = n.scale
	}
	t.edition++
}

// chooseUnits takes the best source that there is.
func (n *node) chooseUnits(t *nodeTable) {
	n.edition = t.edition
	scale, common := n.scale, t.common
	if common.divided {
		common.tick, common.scale = 0, 0
	}
	switch {
	case n.profile != nil && n.profile.Tick != 0:
		n.clockTick, n.source = n.profile.Tick, byProfile
	case n.tick != 0:
		n.clockTick, n.source = n.tick, byClockRate
	case scale > 1:
		n.clockTick, n.source = time.Nanosecond, byTimestamps
	case common.tick != 0 || common.scale > 1 && scale == 0:
		n.clockTick, n.source = max(common.tick, time.Nanosecond), byNeighbours
		if scale == 0 {
			scale = common.scale
		}
	case n.bmv2:
		n.clockTick, n.source = time.Microsecond, byDialect
	default:
		n.clockTick, n.source = time.Nanosecond, byDefault
	}
	n.latencyTick = n.clockTick * time.Duration(max(scale, 1))
	if n.configured != 0 {
		n.latencyTick, n.source = n.configured, byConfig
		// Without a latency field to compare, the unit is meant for the timestamps.
		if n.scale != 0 || n.tick == 0 || !n.nonZero {
			n.clockTick = max(n.configured/time.Duration(max(n.scale, 1)), time.Nanosecond)
		}
	}
}
