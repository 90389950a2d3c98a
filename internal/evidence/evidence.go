// Package evidence writes an incident's evidence to a folder, for a
// post-mortem or a vendor. It asks only what the API answers.
package evidence

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

// Asker answers the questions of package query.
type Asker interface {
	Ask(ctx context.Context, path string, params url.Values, result any) error
}

// dossier is the answers that the files are made from.
type dossier struct {
	timeline query.Timeline
	flows    query.Flows
	drops    query.Drops
	journeys query.Journeys
	doctor   query.Doctor
	status   query.Status
	slos     query.SLOs
}

type file struct {
	name, about string
	data        []byte
}

// Write writes the evidence into dir, and returns the files' names. params
// are those of the incident's timeline. It overwrites nothing.
func Write(ctx context.Context, asker Asker, params url.Values, dir string) ([]string, error) {
	if entries, err := os.ReadDir(dir); err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, err
	} else if len(entries) > 0 {
		return nil, fmt.Errorf("%s is not empty: name a new folder, so that nothing is overwritten", dir)
	}
	var d dossier
	if err := d.gather(ctx, asker, params); err != nil {
		return nil, err
	}
	files, err := d.files()
	if err != nil {
		return nil, err
	}
	if err := os.MkdirAll(dir, 0o750); err != nil {
		return nil, err
	}
	var names []string
	for _, f := range files {
		if err := os.WriteFile(filepath.Join(dir, f.name), f.data, 0o640); err != nil { //nolint:gosec // evidence is for the team
			return nil, err
		}
		names = append(names, f.name)
	}
	return names, nil
}

func (d *dossier) gather(ctx context.Context, asker Asker, params url.Values) error {
	params.Set("points", strconv.Itoa(query.MaxPoints))
	if err := asker.Ask(ctx, "incidents/{id}/timeline", params, &d.timeline); err != nil {
		return err
	}
	within := func(span model.Span) url.Values {
		span.End = max(span.End, span.Start+1)
		return url.Values{"since": {span.Start.UTC().Format(time.RFC3339Nano)}, "until": {span.End.UTC().Format(time.RFC3339Nano)}}
	}
	// Lists cover the incident alone, unless a range was asked for.
	span := d.timeline.Incident.Span
	if params.Has("since") || params.Has("until") {
		span = d.timeline.Range
	}
	list := within(span)
	list.Set("limit", strconv.Itoa(query.MaxLimit))
	list.Set("filter", params.Get("filter"))
	if err := asker.Ask(ctx, "drops", list, &d.drops); err != nil {
		return err
	}
	if port := d.timeline.Port; port != nil {
		list.Set("node", port.At.NodeID)
		if port.At.PortID != nil {
			list.Set("port", strconv.FormatUint(uint64(*port.At.PortID), 10))
		}
		list.Set("next", port.At.NextID)
	}
	if err := asker.Ask(ctx, "flows", list, &d.flows); err != nil {
		return err
	}
	if err := asker.Ask(ctx, "journeys", list, &d.journeys); err != nil {
		return err
	}
	around := within(d.timeline.Range)
	return cmp.Or(asker.Ask(ctx, "doctor", around, &d.doctor), asker.Ask(ctx, "status", around, &d.status), asker.Ask(ctx, "slos", around, &d.slos))
}

func (d *dossier) files() ([]file, error) {
	var errs []error
	asJSON := func(v any) []byte {
		data, err := json.MarshalIndent(v, "", "  ")
		errs = append(errs, err)
		return append(data, '\n')
	}
	of := func(shown int, all query.Page) string { return fmt.Sprintf("%d of %d", shown, all.Total) }
	var terms []any
	for _, v := range d.timeline.Victims {
		if v.SLO != "" {
			terms = append(terms, map[string]any{"name": v.SLO, "terms": v.Terms})
		}
	}
	html, err := page.IncidentReport(&d.timeline, &d.status, &d.slos)
	errs = append(errs, err)
	files := []file{
		{"incident.html", "The incident with its charts, as a page that needs no server.", html},
		{"incident.json", "The diagnosis.", asJSON(&d.timeline.Incident)},
		{"objectives.json", "The terms of the objectives that broke, as they are configured now.", asJSON(append([]any{}, terms...))},
		{"timeline.csv", "The victims, the port and its traffic, in steps of " + model.FormatDuration(d.timeline.Axis.Step) +
			". An empty cell was not measured.", timelineTable(&d.timeline)},
		{"flows.csv", "The flows at the incident's place: " + of(len(d.flows.Flows), d.flows.Page) + ".", flowTable(&d.flows)},
		{"drops.csv", "Drops (" + of(len(d.drops.Drops), d.drops.Page) + ") and loops anywhere, each reported or inferred.", dropTable(&d.drops)},
		{"journeys.json", "Kept packets, hop by hop, with no payload: " + of(len(d.journeys.Journeys), d.journeys.Page) + ".", asJSON(&d.journeys)},
		{"telemetry.json", "Each sender's reports received and lost around the incident.", asJSON(&d.doctor)},
	}
	pcap, frames, err := Headers(d.journeys.Journeys)
	if errs = append(errs, err); frames > 0 {
		files = append(files, file{"headers.pcap", "The headers of the " + model.Plural(frames, "mirrored packet") + " in journeys.json, with no payload.", pcap})
	}
	return append([]file{{name: "summary.md", data: d.summary(files)}}, files...), errors.Join(errs...)
}

// summary keeps every name inside an indented block, where Markdown leaves it as text.
func (d *dossier) summary(files []file) []byte {
	var out, block bytes.Buffer
	section := func(heading string) {
		out.WriteString(heading + "\n\n")
		for line := range strings.Lines(block.String()) {
			out.WriteString(strings.TrimRight("    "+line, " \n") + "\n")
		}
		out.WriteByte('\n')
		block.Reset()
	}
	render.Incident(&block, &d.timeline.Incident, false)
	section("# Incident evidence")
	render.Doctor(&block, &d.doctor, false)
	section("## The telemetry behind it")
	for _, scope := range []query.Scope{d.timeline.Scope, d.flows.Scope, d.drops.Scope, d.journeys.Scope} {
		for _, text := range scope.Warnings {
			if line := model.Printable(text) + "\n"; !strings.Contains(block.String(), line) {
				block.WriteString(line)
			}
		}
	}
	if block.Len() > 0 {
		section("## What these files lack")
	}
	out.WriteString("## Files\n\n| File | Holds |\n|---|---|\n")
	for _, f := range files {
		fmt.Fprintf(&out, "| `%s` | %s |\n", f.name, f.about)
	}
	return out.Bytes()
}
