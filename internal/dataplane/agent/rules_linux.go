package agent

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"time"

	"github.com/cilium/ebpf"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/ingest/reshuffle"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/order"
)

const (
	maxRules     = 256
	budgetPeriod = time.Duration(1 << 27)
	trialRate    = 5000 // a second
	// lingering is how long tagged packets may still come after a sink has
	// stopped answering: the longest lease, and some time in queues.
	lingering = config.MaxAckTimeout + 500*time.Millisecond
)

var (
	allIPv4 = netip.MustParsePrefix("0.0.0.0/0")
	// neverTagged do not leave their link, or go to many hosts.
	neverTagged = []netip.Prefix{
		netip.MustParsePrefix("224.0.0.0/3"), netip.MustParsePrefix("169.254.0.0/16"),
		netip.MustParsePrefix("ff00::/8"), netip.MustParsePrefix("fe80::/10"),
	}
	modes = map[config.AgentMode]kernel.AgentMode{
		config.PathwiseMode: kernel.AgentModeMODE_PATHWISE, config.INTMDMode: kernel.AgentModeMODE_INT_MD,
		config.PostcardsMode: kernel.AgentModeMODE_POSTCARDS,
		// With no flow watched, these programs then only run the managed queues.
		config.MirrorsMode: kernel.AgentModeMODE_POSTCARDS,
	}
)

// policy is a config worked out for one node, with no reference to devices.
type policy struct {
	config *config.Config
	agent  config.Agent // with defaults
	node   *config.AgentNode
	// collectors are the addresses of collectorNames.
	collectors     []netip.AddrPort
	collectorNames []string
	registers      register.Settings
	rules          []kernel.AgentRule
	sinks          map[netip.Prefix]kernel.AgentSinkFlag
	trialRate      float64
	probes         config.Probes // with defaults
	key            order.Key
}

func (o *Options) policy(c *config.Config) (*policy, error) {
	node, err := o.node(c)
	if err != nil {
		return nil, err
	}
	p := &policy{config: c, agent: c.Agent.WithDefaults(), node: node, trialRate: trialRate, registers: register.NewSettings(node.ID, c.Objectives)}
	p.registers.UDPPort = p.agent.UDPPort
	if p.agent.Collector != "" {
		if p.collectorNames, err = config.ParseCollectors(p.agent.Collector); err != nil {
			return nil, fmt.Errorf("the collector: %w", err)
		}
		if p.collectors, err = reshuffle.Resolve(p.collectorNames); err != nil {
			return nil, err
		}
	} else if o.Send == nil {
		return nil, errors.New(`the config's "agent" section has no "collector"`)
	}
	if p.mirrors() && len(p.collectors) != 1 {
		return nil, errors.New(`mirrors go to one "collector": to share them among several, name a reshuffler`)
	}
	p.listSinks()
	return p, cmp.Or(p.listRules(), p.readKey())
}

func (p *policy) tags() bool { return p.agent.Mode != config.PostcardsMode && !p.mirrors() }

// address is the node's own in the config, if it has one.
func (p *policy) address() netip.Addr {
	if node := p.config.Node(model.NodeID(uint64(p.node.ID))); node != nil {
		return node.Address
	}
	return netip.Addr{}
}

// hasRemoteSinks reports whether this node can be a source.
func (p *policy) hasRemoteSinks() bool {
	for _, flags := range p.sinks {
		if flags == kernel.AgentSinkFlagSINK_REMOTE {
			return len(p.node.Core) > 0
		}
	}
	return false
}

func (p *policy) listSinks() {
	// IPv4 lies inside ::/0 as the programs hold it, and must not match that.
	p.sinks = map[netip.Prefix]kernel.AgentSinkFlag{allIPv4: 0}
	if !p.tags() {
		return
	}
	for _, n := range p.agent.Nodes {
		for _, prefix := range n.Sinks {
			p.sinks[prefix] = kernel.AgentSinkFlagSINK_REMOTE
		}
	}
	for _, prefix := range p.node.Sinks {
		p.sinks[prefix] = kernel.AgentSinkFlagSINK_STRIPS | kernel.AgentSinkFlagSINK_ANSWERS
	}
	for _, prefix := range neverTagged {
		p.sinks[prefix] = 0
	}
}

func (p *policy) listRules() error {
	if p.mirrors() {
		return nil
	}
	// Reports about reports would feed on themselves.
	udp := uint8(17)
	only := func(port uint16) *model.PortRange { return &model.PortRange{Low: port, High: port} }
	p.addRule(model.Match{Proto: &udp, DstPort: only(p.agent.UDPPort)}, true)
	for _, collector := range p.collectors {
		ip := collector.Addr()
		p.addRule(model.Match{Dst: netip.PrefixFrom(ip.WithZone(""), ip.BitLen()), Proto: &udp, DstPort: only(collector.Port())}, true)
	}
	if !p.tags() { // otherwise the sinks leave these out, at less cost
		for _, prefix := range neverTagged {
			p.addRule(model.Match{Dst: prefix}, true)
		}
	}
	if len(p.agent.Watch) == 0 {
		p.addRule(model.Match{}, false)
		return nil
	}
	for _, o := range p.config.Objectives {
		p.addRule(o.Match, false)
	}
	for _, m := range p.agent.Watch {
		p.addRule(m, false)
	}
	if len(p.rules) > maxRules {
		return fmt.Errorf(`"watch" and the objectives make %d rules, and an agent holds %d: leave "watch" out to watch all flows`, len(p.rules), maxRules)
	}
	return nil
}

func (p *policy) addRule(m model.Match, skip bool) {
	r := ruleOf(m)
	r.Skip = flag(skip)
	p.rules = append(p.rules, r)
}

func ruleOf(m model.Match) kernel.AgentRule {
	anyPort := &model.PortRange{High: 0xffff}
	src, dst := cmp.Or(m.SrcPort, anyPort), cmp.Or(m.DstPort, anyPort)
	r := kernel.AgentRule{
		SportLow: src.Low, SportHigh: src.High, DportLow: dst.Low, DportHigh: dst.High,
		NeedsPorts: flag(src != anyPort || dst != anyPort),
		Only6:      flag(m.Src.Addr().Is6() || m.Dst.Addr().Is6()),
	}
	if m.Proto != nil {
		r.Proto, r.NeedsProto = *m.Proto, 1
	}
	r.Src, r.SrcMask = masked(m.Src)
	r.Dst, r.DstMask = masked(m.Dst)
	return r
}

func masked(p netip.Prefix) (address, mask [4]uint32) {
	if !p.IsValid() {
		return address, mask
	}
	key := prefixKey(p)
	return key.Address, wordsOf([16]byte(net.CIDRMask(int(key.Bits), 128)))
}

func prefixKey(p netip.Prefix) kernel.AgentPrefix {
	return kernel.AgentPrefix{Bits: uint32(p.Bits() + 128 - p.Addr().BitLen()), Address: words(p.Masked().Addr())}
}

func flag(set bool) uint8 {
	if set {
		return 1
	}
	return 0
}

// ruleTables writes policies to the programs.
type ruleTables struct {
	programs *programs
	bank     uint32
	written  map[netip.Prefix]kernel.AgentSinkFlag
	// stripUntil holds the prefixes that this node has been sink of. Sources
	// take a while to notice that it no longer is, so it goes on stripping.
	stripUntil map[netip.Prefix]time.Time
	lingers    bool
}

func newRuleTables(p *programs) ruleTables {
	return ruleTables{programs: p, written: map[netip.Prefix]kernel.AgentSinkFlag{}, stripUntil: map[netip.Prefix]time.Time{}}
}

// linger notes that tagged packets for a policy's own prefixes may still come.
func (t *ruleTables) linger(p *policy, now time.Time) {
	for _, prefix := range p.node.Sinks {
		t.stripUntil[prefix] = now.Add(lingering)
	}
}

// write puts a policy in force. Answer is where sinks are to answer this node.
func (t *ruleTables) write(p *policy, netns uint32, answer netip.Addr, now time.Time) error {
	sinks := maps.Clone(p.sinks)
	maps.DeleteFunc(t.stripUntil, func(_ netip.Prefix, until time.Time) bool { return now.After(until) })
	for prefix := range t.stripUntil {
		sinks[prefix] |= kernel.AgentSinkFlagSINK_STRIPS
	}
	t.lingers = len(t.stripUntil) > 0
	if err := t.writeSinks(sinks); err != nil {
		return err
	}

	r, bank := &p.registers, t.bank^1
	s := kernel.AgentSettings{
		AckTimeout: uint64(p.agent.AckTimeout), Address: words(answer), Node: r.Node, Netns: netns, Rules: uint32(len(p.rules)),
		ReportBudget: uint32(max(float64(p.agent.ReportRate)*budgetPeriod.Seconds(), 1)),
		TrialBudget:  uint32(p.trialRate * budgetPeriod.Seconds()),
		Epoch:        r.Epoch, LongQueue: r.LongQueue, Unseen: r.Unseen, Limits: r.Limits, Revision: r.Revision,
		Mode: uint8(modes[p.agent.Mode]), MinTtl: p.agent.MinTTL, MaxHops: p.agent.MaxHops,
		HasSinks: flag(t.lingers || p.tags() && len(p.node.Sinks) > 0),
	}
	if p.tags() || t.lingers {
		s.UdpPort = r.UDPPort
	}
	for i := range p.rules {
		if err := t.programs.Rules.Put(bank*maxRules+uint32(i), &p.rules[i]); err != nil {
			return fmt.Errorf("write the watch list: %w", err)
		}
	}
	if err := t.programs.Settings.Put(bank, &s); err != nil {
		return fmt.Errorf("write the settings: %w", err)
	}
	t.bank = bank
	return t.programs.Bank.Set(bank)
}

// writeSinks adds before it deletes, so a prefix that is split or merged is never missing.
func (t *ruleTables) writeSinks(sinks map[netip.Prefix]kernel.AgentSinkFlag) error {
	for prefix, flags := range sinks {
		if old, ok := t.written[prefix]; ok && old == flags {
			continue
		}
		if err := t.programs.Sinks.Put(prefixKey(prefix), uint32(flags)); err != nil {
			return fmt.Errorf("write the sink prefix %s: %w", prefix, err)
		}
		t.written[prefix] = flags
	}
	for prefix := range t.written {
		if _, ok := sinks[prefix]; ok {
			continue
		}
		if err := t.programs.Sinks.Delete(prefixKey(prefix)); err != nil && !errors.Is(err, ebpf.ErrKeyNotExist) {
			return fmt.Errorf("delete the sink prefix %s: %w", prefix, err)
		}
		delete(t.written, prefix)
	}
	return nil
}
