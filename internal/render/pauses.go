package render

import (
	"io"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// Pauses writes pause frames and RoCE NACKs by port.
func Pauses(w io.Writer, s *query.Pauses, colour bool) {
	p := page{colour: colour}
	p.answer(s.State, s.Verdict)
	if len(s.Ports) > 0 {
		rows := [][]string{{"SEEN AT", "COUNT", "FIRST", "LAST", "WHAT"}}
		for _, port := range s.Ports {
			what := port.What
			if port.From != "" {
				what += " from " + port.From + " to " + port.To
			}
			rows = append(rows, []string{port.At.String(), model.FormatCount(port.Count), clockTime(port.Start, s.Range), clockTime(port.End, s.Range), what})
		}
		p.WriteByte('\n')
		p.table("", rows)
		p.sentence("The sender of a pause is the side that is short of buffer. A sequence error means that data was lost or reordered.")
	}
	p.covered(s.Scope, len(s.Ports), s.Page)
	p.writeTo(w)
}
