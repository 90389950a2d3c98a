package agent_test

import (
	"errors"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"
)

func TestNothingIsTaggedWithoutASink(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	source, s := n.start(domain{}, "r1")[0], n.stream(b4)
	n.eventually("some trials have failed", func() bool {
		s.send(1, 500)
		return source.Stats().TrialsSent >= 3
	})
	s.allArrive()
	if stats := source.Stats(); stats.Tagged > 0 || stats.Untagged.Unacknowledged != s.sent {
		t.Errorf("of %d sent: %v", s.sent, stats)
	}
}

// The lease is timed in the kernel, so a busy machine cannot make it last longer.
func TestASourceStopsWithinThreeSecondsOfLosingItsSink(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	source, s := n.start(domain{settings: "ack_timeout: 2.5s"}, "r1", "r3")[0], n.stream(b6)
	s.sendUntilTagged(source, 500)
	n.must(n.r2.Route(address(3, 1, true), address(4, 2, true).Addr()))
	for until := time.Now().Add(3 * time.Second); time.Now().Before(until); time.Sleep(20 * time.Millisecond) {
		s.send(1, 500)
	}
	tagged := source.Stats().Tagged
	s.forgetLosses()
	s.send(10, 500)
	s.allArrive()
	if source.Stats().Tagged != tagged {
		t.Error("the source still tags")
	}
}

// Half of the flows go round the sink, by a hash of their ports.
func TestOnlyFlowsWhosePathReachesTheSinkAreTagged(t *testing.T) {
	for _, to := range []netip.Addr{b4, b6} {
		t.Run(to.String(), func(t *testing.T) {
			t.Parallel()
			n, v6 := newNetwork(t), to.Is6()
			family := map[bool]string{false: "net/ipv4/", true: "net/ipv6/"}[v6]
			n.must(n.r2.Sysctl(family+"fib_multipath_hash_policy", "3"), n.r2.Sysctl(family+"fib_multipath_hash_fields", "0x37"))
			n.run(n.r2, fmt.Sprintf("ip route replace %s nexthop via %s nexthop via %s", address(3, 0, v6), address(2, 2, v6).Addr(), address(4, 2, v6).Addr()))
			agents := n.start(domain{}, "r1", "r3")
			const flows = 40
			var streams []*stream
			for i := range uint16(flows) {
				streams = append(streams, n.streamTo(netip.AddrPortFrom(to, 9000+i)))
			}
			n.eventually("some flows are tagged, and others have been tried again", func() bool {
				for _, s := range streams {
					s.send(1, 500)
				}
				source := agents[0].Stats()
				return source.Tagged > 10*flows && source.TrialsSent > flows && source.TrialsSent > agents[1].Stats().TrialsReceived
			})
			for _, s := range streams {
				s.allArrive()
			}
			if tagged, stripped := agents[0].Stats().Tagged, agents[1].Stats().Stripped; tagged != stripped {
				t.Errorf("%d were tagged, and %d reached the sink", tagged, stripped)
			}
		})
	}
}

func TestOnlySizesThatReachTheSinkAreTagged(t *testing.T) {
	for _, mode := range []string{"pathwise", "int-md"} {
		t.Run(mode, func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			// The receiving end is what refuses, so no node can know but by trying.
			// There is room for a first tag on 1,428 bytes, but not for a second hop of INT-MD.
			n.must(n.r3.SetMTU("west", 1470))
			agents, s := n.start(domain{settings: "mode: " + mode}), n.stream(b4)
			big := map[string]int{"pathwise": 1440, "int-md": 1400}[mode]
			s.sendUntilTagged(agents[0], 1000)
			trials, before := agents[0].Stats().TrialsSent, agents[0].Stats().Tagged
			n.eventually("big trials have failed", func() bool {
				s.send(1, big)
				return agents[0].Stats().TrialsSent > trials+2
			})
			if agents[0].Stats().Tagged != before {
				t.Error("a packet too big for the path was tagged")
			}
			s.sendUntilTagged(agents[0], 1000)
			s.allArrive()
		})
	}
}

// A trial has the id of the packet that it copies, so their fragments could be mixed.
func TestATrialIsNeverFragmented(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	n.must(n.r2.SetMTU("east", 1280), n.a.Sysctl("net/ipv4/ip_no_pmtu_disc", "1"))
	agents, s := n.start(domain{}, "r1", "r3"), n.stream(b4)
	s.sendUntilTagged(agents[0], 100) // so the trial's checksum is right
	s.send(1, 1400)
	s.allArrive()
	if whole, trials := n.counter("Ip", "ReasmOKs"), agents[0].Stats().TrialsSent; whole != 1 || trials < 2 {
		t.Errorf("after %d trials, the host put %d packets together", trials, whole)
	}
}

func TestEveryExitStrips(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	cfg := n.config(domain{})
	cfg.AgentNode("r2").Edge = []string{"round"}
	agents, s := n.startWith(cfg), n.stream(b4)
	s.sendUntilTagged(agents[0], 500)
	n.must(n.r2.Route(address(3, 1, false), address(4, 2, false).Addr()))
	s.send(20, 500)
	s.allArrive()
	if stray := agents[1].Stats().Stray; stray == 0 {
		t.Error("nothing was stripped at the other exit")
	}
}

func TestTheSinksOwnHostAndFirewallSeeThePacketThatWasSent(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	agents := n.start(domain{})
	n.run(n.r3, "nft add table ip t ; add chain ip t c { type filter hook prerouting priority 0 ; } ; add rule ip t c ip daddr 10.0.3.0/24 udp dport != 9000 drop")
	forwarded := n.stream(b4)
	n.b = n.r3
	local := n.stream(netip.MustParseAddr("10.0.3.1"))
	for _, s := range []*stream{forwarded, local} {
		s.sendUntilTagged(agents[0], 500)
		s.send(20, 500)
		s.allArrive()
	}
	n.stop(agents)
	if f := n.findings(t, 9000); f.paths[wholePath] < 20 || f.paths["1:1/2 2:1/2 3:1/-1"] < 20 || f.lost > 0 {
		t.Errorf("%+v", f)
	}
}

func TestASinkThatSendsAPacketBackDoesNotCountItDelivered(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	agents, s := n.start(domain{}), n.stream(b4)
	s.sendUntilTagged(agents[0], 500)
	s.allArrive()
	stripped := agents[2].Stats().Stripped
	n.must(n.r3.Route(netip.PrefixFrom(b4, 32), address(2, 1, false).Addr()))
	s.send(10, 500)
	n.eventually("the packets expire", func() bool { return agents[1].Stats().Drops+agents[2].Stats().Drops >= 10 })
	n.awaitLoss(10)
	if lost := n.findings(t, 9000).lost; agents[2].Stats().Stripped != stripped || lost != 10 {
		t.Errorf("the sink has %v, and %d are reported lost", agents[2].Stats(), lost)
	}
}

func TestReloadLeavesNoGap(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	agents, s := n.start(domain{}), n.stream(b4)
	s.sendUntilTagged(agents[0], 500)
	untagged := agents[0].Stats().Untagged
	reload := func(d domain) {
		done := make(chan error)
		go func() {
			cfg := n.config(d)
			done <- errors.Join(agents[2].Reload(cfg), agents[1].Reload(cfg), agents[0].Reload(cfg))
		}()
		for {
			select {
			case err := <-done:
				n.must(err)
				return
			case <-time.After(time.Millisecond):
				s.send(1, 500)
			}
		}
	}
	reload(domain{settings: "watch: [{proto: icmp}]", queues: allQueues, queue: "rate: 1Gbit/s, limit: 2MB"})
	reload(domain{})
	if stats := agents[0].Stats(); stats.Untagged != untagged || stats.Tagged+untagged.Total() != s.sent {
		t.Errorf("of %d sent: %v", s.sent, stats)
	}
	reload(domain{settings: "mode: postcards"}) // the sink changes first, with tagged packets on their way
	s.allArrive()

	bad := n.config(domain{})
	bad.AgentNode("r1").Core = []string{"nowhere"}
	if err := agents[0].Reload(bad); err == nil || !strings.Contains(err.Error(), `no interface "nowhere"`) {
		t.Errorf("reloading with a missing port: %v", err)
	}
}

func TestDropsElsewhereAreNotTraced(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	cfg := n.config(domain{settings: "mode: postcards"})
	cfg.AgentNode("r2").Core = []string{"round"}
	agents, s := n.startWith(cfg), n.stream(b4)
	n.run(n.r2, "ip route del 10.0.3.0/24") // drops on r2's west, whose ifindex is also that of r1's and r3's ports
	s.send(20, 100)
	n.stop(agents)
	if f := n.findings(t, 9000); len(f.drops) > 0 || f.packets+f.lost != 20 {
		t.Errorf("%+v", f)
	}
}
