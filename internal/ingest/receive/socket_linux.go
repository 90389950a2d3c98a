package receive

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"syscall"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/model"
)

// The IP protocols that carry telemetry without UDP.
const (
	protoGRE      = 47
	protoIntSight = 224
)

func listenUDP(address string, shards int) ([]*socket, netip.AddrPort, error) {
	// Binding alone first shows that the port is free. With SO_REUSEPORT from
	// the start, a second collector would silently take half of the reports.
	alone, network, err := bindUDP(address)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	bound := boundTo(alone)
	if shards == 1 {
		return []*socket{tune(&socket{conn: alone})}, bound, nil
	}
	if err := alone.Close(); err != nil {
		return nil, bound, err
	}
	shared := net.ListenConfig{Control: func(_, _ string, raw syscall.RawConn) error {
		return control(raw, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_REUSEPORT, 1) })
	}}
	var sockets []*socket
	for range shards {
		c, err := shared.ListenPacket(context.Background(), network, bound.String())
		if err != nil {
			closeAll(sockets)
			return nil, bound, err
		}
		sockets = append(sockets, tune(&socket{conn: c.(*net.UDPConn)}))
	}
	// Without it the kernel's own hash spreads the load, which is only less tidy.
	_ = withFD(sockets[0].conn, func(fd int) error { return steerBySender(fd, shards) })
	return sockets, bound, nil
}

// steerBySender picks a socket by source address alone. Switches vary their
// source port, and one switch's reports must stay in order.
func steerBySender(fd, shards int) error {
	const ipHeader = 0xfff00000 // SKF_NET_OFF
	code := []unix.SockFilter{
		{Code: unix.BPF_LD | unix.BPF_B | unix.BPF_ABS, K: ipHeader},
		{Code: unix.BPF_JMP | unix.BPF_JGE | unix.BPF_K, K: 0x60, Jt: 2},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: ipHeader + 12},
		{Code: unix.BPF_JMP | unix.BPF_JA, K: 1},
		{Code: unix.BPF_LD | unix.BPF_W | unix.BPF_ABS, K: ipHeader + 20},
		{Code: unix.BPF_ALU | unix.BPF_MUL | unix.BPF_K, K: 0x9e3779b1},
		{Code: unix.BPF_ALU | unix.BPF_RSH | unix.BPF_K, K: 24},
		{Code: unix.BPF_ALU | unix.BPF_MOD | unix.BPF_K, K: uint32(shards)},
		{Code: unix.BPF_RET | unix.BPF_A},
	}
	program := unix.SockFprog{Len: uint16(len(code)), Filter: &code[0]}
	return unix.SetsockoptSockFprog(fd, unix.SOL_SOCKET, unix.SO_ATTACH_REUSEPORT_CBPF, &program)
}

func listenRaw(addrs []netip.AddrPort) ([]*socket, error) {
	var sockets []*socket
	for _, host := range rawHosts(addrs) {
		network, protos := "ip6", []uint8{protoGRE}
		if host.Is4() {
			network, protos = "ip4", []uint8{protoGRE, protoIntSight}
		}
		for _, proto := range protos {
			c, err := net.ListenIP(fmt.Sprintf("%s:%d", network, proto), &net.IPAddr{IP: host.AsSlice(), Zone: host.Zone()})
			if err != nil {
				closeAll(sockets)
				if errors.Is(err, os.ErrPermission) {
					return nil, errors.New("raw sockets need root or CAP_NET_RAW")
				}
				return nil, err
			}
			sockets = append(sockets, tune(&socket{conn: c, proto: proto, local: model.AddrOf(host)}))
		}
	}
	return sockets, nil
}

// rawHosts returns the hosts to bind so that no packet reaches two sockets.
func rawHosts(addrs []netip.AddrPort) []netip.Addr {
	any4, any6 := netip.IPv4Unspecified(), netip.IPv6Unspecified()
	var hosts []netip.Addr
	for _, a := range addrs {
		if hosts = append(hosts, a.Addr()); a.Addr() == any6 {
			hosts = append(hosts, any4) // a UDP socket on :: hears IPv4 too
		}
	}
	all4, all6 := slices.Contains(hosts, any4), slices.Contains(hosts, any6)
	hosts = slices.DeleteFunc(hosts, func(h netip.Addr) bool {
		return !h.IsUnspecified() && (h.Is4() && all4 || h.Is6() && all6)
	})
	slices.SortFunc(hosts, netip.Addr.Compare)
	return slices.Compact(hosts)
}

// tune asks for a large buffer, arrival times and coalesced datagrams. The
// reader works without any of them.
func tune(s *socket) *socket {
	_ = withFD(s.conn, func(fd int) error {
		if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, WantedSocketBuffer) != nil {
			_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, WantedSocketBuffer)
		}
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_TIMESTAMPNS, 1)
		if s.proto == 0 {
			_ = unix.SetsockoptInt(fd, unix.SOL_UDP, unix.UDP_GRO, 1)
		}
		doubled, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF)
		s.buffer = doubled / 2 // the kernel adds as much again for its bookkeeping
		return err
	})
	return s
}

// kernelDrops reads the counter behind SO_RXQ_OVFL. That option gives it only
// with the next datagram, so it would hide the drops at the end of a burst.
func kernelDrops(c syscall.Conn) (uint32, bool) {
	var info [unix.SK_MEMINFO_VARS]uint32
	size := uint32(unsafe.Sizeof(info))
	err := withFD(c, func(fd int) error {
		_, _, errno := unix.Syscall6(unix.SYS_GETSOCKOPT, uintptr(fd), unix.SOL_SOCKET, unix.SO_MEMINFO,
			uintptr(unsafe.Pointer(&info)), uintptr(unsafe.Pointer(&size)), 0)
		if errno != 0 {
			return errno
		}
		return nil
	})
	return info[unix.SK_MEMINFO_DROPS], err == nil
}

func withFD(c syscall.Conn, use func(fd int) error) error {
	raw, err := c.SyscallConn()
	if err != nil {
		return err
	}
	return control(raw, use)
}

func control(raw syscall.RawConn, use func(fd int) error) error {
	var inner error
	err := raw.Control(func(fd uintptr) { inner = use(int(fd)) })
	return errors.Join(err, inner)
}

func closeAll(sockets []*socket) {
	for _, s := range sockets {
		s.close()
	}
}
