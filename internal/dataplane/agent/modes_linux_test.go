package agent_test

import (
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/model"
)

const wholePath = "1:1/2 2:1/2 3:1/2"

var allQueues = []string{"r1", "r2", "r3"}

func (n *network) stop(agents []*agent.Agent) {
	for _, a := range agents {
		n.must(a.Close())
	}
}

// awaitLoss waits out the time for which missing packets may only be late.
func (n *network) awaitLoss(lost uint64) {
	n.Helper()
	n.eventually("the collector finds the loss", func() bool {
		time.Sleep(100 * time.Millisecond)
		return n.findings(n, 9000).lost >= lost
	})
}

func TestEveryModeMeasuresEveryPacket(t *testing.T) {
	for _, mode := range []string{"pathwise", "int-md", "postcards"} {
		for _, queues := range [][]string{nil, allQueues} {
			t.Run(fmt.Sprint(mode, queues), func(t *testing.T) {
				t.Parallel()
				n := newNetwork(t)
				agents := n.start(domain{settings: "mode: " + mode, queues: queues, queue: "rate: 1Gbit/s, limit: 2MB"})
				var sent uint64
				for _, to := range []netip.Addr{b4, b6} {
					s, fullSize := n.stream(to), 1500-48
					if mode != "postcards" {
						s.sendUntilTagged(agents[0], fullSize)
					}
					for size := 8; size <= fullSize; size += 19 {
						s.send(1, size)
					}
					s.allArrive()
					sent += s.sent
				}
				n.stop(agents)

				source, sink, measured := agents[0].Stats(), agents[2].Stats(), sent
				if mode == "postcards" {
					n.closeUp()
				} else {
					measured = source.Tagged
					if sink.Stray > 0 || source.Tagged+source.Untagged.Unacknowledged != sent || sink.Stripped != measured || measured < 100 {
						t.Errorf("of %d sent, the source has %v, and the sink %v", sent, source, sink)
					}
				}
				if f := n.findings(t, 9000); f.paths[wholePath] != measured || f.lost != 0 || len(f.drops) != 0 {
					t.Errorf("want %d packets on %s, got %+v", measured, wholePath, f)
				}
			})
		}
	}
}

// A burst overflows a slow queue at each router in turn. The wait at its end
// is the limit over the rate: 200 ms.
func TestLossEqualsTheQdiscsCounter(t *testing.T) {
	for _, c := range []struct {
		mode, at string
		managed  bool
	}{
		{"pathwise", "r1", false}, {"pathwise", "r2", false}, {"pathwise", "r3", false},
		{"pathwise", "r1", true}, {"pathwise", "r2", true}, {"pathwise", "r3", true},
		{"int-md", "r2", false}, {"int-md", "r3", false}, {"postcards", "r2", true},
	} {
		t.Run(fmt.Sprint(c), func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			router, device := n.router(c.at), "east"
			n.must(router.Sysctl("net/ipv6/conf/east/disable_ipv6", "1")) // or the queue may drop its chatter too
			d := domain{settings: "mode: " + c.mode, queue: "rate: 4Mbit/s, limit: 100kB"}
			if c.managed {
				d.queues, device = []string{c.at}, fmt.Sprint("hopsqi", n.link(router, "east").Attrs().Index)
			} else {
				n.must(router.Shape("east", 4e6, 100e3))
			}
			agents, s := n.start(d), n.stream(b4)
			if c.mode != "postcards" {
				s.sendUntilTagged(agents[0], 1000)
			}
			s.overflow(router, device)
			lost := func() uint64 { return s.sent - s.received.Load() }
			lostTrials := func() uint64 { return agents[0].Stats().TrialsSent - agents[2].Stats().TrialsReceived }
			n.eventually("the queue drains", func() bool { return lost()+lostTrials() == n.qdiscDrops(router, device) })
			s.send(1, 1000) // shows the sink the gap before it
			n.eventually("the last datagram arrives", func() bool { return lost()+lostTrials() == n.qdiscDrops(router, device) })
			n.awaitLoss(lost())
			n.stop(agents)

			f, dropped := n.findings(t, 9000), n.qdiscDrops(router, device)
			if reported := f.drops[c.at[1:]+"/2 queue full (QDISC_DROP)"]; reported != dropped || f.lost != lost() {
				t.Errorf("the qdisc dropped %d and the flow lost %d, but the reports say %v and %d", dropped, lost(), f.drops, f.lost)
			}
			// A busy machine can only make the wait longer, and only a managed queue would see that.
			if f.delay.Max < 150*time.Millisecond || !c.managed && f.delay.Max > 2*time.Second {
				t.Errorf("the longest wait is given as %s, and was about 200ms", f.delay.Max)
			}
		})
	}
}

func TestAgentsAtTheTwoEndsSeeWhatLiesBetween(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	n.must(n.r2.Shape("east", 4e6, 100e3))
	agents, s := n.start(domain{}, "r1", "r3"), n.stream(b6)
	s.sendUntilTagged(agents[0], 1000)
	s.overflow(n.r2, "east")
	drained := func() bool {
		return s.sent-s.received.Load()+agents[0].Stats().TrialsSent-agents[1].Stats().TrialsReceived == n.qdiscDrops(n.r2, "east")
	}
	n.eventually("the queue drains", drained)
	s.send(1, 1000)
	n.eventually("the last datagram arrives", drained)
	n.awaitLoss(s.sent - s.received.Load())
	n.stop(agents)

	f := n.findings(t, 9000)
	if lost := s.sent - s.received.Load(); lost == 0 || f.lost != lost || f.paths["1:1/2 3:1/2"] != agents[1].Stats().Stripped {
		t.Errorf("%d were lost between r1 and r3, and the reports say %+v", lost, f)
	}
	if !f.kinds[model.AboveFloor] || f.delay.Max < 150*time.Millisecond {
		t.Errorf("want about 200ms above the floor, got %s of kinds %v", f.delay.Max, f.kinds)
	}
}

func TestDropsAreExplainedInWords(t *testing.T) {
	for _, c := range []struct{ mode, fault, want string }{
		{"pathwise", "ip route replace blackhole 10.0.3.0/24", "2 blackhole route (NOT_SPECIFIED)"},
		{"pathwise", "ip route del 10.0.3.0/24", "2 no route (IP_INNOROUTES)"},
		{"int-md", "ip route replace prohibit 10.0.3.0/24", "2 prohibit route (NOT_SPECIFIED)"},
		{"postcards", "nft add table ip t ; add chain ip t c { type filter hook forward priority 0 ; policy drop ; }", "2 firewall rule (NETFILTER_DROP)"},
		{"postcards; reports_per_s: 1", "ip route del 10.0.3.0/24", "2 no route (IP_INNOROUTES)"},
	} {
		t.Run(c.mode+" "+c.want, func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			agents, s := n.start(domain{settings: "mode: " + c.mode}), n.stream(b4)
			if !strings.HasPrefix(c.mode, "postcards") {
				s.sendUntilTagged(agents[0], 100)
			}
			s.allArrive()
			n.run(n.r2, c.fault)
			s.send(25, 100)
			n.eventually("the drops are traced", func() bool { return agents[1].Stats().Drops >= 25 })
			n.stop(agents)
			// Some kernels give the reason for these routes themselves, so only the words are compared.
			want, _, _ := strings.Cut(c.want, "(")
			f := n.findings(t, 9000)
			for reason, count := range f.drops {
				if len(f.drops) == 1 && strings.HasPrefix(reason, want) && count == 25 {
					return
				}
			}
			t.Errorf("want 25 of %q, got %v", c.want, f.drops)
		})
	}
}
