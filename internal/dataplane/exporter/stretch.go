package exporter

import (
	"math"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

const (
	// maxPaths bounds the rows of one stretch. More paths share a row with no path.
	maxPaths = 32
	// longest is the most that like stretches merge into.
	longest = 5 * beat
	// trickle is the packets a second below which a beat says nothing about rate.
	trickle = 100
)

// stretch is a flow's packets over one span, with a row for each path.
type stretch struct {
	rows   []row
	events register.Events
	// first is when the first packet set out, and lag the delay of the last few.
	first, lag     int64
	packets, bytes uint64
	// The rest is set when the stretch is cut.
	start, end int64
	totals     totals
}

type row struct {
	bins                 []pathwise.Bin
	packets, bytes, sum  uint64
	late                 [pathwise.MaxLimits]uint32
	path, contended      uint32
	min, max             uint32
	hops                 uint8
	worstHop, worstDelay uint8
	unseen, exhausted    bool
	// stale says that some packets were counted against other limits.
	stale bool
}

func (s *stretch) reset() { *s = stretch{rows: s.rows[:0]} }

func (s *stretch) row(hops uint8, path uint32) *row {
	for i := range s.rows {
		if r := &s.rows[i]; r.hops == hops && r.path == path {
			return r
		}
	}
	if len(s.rows) >= maxPaths && hops != 0 {
		return s.row(0, 0)
	}
	s.rows = slices.Grow(s.rows, 1)[:len(s.rows)+1]
	r := &s.rows[len(s.rows)-1]
	*r = row{bins: r.bins[:0], hops: hops, path: path, min: math.MaxUint32}
	return r
}

func (s *stretch) add(slice *register.Slice, events register.Events, limitsHold bool) {
	if s.packets == 0 {
		s.first = slice.First - int64(slice.Min)
	} else {
		// Slower packets may have been overtaken.
		s.first = min(s.first, slice.First-int64(slice.Max))
	}
	s.lag = int64(slice.DelaySum / uint64(slice.Packets))
	s.events |= events
	s.packets += uint64(slice.Packets)
	s.bytes += slice.Bytes
	r := s.row(slice.Hops, slice.Path)
	r.merge(&row{
		packets: uint64(slice.Packets), bytes: slice.Bytes, sum: slice.DelaySum, late: slice.Late,
		contended: slice.Contended, min: slice.Min, max: slice.Max,
		worstHop: slice.WorstHop, worstDelay: slice.WorstDelay,
		unseen: slice.Unseen != 0, exhausted: slice.Exhausted != 0, stale: !limitsHold,
	})
	for i := range min(slice.Used, register.Slots) {
		r.count(slice.Bins[i], uint32(slice.Counts[i]))
	}
}

func (s *stretch) merge(o *stretch) {
	s.events |= o.events
	s.packets += o.packets
	s.bytes += o.bytes
	s.end, s.totals = o.end, o.totals
	for i := range o.rows {
		s.row(o.rows[i].hops, o.rows[i].path).merge(&o.rows[i])
	}
}

func (s *stretch) worst() (delay uint32) {
	for i := range s.rows {
		delay = max(delay, s.rows[i].max)
	}
	return delay
}

func (s *stretch) mayGrow(now int64) bool { return s.events != 0 && now+beat/2-s.start < longest }

// continuedBy reports whether o would tell the collector nothing new.
func (s *stretch) continuedBy(o *stretch) bool {
	if s.events == 0 || o.events == 0 || o.end-s.start > longest+beat/2 {
		return false
	}
	if s.packets+o.packets < uint64(trickle*(o.end-s.start)/int64(time.Second)) {
		return true
	}
	// Counts as small as a beat's wander by about their square root.
	expected := float64(s.bytes) * float64(o.end-o.start) / float64(s.end-s.start)
	tolerance := max(0.15, 2/math.Sqrt(float64(min(s.packets, o.packets))))
	return s.events == o.events && len(s.rows) == len(o.rows) &&
		s.rows[0].contended == o.rows[0].contended && s.rows[0].path == o.rows[0].path &&
		s.worst()/2 <= o.worst() && o.worst()/2 <= s.worst() &&
		math.Abs(float64(o.bytes)-expected) <= tolerance*min(expected, float64(o.bytes))
}

func (r *row) merge(o *row) {
	r.packets += o.packets
	r.bytes += o.bytes
	r.sum += o.sum
	r.min, r.max = min(r.min, o.min), max(r.max, o.max)
	r.contended |= o.contended
	if o.worstDelay > r.worstDelay {
		r.worstHop, r.worstDelay = o.worstHop, o.worstDelay
	}
	r.unseen, r.exhausted, r.stale = r.unseen || o.unseen, r.exhausted || o.exhausted, r.stale || o.stale
	for i, late := range &o.late {
		r.late[i] += late
	}
	for _, b := range o.bins {
		r.count(b.Index, b.Count)
	}
}

func (r *row) count(index uint16, n uint32) {
	if n == 0 {
		return
	}
	at, found := slices.BinarySearchFunc(r.bins, index, func(b pathwise.Bin, i uint16) int { return int(b.Index) - int(i) })
	if found {
		r.bins[at].Count += n
	} else {
		r.bins = slices.Insert(r.bins, at, pathwise.Bin{Index: index, Count: n})
	}
}

// subtract leaves in s what it has gained since it was old, at time last. It
// fails if s is in fact the earlier of the two.
func subtract(s, old *register.Slice, last int64) bool {
	if s.Packets < old.Packets {
		return false
	}
	s.First = last
	s.Packets -= old.Packets
	s.Bytes -= old.Bytes
	s.DelaySum -= old.DelaySum
	for i := range s.Late {
		s.Late[i] -= old.Late[i]
	}
	for i := range s.Counts {
		s.Counts[i] -= old.Counts[i]
	}
	return true
}

// sendStretch sends a stretch's rows under the flow that e.delivery names.
func (e *Exporter) sendStretch(s *stretch, limits uint8) {
	packets, bytes := s.packets, s.bytes
	for i := range s.rows {
		r := &s.rows[i]
		// A row with too many bins goes in parts, the slowest packets first.
		for whole := len(r.bins) <= pathwise.MaxBins; len(r.bins) > 0; {
			out := &e.delivery.Row
			r.takeTop(out, whole)
			out.Start, out.End = s.start, s.end
			for j, limit := range &e.config.Settings.Limits {
				if limits&(1<<j) != 0 && !r.stale {
					late := min(uint64(r.late[j]), out.Packets)
					r.late[j] -= uint32(late)
					out.Tallies = append(out.Tallies, pathwise.Tally{Limit: limit, Late: late})
				}
			}
			packets, bytes = packets-out.Packets, bytes-out.Bytes
			e.sendDelivery(&s.totals, packets, bytes)
		}
	}
}

// takeTop moves as many of the highest bins as fit in a record into out.
func (r *row) takeTop(out *pathwise.Row, whole bool) {
	from := max(len(r.bins)-pathwise.MaxBins, 0)
	*out = pathwise.Row{
		Hops: r.hops, Path: r.path, Contended: r.contended, WorstHop: r.worstHop, WorstDelay: r.worstDelay,
		Unseen: r.unseen, Exhausted: r.exhausted, Bins: r.bins[from:], Tallies: out.Tallies[:0], Bytes: r.bytes,
	}
	var sum uint64
	for _, b := range out.Bins {
		low, high := pathwise.BinBounds(b.Index)
		out.Packets += uint64(b.Count)
		sum += uint64(b.Count) * uint64(low+high) / 2
	}
	if whole {
		sum = r.sum
	}
	if from > 0 {
		out.Bytes = uint64(float64(r.bytes) * float64(out.Packets) / float64(r.packets))
	}
	// A slice's extremes may belong to a part of it that has been sent before.
	lowest, aboveLowest := pathwise.BinBounds(out.Bins[0].Index)
	belowHighest, highest := pathwise.BinBounds(out.Bins[len(out.Bins)-1].Index)
	out.Min = min(max(r.min, uint32(lowest)), uint32(aboveLowest))
	out.Max = max(min(r.max, uint32(highest)), uint32(belowHighest), out.Min)
	out.Mean = min(max(uint32(sum/out.Packets), out.Min), out.Max)
	r.bins, r.packets, r.bytes = r.bins[:from], r.packets-out.Packets, r.bytes-out.Bytes
}

// sendDelivery sends e.delivery with these totals, less what later rows will bring.
func (e *Exporter) sendDelivery(t *totals, laterPackets, laterBytes uint64) {
	d := &e.delivery
	d.Last, d.Received, d.ReceivedBytes = t.last, t.received-laterPackets, t.bytes-laterBytes
	d.HasMarks, d.Marks = laterPackets == 0, t.marks
	e.out.Delivery(d)
}
