package probe

import (
	"cmp"
	"context"
	"fmt"
	"net/netip"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

// Target is a flow to probe, and what is known of its way.
type Target struct {
	Flow model.Flow
	// Route is where the probes set out, and any nodes that they are then handed through.
	Route []*config.Node
	// First is where the flow enters the network, or nil.
	First *config.Node
	// Next is the node after the suspected place, and End the flow's last. Each may be unknown.
	Next, End model.Node

	// suspect is the node before Next.
	suspect model.Node
}

// The ends of a [Path].
const (
	delivered = "delivered"
	looped    = "looped"
	lastSeen  = "last seen"
)

// fates sorts a flow's probes by how they ended.
type fates struct {
	through, looped, short []trip
	// unseen is how many no node copied.
	unseen int
	// known is false if there is no telling a probe that got through from one that did not.
	known bool
}

func (f *fates) total() int { return len(f.through) + len(f.looped) + len(f.short) }

func (p *Prober) fates(t *Target, trips []trip) (f fates) {
	end := cmp.Or(t.End, p.Home(t.Flow.Dst))
	if own := p.Config.Node(model.NodeAt(t.Flow.Dst)); own != nil {
		end = own.ID
	}
	for _, one := range trips {
		switch {
		case p.gotThrough(one, t.Flow, cmp.Or(end, t.Next)):
			f.through = append(f.through, one)
		case one.loop() != nil:
			f.looped = append(f.looped, one)
		default:
			f.short = append(f.short, one)
		}
	}
	f.known = end.Known() || t.Next.Known() || len(f.through) > 0
	return f
}

// gotThrough goes by the last agent's copy at an edge port, or a last switch's copy of any kind.
func (p *Prober) gotThrough(t trip, flow model.Flow, end model.Node) bool {
	last := t[len(t)-1]
	switch {
	case last.Wraps > 0:
		return last.node == end && p.agentOf(end) == nil && last.Wraps == 1 // it was sent to the last switch itself
	case last.Egress && p.agentOf(last.node) != nil:
		// Any other edge port may lead to switches, and on to the flow's end.
		return !end.Known() || t.visits(end) || slices.ContainsFunc(p.agentOf(last.node).Sinks, func(own netip.Prefix) bool { return own.Contains(flow.Dst.IP()) })
	case t.loop() != nil:
		return false
	case p.agentOf(end) != nil && p.Home(flow.Dst) == end:
		return false
	}
	return t.visits(end)
}

func (p *Prober) paths(f *fates) (paths []Path) {
	const most = 10
	add := func(end string, trips []trip) {
		for _, t := range trips {
			nodes := t.nodes()
			if cycle := t.loop(); end == looped {
				nodes = nodes[:min(slices.Index(nodes, cycle[0])+len(cycle)+1, len(nodes))]
			}
			names := p.names(nodes)
			i := slices.IndexFunc(paths, func(path Path) bool { return path.End == end && slices.Equal(path.Nodes, names) })
			if i < 0 {
				i, paths = len(paths), append(paths, Path{Nodes: names, End: end})
			}
			paths[i].Probes++
		}
	}
	add(delivered, f.through)
	add(looped, f.looped)
	add(lastSeen, f.short)
	slices.SortStableFunc(paths, func(a, b Path) int { return b.Probes - a.Probes })
	return paths[:min(len(paths), most)]
}

// follow sends probes of a flow, and returns a report that lacks its verdict.
func (p *Prober) follow(ctx context.Context, t *Target, count int) (*Report, *fates, *outcome, error) {
	o, err := p.run(ctx, "", batch{t.Flow, t.Route, count, p.Size})
	if err != nil {
		return nil, nil, nil, err
	}
	f := p.fates(t, o.trips[0])
	f.unseen = count - f.total()
	r := &Report{State: Unknown, Paths: p.paths(&f)}
	r.Flow, r.At, r.Probes = t.Flow.Label(p.Config), p.place(t.Route[0].ID, model.Node{}), uint32(f.total())
	return r, &f, o, nil
}

// conclude gives the verdicts that every command shares, and reports whether one applied.
func (p *Prober) conclude(r *Report, t *Target, f *fates) bool {
	switch {
	case f.total() == 0:
		r.Verdict = fmt.Sprintf("Cannot tell: no node sent a copy of any probe. Check that %s unwraps probes, and that the nodes mirror to this collector.", p.name(t.Route[0].ID))
	case len(f.looped) > 0:
		name := func(t trip) string { return strings.Join(p.names(t.loop()), " -> ") }
		usual, _ := commonest(f.looped, name)
		cycle := f.looped[slices.IndexFunc(f.looped, func(t trip) bool { return name(t) == usual })].loop()
		r.State, r.Finding, r.Failed, r.At = Faulty, model.Loop, uint32(len(f.looped)), p.place(cycle[len(cycle)-1], cycle[0])
		r.Verdict = fmt.Sprintf("There is a loop now: %d of %s went round %s -> %s.", len(f.looped), model.Plural(f.total(), "probe"), usual, p.name(cycle[0]))
		if len(cycle) == 1 {
			r.At = p.place(cycle[0], model.Node{})
			r.Verdict += " The other nodes of the loop do not mirror."
		}
	default:
		return false
	}
	return true
}

// allThrough gives a verdict on probes of which none was seen to stop. One that
// no node copied never set out, unless the first node makes no copies.
func (p *Prober) allThrough(r *Report, t *Target, f *fates, verdict string) {
	first := t.Route[0].ID
	switch {
	case f.unseen > 0 && 2*tally(f.through, func(one trip) bool { return one.visits(first) }) < len(f.through):
		r.Verdict = fmt.Sprintf("Cannot tell: %d of %s got through. No node copied the rest, and %s does not copy probes, so they may have been lost after it.",
			f.total(), model.Plural(f.total()+f.unseen, "probe"), p.name(first))
	case f.unseen > f.total():
		r.Verdict = fmt.Sprintf("Cannot tell: %d of %s got through, but no node copied the rest. Try a lower --rate.", f.total(), model.Plural(f.total()+f.unseen, "probe"))
	default:
		r.State, r.Verdict = Healthy, verdict
	}
}

func lastNode(t trip) model.Node { return t[len(t)-1].node }

func way(path Path) string { return strings.Join(path.Nodes, " -> ") }

// Send injects probes of a flow, and says which way they went.
func (p *Prober) Send(ctx context.Context, t Target) (*Report, error) {
	r, f, _, err := p.follow(ctx, &t, cmp.Or(p.Count, 5))
	if err != nil || p.conclude(r, &t, f) {
		return p.finish(r, err)
	}
	if len(f.short) == 0 {
		p.allThrough(r, &t, f, fmt.Sprintf("%d of %s got through, by %s.", f.total(), model.Plural(f.total()+f.unseen, "probe"), way(r.Paths[0])))
		return p.finish(r, nil)
	}
	at, count := commonest(f.short, lastNode)
	r.At, r.Failed = p.place(at, model.Node{}), uint32(len(f.short))
	r.Verdict = fmt.Sprintf("%d of %s went no further than %s, as far as the copies show. hopsight probe drop tells whether that is loss.",
		count, model.Plural(f.total(), "probe"), p.name(at))
	return p.finish(r, nil)
}

// Loop says whether a flow goes round a loop now.
func (p *Prober) Loop(ctx context.Context, t Target) (*Report, error) {
	r, f, _, err := p.follow(ctx, &t, cmp.Or(p.Count, 10))
	switch {
	case err != nil || p.conclude(r, &t, f):
	case len(f.through) > 0:
		r.State, r.Verdict = Healthy, fmt.Sprintf("There is no loop now: none of %s went round, and %d got through.", model.Plural(f.total(), "probe"), len(f.through))
	default:
		at, _ := commonest(f.short, lastNode)
		r.At = p.place(at, model.Node{})
		r.Verdict = fmt.Sprintf("No probe was seen to loop, but none was seen to get through: most went no further than %s. hopsight probe drop tells whether that is loss.", p.name(at))
	}
	return p.finish(r, err)
}
