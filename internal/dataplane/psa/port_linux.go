package psa

import (
	"encoding/binary"
	"errors"
	"fmt"
	"io"
	"net"
	"os"

	"golang.org/x/sys/unix"
)

// OpenPort reads and writes an interface's Ethernet frames of one type, one to a call.
func OpenPort(name string, etherType uint16) (io.ReadWriteCloser, error) {
	device, err := net.InterfaceByName(name)
	if err != nil {
		return nil, fmt.Errorf("there is no interface %q", name)
	}
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC|unix.SOCK_NONBLOCK, 0)
	if errors.Is(err, unix.EPERM) {
		return nil, fmt.Errorf("reading %s needs root, or CAP_NET_RAW", name)
	} else if err != nil {
		return nil, fmt.Errorf("open a packet socket for %s: %w", name, err)
	}
	const buffer = 8 << 20
	if unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, buffer) != nil {
		_ = unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, buffer) // as much as is allowed
	}
	// Letters keep the Ethernet addresses of the packets that they were cloned from.
	all := unix.PacketMreq{Ifindex: int32(device.Index), Type: unix.PACKET_MR_PROMISC}
	err = errors.Join(unix.SetsockoptPacketMreq(fd, unix.SOL_PACKET, unix.PACKET_ADD_MEMBERSHIP, &all),
		unix.Bind(fd, &unix.SockaddrLinklayer{Ifindex: device.Index, Protocol: binary.NativeEndian.Uint16(u16(etherType))}))
	if err != nil {
		return nil, fmt.Errorf("listen on %s: %w", name, errors.Join(err, unix.Close(fd)))
	}
	return packetSocket{os.NewFile(uintptr(fd), name)}, nil
}

type packetSocket struct{ *os.File }

// Read waits while the interface is down.
func (s packetSocket) Read(b []byte) (int, error) {
	for {
		if n, err := s.File.Read(b); !errors.Is(err, unix.ENETDOWN) {
			return n, err
		}
	}
}
