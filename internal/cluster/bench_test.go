package cluster_test

import (
	"flag"
	"fmt"
	"net/url"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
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

// judgingCPU is the part of the analyzer's work that more cores cannot share.
func judgingCPU(d *desk, span model.Span) (cpu time.Duration) {
	a := analysis.New(analysis.Options{Objectives: d.config.Objectives})
	for from := span.Start; from < span.End; from = from.Add(10 * time.Second) {
		ticks, err := d.store.Ticks(d.Context(), model.Span{Start: from, End: from.Add(10 * time.Second)})
		check(d, err)
		began := testenv.CPUTime()
		for _, tick := range ticks {
			a.Add(&tick.Batch)
			a.Advance(tick.Now)
		}
		cpu += testenv.CPUTime() - began
	}
	return cpu
}

// BenchmarkDiagnosis is for -benchtime 1x.
func BenchmarkDiagnosis(b *testing.B) {
	const warmUp = 120
	cfg, err := config.Parse("config", []byte("slos: [{name: checkout, match: {dst: 10.2.0.0}, latency: {p95: 5ms}}]"))
	check(b, err)
	servers, older := clickhousetest.Start(b, 1), *storedRows/benchFlows
	server := servers[0]
	now := model.TimeOf(time.Now()).Floor(time.Second).Add(-time.Duration(older) * time.Second)
	d := newDesk(b, servers, cfg, now)
	check(b, d.store.Append(secondOfRows(now, false)))
	check(b, d.store.Flush(b.Context()))

	// The server makes the older history, from copies of that second.
	database := d.url[strings.LastIndex(d.url, "/")+1:]
	columns := strings.Fields(server.Query(b, "SELECT name FROM system.columns WHERE database = '"+database+"' AND table = 'flows' AND default_kind = ''"))
	names := strings.Join(columns, ", ")
	server.Query(b, fmt.Sprintf("CREATE TABLE %s.seed ENGINE = Memory AS SELECT %s FROM %[1]s.flows", database, names))
	// Merging would take most of the time, and unmerged parts are the slower to read.
	server.Query(b, "SYSTEM STOP MERGES "+database+".flows")
	const together = 50
	for from := 1; from < older; from += together {
		var values []string
		for _, c := range columns {
			if c == "tick" || c == "start_ns" || c == "end_ns" {
				c += fmt.Sprintf(" + (%d + n) * 1000000000", from)
			}
			values = append(values, c)
		}
		server.Query(b, fmt.Sprintf("INSERT INTO %s.flows (stored, %s) SELECT %d, %s FROM %[1]s.seed ARRAY JOIN range(%[5]d) AS n",
			database, names, now.Add(time.Duration(from)*time.Second-time.Hour).UTC().Unix()/3600, strings.Join(values, ", "), min(together, older-from)))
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
	// The CPU time is the server's and ours, and holds on a busy machine too.
	timed := func(name string, work func()) (ours, theirs time.Duration) {
		began := time.Now()
		ours, theirs = testenv.CPUTime(), server.CPUTime()
		work()
		ours, theirs = testenv.CPUTime()-ours, server.CPUTime()-theirs
		b.ReportMetric(time.Since(began).Seconds(), name+"-s")
		b.ReportMetric((ours + theirs).Seconds(), name+"-cpu-s")
		return ours, theirs
	}
	perRow := func(name string, cpu time.Duration) {
		b.ReportMetric(float64(cpu)/(warmUp*benchFlows), name+"-cpu-ns/row")
	}
	began, used := d.now, server.CPUTime()
	write(warmUp, false)
	perRow("collector", writing)
	perRow("clickhouse-insert", server.CPUTime()-used)
	d.restart()
	ours, theirs := timed("warm-up", d.catchUp)
	perRow("analyzer", ours)
	perRow("clickhouse-read", theirs)
	perRow("analyzer-serial", judgingCPU(d, model.Span{Start: began, End: d.now}))
	write(1, true)
	write(3, false)
	timed("diagnosis", d.catchUp)
	if len(d.incidents) == 0 || len(d.incidents[0].Culprits) != 1 || d.incidents[0].Culprits[0].Src != "10.1.0.100" {
		b.Fatalf("found %+v", d.incidents)
	}
	service := query.New(d.store, d.State)
	timed("why", func() {
		_, err := service.Ask(b.Context(), "incidents/{id}", url.Values{"id": {"1"}})
		check(b, err)
	})
	timed("one-flow-all-history", func() {
		_, err := service.Ask(b.Context(), "flows", url.Values{"filter": {"dst host 10.2.0.0"}, "since": {now.UTC().Format(time.RFC3339)}})
		check(b, err)
	})
	b.Log(server.Query(b, "SELECT count() FROM "+database+".flows"), "rows")
	b.ReportMetric(0, "ns/op")
}
