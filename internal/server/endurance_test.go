package server_test

import (
	"encoding/json"
	"errors"
	"io"
	"log/slog"
	"slices"
	"strings"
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

func packetsIn(t testing.TB, dir string) (packets uint64) {
	t.Helper()
	history, err := local.Open(dir, local.Options{})
	check(t, err)
	q := store.Scan{Span: store.Always, Warn: func(text string) { t.Error(text) }}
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
