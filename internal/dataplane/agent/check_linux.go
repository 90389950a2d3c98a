package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"strings"

	"github.com/cilium/ebpf/link"
	"github.com/safchain/ethtool"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// mdHopBytes is what each hop adds to an INT-MD stack.
const mdHopBytes = 16

type checker struct {
	*host
	findings []Finding
}

func (c *checker) add(level Level, subject, remedy, format string, args ...any) {
	c.findings = append(c.findings, Finding{level, subject, fmt.Sprintf(format, args...), remedy})
}

// Check says what this kernel, these capabilities and these devices allow. It
// changes nothing. With no agents in the config, it looks only at the first two.
func Check(o Options) []Finding {
	c := &checker{}
	var err error
	if c.host, err = openHost(o.Namespace); err != nil {
		return []Finding{{Level: Failed, Subject: "network", Text: err.Error()}}
	}
	defer c.close()
	c.checkKernel()
	if len(o.Config.Agent.Nodes) == 0 && o.Node == "" {
		c.add(Limited, "config", `give --config a file with an "agent" section`, "no agent is configured, so no interface was checked")
		return c.findings
	}
	p, err := o.policy(o.Config)
	if err != nil {
		c.add(Failed, "config", "", "%v", err)
		return c.findings
	}
	ports, err := c.findPorts(p)
	if err != nil {
		for line := range strings.Lines(err.Error()) {
			c.add(Failed, "interfaces", `correct "edge" and "core" in the config; "ip link" lists the interfaces`, "%s", strings.TrimSpace(line))
		}
	}
	if p.mirrors() {
		c.checkMirrors(p, ports)
	} else {
		for i := range ports {
			c.checkDelay(&ports[i])
		}
	}
	for _, collector := range p.collectors {
		c.checkRoute("collector", collector.Addr())
	}
	if p.tags() {
		c.checkTagging(p, ports)
	}
	return c.findings
}

func (c *checker) checkKernel() {
	var system unix.Utsname
	_ = unix.Uname(&system)
	release := unix.ByteSliceToString(system.Release[:])
	if !privileged() {
		c.add(Failed, "capabilities", "run as root, or with CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON", "this process may not load and attach eBPF programs")
		return
	}
	programs, err := loadPrograms(loadOptions{maxFlows: 1})
	if err != nil {
		c.add(Failed, "kernel", "", "Linux %s: %v", release, err)
		return
	}
	defer programs.close()
	if _, err := programs.queue(); err != nil {
		c.add(Failed, "kernel", "", "Linux %s: %v", release, err)
		return
	}
	hook := "tcx"
	err = c.ns.Do(func() error {
		_, err := link.QueryPrograms(link.QueryOptions{Target: 1, Attach: ingressHook.attach})
		return err
	})
	if err != nil || !hasCapability(unix.CAP_SYS_ADMIN) {
		hook = "clsact"
	}
	c.add(OK, "kernel", "", "Linux %s accepts the programs, which attach by %s", release, hook)
	if _, err := programs.drop(); err != nil {
		c.add(Limited, "drops", "use Linux 5.17 or later", "loss is counted but not explained: %v", err)
	} else {
		c.add(OK, "drops", "", "traced, with the kernel's reasons")
	}
}

func (c *checker) checkDelay(p *port) {
	subject, rate := p.name+" delay", model.FormatRate(float64(p.Speed))
	const manage = `for an exact figure, add the port to "queues"`
	switch source := kernel.AgentBacklogSource(p.BacklogSource); {
	case p.queue != nil && p.qdisc == "tbf":
		c.add(Limited, subject, "tc qdisc del dev "+p.name+" root", "the port's own shaper comes after the managed queue, and its wait is not measured")
	case p.queue != nil:
		c.add(OK, subject, "", "exact, in a managed queue of %s at %s", model.FormatBytes(float64(p.queue.Limit)), rate)
	case source == kernel.AgentBacklogSourceBACKLOG_NONE:
		c.add(OK, subject, "", "none: the port has no queue")
	case source == kernel.AgentBacklogSourceBACKLOG_UNKNOWN:
		c.add(Limited, subject, `give the port a "speed" under its node's "ports"`, "not measured, as the port's speed is not known")
	case p.polled():
		c.add(Limited, subject, manage, "estimated at %s from the backlog of %s, which is read only every %s", rate, p.qdisc, backlogPeriod)
	case slices.Contains([]string{"tbf", "pfifo", "bfifo"}, p.qdisc):
		c.add(OK, subject, "", "estimated at %s from the backlog of %s", rate, p.qdisc)
	default:
		c.add(Limited, subject, manage, "estimated at %s as if %s were first in, first out", rate, p.qdisc)
	}
}

func (c *checker) checkMirrors(p *policy, ports []port) {
	program, err := loadTap()
	switch {
	case err != nil:
		c.add(Failed, "mirrors", "", "%v", err)
		return
	case !hasCapability(unix.CAP_NET_RAW):
		c.add(Failed, "mirrors", "run as root, or add CAP_NET_RAW", "this process may not open raw sockets")
	default:
		c.add(OK, "mirrors", "", "the kernel accepts the filter, which samples 1 in %d", p.config.Mirrors.WithDefaults().Sample)
		for _, what := range p.probes.Accept {
			c.add(OK, string(what), "", "accepted at UDP %s, if signed", netip.AddrPortFrom(p.address(), p.probes.Port))
		}
	}
	_ = program.Close()
	if merging := c.merging(ports, func(*port) bool { return false }); len(merging) > 0 {
		c.add(Limited, "GRO", "ethtool -K PORT gro off lro off", "TCP that %s merges is not copied, and can read as loss", strings.Join(merging, ", "))
	}
}

func (c *checker) checkRoute(subject string, to netip.Addr) {
	if _, err := c.nl.RouteGet(to.AsSlice()); err != nil {
		c.add(Limited, subject, "add a route, or correct the address", "there is no route to %s", to)
	} else {
		c.add(OK, subject, "", "there is a route to %s", to)
	}
}

func (c *checker) checkTagging(p *policy, ports []port) {
	if !slices.ContainsFunc(p.agent.Nodes, func(n config.AgentNode) bool { return len(n.Sinks) > 0 }) {
		c.add(Limited, "sinks", `list each node's own prefixes under "sinks"`, "no node has any, so nothing is tagged")
	}
	if p.hasRemoteSinks() {
		c.checkAnswers(p, ports)
	}
	overhead, edgeMTU := uint32(pathwise.Overhead), uint32(0)
	if p.agent.Mode == config.INTMDMode {
		overhead += mdHopBytes * (uint32(p.agent.MaxHops) - 1)
	}
	for _, port := range ports {
		if port.Core == 0 {
			edgeMTU = max(edgeMTU, port.Mtu)
		}
	}
	want := cmp.Or(edgeMTU, 1500) + overhead
	for _, port := range ports {
		if port.Core == 0 {
			continue
		}
		remedy := fmt.Sprintf("ip link set dev %s mtu %d, and the same on every link inside the domain", port.name, want)
		switch subject := port.name + " MTU"; {
		case port.Mtu >= want:
			c.add(OK, subject, "", "%d has room for %d bytes of telemetry", port.Mtu, overhead)
		case port.Mtu >= want-overhead+pathwise.Overhead:
			c.add(Limited, subject, remedy, "%d leaves full-size packets room for only %s", port.Mtu,
				model.Plural(1+(port.Mtu+overhead-want-pathwise.Overhead)/mdHopBytes, "hop"))
		default:
			c.add(Limited, subject, remedy, "%d leaves packets over %d bytes unmeasured", port.Mtu, port.Mtu-pathwise.Overhead)
		}
		if port.Filtered != 0 && len(p.node.Sinks) > 0 {
			c.add(Limited, port.name+" filters", "attach them by tcx, or take them off",
				"tc filters at its ingress make the sink count packets as they arrive, so its own queues and drops do not count against flows")
		}
		if port.queue == nil && p.hasRemoteSinks() {
			c.checkGSO(&port, ports)
		}
	}
}

func (c *checker) checkAnswers(p *policy, ports []port) {
	answer := c.answerAddress(p, ports)
	if !answer.IsValid() {
		c.add(Failed, "answers", "", "%v", errNoAnswerAddress)
		return
	}
	at := netip.AddrPortFrom(answer, p.agent.UDPPort)
	err := c.ns.Do(func() error {
		socket, err := net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
		if err != nil {
			return err
		}
		return socket.Close()
	})
	switch {
	case errors.Is(err, unix.EADDRINUSE) && c.claim() == nil:
		c.add(Failed, "answers", `choose another "udp_port" for the whole domain`, "another program has UDP port %d", at.Port())
	case errors.Is(err, unix.EADDRNOTAVAIL):
		c.add(Limited, "answers", `correct the node's "address"`, "%s is not an address of this host, so no answer will come and nothing will be tagged", answer)
	default:
		c.add(OK, "answers", "", "sinks answer to UDP %s, which must be open to them", at)
	}
}

// merging lists the ports that merge what they receive, and those that also picks.
func (h *host) merging(ports []port, also func(*port) bool) (names []string) {
	_ = h.ns.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		for _, p := range ports {
			if features, _ := tool.Features(p.name); features["rx-gro"] || features["rx-lro"] || also(&p) {
				names = append(names, p.name)
			}
		}
		return nil
	})
	return names
}

// checkGSO warns of what merges packets before they reach a core port.
func (c *checker) checkGSO(core *port, ports []port) {
	edge := slices.DeleteFunc(slices.Clone(ports), func(p port) bool { return p.Core != 0 })
	// A virtual device hands over whatever its host's stack made.
	merging := c.merging(edge, func(p *port) bool { return p.device.Type() != "device" })
	if len(merging) > 0 {
		c.add(Limited, core.name+" GSO", fmt.Sprintf(`add %s to "queues", which cuts them up; or turn GRO off on the edge ports and TSO off on the hosts`, core.name),
			"bulk TCP from %s comes in GSO packets, which are counted but not measured", strings.Join(merging, ", "))
	}
}
