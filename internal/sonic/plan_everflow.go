package sonic

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/model"
)

func (p *planner) everflow() error {
	if p.Rate < 100e3 || p.Rate > 1e12 {
		return errors.New("--bandwidth must be from 100kbit/s to 1Tbit/s")
	}
	switch v6 := p.Collector.Addr().Is6(); {
	case v6 && p.Release.before(ipv6Mirrors):
		return fmt.Errorf("release %s sends copies only over IPv4: give the collector's IPv4 address, or run %s or later", p.Release, ipv6Mirrors)
	case v6 && p.Release == 0:
		p.say("The release is not known. One before %s rejects a session over IPv6.", ipv6Mirrors)
	}
	selectors, err := p.mirrorSelectors()
	if err != nil {
		return err
	}
	p.clearRules(false)
	p.clearTables()

	// YANG wants a burst of at least a second's worth.
	bytes := strconv.FormatUint(uint64(p.Rate/8), 10)
	policer := p.addOwn(configdb.Policer, configdb.Entry{"meter_type": "bytes", "mode": "sr_tcm", "cir": bytes, "cbs": bytes, "red_packet_action": "drop"})
	mirror := configdb.Entry{"src_ip": p.Source.String(), "dst_ip": p.Collector.Addr().String(), "dscp": "8", "ttl": "255", "policer": policer}
	if !p.Release.before(portMirrors) {
		mirror["type"] = "ERSPAN"
	}
	// Left out, it is whichever suits the chip.
	if p.Chip != "" {
		mirror["gre_type"] = fmt.Sprintf("%#x", p.Chip.greType())
	}
	session := p.addOwn(configdb.MirrorSession, mirror)
	p.plan.Summary = []string{"1 mirror session", fmt.Sprintf("1 policer (%s)", model.FormatRate(p.Rate))}

	for _, kind := range []string{typeMirror, typeMirrorV6} {
		rules := only(selectors, func(s selector) bool { return s.v6 == (kind == typeMirrorV6) })
		if len(rules) == 0 {
			continue
		}
		table, err := p.mirrorTable(kind)
		if err != nil {
			return err
		}
		p.addRules(table, rules, "MIRROR_INGRESS_ACTION", session)
	}
	p.count(len(selectors), "rule")
	p.sweep(configdb.MirrorSession, configdb.ACLRule, mirrorActions...)
	p.sweep(configdb.Policer, configdb.MirrorSession, "POLICER")
	p.say("The session stays inactive until the switch can reach %s: see show mirror_session.", p.Collector.Addr())
	return nil
}

func (p *planner) mirrorSelectors() ([]selector, error) {
	all, err := p.selectors(false)
	if err != nil {
		return nil, err
	}
	var extras [][]string
	for _, name := range p.Also {
		switch name {
		case "handshakes": // SYN, FIN and RST
			for _, flag := range []string{"0x02/0x02", "0x01/0x01", "0x04/0x04"} {
				extras = append(extras, []string{"IP_PROTOCOL", "6", "TCP_FLAGS", flag})
			}
		case "bgp":
			extras = append(extras, []string{"IP_PROTOCOL", "6", "L4_DST_PORT", "179"}, []string{"IP_PROTOCOL", "6", "L4_SRC_PORT", "179"})
		case "pfc":
			all = addNew(all, selector{}.with("ETHER_TYPE", "0x8808"))
			p.say("A chip may act on pause frames before its ACLs see them, and then mirrors none.")
		default:
			return nil, fmt.Errorf("--also: %q is none of handshakes, bgp and pfc", name)
		}
	}
	values, err := dscpValues(p.DebugDSCP)
	if err != nil {
		return nil, err
	}
	for _, value := range values {
		extras = append(extras, []string{"DSCP", value})
	}
	for _, base := range p.families() {
		for _, fields := range extras {
			all = addNew(all, base.with(fields...))
		}
	}
	switch {
	case len(all) == 0:
		return nil, errNothingWatched
	case len(all) > MaxRules:
		return nil, errTooMany
	}
	return all, nil
}

// dscpValues spells out "value/mask", since YANG has no mask.
func dscpValues(text string) (values []string, err error) {
	if text == "" {
		return nil, nil
	}
	valueText, maskText, hasMask := strings.Cut(text, "/")
	if !hasMask {
		maskText = "63"
	}
	value, errValue := strconv.ParseUint(valueText, 0, 6)
	mask, errMask := strconv.ParseUint(maskText, 0, 6)
	if errValue != nil || errMask != nil || value == 0 || value&^mask != 0 {
		return nil, fmt.Errorf("--debug-dscp: %q is neither a value from 1 to 63 nor such a value within a mask, as 1/1", text)
	}
	for dscp := range uint64(64) {
		if dscp&mask == value {
			values = append(values, strconv.FormatUint(dscp, 10))
		}
	}
	return values, nil
}

// clearTables removes the tables of earlier plans that hold nobody's rules.
func (p *planner) clearTables() {
	rules := p.db.Tables[configdb.ACLRule].Keys()
	for _, name := range only(p.db.Tables[configdb.ACLTable].Keys(), owned.MatchString) {
		if !slices.ContainsFunc(rules, func(key string) bool { return strings.HasPrefix(key, name+"|") }) {
			p.db.Delete(configdb.ACLTable, name)
		}
	}
}

// mirrorTable returns the ingress table of a type, and adds it if there is
// none: orchagent allows only one.
func (p *planner) mirrorTable(kind string) (string, error) {
	tables := p.db.Tables[configdb.ACLTable]
	existing := only(tables.Keys(), func(name string) bool {
		return tableType(tables[name]) == kind && tableStage(tables[name]) == "ingress"
	})
	for _, name := range existing {
		p.relied = append(p.relied, configdb.Key(configdb.ACLTable, name))
	}
	if len(existing) > 0 {
		name := existing[0]
		if p.Ports != nil {
			return "", fmt.Errorf("--ports: the rules must go in %s, the switch's one %s table, which has its own ports", name, kind)
		}
		p.say("The rules go in the existing table %s, which is bound to %s.", name, brief(tables[name].Upper().List("PORTS"), 4))
		return name, nil
	}
	ports := p.Ports
	if ports == nil {
		lags := p.db.LAGs()
		ports = slices.Concat(p.db.Tables[configdb.LAG].Keys(), only(p.db.Tables[configdb.Port].Keys(), func(port string) bool { return lags[port] == "" }))
	}
	if len(ports) == 0 {
		return "", fmt.Errorf("%s has no PORT table to bind a mirror table to: give the switch's whole config_db.json", p.db.File)
	}
	if err := p.checkPorts("--ports", ports, configdb.Port, configdb.LAG); err != nil {
		return "", err
	}
	name := ownName + strings.TrimPrefix(kind, typeMirror)
	if p.db.Has(configdb.ACLTable, name) {
		return "", fmt.Errorf("ACL_TABLE|%s is in use for something else: rename it", name)
	}
	p.db.Set(configdb.ACLTable, name, configdb.Entry{"type": kind, "stage": "ingress", "policy_desc": "hopsight", "ports": configdb.ListOf(distinct(ports))})
	p.plan.Summary = append(p.plan.Summary, "1 "+kind+" table")
	return name, nil
}
