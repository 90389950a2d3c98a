// Package storetest checks that a store behaves as package store says.
package storetest

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const batches = 30

// Run runs the suite. open returns an empty store that does not coarsen or
// expire the sample, which begins at [Start].
func Run(t *testing.T, open func(*testing.T) store.Store) {
	RunSettled(t, open, func(_ *testing.T, s store.Store) store.Store { return s })
}

// RunSettled is [Run] with a step between writing and reading, in which a store
// can flush, merge or reopen. settle returns the store to go on with.
func RunSettled(t *testing.T, open func(*testing.T) store.Store, settle func(*testing.T, store.Store) store.Store) {
	t.Run("empty", func(t *testing.T) { testEmpty(t, settle(t, open(t))) })
	t.Run("windows", func(t *testing.T) { testWindows(t, open(t), settle) })
	t.Run("incidents", func(t *testing.T) { testIncidents(t, open(t), settle) })
	t.Run("concurrent", func(t *testing.T) { testConcurrent(t, open(t)) })
	t.Run("records", func(t *testing.T) {
		s := open(t)
		for i := range batches {
			b := Batch(i ^ 1) // rows may arrive out of order
			b.Now = Start.Add(time.Duration(i+2) * Slot)
			check(t, s.Append(b))
			scribble(b)
			if i == batches/2 {
				s = settle(t, s)
			}
		}
		s = settle(t, s)
		testScans(t, s)
		testStopping(t, s)
		info, err := s.Info(t.Context())
		if want := (model.Span{Start: Start, End: Start.Add(batches * Slot)}); err != nil || info.Span != want || len(info.Warnings) > 0 {
			t.Errorf("Info = %+v, %v; want span %v and no warning", info, err, want)
		}
	})
}

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// scribble reuses a batch, as the pipeline does.
func scribble(b *model.Batch) {
	for i := range b.Flows {
		clear(b.Flows[i].Delay.Bins)
		clear(b.Flows[i].Tallies)
		clear(b.Flows[i].Hops)
		clear(b.Journeys[i].Hops)
	}
	clear(b.Flows)
	clear(b.Ports)
	clear(b.Events)
	clear(b.Journeys)
	clear(b.Coverage)
}

// text writes a record with what it points to. Nil and empty slices look alike.
func text(record any) string {
	data, err := json.Marshal(record)
	if err != nil {
		panic(err)
	}
	return strings.ReplaceAll(string(data), "[]", "null")
}

type scanner[T any] func(context.Context, store.Scan, func(*T) error) error

// expect compares a scan with those of all that are selected, and returns their number.
func expect[T any](t *testing.T, scan scanner[T], q store.Scan, all []T, selected func(*T) bool) int {
	t.Helper()
	var got, want []string
	q.Warn = func(text string) { t.Errorf("warning from a healthy store: %s", text) }
	check(t, scan(t.Context(), q, func(r *T) error { got = append(got, text(r)); return nil }))
	for i := range all {
		if selected(&all[i]) {
			want = append(want, text(&all[i]))
		}
	}
	slices.Sort(got)
	slices.Sort(want)
	where := fmt.Sprintf("%T in %v, filter %q, place %v", all, q.Span, q.Filter, q.Place)
	if len(got) != len(want) {
		t.Fatalf("%s: got %d records, want %d", where, len(got), len(want))
	}
	for i := range got {
		if got[i] != want[i] {
			t.Fatalf("%s:\n got %s\nwant %s", where, got[i], want[i])
		}
	}
	return len(got)
}

func testEmpty(t *testing.T, s store.Store) {
	check(t, s.Append(&model.Batch{Now: Start}))
	q := store.Scan{Span: store.Always}
	expect(t, s.Flows, q, nil, nil)
	expect(t, s.Ports, q, nil, nil)
	expect(t, s.Events, q, nil, nil)
	expect(t, s.Journeys, q, nil, nil)
	expect(t, s.Coverage, q, nil, nil)
	expect(t, s.Windows, q, nil, nil)
	expect(t, s.Incidents, q, nil, nil)
	if info, err := s.Info(t.Context()); err != nil || info.Span != (model.Span{}) {
		t.Errorf("Info = %+v, %v; want no span", info, err)
	}
}

func testScans(t *testing.T, s store.Store) {
	var all model.Batch
	for i := range batches {
		b := Batch(i)
		all.Flows, all.Ports, all.Events = append(all.Flows, b.Flows...), append(all.Ports, b.Ports...), append(all.Events, b.Events...)
		all.Journeys, all.Coverage = append(all.Journeys, b.Journeys...), append(all.Coverage, b.Coverage...)
	}
	edges := model.Span{Start: Start.Add(9 * Slot), End: Start.Add(11 * Slot)}
	scans := []store.Scan{
		{Span: store.Always},
		{Span: edges},
		{Span: model.Span{Start: edges.Start + 1, End: edges.Start + 2}},
		{Span: edges, Place: model.Place{Node: model.NodeID(2), Port: 4}},
		{Span: edges, Place: model.Place{Node: model.NodeID(2), Port: model.NoPort, Next: model.NodeID(3)}},
		{Span: edges, Place: model.Place{Node: model.NodeID(3), Port: model.NoPort}},
	}
	for _, words := range []string{"host 10.3.0.1", "src net 10.0.0.0/8 and not udp", "not port 443", "ip6 or flow 443",
		"dst host 255.255.255.255", "portrange 60000-65535", "not (node 2 or tcp)", "src node 3", "node 192.0.2.9"} {
		e, err := filter.Parse(words, nil)
		check(t, err)
		scans = append(scans, store.Scan{Span: edges, Filter: e})
	}
	for _, q := range scans {
		if expect(t, s.Flows, q, all.Flows, q.HasFlow) == 0 {
			t.Errorf("the scan %+v selects no flow, so it tests little", q)
		}
		expect(t, s.Ports, q, all.Ports, q.HasPort)
		expect(t, s.Events, q, all.Events, q.HasEvent)
		expect(t, s.Journeys, q, all.Journeys, q.HasJourney)
		expect(t, s.Coverage, q, all.Coverage, func(c *model.Coverage) bool { return q.Overlaps(c.Span) })
	}
	if n := expect(t, s.Flows, scans[1], all.Flows, scans[1].HasFlow); n != 2*len(flows) {
		t.Errorf("two slots hold %d rows, want %d", n, 2*len(flows))
	}

	var got, want uint64
	hinted := store.Scan{Span: store.Always, Hints: store.Hints{Skip: store.Delays | store.Hops, Step: time.Hour}}
	check(t, s.Flows(t.Context(), hinted, func(r *model.FlowRow) error { got += r.Bytes; return nil }))
	for i := range all.Flows {
		want += all.Flows[i].Bytes
	}
	if got != want {
		t.Errorf("with hints the rows hold %d bytes, want %d", got, want)
	}
}

func testStopping(t *testing.T, s store.Store) {
	q, enough, calls := store.Scan{Span: store.Always}, errors.New("enough"), 0
	if err := s.Flows(t.Context(), q, func(*model.FlowRow) error { calls++; return enough }); !errors.Is(err, enough) || calls != 1 {
		t.Errorf("a visitor's error gave %v after %d calls", err, calls)
	}
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if err := s.Flows(ctx, q, func(*model.FlowRow) error { return nil }); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled scan gave %v", err)
	}
}

func second(n int) model.Span {
	return model.Span{Start: Start.Add(time.Duration(n) * time.Second), End: Start.Add(time.Duration(n+1) * time.Second)}
}

func testWindows(t *testing.T, s store.Store, settle func(*testing.T, store.Store) store.Store) {
	var all []model.Window
	for i := range 6 {
		all = append(all, model.Window{SLO: []string{"a", "b' OR 1=1"}[i%2], Span: second(i / 2), State: model.Met,
			Packets: 9, Late: 2, Lost: 1, Bps: 1.5, P50: 1, P95: 2, P99: 3, Max: 4})
		check(t, s.PutWindow(all[i]))
	}
	s = settle(t, s)
	all[2].State, all[2].Late = model.Broken, 8
	check(t, s.PutWindow(all[2]))
	for range 2 {
		for _, q := range []store.Scan{{Span: store.Always}, {Span: second(1)}} {
			expect(t, s.Windows, q, all, func(w *model.Window) bool { return q.Overlaps(w.Span) })
		}
		s = settle(t, s)
	}
}

func testIncidents(t *testing.T, s store.Store, settle func(*testing.T, store.Store) store.Store) {
	all := []model.Incident{Incident("1", second(0)), Incident("2", second(5))}
	for _, in := range all {
		check(t, s.PutIncident(in))
	}
	s = settle(t, s)
	all[0].End = second(2).End
	all[0].Open, all[1].Open = false, false
	for _, in := range all {
		in.Evidence = slices.Clone(in.Evidence)
		check(t, s.PutIncident(in))
		clear(in.Evidence)
	}
	for range 2 {
		for _, q := range []store.Scan{{Span: store.Always}, {Span: second(2)}, {Span: second(3)}} {
			expect(t, s.Incidents, q, all, func(in *model.Incident) bool { return q.Overlaps(in.Span) })
		}
		if got, err := s.Incident(t.Context(), "2"); err != nil || text(got) != text(all[1]) {
			t.Errorf("Incident(2) = %s, %v", text(got), err)
		}
		for _, id := range []string{"3", "", "1' OR '1'='1"} {
			if _, err := s.Incident(t.Context(), id); !errors.Is(err, store.ErrNotFound) {
				t.Errorf("Incident(%q) gave %v, want ErrNotFound", id, err)
			}
		}
		s = settle(t, s)
	}
}

// testConcurrent scans while a writer appends: no row may vanish or show twice.
func testConcurrent(t *testing.T, s store.Store) {
	var writer sync.WaitGroup
	defer writer.Wait()
	for n := range batches {
		writer.Go(func() {
			if err := s.Append(Batch(n)); err != nil {
				t.Error(err)
			}
		})
		rows := 0
		check(t, s.Flows(t.Context(), store.Scan{Span: store.Always}, func(*model.FlowRow) error { rows++; return nil }))
		if rows < n*len(flows) || rows > (n+1)*len(flows) {
			t.Fatalf("%d rows while batch %d is appended, at %d rows a batch", rows, n, len(flows))
		}
		writer.Wait()
	}
}
