package decode

import (
	"maps"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

// Totals accounts for every packet. A packet gives one or more records or
// rejections, or is counted in Other.
type Totals struct {
	Packets  uint64 `json:"packets"`
	Records  uint64 `json:"records"`
	Rejected uint64 `json:"rejected"`
	// RecordsLost comes from gaps in sequence numbers. A lost datagram counts
	// for as many records as its sender's datagrams hold on average.
	RecordsLost uint64 `json:"records_lost"`
	// Reasons splits Rejected.
	Reasons map[string]uint64 `json:"reasons,omitempty"`
	// Other says what the packets without new telemetry were.
	Other map[string]uint64 `json:"other,omitempty"`
	// Formats splits Records.
	Formats map[string]uint64 `json:"formats,omitempty"`
}

// The entries of Totals.Other that are not protocols.
const (
	otherFragment  = "ip fragment"
	otherDuplicate = "duplicate report"
	otherBroken    = "malformed or cut off"
)

// counts holds the totals that are not kept with a sender.
type counts struct {
	packets, records, rejected uint64
	// lost is that of forgotten senders.
	lost                    uint64
	reasons, other, formats map[string]uint64
	// Plain traffic can be most of a capture, so it is counted without a map.
	protocols [256]uint64
}

func newCounts() counts {
	return counts{reasons: map[string]uint64{}, other: map[string]uint64{}, formats: map[string]uint64{}}
}

// Totals returns a copy of the counts so far.
func (d *Decoder) Totals() Totals {
	c := &d.counts
	t := Totals{
		Packets: c.packets, Records: c.records, Rejected: c.rejected, RecordsLost: c.lost,
		Reasons: maps.Clone(c.reasons), Other: maps.Clone(c.other), Formats: maps.Clone(c.formats),
	}
	maps.DeleteFunc(t.Other, func(_ string, n uint64) bool { return n == 0 })
	for proto, n := range c.protocols {
		if name := model.ProtoName(uint8(proto)); n > 0 && name[0] > '9' {
			t.Other[name] += n
		} else if n > 0 {
			t.Other["ip protocol "+name] += n
		}
	}
	for _, s := range d.senders.all {
		t.RecordsLost += s.recordsLost()
		if s.inFormat > 0 {
			t.Formats[s.format] += s.inFormat
		}
	}
	return t
}

// Outcome says whether the latest packet gave a record, and why the last of its
// rejected reports was rejected. A duplicate gives neither.
func (d *Decoder) Outcome() (used bool, rejected string) { return d.in.used, d.in.rejected }

// accept counts one record of a sender.
func (d *Decoder) accept(s *sender, format string) {
	if format != s.format {
		s.settleFormat(&d.counts)
		s.format = format
	}
	s.inFormat++
	s.records++
	s.last = max(s.last, d.in.time)
	d.counts.records++
	d.in.used = true
}

// maxReasons bounds the table of reasons, should some error's text vary.
const maxReasons = 256

// reject counts a packet or a report that is telemetry and cannot be used. s may be nil.
func (d *Decoder) reject(s *sender, err error) {
	reason := err.Error()
	if d.in.snapped {
		reason = errSnapped.Error()
	}
	if d.watch != nil {
		d.watch(&Record{Frame: d.in.frame, Rejected: reason})
	}
	if len(d.counts.reasons) >= maxReasons && d.counts.reasons[reason] == 0 {
		reason = "other reasons"
	}
	d.in.rejected = reason
	d.counts.rejected++
	d.counts.reasons[reason]++
	if s != nil {
		s.rejected++
		s.reason, s.last = reason, max(s.last, d.in.time)
	}
}

// plain counts a packet that holds no telemetry.
func (d *Decoder) plain(p *packet.Packet) {
	const lldp = 0x88cc
	switch {
	case p.Version != 0:
		d.counts.protocols[p.Flow.Proto]++
	case p.EtherType == packet.EtherARP:
		d.counts.other["arp"]++
	case p.EtherType == lldp:
		d.counts.other["lldp"]++
	default:
		d.counts.other["not ip"]++
	}
}
