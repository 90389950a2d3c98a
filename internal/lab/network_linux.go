package lab

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// device is a network interface in a namespace.
type device struct {
	ns    *namespace.Namespace
	name  string
	index int
}

func deviceOf(ns *namespace.Namespace, name string) (device, error) {
	link, err := ns.Netlink.LinkByName(name)
	if err != nil {
		return device{}, fmt.Errorf("%s in %s: %w", name, ns.Name, err)
	}
	return device{ns, name, link.Attrs().Index}, nil
}

func (d device) link() netlink.Link {
	return &netlink.Device{LinkAttrs: netlink.LinkAttrs{Index: d.index, Name: d.name}}
}

// network is a scenario's namespaces and links. Links have no addresses of
// their own: a next hop is the neighbour's one address, on that link.
type network struct {
	scenario *scenario.Scenario
	prefix   string
	// open is every namespace, in the order of places.
	open   []*namespace.Namespace
	places []Place
	// collector is the hub of the management network, which carries reports.
	collector *namespace.Namespace
	// nodes and management go by a node's index; ports and hosts by a port's.
	nodes        []*namespace.Namespace
	management   []device
	ports, hosts []device
	// switches has the nodes that are P4 switches.
	switches map[*scenario.Node]*p4Switch
}

// end is one end of a link that is to be made.
type end struct {
	ns      *namespace.Namespace
	name    string
	mac     packet.MAC
	address netip.Addr
}

func (n *network) build(ctx context.Context) error {
	s := n.scenario
	n.ports, n.hosts = make([]device, len(s.Ports)), make([]device, len(s.Ports))
	var steps []func() error
	for _, node := range s.Nodes {
		steps = append(steps, func() error { return n.addNode(node) })
	}
	for _, p := range s.Ports {
		steps = append(steps, func() error { return n.addLink(p) })
	}
	steps = append(steps, n.addManagement, func() error { return n.route(s.Routes()) })
	for _, step := range steps {
		if err := errors.Join(ctx.Err(), step()); err != nil {
			return err
		}
	}
	return nil
}

func (n *network) close() {
	for _, ns := range n.open {
		_ = ns.Close()
	}
}

func (n *network) addPlace(name string, address netip.Addr) (*namespace.Namespace, error) {
	suffix := name
	if !plainName.MatchString(name) {
		suffix = "_" + strconv.Itoa(len(n.places))
	}
	ns, err := namespace.Create(n.prefix + suffix)
	if err != nil {
		return nil, err
	}
	n.open, n.places = append(n.open, ns), append(n.places, Place{Name: name, Address: address.String(), Namespace: ns.Name})
	return ns, errors.Join(ns.AddAddress("lo", only(address)),
		// Scenarios are IPv4, and IPv6's chatter would be the only other traffic.
		optional(ns.Sysctl("net/ipv6/conf/default/disable_ipv6", "1")),
		ns.Sysctl("net/ipv4/conf/all/rp_filter", "0"), ns.Sysctl("net/ipv4/conf/default/rp_filter", "0"),
		ns.Sysctl("net/ipv4/conf/all/send_redirects", "0"), ns.Sysctl("net/ipv4/conf/default/send_redirects", "0"))
}

// optional forgives a setting that this kernel does not have.
func optional(err error) error {
	if errors.Is(err, os.ErrNotExist) {
		return nil
	}
	return err
}

func (n *network) addNode(node *scenario.Node) error {
	ns, err := n.addPlace(node.Name, node.Address)
	if err != nil {
		return err
	}
	n.nodes = append(n.nodes, ns)
	if n.switches[node] != nil {
		return ns.Sysctl("net/ipv4/ip_forward", "0") // the kernel too sees what the switch does
	}
	// Of the policies that hash ports, only 3 ignores the hash that a packet
	// brings over a veth. A seed makes every run choose the same paths.
	return errors.Join(ns.Sysctl("net/ipv4/ip_forward", "1"),
		ns.Sysctl("net/ipv4/fib_multipath_hash_fields", "0x37"), ns.Sysctl("net/ipv4/fib_multipath_hash_policy", "3"),
		optional(ns.Sysctl("net/ipv4/fib_multipath_hash_seed", strconv.Itoa(int(node.ID)<<8))))
}

func (n *network) endOf(p *scenario.Port) end {
	return end{n.nodes[p.Node.Index], portName(p), portMAC(p), p.Node.Address}
}

// addLink makes a port's link, and its host if it has one.
func (n *network) addLink(p *scenario.Port) (err error) {
	mtu := hostMTU(n.scenario)
	if p.Peer != nil {
		if p.Index < p.Peer.Index {
			n.ports[p.Index], n.ports[p.Peer.Index], err = join(n.endOf(p), n.endOf(p.Peer), mtu+tagRoom)
		}
		return err
	}
	ns, err := n.addPlace(p.Host.Name, p.Host.Address)
	if err != nil {
		return err
	}
	if n.ports[p.Index], n.hosts[p.Index], err = join(n.endOf(p), end{ns, "eth0", farMAC(p), p.Host.Address}, mtu); err != nil {
		return err
	}
	if len(n.switches) > 0 {
		// A software switch sends on the bytes that it read, so they must be what a wire would carry.
		if err := ns.Disable("eth0", slices.Concat(namespace.Segmentation, namespace.SendChecksum)); err != nil {
			return err
		}
	}
	return setRoute(unix.RT_TABLE_MAIN, everywhere, hop{n.hosts[p.Index], p.Node.Address})
}

// join links two ends, which know each other's address from the start.
func join(a, b end, mtu int) (device, device, error) {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU, attrs.HardwareAddr = a.name, mtu, a.mac[:]
	pair := netlink.NewVeth(attrs)
	far, err := os.Open(namespace.Dir + "/" + b.ns.Name)
	if err != nil {
		return device{}, device{}, err
	}
	defer far.Close()
	pair.PeerName, pair.PeerHardwareAddr, pair.PeerNamespace = b.name, b.mac[:], netlink.NsFd(far.Fd())
	if err := a.ns.Netlink.LinkAdd(pair); err != nil {
		return device{}, device{}, fmt.Errorf("link %s to %s: %w", a.ns.Name, b.ns.Name, err)
	}
	near, errNear := a.raise(b)
	other, errOther := b.raise(a)
	return near, other, errors.Join(errNear, errOther)
}

func (e end) raise(peer end) (device, error) {
	d, err := deviceOf(e.ns, e.name)
	if err != nil {
		return d, err
	}
	return d, errors.Join(d.addHooks(), e.ns.Up(e.name), e.ns.Netlink.NeighSet(&netlink.Neigh{
		LinkIndex: d.index, State: netlink.NUD_PERMANENT, IP: peer.address.AsSlice(), HardwareAddr: net.HardwareAddr(peer.mac[:]),
	}))
}

// addManagement links every node to the collector, apart from the links that have faults.
func (n *network) addManagement() (err error) {
	const mtu = 9500
	name := "collector"
	for slices.ContainsFunc(n.places, func(p Place) bool { return p.Name == name }) {
		name += "_"
	}
	if n.collector, err = n.addPlace(name, collectorAddress.Addr()); err != nil {
		return err
	}
	if err := n.collector.Sysctl("net/ipv4/ip_forward", "1"); err != nil {
		return err
	}
	for i, node := range n.scenario.Nodes {
		ns := n.nodes[i]
		near, hub, err := join(end{ns, "mgmt", mac(3, i), node.Address}, end{n.collector, fmt.Sprint("node", node.ID), mac(4, i), collectorAddress.Addr()}, mtu)
		if err != nil {
			return err
		}
		n.management = append(n.management, near)
		// Sinks answer sources this way too, or a fault on the way back would stop the tagging of healthy flows.
		answers := netlink.NewRule()
		answers.Table, answers.Priority, answers.IifName, answers.Dst = managementTable, managementTable, "lo", namespace.IPNet(labNetwork)
		answers.IPProto, answers.Dport = protoUDP, netlink.NewRulePortRange(pathwise.DefaultPort, pathwise.DefaultPort)
		toHub := hop{near, collectorAddress.Addr()}
		err = errors.Join(ns.Disable(near.name, namespace.SendChecksum), // so that the capture has true checksums
			setRoute(unix.RT_TABLE_MAIN, only(toHub.via), toHub), setRoute(managementTable, labNetwork, toHub), ns.Netlink.RuleAdd(answers),
			setRoute(unix.RT_TABLE_MAIN, only(node.Address), hop{hub, node.Address}))
		if err != nil {
			return fmt.Errorf("link %s to the collector: %w", node.Name, err)
		}
	}
	return nil
}
