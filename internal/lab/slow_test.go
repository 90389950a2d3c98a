package lab_test

import (
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/scenario"
)

func shortened(t *testing.T, name string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return lab.Shorten(s)
}

func TestSlowingKeepsABurstsProportions(t *testing.T) {
	s := shortened(t, "intsight-latency")
	o, before := lab.Options{Scenario: s, Dataplane: lab.P4}, s.Duration
	if got := o.Slow(0); got != (lab.Slowness{Rates: 100, Delays: 10}) {
		t.Fatalf("it was slowed by %+v", got)
	}
	burst, port := s.Flows[4].Bursts[0], s.Ports[0]
	if burst.Rate != 106.632e6/100 || s.Flows[0].Rate != 15e6/100 || port.Speed != 1e6 || port.Queue != 112 {
		t.Errorf("the burst is %+v, at a port with %+v", burst, port.Link)
	}
	if burst.End-burst.Start != time.Second || s.Duration != before+1800*time.Millisecond || s.Objectives[0].Latency[0].Limit != 200*time.Millisecond {
		t.Errorf("the burst is %+v of %s, under %+v", burst, s.Duration, s.Objectives[0])
	}
	var warning string
	hasty := lab.Options{Scenario: shortened(t, "intsight-latency"), Dataplane: lab.P4, Warn: func(text string) { warning = text }}
	if hasty.Slow(2); !strings.Contains(warning, "divided by 100") {
		t.Errorf("the warning is %q", warning)
	}
	linux := lab.Options{Scenario: shortened(t, "intsight-latency")}
	if got := linux.Slow(0); got.Rates != 1 || linux.Scenario.Duration != before {
		t.Errorf("Linux routers were slowed by %+v", got)
	}
}

func TestWhatP4SwitchesCannotDoIsRefused(t *testing.T) {
	s := shortened(t, "slow-hop")
	slow := s.Faults[0].Port.Node.Name
	for want, o := range map[string]lab.Options{
		"--linux-nodes " + slow: {Dataplane: lab.P4},
		`no node "s99"`:         {Dataplane: lab.P4, LinuxNodes: []string{"s99"}},
		"not send mirrors":      {Dataplane: lab.P4, Telemetry: lab.Mirrors},
		"is for --dataplane p4": {LinuxNodes: []string{slow}},
	} {
		o.Scenario = s
		if err := o.CheckDataplane(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	if err := (&lab.Options{Scenario: s, Dataplane: lab.P4, LinuxNodes: []string{slow}}).CheckDataplane(); err != nil {
		t.Error(err)
	}
}
