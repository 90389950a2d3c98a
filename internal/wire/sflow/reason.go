package sflow

import "strconv"

// Reason is why a packet was dropped. Those below 256 are the codes of ICMP's
// "destination unreachable".
type Reason uint32

// The reasons that the diagnosis tells apart.
const (
	TTLExceeded   Reason = 257
	NoBuffer      Reason = 259
	EarlyDrop     Reason = 260
	UnknownBuffer Reason = 287
)

var reasonWords = map[Reason]string{
	0: "network unreachable", 1: "host unreachable", 2: "protocol unreachable", 3: "port unreachable",
	4: "fragmentation needed", 5: "source route failed", 6: "no route to the network", 7: "unknown host",
	8: "source host isolated", 9: "network prohibited", 10: "host prohibited",
	11: "network unreachable for this type of service", 12: "host unreachable for this type of service",
	13: "administratively prohibited", 14: "precedence violation", 15: "precedence cut-off",

	256: "no reason given", 257: "TTL exceeded", 258: "ACL deny", 259: "no buffer space", 260: "random early drop",
	261: "traffic shaping", 262: "packet too big", 263: "multicast source MAC", 264: "VLAN tag mismatch",
	265: "ingress VLAN filter", 266: "spanning tree filter", 267: "empty port list", 268: "port loopback filter",
	269: "black-hole route", 270: "not IP", 271: "unicast address under a multicast MAC",
	272: "loopback destination address", 273: "multicast source address", 274: "loopback source address",
	275: "corrupt IP header", 276: "broadcast source address", 277: "reserved IPv6 multicast scope",
	278: "interface-local IPv6 multicast scope", 279: "unresolved neighbour", 280: "multicast reverse-path check",
	281: "packet not routable", 282: "decapsulation error", 283: "multicast source MAC in the overlay",
	284: "other layer 2 drop", 285: "other layer 3 drop", 286: "other layer 3 exception", 287: "other buffer drop",
	288: "other tunnel drop", 289: "other layer 4 drop", 290: "unspecified source address", 291: "MLAG port isolation",
	292: "black-hole neighbour", 293: "source MAC equals destination", 294: "reserved destination MAC",
	295: "class E source address", 296: "multicast MAC mismatch", 297: "source address equals destination",
	298: "destination in the local network", 299: "link-local destination",
	300: "source MAC equals destination in the overlay", 301: "egress VLAN filter",
	302: "unicast reverse-path check", 303: "split horizon",
}

// reasonTexts is built once, so that naming a known reason does not allocate.
var reasonTexts = func() map[Reason]string {
	texts := make(map[Reason]string, len(reasonWords))
	for r, words := range reasonWords {
		texts[r] = r.text(words)
	}
	return texts
}()

func (r Reason) text(words string) string {
	return words + " (" + strconv.FormatUint(uint64(r), 10) + ")"
}

// String gives the reason in words, with its number: "ACL deny (258)".
func (r Reason) String() string {
	if text, ok := reasonTexts[r]; ok {
		return text
	}
	return r.text("unknown reason")
}

// Congestion reports whether a full queue or buffer dropped the packet.
func (r Reason) Congestion() bool { return r == NoBuffer || r == EarlyDrop || r == UnknownBuffer }
