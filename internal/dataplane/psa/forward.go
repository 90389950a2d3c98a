package psa

import (
	"fmt"
	"maps"
	"math"
	"net/netip"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

const routesTable = "routes"

// Forwarding fills the tables of p4/forward.p4. It may be changed and asked
// for them again: a set of next hops keeps its number, so no packet goes
// astray while they are written.
type Forwarding struct {
	// Routes has the ports that share each prefix.
	Routes map[netip.Prefix][]uint16
	// Rules overrule the routes. The first that matches applies.
	Rules []Rule
	// Addresses has the Ethernet source and destination for frames that leave by a port.
	Addresses map[uint16][2]packet.MAC
	// Salt makes this switch's choices among equal routes its own.
	Salt uint32

	firstHop map[string]uint32
	nextHops []Entry
}

// Rule denies or redirects a share of some connections.
type Rule struct {
	// In is where they come in, and Out where routing sends them. Nil is any port.
	In, Out *uint16
	Match   model.Match
	Share   float64
	// To is where they go instead, or nil to deny them.
	To *uint16
}

// Tables returns the tables' contents.
func (f *Forwarding) Tables() []Table {
	routes, policy, links := Table{Name: routesTable}, Table{Name: "policy"}, Table{Name: "links"}
	for _, p := range slices.SortedFunc(maps.Keys(f.Routes), netip.Prefix.Compare) {
		if ports := f.Routes[p]; len(ports) > 0 {
			action := call("route", u32(f.group(ports)), u16(uint16(len(ports))), u32(f.Salt))
			routes.Entries = append(routes.Entries, Entry{Match: destination(p), Action: action})
		}
	}
	for _, r := range f.Rules {
		lots := math.Round(r.Share * (math.MaxUint16 + 1))
		if lots < 1 {
			continue
		}
		action := call("deny")
		if r.To != nil {
			action = call("redirect", u16(*r.To))
		}
		match := append([]Key{whenPort(r.In), whenPort(r.Out), {Value: u16(0), High: u16(uint16(lots - 1))}}, flowKey(r.Match)...)
		policy.Entries = append(policy.Entries, Entry{Match: match, Action: action, Rank: len(policy.Entries) + 1})
	}
	for _, port := range slices.Sorted(maps.Keys(f.Addresses)) {
		macs := f.Addresses[port]
		links.Entries = append(links.Entries, Entry{Match: []Key{{Value: u16(port)}}, Action: call("address", macs[0][:], macs[1][:])})
	}
	return []Table{links, {Name: "next_hops", Entries: f.nextHops}, policy, routes}
}

// Around returns a setup's tables with the forwarding ones, for a switch that may
// carry traffic. It has no routes until all else is written: with its ports
// half listed it would let tags out to hosts, or take them off too soon.
func (f *Forwarding) Around(tables []Table) []Table {
	return slices.Concat([]Table{{Name: routesTable}}, tables, f.Tables())
}

// group returns the number of the first of a set of next hops.
func (f *Forwarding) group(ports []uint16) uint32 {
	name := fmt.Sprint(ports)
	if first, ok := f.firstHop[name]; ok {
		return first
	}
	if f.firstHop == nil {
		f.firstHop = map[string]uint32{}
	}
	f.firstHop[name] = uint32(len(f.nextHops))
	for _, port := range ports {
		f.nextHops = append(f.nextHops, Entry{Match: []Key{{Value: u32(uint32(len(f.nextHops)))}}, Action: call("send", u16(port))})
	}
	return f.firstHop[name]
}
