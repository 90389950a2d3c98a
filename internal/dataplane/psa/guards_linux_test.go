package psa_test

import (
	"bytes"
	"math/rand/v2"
	"net/netip"
	"slices"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

func TestOnlyWhatIsWatchedAndSafeIsTagged(t *testing.T) {
	b := newRouter(t, psa.Links{}, func(c *config.Config) {
		c.Agent.MinTTL = 16
		c.Agent.Watch = []model.Match{{Src: netip.MustParsePrefix("::/0"), SrcPort: &model.PortRange{Low: 0, High: 9}}}
	}, newDiary())
	random := rand.New(rand.NewPCG(1, 1))
	for name, c := range map[string]struct {
		shape
		tagged, counted bool
	}{
		"under an objective": {shape{network: there, proto: tcp, sport: 1, dport: 443, payload: 1440}, true, true},
		"watched":            {shape{network: there, v6: true, proto: udp, sport: 9, dport: 1, payload: 20}, true, true},
		"another port":       {shape{network: there, v6: true, proto: udp, sport: 10, dport: 1, payload: 20}, false, false},
		"another version":    {shape{network: there, proto: udp, sport: 9, dport: 1, payload: 20}, false, false},
		"no ports":           {shape{network: there, v6: true, proto: 58, payload: 20}, false, false},
		"no sink":            {shape{network: nobody, proto: tcp, sport: 1, dport: 443, payload: 20}, false, false},
		"too big":            {shape{network: there, proto: tcp, sport: 2, dport: 443, payload: 1441}, false, true},
		"low TTL":            {shape{network: there, proto: tcp, sport: 3, dport: 443, payload: 20, ttl: 15}, false, true},
		"options":            {shape{network: there, proto: tcp, sport: 4, dport: 443, payload: 20, options: 1}, false, true},
		"the tags' own port": {shape{network: there, v6: true, proto: udp, sport: 1, dport: pathwise.DefaultPort, payload: 80}, false, false},
	} {
		ip := c.bytes(random)
		if got := b.pass(edgeIn, coreOut, ip); c.tagged != (len(got) == len(ip)+pathwise.Overhead) || !c.tagged && !bytes.Equal(got, routed(ip)) {
			t.Errorf("%s: it left as %x", name, got)
		}
		var reg register.Source
		if flow, _ := flowOf(ip); b.ReadSource(&flow, &reg) != c.counted || c.counted && (reg.Untagged == 0) != c.tagged {
			t.Errorf("%s: its register is %+v", name, reg)
		}
	}
}

func TestDropsAreToldWithTheirReasons(t *testing.T) {
	told, random := newDiary(), rand.New(rand.NewPCG(1, 1))
	b, routes := newRouter(t, psa.Links{}, nil, told), benchRoutes()
	routes.Rules = []psa.Rule{{Match: model.Match{DstPort: &model.PortRange{Low: 22, High: 22}}, Share: 1}}
	must(t, b.process.Write(routes.Tables()))
	for i, c := range []struct {
		in     uint16
		shape  shape
		tagged bool
		want   register.Drop
	}{
		{edgeIn, shape{network: unrouted}, false, register.Drop{Port: pathwise.NoPort, Reason: "no route"}},
		{coreIn, shape{network: there, v6: true, ttl: 1}, true, register.Drop{Port: pathwise.NoPort, Class: pathwise.ExpiredDrop, Reason: "TTL expired", Hops: 3, Source: 8, Path: 5}},
		{coreIn, shape{network: here, dport: 22}, true, register.Drop{Port: edgeOut, Reason: "firewall rule", Hops: 3, Source: 8, Path: 5}},
		{edgeIn, shape{network: there}, true, register.Drop{Port: coreOut, Reason: "brought a tag from outside the domain"}},
	} {
		c.shape.proto, c.shape.payload = tcp, 40
		ip := c.shape.bytes(random)
		c.want.Count = 1
		c.want.Flow, c.want.HasFlow = flowOf(ip)
		if c.tagged {
			ip, _ = upstream().Source(ip, 0)
			edit(ip, func(h *pathwise.Header) { h.Hops, h.Path = 3, 5 })
		}
		b.send(c.in, ip)
		if b.until(c.want.Reason, func() bool { return len(told.drops) > i }); told.drops[i] != c.want {
			t.Errorf("the switch told of\n%+v, want\n%+v", told.drops[i], c.want)
		}
	}
	// None of those left, and between two edge ports a tag is only payload.
	foreign, _ := upstream().Source(shape{network: here, proto: tcp, payload: 40}.bytes(random), 0)
	if got := b.pass(edgeIn, edgeOut, foreign); !bytes.Equal(got, routed(foreign)) {
		t.Errorf("a tag from outside left as %x", got)
	}
}

func TestAFullQueueIsSeenAsDrops(t *testing.T) {
	const burst = 100
	told := newDiary()
	b := newRouter(t, psa.Links{}, func(c *config.Config) {
		c.Agent.Nodes[0].Queues = []config.AgentQueue{{Port: "c4", Rate: 10 * 8 * psa.DefaultFrame, Limit: 3 * psa.DefaultFrame}}
	}, told)
	ip := shape{network: there, proto: udp, sport: 1, dport: 2, payload: 100}.bytes(rand.New(rand.NewPCG(1, 1)))
	for range burst {
		b.send(edgeIn, ip)
	}
	// A gap shows when a later packet gets through, which sooner or later one does.
	var last pathwise.Header
	left, contended := uint32(0), false
	for last.Packets <= burst {
		must(t, last.Parse(tagOf(b.receive(coreOut))))
		left, contended = left+1, contended || last.Contended == 1
		b.send(edgeIn, ip)
	}
	var dropped uint64
	b.until("the drops", func() bool {
		for _, d := range told.drops {
			if dropped += d.Count; d.Class != pathwise.QueueDrop || d.Port != coreOut {
				t.Fatalf("the switch told of %+v", d)
			}
		}
		told.drops = nil
		return dropped >= uint64(last.Packets-left)
	})
	// Packets that are still in the queue may since have shown more.
	if port := b.ReadPorts(nil)[coreOut-1]; dropped == 0 || !contended || port.Drops < dropped || dropped > uint64(last.Packets-left)+3 {
		t.Errorf("%d of %d left, %d were told as dropped, contended is %v, and the port is %+v", left, last.Packets, dropped, contended, port)
	}
}

func TestAFlowIsToldOfThoughTheQueueDropsItsFirstPacket(t *testing.T) {
	const flows = 100
	told, random := newDiary(), rand.New(rand.NewPCG(1, 1))
	b := newRouter(t, psa.Links{}, func(c *config.Config) {
		c.Agent.Nodes[0].Queues = []config.AgentQueue{{Port: "c4", Rate: 10 * 8 * psa.DefaultFrame, Limit: 3 * psa.DefaultFrame}}
	}, told)
	send := func(sport uint16) {
		b.send(edgeIn, shape{network: there, proto: udp, sport: sport, dport: 2, payload: 100}.bytes(random))
	}
	for sport := range uint16(flows) {
		send(sport)
	}
	// The queue has dropped most of those. Each flow that gets a second packet through must be told of all the same.
	for sport, seconds := uint16(flows-1), 0; seconds < 5; sport-- {
		var h pathwise.Header
		tag := tagOf(b.receive(coreOut))
		must(t, h.Parse(tag))
		must(t, b.Drain())
		from := be.Uint16(tag[pathwise.Overhead-8:])
		if !slices.ContainsFunc(told.sending, func(f pathwise.Flow) bool { return f.SrcPort == from }) {
			t.Fatalf("packet %d from port %d left, and its flow was not told of", h.Packets, from)
		}
		if h.Packets > 1 {
			seconds++
		}
		send(sport)
	}
}

// A Linux agent at the edge would have let such a tag in.
func TestATagBehindOptionsIsNotBelieved(t *testing.T) {
	told, random := newDiary(), rand.New(rand.NewPCG(1, 1))
	b := newRouter(t, psa.Links{}, nil, told)
	for network, out := range map[byte]uint16{here: edgeOut, there: coreOut} {
		forged, tagged := upstream().Source(shape{network: network, proto: tcp, dport: 22, payload: 40, options: 1}.bytes(random), 0)
		if got := b.pass(coreIn, out, forged); !tagged || !bytes.Equal(got, routed(forged)) {
			t.Errorf("%x left as %x", forged, got)
		}
	}
	if port := b.ReadPorts(nil)[coreIn-1]; len(told.arrivals)+len(told.steps) > 0 || port.Received != [2]uint32{} {
		t.Errorf("it was counted: %+v, %+v, %+v", told.arrivals, told.steps, port)
	}
}

func TestAThousandFlowsAllFindASlot(t *testing.T) {
	b, random := newRouter(t, psa.Links{}, nil, newDiary()), rand.New(rand.NewPCG(1, 1))
	for range 1000 {
		b.pass(edgeIn, edgeOut, shape{network: here, proto: udp, sport: uint16(random.Uint32()), dport: 443, payload: 20}.bytes(random))
	}
	// The sink's slots depend on the clock too, so a rare flow may find none.
	if b.ReadPorts(nil); b.Unmeasured() > 0 || b.Uncounted() > 2 {
		t.Errorf("%d found none at the source, and %d at the sink", b.Unmeasured(), b.Uncounted())
	}
}

func TestAnAgentsTrialIsSwallowedAndPassedOn(t *testing.T) {
	b, source := newRouter(t, psa.Links{}, nil, newDiary()), netip.MustParseAddr("192.0.2.8")
	random := rand.New(rand.NewPCG(1, 1))
	trial := func(network byte) []byte {
		ip, _ := upstream().Source(shape{network: network, proto: tcp, payload: 40}.bytes(random), 0)
		address := source.As16()
		copy(tagOf(ip), slices.Concat([]byte{0xf8, 7, 0, tcp}, make([]byte, 12), address[:]))
		return ip
	}
	if ip := trial(there); !bytes.Equal(b.pass(coreIn, coreOut, ip), routed(ip)) {
		t.Error("a trial was changed in transit")
	}
	b.send(coreIn, trial(here))
	if b.until("the trial", func() bool { return len(b.Trials) > 0 }); b.Trials[0] != source {
		t.Errorf("it is to be answered at %s", b.Trials[0])
	}
	if ip := (shape{network: here, proto: icmp, payload: 8}).bytes(random); !bytes.Equal(b.pass(coreIn, edgeOut, ip), routed(ip)) {
		t.Error("the trial left")
	}
}

func TestEqualRoutesShareConnections(t *testing.T) {
	b, routes, random := newRouter(t, psa.Links{}, nil, newDiary()), benchRoutes(), rand.New(rand.NewPCG(1, 1))
	routes.Routes[netip.MustParsePrefix("10.2.0.0/24")] = []uint16{coreIn, coreOut}
	must(t, b.process.Write(routes.Tables()))
	taken, shares := map[uint16]uint16{}, map[uint16]int{}
	for i := range uint16(400) {
		sport := i % 200
		b.send(edgeIn, shape{network: there, proto: tcp, sport: sport, dport: 443, payload: 20}.bytes(random))
		port := b.next().port
		if before, ok := taken[sport]; ok && before != port {
			t.Fatalf("the connection from port %d took two routes", sport)
		}
		taken[sport] = port
		shares[port]++
	}
	if len(shares) != 2 || min(shares[coreIn], shares[coreOut]) < 140 {
		t.Errorf("the ports had %v packets", shares)
	}
}
