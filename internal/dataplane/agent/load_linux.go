package agent

import (
	"errors"
	"fmt"
	"maps"
	"net/netip"
	"sync"
	"unsafe"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
)

const (
	parkingSlots = 1 << 13
	reportRing   = 1 << 22
)

// programs is the eBPF half of one agent.
type programs struct {
	kernel.AgentMaps
	kernel.AgentVariables
	in, out *ebpf.Program
	// These load their programs when first called, as an agent can do without either.
	queue, drop func() (*ebpf.Program, error)
	closers     []interface{ Close() error }
}

var errUnprivileged = errors.New("the agent needs root, or CAP_BPF, CAP_NET_ADMIN and CAP_PERFMON")

var typeCache = btf.NewCache()

// kernelTypes is the running kernel's description of itself.
func kernelTypes() (*btf.Spec, error) { return typeCache.Kernel() }

// loadOptions are for tests, apart from maxFlows.
type loadOptions struct {
	maxFlows  uint32
	stopClock bool
	// noCast reads the kernel as those before 6.2 must.
	noCast bool
}

func loadPrograms(o loadOptions) (*programs, error) {
	if !privileged() {
		return nil, errUnprivileged
	}
	spec, err := kernel.LoadAgent()
	if err != nil {
		return nil, err
	}
	types, err := kernelTypes()
	if err != nil {
		return nil, fmt.Errorf("the agent needs a kernel built with CONFIG_DEBUG_INFO_BTF: %w", err)
	}
	p := &programs{}
	var cast *btf.Func
	spec.Maps[kernel.AgentMapSources].MaxEntries = o.maxFlows
	spec.Maps[kernel.AgentMapDeliveries].MaxEntries = o.maxFlows
	spec.Maps[kernel.AgentMapPacketReports].MaxEntries = reportRing
	err = errors.Join(
		spec.Variables[kernel.AgentVarHasKernelContext].Set(!o.noCast && types.TypeByName("bpf_cast_to_kern_ctx", &cast) == nil),
		spec.Variables[kernel.AgentVarClockIsStopped].Set(o.stopClock),
		spec.Variables[kernel.AgentVarSlotsPerCpu].Set(uint32(max(parkingSlots/ebpf.MustPossibleCPU(), 1))))
	if err != nil {
		return nil, err
	}

	all := spec.Programs
	only := func(shared map[string]*ebpf.Map, names ...string) (*ebpf.Collection, error) {
		spec.Programs = map[string]*ebpf.ProgramSpec{}
		for _, name := range names {
			spec.Programs[name] = all[name]
		}
		loaded, err := ebpf.NewCollectionWithOptions(spec, ebpf.CollectionOptions{MapReplacements: shared, Cache: typeCache})
		if err != nil {
			return nil, explainLoad(err)
		}
		for _, program := range loaded.Programs {
			p.closers = append(p.closers, program)
		}
		for _, m := range loaded.Maps {
			p.closers = append(p.closers, m)
		}
		return loaded, nil
	}
	loaded, err := only(nil, kernel.AgentProgHopsightIn, kernel.AgentProgHopsightOut)
	if err != nil {
		return nil, err
	}
	shared := maps.Clone(loaded.Maps)
	p.in, p.out = loaded.Programs[kernel.AgentProgHopsightIn], loaded.Programs[kernel.AgentProgHopsightOut]
	if err := errors.Join(loaded.Assign(&p.AgentVariables), loaded.Assign(&p.AgentMaps)); err != nil {
		p.close()
		return nil, err
	}
	later := func(name string) func() (*ebpf.Program, error) {
		return sync.OnceValues(func() (*ebpf.Program, error) {
			loaded, err := only(shared, name)
			if err != nil {
				return nil, err
			}
			return loaded.Programs[name], nil
		})
	}
	p.queue, p.drop = later(kernel.AgentProgHopsightQueue), later(kernel.AgentProgHopsightDrop)
	if len(kernelReasons()) == 0 {
		p.drop = func() (*ebpf.Program, error) { return nil, errors.New("kernels before 5.17 give no reasons for drops") }
	}
	return p, nil
}

// explainLoad replaces the library's advice on EPERM, which blames MEMLOCK.
func explainLoad(err error) error {
	if _, refused := errors.AsType[*ebpf.VerifierError](err); !refused && errors.Is(err, unix.EPERM) {
		return errors.New("the kernel does not let this process load eBPF programs, as it does not in a user namespace or under some seccomp and lockdown policies")
	}
	return fmt.Errorf("the kernel refused the agent's programs, which need Linux 5.15 or later: %w", err)
}

// close lets go of the programs. Those that are attached stay, with their maps.
func (p *programs) close() {
	for _, c := range p.closers {
		_ = c.Close()
	}
}

// monotonic reads the clock that the programs read.
func monotonic() int64 {
	var t unix.Timespec
	_ = unix.ClockGettime(unix.CLOCK_MONOTONIC, &t)
	return t.Nano()
}

// words returns an address as the programs hold it.
func words(ip netip.Addr) [4]uint32 { return wordsOf(ip.As16()) }

func wordsOf(b [16]byte) (w [4]uint32) {
	*(*[16]byte)(unsafe.Pointer(&w)) = b
	return w
}

func bytesOf(w *[4]uint32) [16]byte { return *(*[16]byte)(unsafe.Pointer(w)) }

// view reads a ring buffer's record in place, or returns nil if it is too short.
func view[T any](record []byte) *T {
	var t *T
	if uintptr(len(record)) < unsafe.Sizeof(*t) {
		return nil
	}
	return (*T)(unsafe.Pointer(&record[0]))
}
