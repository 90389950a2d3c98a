package config

import (
	"fmt"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

// agentText is an [Agent] in the shape of its file.
type agentText struct {
	Collector  string          `yaml:"collector,omitempty"`
	Mode       AgentMode       `yaml:"mode,omitempty"`
	UDPPort    uint16          `yaml:"udp_port,omitempty"`
	Watch      []matchText     `yaml:"watch,flow,omitempty"`
	AckTimeout string          `yaml:"ack_timeout,omitempty"`
	MinTTL     uint8           `yaml:"min_ttl,omitempty"`
	MaxHops    uint8           `yaml:"max_hops,omitempty"`
	MaxFlows   uint32          `yaml:"max_flows,omitempty"`
	ReportRate uint32          `yaml:"reports_per_s,omitempty"`
	Nodes      []agentNodeText `yaml:"nodes,omitempty"`
}

type agentNodeText struct {
	Node   any              `yaml:"node"`
	Edge   []string         `yaml:"edge,flow,omitempty"`
	Core   []string         `yaml:"core,flow,omitempty"`
	Sinks  []string         `yaml:"sinks,flow,omitempty"`
	Queues []agentQueueText `yaml:"queues,omitempty"`
}

type agentQueueText struct {
	Port  string `yaml:"port"`
	Rate  string `yaml:"rate"`
	Limit string `yaml:"limit"`
}

func (c *Config) agentAsText() agentText {
	a := &c.Agent
	t := agentText{
		Collector: a.Collector, Mode: a.Mode, UDPPort: a.UDPPort, Watch: texts(a.Watch, matchAsText), MinTTL: a.MinTTL,
		MaxHops: a.MaxHops, MaxFlows: a.MaxFlows, ReportRate: a.ReportRate, Nodes: texts(a.Nodes, c.agentNodeAsText),
	}
	if a.AckTimeout != 0 {
		t.AckTimeout = units.ExactDuration(a.AckTimeout)
	}
	return t
}

func (c *Config) agentNodeAsText(n AgentNode) agentNodeText {
	t := agentNodeText{Node: n.ID, Edge: n.Edge, Core: n.Core, Sinks: texts(n.Sinks, prefixText)}
	if node := c.Node(model.NodeID(uint64(n.ID))); node != nil && node.Name != "" {
		t.Node = node.Name
	}
	t.Queues = texts(n.Queues, func(q AgentQueue) agentQueueText {
		return agentQueueText{q.Port, units.ExactRate(float64(q.Rate)), fmt.Sprintf("%dB", q.Limit)}
	})
	return t
}
