package pipeline

import (
	"fmt"
	"runtime"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

// everything puts every flow under an objective, the costliest case.
func everything() *config.Config {
	return &config.Config{Objectives: []model.Objective{
		{Name: "all", Window: time.Second, Latency: []model.LatencyTarget{{Quantile: 0.99, Limit: time.Millisecond}}},
	}}
}

func newTraffic(flows, perSecond int) func() *model.Frame {
	return traffic.Reports(traffic.Load{Flows: flows, PerSecond: perSecond, PerRow: max(perSecond/10/flows, 1)}).Frames(perSecond)
}

// driver feeds a Front and keeps its time, as an Engine would.
func driver(front *Front, next func() *model.Frame) func() {
	var nextTick model.Time
	return func() {
		f := next()
		if f.Time >= nextTick {
			front.Advance(f.Time)
			nextTick = f.Time.Add(Tick)
		}
		front.Frame(f)
	}
}

func measure(b *testing.B, warm int, step func()) {
	for range warm {
		step()
	}
	b.ReportAllocs()
	start := testenv.CPUTime()
	for b.Loop() {
		step()
	}
	b.ReportMetric(float64(b.N)/(testenv.CPUTime()-start).Seconds(), "reports/cpu-s")
}

// BenchmarkDecodeToRow runs from a frame's bytes to its row in a batch.
func BenchmarkDecodeToRow(b *testing.B) {
	measure(b, 1e6, driver(NewFront(everything(), func(*model.Batch) {}), newTraffic(10000, 2e6)))
}

// BenchmarkEngine adds objectives, diagnosis and the summary.
func BenchmarkEngine(b *testing.B) {
	for _, c := range []struct{ flows, perRow int }{{10000, 20}, {10000, 1}, {100000, 20}} {
		b.Run(fmt.Sprintf("flows=%d/reports-a-row=%d", c.flows, c.perRow), func(b *testing.B) {
			e, next := NewEngine(Options{Config: everything()}), newTraffic(c.flows, 10*c.flows*c.perRow)
			measure(b, max(1e6, 50*c.flows), func() { e.Frame(next()) })
		})
	}
}

func TestDecodeToRowDoesNotAllocate(t *testing.T) {
	var rows, packets uint64
	step := driver(NewFront(everything(), func(b *model.Batch) {
		for i := range b.Flows {
			rows, packets = rows+1, packets+b.Flows[i].Packets
		}
	}), newTraffic(100, 10000))
	const second = 10000
	run := func() {
		for range second {
			step()
		}
	}
	for range 3 {
		run()
	}
	// A histogram may still grow by a bin now and then.
	if allocs := testing.AllocsPerRun(3, run); allocs > 10 {
		t.Errorf("%v allocations in %d reports", allocs, second)
	}
	if rows < 6000 || packets < 6*second {
		t.Errorf("only %d packets reached %d rows", packets, rows)
	}
}

func TestMemoryFollowsLiveFlowsAndNotLength(t *testing.T) {
	e, stream := NewEngine(Options{Config: everything()}), newTraffic(200, 200)
	heapAfter := func(minutes int) uint64 {
		for range minutes * 60 * 200 {
			e.Frame(stream())
		}
		var stats runtime.MemStats
		runtime.GC()
		runtime.ReadMemStats(&stats)
		return stats.HeapAlloc
	}
	if early, late := heapAfter(4), heapAfter(12); late > early+256<<10 {
		t.Errorf("the heap grew from %d to %d bytes with the same 200 flows", early, late)
	}
	if r := e.Close(); r.Summary.Packets != 16*60*200 || r.State() != model.Met {
		t.Errorf("%d packets, %s", r.Summary.Packets, r.State())
	}
}
