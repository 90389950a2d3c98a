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
)

// Drop says whether a flow loses packets now, where, and whether others do too.
func (p *Prober) Drop(ctx context.Context, t Target) (*Report, error) {
	r, err := p.drop(ctx, &t)
	if err != nil || r.State != Healthy || t.First == nil || t.First.ID == t.Route[0].ID {
		return p.finish(r, err)
	}
	// A probe that is injected at a node skips what the node does to packets as they come in.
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
	at, stopped := commonest(f.short, lastNode)
	switch {
	case len(f.short) == 0:
		p.noLoss(r, t, f)
	case !f.known:
		r.Verdict = fmt.Sprintf("Cannot tell: the probes went as far as %s, and nothing says where the flow should leave the network. Name that node with --end.", p.name(at))
	case len(f.through) == 0:
		return r, p.blackhole(ctx, r, t, f, at)
	default:
		p.someLoss(r, f, o, at, stopped)
	}
	return r, nil
}

func (p *Prober) noLoss(r *Report, t *Target, f *fates) {
	const unlikely = 3 // losses that were due, when none comes one time in twenty
	r.State = Healthy
	r.Verdict = fmt.Sprintf("There is no loss now: all %s got through, by %s. A loss of %s or more would most likely have shown.",
		model.Plural(f.total(), "probe"), way(r.Paths[0]), model.FormatShare(min(unlikely/float64(f.total()), 1)))
	if t.Next.Known() && !slices.Contains(r.Paths[0].Nodes, p.name(t.Next)) {
		r.State = Unknown
		r.Verdict += fmt.Sprintf(" They did not go by %s, so the link to it was not tested.", p.name(t.Next))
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

func (p *Prober) someLoss(r *Report, f *fates, o *outcome, at model.Node, stopped int) {
	next, _ := after(f.through, at)
	reached := stopped
	for _, t := range f.through {
		if slices.Contains(t.nodes(), at) {
			reached++
		}
	}
	r.At, r.Failed, r.Probes = p.place(at, next), uint32(stopped), uint32(reached)
	// A probe only seems to stop if the last node's copy of it is lost.
	copyLoss := o.copyLoss[lastNode(f.through[0])]
	if due := copyLoss * float64(reached); copyLoss > 0 && float64(stopped) <= due+4*math.Sqrt(due)+2 {
		r.Verdict = fmt.Sprintf("Cannot tell: %d of %s stopped short, but %s lost %s of its copies meanwhile, which could explain that.",
			stopped, model.Plural(reached, "probe"), p.name(lastNode(f.through[0])), model.FormatShare(copyLoss))
		return
	}
	const few = 3
	if stopped < few {
		r.Verdict = fmt.Sprintf("Cannot tell: only %d of %s stopped short, at %s. Try a higher --count.", stopped, model.Plural(reached, "probe"), r.At)
		return
	}
	r.State, r.Finding = Faulty, model.LossyLink
	r.Verdict = fmt.Sprintf("The loss is lasting: %d of %s (%s) were lost at %s. It is random, not tied to the flow: the rest had the same addresses and ports.",
		stopped, model.Plural(reached, "probe"), model.FormatShare(float64(stopped)/float64(reached)), r.At)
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
	lost := 0
	for _, trips := range o.trips {
		switch other := p.fates(t, trips); {
		case len(other.through) > 0 && slices.Contains(other.through[0].nodes(), at):
			passed = append(passed, other.through[0])
		case len(other.through) == 0 && len(other.short) > 0 && lastNode(other.short[0]) == at:
			lost++
		}
	}
	next, by := after(passed, at)
	var suspected model.Node
	if at == t.Route[0].ID {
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
	if len(passed) == 0 && !slices.ContainsFunc(f.short, func(one trip) bool { return one[len(one)-1].Wraps == 0 }) {
		r.Verdict = "Cannot tell: no probe was seen unwrapped. Try --at an earlier node, or a smaller --packet-bytes."
		return nil
	}
	r.State, r.Finding, r.At, r.Failed = Faulty, model.Blackhole, p.place(at, next), uint32(len(f.short))
	r.Verdict = fmt.Sprintf("The loss is lasting: all %s vanished at %s. ", model.Plural(f.total(), "probe"), r.At)
	switch {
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
