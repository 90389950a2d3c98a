package query

import (
	"context"
	"fmt"
	"net/url"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const maxWarnings = 20

// Scope says what an answer covers.
type Scope struct {
	// The range of time, with relative times resolved.
	Range model.Span `json:"range"`
	// False if the answer is about a capture, whose end then stands for the present.
	Live bool `json:"live"`
	// The filter as it was understood.
	Filter string `json:"filter,omitempty"`
	// True if a limit cut the answer short. A warning says which.
	Truncated bool `json:"truncated"`
	// Sentences on what the answer lacks. Show them with it.
	Warnings []string `json:"warnings"`
}

// Lacks returns the warnings of any answer that has a scope.
func (s *Scope) Lacks() []string { return s.Warnings }

func (s *Scope) setScope(scope Scope) { *s = scope }

// asking is one question being answered. The first error sticks, and makes
// later scans do nothing, so that an answer reads straight through.
type asking struct {
	ctx    context.Context
	store  store.Reader
	state  State
	names  *config.Config
	info   store.Info
	params url.Values

	span model.Span
	// The asker set no such end, so records beyond the rows' span count too.
	beginningless, endless bool
	filter                 *filter.Expr
	place                  model.Place
	limit, offset, points  int

	warnings  []string
	truncated bool
	lacking   bool // the store could not give all that was asked
	// inGaps is how much of the range lacks some collector.
	inGaps time.Duration
	err    error
}

func (a *asking) fail(err error) {
	if a.err == nil {
		a.err = err
	}
}

func (a *asking) warn(text string) {
	switch {
	case slices.Contains(a.warnings, text):
	case len(a.warnings) < maxWarnings:
		a.warnings = append(a.warnings, text)
	case len(a.warnings) == maxWarnings:
		a.warnings = append(a.warnings, "There were more warnings than these.")
	}
}

// truncate records that a limit was met.
func (a *asking) truncate(limit int, what string) {
	a.truncated = true
	a.warn(fmt.Sprintf("There are more than %s %s, so some are left out. Narrow the range or the filter.", model.FormatCount(limit), what))
}

func (a *asking) scope() Scope {
	held := a.info.Span
	switch {
	case held == model.Span{}:
		a.warn("No telemetry has been recorded. The doctor command says what has arrived.")
	case a.span.Overlap(held) == 0 && !a.state.Live, a.span.End <= held.Start:
		a.warn(fmt.Sprintf("The range lies outside the history, which runs from %s.", model.FormatSpan(held)))
	case a.span.Start >= held.End:
		a.warn(fmt.Sprintf("Nothing has been recorded since %s, which is before the range begins.", model.FormatTime(held.End)))
	case a.given("since") && a.span.Start < held.Start:
		a.warn(fmt.Sprintf("History begins at %s, after the start of the range.", model.FormatTime(held.Start)))
	}
	return Scope{Range: a.span, Live: a.state.Live, Filter: a.filter.String(), Truncated: a.truncated, Warnings: a.warnings}
}

// observed returns the part of span in which the collector could have seen traffic.
func (a *asking) observed(span model.Span) model.Span {
	clipped := model.Span{Start: max(span.Start, a.info.Span.Start), End: min(span.End, a.now())}
	if clipped.End <= clipped.Start || a.info.Span == (model.Span{}) {
		return span
	}
	return clipped
}

// selection returns the scan of what was asked, for totals over the range.
func (a *asking) selection() store.Scan {
	return store.Scan{Span: a.span, Filter: a.filter, Place: a.place, Hints: store.Hints{Step: a.observed(a.span).Duration() / 100}}
}

// whole returns the scan of the range, open at the ends that were not given.
// Windows and incidents can outlast the rows.
func (a *asking) whole() store.Scan {
	span := a.span
	if a.beginningless {
		span.Start = store.Always.Start
	}
	if a.endless {
		span.End = store.Always.End
	}
	return store.Scan{Span: span}
}

func scan[T any](a *asking, table func(context.Context, store.Scan, func(*T) error) error, q store.Scan, visit func(*T)) {
	if a.err == nil {
		q.Warn = func(text string) { a.lacking = true; a.warn(text) }
		a.fail(table(a.ctx, q, func(record *T) error { visit(record); return nil }))
	}
}

// warnIfWider says so if rows that count whole reach well outside the range.
func (a *asking) warnIfWider(rows, asked model.Span) {
	if rows != (model.Span{}) && rows.Duration()-rows.Overlap(asked) > asked.Duration()/10+200*time.Millisecond {
		a.warn(fmt.Sprintf("History is coarser than the range, so the totals cover %s.", model.FormatSpan(rows)))
	}
}

// groups is a table that stops growing at [MaxGroups].
type groups[K comparable, V any] map[K]*V

// at returns the group for key, or nil if there is no room for a new one.
func (g groups[K, V]) at(a *asking, key K, what string) *V {
	v := g[key]
	if v == nil && len(g) < MaxGroups {
		v = new(V)
		g[key] = v
	} else if v == nil && !a.truncated {
		a.truncate(MaxGroups, what)
	}
	return v
}
