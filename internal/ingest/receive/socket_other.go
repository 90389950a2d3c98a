//go:build !linux

package receive

import (
	"errors"
	"net/netip"
)

// listenUDP opens one socket: other systems do not spread datagrams over several.
func listenUDP(address string, _ int) ([]*socket, netip.AddrPort, error) {
	c, _, err := bindUDP(address)
	if err != nil {
		return nil, netip.AddrPort{}, err
	}
	// These systems refuse a size past their limit, where Linux trims it.
	size := WantedSocketBuffer
	for size > maxDatagram && c.SetReadBuffer(size) != nil {
		size /= 2
	}
	return []*socket{{conn: c, buffer: size}}, boundTo(c), nil
}

func listenRaw([]netip.AddrPort) ([]*socket, error) {
	return nil, errors.New("raw sockets are supported on Linux only")
}

func kernelDrops(handle) (uint32, bool) { return 0, false }

func newReader(s *socket, clock *Clock) *plainReader { return newPlainReader(s, clock) }
