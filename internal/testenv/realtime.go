package testenv

import (
	"context"
	"fmt"
	"runtime"
	"slices"
	"sync"
	"testing"
	"time"
)

const (
	// longStall is as long as a few of the collector's ticks.
	longStall = 250 * time.Millisecond
	maxTrials = 3
)

// RealTime runs a test that plays telemetry at its own pace. A machine that
// stalls makes that another story, with true silences and bursts in it, so a
// run that fails during a stall is made again. The last run always counts.
func RealTime(t *testing.T, test func(testing.TB)) {
	t.Helper()
	repeat(t, maxTrials, longStall, test)
}

// Twice gives a second run to a test with a rare failure whose cause is not
// known. The first failure is logged, and the second counts.
func Twice(t *testing.T, test func(testing.TB)) {
	t.Helper()
	repeat(t, 2, 0, test)
}

// repeat runs a test again if it fails during a stall of at least excuse.
func repeat(t *testing.T, trials int, excuse time.Duration, test func(testing.TB)) {
	t.Helper()
	for range trials - 1 {
		ctx, cancel := context.WithCancel(t.Context())
		run := &trial{TB: t, ctx: ctx}
		stall := longestStall(func() {
			run.do(func() { test(run) })
			cancel()
			for _, cleanup := range slices.Backward(run.cleanups) {
				run.do(cleanup)
			}
		})
		switch {
		case t.Skipped():
			t.SkipNow()
		case !run.Failed():
			return
		case stall < excuse:
			t.FailNow()
		}
		t.Logf("the test runs again; the machine stalled for up to %v", stall)
	}
	test(t)
}

func longestStall(work func()) (longest time.Duration) {
	done := make(chan struct{})
	go func() { defer close(done); work() }()
	for last := time.Now(); ; last = time.Now() {
		select {
		case <-done:
			return max(longest, time.Since(last))
		case <-time.After(10 * time.Millisecond):
			longest = max(longest, time.Since(last))
		}
	}
}

// trial logs failures without failing its test, and has cleanups of its own.
type trial struct {
	testing.TB
	ctx      context.Context
	mu       sync.Mutex
	failed   bool
	cleanups []func()
}

// do gives work a goroutine that FailNow can end.
func (r *trial) do(work func()) {
	var done sync.WaitGroup
	done.Go(work)
	done.Wait()
}

// Context ends before the cleanups run, as a test's does.
func (r *trial) Context() context.Context { return r.ctx }

func (r *trial) Cleanup(f func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.cleanups = append(r.cleanups, f)
}

func (r *trial) Fail() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.failed = true
}

func (r *trial) Failed() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.failed
}

func (r *trial) FailNow()                          { r.Fail(); runtime.Goexit() }
func (r *trial) Error(args ...any)                 { r.Helper(); r.Log(args...); r.Fail() }
func (r *trial) Fatal(args ...any)                 { r.Helper(); r.Log(args...); r.FailNow() }
func (r *trial) Errorf(format string, args ...any) { r.Helper(); r.Error(fmt.Sprintf(format, args...)) }
func (r *trial) Fatalf(format string, args ...any) { r.Helper(); r.Fatal(fmt.Sprintf(format, args...)) }
