package memory

import (
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

func TestConformance(t *testing.T) {
	storetest.Run(t, func(*testing.T) store.Store { return New(DefaultBytes) })
}

type totals struct{ bytes, lost, timed, late uint64 }

func (s *totals) add(r *model.FlowRow) {
	late, _ := r.Late(0)
	s.bytes, s.lost, s.timed = s.bytes+r.Bytes, s.lost+r.Lost, s.timed+r.Delay.Count
	if len(r.Tallies) > 0 {
		s.late += late
	}
}

func fill(t *testing.T, s *Store, batches int) (want totals) {
	for i := range batches {
		b := storetest.Batch(i)
		for j := range b.Flows {
			want.add(&b.Flows[j])
		}
		_ = s.Append(b)
		_ = s.PutWindow(model.Window{SLO: "a", Span: b.Flows[0].Span})
		if info, _ := s.Info(t.Context()); info.Bytes > info.MaxBytes {
			t.Fatalf("%d bytes are over the limit of %d", info.Bytes, info.MaxBytes)
		}
	}
	return want
}

func TestCoarseningKeepsTotalsAndSparesIncidents(t *testing.T) {
	s := New(4 << 20)
	at := model.Span{Start: storetest.Start.Add(20 * time.Second), End: storetest.Start.Add(21 * time.Second)}
	_ = s.PutIncident(storetest.Incident("1", at))
	want := fill(t, s, 2000)
	var got totals
	var warned string
	err := s.Flows(t.Context(), store.Scan{Span: store.Always, Warn: func(text string) { warned += text }}, func(r *model.FlowRow) error {
		got.add(r)
		if r.Overlap(at) > 0 && r.Duration() != storetest.Slot {
			t.Errorf("a row in the incident is %s wide", r.Duration())
		}
		return nil
	})
	if err != nil || got != want || !strings.Contains(warned, "merged into steps") || strings.Contains(warned, "forgotten") {
		t.Errorf("got %+v, %v, %q; want %+v and a warning of merging alone", got, err, warned, want)
	}
}

func TestForgettingIsSaid(t *testing.T) {
	s := New(64 << 10)
	fill(t, s, 3000)
	info, _ := s.Info(t.Context())
	if all := strings.Join(info.Warnings, " "); !strings.Contains(all, "flow rows from before 2026-01-05 02:1") || !strings.Contains(all, "forgotten") {
		t.Errorf("warnings: %q", info.Warnings)
	}
	if info.Span.End != storetest.Start.Add(3000*storetest.Slot) {
		t.Errorf("the newest rows are gone: %v", info.Span)
	}
	warned := false
	_ = s.Windows(t.Context(), store.Scan{Span: store.Always, Warn: func(string) { warned = true }}, func(*model.Window) error { return nil })
	if !warned {
		t.Error("windows were forgotten in silence")
	}
}
