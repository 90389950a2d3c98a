package analysis_test

import (
	"fmt"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/analysis"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/rollup"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	ms = time.Millisecond
	s  = time.Second
)

// network scripts journeys by hand, so that each rule is tried on its own and
// apart from the simulator. A node's out port is the next node's number.
type network struct {
	config config.Config
	length time.Duration
	flows  []flow
	// edit changes a journey on its way, and returns false to lose its report.
	edit func(now time.Duration, j *model.Journey) bool
	// gap, if set, is a sender's lost reports, made known at the end of its span.
	gap *model.Coverage
}

type flow struct {
	src, dst byte
	path     []uint64
	// rate is in packets of 1,000 bytes a second.
	rate func(now time.Duration) float64
	// lifetime, if set, is how long each of its connections lasts.
	lifetime time.Duration
}

func steady(rate float64) func(time.Duration) float64 { return burst(rate, 0, 0, 0) }

func burst(usual, high float64, from, to time.Duration) func(time.Duration) float64 {
	return func(now time.Duration) float64 {
		if from <= now && now < to {
			return high
		}
		return usual
	}
}

func host(n byte) string { return fmt.Sprintf("10.0.0.%d", n) }

func objective(src byte, quantile float64, limit time.Duration) model.Objective {
	return model.Objective{
		Name: host(src), Window: s, Match: model.Match{Src: netip.MustParsePrefix(host(src) + "/32")},
		Latency: []model.LatencyTarget{{Quantile: quantile, Limit: limit}},
	}
}

// hold delays packets at one node's port for a while.
func hold(node, port uint64, delay time.Duration, queue uint32, from, to time.Duration) func(time.Duration, *model.Journey) bool {
	return func(now time.Duration, j *model.Journey) bool {
		for i := range j.Hops {
			if h := &j.Hops[i]; h.Node == model.NodeID(node) && h.Out == uint32(port) && from <= now && now < to {
				h.Delay, h.Queue = delay, queue
			}
		}
		return true
	}
}

// lose ends a journey at its second hop.
func lose(j *model.Journey, drop model.Drop) {
	drop.At = model.Place{Node: j.Hops[1].Node, Port: j.Hops[1].Out, Next: j.Hops[2].Node}
	j.Verdict, j.Hops, j.Drop = model.Dropped, j.Hops[:2], drop
}

type outcome struct {
	incidents []model.Incident
	overall   []model.Standing
	current   []model.Standing
	// firstSeen is when the first incident was announced.
	firstSeen time.Duration
}

func (n network) run() outcome {
	var out outcome
	var now time.Duration
	a := analysis.New(analysis.Options{Objectives: n.config.Objectives, Names: &n.config, OnIncident: func(in model.Incident) {
		if len(out.incidents) == 0 {
			out.firstSeen = now
		}
		if i := slices.IndexFunc(out.incidents, func(have model.Incident) bool { return have.ID == in.ID }); i >= 0 {
			out.incidents[i] = in
		} else {
			out.incidents = append(out.incidents, in)
		}
	}})
	r := rollup.New(rollup.Options{Objectives: n.config.Objectives}, a.Add)
	credit := make([]float64, len(n.flows))
	var j model.Journey
	for ; now < n.length; now += ms {
		if n.gap != nil && n.gap.End == model.Time(now) {
			r.Coverage(n.gap)
		}
		if now%(100*ms) == 0 {
			r.Advance(model.Time(now))
			a.Advance(model.Time(now))
		}
		for i, f := range n.flows {
			for credit[i] += f.rate(now) / 1000; credit[i] >= 1; credit[i]-- {
				if j = f.journey(now, j.Hops[:0]); n.edit == nil || n.edit(now, &j) {
					r.Journey(&j)
				}
			}
		}
	}
	out.current = a.Current()
	r.Flush()
	a.Close()
	out.overall = a.Overall()
	return out
}

func (f flow) journey(now time.Duration, hops []model.Hop) model.Journey {
	port := uint16(40000)
	if f.lifetime > 0 {
		port += uint16(now / f.lifetime)
	}
	for i, node := range f.path {
		out := uint32(99)
		if i+1 < len(f.path) {
			out = uint32(f.path[i+1])
		}
		hops = append(hops, model.Hop{Step: model.Step{Node: model.NodeID(node), Out: out}, Delay: 50 * time.Microsecond, Queue: 1, Has: model.HasDelay | model.HasQueue})
	}
	return model.Journey{Time: model.Time(now), Hops: hops, Length: 1000, Verdict: model.Delivered, Flow: model.Flow{
		Src: model.Addr4([]byte{10, 0, 0, f.src}), Dst: model.Addr4([]byte{10, 0, 0, f.dst}), SrcPort: port, DstPort: 443, Proto: 6, Kind: model.PortFlow,
	}}
}

// one checks that there is exactly one incident, and its cause, node and culprits.
func (o outcome) one(t *testing.T, cause model.Cause, node string, culprits ...byte) model.Incident {
	t.Helper()
	if len(o.incidents) != 1 {
		t.Fatalf("got %d incidents, want 1: %+v", len(o.incidents), o.incidents)
	}
	in := o.incidents[0]
	var got, want []string
	for _, c := range in.Culprits {
		got = append(got, c.Src)
	}
	for _, c := range culprits {
		want = append(want, host(c))
	}
	if in.Cause != cause || in.At.Node != node || !slices.Equal(got, want) {
		t.Fatalf("got %s at %s by %v, want %s at node %s by %v\n%q", in.Cause, in.At, got, cause, node, want, in.Evidence)
	}
	return in
}
