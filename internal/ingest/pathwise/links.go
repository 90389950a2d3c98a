package pathwise

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

// A colour's count stands still at the far end of a link from when the last
// packet of its block has crossed, until the colour comes round again. A
// heartbeat from between those two times can be set against the sender's count.
const (
	crossing = 100 * time.Millisecond
	// slack allows for the error in mapping two clocks.
	slack = 30 * time.Millisecond
	// patience is how long a block waits for the far end's heartbeat.
	patience = time.Second
	// maxBlocks is more than end within that time.
	maxBlocks = 8
)

// link compares what left a port with what reached the next node.
type link struct {
	to *port
	// sharedAt is when the port last proved to lead to more than one other.
	sharedAt model.Time
	blocks   []block
	noted    int64
	noting   bool
	colours  [2]balance
	// drops is the port's own, as far as they have explained missing packets.
	drops uint32
}

// block is the sender's count of a colour when it turned to the other.
type block struct {
	end         model.Time
	colour      uint8
	sent, drops uint32
	// followed says that packets of the other colour have left since.
	followed bool
	// beforeQueue and queued are for a port that counts before its queue.
	beforeQueue, queued bool
}

// balance is one colour's account when it was last compared.
type balance struct {
	known         bool
	at            model.Time
	sent          uint32
	missing, told uint32
}

type arrival struct {
	at       model.Time
	received [2]uint32
	colour   uint8
}

func (l *link) forget() { l.blocks, l.noting, l.colours = l.blocks[:0], false, [2]balance{} }

// connect notes that packets leave one port and reach another.
func (c *Collector) connect(fromNode, out, toNode, in uint32) {
	if out == wire.NoPort || in == wire.NoPort {
		return
	}
	from, to := c.portOf(c.node(fromNode), out), c.portOf(c.node(toNode), in)
	if from == nil || to == nil {
		return
	}
	switch {
	case from.link.to == nil:
		c.links = append(c.links, from)
	case from.link.to != to:
		from.link.sharedAt = c.now
	}
	if to.upstream != nil && to.upstream != from {
		to.sharedAt = c.now
	}
	from.link.to, to.upstream = to, from
}

// noteBlock keeps the first count of a colour after its block has ended.
func (p *port) noteBlock(beat *wire.Port, clock int64) {
	l, number := &p.link, clock>>wire.ColourShift
	current := uint8(number & 1)
	if last := len(l.blocks) - 1; l.noting && number == l.noted {
		if last >= 0 && beat.Sent[current] != p.last.Sent[current] {
			l.blocks[last].followed = true
		}
		return
	}
	end := number << wire.ColourShift
	if time.Duration(clock-end) > wire.ColourBlock-2*slack {
		return
	}
	l.noted, l.noting = number, true
	if len(l.blocks) == maxBlocks {
		l.blocks = slices.Delete(l.blocks, 0, 1)
	}
	l.blocks = append(l.blocks, block{
		end: p.node.time(end), colour: 1 - current, sent: beat.Sent[1-current], drops: beat.Drops,
		followed: beat.Sent[current] != p.last.Sent[current], beforeQueue: beat.BeforeQueue,
		queued: time.Duration(max(beat.DelayMax, p.last.DelayMax)) > crossing/2,
	})
}

// compare settles the blocks for which the far end has had time to speak.
func (c *Collector) compare(p *port) {
	l := &p.link
	if c.now.Sub(max(l.sharedAt, l.to.sharedAt)) < rivalLife {
		l.forget()
		return
	}
	for len(l.blocks) > 0 {
		b := &l.blocks[0]
		closes := b.end.Add(wire.ColourBlock - slack)
		if l.to.node.heard < closes && c.now.Sub(closes) < patience {
			return
		}
		// The counts run on, so a block that is passed over is in the next one's balance.
		steady := max(p.node.shiftedAt, l.to.node.shiftedAt) < b.end.Add(-wire.ColourBlock)
		if received, ok := l.to.receivedOf(b, closes); ok && steady && (!b.beforeQueue || !b.queued) {
			c.balance(p, b, received)
		}
		l.blocks = slices.Delete(l.blocks, 0, 1)
	}
}

// receivedOf returns the port's count for a block, if a heartbeat caught it standing still.
func (p *port) receivedOf(b *block, closes model.Time) (uint32, bool) {
	oldest := max(p.beats-len(p.arrivals), 0)
	for i := p.beats - 1; i >= oldest; i-- {
		a := &p.arrivals[i%len(p.arrivals)]
		if a.at > closes {
			continue
		}
		if a.at < b.end.Add(crossing) {
			break
		}
		// On a slow link the block may still be coming in.
		if a.colour == b.colour && b.followed &&
			(i == oldest || p.arrivals[(i-1)%len(p.arrivals)].received != a.received) {
			break
		}
		return a.received[b.colour], true
	}
	return 0, false
}

func (c *Collector) balance(p *port, b *block, received uint32) {
	was, missing := p.link.colours[b.colour], b.sent-received
	now := balance{known: true, at: b.end, sent: b.sent, missing: missing, told: missing}
	lost, sent := int32(missing-was.told), b.sent-was.sent
	switch {
	case !was.known:
		lost, p.link.drops = 0, b.drops
	case lost < 0 && was.missing == was.told:
		// One surplus may be a heartbeat read late. Two are duplicated packets.
		now.told = was.told
	case lost < 0 && int32(was.missing-missing) > 0:
		now.told = was.missing
	case lost > 0 && b.beforeQueue:
		own := min(uint32(lost), b.drops-p.link.drops)
		lost, p.link.drops = lost-int32(own), p.link.drops+own
	}
	p.link.colours[b.colour] = now
	if lost <= 0 || sent == 0 {
		return
	}
	c.event = model.Event{
		Span: spanOf(was.at.Add(wire.ColourBlock), b.end), Kind: model.DropEvent,
		Drop:  model.Drop{At: c.place(p.node, p.id), Inferred: true, Reason: "left the port and never reached the next node"},
		Count: uint64(min(uint32(lost), sent)), Of: uint64(sent),
	}
	c.noteTrouble(p, &c.event)
	c.out.Event(&c.event)
}
