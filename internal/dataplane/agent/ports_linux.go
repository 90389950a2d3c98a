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

// port is one of the agent's devices, as it was last found.
type port struct {
	name   string
	device netlink.Link
	qdisc  string // the type of its root qdisc
	queue  *config.AgentQueue
	kernel.AgentPort
}

// findPort looks at a device and changes nothing.
func (h *host) findPort(p *policy, name string) (port, error) {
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
		Filtered: flag(h.othersFilter(device, ingressHook)),
	}}
	source := kernel.AgentBacklogSourceBACKLOG_POLLED
	switch {
	case found.queue != nil:
		found.Speed, source = found.queue.Rate, kernel.AgentBacklogSourceBACKLOG_NONE
	case found.qdisc == "noqueue" || found.qdisc == "":
		source = kernel.AgentBacklogSourceBACKLOG_NONE
	case found.Speed == 0:
		source = kernel.AgentBacklogSourceBACKLOG_UNKNOWN
	case !slices.Contains([]string{"mq", "mqprio", "pfifo_fast", "taprio"}, found.qdisc):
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
func (h *host) findPorts(p *policy) ([]port, error) {
	var ports []port
	var errs []error
	for _, name := range p.node.Ports() {
		found, err := h.findPort(p, name)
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
	if own := p.address(); own.IsValid() {
		return own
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
