package render

import (
	"io"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// Standings writes each objective's state, the broken first and the met last.
func Standings(w io.Writer, standings []model.Standing, colour bool) {
	p := page{colour: colour}
	p.standings(standings)
	p.writeTo(w)
}

func (p *page) standings(standings []model.Standing) {
	const indent = 11
	under := strings.Repeat(" ", indent)
	for _, state := range []model.State{model.Broken, model.Unknown, model.Met} {
		for _, s := range standings {
			if s.State != state {
				continue
			}
			p.hang("  "+p.state(s.State)+"  ", indent, s.Name+extent(&s))
			var rows [][]string
			for _, t := range s.Targets {
				rows = append(rows, []string{t.Target, string(t.State), values(&t)})
			}
			if s.Packets > 0 {
				p.table(under, rows)
			}
			for _, reason := range reasons(&s) {
				p.hang(under, indent, reason)
			}
		}
	}
}

func extent(s *model.Standing) string {
	if s.Packets == 0 {
		return ""
	}
	text := ": " + model.Plural(s.Packets, "packet") + " in " + model.Plural(s.Windows, "window")
	if s.BrokenWindows > 0 {
		text += ", " + model.FormatCount(s.BrokenWindows) + " broken"
	}
	if s.Measured == "" {
		return text
	}
	return text + " (" + s.Measured + ")"
}

func values(t *model.TargetStanding) string {
	var parts []string
	if t.Worst != "" {
		parts = append(parts, "worst window "+t.Worst)
	}
	if t.Overall != "" {
		parts = append(parts, "overall "+t.Overall)
	}
	return strings.Join(parts, ", ")
}

func reasons(s *model.Standing) []string {
	var all []string
	if s.Reason != "" {
		all = append(all, s.Reason)
	}
	for _, t := range s.Targets {
		if t.Reason != "" && !strings.Contains(s.Reason, t.Reason) && !slices.Contains(all, t.Reason) {
			all = append(all, t.Reason)
		}
	}
	return all
}
