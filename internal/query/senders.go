package query

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/ingest/decode"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// A sender is silent after this long without a report, and three times as long
// as it has ever paused: some report only when there is something to say.
const (
	silentAfter     = 3 * time.Second
	liveSilentAfter = 5 * time.Second
)

// Sender is one stream of telemetry. Its counts cover the range.
type Sender struct {
	// The node's name, id or address.
	Name    string `json:"name"`
	NodeID  string `json:"node_id,omitempty"`
	Address string `json:"address,omitempty"`
	// The pipe or worker within the node.
	Pipe uint8 `json:"pipe"`
	// Empty if it has not been heard since the collector started.
	Dialect string `json:"dialect"`
	Clock   string `json:"clock"`
	// The unit of its hop latencies.
	Unit        string `json:"unit"`
	UnitAssumed bool   `json:"unit_assumed"`
	// How the unit was chosen.
	UnitSource string `json:"unit_source,omitempty"`
	// The profile given in the configuration.
	Profile string `json:"profile,omitempty"`
	// Which packets it reports.
	Sampling string `json:"sampling,omitempty"`
	Received uint64 `json:"received"`
	Rejected uint64 `json:"rejected"`
	// Reports a second, while it sent.
	Rate float64 `json:"rate"`
	// Reports lost on the way, from gaps in sequence numbers. It is not lost traffic.
	Lost uint64 `json:"lost"`
	// The share of reports lost. Absent if the sender does not number them.
	Loss     *float64   `json:"loss,omitempty"`
	LastSeen model.Time `json:"last_seen,omitzero"`
	Silent   bool       `json:"silent"`
	Findings []Finding  `json:"findings"`
}

type senderTally struct {
	model.Coverage            // over the range; its span is when it sent
	heard          model.Span // the same or, if it sent nothing in the range, when it ever sent
	active         time.Duration
	facts          decode.SenderInfo
	findings       []Finding
}

func (a *asking) findSenders() groups[model.Sender, senderTally] {
	senders := groups[model.Sender, senderTally]{}
	scan(a, a.store.Coverage, store.Scan{Span: a.whole().Span}, func(c *model.Coverage) {
		if s := senders.at(a, c.Sender, "senders"); s != nil && c.Received+c.Rejected+c.Lost > 0 {
			s.Span, s.active, s.Sequenced = s.Union(c.Span), s.active+c.Duration(), s.Sequenced || c.Sequenced
			s.Received, s.Lost, s.Rejected = s.Received+c.Received, s.Lost+c.Lost, s.Rejected+c.Rejected
			s.heard = s.Span
		}
	})
	for _, facts := range a.state.Senders {
		if s := senders.at(a, senderOf(&facts), "senders"); s != nil {
			s.learn(facts)
		}
	}
	return senders
}

func senderOf(info *decode.SenderInfo) model.Sender {
	// The decoder wrote both from these types, and what is absent stays zero.
	node, _ := model.ParseNode(info.Node)
	at, _ := model.ParseNode(info.Address)
	return model.Sender{Addr: model.Addr(at), Node: node, Unit: info.HardwareID}
}

func (t *senderTally) learn(facts decode.SenderInfo) {
	if facts.Records >= t.facts.Records {
		t.facts = facts
	}
	if t.Span == (model.Span{}) && facts.LastSeen > t.heard.End {
		t.heard = model.Span{Start: facts.FirstSeen, End: facts.LastSeen}
		t.active = min(t.heard.Duration()+time.Second, time.Duration(min(facts.Records, 1<<30))*time.Second)
	}
	for _, f := range facts.Findings {
		if !slices.Contains(t.findings, Finding(f)) {
			t.findings = append(t.findings, Finding(f))
		}
	}
}

// senders lists those whose node or address the filter selects.
func (a *asking) senders(only *filter.Expr) []Sender {
	found := a.findSenders()
	end := min(a.span.End, a.now())
	var out []Sender
	for _, id := range slices.SortedFunc(maps.Keys(found), func(s, t model.Sender) int {
		return cmp.Or(s.Node.Compare(t.Node), s.Addr.Compare(t.Addr), cmp.Compare(s.Unit, t.Unit))
	}) {
		if !only.Match(&model.Flow{Src: id.Addr, Dst: id.Addr, Kind: model.HostFlow}, []model.Step{{Node: id.Node}, {Node: model.NodeAt(id.Addr)}}) {
			continue
		}
		t := found[id]
		s := Sender{Name: a.names.NodeName(cmp.Or(id.Node, model.NodeAt(id.Addr))), NodeID: id.Node.String(), Pipe: id.Unit,
			Dialect: t.facts.Dialect, Clock: t.facts.Clock, Unit: t.facts.Unit, UnitAssumed: t.facts.UnitAssumed, UnitSource: t.facts.UnitSource,
			Profile: t.facts.Profile, Sampling: t.facts.Sampling, Received: t.Received,
			Rejected: t.Rejected, Lost: t.Lost, LastSeen: t.heard.End, Findings: t.findings}
		if id.Addr != (model.Addr{}) {
			s.Address = id.Addr.String()
		}
		if !a.state.Live && t.Received == t.facts.Records && t.facts.Rate > 0 {
			s.Rate = t.facts.Rate // exact, where the slots are whole seconds
		} else if t.Duration() > 0 {
			s.Rate = float64(t.Received) / t.Duration().Seconds()
		}
		if t.Sequenced {
			s.Loss = new(share(t.Lost, t.Received+t.Lost))
		}
		if quiet := end.Sub(t.heard.End); t.active > 0 && quiet > t.patience(a.state.Live) {
			s.Silent = true
			s.Findings = slices.Insert(s.Findings, 0, Finding{
				Problem: fmt.Sprintf("Silent for %s, since %s.", model.FormatDuration(quiet), model.FormatTime(t.heard.End)),
				Remedy:  "If it still carries watched traffic, check its telemetry session and its route to the collector."})
		}
		out = append(out, s)
	}
	return out
}

// patience is how long a sender may be quiet before it counts as silent. It
// grows with the sender's mean pause.
func (t *senderTally) patience(live bool) time.Duration {
	least := silentAfter
	if live {
		least = liveSilentAfter
	}
	pauses := max(t.active/time.Second-1, 1)
	return max(least, 3*((t.heard.Duration()-t.active)/pauses))
}

// reportLosses returns the share of reports lost in the range, for each node that numbers them.
func (a *asking) reportLosses() map[model.Node]float64 {
	sums := groups[model.Node, model.Coverage]{}
	scan(a, a.store.Coverage, a.selection(), func(c *model.Coverage) {
		if sum := sums.at(a, cmp.Or(c.Sender.Node, model.NodeAt(c.Sender.Addr)), "senders"); sum != nil && c.Sequenced {
			sum.Received, sum.Lost = sum.Received+c.Received, sum.Lost+c.Lost
		}
	})
	losses := map[model.Node]float64{}
	for node, sum := range sums {
		if sum.Received+sum.Lost > 0 {
			losses[node] = share(sum.Lost, sum.Received+sum.Lost)
		}
	}
	return losses
}
