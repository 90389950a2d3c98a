// Package alert decides when an incident pages someone and when it has cleared,
// and tells Alertmanager and webhooks.
package alert

import (
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// DefaultClearAfter outlasts Alertmanager's default group_wait of 30 s,
	// within which an alert that resolves notifies nobody.
	DefaultClearAfter = time.Minute
	// memory is how long an alert is kept once it has ended: it is sent to
	// Alertmanager again, and a late change to its incident fires nothing.
	memory = 5 * time.Minute
	// MaxAlerts bounds the alerts that are pending, firing or remembered.
	MaxAlerts = 4096
	// maxRecurrences bounds the incidents that one alert keeps track of.
	maxRecurrences = 100
	// darkAfter is longer than a black hole takes to close once its flows get through again.
	darkAfter = 10 * time.Second
)

// Status is where an alert stands.
type Status string

// An alert is Firing once, and then Resolved or Interrupted once.
const (
	pending  Status = ""
	Firing   Status = "firing"
	Resolved Status = "resolved"
	// Interrupted says that the collector stopped before it saw the trouble end.
	Interrupted Status = "interrupted"
)

// Notice is an alert at one moment. Its JSON is the body of a webhook.
type Notice struct {
	Status Status `json:"status"`
	// ID is that of the alert's first incident, and is the same in all its notices.
	ID      string `json:"id"`
	Verdict string `json:"verdict"`
	URL     string `json:"url"`
	// Labels are fixed when it fires.
	Labels map[string]string `json:"labels"`
	Start  model.Time        `json:"start"`
	End    model.Time        `json:"end,omitzero"`
	// Recurrences are the later incidents that came before it had cleared.
	Recurrences []string `json:"recurrences,omitempty"`
	// Incident is the latest of them all.
	Incident model.Incident `json:"incident"`

	// ended is when it stopped firing.
	ended model.Time
}

// trouble is an incident and its recurrences.
type trouble struct {
	Notice
	parts []part
	// objectives are all that its incidents broke.
	objectives []string
	// quiet is when the last of its incidents closed.
	quiet    model.Time
	cutShort bool
}

type part struct {
	id     string
	length time.Duration
	open   bool
}

// Tracker turns incidents into notices. It is for one goroutine.
type Tracker struct {
	settings config.Alerts
	notify   func(Notice)
	now      model.Time
	troubles []*trouble // oldest first
	byID     map[string]*trouble
	shed     uint64
}

// NewTracker returns a Tracker that calls notify as alerts fire and end.
func NewTracker(now model.Time, notify func(Notice)) *Tracker {
	return &Tracker{now: now, notify: notify, byID: map[string]*trouble{}}
}

// Reconfigure changes the rules. Alerts that are firing go on.
func (t *Tracker) Reconfigure(settings config.Alerts) { t.settings = settings }

// Link returns the address of an incident's page.
func (t *Tracker) Link(id string) string {
	return strings.TrimSuffix(t.settings.PageURL, "/") + "/#/incidents/" + id
}

// Incident takes an incident as it opens, changes or closes. cutShort says that
// it closed only because the collector is stopping.
func (t *Tracker) Incident(in model.Incident, cutShort bool) {
	tr := t.byID[in.ID]
	switch {
	case tr != nil && tr.ended == 0:
	case tr != nil && !in.Open, !t.pages(&in):
		return
	default:
		if tr = t.troubleFor(&in); tr == nil {
			return
		}
	}
	i := slices.IndexFunc(tr.parts, func(p part) bool { return p.id == in.ID })
	if i < 0 {
		i, tr.parts, t.byID[in.ID] = len(tr.parts), append(tr.parts, part{open: true}), tr
	}
	if tr.parts[i].open && !in.Open {
		tr.quiet = t.now
	}
	tr.parts[i] = part{in.ID, in.Duration(), in.Open}
	tr.cutShort, tr.End = tr.cutShort || cutShort, max(tr.End, in.End)
	tr.objectives = slices.Compact(slices.Sorted(slices.Values(append(in.Objectives(), tr.objectives...))))
	if i == len(tr.parts)-1 {
		tr.Incident, tr.Verdict, tr.URL = in, in.Verdict, t.Link(in.ID)
	}
	if len(tr.parts) > maxRecurrences {
		t.forgetPart(tr)
	}
	t.fireIfDue(tr)
}

// LeftOpen takes an incident that was open when the collector crashed, and
// ends the alert that it will have fired then.
func (t *Tracker) LeftOpen(in model.Incident) {
	if t.pages(&in) && in.Duration() >= t.settings.For {
		t.notify(Notice{
			Status: Interrupted, ID: in.ID, Verdict: in.Verdict, URL: t.Link(in.ID), Labels: t.labels(in.ID, &in, in.Objectives()),
			Start: in.Start, End: in.End, Incident: in, ended: t.now,
		})
	}
}

func (t *Tracker) pages(in *model.Incident) bool {
	return len(in.Breaches) > 0 || t.settings.AllIncidents
}

// troubleFor returns the trouble that an incident is a recurrence of, or a new one.
func (t *Tracker) troubleFor(in *model.Incident) *trouble {
	for _, tr := range t.troubles {
		if tr.ended == 0 && tr.recursIn(in) {
			return tr
		}
	}
	if len(t.troubles) >= MaxAlerts {
		i := slices.IndexFunc(t.troubles, func(tr *trouble) bool { return tr.ended != 0 })
		if i < 0 {
			t.shed++
			return nil
		}
		t.forget(t.troubles[i])
		t.troubles = slices.Delete(t.troubles, i, i+1)
	}
	tr := &trouble{Notice: Notice{ID: in.ID, Start: in.Start}}
	t.troubles = append(t.troubles, tr)
	return tr
}

// recursIn reports whether an incident tells nobody anything new: it has the
// same cause and place, and breaks no other objective.
func (tr *trouble) recursIn(in *model.Incident) bool {
	last := &tr.Incident
	return last.Cause == in.Cause && last.At.String() == in.At.String() &&
		!slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return !slices.Contains(tr.objectives, b.SLO) })
}

// forgetPart folds the oldest closed recurrence into the first incident.
func (t *Tracker) forgetPart(tr *trouble) {
	if i := 1 + slices.IndexFunc(tr.parts[1:], func(p part) bool { return !p.open }); i > 0 {
		tr.parts[0].length += tr.parts[i].length
		delete(t.byID, tr.parts[i].id)
		tr.parts = slices.Delete(tr.parts, i, i+1)
	}
}

func (t *Tracker) forget(tr *trouble) {
	for _, p := range tr.parts {
		if t.byID[p.id] == tr {
			delete(t.byID, p.id)
		}
	}
}

func (t *Tracker) fireIfDue(tr *trouble) {
	var length time.Duration
	for _, p := range tr.parts {
		length += p.length
	}
	// Senders give up on a dead path, so a black hole's span stops growing while it goes on.
	if in, quiet := &tr.Incident, t.now.Sub(tr.Incident.End); in.Open && in.Cause == model.Blackhole && quiet > darkAfter {
		length += quiet
	}
	if tr.Status == pending && length >= t.settings.For {
		tr.Status, tr.Labels = Firing, t.labels(tr.ID, &tr.Incident, tr.objectives)
		t.notify(tr.notice())
	}
}

func (t *Tracker) labels(id string, in *model.Incident, objectives []string) map[string]string {
	labels := map[string]string{"alertname": "HopsightIncident", "severity": "critical"}
	if len(objectives) == 0 {
		labels["severity"] = "warning"
	}
	maps.Copy(labels, t.settings.Labels)
	maps.Copy(labels, map[string]string{
		"incident": id, "cause": string(in.Cause), "node": in.At.Node, "port": in.At.Port, "next": in.At.Next, "slo": strings.Join(objectives, ","),
	})
	maps.DeleteFunc(labels, func(_, value string) bool { return value == "" })
	return labels
}

func (tr *trouble) notice() Notice {
	n := tr.Notice
	for _, p := range tr.parts[1:] {
		n.Recurrences = append(n.Recurrences, p.id)
	}
	if n.Status == Firing {
		n.End = 0
	}
	return n
}

func (tr *trouble) isOpen() bool {
	return slices.ContainsFunc(tr.parts, func(p part) bool { return p.open })
}

// Advance ends the alerts whose trouble has stayed away.
func (t *Tracker) Advance(now model.Time) {
	t.now = max(t.now, now)
	clearAfter := DefaultClearAfter
	if t.settings.ClearAfter != nil {
		clearAfter = *t.settings.ClearAfter
	}
	t.troubles = slices.DeleteFunc(t.troubles, func(tr *trouble) bool {
		if tr.ended == 0 {
			t.fireIfDue(tr)
		}
		if tr.ended == 0 && !tr.isOpen() && t.now.Sub(tr.quiet) >= clearAfter {
			t.end(tr)
		}
		gone := tr.ended != 0 && t.now.Sub(tr.ended) > memory
		if gone {
			t.forget(tr)
		}
		return gone
	})
}

func (t *Tracker) end(tr *trouble) {
	tr.ended = max(t.now, 1)
	if tr.Status != Firing {
		return
	}
	if tr.Status = Resolved; tr.cutShort || tr.isOpen() {
		tr.Status = Interrupted
	}
	t.notify(tr.notice())
}

// Close ends every alert, as the collector stops.
func (t *Tracker) Close() {
	for _, tr := range t.troubles {
		if tr.ended == 0 {
			t.end(tr)
		}
	}
}

// Current returns the alerts that are firing, and those that resolved lately.
func (t *Tracker) Current() (notices []Notice) {
	for _, tr := range t.troubles {
		// An incident that opened again has a newer alert, perhaps with the same labels.
		if tr.Status == Firing || tr.Status == Resolved && t.byID[tr.ID] == tr {
			notices = append(notices, tr.notice())
		}
	}
	return notices
}

// Load returns how many alerts are held, and how often there was no room for one.
func (t *Tracker) Load() (alerts int, shed uint64) { return len(t.troubles), t.shed }
