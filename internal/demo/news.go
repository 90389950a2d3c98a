package demo

import (
	"cmp"
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// An open incident is told once it has stood still for calm, or has gone on
// for patience.
const (
	calm     = 1200 * time.Millisecond
	patience = 3 * time.Second
)

// news holds incidents back until they are worth printing: the first word on
// one covers only its first window.
type news struct {
	mu      sync.Mutex
	stories map[string]*story
}

type story struct {
	incident       model.Incident
	first, changed time.Time
	// told is the cause and place that were last printed.
	told string
}

func newNews() *news { return &news{stories: map[string]*story{}} }

func (n *news) note(in model.Incident, now time.Time) {
	n.mu.Lock()
	defer n.mu.Unlock()
	s := n.stories[in.ID]
	if s == nil {
		s = &story{first: now}
		n.stories[in.ID] = s
	}
	if in.End != s.incident.End || in.Verdict != s.incident.Verdict {
		s.changed = now
	}
	s.incident = in
}

// take returns the incidents to print, oldest first, and whether any is still held back.
func (n *news) take(now time.Time) (settled []model.Incident, waiting bool) {
	n.mu.Lock()
	defer n.mu.Unlock()
	for id, s := range n.stories {
		in := &s.incident
		switch gist := string(in.Cause) + " " + in.At.String(); {
		case gist == s.told:
		case !in.Open || now.Sub(s.changed) >= calm || now.Sub(s.first) >= patience:
			settled, s.told = append(settled, *in), gist
		default:
			waiting = true
		}
		if !in.Open {
			delete(n.stories, id)
		}
	}
	slices.SortFunc(settled, func(a, b model.Incident) int { return cmp.Compare(a.Start, b.Start) })
	return settled, waiting
}
