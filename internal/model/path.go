package model

import (
	"cmp"
	"math"
	"slices"
)

// NoPort stands for a port that the telemetry did not give.
const NoPort = math.MaxUint32

// Step is one node on a path, with the ports that traffic came in and left by.
type Step struct {
	Node    Node
	In, Out uint32
}

// Path is the nodes that traffic crossed, in travel order. Paths are shared
// between rows and never change once made, so a consumer may keep the pointer.
// A step whose Node is zero is a hop that could not be resolved.
type Path struct {
	Steps []Step
	// Partial says that hops are missing: the packet was dropped or seen in
	// mid-path, or some node could not add itself.
	Partial bool
	// ID is a hash of the other fields: the same in every process and release.
	ID uint64
	// Round is the first round of a loop in the path, or nil. Crossing a node
	// twice is no loop, as a firewall hung off it does that: leaving it twice
	// the same way is.
	Round *Path
}

// NewPath returns a path that owns steps.
func NewPath(steps []Step, partial bool) *Path {
	id := PathSeed(partial)
	for i := range steps {
		id = PathStep(id, steps[i].Node, steps[i].In, steps[i].Out)
	}
	p := &Path{Steps: steps, Partial: partial, ID: id}
	for end := 1; end < len(steps) && p.Round == nil; end++ {
		for start := 0; start < end-1 && p.Round == nil; start++ {
			if place := p.Place(start); place.Node.Known() && place.Next.Known() && place == p.Place(end) {
				p.Round = NewPath(steps[start:end:end], true)
			}
		}
	}
	return p
}

// PathSeed is the ID of a path with no steps.
func PathSeed(partial bool) uint64 {
	if partial {
		return 2
	}
	return 1
}

// PathStep extends a path's ID by one step.
func PathStep(id uint64, node Node, in, out uint32) uint64 {
	return Mix(id+node.Hi, Mix(node.Lo, uint64(in)<<32|uint64(out)))
}

// Place returns where traffic left step i.
func (p *Path) Place(i int) Place {
	place := Place{Node: p.Steps[i].Node, Port: p.Steps[i].Out}
	if i+1 < len(p.Steps) {
		place.Next = p.Steps[i+1].Node
	}
	return place
}

// Index returns the first step that leaves by place, or -1.
func (p *Path) Index(place Place) int {
	for i := range p.Steps {
		if p.Steps[i].Node == place.Node && p.Place(i).Meets(place) {
			return i
		}
	}
	return -1
}

// Resolved reports whether the path has steps, and every node on it is known.
func (p *Path) Resolved() bool {
	return len(p.Steps) > 0 && !slices.ContainsFunc(p.Steps, func(s Step) bool { return !s.Node.Known() })
}

// Fork returns the first step that the two paths leave differently, or -1.
func (p *Path) Fork(o *Path) int {
	for i := range min(len(p.Steps), len(o.Steps)) {
		if p.Place(i) != o.Place(i) {
			return i
		}
	}
	return -1
}

// Place is an egress port and the link behind it. Some telemetry gives only
// the port, some only the next node, and some neither.
type Place struct {
	Node Node
	Port uint32 // or NoPort
	Next Node   // zero at the edge of the network, or if not known
}

// Key returns the form under which tables keep the place: by port if it has
// one, and otherwise by next node.
func (p Place) Key() Place {
	if p.Port != NoPort {
		p.Next = Node{}
	}
	return p
}

// IsNode reports whether the place says no more than which node.
func (p Place) IsNode() bool { return p.Port == NoPort && !p.Next.Known() }

// Meets reports whether the two could be the same place, given what each leaves out.
func (p Place) Meets(o Place) bool {
	switch {
	case p.Node != o.Node:
		return false
	case p.Port != NoPort && o.Port != NoPort:
		return p.Port == o.Port
	case p.Next.Known() && o.Next.Known():
		return p.Next == o.Next
	}
	return true
}

// Compare orders places, so that output never depends on map order.
func (p Place) Compare(o Place) int {
	return cmp.Or(p.Node.Compare(o.Node), cmp.Compare(p.Port, o.Port), p.Next.Compare(o.Next))
}
