package sonic

import (
	"encoding/json"
	"math/rand/v2"
	"net/netip"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/config/configdb"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/model"
)

func options(t *testing.T, watch string, modes ...Mode) Options {
	t.Helper()
	o := Defaults()
	expr, err := filter.Parse(watch, nil)
	if err == nil {
		o.Watch, err = Matches(expr)
	}
	if err != nil {
		t.Fatal(err)
	}
	o.Modes, o.Collector, o.SwitchID = modes, netip.MustParseAddrPort("192.0.2.60:0"), 101
	return o
}

func patched(db *configdb.DB, patch []configdb.Operation) (*configdb.DB, error) {
	text, err := json.Marshal(patch)
	if err != nil {
		return nil, err
	}
	return db.Patched("patch", text)
}

func pick[T any](r *rand.Rand, items ...T) T { return items[r.IntN(len(items))] }

// Each round plans twice, so that the second plan meets what the first left.
func TestPlansPassCheckAndUndo(t *testing.T) {
	r := rand.New(rand.NewPCG(9, 9))
	bases := []*configdb.DB{load(t, "leaf"), load(t, "leaf", "telemetry"), load(t, "leaf")}
	delete(bases[2].Tables, configdb.ACLRule)
	delete(bases[2].Tables, configdb.ACLTable)
	planned := map[Mode]int{}
	for range 200 {
		db := pick(r, bases...)
		target := Target{pick[Release](r, 0, 201911, 202012, 202106, 202111, 202205, 202405, 202605, Master), pick(r, "", "barefoot", "vs", pick(r, Chips...), pick(r, Chips...))}
		for range 2 {
			o := options(t, pick(r, "tcp port 5432", "udp and dst portrange 0-9", "host 10.3.0.1 or net 2001:db8:3::/48", "src net 10.1.0.0/16 and (dst port 80 or 443)", "icmp"),
				pick(r, []Mode{Everflow}, []Mode{Everflow}, []Mode{INTEndpoint}, []Mode{INTTransit}, []Mode{Postcard}, []Mode{Drops}, []Mode{Queues},
					[]Mode{INTEndpoint, INTTransit, Drops, Queues}, []Mode{Postcard, Drops, Queues})...)
			o.Target, o.Replace, o.IPv6, o.Rate, o.Queue = target, true, r.IntN(4) == 0, pick(r, 1e6, 1e9), pick[uint8](r, 0, 3)
			o.Also, o.DebugDSCP = pick(r, nil, []string{"handshakes", "bgp", "pfc"}), pick(r, "", "33", "3/15")
			o.Collector = netip.MustParseAddrPort(pick(r, "192.0.2.60:0", "[2001:db8::60]:9000"))
			v6 := slices.ContainsFunc(o.Watch, func(m model.Match) bool { return m.Dst.Addr().Is6() || o.IPv6 && !m.Src.IsValid() && !m.Dst.IsValid() })
			watches := slices.ContainsFunc(o.Modes, func(m Mode) bool { return m == INTEndpoint || m == Postcard || m == Drops })
			impossible := o.Modes[0] != Everflow && target.Chip.lacksDTel() || watches && (target.Release == 202111 || v6 && target.Release.before(202205))
			impossible = impossible || o.Modes[0] == Everflow && o.Collector.Addr().Is6() && target.Release.before(202411)
			plan, err := NewPlan(db, o)
			if (err != nil) != impossible {
				t.Fatalf("%+v: %v", o, err)
			}
			if err == nil {
				db = verifyPlan(t, db, plan)
				planned[o.Modes[0]]++
			}
		}
	}
	for _, mode := range Modes {
		if planned[mode] < 10 {
			t.Errorf("only %d plans for %s", planned[mode], mode)
		}
	}
}

func verifyPlan(t *testing.T, db *configdb.DB, plan *Plan) *configdb.DB {
	t.Helper()
	after, err := patched(db, plan.Apply)
	if err != nil || !reflect.DeepEqual(after.Tables, plan.Result.Tables) {
		t.Fatalf("the patch does not give the result: %v", err)
	}
	before := Check(plan.Target, db).Findings
	for _, f := range Check(plan.Target, after).Findings {
		if !slices.ContainsFunc(before, func(old Finding) bool { return old.Key == f.Key && old.Code == f.Code }) {
			t.Fatalf("the plan adds %+v", f)
		}
	}
	for name, table := range db.Tables {
		for key, e := range table {
			now, kept := after.Tables[name][key]
			if name == configdb.MirrorSession || name == configdb.Policer {
				if kept && !reflect.DeepEqual(e, now) {
					t.Fatalf("%s|%s changed in place", name, key)
				}
			}
			if !strings.HasPrefix(name, "DTEL") && !strings.Contains(key, ownName) && !reflect.DeepEqual(e, now) {
				t.Fatalf("%s|%s changed", name, key)
			}
		}
	}
	if undone, err := patched(after, plan.Undo); err != nil || !reflect.DeepEqual(undone.Tables, db.Tables) {
		t.Fatalf("the undo does not give the original: %v", err)
	}
	return after
}

func TestEverflowPlan(t *testing.T) {
	o := options(t, "tcp and dst net 10.3.0.0/24 and dst portrange 80-90", Everflow)
	o.Chip = "mellanox"
	db := load(t, "leaf", "telemetry")
	plan, err := NewPlan(db, o)
	if err != nil {
		t.Fatal(err)
	}
	got, _ := json.Marshal(plan.Apply)
	want := `[{"op":"add","path":"/POLICER/HOPSIGHT","value":{"cbs":"12500000","cir":"12500000","meter_type":"bytes","mode":"sr_tcm","red_packet_action":"drop"}},` +
		`{"op":"add","path":"/MIRROR_SESSION/HOPSIGHT","value":{"dscp":"8","dst_ip":"192.0.2.60","gre_type":"0x8949","policer":"HOPSIGHT","src_ip":"192.0.2.1","ttl":"255","type":"ERSPAN"}},` +
		`{"op":"add","path":"/ACL_RULE/EF|HOPSIGHT_1","value":{"DST_IP":"10.3.0.0/24","ETHER_TYPE":"0x0800","IP_PROTOCOL":"6","L4_DST_PORT_RANGE":"80-90","MIRROR_INGRESS_ACTION":"HOPSIGHT","PRIORITY":"9"}}]`
	if string(got) != want {
		t.Errorf("got %s", got)
	}
	if again, err := NewPlan(plan.Result, o); err != nil || len(again.Apply) > 0 {
		t.Errorf("the same plan again: %+v, %v", again, err)
	}
}

func TestUndoSparesLaterEntries(t *testing.T) {
	plan, err := NewPlan(load(t, "leaf"), options(t, "udp", Everflow))
	if err != nil {
		t.Fatal(err)
	}
	later := plan.Result.Clone()
	edit(t, later, "POLICER|theirs", `"cir":"1"`)
	if _, err := patched(later, plan.Undo); err == nil {
		t.Error("the undo removed a table that has gained an entry")
	}
}

func TestPlanRefuses(t *testing.T) {
	for want, change := range map[string]func(*Options, *configdb.DB){
		"give --replace":       func(o *Options, _ *configdb.DB) { o.Modes = []Mode{Postcard} },
		"must be mended first": func(_ *Options, db *configdb.DB) { edit(t, db, "ACL_TABLE|EF", `"colour":"red"`) },
		"give --source":        func(_ *Options, db *configdb.DB) { delete(db.Tables, "LOOPBACK_INTERFACE") },
		"nothing to watch":     func(o *Options, _ *configdb.DB) { o.Watch = nil },
		"its own ports":        func(o *Options, _ *configdb.DB) { o.Ports = []string{"Ethernet4"} },
		"member of":            func(o *Options, db *configdb.DB) { *db, o.Ports = *load(t, "leaf"), []string{"Ethernet52"} },
		"over 256":             func(o *Options, db *configdb.DB) { *db, *o = *load(t, "leaf"), options(t, "portrange 1-9999", Drops) },
		"give --switch-id":     func(o *Options, db *configdb.DB) { *db, o.SwitchID, o.Modes = *load(t, "leaf"), 0, []Mode{INTTransit} },
	} {
		o, db := options(t, "udp", Everflow), load(t, "leaf", "telemetry")
		change(&o, db)
		if _, err := NewPlan(db, o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("want %q, got %v", want, err)
		}
	}
}

func TestMatchesSelectWhatTheFilterDoes(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 2))
	terms := []string{"tcp", "udp", "port 2", "src portrange 1-3", "dst portrange 3-4", "net 10.0.0.0/30", "src host 10.0.0.2", "dst net 10.0.0.2/31"}
	addr := func() model.Addr { return model.AddrOf(netip.AddrFrom4([4]byte{10, 0, 0, byte(r.IntN(6))})) }
	for range 300 {
		text := pick(r, terms...)
		for range r.IntN(4) {
			text = "(" + text + ")" + pick(r, " and ", " or ") + pick(r, terms...)
		}
		expr, err := filter.Parse(text, nil)
		if err != nil {
			t.Fatal(err)
		}
		all, _ := Matches(expr) // none, if nothing can match
		for range 50 {
			flow := model.Flow{Kind: model.PortFlow, Src: addr(), Dst: addr(), Proto: pick[uint8](r, 6, 17), SrcPort: uint16(1 + r.IntN(5)), DstPort: uint16(1 + r.IntN(5))}
			if got := slices.ContainsFunc(all, func(m model.Match) bool { return m.Matches(&flow) }); got != expr.Match(&flow, nil) {
				t.Fatalf("%s on %+v: the matches say %t", text, flow, got)
			}
		}
	}
}
