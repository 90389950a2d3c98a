package query_test

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store/memory"
	"github.com/hopsight/hopsight/internal/testenv"
)

// BenchmarkAsk asks about a million rows in memory: 10,000 flows for 100 slots.
func BenchmarkAsk(b *testing.B) {
	history := memory.New(memory.DefaultBytes)
	for t := time.Duration(0); t < 100*slot; t += slot {
		batch := &model.Batch{}
		for i := range 10_000 {
			r := model.FlowRow{Span: span(t, t+slot), Flow: web, Path: path, Packets: 10, Bytes: 12500, ShowsLoss: true}
			r.Flow.Src.Lo += uint64(i)
			r.Delay.Add(time.Duration(10_000+i), 10)
			batch.Flows = append(batch.Flows, r)
		}
		_ = history.Append(batch)
	}
	s := query.New(history, func() query.State { return query.State{} })
	for _, q := range [][]string{{"flows"}, {"flows/series", "filter=host 10.1.0.9"}, {"links/series", "node=2", "port=4"}} {
		b.Run(q[0], func(b *testing.B) {
			before := testenv.CPUTime()
			for b.Loop() {
				if _, err := s.Ask(b.Context(), q[0], values(q[1:]...)); err != nil {
					b.Fatal(err)
				}
			}
			b.ReportMetric(float64((testenv.CPUTime()-before).Milliseconds())/float64(b.N), "cpu-ms/op")
		})
	}
}
