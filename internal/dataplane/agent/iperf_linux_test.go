package agent_test

import (
	"encoding/json"
	"fmt"
	"net"
	"net/netip"
	"os"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/testenv"
)

const (
	hundredMbit = "rate: 100Mbit/s, limit: 100kB"
	// smallWindow keeps bursts from overflowing a CPU's input queue, and the
	// client from ending with most of its bytes still in buffers.
	smallWindow = "--window=100K"
)

func (n *network) iperf(to netip.Addr, args ...string) *process {
	iperf := testenv.Program(n, "iperf3")
	n.await(n.spawn(n.b, iperf, "--server", "--one-off", "--forceflush", "--port", "9000"), "listening")
	return n.spawn(n.a, iperf, append(args, "--client", to.String(), "--port", "9000", "--json")...)
}

// throughput waits for a client to end, and returns the Mbit/s that arrived.
func (n *network) throughput(client *process) float64 {
	var result struct {
		End struct {
			Received struct {
				BitsPerSecond float64 `json:"bits_per_second"`
			} `json:"sum_received"`
		}
	}
	if client.exitCode() != 0 || json.Unmarshal([]byte(client.stdout.String()), &result) != nil || result.End.Received.BitsPerSecond == 0 {
		n.Fatalf("iperf3: %s%s", &client.stdout, &client.stderr)
	}
	return result.End.Received.BitsPerSecond / 1e6
}

// counter reads one of b's counters for both IP versions, such as Tcp InSegs.
func (n *network) counter(protocol, name string) uint64 {
	var text []byte
	n.must(n.b.Do(func() (err error) { text, err = os.ReadFile("/proc/thread-self/net/snmp"); return err }))
	var rows [][]string
	for line := range strings.Lines(string(text)) {
		if strings.HasPrefix(line, protocol+":") {
			rows = append(rows, strings.Fields(line))
		}
	}
	value, err := strconv.ParseUint(rows[1][slices.Index(rows[0], name)], 10, 64)
	n.must(err)
	return value
}

// keepsFlowing waits for more segments than the queues can hold.
func (n *network) keepsFlowing(after string) {
	n.Helper()
	from := n.counter("Tcp", "InSegs")
	n.eventually("TCP flows after "+after, func() bool { return n.counter("Tcp", "InSegs") > from+500 })
}

// checksumsHeld also shows that b would have noticed a wrong one.
func (n *network) checksumsHeld() {
	n.Helper()
	if bad := n.counter("Tcp", "InCsumErrors") + n.counter("Ip", "InHdrErrors"); bad > 0 {
		n.Errorf("%d packets had a bad checksum", bad)
	}
	var raw net.Conn
	n.must(n.a.Do(func() (err error) { raw, err = net.Dial("ip4:tcp", b4.String()); return err }))
	defer raw.Close()
	n.eventually("b rejects a wrong checksum", func() bool {
		_, _ = raw.Write([]byte{0, 1, 0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0x50, 0x10, 0, 0, 0xba, 0xad, 0, 0})
		return n.counter("Tcp", "InCsumErrors") > 0
	})
}

func TestTCPSurvivesDeadAgentsARerouteAndASmallerMTU(t *testing.T) {
	for _, to := range []netip.Addr{b4, b6} {
		t.Run(to.String(), func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			n.must(n.r2.Shape("east", 1e8, 100e3), n.r3.Shape("east", 1e8, 100e3))
			config := n.writeConfig(domain{settings: "ack_timeout: 1s", queues: []string{"r1"}, queue: hundredMbit})
			agents := map[string]*process{}
			for _, name := range allQueues {
				agents[name] = n.agentProcess(name, config)
			}
			measured := func(after string) {
				t.Helper()
				from := agents["r3"].Stats().Stripped
				n.eventually("packets are measured after "+after, func() bool { return agents["r3"].Stats().Stripped > from+500 })
				n.keepsFlowing(after)
			}
			client := n.iperf(to, "--time", "900")
			measured("the start")
			for _, name := range allQueues {
				agents[name].end(syscall.SIGKILL)
				n.keepsFlowing("killing " + name)
				agents[name] = n.agentProcess(name, config)
				measured("restarting " + name)
			}

			far := address(3, 1, to.Is6())
			n.must(n.r2.Route(far, address(4, 2, to.Is6()).Addr()))
			n.keepsFlowing("a reroute round the sink")
			n.must(n.r2.Route(far, address(2, 2, to.Is6()).Addr()))
			measured("the route's return")

			// First too small for the tags, and then for the hosts' own packets.
			for _, mtu := range []int{1500, 1400} {
				n.must(n.r2.SetMTU("east", mtu))
				n.keepsFlowing(fmt.Sprint("an MTU of ", mtu))
			}
			select {
			case <-client.ended:
				t.Errorf("iperf3 gave up: %s", &client.stdout)
			default:
			}
			n.checksumsHeld()
		})
	}
}

func TestUnshapedTCPIsCountedInSegments(t *testing.T) {
	for _, c := range []struct {
		mode string
		to   netip.Addr
	}{{"pathwise", b4}, {"pathwise", b6}, {"int-md", b6}} {
		t.Run(c.mode+" "+c.to.String(), func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			agents := n.start(domain{settings: "mode: " + c.mode})
			n.throughput(n.iperf(c.to, "--bytes", "20M", smallWindow))
			// The last link has to cut GSO packets up to checksum them, so b counts true segments.
			var s agent.Stats
			n.eventually("the source's count matches the receiver's", func() bool {
				s = agents[0].Stats()
				return s.Tagged+s.Untagged.Total() == n.counter("Tcp", "InSegs")
			})
			if s.Untagged.GSO < 1000 {
				t.Errorf("the transfer used no GSO: %v", s)
			}
			n.checksumsHeld()
		})
	}
}

// Each node sees a GSO packet whole or in segments, and the postcards must match up all the same.
func TestPostcardsOfGSOPacketsJoin(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	agents := n.start(domain{settings: "mode: postcards; reports_per_s: 10000000", queues: []string{"r2"}, queue: "rate: 1Gbit/s, limit: 20MB"})
	n.throughput(n.iperf(b4, "--bytes", "2M", smallWindow))
	n.stop(agents)
	n.closeUp()
	if f := n.findings(t, 9000); f.paths[wholePath] < 100 || f.paths[wholePath] < f.packets*99/100 {
		t.Errorf("paths %v", f.paths)
	}
}

// BenchmarkThroughput runs iperf3 over TCP for 3 s, with default offloads on the sender.
func BenchmarkThroughput(b *testing.B) {
	for _, c := range []struct {
		name   string
		shaped bool
		domain *domain
	}{
		{"100Mbit/none", true, nil},
		{"100Mbit/estimated", true, &domain{}},
		{"100Mbit/managed", true, &domain{queues: allQueues, queue: hundredMbit}},
		{"100Mbit/managed-int-md", true, &domain{settings: "mode: int-md", queues: allQueues, queue: hundredMbit}},
		{"unshaped/none", false, nil},
		{"unshaped/estimated", false, &domain{}},
		{"unshaped/managed-source", false, &domain{queues: []string{"r1"}, queue: "rate: 100Gbit/s, limit: 20MB"}},
	} {
		for version, to := range map[string]netip.Addr{"IPv4": b4, "IPv6": b6} {
			b.Run(c.name+"/"+version, func(b *testing.B) {
				n := newNetwork(b)
				if c.shaped && (c.domain == nil || c.domain.queues == nil) {
					n.must(n.r1.Shape("east", 1e8, 100e3), n.r2.Shape("east", 1e8, 100e3), n.r3.Shape("east", 1e8, 100e3))
				}
				var agents []*agent.Agent
				if c.domain != nil {
					agents = n.start(*c.domain)
				}
				var rates []float64
				for b.Loop() {
					rates = append(rates, n.throughput(n.iperf(to, "--time", "3")))
				}
				n.checksumsHeld()
				slices.Sort(rates)
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(rates[len(rates)/2], "Mbit/s")
				if agents != nil {
					s := agents[0].Stats()
					b.ReportMetric(100*float64(s.Tagged)/float64(s.Tagged+s.Untagged.Total()), "%measured")
				}
			})
		}
	}
}
