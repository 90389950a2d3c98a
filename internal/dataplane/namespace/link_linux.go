package namespace

import (
	"errors"
	"fmt"
	"net"
	"net/netip"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"
)

// Connect joins two namespaces with a veth pair, and brings both ends up.
func Connect(a *Namespace, aName string, b *Namespace, bName string, mtu int) error {
	attrs := netlink.NewLinkAttrs()
	attrs.Name, attrs.MTU = aName, mtu
	pair := netlink.NewVeth(attrs)
	pair.PeerName, pair.PeerNamespace = bName, netlink.NsFd(b.handle)
	if err := a.Netlink.LinkAdd(pair); err != nil {
		return fmt.Errorf("connect %s of %s to %s of %s: %w", aName, a.Name, bName, b.Name, err)
	}
	return errors.Join(a.Up(aName), b.Up(bName))
}

// withLink calls f on the named device, and names the device in any error.
func (n *Namespace) withLink(device string, f func(netlink.Link) error) error {
	link, err := n.Netlink.LinkByName(device)
	if err == nil {
		err = f(link)
	}
	if err != nil {
		return fmt.Errorf("%s in %s: %w", device, n.Name, err)
	}
	return nil
}

// Up brings a device up.
func (n *Namespace) Up(device string) error { return n.withLink(device, n.Netlink.LinkSetUp) }

// Down takes a device down.
func (n *Namespace) Down(device string) error { return n.withLink(device, n.Netlink.LinkSetDown) }

// SetMTU sets the MTU of one end of a link.
func (n *Namespace) SetMTU(device string, mtu int) error {
	return n.withLink(device, func(l netlink.Link) error { return n.Netlink.LinkSetMTU(l, mtu) })
}

// AddAddress gives a device an address, usable at once.
func (n *Namespace) AddAddress(device string, address netip.Prefix) error {
	return n.withLink(device, func(l netlink.Link) error {
		return n.Netlink.AddrAdd(l, &netlink.Addr{IPNet: IPNet(address), Flags: unix.IFA_F_NODAD})
	})
}

// Route adds or replaces the route to a prefix. Several next hops share it.
func (n *Namespace) Route(to netip.Prefix, via ...netip.Addr) error {
	route := &netlink.Route{Dst: IPNet(to.Masked())}
	if len(via) == 1 {
		route.Gw = via[0].AsSlice()
	} else {
		for _, hop := range via {
			route.MultiPath = append(route.MultiPath, &netlink.NexthopInfo{Gw: hop.AsSlice()})
		}
	}
	if err := n.Netlink.RouteReplace(route); err != nil {
		return fmt.Errorf("route to %s via %v in %s: %w", to, via, n.Name, err)
	}
	return nil
}

// Shape puts a token bucket on a device: rate in bit/s, and a queue of limit bytes.
func (n *Namespace) Shape(device string, rate uint64, limit uint32) error {
	return n.withLink(device, func(l netlink.Link) error {
		return n.Netlink.QdiscReplace(TokenBucket(l.Attrs().Index, rate, limit))
	})
}

// TokenBucket describes a root tbf qdisc. Its burst is a millisecond's worth
// and at least ten full frames, as timers cannot keep the rate with less.
func TokenBucket(ifindex int, rate uint64, limit uint32) *netlink.Tbf {
	burst := uint32(max(rate/8/1000, 16000))
	return &netlink.Tbf{
		QdiscAttrs: netlink.QdiscAttrs{LinkIndex: ifindex, Handle: netlink.MakeHandle(1, 0), Parent: netlink.HANDLE_ROOT},
		Rate:       rate / 8, Limit: limit, Buffer: netlink.Xmittime(rate/8, burst),
	}
}

// IPNet converts a prefix to the form that netlink takes.
func IPNet(p netip.Prefix) *net.IPNet {
	return &net.IPNet{IP: p.Addr().AsSlice(), Mask: net.CIDRMask(p.Bits(), p.Addr().BitLen())}
}
