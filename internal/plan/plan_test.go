package plan

import (
	"encoding/binary"
	"math"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/exporter"
	"github.com/hopsight/hopsight/internal/dataplane/reference"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/repetita"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

func within(t *testing.T, what string, got, want, share float64) {
	t.Helper()
	if !(math.Abs(got-want) <= want*share) {
		t.Errorf("%s: got %.0f, want %.0f", what, got, want)
	}
}

func TestPaperFigures(t *testing.T) {
	for _, c := range []struct {
		graph, demands                                            string
		packets, mirroring, switchPointer, intSight, header, mbit float64
	}{
		{"Bellcanada", "Bellcanada.0000", 831_790, 4_153_372, 216_996, 28_108, 20, 12.78},
		{"UsSignal", "UsSignal.0000", 1_493_550, 8_342_959, 342_138, 38_188, 21, 16.41},
		{"Cogentco", "Cogentco.0000", 1_602_675, 15_831_677, 1_402_607, 79_257, 25, 58.23},
		{"rf1239_real_hard", "rf1239_real_hard", 19_253_769, 78_571_326, 6_610_895, 104_545, 21, 89.53},
	} {
		g, err := repetita.LoadGraph(testenv.Shared(t, "data/topologies/"+c.graph+".graph"))
		if err != nil {
			t.Fatal(err)
		}
		demands, err := repetita.LoadDemands(testenv.Shared(t, "data/topologies/"+c.demands+".demands"), g)
		if err != nil {
			t.Fatal(err)
		}
		p := Estimate(g, demands, Defaults())
		within(t, c.graph+" packets", p.PacketsPerS, c.packets, 0)
		within(t, c.graph+" mirroring", p.ReportsPerS.Mirroring, c.mirroring, 0)
		within(t, c.graph+" SwitchPointer", p.ReportsPerS.SwitchPointer, c.switchPointer, 0)
		within(t, c.graph+" IntSight", p.ReportsPerS.IntSight, c.intSight, 0)
		within(t, c.graph+" header", p.HeaderBytes.IntSight, c.header, 0)
		within(t, c.graph+" memory", p.ProvisionedMemoryBytes.IntSight*8, c.mbit*1e6, 0.01)
	}
}

func line(nodes int) *repetita.Graph {
	g := &repetita.Graph{Nodes: make([]repetita.Node, nodes)}
	for i := 1; i < nodes; i++ {
		g.Edges = append(g.Edges, repetita.Edge{Src: i - 1, Dst: i}, repetita.Edge{Src: i, Dst: i - 1})
	}
	return g
}

func TestWorkedExample(t *testing.T) {
	// 2,500 packets a second in 3 flows, over 2 links and 3 of the 4 nodes.
	p := Estimate(line(4), []repetita.Demand{{Dst: 2, Kbps: 15_000}, {Dst: 2, Kbps: 5_000}, {Dst: 3}}, Options{PacketBytes: 1000})
	got := p.ReportsPerS
	got.Hopsight = 0
	if want := (Figures{Mirroring: 5000, INTMD: 2500, SwitchPointer: 300, IntSight: 225}); got != want || p.Flows != 3 {
		t.Errorf("%v flows, reports %+v", p.Flows, got)
	}
	if p.HeaderBytes.INTMD != 64 || p.MemoryBytes.Hopsight <= p.MemoryBytes.IntSight {
		t.Errorf("headers %+v, memory %+v", p.HeaderBytes, p.MemoryBytes)
	}
}

// TestIdleCostMatchesTheExporter runs 20 flows through two real nodes.
func TestIdleCostMatchesTheExporter(t *testing.T) {
	const flows, warm, seconds = 20, 10 * time.Second, 20
	for share, objectives := range [][]model.Objective{nil, {{Name: "all", Window: time.Second, Loss: &model.LossTarget{Share: 0.01}}}} {
		var now time.Duration
		var sent stream
		send := func(payload []byte) {
			var report pathwise.Report
			var record pathwise.Record
			if err := report.Parse(payload); err != nil {
				t.Fatal(err)
			}
			if now < warm {
				return
			}
			sent.bytes += float64(len(payload)+ipAndUDP) / seconds
			for report.Next(&record) {
				if record.Kind != pathwise.KindStatus {
					sent.reports += 1.0 / seconds
				}
			}
		}
		var nodes [2]*reference.Node
		var exporters [2]*exporter.Exporter
		for i := range nodes {
			settings := register.NewSettings(uint32(i+1), objectives)
			exporters[i] = exporter.New(exporter.Config{Settings: settings, Objectives: objectives, Send: send})
			nodes[i] = reference.New(reference.Config{Settings: settings, Ports: []reference.Port{{ID: 1, Speed: 10e9}, {ID: 2, Speed: 10e9}}}, exporters[i])
		}
		r := rand.New(rand.NewPCG(1, 1))
		buffer := make([]byte, 1000)
		for n := 0; now < warm+seconds*time.Second; n++ {
			now = time.Duration(n) * 200 * time.Microsecond
			packet := buffer[:891]
			copy(packet, []byte{0x45, 0, 891 >> 8, 891 & 0xff, 0, 0, 0, 0, 64, 6, 0, 0, 10, 0, 0, 1, 10, 0, 0, 2, 0, 0, 1, 187})
			binary.BigEndian.PutUint16(packet[20:], uint16(40000+n%flows))
			hop := reference.Hop{Now: int64(now), In: 1, Out: 2, Delay: time.Duration(10_000 + r.IntN(5_000))}
			packet, _ = nodes[0].Source(packet, hop.Now)
			nodes[0].Transit(packet, &hop)
			nodes[1].Arrive(packet, 1)
			nodes[1].Sink(packet, &hop)
			if n%50 == 0 {
				exporters[0].Tick(hop.Now, nodes[0])
				exporters[1].Tick(hop.Now, nodes[1])
			}
		}
		p := Estimate(line(2), []repetita.Demand{{Dst: 1, Kbps: flows * 891 * 8}}, Options{PacketBytes: 891, ObjectiveShare: float64(share)})
		t.Logf("sent %+v, planned %v and %v", sent, p.IdleReportsPerS.Hopsight, p.IdleBytesPerS.Hopsight)
		within(t, "records", p.IdleReportsPerS.Hopsight, sent.reports, 0.05)
		// The plan allows for larger counters and wider histograms than these quiet nodes have.
		if planned := p.IdleBytesPerS.Hopsight; planned < sent.bytes || planned > 1.5*sent.bytes {
			t.Errorf("planned %.0f bytes a second, and the exporters sent %.0f", planned, sent.bytes)
		}
	}
}
