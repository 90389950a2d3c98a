package cluster_test

import (
	"flag"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store/clickhouse/clickhousetest"
	"github.com/hopsight/hopsight/internal/testenv"
)

var storedRows = flag.Int("rows", 1_000_000, "how many flow rows BenchmarkDiagnosis stores first")

const benchFlows, benchPaths = 10_000, 100

// secondOfRows has a row for each flow. In a troubled second flow 100 bursts,
// and fills the port that it shares with the objective's flow, number 0.
func secondOfRows(end model.Time, troubled bool) *model.Batch {
	b, span := &model.Batch{Now: end}, model.Span{Start: end.Add(-time.Second), End: end}
	var paths []*model.Path
	for i := range uint64(benchPaths) {
		paths = append(paths, model.NewPath([]model.Step{{Node: model.NodeID(100 + i), In: 1, Out: 2}, {Node: model.NodeID(1), In: uint32(i), Out: uint32(i)}, {Node: model.NodeID(200 + i), In: 2, Out: 1}}, false))
	}
	port := model.PortRow{Span: span, Place: paths[0].Place(1), Speed: 1e9}
	for i := range benchFlows {
		row := model.FlowRow{Span: span, Path: paths[i%benchPaths], Packets: 100, DelayKind: model.InNodes, Flow: model.Flow{
			Src: model.Addr4([]byte{10, 1, byte(i >> 8), byte(i)}), Dst: model.Addr4([]byte{10, 2, byte(i >> 8), byte(i)}), Proto: 6, SrcPort: 40000, DstPort: 443, Kind: model.PortFlow}}
		if troubled && i == benchPaths {
			row.Packets = 110_000
		}
		calm := model.HopStats{DelaySum: time.Duration(row.Packets) * 10 * time.Microsecond, DelayMax: 15 * time.Microsecond, Delays: uint32(row.Packets), Marks: model.QueueSeen}
		row.Bytes, row.Hops = 1000*row.Packets, []model.HopStats{calm, calm, calm}
		delay := 30 * time.Microsecond
		if troubled && i%benchPaths == 0 {
			delay = 30 * time.Millisecond
			row.Hops[1].DelaySum, row.Hops[1].DelayMax, row.Hops[1].QueueMax = time.Duration(row.Packets)*delay, delay, 3000
		}
		for bin := range 4 {
			row.Delay.Add(delay+delay*time.Duration(bin)/10, uint32(row.Packets/4))
		}
		if b.Flows = append(b.Flows, row); i%benchPaths == 0 {
			port.Packets, port.Bytes = port.Packets+row.Packets, port.Bytes+row.Bytes
			port.Merge(&row.Hops[1])
		}
	}
	b.Ports = append(b.Ports, port)
	return b
}

// BenchmarkDiagnosis is for -benchtime 1x.
func BenchmarkDiagnosis(b *testing.B) {
	const warmUp = 120
	cfg, err := config.Parse("config", []byte("slos: [{name: checkout, match: {dst: 10.2.0.0}, latency: {p95: 5ms}}]"))
	check(b, err)
	servers, older := clickhousetest.Start(b, 1), *storedRows/benchFlows
	now := model.TimeOf(time.Now()).Floor(time.Second).Add(-time.Duration(older) * time.Second)
	d := newDesk(b, servers, cfg, now)
	check(b, d.store.Append(secondOfRows(now, false)))
	check(b, d.store.Flush(b.Context()))

	// The server makes the older history, from copies of that second.
	database := d.url[strings.LastIndex(d.url, "/")+1:]
	columns := strings.Fields(servers[0].Query(b, "SELECT name FROM system.columns WHERE database = '"+database+"' AND table = 'flows' AND default_kind = ''"))
	names := strings.Join(columns, ", ")
	servers[0].Query(b, fmt.Sprintf("CREATE TABLE %s.seed ENGINE = Memory AS SELECT %s FROM %[1]s.flows", database, names))
	const together = 25
	for from := 1; from < older; from += together {
		var values []string
		for _, c := range columns {
			if c == "tick" || c == "start_ns" || c == "end_ns" {
				c += fmt.Sprintf(" + (%d + n) * 1000000000", from)
			}
			values = append(values, c)
		}
		servers[0].Query(b, fmt.Sprintf("INSERT INTO %s.flows (%s) SELECT %s FROM %[1]s.seed ARRAY JOIN range(%[4]d) AS n", database, names, strings.Join(values, ", "), min(together, older-from)))
	}

	collector := d.open("one")
	d.now = now.Add(time.Duration(older) * time.Second)
	var writing time.Duration
	write := func(seconds int, troubled bool) {
		for range seconds {
			d.now = d.now.Add(time.Second)
			batch := secondOfRows(d.now, troubled)
			began := testenv.CPUTime()
			check(b, collector.Append(batch))
			check(b, collector.Flush(b.Context()))
			writing += testenv.CPUTime() - began
		}
	}
	timed := func(unit string, work func()) (cpu time.Duration) {
		began, used := time.Now(), testenv.CPUTime()
		work()
		b.ReportMetric(time.Since(began).Seconds(), unit)
		return testenv.CPUTime() - used
	}
	write(warmUp, false)
	b.ReportMetric(float64(writing)/(warmUp*benchFlows), "collector-cpu-ns/row")
	d.restart()
	b.ReportMetric(float64(timed("warm-up-s", d.catchUp))/(warmUp*benchFlows), "analyzer-cpu-ns/row")
	write(1, true)
	write(3, false)
	timed("diagnosis-s", d.catchUp)
	if len(d.incidents) == 0 || len(d.incidents[0].Culprits) != 1 || d.incidents[0].Culprits[0].Src != "10.1.0.100" {
		b.Fatalf("found %+v", d.incidents)
	}
	service := query.New(d.store, d.State)
	timed("why-s", func() {
		_, err := service.Ask(b.Context(), "incidents/{id}", url.Values{"id": {"1"}})
		check(b, err)
	})
	timed("one-flow-all-history-s", func() {
		_, err := service.Ask(b.Context(), "flows", url.Values{"filter": {"dst host 10.2.0.0"}, "since": {now.UTC().Format(time.RFC3339)}})
		check(b, err)
	})
	b.Log(servers[0].Query(b, "SELECT count() FROM "+database+".flows"), "rows")
	b.ReportMetric(0, "ns/op")
}
