package agent

import (
	"errors"
	"net/netip"
	"os"
	"regexp"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/stamp"
)

func TestProbesAreForwardedUnderAStrictPathCheck(t *testing.T) {
	testenv.Root(t)
	check := func(errs ...error) {
		t.Helper()
		if err := errors.Join(errs...); err != nil {
			t.Fatal(err)
		}
	}
	ns, err := namespace.Create(namespace.UniqueName("hopsight-test"))
	check(err)
	defer func() { _ = ns.Delete() }()
	check(ns.Forward(), ns.Sysctl("net/ipv4/conf/all/rp_filter", "1"), namespace.Connect(ns, "out", ns, "peer", 1500),
		ns.AddAddress("out", netip.MustParsePrefix("192.0.2.1/24")), ns.AddAddress("out", netip.MustParsePrefix("2001:db8::1/64")))
	h, err := openHost(ns)
	check(err)
	defer h.close()
	i, err := newInjector(h)
	check(err)
	// The second is a bounce, which has the node's own address.
	for _, ends := range [][2]string{{"192.0.2.8", "192.0.2.9"}, {"192.0.2.1", "192.0.2.9"}, {"2001:db8::8", "2001:db8::9"}} {
		check(i.inject(stamp.Probe(model.FlowLabel{Src: ends[0], Dst: ends[1], Proto: "udp", DstPort: 9}.Flow(), 0, 0, stamp.Stamp{})))
	}
	for file, forwarded := range map[string]string{"snmp": `Ip:( \d+){5} 2 `, "snmp6": `Ip6OutForwDatagrams\s+1\n`} {
		var counts []byte
		check(ns.Do(func() (err error) { counts, err = os.ReadFile("/proc/thread-self/net/" + file); return err }))
		if !regexp.MustCompile(forwarded).Match(counts) {
			t.Errorf("%s does not match %.900s", forwarded, counts)
		}
	}
	i.close()
	if _, err := h.nl.LinkByName(injectorName); err == nil {
		t.Error("the device is left behind")
	}
}
