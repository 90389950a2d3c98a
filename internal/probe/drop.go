package probe

import (
	"cmp"
	"context"
	"fmt"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// A first few probes find a loop or a black hole before many are sent into it.
	pilotCount = 20
	// dropCount misses a loss of 2% once in 180,000 runs.
	dropCount = 600
	// siblings are flows that differ only in their source port.
	siblings, siblingCount = 48, 2
	// few is the least number of probes that a verdict rests on.
	few = 3
)

// Drop says whether a flow loses packets now, where, and whether others do too.
func (p *Prober) Drop(ctx context.Context, t Target) (*Report, error) {
	t.suspect = t.Route[0].ID
	r, err := p.drop(ctx, &t)
	if err != nil || r.State != Healthy && !r.wrapped || t.First == nil || t.First.ID == t.suspect {
		return p.finish(r, err)
	}
	// A probe that is injected at a node skips what the node does to packets as
	// they come in, and meets what it does to tunnels.
	t.Route = []*config.Node{t.First}
	return p.finish(p.drop(ctx, &t))
}

func (p *Prober) drop(ctx context.Context, t *Target) (*Report, error) {
	count := cmp.Or(p.Count, dropCount)
	r, f, o, err := p.follow(ctx, t, min(count, pilotCount))
	if p.DryRun {
		p.steps = append(p.steps, fmt.Sprintf("if none gets through, %d probes with other source ports; otherwise %d more of the flow, and the same from its first node if none is lost",
			siblings*siblingCount, count))
	}
	if err == nil && count > pilotCount && len(f.through) > 0 && len(f.looped) == 0 {
		r, f, o, err = p.follow(ctx, t, count)
	}
	if err != nil || p.conclude(r, t, f) {
		return r, err
	}
	at, _ := commonest(f.short, lastNode)
	switch {
	case len(f.short) == 0:
		p.noLoss(r, t, f)
	case !f.known:
		r.Verdict = fmt.Sprintf("Cannot tell: the probes went as far as %s, and nothing says where the flow should leave the network. Name that node with --end.", p.name(at))
	case len(f.through) == 0 && len(f.short) < few:
		r.Verdict = fmt.Sprintf("Cannot tell: none was seen to get through, but that is of only %s. Try a higher --count.", model.Plural(f.total(), "probe"))
	case len(f.through) == 0:
		return r, p.blackhole(ctx, r, t, f, at)
	default:
		p.someLoss(r, f, o)
	}
	return r, nil
}

func (p *Prober) noLoss(r *Report, t *Target, f *fates) {
	const unlikely = 3 // losses that were due, when none comes one time in twenty
	p.allThrough(r, t, f, fmt.Sprintf("There is no loss now: all %s got through, by %s. A loss of %s or more would most likely have shown.",
		model.Plural(f.total(), "probe"), way(r.Paths[0]), model.FormatShare(min(unlikely/float64(f.total()), 1))))
	if r.State != Healthy || !t.Next.Known() {
		return
	}
	for _, node := range []model.Node{t.suspect, t.Next} {
		if node != t.Route[0].ID && !slices.Contains(r.Paths[0].Nodes, p.name(node)) {
			r.State = Unknown
			r.Verdict += fmt.Sprintf(" But they did not go by %s, so the suspected link was not tested.", p.name(node))
			return
		}
	}
}

// after returns the node that most of the trips reach after one, if they go on from it.
func after(trips []trip, node model.Node) (next model.Node, count int) {
	var seen []model.Node
	for _, t := range trips {
		nodes := t.nodes()
		if i := slices.Index(nodes, node); i >= 0 && i+1 < len(nodes) {
			seen = append(seen, nodes[i+1])
		}
	}
	return commonest(seen, func(n model.Node) model.Node { return n })
}

// spells counts the runs of stopped probes that have none which got through among them.
func spells(stopped, through []trip) int {
	var places []int
	for _, t := range stopped {
		place, _ := slices.BinarySearchFunc(through, t[0].Index, func(one trip, index uint16) int { return cmp.Compare(one[0].Index, index) })
		places = append(places, place)
	}
	return len(slices.Compact(places))
}

// witness returns a node beyond at that would have copied a probe had it gone
// on, and the share of such copies that are lost, if that can be known.
func witness(f *fates, o *outcome, at model.Node) (node model.Node, copyLoss float64, known bool) {
	last, _ := commonest(f.through, lastNode)
	if copyLoss, known = o.copyLoss[last]; known {
		return last, copyLoss, true
	}
	// The last node's copies show how many of an earlier one's are missing.
	if next, by := after(f.through, at); by > 0 && next != last {
		return next, 1 - float64(by)/float64(tally(f.through, func(t trip) bool { return t.visits(at) })), true
	}
	return last, 0, false
}

func (p *Prober) someLoss(r *Report, f *fates, o *outcome) {
	stopped := slices.DeleteFunc(slices.Clone(f.short), trip.stillWrapped)
	if r.wrapped = len(stopped) < few && len(f.short) > 2*len(stopped); r.wrapped {
		at, _ := commonest(f.short, lastNode)
		r.Verdict = fmt.Sprintf("Cannot tell: %d of %s went no further than %s, which may not have unwrapped them. Try --at an earlier node, or a lower --rate.",
			len(f.short), model.Plural(f.total(), "probe"), p.name(at))
		return
	}
	at, _ := commonest(stopped, lastNode)
	stopped = slices.DeleteFunc(stopped, func(t trip) bool { return lastNode(t) != at })
	next, _ := after(f.through, at)
	reached := len(stopped) + tally(f.through, func(t trip) bool { return t.visits(at) })
	r.At, r.Failed, r.Probes = p.place(at, next), uint32(len(stopped)), uint32(reached)

	share := fmt.Sprintf("%d of %s", len(stopped), model.Plural(reached, "probe"))
	beyond, copyLoss, known := witness(f, o, at)
	// Spells are what is weighed, as one interruption of the link or of the copies takes many probes in a row.
	times, due := spells(stopped, f.through), copyLoss*float64(reached)
	switch {
	case len(stopped) < few:
		r.Verdict = fmt.Sprintf("Cannot tell: only %s stopped short, at %s. Try a higher --count.", share, r.At)
	case times < few:
		r.Verdict = fmt.Sprintf("Cannot tell: %s stopped short at %s, but in only %s, which may have been an interruption of the link or of the copies. Try again.",
			share, r.At, model.Plural(times, "spell"))
	case !known:
		r.Verdict = fmt.Sprintf("Cannot tell: %s stopped short at %s, but %s does not number its copies, so those may be what was lost.", share, r.At, p.name(beyond))
	case due > 0 && float64(times) <= due+4*math.Sqrt(due)+2:
		r.Verdict = fmt.Sprintf("Cannot tell: %s stopped short, but %s lost %s of its copies meanwhile, which could explain that.", share, p.name(beyond), model.FormatShare(copyLoss))
	default:
		r.State, r.Finding = Faulty, model.LossyLink
		r.Verdict = fmt.Sprintf("The loss is lasting: %s (%s) were lost at %s. It is random, not tied to the flow: the rest had the same addresses and ports.",
			share, model.FormatShare(float64(len(stopped))/float64(reached)), r.At)
	}
}

// blackhole tries other flows between the same hosts, to learn whether the loss is tied to this one.
func (p *Prober) blackhole(ctx context.Context, r *Report, t *Target, f *fates, at model.Node) error {
	var batches []batch
	for i := range uint16(siblings) {
		const ephemeral, spread = 49152, 211
		flow := t.Flow
		flow.SrcPort = ephemeral | (flow.SrcPort + (1+i)*spread)
		batches = append(batches, batch{flow, t.Route, siblingCount, p.Size})
	}
	o, err := p.run(ctx, fmt.Sprintf("%d probes with %d other source ports", siblings*siblingCount, siblings), batches...)
	if err != nil {
		return err
	}
	var passed []trip
	lost, partly := 0, 0
	stopsThere := func(one trip) bool { return lastNode(one) == at }
	for _, trips := range o.trips {
		switch other := p.fates(t, trips); {
		case len(other.through) > 0 && other.through[0].visits(at):
			passed = append(passed, other.through[0])
			partly += tally(other.short, stopsThere)
		case len(other.through) == 0 && slices.ContainsFunc(other.short, stopsThere):
			lost++
		}
	}
	next, by := after(passed, at)
	var suspected model.Node
	if at == t.suspect {
		suspected = t.Next
	}
	crossed := 0
	for _, one := range passed {
		if n, _ := after([]trip{one}, at); n == cmp.Or(suspected, next) {
			crossed++
		}
	}
	// Where the others go on by several links, or not all by the suspected one, this flow's cannot be inferred.
	if suspected.Known() || by < len(passed) || lost > len(passed)/4 {
		next = suspected
	}
	// A node that mirrors a probe but does not unwrap it says nothing of the flow.
	if r.wrapped = 2*partly >= len(passed) && tally(f.short, trip.stillWrapped) == len(f.short); r.wrapped {
		r.Verdict = "Cannot tell: no probe was seen unwrapped. Try --at an earlier node, or a smaller --packet-bytes."
		return nil
	}
	r.State, r.Finding, r.At, r.Failed = Faulty, model.Blackhole, p.place(at, next), uint32(len(f.short))
	r.Verdict = fmt.Sprintf("The loss is lasting: all %s vanished at %s. ", model.Plural(f.total(), "probe"), r.At)
	switch {
	case 2*partly > len(passed):
		r.Finding = model.LossyLink
		r.Verdict += fmt.Sprintf("It is heavy and random, not tied to the flow: of %d others between the same hosts, %d vanished there too and %d got through only in part.",
			lost+len(passed), lost, partly)
	case len(passed) == 0 && lost == 0:
		r.Verdict += "No other flow between the same hosts went that way, so it may or may not be tied to this one."
	case len(passed) == 0:
		r.Verdict += fmt.Sprintf("So did all %s between the same hosts, so it is not tied to the flow's source port. The nodes beyond would look the same if they had stopped mirroring.", model.Plural(lost, "other flow"))
	case next.Known() && crossed == 0:
		r.Verdict += fmt.Sprintf("No flow between the same hosts got over that link: %d vanished too, and %d went other ways.", lost, len(passed))
	default:
		r.Verdict += fmt.Sprintf("It is tied to certain flows: of %d others between the same hosts, %d vanished there too and %d got through.", lost+len(passed), lost, len(passed))
		if !next.Known() && lost > 0 {
			r.Verdict += " Those that vanish may be all that it sends over one of its links."
		}
	}
	return nil
}
