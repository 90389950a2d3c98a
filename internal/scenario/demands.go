package scenario

import (
	"path/filepath"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/repetita"
)

// readDemands makes a flow of each demand in a REPETITA file, between the first hosts of its nodes.
func (b *builder) readDemands(v strict.Value) error {
	var file, pattern string
	scale, size, connections, utilisation := 1.0, 891, 1, 0.0
	err := v.Map(strict.Fields{
		"file": strict.Text(&file), "scale": strict.Float(&scale, 1e-9, 1e3), "size": strict.Int(&size, MinSize, MaxSize),
		"pattern": strict.OneOf(&pattern, "steady", "poisson"), "connections": strict.Int(&connections, 1, maxConnections),
		"max_utilisation": strict.Positive(&utilisation, strict.Share),
	}, "file")
	if err != nil {
		return err
	}
	if b.graph == nil {
		return v.Errorf("demands need a topology of kind repetita")
	}
	demands, err := repetita.LoadDemands(beside(filepath.Dir(v.File()), file), b.graph)
	if err != nil {
		return v.Errorf("%v", err)
	}
	for _, d := range demands {
		if d.Src == d.Dst || d.Kbps == 0 {
			continue
		}
		f := &Flow{
			Period: Period{End: Forever}, From: b.Nodes[d.Src].Ports[0].Host, To: b.Nodes[d.Dst].Ports[0].Host,
			Rate: min(d.Kbps*1000*scale, maxRate), Size: size, Poisson: pattern == "poisson", Connections: connections,
		}
		if f.From == nil || f.To == nil {
			return v.Errorf("demand %s needs hosts on %s and %s", d.Label, b.Nodes[d.Src].Name, b.Nodes[d.Dst].Name)
		}
		b.fillPorts(f)
		b.Flows = append(b.Flows, f)
	}
	if utilisation > 0 {
		b.RaiseSpeeds(utilisation)
	}
	return nil
}

// Load returns the bit/s that the flows' usual rates put on each port, by its Index.
func (s *Scenario) Load() []float64 {
	load, routes := make([]float64, len(s.Ports)), s.Routes()
	for _, f := range s.Flows {
		for n := range f.Connections {
			for _, p := range routes.Path(f, n) {
				load[p.Index] += f.Rate / float64(f.Connections)
			}
		}
	}
	return load
}

// RaiseSpeeds speeds up each link that the usual load would fill beyond the given share.
func (s *Scenario) RaiseSpeeds(utilisation float64) {
	for i, load := range s.Load() {
		p := s.Ports[i]
		if p.Speed = max(p.Speed, load/utilisation); p.Peer != nil {
			p.Peer.Speed = max(p.Peer.Speed, load/utilisation)
		}
	}
}

// Congest makes every link out of a node contended. For the period, the
// largest flow on each bursts until its port is offered that share of its speed.
func (s *Scenario) Congest(at *Node, during Period, offered float64) {
	load, routes := s.Load(), s.Routes()
	largest := map[*Port]*Flow{}
	for _, f := range s.Flows {
		// A flow that starts at the node brings its burst through no other queue.
		if path := routes.Path(f, 0); f.From.Port.Node == at && len(f.Bursts) == 0 && path[0].Peer != nil {
			if best := largest[path[0]]; best == nil || f.Rate > best.Rate {
				largest[path[0]] = f
			}
		}
	}
	for p, f := range largest {
		f.Bursts = []Burst{{Period: during, Rate: f.Rate + max(offered*p.Speed-load[p.Index], 0)}}
	}
}
