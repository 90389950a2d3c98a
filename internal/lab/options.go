// Package lab builds a scenario out of Linux network namespaces: kernel
// routers with agents and shaped queues, or P4 switches; hosts that send;
// faults; and a collector that learns of all this only from the nodes' reports.
package lab

import (
	"fmt"
	"net/http"
	"regexp"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
)

// The files that a lab writes into [Options.Out].
const (
	ReportsFile = "reports.pcap"
	ConfigFile  = "hopsight.yaml"
)

// Options describes a lab. Only Scenario is needed.
type Options struct {
	Scenario *scenario.Scenario
	// Name tells labs that are up at once apart. The default is a new one.
	Name      string
	Telemetry Telemetry
	// Dataplane is Linux if not set. With P4, the nodes named in LinuxNodes stay Linux routers.
	Dataplane  Dataplane
	LinuxNodes []string
	// Out is a folder for the capture of the reports, and its config.
	Out string
	// HTTP is the loopback address of the page. The default is a free port.
	HTTP string
	Page http.Handler
	// Hold keeps each fault on once it has begun.
	Hold bool
	// Idle leaves out the scenario's traffic and faults.
	Idle bool
	// Progress and Warn may be called from any goroutine.
	Progress, Warn func(string)
}

// Telemetry is what the nodes send, by the simulator's name for it.
type Telemetry string

// The kinds of telemetry.
const (
	Pathwise  Telemetry = "pathwise"
	INTMD     Telemetry = "int-md"
	Postcards Telemetry = "int-xd"
	Mirrors   Telemetry = "mirrors"
)

var agentModes = map[Telemetry]config.AgentMode{
	Pathwise: config.PathwiseMode, INTMD: config.INTMDMode, Postcards: config.PostcardsMode, Mirrors: config.MirrorsMode,
}

// ParseTelemetry reads the simulator's name for a kind, or the agent's.
func ParseTelemetry(text string) (Telemetry, error) {
	for kind, mode := range agentModes {
		if text == string(kind) || text == string(mode) {
			return kind, nil
		}
	}
	return "", fmt.Errorf("the lab's agents cannot send %q: choose pathwise, int-md, int-xd or mirrors", text)
}

// Status is what a lab that is up says of itself.
type Status struct {
	Name     string `json:"name"`
	Scenario string `json:"scenario"`
	PID      int    `json:"pid"`
	URL      string `json:"url"`
	// Places is the nodes, the hosts and last the collector.
	Places []Place `json:"places"`
	// Faults is those that are on.
	Faults []string `json:"faults"`
	Traffic
}

// Place is somewhere that a command can run.
type Place struct {
	Name      string `json:"name"`
	Address   string `json:"address"`
	Namespace string `json:"namespace"`
}

// Traffic counts the scenario's packets at the hosts, with no help from the agents.
type Traffic struct {
	Sent      uint64 `json:"sent"`
	Delivered uint64 `json:"delivered"`
}

// plainName matches what is safe in the name of a file or a namespace.
var plainName = regexp.MustCompile(`^[A-Za-z0-9][A-Za-z0-9_-]{0,31}$`)

func checkName(name string) error {
	if !plainName.MatchString(name) {
		return fmt.Errorf("a lab's name is up to 32 letters, digits, - and _, and %q is not", name)
	}
	return nil
}

// leastDelay is the shortest latency of a node or link that the lab adds.
const leastDelay = time.Millisecond

// The bounds of a scenario that one machine can play in real time.
const (
	maxNodes      = 64
	maxHosts      = 256
	maxPacketRate = 200_000
)

// Check says why a scenario is too large for a lab.
func Check(s *scenario.Scenario) error {
	tooLarge := func(format string, args ...any) error {
		return fmt.Errorf("%s is too large for a lab: %s; hopsight sim can run it", s.Name, fmt.Sprintf(format, args...))
	}
	if len(s.Nodes) > maxNodes || len(s.Hosts) > maxHosts {
		return tooLarge("it has %s and %s, and the most are %d and %d",
			model.Plural(len(s.Nodes), "node"), model.Plural(len(s.Hosts), "host"), maxNodes, maxHosts)
	}
	for _, n := range s.Nodes {
		if len(n.Ports) > config.MaxAgentPorts {
			return tooLarge("%s has %d ports, and an agent takes %d", n.Name, len(n.Ports), config.MaxAgentPorts)
		}
	}
	if rate := peakRate(s, func(*scenario.Flow) int { return 1 }); rate > maxPacketRate {
		return tooLarge("its hosts send %s packets a second, and the most is %s", model.FormatCount(uint64(rate)), model.FormatCount(uint64(maxPacketRate)))
	}
	for _, h := range s.Hosts {
		if ip := h.Address; !ip.IsGlobalUnicast() || ip.As4()[0] == 0 || labNetwork.Contains(ip) {
			return fmt.Errorf("in a lab, %s cannot have the address %s: give it a routable one outside %s", h.Name, ip, labNetwork)
		}
	}
	return nil
}

// peakRate returns the most packets in a second, with each counted weight
// times. It looks wherever some flow's rate changes or peaks.
func peakRate(s *scenario.Scenario, weight func(*scenario.Flow) int) (peak float64) {
	times := map[time.Duration]bool{}
	for _, f := range s.Flows {
		times[f.Start] = true
		for _, b := range f.Bursts {
			times[b.Start], times[b.Start+(b.End-b.Start)/2] = true, true
		}
	}
	for t := range times {
		sum := 0.0
		for _, f := range s.Flows {
			sum += f.RateAt(t) / float64(8*f.Size) * float64(weight(f))
		}
		peak = max(peak, sum)
	}
	return peak
}
