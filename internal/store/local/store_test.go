package local

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

const start = storetest.Start

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// open returns a store that does nothing in the background unless asked to.
func open(t testing.TB, dir string, o Options) *Store {
	t.Helper()
	if o.FlushEvery == 0 {
		o.FlushEvery = time.Hour
	}
	s, err := Open(dir, o)
	check(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	check(t, s.Close())
	return open(t, s.dir, s.options)
}

// Flow n takes path n%leaves, which leaves the spine by port n%leaves.
const leaves = 20

var spine = model.NodeID(200)

var testPaths = func() (paths []*model.Path) {
	for n := range uint32(leaves * leaves) {
		in, out := n/leaves, n%leaves
		paths = append(paths, model.NewPath([]model.Step{
			{Node: model.NodeID(uint64(100 + in)), In: 1, Out: 49}, {Node: spine, In: in, Out: out}, {Node: model.NodeID(uint64(100 + out)), In: 49, Out: 2},
		}, false))
	}
	return paths
}()

func flowOf(n int) model.Flow {
	h := model.Mix(uint64(n), 1)
	return model.Flow{
		Src: model.Addr4([]byte{10, 1, byte(h>>8) % 20, byte(h)}), Dst: model.Addr4([]byte{10, 2, byte(n % leaves), byte(h >> 16)}),
		SrcPort: uint16(32768 + n%30000), DstPort: uint16(443 + n/30000), Proto: 6, Kind: model.PortFlow,
	}
}

// batch has one row of ten packets for each of the flows from first to before last.
func batch(at model.Time, width time.Duration, first, last int) *model.Batch {
	b := &model.Batch{Now: at.Add(width)}
	for n := first; n < last; n++ {
		h := model.Mix(uint64(n), uint64(at))
		row := model.FlowRow{
			Span: model.Span{Start: at, End: b.Now}, Flow: flowOf(n), Path: testPaths[n%len(testPaths)],
			Packets: 10, Bytes: 1000 + h%14000, DelayKind: model.InNodes,
		}
		row.Delay.Add(time.Duration(3000+h>>16%1000), 9)
		row.Delay.Add(time.Duration(5000+h>>32%9000), 1)
		for i := range 3 {
			d := time.Duration(1000 + h>>(8*i)%256)
			row.Hops = append(row.Hops, model.HopStats{DelaySum: 10 * d, DelayMax: d, Delays: 10})
		}
		b.Flows = append(b.Flows, row)
	}
	return b
}

type totals struct {
	rows, packets, bytes, delays, hopDelays uint64
	warnings                                string
}

func total(t testing.TB, s *Store, q store.Scan) (sum totals) {
	t.Helper()
	q.Warn = func(text string) { sum.warnings += text + "\n" }
	check(t, s.Flows(t.Context(), q, func(r *model.FlowRow) error {
		sum.rows++
		sum.packets += r.Packets
		sum.bytes += r.Bytes
		for _, b := range r.Delay.Bins {
			sum.delays += uint64(b.Count)
		}
		for _, h := range r.Hops {
			sum.hopDelays += uint64(h.Delays)
		}
		return nil
	}))
	return sum
}

var everything = store.Scan{Span: store.Always}

func warnings(t testing.TB, s *Store) string {
	t.Helper()
	info, err := s.Info(t.Context())
	check(t, err)
	return strings.Join(info.Warnings, "\n")
}

func files(t testing.TB, dir, pattern string) []string {
	t.Helper()
	names, err := filepath.Glob(filepath.Join(dir, pattern))
	check(t, err)
	return names
}

// fill writes one segment for each of n seconds.
func fill(t testing.TB, s *Store, from model.Time, n, flows int) {
	t.Helper()
	for i := range n {
		check(t, s.Append(batch(from.Add(time.Duration(i)*time.Second), time.Second, 0, flows)))
		check(t, s.Flush())
	}
}

func TestConformance(t *testing.T) {
	fresh := func(t *testing.T) store.Store { return open(t, t.TempDir(), Options{}) }
	t.Run("in memory", func(t *testing.T) { storetest.Run(t, fresh) })
	t.Run("reopened", func(t *testing.T) {
		storetest.RunSettled(t, fresh, func(t *testing.T, s store.Store) store.Store { return reopen(t, s.(*Store)) })
	})
	t.Run("merged", func(t *testing.T) {
		storetest.RunSettled(t, fresh, func(t *testing.T, any store.Store) store.Store {
			s := any.(*Store)
			check(t, s.Flush())
			byTable := map[*layout][]*segment{}
			for _, g := range s.planner().segments {
				byTable[g.layout] = append(byTable[g.layout], g)
			}
			for _, inputs := range byTable {
				check(t, s.run(t.Context(), &merge{inputs: inputs}))
			}
			return s
		})
	})
	t.Run("busy", func(t *testing.T) {
		storetest.Run(t, func(t *testing.T) store.Store { return open(t, t.TempDir(), Options{FlushEvery: time.Millisecond}) })
	})
}

func TestPruningLosesNothingAcrossRowGroups(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	b := batch(start, time.Second, 0, 2*groupRows+100)
	check(t, s.Append(b))
	check(t, s.Flush())
	one := flowOf(12345)
	for _, text := range []string{
		"host " + one.Src.String(), "dst host " + one.Dst.String(), "src net 10.1.9.0/24", "net 10.1.0.0/22 and not port 443",
		filter.OfFlow(one).String(), "dst port 444", "node 103 and portrange 33000-34000", "not src net 10.1.0.0/21",
	} {
		e, err := filter.Parse(text, nil)
		check(t, err)
		for _, place := range []model.Place{{}, {Node: spine, Port: 12345 % leaves}} {
			q := store.Scan{Span: store.Always, Filter: e, Place: place}
			var want uint64
			for i := range b.Flows {
				if q.HasFlow(&b.Flows[i]) {
					want += b.Flows[i].Bytes
				}
			}
			if got := total(t, s, q); got.bytes != want || want == 0 && !place.Node.Known() {
				t.Errorf("%s at %v: got %d bytes, want %d", text, place, got.bytes, want)
			}
		}
	}
}

func TestMergesKeepFilesFewAndRowsWhole(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, start, fanIn*fanIn+1, 5)
	before := total(t, s, everything)
	check(t, s.Tidy(t.Context()))
	if after := total(t, s, everything); after != before || after.rows != 5*(fanIn*fanIn+1) {
		t.Errorf("%+v became %+v", before, after)
	}
	if names := files(t, s.dir, "flows/*"); len(names) != 2 {
		t.Errorf("left %v", names)
	}
}

func TestAScanOutlivesTheMergeOfItsSegments(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, start, fanIn, 5)
	rows := 0
	check(t, s.Flows(t.Context(), everything, func(*model.FlowRow) error {
		if rows++; rows > 1 {
			return nil
		}
		check(t, s.Tidy(t.Context()))
		if names := files(t, s.dir, "flows/*.parquet"); len(names) != 1 {
			t.Errorf("a glob would find %v", names)
		}
		return nil
	}))
	if names := files(t, s.dir, "flows/*"); rows != 5*fanIn || len(names) != 1 {
		t.Errorf("saw %d rows and left %v", rows, names)
	}
}

func TestRollUpsKeepTotalsAndSpareIncidents(t *testing.T) {
	const flows, seconds = 3, 600
	now := start.Add(seconds * time.Second)
	s := open(t, t.TempDir(), Options{Now: func() model.Time { return now }})
	for i := range seconds {
		check(t, s.Append(batch(start.Add(time.Duration(i)*time.Second), time.Second, 0, flows)))
	}
	incident := model.Span{Start: start.Add(5 * time.Minute), End: start.Add(6 * time.Minute)}
	check(t, s.PutIncident(model.Incident{ID: "1", Span: incident}))
	check(t, s.Flush())
	want := total(t, s, everything)
	const fine = 180 // the incident, and a minute on each side
	for _, c := range []struct {
		later time.Duration
		rows  uint64
	}{{time.Minute, seconds}, {2 * time.Hour, fine + (seconds-fine)/10}, {24 * time.Hour, fine + (seconds-fine)/60}} {
		now = now.Add(c.later)
		check(t, s.Tidy(t.Context()))
		want.rows = flows * c.rows
		if got := total(t, s, everything); got != want {
			t.Errorf("%v later: got %+v, want %+v", c.later, got, want)
		}
		if got := total(t, s, store.Scan{Span: incident}); got.rows != flows*60 {
			t.Errorf("%v later the incident has %d rows", c.later, got.rows)
		}
	}
}

func TestRollUpsKeepSilencesAndExactTallies(t *testing.T) {
	s := open(t, t.TempDir(), Options{Now: func() model.Time { return start.Add(2 * time.Hour) }})
	for _, second := range []int{0, 1, 2, 6, 7} {
		b := batch(start.Add(time.Duration(second)*time.Second), time.Second, 0, 1)
		b.Flows[0].Tallies = []model.Tally{{Limit: time.Millisecond * time.Duration(1+second/6), Late: 1}}
		b.Coverage = []model.Coverage{{Span: b.Flows[0].Span, Received: 5}}
		b.Ports = []model.PortRow{{Span: b.Flows[0].Span, Bytes: 7, HopStats: model.HopStats{QueueMax: uint32(second)}}}
		check(t, s.Append(b))
	}
	check(t, s.Flush())
	check(t, s.Tidy(t.Context()))
	var got []any
	check(t, errors.Join(
		s.Flows(t.Context(), everything, func(r *model.FlowRow) error { got = append(got, r.Tallies[0]); return nil }),
		s.Coverage(t.Context(), everything, func(r *model.Coverage) error { got = append(got, r.Duration(), r.Received); return nil }),
		s.Ports(t.Context(), everything, func(r *model.PortRow) error { got = append(got, r.Bytes, r.QueueMax); return nil })))
	if text := fmt.Sprint(got); text != "[{1ms 3} {2ms 2} 3s 15 2s 10 35 7]" {
		t.Errorf("got %s", text)
	}
}

func TestRetentionByAge(t *testing.T) {
	s := open(t, t.TempDir(), Options{Retention: Retention{Keep: time.Hour}})
	second := model.Span{Start: start, End: start.Add(time.Second)}
	check(t, s.PutIncident(model.Incident{ID: "7", Span: second}))
	check(t, s.PutWindow(model.Window{SLO: "a", Span: second}))
	fill(t, s, start, 2, 5)
	fill(t, s, start.Add(2*time.Hour), 1, 5)
	check(t, s.Tidy(t.Context()))
	s = reopen(t, s)
	if got := total(t, s, everything); got.rows != 5 || len(files(t, s.dir, "*/*")) != 1 {
		t.Errorf("kept %d rows in %v", got.rows, files(t, s.dir, "*/*"))
	}
	if _, err := s.Incident(t.Context(), "7"); !errors.Is(err, store.ErrNotFound) || s.LastIncidentID() != 7 {
		t.Errorf("the old incident gives %v, and the last id is %d", err, s.LastIncidentID())
	}
}

func TestRetentionBySize(t *testing.T) {
	const limit, seconds = 600_000, 30
	s := open(t, t.TempDir(), Options{Retention: Retention{MaxBytes: limit}})
	for i := range 200 {
		at := start.Add(time.Duration(i))
		check(t, s.PutIncident(model.Incident{ID: fmt.Sprint(i + 1), Span: model.Span{Start: at, End: at}, Verdict: strings.Repeat("x", 2000)}))
	}
	fill(t, s, start, seconds, 1000)
	check(t, s.Tidy(t.Context()))
	s = reopen(t, s)
	info, err := s.Info(t.Context())
	check(t, err)
	if info.Bytes > limit || info.Span.Start == start || info.Span.End != start.Add(seconds*time.Second) {
		t.Errorf("kept %d bytes, from %s", info.Bytes, model.FormatSpan(info.Span))
	}
	_, oldest := s.Incident(t.Context(), "1")
	if _, newest := s.Incident(t.Context(), "200"); oldest == nil || newest != nil {
		t.Errorf("the oldest incident gives %v, and the newest %v", oldest, newest)
	}
}

func TestAWindowCanBeReplacedAfterItIsSealed(t *testing.T) {
	s := open(t, t.TempDir(), Options{Now: func() model.Time { return start.Add(time.Hour) }})
	for _, state := range []model.State{model.Met, model.Broken} {
		check(t, s.PutWindow(model.Window{SLO: "a", Span: model.Span{Start: start, End: start.Add(time.Second)}, State: state, Bps: 0.5}))
		s = reopen(t, s)
		var got []model.Window
		check(t, s.Windows(t.Context(), everything, func(w *model.Window) error { got = append(got, *w); return nil }))
		if len(got) != 1 || got[0].State != state || got[0].Bps != 0.5 || len(files(t, s.dir, "windows/*")) != 1 {
			t.Errorf("after %s: %+v", state, got)
		}
	}
}

func TestWindowsAreSealedAfterAClockThatWasFarAhead(t *testing.T) {
	dir := t.TempDir()
	for n, at := range []model.Time{start, start.Add(400 * 24 * time.Hour), start.Add(time.Hour)} {
		s := open(t, dir, Options{Now: func() model.Time { return at.Add(5 * time.Minute) }, Ageing: func() model.Time { return start }})
		check(t, s.PutWindow(model.Window{SLO: "a", Span: model.Span{Start: at, End: at.Add(time.Second)}}))
		check(t, s.Close())
		if names := files(t, dir, "windows/*"); len(names) != n+1 || len(s.windows.all) > 0 {
			t.Errorf("at %v, %d windows stay in memory beside %v", at.UTC(), len(s.windows.all), names)
		}
	}
}

func TestWindowsAreNotMergedAcrossALeap(t *testing.T) {
	dir := t.TempDir()
	at := func(now time.Duration, ago ...time.Duration) *Store {
		s := open(t, dir, Options{Now: func() model.Time { return start.Add(now + 5*time.Minute) }})
		for _, d := range ago {
			check(t, s.PutWindow(model.Window{SLO: "a", Span: model.Span{Start: start.Add(now - d), End: start.Add(now - d + time.Second)}}))
			check(t, s.Flush())
		}
		check(t, s.Tidy(t.Context()))
		check(t, s.Close())
		return s
	}
	at(0, 0)
	var many []time.Duration
	for i := range fanIn {
		many = append(many, time.Duration(i)*time.Second)
	}
	at(2*time.Hour, many...)
	if s := at(time.Hour, 0); len(s.windows.all) > 0 {
		t.Errorf("a window of the true time stays in memory beside %v", files(t, dir, "windows/*"))
	}
}

func TestRowsFromTheFutureGoBeforeTrueHistory(t *testing.T) {
	const seconds = 30
	now := func() model.Time { return start.Add(seconds * time.Second) }
	s := open(t, t.TempDir(), Options{Retention: Retention{MaxBytes: 600_000}, Now: now})
	fill(t, s, start.Add(400*24*time.Hour), seconds, 1000)
	fill(t, s, start, seconds, 1000)
	check(t, s.Tidy(t.Context()))
	if got := total(t, s, store.Scan{Span: model.Span{Start: now().Add(-3 * time.Second), End: now()}}); got.rows != 3000 {
		t.Errorf("%d rows are left of the last three seconds", got.rows)
	}
}

func TestWhatIsLearntSurvivesARestart(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	s.Remember("paths", []byte{0, 1})
	if got, err := reopen(t, s).Recall("paths"); err != nil || string(got) != "\x00\x01" {
		t.Errorf("got %q, %v", got, err)
	}
}

func TestAFolderHasOneOwner(t *testing.T) {
	s := open(t, filepath.Join(t.TempDir(), "odd name#1 100%"), Options{})
	_, err := Open(s.dir, Options{})
	if !errors.Is(err, ErrInUse) || !strings.Contains(err.Error(), fmt.Sprint(os.Getpid())) {
		t.Errorf("a second open gives %v", err)
	}
	fill(t, s, start, 1, 1)
	if got := total(t, reopen(t, s), everything); got.rows != 1 {
		t.Errorf("got %d rows", got.rows)
	}
}

func FuzzPathText(f *testing.F) {
	for _, text := range []string{"-", "", "...", "101(1>4) 2001:db8::1(>) (0>0)...", "1(2>"} {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		p, err := parsePath(text)
		if err != nil || p == nil {
			return
		}
		if again, err := parsePath(string(appendPath(nil, p))); err != nil || again.ID != p.ID {
			t.Errorf("%q is written as %q, which gives %v", text, appendPath(nil, p), err)
		}
	})
}
