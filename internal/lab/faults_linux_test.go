package lab

import (
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"golang.org/x/net/ipv4"

	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/testenv"
)

// From a to b there are two equal ways, by s2 and by s4, and a long one by s5 and s6.
const diamond = `
duration: 1s
topology:
  kind: ring
  nodes: 4
  extra_nodes: [s5, {name: s6, latency: 15ms}]
  links: [{between: [s1, s5]}, {between: [s5, s6], delay: 25ms}, {between: [s6, s3]}]
hosts: [{name: a, at: s1, address: 10.1.0.1}, {name: b, at: s3, address: 10.3.0.1}]
traffic: [{from: a, to: b, rate: 1Mbit/s}]
`

const (
	connectionCount = 64
	firstPort       = 20000
	// What is left of a TTL of 64 after each way.
	shortWay, longWay = 61, 60
)

// bench sends one datagram on each of many connections from a to b, by the
// hosts' own stacks, and sees which arrive.
type bench struct {
	*testing.T
	lab   *Lab
	out   []*net.UDPConn
	in    *ipv4.PacketConn
	round byte
}

type arrival struct {
	ttl  int
	took time.Duration
}

func (b *bench) must(err error) {
	b.Helper()
	if err != nil {
		b.Fatal(err)
	}
}

func newBench(t *testing.T, kind Telemetry) *bench {
	testenv.Root(t)
	s, b := parse(t, diamond), &bench{T: t}
	var err error
	b.lab, err = Start(t.Context(), Options{Scenario: s, Telemetry: kind, Idle: true})
	b.must(err)
	t.Cleanup(func() { _, err := b.lab.Close(); b.must(err) })
	to, hosts := net.UDPAddrFromAddrPort(netip.AddrPortFrom(s.Host("b").Address, 9000)), b.lab.network.hosts
	b.must(hosts[s.Host("b").Port.Index].ns.Do(func() error {
		in, err := net.ListenUDP("udp4", to)
		if err != nil {
			return err
		}
		t.Cleanup(func() { in.Close() })
		b.in = ipv4.NewPacketConn(in)
		return b.in.SetControlMessage(ipv4.FlagTTL, true)
	}))
	b.must(hosts[s.Host("a").Port.Index].ns.Do(func() error {
		for i := range connectionCount {
			out, err := net.DialUDP("udp4", &net.UDPAddr{Port: firstPort + i}, to)
			if err != nil {
				return err
			}
			t.Cleanup(func() { out.Close() })
			b.out = append(b.out, out)
		}
		return nil
	}))
	// Faults must find a flow behind its tag.
	for deadline := time.Now().Add(time.Minute); b.lab.agents[0].Stats().Tagged < connectionCount; b.send(connectionCount) {
		if time.Now().After(deadline) {
			t.Fatal("the source does not tag")
		}
	}
	return b
}

// send returns the arrivals by source port. It waits long for those that it is sure of, and briefly for more.
func (b *bench) send(sure int) map[int]arrival {
	b.round++
	start, got := time.Now(), map[int]arrival{}
	for _, out := range b.out {
		// An ICMP error about an earlier datagram fails one write.
		if _, err := out.Write([]byte{b.round}); err != nil {
			_, err = out.Write([]byte{b.round})
			b.must(err)
		}
	}
	// Waits are counted and not timed, so that a stall of this process is not taken for silence.
	const wait, briefly, long = 20 * time.Millisecond, 10, 1500
	for data, waits := make([]byte, 1), 0; len(got) < connectionCount && waits < long && (len(got) < sure || waits < briefly); {
		b.must(b.in.SetReadDeadline(time.Now().Add(wait)))
		_, control, from, err := b.in.ReadFrom(data)
		if err != nil {
			waits++
			continue
		}
		waits = 0
		if data[0] == b.round {
			got[from.(*net.UDPAddr).Port] = arrival{control.TTL, time.Since(start)}
		}
	}
	return got
}

// under sends while the faults are on, and checks that all is well once they are off.
func (b *bench) under(sure int, faults ...string) map[int]arrival {
	b.Helper()
	var on []*scenario.Fault
	for _, text := range faults {
		f, err := b.lab.options.Scenario.ParseFault(text)
		b.must(err)
		b.must(b.lab.faults.begin(&f))
		on = append(on, &f)
	}
	got := b.send(sure)
	for _, f := range on {
		b.must(b.lab.faults.end(f))
	}
	if after := b.send(connectionCount); count(after, func(_ int, a arrival) bool { return a.ttl == shortWay }) != connectionCount {
		b.Errorf("after %v: %v", faults, after)
	}
	return got
}

func count(got map[int]arrival, is func(port int, a arrival) bool) (n int) {
	for port, a := range got {
		if is(port, a) {
			n++
		}
	}
	return n
}

func TestEachFaultDoesWhatItSays(t *testing.T) {
	b := newBench(t, Pathwise)
	const cutS2 = "{kind: blackhole, at: s2, towards: s3}"
	byS4 := b.under(10, cutS2)
	if len(byS4) < 10 || len(byS4) > 54 {
		t.Fatalf("%d connections went by s4", len(byS4))
	}
	onlyByS4 := func(got map[int]arrival) bool {
		return len(got) == len(byS4) && count(got, func(port int, _ arrival) bool { return byS4[port].ttl > 0 }) == len(got)
	}

	for _, match := range []string{"{dst: 10.3.0.0/24}", "{dport: 9000}"} {
		if got := b.under(len(byS4), "{kind: loop, at: s3, towards: s2, match: "+match+"}"); !onlyByS4(got) {
			t.Errorf("with a loop by s2 for %s: %v", match, got)
		}
	}
	if got := b.under(connectionCount, cutS2, "{kind: uneven-ecmp, at: s1, towards: s4}"); len(got) != connectionCount {
		t.Errorf("%d connections went by s4, when all should", len(got))
	}

	got := b.under(connectionCount, "{kind: path-change, at: s1, towards: s2, via: s5}")
	if count(got, func(port int, a arrival) bool {
		return byS4[port].ttl > 0 && a.ttl == shortWay || byS4[port].ttl == 0 && a.ttl == longWay && a.took >= 40*time.Millisecond
	}) != connectionCount {
		t.Errorf("by way of s5: %v", got)
	}
	got = b.under(connectionCount, "{kind: path-change, at: s1, towards: s2}", "{kind: path-change, at: s4, towards: s3}")
	if count(got, func(_ int, a arrival) bool { return a.ttl == longWay }) != connectionCount {
		t.Errorf("with two links out of the routes: %v", got)
	}

	got = b.under(connectionCount, "{kind: slow-hop, at: s4, towards: s3, delay: 60ms}")
	if count(got, func(port int, a arrival) bool { return byS4[port].ttl == 0 || a.took >= 60*time.Millisecond }) != connectionCount {
		t.Errorf("with a slow hop: %v", got)
	}

	// A share of connections is the same ones each time, and a share of packets is not.
	for kind, same := range map[string]bool{"blackhole": true, "lossy-link": false} {
		fault := fmt.Sprintf("{kind: %s, at: s3, towards: b, share: 50%%}", kind)
		first, second := b.under(10, fault), b.under(10, fault)
		common := count(first, func(port int, _ arrival) bool { return second[port].ttl > 0 })
		if len(first) < 10 || len(first) > 54 || (common == len(first) && common == len(second)) != same {
			t.Errorf("%s let %d and then %d through, %d of them the same", kind, len(first), len(second), common)
		}
	}
}

// An INT-MD stack grows at each hop, so the ports lie ever deeper.
func TestFaultsMatchFlowsBehindTheirTags(t *testing.T) {
	b := newBench(t, INTMD)
	for match, denied := range map[string]int{
		"{src: 10.1.0.0/16, dst: 10.3.0.1, proto: udp, sport: 20000-20009, dport: 9000}": 10,
		"{dst: 0.0.0.0/0}": connectionCount,
		"{proto: tcp}":     0, "{dport: 18520}": 0, "{src: 10.3.0.0/16}": 0, `{dst: "2001:db8::/32"}`: 0,
	} {
		deny := "{kind: acl-drop, at: s2, towards: s3, match: " + match + "}"
		got := b.under(connectionCount-denied, deny, strings.Replace(deny, "s2", "s4", 1))
		if len(got) != connectionCount-denied || count(got, func(port int, _ arrival) bool { return port < firstPort+denied }) > 0 {
			t.Errorf("an ACL on %s let %d through: %v", match, len(got), got)
		}
	}
}
