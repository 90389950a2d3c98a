package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

// maxSenders is how many senders the doctor lists.
const maxSenders = 10 * MaxLimit

// Doctor is the health of the telemetry and of the collector.
type Doctor struct {
	// When a live collector started.
	Started model.Time `json:"started,omitzero"`
	// All of a capture, or all since the collector started.
	Input model.Input `json:"input"`
	// Only for a live collector.
	Intake *Intake `json:"intake,omitempty"`
	// Those with problems first.
	Senders []Sender `json:"senders"`
	Limits  []Limit  `json:"limits"`
	History History  `json:"history"`
	// What is wrong apart from any one sender.
	Findings []Finding `json:"findings"`
	Scope
}

func (a *asking) doctor() *Doctor {
	d := a.examine(a.filter)
	if missing := a.unheardNodes(d.Senders); len(missing) > 0 {
		d.add("If watched traffic crosses them, turn their telemetry on, and check their ids in the configuration.",
			"No telemetry in the range comes from, or tells of, these configured nodes: %s.", listOf(missing, 10))
	}
	return d
}

// unheardNodes names the configured nodes that neither sent nor were on a path.
func (a *asking) unheardNodes(senders []Sender) (names []string) {
	if len(a.names.Nodes) == 0 || len(senders) == 0 || a.filter != nil {
		return nil
	}
	heard := map[string]bool{}
	for _, s := range senders {
		heard[s.Name] = true
	}
	seen := groups[model.Node, struct{}]{}
	scan(a, a.store.Ports, a.selection(), func(r *model.PortRow) { seen.at(a, r.Place.Node, "nodes") })
	for _, node := range a.names.Nodes {
		if name := a.names.NodeName(node.ID); !heard[name] && seen[node.ID] == nil {
			names = append(names, name)
		}
	}
	return names
}

func (a *asking) examine(only *filter.Expr) *Doctor {
	s := &a.state
	d := &Doctor{Started: s.Started, Input: s.Decoded(), Senders: a.senders(only),
		Limits: slices.Clone(s.Limits), History: a.history(), Findings: slices.Clone(s.Findings)}
	slices.SortStableFunc(d.Senders, func(s, t Sender) int { return cmp.Compare(min(t.Problems(), 1), min(s.Problems(), 1)) })
	if len(d.Senders) > maxSenders {
		d.Senders = d.Senders[:maxSenders]
		a.truncate(maxSenders, "senders")
	}
	if len(d.Senders) == 0 && a.info.Span == (model.Span{}) && !s.Forwarding {
		d.Findings = append(d.Findings, a.nothingArrived())
	}
	if s.Intake != nil {
		d.Intake = new(*s.Intake)
		d.checkIntake()
	}
	for _, l := range d.Limits {
		if l.Hits > 0 {
			d.add(cmp.Or(l.Remedy, "Watch less traffic, or split the senders among more collectors."),
				"The limit of %s %s was met %s: %s.", model.FormatCount(l.Max), l.Name, model.Plural(l.Hits, "time"), strings.TrimSuffix(l.Effect, "."))
		}
	}
	for _, text := range a.info.Warnings {
		d.add("Answers for that time may lack detail. Give the history more room, or mend its disk.", "%s", text)
	}
	return d
}

func (d *Doctor) add(remedy, format string, args ...any) {
	d.Findings = append(d.Findings, Finding{Problem: fmt.Sprintf(format, args...), Remedy: remedy})
}

func (a *asking) nothingArrived() Finding {
	f := Finding{Problem: "No telemetry was found.", Remedy: "Capture on the collector's interface, or on a link that carries INT."}
	if in := a.state.Intake; in != nil {
		f = Finding{Problem: "No telemetry has arrived.",
			Remedy: "Point the nodes' reports at " + strings.Join(in.Listening, " or ") + ", and check that no firewall is in the way."}
	}
	if other := a.state.Decoded().Other; len(other) > 0 {
		f.Problem += " The packets were: " + Counts(other) + "."
	}
	if rejected := a.state.Decoded().Reasons; len(rejected) > 0 {
		f.Problem += " Rejected: " + Counts(rejected) + "."
	}
	return f
}

func (d *Doctor) checkIntake() {
	in := d.Intake
	if in.KernelDrops > 0 {
		d.add("Raise net.core.rmem_max, or give the collector more cores.",
			"The kernel dropped %s before the collector could read them.", model.Plural(in.KernelDrops, "datagram"))
	}
	if Sum(in.Shed) > 0 {
		d.add("Give the collector more cores, or have the nodes send less.",
			"The collector shed %s: %s.", model.Plural(Sum(in.Shed), "datagram"), Counts(in.Shed))
	}
	if Sum(in.Rejected) > 0 {
		remedy := "Capture some and run hopsight decode on them, which gives the reason for each."
		if in.Rejected[NotAllowed] == Sum(in.Rejected) {
			remedy = "If they come from your nodes, add their networks to allow. tcpdump on the collector's port shows who sends them."
		}
		d.add(remedy,
			"The collector rejected %s: %s.", model.Plural(Sum(in.Rejected), "datagram"), Counts(in.Rejected))
	}
}

// Sum adds up counts by reason.
func Sum(counts map[string]uint64) (sum uint64) {
	for _, n := range counts {
		sum += n
	}
	return sum
}

// Counts writes the five largest of some counts by reason.
func Counts(counts map[string]uint64) string {
	var parts []string
	for _, reason := range slices.SortedFunc(maps.Keys(counts), func(r, s string) int {
		return cmp.Or(cmp.Compare(counts[s], counts[r]), cmp.Compare(r, s))
	}) {
		if counts[reason] > 0 {
			parts = append(parts, fmt.Sprintf("%s (%s)", reason, model.FormatCount(counts[reason])))
		}
	}
	return listOf(parts, 5)
}

func (d *Doctor) health() Health {
	h := Health{Senders: len(d.Senders)}
	for _, f := range d.Findings {
		if !f.Harmless {
			h.Problems = append(h.Problems, f.Problem)
		}
	}
	var silent, others []string
	who := map[string][]string{} // by problem
	for _, s := range d.Senders {
		for i, f := range s.Findings {
			list := &others
			if s.Silent && i == 0 {
				list, h.Silent = &silent, h.Silent+1
			} else if f.Harmless {
				continue
			}
			if who[f.Problem] = append(who[f.Problem], s.Title()); len(who[f.Problem]) == 1 {
				*list = append(*list, f.Problem)
			}
		}
	}
	for _, problem := range slices.Concat(silent, others) {
		names := who[problem][0]
		if more := len(who[problem]) - 1; more > 0 {
			names += fmt.Sprintf(" and %d more", more)
		}
		h.Problems = append(h.Problems, names+": "+problem)
	}
	h.ProblemCount, h.Problems = len(h.Problems), head(h.Problems, 5)
	return h
}

// Problems counts the findings that are not harmless.
func (s *Sender) Problems() (n int) {
	for _, f := range s.Findings {
		if !f.Harmless {
			n++
		}
	}
	return n
}

// Title names the sender in a sentence.
func (s *Sender) Title() string {
	title := model.PlaceLabel{Node: s.Name}.String()
	if s.Pipe != 0 {
		title += fmt.Sprintf(" pipe %d", s.Pipe)
	}
	return title
}
