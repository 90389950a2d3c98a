package main

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"time"

	"github.com/hopsight/hopsight/internal/bench"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/pipeline"
)

const (
	flows  = 10_000
	perRow = 20
	// fileRate keeps all the flows sending at once.
	fileRate = flows * perRow * 10
	tries    = 3
)

// cost is the time for one record, in ns.
type cost struct{ cpu, wall float64 }

func write(w io.Writer, stream traffic.Stream, perSecond, count int) error {
	out, next := source.NewWriter(w), stream.Frames(perSecond)
	for range count {
		f := next()
		if err := out.Write(f.Time, f.Data); err != nil {
			return err
		}
	}
	return out.Flush()
}

// capture writes a file in place of the last one.
func (s *session) capture(stream traffic.Stream, perSecond, count int) (string, error) {
	file, err := os.Create(filepath.Join(s.dir, "capture.pcap"))
	if err != nil {
		return "", err
	}
	return file.Name(), errors.Join(write(file, stream, perSecond, count), file.Sync(), file.Close())
}

// analyze also checks that the work was done: every record used, and no incident.
func (s *session) analyze(input string, stdin io.Reader, cores, count int) (cost, error) {
	cmd := bench.Command(s.ctx, "analyze", input, "--json", "--config", s.config)
	cmd.Env, cmd.Stdin, cmd.Stderr = append(cmd.Env, fmt.Sprint("GOMAXPROCS=", cores)), stdin, os.Stderr
	began := time.Now()
	out, err := cmd.Output()
	wall := time.Since(began)
	var result pipeline.Result
	if unreadable := json.Unmarshal(out, &result); unreadable != nil {
		return cost{}, errors.Join(err, unreadable)
	}
	if result.Input.Records != uint64(count) || result.Input.RecordsLost > 0 || len(result.Incidents) > 0 {
		return cost{}, fmt.Errorf("of %d healthy records, analyze made %+v and %d incidents", count, result.Input, len(result.Incidents))
	}
	return cost{float64(bench.CPU(cmd)) / float64(count), float64(wall) / float64(count)}, nil
}

func (s *session) best(name, path string, cores, count int) (cost, error) {
	profiling(name)
	least := cost{math.Inf(1), math.Inf(1)}
	for range tries {
		c, err := s.analyze(path, nil, cores, count)
		if err != nil {
			return c, err
		}
		least = cost{min(least.cpu, c.cpu), min(least.wall, c.wall)}
	}
	return least, nil
}

// tshark adds the row that sets its cost, less that of its start, against ours.
func (s *session) tshark(what, path string, ours, goal float64, fields ...string) error {
	if _, err := exec.LookPath("tshark"); err != nil {
		s.note("tshark is not on the PATH, so it was not run on %s.", what)
		return nil
	}
	counts := [2]int{1, scaled(50_000)}
	least := [2]time.Duration{time.Hour, time.Hour}
	for try := range 2 * tries {
		count := counts[try%2]
		args := []string{"-n", "-r", path, "-c", fmt.Sprint(count), "-T", "fields"}
		for _, field := range fields {
			args = append(args, "-e", field)
		}
		cmd := exec.CommandContext(s.ctx, "tshark", args...)
		out, err := cmd.Output()
		if lines := bytes.Count(out, []byte("\n")); err != nil || lines != count {
			return errors.Join(err, fmt.Errorf("tshark printed %d of %d lines", lines, count))
		}
		least[try%2] = min(least[try%2], bench.CPU(cmd))
	}
	theirs := float64(least[1]-least[0]) / float64(counts[1]-1)
	s.row("tshark, four fields of the same "+what, theirs, fmt.Sprintf("%.0f times `analyze`", theirs/ours), fmt.Sprint(goal, " times"), theirs/ours >= goal)
	return nil
}

func (s *session) reports() error {
	count := scaled(6_000_000)
	path, err := s.capture(traffic.Reports(traffic.Load{Flows: flows, PerSecond: fileRate, PerRow: perRow}), fileRate, count)
	if err != nil {
		return err
	}
	one, err := s.best("reports", path, 1, count)
	if err != nil {
		return err
	}
	s.row("`analyze`, 3-hop reports, one core", one.cpu, fmt.Sprintf("%.2f million a second", 1000/one.cpu), "2.5 million", one.cpu <= 400)
	if err := s.tshark("reports", path, one.cpu, 40, "frame.time_epoch", "ip.src", "ip.dst", "udp.length"); err != nil {
		return err
	}
	two, err := s.best("reports-two-cores", path, 2, count)
	if err != nil {
		return err
	}
	gain := one.wall / two.wall
	s.row("`analyze`, two cores", two.cpu, fmt.Sprintf("%.2f million a second, %.2f times one core", 1000/two.wall, gain), "1.7 times", gain >= 1.7)

	count = scaled(1_500_000)
	if path, err = s.capture(traffic.Reports(traffic.Load{Flows: flows, PerSecond: fileRate / perRow, PerRow: 1}), fileRate/perRow, count); err != nil {
		return err
	}
	single, err := s.best("reports-one-a-row", path, 1, count)
	if err == nil {
		s.row("`analyze`, one report a row", single.cpu, fmt.Sprintf("%.2f million a second", 1000/single.cpu), "", false)
	}
	return err
}

func (s *session) mirrors() error {
	const rate = 300_000
	count := scaled(3_000_000)
	path, err := s.capture(traffic.Mirrors(traffic.Load{Flows: flows, PerSecond: rate, PerRow: perRow}), rate, count)
	if err != nil {
		return err
	}
	ours, err := s.best("mirrors", path, 1, count)
	if err != nil {
		return err
	}
	s.row("`analyze`, ERSPAN mirrors from 3 nodes", ours.cpu, fmt.Sprintf("%.2f million a second", 1000/ours.cpu), "", false)
	return s.tshark("mirrors", path, ours.cpu, 50, "frame.time_epoch", "ip.src", "ip.dst", "tcp.srcport")
}

// flows reads from a pipe, as a file with a row for each of a million flows would take 5 GB.
func (s *session) flows() error {
	var base float64
	for _, c := range []struct {
		name         string
		flows, count int
		goal         float64
	}{{"10,000", flows, 6e6, 0}, {"100,000", 100_000, 6e6, 2}, {"1,000,000", 1_000_000, 30e6, 3}} {
		r, w, err := os.Pipe()
		if err != nil {
			return err
		}
		count := scaled(c.count)
		go func() {
			// A failure shows as too few records.
			_ = write(w, traffic.Reports(traffic.Load{Flows: c.flows, PerSecond: fileRate, PerRow: perRow}), fileRate, count)
			_ = w.Close()
		}()
		profiling(fmt.Sprint("flows-", c.flows))
		got, err := s.analyze("-", r, 1, count)
		if err = errors.Join(err, r.Close()); err != nil {
			return err
		}
		work := "`analyze` from a pipe, " + c.name + " flows"
		if c.goal == 0 {
			base = got.cpu
			s.row(work, base, "", "", false)
		} else {
			s.row(work, got.cpu, fmt.Sprintf("%.2f times 10,000 flows", got.cpu/base), fmt.Sprint("at most ", c.goal), got.cpu/base <= c.goal)
		}
	}
	size, err := idleFlow()
	if err == nil {
		s.row("Memory of an idle flow", 0, fmt.Sprintf("%.0f bytes", size), "at most 1 kB", size <= 1000)
	}
	return err
}

// idleFlow returns the live heap that each flow adds, once it has sent a row and stopped.
func idleFlow() (float64, error) {
	const some, more = 100_000, 200_000
	cfg, err := config.Parse("objective", []byte(bench.Objective))
	if err != nil {
		return 0, err
	}
	e := pipeline.NewEngine(pipeline.Options{Config: cfg})
	next := traffic.Reports(traffic.Load{Flows: some + more, PerSecond: fileRate, PerRow: perRow}).Frames(fileRate)
	heapAfter := func(flows int) float64 {
		for range flows * perRow {
			e.Frame(next())
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return float64(stats.HeapAlloc)
	}
	before := heapAfter(some)
	size := (heapAfter(more) - before) / more
	if held := e.Close().Limits.Rollup.Flows; held != some+more {
		return 0, fmt.Errorf("%d of %d flows were held", held, some+more)
	}
	return size, nil
}
