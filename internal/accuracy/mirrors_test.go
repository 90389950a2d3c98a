package accuracy

import (
	"testing"

	"github.com/hopsight/hopsight/internal/sim"
)

// TestMirrorsWithCopiesLost is a slice of the run in docs/everflow.md.
func TestMirrorsWithCopiesLost(t *testing.T) {
	var seeds []uint64
	for seed := uint64(TuningSeeds); len(seeds) < 24; seed++ {
		if plan := PlanOf(seed); plan == Loop || plan == Blackhole || plan == Healthy {
			seeds = append(seeds, seed)
		}
	}
	outcomes, err := Conditions{ReportsLost: 0.03}.Suite(seeds, sim.Mirrors, 2)
	if err != nil {
		t.Fatal(err)
	}
	var total Score
	for _, o := range outcomes {
		total.Add(&o.Score)
		for _, line := range o.Failures {
			t.Logf("seed %d: %s", o.Seed, line)
		}
	}
	if total.Traps < 10 || total.Pinned+total.AtNode < total.Traps || total.Healthy < 10 || total.Alarmed > 0 || total.WrongAndSure > 0 {
		t.Errorf("%s\n%s", total.Trapped(), Table("Telemetry", []Row{{string(sim.Mirrors), total}}))
	}
}
