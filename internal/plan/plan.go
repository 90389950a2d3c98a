// Package plan estimates what it would cost to monitor a network in several
// ways. docs/plan.md gives the model and its assumptions.
package plan

import (
	"math"

	"github.com/hopsight/hopsight/internal/repetita"
)

// Options are the parts of the model that an operator may know better.
type Options struct {
	// PacketBytes is the mean packet size.
	PacketBytes int
	// ObjectiveShare is the share of flows that are under an objective.
	ObjectiveShare float64
}

// Defaults has the packet size of the IntSight paper's model.
func Defaults() Options { return Options{PacketBytes: 891, ObjectiveShare: 0.01} }

// Figures is one quantity for each way of monitoring.
type Figures struct {
	Mirroring     float64 `json:"mirroring"`
	INTMD         float64 `json:"int_md"`
	SwitchPointer float64 `json:"switchpointer"`
	IntSight      float64 `json:"intsight"`
	Hopsight      float64 `json:"hopsight"`
}

// Plan is the estimate. Rates are for the whole network, during trouble at one
// node, as a mean over nodes.
type Plan struct {
	Nodes int `json:"nodes"`
	// Links counts each direction.
	Links       int     `json:"links"`
	Diameter    int     `json:"diameter"`
	Flows       float64 `json:"flows"`
	PacketsPerS float64 `json:"packets_per_s"`

	ReportsPerS     Figures `json:"reports_per_s"`
	BytesPerS       Figures `json:"bytes_per_s"`
	IdleReportsPerS Figures `json:"idle_reports_per_s"`
	IdleBytesPerS   Figures `json:"idle_bytes_per_s"`
	// HeaderBytes is what a packet carries at the end of the longest path in use.
	HeaderBytes Figures `json:"header_bytes"`
	// MemoryBytes is for the flows of the busiest node, and ProvisionedMemoryBytes
	// for 512 flows to and from every other node.
	MemoryBytes            Figures `json:"memory_bytes"`
	ProvisionedMemoryBytes Figures `json:"provisioned_memory_bytes"`
}

// Estimate works out the plan for demands on a graph.
func Estimate(g *repetita.Graph, demands []repetita.Demand, o Options) *Plan {
	t := measure(g, demands, o)
	p := &Plan{Nodes: len(g.Nodes), Links: len(g.Edges), Diameter: t.diameter, Flows: t.flows, PacketsPerS: t.packets}
	costs := [...]cost{mirroring(t), intMD(t), switchPointer(t), intSight(t), hopsight(t, o)}
	figures := func(of func(c *cost) float64) Figures {
		return Figures{
			math.Round(of(&costs[0])), math.Round(of(&costs[1])), math.Round(of(&costs[2])),
			math.Round(of(&costs[3])), math.Round(of(&costs[4])),
		}
	}
	p.ReportsPerS = figures(func(c *cost) float64 { return c.idle.reports + c.trouble.reports })
	p.BytesPerS = figures(func(c *cost) float64 { return c.idle.bytes + c.trouble.bytes })
	p.IdleReportsPerS = figures(func(c *cost) float64 { return c.idle.reports })
	p.IdleBytesPerS = figures(func(c *cost) float64 { return c.idle.bytes })
	p.HeaderBytes = figures(func(c *cost) float64 { return c.header })
	p.MemoryBytes = figures(func(c *cost) float64 { return c.memory(t.busiest) })
	p.ProvisionedMemoryBytes = figures(func(c *cost) float64 { return c.memory(float64(t.nodes-1) * maxFlowsPerPair) })
	return p
}
