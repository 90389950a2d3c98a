package intsight

import (
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
)

const boot = model.Time(1_700_000_000 * time.Second)

// report is for a flow from node 1 to node 3, whose clock is 40 epochs ahead.
func report(flow, epoch uint32) *wire.Report {
	return &wire.Report{
		Epoch: epoch, EgressEpoch: epoch + 40, Flow: flow, Path: wire.Path{Src: 1, Length: 3}, Dst: 3,
		IngressPackets: 9, EgressPackets: 9,
	}
}

func at(epoch int64) model.Time { return boot.Add(epochs(epoch)) }

func checkStart(t *testing.T, row *model.FlowRow, epoch int64) {
	t.Helper()
	if miss := row.Start.Sub(at(epoch)); miss.Abs() > wire.Epoch/4 || row.Duration() != wire.Epoch {
		t.Fatalf("the row of epoch %d is off by %v and lasts %v", epoch, miss, row.Duration())
	}
}

func TestConverterRow(t *testing.T) {
	r := report(7, 100)
	r.Contention, r.HighDelays, r.EgressPackets, r.Drops = 2, 4, 6, 3
	c := NewConverter()
	row := c.Row(at(101), r)
	steps := row.Path.Steps
	if row.Flow != model.FlowNumbered(node(1), node(3), 7) || steps[0].Node != node(1) || steps[1].Node.String() != "hop2(1>3)" || steps[2].Node != node(3) {
		t.Errorf("flow %v on %v", row.Flow, steps)
	}
	if marks(row, model.Contended, "c") != "-c-" || row.Lost != 3 || row.Tallies[0] != (model.Tally{Late: 4}) || row.Sampling != model.WhenEventful {
		t.Errorf("row %+v", row)
	}
	if row = c.Row(at(102), report(7, 101)); row.Sampling != model.Counted {
		t.Errorf("after a calm report the sampling is %q", row.Sampling)
	}
	if n := testing.AllocsPerRun(100, func() { c.Row(at(102), r) }); n != 0 {
		t.Errorf("%v allocations", n)
	}
}

func TestLateReportsKeepTheirEpoch(t *testing.T) {
	c := NewConverter()
	c.Row(at(101), report(1, 100))
	checkStart(t, c.Row(at(105), report(1, 101)), 101)
	checkStart(t, c.Row(at(600), report(2, 90)), 90)
	checkStart(t, c.Row(at(601), report(1, 600)), 600)
}

func TestConverterFollowsARestart(t *testing.T) {
	c := NewConverter()
	c.Row(at(5001), report(1, 5000))
	checkStart(t, c.Row(at(6011), report(1, 10)), 6010)

	// With no flow in common, it takes a run of reports to tell.
	c = NewConverter()
	c.Row(at(5001), report(1, 5000))
	for epoch := range uint32(20) {
		c.Row(at(6001+int64(epoch)), report(2, epoch))
	}
	checkStart(t, c.Row(at(6021), report(2, 20)), 6020)
}

func TestConverterFollowsASlowClock(t *testing.T) {
	c := NewConverter()
	for epoch := range int64(50_000) {
		arrival := at(epoch + 1).Add(epochs(epoch) / 10_000)
		if row := c.Row(arrival, report(1, uint32(epoch))); arrival.Sub(row.End) > time.Millisecond {
			t.Fatalf("epoch %d ends %v before its report", epoch, arrival.Sub(row.End))
		}
	}
}
