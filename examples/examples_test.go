package examples

import (
	"bytes"
	"encoding/json"
	"testing"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/model"
)

func TestBurstIsDiagnosed(t *testing.T) {
	var out, errs bytes.Buffer
	code := cli.Run(t.Context(), []string{"analyze", "burst/reports.pcap", "--config", "burst/hopsight.yaml", "--json"}, nil, &out, &errs)
	var got struct {
		Input     struct{ Records, Rejected uint64 }
		Incidents []model.Incident
	}
	if err := json.Unmarshal(out.Bytes(), &got); err != nil || code != 1 || errs.Len() > 0 || got.Input.Rejected > 0 || len(got.Incidents) != 1 {
		t.Fatalf("exit %d, %v:\n%s%s", code, err, &errs, &out)
	}
	in := got.Incidents[0]
	if in.Cause != "contention" || in.At.Node != "s3" || in.At.Next != "s4" || len(in.Breaches) != 1 || in.Breaches[0].SLO != "h1-h10" {
		t.Errorf("the verdict is %q", in.Verdict)
	}
	if len(in.Culprits) != 1 || in.Culprits[0].SrcName != "h6" || in.Culprits[0].DstName != "h9" {
		t.Errorf("the culprits are %+v", in.Culprits)
	}
}
