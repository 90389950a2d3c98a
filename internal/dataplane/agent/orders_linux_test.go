package agent

import (
	"fmt"
	"net/netip"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/order"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

func TestOrdersAreObeyedOnlyAsConfigured(t *testing.T) {
	const secret = "0123456789abcdef0123456789abcdef"
	r, keyFile := newTapRig(t), filepath.Join(t.TempDir(), "key")
	r.check(os.WriteFile(keyFile, []byte(secret+"\n"), 0o600))
	ns, err := namespace.Create(namespace.UniqueName("hopsight-test"))
	r.check(err)
	defer func() { _ = ns.Delete() }()
	r.check(ns.AddAddress("lo", netip.MustParsePrefix("192.0.2.1/32")))
	h, err := openHost(ns)
	r.check(err)
	defer h.close()
	var warnings string
	start := func() *orders { return newOrders(h, r.tapProgram, 1, func(text string) { warnings += text }) }
	o := start()
	defer func() { o.close() }()
	accept := func(what string) {
		cfg, err := config.Parse("test", fmt.Appendf(nil, `
nodes: [{id: 1, address: 192.0.2.1}]
probes: {key_file: %q, accept: [%s]}
agent: {mode: mirrors, collector: "192.0.2.1:9", nodes: [{node: 1, core: [x]}]}`, keyFile, what))
		r.check(err)
		p, err := (&Options{}).policy(cfg)
		r.check(err)
		r.check(o.follow(p))
	}
	key, ids := order.NewKey([]byte(secret)), uint64(0)
	seal := func(k order.Key, kind order.Kind, body []byte) []byte {
		ids++
		return (&order.Order{Kind: kind, Node: 1, Boot: o.gate.Boot, Deadline: monotonic() + int64(order.MaxLife), ID: ids, Body: body}).Seal(k)
	}
	flow := model.FlowLabel{Src: "192.0.2.8", Dst: "192.0.2.9", Proto: "udp", SrcPort: 1, DstPort: 2}.Flow()
	probe, mark := stamp.Probe(flow, 0, 0, stamp.Stamp{}), order.MarkBody("udp", time.Minute)
	expect := func(what string, message []byte, obeyed bool) {
		t.Helper()
		before := o.injected + o.marked
		if o.take(message, netip.AddrPort{}); (o.injected+o.marked > before) != obeyed {
			t.Errorf("%s: obeyed is %t", what, !obeyed)
		}
	}

	accept("")
	if o.socket != nil || o.injector != nil {
		t.Error("it listens though it accepts nothing")
	}
	accept("marks")
	expect("a probe where only marks are accepted", seal(key, order.Inject, probe), false)
	expect("a mark", seal(key, order.Mark, mark), true)
	expect("a mark that is too long", seal(key, order.Mark, order.MarkBody("udp", time.Hour)), false)
	accept("probes")
	if r.marks[0].Until != 0 {
		t.Error("a mark outlives its permission")
	}
	expect("a mark where only probes are accepted", seal(key, order.Mark, mark), false)
	first := seal(key, order.Inject, probe)
	expect("a probe", first, true)
	expect("the same again", first, false)
	expect("another key", seal(order.NewKey([]byte("other")), order.Inject, probe), false)
	valid := packet.AppendUDPFrame(nil, &packet.IP{Src: flow.Src, Dst: flow.Dst}, 1, 2, stamp.Stamp{}.Append(nil))
	expect("a packet that a host would take", seal(key, order.Inject, valid[packet.EthernetLen:]), false)
	unused := seal(key, order.Inject, probe)
	o.close()
	o = start()
	accept("probes")
	expect("a replay after a restart", first, false)
	expect("an order from before a restart", unused, false)
	expect("a new probe", seal(key, order.Inject, probe), true)
	if shown := fmt.Sprintf("%s %+v %#v", warnings, o.policy, o.policy.key); warnings == "" || strings.Contains(shown, secret) {
		t.Errorf("it said %s", shown)
	}
}
