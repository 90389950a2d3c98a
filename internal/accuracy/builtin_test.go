package accuracy

import (
	"math"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

func diagnose(t *testing.T, name string, kind sim.Telemetry, opts pipeline.Options) (*sim.Truth, *pipeline.Result) {
	t.Helper()
	sc, err := scenario.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	truth, result, err := Diagnose(sc, 1, kind, opts)
	if err != nil {
		t.Fatal(err)
	}
	score := Judge(truth, name != "healthy", result.Incidents, result.SLOs)
	if len(score.Failures) > 0 || (score.Faults == 0) != (name == "healthy") {
		t.Errorf("%d faults, and failures: %q", score.Faults, score.Failures)
	}
	return truth, result
}

func TestBuiltinsAreDiagnosed(t *testing.T) {
	for kind, names := range map[sim.Telemetry][]string{
		sim.Pathwise: {"acl-drop", "blackhole", "healthy", "incast", "loop", "lossy-link", "path-change", "slow-hop", "uneven-ecmp"},
		// Only the last node reports stacks, so silent loss leaves no trace in them.
		sim.INTMD: {"acl-drop", "healthy", "incast", "loop", "path-change", "slow-hop", "uneven-ecmp"},
		sim.INTXD: {"acl-drop", "blackhole", "healthy", "incast", "loop", "lossy-link", "path-change", "slow-hop"},
		sim.INTMX: {"blackhole", "incast"},
		// Mirrors give no delays and no reasons.
		sim.Mirrors:  {"blackhole", "healthy", "loop", "lossy-link"},
		sim.IntSight: {"healthy", "intsight-latency"},
	} {
		for _, name := range names {
			t.Run(string(kind)+"/"+name, func(t *testing.T) { diagnose(t, name, kind, pipeline.Options{}) })
		}
	}
}

// TestQuickSlice guards against a fall in the scores. It is too small to measure them.
func TestQuickSlice(t *testing.T) {
	for kind, n := range map[sim.Telemetry]uint64{sim.Pathwise: 40, sim.INTXD: 20} {
		var seeds []uint64
		for i := range n {
			seeds = append(seeds, TuningSeeds+i)
		}
		outcomes, err := Suite(seeds, kind, 2)
		if err != nil {
			t.Fatal(err)
		}
		var total Score
		for _, o := range outcomes {
			total.Add(&o.Score)
			for _, line := range o.Failures {
				t.Logf("%s seed %d: %s", kind, o.Seed, line)
			}
		}
		// At the published rates, so few cases have one failure of a kind at most.
		if total.Healthy == 0 || total.Contentions == 0 || total.Alarmed > 0 ||
			total.Faults-total.Placed > 1 || total.Contentions-total.Blamed > 1 || total.WrongAndSure > 1 {
			t.Errorf("\n%s", Table("Telemetry", []Row{{string(kind), total}}))
		}
	}
}

func TestPaperExperimentsWithPathwiseReports(t *testing.T) {
	for name, want := range map[string]struct {
		next     string
		culprits []string
	}{
		"intsight-latency":   {"s4", []string{"h6 h9"}},
		"intsight-bandwidth": {"s5", []string{"h2 h9", "h5 h9", "h6 h13"}},
	} {
		t.Run(name, func(t *testing.T) {
			rows := map[string]*model.FlowRow{}
			truth, result := diagnose(t, name, sim.Pathwise, pipeline.Options{OnBatch: func(b *model.Batch) {
				for i := range b.Flows {
					row := &b.Flows[i]
					key := row.Flow.Src.String() + " " + row.Flow.Dst.String()
					if rows[key] == nil {
						rows[key] = new(model.FlowRow)
					}
					rows[key].Packets += row.Packets
					rows[key].Lost += row.Lost
					rows[key].Delay.Merge(&row.Delay)
				}
			}})
			for _, f := range truth.Flows {
				got := rows[f.Src+" "+f.Dst]
				if got == nil {
					t.Fatalf("%s has no rows", f)
				}
				if got.Packets != f.Delivered || got.Lost != f.Lost {
					t.Errorf("%s: %d delivered and %d lost, but truly %d and %d", f, got.Packets, got.Lost, f.Delivered, f.Lost)
				}
				for q, want := range map[float64]time.Duration{0.95: f.P95, 0.99: f.P99} {
					if d := got.Delay.Quantile(q); math.Abs(float64(d-want)) > 0.05*float64(want) {
						t.Errorf("%s: quantile %v is %s, but truly %s", f, q, d, want)
					}
				}
			}
			if len(result.Incidents) != 1 {
				t.Fatalf("%d incidents", len(result.Incidents))
			}
			in := result.Incidents[0]
			var culprits []string
			for _, c := range in.Culprits {
				culprits = append(culprits, c.SrcName+" "+c.DstName)
			}
			if slices.Sort(culprits); in.At.Node != "s3" || in.At.Next != want.next || !slices.Equal(culprits, want.culprits) {
				t.Errorf("%s, by %q", in.At, culprits)
			}
		})
	}
}
