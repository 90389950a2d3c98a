package lineproto

import (
	"cmp"
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/clocks"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// firstNode is past the 32 bits of any real node's id.
	firstNode = 1 << 32
	// maxNodes bounds the hops that get a name. The rest have no place.
	maxNodes = 1024
	// rounding is what a few floats that hold Unix time can be off by.
	rounding = 2 * time.Microsecond
)

// packet is an end-to-end point with the hops' points that follow it.
type packet struct {
	point
	hops  []hop
	delay time.Duration
	kind  model.DelayKind
	route *route
}

type hop struct {
	// inside is its hop_delay, and before its link_delay.
	inside, before       time.Duration
	hasInside, hasBefore bool
}

// route is the packets between two hosts. The points name no nodes, so these
// are taken to share a path and its clocks.
type route struct {
	hosts   model.Flow
	packets []*packet
	nodes   []model.Node
	// swapped says that the collector took the sink for the source.
	swapped bool
}

// Journeys is an export's packets, with delays that can be judged.
type Journeys struct {
	// Nodes names each hop by its place between two hosts.
	Nodes    []config.Node
	Findings []decode.Finding
	Span     model.Span
	flows    []model.Flow
	packets  []*packet
}

// Journeys puts the points together. The Export is spent after it.
func (e *Export) Journeys() *Journeys {
	j := &Journeys{flows: e.flows, packets: assemble(e.points)}
	e.points = nil
	slices.SortStableFunc(j.packets, func(a, b *packet) int { return cmp.Compare(a.time, b.time) })
	var routes []*route
	byHosts := map[model.Flow]*route{}
	for _, p := range j.packets {
		hosts := e.flows[p.flow].Hosts()
		if p.route = byHosts[hosts]; p.route == nil {
			p.route = &route{hosts: hosts}
			byHosts[hosts], routes = p.route, append(routes, p.route)
		}
		p.route.packets = append(p.route.packets, p)
		j.Span = j.Span.Union(model.Span{Start: p.time, End: p.time})
	}
	var unrelated, swapped []string
	for _, r := range routes {
		name := r.hosts.String()
		if offset, related := r.measure(); !related {
			unrelated = append(unrelated, fmt.Sprintf("%s (%s apart)", name, describeOffset(offset)))
		}
		if r.swapped {
			swapped = append(swapped, name)
		}
		j.nameHops(r)
	}
	j.note(unrelated, "The source's and the sink's clocks are unrelated for %s, so the delay field is no delay. "+
		"Delay variation is given instead: the delay above the floor.", "Synchronise the nodes' clocks to get one-way delay.")
	j.note(swapped, "The collector took the sink for the source of %s, so delays were turned round.", "Collect with hopsight geant.")
	if len(j.packets) == 0 && e.Points > 0 {
		j.note([]string{"origts, dstts or delay"}, "No point has %s, so no packet was judged.", "Export the points without hop_index too.")
	}
	return j
}

func (j *Journeys) note(subjects []string, format, remedy string) {
	if len(subjects) == 0 {
		return
	}
	subject := subjects[0]
	if len(subjects) > 1 {
		subject += " and " + model.Plural(len(subjects)-1, "other host pair")
	}
	j.Findings = append(j.Findings, decode.Finding{Problem: fmt.Sprintf(format, subject), Remedy: remedy})
}

func describeOffset(d time.Duration) string {
	const year = 8766 * time.Hour
	if d = d.Abs(); d >= year {
		return fmt.Sprintf("%.1f years", float64(d)/float64(year))
	}
	return model.FormatDuration(d)
}

// assemble joins the lines of each point, and gives each hop's point to the
// flow's latest packet: their collectors stamp it the same, or just after.
func assemble(points []point) (packets []*packet) {
	slices.SortStableFunc(points, func(a, b point) int {
		return cmp.Or(cmp.Compare(a.flow, b.flow), cmp.Compare(a.time, b.time), cmp.Compare(a.hop, b.hop))
	})
	var last *packet
	for _, p := range points {
		sameFlow := last != nil && last.flow == p.flow
		switch {
		case p.hop == wholePath && sameFlow && last.time == p.time && last.has&p.has == 0:
			for field := range p.values {
				last.values[field] += p.values[field]
			}
			last.has |= p.has
		case p.hop == wholePath:
			last = &packet{point: p}
			packets = append(packets, last)
		case sameFlow && p.time.Sub(last.time) < time.Second:
			last.addHop(&p)
		}
	}
	return packets
}

func (p *packet) addHop(from *point) {
	for len(p.hops) <= int(from.hop) {
		p.hops = append(p.hops, hop{})
	}
	h := &p.hops[from.hop]
	if n, ok := from.value(hopDelay); ok && !h.hasInside {
		h.inside, h.hasInside = time.Duration(n), n >= 0 && time.Duration(n) < clocks.LongestDelay
	}
	if n, ok := from.value(linkDelay); ok && !h.hasBefore {
		h.before, h.hasBefore = time.Duration(n), true
	}
}

// measure works out each packet's delay. It returns how far apart the clocks
// are, and whether that is only the way between them.
func (r *route) measure() (offset time.Duration, related bool) {
	var samples []sample
	longestLink := clocks.LongestLink(0, 0)
	for _, p := range r.packets {
		sent, hasSent := p.value(origts)
		arrived, hasArrived := p.value(dstts)
		if given, ok := p.value(delay); ok {
			p.delay = time.Duration(given)
		} else if p.delay = time.Duration(arrived - sent); !hasSent || !hasArrived {
			continue
		}
		p.kind, samples = model.OneWay, append(samples, sample{p.time, &p.delay})
		longestLink = max(longestLink, clocks.LongestLink(time.Duration(sent), time.Duration(arrived)))
	}
	if len(samples) == 0 {
		return 0, true
	}
	r.placeDelay()
	offset = *samples[0].value
	r.swapped = offset < 0 && r.sinkIsFirst()
	least, most := time.Duration(1<<63-1), time.Duration(0)
	for _, s := range samples {
		if r.swapped {
			*s.value = -*s.value
		}
		if unwrapped := clocks.Unwrap(*s.value); unwrapped > 0 && *s.value < 0 {
			*s.value = unwrapped
		}
		least, most = min(least, *s.value), max(most, *s.value)
	}
	if least >= 0 && least <= longestLink && most < clocks.LongestDelay {
		return offset, true
	}
	aboveFloor(samples)
	for _, p := range r.packets {
		if p.kind == model.OneWay {
			p.kind = model.AboveFloor
		}
	}
	return offset, false
}

// sinkIsFirst reports whether origts is really the sink's. The sink's clock
// keeps step with the collector's, and the source's is off by each packet's delay.
func (r *route) sinkIsFirst() bool {
	var wander [2]float64
	for i := 1; i < len(r.packets); i++ {
		a, b := r.packets[i-1], r.packets[i]
		for _, field := range [...]int{origts, dstts} {
			if a.has&b.has&(1<<field) == 0 {
				return false
			}
			wander[field] += float64(clocks.Unwrap(time.Duration(b.values[field]-a.values[field]) - b.time.Sub(a.time)).Abs())
		}
	}
	return len(r.packets) >= 10 && 2*wander[origts] < wander[dstts]
}

// placeDelay prefers link_delay to hop_delay where the links add up to the
// whole: it is then in the same unit, which hop_delay may not be, and covers
// the hop before it and the way from there.
func (r *route) placeDelay() {
	var links [maxHops][]sample
	for _, p := range r.packets {
		sum, complete := time.Duration(0), p.kind != model.NoDelay
		for i := 1; i < len(p.hops); i++ {
			sum, complete = sum+p.hops[i].before, complete && p.hops[i].hasBefore
		}
		for i := 1; i < len(p.hops) && complete && (sum-p.delay).Abs() < rounding; i++ {
			h := &p.hops[i-1]
			h.inside, h.hasInside = p.hops[i].before, true
			links[i-1] = append(links[i-1], sample{p.time, &h.inside})
		}
	}
	for _, samples := range links {
		aboveFloor(samples)
	}
}

func (j *Journeys) nameHops(r *route) {
	for _, p := range r.packets {
		for len(r.nodes) < len(p.hops) && len(j.Nodes) < maxNodes && !r.swapped {
			id := model.NodeID(firstNode + uint64(len(j.Nodes)))
			j.Nodes = append(j.Nodes, config.Node{ID: id, Name: fmt.Sprintf("hop%d[%s>%s]", len(r.nodes), r.hosts.Src, r.hosts.Dst)})
			r.nodes = append(r.nodes, id)
		}
	}
}

// Each passes every journey to take, in order of time, until it returns false.
func (j *Journeys) Each(take func(*model.Journey) bool) {
	var journey model.Journey
	for _, p := range j.packets {
		journey = model.Journey{Time: p.time, Flow: j.flows[p.flow], Hops: journey.Hops[:0], Delay: p.delay, DelayKind: p.kind, Verdict: model.Delivered}
		if p.kind == model.NoDelay {
			journey.Delay = 0
		}
		for i := 0; i < len(p.hops) && len(p.hops) <= len(p.route.nodes); i++ {
			h := model.Hop{Step: model.Step{Node: p.route.nodes[i], In: model.NoPort, Out: model.NoPort}}
			// The delay ends where the sink begins, and a sink's hop_delay is often its uptime.
			if p.hops[i].hasInside && i < len(p.hops)-1 {
				h.Delay, h.Has = p.hops[i].inside, model.HasDelay
			}
			journey.Hops = append(journey.Hops, h)
		}
		if !take(&journey) {
			return
		}
	}
}
