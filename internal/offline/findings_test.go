package offline

import (
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/pipeline"
)

func TestOnlyLastingGapsAreProblems(t *testing.T) {
	for _, c := range []struct {
		stats    pathwise.Stats
		harmless []bool
	}{
		{pathwise.Stats{Rows: 1000}, nil},
		{pathwise.Stats{Rows: 1000, Unresolved: 3, WrittenOff: 1, Undetailed: 90}, []bool{true, true, true}},
		{pathwise.Stats{Rows: 1000, Unresolved: 300}, []bool{false}},
		{pathwise.Stats{Rows: 1000, Overflow: 1, WrittenOff: 50}, []bool{false, false}},
	} {
		var got []bool
		for _, f := range Findings(pipeline.Limits{Pathwise: c.stats}) {
			got = append(got, f.Harmless)
		}
		if !slices.Equal(got, c.harmless) {
			t.Errorf("%+v: harmless %v, want %v", c.stats, got, c.harmless)
		}
	}
}
