package bench_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/bench"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/query"
)

var (
	stormFlows = flag.Uint64("flows", 120_000, "how many distinct flows the memory test needs taken")
	soakRate   = flag.Int("soak-rate", 10_000, "how many reports a second the soak sends")
	soakTime   = flag.Duration("soak", 4*time.Second, "how long the soak lasts")
)

func TestMain(m *testing.M) {
	bench.BecomeChild()
	os.Exit(m.Run())
}

func check(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func file(t testing.TB, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func serve(t testing.TB, args ...string) *bench.Collector {
	return serveIn(t, nil, append(args, "--listen", "127.0.0.1:0")...)
}

func serveIn(t testing.TB, in *namespace.Namespace, args ...string) *bench.Collector {
	c, err := bench.Serve(context.Background(), in, append([]string{"--data", t.TempDir()}, args...)...)
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	return c
}

// flood sends until the test ends.
func flood(t testing.TB, from *namespace.Namespace, c *bench.Collector, stream traffic.Stream, perSecond int) *bench.Sender {
	s, err := bench.NewSender(from, c.UDP, perSecond)
	check(t, err)
	s.Stream, s.Segmented = stream, true
	var sending sync.WaitGroup
	sending.Go(func() {
		if err := errors.Join(s.Run(t.Context()), s.Conn.Close()); err != nil {
			t.Error(err)
		}
	})
	t.Cleanup(sending.Wait)
	return s
}

// pacer keeps a sender at a multiple of what the collector takes, on any machine.
type pacer struct {
	*bench.Sender
	times float64
	at    time.Time
	taken uint64
	// asking is a multiple of how long the last answer took.
	asking time.Duration
}

func (p *pacer) look(t testing.TB, c *bench.Collector) *query.Doctor {
	// On a slow machine the questions would otherwise be most of the load.
	time.Sleep(max(250*time.Millisecond, min(p.asking, 3*time.Second)))
	began := time.Now()
	d, err := c.Doctor()
	check(t, err)
	p.asking = 4 * time.Since(began)
	taken := d.Intake.Used + query.Sum(d.Intake.Rejected)
	if !p.at.IsZero() {
		rate := p.times * float64(taken-p.taken) / time.Since(p.at).Seconds()
		p.PerSecond.Store(max((p.PerSecond.Load()+int64(rate))/2, 2000))
	}
	p.at, p.taken = time.Now(), taken
	return d
}

func says(d *query.Doctor, words string) bool {
	return slices.ContainsFunc(d.Findings, func(f query.Finding) bool { return strings.Contains(f.Problem, words) })
}

// racing says that the race detector is on, whose own memory dwarfs the program's.
func racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestEverNewFlowsSendersAndPathsStayWithinTheMemoryLimit(t *testing.T) {
	const limit = 256e6
	c := serve(t, "--config", file(t, "hopsight.yaml", bench.Objective), "--max-memory", "256MB")
	p := &pacer{Sender: flood(t, nil, c, traffic.Storm(), 100_000), times: 1.3}
	var peak float64
	d := p.look(t, c)
	for end := time.Now().Add(3*time.Minute + time.Duration(*stormFlows)*200*time.Microsecond); d.Intake.Used < *stormFlows || !says(d, "memory"); d = p.look(t, c) {
		if racing() {
			m, err := bench.Metrics(http.DefaultClient, c.URL)
			check(t, err)
			peak = max(peak, m["go_memstats_sys_bytes"]-m["go_memstats_heap_released_bytes"])
		}
		if time.Now().After(end) {
			t.Fatalf("it took %+v, and says %+v", d.Intake, d.Findings)
		}
	}
	if !racing() {
		status, err := os.ReadFile(fmt.Sprintf("/proc/%d/status", c.Process.Pid))
		_, rest, _ := strings.Cut(string(status), "VmHWM:")
		_, unreadable := fmt.Sscan(rest, &peak)
		check(t, err, unreadable)
		peak *= 1024
	}
	t.Logf("%.0f MB at the peak, having taken %+v", peak/1e6, d.Intake)
	if peak == 0 || peak > limit {
		t.Errorf("that is past the limit; its tables are %+v", d.Limits)
	}
}

func folderSize(dir string) (size float64) {
	_ = filepath.WalkDir(dir, func(_ string, entry fs.DirEntry, err error) error {
		if err == nil && !entry.IsDir() {
			if info, err := entry.Info(); err == nil {
				size += float64(info.Size())
			}
		}
		return nil // files come and go
	})
	return size
}

// Flows come and go while questions are asked. The last quarter of the run is
// set against the second. Memory and disk take minutes to level off, so they
// are judged only in a long run.
func TestSoak(t *testing.T) {
	const diskCap = 10e6
	rate := *soakRate
	dir := t.TempDir()
	c := serve(t, "--config", file(t, "hopsight.yaml", bench.Objective), "--data", dir, "--max-size", "10MB")
	flood(t, nil, c, traffic.Reports(traffic.Load{Flows: 1 << 23, PerSecond: rate, PerRow: 10}), rate)
	questions := []string{"status", "flows", "links", "drops", "incidents", "doctor"}
	names := []string{"go_memstats_next_gc_bytes", "process_resident_memory_bytes", "go_goroutines", "process_open_fds", "disk"}
	var quarters [4]map[string][]float64
	var asked, refused int
	var fullest float64
	for q := range quarters {
		quarters[q] = map[string][]float64{}
		for end := time.Now().Add(*soakTime / 4); time.Now().Before(end) || len(quarters[q]) == 0; asked++ {
			// On a starved machine a question may run out of time, which is an answer too.
			began := time.Now()
			if err := c.Ask(questions[asked%len(questions)], new(any)); err != nil && time.Since(began) < time.Minute {
				t.Fatal(err)
			} else if err != nil {
				t.Log(err)
				refused++
			}
			m, err := bench.Metrics(http.DefaultClient, c.URL)
			check(t, err)
			m["disk"] = folderSize(dir)
			fullest = max(fullest, m["disk"])
			for _, name := range names {
				quarters[q][name] = append(quarters[q][name], m[name])
			}
			time.Sleep(min(*soakTime/100, 2*time.Second))
		}
	}
	long := *soakTime >= 15*time.Minute
	for _, name := range names {
		var medians [4]float64
		for q := range quarters {
			slices.Sort(quarters[q][name])
			medians[q] = quarters[q][name][len(quarters[q][name])/2]
		}
		t.Logf("%s by quarter: %.0f", name, medians)
		counted := name == "go_goroutines" || name == "process_open_fds"
		if medians[3] == 0 || counted && medians[3] > medians[1]+5 || long && strings.HasSuffix(name, "_bytes") && medians[3] > 1.15*medians[1] {
			t.Errorf("%s is not flat", name)
		}
	}
	d, err := c.Doctor()
	check(t, err)
	t.Logf("%d questions; at most %.0f bytes on disk; %+v", asked, fullest, d.Intake)
	if refused > asked/4 {
		t.Errorf("%d questions were refused", refused)
	}
	// A merge has its inputs and its output on disk for a moment.
	if fullest > 1.15*diskCap || long && fullest < 0.7*diskCap || d.Intake.Used == 0 {
		t.Error("the folder was not held at its cap")
	}
}
