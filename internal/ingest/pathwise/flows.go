package pathwise

import (
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
	wire "github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// ledgerLife is over four of a live flow's summaries.
	ledgerLife = 45 * time.Second
	// witnessSlack is how much older than the collector a counter may be and
	// still be counted from zero.
	witnessSlack = 1500 * time.Millisecond
	// bornSlack is the error in a counter's age.
	bornSlack = 200 * time.Millisecond
	maxTaps   = 8
)

// ledger is the account of one life of one flow's counters at its source.
type ledger struct {
	key       wire.Key
	objective bool
	waiting   bool
	routed    bool
	// opened and heard are when the first and the latest record came.
	opened, heard model.Time
	// since is when the source last began again under the same key.
	since  model.Time
	source origin
	taps   []tap
	// path is the latest, and suspect the one that a gap would be put down to.
	// Queued says that the flow met a long queue there.
	first, path, suspect  pathRef
	queued, suspectQueued bool
	// delay is the worst of late, which sets how long a packet may be overdue.
	delay time.Duration
	account
}

// origin is what the source has said.
type origin struct {
	known, witnessed        bool
	nodeLife                uint16
	bornClock               int64
	born, last, asOf        model.Time
	packets, bytes          uint64
	untagged, untaggedBytes uint64
	wait                    wait
}

// tap is what one life of one sink's counters has said.
type tap struct {
	node      *node
	nodeLife  uint16
	life      uint8
	bornClock int64
	born      model.Time
	// Rows have been written for these packets, up to end.
	received, bytes uint64
	end             model.Time
	// marks held at asOf, and the last packet before that came at last.
	marks      wire.Marks
	asOf, last model.Time
	// dropped is packets that were received and then lost, and are yet to come off a row.
	dropped                   count
	marked, witnessed, closed bool
	// forsaken has fallen silent and is not waited for. Past counted an earlier life.
	forsaken, past bool
}

func (c *Collector) ledger(key *wire.Key, objective bool) *ledger {
	l := c.ledgers[*key]
	if l == nil {
		if room.Full(len(c.ledgers), maxLedgers) {
			c.stats.Overflow++
			return nil
		}
		l = &ledger{key: *key, opened: c.now, since: never, path: pathRef{stepKey: stepKey{source: key.Source}}}
		l.clean = never
		c.ledgers[*key], c.all = l, append(c.all, l)
	}
	l.heard, l.objective = c.now, objective
	return l
}

// witnessed reports whether all that a counter of this age has counted is news.
func (c *Collector) witnessed(l *ledger, born model.Time) bool {
	return c.start.Sub(born) < witnessSlack && l.opened.Sub(born) < ledgerLife/2 && born.Sub(c.handedOver) > bornSlack
}

func (c *Collector) sent(n *node, s *wire.Sent) {
	c.paths.sources[s.Key.Source] = n.id
	l := c.ledger(&s.Key, s.Objective)
	born, last := n.time(s.Born), n.time(s.Last)
	if l == nil || last < l.since {
		return
	}
	o := &l.source
	if o.known && (o.nodeLife != n.life || time.Duration(s.Born-o.bornClock).Abs() > bornSlack) {
		if born < o.born {
			return
		}
		l.restart(born)
	}
	if !o.known {
		*o = origin{known: true, witnessed: c.witnessed(l, born), nodeLife: n.life, bornClock: s.Born, born: born, last: born, asOf: born}
		if !o.witnessed {
			o.untagged, o.untaggedBytes = s.Untagged, s.UntaggedBytes
			if len(l.taps) == 0 {
				l.settled, l.clean = count{uint32(s.Packets), uint32(s.Bytes)}, last
			}
		}
	}
	n.noteWithheld(o, s, last)
	// A source that wakes speaks within one of its periods.
	from := max(o.asOf, last.Add(-l.period()))
	if s.Untagged > o.untagged && s.UntaggedBytes >= o.untaggedBytes {
		if !s.Withheld {
			row := c.newRow(&l.key.Flow, from, last)
			row.Packets, row.Bytes, row.ShowsLoss = s.Untagged-o.untagged, s.UntaggedBytes-o.untaggedBytes, false
			c.writeRow(c.lastPath(l), hopFacts{})
		}
		o.untagged, o.untaggedBytes = s.Untagged, s.UntaggedBytes
	}
	if s.Packets > o.packets {
		o.packets, o.bytes, o.last = s.Packets, s.Bytes, last
		l.expect(checkpoint{sent: count{uint32(s.Packets), uint32(s.Bytes)}, at: last, from: from, to: last, tap: fromSource})
	}
	o.asOf = max(o.asOf, n.time(c.report.Clock))
	c.settle(l)
}

func (c *Collector) delivery(n *node, d *wire.Delivery) {
	r := &d.Row
	ref := pathRef{stepKey{r.Path, d.Key.Source, r.Hops}, n.id, r.Exhausted}
	l := c.ledger(&d.Key, d.Objective)
	if l == nil {
		if r.Packets > 0 {
			row := c.newRow(&d.Key.Flow, n.time(r.Start), n.time(r.End))
			row.ShowsLoss = false
			c.writeRow(ref, fill(row, r))
		}
		return
	}
	at := c.tap(l, n, d)
	t := &l.taps[at]
	if d.Received < t.received || d.ReceivedBytes < t.bytes {
		return
	}
	if r.Packets > 0 && l.path.hops == 0 {
		l.path = ref
	}
	from := c.catchUp(l, t, d)
	if r.Packets > 0 && d.Received-r.Packets == t.received {
		row := c.newRow(&d.Key.Flow, n.time(r.Start), n.time(r.End))
		facts := fill(row, r)
		t.takeDrops(row, d)
		t.end, l.delay = row.End, max(l.delay/2, row.Delay.Max)
		c.writeRow(ref, facts)
		c.notePath(l, ref, r.Contended != 0)
	} else if row := c.newRow(&d.Key.Flow, t.end, n.time(d.Last)); t.takeDrops(row, d) {
		c.writeRow(c.lastPath(l), hopFacts{})
	}
	t.received, t.bytes = d.Received, d.ReceivedBytes
	if !d.HasMarks {
		return
	}
	asOf := n.time(r.End)
	if d.Current {
		asOf = n.time(c.report.Clock)
	}
	c.noteMarks(l, at, d, from, asOf)
	l.suspect, l.suspectQueued = l.path, l.queued
	c.settle(l)
}

// catchUp writes a row for packets whose own report was lost. It returns the
// earliest that any loss now coming to light is likely to have been.
func (c *Collector) catchUp(l *ledger, t *tap, d *wire.Delivery) model.Time {
	packets, bytes, end := d.Received-d.Row.Packets, d.ReceivedBytes-d.Row.Bytes, t.node.time(d.Last)
	if packets <= t.received || bytes < t.bytes {
		if packets < t.received && d.Received > t.received {
			packets, bytes = d.Received, d.ReceivedBytes // the row is partly known, so only its rest counts
		} else {
			return never
		}
	} else if d.Row.Packets > 0 {
		end = t.node.time(d.Row.Start)
	}
	c.writeUndetailed(l, spanOf(t.end, end), packets-t.received, bytes-t.bytes)
	t.received, t.bytes, t.end = packets, bytes, end
	// A gap is reported at once, so it lay near the end of what the lost report covered.
	return end.Add(-500 * time.Millisecond)
}

// writeUndetailed writes packets whose delays are not known. After an outage
// they are spread over it, so that each window of an objective knows that it
// was blind.
func (c *Collector) writeUndetailed(l *ledger, span model.Span, packets, bytes uint64) {
	const outage, piece, mostPieces = 2 * time.Second, 250 * time.Millisecond, 256
	c.stats.Undetailed += packets
	pieces := uint64(1)
	if l.objective && span.Duration() > outage {
		pieces = max(1, min(uint64(span.Duration()/piece), mostPieces, packets))
	}
	for ; pieces > 0; pieces-- {
		end := span.Start.Add(span.Duration() / time.Duration(pieces))
		row := c.newRow(&l.key.Flow, span.Start, end)
		row.Packets, row.Bytes = packets/pieces, bytes/pieces
		span.Start, packets, bytes = end, packets-row.Packets, bytes-row.Bytes
		c.writeRow(c.lastPath(l), hopFacts{})
	}
}

// takeDrops turns packets that the sink counted and then dropped into a row's
// loss, and reports whether there were any new ones.
func (t *tap) takeDrops(row *model.FlowRow, d *wire.Delivery) bool {
	if fresh := d.Marks.Dropped - t.marks.Dropped; d.HasMarks && int32(fresh) > 0 {
		bytes := d.Marks.DroppedBytes - t.marks.DroppedBytes
		row.Lost, row.LostBytes = uint64(fresh), uint64(bytes)
		t.dropped = t.dropped.plus(count{fresh, bytes})
		t.marks.Dropped, t.marks.DroppedBytes = d.Marks.Dropped, d.Marks.DroppedBytes
	}
	packets, bytes := min(uint64(t.dropped.packets), row.Packets), min(uint64(t.dropped.bytes), row.Bytes)
	row.Packets, row.Bytes = row.Packets-packets, row.Bytes-bytes
	t.dropped = t.dropped.minus(count{uint32(packets), uint32(bytes)})
	return row.Lost > 0
}

// tap returns the index of the tap that a record is from, adding it if it is new.
func (c *Collector) tap(l *ledger, n *node, d *wire.Delivery) int {
	at := slices.IndexFunc(l.taps, func(t tap) bool {
		return t.node == n && t.nodeLife == n.life && t.life == d.Life && time.Duration(d.Born-t.bornClock).Abs() <= bornSlack
	})
	if at >= 0 {
		return at
	}
	if len(l.taps) == maxTaps {
		c.dropTap(l)
	}
	born := n.time(d.Born)
	t := tap{
		node: n, nodeLife: n.life, life: d.Life, bornClock: d.Born, born: born, end: born, asOf: never,
		witnessed: c.witnessed(l, born), past: born < l.since.Add(-bornSlack),
	}
	if !t.witnessed {
		t.received, t.bytes, t.end = d.Received-d.Row.Packets, d.ReceivedBytes-d.Row.Bytes, n.time(d.Last)
		t.marks.Dropped, t.marks.DroppedBytes = d.Marks.Dropped, d.Marks.DroppedBytes
	}
	l.taps = append(l.taps, t)
	return len(l.taps) - 1
}
