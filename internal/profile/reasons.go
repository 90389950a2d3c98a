package profile

import (
	"fmt"

	"github.com/hopsight/hopsight/internal/model"
)

// Reason is the meaning of one drop code.
type Reason struct {
	// Text is in words and always has the number: "ACL deny (80)".
	Text  string
	Class model.DropClass
}

// Reasons is indexed by the drop code, which belongs to the sender's program.
type Reasons [256]Reason

type words map[uint8]string

// Codes on which Tofino's switch.p4 and fabric-tna agree.
var sharedWords = words{
	0: "unknown reason", 26: "TTL expired", 29: "no route", 55: "port or VLAN miss",
	71: "queue full in the traffic manager", 80: "ACL deny", 89: "bridging miss",
}

var tofinoWords = words{
	10: "source MAC is zero", 11: "source MAC is multicast", 12: "destination MAC is zero", 13: "Ethernet miss",
	14: "inner source MAC is zero", 15: "inner source MAC is multicast", 16: "inner destination MAC is zero",
	17: "source and destination MAC are the same",
	25: "bad IP version", 27: "source address is multicast", 28: "source address is loopback", 30: "bad IP header length",
	31: "bad IP checksum", 32: "destination address is loopback", 33: "source address is unspecified",
	34: "source address is class E",
	40: "bad inner IP version", 41: "inner TTL expired", 42: "inner source address is multicast",
	43: "inner source address is loopback", 44: "bad inner IP header length", 45: "bad inner IP checksum",
	46: "inner source address is class E", 47: "destination address is link-local", 48: "source address is link-local",
	49: "destination address is unspecified", 50: "inner source address is unspecified",
	56: "spanning tree is learning", 57: "spanning tree is blocking", 58: "same interface in and out", 59: "multicast snooping",
	70: "over the MTU", 72: "storm control", 73: "WRED", 75: "ingress port meter", 76: "ingress ACL meter",
	77: "egress port meter", 78: "egress ACL meter",
	81: "router ACL deny", 82: "reverse-path check failed", 83: "IP source guard", 84: "bad interface index",
	85: "CPU meter yellow", 86: "CPU meter red", 87: "storm control yellow", 88: "storm control red",
	90: "multicast bridging miss", 91: "broadcast bridging miss", 92: "egress ACL deny", 93: "next hop drop",
	94: "non-IP frame to the router's MAC", 95: "MLAG member",
	99: "IPv4 routing is off", 100: "IPv6 routing is off", 101: "ingress PFC watchdog", 102: "egress PFC watchdog",
	103: "MPLS label drop", 104: "SRv6 local SID drop", 105: "port isolation",
}

var fabricWords = words{
	128: "next-id miss", 129: "MPLS miss", 130: "egress next miss", 131: "MPLS TTL expired",
	132: "UPF downlink session miss", 133: "UPF downlink session drop", 134: "UPF uplink session miss",
	135: "UPF uplink session drop", 136: "UPF downlink drop while buffering", 137: "UPF downlink termination miss",
	138: "UPF downlink termination drop", 139: "UPF uplink termination miss", 140: "UPF uplink termination drop",
	150: "UPF uplink recirculation denied", 160: "ingress QoS meter", 170: "drop route", 171: "drop route",
}

var classes = map[uint8]model.DropClass{
	0: model.UnexplainedDrop, 71: model.QueueDrop, 73: model.QueueDrop,
	26: model.ExpiredDrop, 41: model.ExpiredDrop, 131: model.ExpiredDrop,
}

var (
	tofinoReasons = reasons(sharedWords, tofinoWords)
	fabricReasons = reasons(sharedWords, fabricWords)
	// UsualReasons serves senders with no list of their own. It joins the two
	// public lists, which give no code two meanings.
	UsualReasons = reasons(sharedWords, tofinoWords, fabricWords)
	// NoReasons gives only the numbers.
	NoReasons = reasons()
)

func reasons(lists ...words) *Reasons {
	var all Reasons
	for code := range all {
		all[code].Text = fmt.Sprintf("unlisted reason (%d)", code)
		all[code].Class = model.UnexplainedDrop
	}
	for _, list := range lists {
		for code, text := range list {
			all[code] = Reason{Text: fmt.Sprintf("%s (%d)", text, code), Class: classes[code]}
		}
	}
	return &all
}
