// Package agent makes a Linux router a telemetry node. Its eBPF programs, in
// package kernel, do the work on each packet. This package attaches and
// configures them, and turns what they count into reports.
package agent

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
)

// Options describes one agent.
type Options struct {
	Config *config.Config
	// Node is the agent's name or id in Config. It may be left out if Config
	// has one agent, or one with this host's name.
	Node string
	// Namespace is where the agent works, or nil for the process's own.
	Namespace *namespace.Namespace
	// Clsact attaches as kernels before 6.6 must, even where there is tcx.
	Clsact bool
	// Send, if set, takes each report's UDP payload in place of the collector.
	// The payload is valid only during the call.
	Send func(payload []byte)
	// Warn, if set, is told what the agent cannot do. Any goroutine may call it.
	Warn func(string)
}

// node finds the agent's own entry in c.
func (o *Options) node(c *config.Config) (*config.AgentNode, error) {
	name, nodes := o.Node, c.Agent.Nodes
	switch {
	case len(nodes) == 0:
		return nil, errors.New(`the config lists no agents: give it "agent:", with "nodes:" under it`)
	case name == "" && len(nodes) == 1:
		return &nodes[0], nil
	case name == "":
		hostname, _ := os.Hostname()
		name, _, _ = strings.Cut(hostname, ".")
	}
	if node := c.AgentNode(name); node != nil {
		return node, nil
	}
	var known []string
	for _, n := range nodes[:min(len(nodes), 10)] {
		known = append(known, c.NodeName(model.NodeID(uint64(n.ID))))
	}
	return nil, fmt.Errorf("the config has no agent %q: name one with --node, such as %s", name, strings.Join(known, ", "))
}

// Stats counts packets since the agent started. A GSO packet counts as its segments.
type Stats struct {
	Tagged   uint64 `json:"tagged"`
	Stripped uint64 `json:"stripped"`
	// Stray packets were stripped at an edge port, though no prefix of this sink holds them.
	Stray uint64 `json:"stray"`
	// Forged packets brought a tag from outside the domain, and were dropped.
	Forged   uint64   `json:"forged"`
	Untagged Untagged `json:"untagged"`
	// Uncounted packets were stripped and delivered, but there was no room to count them.
	Uncounted      uint64 `json:"uncounted"`
	TrialsSent     uint64 `json:"trials_sent"`
	TrialsReceived uint64 `json:"trials_received"`
	// Drops are those that the kernel traced on the agent's ports.
	Drops uint64 `json:"drops"`
	// ReportsSkipped are reports about single packets that were over the rate.
	ReportsSkipped uint64 `json:"reports_skipped"`
	WakeupsLost    uint64 `json:"wakeups_lost"`
	Datagrams      uint64 `json:"datagrams"`
	SendErrors     uint64 `json:"send_errors"`
	// Copies were mirrored. CopiesSkipped were over the rate or found no room,
	// and CopiesMerged were not made because they were of GSO packets.
	Copies         uint64 `json:"copies"`
	CopiesSkipped  uint64 `json:"copies_skipped"`
	CopiesMerged   uint64 `json:"copies_merged"`
	ProbesInjected uint64 `json:"probes_injected"`
	MarksSet       uint64 `json:"marks_set"`
	OrdersRefused  uint64 `json:"orders_refused"`
}

// Untagged counts the watched packets that passed untouched, by reason.
type Untagged struct {
	Unacknowledged uint64 `json:"unacknowledged"`
	TooBig         uint64 `json:"too_big"`
	GSO            uint64 `json:"gso"`
	Fragment       uint64 `json:"fragment"`
	Options        uint64 `json:"options"`
	LowTTL         uint64 `json:"low_ttl"`
	TableFull      uint64 `json:"table_full"`
	NoMemory       uint64 `json:"no_memory"`
}

// Total adds up the reasons.
func (u Untagged) Total() uint64 {
	return u.Unacknowledged + u.TooBig + u.GSO + u.Fragment + u.Options + u.LowTTL + u.TableFull + u.NoMemory
}

// String gives one line that leaves out what is zero.
func (s Stats) String() string {
	var parts []string
	add := func(n uint64, what string) {
		if n > 0 {
			parts = append(parts, model.FormatCount(n)+" "+what)
		}
	}
	add(s.Tagged, "packets tagged")
	add(s.Stripped, "stripped")
	add(s.Untagged.Unacknowledged, "untagged for want of an answer from their sink")
	add(s.Untagged.TooBig, "too big to tag")
	add(s.Untagged.GSO, "hidden in GSO packets")
	add(s.Untagged.Fragment, "untagged fragments")
	add(s.Untagged.Options, "untagged for IP options")
	add(s.Untagged.LowTTL, "untagged for a low TTL")
	add(s.Untagged.TableFull, "untagged for a full flow table")
	add(s.Untagged.NoMemory, "left as they were for want of memory")
	add(s.Stray, "stripped away from their sink")
	add(s.Forged, "dropped for bringing a tag from outside")
	add(s.Uncounted, "delivered uncounted")
	add(s.Drops, "drops traced")
	add(s.ReportsSkipped, "reports over the rate")
	add(s.Copies, "packets mirrored")
	add(s.CopiesSkipped, "copies over the rate")
	add(s.CopiesMerged, "GSO packets not mirrored")
	add(s.ProbesInjected, "probes injected")
	add(s.MarksSet, "marks set")
	add(s.OrdersRefused, "orders refused")
	add(s.SendErrors, "datagrams that could not be sent")
	return strings.Join(append(parts, model.Plural(s.Datagrams, "datagram")+" sent"), ", ")
}

// Level says how much a [Finding] matters.
type Level string

// The levels.
const (
	OK      Level = "ok"
	Limited Level = "limited" // the agent runs, and measures less
	Failed  Level = "failed"  // the agent does not start
)

// Finding is one thing that [Check] looked at.
type Finding struct {
	Level   Level  `json:"level"`
	Subject string `json:"subject"`
	Text    string `json:"text"`
	Remedy  string `json:"remedy,omitempty"`
}
