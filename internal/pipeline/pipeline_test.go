package pipeline

import (
	"encoding/json"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

func analyzeShared(t *testing.T, path string) *Result {
	t.Helper()
	r, err := Analyze(t.Context(), []string{testenv.Shared(t, path)}, Options{})
	if err != nil {
		t.Fatal(err)
	}
	return r
}

func TestIntSightsPublishedRun(t *testing.T) {
	r := analyzeShared(t, "data/intsight/e2edelay")
	if len(r.Incidents) != 1 {
		t.Fatalf("incidents are %+v", r.Incidents)
	}
	in := r.Incidents[0]
	pair := func(l model.FlowLabel) string { return l.SrcName + "-" + l.DstName }
	if in.Cause != model.Contention || in.At.Node != "s3" || in.At.Next != "s4" || in.Confidence != model.High {
		t.Errorf("%s at %s, %s confidence", in.Cause, in.At, in.Confidence)
	}
	if a := in.Affected; len(a) != 1 || a[0].Src != "10.0.1.1" || a[0].Dst != "10.0.5.10" || a[0].Late != 58 || a[0].Packets != 167 {
		t.Errorf("affected: %+v", a)
	}
	if c := in.Culprits; len(c) != 1 || c[0].Src != "10.0.3.6" || c[0].Dst != "10.0.5.9" {
		t.Errorf("culprits: %+v", c)
	}
	var bystanders []string
	for _, b := range in.Bystanders {
		bystanders = append(bystanders, pair(b))
	}
	if slices.Sort(bystanders); !slices.Equal(bystanders, []string{"h4-h7", "h6-h7"}) {
		t.Errorf("bystanders: %v", bystanders)
	}
}

func TestRealReportsAreSummarisedWithNoConfig(t *testing.T) {
	r := analyzeShared(t, "data/captures/report20-int21md-3hop-a.pcapng")
	if r.Input.Records != 19 || r.Summary.PathCount != 2 || r.Summary.PortCount != 5 || r.State() != model.Met {
		t.Errorf("input %+v, summary %+v", r.Input, r.Summary)
	}
}

func TestASinksUptimeIsNoHopsDelay(t *testing.T) {
	for _, port := range analyzeShared(t, "data/captures/report10-int10-4hop-a.pcap").Summary.Ports {
		if port.Max == 0 || port.Max > 500*time.Millisecond {
			t.Errorf("%s has a delay of %v", port.PlaceLabel, port.Max)
		}
	}
}

func TestNoPacketIsLostWhenTheClockJumps(t *testing.T) {
	var warnings []string
	e, stream := NewEngine(Options{Config: everything(), Warn: func(text string) { warnings = append(warnings, text) }}), newTraffic(10, 1000)
	for _, jump := range []time.Duration{0, 24 * 365 * time.Hour, -24 * 366 * time.Hour, -5 * time.Second} {
		f := stream()
		f.Time = f.Time.Add(jump)
		e.Frame(f)
		for range 1999 {
			e.Frame(stream())
		}
	}
	r := e.Close()
	if r.Input.Records != 8000 || r.SLOs[0].Packets != 8000 || len(r.Incidents) != 0 {
		t.Errorf("input %+v, objectives %+v, incidents %+v", r.Input, r.SLOs, r.Incidents)
	}
	if len(warnings) != 1 || !strings.Contains(warnings[0], "time steps back") {
		t.Errorf("warnings are %q", warnings)
	}
}

func TestAnEmptyResultHasListsAndNoNulls(t *testing.T) {
	text, err := json.Marshal(NewEngine(Options{}).Close())
	if err != nil || strings.Contains(string(text), "null") {
		t.Errorf("%s, %v", text, err)
	}
}

// The capture's second switch is its bottleneck, and its neighbours mark their queues too.
func TestAHopWithNoNameIsNotConfusedWithItsNeighbours(t *testing.T) {
	r := analyzeShared(t, "data/captures/bmv2-intsight.pcap")
	if len(r.Incidents) != 1 || r.Incidents[0].At.Node != "hop2(1>3)" || r.Incidents[0].Affected[0].Lost != 57 {
		t.Errorf("incidents are %+v", r.Incidents)
	}
}
