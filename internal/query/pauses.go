package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// Pauses is the pause frames and RoCE NACKs that were mirrored, by port.
type Pauses struct {
	// One of paused, nacks, none and unknown. It is unknown if no mirrored packet was kept in the range.
	State string `json:"state"`
	// The answer in a sentence or two.
	Verdict string `json:"verdict"`
	// The totals over all pages.
	Pauses uint64 `json:"pauses"`
	Nacks  uint64 `json:"nacks"`
	// Pauses first, and then the most frequent.
	Ports []PortSignal `json:"ports"`
	Page  Page         `json:"page"`
	Scope
}

// PortSignal is one kind of pause or NACK at one place, from the first to the last.
type PortSignal struct {
	model.Span
	// Where it was first seen. The port is absent unless the mirror's header gives it.
	At model.PlaceLabel `json:"at"`
	// One of pause and nack.
	Kind string `json:"kind"`
	// A pause's priorities and sender, or a NACK's cause.
	What string `json:"what"`
	// The host that sent a NACK, and the one whose data it complains of.
	From  string `json:"from,omitempty"`
	To    string `json:"to,omitempty"`
	Count uint64 `json:"count"`
	// The mean from the first to the last.
	PerSecond float64 `json:"per_second"`
}

func (a *asking) pauses() *Pauses {
	type key struct {
		kind  model.EventKind
		drop  model.Drop
		hosts model.Flow
	}
	out, found := &Pauses{}, groups[key, model.Event]{}
	scan(a, a.store.Events, a.selection(), func(e *model.Event) {
		switch e.Kind {
		case model.PauseEvent:
			out.Pauses += e.Count
		case model.NackEvent:
			out.Nacks += e.Count
		default:
			return
		}
		if sum := found.at(a, key{e.Kind, e.Drop, e.Flow.Hosts()}, "sources of pauses and NACKs"); sum != nil {
			sum.Span, sum.Count = sum.Union(e.Span), sum.Count+e.Count
		}
	})
	var all []PortSignal
	for _, k := range slices.SortedFunc(maps.Keys(found), func(k, l key) int {
		return cmp.Or(cmp.Compare(k.kind, l.kind), cmp.Compare(found[l].Count, found[k].Count), k.drop.At.Compare(l.drop.At),
			k.hosts.Compare(l.hosts), cmp.Compare(k.drop.Reason, l.drop.Reason))
	}) {
		sum, hosts := found[k], k.hosts.Label(a.names)
		all = append(all, PortSignal{Span: sum.Span, At: k.drop.At.Label(a.names), Kind: k.kind.String(), What: k.drop.Reason,
			From: cmp.Or(hosts.SrcName, hosts.Src), To: cmp.Or(hosts.DstName, hosts.Dst),
			Count: sum.Count, PerSecond: float64(sum.Count) / max(sum.Duration().Seconds(), 1)})
	}
	out.Ports, out.Page = paged(a, all, len(all))
	a.judgePauses(out, all)
	return out
}

func (a *asking) judgePauses(out *Pauses, all []PortSignal) {
	if i := slices.IndexFunc(all, func(s PortSignal) bool { return s.Kind == model.NackEvent.String() }); i >= 0 {
		out.State = "nacks"
		out.Verdict = fmt.Sprintf("%s. The most (%s) came from %s at %s, about what %s sent.",
			model.Plural(out.Nacks, "RoCE NACK"), model.FormatCount(all[i].Count), all[i].From, all[i].At, all[i].To)
	}
	if len(all) > 0 && all[0].Kind == model.PauseEvent.String() {
		out.State = "paused"
		out.Verdict = fmt.Sprintf("%s. The most (%s) were at %s: %s. %s", model.Plural(out.Pauses, "pause frame"),
			model.FormatCount(all[0].Count), all[0].At, all[0].What, cmp.Or(out.Verdict, "No RoCE NACK was seen."))
	}
	if out.State != "" {
		return
	}
	out.State, out.Verdict = "unknown", "No mirrored packet that matches was kept in this range, and only mirrors show pauses and NACKs."
	if a.names.Mirrors.NoProtocols {
		out.Verdict = "The configuration has mirrors.protocols off, so pauses and NACKs are not copied."
		return
	}
	scan(a, a.store.Journeys, a.selection(), func(j *model.Journey) {
		if len(j.Header) > 0 && !a.lacking {
			out.State = "none"
			out.Verdict = "Mirrors arrived, and none was a pause frame or a RoCE NACK. That holds only for nodes that are set to copy them."
		}
	})
}
