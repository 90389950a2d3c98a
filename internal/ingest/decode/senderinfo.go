package decode

import (
	"cmp"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
)

// SenderInfo is what is known about one stream of telemetry.
type SenderInfo struct {
	// Address is empty for telemetry captured inside live packets.
	Address string `json:"address,omitempty"`
	// Node is the id, or the address of a sender that has none.
	Node string `json:"node,omitempty"`
	Name string `json:"name,omitempty"`
	// HardwareID is the pipe or worker, each of which has its own sequence.
	HardwareID uint8 `json:"hw_id"`
	// Dialect reads like "report-1.0 with int-1.0 (geant)".
	Dialect string `json:"dialect"`
	// Profile is the configured one.
	Profile   string     `json:"profile,omitempty"`
	Sampling  string     `json:"sampling,omitempty"`
	FirstSeen model.Time `json:"first_seen"`
	LastSeen  model.Time `json:"last_seen"`
	Records   uint64     `json:"records"`
	// Rate is records a second between the first and the last.
	Rate     float64 `json:"rate"`
	Rejected uint64  `json:"rejected"`
	// Sequenced says that it numbers its reports, so that Lost means something.
	Sequenced  bool   `json:"sequenced"`
	Lost       uint64 `json:"lost"`
	Duplicates uint64 `json:"duplicates"`
	Restarts   uint64 `json:"restarts"`
	// Clock describes its timestamps.
	Clock string `json:"clock"`
	// Unit is one tick of its hop latency: "ns", "us", or empty if it gives none.
	Unit string `json:"unit,omitempty"`
	// UnitAssumed says that neither the configuration nor the node's own data gave Unit.
	UnitAssumed bool `json:"unit_assumed"`
	// UnitSource says how Unit was chosen.
	UnitSource string    `json:"unit_source,omitempty"`
	Findings   []Finding `json:"findings"`
}

// Finding is something wrong with a sender, or assumed about it.
type Finding struct {
	Problem string `json:"problem"`
	Remedy  string `json:"remedy"`
	// Harmless says that it changes no verdict.
	Harmless bool `json:"harmless,omitempty"`
}

// Senders describes every sender, in order of node and address.
func (d *Decoder) Senders() []SenderInfo {
	all := slices.Clone(d.senders.all)
	slices.SortStableFunc(all, func(a, b *sender) int {
		return cmp.Or(a.Node.Compare(b.Node), a.Addr.Compare(b.Addr), cmp.Compare(a.Unit, b.Unit))
	})
	// A node that only adds to stacks is described with the sender that first reported it.
	nodes, addresses := map[*sender][]*node{}, map[model.Node][]*sender{}
	for _, n := range d.nodes.byID {
		if n.hops > 0 {
			nodes[n.via] = append(nodes[n.via], n)
		}
	}
	for _, s := range all {
		if s.key.hasID && s.key.kind == reportSender {
			addresses[s.Node] = append(addresses[s.Node], s)
		}
	}
	infos := make([]SenderInfo, len(all))
	for i, s := range all {
		slices.SortFunc(nodes[s], func(a, b *node) int { return cmp.Compare(a.id, b.id) })
		infos[i] = d.info(s, nodes[s], addresses[s.Node])
	}
	return infos
}

func (d *Decoder) info(s *sender, nodes []*node, namesakes []*sender) SenderInfo {
	info := SenderInfo{
		Node: s.Node.String(), HardwareID: s.Unit, Dialect: s.dialect(), FirstSeen: s.first, LastSeen: s.last,
		Records: s.records, Rejected: s.rejected, Sequenced: s.counts, Lost: s.recordsLost(),
		Duplicates: s.duplicates, Restarts: s.restarts, Clock: "none", Sampling: s.sampling(),
	}
	if s.Addr != (model.Addr{}) {
		info.Address = s.Addr.String()
	}
	if node := d.cfg.Node(s.Node); node != nil && s.Node.Known() {
		info.Name = node.Name
	}
	if s.profile != nil {
		info.Profile = s.profile.Name
	}
	if span := s.last.Sub(s.first); span > 0 && s.records > 1 {
		info.Rate = float64(s.records-1) / span.Seconds()
	}
	if n := d.clockOf(s, nodes); n != nil {
		n.chooseUnits(&d.nodes)
		info.Clock = n.describeClock()
		if n.timed > 0 {
			info.Unit, info.UnitAssumed, info.UnitSource = unitName(n.unit()), n.source < byTimestamps, sourceNames[n.source]
		}
	}
	info.Findings = append([]Finding{}, slices.Concat(s.streamFindings(namesakes), s.formatFindings(), d.nodeFindings(s, nodes), d.pathwiseFindings(s))...)
	return info
}

// clockOf returns the sender's own node, or else one whose hops it reports.
func (d *Decoder) clockOf(s *sender, nodes []*node) *node {
	if id, ok := s.Node.ID(); ok {
		if n := d.nodes.byID[uint32(id)]; n != nil && (n.timed > 0 || len(nodes) == 0) {
			return n
		}
	}
	if i := slices.IndexFunc(nodes, func(n *node) bool { return n.timed > 0 }); i >= 0 || len(nodes) > 0 {
		return nodes[max(i, 0)]
	}
	return nil
}

func (s *sender) dialect() string {
	text := cmp.Or(s.format, "unknown")
	if !s.hasINT {
		return text
	}
	if name := (&inthdr.Header{Fields: s.header}).Name(); name != text {
		text += " with " + name
	}
	if s.header.Carrier != inthdr.OverTransport {
		text += " over " + s.header.Carrier.String()
	}
	if layout := layoutNames[s.header.Layout]; layout != "" {
		text += " (" + layout + " layout)"
	}
	return text
}

func (s *sender) sampling() string {
	switch {
	case s.onChange || s.profile != nil && s.profile.OnChange:
		return model.OnChange.String()
	case s.paths+s.postcards > 0:
		return model.PerPacket.String()
	}
	return ""
}

var sourceNames = [...]string{
	byDefault:    "the default: nothing in the data shows it",
	byNeighbours: "taken from the other nodes",
	byDialect:    "the dialect is that of the bmv2 software switch",
	byTimestamps: "its latency is a thousandth of its timestamps' difference",
	byClockRate:  "its clock was timed against the arrival of its reports",
	byProfile:    "its profile",
	byConfig:     "latency_unit in the config",
}

// unit returns the tick of whichever field gives the node's delays.
func (n *node) unit() time.Duration {
	if n.nonZero || n.scale != 0 {
		return n.latencyTick
	}
	return n.clockTick
}

func unitName(tick time.Duration) string {
	switch tick {
	case time.Nanosecond, time.Microsecond, time.Millisecond:
		return model.FormatDuration(tick)[1:]
	}
	return model.FormatDuration(tick)
}

func (n *node) describeClock() string {
	const year2000 = 946684800 * time.Second
	switch {
	case !n.hasClock:
		return "none"
	case !n.wide:
		return "its own, in " + unitName(n.clockTick) + ", within 32 bits"
	case time.Duration(n.clock.value)*n.clockTick > year2000:
		return "wall time, in " + unitName(n.clockTick)
	}
	return "its own, in " + unitName(n.clockTick)
}
