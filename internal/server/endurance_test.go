package server_test

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/local"
)

func TestLeapsRestartsAndRepeatsStoreEachPacketOnce(t *testing.T) {
	dir, now, sent := t.TempDir(), tomorrow(), 0
	s := start(t, server.Options{Flags: config.Serve{Data: dir}})
	var stream traffic.Stream
	for _, leap := range []time.Duration{0, 0, 3 * time.Second, time.Hour, 0, 400 * 24 * time.Hour} {
		// Each round is a sender that has restarted, and numbers from 1 again.
		stream, now = traffic.Reports(traffic.Load{Flows: 50, PerSecond: 1000, PerRow: 2}), now.Add(leap)
		var held [][]byte
		feed := func(report []byte) { s.Feed(&receive.Packet{Time: now, Data: report}) }
		for n := range 2000 {
			now, sent = now.Add(time.Millisecond), sent+1
			report := slices.Clone(stream(now)[traffic.Headers:])
			switch n % 100 {
			case 10, 11: // come late
				held = append(held, report)
				continue
			case 20: // comes twice at once
				feed(report)
			case 30: // comes again later
				held = append(held, report)
			case 90:
				for _, late := range held {
					feed(late)
				}
				held = nil
			}
			feed(report)
		}
	}
	if got, d := incidents(t, s), ask[query.Doctor](t, s.URL(), "doctor"); len(got) > 0 || d.Input.RecordsLost > 0 {
		t.Errorf("it found %+v in %+v", got, d.Input)
	}
	check(t, s.Close())
	if got := packetsIn(t, dir); got != uint64(sent) {
		t.Errorf("%d of %d packets are stored", got, sent)
	}
}

// wrongClock returns a wall clock, and its error.
func wrongClock() (func() model.Time, *atomic.Int64) {
	var wrong atomic.Int64
	return func() model.Time { return model.TimeOf(time.Now()).Add(time.Duration(wrong.Load())) }, &wrong
}

func TestAWallClockThatStepsBackAndForthStoresEachPacketOnce(t *testing.T) {
	t.Parallel()
	const year, each = 365 * 24 * time.Hour, 20
	dir, began := t.TempDir(), model.TimeOf(time.Now())
	wall, wrong := wrongClock()
	s := start(t, server.Options{Config: easyObjective(t), Flags: config.Serve{Data: dir}, Wall: wall})
	send, stream := dial(t, s.Addrs()[0].String()), traffic.Reports(traffic.Load{Flows: 5, PerSecond: 100, PerRow: 2})
	var sent, inTheFuture uint64
	steps := []time.Duration{0, -5 * time.Second, -year, 0, year, 0, time.Hour, year, 0}
	for _, step := range steps {
		wrong.Store(int64(step))
		for range each {
			send(stream(model.TimeOf(time.Now()))[traffic.Headers:])
		}
		if sent += each; step > 0 {
			inTheFuture += each
		}
		eventually(t, "all have come", func() bool { return ask[query.Doctor](t, s.URL(), "doctor").Intake.Used == sent })
	}
	// Verdicts must go on at the true time, and not wait a year.
	eventually(t, "the objective is met", func() bool {
		for range 50 {
			send(stream(model.TimeOf(time.Now()))[traffic.Headers:])
			sent++
		}
		return ask[query.Status](t, s.URL(), "status").Current[0].State == model.Met
	})
	var d query.Doctor
	eventually(t, "all have come", func() bool {
		d = ask[query.Doctor](t, s.URL(), "doctor")
		return d.Intake.Used+d.Intake.KernelDrops == sent
	})
	if got, said := incidents(t, s), problems(d.Findings); len(got) > 0 || strings.Contains(said, "clock") {
		t.Errorf("it found %+v, and doctor says:\n%s", got, said)
	}
	check(t, s.Close())
	now := model.TimeOf(time.Now()).Add(time.Minute)
	present, future := packetsDuring(t, dir, model.Span{Start: began.Add(-time.Second), End: now}), packetsDuring(t, dir, model.Span{Start: now, End: store.Always.End})
	if present != d.Intake.Used-inTheFuture || future != inTheFuture {
		t.Errorf("of %d packets, %d are stored at the true time and %d ahead of it", d.Intake.Used, present, future)
	}
}

func TestAClockSetBackDuringAStopStoresNoTimeTwice(t *testing.T) {
	dir := t.TempDir()
	wall, wrong := wrongClock()
	var reached model.Time
	for _, step := range []time.Duration{8 * time.Minute, 0} {
		wrong.Store(int64(step))
		var first model.Time
		s := start(t, server.Options{Flags: config.Serve{Data: dir}, Wall: wall, OnBatch: func(b *model.Batch) {
			if len(b.Flows) > 0 {
				first = b.Flows[0].Start
			}
		}})
		dial(t, s.Addrs()[0].String())(traffic.Reports(traffic.Load{Flows: 1, PerSecond: 1, PerRow: 1})(wall())[traffic.Headers:])
		eventually(t, "it has come", func() bool { return s.Backlog().Delivered == 1 })
		if check(t, s.Close()); first == 0 || first < reached {
			t.Errorf("a row starts at %v, where history had reached %v", first.UTC(), reached.UTC())
		}
		reached = first
	}
}

func packetsIn(t testing.TB, dir string) uint64 {
	t.Helper()
	return packetsDuring(t, dir, store.Always)
}

func packetsDuring(t testing.TB, dir string, span model.Span) (packets uint64) {
	t.Helper()
	history, err := local.Open(dir, local.Options{})
	check(t, err)
	q := store.Scan{Span: span, Warn: func(text string) { t.Error(text) }}
	check(t, errors.Join(history.Flows(t.Context(), q, func(r *model.FlowRow) error { packets += r.Packets; return nil }), history.Close()))
	return packets
}

// A folder that was last used a year ago is what a clock set a year ahead sees.
func TestAClockFarAheadRemovesNoHistoryUntilItHasHeld(t *testing.T) {
	then := model.TimeOf(time.Now().AddDate(-1, 0, 0))
	for held, want := range map[time.Duration]uint64{0: 7, 23 * time.Hour: 7, 25 * time.Hour: 0} {
		dir := t.TempDir()
		history, err := local.Open(dir, local.Options{})
		check(t, err)
		note, err := json.Marshal(map[string]any{"believed": then, "doubted_ns": held})
		history.Remember("ageing", note)
		row := model.FlowRow{Span: model.Span{Start: then, End: then.Add(time.Second)}, Path: model.NewPath(nil, true), Packets: 7}
		check(t, errors.Join(err, history.Append(&model.Batch{Now: then, Flows: []model.FlowRow{row}}), history.Close()))

		for range 2 { // a restart must not make it believed
			s := start(t, server.Options{Flags: config.Serve{Data: dir}})
			check(t, s.Tidy(t.Context()))
			if text := problems(ask[query.Doctor](t, s.URL(), "doctor").Findings); strings.Contains(text, "leapt") != (want > 0) {
				t.Errorf("after %v, doctor says:\n%s", held, text)
			}
			check(t, s.Close())
		}
		if got := packetsIn(t, dir); got != want {
			t.Errorf("after %v, %d packets are left", held, got)
		}
	}
}

func TestALogThatIsNotReadLosesLinesAndBlocksNobody(t *testing.T) {
	r, w := io.Pipe()
	log, end := server.Queued(slog.New(slog.NewTextHandler(w, nil)))
	for range 3000 {
		log.Info("news")
	}
	go func() {
		end()
		_ = w.Close()
	}()
	text, err := io.ReadAll(r)
	check(t, err)
	if n := strings.Count(string(text), "news"); n < 1024 || n > 1025 || !strings.Contains(string(text), "lines=197") {
		t.Errorf("%d lines came, ending %s", n, text[max(len(text)-200, 0):])
	}
}
