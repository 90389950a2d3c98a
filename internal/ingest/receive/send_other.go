//go:build !linux

package receive

import (
	"net"
	"net/netip"
	"time"
)

// send writes a datagram, waiting only a moment for room.
func (s *socket) send(payload []byte, to netip.AddrPort) error {
	_ = s.conn.SetWriteDeadline(time.Now().Add(10 * time.Millisecond))
	_, err := s.conn.WriteTo(payload, net.UDPAddrFromAddrPort(to))
	return err
}
