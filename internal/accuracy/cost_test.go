package accuracy

import (
	"cmp"
	"fmt"
	"math"
	"net/netip"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/testenv"
)

const mirrorBytes = 128

// backbone is a REPETITA network with one second of contention at a whole node.
type backbone struct {
	*scenario.Scenario
	event scenario.Period
	// congested has the bursting flow of each of the node's links.
	congested map[model.PlaceLabel]*scenario.Flow
}

func newBackbone(b *testing.B, name string, eventAt time.Duration) *backbone {
	files := testenv.Shared(b, "data/topologies/"+name)
	sc, err := scenario.Parse(name, fmt.Appendf(nil, `
duration: 1h
topology: {kind: repetita, file: %q}
demands: {file: %q, pattern: poisson}
telemetry: {epoch: 10ms, reports_lost: 2.5%%}
`, files+".graph", files+".0000.demands"))
	if err != nil {
		b.Fatal(err)
	}
	routes, crossings := sc.Routes(), map[*scenario.Node]int{}
	for i, f := range sc.Flows {
		// As in the paper, a pair has a flow for each 1,000 packets a second.
		f.Connections = min(int(math.Ceil(f.Rate/8/float64(f.Size)/1000)), 512)
		for _, p := range routes.Path(f, 0) {
			crossings[p.Node]++
		}
		if i%100 == 0 {
			sc.Objectives = append(sc.Objectives, model.Objective{
				Name: fmt.Sprint("slo", i), Window: time.Second, Loss: &model.LossTarget{Share: 0.01},
				Match:   model.Match{Src: netip.PrefixFrom(f.From.Address, 32), Dst: netip.PrefixFrom(f.To.Address, 32)},
				Latency: []model.LatencyTarget{{Quantile: 0.99, Limit: 20 * time.Millisecond}},
			})
		}
	}
	sc.RaiseSpeeds(0.7)

	// The paper's figure is a mean over nodes, so the node taken is the one nearest the mean.
	mean := 0
	for _, n := range crossings {
		mean += n
	}
	mean /= len(sc.Nodes)
	node := slices.MinFunc(sc.Nodes, func(x, y *scenario.Node) int {
		return cmp.Compare(max(crossings[x]-mean, mean-crossings[x]), max(crossings[y]-mean, mean-crossings[y]))
	})
	net := &backbone{Scenario: sc, event: scenario.Period{Start: eventAt, End: eventAt + time.Second}, congested: map[model.PlaceLabel]*scenario.Flow{}}
	sc.Congest(node, net.event, 1.2)
	for _, f := range sc.Flows {
		if len(f.Bursts) > 0 {
			p := routes.Path(f, 0)[0]
			net.congested[model.PlaceLabel{Node: p.Node.Name, Next: p.Towards()}] = f
		}
	}
	return net
}

// costs runs to each of the times, and returns the counts then and the incidents at the end.
func (n *backbone) costs(b *testing.B, kind sim.Telemetry, times ...time.Duration) ([]sim.Stats, []model.Incident) {
	engine := pipeline.NewEngine(pipeline.Options{Config: n.Config()})
	onFrame, baseline := engine.Frame, controller{engine: engine, converter: intsight.NewConverter()}
	if kind == sim.IntSight {
		onFrame = baseline.frame
	}
	s, err := sim.New(n.Scenario, sim.Options{Seed: 1, Telemetry: kind, OnFrame: onFrame})
	if err != nil {
		b.Fatal(err)
	}
	baseline.sim = s
	var stats []sim.Stats
	for _, t := range times {
		s.RunUntil(t)
		stats = append(stats, s.Stats())
	}
	s.Finish()
	return stats, engine.Close().Incidents
}

// found returns how many of the congested links have an incident, how many of
// those blame the bursting flow first, and how many incidents are elsewhere.
func (n *backbone) found(b *testing.B, incidents []model.Incident) (places, culprits, elsewhere int) {
	seen := map[*scenario.Flow]bool{}
	for _, in := range incidents {
		f := n.congested[model.PlaceLabel{Node: in.At.Node, Next: in.At.Next}]
		if f == nil || in.Cause != model.Contention || seen[f] {
			b.Log("besides:", in.Verdict)
			elsewhere++
			continue
		}
		seen[f] = true
		places++
		if len(in.Culprits) > 0 && in.Culprits[0].Src == f.From.Address.String() && in.Culprits[0].Dst == f.To.Address.String() {
			culprits++
		}
	}
	return places, culprits, elsewhere
}

// BenchmarkReportCost counts the Ethernet bytes of every report over ten warm
// seconds, and over the event: its second, and the half in which reports trail.
func BenchmarkReportCost(b *testing.B) {
	const warm, measured, eventAt, trail = 11 * time.Second, 10 * time.Second, 15 * time.Second, time.Second / 2
	for _, name := range []string{"Bellcanada", "Cogentco"} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				net := newBackbone(b, name, eventAt)
				ours, incidents := net.costs(b, sim.Pathwise, warm, eventAt, net.event.End, net.event.End+trail, warm+measured)
				places, culprits, elsewhere := net.found(b, incidents)
				// IntSight's rule keeps nothing from one epoch to the next, so it needs no warming.
				short := newBackbone(b, name, time.Second)
				theirs, incidents := short.costs(b, sim.IntSight, time.Second, short.event.End, short.event.End+trail)
				theirPlaces, theirCulprits, _ := short.found(b, incidents)

				first, last := ours[0], ours[4]
				// As in the paper, a packet is mirrored once for each link between nodes.
				links := (last.Hops - last.Packets) - (first.Hops - first.Packets)
				reports, mirrors := float64(last.ReportBytes-first.ReportBytes), float64(links)*mirrorBytes
				event, theirEvent := float64(ours[2].ReportBytes-ours[1].ReportBytes), float64(theirs[1].ReportBytes-theirs[0].ReportBytes)
				whole, theirWhole := float64(ours[3].ReportBytes-ours[1].ReportBytes), float64(theirs[2].ReportBytes-theirs[0].ReportBytes)
				b.ReportMetric(reports/measured.Seconds()/1e3, "report-kB/s")
				b.ReportMetric(mirrors/measured.Seconds()/1e6, "mirror-MB/s")
				b.ReportMetric(mirrors/reports, "x-under-mirrors")
				b.ReportMetric(event/1e3, "event-kB")
				b.ReportMetric(theirEvent/1e3, "intsight-event-kB")
				b.ReportMetric(theirEvent/event, "x-under-intsight")
				b.ReportMetric(theirWhole/whole, "x-under-intsight-with-trail")
				b.ReportMetric(float64(last.HeaderBytes-first.HeaderBytes)/measured.Seconds()/1e6, "header-MB/s")
				b.ReportMetric(100*float64(last.HeaderBytes-first.HeaderBytes)/float64(last.TrafficBytes-first.TrafficBytes), "header-%")
				b.Logf("of %d congested links, hopsight found %d with %d culprits and %d other incidents; IntSight's rule found %d with %d culprits",
					len(net.congested), places, culprits, elsewhere, theirPlaces, theirCulprits)
				if mirrors < 1000*reports || theirEvent < 3*event || places < theirPlaces || culprits < theirCulprits {
					b.Errorf("short of the target: %.0f times under mirrors, %.2f times under IntSight's rule (%.0f kB against %.0f kB)",
						mirrors/reports, theirEvent/event, event/1e3, theirEvent/1e3)
				}
			}
		})
	}
}
