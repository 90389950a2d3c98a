package agent

import (
	"errors"
	"fmt"
	"net"

	"github.com/safchain/ethtool"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

// host is the network namespace that an agent works in.
type host struct {
	ns *namespace.Namespace // nil for the process's own
	nl *netlink.Handle
	// inode tells this namespace's drops from those of the rest of the machine.
	inode uint32
	lock  net.PacketConn
}

func openHost(ns *namespace.Namespace) (*host, error) {
	h := &host{ns: ns}
	err := ns.Do(func() (err error) {
		var stat unix.Stat_t
		if err := unix.Stat("/proc/thread-self/ns/net", &stat); err != nil {
			return fmt.Errorf("identify the network namespace: %w", err)
		}
		h.inode = uint32(stat.Ino)
		h.nl, err = netlink.NewHandle(unix.NETLINK_ROUTE)
		return err
	})
	return h, err
}

// claim makes this the namespace's only agent. An abstract socket belongs to
// its namespace and goes with its process, so the claim cannot be left stale.
func (h *host) claim() error {
	err := h.ns.Do(func() (err error) {
		h.lock, err = net.ListenPacket("unixgram", "@hopsight-agent")
		return err
	})
	if errors.Is(err, unix.EADDRINUSE) {
		return errors.New("another hopsight agent is running in this network namespace: stop it first")
	}
	return err
}

func (h *host) close() {
	if h.lock != nil {
		_ = h.lock.Close()
	}
	h.nl.Close()
}

// qdisc returns the device's qdisc under a parent. If there is none, it is of type "".
func (h *host) qdisc(device netlink.Link, parent uint32) netlink.Qdisc {
	qdiscs, _ := h.nl.QdiscList(device)
	for _, q := range qdiscs {
		if q.Attrs().Parent == parent {
			return q
		}
	}
	return &netlink.GenericQdisc{}
}

// speed returns the rate in bit/s at which a device's queue drains: that of
// its shaper, or else the configured one, or else the link's. It is 0 if none says.
func (h *host) speed(device netlink.Link, root netlink.Qdisc, configured uint64) uint64 {
	switch q := root.(type) {
	case *netlink.Tbf:
		return q.Rate * 8
	case *netlink.Htb:
		classes, _ := h.nl.ClassList(device, 0)
		var fastest uint64
		for _, c := range classes {
			if c, ok := c.(*netlink.HtbClass); ok {
				fastest = max(fastest, c.Ceil*8)
			}
		}
		if fastest > 0 {
			return fastest
		}
	}
	if configured > 0 {
		return configured
	}
	var megabits uint32
	_ = h.ns.Do(func() error {
		tool, err := ethtool.NewEthtool()
		if err != nil {
			return err
		}
		defer tool.Close()
		megabits, err = tool.CmdGet(&ethtool.EthtoolCmd{}, device.Attrs().Name)
		return err
	})
	if megabits == 0xffff || megabits == 0xffffffff {
		return 0
	}
	return uint64(megabits) * 1e6
}

// listenUDP opens a socket with buffers that can take a burst. Without force,
// the kernel would silently cut them to net.core.rmem_max and wmem_max.
func listenUDP(port uint16) (*net.UDPConn, error) {
	const buffer = 4 << 20
	socket, err := net.ListenUDP("udp", &net.UDPAddr{Port: int(port)})
	if err != nil {
		return nil, err
	}
	if raw, err := socket.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // the usual sizes do at lower rates
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, buffer)
			_ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_SNDBUFFORCE, buffer)
		})
	}
	return socket, nil
}

// hasCapability reports whether the process holds a capability.
func hasCapability(capability int) bool {
	var sets [2]unix.CapUserData
	if unix.Capget(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &sets[0]) != nil {
		return false
	}
	return sets[capability/32].Effective&(1<<(capability%32)) != 0
}

// privileged reports whether the process may load and attach the programs.
func privileged() bool {
	return hasCapability(unix.CAP_NET_ADMIN) &&
		(hasCapability(unix.CAP_SYS_ADMIN) || hasCapability(unix.CAP_BPF) && hasCapability(unix.CAP_PERFMON))
}
