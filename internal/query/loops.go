package query

import (
	"cmp"
	"fmt"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
)

// Loops is the packets that went round in circles.
type Loops struct {
	// One of ongoing, stopped, none and unknown. It is unknown if a loop would have left no trace.
	State string `json:"state"`
	// The answer in a sentence or two.
	Verdict string `json:"verdict"`
	// Those still going on first, and then by most packets.
	Loops []Drop `json:"loops"`
	// What the telemetry could not see.
	NotObserved []string `json:"not_observed"`
	Page        Page     `json:"page"`
	Scope
}

func (a *asking) loops() *Loops {
	total, found := a.lossesInFlows(), a.findDrops(a.selection()).loops
	ongoing := slices.DeleteFunc(slices.Clone(found), func(d Drop) bool { return !d.Ongoing })
	found = append(ongoing, slices.DeleteFunc(found, func(d Drop) bool { return d.Ongoing })...)
	out := &Loops{NotObserved: a.unseenLoss(&total.tally)}
	out.Loops, out.Page = paged(a, found, len(found))
	switch why := a.cannotClear(&total.tally); {
	case len(ongoing) > 0:
		out.State = "ongoing"
		out.Verdict = fmt.Sprintf("Packets were still going round %s at the end of the range, and have been since %s.",
			found[0].Circuit(), model.FormatTime(found[0].First))
	case len(found) > 0:
		last := slices.MaxFunc(found, func(d, e Drop) int { return cmp.Compare(d.Last, e.Last) })
		out.State = "stopped"
		out.Verdict = fmt.Sprintf("Packets last went round %s at %s. Either the loop is gone, or no watched traffic enters it now.",
			last.Circuit(), model.FormatTime(last.Last))
	case why != "":
		out.State, out.Verdict = "unknown", "No loop was seen, which proves nothing: "+why+"."
	default:
		out.State, out.Verdict = "none", fmt.Sprintf("No loop, among %s seen.", model.Plural(total.packets+total.lost, "packet"))
	}
	return out
}

// Circuit names a loop's nodes, and the first again. With none known, it names the place.
func (d *Drop) Circuit() string {
	if len(d.Loop) == 0 {
		return "a loop at " + d.At.String()
	}
	var names []string
	for _, hop := range d.Loop {
		names = append(names, cmp.Or(hop.Node, "?"))
	}
	if last := len(names) - 1; last == 0 || d.Loop[0].NodeID != d.Loop[last].NodeID {
		names = append(names, names[0])
	}
	return strings.Join(names, " > ")
}
