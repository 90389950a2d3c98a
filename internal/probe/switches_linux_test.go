package probe_test

import (
	"context"
	"errors"
	"net"
	"net/netip"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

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
	// loses says whether the link from b to c loses a probe, and copyLost whether c's copy is lost.
	loses, copyLost func(index, sport uint16) bool

	mu       sync.Mutex
	runs     [][]model.ProbeCopy
	received int
	fromC    model.ProbeCopy
}

const linkDelay = 4 * time.Millisecond

func (c *chain) OpenRun(context.Context) (uint64, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.runs = append(c.runs, nil)
	return uint64(len(c.runs) - 1), nil
}

func (c *chain) Copies(_ context.Context, run uint64, skip int) (api.ProbeRun, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return api.ProbeRun{Copies: slices.Clone(c.runs[run][skip:])}, nil
}

func (c *chain) carry(b []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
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
	at, now := headers[0].DstIP[3], model.Time(0)
	for {
		seen := model.ProbeCopy{Time: now, From: net.IP{192, 0, 2, at}.String(), Index: s.Index, Wraps: uint8(len(headers) - 1), TTL: headers[0].TTL}
		if at == 3 && c.copyLost != nil && c.copyLost(s.Index, 0) {
			c.fromC.Lost++
			return
		} else if at == 3 {
			c.fromC.Received++
			seen.Received, seen.Lost = c.fromC.Received, c.fromC.Lost
		}
		c.runs[s.Run] = append(c.runs[s.Run], seen)
		if len(headers) > 1 && headers[0].DstIP[3] == at {
			headers = headers[1:]
		}
		to := min(headers[0].DstIP[3], 3) // hosts lie behind c
		if to == at || at == 2 && to == 3 && c.loses != nil && c.loses(s.Index, uint16(udp.SrcPort)) {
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
		_ = socket.SetReadBuffer(4 << 20)
		go func() {
			for b := make([]byte, 2000); ; {
				n, err := socket.Read(b)
				if err != nil {
					return
				}
				c.carry(b[:n])
			}
		}()
		p := &probe.Prober{Config: cfg, Collector: c, Tunnel: tunnel, Rate: 1000, Wait: 400 * time.Millisecond}
		flow, _ := probe.ParseFlow(strings.Fields("udp 198.51.100.8:1000 198.51.100.9:2000"), cfg)
		r, err = do(p, probe.Target{Flow: flow, Route: []*config.Node{&cfg.Nodes[0]}, End: cfg.Nodes[2].ID})
		return err
	}))
	if err != nil {
		t.Fatal(err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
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
	for name, c := range map[string]struct {
		chain *chain
		state probe.State
		says  string
	}{
		"passing":     {&chain{}, probe.Healthy, "all 100 probes got through"},
		"random":      {&chain{loses: tenth}, probe.Faulty, "10 of 100 probes (10%) were lost at b towards c"},
		"one flow":    {&chain{loses: func(_, sport uint16) bool { return sport == 1000 }}, probe.Faulty, "tied to certain flows"},
		"all flows":   {&chain{loses: func(_, _ uint16) bool { return true }}, probe.Faulty, "not tied to the flow's source port"},
		"lost copies": {&chain{copyLost: tenth}, probe.Unknown, "of its copies"},
	} {
		t.Run(name, func(t *testing.T) {
			r := c.chain.run(t, probe.IPinIP, func(p *probe.Prober, to probe.Target) (*probe.Report, error) {
				p.Count = 100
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
