package probe_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/probe"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

// chain plays the switches a - b - c and their collector. It takes probes from
// a real socket, and unwraps them with another project's parser.
type chain struct {
	// These say whether a probe is lost on the link after a or b, whether the
	// first switch fails to unwrap it, and whether c's copy of it is lost.
	losesFirst, loses, staysWrapped, copyLost func(index, sport uint16) bool
	// silent is a switch that makes no copies, and unnumbered copies have no sequence numbers.
	silent     byte
	unnumbered bool
	// loops has b send the hosts' packets back to a.
	loops bool

	socket   syscall.RawConn
	runs     [][]model.ProbeCopy
	received int
	fromC    model.ProbeCopy
}

const linkDelay = 4 * time.Millisecond

func (c *chain) OpenRun(context.Context) (uint64, error) {
	c.runs = append(c.runs, nil)
	return uint64(len(c.runs) - 1), nil
}

// Copies first carries all that has been sent, so no copy is ever late.
func (c *chain) Copies(_ context.Context, run uint64, skip int) (api.ProbeRun, error) {
	err := c.socket.Control(func(fd uintptr) {
		for b := make([]byte, 2000); ; {
			n, err := unix.Read(int(fd), b)
			if err != nil {
				return
			}
			c.carry(b[:n])
		}
	})
	return api.ProbeRun{Copies: slices.Clone(c.runs[run][skip:])}, err
}

func (c *chain) carry(b []byte) {
	c.received++
	p := gopacket.NewPacket(b, layers.LayerTypeIPv4, gopacket.Default)
	var headers []*layers.IPv4
	for _, l := range p.Layers() {
		if ip, ok := l.(*layers.IPv4); ok {
			headers = append(headers, ip)
		}
	}
	udp := p.TransportLayer().(*layers.UDP)
	s, _ := stamp.Parse(udp.Payload)
	befalls := func(fault func(index, sport uint16) bool) bool {
		return fault != nil && fault(s.Index, uint16(udp.SrcPort))
	}
	at, now := headers[0].DstIP[3], model.Time(0)
	for headers[0].TTL > 0 {
		seen := model.ProbeCopy{
			Time: now, From: net.IP{192, 0, 2, at}.String(), Index: s.Index, Wraps: uint8(len(headers) - 1), TTL: headers[0].TTL, Numbered: !c.unnumbered,
		}
		if at == 3 && befalls(c.copyLost) {
			c.fromC.Lost++
			return
		} else if at == 3 {
			c.fromC.Received++
			seen.Received, seen.Lost = c.fromC.Received, c.fromC.Lost
		}
		if at != c.silent {
			c.runs[s.Run] = append(c.runs[s.Run], seen)
		}
		if len(headers) > 1 && headers[0].DstIP[3] == at {
			if befalls(c.staysWrapped) {
				return
			}
			headers = headers[1:]
		}
		to := min(headers[0].DstIP[3], 3) // hosts lie behind c
		if c.loops && at == 2 {
			to = 1
		}
		if to == at || at == 1 && befalls(c.losesFirst) || at == 2 && to == 3 && befalls(c.loses) {
			return
		}
		if headers[0].TTL--; to > at {
			at++
		} else {
			at--
		}
		now = now.Add(linkDelay)
	}
}

func (c *chain) run(t *testing.T, tunnel probe.Tunnel, do func(*probe.Prober, probe.Target) (*probe.Report, error)) *probe.Report {
	testenv.Root(t)
	t.Parallel()
	cfg, err := config.Parse("test", []byte(`nodes: [{name: a, address: 192.0.2.1}, {name: b, address: 192.0.2.2}, {name: c, address: 192.0.2.3}]`))
	if err != nil {
		t.Fatal(err)
	}
	ns, err := namespace.Create(namespace.UniqueName("hopsight-test"))
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = ns.Delete() }()
	var r *probe.Report
	err = errors.Join(ns.AddAddress("lo", netip.MustParsePrefix("192.0.2.1/24")), ns.Do(func() error {
		socket, err := net.ListenIP(map[probe.Tunnel]string{probe.IPinIP: "ip4:4", probe.GRE: "ip4:47"}[tunnel], nil)
		if err != nil {
			return err
		}
		defer socket.Close()
		if c.socket, err = socket.SyscallConn(); err != nil {
			return err
		}
		_ = c.socket.Control(func(fd uintptr) { _ = unix.SetsockoptInt(int(fd), unix.SOL_SOCKET, unix.SO_RCVBUFFORCE, 4<<20) })
		p := &probe.Prober{Config: cfg, Collector: c, Tunnel: tunnel, Rate: 1000, Wait: 200 * time.Millisecond}
		flow, _ := probe.ParseFlow(strings.Fields("udp 198.51.100.8:1000 198.51.100.9:2000"), cfg)
		r, err = do(p, probe.Target{Flow: flow, Route: []*config.Node{&cfg.Nodes[0]}, End: cfg.Nodes[2].ID})
		return err
	}))
	if err != nil {
		t.Fatal(err)
	}
	if r.Sent != c.received {
		t.Errorf("it says that it sent %d probes, and %d came", r.Sent, c.received)
	}
	return r
}

func TestSwitchesAreTimedByTheArrivalOfCopies(t *testing.T) {
	for _, tunnel := range []probe.Tunnel{probe.IPinIP, probe.GRE} {
		t.Run(string(tunnel), func(t *testing.T) {
			r := new(chain).run(t, tunnel, func(p *probe.Prober, to probe.Target) (*probe.Report, error) {
				return p.Latency(t.Context(), to, time.Second)
			})
			if r.State != probe.Healthy || len(r.Links) != 2 || r.Links[1].From != "b" || r.Links[1].Timed != 20 || r.Links[1].Median != 2*linkDelay {
				t.Errorf("%+v", r)
			}
		})
	}
	t.Run("one came back", func(t *testing.T) {
		r := (&chain{losesFirst: func(index, _ uint16) bool { return index > 0 }}).run(t, probe.IPinIP, func(p *probe.Prober, _ probe.Target) (*probe.Report, error) {
			return p.Bounce(t.Context(), &p.Config.Nodes[0], &p.Config.Nodes[1], linkDelay)
		})
		if r.State != probe.Unknown || r.Links[0].Timed != 1 {
			t.Errorf("%+v", r)
		}
	})
	t.Run("not neighbours", func(t *testing.T) {
		r := new(chain).run(t, probe.IPinIP, func(p *probe.Prober, _ probe.Target) (*probe.Report, error) {
			return p.Bounce(t.Context(), &p.Config.Nodes[0], &p.Config.Nodes[2], time.Second)
		})
		if r.State != probe.Unknown {
			t.Errorf("%+v", r)
		}
	})
}

func TestDropVerdicts(t *testing.T) {
	tenth := func(index, _ uint16) bool { return index%10 == 5 }
	all := func(_, _ uint16) bool { return true }
	// As after an incident on the link from b to c.
	fromB := func(p *probe.Prober, to *probe.Target) {
		to.First, to.Route, to.Next = to.Route[0], []*config.Node{&p.Config.Nodes[1]}, to.End
	}
	for name, c := range map[string]struct {
		chain  *chain
		adjust func(*probe.Prober, *probe.Target)
		state  probe.State
		says   string
	}{
		"passing":   {&chain{}, nil, probe.Healthy, "all 100 probes got through"},
		"random":    {&chain{loses: tenth}, nil, probe.Faulty, "10 of 100 probes (10%) were lost at b towards c"},
		"one flow":  {&chain{loses: func(_, sport uint16) bool { return sport == 1000 }}, nil, probe.Faulty, "tied to certain flows"},
		"all flows": {&chain{loses: all}, nil, probe.Faulty, "not tied to the flow's source port"},
		"heavy":     {&chain{loses: func(index, _ uint16) bool { return index%23 != 22 }}, nil, probe.Faulty, "heavy and random"},
		"one probe": {&chain{loses: all}, func(p *probe.Prober, _ *probe.Target) { p.Count = 1 }, probe.Unknown, "of only 1 probe"},
		"a flap":    {&chain{loses: func(index, _ uint16) bool { return index/10 == 4 }}, nil, probe.Unknown, "in only 1 spell"},

		"lost copies":            {&chain{copyLost: tenth}, nil, probe.Unknown, "of its copies"},
		"lost unnumbered copies": {&chain{copyLost: tenth, unnumbered: true}, nil, probe.Unknown, "c does not number its copies"},
		"copies that stop":       {&chain{copyLost: func(index, _ uint16) bool { return index > 50 }}, nil, probe.Unknown, "in only 1 spell"},
		"a silent first switch":  {&chain{losesFirst: tenth, silent: 1}, nil, probe.Unknown, "may have been lost after it"},
		"a half-silent loop":     {&chain{loops: true, silent: 1}, nil, probe.Faulty, "went round b -> b"},

		"none unwrapped": {&chain{staysWrapped: all}, nil, probe.Unknown, "no probe was seen unwrapped"},
		"some unwrapped": {&chain{staysWrapped: tenth}, nil, probe.Unknown, "may not have unwrapped them"},

		"from the suspect":   {&chain{loses: tenth}, fromB, probe.Faulty, "were lost at b towards c"},
		"a hole at the same": {&chain{loses: all}, fromB, probe.Faulty, "vanished at b towards c"},
		"before the suspect": {&chain{losesFirst: func(_, sport uint16) bool { return sport == 1000 }}, fromB, probe.Faulty, "vanished at a towards b"},
		"another way": {&chain{}, func(_ *probe.Prober, to *probe.Target) { to.Next = model.NodeID(9) },
			probe.Unknown, "the suspected link was not tested"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.chain.run(t, probe.IPinIP, func(p *probe.Prober, to probe.Target) (*probe.Report, error) {
				if p.Count = 100; c.adjust != nil {
					c.adjust(p, &to)
				}
				return p.Drop(t.Context(), to)
			})
			if r.State != c.state || !strings.Contains(r.Verdict, c.says) {
				t.Errorf("%s: %s", r.State, r.Verdict)
			}
		})
	}
	t.Run("dry run", func(t *testing.T) {
		r := new(chain).run(t, probe.IPinIP, func(p *probe.Prober, to probe.Target) (*probe.Report, error) {
			p.DryRun = true
			return p.Drop(t.Context(), to)
		})
		if r.State != probe.Planned || r.Sent != 0 {
			t.Errorf("%+v", r)
		}
	})
}
