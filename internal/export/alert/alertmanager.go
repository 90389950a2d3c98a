package alert

import (
	"maps"
	"strings"
	"time"
)

const (
	// RefreshEvery is how often Alertmanager is told that an alert still fires.
	RefreshEvery = 30 * time.Second
	// lease is how long an alert fires if Alertmanager hears no more of it.
	lease = 4 * RefreshEvery
	// tooLate is how long after its end an alert must have been first delivered
	// to have been held up, rather than just short.
	tooLate       = 2 * time.Second
	namedCulprits = 5
)

// postable is an alert in Alertmanager's API v2.
type postable struct {
	Labels       map[string]string `json:"labels"`
	Annotations  map[string]string `json:"annotations"`
	StartsAt     time.Time         `json:"startsAt"`
	EndsAt       time.Time         `json:"endsAt"`
	GeneratorURL string            `json:"generatorURL"`
}

// shownTimes holds when one Alertmanager first and last took each alert as firing.
type shownTimes map[string]struct{ first, last time.Time }

// alerts puts notices in Alertmanager's form, at the moment of sending.
func (shown shownTimes) alerts(notices []Notice, now time.Time) (alerts []postable) {
	for i := range notices {
		n := &notices[i]
		ends := now.Add(lease)
		if n.Status != Firing {
			// An alert that fired and resolved during an outage would do both
			// at once, and notify nobody. A later refresh resolves it.
			first := shown[n.ID].first
			if first.Sub(n.ended.UTC()) > tooLate && now.Sub(first) < DefaultClearAfter {
				continue
			}
			ends = earlier(n.ended.UTC(), now)
		}
		alerts = append(alerts, postable{n.Labels, annotations(n), earlier(n.Start.UTC(), ends), ends, n.URL})
	}
	return alerts
}

func earlier(a, b time.Time) time.Time {
	if a.Before(b) {
		return a
	}
	return b
}

// note records that notices were delivered.
func (shown shownTimes) note(notices []Notice, now time.Time) {
	for i := range notices {
		if n := &notices[i]; n.Status == Firing {
			times, known := shown[n.ID]
			if times.last = now; !known {
				times.first = now
			}
			shown[n.ID] = times
		}
	}
	maps.DeleteFunc(shown, func(_ string, times struct{ first, last time.Time }) bool { return now.Sub(times.last) > memory })
}

func annotations(n *Notice) map[string]string {
	in := &n.Incident
	var breaches, culprits []string
	for _, b := range in.Breaches {
		breaches = append(breaches, b.SLO+": "+b.Target+", worst "+b.Worst)
	}
	for _, c := range in.Culprits[:min(len(in.Culprits), namedCulprits)] {
		culprits = append(culprits, c.String())
	}
	all := map[string]string{
		"summary": n.Verdict, "description": strings.Join(in.Evidence, "\n"), "url": n.URL, "confidence": string(in.Confidence),
		"breaches": strings.Join(breaches, "\n"), "culprits": strings.Join(culprits, "\n"), "recurrences": strings.Join(n.Recurrences, ","),
	}
	maps.DeleteFunc(all, func(_, text string) bool { return text == "" })
	return all
}
