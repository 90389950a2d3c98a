package psa

import (
	"cmp"
	"fmt"
	"maps"
	"net"
	"net/netip"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// Instructions is what an INT-MD source asks of each hop. PSA gives no queue depth.
	Instructions = inthdr.NodeID | inthdr.Ports | inthdr.Latency | inthdr.IngressTime
	// DefaultMTU and DefaultFrame stand in for the zeros of a [Links].
	DefaultMTU, DefaultFrame = 1500, 1514

	maxWatches   = 1024
	budgetPeriod = time.Duration(1 << 27)
	// exporterQueue is more than the program's outbox holds.
	exporterQueue = 4096
)

// neverMeasured do not leave their link, or go to many hosts.
var neverMeasured = []netip.Prefix{
	netip.MustParsePrefix("224.0.0.0/3"), netip.MustParsePrefix("169.254.0.0/16"),
	netip.MustParsePrefix("ff00::/8"), netip.MustParsePrefix("fe80::/10"),
}

// Links is what a switch's entries need to know, and the config does not say.
type Links struct {
	// MTU is the longest IP packet that every link inside the domain carries.
	MTU uint16
	// Frame is the usual frame's bytes, which turns the config's queues into packets.
	Frame uint16
	// TagOptions tags IPv4 packets with options too. No Linux agent can be their sink.
	TagOptions bool
}

// Setup returns the contents of the telemetry's tables, with its clone session and the queues.
func (n *Node) Setup(l Links) (Setup, error) {
	l.MTU, l.Frame = cmp.Or(l.MTU, DefaultMTU), cmp.Or(l.Frame, DefaultFrame)
	var collectors []string
	if n.agent.Collector != "" {
		var err error
		if collectors, err = config.ParseCollectors(n.agent.Collector); err != nil {
			return Setup{}, fmt.Errorf("the collector: %w", err)
		}
	}
	watch := n.watchTable(collectors)
	if len(watch.Entries) > maxWatches {
		return Setup{}, fmt.Errorf(`"watch" and the objectives make %d rules, and a switch holds %d: leave "watch" out to watch all flows`,
			len(watch.Entries), maxWatches)
	}
	in, out := Table{Name: "hopsight_in_ports"}, Table{Name: "hopsight_out_ports"}
	queues := []Queue{{Port: ExporterPort, Packets: exporterQueue}}
	for _, p := range n.Ports {
		if port := []Key{{Value: u16(uint16(p.ID))}}; p.Core {
			in.Entries = append(in.Entries, Entry{Match: port, Action: call("hopsight_from_core")})
			out.Entries = append(out.Entries, Entry{Match: port, Action: call("hopsight_to_core", u16(l.MTU))})
		}
		if q, bits := p.Queue, 8*uint64(l.Frame); q != nil {
			queues = append(queues, Queue{uint16(p.ID), max((q.Rate+bits/2)/bits, 1), max(q.Limit/uint32(l.Frame), 1)})
		}
	}
	// Nothing is tagged until the last of these.
	tables := []Table{in, out, n.egressTable(), n.sinkTable(), watch, n.ingressTable(l)}
	return Setup{Tables: tables, Clone: Clone{CloneSession, ExporterPort}, Queues: queues}, nil
}

func (n *Node) ingressTable(l Links) Table {
	a := &n.agent
	return Table{Name: "hopsight_ingress", Default: new(call("hopsight_set_ingress",
		Value{modes[a.Mode]}, u16(uint16(n.Settings.Node)), Value{a.MinTTL}, bit(l.TagOptions),
		Value{a.MaxHops}, u16(uint16(Instructions)), Value{byte(inthdr.Layout2.Words(Instructions))}))}
}

func (n *Node) egressTable() Table {
	s := &n.Settings
	var limits Value
	for _, limit := range slices.Backward(s.Limits[:]) {
		limits = be.AppendUint32(limits, limit)
	}
	budget := uint32(max(float64(n.agent.ReportRate)*budgetPeriod.Seconds(), 1))
	return Table{Name: "hopsight_egress", Default: new(call("hopsight_set_egress",
		Value{modes[n.agent.Mode]}, u32(s.Node), u32(budget), u32(s.Epoch), u32(s.LongQueue), Value{pathwise.DelayCode(s.LongQueue)},
		u32(s.Unseen), limits, Value{s.Revision}))}
}

func (n *Node) sinkTable() Table {
	actions := map[netip.Prefix]string{}
	for _, node := range n.agent.Nodes {
		for _, p := range node.Sinks {
			actions[p.Masked()] = "hopsight_sink_elsewhere"
		}
	}
	for _, p := range n.own.Sinks {
		actions[p.Masked()] = "hopsight_sink_here"
	}
	t := Table{Name: "hopsight_sinks"}
	for _, p := range slices.SortedFunc(maps.Keys(actions), netip.Prefix.Compare) {
		t.Entries = append(t.Entries, Entry{Match: destination(p), Action: call(actions[p])})
	}
	return t
}

func (n *Node) watchTable(collectors []string) Table {
	t := Table{Name: "hopsight_watch"}
	add := func(action string, m model.Match) {
		t.Entries = append(t.Entries, Entry{Match: flowKey(m), Action: call(action), Rank: len(t.Entries) + 1})
	}
	// Reports about reports would feed on themselves.
	toUDP := func(dst netip.Prefix, port uint16) model.Match {
		return model.Match{Dst: dst, Proto: new(uint8(packet.ProtoUDP)), DstPort: &model.PortRange{Low: port, High: port}}
	}
	add("hopsight_ignore", toUDP(netip.Prefix{}, n.agent.UDPPort))
	for _, collector := range collectors {
		host, service, _ := net.SplitHostPort(collector)
		if port, err := strconv.ParseUint(service, 10, 16); err == nil {
			// A collector that goes by name may be at any address.
			address, _ := netip.ParseAddr(host)
			add("hopsight_ignore", toUDP(netip.PrefixFrom(address, address.BitLen()), uint16(port)))
		}
	}
	for _, p := range neverMeasured {
		add("hopsight_ignore", model.Match{Dst: p})
	}
	for _, m := range watched(n.config) {
		add("hopsight_measure", m)
	}
	return t
}

func watched(c *config.Config) []model.Match {
	if len(c.Agent.Watch) == 0 {
		return []model.Match{{}}
	}
	list := slices.Clone(c.Agent.Watch)
	for _, o := range c.Objectives {
		list = append(list, o.Match)
	}
	return list
}
