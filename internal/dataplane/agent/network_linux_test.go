package agent_test

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/testenv"
)

// The test binary stands in for hopsight where a test needs a real process.
func TestMain(m *testing.M) {
	if os.Getenv("HOPSIGHT_TEST_MAIN") != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

// network is two hosts and three routers. Link n is 10.0.n.0/24 and
// fd00:n::/64, with address 1 at its west end and 2 at its east end.
//
//	a --0-- r1 --1-- r2 --2-- r3 --3-- b
//	                  '-------4-------'    a way round r3, not routed over
//
// Offloads are as veth has them, except that every checksum is computed on
// the last link and verified by b.
type network struct {
	testing.TB
	a, r1, r2, r3, b *namespace.Namespace
	collector
}

var b4, b6 = netip.MustParseAddr("10.0.3.2"), netip.MustParseAddr("fd00:3::2")

func address(link, end int, v6 bool) netip.Prefix {
	if v6 {
		return netip.MustParsePrefix(fmt.Sprintf("fd00:%d::%d/64", link, end))
	}
	return netip.MustParsePrefix(fmt.Sprintf("10.0.%d.%d/24", link, end))
}

func newNetwork(t testing.TB) *network {
	testenv.Root(t)
	n := &network{TB: t}
	chain := make([]*namespace.Namespace, 5)
	for i := range chain {
		ns, err := namespace.Create(namespace.UniqueName("hopsight-test"))
		n.must(err)
		t.Cleanup(func() { n.must(ns.Delete()) })
		n.must(ns.Sysctl("net/ipv4/conf/all/rp_filter", "0"), ns.Sysctl("net/ipv4/conf/default/rp_filter", "0"))
		chain[i] = ns
	}
	n.a, n.r1, n.r2, n.r3, n.b = chain[0], chain[1], chain[2], chain[3], chain[4]
	join := func(link int, west, east *namespace.Namespace, westName, eastName string, mtu int) {
		n.must(namespace.Connect(west, westName, east, eastName, mtu))
		for _, v6 := range []bool{false, true} {
			n.must(west.AddAddress(westName, address(link, 1, v6)), east.AddAddress(eastName, address(link, 2, v6)))
		}
	}
	for link, mtu := range []int{1500, 1700, 1700, 1500} {
		join(link, chain[link], chain[link+1], "east", "west", mtu)
	}
	join(4, n.r2, n.b, "round", "round", 1700)
	for _, v6 := range []bool{false, true} {
		for i, ns := range chain {
			for link := range 4 {
				if link > i {
					n.must(ns.Route(address(link, 1, v6), address(i, 2, v6).Addr()))
				} else if link < i-1 {
					n.must(ns.Route(address(link, 1, v6), address(i-1, 1, v6).Addr()))
				}
			}
		}
	}
	n.must(n.r1.Forward(), n.r2.Forward(), n.r3.Forward(),
		n.r3.Disable("east", namespace.SendChecksum), n.b.Disable("west", namespace.ReceiveChecksum))
	n.knowNeighbours(chain)
	return n
}

// knowNeighbours spares the tests the second that a new link can take to resolve an address.
func (n *network) knowNeighbours(chain []*namespace.Namespace) {
	know := func(ns *namespace.Namespace, device string, peer *namespace.Namespace, peerDevice string, link, end int) {
		for _, v6 := range []bool{false, true} {
			n.must(ns.Netlink.NeighSet(&netlink.Neigh{
				LinkIndex: n.link(ns, device).Attrs().Index, State: netlink.NUD_PERMANENT,
				IP: address(link, end, v6).Addr().AsSlice(), HardwareAddr: n.link(peer, peerDevice).Attrs().HardwareAddr,
			}))
		}
	}
	for link := range 4 {
		know(chain[link], "east", chain[link+1], "west", link, 2)
		know(chain[link+1], "west", chain[link], "east", link, 1)
	}
	know(n.r2, "round", n.b, "round", 4, 2)
}

func (n *network) must(errs ...error) {
	n.Helper()
	if err := errors.Join(errs...); err != nil {
		n.Fatal(err)
	}
}

func (n *network) link(ns *namespace.Namespace, name string) netlink.Link {
	link, err := ns.Netlink.LinkByName(name)
	n.must(err)
	return link
}

func (n *network) run(ns *namespace.Namespace, command string) string {
	n.Helper()
	words := strings.Fields(command)
	// Standard error is left out: ip complains there of namespaces that other tests are making.
	p := n.spawn(ns, testenv.Program(n, words[0]), words[1:]...)
	if p.exitCode() != 0 {
		n.Fatalf("%s: %s", command, &p.stderr)
	}
	return p.stdout.String()
}

// domain describes the agents. Settings are more keys of the "agent" section,
// and the routers named in queues manage a queue on their east port.
type domain struct {
	settings string
	queues   []string
	queue    string
}

func (d domain) yaml() string {
	queue := func(router string) string {
		for _, name := range d.queues {
			if name == router {
				return ", queues: [{port: east, " + d.queue + "}]"
			}
		}
		return ""
	}
	return `
nodes:
  - {id: 1, name: r1, ports: {1: west, 2: east}}
  - {id: 2, name: r2, ports: {1: west, 2: east}}
  - {id: 3, name: r3, ports: {1: west, 2: east}}
slos:
  - {name: east, match: {dport: 9000}, latency: {max: 20ms}, loss: 1%}
agent:
  ` + strings.ReplaceAll(d.settings, "; ", "\n  ") + `
  nodes:
    - {node: r1, edge: [west], core: [east], sinks: [10.0.0.0/24, "fd00:0::/64"]` + queue("r1") + `}
    - {node: r2, core: [west, east]` + queue("r2") + `}
    - {node: r3, edge: [east], core: [west], sinks: [10.0.3.0/24, "fd00:3::/64"]` + queue("r3") + `}
`
}

// config makes leases outlast the test unless the settings give a timeout, so
// that what is tagged does not depend on how long the machine stalls.
func (n *network) config(d domain) *config.Config {
	cfg, err := config.Parse("test", []byte(d.yaml()))
	n.must(err)
	cfg.Agent.AckTimeout = cmp.Or(cfg.Agent.AckTimeout, time.Hour)
	return cfg
}

func (n *network) router(name string) *namespace.Namespace {
	return map[string]*namespace.Namespace{"r1": n.r1, "r2": n.r2, "r3": n.r3}[name]
}

// start runs agents in this process, on the routers named or else on all three.
func (n *network) start(d domain, routers ...string) []*agent.Agent {
	n.Helper()
	return n.startWith(n.config(d), routers...)
}

func (n *network) startWith(cfg *config.Config, routers ...string) []*agent.Agent {
	n.Helper()
	if len(routers) == 0 {
		routers = []string{"r1", "r2", "r3"}
	}
	agents, errs := make([]*agent.Agent, len(routers)), make([]error, len(routers))
	var starting sync.WaitGroup
	for i, name := range routers {
		starting.Go(func() {
			agents[i], errs[i] = agent.Start(agent.Options{
				Config: cfg, Node: name, Namespace: n.router(name), Send: n.receive, Warn: func(text string) { n.Errorf("%s warns: %s", name, text) },
			})
		})
	}
	starting.Wait()
	for _, a := range agents {
		if a != nil {
			n.Cleanup(func() { n.must(a.Close()) })
		}
	}
	n.must(errs...)
	return agents
}

func (n *network) eventually(what string, done func() bool) {
	n.Helper()
	for deadline := time.Now().Add(4 * time.Minute); !done(); time.Sleep(5 * time.Millisecond) {
		if time.Now().After(deadline) {
			n.Fatalf("gave up waiting until %s", what)
		}
	}
}

// stream is a UDP flow from a to b, by default to port 9000.
type stream struct {
	*network
	out            *net.UDPConn
	sent           uint64
	received, bent atomic.Uint64
	lastSize       atomic.Int64
}

func (n *network) stream(to netip.Addr) *stream { return n.streamTo(netip.AddrPortFrom(to, 9000)) }

func (n *network) streamTo(to netip.AddrPort) *stream {
	s, at := &stream{network: n}, net.UDPAddrFromAddrPort(to)
	var in *net.UDPConn
	n.must(n.b.Do(func() (err error) {
		if in, err = net.ListenUDP("udp", at); err != nil {
			return err
		}
		raw, _ := in.SyscallConn()
		return raw.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 16<<20) })
	}))
	n.must(n.a.Do(func() (err error) { s.out, err = net.DialUDP("udp", nil, at); return err }))
	var reading sync.WaitGroup
	reading.Go(func() {
		for b := make([]byte, 65536); ; {
			size, err := in.Read(b)
			if err != nil {
				return
			}
			if !bytes.Equal(b[:size], payload(size)) {
				s.bent.Add(1)
			}
			s.received.Add(1)
			s.lastSize.Store(int64(size))
		}
	})
	n.Cleanup(func() {
		n.must(in.Close(), s.out.Close())
		reading.Wait()
		if s.bent.Load() > 0 {
			n.Errorf("%d datagrams arrived changed", s.bent.Load())
		}
	})
	return s
}

func payload(size int) []byte { return bytes.Repeat([]byte{byte(size)}, size) }

func (s *stream) send(count, size int) {
	for range count {
		// An ICMP error about an earlier datagram fails one write.
		if _, err := s.out.Write(payload(size)); err != nil {
			_, err = s.out.Write(payload(size))
			s.must(err)
		}
		s.sent++
	}
}

// counted is an agent in this process or in another.
type counted interface{ Stats() agent.Stats }

// sendUntilTagged sends until the source tags datagrams of this size.
func (s *stream) sendUntilTagged(source counted, size int) {
	s.Helper()
	before := source.Stats().Tagged
	s.eventually("the source tags", func() bool {
		s.send(1, size)
		return source.Stats().Tagged > before
	})
}

// sendUntilUntagged sends until the source stops for want of an answer.
func (s *stream) sendUntilUntagged(source counted, size int) {
	s.Helper()
	before := source.Stats().Untagged.Unacknowledged
	s.eventually("the source stops tagging", func() bool {
		s.send(1, size)
		return source.Stats().Untagged.Unacknowledged > before
	})
}

func (s *stream) allArrive() {
	s.Helper()
	s.eventually(fmt.Sprint("all ", s.sent, " datagrams arrive"), func() bool { return s.received.Load() == s.sent })
}

// forgetLosses waits for a datagram of a new size, after which no earlier one is on its way.
func (s *stream) forgetLosses() {
	s.Helper()
	size := int(s.lastSize.Load()) + 1
	s.send(1, size)
	s.eventually("a last datagram arrives", func() bool { return s.lastSize.Load() == int64(size) })
	s.sent = s.received.Load()
}

// overflow sends until a queue has dropped a good many, however slow the sender is.
func (s *stream) overflow(ns *namespace.Namespace, device string) {
	s.Helper()
	s.eventually("the queue overflows", func() bool {
		s.send(200, 1000)
		return s.qdiscDrops(ns, device) >= 100
	})
}

// qdiscDrops is the root qdisc's own counter.
func (n *network) qdiscDrops(ns *namespace.Namespace, device string) uint64 {
	qdiscs, err := ns.Netlink.QdiscList(n.link(ns, device))
	n.must(err)
	return uint64(qdiscs[0].Attrs().Statistics.Queue.Drops)
}
