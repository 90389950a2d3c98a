package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// ECMP writes how evenly nodes share their traffic out, and whose traffic tilts it.
func ECMP(w io.Writer, e *query.ECMP, colour bool) {
	p := page{colour: colour}
	p.answer(e.State, e.Verdict)
	for i, g := range e.Groups {
		p.heading("%s towards %s, %s", g.Links[0].At.Node, strings.Join(g.Towards, ", "), model.FormatSpan(g.Span))
		if i > 0 {
			p.sentence("  %s  %s", strings.ToUpper(g.State), g.Verdict)
		}
		rows := [][]string{{"LINK", "RATE", "SHARE", "FAIR", "CONNECTIONS"}}
		for _, l := range g.Links {
			rows = append(rows, []string{l.At.String(), model.FormatRate(l.Bps), model.FormatShare(l.Share), model.FormatShare(l.Fair), model.FormatCount(l.Connections)})
		}
		p.table("  ", rows)
		var behind []string
		for _, f := range g.Behind {
			text := fmt.Sprintf("%s: %s on that link", f.Flow.String(), model.FormatRate(f.Bps))
			if f.Share < 1 {
				text += fmt.Sprintf(", %s of all it sent", model.FormatShare(f.Share))
			}
			behind = append(behind, text)
		}
		p.bullets("Behind the imbalance", behind)
	}
	if len(e.Groups) > 0 {
		p.WriteByte('\n')
		if more := e.GroupCount - len(e.Groups); more > 0 {
			p.sentence("Not shown: %s, no worse than these. Name a node to see its own.", model.Plural(more, "more group"))
		}
		p.sentence("Only monitored traffic is counted. A link that no monitored packet crossed, either way, is not known.")
	}
	p.covered(e.Scope, 0, query.Page{})
	p.writeTo(w)
}
