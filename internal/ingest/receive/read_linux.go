package receive

import (
	"encoding/binary"
	"net"
	"os"
	"syscall"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	batchSize      = 64
	ipv6HeaderSize = 40
	slotSize       = ipv6HeaderSize + maxDatagram
	// maxAge is the longest that a datagram is believed to have waited in its
	// socket. An older stamp means that the wall clock stepped.
	maxAge = 5 * time.Second
	// Nap is how long a reader rests once its socket is empty. A wake-up costs
	// ten times what a datagram does, and the kernel stamps each as it arrives.
	Nap = 5 * time.Millisecond
	// closeWait is the longest that a reader takes to see its socket closed.
	closeWait = 100 * time.Millisecond
)

// mmsghdr is the kernel's struct of that name.
type mmsghdr struct {
	unix.Msghdr
	length uint32
}

// batchReader reads with recvmmsg. It calls the kernel itself because
// x/net's ReadBatch allocates an address for every datagram.
type batchReader struct {
	socket *socket
	raw    syscall.RawConn
	clock  *Clock

	headers  [batchSize]mmsghdr
	vectors  [batchSize]unix.Iovec
	names    [batchSize]unix.RawSockaddrInet6
	controls [batchSize][8]uint64 // words, for their alignment
	buffer   []byte
	packets  []Packet

	call  func(fd uintptr)
	count int
	errno syscall.Errno
}

func newReader(s *socket, clock *Clock) *batchReader {
	r := &batchReader{socket: s, clock: clock, buffer: make([]byte, batchSize*slotSize), count: batchSize}
	s.leavePoller()
	r.raw, _ = s.handle().SyscallConn() // fails only for a nil conn
	for i := range r.headers {
		r.vectors[i].Base = &r.buffer[i*slotSize+ipv6HeaderSize]
		r.vectors[i].SetLen(maxDatagram)
		h := &r.headers[i]
		h.Name, h.Control = (*byte)(unsafe.Pointer(&r.names[i])), (*byte)(unsafe.Pointer(&r.controls[i]))
		h.Iov, h.Iovlen = &r.vectors[i], 1
	}
	r.call = r.recvmmsg
	return r
}

// leavePoller takes the socket from Go's poller, which would wake a thread for
// each datagram that comes while the reader rests. If it cannot, that only costs time.
func (s *socket) leavePoller() {
	_ = withFD(s.conn, func(fd int) error {
		twin, err := unix.FcntlInt(uintptr(fd), unix.F_DUPFD_CLOEXEC, 0)
		if err == nil {
			_ = unix.SetNonblock(twin, false) // or NewFile would join the poller again
			s.file = os.NewFile(uintptr(twin), "socket")
		}
		return err
	})
	if s.file != nil {
		_ = s.conn.Close()
	}
}

// recvmmsg reads what is there, or else waits a while for something to be.
func (r *batchReader) recvmmsg(fd uintptr) {
	// The call cannot block. If Go were told of it, it would wake its monitor and
	// pass the processor to another thread, for every batch.
	n, _, errno := unix.RawSyscall6(unix.SYS_RECVMMSG, fd, uintptr(unsafe.Pointer(&r.headers)), batchSize, unix.MSG_DONTWAIT, 0, 0)
	if r.errno = errno; errno == 0 {
		r.count = int(n)
	} else if errno == unix.EAGAIN && r.busy() {
		r.count, r.errno = 0, 0 // the last batch was all of it
	} else if errno == unix.EAGAIN {
		_, _ = unix.Poll([]unix.PollFd{{Fd: int32(fd), Events: unix.POLLIN}}, int(closeWait.Milliseconds()))
	}
}

func (r *batchReader) busy() bool { return r.count == batchSize }

func (r *batchReader) read() ([]Packet, error) {
	// A small buffer could overflow during the rest.
	if !r.busy() && r.socket.buffer >= WantedSocketBuffer/4 {
		time.Sleep(Nap)
	}
	for i := range r.count {
		r.headers[i].Namelen = unix.SizeofSockaddrInet6
		r.headers[i].SetControllen(int(unsafe.Sizeof(r.controls[i])))
	}
	for r.errno = unix.EAGAIN; r.errno == unix.EAGAIN || r.errno == unix.EINTR; {
		if r.raw.Control(r.call) != nil {
			return nil, net.ErrClosed
		}
	}
	if r.errno != 0 {
		return nil, r.errno
	}
	now, wall := r.clock.both()
	r.packets = r.packets[:0]
	for i := range r.count {
		slot := r.buffer[i*slotSize:][:ipv6HeaderSize+r.headers[i].length]
		p := Packet{Time: now, From: r.sender(i), Data: slot[ipv6HeaderSize:], IP: r.socket.proto != 0}
		stamp, segment := r.ancillary(i)
		if age := wall.Sub(stamp); age > 0 && age < maxAge {
			p.Time = now.Add(-age)
		}
		if p.IP && !r.socket.local.Is4() {
			p.Data = r.withIPv6Header(slot, p.From)
		}
		for rest := p.Data; segment > 0 && len(rest) > segment; {
			p.Data, rest = rest[:segment], rest[segment:]
			r.packets = append(r.packets, p)
			p.Data = rest
		}
		r.packets = append(r.packets, p)
	}
	return r.packets, nil
}

func (r *batchReader) sender(i int) model.Addr {
	if name := &r.names[i]; name.Family == unix.AF_INET6 {
		return model.Addr6(name.Addr[:])
	}
	return model.Addr4((*unix.RawSockaddrInet4)(unsafe.Pointer(&r.names[i])).Addr[:])
}

// ancillary returns when message i arrived and, if it is several datagrams
// that the kernel coalesced, the size of each.
func (r *batchReader) ancillary(i int) (stamp model.Time, segment int) {
	rest := unsafe.Slice(r.headers[i].Control, r.headers[i].Controllen)
	for len(rest) >= unix.SizeofCmsghdr {
		h, data, next, err := unix.ParseOneSocketControlMessage(rest)
		switch {
		case err != nil:
			return stamp, segment
		case h.Level == unix.SOL_SOCKET && h.Type == unix.SCM_TIMESTAMPNS && len(data) >= int(unsafe.Sizeof(unix.Timespec{})):
			stamp = model.Time((*unix.Timespec)(unsafe.Pointer(&data[0])).Nano())
		case h.Level == unix.SOL_UDP && h.Type == unix.UDP_GRO && len(data) >= 4:
			segment = int(binary.NativeEndian.Uint32(data))
		}
		rest = next
	}
	return stamp, segment
}

// withIPv6Header puts back the header that a raw IPv6 socket takes off.
func (r *batchReader) withIPv6Header(slot []byte, from model.Addr) []byte {
	const version, hopLimit = 6 << 28, 64
	binary.BigEndian.PutUint32(slot, version)
	binary.BigEndian.PutUint16(slot[4:], uint16(len(slot)-ipv6HeaderSize))
	slot[6], slot[7] = r.socket.proto, hopLimit
	for i, word := range [...]uint64{from.Hi, from.Lo, r.socket.local.Hi, r.socket.local.Lo} {
		binary.BigEndian.PutUint64(slot[8+8*i:], word)
	}
	return slot
}
