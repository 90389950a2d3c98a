package query_test

import (
	"context"
	"encoding/json"
	"errors"
	"math"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/memory"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

const slot = 100 * time.Millisecond

func at(d time.Duration) model.Time { return storetest.Start.Add(d) }

func span(from, to time.Duration) model.Span { return model.Span{Start: at(from), End: at(to)} }

func flow(src string, sport uint16) model.Flow {
	return model.Flow{Src: model.AddrOf(netip.MustParseAddr(src)), Dst: model.AddrOf(netip.MustParseAddr("10.3.0.1")),
		Proto: 6, SrcPort: sport, DstPort: 443, Kind: model.PortFlow}
}

var (
	path                    = model.NewPath([]model.Step{{Node: model.NodeID(1), Out: 2}, {Node: model.NodeID(2), In: 1, Out: 4}}, false)
	web, backup, unanswered = flow("10.1.0.1", 40000), flow("10.1.0.2", 40000), flow("10.1.0.3", 40000)
)

// fabric is a minute of three flows of 1 Mbit/s. From 30 s to 31 s backup sends
// 50 Mbit/s and web waits 30 ms; node 2's port also queues for one slot every
// 5 s; unanswered's telemetry cannot show loss; node 2 stops reporting at 50 s.
func fabric() (*query.Service, *query.State, *memory.Store) {
	history := memory.New(memory.DefaultBytes)
	for t := time.Duration(0); t < time.Minute; t += slot {
		burst, now := t.Truncate(time.Second) == 30*time.Second, span(t, t+slot)
		b := &model.Batch{}
		delay := 10 * time.Microsecond
		if burst {
			delay = 30 * time.Millisecond
		}
		port := model.PortRow{Span: now, Place: path.Place(1), HopStats: model.HopStats{Delays: 1, DelaySum: delay, DelayMax: delay}}
		if t%(5*time.Second) == 0 && !burst {
			port.DelayMax = 800 * time.Microsecond
		}
		for _, f := range []model.Flow{web, backup, unanswered} {
			r := model.FlowRow{Span: now, Flow: f, Path: path, Packets: 10, Bytes: 12500, DelayKind: model.InNodes, ShowsLoss: f != unanswered}
			if r.Delay.Add(delay, 10); burst && f == backup {
				r.Bytes *= 50
			}
			b.Flows, port.Bytes, port.Packets = append(b.Flows, r), port.Bytes+r.Bytes, port.Packets+10
		}
		b.Ports = []model.PortRow{port}
		for node := range uint64(2) {
			if node == 0 || t < 50*time.Second {
				b.Coverage = append(b.Coverage, model.Coverage{Span: now, Sender: model.Sender{Node: model.NodeID(node + 1)}, Received: 30, Sequenced: true})
			}
		}
		b.Events = []model.Event{{Span: now, Kind: model.LoopEvent, Flow: flow("10.9.9.9", 1), Drop: model.Drop{At: path.Place(0), Inferred: true}, Count: 1, Path: path}}
		_ = history.Append(b)
		_ = history.PutWindow(model.Window{SLO: "web", Span: now, State: map[bool]model.State{true: model.Broken, false: model.Met}[burst], Packets: 10})
	}
	names := model.Unnamed{}
	_ = history.PutIncident(model.Incident{ID: "7", Span: span(30*time.Second, 31*time.Second), Cause: model.Contention,
		At: model.Location{PlaceLabel: path.Place(1).Label(names)}, Breaches: []model.Breach{{SLO: "web"}},
		Affected: []model.Affected{{FlowLabel: web.Label(names)}}, Culprits: []model.Culprit{{FlowLabel: backup.Label(names)}}})
	state := &query.State{Live: true, Now: at(time.Minute), SLOs: []model.Standing{{Name: "web", State: model.Met}}, Config: &config.Config{
		Nodes: []config.Node{{ID: model.NodeID(2), Name: "leaf2", Ports: []config.Port{{ID: 4, Name: "Ethernet4", Speed: 1e8}}}, {ID: model.NodeID(9), Name: "spare"}},
		Objectives: []model.Objective{{Name: "web", Match: model.Match{Src: netip.MustParsePrefix("10.1.0.1/32")},
			Latency: []model.LatencyTarget{{Quantile: 0.95, Limit: 5 * time.Millisecond}}}},
	}}
	return query.New(history, func() query.State { return *state }), state, history
}

func values(params ...string) url.Values {
	v := url.Values{}
	for _, p := range params {
		name, value, _ := strings.Cut(p, "=")
		v.Add(name, value)
	}
	return v
}

func ask[T any](t *testing.T, s *query.Service, path string, params ...string) *T {
	t.Helper()
	answer, err := s.Ask(t.Context(), path, values(params...))
	if err != nil {
		t.Fatalf("%s %q: %v", path, params, err)
	}
	return answer.(*T)
}

func TestTimes(t *testing.T) {
	s, _, _ := fabric()
	for text, want := range map[string]time.Duration{
		"30s": 30 * time.Second, "-1m": 0, "2min ago": -time.Minute, "1d12h": time.Minute - 36*time.Hour, "+3.5s": 3500 * time.Millisecond,
		"02:14": 0, "02:14:07.12": 7120 * time.Millisecond, "23:14": -3 * time.Hour, "03:14+01:00": 0, "2026-01-05 02:14:07.12 UTC": 7120 * time.Millisecond,
		"2026-01-05T03:14:07+01:00": 7 * time.Second, "2026-01-05": -134 * time.Minute, "1767579241.5": 1500 * time.Millisecond,
	} {
		if got := ask[query.Events](t, s, "events", "since="+text, "kind=drop").Range.Start; got != at(want) {
			t.Errorf("%s is %s, want %s", text, got.UTC(), at(want).UTC())
		}
	}
}

func TestMistakesNameTheParameter(t *testing.T) {
	s, _, _ := fabric()
	for _, params := range [][]string{
		{"since=yesterday"}, {"since=15"}, {"since=9999-01-01"}, {"since=NaNd"}, {"since=1m", "until=2m"}, {"sinse=1m"}, {"limit=0"}, {"limit=1001"},
		{"limit=1", "limit=2"}, {"sort=size"}, {"filter=udp prot 53"}, {"node=laef2"}, {"port=Ethernet5", "node=leaf2"}, {"cursor=zzz"},
	} {
		_, err := s.Ask(t.Context(), "flows", values(params...))
		if mistake, ok := errors.AsType[*query.ParamError](err); !ok || !strings.HasPrefix(params[0], mistake.Param+"=") {
			t.Errorf("%q gave %v", params, err)
		}
	}
}

func TestIsItTheNetwork(t *testing.T) {
	s, _, _ := fabric()
	for _, c := range []struct {
		want   query.Blame
		says   string
		params []string
	}{
		{query.Yes, "Incident 7", []string{"filter=host 10.1.0.1"}},
		{query.Yes, "Incident 7", []string{"filter=host 10.1.0.1", "by=hosts"}},
		{query.Maybe, "does not list it", []string{"filter=host 10.1.0.3"}},
		{query.No, "The way back, 10.3.0.1 -\\u003e 10.1.0.1", []string{"filter=host 10.1.0.1", "until=+30s"}},
		{query.CannotTell, "loss was not measured", []string{"filter=host 10.1.0.3", "until=+30s"}},
		{query.CannotTell, "no telemetry matches", []string{"filter=host 10.1.0.99"}},
		{query.CannotTell, "outside the history", []string{"since=2h", "until=1h"}},
	} {
		got := ask[query.Flows](t, s, "flows", c.params...)
		if text, _ := json.Marshal(got); got.Assessment.Network != c.want || !strings.Contains(string(text), c.says) {
			t.Errorf("%q: want %s and %q, got %+v", c.params, c.want, c.says, got.Assessment)
		}
	}
}

func TestStatusIsNeverGreenOverSilence(t *testing.T) {
	s, state, _ := fabric()
	expect := func(want model.State, params ...string) {
		t.Helper()
		if got := ask[query.Status](t, s, "status", params...); got.State != want || got.SLOs[0].State != want {
			t.Errorf("%q: %s, %+v; want %s", params, got.State, got.SLOs, want)
		}
	}
	expect(model.Broken)
	expect(model.Met, "since=20s")
	expect(model.Unknown, "since=2h", "until=1h")
	state.Now, state.SLOs[0].State = at(2*time.Minute), model.Unknown
	expect(model.Unknown, "since=80s")
	expect(model.Met, "since=+0s", "until=+20s")
	state.Now, state.SLOs[0].State = at(10*time.Minute), model.Met
	expect(model.Unknown, "since=+40s") // judged for 20 s of it
	expect(model.Met, "since=+40s", "until=+64s")
	state.Now = at(2 * time.Minute)
	states := ask[query.SLOs](t, s, "slos", "points=4").SLOs[0].History.States
	if want := []model.State{model.Met, model.Broken, model.Unknown, model.Unknown}; !slices.Equal(states, want) {
		t.Errorf("history %v, want %v", states, want)
	}
}

func TestAWideRowDoesNotSpreadItsPeakOverAPortsOwn(t *testing.T) {
	s, _, history := fabric()
	peak := func(d time.Duration) model.HopStats { return model.HopStats{Delays: 1, DelaySum: d, DelayMax: d} }
	_ = history.Append(&model.Batch{Ports: []model.PortRow{
		{Span: span(0, 10*time.Second), Place: path.Place(0), HopStats: peak(time.Second)},
		{Span: span(0, slot), Place: path.Place(0), HopStats: peak(time.Microsecond), Own: true}}})
	got := ask[query.LinkSeries](t, s, "links/series", "node=1", "port=2", "since=+0s", "until=+1s").Port.DelayMax
	if got[0] != 1e3 || got[len(got)-1] != 1e9 {
		t.Errorf("the longest delays: %v", got)
	}
}

func TestStatusGivesTheWorstOfSeveralIncidents(t *testing.T) {
	s, _, history := fabric()
	for id, worst := range map[string][3]string{"8": {"900us", "12%", "2Mbit/s"}, "9": {"31ms", "2.5%", "800kbit/s"}} {
		_ = history.PutIncident(model.Incident{ID: id, Span: span(30*time.Second, 31*time.Second), Breaches: []model.Breach{
			{SLO: "web", Target: "p95", Worst: worst[0]}, {SLO: "web", Target: "loss", Worst: worst[1]}, {SLO: "web", Target: "rate", Worst: worst[2]}}})
	}
	got := map[string]string{}
	for _, target := range ask[query.Status](t, s, "status").SLOs[0].Targets {
		got[target.Target] = target.Worst
	}
	if got["p95"] != "31ms" || got["loss"] != "12%" || got["rate"] != "800kbit/s" {
		t.Errorf("the worst values: %v", got)
	}
}

func TestSuspectedLossIsNeverGreen(t *testing.T) {
	s, state, history := fabric()
	state.Config.Objectives[0].Loss = &model.LossTarget{Share: 0.01}
	when := span(45*time.Second, 45*time.Second+slot)
	_ = history.PutWindow(model.Window{SLO: "web", Span: when, State: model.Unknown, Packets: 10})
	if got := ask[query.Status](t, s, "status", "since=20s").SLOs[0]; got.State != model.Met {
		t.Errorf("with one window not judged: %+v", got)
	}
	_ = history.Append(&model.Batch{Events: []model.Event{
		{Span: when, Kind: model.SuspectedDropEvent, Flow: web, Drop: model.Drop{At: path.Place(0), Inferred: true}, Count: 3}}})
	if got := ask[query.Status](t, s, "status", "since=20s").SLOs[0]; got.State != model.Unknown {
		t.Errorf("with a loss suspected in it: %+v", got)
	}
	if got := ask[query.Drops](t, s, "drops", "since=20s"); len(got.Drops) != 1 || got.Drops[0].How != query.Suspected || got.Unplaced != 0 || got.Total.Lost != 0 {
		t.Errorf("drops: %+v", got)
	}
}

// damaged has lost some of its verdicts.
type damaged struct{ *memory.Store }

func (d damaged) Windows(ctx context.Context, q store.Scan, visit func(*model.Window) error) error {
	q.Unreadable("A segment cannot be read.")
	return d.Store.Windows(ctx, q, visit)
}

func TestStatusIsNeverGreenOverDamage(t *testing.T) {
	_, state, history := fabric()
	s := query.New(damaged{history}, func() query.State { return *state })
	if got := ask[query.Status](t, s, "status", "since=20s"); got.State != model.Unknown {
		t.Errorf("%s, %+v", got.State, got.SLOs)
	}
}

func TestHarmlessFindingsAreNoProblems(t *testing.T) {
	s, state, _ := fabric()
	before := ask[query.Status](t, s, "status").Telemetry.ProblemCount
	state.Findings = []query.Finding{{Problem: "Quirk.", Harmless: true}, {Problem: "Fault."}}
	if got := ask[query.Status](t, s, "status").Telemetry; got.ProblemCount != before+1 || got.Problems[0] != "Fault." {
		t.Errorf("%d problems before, and then %+v", before, got)
	}
}

func near(got, want float64) bool { return math.Abs(got-want) <= want/50 }

func TestTimelineShowsTheCulprit(t *testing.T) {
	s, _, _ := fabric()
	line := ask[query.Timeline](t, s, "incidents/{id}/timeline", "id=7")
	if line.Axis.Span() != span(27*time.Second, 34*time.Second) || line.Axis.Step != slot {
		t.Fatalf("axis %+v", line.Axis)
	}
	const before, during = 5, 35
	top, target := line.Port.Stack[0], line.Victims[0].Targets[0]
	if top.Role != query.Culprit || top.Flow.Src != "10.1.0.2" || !near(top.Bps[before], 1e6) || !near(top.Bps[during], 50e6) || line.Port.Stack[1].Role != query.Affected {
		t.Errorf("stack %+v", line.Port.Stack)
	}
	if !near(target.Value[during], 30e6) || !near(target.Value[before], 10e3) || target.Late[during] != 10 || !near(line.Port.DelayMean[during], 30e6) {
		t.Errorf("target %+v, port %v", target, line.Port.DelayMean)
	}
	if !math.IsNaN(line.Port.OwnBps[during]) || line.Port.At.Port != "Ethernet4" {
		t.Errorf("port %+v", line.Port)
	}
}

func TestHeatmapHoldsEveryPacket(t *testing.T) {
	s, _, _ := fabric()
	got := ask[query.FlowSeries](t, s, "flows/series", "filter=src host 10.1.0.1")
	sums := make([]float64, len(got.Heatmap.Bands))
	for i, band := range got.Heatmap.Bands {
		for _, n := range band {
			sums[i] += n
		}
	}
	last, edges := len(sums)-1, got.Heatmap.Edges
	if !near(sums[0], 5900) || !near(sums[last], 100) || edges[last] > 30*time.Millisecond || edges[last+1] <= 30*time.Millisecond || len(got.Paths) != 1 {
		t.Errorf("bands %v, edges %v, %d paths", sums, edges, len(got.Paths))
	}
}

func TestLinksAndBursts(t *testing.T) {
	s, _, _ := fabric()
	link := ask[query.Links](t, s, "links", "node=leaf2", "port=ethernet4", "since=+30s", "until=+31s").Links[0]
	if !near(*link.Bps, 52e6) || !near(*link.Load, 0.52) || link.Incidents[0] != "7" || link.FlowCount != 3 || link.Largest[0].Flow.Src != "10.1.0.2" {
		t.Errorf("link %+v", link)
	}
	port := ask[query.Bursts](t, s, "bursts").Ports[0]
	if port.Count != 12 || port.Period != 5*time.Second || port.Longest != time.Second || port.Senders != 3 {
		t.Errorf("bursts %+v", port)
	}
}

func TestAWideRowDoesNotStretchABurst(t *testing.T) {
	_, state, _ := fabric()
	history, peak := memory.New(memory.DefaultBytes), 30*time.Millisecond
	b := &model.Batch{Ports: []model.PortRow{{Span: span(0, 10*time.Second), Place: path.Place(1), HopStats: model.HopStats{DelayMax: peak}}}}
	for at := time.Duration(0); at < 10*time.Second; at += slot {
		delay := map[bool]time.Duration{true: peak, false: time.Microsecond}[at == 5*time.Second || at == 5*time.Second+slot]
		b.Ports = append(b.Ports, model.PortRow{Span: span(at, at+slot-1), Place: path.Place(1), Own: true,
			HopStats: model.HopStats{Delays: 1, DelaySum: delay, DelayMax: delay}})
	}
	_ = history.Append(b)
	port := ask[query.Bursts](t, query.New(history, func() query.State { return *state }), "bursts").Ports[0]
	if port.Count != 1 || port.Worst != span(5*time.Second, 5*time.Second+2*slot-1) {
		t.Errorf("bursts %+v", port)
	}
}

func TestLoopIsOngoingUntilItStops(t *testing.T) {
	s, state, _ := fabric()
	if loop := ask[query.Drops](t, s, "drops").Loops[0]; !loop.Ongoing || loop.Count != 600 || loop.How != query.Inferred {
		t.Errorf("loop %+v", loop)
	}
	state.Now = at(2 * time.Minute)
	if ask[query.Drops](t, s, "drops").Loops[0].Ongoing || !ask[query.Drops](t, s, "drops", "until=+9s").Loops[0].Ongoing {
		t.Error("the loop has stopped now, but had not by 9 s")
	}
}

func TestDoctorFindsSilence(t *testing.T) {
	s, _, _ := fabric()
	d := ask[query.Doctor](t, s, "doctor")
	if len(d.Senders) != 2 || d.Senders[0].Name != "leaf2" || !d.Senders[0].Silent || d.Senders[1].Silent || d.Senders[1].Rate != 300 {
		t.Errorf("senders %+v", d.Senders)
	}
	if len(d.Findings) != 1 || !strings.HasSuffix(d.Findings[0].Problem, ": spare.") {
		t.Errorf("findings %+v", d.Findings)
	}
}

func TestPagesHoldEachItemOnceWhileTimeMoves(t *testing.T) {
	s, state, _ := fabric()
	var starts []model.Time
	for cursor, first := "", true; first || cursor != ""; first = false {
		page := ask[query.Events](t, s, "events", "since=30s", "limit=37", "cursor="+cursor)
		for _, e := range page.Events {
			starts = append(starts, e.Start)
		}
		cursor, state.Now = page.Page.Next, state.Now.Add(time.Second)
	}
	if slices.Reverse(starts); !slices.IsSorted(starts) || len(starts) != 300 || len(slices.Compact(starts)) != 300 {
		t.Errorf("%d events, want 300, each once, newest first", len(starts))
	}
}

func TestTooManyFlowsIsSaid(t *testing.T) {
	s, _, history := fabric()
	b := &model.Batch{}
	for i := range query.MaxGroups {
		f := web
		f.Src.Lo += uint64(i + 256)
		b.Flows = append(b.Flows, model.FlowRow{Span: span(0, slot), Flow: f, Path: path, Packets: 1})
	}
	_ = history.Append(b)
	got := ask[query.Flows](t, s, "flows")
	if !got.Truncated || len(got.Warnings) != 1 || got.Page.Total != query.MaxGroups || got.Total.Packets != 18000+query.MaxGroups {
		t.Errorf("%+v, %+v, %+v", got.Scope, got.Page, got.Total)
	}
}

func FuzzAsk(f *testing.F) {
	history := memory.New(memory.DefaultBytes)
	_ = history.Append(storetest.Batch(0))
	_ = history.PutIncident(storetest.Incident("1", span(0, slot)))
	s := query.New(history, func() query.State { return query.State{} })
	for i := range query.Questions {
		for _, text := range []string{"", "since=1970-01-01&until=2199-01-01", "until=1969-01-01", "id=1&since=2199-01-01", "node=2&points=1", "points=2&since=1h"} {
			f.Add(uint8(i), text)
		}
	}
	f.Fuzz(func(t *testing.T, i uint8, text string) {
		params, _ := url.ParseQuery(text)
		if answer, err := s.Ask(t.Context(), query.Questions[int(i)%len(query.Questions)].Path, params); err == nil {
			if _, err := json.Marshal(answer); err != nil {
				t.Fatal(err)
			}
		}
	})
}
