// Package decode finds telemetry in frames and datagrams, whatever its
// dialect, and turns it into sightings in common units.
//
// Formats are told from the bytes. Until a sender has shown itself with a
// report that could hardly be anything else, its packets are plain traffic;
// after that, what does not parse is rejected with a reason.
package decode

import (
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/intsight"
	"github.com/hopsight/hopsight/internal/ingest/pathwise"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/ioam"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/relay"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// Output takes what the decoder finds. Arguments are valid only during the call.
type Output interface {
	Sighting(*model.Sighting)
	model.Recorder
}

// Discard is an Output for callers that only watch or count.
type Discard struct{}

// Sighting does nothing.
func (Discard) Sighting(*model.Sighting) {}

// FlowRow does nothing.
func (Discard) FlowRow(*model.FlowRow) {}

// PortRow does nothing.
func (Discard) PortRow(*model.PortRow) {}

// Event does nothing.
func (Discard) Event(*model.Event) {}

// Coverage does nothing.
func (Discard) Coverage(*model.Coverage) {}

// Decoder is for one goroutine. It allocates only for a new sender or node.
type Decoder struct {
	cfg         *config.Config
	mirrors     config.Mirrors
	out         Output
	watch       func(*Record)
	watchProbes func(uint64, model.ProbeCopy)

	counts    counts
	senders   senderTable
	nodes     nodeTable
	fragments reassembler
	markers   markers
	intsight  *intsight.Converter
	pathwise  *pathwise.Collector
	floors    map[[2]uint32]*floor
	// held is the senders with a report that waits for its other half.
	held []*sender
	// early is the sightings that wait for their units to be inferred.
	early []observation
	// sinkSeen is when a sink last reported a whole path.
	sinkSeen model.Time
	// covered is where the next Coverage starts, once started is set.
	covered, latest model.Time
	started         bool

	// The packet in hand, and how it was relayed, if it was.
	item     *relay.Item
	boot     uint64
	in       arrival
	outer    packet.Packet
	quoted   subject
	reader   report.Reader
	report   report.Report
	ioam     ioam.Option
	seen     observation
	coverage model.Coverage
	header   []byte
}

// arrival is how the packet in hand reached us.
type arrival struct {
	time     model.Time
	frame    uint64
	from, to model.Addr
	port     uint16
	// socket says that the packet was sent to us, so it is meant as telemetry.
	socket bool
	// snapped says that the capture kept only its start.
	snapped bool
	// used and rejected are what became of it.
	used     bool
	rejected string
}

// New returns a decoder. cfg may be nil.
func New(cfg *config.Config, out Output) *Decoder {
	d := &Decoder{out: out, counts: newCounts(), senders: newSenderTable(), nodes: newNodeTable(), floors: map[[2]uint32]*floor{}}
	d.quoted.memo = new(inthdr.Memo)
	d.seen.raw = make([]inthdr.Hop, 0, maxHops)
	d.seen.Hops = make([]model.Hop, 0, maxHops)
	d.pathwise = pathwise.New(out)
	d.Reconfigure(cfg)
	return d
}

// Watch has every record and rejection passed to f, as it was sent. This is slow.
func (d *Decoder) Watch(f func(*Record)) { d.watch = f }

// Reconfigure applies a new configuration and keeps what was learned.
func (d *Decoder) Reconfigure(cfg *config.Config) {
	if cfg == nil {
		cfg = &config.Config{}
	}
	d.cfg, d.mirrors = cfg, cfg.Mirrors.WithDefaults()
	d.nodes.configure(cfg)
	for _, s := range d.senders.all {
		d.configure(s)
	}
}

// Datagram decodes a UDP payload from a socket.
func (d *Decoder) Datagram(t model.Time, from model.Addr, payload []byte) {
	d.begin(t, d.counts.packets+1)
	d.in.from, d.in.socket = from, true
	d.datagram(payload)
}

func (d *Decoder) begin(t model.Time, frame uint64) {
	d.in = arrival{}
	d.in.time, d.in.frame = t, frame
	d.counts.packets++
	if !d.started {
		d.started, d.covered, d.latest = true, t.Floor(time.Second), t
	}
	d.latest = max(d.latest, t)
}

// Advance moves event time on. Call it about every 100 ms: it lets go of what
// was held back, and emits each sender's Coverage once a second.
func (d *Decoder) Advance(now model.Time) {
	d.pathwise.Advance(now)
	d.releaseHeld(now.Add(-pairWait))
	if len(d.early) > 0 && now.Sub(d.early[0].Time) >= warmUp {
		d.releaseEarly()
	}
	d.counts.other[otherFragment] += d.fragments.expire(now.Add(-fragmentWait))
	if end := now.Floor(time.Second); d.started && end > d.covered {
		d.cover(end, false)
		d.senders.forget(now, &d.counts)
		d.nodes.forget(now)
	}
	for _, s := range d.senders.all {
		if s.overdue = s.recordsLost(); s.relayed != nil {
			s.relayed.overdue = s.relayed.lost
		}
	}
}

// Flush emits all that is held back, at the end of the input.
func (d *Decoder) Flush() {
	const endOfTime = 1<<63 - 1
	d.pathwise.Flush()
	d.releaseHeld(endOfTime)
	d.releaseEarly()
	d.counts.other[otherFragment] += d.fragments.expire(endOfTime)
	if d.started {
		d.cover(max(d.latest, d.covered)+1, true)
	}
}
