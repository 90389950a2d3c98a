package influx

import (
	"maps"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// MaxSums bounds the sums that wait for their second to end.
	MaxSums = 200_000
	// settle is how long after its end a second waits for its rows.
	settle = 2 * time.Second
)

// Rows sums rows by the second, since a point replaces any other with the same
// tags and time, and rows must add up. It is for one goroutine.
type Rows struct {
	writer *Writer
	names  model.Names
	flows  bool
	line   Line

	seconds map[model.Time]*second
	sums    int
	shed    uint64
	now     model.Time
	// written is the start of the last second that was written on time.
	written model.Time
	// incidents holds the time of each recent incident's point.
	incidents map[string]incidentPoint
}

type second struct {
	flows   map[model.Flow]*flowSum
	ports   map[portKey]*model.PortRow
	events  map[eventKey]*uint64
	senders map[model.Sender]*model.Coverage
}

type flowSum struct {
	packets, bytes, lost uint64
	showsLoss            bool
	delay                model.Histogram
	kind                 model.DelayKind
}

type portKey struct {
	place model.Place
	own   bool
}

type eventKey struct {
	kind     model.EventKind
	at       model.Place
	inferred bool
	reason   string
}

// NewRows returns a Rows that writes to w.
func NewRows(w *Writer) *Rows {
	return &Rows{writer: w, names: model.Unnamed{}, seconds: map[model.Time]*second{}, incidents: map[string]incidentPoint{}}
}

// Reconfigure sets the names in tags, and whether flows are written.
func (r *Rows) Reconfigure(names model.Names, flows bool) { r.names, r.flows = names, flows }

// Load returns how many sums wait, and how many rows found no room.
func (r *Rows) Load() (sums int, shed uint64) { return r.sums, r.shed }

func (r *Rows) second(span model.Span) *second {
	start := span.Middle().Floor(time.Second)
	s := r.seconds[start]
	if s == nil {
		s = &second{map[model.Flow]*flowSum{}, map[portKey]*model.PortRow{}, map[eventKey]*uint64{}, map[model.Sender]*model.Coverage{}}
		r.seconds[start] = s
	}
	return s
}

// sumOf returns the sum under a key, or nil if there are already limit sums.
func sumOf[K comparable, V any](r *Rows, table map[K]*V, key K, limit int) *V {
	sum := table[key]
	switch {
	case sum != nil:
	case r.sums >= limit:
		r.shed++
	default:
		sum = new(V)
		table[key] = sum
		r.sums++
	}
	return sum
}

// Add counts a batch, and writes the seconds that have settled.
func (r *Rows) Add(b *model.Batch) {
	for i := 0; r.flows && i < len(b.Flows); i++ {
		r.addFlow(&b.Flows[i])
	}
	for i := range b.Ports {
		row := &b.Ports[i]
		if sum := sumOf(r, r.second(row.Span).ports, portKey{row.Place.Key(), row.Own}, MaxSums); sum != nil {
			if !sum.Place.Next.Known() {
				sum.Place = row.Place
			}
			sum.Packets, sum.Bytes, sum.Drops = sum.Packets+row.Packets, sum.Bytes+row.Bytes, sum.Drops+row.Drops
			sum.Merge(&row.HopStats)
		}
	}
	for i := range b.Events {
		e := &b.Events[i]
		if sum := sumOf(r, r.second(e.Span).events, eventKey{e.Kind, e.At, e.Inferred, e.Reason}, MaxSums); sum != nil {
			*sum += e.Count
		}
	}
	for i := range b.Coverage {
		c := &b.Coverage[i]
		if sum := sumOf(r, r.second(c.Span).senders, c.Sender, MaxSums); sum != nil {
			sum.Received, sum.Lost, sum.Rejected = sum.Received+c.Received, sum.Lost+c.Lost, sum.Rejected+c.Rejected
			sum.Sequenced = sum.Sequenced || c.Sequenced
		}
	}
	r.now = b.Now
	if due := b.Now.Add(-settle - time.Second).Floor(time.Second); due > r.written {
		for start := range r.seconds {
			if start <= due {
				r.writeSecond(start, start <= r.written)
			}
		}
		r.written = due
		maps.DeleteFunc(r.incidents, func(_ string, p incidentPoint) bool { return !p.open && r.now.Sub(p.changed) > incidentMemory })
	}
}

func (r *Rows) addFlow(row *model.FlowRow) {
	// Flows leave room for the other kinds, which are few and matter more.
	sum := sumOf(r, r.second(row.Span).flows, row.Flow.Service(), MaxSums*3/4)
	if sum == nil {
		return
	}
	sum.packets, sum.bytes, sum.lost = sum.packets+row.Packets, sum.bytes+row.Bytes, sum.lost+row.Lost
	sum.showsLoss = sum.showsLoss || row.ShowsLoss || row.Lost > 0
	if row.Delay.Count > 0 {
		sum.delay.Merge(&row.Delay)
		sum.kind = max(sum.kind, row.DelayKind)
	}
}

// Flush writes every sum, at the end.
func (r *Rows) Flush() {
	r.now = r.now.Add(time.Millisecond) // apart from the last batch's points
	for start := range r.seconds {
		r.writeSecond(start, true)
	}
}

// writeSecond writes a second's sums. Where that second has other points, or
// may get them, these go a few nanoseconds later so as to replace none.
func (r *Rows) writeSecond(start model.Time, apart bool) {
	s, t, l := r.seconds[start], start, &r.line
	delete(r.seconds, start)
	r.sums -= len(s.flows) + len(s.ports) + len(s.events) + len(s.senders)
	if apart {
		t += model.Time(1 + r.now.Sub(start).Abs().Milliseconds()%1e8)
	}
	for flow, sum := range s.flows {
		r.writeFlow(flow, sum, t)
	}
	for key, sum := range s.ports {
		at, counted := sum.Place.Label(r.names), "flows"
		if key.own {
			counted = "port"
		}
		l.Series("hopsight_port").Tag("counted", counted).Tag("next", at.Next).Tag("node", at.Node).Tag("port", at.Port)
		counts(l, sum.Packets, sum.Bytes).Int("drops", int64(sum.Drops))
		if sum.Delays > 0 {
			l.Int("delay_mean_ns", int64(sum.DelaySum)/int64(sum.Delays))
		}
		if sum.Delays > 0 || sum.DelayMax > 0 {
			l.Int("delay_max_ns", int64(sum.DelayMax))
		}
		if sum.Marks&model.QueueSeen != 0 {
			l.Int("queue_max", int64(sum.QueueMax))
		}
		r.writer.Write(l, t)
	}
	for key, count := range s.events {
		at := key.at.Label(r.names)
		l.Series("hopsight_event").Tag("inferred", strconv.FormatBool(key.inferred)).Tag("kind", key.kind.String())
		l.Tag("next", at.Next).Tag("node", at.Node).Tag("port", at.Port).Tag("reason", key.reason)
		r.writer.Write(l.Int("count", int64(*count)), t)
	}
	for sender, sum := range s.senders {
		l.Series("hopsight_sender")
		if sender.Addr != (model.Addr{}) {
			l.Tag("address", sender.Addr.String())
		}
		l.Tag("hw_id", strconv.Itoa(int(sender.Unit))).Tag("node", r.names.NodeName(sender.Node))
		if l.Int("received", int64(sum.Received)).Int("rejected", int64(sum.Rejected)); sum.Sequenced {
			l.Int("lost", int64(sum.Lost))
		}
		r.writer.Write(l, t)
	}
}

func (r *Rows) writeFlow(flow model.Flow, sum *flowSum, t model.Time) {
	label, l := flow.Label(r.names), r.line.Series("hopsight_flow")
	l.Tag("dport", portTag(label.DstPort)).Tag("dst", label.Dst).Tag("dst_name", label.DstName)
	if label.Number != nil {
		l.Tag("flow_id", strconv.FormatUint(uint64(*label.Number), 10))
	}
	l.Tag("proto", label.Proto).Tag("sport", portTag(label.SrcPort)).Tag("src", label.Src).Tag("src_name", label.SrcName)
	if counts(l, sum.packets, sum.bytes); sum.showsLoss {
		l.Int("lost", int64(sum.lost))
	}
	if d := &sum.delay; d.Count > 0 {
		l.Int("delay_mean_ns", int64(d.Mean())).Int("delay_p50_ns", int64(d.Quantile(0.5))).Int("delay_p99_ns", int64(d.Quantile(0.99)))
		l.Int("delay_max_ns", int64(d.Max)).Text("measured", sum.kind.String())
	}
	r.writer.Write(l, t)
}

func counts(l *Line, packets, bytes uint64) *Line {
	if l.Int("packets", int64(packets)); model.Sized(packets, bytes) {
		l.Int("bytes", int64(bytes))
	}
	return l
}

func portTag(port uint16) string {
	if port == 0 {
		return ""
	}
	return strconv.Itoa(int(port))
}
