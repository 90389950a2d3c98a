package cluster

import (
	"cmp"
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/analysis/slo"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
)

const (
	// farBehind is the age at which verdicts are no longer the present.
	farBehind = 5 * time.Second
	// lately is how long after a gap a met verdict may still rest on a window inside it.
	lately = slo.Lag + time.Second
	// mistakeMemory is how long a wrong set-up is reported after it was last seen.
	mistakeMemory = 30 * time.Second
)

// snapshot is the analyzer as of its last step.
type snapshot struct {
	started, clock model.Time
	standings      []model.Standing
	gaps           []query.Gap
	findings       []query.Finding
	// doubt says why no objective can be called met, and stalled why the clock may be behind.
	doubt, stalled string
	collectors     Report
	heard          model.Time
}

// hearCollectors adds up what the collectors say of themselves.
func (a *Analyzer) hearCollectors(ctx context.Context) error {
	now := a.options.Now()
	if now.Sub(a.seen.heard) < ReportEvery {
		return nil
	}
	notes, err := a.options.Store.Recall(ctx, reportPrefix)
	if err != nil {
		return err
	}
	latest := map[string]*Report{}
	for key, text := range notes {
		if name, r := strings.TrimPrefix(key, reportPrefix), new(Report); a.roster.members[name] != nil && json.Unmarshal([]byte(text), r) == nil {
			latest[name] = r
		}
	}
	all := a.reports.replace(latest)
	for _, name := range slices.Sorted(maps.Keys(latest)) {
		all.add(model.Printable(name), latest[name], a.roster.members[name].Until >= a.clock)
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.seen.collectors, a.seen.heard = all, now
	return nil
}

func (a *Analyzer) publish(failure error) {
	next := snapshot{clock: a.clock, standings: a.analysis.Current(), stalled: "the analyzer is catching up, or no collector is writing"}
	add := func(remedy, format string, args ...any) {
		next.findings = append(next.findings, query.Finding{Problem: fmt.Sprintf(format, args...), Remedy: remedy})
	}
	for _, g := range a.roster.gaps {
		next.gaps = append(next.gaps, query.Gap{Span: g.Span, Text: g.String()})
		if g.End >= a.clock && g.Why == missing {
			add("Start it again. If it is gone for good, list it under serve.retired and send SIGHUP.",
				"The collector %s has been missing since %s.", model.Printable(g.Collector), model.FormatTime(g.Start.Add(slo.Lag)))
		} else if g.End >= a.clock && g.Duration() > time.Minute {
			add("See that every reshuffler runs, has the same list of collectors, and reaches them all.", "%s", g.String())
		}
	}
	if g := a.roster.gapIn(model.Span{Start: a.clock.Add(-lately), End: a.clock.Add(pipeline.Tick)}); g != nil {
		next.doubt = "coverage is incomplete: " + g.cause()
	}
	for _, name := range slices.Sorted(maps.Keys(a.roster.members)) {
		switch m := a.roster.members[name]; {
		case m.relieved && !slices.Contains(a.roster.retired, name):
			add("Start it again, or list it under serve.retired.", "The collector %s is out, and the others have taken its share.", model.Printable(name))
		case m.Until.Sub(a.options.Now()) > farBehind:
			// Its rows would be judged with the others' from another time.
			next.doubt = fmt.Sprintf("the clock of the collector %s is ahead of the analyzer's", model.Printable(name))
			add("Synchronise the machines' clocks.", "The clock of the collector %s is ahead of the analyzer's.", model.Printable(name))
		case m.doubled != 0 && a.clock.Sub(m.doubled) < mistakeMemory:
			add("Give each a --name of its own.", "Two collectors are called %s, so neither would be missed if it stopped.", model.Printable(name))
		}
	}
	if a.claim.contested != 0 && a.options.Now().Sub(a.claim.contested) < mistakeMemory {
		add("Stop one of the two.", "Another analyzer uses this database, so incidents overwrite each other and alerts come twice.")
	}
	switch {
	case failure != nil:
		next.stalled = failure.Error()
	case a.clock == 0:
		next.doubt = "no collector has written anything"
		add("Start hopsight serve --role collector with the same --store.", "No collector has written to this database in the last hour.")
	case a.clock < a.resumeAt:
		next.doubt = "the analyzer is warming up"
	case a.roster.awaited != "":
		next.stalled = "the analyzer is waiting for the collector " + model.Printable(a.roster.awaited)
	}
	if n := a.analysis.Shed(); n > 0 {
		add("Watch less traffic, or split the network between databases.", "%s did not reach the diagnosis, as its tables were full.", model.Plural(n, "row"))
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	next.started, next.collectors, next.heard = a.seen.started, a.seen.collectors, a.seen.heard
	a.seen = next
}

// State returns the state of the whole deployment. Any goroutine may call it.
func (a *Analyzer) State() query.State {
	a.mu.Lock()
	s, cfg := a.seen, a.config
	a.mu.Unlock()
	c := &s.collectors
	state := query.State{
		Live: true, Now: a.options.Now(), Started: s.started, Config: cfg, Gaps: s.gaps,
		Intake: c.Intake, Totals: c.Totals, Senders: c.Senders, Limits: slices.Clip(c.Limits), Findings: slices.Concat(s.findings, c.Findings),
	}
	if behind := state.Now.Sub(s.clock); s.clock != 0 && behind > farBehind {
		s.doubt = cmp.Or(s.doubt, fmt.Sprintf("verdicts are %s behind: %s", model.FormatDuration(behind), s.stalled))
		state.Findings = append(state.Findings, query.Finding{
			Problem: fmt.Sprintf("Verdicts are %s behind: %s.", model.FormatDuration(behind), s.stalled),
			Remedy:  "See that ClickHouse and the collectors are running, and that the analyzer has a core to itself.",
		})
	}
	state.Doubt = s.doubt
	for _, standing := range s.standings {
		state.SLOs = append(state.SLOs, doubted(standing, s.doubt))
	}
	return state
}

// doubted leaves a breach standing, since missing rows cannot undo it.
func doubted(s model.Standing, why string) model.Standing {
	if why == "" {
		return s
	}
	if s.State != model.Broken {
		s.State, s.Reason = model.Unknown, why
	}
	s.Targets = slices.Clone(s.Targets)
	for i := range s.Targets {
		if t := &s.Targets[i]; t.State != model.Broken {
			t.State, t.Reason = model.Unknown, why
		}
	}
	return s
}
