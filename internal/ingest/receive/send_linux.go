package receive

import (
	"net/netip"

	"golang.org/x/sys/unix"
)

// send writes a datagram without waiting. It goes by the descriptor, since the
// socket may have left Go's poller.
func (s *socket) send(payload []byte, to netip.AddrPort) error {
	return withFD(s.handle(), func(fd int) error {
		family, err := unix.GetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_DOMAIN)
		if err != nil {
			return err
		}
		var addr unix.Sockaddr = &unix.SockaddrInet6{Port: int(to.Port()), Addr: to.Addr().As16()}
		if ip := to.Addr().Unmap(); family == unix.AF_INET && ip.Is4() {
			addr = &unix.SockaddrInet4{Port: int(to.Port()), Addr: ip.As4()}
		}
		return unix.Sendto(fd, payload, unix.MSG_DONTWAIT, addr)
	})
}
