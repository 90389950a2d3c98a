package receive

import (
	"encoding/binary"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/link"
	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/ingest/receive/kernel"
	"github.com/hopsight/hopsight/internal/model"
)

const (
	// xdpPoll costs no accuracy, as the program stamps each packet. The ring
	// lasts that long at 15 million reports a second.
	xdpPoll = 5 * time.Millisecond
	// xdpRefresh is how often the host's addresses are read again.
	xdpRefresh = time.Second
	// xdpHeader is struct record in receive.c, up to its data.
	xdpHeader = 32
)

// xdp takes packets from a device before the kernel's network stack does.
// The sockets stay open, for all that it passes on.
type xdp struct {
	objects kernel.ReceiveObjects
	link    link.Link
	ring    *ring
	netlink *netlink.Handle
	listen  []netip.AddrPort
	raw     bool
	targets map[kernel.ReceiveTarget]bool

	dropped atomic.Uint64
	stop    chan struct{}
	detach  func()
}

func openXDP(device string, listen []netip.AddrPort, raw bool) (*xdp, error) {
	x := &xdp{listen: listen, raw: raw, stop: make(chan struct{})}
	if err := x.attach(device); err != nil {
		x.free()
		return nil, err
	}
	x.detach = sync.OnceFunc(func() {
		_ = x.link.Close()
		close(x.stop)
	})
	return x, nil
}

func (x *xdp) attach(device string) (err error) {
	if x.netlink, err = netlink.NewHandle(unix.NETLINK_ROUTE); err != nil {
		return err
	}
	found, err := x.netlink.LinkByName(device)
	if err != nil {
		return errors.New("there is no such device")
	}
	if kind := found.Attrs().EncapType; kind != "ether" {
		return fmt.Errorf("it is not Ethernet but %s", kind)
	}
	switch err := kernel.LoadReceiveObjects(&x.objects, nil); {
	case errors.Is(err, os.ErrPermission):
		return errors.New("XDP needs root, or CAP_BPF, CAP_PERFMON and CAP_NET_ADMIN")
	case err != nil:
		return fmt.Errorf("the kernel refuses the program, which needs Linux 5.18: %w", err)
	}
	if x.ring, err = mapRing(x.objects.Ring); err != nil {
		return fmt.Errorf("cannot map the ring: %w", err)
	}
	if err := x.aim(); err != nil {
		return err
	}
	if len(x.targets) == 0 {
		return errors.New("no listen address can be reached through it")
	}
	// The generic mode is no faster than a socket, and would show datagrams
	// that were sent as one batch as one datagram.
	x.link, err = link.AttachXDP(link.XDPOptions{Program: x.objects.Take, Interface: found.Attrs().Index, Flags: link.XDPDriverMode})
	switch {
	case errors.Is(err, unix.EBUSY), errors.Is(err, unix.EEXIST):
		return errors.New("it has another XDP program")
	case errors.Is(err, unix.EOPNOTSUPP):
		return errors.New("its driver does not support XDP, or not with its present MTU and offloads")
	}
	return err
}

// aim tells the program where the collector listens. A wildcard stands for the
// host's own addresses, so that what a router only forwards is left alone.
func (x *xdp) aim() error {
	own, err := x.netlink.AddrList(nil, netlink.FAMILY_ALL)
	if err != nil {
		return fmt.Errorf("cannot list the host's addresses: %w", err)
	}
	wanted := map[kernel.ReceiveTarget]bool{}
	for _, a := range own {
		host, _ := netip.AddrFromSlice(a.IP)
		host = host.Unmap()
		for _, l := range x.listen {
			wildcard := l.Addr().IsUnspecified() && (host.Is4() || l.Addr().Is6())
			if !host.IsGlobalUnicast() || !wildcard && l.Addr() != host {
				continue
			}
			wanted[kernel.ReceiveTarget{Addr: host.As16(), Port: l.Port(), Proto: unix.IPPROTO_UDP}] = true
			if x.raw {
				wanted[kernel.ReceiveTarget{Addr: host.As16(), Proto: protoGRE}] = true
			}
			if x.raw && host.Is4() {
				wanted[kernel.ReceiveTarget{Addr: host.As16(), Proto: protoIntSight}] = true
			}
		}
	}
	for target := range x.targets {
		if !wanted[target] {
			_ = x.objects.Targets.Delete(target)
		}
	}
	for target := range wanted {
		// One that finds no room is left to the sockets.
		if !x.targets[target] && x.objects.Targets.Put(target, uint8(1)) != nil {
			delete(wanted, target)
		}
	}
	x.targets = wanted
	return nil
}

// run passes on what comes, until the program is detached and the ring is empty.
func (x *xdp) run(clock *Clock, put func([]Packet)) {
	defer x.free()
	poll, refresh := time.NewTicker(xdpPoll), time.NewTicker(xdpRefresh)
	defer poll.Stop()
	defer refresh.Stop()
	records, packets := make([][]byte, 0, blockItems), make([]Packet, blockItems)
	for last := false; ; {
		for more := true; more; x.ring.release() {
			run := x.ring.read(records)
			if more = len(run) == cap(run); len(run) > 0 {
				put(unpack(run, packets, clock.Now()))
			}
		}
		var dropped uint64
		if x.objects.Dropped.Get(&dropped) == nil {
			x.dropped.Store(dropped)
		}
		if last {
			return
		}
		select {
		case <-poll.C:
		case <-refresh.C:
			_ = x.aim() // the old addresses serve until the next try
		case <-x.stop:
			last = true
		}
	}
}

func unpack(records [][]byte, packets []Packet, now model.Time) []Packet {
	var monotonic unix.Timespec
	// A raw call, since any other wakes Go's monitor thread.
	_, _, _ = unix.RawSyscall(unix.SYS_CLOCK_GETTIME, unix.CLOCK_MONOTONIC, uintptr(unsafe.Pointer(&monotonic)), 0)
	for i, r := range records {
		age := time.Duration(monotonic.Nano() - int64(binary.NativeEndian.Uint64(r)))
		packets[i] = Packet{Time: now.Add(-max(age, 0)), From: model.Addr6(r[8:]), IP: binary.NativeEndian.Uint64(r[24:]) != 0, Data: r[xdpHeader:]}
	}
	return packets[:len(records)]
}

func (x *xdp) free() {
	if x.ring != nil {
		x.ring.close()
	}
	if x.netlink != nil {
		x.netlink.Close()
	}
	_ = x.objects.Close()
}
