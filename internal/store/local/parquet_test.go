package local

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

// awkwardRows fills two row groups and many pages with lists that are empty,
// short and longer than a page, and numbers of every width. Packets numbers the rows.
func awkwardRows() *model.Batch {
	rng := rand.New(rand.NewPCG(3, 4))
	wide := func() time.Duration { return time.Duration(int64(rng.Uint64()) >> rng.IntN(64)) }
	b := batch(start, time.Second, 0, groupRows+9)
	for i := range b.Flows {
		r := &b.Flows[i]
		r.Packets, r.Delay.Sum, r.Hops = uint64(i), wide(), nil
		items := rng.IntN(5) * rng.IntN(2)
		if i%9000 == 7 {
			items = pageBytes / 4
		}
		for range items {
			r.Hops = append(r.Hops, model.HopStats{DelaySum: wide(), QueueMax: math.MaxUint32 >> rng.IntN(33)})
		}
		if i%1000 == 0 {
			r.Flow.Src = model.Addr{}
		}
	}
	return b
}

func awkwardLine(r *model.FlowRow) string {
	line := fmt.Sprintf("%d,%s,%d,%d,", r.Packets, appendAddr([]byte("<"), addrKind, r.Flow.Src), r.Delay.Sum, len(r.Tallies))
	items := []string{"["}
	for _, h := range r.Hops {
		items = append(items, fmt.Sprintf("%d/%d", h.DelaySum, h.QueueMax))
	}
	return line + strings.Join(items, ";")
}

func TestAwkwardColumnsAreReadBackByUsAndByDuckDB(t *testing.T) {
	s, b := open(t, t.TempDir(), Options{}), awkwardRows()
	check(t, s.Append(b))
	check(t, s.Flush())
	same := func(t *testing.T, got []string) {
		if len(got) != len(b.Flows) {
			t.Fatalf("got %d of %d rows", len(got), len(b.Flows))
		}
		for i := range got {
			if want := awkwardLine(&b.Flows[i]); got[i] != want {
				t.Fatalf("got %.200s, want %.200s", got[i], want)
			}
		}
	}
	got := make([]string, len(b.Flows))
	check(t, s.Flows(t.Context(), everything, func(r *model.FlowRow) error { got[r.Packets] = awkwardLine(r); return nil }))
	same(t, got)

	t.Run("DuckDB", func(t *testing.T) {
		cmd := exec.CommandContext(t.Context(), testenv.Program(t, "duckdb"), "-bail", "-list", "-separator", ",", "-noheader", "-c", `
			SELECT packets, '<' || src, delay_sum_ns, len(late_counts),
			       array_to_string(['['] || [hop_delay_sum_ns[i] || '/' || hop_queue_max[i] FOR i IN range(1, len(hop_queue_max) + 1)], ';')
			FROM 'flows/*.parquet' ORDER BY packets`)
		cmd.Dir = s.dir
		out, err := cmd.CombinedOutput()
		if err != nil {
			t.Fatalf("%v: %.500s", err, out)
		}
		same(t, strings.Fields(string(out)))
	})
}

func TestAScanKeepsItsRowsWhileTheirFrameIsWrittenAndMoreCome(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, start.Add(-time.Hour), 1, 10) // leaves a frame to use again
	check(t, s.Append(batch(start, time.Second, 0, 10)))
	q := everything
	q.Span.Start = start
	var starts []model.Time
	check(t, s.Flows(t.Context(), q, func(r *model.FlowRow) error {
		if starts = append(starts, r.Start); len(starts) == 1 {
			fill(t, s, start.Add(time.Minute), 3, 10)
		}
		return nil
	}))
	if !slices.Equal(starts, slices.Repeat([]model.Time{start}, 10)) {
		t.Errorf("got rows from %v", starts)
	}
}
