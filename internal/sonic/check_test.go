package sonic

import (
	"encoding/json"
	"fmt"
	"maps"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/testenv"
)

// load merges files of testdata.
func load(t testing.TB, names ...string) *configdb.DB {
	t.Helper()
	all := &configdb.DB{File: "leaf.json", Tables: map[string]configdb.Table{}}
	for _, name := range names {
		db, err := configdb.Load("testdata/" + name + ".json")
		if err != nil {
			t.Fatal(err)
		}
		for table, entries := range db.Tables {
			for key, e := range entries {
				all.Set(table, key, e)
			}
		}
	}
	return all
}

// edit merges fields into an entry. A null field, or no text at all, deletes.
func edit(t *testing.T, db *configdb.DB, key, fields string) {
	t.Helper()
	table, name, _ := strings.Cut(key, "|")
	if fields == "" {
		db.Delete(table, name)
		return
	}
	e := configdb.Entry{}
	maps.Copy(e, db.Tables[table][name])
	if err := json.Unmarshal([]byte("{"+fields+"}"), &e); err != nil {
		t.Fatal(err)
	}
	maps.DeleteFunc(e, func(_ string, v any) bool { return v == nil })
	db.Set(table, name, e)
}

func TestCheckFindsEachTrap(t *testing.T) {
	const (
		watch, rule, session = "ACL_RULE|DTEL_FLOW_WATCHLIST|w", "ACL_RULE|EF|r", "MIRROR_SESSION|m"
		event                = "DTEL_EVENT|EVENT_TYPE_FLOW_REPORT_ALL_PACKETS"
		dropRule             = `"SRC_IP":"10.0.0.0/8","TAIL_DROP_REPORT_ENABLE":"true"`
	)
	// An empty code means that the edit is harmless.
	for _, c := range []struct {
		key, fields, code, says string
		Target
	}{
		{key: "DTEL|POSTCARD", fields: `"POSTCARD":"FALSE"`},
		{key: "DTEL|POSTCARD", fields: `"POSTCARD":"true"`, code: "boolean", says: "taken as false"},
		{key: "DTEL|POSTCARD", fields: `"POSTCARD":true`, code: "boolean", says: `"True"`},
		{key: "DTEL|POSTCARD", fields: `"POSTCARD":"FALSE","A":"TRUE"`, code: "one-field"},
		{key: "DTEL|postcard", fields: `"POSTCARD":"TRUE"`, code: "unknown-key", says: "write POSTCARD"},
		{key: "DTEL|DROP_REPORT", fields: `"DROP_REPORT":"TRUE"`, code: "no-event", says: eventDrop},
		{key: "DTEL|SWITCH_ID", code: "switch-id"},
		{key: "DTEL|SWITCH_ID", fields: `"SWITCH_ID":7`},
		{key: "DTEL|SWITCH_ID", fields: `"SWITCH_ID":"010"`, code: "octal", says: "is 8"},
		{key: "DTEL|SWITCH_ID", fields: `"SWITCH_ID":"4294967296"`, code: "bad-value", says: "exits", Target: Target{Release: 202405}},
		{key: "DTEL|LATENCY_SENSITIVITY", fields: `"LATENCY_SENSITIVITY":"300"`, code: "unchecked-range"},
		{key: "DTEL|SINK_PORT_LIST", fields: `"ports":"Ethernet4"`, code: "sink-port"},
		{key: "DTEL|SINK_PORT_LIST", fields: `"PortChannel1":""`, code: "sink-port", says: "whole list"},
		{key: "DTEL|INT_L4_DSCP", fields: `"INT_L4_DSCP_MASK":null`, code: "int-dscp"},
		{key: "DTEL|INT_L4_DSCP", fields: `"INT_L4_DSCP_VALUE":"0"`, code: "int-dscp"},
		{key: "DTEL|INT_ENDPOINT", fields: `"INT_ENDPOINT":"TRUE"`, code: "no-dtel", Target: Target{Chip: "broadcom"}},
		{key: "DTEL_B_REPORT_SESSION_TABLE|x", fields: `"VRF":"default"`, code: "unknown-table", says: "table DTEL_REPORT_SESSION"},
		{key: "DTEL_A_TABLE|POSTCARD", fields: `"POSTCARD":"TRUE"`, code: "unknown-table"},
		{key: "MIRROR_SESION|x", fields: `"ttl":"9"`, code: "unknown-table"},
		{key: "PBH_RULE|x", fields: `"priority":"9"`},
		{key: "DTEL_REPORT_SESSION|R", fields: `"DST_IP_LIST":"192.0.2.5,192.0.2.6"`, code: "bad-value"},
		{key: "DTEL_REPORT_SESSION|R", fields: `"UDP_DEST_PORT":null`, code: "missing-field", says: "port 0"},
		{key: "DTEL_REPORT_SESSION|R", fields: `"UDP_DST_PORT":"1"`, code: "unknown-field", says: "write UDP_DEST_PORT"},
		{key: "DTEL_REPORT_SESSION|R", fields: `"VRF":"Vrf9"`, code: "missing-reference"},
		{key: "DTEL_INT_SESSION|S", fields: `"COLLECT_HOP_LATENCY":"TRUE"`, code: "unknown-field", says: "TIMESTAMP"},
		{key: "DTEL_INT_SESSION|S", fields: `"MAX_HOP_COUNT":"256"`, code: "unchecked-range"},
		{key: "DTEL_INT_SESSION|low", fields: `"MAX_HOP_COUNT":"4"`, code: "int-session-case"},
		{key: "DTEL_QUEUE_REPORT|Ethernet48|4", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "second-queue"},
		{key: "DTEL_QUEUE_REPORT|Ethernet0|99", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "queue-number"},
		{key: "DTEL_QUEUE_REPORT|Ethernet0", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "queue-key"},
		{key: "DTEL_QUEUE_REPORT|Ethernet0|3-4", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "queue-key"},
		{key: "DTEL_QUEUE_REPORT|Ethernet9|0", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "queue-key"},
		{key: "DTEL_EVENT|EVENT_TYPE_DROP_REPROT", fields: `"EVENT_REPORT_SESSION":"R"`, code: "event-key", says: "write " + eventDrop},
		{key: event, fields: `"EVENT_REPORT_SESSION":"r"`, code: "missing-reference", says: "refer to R"},
		{key: event, fields: `"EVENT_DSCP_VALUE":"64"`, code: "unchecked-range"},
		{key: "ACL_TABLE|DTEL_FLOW_WATCHLIST", fields: `"type":"DTEL_FLOW_WATCHLIST"`, code: "watchlist-table"},
		{key: "ACL_RULE|DTEL_DROP_WATCHLIST|d", fields: dropRule, code: "drop-watchlist"},
		{key: "ACL_RULE|DTEL_DROP_WATCHLIST|d", fields: dropRule, Target: Target{Release: 202106}},
		{key: "ACL_RULE|DTEL_WATCHLIST|d", fields: dropRule, code: "watchlist-name"},
		{key: watch, fields: `"PRIORITY":"1"`, code: "release", Target: Target{Release: 202111}},
		{key: watch, fields: `"INT_SESSION":"s","REPORT_ALL_PACKETS":"true"`},
		{key: watch, fields: `"INT_SESSION":"T"`, code: "missing-reference"},
		{key: watch, fields: `"REPORT_ALL_PACKETS":null`, code: "on-change"},
		{key: watch, fields: `"FLOW_SAMPLE_PERCENT":"150"`, code: "unchecked-range"},
		{key: watch, fields: `"FLOW_OP":"POSTCARD"`, code: "feature-off"},
		{key: watch, fields: `"DST_IP":null`, code: "no-match"},
		{key: watch, fields: `"FLOW_OP":null,"INT_SESSION":null,"REPORT_ALL_PACKETS":null`, code: "no-action"},
		{key: watch, fields: `"L4_DST_PORT_RANGE":"1-9"`, code: "undeclared-match"},
		{key: watch, fields: `"INNER_L4_DST_PORT":"80"`, code: "undeclared-match"},
		{key: watch, fields: `"DSCP":"1/1"`},
		{key: watch, fields: `"DSCP":"1"`, code: "undeclared-match", Target: Target{Release: 202012}},
		{key: session, fields: `"DSCP":"8"`, code: "unknown-field", says: "write dscp"},
		{key: session, fields: `"dscp":"64"`, code: "bad-value"},
		{key: session, fields: `"type":"span"`, code: "mirror-type"},
		{key: session, fields: `"type":"SPAN","dst_port":"Ethernet4","src_ip":null,"dst_ip":null`},
		{key: session, fields: `"dst_ip":"2001:db8::5"`, code: "address-family"},
		{key: session, fields: `"dst_ip":null`, code: "missing-field"},
		{key: session, fields: `"policer":"q"`, code: "missing-reference"},
		{key: session, fields: `"queue":"9"`, code: "mirror-queue"},
		{key: session, fields: `"gre_type":"35006"`},
		{key: session, fields: `"gre_type":"0x88be"`, code: "gre-type", Target: Target{Chip: "mellanox"}},
		{key: session, fields: `"type":"SPAN","dst_port":"CPU","src_ip":null,"dst_ip":null`, code: "mirror-to-cpu"},
		{key: session, fields: `"src_ip":"2001:db8::1","dst_ip":"2001:db8::9"`, code: "release", says: "only over IPv4", Target: Target{Release: 202405}},
		{key: session, fields: `"src_ip":"2001:db8::1","dst_ip":"2001:db8::9"`, Target: Target{Release: 202411}},
		{key: session, fields: `"src_port":"PortChannel1","direction":"RX"`},
		{key: session, fields: `"src_port":"Ethernet0"`, code: "no-direction"},
		{key: session, fields: `"src_port":"Ethernet52,PortChannel1","direction":"RX"`, code: "bad-value"},
		{key: session, fields: `"direction":"rx"`, code: "bad-value"},
		{key: session, fields: `"sample_rate":"100"`, code: "no-direction"},
		{key: session, fields: `"sample_rate":"100","direction":"RX"`, code: "release", Target: Target{Release: 202505}},
		{key: session, fields: `"truncate_size":"128","direction":"RX"`, code: "sampling"},
		{key: "MIRROR_SESSION|a.b", fields: `"src_ip":"192.0.2.1","dst_ip":"192.0.2.9"`, code: "yang"},
		{key: "PORT_MIRROR_SAMPLE|Ethernet0", fields: `"sample_rate":"1"`, code: "bad-value"},
		{key: "POLICER|p", fields: `"red_packet_action":null`, code: "policer-limits-nothing"},
		{key: "POLICER|p", fields: `"red_packet_action":null,"RED_PACKET_ACTION":"DROP"`},
		{key: "POLICER|p", fields: `"green_packet_action":"DROP"`, code: "bad-value", says: "within the rate"},
		{key: "DTEL_QUEUE_REPORT|Ethernet48|3", fields: `"REPORT_TAIL_DROP":"TRUE"`, code: "no-event", says: eventTailDrop},
		{key: watch, fields: `"SRC_IPV6":"2001:db8::/32"`, code: "address-family"},
		{key: watch, fields: `"ETHER_TYPE":"0x86DD"`, code: "address-family"},
		{key: watch, fields: `"ETHER_TYPE":"2048"`},
		{key: "POLICER|p", fields: `"color":"blind"`, code: "policer-color"},
		{key: "POLICER|p", fields: `"mode":null`, code: "missing-field"},
		{key: "POLICER|p", fields: `"cir":"100M"`, code: "bad-value", says: "read as 100"},
		{key: "POLICER|p", fields: `"cbs":"5"`, code: "yang"},
		{key: "POLICER|p", fields: `"pir":"2000000"`, code: "yang"},
		{key: "ACL_TABLE|EF", fields: `"description":"x"`, code: "unknown-field"},
		{key: "ACL_TABLE|EF", fields: `"type":null`, code: "missing-field"},
		{key: "ACL_TABLE|EF", fields: `"type":"mirror"`, code: "missing-reference", says: "write MIRROR"},
		{key: "ACL_TABLE|EF", fields: `"ports":["Ethernet52"]`, code: "lag-member"},
		{key: "ACL_TABLE|EF", fields: `"ports":[]`, code: "unbound-table"},
		{key: "ACL_TABLE|EG", fields: `"type":"MIRROR","ports":["Ethernet4"]`, code: "second-table"},
		{key: "ACL_TABLE|EG", fields: `"type":"MIRROR","ports":["Ethernet4"],"stage":"EGRESS"`},
		{key: "ACL_RULE|NONE|r", fields: `"PRIORITY":"1","DSCP":"1","MIRROR_INGRESS_ACTION":"m"`, code: "missing-reference"},
		{key: rule, fields: `"MIRROR_INGRESS_ACTION":"M"`, code: "missing-reference"},
		{key: rule, fields: `"MIRROR_INGRESS_ACTION":null,"mirror_action":"m"`, code: "yang"},
		{key: rule, fields: `"PACKET_ACTION":"FORWARD"`, code: "mixed-actions"},
		{key: rule, fields: `"PRIORITY":"0x10"`, code: "bad-value"},
		{key: rule, fields: `"PRIORITY":null`, code: "yang"},
		{key: rule, fields: `"TCP_FLAGS":"0x40/0x40"`, code: "bad-value"},
		{key: rule, fields: `"TCP_FLAGS":"2/2"`, code: "yang"},
		{key: rule, fields: `"DSCP":"1/1"`, code: "yang"},
		{key: rule, fields: `"SRC_IP":"10.0.0.1"`, code: "yang"},
		{key: rule, fields: `"SRC_IP":"2001:db8::/32"`, code: "bad-value"},
		{key: rule, fields: `"L4_DST_PORT_RANGE":"0-9"`, code: "yang"},
		{key: rule, fields: `"L4_DST_PORT_RANGE":"9-1"`, code: "bad-value"},
		{key: rule, fields: `"SRC_IPV6":"2001:db8::/32"`, code: "undeclared-match", Target: Target{Chip: "mellanox"}},
		{key: rule, fields: `"SRC_IPV6":"2001:db8::/32"`, Target: Target{Chip: "barefoot"}},
		{key: rule, fields: `"BTH_OPCODE":"0x11/0xff"`, code: "undeclared-match", says: "ACL_TABLE_TYPE"},
		{key: rule, fields: `"IP_IDENTIFICATION":"1/7"`, code: "no-ip-id"},
	} {
		db := load(t, "leaf", "telemetry")
		edit(t, db, c.key, c.fields)
		found := Check(c.Target, db).Findings
		hit := slices.ContainsFunc(found, func(f Finding) bool {
			return f.Key == c.key && f.Code == c.code && f.Fix != "" && strings.Contains(f.Message+f.Fix, c.says)
		})
		// Only a change of target may fault entries that were not edited.
		stray := c.Target == Target{} && slices.ContainsFunc(found, func(f Finding) bool { return f.Key != c.key })
		if stray || c.code == "" && len(found) > 0 || c.code != "" && !hit {
			t.Errorf("%s {%s}: want %q saying %q, got %+v", c.key, c.fields, c.code, c.says, found)
		}
	}
}

func codes(r Report) string {
	var all []string
	for _, f := range r.Findings {
		all = append(all, f.Key+" "+f.Code)
	}
	return strings.Join(all, ", ")
}

func TestCheckAcrossEntriesAndFiles(t *testing.T) {
	db := load(t, "leaf", "telemetry")
	if got := codes(Check(Target{}, db, db)); got != "DTEL|SWITCH_ID switch-id" {
		t.Errorf("two switches with one id: %s", got)
	}
	delete(db.Tables, configdb.Event)
	if got := codes(Check(Target{}, db)); got != "DTEL_REPORT_SESSION|R no-event" {
		t.Errorf("no events: %s", got)
	}
	db, err := configdb.Parse("f", []byte(`{"DTEL": {"postcard": {}}, "DTEL": {}}`))
	if err != nil {
		t.Fatal(err)
	}
	if got := codes(Check(Target{}, db)); got != "DTEL repeated" {
		t.Errorf("a table given twice: %s", got)
	}
}

func TestTargetComesFromTheFile(t *testing.T) {
	db := load(t, "leaf")
	edit(t, db, "DEVICE_METADATA|localhost", `"platform":"x86_64-mlnx_msn2700-r0"`)
	edit(t, db, "VERSIONS|DATABASE", `"VERSION":"version_202311_03"`)
	if got := (Target{}).For(db); got != (Target{202311, "mellanox"}) {
		t.Errorf("got %+v", got)
	}
	if given := (Target{Master, "vs"}); given.For(db) != given {
		t.Error("the file overruled the flags")
	}
}

func TestCheckUpstreamSamples(t *testing.T) {
	for name, want := range map[string]string{
		"tor-everflow-tables":  "",
		"everflow-erspan-rule": "",
		"dtel-int-endpoint":    "DTEL_REPORT_SESSION|REPORT_SESSION1 no-event",
		"flat-dump-mirror": "MIRROR_SESSION|test_session_db1 mirror-type, ACL_TABLE|EVERFLOWV6 unknown-port, " +
			"ACL_RULE|EVERFLOW|RULE_6 no-action, ACL_RULE|EVERFLOW|RULE_08 no-action",
	} {
		db, err := configdb.Load(testenv.Shared(t, fmt.Sprintf("data/sonic/%s.json", name)))
		if err != nil {
			t.Fatal(err)
		}
		if got := codes(Check(Target{}, db)); got != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func FuzzCheck(f *testing.F) {
	seed, err := os.ReadFile("testdata/telemetry.json")
	if err != nil {
		f.Fatal(err)
	}
	f.Add(seed)
	f.Add([]byte(`[{"op":"add","path":"/POLICER/p","value":{"cir":"1"}}]`))
	f.Add([]byte(`{"ACL_TABLE|T":{"value":{"type":"MIRROR","ports@":"a,b"}}}`))
	f.Fuzz(func(t *testing.T, data []byte) {
		db, err := configdb.Parse("f", data)
		if err != nil {
			return
		}
		for _, found := range Check(Target{}, db).Findings {
			if found.Key == "" || found.Fix == "" || found.Message == "" {
				t.Errorf("incomplete: %+v", found)
			}
		}
	})
}

func TestAnEmptyLAGIsNoSource(t *testing.T) {
	db := load(t, "leaf", "telemetry")
	edit(t, db, "MIRROR_SESSION|m", `"src_port":"PortChannel2","direction":"RX"`)
	edit(t, db, "PORTCHANNEL|PortChannel2", `"mtu":"9100"`)
	for release, refused := range map[Release]bool{202106: false, 202111: true} {
		if found := fmt.Sprint(Check(Target{Release: release}, db).Findings); strings.Contains(found, "has no member") != refused {
			t.Errorf("on %s: %s", release, found)
		}
	}
}
