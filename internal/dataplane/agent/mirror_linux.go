package agent

import (
	"errors"
	"fmt"
	"math"
	"net"
	"net/netip"
	"os"
	"sync"
	"sync/atomic"
	"time"
	"unsafe"

	"github.com/cilium/ebpf/ringbuf"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/tap"
	"github.com/hopsight/hopsight/internal/dataplane/match"
	"github.com/hopsight/hopsight/internal/wire/mirror"
)

// copyPause lets copies gather, so that a busy port does not wake the process for each.
const copyPause = time.Millisecond

// mirrorer sends the collector the copies that the tap picks.
type mirrorer struct {
	*tapProgram
	ring *ringbuf.Reader
	// listener is the packet socket whose filter is the tap.
	listener *os.File
	target   atomic.Pointer[mirrorTarget]
	sending  sync.WaitGroup

	sent, sendErrors atomic.Uint64
}

// mirrorTarget is where copies go, and from which address.
type mirrorTarget struct {
	socket        *net.IPConn
	collector     *net.IPAddr
	markedSession uint16
}

func startMirrorer(h *host) (*mirrorer, error) {
	program, err := loadTap()
	if err != nil {
		return nil, err
	}
	m := &mirrorer{tapProgram: program}
	if m.ring, err = ringbuf.NewReader(m.Copies); err == nil {
		err = h.ns.Do(m.listen)
	}
	if err != nil {
		m.close()
		return nil, explainRaw(err)
	}
	m.sending.Go(m.send)
	return m, nil
}

func explainRaw(err error) error {
	if errors.Is(err, os.ErrPermission) {
		return errors.New("mirroring needs root, or CAP_NET_RAW besides the agent's other capabilities")
	}
	return fmt.Errorf("prepare to mirror: %w", err)
}

// listen binds the socket only once it has its filter, so that no packet is ever queued on it.
func (m *mirrorer) listen() error {
	fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return err
	}
	m.listener = os.NewFile(uintptr(fd), "tap")
	if err := unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_ATTACH_BPF, m.HopsightTap.FD()); err != nil {
		return err
	}
	return unix.Bind(fd, &unix.SockaddrLinklayer{Protocol: unix.ETH_P_ALL << 8}) // big-endian
}

// aim sends copies to the policy's collector. That knows a node by the source of its copies.
func (m *mirrorer) aim(h *host, p *policy) error {
	to, network := p.collectors[0].Addr(), "ip6:47"
	if to.Is4() {
		network = "ip4:47"
	}
	var from *net.IPAddr
	if own := p.address(); own.IsValid() && own.Is4() == to.Is4() {
		from = ipAddr(own)
	}
	rules := p.config.Mirrors.WithDefaults()
	t := &mirrorTarget{collector: ipAddr(to), markedSession: rules.MarkedSession}
	err := h.ns.Do(func() (err error) {
		if t.socket, err = net.ListenIP(network, from); err == nil {
			// Nothing reads it, and a raw socket is handed all the host's GRE.
			err = errors.Join(t.socket.SetWriteBuffer(4<<20), t.socket.SetReadBuffer(0))
		}
		return err
	})
	if errors.Is(err, unix.EADDRNOTAVAIL) {
		return fmt.Errorf(`copies are sent from the node's "address", and %s is not an address of this host`, from)
	} else if err != nil {
		return explainRaw(err)
	}
	if old := m.target.Swap(t); old != nil {
		time.AfterFunc(time.Second, func() { _ = old.socket.Close() }) // a copy may be on its way through it
	}
	return m.configure(rules)
}

func ipAddr(a netip.Addr) *net.IPAddr { return &net.IPAddr{IP: a.AsSlice(), Zone: a.Zone()} }

func (m *mirrorer) send() {
	var record ringbuf.Record
	var out []byte
	for m.ring.ReadInto(&record) == nil {
		t := m.target.Load()
		out = m.appendCopy(out[:0], record.RawSample, t.markedSession)
		if _, err := t.socket.WriteToIP(out, t.collector); err != nil {
			m.sendErrors.Add(1)
		} else {
			m.sent.Add(1)
		}
		if record.Remaining == 0 {
			time.Sleep(copyPause)
		}
	}
}

// appendCopy turns one of the tap's records into ERSPAN III, from the GRE header on.
func (t *tapProgram) appendCopy(b, record []byte, markedSession uint16) []byte {
	const ticksOf100ns, platformWithPort = 1, 1 << 58
	c := view[tap.TapCopy](record)
	frame := record[unsafe.Sizeof(*c):]
	h := mirror.Header{
		Kind: mirror.ERSPAN3, HasSeq: true, Seq: c.Sequence, Session: match.Session, Truncated: int(c.Length) > len(frame),
		Timestamp: uint32(c.Now / 100), Granularity: ticksOf100ns, Egress: c.Egress != 0,
	}
	switch match.Reason(c.Reason) {
	case match.Marked:
		if h.Session = markedSession; t.inFringe(int64(c.Now)) {
			h.Hardware = mirror.FringeHardware
		}
	case match.Protocol: // pauses and NACKs are shown by port
		h.HasSubheader, h.Subheader = true, platformWithPort|uint64(c.Port)
	}
	return append(h.Append(b), frame...)
}

func (m *mirrorer) addStats(s *Stats) {
	var limited, overflowed, merged uint64
	_ = errors.Join(m.Limited.Get(&limited), m.Overflowed.Get(&overflowed), m.Merged.Get(&merged))
	s.Copies, s.CopiesSkipped, s.CopiesMerged = m.sent.Load(), limited+overflowed, merged
	s.SendErrors += m.sendErrors.Load()
}

// stop sends the copies that are waiting, and makes no more.
func (m *mirrorer) stop() {
	if m.listener != nil {
		_ = m.listener.Close()
	}
	if t := m.target.Load(); t != nil {
		_ = t.socket.SetWriteDeadline(time.Now().Add(time.Second))
	}
	if m.ring != nil {
		_ = m.ring.Flush()
	}
	m.sending.Wait()
}

func (m *mirrorer) close() {
	m.stop()
	if m.ring != nil {
		_ = m.ring.Close()
	}
	if t := m.target.Load(); t != nil {
		_ = t.socket.Close()
	}
	_ = m.Close()
}

// applyMirrors starts or changes mirroring and the taking of orders. Outside
// mirrors mode, the tap is left with no ports.
func (a *Agent) applyMirrors(p *policy) (err error) {
	if p.mirrors() && a.mirrorer == nil {
		if a.mirrorer, err = startMirrorer(a.host); err != nil {
			return err
		}
		a.orders = newOrders(a.host, a.mirrorer.tapProgram, p.node.ID, a.options.Warn)
	}
	if a.mirrorer == nil {
		return nil
	}
	if err := a.orders.follow(p); err != nil || !p.mirrors() {
		return err
	}
	return a.mirrorer.aim(a.host, p)
}

// tapPorts has packets copied as they come in by any port, and as they leave by an edge port.
func (a *Agent) tapPorts(ports []port) error {
	if a.mirrorer == nil {
		return nil
	}
	tapped := map[uint32]tap.TapPort{}
	if a.policy.mirrors() {
		for _, p := range ports {
			tapped[p.Ifindex] = tap.TapPort{Id: uint32(p.Id), CopiesEgress: uint32(flag(p.Core == 0))}
		}
		if index := a.orders.entrance(); index != 0 {
			tapped[index] = tap.TapPort{Id: math.MaxUint32}
		}
	}
	return a.mirrorer.setPorts(tapped)
}

func (p *policy) mirrors() bool { return p.agent.Mode == config.MirrorsMode }
