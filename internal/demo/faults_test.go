package demo

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

func load(t *testing.T, name string) *scenario.Scenario {
	t.Helper()
	sc, err := Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return sc
}

// diagnose runs the shop without the wall clock. It starts at phase past a whole second.
func diagnose(t *testing.T, sc *scenario.Scenario, phase time.Duration, run func(*sim.Sim)) []model.Incident {
	t.Helper()
	engine := pipeline.NewEngine(pipeline.Options{Config: sc.Config()})
	s, err := sim.New(sc, sim.Options{Seed: 1, Start: sim.DefaultStart.Add(phase), OnFrame: engine.Frame})
	if err != nil {
		t.Fatal(err)
	}
	run(s)
	s.Finish()
	return engine.Close().Incidents
}

// The demo starts at any time, so its burst must break an objective wherever the windows fall.
func TestTheBurstIsBlamedWheneverTheDemoStarts(t *testing.T) {
	for phase := time.Duration(0); phase < time.Second; phase += 270 * time.Millisecond {
		found := diagnose(t, load(t, ""), phase, func(s *sim.Sim) { s.RunUntil(7 * time.Second) })
		if len(found) != 1 || len(found[0].Breaches) == 0 || len(found[0].Culprits) != 1 || found[0].Culprits[0].SrcName != "backup" {
			t.Errorf("starting at +%v: %+v", phase, found)
		}
	}
}

func TestEveryButtonGivesItsOwnDiagnosis(t *testing.T) {
	want := map[string]model.Cause{
		"burst": model.Contention, "incast": model.Contention, "slow-hop": model.SlowHop, "acl-drop": model.ReportedDrop,
		"blackhole": model.Blackhole, "lossy-link": model.LossyLink, "loop": model.Loop, "path-change": model.PathChange,
	}
	sc := load(t, "")
	faults := faultsOf(sc)
	if len(faults) != len(want) {
		t.Errorf("%d faults, want %d", len(faults), len(want))
	}
	for _, f := range sc.Flows {
		f.Bursts = nil
	}
	for _, f := range faults {
		found := diagnose(t, sc, 0, func(s *sim.Sim) {
			s.RunUntil(3 * time.Second)
			if err := f.inject(s); err != nil {
				t.Fatal(err)
			}
			s.RunUntil(s.Now() + f.lasts + rest)
		})
		if len(found) != 1 || found[0].Cause != want[f.Name] {
			t.Errorf("%s: %+v", f.Name, found)
		}
	}
}

func TestEveryBuiltInScenarioTakesItsFaults(t *testing.T) {
	for _, name := range scenario.Builtins() {
		sc := load(t, name)
		s, err := sim.New(sc, sim.Options{})
		if err != nil {
			t.Fatal(err)
		}
		faults := faultsOf(sc)
		if len(faults) == 0 {
			t.Errorf("%s has no faults", name)
		}
		for _, f := range faults {
			if err := f.inject(s); err != nil {
				t.Errorf("%s, %s: %v", name, f.Name, err)
			}
		}
		s.RunUntil(200 * time.Millisecond)
	}
}
