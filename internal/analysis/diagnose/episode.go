package diagnose

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
)

// kind is the sort of trouble that an episode gathers.
type kind uint8

const (
	delayed     kind = iota // a port held packets, or dropped them from its queue
	moved                   // flows took a slower path
	lateSomehow             // packets were late, and no hop stands out
	dropped                 // a node reported drops
	vanished                // packets left one node and never reached the next
	looped                  // packets came back to a node
	lostSomehow             // the edges counted a loss, and nothing placed it
)

const (
	// Trouble at one place is one episode across gaps this short. Loss is
	// sparser than delay, so its gaps are longer.
	delayGap = 1500 * time.Millisecond
	lossGap  = 5 * time.Second
	// Losses with no place are more useful told together than one by one.
	unplacedGap = 15 * time.Second
	// lastingQueue is how long a queue must stand to be an incident by itself.
	lastingQueue = time.Second
	maxVictims   = 4096
	maxPlaces    = 16
)

// episode is one stretch of one kind of trouble at one place.
type episode struct {
	kind  kind
	place model.Place
	// candidates are the places that tie, or those that share one fault.
	candidates []model.Place
	span       model.Span
	window     time.Duration // the longest of its breaches'
	breaches   []breach
	victims    map[model.Flow]*victim
	unlisted   int
	sampling   model.Sampling

	delay delayFacts
	// lost counts the packets that events put here, out of sent if that is known.
	lost, sent uint64
	// claimed is the loss in the flow rows that were tied to it.
	claimed uint64
	// lossy are the spans of those rows, and stray is the part of claimed that
	// fell a little before or after a standing queue.
	lossy stretches
	stray uint64
	// darkUntil is how long a black hole's flows have been found silent after it.
	darkUntil  model.Time
	sparesNone bool
	// share is the share of packets lost: of the flows that were hit if byFlow.
	share  float64
	byFlow bool
	// circled counts the packets that went round a loop and still arrived.
	circled uint64
	drop    model.Drop
	// path is the loop, or the path that flows moved to from before.
	path, before *model.Path
	// filled lists the ports whose queues a loop filled.
	filled []model.Place

	usual       map[model.Flow]usualRate
	blame       *blame
	blamedUntil model.Time // once closed, the end of the span that blame covers

	id              string
	said            model.Incident
	nextLook        model.Time
	changed, closed bool
	cutShort        bool // by the end of the input
}

// delayFacts is what was measured while a port was in trouble.
type delayFacts struct {
	stretches stretches
	// hot is their core, in which the queue stood for hotFor in all.
	hot    model.Span
	hotFor time.Duration
	// harm covers the packets that were late or lost.
	harm model.Span
	// own is what the port's own counters gave for the worst of it.
	own model.HopStats
	at  model.HopStats
	// queueSum adds up each row's peak. Its mean resists a lone spike.
	queueSum, queueRows uint64
	normal              history.Normal
	// excess is the victims' extra delay here, and pathExcess on all their hops.
	excess, pathExcess float64
	// chronic counts the late packets for which no hop had changed, of late in all.
	chronic, late uint64
	path          model.HopStats // the victims' whole delay
	kind          model.DelayKind
	// untimed is the share of the broken windows' packets whose delay was not measured.
	untimed float64
}

type breach struct {
	model.Breach
	severity float64
	last     model.Span
}

// victim is a flow that suffered in an episode.
type victim struct {
	path *model.Path
	// span runs from when it first suffered to when it last did. What it sent
	// up to counted is in packets.
	span    model.Span
	counted model.Time
	packets float64
	// late is kept for each target, since two may count the same packets.
	late map[string]uint64
	// Events and rows both count losses, and either may be ahead.
	lostByEvents, lostByRows uint64
	breached                 bool
}

func (v *victim) lost() uint64 { return max(v.lostByEvents, v.lostByRows) }

func (v *victim) addLate(target string, late uint64) {
	if v.late == nil {
		v.late = map[string]uint64{}
	}
	v.late[target] += late
}

func (v *victim) mostLate() uint64 {
	var most uint64
	for _, late := range v.late {
		most = max(most, late)
	}
	return most
}

func (e *episode) gap() time.Duration {
	switch {
	case e.kind == lostSomehow:
		return max(unplacedGap, e.window)
	case e.kind >= dropped:
		return max(lossGap, e.window)
	}
	return max(delayGap, e.window)
}

func (e *episode) near(span model.Span) bool { return e.span.Near(span, e.gap()) }

func (e *episode) mayMatter() bool {
	// A stall can put a few packets in the wrong period of a link's counters.
	// A small gap in them counts only once some flow has missed packets too.
	const beyondDoubt = 30
	if e.kind == vanished && e.id == "" && len(e.victims) == 0 {
		return e.lost >= beyondDoubt
	}
	return e.id != "" || len(e.breaches) > 0 || len(e.victims) > 0 || e.lost > 0 || e.delay.hotFor >= lastingQueue
}

// extend takes in a span in which packets were harmed.
func (e *episode) extend(span model.Span) {
	e.span, e.delay.harm, e.changed = e.span.Union(span), e.delay.harm.Union(span), true
}

// when returns the span that the incident gives: the episode's own, less any
// flickers of the queue before and after the trouble.
func (e *episode) when() model.Span {
	if core := e.delay.hot.Union(e.delay.harm); e.kind == delayed && core != (model.Span{}) {
		return core
	}
	return e.span
}

// open starts an episode. When there are too many, it is one that is not kept.
func (d *Diagnoser) open(k kind, place model.Place, span model.Span) *episode {
	e := &episode{kind: k, place: place, span: span, changed: true, victims: map[model.Flow]*victim{}}
	// Unless an objective breaks first, wait for the records that may explain it.
	e.nextLook = d.now.Add(time.Second)
	if len(d.episodes) >= maxEpisodes {
		d.forget(func(e *episode) bool { return e.closed && !e.changed })
	}
	if len(d.episodes) >= maxEpisodes {
		d.shed++
		return e
	}
	d.episodes = append(d.episodes, e)
	if k == delayed {
		d.queues[place.Node] = append(d.queues[place.Node], e)
	} else if k >= dropped {
		d.losses = append(d.losses, e)
	}
	return e
}

// latest returns the newest episode that fits, or nil.
func latest(episodes []*episode, fits func(*episode) bool) *episode {
	for _, e := range slices.Backward(episodes) {
		if fits(e) {
			return e
		}
	}
	return nil
}

// victim finds or adds a flow. Past the limit it returns one that is not kept.
func (e *episode) victim(flow model.Flow) *victim {
	v := e.victims[flow]
	if v == nil {
		v = &victim{}
		if len(e.victims) >= maxVictims {
			e.unlisted++
			return v
		}
		e.victims[flow] = v
	}
	return v
}

// suffer records that a flow suffered over a span.
func (e *episode) suffer(flow model.Flow, path *model.Path, span model.Span) *victim {
	v := e.victim(flow)
	if v.path == nil || v.path.Partial && len(path.Steps) > len(v.path.Steps) || !path.Partial {
		v.path = path
	}
	v.span, e.changed = v.span.Union(span), true
	return v
}

// sentBy returns the packets that a victim sent while it suffered. The part
// that is final is kept, since history grows coarse and then forgets.
func (d *Diagnoser) sentBy(flow model.Flow, v *victim) float64 {
	from := max(v.counted, v.span.Start)
	if final := min(v.span.End, d.now.Add(-2*slo.Lag)); final > from {
		v.packets += d.traffic(flow, model.Span{Start: from, End: final}).Packets
		v.counted, from = final, final
	}
	return v.packets + d.traffic(flow, model.Span{Start: from, End: v.span.End}).Packets
}

// traffic returns what a flow offered in a span, on all its paths.
func (d *Diagnoser) traffic(flow model.Flow, span model.Span) history.Traffic {
	var sum history.Traffic
	for s := range d.history.Flow(flow) {
		t := s.In(span)
		sum.Bytes, sum.Packets, sum.Lost = sum.Bytes+t.Bytes, sum.Packets+t.Packets, sum.Lost+t.Lost
	}
	return sum
}

// breachOf returns the index of a target among the episode's breaches, or -1.
func (e *episode) breachOf(objective, target string) int {
	return slices.IndexFunc(e.breaches, func(b breach) bool { return b.SLO == objective && b.Target == target })
}

func (e *episode) addBreach(b *slo.Breach) {
	i := e.breachOf(b.SLO, b.Target)
	if i < 0 {
		i = len(e.breaches)
		e.breaches = append(e.breaches, breach{Breach: model.Breach{SLO: b.SLO, Kind: b.Kind, Target: b.Target, Worst: b.Worst}, severity: b.Severity})
		e.nextLook = 0 // a newly broken objective is announced at once
	}
	have := &e.breaches[i]
	if have.Windows == 0 || b.Window.Start >= have.last.End {
		have.Windows++
		have.last = b.Window
	}
	if b.Severity > have.severity {
		have.Worst, have.severity = b.Worst, b.Severity
	}
	e.window, e.changed = max(e.window, b.Window.Duration()), true
}

func (e *episode) hasBreach(b *slo.Breach) bool {
	return e.breachOf(b.SLO, b.Target) >= 0
}

// isCause reports whether a group of a window's victims is a cause of its
// breach: the largest is, and so is any that would have broken it alone.
func isCause(b *slo.Breach, harm, mostHarm uint64) bool {
	return !b.Edge && (harm == mostHarm || harm > b.Allowed)
}

// shared returns the places that are in both lists.
func shared(a, b []model.Place) []model.Place {
	return slices.DeleteFunc(slices.Clone(a), func(p model.Place) bool { return !slices.ContainsFunc(b, p.Meets) })
}

// placesOf returns the path's known places, up to but not including step end.
func placesOf(path *model.Path, end int) []model.Place {
	var places []model.Place
	for i := range end {
		if path.Steps[i].Node.Known() {
			places = append(places, path.Place(i))
		}
	}
	return places
}

var nowhere = model.Place{Port: model.NoPort}
