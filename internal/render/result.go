package render

import (
	"cmp"
	"fmt"
	"io"
	"maps"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/analysis/summary"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

const (
	shownInFull   = 5
	shownVerdicts = 50
	shownRows     = 10
)

// Result writes the diagnosis of an input.
func Result(w io.Writer, r *pipeline.Result, colour bool) {
	p := page{colour: colour}
	if len(r.Incidents) > 0 {
		p.incidents(r)
	} else {
		p.headline(r)
	}
	if len(r.SLOs) > 0 {
		p.heading("Objectives")
		p.standings(r.SLOs)
	}
	if len(r.Incidents) == 0 && r.Summary.Packets > 0 {
		p.summary(&r.Summary)
	}
	p.input(r)
	p.writeTo(w)
}

// incidents writes those that broke an objective first.
func (p *page) incidents(r *pipeline.Result) {
	incidents := slices.Clone(r.Incidents)
	slices.SortStableFunc(incidents, func(a, b model.Incident) int { return cmp.Compare(min(len(b.Breaches), 1), min(len(a.Breaches), 1)) })
	if len(incidents) > 1 {
		shown := incidents[:min(len(incidents), shownVerdicts)]
		for i := range shown {
			p.verdict(&shown[i])
		}
		if more := len(incidents) - len(shown) + r.UnlistedIncidents; more > 0 {
			p.WriteString("and " + model.FormatCount(more) + " more\n")
		}
	}
	for i := range incidents[:min(len(incidents), shownInFull)] {
		if len(incidents) > 1 {
			p.WriteString("\n" + strings.Repeat("-", lineWidth) + "\n")
		}
		p.incident(&incidents[i])
	}
	if len(incidents) > shownInFull {
		p.WriteString("\nThe other incidents are given in full by --json, or by: hopsight why ID --read FILE\n")
	}
}

func (p *page) headline(r *pipeline.Result) {
	unknown := 0
	for _, s := range r.SLOs {
		if s.State == model.Unknown {
			unknown++
		}
	}
	say := func(style, lead, text string) { p.hang(p.paint(style, lead)+"  ", len(lead)+2, text) }
	switch state := r.State(); {
	case r.Input.Packets == 0:
		say(yellow, "NO TELEMETRY", "The input holds no packets.")
	case r.Input.Records == 0 && r.Input.Rejected > 0:
		say(yellow, "NO TELEMETRY", "No record could be read: every packet that looked like telemetry was rejected, for the reasons below.")
	case r.Input.Records == 0:
		say(yellow, "NO TELEMETRY", "The input holds "+model.Plural(r.Input.Packets, "packet")+
			", and none is a report, an in-band header or a mirror. Capture where the reports arrive, on the collector's own interface.")
	case state == model.Broken:
		say(red, "BROKEN", "An objective broke, and there was too much going on to follow it to a cause.")
	case state == model.Unknown:
		say(yellow, "UNKNOWN", fmt.Sprintf("No incident was found, but %d of %s could not be judged.", unknown, model.Plural(len(r.SLOs), "objective")))
	case len(r.SLOs) > 0:
		say(green, "MET", "Every objective was met, and no incident was found.")
	default:
		say(bold, "NO INCIDENT", "No drop, loop or lasting contention was found. Delay was not judged: give objectives with --config.")
	}
}

func (p *page) summary(s *summary.Summary) {
	count := func(n, shown int, order string) string {
		text := model.FormatCount(n)
		if s.Overflowed {
			text = "at least " + text
		}
		if n > shown {
			text += fmt.Sprintf("; the %d %s", shown, order)
		}
		return text
	}
	p.heading("Flows (%s)", count(s.FlowCount, shownRows, "largest"))
	rows := [][]string{{"FLOW", "PACKETS", "BYTES", "MEAN DELAY", "MAX"}}
	for _, f := range s.Flows[:min(len(s.Flows), shownRows)] {
		bytes := optional(f.Bytes, func(n uint64) string { return model.FormatBytes(float64(n)) })
		rows = append(rows, append([]string{f.String(), model.FormatCount(f.Packets), bytes}, delayCells(f.Delay)...))
	}
	p.table("  ", rows)

	routes := map[string]int{}
	for i := range s.Paths {
		routes[route(&s.Paths[i], false)]++
	}
	p.heading("Paths (%s)", count(s.PathCount, shownRows, "busiest"))
	rows = [][]string{{"PATH", "PACKETS", "MEAN DELAY", "MAX", "MEASURED"}}
	for _, path := range s.Paths[:min(len(s.Paths), shownRows)] {
		rows = append(rows, slices.Concat([]string{route(&path, routes[route(&path, false)] > 1), model.FormatCount(path.Packets)}, delayCells(path.Delay), []string{cmp.Or(path.Measured, "no delay")}))
	}
	p.table("  ", rows)
	if s.PathChanges > 0 {
		p.WriteString("  " + model.Plural(s.PathChanges, "change") + " of path, which broke nothing\n")
	}

	if s.PortCount == 0 {
		return
	}
	p.heading("Hops (%s)", count(s.PortCount, shownRows, "slowest"))
	rows = [][]string{{"HOP", "PACKETS", "MEAN DELAY", "MAX", "MAX QUEUE"}}
	for _, port := range s.Ports[:min(len(s.Ports), shownRows)] {
		queue := "-"
		if port.QueueMax != nil {
			queue = model.FormatCount(*port.QueueMax)
		} else if port.Contended {
			queue = "long"
		}
		rows = append(rows, slices.Concat([]string{port.String(), model.FormatCount(port.Packets)}, delayCells(port.Delay), []string{queue}))
	}
	p.table("  ", rows)
}

func delayCells(d summary.Delay) []string {
	cells := []string{"-", "-"}
	if d.Mean > 0 {
		cells[0] = model.FormatDuration(d.Mean)
	}
	if d.Max > 0 {
		cells[1] = model.FormatDuration(d.Max)
	}
	return cells
}

// route names a path's nodes, with the ports that it leaves them by if those are needed to tell it from another.
func route(path *summary.Path, ports bool) string {
	var names []string
	for _, hop := range path.Hops {
		name := cmp.Or(hop.Node, "?")
		if ports && hop.Port != "" {
			name += ":" + hop.Port
		}
		names = append(names, name)
	}
	text := cmp.Or(strings.Join(names, " -> "), "(no hops)")
	if path.Partial && len(names) > 0 {
		text += " (in part)"
	}
	return text
}

func (p *page) input(r *pipeline.Result) {
	in := &r.Input
	if in.Packets == 0 {
		return
	}
	p.heading("Input")
	line := func(name, text string) { p.hang(field(name), fieldWidth, text) }
	read := model.Plural(in.Packets, "packet") + ", " + model.Plural(in.Records, "record")
	if len(in.Formats) == 1 {
		read += " (" + slices.Collect(maps.Keys(in.Formats))[0] + ")"
	} else if len(in.Formats) > 1 {
		read += " (" + tally(in.Formats) + ")"
	}
	line("Read", read)
	if r.Summary.Packets > 0 {
		line("Covers", model.FormatSpan(r.Summary.Span))
	}
	if in.RecordsLost > 0 {
		line("Missing", fmt.Sprintf("%s (%s), by sequence gaps: lost telemetry, not lost traffic",
			model.Plural(in.RecordsLost, "report"), model.FormatShare(float64(in.RecordsLost)/float64(in.RecordsLost+in.Records))))
	}
	if in.Rejected > 0 {
		line("Rejected", cmp.Or(tally(in.Reasons), model.FormatCount(in.Rejected)))
	}
	if len(in.Other) > 0 {
		line("Other", tally(in.Other))
	}
	p.findings(r)
}

// tally writes counts, the largest first: "12 tcp, 3 arp".
func tally(counts map[string]uint64) string {
	keys := slices.SortedFunc(maps.Keys(counts), func(a, b string) int { return cmp.Or(cmp.Compare(counts[b], counts[a]), cmp.Compare(a, b)) })
	var parts []string
	for _, key := range keys[:min(len(keys), shownRows)] {
		parts = append(parts, model.FormatCount(counts[key])+" "+key)
	}
	if more := len(keys) - len(parts); more > 0 {
		parts = append(parts, "and "+model.Plural(more, "other kind"))
	}
	return strings.Join(parts, "; ")
}
