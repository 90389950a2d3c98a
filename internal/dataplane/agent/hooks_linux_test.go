package agent_test

import (
	"testing"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/asm"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

// acceptAll returns another tool's program, which accepts every packet.
func (n *network) acceptAll() *ebpf.Program {
	p, err := ebpf.NewProgram(&ebpf.ProgramSpec{Type: ebpf.SchedCLS, Instructions: asm.Instructions{asm.Mov.Imm(asm.R0, 0), asm.Return()}})
	n.must(err)
	n.Cleanup(func() { p.Close() })
	return p
}

func (n *network) classify(ns *namespace.Namespace, device string, class uint16) {
	n.run(ns, "tc qdisc add dev "+device+" clsact")
	n.must(ns.Netlink.FilterAdd(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{LinkIndex: n.link(ns, device).Attrs().Index, Parent: netlink.HANDLE_MIN_INGRESS, Priority: 2, Protocol: unix.ETH_P_ALL},
		Fd:          n.acceptAll().FD(), DirectAction: true, ClassId: netlink.MakeHandle(1, class),
	}))
}

// When another program accepts a packet, the kernel overwrites tc_index, where the agent keeps its notes.
func TestOtherProgramsOnTheHooksCauseNoLoss(t *testing.T) {
	for name, c := range map[string]struct {
		attach func(*network)
		path   string
	}{
		"tcx at the sink": {func(n *network) {
			target := link.RawAttachProgramOptions{Target: n.link(n.r3, "west").Attrs().Index, Program: n.acceptAll(), Attach: ebpf.AttachTCXIngress}
			n.must(n.r3.Do(func() error { return link.RawAttachProgram(target) }))
		}, wholePath},
		"a filter at the sink":          {func(n *network) { n.classify(n.r3, "west", 1) }, "1:1/2 2:1/2 3:1/-1"},
		"a class that reads as a trial": {func(n *network) { n.classify(n.r1, "west", 0x8000) }, wholePath},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			c.attach(n)
			agents, s := n.start(domain{}), n.stream(b4)
			s.sendUntilTagged(agents[0], 500)
			s.send(20, 500)
			s.allArrive()
			n.stop(agents)
			if f := n.findings(t, 9000); f.paths[c.path] != agents[0].Stats().Tagged || f.lost > 0 {
				t.Errorf("the source has %v, and the reports %+v", agents[0].Stats(), f)
			}
		})
	}
}
