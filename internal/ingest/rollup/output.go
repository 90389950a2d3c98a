package rollup

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// output is the batch being built. The slices inside its rows are cut from a
// few arenas that are reused, so that a batch allocates nothing.
type output struct {
	model.Batch
	number   uint64
	bins     []model.Bin
	tallies  []model.Tally
	stats    []model.HopStats
	hops     []model.Hop
	headers  []byte
	portRows map[portKey]int32
	events   map[eventKey]int
}

type portKey struct {
	place model.Place
	span  model.Span
}

type eventKey struct {
	start model.Time
	kind  model.EventKind
	flow  model.Flow
	drop  model.Drop
}

func newOutput() output {
	return output{number: 1, portRows: map[portKey]int32{}, events: map[eventKey]int{}}
}

func (o *output) size() int { return len(o.Flows) + len(o.Ports) + len(o.Events) + len(o.Coverage) }

func (o *output) reset() {
	o.number++
	o.Flows, o.Ports, o.Events = o.Flows[:0], o.Ports[:0], o.Events[:0]
	o.Journeys, o.Coverage = o.Journeys[:0], o.Coverage[:0]
	o.bins, o.tallies, o.stats, o.hops = o.bins[:0], o.tallies[:0], o.stats[:0], o.hops[:0]
	o.headers = o.headers[:0]
	clear(o.portRows)
	clear(o.events)
}

// cut copies values to the end of an arena and returns the copy.
func cut[T any](arena *[]T, values []T) []T {
	if len(values) == 0 {
		return nil
	}
	start := len(*arena)
	*arena = append(*arena, values...)
	return (*arena)[start:len(*arena):len(*arena)]
}

func (o *output) flowRow(row *model.FlowRow, via *route, slot time.Duration) {
	o.Flows = slices.Grow(o.Flows, 1)[:len(o.Flows)+1] // append would copy the row twice
	kept := &o.Flows[len(o.Flows)-1]
	*kept = *row
	kept.Delay.Bins = cut(&o.bins, row.Delay.Bins)
	kept.Tallies = cut(&o.tallies, row.Tallies)
	kept.Hops = cut(&o.stats, row.Hops)
	o.addToPorts(row, via, slot)
}

// addToPorts sums a flow row into the ports on its path.
func (o *output) addToPorts(row *model.FlowRow, via *route, slot time.Duration) {
	if span := row.Span; via.portsIn != o.number || via.portsFor != span {
		via.portsIn, via.portsFor, via.ports = o.number, span, via.ports[:0]
		// Counted rows start anywhere. On the slot grid they share port rows.
		span = model.Span{Start: span.Start.Floor(slot), End: (span.End - 1).Floor(slot).Add(slot)}
		for i := range via.path.Steps {
			via.ports = append(via.ports, o.portRow(via.path.Place(i), span))
		}
	}
	for i, at := range via.ports {
		if at < 0 {
			continue
		}
		port := &o.Ports[at]
		port.Packets += row.Packets
		port.Bytes += row.Bytes
		// A lost packet's own path ends where it was lost. On a whole path the
		// place of the loss is not known, and only events can give it.
		if via.path.Partial && row.Lost > 0 {
			if i == len(via.ports)-1 {
				port.Drops += row.Lost
			} else {
				port.Packets += row.Lost
				port.Bytes += row.LostBytes
			}
		}
		if i < len(row.Hops) {
			port.Merge(&row.Hops[i])
		}
	}
}

// portRow returns the index of a port's row, or -1 for a hop that is not resolved.
func (o *output) portRow(place model.Place, span model.Span) int32 {
	if !place.Node.Known() {
		return -1
	}
	key := portKey{place.Key(), span}
	at, ok := o.portRows[key]
	if !ok {
		at = int32(len(o.Ports))
		o.portRows[key] = at
		o.Ports = append(o.Ports, model.PortRow{Span: span, Place: place})
	}
	if place.Next.Known() {
		o.Ports[at].Place.Next = place.Next
	}
	return at
}

// event counts e into a like event, or adds it and returns the added copy.
func (o *output) event(e *model.Event) *model.Event {
	key := eventKey{e.Start, e.Kind, e.Flow, e.Drop}
	if at, ok := o.events[key]; ok {
		o.Events[at].Count += e.Count
		return nil
	}
	o.events[key] = len(o.Events)
	o.Events = append(o.Events, *e)
	return &o.Events[len(o.Events)-1]
}

func (o *output) journey(j *model.Journey, interest model.Interest, delay time.Duration, kind model.DelayKind) {
	kept := *j
	kept.Interest, kept.Delay, kept.DelayKind = interest, delay, kind
	kept.Hops, kept.Header = cut(&o.hops, j.Hops), cut(&o.headers, j.Header)
	o.Journeys = append(o.Journeys, kept)
}
