package local

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

func TestADamagedSegmentIsReportedAndAllElseGoesOn(t *testing.T) {
	for name, spoil := range map[string]func(path string, data []byte) error{
		"cut short": func(path string, data []byte) error { return os.WriteFile(path, data[:len(data)/2], 0o600) },
		"emptied":   func(path string, _ []byte) error { return os.WriteFile(path, nil, 0o600) },
		"deleted":   func(path string, _ []byte) error { return os.Remove(path) },
		"overwritten in the middle": func(path string, data []byte) error {
			copy(data[len(data)/4:], bytes.Repeat([]byte{0xa5}, 500))
			return os.WriteFile(path, data, 0o600)
		},
	} {
		t.Run(name, func(t *testing.T) {
			const flows, segments = 500, fanIn + 1
			s := open(t, t.TempDir(), Options{})
			fill(t, s, start, segments, flows)
			path := files(t, s.dir, "flows/*")[1]
			data, err := os.ReadFile(path)
			check(t, errors.Join(err, spoil(path, data)))

			for range 2 {
				check(t, s.Tidy(t.Context()))
				got := total(t, s, everything)
				if got.rows != flows*(segments-1) || !strings.Contains(got.warnings, filepath.Base(path)) {
					t.Errorf("got %+v", got)
				}
				if text := warnings(t, s); !strings.Contains(text, filepath.Base(path)) {
					t.Errorf("the store's warnings are %q", text)
				}
				s = reopen(t, s)
			}
			if names := files(t, s.dir, "flows/*"); len(names) > 2 {
				t.Errorf("the sound segments were not merged: %v", names)
			}
			later := start.Add(time.Minute)
			fill(t, s, later, 1, flows)
			if got := total(t, s, store.Scan{Span: model.Span{Start: later, End: later.Add(time.Hour)}}); got.rows != flows || got.warnings != "" {
				t.Errorf("a later minute gives %+v", got)
			}
		})
	}
}

func TestNoFlippedBitGivesAWrongAnswerInSilence(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, start, 1, 200)
	want := total(t, s, everything)
	path := files(t, s.dir, "flows/*")[0]
	sound, err := os.ReadFile(path)
	check(t, err)
	rng := rand.New(rand.NewPCG(1, 2))
	for range 400 {
		data, at := slices.Clone(sound), rng.IntN(len(sound))
		data[at] ^= 1 << rng.IntN(8)
		check(t, os.WriteFile(path, data, 0o600))
		if got := total(t, s, everything); got != want && got.warnings == "" {
			t.Errorf("byte %d: got %+v, want %+v", at, got, want)
		}
	}
}

func TestALostCatalogueIsMadeAgain(t *testing.T) {
	for name, spoil := range map[string]func(string) error{
		"deleted": os.Remove,
		"garbage": func(path string) error { return os.WriteFile(path, bytes.Repeat([]byte("junk"), 5000), 0o600) },
	} {
		t.Run(name, func(t *testing.T) {
			s := open(t, t.TempDir(), Options{})
			fill(t, s, start, fanIn+1, 5)
			input := files(t, s.dir, "flows/*")[0]
			data, err := os.ReadFile(input)
			check(t, errors.Join(err, s.Tidy(t.Context())))
			want := total(t, s, everything)
			check(t, s.Close())
			// As if a crash had also left a merge's input beside its output.
			check(t, errors.Join(os.WriteFile(input, data, 0o600), spoil(filepath.Join(s.dir, catalogueName))))

			var said string
			s = open(t, s.dir, Options{Warn: func(text string) { said += text }})
			if got := total(t, s, everything); got != want || !strings.Contains(said, "made again") {
				t.Errorf("got %+v, want %+v; it said %q", got, want, said)
			}
		})
	}
}

func TestANewerFolderIsRefusedAndLeftAlone(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	fill(t, s, start, 1, 5)
	_, err := s.catalogue.db.Exec("DELETE FROM segments; PRAGMA user_version = 2")
	check(t, errors.Join(err, s.Close()))
	if _, err := Open(s.dir, Options{}); !errors.Is(err, ErrNewer) || len(files(t, s.dir, "flows/*.parquet")) != 1 {
		t.Errorf("got %v, and left %v", err, files(t, s.dir, "flows/*"))
	}
}

func TestANewerSegmentIsNotMisread(t *testing.T) {
	s := open(t, t.TempDir(), Options{})
	check(t, s.Append(batch(start, time.Second, 0, 1)))
	w, err := newSegmentWriter(s.dir, s.newSegment(flowTable.layout))
	check(t, err)
	w.format++
	check(t, w.finish(w.add(s.pending[flowTable.layout].frames[0], 0)))
	check(t, s.commit(&change{add: []*segment{w.segment}}, nil))
	if got := total(t, s, everything); got.rows != 1 || !strings.Contains(got.warnings, "newer hopsight") {
		t.Errorf("got %+v", got)
	}
}

func TestASlowDiskShedsTheOldestRowsAndSaysSo(t *testing.T) {
	const flows, seconds, limit = 5000, 12, 10 << 20
	s := open(t, t.TempDir(), Options{MaxPending: limit})
	s.flushing.Lock() // as a write that hangs would
	var failed error
	for i := range seconds {
		failed = errors.Join(failed, s.Append(batch(start.Add(time.Duration(i)*time.Second), time.Second, 0, flows)))
		if b := s.Backlog(); b.Bytes > limit {
			t.Errorf("%+v", b)
		}
	}
	s.flushing.Unlock()
	shed := s.Backlog().Shed
	s = reopen(t, s)
	if got := total(t, s, everything); failed == nil || got.rows+shed != flows*seconds || !strings.Contains(got.warnings, model.FormatCount(shed)) {
		t.Errorf("shed %d (%v), and kept %+v", shed, failed, got)
	}
	last := start.Add((seconds - 1) * time.Second)
	if got := total(t, s, store.Scan{Span: model.Span{Start: last, End: last + 1}}); got.rows != flows {
		t.Errorf("the last second has %d rows", got.rows)
	}
}
