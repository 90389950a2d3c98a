package sonic

import (
	"fmt"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// matches checks the value of every match that aclorch knows.
var matches = schema{
	"SRC_IP": network(4), "DST_IP": network(4), "SRC_IPV6": network(6), "DST_IPV6": network(6),
	"SRC_IP_MASK": addressMask, "DST_IP_MASK": addressMask, "SRC_IPV6_MASK": addressMask, "DST_IPV6_MASK": addressMask,
	"ETHER_TYPE": upTo(math.MaxUint16), "VLAN_ID": func(f field) { f.number(f.text, 1, 4094) },
	"IP_TYPE":     oneOfAnyCase("ANY", "IP", "NON_IP", "IPV4ANY", "NON_IPV4", "IPV6ANY", "NON_IPV6", "ARP", "ARP_REQUEST", "ARP_REPLY"),
	"IP_PROTOCOL": upTo(math.MaxUint8), "NEXT_HEADER": upTo(math.MaxUint8), "TC": upTo(math.MaxUint8),
	"L4_SRC_PORT": upTo(math.MaxUint16), "L4_DST_PORT": upTo(math.MaxUint16), "L4_SRC_PORT_RANGE": portRange, "L4_DST_PORT_RANGE": portRange,
	"TCP_FLAGS": masked(0x3f), "DSCP": masked(63),
	"ICMP_TYPE": upTo(math.MaxUint8), "ICMP_CODE": upTo(math.MaxUint8), "ICMPV6_TYPE": upTo(math.MaxUint8), "ICMPV6_CODE": upTo(math.MaxUint8),
	"IN_PORTS": physicalPorts, "OUT_PORTS": physicalPorts, "OUT_PORT": physicalPorts,
	"TUNNEL_VNI": upTo(math.MaxUint32), "TUNNEL_TERM": booleanAnyCase, "META_DATA": upTo(math.MaxUint32),
	"INNER_ETHER_TYPE": upTo(math.MaxUint16), "INNER_IP_PROTOCOL": upTo(math.MaxUint8), "INNER_SRC_IP": network(4), "INNER_SRC_IPV6": network(6),
	"INNER_L4_SRC_PORT": upTo(math.MaxUint16), "INNER_L4_DST_PORT": upTo(math.MaxUint16), "INNER_SRC_MAC": anyValue, "INNER_DST_MAC": anyValue,
	"BTH_OPCODE": alwaysMasked, "AETH_SYNDROME": alwaysMasked,
}

// The matches that each kind of table declares.
var (
	bothMirrors  = strings.Fields("VLAN_ID IP_TYPE IP_PROTOCOL L4_SRC_PORT L4_DST_PORT L4_SRC_PORT_RANGE L4_DST_PORT_RANGE TCP_FLAGS DSCP")
	v4Mirror     = strings.Fields("ETHER_TYPE SRC_IP DST_IP ICMP_TYPE ICMP_CODE IN_PORTS")
	v6Mirror     = strings.Fields("SRC_IPV6 DST_IPV6 NEXT_HEADER ICMPV6_TYPE ICMPV6_CODE")
	oldWatchlist = strings.Fields("ETHER_TYPE SRC_IP DST_IP IP_PROTOCOL L4_SRC_PORT L4_DST_PORT TUNNEL_VNI INNER_ETHER_TYPE INNER_SRC_IP")
	newWatchlist = slices.Concat(oldWatchlist, v6Mirror, strings.Fields("VLAN_ID IP_TYPE DSCP TCP_FLAGS ICMP_TYPE ICMP_CODE"))
)

// declared lists the matches of a kind of table, or is nil if they are not known.
func (c *checker) declared(kind string) []string {
	switch kind {
	case typeMirror:
		if c.Chip != "" && !c.Chip.splitsMirrorTables() {
			return slices.Concat(bothMirrors, v4Mirror, v6Mirror)
		}
		return slices.Concat(bothMirrors, v4Mirror)
	case typeMirrorV6:
		return slices.Concat(bothMirrors, v6Mirror)
	case typeDSCP:
		return []string{"DSCP"}
	case flowWatchlist:
		if c.Release.before(oneWatchlist) {
			return oldWatchlist
		}
		return newWatchlist
	}
	custom := c.db.Tables[configdb.ACLTableType][kind].Upper().List("MATCHES")
	for i := range custom {
		custom[i] = strings.ToUpper(custom[i])
	}
	return custom
}

// matchSchema checks each match that the rule has against its table too.
func (e entry) matchSchema(kind string) schema {
	declared := e.declared(kind)
	s := make(schema, len(matches))
	for name, check := range matches {
		s[name] = func(f field) {
			if declared != nil && !slices.Contains(declared, strings.TrimSuffix(name, "_MASK")) {
				f.undeclared(kind)
				return
			}
			check(f)
			// A watchlist is outside the YANG models whatever its rules say.
			if kind != flowWatchlist {
				f.matchYANG()
			}
		}
	}
	return s
}

// oneFamily finds a rule that asks for a packet to be both IPv4 and IPv6.
func (e entry) oneFamily() {
	etherType, _ := configdb.Number(e.Text("ETHER_TYPE"))
	ipType := strings.ToUpper(e.Text("IP_TYPE"))
	v4 := e.Has("SRC_IP") || e.Has("DST_IP") || etherType == 0x0800 || ipType == "IPV4ANY"
	v6 := e.Has("SRC_IPV6") || e.Has("DST_IPV6") || etherType == 0x86dd || ipType == "IPV6ANY"
	if v4 && v6 {
		e.fail("address-family", "write one rule for each IP version", "the rule has both IPv4 and IPv6 matches, and no packet meets them all")
	}
}

func (f field) undeclared(kind string) {
	name := strings.TrimSuffix(f.name, "_MASK")
	fix, otherFamily := "remove it, or define an ACL_TABLE_TYPE that has this match", false
	switch {
	case kind == flowWatchlist && strings.HasSuffix(name, "_RANGE"):
		fix = "write one rule for each port"
	case kind == flowWatchlist && slices.Contains(newWatchlist, name):
		fix = "remove it, or run 202205 or later"
	case kind == flowWatchlist:
		fix = "remove it"
	case slices.Contains(v6Mirror, name):
		fix, otherFamily = "move the rule to a table of type "+typeMirrorV6, kind == typeMirror
	case slices.Contains(v4Mirror, name) || slices.Contains(bothMirrors, name):
		fix, otherFamily = "move the rule to a table of type "+typeMirror, kind == typeMirrorV6
	}
	if otherFamily && !f.Chip.splitsMirrorTables() {
		f.warn("undeclared-match", fix, "a %s table has no %s match: orchagent rejects the rule, unless the chip shares one table between IPv4 and IPv6 and MIRROR was created first", kind, name)
		return
	}
	f.fail("undeclared-match", fix, "a %s table has no %s match, so orchagent rejects the rule", kind, name)
}

// matchYANG finds the forms of a match that only orchagent takes.
func (f field) matchYANG() {
	value, mask, hasMask := strings.Cut(strings.ToLower(f.text), "/")
	_, isNumber := configdb.Number(value)
	_, isAddress := parseAddr(f.text)
	switch f.name {
	case "DSCP":
		if isNumber && hasMask {
			f.yang("write one rule for each exact value", "DSCP has a mask")
		}
	case "TCP_FLAGS":
		if isNumber && (!strings.HasPrefix(value, "0x") || hasMask && !strings.HasPrefix(mask, "0x")) {
			f.yang("write it in hexadecimal, as 0x02/0x02", "TCP_FLAGS is not in hexadecimal")
		}
	case "NEXT_HEADER":
		f.yang("write IP_PROTOCOL, which orchagent reads as the same in an IPv6 table", "NEXT_HEADER is not in the model")
	case "L4_SRC_PORT_RANGE", "L4_DST_PORT_RANGE":
		if strings.HasPrefix(value, "0-") {
			f.yang("start it at 1", "%s starts at 0", f.name)
		}
	case "SRC_IP", "DST_IP", "SRC_IPV6", "DST_IPV6":
		if isAddress {
			f.yang("write a prefix, such as 192.0.2.1/32", "%s has no prefix length", f.name)
		}
	}
}

func anyValue(field) {}

func network(family int) func(field) {
	return func(f field) {
		a, ok := parseAddr(f.text)
		if net, err := netip.ParsePrefix(f.text); err == nil {
			a, ok = net.Addr(), true
		}
		if !ok || a.Is4() != (family == 4) {
			f.refuse("write an IPv4 prefix in SRC_IP and DST_IP, and an IPv6 one in SRC_IPV6 and DST_IPV6", "is not an IPv%d prefix", family)
		}
	}
}

func addressMask(f field) {
	of := strings.TrimSuffix(f.name, "_MASK")
	if _, plain := parseAddr(f.Text(of)); !plain || f.Release.before(afterBranches) {
		f.refuse("remove it, and write "+of+" as a prefix", "needs a plain address in %s and a release after 202605", of)
		return
	}
	address(f)
}

func portRange(f field) {
	first, last, _ := strings.Cut(f.text, "-")
	low, errLow := strconv.ParseUint(first, 10, 16)
	high, errHigh := strconv.ParseUint(last, 10, 16)
	if errLow != nil || errHigh != nil || low > high {
		f.refuse("write low-high, as 8000-8099", "is not a rising range of ports")
	}
}

// masked checks "value" or "value/mask".
func masked(high uint64) func(field) {
	return func(f field) {
		text, maskText, hasMask := strings.Cut(f.text, "/")
		value, ok := f.number(text, 0, high)
		if ok && !hasMask && f.name == "TCP_FLAGS" {
			f.note("exact-flags", fmt.Sprintf("write %#02x/%#02x to match them among others", value, value), "TCP_FLAGS has no mask, so only packets with exactly these flags match")
		}
		if !ok || !hasMask {
			return
		}
		if mask, ok := f.number(maskText, 0, high); ok && value&^mask != 0 {
			f.warn("mask", "clear those bits, or widen the mask", "%s %q has bits outside its mask, which are not compared", f.name, f.text)
		}
	}
}

func alwaysMasked(f field) {
	if !strings.Contains(f.text, "/") {
		f.refuse("write value/mask, as 0x11/0xff", "has no mask")
		return
	}
	masked(math.MaxUint8)(f)
}
