package decode

import (
	"encoding/hex"
	"fmt"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// Record is one telemetry record as it was sent, in the sender's own units, or
// the reason that a packet was rejected.
type Record struct {
	Frame    uint64     `json:"frame"`
	Rejected string     `json:"rejected,omitempty"`
	Time     model.Time `json:"time,omitzero"`
	Format   string     `json:"format,omitempty"`
	// Reporter is the node's id, or its address if it sends none.
	Reporter string `json:"reporter,omitempty"`
	// From is the address that a report or a mirror came from.
	From     string  `json:"from,omitempty"`
	Unit     *uint8  `json:"hw_id,omitempty"`
	Sequence *uint32 `json:"seq,omitempty"`
	// Flags holds "dropped", "congested", "tracked" and "intermediate".
	Flags     []string `json:"flags,omitempty"`
	Duplicate bool     `json:"duplicate,omitempty"`

	Flow *model.FlowLabel `json:"flow,omitempty"`
	// Tunnel is the packet around Flow. Inner is the one inside it, where the
	// tunnel's own header carries the INT.
	Tunnel *model.FlowLabel `json:"tunnel,omitempty"`
	Inner  *model.FlowLabel `json:"inner,omitempty"`
	// Hops is in travel order.
	Hops   []HopRecord   `json:"hops,omitzero"`
	Drop   *DropRecord   `json:"drop,omitempty"`
	INT    *INTRecord    `json:"int,omitempty"`
	Domain *DomainRecord `json:"domain,omitempty"`
	// Details holds the fields that only this format has.
	Details  Details  `json:"details,omitempty"`
	Warnings []string `json:"warnings,omitempty"`
}

// HopRecord is one node's metadata. What was not sent, or was all ones, is nil.
type HopRecord struct {
	Node string  `json:"node,omitempty"`
	Name string  `json:"name,omitempty"`
	In   *uint32 `json:"in,omitempty"`
	Out  *uint32 `json:"out,omitempty"`
	// Latency is the latency field, or else the difference of the timestamps.
	Latency     *uint64 `json:"latency,omitempty"`
	Queue       *uint32 `json:"queue,omitempty"`
	QueueID     *uint8  `json:"queue_id,omitempty"`
	Ingress     *uint64 `json:"ingress_ts,omitempty"`
	Egress      *uint64 `json:"egress_ts,omitempty"`
	In2         *uint32 `json:"l2_in,omitempty"`
	Out2        *uint32 `json:"l2_out,omitempty"`
	Utilisation *uint32 `json:"tx_util,omitempty"`
	Buffer      *uint32 `json:"buffer,omitempty"`
	BufferID    *uint8  `json:"buffer_id,omitempty"`
	// IOAM gives a hop limit, and its timestamp in two parts.
	HopLimit *uint8  `json:"hop_limit,omitempty"`
	Seconds  *uint32 `json:"seconds,omitempty"`
	Fraction *uint32 `json:"fraction,omitempty"`
	// Suspect says why Latency is not a delay.
	Suspect string `json:"suspect,omitempty"`
}

// DropRecord is a reported drop.
type DropRecord struct {
	Code   *uint32 `json:"code,omitempty"`
	Reason string  `json:"reason"`
	// Count is set where one record stands for several packets.
	Count uint32 `json:"count,omitempty"`
}

// INTRecord is the fixed part of an INT header.
type INTRecord struct {
	Format    string `json:"format"`
	Carrier   string `json:"carrier"`
	Layout    string `json:"layout,omitempty"`
	Bitmap    string `json:"bitmap"`
	HopWords  uint8  `json:"hop_ml,omitempty"`
	Remaining *uint8 `json:"remaining_hops,omitempty"`
	// Sequence is host-int's or GEANT's count of the flow's packets.
	Sequence uint32 `json:"seq,omitempty"`
	Domain   uint16 `json:"domain,omitempty"`
	// Source is the source-only or source-inserted metadata, in hexadecimal.
	Source string `json:"source_metadata,omitempty"`
	// Flags holds "discard", "copy", "hop-limit" and "mtu".
	Flags []string `json:"flags,omitempty"`
}

// DomainRecord is the domain-specific part of a report, in hexadecimal.
type DomainRecord struct {
	ID       uint16 `json:"id"`
	Bits     uint16 `json:"bits"`
	Status   uint16 `json:"status"`
	Metadata string `json:"metadata,omitempty"`
	Data     string `json:"data,omitempty"`
}

// describe returns the record of the subject in hand.
func (d *Decoder) describe(s *sender, hops []inthdr.Hop) *Record {
	q := &d.quoted
	rec := &Record{Frame: d.in.frame, Time: d.in.time, Format: s.format, Flow: d.label(q.Flow), Hops: []HopRecord{}}
	if s.key.kind != liveSender {
		rec.Reporter = s.Node.String()
		if s.Addr != (model.Addr{}) {
			rec.From = s.Addr.String()
		}
	}
	if q.tunnel.Kind != model.NoFlow {
		rec.Tunnel = d.label(q.tunnel)
	}
	for i := range hops {
		rec.Hops = append(rec.Hops, d.describeHop(&hops[i]))
	}
	if h := &q.hdr; q.hasINT {
		rec.INT, rec.Warnings = describeINT(h), problems(intFindings(&h.Fields, h.Quirks))
		if rec.Tunnel != nil && !h.Added && (h.Carrier == inthdr.OverGPE || h.Carrier == inthdr.OverGeneve) {
			rec.Flow, rec.Inner, rec.Tunnel = rec.Tunnel, rec.Flow, nil
		}
	}
	return rec
}

// describeReport returns the record of the report in hand.
func (d *Decoder) describeReport(s *sender, duplicate bool) *Record {
	r, g := &d.report, d.reader.Group
	if duplicate {
		d.readHops(s, d.start(s, model.Postcard))
	}
	rec := d.describe(s, d.seen.raw)
	rec.Format, rec.Unit, rec.Sequence, rec.Duplicate = g.Version.String(), &g.Unit, &g.Sequence, duplicate
	rec.Flags = named(uint8(r.Flags), "dropped", "congested", "tracked", "intermediate")
	rec.Warnings = append(problems(reportFindings(r.Quirks)), rec.Warnings...)
	switch {
	case r.Gap.Count > 0:
		rec.Drop = &DropRecord{Reason: fmt.Sprintf("missing from node %d's sequence, from number %d", r.Gap.Source, r.Gap.Sequence), Count: r.Gap.Count}
	case r.Flags&report.Dropped == 0:
	case len(r.ReasonWords()) > 0:
		rec.Drop = &DropRecord{Code: new(uint32(r.Reason)), Reason: model.Printable(string(r.ReasonWords()))}
	case r.HasReason():
		rec.Drop = &DropRecord{Code: new(uint32(r.Reason)), Reason: s.reasons()[r.Reason].Text}
	default:
		rec.Drop = &DropRecord{Reason: "no reason given"}
	}
	if r.Domain != 0 || len(r.DomainMetadata)+len(r.DomainData) > 0 {
		rec.Domain = &DomainRecord{r.Domain, r.DomainBits, r.DomainStatus, hex.EncodeToString(r.DomainMetadata), hex.EncodeToString(r.DomainData)}
	}
	return rec
}

func (d *Decoder) label(f model.Flow) *model.FlowLabel {
	if f.Kind == model.NoFlow {
		return nil
	}
	return new(f.Label(d.cfg))
}

// namedHop starts the record of a hop.
func namedHop(step model.Step, cfg *config.Config) HopRecord {
	rec := HopRecord{Node: step.Node.String(), In: given(step.In, step.In != model.NoPort), Out: given(step.Out, step.Out != model.NoPort)}
	if node := cfg.Node(step.Node); node != nil && step.Node.Known() {
		rec.Name = node.Name
	}
	return rec
}

func (d *Decoder) describeHop(h *inthdr.Hop) HopRecord {
	has := func(bit inthdr.Bitmap) bool { return h.Has&bit != 0 }
	step := model.Step{In: h.In, Out: h.Out}
	if has(inthdr.NodeID) {
		step.Node = model.NodeID(uint64(h.Node))
	}
	rec := namedHop(step, d.cfg)
	rec.Queue, rec.QueueID = given(h.Queue, has(inthdr.Queue)), given(h.QueueID, has(inthdr.Queue))
	rec.Ingress, rec.Egress = given(h.Ingress, has(inthdr.IngressTime)), given(h.Egress, has(inthdr.EgressTime))
	rec.In2, rec.Out2 = given(h.In2, has(inthdr.Ports2)), given(h.Out2, has(inthdr.Ports2))
	rec.Utilisation = given(h.Utilisation, has(inthdr.Utilisation))
	rec.Buffer, rec.BufferID = given(h.Buffer, has(inthdr.Buffer)), given(h.BufferID, has(inthdr.Buffer))
	rec.Latency = given(residence(h))
	if has(inthdr.Latency) {
		rec.Latency = new(uint64(h.Latency))
		if h.Latency != 0 && (isEgressTime(h) || d.nodes.of(h, d.in.time).isUptime) {
			rec.Suspect = "the latency field holds the node's uptime, not a delay"
		}
	}
	return rec
}

var layoutNames = [...]string{
	inthdr.LayoutGEANT: "geant", inthdr.LayoutWidePorts: "geant-wide-ports", inthdr.LayoutNetronome: "netronome",
	inthdr.LayoutUnknown: "unknown",
}

func describeINT(h *inthdr.Header) *INTRecord {
	rec := &INTRecord{
		Format: h.Name(), Carrier: h.Carrier.String(), Layout: layoutNames[h.Layout], Bitmap: fmt.Sprintf("0x%04x", uint16(h.SentBitmap)),
		HopWords: h.HopWords, Remaining: given(h.Remaining, h.Mode == inthdr.MD), Sequence: h.Sequence | uint32(h.Reserved),
		Domain: h.Domain, Source: hex.EncodeToString(h.Source),
	}
	for i, set := range [...]bool{h.Discard, h.Copy, h.Exceeded, h.OverMTU} {
		if set {
			rec.Flags = append(rec.Flags, [...]string{"discard", "copy", "hop-limit", "mtu"}[i])
		}
	}
	return rec
}

// named returns the names of the bits that are set, given from the highest down.
func named(bits uint8, names ...string) (set []string) {
	for i, name := range names {
		if bits&(0x80>>i) != 0 {
			set = append(set, name)
		}
	}
	return set
}

func given[T any](v T, ok bool) *T {
	if !ok {
		return nil
	}
	return &v
}
