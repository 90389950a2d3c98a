package bench_test

import (
	"errors"
	"flag"
	"io"
	"net/netip"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/bench"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/replay"
	"github.com/hopsight/hopsight/internal/testenv"
)

var everyOverload = flag.Bool("overload", false, "overload with every kind of telemetry, and insist that the load was about double")

type overload struct {
	name, telemetry string
	// veth has the traffic come over a link, since replay sends only UDP and XDP needs a device.
	veth, xdp, unnumbered bool
}

// A healthy network's telemetry shares the collector with a flood that is twice
// what it can take. None of the loss may be laid on the network.
func TestOverloadIsShedEvenlyAndBlamesNobody(t *testing.T) {
	cases := []overload{
		{name: "INT-XD", telemetry: "int-xd"},
		{name: "mirrors by XDP", telemetry: "mirrors", veth: true, xdp: true},
	}
	if *everyOverload {
		cases = append(cases, []overload{
			{name: "INT-MD", telemetry: "int-md"},
			{name: "path-wise", telemetry: "pathwise"},
			{name: "INT-XD by XDP", telemetry: "int-xd", veth: true, xdp: true},
			{name: "mirrors", telemetry: "mirrors", veth: true},
			{name: "unnumbered mirrors", telemetry: "mirrors", veth: true, unnumbered: true},
		}...)
	}
	for _, o := range cases {
		t.Run(o.name, func(t *testing.T) { testenv.RealTime(t, o.run) })
	}
}

func (o overload) run(t testing.TB) {
	var from, in *namespace.Namespace
	dir := t.TempDir()
	args := []string{"--config", filepath.Join(dir, "hopsight.yaml"), "--max-memory", "256MB", "--listen", "127.0.0.1:0"}
	if o.veth {
		from, in = joined(t)
		args[len(args)-1] = simulatedCollector + ":32766"
	}
	if o.xdp {
		args = append(args, "--xdp", "in")
	}
	out, err := bench.Command(t.Context(), "sim", file(t, "healthy.yaml", healthy), "--telemetry", o.telemetry, "--out", dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %s", err, out)
	}
	c := serveIn(t, in, args...)
	// With one report to a datagram, the sender would not outrun XDP.
	p := &pacer{Sender: flood(t, from, c, traffic.Packed(traffic.Reports(traffic.Load{Flows: 1000, PerSecond: 1e6, PerRow: 1}), 6), 50_000), times: 2}
	before := p.look(t, c)
	for limit := time.Now().Add(2 * time.Minute); before.Intake.Shed["overload"] == 0; before = p.look(t, c) {
		if time.Now().After(limit) {
			t.Fatalf("nothing is shed at %d a second: %+v", p.PerSecond.Load(), before.Intake)
		}
	}

	frames, err := source.Open([]string{filepath.Join(dir, "reports.pcap")}, nil, nil)
	check(t, err)
	defer frames.Close()
	replayed := make(chan error, 1)
	go func() {
		if o.veth {
			replayed <- from.Do(func() error { return o.sendWhole(frames) })
			return
		}
		_, err := replay.Run(t.Context(), frames, replay.Options{To: netip.MustParseAddrPort(c.UDP), Speed: 1, Warn: func(string) {}})
		replayed <- err
	}()
	after := before
	for len(replayed) == 0 {
		after = p.look(t, c)
	}
	check(t, <-replayed)
	lost := func(d *query.Doctor) float64 { return float64(query.Sum(d.Intake.Shed) + d.Intake.KernelDrops) }
	share := (lost(after) - lost(before)) / (lost(after) - lost(before) + float64(after.Intake.Used-before.Intake.Used))

	// Verdicts are in once the collector's clock is past the longest wait for a lost packet.
	p.PerSecond.Store(500)
	ended := time.Now()
	var status query.Status
	for settled := false; !settled; time.Sleep(250 * time.Millisecond) {
		after, err = c.Doctor()
		check(t, err, c.Ask("status", &status))
		if settled = time.Since(ended) > 4*time.Second && !says(after, "behind"); !settled && time.Since(ended) > 2*time.Minute {
			t.Fatalf("it does not catch up: %+v", after.Findings)
		}
	}
	if len(status.Incidents) > 0 {
		t.Errorf("it blames the network: %+v", status.Incidents)
	}
	// A busy machine may hold the flood back, so only the full test insists on its size.
	if *everyOverload && share < 0.2 || !says(after, "overload") || says(after, "XDP") {
		t.Errorf("%.0f%% was lost, and doctor says %+v", 100*share, after.Findings)
	}
	heard, shares := lossBySender(after)
	if heard == 0 || len(shares) > 0 && slices.Max(shares)-slices.Min(shares) > 20 {
		t.Errorf("the network's senders are missing, or were not shed alike: %+v", after.Senders)
	}
	t.Logf("lost %.0f%% in all, and by sender %.0f: %+v", 100*share, shares, after.Intake)
}

// lossBySender counts the simulated network's senders, and gives the per cent lost of those that sent enough to tell.
func lossBySender(d *query.Doctor) (heard int, shares []float64) {
	for _, s := range d.Senders {
		if strings.HasPrefix(s.NodeID, "90") { // the flood's
			continue
		}
		if heard++; s.Loss != nil && s.Received+s.Lost > 500 {
			shares = append(shares, 100*float64(s.Lost)/float64(s.Received+s.Lost))
		}
	}
	return heard, shares
}

// simulatedCollector is where the simulator's nodes send to.
const simulatedCollector = "198.19.0.1"

// joined returns two namespaces with a link from "out" to "in".
func joined(t testing.TB) (from, in *namespace.Namespace) {
	testenv.Root(t)
	for _, n := range []**namespace.Namespace{&from, &in} {
		made, err := namespace.Create(namespace.UniqueName("hs-overload"))
		check(t, err)
		*n = made
		t.Cleanup(func() { check(t, made.Delete()) })
	}
	check(t, namespace.Connect(from, "out", in, "in", 1500),
		from.AddAddress("out", netip.MustParsePrefix("198.19.0.2/15")), in.AddAddress("in", netip.MustParsePrefix(simulatedCollector+"/15")))
	return from, in
}

// sendWhole sends a capture's IP packets at their own pace, from their own addresses.
func (o overload) sendWhole(frames replay.Frames) error {
	const ethernetHeader = 14
	fd, err := unix.Socket(unix.AF_INET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, unix.IPPROTO_RAW)
	if err != nil {
		return err
	}
	defer unix.Close(fd)
	to, began := &unix.SockaddrInet4{Addr: netip.MustParseAddr(simulatedCollector).As4()}, time.Now()
	for first := model.Time(0); ; {
		f, err := frames.Next()
		if errors.Is(err, io.EOF) {
			return nil
		} else if err != nil {
			return err
		}
		if first == 0 {
			first = f.Time
		}
		data := f.Data[ethernetHeader:]
		if o.unnumbered {
			data = traffic.Unnumbered(data)
		}
		time.Sleep(f.Time.Sub(first) - time.Since(began))
		if err := unix.Sendto(fd, data, 0, to); err != nil && !errors.Is(err, unix.ENOBUFS) {
			return err
		}
	}
}

const healthy = `
duration: 4s
topology: {kind: leaf-spine, leaves: 3, spines: 1, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: backup, at: leaf2, address: 10.2.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
slos:
  - {name: checkout, match: {dst: 10.3.0.1}, latency: {p95: 20ms}, loss: 1%, bandwidth: 2.5Mbit/s}
traffic:
  - {from: web, to: checkout, rate: 3Mbit/s, connections: 2}
  - {from: backup, to: storage, rate: 2Mbit/s}
`
