package decode

import (
	"maps"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/profile"
	"github.com/hopsight/hopsight/internal/room"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/report"
)

const (
	// maxSenders bounds the table, at about 3 kB a sender.
	maxSenders = 16384
	// crowdedLife is how long a silent sender or node stays in a table that is filling.
	crowdedLife = time.Minute
)

type senderKind uint8

const (
	reportSender senderKind = iota
	// liveSender stands for the packets captured after one node.
	liveSender
	mirrorSender
	sflowSender
	intsightSender
	// unreadSender has sent nothing that could be read.
	unreadSender
)

// senderKey is one stream of sequence numbers. They run for each collector.
type senderKey struct {
	from, to model.Addr
	id       uint32
	unit     uint8
	hasID    bool
	kind     senderKind
}

// equals is == without the call to compare memory, which costs more than it saves here.
func (k *senderKey) equals(o *senderKey) bool {
	return k.id == o.id && k.from == o.from && k.unit == o.unit && k.to == o.to && k.kind == o.kind && k.hasID == o.hasID
}

type endpoint struct {
	addr model.Addr
	port uint16
}

// sender is what is remembered about one stream of telemetry.
type sender struct {
	key  senderKey
	port uint16
	model.Sender
	profile     *profile.Profile
	first, last model.Time

	// format is that of the latest records, of which there were inFormat.
	format            string
	inFormat          uint64
	records, rejected uint64
	// reason is why the latest rejection was one.
	reason string
	// words is the latest drop reason that came in words, kept so that a repeat does not allocate.
	words string
	// What the reports were: whole paths, postcards, drops with a reason, repeats
	// of another report, and ones with nothing to use.
	paths, postcards, drops, repeats, empty uint64

	// The latest INT header, and all the departures from the specifications.
	header    inthdr.Fields
	hasINT    bool
	intQuirks inthdr.Quirks
	quirks    report.Quirks
	// Stacks that lacked hops, that fit no layout, or did not fit the profile.
	exceeded, overMTU, unfit, misfits uint64
	onChange                          bool

	cadence *cadence

	// splits says that it sends its own hop apart from the stack.
	splits, listed bool
	half           *half

	// covered is what Coverage has told so far. overdue is the loss as of the
	// last tick: a newer gap may yet be filled.
	covered struct{ records, lost, rejected uint64 }
	overdue uint64

	// relayed is set behind a reshuffler, and shares inside one.
	relayed *relayed
	shares  *shares

	recent [64]uint64
	sequence
}

func (s *sender) noteINT(h *inthdr.Header) {
	s.header, s.hasINT = h.Fields, true
	s.intQuirks |= h.Quirks
	if h.Exceeded {
		s.exceeded++
	}
	if h.OverMTU {
		s.overMTU++
	}
	if h.Layout == inthdr.LayoutUnknown {
		s.unfit++
	}
}

// settleFormat moves the sender's count for its format to the totals.
func (s *sender) settleFormat(c *counts) {
	if s.inFormat > 0 {
		c.formats[s.format] += s.inFormat
	}
	s.inFormat = 0
}

type senderTable struct {
	// all is in order of first appearance, so that output is repeatable.
	all    []*sender
	byKey  map[senderKey]*sender
	byAddr map[model.Addr]*sender
	// collectors is where reports have been sent.
	collectors map[endpoint]bool
	// cache spares most datagrams the hashing of a key.
	cache [1024]*sender
}

func newSenderTable() senderTable {
	return senderTable{byKey: map[senderKey]*sender{}, byAddr: map[model.Addr]*sender{}, collectors: map[endpoint]bool{}}
}

func (t *senderTable) find(key *senderKey) *sender {
	slot := &t.cache[model.Mix(key.from.Lo, uint64(key.id)<<8|uint64(key.unit))%uint64(len(t.cache))]
	if s := *slot; s != nil && s.key.equals(key) {
		return s
	}
	s := t.byKey[*key]
	if s != nil {
		*slot = s
	}
	return s
}

// sibling joins the 0.5 reports that have no node id to those from the same
// address that do, since they share one sequence.
func (t *senderTable) sibling(key *senderKey) *sender {
	for _, s := range t.all {
		k := s.key
		if k.from != key.from || k.to != key.to || k.unit != key.unit || k.kind != key.kind || k.hasID == key.hasID {
			continue
		}
		if t.byKey[*key] = s; key.hasID {
			s.key = *key
		}
		return s
	}
	return nil
}

// forget makes room in a table that is more than half full, or when memory is short.
func (t *senderTable) forget(now model.Time, c *counts) {
	if len(t.all) <= maxSenders/2 && !room.Tight() {
		return
	}
	silent := func(s *sender) bool { return now.Sub(s.last) > crowdedLife }
	t.all = slices.DeleteFunc(t.all, func(s *sender) bool {
		if silent(s) {
			c.lost += s.recordsLost()
			s.settleFormat(c)
		}
		return silent(s)
	})
	maps.DeleteFunc(t.byKey, func(_ senderKey, s *sender) bool { return silent(s) })
	maps.DeleteFunc(t.byAddr, func(_ model.Addr, s *sender) bool { return silent(s) })
	clear(t.cache[:])
}

// sender returns the sender with a key, new or known, or nil if there is no room.
func (d *Decoder) sender(key *senderKey) *sender {
	t := &d.senders
	if s := t.find(key); s != nil {
		return s
	}
	// Noise must leave room for real senders.
	if room.Full(len(t.all), maxSenders) || key.kind == unreadSender && room.Full(len(t.all), maxSenders/2) {
		return nil
	}
	s := &sender{key: *key, first: d.in.time, last: d.in.time}
	d.configure(s)
	t.all, t.byKey[*key] = append(t.all, s), s
	if key.kind != liveSender {
		t.byAddr[key.from] = s
	}
	return s
}

// configure gives a sender its identity and its profile.
func (d *Decoder) configure(s *sender) {
	s.Sender, s.profile = model.Sender{Addr: s.key.from, Node: model.NodeAt(s.key.from), Unit: s.key.unit}, nil
	node := d.cfg.Node(s.Node)
	if s.key.hasID {
		s.Node = model.NodeID(uint64(s.key.id))
		if byID := d.cfg.Node(s.Node); byID != nil {
			node = byID
		} else if node != nil {
			// The operator named it by address alone.
			d.nodes.get(s.key.id, s.last).configure(node, &d.nodes)
		}
	} else if node != nil {
		s.Node = node.ID
	}
	if node != nil {
		s.profile = profile.Named(node.Profile)
	}
}

// cover emits each sender's Coverage up to a time.
func (d *Decoder) cover(end model.Time, final bool) {
	for _, s := range d.senders.all {
		lost := s.recordsLost()
		if !final {
			lost = min(lost, s.overdue)
		}
		c := &d.coverage
		*c = model.Coverage{
			Span: model.Span{Start: d.covered, End: end}, Sender: s.Sender, Sequenced: s.counts,
			Received: s.records - s.covered.records, Rejected: s.rejected - s.covered.rejected, Lost: lost - min(lost, s.covered.lost),
		}
		c.Bunched, s.bunched = s.bunched, 0
		s.covered.records, s.covered.rejected, s.covered.lost = s.records, s.rejected, s.covered.lost+c.Lost
		if c.Received+c.Rejected+c.Lost > 0 {
			d.emitCoverage(s, c)
		}
	}
	d.covered = end
}
