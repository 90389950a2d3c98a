package model

import (
	"fmt"
	"net/netip"
	"strconv"
	"strings"
)

// Names gives what the operator knows about nodes, ports and hosts.
type Names interface {
	// NodeName returns the name, or failing that the id or address.
	NodeName(Node) string
	// PortName returns the name, or failing that the number; "" for NoPort.
	PortName(node Node, port uint32) string
	// PortSpeed returns bit/s, or 0 if not known.
	PortSpeed(node Node, port uint32) uint64
	// HostName returns "" for a host that has no name.
	HostName(Addr) string
}

// Wiring is a [Names] that also knows where ports lead.
type Wiring interface {
	// Neighbour returns the name of the device at the other end, or "".
	Neighbour(node Node, port uint32) string
}

// Unnamed is the Names of a network with no configuration.
type Unnamed struct{}

// NodeName returns the id or address.
func (Unnamed) NodeName(n Node) string { return n.String() }

// PortName returns the number.
func (Unnamed) PortName(_ Node, port uint32) string {
	if port == NoPort {
		return ""
	}
	return strconv.FormatUint(uint64(port), 10)
}

// PortSpeed knows no speed.
func (Unnamed) PortSpeed(Node, uint32) uint64 { return 0 }

// HostName knows no name.
func (Unnamed) HostName(Addr) string { return "" }

// FlowLabel is a flow as people and JSON see it.
type FlowLabel struct {
	Src     string `json:"src,omitempty"`
	Dst     string `json:"dst,omitempty"`
	Proto   string `json:"proto,omitempty"`
	SrcPort uint16 `json:"sport,omitempty"`
	DstPort uint16 `json:"dport,omitempty"`
	SrcName string `json:"src_name,omitempty"`
	DstName string `json:"dst_name,omitempty"`
	// Number is set on a flow known only by number. Src and Dst are then its edge nodes.
	Number *uint32 `json:"flow_id,omitempty"`
}

// Label returns the flow with its hosts' names.
func (f Flow) Label(names Names) FlowLabel {
	switch f.Kind {
	case NoFlow:
		return FlowLabel{}
	case NumberedFlow:
		number := f.Number()
		return FlowLabel{Src: names.NodeName(Node(f.Src)), Dst: names.NodeName(Node(f.Dst)), Number: &number}
	}
	l := FlowLabel{
		Src: f.Src.String(), Dst: f.Dst.String(), SrcPort: f.SrcPort, DstPort: f.DstPort,
		SrcName: names.HostName(f.Src), DstName: names.HostName(f.Dst),
	}
	if f.Kind == ProtoFlow || f.Proto != 0 { // an export may give ports and no protocol
		l.Proto = ProtoName(f.Proto)
	}
	return l
}

func (l FlowLabel) String() string {
	switch {
	case l.Number != nil:
		return fmt.Sprintf("flow %d (node %s -> node %s)", *l.Number, l.Src, l.Dst)
	case l.Src == "":
		return "(no IP flow)"
	}
	text := endpoint(l.SrcName, l.Src, l.SrcPort) + " -> " + endpoint(l.DstName, l.Dst, l.DstPort)
	return strings.TrimSpace(text + " " + l.Proto)
}

func endpoint(name, addr string, port uint16) string {
	if port != 0 {
		if strings.Contains(addr, ":") {
			addr = "[" + addr + "]"
		}
		addr += ":" + strconv.Itoa(int(port))
	}
	if name != "" {
		return name + " (" + addr + ")"
	}
	return addr
}

// PlaceLabel is a place as people and JSON see it.
type PlaceLabel struct {
	Node string `json:"node,omitempty"`
	Port string `json:"port,omitempty"`
	Next string `json:"next,omitempty"`
	// The raw values, for the switch's own command line and for queries.
	NodeID string  `json:"node_id,omitempty"`
	PortID *uint32 `json:"port_id,omitempty"`
	NextID string  `json:"next_id,omitempty"`
}

// Label returns the place with its names.
func (p Place) Label(names Names) PlaceLabel {
	if !p.Node.Known() {
		return PlaceLabel{}
	}
	l := PlaceLabel{Node: names.NodeName(p.Node), NodeID: p.Node.String()}
	if p.Port != NoPort {
		l.Port, l.PortID = names.PortName(p.Node, p.Port), &p.Port
	}
	if p.Next.Known() {
		l.Next, l.NextID = names.NodeName(p.Next), p.Next.String()
	} else if wiring, ok := names.(Wiring); ok {
		l.Next = wiring.Neighbour(p.Node, p.Port)
	}
	return l
}

// Place returns the place that was labelled.
func (l PlaceLabel) Place() (Place, error) {
	p := Place{Port: NoPort}
	if l.PortID != nil {
		p.Port = *l.PortID
	}
	var err error
	if p.Node, err = ParseNode(l.NodeID); err != nil {
		return p, err
	}
	p.Next, err = ParseNode(l.NextID)
	return p, err
}

// String reads "s3 port 4 towards s4".
func (l PlaceLabel) String() string {
	if l.Node == "" {
		return "an unknown place"
	}
	text := spoken("node", l.Node)
	if l.Port != "" {
		text += " " + spoken("port", l.Port)
	}
	if l.Next != "" {
		text += " towards " + spoken("node", l.Next)
	}
	return text
}

// spoken puts a noun before a bare number, which means nothing in a sentence.
func spoken(noun, name string) string {
	if strings.Trim(name, "0123456789") == "" {
		return noun + " " + name
	}
	return name
}

// Flow returns the IP flow that was labelled, or a NoFlow if the label is of none.
func (l FlowLabel) Flow() Flow {
	src, errSrc := netip.ParseAddr(l.Src)
	dst, errDst := netip.ParseAddr(l.Dst)
	if errSrc != nil || errDst != nil || l.Number != nil {
		return Flow{}
	}
	f := Flow{Src: AddrOf(src), Dst: AddrOf(dst), Kind: HostFlow}
	if proto, err := ParseProto(l.Proto); err == nil {
		if f.Proto, f.Kind = proto, ProtoFlow; l.SrcPort|l.DstPort != 0 {
			f.SrcPort, f.DstPort, f.Kind = l.SrcPort, l.DstPort, PortFlow
		}
	}
	return f
}
