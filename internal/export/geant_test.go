package export_test

import (
	"bytes"
	"context"
	"fmt"
	"io"
	"math"
	"regexp"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const geantDB = "int_telemetry_db"

func run(t testing.TB, args ...string) {
	t.Helper()
	var out bytes.Buffer
	if code := cli.Run(t.Context(), args, nil, &out, &out); code != 0 {
		t.Fatalf("%v exits %d: %s", args, code, &out)
	}
}

func capture(t testing.TB, passes []pass) string {
	var file bytes.Buffer
	w := source.NewWriter(&file)
	outer := packet.IP{Src: model.Addr4([]byte{192, 0, 2, 3}), Dst: model.Addr4([]byte{192, 0, 2, 9}), TTL: 64}
	for i := range passes {
		at := model.Time(1_700_000_000e9).Add(time.Duration(i) * packetGap)
		check(t, w.Write(at, packet.AppendUDPFrame(nil, &outer, 0, 8090, passes[i].report(nil))))
	}
	check(t, w.Flush())
	return writeFile(t, file.String())
}

func TestGEANTsDashboardGetsTheRightNumbers(t *testing.T) {
	t.Parallel()
	testenv.RealTime(t, testGEANTsDashboardGetsTheRightNumbers)
}

func testGEANTsDashboardGetsTheRightNumbers(t testing.TB) {
	db := startInflux(t, "")
	db.query("", "CREATE DATABASE neighbour")
	db.query("", "CREATE DATABASE "+geantDB)
	db.query("", "CREATE RETENTION POLICY stale ON "+geantDB+" DURATION 1d REPLICATION 1")

	var sent, mine []pass
	for n := range 400 {
		if n != 100 { // a lost report
			sent = append(sent, passOf(n))
		}
	}
	sent[200], sent[201] = sent[201], sent[200]
	for _, p := range sent {
		if p.dst == 2 {
			mine = append(mine, p)
		}
	}

	var log, points logBuffer
	ctx, stop := context.WithCancel(t.Context())
	defer stop()
	exit := make(chan int, 1)
	host, port, _ := strings.Cut(db.addr, ":")
	go func() {
		exit <- cli.Run(ctx, []string{"geant", "eth0", "-H", host, "-INFP", port, "-T", "50", "50", "50", "50", "50", "100", "-P", "0", "-l_rap", "10",
			"--clear", "yes", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data", t.TempDir()}, nil, &points, &log)
	}()
	eventually(t, "it serves", func() bool { return strings.Contains(log.String(), "serving") || len(exit) > 0 })
	listening := regexp.MustCompile(`udp=(\S+)`).FindStringSubmatch(log.String())
	if listening == nil {
		t.Fatal(log.String())
	}
	run(t, "replay", capture(t, sent), "--to", listening[1])
	eventually(t, "all are written", func() bool {
		return db.total(geantDB, "count", "SELECT count(seq) FROM int_telemetry") == float64(len(sent)) && strings.Count(points.String(), "int_telemetry,") >= 4*len(sent)
	})
	if stop(); <-exit != 0 || strings.Count(points.String(), "int_telemetry,") != 4*len(sent) {
		t.Errorf("it printed %d points, and logged:\n%s", strings.Count(points.String(), "int_telemetry,"), log.String())
	}

	const hosts = `("srcip" =~ /^10\.0\.1\.1$/ AND "dstip" =~ /^10\.0\.2\.2$/)`
	for q, want := range map[string]string{
		`SHOW DATABASES`: "[map[name:neighbour] map[name:int_telemetry_db]]",
		`SHOW TAG VALUES ON "int_telemetry_db" WITH KEY = "srcip"`:                                  "[map[key:srcip value:10.0.1.1]]",
		`SHOW TAG VALUES ON "int_telemetry_db" WITH KEY = "dstip" WHERE "srcip" =~ /^10\.0\.1\.1$/`: "[map[key:dstip value:10.0.2.2] map[key:dstip value:10.0.2.3]]",
		`SHOW TAG VALUES ON "int_telemetry_db" WITH KEY = "hop_index" WHERE ` + hosts:               "[map[key:hop_index value:0] map[key:hop_index value:1] map[key:hop_index value:2]]",
	} {
		if got := fmt.Sprint(db.query(geantDB, q)); got != want {
			t.Errorf("%s: %s", q, got)
		}
	}
	var types []string
	for _, row := range db.query(geantDB, "SHOW FIELD KEYS FROM int_telemetry") {
		types = append(types, fmt.Sprint(row["fieldKey"], ":", row["fieldType"]))
	}
	if got := strings.Join(types, " "); got != "delay:float dstts:float hop_delay:integer hop_jitter:integer link_delay:integer origts:float reordering:float seq:float sink_jitter:float" {
		t.Error(got)
	}
	if policies := db.query(geantDB, "SHOW RETENTION POLICIES"); len(policies) != 1 {
		t.Errorf("the database was not cleared: %v", policies)
	}

	const lately = " AND time >= now() - 15m GROUP BY time(1s) fill(null)"
	// panel checks each second's mean against the packets that the packet-rate panel puts in that second.
	rates := db.query(geantDB, `SELECT count("dstts") FROM "int_telemetry" WHERE `+hosts+lately)
	panel := func(field, filter string, value func(p, before *pass) float64) {
		t.Helper()
		means := map[any]any{}
		for _, row := range db.query(geantDB, `SELECT mean("`+field+`") FROM "int_telemetry" WHERE `+hosts+filter+lately) {
			means[row["time"]] = row["mean"]
		}
		next := 0
		for _, second := range rates {
			count, _ := second["count"].(float64)
			var sum, n float64
			for end := next + int(count); next < end; next++ {
				if next > 0 || strings.HasSuffix(field, "delay") {
					sum, n = sum+value(&mine[next], &mine[max(next-1, 0)]), n+1
				}
			}
			if got, ok := means[second["time"]].(float64); ok != (n > 0) || ok && math.Abs(got-sum/n) > 1e-3 {
				t.Errorf("mean(%s)%s is %v, want %v", field, filter, got, sum/n)
			}
		}
		if next != len(mine) {
			t.Fatalf("the packet rate adds up to %d, want %d", next, len(mine))
		}
	}
	between := func(from, to uint64) float64 { return float64(int64(to - from)) }
	panel("delay", "", func(p, _ *pass) float64 { return between(p.ingress[0], p.ingress[2]) })
	panel("sink_jitter", "", func(p, before *pass) float64 { return between(before.ingress[2], p.ingress[2]) })
	panel("reordering", "", func(p, before *pass) float64 { return float64(p.number - before.number - 1) })
	for i := range 3 {
		hop := fmt.Sprintf(` AND "hop_index" =~ /^%d$/`, i)
		panel("hop_delay", hop, func(p, _ *pass) float64 { return float64(p.latency[i]) })
		panel("hop_jitter", hop, func(p, before *pass) float64 { return between(before.ingress[i], p.ingress[i]) })
		if i > 0 {
			panel("link_delay", hop, func(p, _ *pass) float64 { return between(p.ingress[i-1], p.ingress[i]) })
		}
	}
	table := db.query(geantDB, `SELECT * FROM "int_telemetry" WHERE `+hosts+` ORDER BY time DESC LIMIT 10`)
	last, found := mine[len(mine)-1], false
	for _, row := range table {
		found = found || row["seq"] == float64(last.number) && row["origts"] == float64(last.ingress[0]) && row["dstts"] == float64(last.ingress[2]) &&
			row["srcp"] == "54474" && row["dstp"] == "17000" && row["protocol"] == "17" && row["hop_index"] == nil
	}
	if len(table) != 10 || !found {
		t.Errorf("the table lacks the last packet: %v", table)
	}
}

// GÉANT's own program on bmv2, whose switches each count from their own start.
func TestUnrelatedClocksGiveNoDelay(t *testing.T) {
	t.Parallel()
	file := testenv.Shared(t, "data/captures/bmv2-geant-int10.pcap")
	db := startInflux(t, "")
	s := collect(t, server.Options{Config: parseConfig(t, "influxdb: {url: %q, geant: true}", db.url())})
	run(t, "replay", file, "--to", s.Addrs()[0].String())
	db.reaches(35, "hopsight", "count", "SELECT count(dstts) FROM int_telemetry")
	shows(t, s, "/api/v1/doctor", "35 packets went to int_telemetry without delay")
	if rows := db.query("hopsight", "SELECT delay, link_delay FROM int_telemetry"); len(rows) > 0 {
		t.Errorf("delays between unrelated clocks: %v", rows)
	}
	// The first report's latencies are 1123 and 576 us, and then the sink's uptime.
	for hop, want := range []float64{1_123_000, 576_000, 1_216_000} {
		if got := db.total("hopsight", "first", fmt.Sprintf("SELECT first(hop_delay) FROM int_telemetry WHERE hop_index = '%d'", hop)); got != want {
			t.Errorf("hop %d took %v ns, want %v", hop, got, want)
		}
	}
}

func TestNothingIsLostAcrossAnOutage(t *testing.T) {
	t.Parallel()
	testenv.RealTime(t, testNothingIsLostAcrossAnOutage)
}

func testNothingIsLostAcrossAnOutage(t testing.TB) {
	db := startInflux(t, "")
	s := collect(t, server.Options{Config: parseConfig(t, "influxdb: {url: %q, database: %s, geant: true}", db.url(), geantDB)})
	const before, during, after = 200, int(10 * time.Second / packetGap), 100
	sendPackets(t, s, 0, before)
	eventually(t, "some are written", func() bool { return db.total(geantDB, "count", "SELECT count(dstts) FROM int_telemetry") > 0 })
	db.kill()
	sendPackets(t, s, before, before+during)
	shows(t, s, "/api/v1/doctor", "Writing to influxdb "+db.addr+" has failed since")
	shows(t, s, "/metrics", `hopsight_export_up{to="influxdb `+db.addr+`"} 0`)
	db.start()
	const all = before + during + after
	sendPackets(t, s, before+during, all)
	shows(t, s, "/metrics", `hopsight_export_up{to="influxdb `+db.addr+`"} 1`)
	for q, want := range map[string]int{
		"SELECT count(dstts) AS n FROM int_telemetry":                   all,
		"SELECT sum(seq) AS n FROM int_telemetry":                       all * (all - 1) / 2,
		"SELECT count(hop_delay) AS n FROM int_telemetry":               3 * all,
		"SELECT sum(packets) AS n FROM hopsight_flow":                   all,
		"SELECT sum(packets) AS n FROM hopsight_port WHERE node = '2'":  all,
		"SELECT sum(received) AS n FROM hopsight_sender WHERE node='3'": all,
	} {
		db.reaches(float64(want), geantDB, "n", q)
	}
}

func TestGEANTRefusesBadSettings(t *testing.T) {
	for _, c := range []struct{ variable, value, want string }{
		{"INT_PORT", "80900", `INT_PORT: "80900" is not a port`},
		{"INFLUX_PORT", "http", `INFLUX_PORT: "http" is not a port`},
		{"EVENT_PERIOD", "NaN", "EVENT_PERIOD"},
		{"LOG_LEVEL", "loud", "not a log level"},
		{"INFLUX_ADDRESS", "http://me:hunter2@127.0.0.1", "must not hold a login"},
	} {
		t.Run(c.variable, func(t *testing.T) {
			t.Setenv(c.variable, c.value)
			var out strings.Builder
			ctx, cancel := context.WithCancel(t.Context())
			cancel()
			code := cli.Run(ctx, []string{"geant", "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0", "--data", t.TempDir()}, nil, io.Discard, &out)
			if code != 2 || !strings.Contains(out.String(), c.want) || strings.Contains(out.String(), "hunter2") {
				t.Errorf("exit %d: %s", code, &out)
			}
		})
	}
}
