package server_test

import (
	"bytes"
	"encoding/binary"
	"runtime"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/testenv"
)

// BenchmarkLiveFlows has 100,000 flows, from as many hosts and all under an
// objective, each send a 3-hop report every second. So every report makes a
// stored row, which is the worst case. It runs on event time, so that a slow
// machine holds as much as a fast one. An iteration is a second.
// Run it alone, with -benchtime 75x: the peak is the whole process's.
func BenchmarkLiveFlows(b *testing.B) {
	const flows = 100_000
	run := simulate(b, healthy, sim.INTMD, tomorrow())
	var p receive.Packet
	src := -1
	for i := 0; src < 0; i++ {
		p, src = run.packets[i], bytes.Index(run.packets[i].Data, []byte{10, 1, 0, 1, 10, 3, 0, 1})
	}
	version := binary.BigEndian.Uint32(p.Data) &^ (1<<22 - 1)

	server.TuneRuntime()
	var rows, n int
	s := start(b, server.Options{
		Config: run.config, Flags: config.Serve{Data: b.TempDir()}, OnBatch: func(batch *model.Batch) { rows += len(batch.Flows) },
	})
	began := testenv.CPUTime()
	for b.Loop() {
		for range flows {
			p.Time = run.start.Add(time.Duration(n) * (time.Second / flows))
			binary.BigEndian.PutUint32(p.Data, version|uint32(n)%(1<<22))
			binary.BigEndian.PutUint32(p.Data[src:], 10<<24|64<<16+uint32(n%flows))
			s.Feed(&p)
			for n++; n%10_000 == 0 && s.Unwritten() > 0.5; {
				time.Sleep(time.Millisecond)
			}
		}
	}
	runtime.GC()
	var heap runtime.MemStats
	runtime.ReadMemStats(&heap)
	check(b, s.Close())
	if rows < n {
		b.Fatalf("%d rows from %d reports", rows, n)
	}
	var usage syscall.Rusage
	check(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	b.ReportMetric(float64(usage.Maxrss)*1024/1e6, "peak-MB")
	b.ReportMetric(float64(heap.HeapAlloc)/1e6, "live-MB")
	b.ReportMetric(float64(testenv.CPUTime()-began)/float64(n), "cpu-ns/report")
}
