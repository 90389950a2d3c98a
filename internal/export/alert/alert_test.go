package alert

import (
	"fmt"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

const began = model.Time(1_700_000_000e9)

func at(seconds int) model.Time { return began.Add(time.Duration(seconds) * time.Second) }

// step is an incident as it is told at its end: "id node slo open|closed|cut start end".
func step(text string) (in model.Incident, cutShort bool) {
	f := strings.Fields(text)
	start, _ := strconv.Atoi(f[4])
	end, _ := strconv.Atoi(f[5])
	in = model.Incident{ID: f[0], Open: f[3] == "open", Span: model.Span{Start: at(start), End: at(end)}, Cause: model.Contention}
	if in.At.Node = f[1]; f[2] != "-" {
		in.Breaches = []model.Breach{{SLO: f[2]}}
	}
	return in, f[3] == "cut"
}

func TestWhenAlertsFireAndEnd(t *testing.T) {
	for name, c := range map[string]struct {
		settings config.Alerts
		steps    []string
		want     string
	}{
		"once, however often it changes": {steps: []string{"1 a web open 0 1", "1 b web open 0 2", "1 b web closed 0 3", "1 b web closed 0 4", "1 b web closed 0 99"},
			want: "1 firing 1 a [], 63 resolved 1 a []"},
		"closed when first told":   {steps: []string{"1 a web closed 0 1"}, want: "1 firing 1 a [], 61 resolved 1 a []"},
		"no objective, no page":    {steps: []string{"1 a - open 0 1", "1 a - closed 0 9"}},
		"until it breaks one":      {steps: []string{"1 a - open 0 1", "1 a web closed 0 9"}, want: "9 firing 1 a [], 69 resolved 1 a []"},
		"unless all are asked for": {config.Alerts{AllIncidents: true}, []string{"1 a - closed 0 1"}, "1 firing 1 a [], 61 resolved 1 a []"},
		"too short":                {config.Alerts{For: 5 * time.Second}, []string{"1 a web closed 0 4", "2 a web closed 100 104"}, ""},
		"long enough in all": {config.Alerts{For: 5 * time.Second}, []string{"1 a web closed 0 3", "2 a web closed 50 53"},
			"53 firing 1 a [2], 113 resolved 1 a [2]"},
		"flapping is one alert": {steps: []string{"1 a web closed 0 1", "2 a web closed 40 41", "3 a web open 80 81", "3 a web closed 80 200"},
			want: "1 firing 1 a [], 260 resolved 1 a [2 3]"},
		"another place or objective is news": {steps: []string{"1 a web closed 0 1", "2 b web closed 1 2", "3 a db closed 2 3"},
			want: "1 firing 1 a [], 2 firing 2 b [], 3 firing 3 a [], 61 resolved 1 a [], 62 resolved 2 b [], 63 resolved 3 a []"},
		"opening again after it cleared": {config.Alerts{ClearAfter: new(time.Duration)}, []string{"1 a web closed 0 1", "1 a web open 0 9", "1 a web closed 0 20"},
			"1 firing 1 a [], 2 resolved 1 a [], 9 firing 1 a [], 21 resolved 1 a []"},
		"stopping is no recovery": {steps: []string{"1 a web open 0 1", "1 a web cut 0 999"}, want: "1 firing 1 a [], 999 interrupted 1 a []"},
	} {
		var got []string
		now := 0
		tracker := NewTracker(began, func(n Notice) {
			got = append(got, fmt.Sprintf("%d %s %s %s %v", now, n.Status, n.ID, n.Labels["node"], n.Recurrences))
		})
		tracker.Reconfigure(c.settings)
		for now < 999 {
			now++
			tracker.Advance(at(now))
			for _, text := range c.steps {
				if in, cutShort := step(text); in.End == at(now) {
					tracker.Incident(in, cutShort)
				}
			}
		}
		if tracker.Close(); strings.Join(got, ", ") != c.want || len(tracker.byID) > 1 {
			t.Errorf("%s: %s, with %d ids remembered", name, strings.Join(got, ", "), len(tracker.byID))
		}
	}
}

func TestABlackHoleThatSilencesItsFlowsStillPages(t *testing.T) {
	for _, c := range []struct {
		cause          model.Cause
		closes, paging int
	}{{model.Blackhole, 300, 30}, {model.Blackhole, 9, 0}, {model.Contention, 300, 0}} {
		now, paged := 3, 0
		tracker := NewTracker(at(now), func(n Notice) {
			if n.Status == Firing {
				paged = now
			}
		})
		tracker.Reconfigure(config.Alerts{For: 30 * time.Second})
		in, _ := step("1 a web open 0 2")
		in.Cause = c.cause
		for tracker.Incident(in, false); now < 999; now++ {
			if tracker.Advance(at(now)); now == c.closes {
				in.Open = false
				tracker.Incident(in, false)
			}
		}
		if paged != c.paging {
			t.Errorf("%s, closed at %ds: paged at %ds, want %d", c.cause, c.closes, paged, c.paging)
		}
	}
}

func TestTrackerIsBounded(t *testing.T) {
	tracker := NewTracker(began, func(Notice) {})
	for n := range 1000 {
		tracker.Incident(step(fmt.Sprintf("%d a web closed 0 1", n)))
	}
	if len(tracker.byID) > maxRecurrences {
		t.Errorf("one alert holds %d incidents", len(tracker.byID))
	}
	for n := range MaxAlerts + 9 {
		in, _ := step(fmt.Sprintf("x%d a web open 0 1", n))
		in.Cause = model.Cause(in.ID)
		tracker.Incident(in, false)
	}
	if alerts, shed := tracker.Load(); alerts != MaxAlerts || shed != 10 {
		t.Errorf("%d alerts, %d shed", alerts, shed)
	}
}

func TestAnAlertHeldUpByAnOutageStillGetsTimeToPage(t *testing.T) {
	firing, resolved := []Notice{{ID: "1", Status: Firing, Start: at(0)}}, []Notice{{ID: "1", Status: Resolved, Start: at(0), ended: at(60)}}
	prompt, late := shownTimes{}, shownTimes{}
	prompt.note(firing, at(1).UTC())
	late.note(firing, at(200).UTC())
	if a := prompt.alerts(resolved, at(60).UTC()); len(a) != 1 || !a[0].EndsAt.Equal(at(60).UTC()) {
		t.Errorf("with no outage: %+v", a)
	}
	if a := late.alerts(firing, at(200).UTC()); !a[0].EndsAt.Equal(at(200).UTC().Add(lease)) {
		t.Errorf("the lease does not count from the sending: %+v", a)
	}
	if len(late.alerts(resolved, at(200).UTC())) != 0 || len(late.alerts(resolved, at(260).UTC())) != 1 {
		t.Error("it must resolve, but not at once")
	}
}
