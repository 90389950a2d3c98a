package render

import (
	"fmt"
	"io"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// Flows writes whether the network hurt some flows, and lists them.
func Flows(w io.Writer, f *query.Flows, colour bool) {
	p := page{colour: colour}
	style := map[query.Blame]string{query.Yes: red, query.No: green}[f.Assessment.Network]
	if style == "" {
		style = yellow
	}
	p.WriteString(p.paint(style, model.Printable(f.Assessment.Answer)) + "\n")
	for _, finding := range f.Assessment.Findings {
		p.hang("  - ", 4, finding)
	}
	if len(f.Flows) > 0 {
		p.heading("Flows (%s)", f.Total.Measured)
		rows := [][]string{{"FLOW", "PACKETS", "RATE", "LOST", "P50", "P99", "MAX", "PATH"}}
		for _, flow := range f.Flows {
			path := nodesOf(flow.Path)
			if flow.Paths > 1 {
				path += fmt.Sprintf(" and %d more", flow.Paths-1)
			}
			rows = append(rows, slices.Concat([]string{flow.Flow.String(), model.FormatCount(flow.Packets), rateCell(&flow.Traffic),
				lostCell(&flow.Traffic)}, percentiles(flow.Delay), []string{path}))
		}
		p.table("  ", rows)
	}
	p.bullets("Not observed", f.Assessment.NotObserved)
	p.covered(f.Scope, len(f.Flows), f.Page)
	p.writeTo(w)
}

func rateCell(t *query.Traffic) string { return optional(t.Bps, model.FormatRate) }
