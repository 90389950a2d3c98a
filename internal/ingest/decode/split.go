package decode

import (
	"errors"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/mirror"
	"github.com/hopsight/hopsight/internal/wire/packet"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
	"github.com/hopsight/hopsight/internal/wire/relay"
	"github.com/hopsight/hopsight/internal/wire/report"
	"github.com/hopsight/hopsight/internal/wire/sflow"
)

// Fanout is the collectors that a Splitter shares records between, by index.
type Fanout interface {
	// Pick returns the collector that a hash belongs to.
	Pick(hash uint64) int
	// Live lists those that Pick may return.
	Live() []int
	Send(to int, item *relay.Item)
}

// Splitter takes telemetry apart by flow. It finds flows just as a Decoder
// does, so all the records of one packet go the same way whatever their format.
// What it cannot read goes by sender, for a collector to reject with a reason.
// It is for one goroutine.
type Splitter struct {
	d          *Decoder
	out        Fanout
	collectors int
	item       relay.Item
	scratch    []byte
	parts      [][]byte
	pathwise   wire.Report
	record     wire.Record
	// Duplicates counts the datagrams that had come before, and went nowhere.
	Duplicates uint64
}

// shares is how one sender's records have been given out.
type shares struct {
	to      []relay.Account
	heard   uint32
	charged uint64
}

// NewSplitter returns a Splitter for a number of collectors.
func NewSplitter(collectors int, out Fanout) *Splitter {
	return &Splitter{d: New(nil, Discard{}), out: out, collectors: collectors, parts: make([][]byte, collectors)}
}

// Advance moves time on. Call it about every 100 ms.
func (p *Splitter) Advance(now model.Time) { p.d.Advance(now) }

func (p *Splitter) begin(t model.Time, age time.Duration, from model.Addr, flags relay.Flags) {
	p.d.begin(t, 0)
	p.d.in.from, p.d.in.socket, p.d.item = from, true, nil
	p.item = relay.Item{Flags: flags, From: from, Age: age}
}

// The seeds are part of the protocol: all reshufflers must hash alike.
const flowSeed, senderSeed = 0x686f707369676874, 0x7265736875666c65

func senderHash(from model.Addr, id uint32) uint64 {
	return model.Mix(model.Mix(from.Hi, from.Lo), senderSeed+uint64(id))
}

// hash returns that of the quoted packet's flow, or else of its sender.
func (p *Splitter) hash(s *sender, err error) uint64 {
	if q := &p.d.quoted; err == nil && q.Version != 0 {
		return q.Flow.Hash(flowSeed)
	}
	return senderHash(s.key.from, s.key.id)
}

// whole sends something on as it came, with its own sequence number if it has one.
func (p *Splitter) whole(b []byte) {
	p.item.Data = b
	p.out.Send(p.out.Pick(senderHash(p.item.From, 0)), &p.item)
}

// send gives out one of a sender's records. Each record that was lost on the
// way here is charged to one collector, so that the collectors' counts add up.
func (p *Splitter) send(s *sender, hash uint64, data []byte) {
	if s.shares == nil {
		s.shares = &shares{to: make([]relay.Account, p.collectors)}
	}
	to, all, lost := p.out.Pick(hash), s.shares, s.recordsLost()
	account := &all.to[to]
	if due := min(lost, s.overdue); due > all.charged {
		account.Charged, all.charged = account.Charged+uint32(due-all.charged), due
	}
	all.heard++
	account.Number, account.Heard, account.Lost = account.Number+1, all.heard, uint32(lost)
	item := &p.item
	item.Flags, item.Account, item.Data, s.last = item.Flags&relay.IP|relay.Numbered, *account, data, p.d.in.time
	if s.counts {
		item.Flags |= relay.Sequenced
	}
	p.out.Send(to, item)
}

func (p *Splitter) repeated(s *sender, number uint32, bits uint8, b []byte) bool {
	duplicate := p.d.number(s, number, bits, b)
	if duplicate {
		p.Duplicates++
	}
	return duplicate
}

// Datagram splits a UDP payload that arrived at t, and has waited for age.
func (p *Splitter) Datagram(t model.Time, age time.Duration, from model.Addr, b []byte) {
	p.begin(t, age, from, 0)
	switch {
	case p.dropNotices(b):
	case p.d.reader.Reset(b) != nil:
		p.whole(b)
	case wire.IsReport(b):
		p.pathwiseReport(b)
	default:
		p.reports(b)
	}
}

func (p *Splitter) reports(b []byte) {
	d, r := p.d, &p.d.reader
	key := senderKey{from: d.in.from, id: r.Node, unit: r.Unit, hasID: r.HasNode}
	s, start, err := d.senders.find(&key), report.GroupLen, d.readReport()
	if s == nil && err == nil {
		s = d.reporter(&key)
	}
	if s == nil {
		p.whole(b)
		return
	}
	if p.repeated(s, r.Sequence, r.Version.SequenceBits(), b) {
		return
	}
	if !r.More() {
		s.held(1)
		p.send(s, p.hash(s, err), b)
		return
	}
	for count := uint32(1); ; count++ {
		end := len(b) - r.Len()
		p.scratch = append(append(p.scratch[:0], b[:report.GroupLen]...), b[start:end]...)
		if p.send(s, p.hash(s, err), p.scratch); !r.More() {
			s.held(count)
			return
		}
		start, err = end, d.readReport()
	}
}

// pathwiseReport gives every collector the report's headers and its records of
// paths, ports and drops, along with those of that collector's own flows. Each
// then sees every sequence number, and so knows when a node's word was lost.
func (p *Splitter) pathwiseReport(b []byte) {
	r, rec := &p.pathwise, &p.record
	owner, live := p.out.Pick(senderHash(model.Addr{}, p.d.reader.Node)), p.out.Live()
	if r.Parse(b) != nil {
		p.item.Data = b
		p.out.Send(owner, &p.item)
		return
	}
	var copies uint16
	before := r.Rest()
	for ; r.Next(rec); before = r.Rest() {
		raw, flow := before[:len(before)-len(r.Rest())], &rec.Sent.Key.Flow
		switch rec.Kind {
		case wire.KindDelivery:
			flow = &rec.Delivery.Key.Flow
			fallthrough
		case wire.KindSent:
			f := model.Flow{Src: model.Addr6(flow.Src[:]), Dst: model.Addr6(flow.Dst[:]), SrcPort: flow.SrcPort, DstPort: flow.DstPort, Proto: flow.Proto}
			to := p.out.Pick(f.Hash(flowSeed))
			p.parts[to] = append(p.parts[to], raw...)
		default:
			copies++
			for _, to := range live {
				p.parts[to] = append(p.parts[to], raw...)
			}
		}
	}
	if r.Err() != nil {
		p.parts[owner] = append(p.parts[owner], before...)
	}
	for _, to := range live {
		p.scratch, p.parts[to] = wire.AppendPart(p.scratch[:0], b, p.parts[to]), p.parts[to][:0]
		if p.item.Data, p.item.Flags, p.item.Part = p.scratch, relay.Copy, copies; to == owner {
			p.item.Flags, p.item.Part = 0, 0
		}
		p.out.Send(to, &p.item)
	}
}

// dropNotices sends each notice of an sFlow datagram on its own, and reports whether b was one.
func (p *Splitter) dropNotices(b []byte) bool {
	var g sflow.Datagram
	var sample sflow.Sample
	key, ok := p.d.sflowSender(b, &g)
	if !ok {
		return false
	}
	s := p.d.sender(&key)
	if s == nil {
		p.whole(b)
		return true
	}
	if p.repeated(s, g.Seq, 32, b) {
		return true
	}
	var notices uint32
	for g.More() {
		err := g.Next(&sample)
		if err == nil && !sample.Dropped {
			continue
		}
		if notices++; err == nil {
			p.d.quoteSample(&sample)
		}
		p.scratch = g.AppendLast(p.scratch[:0])
		p.send(s, p.hash(s, err), p.scratch)
	}
	// A node that drops nothing is still heard from.
	if s.held(notices); notices == 0 {
		p.scratch = g.AppendEmpty(p.scratch[:0])
		p.send(s, senderHash(key.from, key.id), p.scratch)
	}
	return true
}

// Packet sends on a whole IP packet: a mirror by its copy's flow, and any other by sender.
func (p *Splitter) Packet(t model.Time, age time.Duration, b []byte) {
	d, outer := p.d, &p.d.outer
	err := outer.ParseIP(b)
	if p.begin(t, age, outer.Flow.Src, relay.IP); err != nil || outer.IsFragment() || outer.Flow.Proto != packet.ProtoGRE {
		p.whole(b)
		return
	}
	var h mirror.Header
	gre := outer.Data[outer.TransportAt:outer.End()]
	frame, err := h.Parse(gre)
	if errors.Is(err, mirror.ErrNotMirror) {
		return // a tunnel that ends on this machine
	}
	var s *sender
	if d.in.to = outer.Flow.Dst; err == nil {
		s = d.mirrorSender(&h)
	}
	switch {
	case s == nil:
		p.whole(b)
	case !h.HasSeq || !p.repeated(s, h.Seq, 32, gre):
		p.send(s, p.hash(s, d.readCopy(h.FrameType, frame)), b)
	}
}
