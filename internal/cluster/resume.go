package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/history"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	checkpointName = "analyzer"
	// maxCatchUp is how far back a starting analyzer judges. Older rows may have been rolled up.
	maxCatchUp = time.Hour
	// maxWarmUp bounds the rows that are read again for an incident that is still open.
	maxWarmUp = 15 * time.Minute
)

// checkpoint is all that the rows and the incidents cannot give back.
type checkpoint struct {
	Run     uint64             `json:"run"`
	Clock   model.Time         `json:"clock"`
	LastID  uint64             `json:"last_id"`
	Members map[string]*member `json:"members"`
	Gaps    []*gap             `json:"gaps"`
}

// claim is how an analyzer notices another: by a checkpoint that is not its own.
type claim struct {
	run uint64
	// checked is when it last looked, and contested when it last found one.
	checked, contested model.Time
}

func (a *Analyzer) lookForRival(ctx context.Context) error {
	now := a.options.Now()
	if a.saved == a.resumeAt || now.Sub(a.claim.checked) < ReportEvery { // at first it is the last run's
		return nil
	}
	c, err := a.load(ctx)
	if a.claim.checked = now; err == nil && c.Run != 0 && c.Run != a.claim.run {
		a.claim.contested = now
	}
	return err
}

func (a *Analyzer) load(ctx context.Context) (checkpoint, error) {
	c := checkpoint{Members: map[string]*member{}}
	notes, err := a.options.Store.Recall(ctx, checkpointName)
	if text, found := notes[checkpointName]; found && err == nil {
		if err := json.Unmarshal([]byte(text), &c); err != nil {
			return c, fmt.Errorf("the analyzer's row in the table notes cannot be read: %w", err)
		}
	}
	return c, err
}

func (a *Analyzer) save(ctx context.Context) error {
	if a.clock <= a.saved {
		return nil
	}
	if err := a.lookForRival(ctx); err != nil {
		return err
	}
	c := checkpoint{a.claim.run, a.clock, a.ledger.lastID, map[string]*member{}, a.roster.gaps}
	for name, m := range a.roster.members {
		if c.Members[name] = new(*m); !m.absent {
			c.Members[name].View = nil // it is long, and warming up finds it again
		}
	}
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	if err = a.options.Store.Remember(ctx, checkpointName, data); err == nil {
		a.saved = a.clock
	}
	return err
}

func (a *Analyzer) resume(ctx context.Context) error {
	c, err := a.load(ctx)
	if err != nil {
		return err
	}
	a.roster.members, a.roster.gaps = c.Members, c.Gaps
	a.roster.forgive()
	var recent []model.Incident
	from := c.Clock
	err = a.options.Store.Incidents(ctx, store.Scan{Span: store.Always}, func(in *model.Incident) error {
		if id, err := strconv.ParseUint(in.ID, 10, 64); err == nil {
			c.LastID = max(c.LastID, id)
		}
		if in.Open {
			from = min(from, in.Start)
		}
		if in.Open || c.Clock.Sub(in.End) < maxWarmUp && (c.Clock != 0 || a.seen.started.Sub(in.End) < maxCatchUp) {
			recent = append(recent, *in)
		}
		return nil
	})
	if err != nil {
		return fmt.Errorf("cannot read the stored incidents: %w", err)
	}
	slices.SortFunc(recent, func(a, b model.Incident) int { return cmp.Or(cmp.Compare(a.Start, b.Start), cmp.Compare(a.ID, b.ID)) })

	switch earliest := a.seen.started.Add(-maxCatchUp).Floor(pipeline.Tick); {
	case c.Clock == 0:
	case c.Clock < earliest:
		a.roster.addGap("", skipped, model.Span{Start: c.Clock, End: earliest})
		a.clock, a.resumeAt = earliest, earliest
	default:
		a.clock, a.resumeAt = max(from.Add(-history.Retention), c.Clock.Add(-maxWarmUp)).Floor(pipeline.Tick), c.Clock
	}
	a.saved = a.resumeAt
	a.ledger = newLedger(c.LastID, recent, model.Span{Start: a.clock, End: a.resumeAt})
	a.options.Output.Resume(recent, c.Clock)
	return nil
}
