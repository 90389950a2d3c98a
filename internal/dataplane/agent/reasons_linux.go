package agent

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"slices"
	"strings"
	"sync"

	"github.com/cilium/ebpf/btf"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// kernelReasons names the running kernel's drop reasons, whose numbers change
// from one version to the next.
var kernelReasons = sync.OnceValue(func() map[uint32]string {
	types, err := kernelTypes()
	var reasons *btf.Enum
	if err != nil || types.TypeByName("skb_drop_reason", &reasons) != nil {
		return nil
	}
	names := map[uint32]string{}
	for _, v := range reasons.Values {
		names[uint32(v.Value)] = strings.TrimPrefix(v.Name, "SKB_DROP_REASON_")
	}
	return names
})

var reasonWords = map[string]string{
	"NOT_SPECIFIED":   "the kernel gave no reason",
	"NETFILTER_DROP":  "firewall rule",
	"TC_INGRESS":      "tc filter",
	"TC_EGRESS":       "tc filter",
	"IP_INNOROUTES":   "no route",
	"IP_OUTNOROUTES":  "no route",
	"IP_INADDRERRORS": "forwarding is off, or a bad address",
	"IP_RPFILTER":     "reverse-path filter",
	"IP_INHDR":        "bad IP header",
	"IP_CSUM":         "bad IP checksum",
	"PKT_TOO_BIG":     "larger than the MTU",
	"NEIGH_FAILED":    "the next hop does not answer",
	"NEIGH_QUEUEFULL": "waiting for the next hop to answer",
	"NEIGH_DEAD":      "the next hop is gone",
	"XFRM_POLICY":     "IPsec policy",
	"DEV_READY":       "the device is down",
	"CPU_BACKLOG":     "the CPU's input queue is full",
	"FULL_RING":       "the device's ring is full",
	"NOMEM":           "out of memory",
}

// reasonKinds tells the tracer which reasons are which.
func reasonKinds() (kinds [256]uint8) {
	device := []string{"NOT_SPECIFIED", "TC_EGRESS", "DEV_READY", "DEV_HDR", "CPU_BACKLOG", "FULL_RING", "NOMEM", "SKB_GSO_SEG", "SKB_CSUM",
		"TAP_", "VXLAN_", "TUNNEL_", "IP_TUNNEL_", "BRIDGE_", "NO_TX_TARGET", "XDP", "SKB_UCOPY_FAULT"}
	queue := []string{"QDISC_", "FQ_", "CAKE_"}
	ignored := []string{"TCP_", "SOCKET_", "UDP_", "ICMP_", "IPV6_NDISC_", "NO_SOCKET", "OTHERHOST", "UNHANDLED_PROTO", "PTYPE_ABSENT",
		"IP_NOPROTO", "PROTO_MEM", "QUEUE_PURGE", "INVALID_PROTO", "SKB_CONSUMED", "PACKET_SOCK_"}
	for number, name := range kernelReasons() {
		starts := func(prefix string) bool { return strings.HasPrefix(name, prefix) }
		switch {
		case number >= uint32(len(kinds)):
		case slices.ContainsFunc(queue, starts):
			kinds[number] = uint8(kernel.AgentReasonKindREASON_QUEUE)
		case slices.ContainsFunc(device, starts):
			kinds[number] = uint8(kernel.AgentReasonKindREASON_DEVICE)
		case slices.ContainsFunc(ignored, starts):
			kinds[number] = uint8(kernel.AgentReasonKindREASON_IGNORED)
		}
	}
	return kinds
}

// explainer puts drops into words.
type explainer struct {
	host *host
	// routes remembers what routing says of a destination, and bounds how
	// often it is asked. It is cleared each second.
	routes map[netip.Addr]string
}

const routeLookups = 256

// explain returns a drop's class and reason. Dst is not valid if the flow is not known.
func (e *explainer) explain(reason uint32, facts kernel.AgentDropFact, hasPort bool, dst netip.Addr) (pathwise.DropClass, string) {
	name, known := kernelReasons()[reason]
	switch {
	case facts&kernel.AgentDropFactDROP_OUT_OF_HOPS != 0:
		return pathwise.OutOfHops, "out of hops"
	case facts&kernel.AgentDropFactDROP_AT_QUEUE != 0:
		return pathwise.QueueDrop, "queue full (QDISC_DROP)"
	case !known:
		return pathwise.OtherDrop, fmt.Sprintf("kernel reason %#x", reason)
	case facts&kernel.AgentDropFactDROP_LAST_TTL != 0 && (name == "IP_INHDR" || name == "NOT_SPECIFIED" || strings.Contains(name, "TTL")):
		return pathwise.ExpiredDrop, "TTL expired (" + name + ")"
	}
	words := reasonWords[name]
	if !hasPort && dst.IsValid() && (name == "NOT_SPECIFIED" || name == "IP_INNOROUTES") {
		words = cmp.Or(e.route(dst), words)
	}
	if words == "" {
		return pathwise.OtherDrop, strings.ReplaceAll(strings.ToLower(name), "_", " ")
	}
	return pathwise.OtherDrop, words + " (" + name + ")"
}

// route names the kind of route that refuses dst, which the kernel's reason does not.
func (e *explainer) route(dst netip.Addr) string {
	words, asked := e.routes[dst]
	if asked || len(e.routes) >= routeLookups {
		return words
	}
	switch _, err := e.host.nl.RouteGet(dst.AsSlice()); {
	case errors.Is(err, unix.EINVAL):
		words = "blackhole route"
	case errors.Is(err, unix.EHOSTUNREACH):
		words = "unreachable route"
	case errors.Is(err, unix.EACCES):
		words = "prohibit route"
	}
	e.routes[dst] = words
	return words
}
