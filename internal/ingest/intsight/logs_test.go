package intsight

import (
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

const (
	header = "epoch,eepoch,flow,psrc,pdst,path,plen,cps,sps,hds,ipkts,epkts,drops,ibytes,ebytes\n"
	// With one host each, s3's flows are h1>h3, h3>h1, h2>h3 and h3>h2.
	chain = `{"nodes": 3, "hosts_per_node": 1,
"node_links": [["s1", "s2"], ["s2", "s3"]],
"e2e_delay_slas": {"h1": {"h3": [20000, 3]}},
"bandwidth_slas": {"h1": {"h3": [163840, 1]}}}`
	chainLog = header + "100,60,1,1,3,0,3,---,---,000,200,200,0,200000,200000\n" +
		"101,61,1,1,3,0,3,-c-,s--,007,200,190,10,200000,190000\n" +
		"81,61,3,2,3,0,2,c-,--,000,5,6,4294967295,500,600\n" +
		"80,60,3,2,3,0,2,--,--,000,5,5,0,500,500\n"
)

func folder(t testing.TB, network, log string, more ...string) string {
	dir := t.TempDir()
	files := append([]string{"network.json", network, "logs/s3-reports.csv", log, "logs/s1-reports.csv", header, "logs/s2-reports.csv", ""}, more...)
	for file := range slices.Chunk(files, 2) {
		path := filepath.Join(dir, file[0])
		if err := errors.Join(os.MkdirAll(filepath.Dir(path), 0o755), os.WriteFile(path, []byte(file[1]), 0o644)); err != nil {
			t.Fatal(err)
		}
	}
	return dir
}

func readAll(t *testing.T, dir string) (logs *Logs, rows []model.FlowRow, warnings string) {
	t.Helper()
	logs, err := OpenLogs(dir, func(w string) { warnings += w + "\n" })
	if err != nil {
		t.Fatal(err)
	}
	for {
		row, err := logs.Next()
		if errors.Is(err, io.EOF) {
			return logs, rows, warnings
		}
		if len(rows) > 0 && row.Start < rows[len(rows)-1].Start || row.Start.Floor(wire.Epoch) != row.Start {
			t.Fatalf("row at %v is out of order or off the epochs", row.Start)
		}
		rows = append(rows, row.Clone())
	}
}

func marks(row *model.FlowRow, mark model.HopMarks, letter string) (text string) {
	for _, hop := range row.Hops {
		text += map[bool]string{true: letter, false: "-"}[hop.Marks&mark != 0]
	}
	return text
}

func summary(row *model.FlowRow) string {
	var path []string
	for _, s := range row.Path.Steps {
		path = append(path, s.Node.String())
	}
	return fmt.Sprintf("%d %s>%s %s %s %s %d/%d lost %d/%d %v", row.Start.Sub(0)/wire.Epoch, row.Flow.Src, row.Flow.Dst,
		strings.Join(path, ","), marks(row, model.Contended, "c"), marks(row, model.Suspect, "s"),
		row.Packets, row.Bytes, row.Lost, row.LostBytes, row.Tallies)
}

func summaries(rows []model.FlowRow) (lines []string) {
	for i := range rows {
		lines = append(lines, summary(&rows[i]))
	}
	return lines
}

var chainRows = []string{
	"0 10.0.1.1>10.0.3.3 1,2,3 --- --- 200/200000 lost 0/0 [{20ms 0}]",
	"0 10.0.2.2>10.0.3.3 2,3 -- -- 5/500 lost 0/0 []",
	"1 10.0.1.1>10.0.3.3 1,2,3 -c- s-- 190/190000 lost 10/10000 [{20ms 7}]",
	"1 10.0.2.2>10.0.3.3 2,3 c- -- 6/600 lost 0/0 []",
}

func TestLogsGiveRowsAndObjectives(t *testing.T) {
	logs, rows, warnings := readAll(t, folder(t, chain, chainLog))
	if got := summaries(rows); !slices.Equal(got, chainRows) || warnings != "" || rows[0].Sampling != model.Counted {
		t.Errorf("got %q, warnings %q, %v", got, warnings, rows[0].Sampling)
	}
	o := logs.Config().Objectives[0]
	want := model.LatencyTarget{Quantile: 1, Limit: 20 * time.Millisecond, Spare: 2}
	if o.Name != "h1-h3" || o.Latency[0] != want || o.Bandwidth != 20e6 || *o.Loss != (model.LossTarget{}) || o.Window != wire.Epoch {
		t.Errorf("objective %+v", o)
	}
	if !o.Match.Matches(&rows[0].Flow) || o.Match.Matches(&rows[1].Flow) || logs.Config().HostName(rows[1].Flow.Src) != "h2" {
		t.Error("the objective or the names do not fit the flows")
	}
}

func TestHowFilesWereSavedChangesNothing(t *testing.T) {
	for name, save := range map[string]func(string) string{
		"BOM and CRLF": func(s string) string { return "\ufeff" + strings.ReplaceAll(s, "\n", "\r\n") },
		"CR":           strings.NewReplacer("\n", "\r").Replace,
		"blank lines":  func(s string) string { return "\n" + strings.ReplaceAll(s, "\n", "\n \n") },
		"upper case":   strings.ToUpper,
		"UTF-16":       func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
		"spaces":       strings.NewReplacer(",", " , ").Replace,
		"no last LF":   strings.TrimSpace,
		"units":        strings.NewReplacer("[20000", `["20 ms"`, "[163840", `["20Mbps"`).Replace,
	} {
		logs, rows, warnings := readAll(t, folder(t, save(chain), save(chainLog)))
		if got := summaries(rows); !slices.Equal(got, chainRows) || warnings != "" || logs.Config().Objectives[0].Bandwidth != 20e6 {
			t.Errorf("%s: got %q, warnings %q", name, got, warnings)
		}
	}
}

func TestErrorsNameFileLineAndCause(t *testing.T) {
	for _, c := range [][3]string{
		{chain, header + "1,2,3\n", "s3-reports.csv line 2: expected 15 values"},
		{chain, strings.Replace(chainLog, "007", "x", 1), `s3-reports.csv line 3: hds: "x" is not a whole number`},
		{chain, strings.Replace(chainLog, "-c-", "-c", 1), `line 3: cps: "-c" is not - or c for each of the 3 hops`},
		{chain, strings.Replace(chainLog, "eepoch,", "", 1), `line 1: the header has no column "eepoch"`},
		{chain, strings.Replace(chainLog, "101,", "#VALUE!,", 1), `line 3: epoch: "#value!" is not a whole number`},
		{chain, strings.Repeat("x", 5000), "line 1: over 4096 bytes long"},
		{strings.Replace(chain, `"s3"`, `"s9"`, 1), chainLog, `network.json line 2: node_links: "s9" is not one of s1 to s3`},
		{strings.Replace(chain, "[20000, 3]", "[20000]", 1), chainLog, "line 3: h3: expected [microseconds, late packets]"},
		{strings.Replace(chain, `"nodes": 3,`, "", 1), chainLog, `"nodes" is missing`},
		{chain[:70], chainLog, "network.json line 2: not valid JSON"},
	} {
		if _, err := OpenLogs(folder(t, c[0], c[1]), nil); err == nil || !strings.Contains(err.Error(), c[2]) {
			t.Errorf("got %v, want %s", err, c[2])
		}
	}
	if _, err := OpenLogs(t.TempDir(), nil); err == nil || !strings.Contains(err.Error(), "no IntSight logs") {
		t.Errorf("an empty folder gave %v", err)
	}
}

func TestDoubtfulLogsWarn(t *testing.T) {
	for _, c := range []struct {
		network, extra, want string
		rows                 int
	}{
		{chain, "102,62,1,1,3,0", "line 6: cut off", 4},
		{chain, "102,62,1,1,3,0,3,---,---,000,200,200,0,200000,200", "line 6: cut off", 4},
		{chain, "80,60,3,2,3,0,2,--,--,000,5,5,0,500,500\n", "1 report logged twice", 4},
		{chain, "4000000,62,1,1,3,0,3,---,---,000,1,1,0,9,9\n102,62,1,1,3,0,3,---,---,000,1,1,0,9,9\n", "did a switch restart", 5},
		{chain, "102,62,99,1,3,0,3,---,---,000,1,1,0,9,9\n", "does not explain 1 flow id", 5},
		{chain, "102,62,1,1,3,0,4,----,----,000,1,1,0,9,9\n", "s1 to s3 in 4 hops", 5},
		{strings.Replace(chain, `node": 1`, `node": 3`, 1), "", "showing all flows by number", 4},
		{strings.Replace(chain, "delay_slas", "delay_sla", 1), "", `did you mean "e2e_delay_slas"`, 4},
	} {
		if _, rows, warnings := readAll(t, folder(t, c.network, chainLog+c.extra)); !strings.Contains(warnings, c.want) || len(rows) != c.rows {
			t.Errorf("got %d rows and %q, want %d and %q", len(rows), warnings, c.rows, c.want)
		}
	}
}

func TestEqualCostHopsStayUnresolved(t *testing.T) {
	diamond := `{"nodes": 5, "hosts_per_node": 1, "node_links": [["s1","s2"],["s1","s4"],["s2","s5"],["s4","s5"],["s5","s3"]]}`
	_, rows, warnings := readAll(t, folder(t, diamond, "9,9,1,1,3,0,4,-c--,----,0,1,1,0,9,9\n"))
	if got := summary(&rows[0]); !strings.Contains(got, " 1,,5,3 ") || !strings.Contains(warnings, "equal-cost") {
		t.Errorf("got %s, warnings %q", got, warnings)
	}
	if rows[0].Sampling != model.WhenEventful {
		t.Errorf("a log of only troubled epochs is %q", rows[0].Sampling)
	}
}

func TestReorderingIsNotLoss(t *testing.T) {
	log := "9,9,1,1,3,0,3,---,---,0,79,78,1,790,780\n10,10,1,1,3,0,3,---,---,0,1,1,0,10,10\n" +
		"9,10,1,1,3,0,3,---,---,0,80,1,79,800,10\n10,10,1,1,3,0,3,---,---,0,80,79,1,800,790\n"
	_, rows, _ := readAll(t, folder(t, chain, log))
	var packets, lost, lostBytes uint64
	for _, row := range rows {
		packets, lost, lostBytes = packets+row.Packets, lost+row.Lost, lostBytes+row.LostBytes
	}
	if packets != 159 || lost != 1 || lostBytes != 10 {
		t.Errorf("%d packets, %d lost, %d bytes lost; want 159, 1, 10", packets, lost, lostBytes)
	}
}

func TestClocksAlignWithinAnEpoch(t *testing.T) {
	for seed := range uint64(100) {
		rng := rand.New(rand.NewPCG(seed, 1))
		ahead := make([]float64, 3+rng.IntN(8))
		for i := range ahead {
			ahead[i] = 200 * rng.Float64()
		}
		var reports []wire.Report
		add := func(src, dst int, at, queued float64) {
			r := wire.Report{Epoch: uint32(at + ahead[src]), EgressEpoch: uint32(at + queued + ahead[dst]), Dst: uint16(dst)}
			if r.Src = uint16(src); queued > 0 {
				r.Contention = 1
			}
			reports = append(reports, r)
		}
		for dst := 1; dst < len(ahead); dst++ {
			src := rng.IntN(dst)
			for i := range 100 { // most of the run is spent in a long queue
				add(src, dst, 1000*rng.Float64(), float64(min(i/30, 1))*5*rng.Float64())
			}
		}
		rng.Shuffle(len(reports), reflect.Swapper(reports))
		c, groups := alignClocks(reports)
		for n := range ahead {
			if miss := float64(c[uint16(n)]-c[0]) - (ahead[n] - ahead[0]); miss < -1 || miss > 1 || len(groups) != 1 {
				t.Fatalf("seed %d: node %d is off by %.2f epochs, in %d groups", seed, n, miss, len(groups))
			}
		}
	}
}

func TestPublishedRunMatchesThePapersTable(t *testing.T) {
	logs, rows, warnings := readAll(t, testenv.Shared(t, "data/intsight/e2edelay"))
	if read, rejected := logs.Reports(); len(rows) != 4794 || read != 4794 || rejected != 0 || warnings != "" {
		t.Fatalf("%d rows of %d, %d rejected, warnings %q", len(rows), read, rejected, warnings)
	}
	data, err := os.ReadFile(testenv.Shared(t, "data/intsight/fig5b.csv"))
	if err != nil {
		t.Fatal(err)
	}
	table, err := csv.NewReader(strings.NewReader(string(data))).ReadAll()
	if err != nil {
		t.Fatal(err)
	}
	// The paper counts from another origin, at which its earliest row is epoch 464.
	colours := map[string]string{"Red": "h1-h10", "Teal": "h4-h7", "Green": "h6-h7", "Orange": "h6-h9"}
	var got, want []string
	for _, line := range table[1:] {
		epoch, _ := strconv.Atoi(line[2])
		want = append(want, fmt.Sprint(colours[line[0]], " ", epoch-464, " ", line[3], " ", line[4], " ", line[5]))
	}
	var origin model.Time
	for i := range rows {
		row := &rows[i]
		if cps, sps := marks(row, model.Contended, "c"), marks(row, model.Suspect, "s"); strings.Trim(cps+sps, "-") != "" {
			if origin == 0 {
				origin = row.Start
			}
			late, _ := row.Late(20 * time.Millisecond)
			name := logs.Config().HostName(row.Flow.Src) + "-" + logs.Config().HostName(row.Flow.Dst)
			got = append(got, fmt.Sprint(name, " ", int(row.Start.Sub(origin)/wire.Epoch), " ", cps, " ", sps, " ", late))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	if !slices.Equal(got, want) {
		t.Errorf("got  %q\nwant %q", got, want)
	}
}

func TestTextLogsMatchCSV(t *testing.T) {
	published := testenv.Shared(t, "data/intsight/e2edelay")
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(published)); err != nil {
		t.Fatal(err)
	}
	tables, _ := filepath.Glob(filepath.Join(dir, "logs", "*.csv"))
	for _, path := range tables {
		if err := os.Remove(path); err != nil {
			t.Fatal(err)
		}
	}
	_, want, _ := readAll(t, published)
	for _, path := range []string{dir, filepath.Join(dir, "logs"), filepath.Join(dir, "network.json")} {
		if _, got, _ := readAll(t, path); len(tables) != 5 || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: %d rows differ from the %d of the CSV files", path, len(got), len(want))
		}
	}
}

func FuzzOpenLogs(f *testing.F) {
	f.Add(chain, chainLog, "[ 102=>  70: 1] (1 => 2, p=0, len=2, cps=   c-, sps=   --) hd=000 pkts=0001=>0001(000) bits=00000784=>00000784\n")
	f.Fuzz(func(t *testing.T, network, table, text string) {
		logs, err := OpenLogs(folder(t, network, table, "logs/s4-reports.txt", text), nil)
		for err == nil {
			var row *model.FlowRow
			if row, err = logs.Next(); err == nil && (row.Start < 0 || len(row.Hops) != len(row.Path.Steps)) {
				t.Fatalf("bad row %+v", row)
			}
		}
	})
}
