package exporter

import (
	"math"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// sinkLife is how long a silent flow keeps its register at the sink.
	sinkLife = 300 * beat
	// calm is the time without an event after which a flow is quiet again.
	calm = 3 * beat
	// lull is the shortest quiet stretch between events that gets its own row.
	lull = 3 * beat / 2
	// confirmations is how often totals follow a gap, once it can no longer fill.
	confirmations = 2
)

// sinkFlow reports what has arrived of a flow. Slices gather in the open
// stretch, which is cut where the flow changes and then waits in done.
type sinkFlow struct {
	timer
	watch
	key     pathwise.Key
	born    int64
	kin     *kin
	kinSlot int

	// next is the number of the first slice not yet used up, and taken is the
	// part of it that has been.
	next    uint32
	taken   *register.Slice
	skipped bool

	totals totals
	open   stretch
	done   []stretch
	// The latest stretch was cut at cutAt, after its last arrival at cutLast.
	cutAt, cutLast, spanEnd int64

	eventful, urgent bool
	lastEvent        int64
	summaryAt        int64
	// repeats more totals are owed, from repeatAt on.
	repeatAt int64
	repeats  uint8
	// closed has promised to speak when a packet comes. Retired has no register.
	closed, retired bool
	// known says that the flow's totals have been sent several times.
	known bool
}

// totals are a register's running counts at one moment.
type totals struct {
	last            int64
	received, bytes uint64
	marks           pathwise.Marks
}

// Arrived takes in a slice that has ended, and reacts to the packet that ended it.
func (e *Exporter) Arrived(now int64, key *pathwise.Key, before *register.Sink, events register.Events) {
	f := e.sinks[*key]
	if f != nil && before.Born > f.born {
		f.retire(e, now)
		f = nil
	}
	if f == nil {
		if len(e.sinks) >= e.config.MaxFlows {
			return
		}
		f = e.follow(now, key, before)
	}
	if before.Born != f.born {
		return
	}
	if e.refresh(&f.watch, &key.Flow) {
		f.summaryAt = after(now, poll)
		f.owe(e, after(now, beat), copies-1)
	}
	f.absorb(e, now, before, true)
	if f.closed {
		f.reopen(e, now)
	}
	if f.matters(events) != 0 {
		f.onEvent(e, now, now)
	}
}

func (e *Exporter) follow(now int64, key *pathwise.Key, reg *register.Sink) *sinkFlow {
	start := now
	if reg.Slice.Packets > 0 {
		start = reg.Slice.First
	}
	f := &sinkFlow{
		key: *key, born: reg.Born, next: reg.Slice.Number, cutAt: start, cutLast: start,
		summaryAt: firstSummary(now, &key.Flow),
	}
	f.task, f.totals.last, f.spanEnd = f, start, math.MinInt64
	e.sinks[*key] = f
	e.joinKin(f, now)
	e.timers.set(&f.timer, f.summaryAt)
	if reg.Before != 0 {
		// The flow may have come from another sink, which now sees it vanish.
		f.owe(e, after(now, beat), copies)
	}
	return f
}

// owe promises to send the totals n times, on the heartbeats from at on.
func (f *sinkFlow) owe(e *Exporter, at int64, n uint8) {
	f.repeatAt, f.repeats = at, max(f.repeats, n)
	e.timers.hasten(&f.timer, at)
}

func (f *sinkFlow) reopen(e *Exporter, now int64) {
	f.closed, f.summaryAt = false, f.nextSummary(now)
	f.owe(e, after(now, beat), copies)
}

func (f *sinkFlow) retire(e *Exporter, now int64) {
	delete(e.sinks, f.key)
	f.cut(now)
	f.retired, f.closed = true, true
	f.owe(e, after(now, beat), copies)
}

// matters leaves out lateness by the limits of other flows' objectives.
func (f *sinkFlow) matters(events register.Events) register.Events {
	if f.limits == 0 {
		return events &^ register.Late
	}
	return events
}

// onEvent ends the quiet stretch before an event, so that its rate stands alone.
func (f *sinkFlow) onEvent(e *Exporter, now, at int64) {
	if f.open.events == 0 && (!f.eventful || at-f.cutAt > lull) {
		f.cut(at)
	}
	if !f.eventful {
		f.eventful, f.urgent = true, true
		e.timers.hasten(&f.timer, max(at+int64(e.config.Settings.Epoch), now+1))
		f.kin.call(e, now)
	}
	f.lastEvent = max(f.lastEvent, at)
}

// absorb adds to the open stretch what is new in a register.
func (f *sinkFlow) absorb(e *Exporter, now int64, reg *register.Sink, ended bool) {
	s := &reg.Slice
	ahead := int32(s.Number - f.next)
	if ahead < 0 {
		return
	}
	// Slices that have ended may still be on their way here. They get one chance.
	if f.skipped = ahead > 0 && !ended && !f.skipped; f.skipped {
		return
	}
	if ahead > 0 && f.taken != nil {
		f.taken.Packets = 0
	}
	fresh := *s
	if f.taken != nil && f.taken.Packets > 0 && !subtract(&fresh, f.taken, f.totals.last) {
		return
	}
	if fresh.Packets > 0 {
		events := f.matters(fresh.Events)
		if events != 0 {
			f.onEvent(e, now, fresh.First)
		}
		f.open.add(&fresh, events, fresh.Revision == e.config.Settings.Revision)
	}
	if fresh.Events&register.Disordered != 0 && fresh.Packets > 0 && f.repeats <= confirmations {
		horizon := int64(pathwise.Horizon(time.Duration(f.open.worst())))
		f.owe(e, after(now+horizon, 2*beat), confirmations)
	}
	f.totals = totals{reg.Last, reg.Received, reg.ReceivedBytes, reg.Marks}

	switch f.next = s.Number; {
	case s.Packets == 0:
	case ended:
		if f.next++; f.taken != nil {
			f.taken.Packets = 0
		}
	case f.taken == nil:
		f.taken = new(*s)
	default:
		*f.taken = *s
	}
}

// cut ends the open stretch. Its span meets the last one's unless the flow
// paused. Spans are of when the packets set out, so that rates are what the
// flow offered and a backlog that drains does not look like a burst.
func (f *sinkFlow) cut(at int64) {
	s := &f.open
	if s.packets == 0 {
		return
	}
	const least = int64(time.Millisecond)
	margin := max(2*(f.totals.last-f.cutLast)/int64(s.packets), least)
	if s.start = max(f.spanEnd, s.first-margin); f.spanEnd == math.MinInt64 {
		s.start = s.first
	}
	s.end = max(min(at, f.totals.last+margin)-s.lag, s.start+int64(pathwise.TimeUnit))
	s.totals = f.totals
	f.cutAt, f.cutLast, f.spanEnd = at, f.totals.last, s.end

	n := len(f.done)
	if n > 0 && !f.objective && f.done[n-1].continuedBy(s) {
		f.done[n-1].merge(s)
		s.reset()
		return
	}
	// The stretch past the end of done, if any, lends its memory to the next.
	var spare stretch
	if n < cap(f.done) {
		spare = f.done[:n+1][n]
	}
	f.done = append(f.done, *s)
	*s = spare
	s.reset()
}

func (f *sinkFlow) nextSummary(now int64) int64 {
	if f.objective {
		return after(now, fastSummary)
	}
	return after(now, slowSummary)
}

func (f *sinkFlow) fire(e *Exporter, now int64, r register.Reader) {
	f.read(e, now, r)
	silent := now - f.totals.last
	if f.closed && f.repeats == 0 && (f.retired || silent >= sinkLife) {
		if !f.retired {
			r.DeleteSink(&f.key)
			delete(e.sinks, f.key)
		}
		e.leaveKin(f)
		e.timers.cancel(&f.timer)
		return
	}

	summary := !f.closed && (now >= f.summaryAt || f.objective && silent >= poll)
	if summary && silent >= f.silence() && !f.skipped {
		f.closed, f.repeats, f.repeatAt = true, copies, now
	}
	if summary && !f.known && f.repeats == 0 {
		// Until it hears of the flow, the collector sees packets sent and none arrive.
		f.repeats, f.repeatAt = copies, now
	}
	f.known = f.known || f.repeats >= copies-1
	repeat := f.repeats > 0 && now >= f.repeatAt
	if repeat {
		f.repeats--
	}
	all := summary || repeat || f.urgent || f.objective && (f.open.events != 0 || len(f.done) > 0)
	if all || f.open.events != 0 {
		f.cut(now)
	}
	f.eventful = f.eventful && now-f.lastEvent < calm
	f.report(e, now, all)
	f.urgent = false
	f.schedule(e, now)
}

func (f *sinkFlow) read(e *Exporter, now int64, r register.Reader) {
	if f.retired {
		return
	}
	if !r.ReadSink(&f.key, &e.sink) || e.sink.Born != f.born {
		f.retire(e, now)
		return
	}
	e.refresh(&f.watch, &f.key.Flow)
	if f.closed && e.sink.Received != f.totals.received {
		f.reopen(e, now)
	}
	f.absorb(e, now, &e.sink, false)
}

func (f *sinkFlow) schedule(e *Exporter, now int64) {
	at := int64(math.MaxInt64)
	switch {
	case f.retired:
		at = now
	case f.closed:
		at = after(f.totals.last, sinkLife+beat)
	case f.eventful || f.skipped:
		// A row much shorter than a beat would say little about the rate.
		at = after(now+beat/3, beat)
	case f.objective:
		at = after(now, poll)
	}
	if !f.closed {
		at = min(at, f.summaryAt)
	}
	if f.repeats > 0 {
		at = min(at, f.repeatAt)
	}
	e.timers.set(&f.timer, max(at, after(now, beat)))
}

func (f *sinkFlow) finish(e *Exporter, now int64, r register.Reader) {
	if !f.retired && r.ReadSink(&f.key, &e.sink) && e.sink.Born == f.born {
		f.skipped = true
		f.absorb(e, now, &e.sink, false)
	}
	if !f.closed || f.repeats > 0 || f.open.packets > 0 {
		f.cut(now)
		f.report(e, now, true)
	}
}

// report sends the stretches that are done. With all it sends every one, and
// the totals as they stand. Otherwise it keeps the last while that may grow.
func (f *sinkFlow) report(e *Exporter, now int64, all bool) {
	send := len(f.done)
	if !all && send > 0 && f.eventful && f.done[send-1].mayGrow(now) {
		send--
	}
	d := &e.delivery
	d.Key, d.Life, d.Objective, d.Born = f.key, uint8(model.Mix(uint64(f.born), 0)), f.objective, f.born
	current := false
	for i := range send {
		s := &f.done[i]
		current = s.totals == f.totals && !f.skipped
		d.Current, d.Closed = current, current && f.closed
		e.sendStretch(s, f.limits)
	}
	if all && !current && !f.skipped {
		d.Current, d.Closed, d.Row.Packets = true, f.closed, 0
		e.sendDelivery(&f.totals, 0, 0)
	}
	if send > 0 && send < len(f.done) {
		f.done[0], f.done[send] = f.done[send], f.done[0]
	}
	f.done = f.done[:len(f.done)-send]
	if all || send > 0 {
		f.summaryAt = f.nextSummary(now)
	}
}
