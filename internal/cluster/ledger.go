package cluster

import (
	"bytes"
	"encoding/json"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// sameTrouble is how far apart two runs' spans for one incident may lie.
	sameTrouble = 2 * time.Second
	// orphanAfter is how long after a restart an open incident waits to be found again.
	orphanAfter = 10 * time.Second
	// closedMemory is longer than the analysis can reopen an incident for.
	closedMemory = 2 * time.Hour
	maxEntries   = 1 << 14

	notFoundAgain = "The analyzer stopped while this incident was open, and did not find it again, so it may have lasted longer."
	keptDiagnosis = "The analyzer started again during this incident, so its figures are from before that."
)

// ledger gives incidents their ids. The analysis numbers them anew in each run,
// so what it finds again while warming up is matched with what was stored.
type ledger struct {
	lastID uint64
	warmUp model.Span
	// stored is the earlier runs' incidents that nothing has matched yet.
	stored []model.Incident
	// byNumber goes by the analysis's own ids, and held is those found while warming up.
	byNumber map[string]*entry
	held     []*entry
}

type entry struct {
	// found is the analysis's latest version, and said the one that was stored, if any.
	found, said model.Incident
	resumed     bool
}

func newLedger(lastID uint64, stored []model.Incident, warmUp model.Span) *ledger {
	return &ledger{lastID: lastID, warmUp: warmUp, stored: slices.Clone(stored), byNumber: map[string]*entry{}}
}

func (l *ledger) take(in model.Incident, now model.Time, record func(model.Incident)) {
	e := l.byNumber[in.ID]
	if e == nil {
		e = &entry{}
		if l.byNumber[in.ID] = e; now < l.warmUp.End {
			l.held = append(l.held, e)
		}
	}
	if e.found = in; now >= l.warmUp.End {
		l.match(e, 1)
		l.settle(e, record)
	}
}

// advance is told the next tick.
func (l *ledger) advance(now model.Time, record func(model.Incident)) {
	if now < l.warmUp.End {
		return
	}
	// The closest pairs go first, so that a loose match takes nobody's place.
	for least := bestLikeness; least > 0; least-- {
		for _, e := range l.held {
			l.match(e, least)
		}
	}
	for _, e := range l.held {
		l.settle(e, record)
	}
	if l.held = nil; now.Sub(l.warmUp.End) >= orphanAfter {
		for i := range l.stored {
			if in := &l.stored[i]; in.Open {
				in.Open, in.Evidence = false, append(slices.Clip(in.Evidence), notFoundAgain)
				record(*in)
			}
		}
	}
	if now == now.Floor(time.Minute) {
		memory := closedMemory
		if len(l.byNumber) > maxEntries {
			memory = history.Retention
		}
		maps.DeleteFunc(l.byNumber, func(_ string, e *entry) bool { return !e.found.Open && now.Sub(e.found.End) > memory })
	}
}

const bestLikeness = 7

func likeness(a, b *model.Incident) (score int) {
	if !a.Near(b.Span, sameTrouble) {
		return 0
	}
	samePlace := a.At.NodeID == b.At.NodeID && a.At.NextID == b.At.NextID && a.At.Port == b.At.Port
	for i, same := range []bool{a.Cause == b.Cause && (samePlace || a.At.NodeID == "" || b.At.NodeID == ""), a.Start == b.Start, samePlace} {
		if same {
			score += 1 << i
		}
	}
	return score
}

func (l *ledger) match(e *entry, least int) {
	if e.said.ID != "" {
		return
	}
	best := -1
	for i := range l.stored {
		if score := likeness(&e.found, &l.stored[i]); score >= least {
			best, least = i, score+1
		}
	}
	if best >= 0 {
		e.said, e.resumed = l.stored[best], true
		l.stored = slices.Delete(l.stored, best, best+1)
	}
}

// settle records an entry's latest version, if that is news.
func (l *ledger) settle(e *entry, record func(model.Incident)) {
	in, said := e.found, &e.said
	switch {
	case said.ID == "" && !in.Open && in.End < l.warmUp.End:
		return // the run that had the whole history saw nothing in it
	case said.ID == "":
		l.lastID++
		said.ID = strconv.FormatUint(l.lastID, 10)
	case !e.resumed:
	case !said.Open && in.End <= said.End, in.Open && in.End < said.End:
		return // the earlier run had got further
	case said.Start.Sub(l.warmUp.Start) < history.Retention/2:
		// This run has not seen what was usual before it began, so cannot tell who changed.
		in = *said
		if in.End, in.Open = max(in.End, e.found.End), e.found.Open; !slices.Contains(in.Evidence, keptDiagnosis) {
			in.Evidence = append(slices.Clip(in.Evidence), keptDiagnosis)
		}
	}
	in.ID = said.ID
	// By their JSON, as that is what was stored. Neither can fail if either was.
	before, _ := json.Marshal(said)
	if after, _ := json.Marshal(in); !bytes.Equal(before, after) {
		*said = in
		record(in)
	}
}
