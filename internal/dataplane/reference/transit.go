package reference

import (
	"cmp"
	"math"

	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// stepSets sizes the cache of steps that the listener has been told of.
const stepSets = 1 << 12

// Arrive counts a packet that came from another node by port in.
func (n *Node) Arrive(packet []byte, in uint32) {
	var h pathwise.Header
	if h.Parse(parseIP(packet).header(packet, n.settings.UDPPort)) == nil {
		port := n.port(in)
		port.Colour = uint8(h.Flags & pathwise.Colour)
		port.Received[port.Colour]++
	}
}

// Transit counts a packet as it leaves the queue and, if it has a header, adds
// this hop to it in place. A packet that is not watched may be nil, with its
// size in hop.Length.
func (n *Node) Transit(packet []byte, hop *Hop) {
	p := parseIP(packet)
	contended := n.leave(p.length, hop)
	raw := p.header(packet, n.settings.UDPPort)
	var h pathwise.Header
	if h.Parse(raw) != nil {
		return
	}
	n.extend(packet, &h, hop, contended)
	colour := pathwise.Flags(hop.Now>>pathwise.ColourShift) & pathwise.Colour
	h.Flags = h.Flags&^pathwise.Colour | colour
	n.port(hop.Out).Sent[colour]++
	h.Put(raw)
}

// leave counts a packet at its egress port, and reports whether that is contended.
func (n *Node) leave(length uint32, hop *Hop) bool {
	port, delay := n.port(hop.Out), register.Nanoseconds(hop.Delay)
	port.Packets++
	port.Bytes += uint64(cmp.Or(hop.Length, length))
	port.Timed++
	port.DelaySum += uint64(delay)
	port.DelayMax, port.QueueMax = max(port.DelayMax, delay), max(port.QueueMax, hop.Queue)
	// A shallow buffer overflows before any wait in it is long.
	if register.Nanoseconds(hop.Wait) < n.settings.LongQueue && (port.FullUntil == 0 || hop.Now >= port.FullUntil) {
		return false
	}
	port.Contended++
	return true
}

func (n *Node) extend(packet []byte, h *pathwise.Header, hop *Hop, contended bool) {
	delay := register.Nanoseconds(hop.Delay)
	h.Delay = saturate(uint64(h.Delay) + uint64(delay))
	if h.Hops == pathwise.MaxHops {
		if h.Flags&pathwise.Exhausted == 0 {
			h.Flags |= pathwise.Exhausted
			n.tell(packet, hop.Now, hop.Out, pathwise.OutOfHops, "out of hops")
		}
		return
	}
	if code := pathwise.DelayCode(delay); code > h.WorstDelay {
		h.WorstHop, h.WorstDelay = h.Hops, code
	}
	if contended {
		h.Contended |= 1 << min(h.Hops, pathwise.LastContendedBit)
	}
	next := pathwise.NextPath(h.Path, n.settings.Node, hop.In, hop.Out)
	if n.isNews(h, next, hop.Now) {
		n.step = pathwise.Step{Source: h.Source, Hops: h.Hops, Path: h.Path, In: hop.In, Out: hop.Out}
		n.listener.Stepped(hop.Now, &n.step)
	}
	h.Path = next
	h.Hops++
}

// isNews looks a step up in a two-way cache, and remembers it. The hash before
// the step is part of its mark, so that two steps that collide are both told.
func (n *Node) isNews(h *pathwise.Header, next uint32, now int64) bool {
	set := &n.steps[next%stepSets]
	mark := (h.Path<<8^next>>12^uint32(h.Hops)<<26)*0x9e3779b1 + uint32(h.Source)<<16 + uint32(now>>register.StepShift)<<1 | 1
	if set[0] == mark || set[1] == mark {
		return false
	}
	set[0], set[1] = mark, set[0]
	return true
}

// Drop reports a packet that the node dropped, tagged or not. Out is the port
// that it would have left by, or pathwise.NoPort. The packet may be nil.
func (n *Node) Drop(packet []byte, now int64, out uint32, class pathwise.DropClass, reason string) {
	port := n.port(out)
	port.Drops++
	if class == pathwise.QueueDrop {
		port.FullUntil = now + int64(n.settings.Epoch)
	}
	n.tell(packet, now, out, class, reason)
}

func (n *Node) tell(packet []byte, now int64, out uint32, class pathwise.DropClass, reason string) {
	d, p := &n.drop, parseIP(packet)
	*d = register.Drop{Count: 1, Port: out, Class: class, Reason: reason}
	var h pathwise.Header
	if h.Parse(p.header(packet, n.settings.UDPPort)) == nil {
		d.HasFlow = p.flow(packet, h.Proto, p.start+pathwise.Overhead, &d.Flow)
		d.Hops, d.Source, d.Path = h.Hops, h.Source, h.Path
	} else if p.whole {
		d.HasFlow = p.flow(packet, p.proto, p.start, &d.Flow)
	}
	n.listener.Dropped(now, d)
}

func saturate(v uint64) uint32 { return uint32(min(v, math.MaxUint32)) }
