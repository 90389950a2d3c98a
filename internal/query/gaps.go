package query

import (
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// maxGapWarnings leaves room for other warnings.
const maxGapWarnings = 5

// noteGaps warns of the latest gaps in the range, and adds up the time in all of them.
func (a *asking) noteGaps() {
	var spans []model.Span
	for _, g := range slices.Backward(a.state.Gaps) {
		if g.Overlap(a.span) == 0 {
			continue
		}
		if spans, a.lacking = append(spans, g.Span), true; len(spans) <= maxGapWarnings {
			a.warn(g.Text)
		}
	}
	slices.SortFunc(spans, func(s, t model.Span) int { return cmp.Compare(s.Start, t.Start) })
	from := a.span.Start
	for _, s := range spans {
		a.inGaps += s.Overlap(model.Span{Start: from, End: a.span.End})
		from = max(from, s.End)
	}
}

// doubt says why nothing in the range can be called met, or is empty.
func (a *asking) doubt() string {
	switch observed := a.observed(a.span).Duration(); {
	case a.state.Doubt != "" && a.span.End >= a.now():
		return a.state.Doubt
	case a.inGaps > observed/10:
		return a.gapShare(observed)
	}
	return ""
}

func (a *asking) gapShare(observed time.Duration) string {
	return "coverage is incomplete for " + model.FormatDuration(min(a.inGaps, observed)) + " of " + model.FormatDuration(observed)
}

// weighGaps keeps objectives from being met over a collector that was missing.
func (a *asking) weighGaps(standings []model.Standing) []model.Standing {
	doubt := a.doubt()
	for i := range standings {
		switch s := &standings[i]; {
		case s.State != model.Met:
		case doubt != "":
			s.State, s.Reason, s.Targets = model.Unknown, doubt, nil
		case a.inGaps > 0:
			s.Reason = strings.TrimSuffix(a.gapShare(a.observed(a.span).Duration())+"; "+s.Reason, "; ")
		}
	}
	return standings
}
