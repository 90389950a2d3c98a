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
)

// isTheBurst reports whether an incident is that of intsight-latency, with its cause, place, culprit and victim.
func isTheBurst(in model.Incident) bool {
	return in.Cause == "contention" && in.At.Node == "s3" && in.At.Next == "s4" &&
		len(in.Culprits) > 0 && in.Culprits[0].SrcName == "h6" && in.Culprits[0].DstName == "h9" &&
		slices.ContainsFunc(in.Breaches, func(b model.Breach) bool { return b.SLO == "h1-h10" })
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
		})
	}
}
