package sonic

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// The GRE protocol types of mirrored packets.
const (
	greERSPAN   = 0x88be
	greERSPAN3  = 0x22eb
	greBridged  = 0x6558
	greMellanox = 0x8949
)

var sessionName = regexp.MustCompile(`^[A-Za-z0-9_-]{1,32}$`)

func (c *checker) mirrorSessions() {
	for _, e := range c.entries(configdb.MirrorSession) {
		if !sessionName.MatchString(e.key) {
			e.yang("use 1 to 32 letters, digits, - or _", "the name is too long or has other characters")
		}
		e.checkFields(schema{
			"type": sessionType, "src_ip": address, "dst_ip": address, "gre_type": greType,
			"dscp": upTo(63), "ttl": upTo(math.MaxUint8), "queue": sessionQueue, "policer": sessionPolicer,
			"src_port": sourcePorts, "direction": oneOf("RX", "TX", "BOTH"), "dst_port": destinationPort,
			"sample_rate": upTo(math.MaxUint32), "truncate_size": upTo(math.MaxUint32),
		}, "makes orchagent reject the whole entry", rejected)
		e.sessionEnds()
		e.sessionPorts()
	}
	for _, e := range c.entries(configdb.MirrorSample) {
		e.checkSample("sample_rate", 2, math.MaxUint32)
		e.checkSample("truncate_size", 64, 9216)
	}
}

func (e entry) checkSample(name string, low, high uint64) {
	if n, ok := configdb.Number(e.Text(name)); e.Has(name) && (!ok || n < low || n > high) {
		e.fail("bad-value", fmt.Sprintf("write a number from %d to %d", low, high), "%s %q is out of range, so YANG validation refuses it", name, e.Text(name))
	}
}

func sessionType(f field) {
	switch {
	case f.text == "SPAN" || f.text == "ERSPAN":
	case strings.EqualFold(f.text, "ERSPAN"):
		f.yang("write ERSPAN", "type is %q", f.text)
	default:
		f.fail("mirror-type", "write SPAN or ERSPAN, in capitals", "type %q acts as ERSPAN, as anything but SPAN does", f.text)
	}
}

func greType(f field) {
	switch n, ok := f.number(f.text, 0, math.MaxUint16); {
	case !ok:
	case f.Chip == "mellanox" && n != greMellanox:
		f.warn("gre-type", "write 0x8949, or leave it out", "gre_type is %#x, but Mellanox chips mirror with 0x8949, and may refuse the session", n)
	case f.Chip != "" && f.Chip != "mellanox" && f.Chip != "vs" && n == greMellanox:
		f.warn("gre-type", "write 0x88be, or leave it out", "gre_type 0x8949 announces Mellanox's 22-byte header, which %s does not write, so the collector misreads the copies", f.Chip)
	case !slices.Contains([]uint64{greERSPAN, greERSPAN3, greBridged, greMellanox}, n):
		f.warn("gre-type", fmt.Sprintf("write %#x", f.Chip.greType()), "gre_type %q is %#x, which hopsight does not take for a mirror", f.text, n)
	}
}

func sessionQueue(f field) {
	if n, ok := f.number(f.text, 0, math.MaxUint8); ok && n >= 8 {
		f.warn("mirror-queue", "use a queue from 0 to 7", "queue is %d: unless the chip has more traffic classes than that (most have 8), %s", n, rejected)
	}
}

func sessionPolicer(f field) {
	if f.lacks(configdb.Policer, f.text) {
		f.fail("missing-reference", f.point(configdb.Policer, f.text), "there is no policer %q, so the session waits for ever and mirrors nothing", f.text)
	}
}

func sourcePorts(f field) {
	ports := f.List(f.name)
	if bad := only(ports, func(p string) bool { return f.notPhysical(p) && !f.isLAG(p) }); len(bad) > 0 {
		f.refuse("name ports or LAGs, joined by commas with no spaces", "names what is neither a port nor a LAG (%s)", brief(bad, 4))
	}
	if twice := only(ports, func(p string) bool { return f.lags[p] != "" && slices.Contains(ports, f.lags[p]) }); len(twice) > 0 {
		f.refuse("name the LAG or its members", "names both a LAG and its member %s", twice[0])
	}
	members := slices.Collect(maps.Values(f.lags))
	empty := only(ports, func(p string) bool { return f.db.Has(configdb.LAG, p) && !slices.Contains(members, p) })
	if len(empty) > 0 && !f.db.Partial && !f.Release.before(emptyLAGs) {
		f.refuse("give the LAG a member first, or leave it out", "names %s, which has no member", empty[0])
	}
	if len(f.text) == 0 || len(f.text) > 2048 {
		f.yang("keep it to between 1 and 2048 characters", "src_port has %d characters", len(f.text))
	}
}

func destinationPort(f field) {
	if f.text == "CPU" {
		f.warn("mirror-to-cpu", "name a port, unless the vendor says that its build mirrors to the CPU", "YANG allows CPU, but SONiC's own orchagent takes only a physical port, and rejects the entry")
	} else if f.notPhysical(f.text) {
		f.refuse("name one port from the PORT table", "is not a physical port")
	}
}

// sessionEnds checks that the copies have somewhere to go.
func (e entry) sessionEnds() {
	src, hasSrc := parseAddr(e.Text("src_ip"))
	dst, hasDst := parseAddr(e.Text("dst_ip"))
	if hasSrc && hasDst && src.Is4() != dst.Is4() {
		e.fail("address-family", "use two IPv4 or two IPv6 addresses", "src_ip and dst_ip are of different families, so %s", rejected)
	} else if v6 := src.Is6() || dst.Is6(); v6 && e.Release.before(ipv6Mirrors) {
		e.fail("release", "use IPv4 addresses, or run "+ipv6Mirrors.String()+" or later", "release %s sends copies only over IPv4, so %s", e.Release, rejected)
	} else if v6 && e.Release == 0 {
		e.note("release", "give --release", "a session over IPv6 needs release %s or later", ipv6Mirrors)
	}
	switch {
	case e.Text("type") == "SPAN":
		if !e.Has("dst_port") {
			e.fail("missing-field", "set dst_port", "a SPAN session with no dst_port stays inactive")
		}
		if e.Has("src_ip") || e.Has("dst_ip") {
			e.yang("remove them, or set type to ERSPAN", "a SPAN session has src_ip or dst_ip, and sends nothing to an address")
		}
		return
	case !e.Has("dst_ip") && e.Has("dst_port"):
		e.fail("mirror-type", `set "type": "SPAN"`, "it has a dst_port, but without type SPAN it acts as ERSPAN, and stays inactive for want of a dst_ip")
		return
	case !e.Has("dst_ip") || dst.IsUnspecified():
		e.fail("missing-field", "set dst_ip to the collector's address", "with no dst_ip to resolve, the session stays inactive")
		return
	case !e.Has("src_ip"):
		e.fail("missing-field", "set src_ip to the switch's loopback address", "with no src_ip, copies have no valid source, and the collector cannot tell whose they are")
	}
	if ttl, ok := configdb.Number(e.Text("ttl")); ok && ttl <= 1 {
		e.warn("mirror-ttl", "write 255, or leave it out", "ttl is %d, so the first router drops the copies", ttl)
	}
	if !e.Has("policer") {
		e.note("no-policer", "add a POLICER with red_packet_action drop; a session cannot change in place, so delete it and add it again",
			"with no policer, nothing limits the rate of copies")
	}
	if hasDst {
		e.note("inactive", "see its status with show mirror_session", "the session is inactive until the switch has a route and a neighbour for %s", dst)
	}
}

// sessionPorts checks the fields that mirror whole ports.
func (e entry) sessionPorts() {
	if e.Release.before(portMirrors) && (e.Has("src_port") || e.Has("dst_port") || e.Has("direction")) {
		e.fail("release", "mirror with ACL rules", "release %s does not mirror ports, so %s", e.Release, rejected)
	}
	if e.Has("src_port") && !e.Has("direction") {
		e.fail("no-direction", "set direction to RX, TX or BOTH", "with no direction, src_port binds nothing: the default of BOTH is only in the YANG model")
	}
	rate, _ := configdb.Number(e.Text("sample_rate"))
	size, _ := configdb.Number(e.Text("truncate_size"))
	switch {
	case !e.Has("sample_rate") && !e.Has("truncate_size"):
	case e.Release.before(afterBranches):
		e.fail("release", "remove sample_rate and truncate_size, or give --release master if the switch runs that",
			"release %s knows neither sample_rate nor truncate_size, so %s", e.Release, rejected)
	case rate+size > 0 && !e.Has("direction"):
		e.fail("no-direction", "set direction to RX, TX or BOTH", "sample_rate and truncate_size need a direction, so %s", rejected)
	case rate == 0 && size > 0:
		e.warn("sampling", "set sample_rate too", "truncate_size alone sets the sample rate to 1, so every packet is copied")
	default:
		e.note("sampling", "give --release, and ask the vendor about the chip",
			"sampling and truncation need a release after 202605 and a chip that has them, and newer YANG models keep them in PORT_MIRROR_SAMPLE")
	}
}

func (c *checker) policers() {
	action := oneOfAnyCase("drop", "forward", "copy", "copy_cancel", "trap", "log", "deny", "transit")
	for _, e := range c.entries(configdb.Policer) {
		upper := e.Upper()
		e.Entry = configdb.Entry{}
		for name, value := range upper {
			e.Entry[strings.ToLower(name)] = value
		}
		e.checkFields(schema{
			"meter_type": oneOfAnyCase("packets", "bytes"), "mode": oneOfAnyCase("sr_tcm", "tr_tcm", "storm_control"),
			"cir": policerNumber, "cbs": policerNumber, "pir": policerNumber, "pbs": policerNumber,
			"green_packet_action": action, "yellow_packet_action": action, "red_packet_action": action,
			"color_source": oneOfAnyCase("aware", "blind"),
			"color": func(f field) {
				f.warn("policer-color", "remove it, or write color_source, which YANG validation refuses in turn",
					"color is YANG's name: orchagent logs it as unknown and skips it, and reads only color_source")
			},
		}, "is logged and skipped", e.thrown())
		for _, name := range []string{"meter_type", "mode"} {
			if !e.Has(name) {
				e.fail("missing-field", "set meter_type (packets or bytes) and mode (sr_tcm, tr_tcm or storm_control)", "with no %s, the chip refuses the policer", name)
			}
		}
		e.policerLimits()
	}
}

func policerNumber(f field) {
	digits := f.text[:len(f.text)-len(strings.TrimLeft(f.text, "0123456789"))]
	const fix = "write a plain decimal number of bytes or packets"
	if _, err := strconv.ParseUint(digits, 10, 64); err != nil {
		f.refuse(fix, "is not a number")
	} else if digits != f.text {
		f.fail("bad-value", fix, "%s %q is read as %s: orchagent stops at the first other character", f.name, f.text, digits)
	}
}

func (e entry) policerLimits() {
	if red := strings.ToLower(e.Text("red_packet_action")); red != "drop" && red != "deny" {
		has := "has no red_packet_action"
		if red != "" {
			has = fmt.Sprintf("has red_packet_action %q", red)
		}
		e.fail("policer-limits-nothing", "set red_packet_action to drop; only rates and bursts change in place, so delete the policer and add it again",
			"policer %s %s, so it limits nothing", e.key, has)
	} else if !e.Has("cir") || e.Text("cir") == "0" {
		e.warn("missing-field", "set cir and cbs", "cir is 0 or left out, so packets soon turn red and are dropped")
	}
	if green := strings.ToLower(e.Text("green_packet_action")); green == "drop" || green == "deny" {
		e.warn("bad-value", "remove green_packet_action, and delete the policer and add it again", "green_packet_action is %s, so even packets within the rate are dropped", green)
	}
	for _, pair := range [][2]string{{"cbs", "cir"}, {"pir", "cir"}, {"pbs", "cbs"}} {
		larger, errLarger := strconv.ParseUint(e.Text(pair[0]), 10, 64)
		smaller, errSmaller := strconv.ParseUint(e.Text(pair[1]), 10, 64)
		if errLarger == nil && errSmaller == nil && larger < smaller {
			e.yang(fmt.Sprintf("raise %s to %d or more", pair[0], smaller), "%s is below %s", pair[0], pair[1])
		}
	}
	if e.Has("pir") && e.Has("mode") && !strings.EqualFold(e.Text("mode"), "tr_tcm") {
		e.yang("remove pir, or set mode to tr_tcm", "pir means nothing outside mode tr_tcm")
	}
}
