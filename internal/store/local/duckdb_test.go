package local

import (
	"fmt"
	"os"
	"os/exec"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

// The SQL is taken from the manual, and run while the store is open.
func TestDuckDBAnswersTheQueriesInTheManual(t *testing.T) {
	duckdb := testenv.Program(t, "duckdb")
	manual, err := os.ReadFile(testenv.Checkout(t, "docs/history.md"))
	check(t, err)
	blocks := regexp.MustCompile("(?s)```sql\n(.*?)```").FindAllSubmatch(manual, -1)

	s := open(t, t.TempDir(), Options{})
	checkout := model.Flow{Src: model.Addr4([]byte{10, 1, 0, 1}), Dst: model.Addr4([]byte{10, 3, 0, 1}), Proto: 6, SrcPort: 40000, DstPort: 443, Kind: model.PortFlow}
	backup := model.Flow{Src: model.Addr4([]byte{10, 8, 4, 21}), Dst: model.Addr4([]byte{10, 9, 0, 5}), Proto: 6, SrcPort: 50000, DstPort: 873, Kind: model.PortFlow}
	var delays model.Histogram
	const seconds = fanIn + 2
	for i := range seconds {
		b := batch(start.Add(time.Duration(i)*time.Second), time.Second, 0, 3)
		victim, culprit, elsewhere := &b.Flows[0], &b.Flows[1], &b.Flows[2]
		victim.Flow, victim.Path, victim.Bytes, victim.Lost = checkout, testPaths[4], 1000, 1
		culprit.Flow, culprit.Path, culprit.Bytes = backup, testPaths[leaves+4], 9000
		elsewhere.Path = testPaths[14]
		victim.Delay.Add(time.Duration(i+1)*time.Millisecond, 5)
		delays.Merge(&victim.Delay)
		drop := model.Drop{At: victim.Path.Place(1), Reason: "queue full (71)"}
		b.Events = []model.Event{{Span: victim.Span, Flow: checkout, Drop: drop, Count: 1}}
		check(t, s.Append(b))
		check(t, s.Flush())
	}
	check(t, s.Tidy(t.Context()))

	p99, _ := model.BinBounds(model.BinIndex(delays.Quantile(0.99)))
	want := []string{
		"10.8.4.21,10.9.0.5,873,90000\n10.1.0.1,10.3.0.1,443,10000",
		"2026-01-05 02:14:00+00,100,10,10.0",
		fmt.Sprint(int64(p99)),
		"200,4,queue full (71),0,10",
	}
	if len(blocks) != len(want)+1 {
		t.Fatalf("the manual has %d SQL blocks, and this test knows %d", len(blocks), len(want)+1)
	}
	for i, block := range blocks[1:] {
		cmd := exec.CommandContext(t.Context(), duckdb, "-bail", "-csv", "-noheader")
		cmd.Dir, cmd.Stdin = s.dir, strings.NewReader(string(blocks[0][1])+string(block[1]))
		cmd.Env = append(os.Environ(), "TZ=UTC")
		out, err := cmd.CombinedOutput()
		if got := strings.TrimSpace(strings.ReplaceAll(string(out), "\r", "")); err != nil || got != want[i] {
			t.Errorf("%s\ngives %v:\n%s\nwant:\n%s", block[1], err, got, want[i])
		}
	}
}
