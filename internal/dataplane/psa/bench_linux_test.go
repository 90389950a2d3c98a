package psa_test

import (
	"context"
	"fmt"
	"io"
	"net/netip"
	"os"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/bmv2"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/testenv"
)

var sourceDir string

func TestMain(m *testing.M) {
	m.Run()
	if sourceDir != "" {
		os.RemoveAll(sourceDir)
	}
}

func needsP4(t *testing.T) {
	t.Helper()
	if err := bmv2.Installed(); err != nil {
		t.Skip(err)
	}
}

type program struct{ path, warnings string }

var compileOnce = sync.OnceValues(func() (p program, err error) {
	if sourceDir, err = os.MkdirTemp("", "hopsight-p4"); err == nil {
		p.path, p.warnings, err = bmv2.Build(context.Background(), sourceDir)
	}
	return p, err
})

func compiled(t *testing.T) program {
	t.Helper()
	needsP4(t)
	p, err := compileOnce()
	must(t, err)
	return p
}

// The bench's switch has two ports of each kind.
const edgeIn, edgeOut, coreIn, coreOut = 1, 2, 3, 4

const benchConfig = `
nodes:
  - {id: 7, name: here, ports: {1: e1, 2: e2, 3: c3, 4: c4}}
  - {id: 8, name: there, ports: {1: e1}}
slos:
  - {name: tight, match: {dport: 443}, latency: {p50: 8ms, max: 30ms}}
  - {name: loose, match: {dport: 53}, latency: {max: 1s}}
agent:
  min_ttl: 2
  nodes:
    - {node: here, edge: [e1, e2], core: [c3, c4], sinks: [10.1.0.0/16, "2001:db8:1::/48"]}
    - {node: there, edge: [e1], sinks: [10.2.0.0/16, "2001:db8:2::/48"]}
`

// bench is one real switch in a namespace, with the test at the far end of every port.
type bench struct {
	t       *testing.T
	ns      *namespace.Namespace
	config  *config.Config
	node    *psa.Node
	process *bmv2.Process
	ports   map[uint16]io.ReadWriteCloser
	out     chan departure
	*psa.Inspector
}

type departure struct {
	port  uint16
	frame []byte
}

// newBench starts the program with a config, which edit may change.
func newBench(t *testing.T, program string, links psa.Links, edit func(*config.Config)) *bench {
	t.Helper()
	testenv.Root(t)
	b := &bench{t: t, config: parse(t, benchConfig), ports: map[uint16]io.ReadWriteCloser{}, out: make(chan departure, 1<<12)}
	if edit != nil {
		edit(b.config)
	}
	var err error
	b.ns, err = namespace.Create(namespace.UniqueName("hopsight-p4"))
	must(t, err)
	t.Cleanup(func() { must(t, b.ns.Delete()) })
	_ = b.ns.Sysctl("net/ipv6/conf/default/disable_ipv6", "1") // its chatter would be the only other traffic
	must(t, b.ns.Sysctl("net/ipv4/ip_forward", "0"))
	names := map[uint16]string{}
	for port := uint16(edgeIn); port <= coreOut; port++ {
		names[port] = fmt.Sprint("port", port)
		must(t, namespace.Connect(b.ns, names[port], b.ns, fmt.Sprint("far", port), 9500))
		for _, etherType := range []uint16{0x0800, 0x86dd} {
			b.ports[port] = b.open(fmt.Sprint("far", port), etherType)
			go b.listen(port, b.ports[port])
		}
	}
	b.process, err = bmv2.Start(t.Context(), b.ns, program, names)
	must(t, err)
	t.Cleanup(func() {
		if err := b.process.Err(); err != nil {
			t.Error(err)
		}
		b.process.Stop()
	})
	b.node, err = psa.NewNode(b.config, "here")
	must(t, err)
	setup, err := b.node.Setup(links)
	must(t, err)
	must(t, b.process.Load(setup))
	return b
}

// newRouter is a bench whose switch is our own, routing 10.1 to edgeOut and 10.2 and 10.3 to coreOut.
func newRouter(t *testing.T, links psa.Links, edit func(*config.Config), to register.Listener) *bench {
	t.Helper()
	b := newBench(t, compiled(t).path, links, edit)
	must(t, b.process.Write(benchRoutes().Tables()))
	b.inspect(to)
	return b
}

func benchRoutes() *psa.Forwarding {
	f := &psa.Forwarding{Routes: map[netip.Prefix][]uint16{}}
	for network, port := range map[int]uint16{here: edgeOut, there: coreOut, nobody: coreOut} {
		f.Routes[netip.MustParsePrefix(fmt.Sprintf("10.%d.0.0/16", network))] = []uint16{port}
		f.Routes[netip.MustParsePrefix(fmt.Sprintf("2001:db8:%d::/48", network))] = []uint16{port}
	}
	return f
}

func (b *bench) inspect(to register.Listener) {
	var err error
	b.Inspector, err = psa.Inspect(b.open(bmv2.ExporterInterface, psa.EtherType), b.node, to)
	must(b.t, err)
}

func (b *bench) open(name string, etherType uint16) (port io.ReadWriteCloser) {
	must(b.t, b.ns.Do(func() (err error) {
		port, err = psa.OpenPort(name, etherType)
		return err
	}))
	b.t.Cleanup(func() { _ = port.Close() })
	return port
}

func (b *bench) listen(port uint16, from io.Reader) {
	for buffer := make([]byte, 1<<14); ; {
		n, err := from.Read(buffer)
		if err != nil {
			return
		}
		b.out <- departure{port, slices.Clone(buffer[:n])}
	}
}

func (b *bench) send(port uint16, ip []byte) {
	b.t.Helper()
	_, err := b.ports[port].Write(framed(ip))
	must(b.t, err)
}

func (b *bench) next() (d departure) {
	b.t.Helper()
	select {
	case d = <-b.out:
	case <-time.After(time.Minute):
		b.t.Fatalf("nothing left the switch (%v)", b.process.Err())
	}
	return d
}

// receive returns the next packet to leave, from its IP header on.
func (b *bench) receive(port uint16) []byte {
	b.t.Helper()
	d := b.next()
	if d.port != port {
		b.t.Fatalf("a packet left by port %d, want %d: %x", d.port, port, d.frame)
	}
	return d.frame[ethernetLen:]
}

// pass sends a packet through, and delivers the letters that it caused.
func (b *bench) pass(in, out uint16, ip []byte) []byte {
	b.t.Helper()
	b.send(in, ip)
	left := b.receive(out)
	must(b.t, b.Drain())
	return left
}

// until delivers letters until something has been heard.
func (b *bench) until(what string, done func() bool) {
	b.t.Helper()
	eventually(b.t, what, func() bool {
		must(b.t, b.Drain())
		return done()
	})
}
