package reference

import (
	"math"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// Sink counts a packet as it leaves the network, and takes the header out in
// place. What it returns is what entered the source.
func (n *Node) Sink(packet []byte, hop *Hop) []byte {
	p := parseIP(packet)
	var h pathwise.Header
	if h.Parse(p.header(packet, n.settings.UDPPort)) != nil {
		n.leave(p.length, hop)
		return packet
	}
	length := p.length - pathwise.Overhead
	n.extend(packet, &h, hop, n.leave(length, hop))
	if p.flow(packet, h.Proto, p.start+pathwise.Overhead, &n.key.Flow) {
		n.key.Source, n.key.Generation = h.Source, h.Generation
		n.count(&h, length, hop.Now)
	}
	copy(packet[p.start:], packet[p.start+pathwise.Overhead:])
	rewrite(packet, h.Proto, length)
	return packet[:len(packet)-pathwise.Overhead]
}

func (n *Node) count(h *pathwise.Header, length uint32, now int64) {
	r := n.sinkFor(h, length, now)
	if r == nil {
		n.uncounted++
		return
	}
	ahead := int32(h.Packets - r.High)
	if isDuplicate(r, h.Packets, ahead) {
		return
	}
	unseen := n.unseen(r, h, now)
	delay := saturate(uint64(h.Delay) + unseen)
	events := n.events(r, h, ahead, delay, unseen)

	s, bin := &r.Slice, pathwise.DelayBin(delay)
	slot := uint8(0)
	for slot < s.Used && s.Bins[slot] != bin {
		slot++
	}
	if s.Packets == 0 || slot == register.Slots || s.Counts[slot] == math.MaxUint16 || n.ends(s, events, now) {
		n.listener.Arrived(now, &n.key, r, events)
		*s = register.Slice{
			First: now, Number: s.Number + min(s.Packets, 1), Path: h.Path, Hops: h.Hops,
			Min: delay, Revision: n.settings.Revision,
		}
		slot = 0
	}

	r.Last = now
	r.Received++
	r.ReceivedBytes += uint64(length)
	if ahead > 0 {
		r.High, r.HighBytes, r.HighClock = h.Packets, h.Bytes, h.Clock
	} else {
		r.Filled++
		r.FilledBytes += length
	}

	s.Packets++
	s.Bytes += uint64(length)
	s.DelaySum += uint64(delay)
	s.Min, s.Max = min(s.Min, delay), max(s.Max, delay)
	s.Bins[slot], s.Used = bin, max(s.Used, slot+1)
	s.Counts[slot]++
	s.Contended |= h.Contended
	s.Events |= events
	if h.WorstDelay > s.WorstDelay {
		s.WorstHop, s.WorstDelay = h.WorstHop, h.WorstDelay
	}
	if unseen > 0 {
		s.Unseen = 1
	}
	if h.Flags&pathwise.Exhausted != 0 {
		s.Exhausted = 1
	}
	for i := 0; i < len(s.Late) && delay > n.settings.Limits[i]; i++ {
		s.Late[i]++
	}
}

// sinkFor returns the register for n.key, or nil if there is no room for one.
func (n *Node) sinkFor(h *pathwise.Header, length uint32, now int64) *register.Sink {
	r := n.sinks[n.key]
	switch {
	case r == nil && len(n.sinks) >= n.maxFlows:
		return nil
	case r == nil:
		r = new(register.Sink)
		n.sinks[n.key] = r
	case int32(h.Packets-r.High) <= 0 && int32(h.Clock-r.HighClock) > register.RestartTicks:
		// The source began again, and happened on the same generation.
		n.listener.Arrived(now, &n.key, r, 0)
	default:
		return r
	}
	*r = register.Sink{Born: now, Last: now, Floor: outside(h, now), FloorAt: now}
	r.Before, r.BeforeBytes = h.Packets-1, h.Bytes-length
	r.High, r.HighBytes = r.Before, r.BeforeBytes
	return r
}

// isDuplicate marks a packet as seen. One from before the window is taken as
// new, since a change of path reorders by more than duplicates ever trail.
func isDuplicate(r *register.Sink, number uint32, ahead int32) bool {
	const wordMask = math.MaxUint32 >> 6
	if ahead <= -64*(register.WindowWords-1) {
		return false
	}
	if ahead > 0 {
		for i := range min((number>>6-r.High>>6)&wordMask, register.WindowWords) {
			r.Window[(r.High>>6+i+1)%register.WindowWords] = 0
		}
	}
	word, bit := &r.Window[number>>6%register.WindowWords], uint64(1)<<(number&63)
	seen := *word&bit != 0
	*word |= bit
	return seen
}

// outside is the time that a packet spent on links and in routers that take no
// part, plus the offset between the source's clock and ours.
func outside(h *pathwise.Header, now int64) uint32 {
	return uint32((now-int64(h.Delay))>>pathwise.ClockShift) - h.Clock
}

// unseen returns the nanoseconds that a packet spent outside the nodes, above
// the least that its flow has, or 0 if that is too little to tell from drift.
func (n *Node) unseen(r *register.Sink, h *pathwise.Header, now int64) uint64 {
	const shift = pathwise.ClockShift + register.FloorShift
	if rise := (now - r.FloorAt) >> shift; rise > 0 {
		r.Floor += uint32(rise)
		r.FloorAt += rise << shift
	}
	above := int32(outside(h, now) - r.Floor)
	if above < 0 {
		r.Floor += uint32(above)
		return 0
	}
	if ns := uint64(above) << pathwise.ClockShift; n.settings.Unseen != 0 && ns >= uint64(n.settings.Unseen) {
		return ns
	}
	return 0
}

func (n *Node) events(r *register.Sink, h *pathwise.Header, ahead int32, delay uint32, unseen uint64) register.Events {
	var events register.Events
	if h.Contended != 0 {
		events |= register.Queued
	}
	if unseen > 0 || h.WorstDelay > pathwise.DelayCode(n.settings.LongQueue) {
		events |= register.Slow
	}
	if delay > n.settings.Limits[0] {
		events |= register.Late
	}
	if ahead != 1 {
		events |= register.Disordered
	}
	if s := &r.Slice; s.Packets > 0 && (s.Path != h.Path || s.Hops != h.Hops) {
		events |= register.Moved
	}
	return events
}

// ends reports whether a packet with these events belongs in a new slice.
func (n *Node) ends(s *register.Slice, events register.Events, now int64) bool {
	switch {
	case events&register.Moved != 0, s.Revision != n.settings.Revision:
		return true
	case s.Events != 0:
		return now-s.First >= int64(n.settings.Epoch)
	}
	return events != 0 || now>>register.WakeShift != s.First>>register.WakeShift
}
