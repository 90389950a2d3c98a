package accuracy

import (
	"reflect"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

func TestJudge(t *testing.T) {
	at := func(node uint64, port uint32) model.PlaceLabel {
		return model.Place{Node: model.NodeID(node), Port: port}.Label(model.Unnamed{})
	}
	span := model.Span{Start: model.Time(3 * time.Second), End: model.Time(4 * time.Second)}
	culprit := model.FlowLabel{Src: "10.0.0.1", Dst: "10.0.0.2", DstPort: 80}
	for name, c := range map[string]struct {
		change func(*sim.TrueFault, *model.Incident)
		want   Score
	}{
		"right":       {func(*sim.TrueFault, *model.Incident) {}, Score{Placed: 1, Blamed: 1}},
		"other port":  {func(_ *sim.TrueFault, in *model.Incident) { in.At.PlaceLabel = at(1, 3) }, Score{Wrong: 1, WrongAndSure: 1}},
		"only a node": {func(_ *sim.TrueFault, in *model.Incident) { in.At.PlaceLabel = at(1, model.NoPort) }, Score{}},
		"other time":  {func(_ *sim.TrueFault, in *model.Incident) { in.Span = model.Span{} }, Score{Wrong: 1, WrongAndSure: 1}},
		"other cause": {func(_ *sim.TrueFault, in *model.Incident) { in.Cause, in.Confidence = model.SlowHop, model.Low }, Score{Wrong: 1}},
		"cannot tell": {func(_ *sim.TrueFault, in *model.Incident) { in.Cause = model.UnknownCause }, Score{}},
		"innocent":    {func(_ *sim.TrueFault, in *model.Incident) { in.Culprits[0].DstPort = 81 }, Score{Placed: 1, Wrong: 1, WrongAndSure: 1}},
		"no culprit":  {func(_ *sim.TrueFault, in *model.Incident) { in.Culprits = nil }, Score{Placed: 1}},
		"unmonitored": {func(f *sim.TrueFault, in *model.Incident) { f.Culprits[0].Unmonitored, in.Culprits = true, nil }, Score{Placed: 1, Blamed: 1}},
	} {
		fault := sim.TrueFault{Cause: model.Contention, At: at(1, 2), Span: span, Lost: 1, Culprits: []sim.TrueCulprit{{FlowLabel: culprit}}}
		in := model.Incident{
			Cause: model.Contention, At: model.Location{PlaceLabel: at(1, 2)}, Span: span, Confidence: model.High,
			Culprits: []model.Culprit{{FlowLabel: culprit}},
		}
		c.change(&fault, &in)
		truth := &sim.Truth{Faults: []sim.TrueFault{fault}}
		got := Judge(truth, true, []model.Incident{in}, nil)
		if (len(got.Failures) == 0) != (got.Blamed == 1) {
			t.Errorf("%s: failures %q", name, got.Failures)
		}
		got.Failures, c.want.Runs, c.want.Faults, c.want.Contentions = nil, 1, 1, 1
		if !reflect.DeepEqual(got, c.want) {
			t.Errorf("%s: got %+v, want %+v", name, got, c.want)
		}
		if twice := Judge(truth, true, []model.Incident{in, in}, nil); twice.Duplicates != got.Placed {
			t.Errorf("%s, twice: %+v", name, twice)
		}
	}
}

func TestJudgeObjectives(t *testing.T) {
	met, broken := &sim.Truth{SLOs: []sim.TrueSLO{{State: model.Met}}}, &sim.Truth{SLOs: []sim.TrueSLO{{State: model.Broken}}}
	if s := Judge(met, false, []model.Incident{{Cause: model.UnknownCause}}, nil); s.Healthy != 1 || s.Alarmed != 1 {
		t.Errorf("an incident on a healthy run: %+v", s)
	}
	if s := Judge(met, false, nil, []model.Standing{{State: model.Broken}}); s.Alarmed != 1 {
		t.Errorf("a breach on a healthy run: %+v", s)
	}
	if s := Judge(broken, false, nil, []model.Standing{{State: model.Met}}); s.Healthy != 0 || s.CalledMet != 1 {
		t.Errorf("green over a breach: %+v", s)
	}
}

func TestCasesDoWhatTheyPlan(t *testing.T) {
	causes := map[Plan]model.Cause{
		SlowHop: model.SlowHop, ACLDrop: model.ReportedDrop, Blackhole: model.Blackhole,
		LossyLink: model.LossyLink, Loop: model.Loop, PathChange: model.PathChange,
	}
	for seed := uint64(TuningSeeds); seed < TuningSeeds+20; seed++ {
		c := Generate(seed)
		sc, err := scenario.Parse("case", []byte(c.YAML))
		if err != nil || Generate(seed).YAML != c.YAML {
			t.Fatalf("seed %d is invalid, or differs from itself: %v", seed, err)
		}
		s, err := sim.New(sc, sim.Options{Seed: seed, Truth: true})
		if err != nil {
			t.Fatal(err)
		}
		s.Run()
		did := map[model.Cause]bool{}
		for _, f := range s.Truth().Faults {
			if f.Harmful() {
				did[f.Cause] = true
			}
		}
		want, listed := causes[c.Plan]
		if !listed {
			want = model.Contention
		}
		if c.Plan == Healthy && len(did) > 0 || c.Plan != Healthy && !did[want] {
			t.Errorf("seed %d planned %s, and did %v", seed, c.Plan, did)
		}
	}
}
