package lab_test

import (
	"bytes"
	"encoding/json"
	"path/filepath"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// isTheBurst reports whether an incident is that of intsight-latency, with its cause, place, culprit and victim.
func isTheBurst(in model.Incident) bool {
	return in.Cause == "contention" && in.At.Node == "s3" && in.At.Next == "s4" &&
		len(in.Culprits) > 0 && in.Culprits[0].SrcName == "h6" && in.Culprits[0].DstName == "h9" &&
		slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return b.SLO == "h1-h10" })
}

// checkLossIsExplained fails if a run's capture shows loss beyond the drops that nodes
// reported. The scenario has no objective for loss, so a false one makes no incident.
func checkLossIsExplained(t *testing.T, dir string) {
	t.Helper()
	var out, errs bytes.Buffer
	cli.Run(t.Context(), []string{"drops", "--read", filepath.Join(dir, lab.ReportsFile), "--config", filepath.Join(dir, lab.ConfigFile), "--json"}, nil, &out, &errs)
	var got struct {
		Drops []struct {
			How   query.How
			Count uint64
		}
		Total struct{ Packets, Lost uint64 }
	}
	if err := json.Unmarshal(out.Bytes(), &got); err != nil || got.Total.Packets == 0 {
		t.Fatalf("%v: %s%s", err, &errs, &out)
	}
	var reported, others uint64
	for _, d := range got.Drops {
		if d.How == query.Reported {
			reported += d.Count
		} else {
			others += d.Count
		}
	}
	if others > 0 || got.Total.Lost > reported {
		t.Errorf("flows lost %d packets, nodes reported %d drops, and %d more are inferred or suspected:\n%s", got.Total.Lost, reported, others, &out)
	}
}

// The captures are from hopsight lab run intsight-latency --dataplane p4 --telemetry KIND --out testdata/p4-KIND.
func TestCapturesFromP4SwitchesAreDiagnosed(t *testing.T) {
	for _, kind := range []lab.Telemetry{lab.Pathwise, lab.INTMD} {
		t.Run(string(kind), func(t *testing.T) {
			dir := filepath.Join("testdata", "p4-"+string(kind))
			var out, errs bytes.Buffer
			code := cli.Run(t.Context(), []string{"analyze", filepath.Join(dir, lab.ReportsFile), "--config", filepath.Join(dir, lab.ConfigFile), "--json"}, nil, &out, &errs)
			var got struct {
				Input     struct{ Records, Rejected uint64 }
				Incidents []model.Incident
			}
			if err := json.Unmarshal(out.Bytes(), &got); err != nil || code != 1 {
				t.Fatalf("exit %d, %v: %s", code, err, &errs)
			}
			if got.Input.Records == 0 || got.Input.Rejected > 0 || len(got.Incidents) != 1 || !isTheBurst(got.Incidents[0]) || len(got.Incidents[0].Culprits) != 1 {
				t.Errorf("the diagnosis is\n%s", &out)
			}
			checkLossIsExplained(t, dir)
		})
	}
}
