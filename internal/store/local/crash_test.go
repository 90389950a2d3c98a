package local

import (
	"bufio"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const crashFlows = 40

// secondsIn returns how many seconds a folder holds, once it has checked that
// each has every flow exactly once.
func secondsIn(t *testing.T, s *Store) int {
	t.Helper()
	type key struct {
		start model.Time
		flow  model.Flow
	}
	seen, end := map[key]bool{}, start
	q := everything
	q.Warn = func(text string) { t.Error(text) }
	check(t, s.Flows(t.Context(), q, func(r *model.FlowRow) error {
		if seen[key{r.Start, r.Flow}] {
			return fmt.Errorf("%v is counted twice at %v", r.Flow, r.Start.UTC())
		}
		seen[key{r.Start, r.Flow}], end = true, max(end, r.End)
		return nil
	}))
	seconds := int(end.Sub(start) / time.Second)
	if len(seen) != seconds*crashFlows {
		t.Fatalf("%d seconds have %d rows", seconds, len(seen))
	}
	return seconds
}

// writeUntilKilled flushes and merges without pause, and prints how many
// seconds are durable.
func writeUntilKilled(t *testing.T, dir string) {
	s := open(t, dir, Options{FlushEvery: time.Millisecond, Retention: Retention{KeepFine: 24 * time.Hour}})
	deadline := time.Now().Add(time.Minute)
	for n := secondsIn(t, s); time.Now().Before(deadline); n++ {
		fill(t, s, start.Add(time.Duration(n)*time.Second), 1, crashFlows)
		fmt.Println(n + 1)
	}
}

func TestKilledAtRandomMoments(t *testing.T) {
	const variable, leastKills, mostKills = "HOPSIGHT_TEST_CRASH_DIR", 20, 300
	if dir := os.Getenv(variable); dir != "" {
		writeUntilKilled(t, dir)
		return
	}
	dir, rng := t.TempDir(), rand.New(rand.NewPCG(3, 4))
	durable, duringMerges, kills := 0, 0, 0
	for ; kills < leastKills || duringMerges < 2 && kills < mostKills; kills++ {
		child := exec.CommandContext(t.Context(), os.Args[0], "-test.run=^TestKilledAtRandomMoments$")
		child.Env = append(os.Environ(), variable+"="+dir)
		out, err := child.StdoutPipe()
		check(t, err)
		check(t, child.Start())
		lines := bufio.NewScanner(out)
		read := func() bool {
			if !lines.Scan() {
				return false
			}
			if durable, err = strconv.Atoi(lines.Text()); err != nil {
				t.Errorf("the writer said: %s", lines.Text())
			}
			return true
		}
		// With no line read, the kill falls while the folder is being opened.
		for range rng.IntN(fanIn + 2) {
			read()
		}
		time.Sleep(time.Duration(rng.IntN(15_000)) * time.Microsecond)
		check(t, child.Process.Kill())
		for read() {
			continue
		}
		_ = child.Wait()

		left := files(t, dir, "flows/*")
		s := open(t, dir, Options{})
		if got := secondsIn(t, s); got < durable {
			t.Fatalf("%d seconds were durable, and %d are left", durable, got)
		}
		if names := files(t, dir, "flows/*"); len(names) != len(s.segments) {
			t.Fatalf("%d segments, but the files are %v", len(s.segments), names)
		}
		if wasMerging(left, s.segments) {
			duringMerges++
		}
		check(t, s.Close())
	}
	if t.Logf("%d kills, at least %d of them during a merge", kills, duringMerges); duringMerges == 0 {
		t.Error("no kill fell in a merge")
	}
}

// wasMerging reports whether a crash left more than one flush could have.
func wasMerging(left []string, segments []*segment) bool {
	for _, name := range left {
		if strings.HasSuffix(filepath.Base(name), retiredSuffix) {
			return true
		}
	}
	return len(left) > len(segments)+1
}
