//go:build !linux

package receive

import (
	"errors"
	"net/netip"
	"sync/atomic"
)

type xdp struct {
	dropped atomic.Uint64
	detach  func()
}

func openXDP(string, []netip.AddrPort, bool) (*xdp, error) {
	return nil, errors.New("XDP is supported on Linux only")
}

func (*xdp) run(*Clock, func([]Packet)) {}
