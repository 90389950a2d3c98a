package export_test

import (
	"log/slog"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/export"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/testenv"
)

// BenchmarkGEANT takes 3-hop reports of 100 flows from their bytes to a real
// InfluxDB. The CPU time is this process's, so it leaves out the server's.
func BenchmarkGEANT(b *testing.B) {
	db := startInflux(b, "")
	plan, err := export.NewPlan(parseConfig(b, "influxdb: {url: %q, geant: true}", db.url()))
	check(b, err)
	now := model.TimeOf(time.Now())
	e := export.New(plan, now, export.Options{Log: slog.New(slog.DiscardHandler)})
	front := pipeline.NewFront(parseConfig(b, "{}"), e.Batch)
	front.Tap(e.Tap())
	queued := func() uint64 { return e.Limits()[2].Used }

	const gap, perTick = 10 * time.Microsecond, int(pipeline.Tick / (10 * time.Microsecond))
	const sequenceAt, dstAt, stackAt, hopSize = 8, 49, 70, 40
	first := passOf(0)
	report := first.report(nil)
	template := slices.Clone(report)
	cpu, n := testenv.CPUTime(), 0
	for ; b.Loop(); n++ {
		be.PutUint32(report[sequenceAt:], uint32(n))
		report[dstAt] = byte(n % 100)
		for hop := stackAt; hop < len(report); hop += hopSize {
			for _, at := range [...]int{hop + 16, hop + 24} {
				be.PutUint64(report[at:], be.Uint64(template[at:])+uint64(n)*uint64(gap))
			}
		}
		now = now.Add(gap)
		if front.Datagram(now, model.Addr{Lo: 1}, report); n%perTick == 0 {
			for front.Advance(now); queued() > 16<<20; {
				time.Sleep(50 * time.Millisecond)
			}
		}
	}
	front.Close()
	for queued() > 0 {
		time.Sleep(50 * time.Millisecond)
	}
	e.Stop()
	e.Wait()
	b.ReportMetric(float64(testenv.CPUTime()-cpu)/float64(n), "cpu-ns/report")
	if got := db.total("hopsight", "count", "SELECT count(delay) FROM int_telemetry"); got != float64(n) {
		b.Fatalf("InfluxDB has %v of %d packets", got, n)
	}
}
