package alert

import "github.com/hopsight/hopsight/internal/model"

// Resume takes up the alerts of an earlier run that stopped at now, from its
// latest incidents, oldest first. It notifies nobody: that run did.
func (t *Tracker) Resume(incidents []model.Incident, now model.Time) {
	notify := t.notify
	defer func() { t.notify = notify }()
	t.notify, t.now = func(Notice) {}, 0
	for _, in := range incidents {
		t.Advance(in.Start)
		// A closed one was quiet from its end, though later ones may begin before that.
		reached := t.now
		t.now = in.End
		t.Incident(in, false)
		t.now = reached
	}
	t.Advance(now)
}
