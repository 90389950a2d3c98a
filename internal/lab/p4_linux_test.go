package lab_test

import (
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/bmv2"
)

func TestTheBurstIsDiagnosedOnP4Switches(t *testing.T) {
	if err := bmv2.Installed(); err != nil {
		t.Skip(err)
	}
	// h1's traffic to h10 enters at s1 and leaves at s5, and the queue is at s3.
	for _, flags := range []string{
		"--telemetry pathwise", "--telemetry int-md",
		"--telemetry pathwise --linux-nodes s1,s4", "--telemetry pathwise --linux-nodes s2,s3,s5",
		"--telemetry int-md --linux-nodes s1,s4", "--telemetry int-md --linux-nodes s2,s3,s5",
	} {
		t.Run(flags, func(t *testing.T) {
			dir := t.TempDir()
			out, errs := hopsight(t, 0, append([]string{"lab", "run", "intsight-latency", "--dataplane", "p4", "--slowdown", "100", "--json", "--out", dir}, strings.Fields(flags)...)...)
			// A busy machine can stall a switch, and that is then a true incident of its own.
			if got := decode[diagnosis](t, out); got.Input.Rejected > 0 || !slices.ContainsFunc(got.Incidents, isTheBurst) {
				t.Errorf("no incident is the scenario's:\n%s%s", errs, out)
			}
			checkLossIsExplained(t, dir)
		})
	}
}
