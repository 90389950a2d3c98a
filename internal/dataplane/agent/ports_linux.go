package agent

import (
	"errors"
	"fmt"
	"math"
	"net/netip"
	"slices"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/model"
)

// bySlot plus a port's slot is a key of the ports map.
const bySlot = 1 << 31

// port is one of the agent's devices, as it was last found.
type port struct {
	name   string
	device netlink.Link
	qdisc  string // the type of its root qdisc
	queue  *config.AgentQueue
	kernel.AgentPort
}

// findPort looks at a device and changes nothing.
func (h *host) findPort(p *policy, name string, readsKernel bool) (port, error) {
	device, err := h.nl.LinkByName(name)
	if _, missing := errors.AsType[netlink.LinkNotFoundError](err); missing {
		return port{}, fmt.Errorf("there is no interface %q", name)
	} else if err != nil {
		return port{}, fmt.Errorf("%s: %w", name, err)
	}
	attrs, root := device.Attrs(), h.qdisc(device, netlink.HANDLE_ROOT)
	if attrs.EncapType != "ether" {
		return port{}, fmt.Errorf("%s is of type %s, and the agent works only on Ethernet", name, attrs.EncapType)
	}
	named := config.Port{ID: uint32(attrs.Index)}
	if node := p.config.Node(model.NodeID(uint64(p.node.ID))); node != nil {
		if i := slices.IndexFunc(node.Ports, func(p config.Port) bool { return p.Name == name }); i >= 0 {
			named = node.Ports[i]
		}
	}
	if named.ID >= 0xffff {
		return port{}, fmt.Errorf(`%s would be port %d, which does not fit 16 bits: give it a smaller id under its node's "ports"`, name, named.ID)
	}
	found := port{name: name, device: device, qdisc: root.Type(), queue: p.node.Queue(name), AgentPort: kernel.AgentPort{
		Ifindex: uint32(attrs.Index), Mtu: uint32(attrs.MTU), Id: uint16(named.ID),
		Core: flag(slices.Contains(p.node.Core, name)), Speed: h.speed(device, root, named.Speed),
	}}
	source := kernel.AgentBacklogSourceBACKLOG_POLLED
	switch {
	case found.queue != nil:
		found.Speed, source = found.queue.Rate, kernel.AgentBacklogSourceBACKLOG_NONE
	case found.qdisc == "noqueue" || found.qdisc == "":
		source = kernel.AgentBacklogSourceBACKLOG_NONE
	case found.Speed == 0:
		source = kernel.AgentBacklogSourceBACKLOG_UNKNOWN
	case readsKernel && !slices.Contains([]string{"mq", "mqprio", "pfifo_fast", "taprio"}, found.qdisc):
		source = kernel.AgentBacklogSourceBACKLOG_QDISC
	}
	found.BacklogSource, found.NearlyFull = uint8(source), math.MaxUint32
	if bucket, ok := root.(*netlink.Tbf); ok && found.polled() {
		found.NearlyFull = bucket.Limit / 2
	} else if ok {
		found.NearlyFull = bucket.Limit - min(bucket.Limit, 4*found.Mtu)
	}
	return found, nil
}

// findPorts returns the ports that it can find, and an error for the rest.
func (h *host) findPorts(p *policy, readsKernel bool) ([]port, error) {
	var ports []port
	var errs []error
	for _, name := range p.node.Ports() {
		found, err := h.findPort(p, name, readsKernel)
		if i := slices.IndexFunc(ports, func(o port) bool { return o.Id == found.Id || o.Ifindex == found.Ifindex }); err == nil && i >= 0 {
			err = fmt.Errorf(`%s and %s would both be port %d: give each an id under its node's "ports"`, ports[i].name, name, found.Id)
		}
		if err != nil {
			errs = append(errs, err)
			continue
		}
		ports = append(ports, found)
	}
	return ports, errors.Join(errs...)
}

// answerAddress is where sinks are to answer: the node's address in the
// config, or else one of a core port's.
func (h *host) answerAddress(p *policy, ports []port) netip.Addr {
	if node := p.config.Node(model.NodeID(uint64(p.node.ID))); node != nil && node.Address.IsValid() {
		return node.Address
	}
	for _, family := range []int{netlink.FAMILY_V4, netlink.FAMILY_V6} {
		for _, port := range ports {
			addresses, _ := h.nl.AddrList(port.device, family)
			for _, a := range addresses {
				if ip, ok := netip.AddrFromSlice(a.IP); ok && port.Core != 0 && a.Scope == unix.RT_SCOPE_UNIVERSE {
					return ip.Unmap()
				}
			}
		}
	}
	return netip.Addr{}
}

// portTable keeps the programs attached to the ports, and told about them.
type portTable struct {
	host     *host
	programs *programs
	clsact   bool
	// slots gives each name its counters for as long as the agent runs.
	slots []string
	// installed holds the ports that have the programs, by ifindex.
	installed map[uint32]installed
	keys      map[uint32]kernel.AgentPort
	swept     bool
}

type installed struct {
	queue       config.AgentQueue
	entry, exit uint32
}

// install brings the devices in line with ports, and fills in their slots.
func (t *portTable) install(ports []port) error {
	keys, now := map[uint32]kernel.AgentPort{}, map[uint32]installed{}
	for i := range ports {
		p := &ports[i]
		state, err := t.prepare(p, ports)
		if err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		p.Queue, now[p.Ifindex] = state.entry, state
		for _, key := range []uint32{p.Ifindex, bySlot + uint32(p.Slot), state.entry, state.exit} {
			keys[key] = p.AgentPort
		}
	}
	delete(keys, 0)
	// A program must find its port before it sees a packet.
	for key, value := range keys {
		if t.keys[key] != value {
			if err := t.programs.Ports.Put(key, &value); err != nil {
				return fmt.Errorf("write the ports: %w", err)
			}
			t.keys[key] = value
		}
	}
	if err := t.attach(ports, now); err != nil {
		return err
	}
	for key := range t.keys {
		if _, ok := keys[key]; !ok {
			_ = t.programs.Ports.Delete(key)
			delete(t.keys, key)
			t.swept = false
		}
	}
	t.installed = now
	if t.swept {
		return nil
	}
	// What an earlier agent, or an earlier config, put on other devices.
	_, err := t.host.removeAll(func(index int) bool { _, ours := keys[uint32(index)]; return ours })
	t.swept = err == nil
	return err
}

// prepare gives a port its slot and its managed queue.
func (t *portTable) prepare(p *port, all []port) (installed, error) {
	slot := slices.Index(t.slots, p.name)
	if slot < 0 && len(t.slots) < config.MaxAgentPorts {
		slot, t.slots = len(t.slots), append(t.slots, p.name)
	} else if slot < 0 {
		slot = slices.IndexFunc(t.slots, func(name string) bool {
			return !slices.ContainsFunc(all, func(p port) bool { return p.name == name })
		})
		t.slots[slot] = p.name
	}
	p.Slot = uint8(slot)
	if p.queue == nil {
		return installed{}, nil
	}
	if old := t.installed[p.Ifindex]; old.queue == *p.queue && t.isUp(old.entry) && t.isUp(old.exit) {
		return old, nil
	}
	q, err := t.host.makeQueue(p.device, p.queue)
	if err != nil {
		return installed{}, err
	}
	return installed{*p.queue, uint32(q.entry.Attrs().Index), uint32(q.exit.Attrs().Index)}, nil
}

func (t *portTable) isUp(index uint32) bool {
	device, err := t.host.nl.LinkByIndex(int(index))
	return err == nil && device.Attrs().RawFlags&unix.IFF_UP != 0
}

// attach goes against the flow of packets, so that none is handed on to a
// program that is not there yet.
func (t *portTable) attach(ports []port, now map[uint32]installed) error {
	for _, p := range ports {
		if exit := now[p.Ifindex].exit; exit != 0 && exit != t.installed[p.Ifindex].exit {
			device, err := t.host.nl.LinkByIndex(int(exit))
			if err == nil {
				err = t.host.attach(device, ingressHook, t.programs.queue, t.clsact)
			}
			if err != nil {
				return fmt.Errorf("attach to the queue of %s: %w", p.name, err)
			}
		}
	}
	for _, at := range []hook{egressHook, ingressHook} {
		program := t.programs.out
		if at.parent == ingressHook.parent {
			program = t.programs.in
		}
		for _, p := range ports {
			if _, done := t.installed[p.Ifindex]; !done {
				if err := t.host.attach(p.device, at, program, t.clsact); err != nil {
					return fmt.Errorf("attach to %s: %w", p.name, err)
				}
			}
		}
	}
	return nil
}
