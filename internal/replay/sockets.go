package replay

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// The bounds on senders: those that get a socket, and those that are counted.
const (
	maxSockets = 4096
	maxSenders = 1 << 16
)

// sockets gives each sender of the capture a source address of its own where
// it can, since a collector tracks dialects and sequence numbers by address.
type sockets struct {
	to       netip.AddrPort
	warn     func(string)
	bySender map[model.Addr]*net.UDPConn
	bySource map[netip.Addr]*net.UDPConn
	shared   *net.UDPConn
	last     *net.UDPConn
	warned   bool
}

func newSockets(to netip.AddrPort, warn func(string)) *sockets {
	return &sockets{to: to, warn: warn, bySender: map[model.Addr]*net.UDPConn{}, bySource: map[netip.Addr]*net.UDPConn{}}
}

func (s *sockets) send(from model.Addr, payload []byte) (err error) {
	conn := s.bySender[from]
	if conn == nil {
		if conn, err = s.open(from); err != nil {
			return err
		}
		if len(s.bySender) < maxSenders {
			s.bySender[from] = conn
		}
	}
	s.last = conn
	_, err = conn.Write(payload)
	return s.explain(err)
}

func (s *sockets) explain(err error) error {
	if errors.Is(err, syscall.ECONNREFUSED) {
		return fmt.Errorf("nothing is listening at %s: start hopsight serve, or check --to", s.to)
	}
	return err
}

func (s *sockets) open(from model.Addr) (conn *net.UDPConn, err error) {
	to := net.UDPAddrFromAddrPort(s.to)
	// Only Linux and Windows have all of 127/8 without setting it up.
	if s.to.Addr().Is4() && s.to.Addr().IsLoopback() && len(s.bySource) < maxSockets {
		source := s.sourceFor(from)
		if conn, err = net.DialUDP("udp4", &net.UDPAddr{IP: source.AsSlice()}, to); err == nil {
			s.bySource[source] = conn
			return conn, nil
		}
	}
	if s.shared == nil {
		s.shared, err = net.DialUDP("udp", nil, to)
		return s.shared, err
	}
	if !s.warned && s.warn != nil {
		s.warn("several senders share one source address, so the collector can tell them apart only by node id")
	}
	s.warned = true
	return s.shared, nil
}

// sourceFor keeps the sender's last three bytes if it can: 10.1.2.3 becomes 127.1.2.3.
func (s *sockets) sourceFor(from model.Addr) netip.Addr {
	const hostBits = 1<<24 - 1
	for n := from.Lo; ; n++ {
		source := netip.AddrFrom4([4]byte{127, byte(n >> 16), byte(n >> 8), byte(n)})
		if host := n & hostBits; host != 0 && host != hostBits && s.bySource[source] == nil {
			return source
		}
	}
}

// confirm looks for a refusal of the last datagram, which no later write will show.
func (s *sockets) confirm() (err error) {
	if conn := s.last; conn != nil {
		_ = conn.SetReadDeadline(time.Now().Add(20 * time.Millisecond)) // it fails only on a closed socket
		if _, err = conn.Read(make([]byte, 1)); errors.Is(err, syscall.ECONNREFUSED) {
			return s.explain(err)
		}
	}
	return nil
}

func (s *sockets) close() {
	for _, conn := range s.bySource {
		_ = conn.Close()
	}
	if s.shared != nil {
		_ = s.shared.Close()
	}
}
