package bench_test

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"io/fs"
	"net/http"
	"net/netip"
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
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/replay"
)

var (
	stormFlows = flag.Uint64("flows", 120_000, "how many distinct flows the memory test needs taken")
	soakTime   = flag.Duration("soak", 4*time.Second, "how long the soak lasts")
	overloaded = flag.String("overload", "int-xd", "the kinds of telemetry to overload, with commas between")
)

func TestMain(m *testing.M) {
	bench.BecomeChild()
	os.Exit(m.Run())
}

func check(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func file(t *testing.T, name, text string) string {
	path := filepath.Join(t.TempDir(), name)
	check(t, os.WriteFile(path, []byte(text), 0o600))
	return path
}

func serve(t *testing.T, args ...string) *bench.Collector {
	c, err := bench.Serve(context.Background(), nil, append([]string{"--listen", "127.0.0.1:0", "--data", t.TempDir()}, args...)...)
	check(t, err)
	t.Cleanup(func() { check(t, c.Stop()) })
	return c
}

// flood sends until the test ends.
func flood(t *testing.T, c *bench.Collector, stream traffic.Stream, perSecond int) *bench.Sender {
	s, err := bench.NewSender(nil, c.UDP, perSecond)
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
}

func (p *pacer) look(t *testing.T, c *bench.Collector) *query.Doctor {
	time.Sleep(250 * time.Millisecond)
	d, err := c.Doctor()
	check(t, err)
	taken := d.Intake.Used + query.Sum(d.Intake.Rejected)
	if !p.at.IsZero() {
		rate := p.times * float64(taken-p.taken) / time.Since(p.at).Seconds()
		p.PerSecond.Store(max((p.PerSecond.Load()+int64(rate))/2, 5000))
	}
	p.at, p.taken = time.Now(), taken
	return d
}

func says(d *query.Doctor, words string) bool {
	return slices.ContainsFunc(d.Findings, func(f query.Finding) bool { return strings.Contains(f.Problem, words) })
}

// A healthy network's telemetry shares the collector with a flood that is twice
// what it can take. None of the loss may be laid on the network.
func TestOverloadIsShedEvenlyAndBlamesNobody(t *testing.T) {
	for telemetry := range strings.SplitSeq(*overloaded, ",") {
		t.Run(telemetry, func(t *testing.T) {
			dir := t.TempDir()
			out, err := bench.Command(t.Context(), "sim", file(t, "healthy.yaml", healthy), "--telemetry", telemetry, "--out", dir).CombinedOutput()
			if err != nil {
				t.Fatalf("%v: %s", err, out)
			}
			c := serve(t, "--config", filepath.Join(dir, "hopsight.yaml"), "--max-memory", "256MB")
			p := &pacer{Sender: flood(t, c, traffic.Reports(traffic.Load{Flows: 1000, PerSecond: 1e6, PerRow: 1}), 200_000), times: 2}
			before := p.look(t, c)
			for limit := time.Now().Add(time.Minute); before.Intake.Shed["overload"] == 0; before = p.look(t, c) {
				if time.Now().After(limit) {
					t.Fatalf("nothing is shed at %d a second: %+v", p.PerSecond.Load(), before.Intake)
				}
			}

			frames, err := source.Open([]string{filepath.Join(dir, "reports.pcap")}, nil, nil)
			check(t, err)
			defer frames.Close()
			replayed := make(chan error, 1)
			go func() {
				_, err := replay.Run(t.Context(), frames, replay.Options{To: netip.MustParseAddrPort(c.UDP), Speed: 1, Warn: func(string) {}})
				replayed <- err
			}()
			after := before
			for len(replayed) == 0 {
				after = p.look(t, c)
			}
			check(t, <-replayed)
			lost := func(d *query.Doctor) float64 { return float64(query.Sum(d.Intake.Shed) + d.Intake.KernelDrops) }
			share := (lost(after) - lost(before)) / (lost(after) - lost(before) + float64(after.Intake.Used-before.Intake.Used))

			// Verdicts are in once the collector's clock is past the longest wait for a lost packet.
			p.PerSecond.Store(1000)
			ended := time.Now()
			var status query.Status
			for settled := false; !settled; time.Sleep(250 * time.Millisecond) {
				after, err = c.Doctor()
				check(t, err, c.Ask("status", &status))
				settled = time.Since(ended) > 4*time.Second && !says(after, "behind")
			}
			if len(status.Incidents) > 0 {
				t.Errorf("it blames the network: %+v", status.Incidents)
			}
			if share < 0.2 || !says(after, "overload") {
				t.Errorf("%.0f%% was lost, and doctor says %+v", 100*share, after.Findings)
			}
			var shares []string
			for _, s := range after.Senders {
				if all := float64(s.Received + s.Lost); !strings.HasPrefix(s.NodeID, "90") && all > 300 {
					own := float64(s.Lost) / all
					if shares = append(shares, fmt.Sprintf("%.0f%%", 100*own)); own < share-0.25 || own > share+0.25 {
						t.Errorf("%s lost %.0f%%, and all together %.0f%%", s.Name, 100*own, 100*share)
					}
				}
			}
			if len(shares) == 0 && telemetry != "pathwise" { // which sends too little to tell
				t.Errorf("the network's senders are missing from %+v", after.Senders)
			}
			t.Logf("lost %.0f%% in all, and by sender %v: %+v", 100*share, shares, after.Intake)
		})
	}
}

const healthy = `
duration: 4s
topology: {kind: leaf-spine, leaves: 3, spines: 1, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: backup, at: leaf2, address: 10.2.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
slos:
  - {name: checkout, match: {dst: 10.3.0.1}, latency: {p95: 20ms}, loss: 1%, bandwidth: 2.5Mbit/s}
traffic:
  - {from: web, to: checkout, rate: 3Mbit/s, connections: 2}
  - {from: backup, to: storage, rate: 2Mbit/s}
`

// racing says that the race detector is on, whose own memory dwarfs the program's.
func racing() bool {
	info, _ := debug.ReadBuildInfo()
	return slices.Contains(info.Settings, debug.BuildSetting{Key: "-race", Value: "true"})
}

func TestEverNewFlowsSendersAndPathsStayWithinTheMemoryLimit(t *testing.T) {
	const limit = 256e6
	c := serve(t, "--config", file(t, "hopsight.yaml", bench.Objective), "--max-memory", "256MB")
	p := &pacer{Sender: flood(t, c, traffic.Storm(), 100_000), times: 1.3}
	var peak float64
	d := p.look(t, c)
	for end := time.Now().Add(3*time.Minute + time.Duration(*stormFlows)*200*time.Microsecond); d.Intake.Used < *stormFlows || !says(d, "memory"); d = p.look(t, c) {
		m, err := bench.Metrics(http.DefaultClient, c.URL)
		check(t, err)
		if peak = max(peak, m["go_memstats_sys_bytes"]-m["go_memstats_heap_released_bytes"]); time.Now().After(end) {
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
	const diskCap, rate = 10e6, 10_000
	dir := t.TempDir()
	c := serve(t, "--config", file(t, "hopsight.yaml", bench.Objective), "--data", dir, "--max-size", "10MB")
	flood(t, c, traffic.Reports(traffic.Load{Flows: 1 << 23, PerSecond: rate, PerRow: 10}), rate)
	questions := []string{"status", "flows", "links", "drops", "incidents", "doctor"}
	names := []string{"go_memstats_next_gc_bytes", "process_resident_memory_bytes", "go_goroutines", "process_open_fds", "disk"}
	var quarters [4]map[string][]float64
	var asked int
	var fullest float64
	for q := range quarters {
		quarters[q] = map[string][]float64{}
		for end := time.Now().Add(*soakTime / 4); time.Now().Before(end); asked++ {
			check(t, c.Ask(questions[asked%len(questions)], new(any)))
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
	// A merge has its inputs and its output on disk for a moment.
	if fullest > 1.15*diskCap || long && fullest < 0.7*diskCap || d.Intake.Used == 0 {
		t.Error("the folder was not held at its cap")
	}
}
