package agent

import (
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/cilium/ebpf"
	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Programs are attached to the device itself and not through a BPF link, so
// they stay when the process dies, with no need of a BPF filesystem. A later
// agent finds them by these names.
const (
	programPrefix = "hopsight_"
	filterName    = "hopsight"
	// ownerName marks the filters on a clsact qdisc that the agent added.
	ownerName = "hopsight+qdisc"
	// filterHandle spells "hs", to keep clear of other filters' handles.
	filterHandle = 0x6873
)

// hook is one of a device's two tc hooks. The agent goes first on the way in
// and last on the way out, so that other programs see packets untagged.
type hook struct {
	attach   ebpf.AttachType
	anchor   link.Anchor
	parent   uint32
	priority uint16
}

var (
	ingressHook = hook{ebpf.AttachTCXIngress, link.Head(), netlink.HANDLE_MIN_INGRESS, 1}
	egressHook  = hook{ebpf.AttachTCXEgress, link.Tail(), netlink.HANDLE_MIN_EGRESS, 0xfff0}
	bothHooks   = []hook{ingressHook, egressHook}
)

// attach puts a program on a hook, in place of an earlier agent's if there is
// one, so that no packet passes between the two.
func (h *host) attach(device netlink.Link, at hook, program *ebpf.Program, clsact bool) error {
	old, err := h.tcxProgram(device, at)
	if old != nil {
		defer old.Close()
		return h.attachTCX(device, at, program, link.ReplaceProgram(old))
	}
	if err != nil || clsact || h.filter(device, at) != nil || !hasCapability(unix.CAP_SYS_ADMIN) {
		return h.attachFilter(device, at, program)
	}
	return h.attachTCX(device, at, program, at.anchor)
}

func (h *host) attachTCX(device netlink.Link, at hook, program *ebpf.Program, anchor link.Anchor) error {
	return h.ns.Do(func() error {
		return link.RawAttachProgram(link.RawAttachProgramOptions{
			Target: device.Attrs().Index, Program: program, Attach: at.attach, Anchor: anchor,
		})
	})
}

// errNoTCX is a kernel before 6.6.
var errNoTCX = errors.New("no tcx")

// tcxProgram returns the agent's program on a tcx hook, or nil. Opening a
// program by its id takes CAP_SYS_ADMIN, so without that the agent uses clsact.
func (h *host) tcxProgram(device netlink.Link, at hook) (*ebpf.Program, error) {
	var attached *link.QueryResult
	err := h.ns.Do(func() (err error) {
		attached, err = link.QueryPrograms(link.QueryOptions{Target: device.Attrs().Index, Attach: at.attach})
		return err
	})
	if err != nil {
		return nil, errNoTCX
	}
	for _, entry := range attached.Programs {
		program, err := ebpf.NewProgramFromID(entry.ID)
		if errors.Is(err, os.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, fmt.Errorf("%s has tcx programs, and telling whose they are takes CAP_SYS_ADMIN: %w", device.Attrs().Name, err)
		}
		if info, err := program.Info(); err == nil && strings.HasPrefix(info.Name, programPrefix) {
			return program, nil
		}
		_ = program.Close()
	}
	return nil, nil
}

// hiddenPrograms says if a device has tcx programs that this process cannot identify, and so cannot replace.
func (h *host) hiddenPrograms(device netlink.Link) error {
	program, err := h.tcxProgram(device, ingressHook)
	if program != nil {
		_ = program.Close()
	}
	if err == nil || errors.Is(err, errNoTCX) {
		return nil
	}
	return fmt.Errorf("%w; if an earlier agent left them, nothing is measured until you run: sudo hopsight agent --remove", err)
}

func clsactOf(device netlink.Link) netlink.Qdisc {
	return &netlink.Clsact{QdiscAttrs: netlink.QdiscAttrs{
		LinkIndex: device.Attrs().Index, Handle: netlink.MakeHandle(0xffff, 0), Parent: netlink.HANDLE_CLSACT,
	}}
}

func (h *host) attachFilter(device netlink.Link, at hook, program *ebpf.Program) error {
	name := filterName
	switch err := h.nl.QdiscAdd(clsactOf(device)); {
	case err == nil, h.ownsClsact(device):
		name = ownerName
	case !errors.Is(err, unix.EEXIST):
		return fmt.Errorf("add a clsact qdisc: %w", err)
	case h.qdisc(device, netlink.HANDLE_CLSACT).Type() != "clsact":
		return errors.New("it has an ingress qdisc, which has no egress hook: move its filters to a clsact qdisc")
	}
	return h.nl.FilterReplace(&netlink.BpfFilter{
		FilterAttrs: netlink.FilterAttrs{
			LinkIndex: device.Attrs().Index, Parent: at.parent, Handle: filterHandle, Priority: at.priority, Protocol: unix.ETH_P_ALL,
		},
		Fd: program.FD(), Name: name, DirectAction: true,
	})
}

// filter returns the agent's clsact filter on a hook, or nil.
func (h *host) filter(device netlink.Link, at hook) *netlink.BpfFilter {
	filters, _ := h.nl.FilterList(device, at.parent) // an error is a device with no clsact
	if i := slices.IndexFunc(filters, isOwn); i >= 0 {
		return filters[i].(*netlink.BpfFilter)
	}
	return nil
}

// othersFilter reports whether a hook has tc filters that are not the agent's.
func (h *host) othersFilter(device netlink.Link, at hook) bool {
	filters, _ := h.nl.FilterList(device, at.parent)
	return slices.ContainsFunc(filters, func(f netlink.Filter) bool { return !isOwn(f) })
}

func isOwn(f netlink.Filter) bool {
	program, ok := f.(*netlink.BpfFilter)
	return ok && (program.Name == filterName || program.Name == ownerName)
}

func (h *host) ownsClsact(device netlink.Link) bool {
	return slices.ContainsFunc(bothHooks, func(at hook) bool {
		f := h.filter(device, at)
		return f != nil && f.Name == ownerName
	})
}

// attached reports whether the device has any of the agent's programs.
func (h *host) attached(device netlink.Link) (bool, error) {
	for _, at := range bothHooks {
		program, err := h.tcxProgram(device, at)
		if program != nil {
			return true, program.Close()
		}
		if h.filter(device, at) != nil {
			return true, nil
		}
		if err != nil && !errors.Is(err, errNoTCX) {
			return false, err
		}
	}
	return false, nil
}

// detach takes the agent's programs off a device, and the clsact qdisc too if
// the agent added it and nothing else uses it.
func (h *host) detach(device netlink.Link) error {
	owned, others := h.ownsClsact(device), 0
	var errs []error
	for _, at := range bothHooks {
		if program, _ := h.tcxProgram(device, at); program != nil {
			errs = append(errs, h.ns.Do(func() error {
				return link.RawDetachProgram(link.RawDetachProgramOptions{Target: device.Attrs().Index, Program: program, Attach: at.attach})
			}), program.Close())
		}
		if f := h.filter(device, at); f != nil {
			errs = append(errs, h.nl.FilterDel(f))
		}
		left, _ := h.nl.FilterList(device, at.parent)
		others += len(left)
	}
	if owned && others == 0 {
		errs = append(errs, h.nl.QdiscDel(clsactOf(device)))
	}
	if err := errors.Join(errs...); err != nil {
		return fmt.Errorf("detach from %s: %w", device.Attrs().Name, err)
	}
	return nil
}
