package local

import (
	"bytes"
	"encoding/json"
	"errors"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store/storetest"
)

var newFixture = flag.String("new-fixture", "", "write a data folder with this name into testdata")

// writeFixture makes a folder with every kind of record, in every state that
// it can be stored in: fine, merged and rolled up; sealed and recent.
func writeFixture(t *testing.T, dir string) *Store {
	t.Helper()
	s := open(t, dir, Options{})
	fill(t, s, start.Add(-2*time.Hour), fanIn, 3)
	for n := range 2 {
		b := storetest.Batch(n)
		check(t, s.Append(b))
		for _, at := range []model.Time{b.Now.Add(-time.Hour), b.Now} {
			check(t, s.PutWindow(model.Window{SLO: "checkout", Span: model.Span{Start: at, End: at.Add(storetest.Slot)},
				State: model.Broken, Packets: 9, Late: 2, Lost: 1, Bps: 1.5e6, P50: 1, P95: 2, P99: 3, Max: 4}))
		}
	}
	incident := storetest.Incident("41", model.Span{Start: start, End: start.Add(time.Second)})
	s.Remember("sample", []byte("learnt"))
	check(t, errors.Join(s.PutIncident(incident), s.Flush(), s.Tidy(t.Context())))
	return s
}

// contents returns all that a folder holds, as JSON values in a fixed order.
func contents(t *testing.T, s *Store) map[string][]any {
	t.Helper()
	lines := map[string][]string{}
	add := func(kind string, record any) error {
		text, err := json.Marshal(record)
		lines[kind] = append(lines[kind], string(text))
		return err
	}
	ctx, q := t.Context(), everything
	q.Warn = func(text string) { t.Error(text) }
	learnt, err := s.Recall("sample")
	check(t, errors.Join(err, add("learnt", string(learnt)), add("last incident", s.LastIncidentID()),
		s.Flows(ctx, q, func(r *model.FlowRow) error { return add("flows", r) }),
		s.Ports(ctx, q, func(r *model.PortRow) error { return add("ports", r) }),
		s.Events(ctx, q, func(r *model.Event) error { return add("events", r) }),
		s.Journeys(ctx, q, func(r *model.Journey) error { return add("journeys", r) }),
		s.Coverage(ctx, q, func(r *model.Coverage) error { return add("coverage", r) }),
		s.Windows(ctx, q, func(r *model.Window) error { return add("windows", r) }),
		s.Incidents(ctx, q, func(r *model.Incident) error { return add("incidents", r) })))
	all := map[string][]json.RawMessage{}
	for kind, records := range lines {
		for _, line := range slices.Sorted(slices.Values(records)) {
			all[kind] = append(all[kind], json.RawMessage(line))
		}
	}
	text, err := json.Marshal(all)
	check(t, err)
	return parseContents(t, text)
}

func parseContents(t *testing.T, text []byte) (all map[string][]any) {
	t.Helper()
	dec := json.NewDecoder(bytes.NewReader(text))
	dec.UseNumber()
	check(t, dec.Decode(&all))
	return all
}

// holds reports whether got has all that want has. A later release may add fields.
func holds(got, want any) bool {
	switch want := want.(type) {
	case map[string]any:
		fields, _ := got.(map[string]any)
		for name, value := range want {
			if !holds(fields[name], value) {
				return false
			}
		}
		return true
	case []any, nil:
		items, isList := got.([]any)
		wanted, _ := want.([]any)
		return (isList || got == nil) && slices.EqualFunc(items, wanted, holds)
	}
	return reflect.DeepEqual(got, want)
}

// The folders in testdata are never written again. When the format changes,
// add one: go test -run EarlierFolders -new-fixture format-2
func TestEarlierFoldersOpenWhole(t *testing.T) {
	if *newFixture != "" {
		dir := filepath.Join("testdata", *newFixture)
		check(t, errors.Join(os.MkdirAll("testdata", dirMode), os.Mkdir(dir, dirMode)))
		s := writeFixture(t, dir)
		text, err := json.Marshal(contents(t, s))
		check(t, errors.Join(err, os.WriteFile(dir+".json", text, fileMode), s.Close(),
			os.Remove(filepath.Join(dir, reserveName)), os.Remove(filepath.Join(dir, "lock"))))
	}
	for format := 1; format <= catalogueFormat; format++ {
		fixture, dir := fmt.Sprintf("testdata/format-%d", format), t.TempDir()
		text, err := os.ReadFile(fixture + ".json")
		check(t, errors.Join(err, os.CopyFS(dir, os.DirFS(fixture))))
		s := open(t, dir, Options{})
		got := contents(t, s)
		for kind, records := range parseContents(t, text) {
			for _, want := range records {
				if len(got[kind]) != len(records) || !slices.ContainsFunc(got[kind], func(r any) bool { return holds(r, want) }) {
					t.Errorf("%s has %d of %d %s, and should have %v", fixture, len(got[kind]), len(records), kind, want)
				}
			}
		}
		// New rows must merge with the old.
		before := total(t, s, everything)
		fill(t, s, start.Add(time.Minute), fanIn, 1)
		check(t, s.Tidy(t.Context()))
		if after := total(t, s, everything); after.packets != before.packets+10*fanIn || after.warnings != "" {
			t.Errorf("%s: %+v became %+v", fixture, before, after)
		}
	}
}
