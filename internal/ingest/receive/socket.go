package receive

import (
	"io"
	"net"
	"net/netip"
	"os"
	"sync"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// WantedSocketBuffer is the kernel buffer asked for on each socket. It rides
// out a pause of about 50 ms at 200,000 reports a second.
const WantedSocketBuffer = 8 << 20

const maxDatagram = 1 << 16

type conn interface {
	net.PacketConn
	syscall.Conn
	SetReadBuffer(bytes int) error
}

// socket is a UDP socket or a raw one.
type socket struct {
	conn conn
	// file takes the place of conn where the reader waits for itself.
	file   *os.File
	buffer int
	// proto is a raw socket's IP protocol, or 0 for UDP, and local is its address.
	proto uint8
	local model.Addr

	mu         sync.Mutex
	dropped    uint64
	dropsKnown bool
}

type handle interface {
	syscall.Conn
	io.Closer
}

func (s *socket) handle() handle {
	if s.file != nil {
		return s.file
	}
	return s.conn
}

// drops returns how many datagrams the kernel could not queue on this socket.
func (s *socket) drops() (uint64, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if n, ok := kernelDrops(s.handle()); ok {
		// The kernel's counter has 32 bits.
		s.dropped += uint64(n - uint32(s.dropped))
		s.dropsKnown = true
	}
	return s.dropped, s.dropsKnown
}

func (s *socket) close() {
	s.drops()
	_ = s.handle().Close() // nothing is written, so nothing can be lost
}

// bindUDP binds one socket that no other may share.
func bindUDP(address string) (*net.UDPConn, string, error) {
	addr, err := net.ResolveUDPAddr("udp", address)
	if err != nil {
		return nil, "", err
	}
	network := "udp"
	if addr.IP.To4() != nil {
		network = "udp4" // or Go would take 0.0.0.0 to mean IPv6 too
	}
	c, err := net.ListenUDP(network, addr)
	return c, network, err
}

func boundTo(c net.PacketConn) netip.AddrPort {
	addr, ok := c.LocalAddr().(*net.UDPAddr)
	if !ok {
		return netip.AddrPort{}
	}
	return netip.AddrPortFrom(addr.AddrPort().Addr().Unmap(), addr.AddrPort().Port())
}

// pauseAfterError keeps an error that lasts from taking a whole core.
func pauseAfterError() { time.Sleep(10 * time.Millisecond) }
