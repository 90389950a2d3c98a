package query

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

const (
	// unevenAt is the multiple of its fair share at which a link counts as overloaded.
	unevenAt = 1.3
	// chanceSigmas is how far from the mean a count must lie to be more than chance.
	chanceSigmas = 3.5
	mostNamed    = 5
)

// ECMP says how evenly nodes share traffic over links of equal cost.
type ECMP struct {
	// One of even, uneven and unknown: that of the worst group.
	State string `json:"state"`
	// The answer in a sentence or two.
	Verdict string `json:"verdict"`
	// The worst 16, the worst first.
	Groups []LinkGroup `json:"groups"`
	// How many groups were judged.
	GroupCount int `json:"group_count"`
	Scope
}

// LinkGroup is links that lead equally far to the same nodes. Its span is the worst spell of imbalance, or else the range.
type LinkGroup struct {
	model.Span
	// One of even, uneven and unknown.
	State   string `json:"state"`
	Verdict string `json:"verdict"`
	// Only if uneven: hash, if the busiest link has more connections or bytes than chance gives it; large-flows, if chance explains it; else unknown.
	Cause string `json:"cause,omitempty"`
	// The nodes at which the group's traffic leaves the network.
	Towards []string    `json:"towards"`
	Links   []GroupLink `json:"links"`
	// Only if uneven: the traffic that accounts for the busiest link's excess, the most first.
	Behind []Excess `json:"behind"`
}

// GroupLink is one link's part of the monitored traffic offered to its group.
type GroupLink struct {
	At    model.PlaceLabel `json:"at"`
	Bps   float64          `json:"bps"`
	Share float64          `json:"share"`
	// The share that it should have: by speed if all speeds are known, and otherwise equal.
	Fair        float64 `json:"fair"`
	Connections int     `json:"connections"`
}

// Excess is a connection, or for a skewed hash all of a client's connections to a service, on the busiest link.
type Excess struct {
	Flow FlowRef `json:"flow"`
	// Its rate on that link.
	Bps float64 `json:"bps"`
	// The part of its bytes that took that link.
	Share float64 `json:"share"`
}

// tilt is how a group's load lay over some steps.
type tilt struct {
	busiest int
	// ratio is the busiest link's share over its fair share, and doubt how far sampling could have moved that.
	ratio, doubt float64
	// excess is the bytes that it took beyond its share.
	excess float64
}

func (t tilt) uneven() bool { return t.ratio >= unevenAt && t.ratio-1 > t.doubt }

func (t tilt) state() string {
	switch {
	case t.uneven():
		return "uneven"
	case t.doubt > unevenAt-1:
		return "unknown"
	}
	return "even"
}

func (g *ecmpGroup) tilt(fair []float64, from, to int) tilt {
	bytes := make([]float64, len(g.links))
	var total, samples float64
	for k := range g.loads {
		for _, step := range g.loads[k][from:to] {
			bytes[k], total, samples = bytes[k]+step.bytes, total+step.bytes, samples+step.samples
		}
	}
	t := tilt{doubt: math.Inf(1)}
	for k := range bytes {
		if ratio := bytes[k] / total / fair[k]; total > 0 && ratio > t.ratio {
			t = tilt{k, ratio, chanceSigmas * math.Sqrt((1-fair[k])/fair[k]/samples), bytes[k] - fair[k]*total}
		}
	}
	return t
}

// worstSpell returns the run of uneven steps in which one link took the most bytes, or all steps if there is none.
func (g *ecmpGroup) worstSpell(fair []float64) (from, to int) {
	from, to = 0, ecmpSteps
	var most float64
	for start := 0; start < ecmpSteps; {
		first, end, bytes := g.tilt(fair, start, start+1), start, 0.0
		for ; end < ecmpSteps; end++ {
			t := g.tilt(fair, end, end+1)
			if !t.uneven() || t.busiest != first.busiest {
				break
			}
			bytes += g.loads[t.busiest][end].bytes
		}
		if bytes > most {
			from, to, most = start, end, bytes
		}
		start = max(end, start+1)
	}
	return from, to
}

func (a *asking) fairShares(links []model.Place) []float64 {
	fair, total := make([]float64, len(links)), 0.0
	for k, link := range links {
		fair[k] = float64(a.names.PortSpeed(link.Node, link.Port))
		total += fair[k]
	}
	equal := slices.Contains(fair, 0)
	for k := range fair {
		if fair[k] /= total; equal {
			fair[k] = 1 / float64(len(links))
		}
	}
	return fair
}

func (a *asking) ecmp() *ECMP {
	const mostGroups = 16 // each costs a scan
	s, name := a.findSpread(), "any node"
	if a.place.Node.Known() {
		name = a.names.NodeName(a.place.Node)
	}
	found, tilts := s.groups(), map[*ecmpGroup]tilt{}
	for _, g := range found {
		fair := a.fairShares(g.links)
		from, to := g.worstSpell(fair)
		tilts[g] = g.tilt(fair, from, to)
	}
	rank := func(g *ecmpGroup) int { return slices.Index([]string{"uneven", "unknown", "even"}, tilts[g].state()) }
	slices.SortStableFunc(found, func(g, h *ecmpGroup) int {
		return cmp.Or(rank(g)-rank(h), cmp.Compare(tilts[h].excess, tilts[g].excess))
	})
	if len(found) > mostGroups && tilts[found[mostGroups]].uneven() {
		a.truncate(mostGroups, "uneven groups of links")
	}
	out := &ECMP{State: "unknown", GroupCount: len(found), Verdict: fmt.Sprintf("No two links of %s were seen to lead equally far to the same node.", name)}
	if len(s.loads) == 0 {
		out.Verdict = fmt.Sprintf("No traffic was seen to go on from %s to another node.", name)
	}
	for _, g := range head(found, mostGroups) {
		out.Groups = append(out.Groups, a.profile(s, g))
	}
	if len(out.Groups) > 0 {
		out.State, out.Verdict = out.Groups[0].State, out.Groups[0].Verdict
	}
	return out
}

// usage is the bytes of each flow on each link of a group.
type usage []map[model.Flow]float64

// skew is how many standard deviations a link's share of the bytes lies above what a fair hash gives flows of
// these sizes. Counting connections is not enough: idle ones, spread evenly, would hide a skew of the busy ones.
func (u usage) skew(busiest int, link GroupLink) float64 {
	const fewFlows = 6
	var sum, squares float64
	for k, flows := range u {
		var linkSum, linkSquares float64
		for _, bytes := range flows {
			linkSum, linkSquares = linkSum+bytes, linkSquares+bytes*bytes
		}
		// A few large flows that collide are far out on a bell curve, and yet a common sight.
		if k == busiest && linkSum*linkSum <= fewFlows*linkSquares {
			return 0
		}
		sum, squares = sum+linkSum, squares+linkSquares
	}
	return (link.Share - link.Fair) * sum / math.Sqrt(link.Fair*(1-link.Fair)*squares)
}

func (a *asking) usageOf(s *spread, g *ecmpGroup, span model.Span) usage {
	type use struct {
		link int
		flow model.Flow
	}
	bytes, q := groups[use, float64]{}, a.selection()
	q.Span, q.Skip, q.Place = span, store.Delays|store.Hops, model.Place{Node: g.links[0].Node, Port: model.NoPort}
	scan(a, a.store.Flows, q, func(r *model.FlowRow) {
		way, ok := wayOf(r.Path, r.Path.Index(q.Place))
		k := slices.Index(g.links, way.link)
		if !ok || k < 0 || !slices.Contains(g.exits, way.exit) || way.left != valueOf(s.distance[[2]model.Node{q.Place.Node, way.exit}]) {
			return
		}
		if n := bytes.at(a, use{k, r.Flow}, "flows"); n != nil {
			*n += float64(r.Bytes+r.LostBytes) * partIn(r.Span, span)
		}
	})
	u := make(usage, len(g.links))
	for k := range u {
		u[k] = map[model.Flow]float64{}
	}
	for key, n := range bytes {
		u[key.link][key.flow] = *n
	}
	return u
}

func (a *asking) profile(s *spread, g *ecmpGroup) LinkGroup {
	fair := a.fairShares(g.links)
	from, to := g.worstSpell(fair)
	t, out := g.tilt(fair, from, to), LinkGroup{Span: s.steps(from, to)}
	for _, exit := range g.exits {
		out.Towards = append(out.Towards, a.names.NodeName(exit))
	}
	u, total, connections := a.usageOf(s, g, out.Span), 0.0, 0
	for k, link := range g.links {
		var bytes float64
		for _, step := range g.loads[k][from:to] {
			bytes += step.bytes
		}
		out.Links = append(out.Links, GroupLink{At: link.Label(a.names), Bps: rate(bytes, out.Duration()), Fair: fair[k], Connections: len(u[k])})
		total, connections = total+out.Links[k].Bps, connections+len(u[k])
	}
	for k := range out.Links {
		out.Links[k].Share = out.Links[k].Bps / max(total, 1)
	}
	top := out.Links[t.busiest]
	out.Verdict = fmt.Sprintf("%s carries %s of the traffic on %s, against a fair %s.", top.At, model.FormatShare(top.Share),
		model.Plural(len(g.links), "equal-cost link"), model.FormatShare(top.Fair))
	mean, skew := float64(connections)*top.Fair, u.skew(t.busiest, top)
	switch {
	case t.state() == "unknown":
		out.State, out.Verdict = "unknown", "Too few packets were seen to tell. "+out.Verdict
	case !t.uneven():
		out.State, out.Verdict = "even", "The busiest link is near its share: "+out.Verdict
	case float64(top.Connections)-mean > chanceSigmas*math.Sqrt(mean*(1-top.Fair)):
		out.State, out.Cause = "uneven", "hash"
		out.Verdict += fmt.Sprintf(" It has %d of the %d connections, more than chance gives: look at the hash or the weights.", top.Connections, connections)
		out.Behind = a.behind(u, t.busiest, &out, total, model.Flow.Service)
	case skew > chanceSigmas:
		out.State, out.Cause = "uneven", "hash"
		out.Verdict += " A fair hash would have spread flows of these sizes far more evenly: look at the hash or the weights."
		out.Behind = a.behind(u, t.busiest, &out, total, model.Flow.Service)
	case skew > chanceSigmas-1:
		out.State, out.Cause = "uneven", "unknown"
		out.Verdict += " A fair hash seldom does that with flows of these sizes, but they are too few to be sure that it is skewed."
		out.Behind = a.behind(u, t.busiest, &out, total, model.Flow.Service)
	default:
		out.State, out.Cause = "uneven", "large-flows"
		out.Verdict += fmt.Sprintf(" It has %d of the %d connections, which a fair hash can give: the flows are too few or too large to even out.", top.Connections, connections)
		out.Behind = a.behind(u, t.busiest, &out, total, func(f model.Flow) model.Flow { return f })
	}
	return out
}

// behind names the traffic that has most on a link beyond its fair part, until the link's excess is accounted for.
func (a *asking) behind(u usage, busiest int, g *LinkGroup, totalBps float64, kin func(model.Flow) model.Flow) (named []Excess) {
	top, here, all := &g.Links[busiest], map[model.Flow]float64{}, map[model.Flow]float64{}
	for k := range u {
		for _, f := range slices.SortedFunc(maps.Keys(u[k]), model.Flow.Compare) { // in order, so that the sums repeat
			if all[kin(f)] += u[k][f]; k == busiest {
				here[kin(f)] += u[k][f]
			}
		}
	}
	over := func(f model.Flow) float64 { return here[f] - top.Fair*all[f] }
	flows := slices.SortedFunc(maps.Keys(here), func(f, h model.Flow) int { return cmp.Or(cmp.Compare(over(h), over(f)), f.Compare(h)) })
	left := 0.9 * (top.Bps - top.Fair*totalBps)
	for _, f := range head(flows, mostNamed) {
		if left <= 0 || over(f) <= 0 {
			break
		}
		named = append(named, Excess{Flow: a.ref(f), Bps: rate(here[f], g.Duration()), Share: here[f] / all[f]})
		left -= rate(over(f), g.Duration())
	}
	return named
}
