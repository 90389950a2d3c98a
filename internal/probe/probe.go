// Package probe sends guided probes, and reads from the nodes' copies of them
// whether a fault is there now, and where. docs/probes.md says how.
package probe

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// The bounds on what one command sends.
const (
	MaxCount = 5000
	// MaxTotal covers all of a command's steps.
	MaxTotal = 12000
	MaxSize  = 9000
)

// Tunnel is how a probe is wrapped for a node that has no agent.
type Tunnel string

// The tunnels.
const (
	IPinIP Tunnel = "ipip"
	GRE    Tunnel = "gre"
)

// Collector is where the copies of probes arrive.
type Collector interface {
	OpenRun(ctx context.Context) (uint64, error)
	Copies(ctx context.Context, run uint64, skip int) (api.ProbeRun, error)
}

// Prober carries out one command. A zero setting takes its default.
type Prober struct {
	Config    *config.Config
	Collector Collector
	// Count is the probes of the main step, and Rate their number a second.
	Count, Rate int
	// Size is a flow's probes' IP length. They are never smaller than their stamp needs.
	Size   int
	DSCP   uint8
	Tunnel Tunnel
	// Wait is how long no copy must come for a step to be over.
	Wait time.Duration
	// DryRun sends nothing, not even a greeting to an agent. Each step only
	// adds to the report's Steps, and the command ends with the first.
	DryRun bool

	agents agents
	steps  []string
	sent   int
}

// State is a report's verdict in a word.
type State string

// The states.
const (
	Faulty  State = "faulty"
	Healthy State = "healthy"
	Unknown State = "unknown"
	Planned State = "planned"
)

// Report is what a command found.
type Report struct {
	State State `json:"state"`
	// Finding names a fault: loop, blackhole, lossy-link or slow-hop.
	Finding model.Cause `json:"finding,omitempty"`
	model.ProbeResult
	// Steps says what was sent, or in a dry run what would be.
	Steps []string `json:"steps"`
	Sent  int      `json:"sent"`
	Paths []Path   `json:"paths,omitempty"`
	Links []Link   `json:"links,omitempty"`

	// wrapped says that the node that was to unwrap the probes may be all that stopped them.
	wrapped bool
}

// Path is a way that some probes went.
type Path struct {
	Nodes []string `json:"nodes"`
	// End is "delivered", "looped" or "last seen".
	End    string `json:"end"`
	Probes int    `json:"probes"`
}

// errDryRun ends a command at its first step.
var errDryRun = errors.New("dry run")

// Check says what is wrong with the settings.
func (p *Prober) Check() error {
	switch m := p.Config.Mirrors; {
	case p.Count < 0 || p.Count > MaxCount:
		return fmt.Errorf("--count is from 1 to %d", MaxCount)
	case p.Rate < 0 || p.Rate > config.MaxProbeRate:
		return fmt.Errorf("--rate is from 1 to %d probes a second", config.MaxProbeRate)
	case p.Size < 0 || p.Size > MaxSize:
		return fmt.Errorf("--packet-bytes is up to %d", MaxSize)
	case p.DSCP > 63:
		return errors.New("--dscp is up to 63")
	case p.Wait < 0 || p.Wait > time.Minute:
		return errors.New("--wait is up to 1m")
	case p.Tunnel != "" && p.Tunnel != IPinIP && p.Tunnel != GRE:
		return fmt.Errorf("--tunnel is %s or %s", IPinIP, GRE)
	case m.Sample > 1 && m.DebugBit == 0:
		return errors.New(`the nodes sample what they mirror, so they would miss most probes: set "debug_bit" under "mirrors"`)
	}
	return nil
}

// finish completes a report, and lets go of the agents.
func (p *Prober) finish(r *Report, err error) (*Report, error) {
	p.agents.close()
	if errors.Is(err, errDryRun) {
		r, err = &Report{State: Planned}, nil
		r.Verdict = "Dry run: nothing was sent."
	}
	if err != nil {
		return nil, err
	}
	r.Steps, r.Sent = p.steps, p.sent
	return r, nil
}

// Node finds a node that can take a probe, by its name, id or address.
func (p *Prober) Node(text string) (*config.Node, error) {
	for i := range p.Config.Nodes {
		n := &p.Config.Nodes[i]
		if !strings.EqualFold(n.Name, text) && n.ID.String() != text && n.Address.String() != text || text == "" {
			continue
		}
		if !n.Address.IsValid() {
			return nil, fmt.Errorf(`a probe is sent to a node's own address, and %s has no "address" under "nodes"`, text)
		}
		return n, nil
	}
	if address, err := netip.ParseAddr(text); err == nil && address.IsGlobalUnicast() {
		return &config.Node{ID: model.NodeAt(model.AddrOf(address)), Address: address}, nil
	}
	return nil, fmt.Errorf("%q is neither a node in the config nor an address", text)
}

// agentOf returns the node's agent, or nil for a switch.
func (p *Prober) agentOf(n model.Node) *config.AgentNode { return p.Config.AgentNode(n.String()) }

// Home returns the agent behind which an address lies, by the longest of the sinks' prefixes.
func (p *Prober) Home(a model.Addr) (home model.Node) {
	bits := -1
	for _, n := range p.Config.Agent.Nodes {
		for _, prefix := range n.Sinks {
			if prefix.Bits() > bits && prefix.Contains(a.IP()) {
				home, bits = model.NodeID(uint64(n.ID)), prefix.Bits()
			}
		}
	}
	return home
}

// ParseFlow reads a protocol, a source and a destination: tcp web:40000 10.3.0.1:443.
func ParseFlow(words []string, cfg *config.Config) (f model.Flow, err error) {
	if len(words) != 3 {
		return f, errors.New("a flow is a protocol, a source and a destination, such as: tcp 10.1.0.1:40000 10.3.0.1:443")
	}
	if f.Proto, err = model.ParseProto(words[0]); err != nil {
		return f, err
	}
	var ends [2]netip.AddrPort
	for i, word := range words[1:] {
		name, port, _ := strings.Cut(word, ":")
		if at := slices.IndexFunc(cfg.Hosts, func(h config.Host) bool { return strings.EqualFold(h.Name, name) && h.Net.IsSingleIP() }); at >= 0 {
			word = strings.TrimSuffix(netip.AddrPortFrom(cfg.Hosts[at].Net.Addr(), 0).String(), "0") + port
		}
		if ends[i], err = netip.ParseAddrPort(word); err != nil {
			return f, fmt.Errorf("%q is not a host and a port, such as 10.3.0.1:443 or [2001:db8::1]:443", words[1+i])
		}
	}
	f.Kind, f.Src, f.Dst, f.SrcPort, f.DstPort = model.PortFlow, model.AddrOf(ends[0].Addr()), model.AddrOf(ends[1].Addr()), ends[0].Port(), ends[1].Port()
	return f, CheckFlow(f)
}

// CheckFlow says why probes cannot imitate a flow.
func CheckFlow(f model.Flow) error {
	switch {
	case f.Kind != model.PortFlow || f.Proto != packet.ProtoTCP && f.Proto != packet.ProtoUDP:
		return errors.New("only TCP and UDP can be probed, as a wrong checksum is what makes hosts discard a probe")
	case f.Src.Is4() != f.Dst.Is4():
		return errors.New("a flow's addresses are both IPv4 or both IPv6")
	case !f.Src.IP().IsGlobalUnicast() || !f.Dst.IP().IsGlobalUnicast():
		return errors.New("a probe goes between unicast addresses that are routed")
	}
	return nil
}

// batch is some probes that are alike.
type batch struct {
	flow model.Flow
	// route is the nodes that unwrap them, in order. The last forwards them as any packet.
	route       []*config.Node
	count, size int
}

func (p *Prober) describe(b batch) string {
	var names []string
	for _, n := range b.route {
		how := string(cmp.Or(p.Tunnel, IPinIP))
		if p.agentOf(n.ID) != nil {
			how = "agent"
		}
		names = append(names, fmt.Sprintf("%s (%s, %s)", p.name(n.ID), n.Address, how))
	}
	return fmt.Sprintf("%s of %d bytes as %s, from %s", model.Plural(b.count, "probe"), len(stamp.Probe(b.flow, 0, b.size, stamp.Stamp{})),
		b.flow.Label(p.Config), strings.Join(names, " then "))
}

func (p *Prober) name(n model.Node) string { return p.Config.NodeName(n) }

func (p *Prober) names(nodes []model.Node) []string {
	names := make([]string, len(nodes))
	for i, n := range nodes {
		names[i] = p.name(n)
	}
	return names
}

func (p *Prober) place(node, next model.Node) model.PlaceLabel {
	return model.Place{Node: node, Port: model.NoPort, Next: next}.Label(p.Config)
}
