package decode

import (
	"errors"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/report"
)

var errSenders = errors.New("too many senders")

// datagram decodes a UDP payload, and reports whether it was meant as reports.
func (d *Decoder) datagram(b []byte) bool {
	if len(b) > 0 && b[0] == 0 && d.dropNotices(b) {
		return true
	}
	r := &d.reader
	if err := r.Reset(b); err != nil {
		return d.refuse(b, err)
	}
	if pathwise.IsReport(b) {
		d.pathwiseReport(b)
		return true
	}
	var key senderKey // a literal would be built elsewhere and copied, which stalls
	key.from, key.to, key.id, key.unit, key.hasID = d.in.from, d.in.to, r.Node, r.Unit, r.HasNode
	s := d.senders.find(&key)
	err := d.readReport()
	if s == nil || s.port != d.in.port {
		if err != nil && !d.numbered() {
			return d.refuse(b, err)
		}
		if !d.expected() && !d.convincing(b) {
			return false
		}
		if s = d.reporter(&key); s == nil {
			d.reject(nil, errSenders)
			return true
		}
	}
	repeat := d.number(s, r.Sequence, r.Version.SequenceBits(), b)
	reports := uint32(1)
	for ; ; reports++ {
		switch {
		case repeat && err == nil && d.watch != nil:
			d.watch(d.describeReport(s, true))
		case repeat:
		case err != nil:
			d.reject(s, err)
		default:
			d.useReport(s)
		}
		if !r.More() {
			break
		}
		err = d.readReport()
	}
	if repeat {
		d.counts.other[otherDuplicate]++
	} else {
		s.held(reports)
	}
	return true
}

// readReport parses the next report, its quoted packet and the INT in that.
func (d *Decoder) readReport() error {
	r, q := &d.report, &d.quoted
	q.reset()
	if err := d.reader.Next(r); err != nil {
		return err
	}
	if r.Quirks&report.Cut != 0 && !d.in.snapped {
		return report.ErrLength
	}
	var err error
	switch r.InnerType {
	case report.InnerEthernet:
		err = q.ParseEthernet(r.Inner)
	case report.InnerIPv4, report.InnerIPv6:
		err = q.ParseIP(r.Inner)
	default:
		q.Packet = packet.Packet{}
		return nil
	}
	switch {
	case q.Version != 0:
		return q.readQuoted(r.Bits != 0)
	case err == nil, r.Bits != 0 && len(r.Inner) == 0 && !d.in.snapped:
		return nil
	case errors.Is(err, packet.ErrBadIP):
		return errQuotedIP
	}
	return errQuotedShort
}

var (
	errQuotedIP    = errors.New("the packet in the report has a bad IP header")
	errQuotedShort = errors.New("the packet in the report ends before its addresses")
)

// expected reports whether the datagram went to where reports go.
func (d *Decoder) expected() bool {
	return d.in.socket || d.senders.collectors[endpoint{d.in.to, d.in.port}]
}

// refuse rejects a datagram that does not parse, if it was meant as a report.
func (d *Decoder) refuse(b []byte, err error) bool {
	if !d.expected() && !resemblesReport(b, d.in.snapped) {
		return false
	}
	s := d.senders.byAddr[d.in.from]
	if s == nil {
		// So that a sender of nothing but bad reports shows up, with the reason.
		s = d.sender(&senderKey{from: d.in.from, kind: unreadSender})
	}
	d.reject(s, err)
	return true
}

// reporter returns the sender of a report stream, new or known.
func (d *Decoder) reporter(key *senderKey) *sender {
	s := d.senders.find(key)
	if s == nil && d.reader.Version == report.V05 {
		s = d.senders.sibling(key)
	}
	if s == nil {
		if s = d.sender(key); s == nil {
			return nil
		}
	}
	d.configure(s)
	s.port = d.in.port
	if len(d.senders.collectors) < maxSenders && d.in.to != (model.Addr{}) {
		d.senders.collectors[endpoint{d.in.to, d.in.port}] = true
	}
	return s
}
