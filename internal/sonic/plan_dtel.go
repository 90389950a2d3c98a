package sonic

import (
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/model"
)

// DefaultReportPort is where DTel reports go if the collector has no port.
const DefaultReportPort = 32766

func (p *planner) dtel() error {
	switch {
	case p.Chip.lacksDTel():
		return fmt.Errorf("DTel starts only on barefoot and vs, and this switch is %s: use --mode everflow, or give --chip if that is wrong", p.Chip)
	case p.Chip == "":
		p.say("The chip is not known. DTel starts only on barefoot and vs: any other ignores this plan.")
	}
	p.clearRules(true)
	for _, step := range []func() error{p.settings, p.sinks, p.queues, p.events, p.watchlists} {
		if err := step(); err != nil {
			return err
		}
	}
	p.sweep(configdb.ReportSession, configdb.Event, "EVENT_REPORT_SESSION")
	p.sweep(configdb.INTSession, configdb.ACLRule, "INT_SESSION")
	return nil
}

// change sets an entry whose key is fixed, and so may be someone else's.
func (p *planner) change(table, key string, e configdb.Entry) error {
	if old, ok := p.db.Tables[table][key]; ok && !p.Replace && !reflect.DeepEqual(old, e) {
		return fmt.Errorf("%s is already set otherwise: give --replace to change it; the undo puts it back", configdb.Key(table, key))
	}
	p.db.Set(table, key, e)
	return nil
}

func (p *planner) settings() error {
	keys := map[Mode]string{INTEndpoint: keyEndpoint, INTTransit: keyTransit, Postcard: keyPostcard, Drops: keyDrop, Queues: keyQueue}
	var on []string
	for _, mode := range distinct(p.Modes) {
		p.db.Set(configdb.DTel, keys[mode], configdb.Entry{keys[mode]: "TRUE"})
		on = append(on, keys[mode])
	}
	p.plan.Summary = []string{strings.Join(on, " and ") + " on"}
	if p.has(INTEndpoint, INTTransit) {
		p.relied = append(p.relied, configdb.Key(configdb.DTel, keyDSCP))
		if !p.db.Has(configdb.DTel, keyDSCP) {
			// orchagent's own default, spelt out since deleting the key zeroes it.
			p.db.Set(configdb.DTel, keyDSCP, configdb.Entry{"INT_L4_DSCP_VALUE": "17", "INT_L4_DSCP_MASK": "63"})
		}
		dscp := p.db.Tables[configdb.DTel][keyDSCP]
		p.say("INT is marked by DSCP %s with mask %s. Every switch must agree, and no other traffic may use it.", dscp.Text("INT_L4_DSCP_VALUE"), dscp.Text("INT_L4_DSCP_MASK"))
	}
	id, e := p.db.SwitchID(), configdb.Entry{keySwitchID: strconv.FormatUint(uint64(p.SwitchID), 10)}
	switch {
	case id == 0 && p.SwitchID == 0:
		return errors.New("the switch has no SWITCH_ID: give --switch-id, or a --config with a node of its hostname and an id")
	case id == 0:
		p.db.Set(configdb.DTel, keySwitchID, e)
	case p.SwitchID != 0 && p.SwitchID != id:
		return p.change(configdb.DTel, keySwitchID, e)
	}
	return nil
}

func (p *planner) sinks() error {
	if !p.has(INTEndpoint) {
		return nil
	}
	ports := p.SinkPorts
	if ports == nil && p.db.Has(configdb.DTel, keySinks) {
		p.relied = append(p.relied, configdb.Key(configdb.DTel, keySinks))
		return nil
	}
	if ports == nil {
		// In doubt a port is a sink: a path cut short harms no host.
		all := p.db.Tables[configdb.Port].Keys()
		ports = only(all, func(port string) bool { return !p.db.FacesSwitch(port) })
		if len(ports) == 0 || len(ports) == len(all) {
			return fmt.Errorf("%s does not tell ports that face hosts from those that face switches: give --sink-ports", p.db.File)
		}
		p.say("INT ends on the ports that face no known switch: %s.", brief(ports, 4))
	}
	if err := p.checkPorts("--sink-ports", ports, configdb.Port); err != nil {
		return err
	}
	e := configdb.Entry{}
	for _, port := range ports {
		e[port] = port
	}
	p.count(len(e), "sink port")
	return p.change(configdb.DTel, keySinks, e)
}

func (p *planner) queues() error {
	if !p.has(Queues) {
		return nil
	}
	if p.QueueLatency <= 0 || p.QueueLatency > math.MaxUint32 {
		return errors.New("--queue-latency must be from 1ns to 4s")
	}
	ports := distinct(p.Ports)
	if ports == nil {
		ports = p.db.Tables[configdb.Port].Keys()
	}
	if len(ports) == 0 {
		return fmt.Errorf("%s has no PORT table, so there is no queue to watch", p.db.File)
	}
	if err := p.checkPorts("--ports", ports, configdb.Port); err != nil {
		return err
	}
	existing := p.db.Tables[configdb.QueueReport].Keys()
	var skipped []string
	for _, port := range ports {
		key := fmt.Sprintf("%s|%d", port, p.Queue)
		if slices.ContainsFunc(existing, func(other string) bool { return other != key && strings.HasPrefix(other, port+"|") }) {
			skipped = append(skipped, port)
			continue
		}
		err := p.change(configdb.QueueReport, key, configdb.Entry{
			"QUEUE_LATENCY_THRESHOLD": strconv.FormatInt(p.QueueLatency.Nanoseconds(), 10),
			// Left out it is 0, which every packet may be taken to breach.
			"QUEUE_DEPTH_THRESHOLD":  strconv.FormatUint(math.MaxUint32, 10),
			"THRESHOLD_BREACH_QUOTA": "1000", "REPORT_TAIL_DROP": "TRUE",
		})
		if err != nil {
			return err
		}
	}
	if skipped != nil {
		p.say("Left out, since orchagent handles one queue a port and another is watched there: %s.", brief(skipped, 4))
	}
	p.count(len(ports)-len(skipped), "queue report")
	return nil
}

func (p *planner) events() error {
	var events []string
	if p.has(INTEndpoint, Postcard) {
		events = append(events, eventFlowState, eventAllPackets, eventTCPFlag)
	}
	if p.has(Queues) {
		events = append(events, eventThreshold, eventTailDrop)
	}
	if p.has(Drops) {
		events = append(events, eventDrop)
	}
	if events == nil {
		return nil
	}
	port := p.Collector.Port()
	if port == 0 {
		port = DefaultReportPort
	}
	session := p.addOwn(configdb.ReportSession, configdb.Entry{
		"SRC_IP": p.Source.String(), "DST_IP_LIST": p.Collector.Addr().String(), "UDP_DEST_PORT": strconv.Itoa(int(port)),
		"VRF": "default", "TRUNCATE_SIZE": "512", // room for the headers and a stack of 8 hops
	})
	for _, event := range events {
		if owned.MatchString(p.db.Tables[configdb.Event][event].Text("EVENT_REPORT_SESSION")) {
			p.db.Delete(configdb.Event, event)
		}
		if err := p.change(configdb.Event, event, configdb.Entry{"EVENT_REPORT_SESSION": session, "EVENT_DSCP_VALUE": "8"}); err != nil {
			return err
		}
	}
	p.plan.Summary = append(p.plan.Summary, "1 report session", model.Plural(len(events), "event"))
	return nil
}

func (p *planner) watchlists() error {
	if !p.has(INTEndpoint, Postcard, Drops) {
		return nil
	}
	selectors, err := p.selectors(true)
	switch {
	case err != nil:
		return fmt.Errorf("a watchlist needs a rule for each port of a range, and %w", err)
	case len(selectors) == 0:
		return errNothingWatched
	case p.Release == brokenWatch:
		return errors.New("release 202111 never creates watchlist rules: only --mode int-transit, queue and everflow work on it")
	case p.Release.before(oneWatchlist) && slices.ContainsFunc(selectors, func(s selector) bool { return s.v6 }):
		return fmt.Errorf("the watchlists of release %s cannot match IPv6: that came in %s", p.Release, oneWatchlist)
	case p.SamplePercent < 1 || p.SamplePercent > 100:
		return errors.New("--sample must be a whole percentage from 1% to 100%")
	case p.Release == 0:
		p.say("The release is not known, and is taken to be %s or later.", oneWatchlist)
	}
	var actions []string
	if p.has(INTEndpoint, Postcard) {
		actions = []string{"FLOW_OP", "POSTCARD", "REPORT_ALL_PACKETS", "TRUE", "FLOW_SAMPLE_PERCENT", strconv.Itoa(int(p.SamplePercent))}
		p.say("DTel has no rate limit: the switch reports on every packet of %d%% of the watched traffic.", p.SamplePercent)
	}
	if p.has(INTEndpoint) {
		session := configdb.Entry{"MAX_HOP_COUNT": "8"}
		for _, name := range collectFields {
			session[name] = "TRUE"
		}
		actions = append(actions, "FLOW_OP", "INT", "INT_SESSION", p.addOwn(configdb.INTSession, session))
		p.count(1, "INT session")
	}
	rules := 0
	if drops := []string{"DROP_REPORT_ENABLE", "TRUE", "TAIL_DROP_REPORT_ENABLE", "TRUE"}; p.has(Drops) && p.Release.before(oneWatchlist) {
		p.addRules(dropWatchlist, selectors, drops...)
		rules += len(selectors)
	} else if p.has(Drops) {
		actions = append(actions, drops...)
	}
	if actions != nil {
		p.addRules(flowWatchlist, selectors, actions...)
		rules += len(selectors)
	}
	p.count(rules, "rule")
	return nil
}
