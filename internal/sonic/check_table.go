package sonic

import (
	"cmp"
	"slices"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// The types of ACL table that serve telemetry. orchagent makes the
// watchlists itself, under the names of their types.
const (
	typeMirror    = "MIRROR"
	typeMirrorV6  = "MIRRORV6"
	typeDSCP      = "MIRROR_DSCP"
	flowWatchlist = "DTEL_FLOW_WATCHLIST"
	dropWatchlist = "DTEL_DROP_WATCHLIST"
)

var mirrorTypes = []string{typeMirror, typeMirrorV6, typeDSCP}

func tableType(e configdb.Entry) string { return e.Upper().Text("TYPE") }

func tableStage(e configdb.Entry) string {
	return cmp.Or(strings.ToLower(e.Upper().Text("STAGE")), "ingress")
}

func isWatchlist(name string) bool { return name == flowWatchlist || name == dropWatchlist }

func mirrors(rule configdb.Entry) bool { return slices.ContainsFunc(mirrorActions, rule.Upper().Has) }

// aclTables judges the tables that have to do with telemetry, and no others.
func (c *checker) aclTables() {
	mirroring := map[string]bool{}
	for key, rule := range c.db.Tables[configdb.ACLRule] {
		table, _, _ := strings.Cut(key, "|")
		mirroring[table] = mirroring[table] || mirrors(rule)
	}
	firsts := map[string]string{}
	for _, key := range c.db.Tables[configdb.ACLTable].Keys() {
		table := c.db.Tables[configdb.ACLTable][key]
		kind := tableType(table)
		switch upper := strings.ToUpper(kind); {
		case isWatchlist(key) || strings.HasPrefix(upper, "DTEL"):
			c.at(configdb.ACLTable, key).fail("watchlist-table", "remove the entry, and key the rules "+flowWatchlist+"|name",
				"orchagent makes the watchlist itself: this entry cannot define it, and clashes with it or waits for ever")
		case strings.HasPrefix(upper, "MIR") || upper == "EVERFLOW" || mirroring[key]:
			c.at(configdb.ACLTable, key).mirrorTable(firsts)
		}
	}
}

// mirrorTable records the first table of each type and stage in firsts.
func (e entry) mirrorTable(firsts map[string]string) {
	e.Entry = e.Upper()
	e.checkFields(schema{
		"TYPE": nil, "POLICY_DESC": nil, "SERVICES": nil, "STAGE": oneOfAnyCase("ingress", "egress"), "PORTS": boundPorts,
	}, "makes orchagent reject the table, and its rules wait for ever", "orchagent rejects the table")
	kind := e.Text("TYPE")
	switch {
	case kind == "":
		e.fail("missing-field", "set type to MIRROR, MIRRORV6 or MIRROR_DSCP", "with no type, the table is never created, and its rules wait for ever")
	case kind == typeMirror || kind == typeMirrorV6:
		slot := kind + " at " + tableStage(e.Entry)
		if first := firsts[slot]; first != "" {
			e.fail("second-table", "move its rules into "+first, "%s is of type %s too: orchagent creates only whichever comes first", first, slot)
		}
		firsts[slot] = cmp.Or(firsts[slot], e.key)
	case kind != typeDSCP && !strings.HasPrefix(kind, "L3") && kind != "CTRLPLANE" && e.lacks(configdb.ACLTableType, kind):
		e.fail("missing-reference", respell(kind, mirrorTypes), "type %q is neither built in nor in ACL_TABLE_TYPE, so the table waits for ever", kind)
	}
	if len(e.List("PORTS")) == 0 {
		e.warn("unbound-table", "list the ports and LAGs to watch in ports", "the table is bound to no port, so its rules see no traffic")
	}
}

func boundPorts(f field) {
	ports := f.List(f.name)
	if members := only(ports, func(p string) bool { return f.lags[p] != "" }); len(members) > 0 {
		f.fail("lag-member", "bind the LAG instead", "%s is a member of %s, so orchagent rejects the table", members[0], f.lags[members[0]])
	}
	if missing := only(ports, func(p string) bool { return f.lacksPort(p) && !f.isLAG(p) && !f.db.Has("VLAN", p) }); len(missing) > 0 {
		f.warn("unknown-port", "name ports and LAGs of this switch", "the switch has no %s, so nothing is mirrored there", brief(missing, 4))
	}
}
