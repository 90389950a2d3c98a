package accuracy

import (
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/sim"
	wire "github.com/hopsight/hopsight/internal/wire/intsight"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// controller makes IntSight a fair baseline. Its reports hold only numbers,
// so they reach the engine with the flow and the path that its tables give.
type controller struct {
	sim       *sim.Sim
	converter *intsight.Converter
	engine    *pipeline.Engine
}

func (c *controller) frame(f *model.Frame) {
	var p packet.Packet
	var r wire.Report
	if p.Parse(f.Link, f.Data) != nil || r.Parse(p.Transport()) != nil {
		return
	}
	row := c.converter.Row(f.Time, &r)
	if flow, path, limit := c.sim.LookUp(&r); path != nil && len(path.Steps) == len(row.Hops) {
		row.Flow, row.Path, row.Tallies[0].Limit = flow, path, limit
	}
	c.engine.FlowRow(row)
}
