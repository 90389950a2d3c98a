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

// Status writes what is broken. ask is the flags that reach the same data again.
func Status(w io.Writer, s *query.Status, ask string, colour bool) {
	p := page{colour: colour}
	count := func(state model.State) (n int) {
		for _, slo := range s.SLOs {
			if slo.State == state {
				n++
			}
		}
		return n
	}
	objectives := "No objectives are configured"
	if len(s.SLOs) > 0 {
		objectives = fmt.Sprintf("Objectives: %d broken, %d unknown, %d met", count(model.Broken), count(model.Unknown), count(model.Met))
	}
	switch {
	case s.State == model.Broken:
		p.lead(red, "BROKEN", "%s. %s.", objectives, model.Plural(len(s.Incidents), "incident"))
	case s.State == model.Unknown && count(model.Unknown) == 0:
		p.lead(yellow, "UNKNOWN", "%s. There is no telemetry to judge by.", objectives)
	case s.State == model.Unknown:
		p.lead(yellow, "UNKNOWN", "%s. No incident.", objectives)
	case len(s.SLOs) == 0:
		p.lead(bold, "NO INCIDENT", "%s, so delay is not judged.", objectives)
	default:
		p.lead(green, "MET", "%s. No incident.", objectives)
	}
	if len(s.Incidents) > 0 {
		p.heading("Incidents")
		newest := s.Incidents[max(0, len(s.Incidents)-shownRows):]
		p.incidentList(newest, s.Range)
		if earlier := len(s.Incidents) - len(newest); earlier > 0 {
			p.sentence("  and %d earlier: hopsight incidents%s", earlier, ask)
		}
		p.sentence("  Next: hopsight why %s%s", newest[len(newest)-1].ID, ask)
	}
	if len(s.SLOs) > 0 {
		p.heading("Objectives")
		p.standings(s.SLOs)
		p.presently(s)
	}
	p.heading("Telemetry")
	p.sentence("  %s, %d silent.", model.Plural(s.Telemetry.Senders, "sender"), s.Telemetry.Silent)
	for _, problem := range s.Telemetry.Problems {
		p.hang("  - ", 4, problem)
	}
	if s.Telemetry.ProblemCount > 0 {
		p.sentence("  %s in all. For remedies: hopsight doctor%s", model.Plural(s.Telemetry.ProblemCount, "problem"), ask)
	}
	p.covered(s.Scope, 0, query.Page{})
	if s.Live && s.History.Span != nil {
		p.sentence("History goes back to %s.", model.FormatTime(s.History.Span.Start))
	}
	p.writeTo(w)
}

// presently says where the present differs from the range.
func (p *page) presently(s *query.Status) {
	for _, now := range s.Current {
		if slices.ContainsFunc(s.SLOs, func(over model.Standing) bool { return over.Name == now.Name && over.State != now.State }) {
			p.hang("  ", 4, strings.TrimSuffix(fmt.Sprintf("At present %s is %s: %s", now.Name, now.State, now.Reason), ": "))
		}
	}
}

// Incidents writes a few lines on each incident.
func Incidents(w io.Writer, list *query.Incidents, ask string, colour bool) {
	p := page{colour: colour}
	if n := len(list.Incidents); n == 0 {
		p.sentence("No incidents.")
	} else {
		p.incidentList(list.Incidents, list.Range)
		p.sentence("  Next: hopsight why %s%s", list.Incidents[n-1].ID, ask)
	}
	if unknown := slices.DeleteFunc(slices.Clone(list.SLOs), func(s model.Standing) bool { return s.State != model.Unknown }); len(unknown) > 0 {
		p.heading("Not judged")
		p.standings(unknown)
	}
	p.covered(list.Scope, len(list.Incidents), list.Page)
	p.writeTo(w)
}

func (p *page) incidentList(incidents []model.Incident, within model.Span) {
	width := 0
	for _, in := range incidents {
		width = max(width, len(in.ID))
	}
	for _, in := range incidents {
		length := "for " + model.FormatDuration(in.Duration())
		if in.Open {
			length += ", ONGOING"
		}
		var broke []string
		for _, b := range in.Breaches {
			if !slices.Contains(broke, b.SLO) {
				broke = append(broke, b.SLO)
			}
		}
		under := strings.Repeat(" ", width+4)
		p.hang("  "+p.paint(red, fmt.Sprintf("%-*s", width, model.Printable(in.ID)))+"  ", len(under),
			fmt.Sprintf("%s %s: %s at %s", clockTime(in.Start, within), length, in.Cause, where(in.At)))
		p.hang(under, len(under), in.Verdict)
		if len(broke) != 1 { // the verdict names one
			p.hang(under, len(under), "It broke "+cmp.Or(strings.Join(broke, ", "), "no objective")+".")
		}
	}
}
