// Package accuracy scores the diagnosis against the simulator's truth, on
// random scenarios. The diagnosis gets the wire bytes and the config alone.
package accuracy

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/scenario"
)

// The first seeds of the two ranges. The diagnosis is tuned on the first, and
// its score is published from the second.
const (
	TuningSeeds    = 1
	PublishedSeeds = 1_000_000
)

const (
	runLength = 6 * time.Second
	// calmLoad is the most that usual traffic puts on a port, as a share of its speed.
	calmLoad = 0.6
)

// Case is one random scenario.
type Case struct {
	Seed uint64
	// Plan is what was meant to go wrong. What did is for the truth to say.
	Plan Plan
	// Tags name the shape of the network, and what makes the case harder.
	Tags []string
	// YAML is the scenario, as `hopsight sim` reads it.
	YAML string
}

// draft is a case being made up.
type draft struct {
	*rand.Rand
	Case
	Conditions
	speed float64
	limit time.Duration
	// start is when the faults begin.
	start time.Duration
	shape string
	// The lines of each section.
	topology, traffic, slos, faults, telemetry []string

	network *scenario.Scenario
	routes  *scenario.Routes
	// load is the usual bit/s at each port, and peak includes the bursts.
	load, peak []float64
	victims    []*scenario.Flow
	faulty     []*scenario.Port
}

// Conditions fix how good the telemetry is. A zero field is left to each case.
type Conditions struct {
	// ReportsLost is the share of reports or copies that never arrive.
	ReportsLost float64
	// Sample is the n in "mirror one packet in n".
	Sample int
}

// Generate returns the case of a seed.
func Generate(seed uint64) Case { return Conditions{}.Generate(seed) }

// Generate returns the case of a seed, with the same network and faults under any conditions.
func (c Conditions) Generate(seed uint64) Case {
	d := &draft{Conditions: c, Rand: rand.New(rand.NewPCG(seed, 0xacc)), Case: Case{Seed: seed, Plan: PlanOf(seed)}}
	d.speed = pick(d, 20e6, 30e6, 50e6)
	d.limit = time.Duration(pick(d, 10, 15, 20, 30)) * time.Millisecond
	d.start = d.time(2500*time.Millisecond, 3500*time.Millisecond)
	d.layNetwork()
	d.watch()
	for i := range 2 {
		d.addVictim(i)
	}
	for range 2 + d.IntN(5) {
		d.addCalm(nil, d.between(0.3e6, 2e6))
	}
	d.addFault(d.Plan, d.victims[0])
	if d.Plan != Healthy && d.chance(0.15) {
		d.tag("two-faults")
		d.start += d.time(0, 300*time.Millisecond)
		d.addFault(pick(d, Burst, Incast, SlowHop, ACLDrop, Blackhole, LossyLink), d.victims[1])
	}
	if d.chance(0.5) {
		d.addDecoyBurst()
	}
	d.YAML = d.text()
	return d.Case
}

func (d *draft) layNetwork() {
	d.shape = pick(d, "chain", "ring", "leaf-spine", "leaf-spine", "fat-tree")
	if d.Plan == UnevenECMP {
		d.shape, d.speed = "leaf-spine", 20e6
	}
	d.tag(d.shape)
	queue := int(d.speed * d.between(0.04, 0.2) / (8 * 1250))
	d.topology = []string{"kind: " + d.shape, "hosts_per_node: 3", "speed: " + rate(d.speed), fmt.Sprint("queue: ", queue),
		"delay: " + d.time(0, 2*time.Millisecond).String()}
	switch d.shape {
	case "chain":
		d.topology = append(d.topology, fmt.Sprint("nodes: ", 3+d.IntN(4)))
	case "ring":
		d.topology = append(d.topology, fmt.Sprint("nodes: ", 5+d.IntN(5)))
	case "leaf-spine":
		d.topology = append(d.topology, fmt.Sprint("leaves: ", 3+d.IntN(3)), fmt.Sprint("spines: ", 2+d.IntN(2)))
	default:
		d.topology = append(d.topology, "k: 4")
	}
	d.traffic = []string{"{from: h1, to: h2, rate: 1Mbit/s}"}
	d.network = must(scenario.Parse("draft", []byte(d.text())))
	d.traffic, d.routes = nil, d.network.Routes()
	d.load, d.peak = make([]float64, len(d.network.Ports)), make([]float64, len(d.network.Ports))
}

// watch decides how good the telemetry is.
func (d *draft) watch() {
	var percent float64
	if d.chance(0.6) {
		percent = d.between(0.5, 5)
	}
	if percent = cmp.Or(100*d.ReportsLost, percent); percent > 0 {
		d.tag("reports-lost")
		d.telemetry = append(d.telemetry, fmt.Sprintf("reports_lost: %.1f%%", percent))
	}
	if d.Sample > 0 {
		d.telemetry = append(d.telemetry, fmt.Sprint("sample: ", d.Sample))
	}
	switch warning := d.time(400*time.Millisecond, time.Second); d.IntN(12) {
	case 0:
		d.tag("cold-network")
		d.start = warning
	case 1:
		d.tag("cold-collector")
		d.telemetry = append(d.telemetry, "start: "+(d.start-warning).String())
	}
}

func (d *draft) addVictim(i int) {
	port, pattern := 443+i, pick(d, "steady", "poisson")
	bps := d.between(1.5e6, 3e6)
	keys := fmt.Sprintf("proto: tcp, dport: %d, pattern: %s, size: %d%s", port, pattern, 900+d.IntN(600), d.connections())
	var c candidate
	for c.flow == nil || c.flow.From.Port.Node == c.flow.To.Port.Node {
		c = d.candidate(nil, bps, keys)
	}
	d.accept(c, bps)
	d.victims = append(d.victims, c.flow)
	slo := fmt.Sprintf("{name: slo%d, match: {dst: %s, proto: tcp, dport: %d}, latency: {%s: %s}, loss: %s, window: %s",
		i+1, c.flow.To.Address, port, pick(d, "p95", "p99", "max"), d.limit, pick(d, "0%", "0.5%", "1%"), pick(d, "200ms", "500ms", "1s"))
	if d.chance(0.25) {
		slo += ", bandwidth: " + rate(0.7*bps)
	}
	d.slos = append(d.slos, slo+"}")
}

func (d *draft) text() string {
	var out strings.Builder
	fmt.Fprintf(&out, "name: seed-%d\nabout: %s\nduration: %s\n", d.Seed, strings.Join(append([]string{string(d.Plan)}, d.Tags...), ", "), runLength)
	section := func(name, indent string, lines []string) {
		if len(lines) > 0 {
			fmt.Fprintf(&out, "%s:\n%s%s\n", name, indent, strings.Join(lines, "\n"+indent))
		}
	}
	section("topology", "  ", d.topology)
	section("traffic", "  - ", d.traffic)
	section("slos", "  - ", d.slos)
	section("faults", "  - ", d.faults)
	section("telemetry", "  ", d.telemetry)
	return out.String()
}

func (d *draft) tag(name string) {
	if !slices.Contains(d.Tags, name) {
		d.Tags = append(d.Tags, name)
	}
}

func (d *draft) chance(p float64) bool { return d.Float64() < p }

func (d *draft) between(low, high float64) float64 { return low + (high-low)*d.Float64() }

func (d *draft) time(low, high time.Duration) time.Duration {
	return time.Duration(d.between(float64(low), float64(high))).Round(10 * time.Microsecond)
}

func pick[T any](d *draft, choices ...T) T { return choices[d.IntN(len(choices))] }

func rate(bps float64) string { return fmt.Sprintf("%.2fMbit/s", bps/1e6) }

// must is for the draft's own text, which only a bug here can make invalid.
func must[T any](v T, err error) T {
	if err != nil {
		panic(err)
	}
	return v
}
