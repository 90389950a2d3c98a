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

// Trace writes single packets hop by hop.
func Trace(w io.Writer, t *query.Journeys, colour bool) {
	p := page{colour: colour}
	for _, j := range t.Journeys {
		text := fmt.Sprintf("%s  %s  %s", clockTime(j.Time, t.Range), j.Flow.String(), strings.ToUpper(j.Verdict))
		switch {
		case j.Says != "" && j.Flow.Src == "": // a frame that goes no further than its link
			text = clockTime(j.Time, t.Range) + "  " + j.Says
		case j.Says != "":
			text += "  " + j.Says
		case j.Kept == model.Marked.String():
			text += "  (marked)"
		}
		p.WriteString(p.paint(bold, model.Printable(text)) + "\n")
		rows := [][]string{{"NODE", "IN", "OUT", "DELAY", "QUEUE", ""}}
		for _, h := range j.Hops {
			queue, note := optional(h.Queue, model.FormatCount), ""
			if h.QueueID != nil && *h.QueueID != 0 {
				queue += fmt.Sprintf(" in q%d", *h.QueueID)
			}
			if h.Filled {
				note = "report lost; hop taken from the flow's path"
			}
			rows = append(rows, []string{cmp.Or(h.Node, "?"), cmp.Or(h.In, absent), cmp.Or(h.Port, absent), optional(h.Delay, model.FormatDuration), queue, note})
		}
		p.table("  ", rows)
		if j.Drop != nil {
			p.sentence("  Lost at %s: %s, %s.", j.Drop.At, j.Drop.How, j.Drop.Reason)
		} else if j.Partial && j.Flow.Src != "" {
			p.sentence("  Some hops are missing.")
		}
		if j.Delay != nil {
			p.sentence("  In all %s (%s).", model.FormatDuration(*j.Delay), j.Measured)
		}
		p.WriteByte('\n')
	}
	if len(t.Journeys) == 0 {
		p.sentence("No packet that matches was kept.")
	} else {
		p.sentence("Time on the links is not shown, as it would need two nodes' clocks to agree.")
	}
	p.sentence("Only dropped, looped, late, marked and protocol packets are kept, with a few examples of each flow.")
	p.covered(t.Scope, len(t.Journeys), t.Page)
	p.writeTo(w)
}

// Paths writes flows' paths hop by hop, where no single packet was kept.
func Paths(w io.Writer, s *query.FlowSeries, colour bool) {
	p := page{colour: colour}
	p.sentence("No single packet that matches was kept, so these are the totals of each path.")
	untimed := false
	for _, path := range s.Paths {
		p.heading("%s; lost %s (%s)", model.Plural(path.Total.Packets, "packet"), lostCell(&path.Total), path.Total.Measured)
		rows := [][]string{{"NODE", "IN", "OUT", "MEAN DELAY", "MAX", "QUEUE"}}
		for _, h := range path.Hops {
			queue := optional(h.QueueMax, model.FormatCount)
			if h.QueueMax == nil && h.Contended {
				queue = "long"
			}
			rows = append(rows, []string{cmp.Or(h.Node, "?"), cmp.Or(h.In, absent), cmp.Or(h.Port, absent),
				optional(h.DelayMean, model.FormatDuration), optional(h.DelayMax, model.FormatDuration), queue})
		}
		p.table("  ", rows)
		if path.Partial {
			p.sentence("  Some hops are missing.")
		}
		if d := path.Total.Delay; d != nil {
			p.sentence("  In all: a median of %s, and at most %s.", model.FormatDuration(d.P50), model.FormatDuration(d.Max))
			untimed = untimed || slices.ContainsFunc(path.Hops, func(h query.RouteHop) bool { return h.DelayMean == nil })
		}
	}
	if untimed {
		p.WriteByte('\n')
		p.sentence("This telemetry times only each packet's slowest hop. For every port's delay: hopsight links")
	}
	if more := s.PathCount - len(s.Paths); more > 0 {
		p.sentence("and %s: narrow the filter", model.Plural(more, "more path"))
	}
	p.covered(s.Scope, 0, query.Page{})
	p.writeTo(w)
}
