package render

import (
	"fmt"
	"io"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
)

// Links writes each link's load, delay and loss.
func Links(w io.Writer, l *query.Links, colour bool) {
	p := page{colour: colour}
	rows := [][]string{{"LINK", "RATE", "LOAD", "SHARE", "MEAN DELAY", "MAX", "QUEUE", "DROPS", "INCIDENTS"}}
	var largest [][]string
	partly := false
	for _, link := range l.Links {
		queue := optional(link.QueueMax, model.FormatCount)
		if link.QueueMax == nil && link.Contended {
			queue = "long"
		}
		rate := optional(link.Bps, model.FormatRate)
		if !link.Own && link.Bps != nil {
			rate, partly = rate+"*", true
		}
		rows = append(rows, []string{link.At.String(), rate, optional(link.Load, model.FormatShare), optional(link.Share, model.FormatShare),
			optional(link.DelayMean, model.FormatDuration), optional(link.DelayMax, model.FormatDuration), queue, dropsCell(&link), strings.Join(link.Incidents, ",")})
		name := link.At.String() + ", " + model.Plural(link.FlowCount, "flow")
		for _, f := range link.Largest {
			largest, name = append(largest, []string{name, model.FormatShare(f.Share), f.Flow.String()}), ""
		}
	}
	if len(l.Links) == 0 {
		p.sentence("No link was seen to carry traffic.")
	} else {
		p.table("", rows)
		p.sentence("SHARE is of what the node sent on to other nodes, or out at the edge. QUEUE is in the node's own unit.")
	}
	if partly {
		p.sentence("* Monitored traffic only: the port does not report its own counters.")
	}
	if largest != nil {
		p.heading("Largest flows")
		p.table("  ", largest)
	}
	p.covered(l.Scope, len(l.Links), l.Page)
	p.writeTo(w)
}

func dropsCell(l *query.Link) string {
	var parts []string
	if reported := l.Drops - l.InferredDrops; reported > 0 {
		parts = append(parts, model.FormatCount(reported)+" reported")
	}
	if l.InferredDrops > 0 {
		parts = append(parts, model.FormatCount(l.InferredDrops)+" inferred")
	}
	if parts == nil {
		return "none seen"
	}
	return strings.Join(parts, ", ")
}

// Bursts writes the ports that queued for short spells.
func Bursts(w io.Writer, b *query.Bursts, colour bool) {
	p := page{colour: colour}
	p.answer(b.State, b.Verdict)
	for _, port := range b.Ports {
		text := fmt.Sprintf("%s: %s", port.At, model.Plural(port.Count, "burst"))
		if port.Period > 0 {
			text += ", every " + model.FormatDuration(port.Period)
		}
		p.heading("%s", text)
		if port.Peak > 0 {
			p.sentence("  Delay peaked at %s, against a usual %s.", model.FormatDuration(port.Peak), model.FormatDuration(port.Usual))
		}
		p.sentence("  The longest was over within %s. The worst began at %s.", model.FormatDuration(port.Longest), clockTime(port.Worst.Start, b.Range))
		if port.Senders > 0 {
			p.sentence("  Most traffic in the worst went to %s, from %s.", port.Receiver, model.Plural(port.Senders, "sender"))
		}
		if port.Pauses > 0 {
			p.sentence("  %s at this node: hopsight pauses has them by port.", model.Plural(port.Pauses, "pause frame"))
		}
	}
	p.covered(b.Scope, len(b.Ports), b.Page)
	p.writeTo(w)
}
