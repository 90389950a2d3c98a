package cli

import (
	"cmp"
	"context"
	"fmt"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/probe"
	"github.com/hopsight/hopsight/internal/query"
)

// target works out what to probe from a flow or an incident's id, and the flags.
func (f *probeFlags) target(ctx context.Context, args []string, fromLastSeen bool) (t probe.Target, err error) {
	var first, start string
	if words := strings.Fields(strings.Join(args, " ")); len(words) == 1 {
		if f.incident != "" && f.incident != words[0] {
			return t, fmt.Errorf("the argument names incident %s, and --incident names %s: give one", words[0], f.incident)
		}
		f.incident = words[0]
		in, err := f.readIncident(ctx)
		if err != nil {
			return t, err
		}
		if t.Flow, first, err = f.victim(ctx, in); err != nil {
			return t, err
		}
		if fromLastSeen && in.Cause != model.Loop && f.at == "" {
			start, t.Next = in.At.NodeID, f.known(in.At.NextID)
		}
	} else if t.Flow, err = probe.ParseFlow(words, f.Config); err != nil {
		return t, err
	}
	if home := f.Home(t.Flow.Src); first == "" && home.Known() {
		first = home.String()
	}
	if first == "" && f.at == "" {
		if j := f.example(ctx, model.Flow{Src: t.Flow.Src}); j != nil {
			first = j.Hops[0].NodeID
		}
	}
	if start = cmp.Or(f.at, start, first); start == "" {
		return t, fmt.Errorf("nothing says where %s enters the network: name a node with --at", t.Flow.Src)
	}
	for _, name := range append([]string{start}, f.via...) {
		n, err := f.Node(name)
		if err != nil {
			return t, err
		}
		t.Route = append(t.Route, n)
	}
	if f.at == "" {
		t.First, _ = f.Node(first) // it is only a second place to try
	}
	t.End, err = f.endOf(ctx, t.Flow)
	return t, err
}

// known returns a node by the identity that the config gives it.
func (f *probeFlags) known(id string) model.Node {
	node, _ := model.ParseNode(id)
	return cmp.Or(f.Config.Node(node), &config.Node{ID: node}).ID
}

func (f *probeFlags) endOf(ctx context.Context, flow model.Flow) (end model.Node, err error) {
	if f.end != "" {
		n, err := f.Node(f.end)
		if err != nil {
			return end, err
		}
		return n.ID, nil
	}
	if end = f.Home(flow.Dst); !end.Known() {
		if j := f.example(ctx, model.Flow{Dst: flow.Dst}); j != nil {
			end = f.known(j.Hops[len(j.Hops)-1].NodeID)
		}
	}
	return end, nil
}

// example returns a packet that was delivered from a source or to a destination, or nil.
func (f *probeFlags) example(ctx context.Context, end model.Flow) *query.Journey {
	text := "src host " + end.Src.String()
	if end.Dst != (model.Addr{}) {
		text = "dst host " + end.Dst.String()
	}
	var found query.Journeys
	_ = f.client.Ask(ctx, "journeys", url.Values{"filter": {text}, "verdict": {"delivered"}, "since": {"1d"}, "limit": {"50"}}, &found) // the flags can stand in
	if i := slices.IndexFunc(found.Journeys, func(j query.Journey) bool { return !j.Partial && len(j.Hops) > 0 }); i >= 0 {
		return &found.Journeys[i]
	}
	return nil
}

func (f *probeFlags) readIncident(ctx context.Context) (*model.Incident, error) {
	var in model.Incident
	return &in, f.client.Ask(ctx, "incidents/{id}", url.Values{"id": {f.incident}}, &in)
}

// victim picks one of an incident's flows, and its first node if that is known. A
// kept packet is best: it has the source port and the size that the fault may be tied to.
func (f *probeFlags) victim(ctx context.Context, in *model.Incident) (flow model.Flow, first string, err error) {
	verdict := model.Dropped
	if in.Cause == model.Loop {
		verdict = model.Looped
	}
	for _, a := range in.Affected[:min(len(in.Affected), 20)] {
		wide := a.Flow()
		if probe.CheckFlow(wide) != nil {
			continue
		}
		flow = cmp.Or(flow, wide)
		var found query.Journeys
		err := f.client.Ask(ctx, "journeys", url.Values{
			"filter": {filter.OfFlow(wide).String()}, "verdict": {verdict.String()}, "limit": {"100"},
			"since": {time.Unix(0, int64(in.Start)).Add(-time.Second).UTC().Format(time.RFC3339Nano)},
		}, &found)
		if err != nil {
			return flow, "", err
		}
		for _, j := range found.Journeys {
			if j.Drop != nil && j.Drop.At.NodeID == in.At.NodeID && len(j.Hops) > 0 && probe.CheckFlow(j.Flow.Flow()) == nil {
				f.Size = cmp.Or(f.Size, min(int(j.Length), probe.MaxSize))
				return j.Flow.Flow(), j.Hops[0].NodeID, nil
			}
		}
	}
	if flow.Kind == model.NoFlow {
		return flow, "", fmt.Errorf("incident %s names no TCP or UDP flow: give one, with --incident %[1]s", in.ID)
	}
	const anyClient = 49152
	flow.SrcPort, flow.DstPort = cmp.Or(flow.SrcPort, anyClient), cmp.Or(flow.DstPort, anyClient)
	if len(in.Path) > 0 && in.Cause != model.Loop {
		first = in.Path[0].NodeID
	}
	return flow, first, nil
}
