package lab

import (
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

var (
	// labNetwork holds the nodes' addresses and the collector's.
	labNetwork       = netip.MustParsePrefix("198.18.0.0/15")
	collectorAddress = netip.MustParseAddrPort("198.19.0.1:32766")
)

const (
	ethernetLen = 14
	// tagRoom is more than the deepest INT-MD stack needs.
	tagRoom = 300
	// pathwiseTag is what a packet gains inside the network by default.
	pathwiseTag = 40
	maxWatches  = 250
)

func portName(p *scenario.Port) string { return fmt.Sprint("eth", p.ID) }

func only(a netip.Addr) netip.Prefix { return netip.PrefixFrom(a, a.BitLen()) }

// configOf returns the one config that the agents and the collector share. Like
// the simulator's, it says nothing of rates or faults.
func configOf(s *scenario.Scenario, kind Telemetry) (*config.Config, error) {
	c := s.Config()
	c.Agent = config.Agent{Collector: collectorAddress.String(), Mode: agentModes[kind], Watch: watches(s)}
	if len(c.Agent.Watch)+len(c.Objectives) > maxWatches {
		return nil, fmt.Errorf("%s needs more than %d matches to tell its objectives and monitored flows from the rest", s.Name, maxWatches)
	}
	frame := largestFrame(s) + pathwiseTag
	for i, n := range s.Nodes {
		node := config.AgentNode{ID: n.ID}
		for j, p := range n.Ports {
			name := portName(p)
			c.Nodes[i].Ports[j].Name = name
			node.Queues = append(node.Queues, queueOf(p, frame))
			if p.Host != nil {
				node.Edge, node.Sinks = append(node.Edge, name), append(node.Sinks, only(p.Host.Address))
			} else {
				node.Core = append(node.Core, name)
			}
		}
		c.Agent.Nodes = append(c.Agent.Nodes, node)
	}
	return c, nil
}

// queueOf turns a queue of packets into one of bytes, within what an agent can time.
func queueOf(p *scenario.Port, frame int) config.AgentQueue {
	const leastRate, mostRate, leastLimit, longestDrain = 8000, 1e12, 3000, 3.9
	rate := min(max(p.Speed, leastRate), mostRate)
	limit := max(min(float64(p.Queue*frame), rate/8*longestDrain), leastLimit)
	return config.AgentQueue{Port: portName(p), Rate: uint64(rate), Limit: uint32(limit)}
}

// nameNeighbours lets hopsight p4 entries work out routes from the config.
func nameNeighbours(c *config.Config, s *scenario.Scenario) {
	for i, n := range s.Nodes {
		for j, p := range n.Ports {
			c.Nodes[i].Ports[j].Neighbour = p.Towards()
		}
	}
}

func hostMTU(s *scenario.Scenario) int { return max(1500, largestFrame(s)-ethernetLen) }

// usualFrame is the mean size of the scenario's frames, or 0 if it has none.
func usualFrame(s *scenario.Scenario) int {
	var bits, frames float64
	for _, f := range s.Flows {
		rate := f.Rate
		for _, b := range f.Bursts {
			rate = max(rate, b.Rate)
		}
		bits, frames = bits+rate, frames+rate/float64(f.Size)
	}
	if frames == 0 {
		return 0
	}
	return int(math.Round(bits / frames))
}

func largestFrame(s *scenario.Scenario) (size int) {
	for _, f := range s.Flows {
		size = max(size, f.Size)
	}
	return size
}

// watches lists the monitored flows if there are others. No list watches all.
func watches(s *scenario.Scenario) (list []model.Match) {
	if !slices.ContainsFunc(s.Flows, func(f *scenario.Flow) bool { return f.Unmonitored }) {
		return nil
	}
	for _, f := range s.Flows {
		if !f.Unmonitored {
			list = append(list, model.Match{
				Src: only(f.From.Address), Dst: only(f.To.Address), Proto: &f.Proto, DstPort: &model.PortRange{Low: f.DstPort, High: f.DstPort},
			})
		}
	}
	if list == nil {
		return []model.Match{{Dst: only(collectorAddress.Addr())}} // which crosses no port
	}
	return list
}
