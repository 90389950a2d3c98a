package config

import (
	"cmp"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// AgentMode is the kind of telemetry that agents make.
type AgentMode string

// The modes.
const (
	PathwiseMode  AgentMode = "pathwise"
	INTMDMode     AgentMode = "int-md"
	PostcardsMode AgentMode = "postcards"
	MirrorsMode   AgentMode = "mirrors"
)

// The bounds of the "agent" section.
const (
	MaxAgentPorts = 64
	MaxAgentSinks = 4096
	// MaxMarkRules is the matches that all the marks in force may have.
	MaxMarkRules = 32
	// MaxAckTimeout keeps the promise that a source stops within 3 s.
	MaxAckTimeout = 2500 * time.Millisecond
)

// Agent is the "agent" section: what all the agents of one domain share, and
// each one's own ports. A zero field takes its default from [Agent.WithDefaults].
type Agent struct {
	// Collector is the host and port that reports go to, or several with commas
	// between, among which the agent shares them as a reshuffler does.
	Collector string
	Mode      AgentMode
	// UDPPort marks tagged packets, and is where sources hear from sinks.
	UDPPort uint16
	// Watch selects flows on top of those under an objective. If it is empty,
	// all flows are watched.
	Watch []model.Match
	// AckTimeout is how long a source goes on tagging after its last answer.
	AckTimeout time.Duration
	// MinTTL is the least TTL that is tagged, so that traceroute keeps working.
	MinTTL uint8
	// MaxHops is the most hops in an INT-MD stack.
	MaxHops  uint8
	MaxFlows uint32
	// ReportRate bounds the reports about single packets, per second.
	ReportRate uint32
	Nodes      []AgentNode
}

// AgentNode is one agent's place in the domain.
type AgentNode struct {
	ID uint32
	// Edge ports face hosts and other networks. Core ports face the domain.
	Edge, Core []string
	// Sinks are the prefixes whose packets leave the domain here.
	Sinks  []netip.Prefix
	Queues []AgentQueue
}

// AgentQueue is a queue that the agent manages, to measure its delay exactly.
type AgentQueue struct {
	Port  string
	Rate  uint64 // bit/s
	Limit uint32 // bytes
}

// WithDefaults returns the section with a value in every field.
func (a Agent) WithDefaults() Agent {
	a.Mode = cmp.Or(a.Mode, PathwiseMode)
	a.UDPPort = cmp.Or(a.UDPPort, pathwise.DefaultPort)
	a.AckTimeout = cmp.Or(a.AckTimeout, 2*time.Second)
	a.MinTTL = cmp.Or(a.MinTTL, 16)
	a.MaxHops = cmp.Or(a.MaxHops, 8)
	a.MaxFlows = cmp.Or(a.MaxFlows, 65536)
	a.ReportRate = cmp.Or(a.ReportRate, 100000)
	return a
}

// Ports returns the names of all the node's ports, edge first.
func (n *AgentNode) Ports() []string { return slices.Concat(n.Edge, n.Core) }

// Queue returns the managed queue of a port, or nil.
func (n *AgentNode) Queue(port string) *AgentQueue {
	if i := slices.IndexFunc(n.Queues, func(q AgentQueue) bool { return q.Port == port }); i >= 0 {
		return &n.Queues[i]
	}
	return nil
}

// AgentNode returns the agent with a name or an id, or nil.
func (c *Config) AgentNode(nameOrID string) *AgentNode {
	id, ok := c.nodeNumber(nameOrID)
	if i := slices.IndexFunc(c.Agent.Nodes, func(n AgentNode) bool { return n.ID == id }); ok && i >= 0 {
		return &c.Agent.Nodes[i]
	}
	return nil
}

// nodeNumber reads a node's name, or an id that fits a path-wise header.
func (c *Config) nodeNumber(nameOrID string) (uint32, bool) {
	for _, n := range c.Nodes {
		if n.Name != "" && strings.EqualFold(n.Name, nameOrID) {
			nameOrID = n.ID.String()
			break
		}
	}
	id, err := strconv.ParseUint(nameOrID, 10, 16)
	return uint32(id), err == nil
}

// readAgent reads the "agent" section. It names nodes, so it is read after them.
func (c *Config) readAgent(v strict.Value) error {
	a := &c.Agent
	ids, sinks := strict.Unique[uint32]{}, 0
	return v.Map(strict.Fields{
		"collector":     a.readCollectors,
		"mode":          strict.OneOf(&a.Mode, PathwiseMode, INTMDMode, PostcardsMode, MirrorsMode),
		"udp_port":      strict.Int(&a.UDPPort, 1024, 65535),
		"watch":         strict.Each(&a.Watch, func(v strict.Value, m *model.Match) error { return ReadMatch(m)(v) }),
		"ack_timeout":   strict.Parsed(&a.AckTimeout, parseAckTimeout),
		"min_ttl":       strict.Int(&a.MinTTL, 1, 255),
		"max_hops":      strict.Int(&a.MaxHops, 1, 14),
		"max_flows":     strict.Int(&a.MaxFlows, 1, 1<<20),
		"reports_per_s": strict.Int(&a.ReportRate, 1, 10_000_000),
		"nodes": strict.Each(&a.Nodes, func(v strict.Value, n *AgentNode) error {
			if err := c.readAgentNode(v, n); err != nil {
				return err
			}
			if sinks += len(n.Sinks); sinks > MaxAgentSinks {
				return v.Errorf("the domain has more than %d sink prefixes", MaxAgentSinks)
			}
			return ids.Add(v, n.ID, "node %s", c.NodeName(model.NodeID(uint64(n.ID))))
		}),
	})
}

func (c *Config) readAgentNode(v strict.Value, n *AgentNode) error {
	ports, queued := strict.Unique[string]{}, strict.Unique[string]{}
	readPort := func(v strict.Value, name *string) error {
		if err := strict.Text(name)(v); err != nil {
			return err
		}
		return ports.Add(v, *name, "port %q", *name)
	}
	err := v.Map(strict.Fields{
		"node": strict.Parsed(&n.ID, func(text string) (uint32, error) {
			id, ok := c.nodeNumber(text)
			if !ok {
				return 0, fmt.Errorf("%q is neither an id up to 65535 nor the name of a node with such an id", text)
			}
			return id, nil
		}),
		"edge":  strict.Each(&n.Edge, readPort),
		"core":  strict.Each(&n.Core, readPort),
		"sinks": strict.Each(&n.Sinks, func(v strict.Value, p *netip.Prefix) error { return strict.Prefix(p)(v) }),
		"queues": strict.Each(&n.Queues, func(v strict.Value, q *AgentQueue) error {
			if err := readAgentQueue(v, q); err != nil {
				return err
			}
			return queued.Add(v, q.Port, "queue for %q", q.Port)
		}),
	}, "node")
	if err != nil {
		return err
	}
	if len(ports) == 0 || len(ports) > MaxAgentPorts {
		return v.Errorf(`an agent needs from 1 to %d ports under "edge" and "core", and this has %d`, MaxAgentPorts, len(ports))
	}
	for _, q := range n.Queues {
		if _, ok := ports[q.Port]; !ok {
			return v.Errorf(`the queue's port %q is under neither "edge" nor "core"`, q.Port)
		}
	}
	return nil
}

func readAgentQueue(v strict.Value, q *AgentQueue) error {
	var rate float64
	var limit int64
	err := v.Map(strict.Fields{"port": strict.Text(&q.Port), "rate": strict.Rate(&rate), "limit": strict.Size(&limit)}, "port", "rate", "limit")
	switch {
	case err != nil:
		return err
	case rate < 8000 || rate > 1e12:
		return v.Errorf("the rate must be from 8kbit/s to 1Tbit/s")
	case limit < 3000 || limit > 1e9 || float64(limit)*8/rate > 4:
		// The wait is timed on 32 bits of nanoseconds.
		return v.Errorf("the limit must be from 3kB to 1GB, and drain within 4s")
	}
	q.Rate, q.Limit = uint64(rate), uint32(limit)
	return nil
}

func (a *Agent) readCollectors(v strict.Value) error {
	var lists [][]string
	err := oneOrMore(&lists, ParseCollectors)(v)
	a.Collector = strings.Join(slices.Concat(lists...), ",")
	return err
}

func parseCollector(text string) (string, error) {
	host, port, err := net.SplitHostPort(text)
	if n, errPort := strconv.ParseUint(port, 10, 16); err != nil || errPort != nil || n == 0 || host == "" {
		return "", fmt.Errorf("%q is not a host and a port, such as 192.0.2.10:32766", text)
	}
	return text, nil
}

func parseAckTimeout(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < 100*time.Millisecond || d > MaxAckTimeout) {
		err = fmt.Errorf("%q is not from 100ms to %s", text, MaxAckTimeout)
	}
	return d, err
}
