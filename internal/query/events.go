package query

import (
	"cmp"

	"github.com/hopsight/hopsight/internal/model"
)

// Events is drops, loops, path changes, pauses, NACKs and the results of probes as they were recorded.
type Events struct {
	Events []Event `json:"events"`
	Page   Page    `json:"page"`
	Scope
}

// Event is something that happened to count packets at one place.
type Event struct {
	model.Span
	// One of drop, loop, path-change, pause, nack, probe and suspected-drop.
	Kind string  `json:"kind"`
	Flow FlowRef `json:"flow"`
	// For a path change, where the old path left the node at which the two part.
	At model.PlaceLabel `json:"at"`
	// Only on a drop or a loop.
	How    How    `json:"how,omitempty"`
	Reason string `json:"reason,omitempty"`
	Count  uint64 `json:"count"`
	// How many packets count is out of, where that is known.
	Of uint64 `json:"of,omitempty"`
	// A loop's nodes, or the new path.
	Path []model.PlaceLabel `json:"path,omitempty"`
	// The old path.
	Before []model.PlaceLabel `json:"before,omitempty"`
}

func (a *asking) events() *Events {
	newest := firsts[model.Event]{n: a.offset + a.limit, compare: func(e, f *model.Event) int {
		return cmp.Or(cmp.Compare(f.Start, e.Start), e.At.Compare(f.At), e.Flow.Compare(f.Flow), cmp.Compare(e.Kind, f.Kind),
			cmp.Compare(e.Reason, f.Reason), cmp.Compare(e.Count, f.Count))
	}}
	q := a.selection()
	q.Step = 0
	scan(a, a.store.Events, q, func(e *model.Event) {
		if a.admits("kind", e.Kind.String()) {
			newest.offer(e, func(e *model.Event) model.Event { return *e })
		}
	})
	found, page := paged(a, newest.sorted(), newest.total)
	out := &Events{Page: page}
	for _, e := range found {
		event := Event{Span: e.Span, Kind: e.Kind.String(), Flow: a.ref(e.Flow), At: e.At.Label(a.names),
			Count: e.Count, Of: e.Of, Path: a.route(e.Path), Before: a.route(e.Before)}
		if event.Reason = e.Reason; e.Kind.IsLoss() {
			event.How, event.Reason = howOf(e.Drop), reasonOf(e.Drop)
		}
		out.Events = append(out.Events, event)
	}
	return out
}
