package sonic

import (
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/hopsight/hopsight/internal/config/configdb"
)

// The keys of the DTEL table.
const (
	keyEndpoint = "INT_ENDPOINT"
	keyTransit  = "INT_TRANSIT"
	keyPostcard = "POSTCARD"
	keyDrop     = "DROP_REPORT"
	keyQueue    = "QUEUE_REPORT"
	keySwitchID = "SWITCH_ID"
	keySinks    = "SINK_PORT_LIST"
	keyDSCP     = "INT_L4_DSCP"
)

// The keys of the DTEL_EVENT table.
const (
	eventFlowState  = "EVENT_TYPE_FLOW_STATE"
	eventAllPackets = "EVENT_TYPE_FLOW_REPORT_ALL_PACKETS"
	eventTCPFlag    = "EVENT_TYPE_FLOW_TCPFLAG"
	eventThreshold  = "EVENT_TYPE_QUEUE_REPORT_THRESHOLD_BREACH"
	eventTailDrop   = "EVENT_TYPE_QUEUE_REPORT_TAIL_DROP"
	eventDrop       = "EVENT_TYPE_DROP_REPORT"
)

var (
	eventTypes  = []string{eventFlowState, eventAllPackets, eventTCPFlag, eventThreshold, eventTailDrop, eventDrop}
	settingKeys = []string{
		keyEndpoint, keyTransit, keyPostcard, keyDrop, keyQueue, keySwitchID, keySinks, keyDSCP, "FLOW_STATE_CLEAR_CYCLE", "LATENCY_SENSITIVITY",
	}
)

const lowByte = "orchagent takes it, and the chip gets only its low 8 bits"

func (c *checker) enabled(key string) bool { return c.db.Setting(key) == "TRUE" }

func (c *checker) dtel() {
	c.dtelPlatform()
	for _, e := range c.entries(configdb.DTel) {
		e.setting()
	}
	for _, e := range c.entries(configdb.ReportSession) {
		e.reportSession()
	}
	for _, e := range c.entries(configdb.INTSession) {
		e.intSession()
	}
	queues := map[string]string{}
	for _, e := range c.entries(configdb.QueueReport) {
		e.queueReport(queues)
	}
	for _, e := range c.entries(configdb.Event) {
		e.event()
	}
	if !c.db.Partial {
		c.features()
	}
}

func (c *checker) dtelPlatform() {
	for _, table := range []string{configdb.DTel, configdb.ReportSession, configdb.INTSession, configdb.QueueReport, configdb.Event} {
		entries := c.entries(table)
		switch {
		case len(entries) == 0:
			continue
		case c.Chip.lacksDTel():
			entries[0].fail("no-dtel", "use Everflow on this switch, or give --chip if the chip is another",
				"DTel starts only on barefoot and vs, so on %s every DTEL entry is ignored", c.Chip)
		case c.Chip == "":
			entries[0].note("no-dtel", "give --chip", "DTel starts only on barefoot and vs, and the file does not say which chip this is")
		}
		return
	}
}

func (e entry) setting() {
	var check func(field)
	switch e.key {
	case keyEndpoint, keyTransit, keyPostcard, keyDrop, keyQueue:
		check = boolean
	case keySwitchID:
		check = upTo(math.MaxUint32)
	case "FLOW_STATE_CLEAR_CYCLE":
		check = upTo(math.MaxUint16)
	case "LATENCY_SENSITIVITY":
		check = narrowed(math.MaxUint16, math.MaxUint8, lowByte)
	case keySinks:
		e.sinkPorts()
		return
	case keyDSCP:
		e.intDSCP()
		return
	default:
		e.fail("unknown-key", respell(e.key, settingKeys), "unknown key %q %s", e.key, ignored)
		return
	}
	fields, fix := e.Fields(), fmt.Sprintf("give it one field, named %s", e.key)
	switch {
	case len(fields) == 0:
		e.fail("one-field", fix, "it has no field, so it sets nothing")
		return
	case len(fields) > 1:
		e.fail("one-field", fix, "it has %d fields, and orchagent reads only the value of whichever Redis gives first", len(fields))
	case fields[0] != e.key:
		e.warn("one-field", fix, "the field is named %q, yet its value sets %s: the name is not read", fields[0], e.key)
	}
	check(field{e, e.key, e.db.Setting(e.key), e.thrown()})
}

func (e entry) sinkPorts() {
	const fix = `write one field for each physical port, as "Ethernet0": "Ethernet0"`
	for _, name := range e.Fields() {
		value := e.Text(name)
		switch {
		case e.isLAG(name) || strings.HasPrefix(name, "Vlan"):
			e.fail("sink-port", fix, "%s is not a physical port, so orchagent gives up on the whole list, and INT headers reach the hosts", name)
		case e.lacksPort(name) || !strings.HasPrefix(name, "Eth") && !e.db.Has(configdb.Port, name):
			e.fail("sink-port", fix, "the field's name is what counts, and there is no port %q, so it makes no port a sink", name)
		case value != name && strings.HasPrefix(value, "Eth"):
			e.warn("sink-port", fix, "the field's name is what counts, so the sink is %s and not %s", name, value)
		}
	}
}

func (e entry) intDSCP() {
	const value, mask = "INT_L4_DSCP_VALUE", "INT_L4_DSCP_MASK"
	const effect = "so orchagent ignores the entry, and INT stays marked by 0x11/0x3f"
	if len(e.Fields()) != 2 || !e.Has(value) || !e.Has(mask) {
		e.fail("int-dscp", "give it "+value+" and "+mask+", and nothing else", "it does not have exactly its two fields, %s", effect)
		return
	}
	check := func(f field) {
		narrowed(math.MaxUint8, 63, "DSCP has 6 bits, and orchagent does not check")(f)
		if n, ok := configdb.Number(f.text); ok && n == 0 {
			f.fail("int-dscp", "write a number from 1 to 63", "%s is 0, %s", f.name, effect)
		}
	}
	e.checkFields(schema{value: check, mask: check}, ignored, e.thrown())
	v, _ := configdb.Number(e.Text(value))
	if m, _ := configdb.Number(e.Text(mask)); m != 0 && v&^m != 0 {
		e.warn("int-dscp", "clear those bits, or widen the mask", "value %#x has bits outside mask %#x, which mark nothing", v, m)
	}
}

func (e entry) reportSession() {
	e.checkFields(schema{
		"SRC_IP": address,
		"DST_IP_LIST": func(f field) {
			for text := range strings.SplitSeq(f.text, ";") {
				if _, ok := parseAddr(text); !ok {
					f.refuse("write one text of addresses joined by ; with no spaces", "is not addresses joined by semicolons")
					return
				}
			}
		},
		"VRF": func(f field) {
			if f.text != "default" && f.lacks("VRF", f.text) {
				f.fail("missing-reference", "write default, or "+f.point("VRF", f.text), "there is no VRF %q, so reports are not routed in it", f.text)
			}
		},
		"TRUNCATE_SIZE": upTo(math.MaxUint16),
		"UDP_DEST_PORT": upTo(math.MaxUint16),
	}, ignored, e.thrown())
	if !e.Has("DST_IP_LIST") {
		e.fail("missing-field", "set DST_IP_LIST to the collector's address", "with no DST_IP_LIST, reports go nowhere")
	}
	if port, ok := configdb.Number(e.Text("UDP_DEST_PORT")); !e.Has("UDP_DEST_PORT") || ok && port == 0 {
		e.fail("missing-field", "set UDP_DEST_PORT to the collector's port, such as 32766", "UDP_DEST_PORT is 0 or left out, so reports go to UDP port 0")
	}
	if src, _ := parseAddr(e.Text("SRC_IP")); !e.Has("SRC_IP") || src.IsUnspecified() {
		e.warn("missing-field", "set SRC_IP to the switch's loopback address", "with no SRC_IP, reports come from 0.0.0.0, which routers and hosts drop")
	}
}

func (e entry) intSession() {
	s := schema{"MAX_HOP_COUNT": narrowed(math.MaxUint16, math.MaxUint8, lowByte)}
	for _, name := range collectFields {
		s[name] = boolean
	}
	if latency := "COLLECT_HOP_LATENCY"; e.Has(latency) {
		s[latency] = func(f field) {
			f.fail("unknown-field", "set COLLECT_INGRESS_TIMESTAMP and COLLECT_EGRESS_TIMESTAMP", "there is no option for hop latency, so %s %s", f.name, ignored)
		}
	}
	e.checkFields(s, ignored, e.thrown())
	if upper := strings.ToUpper(e.key); upper != e.key {
		e.fail("int-session-case", "rename it "+upper, "a rule's INT_SESSION is upper-cased before the look-up, so no rule can ever find %q", e.key)
	}
	if n, ok := configdb.Number(e.Text("MAX_HOP_COUNT")); ok && n == 0 {
		e.fail("unchecked-range", "write the length of the longest path, such as 8", "MAX_HOP_COUNT is 0, so no hop may add its data")
	}
	if missing := only(collectFields, func(name string) bool { return e.Text(name) != "TRUE" }); len(missing) > 0 {
		e.note("int-fields", "set them to TRUE", "without %s, hopsight knows less of each hop: a delay needs both timestamps", strings.Join(missing, ", "))
	}
}

var collectFields = []string{"COLLECT_SWITCH_ID", "COLLECT_SWITCH_PORTS", "COLLECT_INGRESS_TIMESTAMP", "COLLECT_EGRESS_TIMESTAMP", "COLLECT_QUEUE_INFO"}

// queueCount is 8, or as many as the QUEUE table shows the port to have.
func (c *checker) queueCount(port string) uint64 {
	count := uint64(8)
	for key := range c.db.Tables["QUEUE"] {
		if queues, ok := strings.CutPrefix(key, port+"|"); ok {
			last, _ := strconv.ParseUint(queues[strings.LastIndex(queues, "-")+1:], 10, 16)
			count = max(count, last+1)
		}
	}
	return count
}

// queueReport records the first queue of each port in firsts.
func (e entry) queueReport(firsts map[string]string) {
	e.checkFields(schema{
		"QUEUE_DEPTH_THRESHOLD": upTo(math.MaxUint32), "QUEUE_LATENCY_THRESHOLD": upTo(math.MaxUint32),
		"THRESHOLD_BREACH_QUOTA": upTo(math.MaxUint32), "REPORT_TAIL_DROP": boolean,
	}, ignored, e.thrown())
	port, queue, _ := strings.Cut(e.key, "|")
	n, err := strconv.ParseUint(queue, 10, 31)
	const keyFix = "key it by one port and one queue, as Ethernet0|3"
	switch {
	case queue == "" || !strings.ContainsAny(queue[:1], "0123456789-"):
		e.fail("queue-key", keyFix, "the key has no queue number, so %s", e.thrown())
		return
	case err != nil:
		e.fail("queue-key", keyFix, "%q is not one queue number: orchagent reads only the number that it starts with, unchecked", queue)
	case e.notPhysical(port):
		e.fail("queue-key", keyFix, "%s is not a physical port of this switch, so no queue is watched", port)
	case n >= 8 && n >= e.queueCount(port):
		count := e.queueCount(port)
		e.fail("queue-number", fmt.Sprintf("use a queue from 0 to %d", count-1),
			"nothing shows %s to have more than %d queues: orchagent does not check, reads past the end of its list, and may crash", port, count)
	}
	if first, taken := firsts[port]; taken {
		e.fail("second-queue", "watch one queue on each port",
			"a second queue on %s wipes orchagent's record of the other (%s), which then cannot be removed", port, first)
	} else {
		firsts[port] = e.key
		if len(firsts) == 1 && !e.db.Partial && !e.enabled(keyQueue) {
			e.fail("feature-off", "set DTEL|QUEUE_REPORT to TRUE", "DTEL|QUEUE_REPORT is not TRUE, so no queue is reported")
		}
	}
	e.queueNeeds()
}

// queueNeeds checks that a queue reports something, and that each kind of report has its event.
func (e entry) queueNeeds() {
	thresholds, tailDrops := e.Has("QUEUE_DEPTH_THRESHOLD") || e.Has("QUEUE_LATENCY_THRESHOLD"), e.Text("REPORT_TAIL_DROP") == "TRUE"
	if !thresholds && !tailDrops {
		e.warn("missing-field", "set QUEUE_DEPTH_THRESHOLD (bytes) or QUEUE_LATENCY_THRESHOLD (ns)", "both thresholds default to 0, so the chip reports every packet or none")
	}
	// With neither event, the finding is on DTEL|QUEUE_REPORT.
	switch breach, tail := e.db.Has(configdb.Event, eventThreshold), e.db.Has(configdb.Event, eventTailDrop); {
	case e.db.Partial:
	case tailDrops && breach && !tail:
		e.fail("no-event", "add "+configdb.Key(configdb.Event, eventTailDrop), "no event ties tail drops to a collector, so they are not reported")
	case thresholds && tail && !breach:
		e.fail("no-event", "add "+configdb.Key(configdb.Event, eventThreshold), "no event ties a breached threshold to a collector, so it is not reported")
	}
}

func (e entry) event() {
	if !slices.Contains(eventTypes, e.key) {
		e.fail("event-key", respell("EVENT_TYPE_"+strings.TrimPrefix(strings.ToUpper(e.key), "EVENT_TYPE_"), eventTypes),
			"an unknown event becomes event 0, so this entry configures %s", eventFlowState)
	}
	e.checkFields(schema{
		"EVENT_REPORT_SESSION": func(f field) {
			if f.lacks(configdb.ReportSession, f.text) {
				f.fail("missing-reference", f.point(configdb.ReportSession, f.text), "there is no report session %q, so the event waits for ever and sends nothing", f.text)
			}
		},
		"EVENT_DSCP_VALUE": narrowed(math.MaxUint8, 63, "DSCP has 6 bits, and orchagent passes it to the chip unchecked"),
	}, ignored, e.thrown())
	if !e.Has("EVENT_REPORT_SESSION") {
		e.fail("missing-field", "set EVENT_REPORT_SESSION to a DTEL_REPORT_SESSION key", "with no EVENT_REPORT_SESSION, the event has no collector")
	}
}

// features checks that what is switched on has all that it needs.
func (c *checker) features() {
	events := map[string][]string{
		keyEndpoint: eventTypes[:3], keyPostcard: eventTypes[:3], keyDrop: {eventDrop}, keyQueue: {eventThreshold, eventTailDrop},
	}
	on := only([]string{keyEndpoint, keyPostcard, keyDrop, keyQueue, keyTransit}, c.enabled)
	sessions := c.entries(configdb.ReportSession)
	noEvents := len(c.db.Tables[configdb.Event]) == 0
	for _, key := range on {
		needed := events[key]
		// A switch that only starts INT sends no reports, but then has no sinks.
		sourceOnly := key == keyEndpoint && !c.db.Has(configdb.DTel, keySinks)
		if sourceOnly {
			c.at(configdb.DTel, key).warn("sink-port", "list the ports that face hosts in DTEL|SINK_PORT_LIST",
				"there is no SINK_PORT_LIST, so this switch ends INT on no port: it reports nothing, and passes INT headers on to its hosts")
		} else if needed != nil && (!noEvents || len(sessions) == 0) && !slices.ContainsFunc(needed, func(event string) bool { return c.db.Has(configdb.Event, event) }) {
			c.at(configdb.DTel, key).fail("no-event", "add "+configdb.Key(configdb.Event, needed[0])+", with an EVENT_REPORT_SESSION",
				"%s is on, but no DTEL_EVENT ties its reports to a collector, so none are sent", key)
		}
	}
	for _, e := range sessions {
		if noEvents && (len(on) != 1 || on[0] != keyTransit) {
			e.fail("no-event", fmt.Sprintf("add a DTEL_EVENT for each kind of report, such as %s, with EVENT_REPORT_SESSION %s", eventAllPackets, e.key),
				"there is no DTEL_EVENT, so nothing ties an event to this collector, and no reports are sent")
		}
	}
	if id, ok := configdb.Number(c.db.Setting(keySwitchID)); len(on) > 0 && (ok && id == 0 || !c.db.Has(configdb.DTel, keySwitchID)) {
		c.at(configdb.DTel, keySwitchID).warn("switch-id", "set SWITCH_ID to a number that is unique in the network",
			"SWITCH_ID is 0 or left out, so the collector cannot tell this switch from any other without one")
	}
}
