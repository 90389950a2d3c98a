// Command run measures hopsight beside tshark, goflow2 and a loop that only
// receives, and prints the table in docs/performance.md. It takes the peers
// from the PATH. XDP needs root. What is missing is skipped with a note.
//
//	go run ./internal/bench/run
//	go run ./internal/bench/run -only xdp -profiles /tmp/profiles
package main

import (
	"context"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/bench"
)

var (
	only     = flag.String("only", "", "run only these parts, with commas between: reports, mirrors, flows, sockets, xdp")
	scale    = flag.Float64("scale", 1, "multiply the length of every run by this")
	profiles = flag.String("profiles", "", "write hopsight's CPU profiles to this folder")
)

// session is one run of the benchmarks.
type session struct {
	ctx         context.Context
	dir, config string
	rows, notes []string
	failed      bool
}

func main() {
	bench.BecomeChild()
	if os.Getenv(asLoop) != "" {
		os.Exit(receiveOnly())
	}
	flag.Parse()
	os.Exit(run())
}

func run() int {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	dir, err := os.MkdirTemp("", "hopsight-bench")
	s := &session{ctx: ctx, dir: dir, config: filepath.Join(dir, "hopsight.yaml")}
	if err == nil {
		defer os.RemoveAll(dir)
		err = os.WriteFile(s.config, []byte(bench.Objective), 0o600)
	}
	if err == nil && *profiles != "" {
		err = os.MkdirAll(*profiles, 0o750)
	}
	if err != nil {
		fmt.Fprintln(os.Stderr, err)
		return 2
	}
	began, load := time.Now(), firstWord("/proc/loadavg")
	for _, part := range []struct {
		name string
		run  func() error
	}{{"reports", s.reports}, {"mirrors", s.mirrors}, {"flows", s.flows}, {"sockets", s.sockets}, {"xdp", s.xdp}} {
		if ctx.Err() != nil || *only != "" && !slices.Contains(strings.Split(*only, ","), part.name) {
			continue
		}
		fmt.Fprintf(os.Stderr, "%s (at %.0f s)\n", part.name, time.Since(began).Seconds())
		if err := part.run(); err != nil {
			s.failed = true
			s.note("The %s part failed: %v.", part.name, err)
		}
	}
	fmt.Printf("| Work | CPU a record | Result | Goal | Met |\n|---|--:|---|---|---|\n%s\n\n", strings.Join(s.rows, "\n"))
	s.note("%d cores of %s, Linux %s, %s; load %s at the start; %.0f s in all.",
		runtime.NumCPU(), processor(), firstWord("/proc/sys/kernel/osrelease"), runtime.Version(), load, time.Since(began).Seconds())
	fmt.Println(strings.Join(s.notes, "\n"))
	if s.failed || ctx.Err() != nil {
		return 1
	}
	return 0
}

func (s *session) note(format string, args ...any) {
	s.notes = append(s.notes, fmt.Sprintf(format, args...))
}

// row adds a line to the table. cost is in ns, or 0 to leave it out.
func (s *session) row(work string, cost float64, result, goal string, met bool) {
	costText, verdict := "", "**no**"
	if cost > 0 {
		costText = fmt.Sprintf("%.2f µs", cost/1000)
	}
	switch {
	case goal == "":
		verdict = ""
	case met:
		verdict = "yes"
	}
	s.rows = append(s.rows, "| "+strings.Join([]string{work, costText, result, goal, verdict}, " | ")+" |")
}

// profiling has the children that start next write their profile under a name.
func profiling(name string) {
	if *profiles != "" {
		_ = os.Setenv(bench.ProfileVariable, filepath.Join(*profiles, name+".pprof"))
	}
}

func scaled[T int | time.Duration](n T) T { return T(float64(n) * *scale) }

func firstWord(path string) string {
	text, _ := os.ReadFile(path)
	word, _, _ := strings.Cut(strings.TrimSpace(string(text)), " ")
	return word
}

func processor() string {
	text, _ := os.ReadFile("/proc/cpuinfo")
	for line := range strings.Lines(string(text)) {
		if key, value, _ := strings.Cut(line, ":"); strings.TrimSpace(key) == "model name" {
			return strings.TrimSpace(value)
		}
	}
	return runtime.GOARCH
}
