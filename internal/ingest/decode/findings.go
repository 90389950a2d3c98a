package decode

import (
	"fmt"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/report"
)

const noRemedy = "Nothing to do: hopsight reads it as meant."

type findings []Finding

func (f *findings) add(when bool, remedy, format string, args ...any) {
	if when {
		*f = append(*f, Finding{Problem: fmt.Sprintf(format, args...), Remedy: remedy, Harmless: remedy == noRemedy})
	}
}

// note adds a finding that changes no verdict.
func (f *findings) note(when bool, remedy, text string) {
	if when {
		*f = append(*f, Finding{Problem: text, Remedy: remedy, Harmless: true})
	}
}

func problems(all []Finding) (texts []string) {
	for _, f := range all {
		texts = append(texts, f.Problem)
	}
	return texts
}

// streamFindings covers what was lost, repeated or rejected. namesakes is all
// the senders with this one's node id.
func (s *sender) streamFindings(namesakes []*sender) (f findings) {
	lost := s.recordsLost()
	f.add(lost > 0, "Check the path to the collector, the sender's report rate limit and the collector's receive buffer.",
		"%s of %s (%s) were lost on the way here. This is lost telemetry, not lost traffic.",
		model.FormatCount(lost), model.Plural(lost+s.records, "report"), model.FormatShare(float64(lost)/float64(max(1, lost+s.records))))
	remedy := "Run hopsight decode on a capture to see each one, and check the sender's report format."
	if s.reason == errSnapped.Error() {
		remedy = "Capture whole packets: tcpdump -s 0."
	}
	f.add(s.rejected > 0, remedy, "%s rejected, the last because: %s.", model.Plural(s.rejected, "packet"), s.reason)
	f.add(s.stuck && !s.counts, "Have the sender number its reports. Until then, missing reports can look like missing traffic.",
		"Its sequence number is always %d, so lost reports cannot be counted.", s.highest)
	f.add(s.duplicates > 0, "Capture on one interface only, and check for a mirror that copies reports.",
		"%s came more than once, and counted once.", model.Plural(s.duplicates, "datagram"))
	f.add(s.restarts > 0, "If the node did not restart, two senders share its address, node id and hw_id: give each its own.",
		"Its sequence numbers started over %s.", model.Plural(s.restarts, "time"))
	f.add(s.repeats > 0, noRemedy, "%s repeated a flow report, and counted once.", model.Plural(s.repeats, "queue report"))
	f.add(s.empty > 0 && s.empty == s.records, "Have the sender quote the packet, and add node id, ports, hop latency and queue occupancy.",
		"Its reports hold no hop data that hopsight can use.")

	var others []string
	for _, o := range namesakes {
		if addr := o.Addr.String(); o.Addr != s.Addr && len(others) < 4 && !slices.Contains(others, addr) {
			others = append(others, addr)
		}
	}
	f.add(len(others) > 0, "Give each node an id of its own. If these are one node's addresses, nothing is wrong.",
		"Node id %s is also used by %s. Their sequence numbers are tracked apart, but their hops look like one node's.",
		s.Node, strings.Join(others, ", "))
	return f
}

// formatFindings covers departures from the specifications, and missing hops.
func (s *sender) formatFindings() findings {
	f := reportFindings(s.quirks)
	if s.hasINT {
		header := s.header
		header.Exceeded, header.OverMTU = s.exceeded > 0, s.overMTU > 0
		if s.unfit > 0 {
			header.Layout = inthdr.LayoutUnknown
		}
		f = append(f, intFindings(&header, s.intQuirks)...)
	}
	if s.profile != nil {
		f.add(s.misfits > 0, "Correct or remove the node's profile.",
			"%s did not fit the profile %s, and the layout was found from the bytes.", model.Plural(s.misfits, "stack"), s.profile.Name)
		return f
	}
	f.note(s.drops > 0, "Set the node's profile: tofino or fabric-tna, or spec for the numbers alone.",
		"Its drop codes are put in words by the lists of Tofino's switch.p4 and fabric-tna; its program may number them otherwise.")
	f.add(s.cadence != nil && s.onChange, "Have it report all packets of the flows under an objective. If it already does, set its profile to tofino.",
		"It repeats each flow once a second and skips the packets between, so it is taken to report on change: its reports give no rates or percentiles.")
	f.add(s.postcards > 0 && s.format == report.V05.String() && !s.onChange,
		"If it reports only on change, as SD-Fabric and SONiC do by default, set its profile to fabric-tna or tofino-on-change.",
		"It is assumed to report every watched packet.")
	return f
}

func (d *Decoder) pathwiseFindings(s *sender) (f findings) {
	if s.format != pathwiseFormat {
		return nil
	}
	// A few shifts are a late first report, or a short stall.
	const fewShifts = 8
	n := d.pathwise.NodeStats(s.key.id)
	f.add(n.Shifts > fewShifts, "Replay a capture at its own pace. On a live network, look for what holds reports up.",
		"Its reports have come at another pace than its clock's. Meanwhile rates and windows were off, and loss on its links was not placed.")
	f.add(n.Uncounted > 0, "Have the node watch fewer flows, or give it room for more.",
		"It had no room for the flows of %s, or lost their counts, so their delay and loss are not known.", model.Plural(n.Uncounted, "packet"))
	f.add(n.Full, "Have the node watch fewer flows, or give it room for more.",
		"As their source it has had no room for some flows, so they passed unmeasured, even under an objective.")
	f.add(n.Withheld.Packets > 0, "Check that the path works, that an agent runs at its sink, and that UDP udp_port is open both ways.",
		"No sink answered for %s, so it left %s unmeasured, which may have been lost. The latest was at %s.",
		n.Withheld.To, model.Plural(n.Withheld.Packets, "packet"), model.FormatTime(n.Withheld.Last))
	return f
}

func reportFindings(q report.Quirks) (f findings) {
	f.add(q&report.ZeroLength != 0, noRemedy, "Report Length is 0, and is read as running to the end of the datagram.")
	f.add(q&report.WrongVersion != 0, noRemedy, "The report says version 1 but has the layout of 2.0.")
	f.add(q&report.NoIndividual != 0, noRemedy, "The report has no individual report header.")
	f.add(q&report.WrongInnerType != 0, noRemedy, "The report's inner type is not that of the packet in it.")
	f.add(q&report.Cut != 0, "Capture whole packets: tcpdump -s 0.", "The capture cut the report short.")
	return f
}

func intFindings(h *inthdr.Fields, q inthdr.Quirks) (f findings) {
	f.add(q&inthdr.LowBitmap != 0, fmt.Sprintf("Set the instruction mask at the source to 0x%04x.", uint16(h.SentBitmap<<8)),
		"Only reserved instruction bits are set (0x%04x): the mask is probably in the wrong byte.", uint16(h.SentBitmap))
	f.add(h.Layout == inthdr.LayoutUnknown && q&inthdr.LowBitmap == 0, "Set the node's profile, or ask the source for fewer fields.",
		"No known layout gives %d words a hop for instructions 0x%04x, so only node ids are read.", h.HopWords, uint16(h.SentBitmap))
	f.add(q&inthdr.TwoLayouts != 0, "Set the node's profile to spec or geant.",
		"The hops fit both the INT 1.0 specification and GEANT's layout, and are read by the specification.")
	f.add(q&inthdr.HopsInMX != 0, noRemedy, "Hop data follows the INT-MX header instead of standing in the report.")
	f.add(q&inthdr.CutStack != 0, "Have the sink or the capture keep more of each packet.",
		"The INT stack is cut off, so the first hops of the path are missing.")
	f.add(q&inthdr.UnsureDepth != 0, "Check the first nodes of the paths shown against the network.",
		"Domain 0x%04x may add source-only metadata of unknown size, which would read as hops at the start of the path.", h.Domain)
	f.add(h.Exceeded, "Raise the hop limit at the INT source.", "The hop limit was reached, so later hops are missing.")
	f.add(h.OverMTU, "Raise the MTU inside the INT domain, or ask for fewer fields.", "A node left itself out because of the MTU.")
	f.add(h.Version != inthdr.HostINT && h.Mode == inthdr.MD && h.Bitmap != 0 && h.Bitmap&inthdr.NodeID == 0,
		"Add the node id to the instructions at the source.", "The hops have no node ids, so no delay can be placed.")
	return f
}

// nodeFindings covers the units and measurements of the nodes in a sender's reports.
func (d *Decoder) nodeFindings(s *sender, nodes []*node) (f findings) {
	which := func(is func(*node) bool) string {
		var names []string
		for _, n := range nodes {
			if is(n) {
				names = append(names, d.cfg.NodeName(model.NodeID(uint64(n.id))))
			}
		}
		const most = 8
		switch {
		case len(names) == 0:
			return ""
		case len(names) == 1:
			return "node " + names[0]
		case len(names) > most:
			return fmt.Sprintf("nodes %s and %d more", strings.Join(names[:most], ", "), len(names)-most)
		}
		return "nodes " + strings.Join(names, ", ")
	}
	add := func(is func(*node) bool, remedy, format string) {
		names := which(is)
		f.add(names != "", remedy, format, names)
	}
	// A rare miss is chance, or a clock that has just wrapped to zero.
	often := func(count uint64, n *node) bool { return count*100 > n.hops }
	add(func(n *node) bool { return often(n.uptimes, n) && n.timed > 0 },
		"Have the program keep the ingress timestamp when it clones a packet.",
		"The hop latency of %s is its uptime, not a delay. The difference of its timestamps is used instead.")
	add(func(n *node) bool { return often(n.uptimes, n) && n.timed == 0 },
		"Have the program keep the ingress timestamp when it clones a packet.",
		"The hop latency of %s is suspect: it is its uptime, not a delay, and is left out.")
	add(func(n *node) bool { return often(n.zeros, n) && n.uptimes == 0 && n.timed == 0 },
		"Check that the target fills in its timing metadata.", "The timing fields of %s are zero, so its delay is unknown.")
	add(func(n *node) bool { return often(n.implausible, n) }, "Check the node's latency_unit and profile.",
		"Delays from %s are negative or longer than 10s, and are left out.")
	for _, n := range nodes {
		n.chooseUnits(&d.nodes)
	}
	for source := byDefault; source < byTimestamps; source++ {
		assumed := func(n *node) bool { return n.source == source && n.timed > 0 }
		if i := slices.IndexFunc(nodes, assumed); i >= 0 {
			whose := "The latency of " + which(assumed)
			if len(nodes) == 1 && nodes[0].id == s.key.id && s.key.hasID {
				whose = "Its latency" // the same words for every such sender, so that they are listed together
			}
			f.add(true, "Set latency_unit for each node in the config.",
				"%s is assumed to be in %s (%s).", whose, unitName(nodes[i].unit()), sourceNames[source])
		}
	}
	return f
}
