package render

import (
	"cmp"
	"fmt"
	"io"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// Diff writes what changed between two ranges.
func Diff(w io.Writer, d *query.Diff, colour bool) {
	p := page{colour: colour}
	p.answer(d.State, d.Verdict)
	p.heading("Traffic, before -> after")
	rows := [][]string{{"", "RATE", "P50", "P99", "MAX", "LOST"}}
	for _, c := range append([]query.Change{d.Total}, d.SLOs...) {
		was, is := percentiles(c.Before.Delay), percentiles(c.After.Delay)
		rows = append(rows, []string{cmp.Or(c.SLO, "(all)"), change(rateCell(&c.Before), rateCell(&c.After)),
			change(was[0], is[0]), change(was[1], is[1]), change(was[2], is[2]), change(lostCell(&c.Before), lostCell(&c.After))})
	}
	p.table("  ", rows)
	var moves []string
	for _, m := range d.Moves {
		moves = append(moves, fmt.Sprintf("%s from %s to %s, such as %s", model.Plural(m.Flows, "flow"), m.From, m.To, m.Example.String()))
	}
	p.bullets("Moved", moves)
	if len(d.Links) > 0 {
		p.heading("Links whose rate or delay halved or doubled")
		rows = [][]string{{"LINK", "RATE", "MEAN DELAY"}}
		for _, l := range d.Links[:min(len(d.Links), shownRows)] {
			rows = append(rows, []string{l.At.String(), change(linkRate(&l.Before), linkRate(&l.After)),
				change(optional(l.Before.DelayMean, model.FormatDuration), optional(l.After.DelayMean, model.FormatDuration))})
		}
		p.table("  ", rows)
		if more := len(d.Links) - shownRows; more > 0 {
			p.sentence("  and %d more, which --json lists", more)
		}
	}
	if len(d.NewDrops) > 0 {
		p.heading("New drops and loops")
	}
	for i := range d.NewDrops {
		p.drop(&d.NewDrops[i], d.Range)
	}
	if len(d.Incidents) > 0 {
		p.heading("New incidents")
		p.incidentList(d.Incidents, d.Range)
	}
	p.covered(d.Scope, 0, query.Page{})
	p.sentence("Before: %s", model.FormatSpan(d.Before))
	p.writeTo(w)
}

func change(before, after string) string { return before + " -> " + after }

func linkRate(l *query.Link) string {
	if l.Packets == 0 {
		return model.FormatRate(0)
	}
	return optional(l.Bps, model.FormatRate)
}
