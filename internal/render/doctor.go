package render

import (
	"cmp"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// shownSenders is how many senders fit a screen or two. --json has the rest.
const shownSenders = 50

// ailment is one finding, with all the senders that share it.
type ailment struct {
	query.Finding
	senders []string
}

// Doctor writes the health of the telemetry, problems first.
func Doctor(w io.Writer, d *query.Doctor, colour bool) {
	p := page{colour: colour}
	var problems, notes []*ailment
	for _, f := range d.Findings {
		if f.Harmless {
			notes = append(notes, &ailment{Finding: f})
		} else {
			problems = append(problems, &ailment{Finding: f})
		}
	}
	known := map[query.Finding]*ailment{}
	for _, s := range d.Senders {
		for _, f := range s.Findings {
			if known[f] == nil {
				if known[f] = (&ailment{Finding: f}); f.Harmless {
					notes = append(notes, known[f])
				} else {
					problems = append(problems, known[f])
				}
			}
			known[f].senders = append(known[f].senders, s.Title())
		}
	}
	switch {
	case len(problems) == 0 && len(d.Senders) == 0:
		p.lead(yellow, "UNKNOWN", "There is no sender to check: none matches, or the input does not tell them apart, as logs do not.")
	case len(problems) == 0:
		p.lead(green, "HEALTHY", "%s, and nothing wrong was found.", model.Plural(len(d.Senders), "sender"))
	default:
		p.lead(yellow, "CHECK", "%s, %s.", model.Plural(len(d.Senders), "sender"), model.Plural(len(problems), "problem"))
	}
	p.ailments("Problems", problems)
	p.senders(d)
	p.ailments("Harmless quirks", notes)
	p.collector(d)
	p.covered(d.Scope, 0, query.Page{})
	p.writeTo(w)
}

func (p *page) ailments(heading string, all []*ailment) {
	if len(all) > 0 {
		p.heading("%s", heading)
	}
	for _, a := range all[:min(len(all), shownSenders)] {
		who := strings.Join(a.senders[:min(len(a.senders), shownInFull)], ", ")
		if more := len(a.senders) - shownInFull; more > 0 {
			who += fmt.Sprintf(" and %d more", more)
		}
		p.hang("  - ", 4, strings.TrimPrefix(who+": "+a.Problem, ": "))
		if !a.Harmless {
			p.hang("    Remedy: ", 12, a.Remedy)
		}
	}
	if more := len(all) - shownSenders; more > 0 {
		p.sentence("  and %d more, which --json lists", more)
	}
}

func (p *page) senders(d *query.Doctor) {
	if len(d.Senders) == 0 {
		return
	}
	p.heading("Senders")
	rows := [][]string{{"SENDER", "ADDRESS", "DIALECT", "REPORTS", "RATE", "LOST REPORTS", "CLOCK", "UNIT", ""}}
	var assumptions []string
	for _, s := range d.Senders[:min(len(d.Senders), shownSenders)] {
		lost := "not numbered"
		if s.Loss != nil {
			lost = fmt.Sprintf("%s (%s)", model.FormatCount(s.Lost), model.FormatShare(*s.Loss))
		} else if s.Received == 0 {
			lost = absent
		}
		unit, silent := cmp.Or(s.Unit, absent), ""
		if s.UnitAssumed {
			unit += " (assumed)"
			if !slices.Contains(assumptions, s.UnitSource) {
				assumptions = append(assumptions, s.UnitSource)
			}
		}
		if s.Silent {
			silent = "SILENT"
		}
		rate := fmt.Sprintf("%.2g/s", s.Rate)
		if s.Rate >= 10 {
			rate = model.FormatCount(uint64(s.Rate+0.5)) + "/s"
		}
		rows = append(rows, []string{s.Title(), cmp.Or(s.Address, absent), cmp.Or(s.Dialect, absent), model.FormatCount(s.Received),
			rate, lost, cmp.Or(s.Clock, absent), unit, silent})
	}
	p.table("  ", rows)
	if more := len(d.Senders) - shownSenders; more > 0 {
		p.sentence("  and %d more, which --json lists", more)
	}
	if assumptions != nil {
		p.hang("  ", 2, "An assumed unit is "+strings.Join(assumptions, "; or ")+". Set latency_unit for the node if it is wrong.")
	}
}

func (p *page) collector(d *query.Doctor) {
	line := func(name, format string, args ...any) { p.hang(field(name), fieldWidth, fmt.Sprintf(format, args...)) }
	if in := d.Intake; in != nil {
		p.heading("Collector")
		line("Listening", "%s, since %s", strings.Join(in.Listening, ", "), model.FormatTime(d.Started))
		line("Datagrams", "%s received = %s used + %s rejected + %s shed; %s dropped by the kernel before that", model.FormatCount(in.Received),
			model.FormatCount(in.Used), model.FormatCount(query.Sum(in.Rejected)), model.FormatCount(query.Sum(in.Shed)), model.FormatCount(in.KernelDrops))
	} else {
		p.heading("Input")
		line("Packets", "%s", model.FormatCount(d.Input.Packets))
	}
	line("Records", "%s", cmp.Or(query.Counts(d.Input.Formats), "none"))
	if len(d.Input.Reasons) > 0 {
		line("Rejected", "%s", query.Counts(d.Input.Reasons))
	}
	if len(d.Input.Other) > 0 {
		line("Other", "%s", query.Counts(d.Input.Other))
	}
	if !d.Live {
		return
	}
	if h := d.History; h.Span != nil && h.MaxBytes > 0 {
		line("History", "from %s, %s of %s", model.FormatTime(h.Span.Start), model.FormatBytes(float64(h.Bytes)), model.FormatBytes(float64(h.MaxBytes)))
	} else if h.Span != nil {
		line("History", "from %s, %s", model.FormatTime(h.Span.Start), model.FormatBytes(float64(h.Bytes)))
	}
	var rows [][]string
	for _, l := range d.Limits {
		rows = append(rows, []string{l.Name, model.FormatCount(l.Used) + " of " + model.FormatCount(l.Max), "met " + model.Plural(l.Hits, "time")})
	}
	p.table(field("Limits"), rows)
}
