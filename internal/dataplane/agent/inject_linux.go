package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const injectorName = "hopsprobe"

// injectorAddress lets the device pass a loose reverse-path check, which one with no address fails.
var injectorAddress = netip.MustParsePrefix("169.254.104.115/32")

// injector is a tap device by which probes enter. The kernel so forwards them as
// it does their flow's packets, which it would not if a socket sent them: it
// picks among equal routes differently for those. The device goes with the process.
type injector struct {
	file    *os.File
	ifindex uint32
	mac     packet.MAC
}

func newInjector(h *host) (*injector, error) {
	device := &netlink.Tuntap{LinkAttrs: netlink.NewLinkAttrs(), Mode: netlink.TUNTAP_MODE_TAP, Flags: netlink.TUNTAP_NO_PI, Queues: 1, NonPersist: true}
	device.Name = injectorName
	if err := h.ns.Do(func() error { return h.nl.LinkAdd(device) }); err != nil {
		return nil, fmt.Errorf("add the tap device %s for probes: %w", injectorName, err)
	}
	i := &injector{file: device.Fds[0], ifindex: uint32(device.Index), mac: packet.MAC{2, 'h', 's', 'p', 'r', 1}}
	// The stricter of the host's and the device's checks applies, unless the device's is loose.
	pathCheck := "0"
	_ = h.ns.Do(func() error {
		if all, err := os.ReadFile("/proc/sys/net/ipv4/conf/all/rp_filter"); err == nil && strings.TrimSpace(string(all)) != "0" {
			pathCheck = "2"
		}
		return nil
	})
	const own = "net/ipv4/conf/" + injectorName
	err := errors.Join(h.nl.LinkSetHardwareAddr(device, i.mac[:]),
		h.ns.Sysctl(own+"/rp_filter", pathCheck), h.ns.Sysctl(own+"/accept_local", "1"), h.ns.Sysctl(own+"/forwarding", "1"),
		h.nl.AddrAdd(device, &netlink.Addr{IPNet: namespace.IPNet(injectorAddress), Scope: int(netlink.SCOPE_HOST)}), h.nl.LinkSetUp(device))
	if err != nil {
		i.close()
		return nil, fmt.Errorf("set up %s for probes: %w", injectorName, err)
	}
	return i, nil
}

func (i *injector) inject(ip []byte) error {
	etherType := uint16(packet.EtherIPv4)
	if ip[0]>>4 == 6 {
		etherType = packet.EtherIPv6
	}
	from := i.mac
	from[5]++
	_, err := i.file.Write(append(packet.AppendEthernet(nil, i.mac, from, etherType), ip...))
	return err
}

func (i *injector) close() { _ = i.file.Close() }
