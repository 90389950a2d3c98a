package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const (
	bounceCount = 20
	portDiscard = 9
)

// Link is the round trips of the probes that were bounced over one link.
type Link struct {
	From string `json:"from"`
	To   string `json:"to"`
	// Timed is how many of the Probes came straight back and were timed.
	Probes int           `json:"probes"`
	Timed  int           `json:"timed"`
	Least  time.Duration `json:"min_ns"`
	Median time.Duration `json:"median_ns"`
	Most   time.Duration `json:"max_ns"`
	Slow   bool          `json:"slow"`

	place model.PlaceLabel
	late  int
}

// timed reports whether enough probes came back for their median to mean something.
func (l *Link) timed() bool { return l.Timed >= min(few, l.Probes) }

// Bounce times the round trip between two neighbours. It is slow from a limit up.
func (p *Prober) Bounce(ctx context.Context, from, to *config.Node, limit time.Duration) (*Report, error) {
	if from.ID == to.ID {
		return nil, errors.New("a link has two different nodes")
	}
	r := &Report{}
	return p.finish(r, p.bounce(ctx, r, []*config.Node{from, to}, limit))
}

// Latency learns a flow's path, and times the round trip of each link on it.
func (p *Prober) Latency(ctx context.Context, t Target, limit time.Duration) (*Report, error) {
	r, f, _, err := p.follow(ctx, &t, 5)
	if p.DryRun {
		p.steps = append(p.steps, fmt.Sprintf("%d probes bounced over each link of the path that those show", cmp.Or(p.Count, bounceCount)))
	}
	if err != nil || p.conclude(r, &t, f) {
		return p.finish(r, err)
	}
	var path []*config.Node
	longest := slices.MaxFunc(slices.Concat(f.through, f.short), func(a, b trip) int { return len(a.nodes()) - len(b.nodes()) })
	for _, node := range longest.nodes() {
		n, err := p.Node(node.String())
		if err != nil {
			return p.finish(nil, err)
		}
		path = append(path, n)
	}
	if len(path) < 2 {
		r.Verdict = fmt.Sprintf("Cannot tell: the probes were seen only at %s, so there is no link to time.", p.name(path[0].ID))
		return p.finish(r, nil)
	}
	err = p.bounce(ctx, r, path, limit)
	if len(f.through) == 0 && r.State != Faulty {
		r.State = Unknown
		r.Verdict += fmt.Sprintf(" But the flow's probes went no further than %s, so the path may be longer.", p.name(lastNode(longest)))
	}
	return p.finish(r, err)
}

func (p *Prober) bounce(ctx context.Context, r *Report, path []*config.Node, limit time.Duration) error {
	var batches []batch
	for i, to := range path[1:] {
		from := path[i]
		back := model.Flow{
			Kind: model.PortFlow, Proto: packet.ProtoUDP, Src: model.AddrOf(to.Address), Dst: model.AddrOf(from.Address), SrcPort: portDiscard, DstPort: portDiscard,
		}
		batches = append(batches, batch{back, []*config.Node{from, to}, cmp.Or(p.Count, bounceCount), 0})
	}
	o, err := p.run(ctx, "", batches...)
	if err != nil {
		return err
	}
	for i, b := range batches {
		r.Links = append(r.Links, p.timeLink(b, o.trips[i], limit))
	}
	worst := slices.MaxFunc(r.Links, func(a, b Link) int {
		return cmp.Or(cmp.Compare(min(a.Timed, few), min(b.Timed, few)), cmp.Compare(a.Median, b.Median))
	})
	r.At, r.Probes, r.Failed = worst.place, uint32(worst.Timed), uint32(worst.late)
	figures := fmt.Sprintf("%s there and back (the median of %s)", model.FormatDuration(worst.Median), model.Plural(worst.Timed, "probe"))
	switch untimed := slices.IndexFunc(r.Links, func(l Link) bool { return !l.timed() }); {
	case worst.Slow:
		r.State, r.Finding = Faulty, model.SlowHop
		r.Verdict = fmt.Sprintf("The link between %s and %s is slow: %s.", worst.From, worst.To, figures)
	case untimed >= 0:
		l := r.Links[untimed]
		r.State, r.At = Unknown, l.place
		r.Verdict = fmt.Sprintf("Cannot tell: %d of %s went straight from %s to %s and back. They may not be neighbours, or the link may be down.",
			l.Timed, model.Plural(l.Probes, "probe"), l.From, l.To)
	default:
		r.State = Healthy
		r.Verdict = fmt.Sprintf("No link usually takes %s or more. The slowest is between %s and %s: %s.", model.FormatDuration(limit), worst.From, worst.To, figures)
		if l := slices.MaxFunc(r.Links, func(a, b Link) int { return a.late - b.late }); l.late > 0 {
			r.Verdict += fmt.Sprintf(" But %d of %d between %s and %s did, and took up to %s.", l.late, l.Timed, l.From, l.To, model.FormatDuration(l.Most))
		}
	}
	return nil
}

func (p *Prober) timeLink(b batch, trips []trip, limit time.Duration) Link {
	from, to := b.route[0].ID, b.route[1].ID
	l := Link{From: p.name(from), To: p.name(to), Probes: b.count, place: p.place(from, to)}
	var times []time.Duration
	for _, t := range trips {
		if d, ok := p.roundTrip(t, from, to); ok {
			if times = append(times, d); d >= limit {
				l.late++
			}
		}
	}
	if slices.Sort(times); len(times) > 0 {
		l.Timed, l.Least, l.Median, l.Most = len(times), times[0], times[(len(times)-1)/2], times[len(times)-1]
		l.Slow = l.Median >= limit && l.timed()
	}
	return l
}

// roundTrip subtracts only times that one node gave. An agent unwraps a probe
// in software, and copies it before and after, so that time is left out.
func (p *Prober) roundTrip(t trip, from, to model.Node) (time.Duration, bool) {
	if !slices.Equal(t.nodes(), []model.Node{from, to, from}) {
		return 0, false
	}
	there := slices.IndexFunc(t, func(s sighting) bool { return s.node == to })
	back := there + slices.IndexFunc(t[there:], func(s sighting) bool { return s.node == from })
	left, arrived, turned := &t[there-1], &t[there], &t[back-1]
	if p.agentOf(from) != nil && left.Wraps != 1 || p.agentOf(to) != nil && arrived.Wraps == turned.Wraps {
		return 0, false // a copy that is needed was lost
	}
	whole := t[back].since(left)
	if p.agentOf(to) != nil {
		whole -= turned.since(arrived)
	}
	return max(whole, 0), true
}
