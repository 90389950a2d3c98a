package pipeline

import (
	"bytes"
	"compress/gzip"
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

const geantLine = "int_telemetry,srcip=192.0.2.1,dstip=192.0.2.2,srcp=54474,dstp=17000 origts=78325098270654,dstts=1605187313616122575," +
	"seq=1031173654,delay=1605108988517851921, sink_jitter=128891,reordering=0 1605187313616122575"

func analyzeText(t testing.TB, text string) (r *Result, warnings []string, err error) {
	cfg, err := config.Parse("f", []byte("slos: [{name: web, match: {dport: 17000}, latency: {max: 20ms}}]"))
	if err != nil {
		t.Fatal(err)
	}
	r, err = Analyze(t.Context(), []string{"-"}, Options{Config: cfg, Stdin: strings.NewReader(text), Warn: func(w string) { warnings = append(warnings, w) }})
	return r, warnings, err
}

// geantExport is a minute of packets over three hops. For a second, the middle one holds them 30 ms longer.
func geantExport(sourceClock func(t int64) int64, swapped bool) (lines []string) {
	const tags, start, ms = "int_telemetry,srcip=192.0.2.1,dstip=192.0.2.2,scrp=54474,dstp=17000,protocol=17", 1605187300e9, int64(time.Millisecond)
	for n := range int64(3000) {
		sent, held := start+n*20*ms, int64(0)
		if n/50 == 30 {
			held = 30 * ms
		}
		t := []int64{sourceClock(sent), sent + 2*ms, sent + 5*ms + held}
		arrived := t[2]
		if swapped {
			slices.Reverse(t)
		}
		lines = append(lines, fmt.Sprintf("%s origts=%d, dstts=%d,delay=%d,seq=%d %d", tags, t[0], t[2], t[2]-t[0], n, arrived),
			fmt.Sprintf("%s,hop_index=0 hop_delay=9i %d", tags, arrived))
		for i := 1; i < 3; i++ {
			lines = append(lines, fmt.Sprintf("%s,hop_index=%d hop_delay=9i,link_delay=%di %d", tags, i, t[i]-t[i-1], arrived))
		}
	}
	return lines
}

// byField rewrites lines as influx_inspect exports them: one field to a line, in order of series.
func byField(lines []string) (out []string) {
	for _, line := range lines {
		parts := strings.Fields(strings.ReplaceAll(line, ", ", ","))
		for field := range strings.SplitSeq(parts[1], ",") {
			out = append(out, parts[0]+" "+field+" "+parts[2])
		}
	}
	slices.Sort(out)
	return append([]string{"# INFLUXDB EXPORT: all", "# DDL", "CREATE DATABASE int_telemetry_db WITH NAME autogen", "# DML"}, out...)
}

func TestLineProtocolGivesDelayOrItsVariation(t *testing.T) {
	inStep := func(t int64) int64 { return t }
	uptime := func(t int64) int64 { return t - 1605108988517851921 }
	drifting := func(t int64) int64 { return uptime(t) - (t-1605187300e9)/10_000 }
	for name, c := range map[string]struct {
		lines       []string
		worst       time.Duration
		finding, at string
	}{
		"in step":           {geantExport(inStep, false), 35 * time.Millisecond, "", "hop1"},
		"unrelated":         {geantExport(uptime, false), 30 * time.Millisecond, "unrelated", "hop1"},
		"drifting":          {geantExport(drifting, false), 30 * time.Millisecond, "unrelated", "hop1"},
		"wrapping":          {geantExport(func(t int64) int64 { return t % (1 << 32) }, false), 30 * time.Millisecond, "unrelated", "hop1"},
		"a field to a line": {byField(geantExport(uptime, false)), 30 * time.Millisecond, "50.9 years", "hop1"},
		"sink first":        {geantExport(inStep, true), 35 * time.Millisecond, "took the sink for the source", ""},
	} {
		r, warnings, err := analyzeText(t, strings.Join(c.lines, "\n"))
		if err != nil || len(warnings) > 0 || len(r.Incidents) != 1 {
			t.Fatalf("%s: %v %v %+v", name, err, warnings, r)
		}
		in, findings := r.Incidents[0], fmt.Sprint(r.Senders[0].Findings)
		if (r.Summary.Flows[0].Max-c.worst).Abs() > 10*time.Microsecond || r.Summary.Packets != 3000 || in.Affected[0].Late != 50 ||
			!strings.Contains(findings, c.finding) || c.finding == "" && findings != "[]" {
			t.Errorf("%s: %+v, %+v, %s", name, r.Summary.Flows[0], in.Affected, findings)
		}
		if node, _, _ := strings.Cut(in.At.Node, "["); node != c.at || in.Confidence == model.High || len(in.Culprits) > 0 {
			t.Errorf("%s: %+v", name, in)
		}
		if above := strings.Contains(r.SLOs[0].Measured, model.AboveFloor.String()); above != (c.worst == 30*time.Millisecond) {
			t.Errorf("%s: measured %s", name, r.SLOs[0].Measured)
		}
	}
}

func TestBadLinesAreNamedAndTheRestUsed(t *testing.T) {
	text := "\ufeff" + strings.Join([]string{
		geantLine, "", "cpu load=1 5", strings.Replace(geantLine, "192.0.2.1", "nobody", 1), strings.Replace(geantLine, "delay=1", "delay=9e9", 1),
		"int_telemetry," + strings.Repeat("x", 2<<20), strings.Replace(geantLine, " 16051873136", " 16051873137", 1), geantLine[:len(geantLine)-6],
	}, "\r\n")
	var zipped bytes.Buffer
	w := gzip.NewWriter(&zipped)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	r, warnings, err := analyzeText(t, zipped.String())
	if err != nil || r.Input.Packets != 7 || r.Input.Records != 2 || r.Input.Rejected != 4 || len(warnings) != 4 || r.Summary.Packets != 2 ||
		warnings[0] != `standard input line 4: bad srcip: "nobody"` {
		t.Errorf("%v %q %+v", err, warnings, r)
	}
}

func FuzzLineProtocol(f *testing.F) {
	f.Add(geantLine)
	f.Add(strings.Join(geantExport(func(int64) int64 { return 1 }, false)[:8], "\n"))
	f.Fuzz(func(t *testing.T, text string) {
		r, _, err := analyzeText(t, "# INFLUXDB EXPORT\n"+text)
		if err == nil && (r.Summary.Packets > r.Input.Records || r.Input.Records+r.Input.Rejected > r.Input.Packets) {
			t.Errorf("%+v", r.Input)
		}
	})
}
