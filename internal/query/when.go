package query

import (
	"regexp"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

const (
	day = 24 * time.Hour
	// Times and lengths stay within these, so that no difference overflows.
	lastYear = 2200
	longest  = 50 * 365 * day
)

// now is the present, or the end of a capture.
func (a *asking) now() model.Time {
	if a.state.Live {
		return max(a.state.Now, a.info.Span.End)
	}
	return a.info.Span.End
}

func (a *asking) parseRange(recent time.Duration) (err error) {
	if a.span.End, err = a.time("until", a.now(), a.now()); err != nil {
		return err
	}
	start := a.info.Span.Start
	if a.state.Live && recent > 0 {
		start = a.span.End.Add(-recent)
	} else if a.info.Span == (model.Span{}) {
		start = a.span.End
	}
	a.endless = !a.given("until")
	a.beginningless = !a.given("since") && (!a.state.Live || recent == 0)
	if a.span.Start, err = a.time("since", min(start, a.span.End), a.span.End); err != nil {
		return err
	}
	switch {
	case !a.given("since") || a.span.Start < a.span.End:
	case a.given("until"):
		return mistake("since", "%s is not before until, %s", model.FormatTime(a.span.Start), model.FormatTime(a.span.End))
	default:
		a.span.End = a.span.Start
	}
	return nil
}

// time reads a parameter. A bare time of day is the last such before latest.
func (a *asking) time(param string, fallback, latest model.Time) (model.Time, error) {
	if !a.given(param) {
		return fallback, nil
	}
	text := strings.TrimSpace(a.params.Get(param))
	t, ok := clock{now: a.now(), first: a.info.Span.Start, latest: latest, live: a.state.Live}.parse(text)
	if !ok {
		return 0, mistake(param, "%q is not a time: use %s", text, timeForms)
	}
	return t, nil
}

// clock is what the relative forms of a time refer to.
type clock struct {
	now, first, latest model.Time
	live               bool
}

var unixSeconds = regexp.MustCompile(`^(\d{9,10})(\.\d{1,9})?$`)

func (c clock) parse(text string) (model.Time, bool) {
	text = strings.TrimSuffix(text, " UTC")
	if text == "now" {
		return c.now, true
	}
	if offset, ok := strings.CutPrefix(text, "+"); ok {
		d, ok := parseLength(offset)
		if c.first.IsOffset() {
			return model.Time(d), ok
		}
		return c.first.Add(d), ok
	}
	if d, ok := parseLength(strings.TrimSuffix(strings.TrimPrefix(text, "-"), " ago")); ok {
		return c.now.Add(-d), true
	}
	if unixSeconds.MatchString(text) {
		d, err := time.ParseDuration(text + "s")
		return model.Time(d), err == nil && model.Time(d).UTC().Year() < lastYear
	}
	dated := strings.Replace(strings.ToUpper(text), " ", "T", 1)
	for _, layout := range []string{time.RFC3339, "2006-01-02T15:04Z07:00", "2006-01-02T15:04:05", "2006-01-02T15:04", time.DateOnly} {
		if t, err := time.Parse(layout, dated); err == nil {
			return model.TimeOf(t), t.Year() >= 1969 && t.Year() < lastYear
		}
	}
	for _, layout := range []string{"15:04:05", "15:04", "15:04:05Z07:00", "15:04Z07:00"} {
		if t, err := time.Parse(layout, text); err == nil {
			return c.timeOfDay(t.Sub(time.Date(0, 1, 1, 0, 0, 0, 0, time.UTC))), true
		}
	}
	return 0, false
}

// timeOfDay picks the day. It allows some time past the end, since "until
// 02:20" may well be asked at 02:18, or of a capture that ends then.
func (c clock) timeOfDay(sinceMidnight time.Duration) model.Time {
	slack := time.Hour
	if !c.live && c.now.Sub(c.first) < day/2 {
		slack = day / 4
	}
	return c.latest.Add(slack - sinceMidnight).Floor(day).Add(sinceMidnight)
}

// parseLength reads a duration as the config file does. A bare 0 has no unit, and may be meant as anything.
func parseLength(text string) (time.Duration, bool) {
	d, err := units.ParseDuration(text)
	return d, err == nil && d <= longest && strings.Trim(text, "0. ") != ""
}
