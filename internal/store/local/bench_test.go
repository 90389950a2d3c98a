package local

import (
	"cmp"
	"maps"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/testenv"
)

// BenchmarkTenMillionRows stores a day, and then an hour, in 200 slots that
// each hold half of 100,000 flows, and asks the two questions of the night.
func BenchmarkTenMillionRows(b *testing.B) {
	for _, length := range []time.Duration{24 * time.Hour, time.Hour} {
		b.Run("over "+length.String(), func(b *testing.B) {
			s := tenMillionRows(b, length)
			day := model.Span{Start: start, End: start.Add(24 * time.Hour)}
			timed(b, "one flow's day", func(b *testing.B) {
				if got := total(b, s, store.Scan{Span: day, Filter: filter.OfFlow(flowOf(12345))}); got.rows != 100 {
					b.Fatalf("got %d rows", got.rows)
				}
			})
			timed(b, "top flows at a port for an hour", func(b *testing.B) {
				bytes := map[model.Flow]uint64{}
				q := store.Scan{Span: model.Span{Start: start, End: start.Add(time.Hour)}, Place: model.Place{Node: spine, Port: 7}}
				q.Skip = store.Delays | store.Hops
				check(b, s.Flows(b.Context(), q, func(r *model.FlowRow) error { bytes[r.Flow] += r.Bytes; return nil }))
				top := slices.SortedFunc(maps.Keys(bytes), func(x, y model.Flow) int { return cmp.Compare(bytes[y], bytes[x]) })
				if len(top) != 100_000/leaves {
					b.Fatalf("got %d flows", len(top))
				}
			})
		})
	}
}

func timed(b *testing.B, name string, query func(*testing.B)) {
	b.Run(name, func(b *testing.B) {
		began := testenv.CPUTime()
		for b.Loop() {
			query(b)
		}
		b.ReportMetric(float64((testenv.CPUTime()-began).Milliseconds())/float64(b.N), "cpu-ms/op")
	})
}

func tenMillionRows(b *testing.B, length time.Duration) *Store {
	const slots, half = 200, 50_000
	s := open(b, b.TempDir(), Options{Retention: Retention{KeepFine: 48 * time.Hour}})
	var spent time.Duration
	for i := range slots {
		rows := batch(start.Add(length/slots*time.Duration(i)), length/slots, i%2*half, i%2*half+half)
		began := testenv.CPUTime()
		check(b, s.Append(rows))
		check(b, s.Flush())
		check(b, s.Tidy(b.Context()))
		spent += testenv.CPUTime() - began
	}
	info, err := s.Info(b.Context())
	check(b, err)
	b.Logf("%d segments, %.1f bytes a row, %v of CPU a row to write and merge",
		len(s.planner().segments), float64(info.Bytes)/(slots*half), spent/(slots*half))
	return s
}

// BenchmarkStoringRows takes rows of 20 packets through one merge, as a busy collector does.
func BenchmarkStoringRows(b *testing.B) {
	const flows, perSlot, slots = 10_000, 2000, 20 // to a flush
	var batches []*model.Batch
	for i := range fanIn * slots {
		rows := batch(start.Add(time.Duration(i)*100*time.Millisecond), 100*time.Millisecond, i*perSlot%flows, i*perSlot%flows+perSlot)
		for n := range rows.Flows {
			for k := range 18 {
				rows.Flows[n].Delay.Add(time.Duration(13000+model.Mix(uint64(i*perSlot+n), uint64(k))%4096), 1)
			}
		}
		batches = append(batches, rows)
	}
	var appending, flushing, merging time.Duration
	spend := func(on *time.Duration, work func() error) {
		began := testenv.CPUTime()
		check(b, work())
		*on += testenv.CPUTime() - began
	}
	for b.Loop() {
		s := open(b, b.TempDir(), Options{})
		for i, rows := range batches {
			if spend(&appending, func() error { return s.Append(rows) }); (i+1)%slots == 0 {
				spend(&flushing, s.Flush)
			}
		}
		spend(&merging, func() error { return s.Tidy(b.Context()) })
	}
	rows := float64(b.N * len(batches) * perSlot)
	b.ReportMetric(float64(appending)/rows, "append-ns/row")
	b.ReportMetric(float64(flushing)/rows, "flush-ns/row")
	b.ReportMetric(float64(merging)/rows, "merge-ns/row")
}
