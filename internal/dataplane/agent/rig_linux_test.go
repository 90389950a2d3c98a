package agent

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"runtime"
	"testing"
	"time"
	"unsafe"

	"github.com/cilium/ebpf"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/testenv"
)

// The ports of a rig. Each has the same number as id.
const (
	edgePort = 1 + iota
	corePort
	otherCorePort
	// rigSpeed makes a byte of backlog a nanosecond of delay.
	rigSpeed = 8e9
	pass     = math.MaxUint32
	swallow  = 2
)

// rig is one node's programs, attached to nothing, which a test hands packets.
type rig struct {
	testing.TB
	*programs
	ns      *namespace.Namespace
	policy  *policy
	devices [4]uint32
	ports   []port
	ring    *ring
	regs    registers
	timed   bool
}

// newRig loads the programs for a node of a domain in which node 3 is the sink
// of 10.3.0.0/16 and fd03::/16. Extra is more keys of the "agent" section.
func newRig(t testing.TB, node, extra string, o loadOptions) *rig {
	testenv.Root(t)
	r := &rig{TB: t}
	cfg, err := config.Parse("rig", []byte(`
slos:
  - {name: tight, match: {proto: udp}, latency: {p50: 200us, p99: 5ms, max: 20ms}}
agent: {`+extra+` nodes: [{node: 1, core: [x]}, {node: 2, core: [x]}, {node: 3, core: [x], sinks: [10.3.0.0/16, "fd03::/16"]}]}`))
	r.must(err)
	r.policy, err = (&Options{Node: node, Send: func([]byte) {}}).policy(cfg)
	r.must(err)
	r.policy.trialRate = 0 // trials would really be sent
	o.maxFlows = cmp.Or(o.maxFlows, 1024)
	r.programs, err = loadPrograms(o)
	r.must(err)
	t.Cleanup(r.close)
	r.ring, err = openRing(r.Messages)
	r.must(err)
	t.Cleanup(func() { r.must(r.ring.Close()) })
	r.ns, err = namespace.Create(namespace.UniqueName("hopsight-test"))
	r.must(err)
	t.Cleanup(func() { r.must(r.ns.Delete()) })

	for id := edgePort; id <= otherCorePort; id++ {
		name := fmt.Sprint("port", id)
		r.must(namespace.Connect(r.ns, name, r.ns, name+"peer", 1600))
		device, err := r.ns.Netlink.LinkByName(name)
		r.must(err)
		r.devices[id] = uint32(device.Attrs().Index)
		r.ports = append(r.ports, port{name: name, AgentPort: kernel.AgentPort{
			Speed: rigSpeed, Ifindex: r.devices[id], Mtu: 1600, Id: uint16(id), Slot: uint8(id), Core: flag(id != edgePort),
			NearlyFull: math.MaxUint32, BacklogSource: uint8(kernel.AgentBacklogSourceBACKLOG_POLLED),
		}})
	}
	r.regs = registers{programs: r.programs, ports: r.ports}
	r.must(r.AliveUntil.Set(uint64(math.MaxUint64)))
	r.write()
	return r
}

func (r *rig) must(errs ...error) {
	r.Helper()
	if err := errors.Join(errs...); err != nil {
		r.Fatal(err)
	}
}

// write tells the programs of changes to the policy and the ports.
func (r *rig) write() {
	rules := newRuleTables(r.programs)
	r.must(rules.write(r.policy, 0, netip.MustParseAddr("192.0.2.1"), time.Now()))
	// Another ifindex crowds the core port out of its bucket, so both ways of finding a port are tried.
	slotOf := map[uint32]uint8{}
	if !r.timed {
		slotOf[r.devices[corePort]+256] = edgePort
	}
	for _, p := range r.ports {
		r.must(r.Ports.Put(uint32(p.Slot), &p.AgentPort))
		slotOf[p.Ifindex] = p.Slot
	}
	r.must(r.writeSlots(slotOf))
}

// lease lets the node tag all packets to an address for good.
func (r *rig) lease(to netip.Addr) {
	r.must(r.OpenLeases.Put(words(to), &kernel.AgentOpenLease{Until: math.MaxInt64, Length: math.MaxUint16}))
}

// at stops the clock at now, with a queue of some nanoseconds at every port.
func (r *rig) at(now int64, delay time.Duration) {
	var backlogs [config.MaxAgentPorts]kernel.AgentBacklog
	for id := range r.devices {
		backlogs[id] = kernel.AgentBacklog{Bytes: uint32(delay), Packets: uint32(delay / 1000)}
	}
	r.must(r.StoppedClock.Set(now), r.PolledBacklog.Set(&backlogs))
}

// trip is one packet's way through a hook.
type trip struct {
	in, out int // ports, with no out at ingress
	gsoSize uint32
	repeat  uint32
}

// testRun is the kernel's BPF_PROG_TEST_RUN, as only that gives both a context
// and the program's time. The thread must be in the rig's namespace.
func (r *rig) testRun(program *ebpf.Program, frame, out []byte, t trip) (result []byte, verdict uint32, each time.Duration, err error) {
	const ingressIfindexAt, ifindexAt, gsoSizeAt = 9, 10, 44
	var context [48]uint32
	context[ingressIfindexAt], context[ifindexAt], context[gsoSizeAt] = r.devices[t.in], r.devices[cmp.Or(t.out, t.in)], t.gsoSize
	attr := struct {
		fd, verdict, inSize, outSize       uint32
		in, out                            unsafe.Pointer
		repeat, duration, contextSize, pad uint32
		context                            unsafe.Pointer
	}{
		fd: uint32(program.FD()), inSize: uint32(len(frame)), outSize: uint32(len(out)), in: unsafe.Pointer(&frame[0]), out: unsafe.Pointer(&out[0]),
		repeat: t.repeat, contextSize: uint32(unsafe.Sizeof(context)), context: unsafe.Pointer(&context),
	}
	_, _, errno := unix.Syscall(unix.SYS_BPF, unix.BPF_PROG_TEST_RUN, uintptr(unsafe.Pointer(&attr)), unsafe.Sizeof(attr))
	runtime.KeepAlive(program)
	if errno == unix.EINTR {
		return r.testRun(program, frame, out, t)
	}
	if errno != 0 {
		return nil, 0, 0, errno
	}
	return out[:attr.outSize], attr.verdict, time.Duration(attr.duration), nil
}

// run gives a frame to the egress program, or with no out port to the ingress one.
func (r *rig) run(frame []byte, t trip) (result []byte, verdict uint32) {
	r.Helper()
	program := r.out
	if t.out == 0 {
		program = r.in
	}
	r.must(r.ns.Do(func() (err error) {
		result, verdict, _, err = r.testRun(program, frame, make([]byte, len(frame)+512), t)
		return err
	}))
	return result, verdict
}

// pass runs a frame that must not be swallowed.
func (r *rig) pass(frame []byte, t trip) []byte {
	r.Helper()
	result, verdict := r.run(frame, t)
	if verdict != pass {
		r.Fatalf("verdict %d on %x", verdict, frame)
	}
	return result
}
