// Package reshuffle shares telemetry between collectors by a consistent hash of
// each record's flow, so that all the records of one packet meet in one place.
// A [Reshuffler] is the sending end, and an [Inlet] the collector's.
package reshuffle

import (
	"cmp"
	"errors"
	"fmt"
	"hash/fnv"
	"math/rand/v2"
	"net"
	"net/netip"
	"slices"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

const (
	// DefaultDeadAfter is how long a collector may leave pings unanswered.
	DefaultDeadAfter = 3 * time.Second
	pingEvery        = 500 * time.Millisecond
	// bundleBytes fits a 1,500-byte link, over IPv6 too.
	bundleBytes = 1452
	// slots is enough for shares to be within a few per cent of equal.
	slots = 1 << 16
)

// Options says where to send.
type Options struct {
	// Collectors is their UDP addresses. Flows are hashed to these texts, so
	// every reshuffler must spell them alike. Their order does not matter.
	Collectors []string
	// Addrs may give what [Resolve] has already made of them.
	Addrs     []netip.AddrPort
	DeadAfter time.Duration
	// OnChange is told when a collector stops answering, or answers again.
	OnChange func(collector string, alive bool)
}

// Member is the state of one collector.
type Member struct {
	Name  string
	Addr  netip.AddrPort
	Alive bool
	// Items counts what was sent to it, and Failed what could not be.
	Items, Failed uint64
}

type member struct {
	Member
	key      uint64
	answered atomic.Bool
	// missed counts pings and not time, so that a pause here kills nobody.
	missed  int
	bundle  []byte
	waiting uint64
}

// Reshuffler is for one goroutine.
type Reshuffler struct {
	*decode.Splitter
	options Options
	conn    *net.UDPConn
	write   func([]byte, netip.AddrPort) (int, error)
	boot    uint64
	view    uint64
	members []*member
	// table gives each slot of the hash to one of live.
	table    [slots]uint8
	live     []int
	nextPing model.Time
	done     chan struct{}
}

// Resolve checks a list of collectors, and returns their addresses.
func Resolve(collectors []string) (all []netip.AddrPort, err error) {
	if len(collectors) == 0 || len(collectors) > relay.MaxMembers {
		return nil, fmt.Errorf("there must be from 1 to %d collectors, not %d", relay.MaxMembers, len(collectors))
	}
	for _, name := range collectors {
		found, err := net.ResolveUDPAddr("udp", name)
		if err != nil {
			return nil, fmt.Errorf("the collector %s: %w", name, err)
		}
		addr := netip.AddrPortFrom(found.AddrPort().Addr().Unmap(), found.AddrPort().Port())
		if slices.Contains(all, addr) {
			return nil, fmt.Errorf("the collector %s is listed twice", name)
		}
		all = append(all, addr)
	}
	return all, nil
}

// New opens a socket. Every collector has its share until it is found dead.
func New(o Options) (*Reshuffler, error) {
	addrs := o.Addrs
	var err error
	if addrs == nil {
		if addrs, err = Resolve(o.Collectors); err != nil {
			return nil, err
		}
	}
	r := &Reshuffler{options: o, boot: max(rand.Uint64(), 1), done: make(chan struct{})}
	local := &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)}
	for i, name := range o.Collectors {
		key := fnv.New64a()
		_, _ = key.Write([]byte(name)) // it cannot fail
		r.members = append(r.members, &member{Member: Member{Name: name, Addr: addrs[i], Alive: true}, key: max(key.Sum64(), 1)})
		if ip := addrs[i].Addr(); !ip.IsLoopback() || !ip.Is4() {
			local = nil
		}
	}
	if r.conn, err = net.ListenUDP("udp", local); err != nil {
		return nil, fmt.Errorf("cannot open a socket to the collectors: %w", err)
	}
	_ = r.conn.SetWriteBuffer(4 << 20) // a smaller one will do
	r.write = r.conn.WriteToUDPAddrPort
	r.Splitter = decode.NewSplitter(len(addrs), (*fanout)(r))
	r.share()
	go r.hearPongs()
	return r, nil
}

// share gives each slot to the live collector that ranks it highest, so a slot
// moves only when its own collector dies or returns.
func (r *Reshuffler) share() {
	r.Flush()
	// With none alive it may be only the answers that are lost.
	anyAlive := slices.ContainsFunc(r.members, func(m *member) bool { return m.Alive })
	r.live, r.view = r.live[:0], 0
	for i, m := range r.members {
		if m.Alive || !anyAlive {
			r.live, r.view = append(r.live, i), r.view+model.Mix(m.key, m.key)
		}
	}
	for slot := range r.table {
		var best uint64
		spread := model.Mix(uint64(slot), 0)
		for _, i := range r.live {
			if rank := model.Mix(spread, r.members[i].key); rank >= best {
				best, r.table[slot] = rank, uint8(i)
			}
		}
	}
}

type fanout Reshuffler

func (f *fanout) Pick(hash uint64) int { return int(f.table[hash%slots]) }
func (f *fanout) Live() []int          { return f.live }

func (f *fanout) Send(to int, item *relay.Item) {
	r, m := (*Reshuffler)(f), f.members[to]
	if len(item.Data) > relay.MaxData {
		m.Failed++
		return
	}
	if len(m.bundle)+relay.ItemLen+len(item.Data) > bundleBytes {
		r.flush(m)
	}
	if len(m.bundle) == 0 {
		m.bundle = r.begin(m.bundle, relay.Bundle, m)
	}
	m.bundle, m.waiting = item.Append(m.bundle), m.waiting+1
}

func (r *Reshuffler) begin(b []byte, kind relay.Kind, m *member) []byte {
	return (&relay.Header{Kind: kind, Boot: r.boot, View: r.view, Member: m.key}).Append(b)
}

func (r *Reshuffler) flush(m *member) {
	if m.waiting == 0 {
		return
	}
	if _, err := r.write(m.bundle, m.Addr); err != nil {
		m.Failed += m.waiting // the collector finds the gap in their numbers
	} else {
		m.Items += m.waiting
	}
	m.bundle, m.waiting = m.bundle[:0], 0
}

// Flush sends the bundles that are not yet full. Call it whenever no more is at hand.
func (r *Reshuffler) Flush() {
	for _, m := range r.members {
		r.flush(m)
	}
}

// Advance moves time on. Call it about every 100 ms.
func (r *Reshuffler) Advance(now model.Time) {
	// A full socket holds the caller up for no longer than this.
	_ = r.conn.SetWriteDeadline(time.Now().Add(time.Second))
	if r.Splitter.Advance(now); now < r.nextPing {
		return
	}
	r.nextPing = now.Add(pingEvery)
	changed := false
	for _, m := range r.members {
		if m.missed++; m.answered.Swap(false) {
			m.missed = 0
		}
		if alive := time.Duration(m.missed)*pingEvery < cmp.Or(r.options.DeadAfter, DefaultDeadAfter); alive != m.Alive {
			if m.Alive, changed = alive, true; r.options.OnChange != nil {
				r.options.OnChange(m.Name, alive)
			}
		}
	}
	if changed {
		r.share()
	}
	var view []uint64
	for _, i := range r.live {
		view = append(view, r.members[i].key)
	}
	port := r.conn.LocalAddr().(*net.UDPAddr).AddrPort().Port()
	for _, m := range r.members {
		// One that cannot be sent goes unanswered.
		_, _ = r.write(relay.AppendPing(r.begin(nil, relay.Ping, m), port, view), m.Addr)
	}
}

func (r *Reshuffler) hearPongs() {
	defer close(r.done)
	b := make([]byte, relay.HeaderLen)
	for {
		n, _, err := r.conn.ReadFromUDPAddrPort(b)
		if errors.Is(err, net.ErrClosed) {
			return
		} else if err != nil {
			time.Sleep(10 * time.Millisecond)
		}
		var h relay.Header
		if _, err := h.Parse(b[:max(n, 0)]); err != nil || h.Kind != relay.Pong || h.Boot != r.boot {
			continue
		}
		for _, m := range r.members {
			if m.key == h.Member {
				m.answered.Store(true)
			}
		}
	}
}

// Members returns the state of each collector.
func (r *Reshuffler) Members() (all []Member) {
	for _, m := range r.members {
		all = append(all, m.Member)
	}
	return all
}

// Close sends what is waiting.
func (r *Reshuffler) Close() {
	r.Flush()
	_ = r.conn.Close() // a datagram socket holds nothing back
	<-r.done
}
