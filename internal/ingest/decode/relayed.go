package decode

import (
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

// linkRaw is the pcap link type of a bare IP packet.
const linkRaw = 101

// SharedOutput is an Output that can take a share of a network's records.
type SharedOutput interface {
	// SharedCoverage takes the place of Coverage. own adds up over the
	// collectors. whole has all that the sender lost, any of which may have been ours.
	SharedCoverage(own, whole *model.Coverage)
	// Interrupted says that records around a time are missing with no gap to show it.
	Interrupted(model.Time)
}

// relayed is what a reshuffler has said of one sender.
type relayed struct {
	// boot is the reshuffler's, or 0 if the next item starts the counts anew.
	boot                 uint64
	last                 relay.Account
	heard, lost, charged int64
	// overdue is lost as of the last tick, and covered what has been told.
	overdue int64
	covered struct {
		heard, lost int64
		onLink      uint64
	}
}

// Relayed decodes an item from the run of a reshuffler that boot names.
func (d *Decoder) Relayed(t model.Time, boot uint64, item *relay.Item) {
	d.item, d.boot = item, boot
	if item.Flags&relay.IP != 0 {
		d.Frame(&model.Frame{Time: t, Number: d.counts.packets + 1, Link: linkRaw, Length: uint32(len(item.Data)), Data: item.Data})
	} else {
		d.Datagram(t, item.From, item.Data)
	}
	d.item = nil
}

// HandOver says that flows have changed collectors.
func (d *Decoder) HandOver(now model.Time) {
	d.pathwise.HandOver(now)
	for _, s := range d.senders.all {
		if s.run = 0; s.relayed != nil {
			s.relayed.boot = 0
		}
	}
	d.interrupt(now)
}

func (d *Decoder) interrupt(now model.Time) {
	if out, ok := d.out.(SharedOutput); ok {
		out.Interrupted(now)
	}
}

func (d *Decoder) numbered() bool { return d.item != nil && d.item.Flags&relay.Numbered != 0 }

// number follows the sequence of the packet in hand, and reports whether it came before.
func (d *Decoder) number(s *sender, number uint32, bits uint8, b []byte) (duplicate bool) {
	sum := digest(b)
	if !d.numbered() {
		return s.add(number, bits, sum, d.in.time)
	}
	if s.relayed == nil {
		s.relayed = new(relayed)
	}
	r, now := s.relayed, &d.item.Account
	if r.boot != d.boot {
		if r.boot != 0 {
			d.interrupt(d.in.time) // nobody counted what came while the reshuffler was down
		}
		r.boot, r.last, s.run = d.boot, *now, 0
		r.heard++
	}
	r.heard += int64(int32(now.Heard - r.last.Heard))
	r.lost += int64(int32(now.Lost - r.last.Lost))
	r.charged += int64(int32(now.Charged - r.last.Charged))
	r.last = *now
	duplicate = s.add(now.Number, 32, sum, d.in.time)
	s.counts = d.item.Flags&relay.Sequenced != 0
	return duplicate
}

// recordsLost adds our part of what was lost before the reshuffler.
func (s *sender) recordsLost() uint64 {
	if s.relayed == nil {
		return s.sequence.recordsLost()
	}
	return s.sequence.recordsLost() + uint64(max(s.relayed.charged, 0))
}

// emitCoverage passes on a sender's account.
func (d *Decoder) emitCoverage(s *sender, own *model.Coverage) {
	out, ok := d.out.(SharedOutput)
	r := s.relayed
	if r == nil || !ok {
		d.out.Coverage(own)
		return
	}
	heard, lost := max(r.heard-r.covered.heard, 0), max(min(r.lost, r.overdue)-r.covered.lost, 0)
	onLink := s.sequence.recordsLost() - min(s.sequence.recordsLost(), r.covered.onLink)
	r.covered.heard, r.covered.lost, r.covered.onLink = r.covered.heard+heard, r.covered.lost+lost, r.covered.onLink+onLink
	// Scaled to the whole stream, so that the share lost is true and the number is an upper bound.
	scale := max(1, float64(heard)/float64(max(own.Received+own.Rejected+onLink, 1)))
	whole := *own
	whole.Received, whole.Rejected = uint64(scale*float64(own.Received)), uint64(scale*float64(own.Rejected))
	whole.Lost = uint64(lost) + uint64(scale*float64(onLink))
	whole.Bunched = uint64(lost) + uint64(scale*float64(own.Bunched)) // a lost datagram may have held many
	out.SharedCoverage(own, &whole)
}
