// Package receive takes telemetry off the network. Several readers, each with
// a socket of its own, feed one bounded queue, and every datagram that does
// not come out of it is counted.
package receive

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"runtime"
	"sync"
	"sync/atomic"

	"github.com/hopsight/hopsight/internal/model"
)

// DefaultQueueBytes holds about 200,000 small reports.
const DefaultQueueBytes = 32 << 20

// maxShards is enough readers to outrun the one goroutine that decodes.
const maxShards = 4

// Options says where to listen and whom to hear.
type Options struct {
	// Listen is UDP addresses, as host:port. Port 0 takes a free one.
	Listen []string
	// Raw also asks for GRE mirrors and IntSight reports sent to the same hosts.
	Raw bool
	// XDP is a device to take packets from ahead of the sockets, or empty.
	XDP string
	// Allow is the networks that senders must be in. Empty allows all.
	Allow []netip.Prefix
	// Shards is the number of sockets on each address, or 0 for half the cores.
	Shards int
	// QueueBytes bounds what waits to be decoded, or is 0 for the default.
	QueueBytes int
	// Clock, if set, gives the times of arrival.
	Clock *Clock
}

// Packet is one datagram.
type Packet struct {
	Time model.Time
	From model.Addr
	// Data is a UDP payload or, if IP is set, a whole IP packet.
	Data []byte
	IP   bool
}

// Stats accounts for every datagram: Received = Delivered + Refused + Shed + Queued.
type Stats struct {
	Received  uint64
	Delivered uint64
	// Refused came from outside the allowed networks.
	Refused uint64
	// Shed found the queue too full.
	Shed   uint64
	Queued uint64
	// ByXDP is the part of Received that came past the sockets.
	ByXDP uint64
	// KernelDrops found a socket's buffer or the XDP ring full, and are not in Received.
	// They are counted only where KernelDropsKnown.
	KernelDrops      uint64
	KernelDropsKnown bool
	// ReadErrors counts failed reads.
	ReadErrors             uint64
	QueueBytes, QueueLimit int
}

// Receiver listens until it is closed.
type Receiver struct {
	Clock *Clock

	addrs    []netip.AddrPort
	sockets  []*socket
	rawError error
	xdp      *xdp
	xdpError error
	byXDP    atomic.Uint64
	allow    atomic.Pointer[[]netip.Prefix]
	queue    *queue
	readers  sync.WaitGroup
	failures atomic.Uint64
}

// Open binds every address and starts to receive.
func Open(o Options) (*Receiver, error) {
	r := &Receiver{Clock: cmp.Or(o.Clock, &Clock{}), queue: newQueue(cmp.Or(o.QueueBytes, DefaultQueueBytes))}
	r.SetAllow(o.Allow)
	shards := cmp.Or(o.Shards, min(max(runtime.GOMAXPROCS(0)/2, 1), maxShards))
	for _, address := range o.Listen {
		sockets, bound, err := listenUDP(address, shards)
		if err != nil {
			r.Close()
			return nil, fmt.Errorf("cannot listen on UDP %s: %w", address, withoutAddress(err))
		}
		r.sockets, r.addrs = append(r.sockets, sockets...), append(r.addrs, bound)
	}
	if o.Raw {
		var sockets []*socket
		sockets, r.rawError = listenRaw(r.addrs)
		r.sockets = append(r.sockets, sockets...)
	}
	for _, s := range r.sockets {
		from := newReader(s, r.Clock)
		r.readers.Go(func() { r.read(from) })
	}
	if o.XDP != "" {
		if r.xdp, r.xdpError = openXDP(o.XDP, r.addrs, o.Raw); r.xdp != nil {
			r.readers.Go(func() {
				r.xdp.run(r.Clock, func(packets []Packet) {
					r.byXDP.Add(uint64(len(packets)))
					r.put(packets, false)
				})
			})
		}
	}
	return r, nil
}

// Addrs returns the UDP addresses as bound.
func (r *Receiver) Addrs() []netip.AddrPort { return r.addrs }

// RawError says why raw sockets were asked for and not opened.
func (r *Receiver) RawError() error { return r.rawError }

// XDPError says why XDP was asked for and only sockets are in use.
func (r *Receiver) XDPError() error { return r.xdpError }

// SocketBuffer returns the smallest buffer that the kernel granted, in bytes,
// or 0 if that is not known. [WantedSocketBuffer] was asked for.
func (r *Receiver) SocketBuffer() int {
	least := 0
	for _, s := range r.sockets {
		if least == 0 || s.buffer < least {
			least = s.buffer
		}
	}
	return least
}

// SetAllow replaces the networks that senders must be in.
func (r *Receiver) SetAllow(networks []netip.Prefix) { r.allow.Store(&networks) }

// Ready yields when there may be something to [Receiver.Take].
func (r *Receiver) Ready() <-chan struct{} { return r.queue.ready }

// Take passes the oldest waiting packets to use, a few hundred at most, and
// reports whether more are waiting. It never blocks. One goroutine calls it,
// and a packet is valid only during the call.
func (r *Receiver) Take(use func(*Packet)) (more bool) { return r.queue.take(use) }

// Reply sends a datagram from an address that is listened on, which a firewall
// takes for an answer. Like any datagram, it may be lost.
func (r *Receiver) Reply(payload []byte, to netip.AddrPort) {
	for _, s := range r.sockets {
		if s.proto == 0 && s.send(payload, to) == nil {
			return
		}
	}
}

// Stats returns the counts so far. They add up at any moment.
func (r *Receiver) Stats() Stats {
	stats := r.queue.stats()
	stats.ReadErrors, stats.ByXDP = r.failures.Load(), r.byXDP.Load()
	if r.xdp != nil {
		stats.KernelDrops = r.xdp.dropped.Load()
	}
	for _, s := range r.sockets {
		drops, known := s.drops()
		stats.KernelDrops += drops
		stats.KernelDropsKnown = stats.KernelDropsKnown || known
	}
	return stats
}

// Close stops receiving. What is in the queue can still be taken.
func (r *Receiver) Close() {
	if r.xdp != nil {
		r.xdp.detach()
	}
	for _, s := range r.sockets {
		s.close()
	}
	r.readers.Wait()
}

type reader interface {
	// read waits for datagrams. They are valid until the next call.
	read() ([]Packet, error)
	// busy reports whether the last read may have left more behind.
	busy() bool
}

func (r *Receiver) read(from reader) {
	for {
		packets, err := from.read()
		if err == nil {
			r.put(packets, from.busy())
			continue
		}
		if r.queue.signal(); errors.Is(err, net.ErrClosed) {
			return
		}
		r.failures.Add(1)
		pauseAfterError()
	}
}

func (r *Receiver) put(packets []Packet, more bool) {
	kept := keepAllowed(packets, *r.allow.Load())
	// Decoding outruns reading, and would otherwise be woken for every batch.
	if piling := r.queue.put(kept, len(packets)-len(kept)); piling || !more {
		r.queue.signal()
	}
}

func keepAllowed(packets []Packet, networks []netip.Prefix) []Packet {
	if len(networks) == 0 {
		return packets
	}
	kept := packets[:0]
	for _, p := range packets {
		ip := p.From.IP()
		for _, network := range networks {
			if network.Contains(ip) {
				kept = append(kept, p)
				break
			}
		}
	}
	return kept
}

// withoutAddress strips the part of a socket error that the caller has said.
func withoutAddress(err error) error {
	if op, ok := errors.AsType[*net.OpError](err); ok {
		return op.Err
	}
	return err
}
