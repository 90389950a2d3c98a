package sonic

import (
	"maps"
	"math"
	"net/netip"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

var (
	mirrorActions = []string{"MIRROR_INGRESS_ACTION", "MIRROR_EGRESS_ACTION", "MIRROR_ACTION"}
	watchActions  = []string{"FLOW_OP", "INT_SESSION", "FLOW_SAMPLE_PERCENT", "REPORT_ALL_PACKETS", "DROP_REPORT_ENABLE", "TAIL_DROP_REPORT_ENABLE"}
	otherActions  = []string{"PACKET_ACTION", "REDIRECT_ACTION"}
)

// maxPriority is YANG's bound. A chip's own is not in the file.
const maxPriority = 999999

func (c *checker) rules() {
	for _, key := range c.db.Tables[configdb.ACLRule].Keys() {
		rule := c.db.Tables[configdb.ACLRule][key].Upper()
		table, name, _ := strings.Cut(key, "|")
		kind := tableType(c.db.Tables[configdb.ACLTable][table])
		watches := strings.HasPrefix(strings.ToUpper(table), "DTEL") || slices.ContainsFunc(watchActions, rule.Has)
		if !watches && !mirrors(rule) && !slices.Contains(mirrorTypes, kind) {
			continue
		}
		e := c.at(configdb.ACLRule, key)
		e.Entry = rule
		switch {
		case name == "":
			e.fail("rule-key", "key it TABLE|rule", "the key does not name both a table and a rule, so the rule is not created as meant")
		case isWatchlist(table) || watches && !slices.Contains(mirrorTypes, kind):
			e.watchRule(table, name)
		default:
			e.mirrorRule(table, kind)
		}
	}
}

// checkRule checks the matches and the priority, and the given actions.
func (e entry) checkRule(kind string, actions schema) {
	s := e.matchSchema(kind)
	if !slices.ContainsFunc(e.Fields(), func(name string) bool { return s[name] != nil }) {
		e.fail("no-match", `add a match, such as "ETHER_TYPE": "0x0800"`, "a rule needs at least one match, so orchagent rejects it")
	}
	e.oneFamily()
	maps.Copy(s, actions)
	s["PRIORITY"] = func(f field) {
		if n, err := strconv.ParseUint(f.text, 10, 32); err != nil {
			f.refuse("write a decimal number up to 999999", "is not a decimal number")
		} else if n > maxPriority {
			f.warn("priority", "write a number up to 999999", "PRIORITY %d is above YANG's range, and orchagent rejects the rule if it is above the chip's", n)
		}
	}
	for _, name := range only(e.Fields(), isIPID) {
		s[name] = func(f field) {
			f.fail("no-ip-id", "narrow the rule by address, port or DSCP, and police the session", "aclorch cannot match the IP id, so %s", f.refusal)
		}
	}
	e.checkFields(s, "makes orchagent reject the rule", "orchagent rejects the rule")
}

func isIPID(name string) bool {
	return slices.Contains([]string{"IPID", "IPIDENTIFICATION", "IPIDENT"}, strings.ReplaceAll(name, "_", ""))
}

func (e entry) watchRule(table, name string) {
	move := "key it " + flowWatchlist + "|" + name
	switch {
	case !isWatchlist(table):
		e.fail("watchlist-name", move, "DTel rules work only in %s, so in %q this one waits for ever or is rejected", flowWatchlist, table)
	case e.Chip.lacksDTel():
		e.fail("no-dtel", "use Everflow on this switch", "on %s there is no DTel and no watchlist, so the rule waits for ever", e.Chip)
	case e.Release == brokenWatch:
		e.fail("release", "run 202106, or 202205 or later", "release 202111 has the watchlists, but a fault stops their rules from being created")
	case table == dropWatchlist && !e.Release.before(oneWatchlist):
		e.fail("drop-watchlist", move+" (on 202106 or earlier it is right: give --release)", "%s is gone since 202205, so the rule waits for ever", dropWatchlist)
	}
	percent := narrowed(math.MaxUint8, 100, "orchagent passes it to the chip unchecked")
	e.checkRule(flowWatchlist, schema{
		"FLOW_OP": oneOfAnyCase("NOP", "POSTCARD", "INT", "IOAM"), "INT_SESSION": intSessionName,
		"FLOW_SAMPLE_PERCENT": func(f field) {
			f.refusal = f.thrown()
			percent(f)
			if f.text == "0" {
				f.warn("unchecked-range", "write a number from 1 to 100", "FLOW_SAMPLE_PERCENT is 0, so nothing is watched")
			}
		},
		"REPORT_ALL_PACKETS": booleanAnyCase, "DROP_REPORT_ENABLE": booleanAnyCase, "TAIL_DROP_REPORT_ENABLE": booleanAnyCase,
	})
	if !slices.ContainsFunc(watchActions, e.Has) {
		e.fail("no-action", "add FLOW_OP or DROP_REPORT_ENABLE", "a rule needs at least one action, so orchagent rejects it")
	}
	e.watchNeeds()
}

func intSessionName(f field) {
	upper := strings.ToUpper(f.text)
	switch {
	case !f.lacks(configdb.INTSession, upper):
	case f.db.Has(configdb.INTSession, f.text):
		f.fail("int-session-case", "rename the session "+upper, "INT_SESSION is upper-cased to %s before the look-up, so %q is never found, and the rule never takes effect", upper, f.text)
	default:
		f.fail("missing-reference", f.point(configdb.INTSession, upper), "there is no INT session %s, so the rule never takes effect", upper)
	}
}

// watchNeeds checks that the rest of DTel lets a rule's actions work.
func (e entry) watchNeeds() {
	op := strings.ToUpper(e.Text("FLOW_OP"))
	on := func(name string) bool { return strings.EqualFold(e.Text(name), "TRUE") }
	if op == "INT" && !e.Has("INT_SESSION") {
		e.fail("missing-field", "set INT_SESSION to a DTEL_INT_SESSION key", "FLOW_OP INT has no INT_SESSION, so the rule never takes effect")
	}
	reportsFlows := op == "INT" || op == "POSTCARD"
	if reportsFlows && !on("REPORT_ALL_PACKETS") {
		e.warn("on-change", "set REPORT_ALL_PACKETS to TRUE, and lower FLOW_SAMPLE_PERCENT if that is too many",
			"without REPORT_ALL_PACKETS, reports mark changes and are no sample of packets, so counts and percentiles are biased")
	}
	if e.db.Partial {
		return
	}
	for _, need := range []struct {
		uses bool
		key  string
	}{{op == "INT", keyEndpoint}, {op == "POSTCARD", keyPostcard}, {on("DROP_REPORT_ENABLE"), keyDrop}} {
		if need.uses && !e.enabled(need.key) {
			e.fail("feature-off", "set DTEL|"+need.key+" to TRUE", "DTEL|%s is not TRUE, so the rule's action does nothing", need.key)
		}
	}
	if events := e.db.Tables[configdb.Event]; reportsFlows && on("REPORT_ALL_PACKETS") && len(events) > 0 && events[eventAllPackets] == nil {
		e.note("no-event", "add "+configdb.Key(configdb.Event, eventAllPackets), "no %s ties this switch's reports of every packet to a collector", eventAllPackets)
	}
}

func (e entry) mirrorRule(table, kind string) {
	if e.lacks(configdb.ACLTable, table) {
		e.fail("missing-reference", e.point(configdb.ACLTable, table), "there is no ACL table %q, so the rule waits for ever", table)
	}
	session := func(f field) {
		if f.lacks(configdb.MirrorSession, f.text) {
			f.fail("missing-reference", f.point(configdb.MirrorSession, f.text), "there is no mirror session %q, so the rule mirrors nothing", f.text)
		} else if f.catchesCopies(f.db.Tables[configdb.MirrorSession][f.text]) {
			f.note("wrapped-twice", "narrow the rule by protocol or address", "the rule matches other switches' copies on their way to the collector, and wraps them again")
		}
	}
	actions := schema{"MIRROR_INGRESS_ACTION": session, "MIRROR_EGRESS_ACTION": session, "POLICER_ACTION": nil, "MIRROR_ACTION": func(f field) {
		session(f)
		f.yang("write MIRROR_INGRESS_ACTION or MIRROR_EGRESS_ACTION", "MIRROR_ACTION is the old spelling, and always means ingress")
	}}
	for _, name := range slices.Concat(otherActions, watchActions) {
		actions[name] = func(f field) {
			if mirrors(f.Entry) {
				f.fail("mixed-actions", "keep one kind of action in a rule", "%s stands beside a mirror action, so orchagent rejects the rule", f.name)
			}
		}
	}
	e.checkRule(kind, actions)
	if !mirrors(e.Entry) {
		e.fail("no-action", "set MIRROR_INGRESS_ACTION to a MIRROR_SESSION key", "the rule is in a mirror table but has no mirror action, so it copies nothing")
	}
	if !e.Has("PRIORITY") {
		e.yang("set PRIORITY; the highest wins", "the rule has no PRIORITY")
	}
}

// catchesCopies reports whether the rule matches the GRE packets of a session.
func (e entry) catchesCopies(session configdb.Entry) bool {
	collector, ok := parseAddr(session.Text("dst_ip"))
	return ok && !slices.ContainsFunc(e.Fields(), func(name string) bool {
		text := strings.ToUpper(e.Text(name))
		n, _ := configdb.Number(text)
		switch name {
		case "DST_IP", "DST_IPV6":
			net, _ := netip.ParsePrefix(text)
			return !net.Contains(collector)
		case "IP_PROTOCOL", "NEXT_HEADER":
			return n != 47
		case "ETHER_TYPE":
			return !collector.Is4() || n != 0x0800
		case "IP_TYPE":
			return text != "ANY" && text != "IP" && (text != "IPV4ANY" || !collector.Is4()) && (text != "IPV6ANY" || !collector.Is6())
		}
		return matches[name] != nil
	})
}
