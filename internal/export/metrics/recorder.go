// Package metrics keeps Prometheus metrics for each objective, link and sender.
// No label holds a flow or a host, and the links and senders are bounded.
package metrics

import (
	"maps"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// MaxLinks and MaxSenders bound the series. The rest are summed under [Other].
	MaxLinks   = 4096
	MaxSenders = 2048
	// Other is the node of what found no room.
	Other = "(other)"
	// forgetAfter is how long a silent link or sender keeps its series.
	forgetAfter = 24 * time.Hour
	// incidentMemory is longer than a closed incident can still change.
	incidentMemory = 10 * time.Minute
)

// Recorder counts what the collector makes. It is for one goroutine.
type Recorder struct {
	now, swept model.Time
	objectives map[string]*objective
	links      map[model.Place]*link
	senders    map[model.Sender]*sender
	// otherLinks and otherSenders are zero until they are needed.
	otherLinks   link
	otherSenders sender
	load         Load

	incidents map[string]incident
	causes    map[model.Cause]uint64
}

// Load says how full the tables are, and how many rows went under [Other].
type Load struct {
	Links, Senders             int
	FoldedLinks, FoldedSenders uint64
}

type objective struct {
	last model.Window
	// delays are p50, p95, p99 and the maximum.
	delays [4]peak
	loss   peak
}

type link struct {
	place model.Place
	seen  model.Time
	// watched sums the flows, and own is the port's counters. The two never add.
	watched, own       traffic
	reported, inferred uint64
	speed              uint64
	delayMax, queueMax peak
}

type traffic struct {
	seen                   bool
	packets, bytes, delays uint64
	delaySum               float64
}

type sender struct {
	id model.Sender
	// heard is the end of the last span in which anything came from it.
	heard                    model.Time
	received, lost, rejected uint64
	sequenced                bool
}

type incident struct {
	open    bool
	changed model.Time
}

// NewRecorder returns an empty Recorder.
func NewRecorder() *Recorder {
	return &Recorder{
		objectives: map[string]*objective{}, links: map[model.Place]*link{}, senders: map[model.Sender]*sender{},
		incidents: map[string]incident{}, causes: map[model.Cause]uint64{},
	}
}

// Batch counts rows, and moves time on.
func (r *Recorder) Batch(b *model.Batch) {
	r.now = b.Now
	for i := range b.Ports {
		r.link(b.Ports[i].Place).add(&b.Ports[i], r.now)
	}
	for i := range b.Events {
		switch e := &b.Events[i]; {
		case e.Kind == model.PathChangeEvent:
		case e.Inferred:
			r.link(e.At).inferred += e.Count
		default:
			r.link(e.At).reported += e.Count
		}
	}
	for i := range b.Coverage {
		c := &b.Coverage[i]
		s := r.sender(c.Sender)
		s.received, s.lost, s.rejected = s.received+c.Received, s.lost+c.Lost, s.rejected+c.Rejected
		if s.sequenced = s.sequenced || c.Sequenced; c.Received+c.Rejected > 0 {
			s.heard = max(s.heard, c.End)
		}
	}
	if r.now.Sub(r.swept) >= time.Minute {
		r.sweep()
	}
}

func (r *Recorder) link(place model.Place) *link {
	l := r.links[place.Key()]
	switch {
	case l == nil && len(r.links) >= MaxLinks:
		l = &r.otherLinks
		r.load.FoldedLinks++
	case l == nil:
		l = &link{place: place}
		r.links[place.Key()] = l
	case !l.place.Next.Known():
		l.place = place
	}
	l.seen = r.now
	return l
}

func (l *link) add(row *model.PortRow, now model.Time) {
	t := &l.watched
	if row.Own {
		t = &l.own
	}
	t.seen, t.packets, t.bytes = true, t.packets+row.Packets, t.bytes+row.Bytes
	t.delays, t.delaySum = t.delays+uint64(row.Delays), t.delaySum+row.DelaySum.Seconds()
	if row.Speed > 0 {
		l.speed = row.Speed
	}
	if row.Delays > 0 || row.DelayMax > 0 {
		l.delayMax.add(row.DelayMax.Seconds(), now)
	}
	if row.Marks&model.QueueSeen != 0 {
		l.queueMax.add(float64(row.QueueMax), now)
	}
}

func (r *Recorder) sender(id model.Sender) *sender {
	s := r.senders[id]
	switch {
	case s != nil:
	case len(r.senders) >= MaxSenders:
		s = &r.otherSenders
		r.load.FoldedSenders++
	default:
		s = &sender{id: id}
		r.senders[id] = s
	}
	return s
}

func (r *Recorder) sweep() {
	r.swept = r.now
	old := r.now.Add(-forgetAfter)
	maps.DeleteFunc(r.links, func(_ model.Place, l *link) bool { return l.seen < old })
	maps.DeleteFunc(r.senders, func(_ model.Sender, s *sender) bool { return s.heard < old })
	maps.DeleteFunc(r.objectives, func(_ string, o *objective) bool { return o.last.End < old })
	maps.DeleteFunc(r.incidents, func(_ string, in incident) bool { return !in.open && r.now.Sub(in.changed) > incidentMemory })
}

// Window takes a verdict, or a revised one.
func (r *Recorder) Window(w model.Window) {
	o := r.objectives[w.SLO]
	if o == nil {
		o = &objective{}
		r.objectives[w.SLO] = o
	}
	if w.Start >= o.last.Start {
		o.last = w
	}
	o.add(&w, r.now)
}

func (o *objective) add(w *model.Window, now model.Time) {
	if w.Max > 0 {
		for i, delay := range [...]time.Duration{w.P50, w.P95, w.P99, w.Max} {
			o.delays[i].add(delay.Seconds(), now)
		}
	}
	if w.Packets > 0 {
		o.loss.add(float64(w.Lost)/float64(w.Packets), now)
	}
}

// Incident counts an incident once, under the cause that it opened with.
func (r *Recorder) Incident(in *model.Incident) {
	if _, known := r.incidents[in.ID]; !known {
		r.causes[in.Cause]++
	}
	r.incidents[in.ID] = incident{in.Open, r.now}
}

// Load returns how full the tables are.
func (r *Recorder) Load() Load {
	r.load.Links, r.load.Senders = len(r.links), len(r.senders)
	return r.load
}

// Snapshot is a copy of the counts, to be written out while counting goes on.
type Snapshot struct {
	now          model.Time
	objectives   map[string]objective
	links        []link
	senders      []sender
	otherLinks   link
	otherSenders sender
	open         int
	causes       map[model.Cause]uint64
}

// Snapshot copies the counts.
func (r *Recorder) Snapshot() *Snapshot {
	s := &Snapshot{
		now: r.now, objectives: map[string]objective{}, causes: maps.Clone(r.causes), otherLinks: r.otherLinks, otherSenders: r.otherSenders,
		links: make([]link, 0, len(r.links)), senders: make([]sender, 0, len(r.senders)),
	}
	for name, o := range r.objectives {
		s.objectives[name] = *o
	}
	for _, l := range r.links {
		s.links = append(s.links, *l)
	}
	for _, one := range r.senders {
		s.senders = append(s.senders, *one)
	}
	for _, in := range r.incidents {
		if in.open {
			s.open++
		}
	}
	return s
}
