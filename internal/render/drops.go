package render

import (
	"fmt"
	"io"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// Drops writes where packets were lost, and the loops.
func Drops(w io.Writer, d *query.Drops, colour bool) {
	p := page{colour: colour}
	p.answer(d.State, d.Verdict)
	if len(d.Drops) > 0 || d.Unplaced > 0 {
		p.heading("Drops")
	}
	for i := range d.Drops {
		p.drop(&d.Drops[i], d.Range)
	}
	if d.Unplaced > 0 {
		p.sentence("  %s at an unknown place: inferred from the flows' counts", model.Plural(d.Unplaced, "packet"))
	}
	if len(d.Loops) > 0 {
		p.heading("Loops")
	}
	for i := range d.Loops {
		p.drop(&d.Loops[i], d.Range)
	}
	p.bullets("Not observed", d.NotObserved)
	p.covered(d.Scope, len(d.Drops), d.Page)
	p.writeTo(w)
}

// Loops writes the loops, and whether they go on.
func Loops(w io.Writer, l *query.Loops, colour bool) {
	p := page{colour: colour}
	p.answer(l.State, l.Verdict)
	if len(l.Loops) > 0 {
		p.heading("Loops")
	}
	for i := range l.Loops {
		p.drop(&l.Loops[i], l.Range)
	}
	p.bullets("Not observed", l.NotObserved)
	p.covered(l.Scope, len(l.Loops), l.Page)
	p.writeTo(w)
}

func (p *page) drop(d *query.Drop, within model.Span) {
	count, place := model.Plural(d.Count, "packet"), "at "+d.At.String()
	if d.Of > d.Count {
		count += " (" + model.FormatShare(float64(d.Count)/float64(d.Of)) + ")"
	}
	if len(d.Loop) > 0 {
		place = "round " + d.Circuit()
	}
	p.hang("  ", 4, fmt.Sprintf("%s %s: %s, %s", count, place, d.How, d.Reason))
	state := "stopped"
	if d.Ongoing {
		state = "ONGOING at the end of the range"
	}
	line := func(format string, args ...any) { p.hang("      ", 6, fmt.Sprintf(format, args...)) }
	line("%s to %s, %s", clockTime(d.First, within), clockTime(d.Last, within), state)
	if d.ReportLoss != nil {
		line("for comparison, %s of the reports from that link's nodes were lost", model.FormatShare(*d.ReportLoss))
	}
	if d.FlowCount == 0 {
		line("counted over all the traffic there, not by flow")
	}
	var rows [][]string
	for _, f := range d.Flows {
		rows = append(rows, []string{f.Flow.String(), model.FormatCount(f.Count)})
	}
	p.table("      ", rows)
	if more := d.FlowCount - len(d.Flows); more > 0 {
		line("and %s", model.Plural(more, "more flow"))
	}
	if d.FlowCount > 0 && d.Unnamed > 0 {
		line("and %s that the node counted without their flow", model.Plural(d.Unnamed, "packet"))
	}
}
