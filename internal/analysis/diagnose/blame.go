package diagnose

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// longestPeriod keeps the period within what history holds.
	longestPeriod = time.Minute
	// leastBaseline is the least calm traffic that gives a usual rate at all.
	leastBaseline = 200 * time.Millisecond
	// freezeAfter is when usual rates stop being worked out afresh. Until then
	// late summaries can still fill in the time before the trouble.
	freezeAfter = 12 * time.Second
	// A culprit's added bytes stand out against its own noise, its own usual
	// bytes, and the first culprit's.
	noiseFactor = 3
	usualShare  = 0.1
	topShare    = 0.15
	// fullShare is the load, as a share of the speed, at which a port is full.
	fullShare = 0.85
)

// outcome is what the traffic through a port says about its queue.
type outcome uint8

const (
	// someChanged: the culprits' added bytes explain the queue.
	someChanged outcome = iota
	// simplyFull: the flows seen fill the port, and none of them changed.
	simplyFull
	// unmonitored: the flows seen come nowhere near filling the port.
	unmonitored
	// noneChanged: one of the two before, but the port's speed is not known.
	noneChanged
	// noBaseline: there is no calm stretch to take usual rates from.
	noBaseline
	// noRates: the telemetry does not count traffic at quiet times.
	noRates
)

// blame is who loaded a port over its contended period. Rates are in bytes a second.
type blame struct {
	outcome          outcome
	onset            model.Time
	period, baseline model.Span
	users            []*user // those that sent in the period, largest first
	culprits         []*user // most added first
	rate, speed      float64
	// peak is the rate in the busiest part of the period. The mean takes in the
	// time in which the queue drained.
	peak  float64
	usual usualRate
	// partly is set when the culprits explain the change but not the whole load.
	partly bool
}

// blame ranks the flows at an episode's port by the bytes that they added.
func (d *Diagnoser) blame(e *episode) *blame {
	b := &blame{onset: e.when().Start, period: e.period(), speed: float64(d.speedOf(e.place)) / 8}
	// The newest slot is short of the packets that are still queued or unreported.
	if end := d.history.Span().End.Add(-finest); b.period.End > end && end.Sub(b.period.Start) >= 2*finest {
		b.period.End = end
	}
	if e.delay.beyond() {
		b.speed = 0
	}
	all := d.usersOf(e.place, b.period)
	seconds := b.period.Duration().Seconds()
	for _, u := range all {
		if u.packets > 0 {
			u.rate = u.bytes / seconds
			b.rate += u.rate
			b.users = append(b.users, u)
		}
	}
	slices.SortFunc(b.users, func(x, y *user) int { return cmp.Or(cmp.Compare(y.bytes, x.bytes), x.service.Compare(y.service)) })
	defer b.release()
	buckets := bucketsOf(b.period, usualBuckets/2, b.users...)
	b.peak = slices.Max(buckets) * float64(len(buckets)) / seconds

	if b.rate == 0 || slices.ContainsFunc(b.users, func(u *user) bool { return !countsAlways(u) }) {
		b.outcome = noRates
		b.culprits = slices.DeleteFunc(slices.Clone(b.users), func(u *user) bool { return !u.suspect })
		return b
	}
	if !d.findUsual(e, b, all) {
		b.outcome = noBaseline
		return b
	}
	b.culprits = d.changed(e, b, all)
	b.judge(e)
	for _, u := range b.culprits {
		u.rate = u.burstRate(b.period)
	}
	return b
}

// release lets go of history, which an episode may outlive.
func (b *blame) release() {
	for _, u := range b.users {
		u.series = nil
	}
}

func countsAlways(u *user) bool {
	s := u.series[0].Sampling
	return s != model.OnChange && s != model.WhenEventful
}

// period returns the stretch over which traffic made the episode's queue. It
// begins early, since a queue is seen only after the load that builds it.
func (e *episode) period() model.Span {
	p := e.when()
	if 4*e.delay.hotFor >= min(e.delay.harm.Duration(), time.Second) && e.delay.hotFor > 0 {
		p = e.delay.hot
	}
	p.Start = max(p.Start, p.End.Add(-longestPeriod))
	p.Start = p.Start.Add(-min(max(p.Duration()/8, finest), 5*finest))
	return p
}

func (d *Diagnoser) speedOf(place model.Place) uint64 {
	if speed := d.names.PortSpeed(place.Node, place.Port); speed > 0 {
		return speed
	}
	if port := d.history.Port(place); port != nil {
		return port.Speed
	}
	return 0
}

// findUsual gives each user its usual rate: from before the trouble, or from
// after it if the input begins in trouble. It reports whether there is any.
func (d *Diagnoser) findUsual(e *episode, b *blame, all []*user) bool {
	known := d.history.Span()
	seconds := b.period.Duration().Seconds()
	frozen := e.blame != nil && e.usual != nil && d.now.Sub(e.when().Start) > freezeAfter && e.blame.baseline.End <= e.when().Start && e.when().Start.Sub(e.blame.onset).Abs() < freezeAfter
	if frozen {
		b.baseline, b.usual = e.blame.baseline, e.blame.usual
	} else {
		b.baseline = model.Span{Start: known.Start, End: min(b.period.Start, e.when().Start)}
		if after := (model.Span{Start: e.when().End, End: known.End.Add(-finest)}); b.baseline.Duration() < leastBaseline {
			if b.baseline = after; !e.closed || after.Duration() < leastBaseline {
				return false
			}
		}
		b.usual, e.usual = usualOver(b.baseline, all...), map[model.Flow]usualRate{}
		for _, u := range all {
			if usual := usualOver(b.baseline, u); usual.rate > 0 {
				e.usual[u.service] = usual
			}
		}
	}
	for _, u := range b.users {
		u.usual = e.usual[u.service]
		u.added = u.bytes - u.usual.rate*seconds
	}
	return true
}

// changed returns the users whose added bytes stand out, most first.
func (d *Diagnoser) changed(e *episode, b *blame, all []*user) []*user {
	seconds := b.period.Duration().Seconds()
	pairs := map[model.Flow][]*user{}
	for _, u := range all {
		pairs[u.service.Hosts()] = append(pairs[u.service.Hosts()], u)
	}
	pairAdded := map[model.Flow]float64{}
	var risen []*user
	for _, u := range b.users {
		if u.added <= max(noiseFactor*u.usual.noise(seconds, u.bytes/u.packets), usualShare*u.usual.rate*seconds) {
			continue
		}
		// Two hosts that only move from port to port have added nothing.
		if hosts := u.service.Hosts(); len(pairs[hosts]) > 1 && u.usual.rate == 0 && b.baseline.Start >= d.history.Span().Start {
			if _, done := pairAdded[hosts]; !done {
				pairAdded[hosts] = bucketsOf(b.period, 1, pairs[hosts]...)[0] - usualOver(b.baseline, pairs[hosts]...).rate*seconds
			}
			if pairAdded[hosts] < 0.3*u.added {
				continue
			}
		}
		risen = append(risen, u)
	}
	risen = d.excuseSettled(e, b, risen)
	slices.SortFunc(risen, func(x, y *user) int { return cmp.Or(cmp.Compare(y.added, x.added), x.service.Compare(y.service)) })
	if len(risen) == 0 {
		return nil
	}
	bar := topShare * risen[0].added
	return slices.DeleteFunc(risen, func(u *user) bool { return u.added < bar })
}

// excuseSettled leaves out flows that rose some time ago and then ran level
// with no harm done, if others' fresh rise explains the queue, or if the queue
// cleared while they went on. Their median is low only because they are young.
func (d *Diagnoser) excuseSettled(e *episode, b *blame, risen []*user) []*user {
	const settleTime, levelShare = 3 * time.Second, 0.15
	seconds := b.period.Duration().Seconds()
	before := model.Span{Start: b.period.Start.Add(-min(settleTime, b.baseline.Duration()/3)), End: b.period.Start}
	after := model.Span{Start: e.when().End.Add(finest), End: min(e.when().End.Add(time.Second), d.history.Span().End.Add(-finest))}
	if b.baseline.End > b.period.Start || e.when().Duration() > longestPeriod {
		return risen
	}
	early, late := model.Span{Start: before.Start, End: before.Middle()}, model.Span{Start: before.Middle(), End: before.End}
	settled := map[*user]bool{}
	fresh := 0.0
	for _, u := range risen {
		level := u.rateOver(before)
		rise := u.bytes - level*seconds
		noise := usualRate{rate: level}.noise(seconds, u.bytes/u.packets)
		half := early.Duration().Seconds()
		climbing := (u.rateOver(late)-u.rateOver(early))*half >
			max(levelShare/4*u.added/seconds*half, 2*noiseFactor*usualRate{rate: level}.noise(half, u.bytes/u.packets))
		if settled[u] = level > 0 && !climbing && rise < max(levelShare*u.added, min(noiseFactor*noise, u.added/2)); !settled[u] {
			fresh += rise
		}
	}
	return slices.DeleteFunc(risen, func(u *user) bool {
		wentOn := e.closed && after.Duration() >= 3*finest && u.rateOver(after) > 0.8*u.rate
		if !settled[u] || fresh < u.added/2 && !wentOn {
			return false
		}
		u.usual.rate, u.added = u.rateOver(before), 0
		return true
	})
}

// judge decides whether the culprits explain the queue, and drops them if not.
func (b *blame) judge(e *episode) {
	seconds := b.period.Duration().Seconds()
	total := b.rate * seconds
	added, packets := 0.0, 0.0
	for _, u := range b.culprits {
		added += u.added
	}
	for _, u := range b.users {
		packets += u.packets
	}
	// A queue of some delay holds that long's worth of bytes at the port's
	// speed, which is at least the rate seen. Somebody must have added them.
	queueTime := min((e.delay.at.DelayMax - e.delay.normal.Delay).Seconds(), seconds/2)
	enough := added >= max(0.5*queueTime*max(b.speed, b.rate), 0.05*total)
	// With many short flows somebody is always new. The whole must have risen too.
	net := total - b.usual.rate*seconds
	rose := net > max(2*b.usual.noise(seconds, total/packets), added/4) || added > total/3 && net > 0
	// What is missing to fill the port is traffic that nobody reported.
	missing := (fullShare*b.speed - b.rate) * min(seconds, e.when().Duration().Seconds())
	filled := b.peak >= b.speed
	switch {
	case enough && rose && (filled || added > missing/2):
		b.outcome, b.partly = someChanged, !filled && added < missing
		return
	case b.speed == 0:
		b.outcome = noneChanged
	case missing <= 0:
		b.outcome = simplyFull
	default:
		b.outcome = unmonitored
	}
	b.culprits = nil
}
