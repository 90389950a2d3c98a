package render

import (
	"cmp"
	"fmt"
	"io"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// shownFlows is how many flows of each list fit a screen. --json has the rest.
	shownFlows = 8
	fieldWidth = 14
)

// Incident writes one incident in full.
func Incident(w io.Writer, in *model.Incident, colour bool) {
	p := page{colour: colour}
	p.incident(in)
	p.writeTo(w)
}

func field(name string) string { return fmt.Sprintf("  %-*s", fieldWidth-2, name) }

func (p *page) verdict(in *model.Incident) {
	lead := "INCIDENT " + model.Printable(in.ID)
	p.WriteString(p.paint(red, lead) + "  " + model.Printable(in.Verdict) + "\n")
}

func (p *page) incident(in *model.Incident) {
	p.verdict(in)
	p.WriteByte('\n')
	line := func(name, text string) { p.hang(field(name), fieldWidth, text) }
	when := fmt.Sprintf("%s (%s)", model.FormatSpan(in.Span), model.FormatDuration(in.Duration()))
	if in.Open {
		when += ", and still open"
	}
	line("When", when)
	line("Cause", fmt.Sprintf("%s, with %s confidence", in.Cause, in.Confidence))
	line("Where", where(in.At))
	if len(in.Path) > 0 {
		p.WriteString(field("Path") + p.path(in) + "\n")
	}
	var rows [][]string
	for _, b := range in.Breaches {
		rows = append(rows, []string{b.SLO, b.Target, "worst " + b.Worst})
	}
	p.table(field("Broke"), rows)

	list(p, "Culprits", in.Culprits, in.Unlisted.Culprits, func(c model.Culprit) []string {
		if c.AddedBytes == 0 {
			return []string{c.String(), "marked as heavy by the nodes"}
		}
		return []string{c.String(), model.FormatRate(c.Bps), "usually " + model.FormatRate(c.UsualBps)}
	})
	if len(in.Culprits) == 0 && (in.Cause == model.Contention || in.Cause == model.SlowHop) {
		line("Culprits", "none named")
	}
	list(p, "Largest", in.Largest, 0, func(c model.Culprit) []string { return []string{c.String(), model.FormatRate(c.Bps), "not blamed"} })
	list(p, "Affected", in.Affected, in.Unlisted.Affected, func(a model.Affected) []string { return []string{a.String(), harm(a)} })
	list(p, "Bystanders", in.Bystanders, in.Unlisted.Bystanders, func(l model.FlowLabel) []string { return []string{l.String()} })
	lead := field("Evidence")
	for _, sentence := range in.Evidence {
		p.hang(lead+"- ", fieldWidth+2, sentence)
		lead = field("")
	}
}

func list[T any](p *page, name string, items []T, unlisted int, cells func(T) []string) {
	var rows [][]string
	for _, item := range items[:min(len(items), shownFlows)] {
		rows = append(rows, cells(item))
	}
	if more := len(items) - len(rows) + unlisted; more > 0 {
		rows = append(rows, []string{"and " + model.FormatCount(more) + " more"})
	}
	p.table(field(name), rows)
}

func harm(a model.Affected) string {
	var parts []string
	if a.Late > 0 {
		parts = append(parts, model.FormatCount(a.Late)+" late")
	}
	if a.Lost > 0 {
		parts = append(parts, model.FormatCount(a.Lost)+" lost")
	}
	return strings.Join(parts, " and ") + " of " + model.Plural(a.Packets, "packet")
}

func where(at model.Location) string {
	var others []string
	for _, c := range at.Candidates {
		if c.String() != at.String() {
			others = append(others, c.String())
		}
	}
	switch {
	case len(others) == 0:
		return at.String()
	case at.Node == "":
		return "one of: " + strings.Join(others, "; ")
	}
	return at.String() + ", or: " + strings.Join(others, "; ")
}

// path draws the hops, with the bad ones in brackets: s1 -> [s2 port 4] => s3.
func (p *page) path(in *model.Incident) string {
	var text strings.Builder
	for i, hop := range in.Path {
		name, arrow := model.Printable(cmp.Or(hop.Node, "?")), " -> "
		if hop.Bad {
			if hop.Port != "" && in.Cause != model.Loop {
				name += " port " + model.Printable(hop.Port)
			}
			name, arrow = p.paint(red, "["+name+"]"), " => "
		}
		text.WriteString(name)
		if i < len(in.Path)-1 {
			text.WriteString(arrow)
		} else if hop.Next != "" {
			text.WriteString(arrow + model.Printable(hop.Next))
		}
	}
	return text.String()
}
