package agent

import (
	"math/rand/v2"
	"net"
	"net/netip"
	"testing"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// A queue that barely drains holds a known backlog, which each way of reading it must find.
func TestEveryWayOfReadingTheBacklogAgreesWithTheQdisc(t *testing.T) {
	for name, way := range map[string]struct {
		source kernel.AgentBacklogSource
		noCast bool
	}{
		"direct":       {kernel.AgentBacklogSourceBACKLOG_QDISC, false},
		"older kernel": {kernel.AgentBacklogSourceBACKLOG_QDISC, true},
		"polled":       {kernel.AgentBacklogSourceBACKLOG_POLLED, false},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			r := newRig(t, "1", "", loadOptions{noCast: way.noCast})
			core := &r.ports[corePort-1]
			core.BacklogSource = uint8(way.source)
			r.write()
			r.lease(sink4)
			r.must(r.ns.Sysctl("net/ipv6/conf/"+core.name+"/disable_ipv6", "1"), r.ns.Shape(core.name, 8000, 1e6),
				r.ns.AddAddress(core.name, netip.MustParsePrefix("10.9.0.1/24")))
			r.must(r.ns.Do(func() error {
				socket, err := net.Dial("udp", "10.9.0.255:9")
				if err != nil {
					return err
				}
				defer socket.Close()
				for i := 0; i < 50 && err == nil; i++ {
					_, err = socket.Write(make([]byte, 1400))
				}
				return err
			}))
			a := &Agent{host: &host{nl: r.ns.Netlink}, programs: r.programs}
			a.ports.Store(&r.ports)
			device, err := r.ns.Netlink.LinkByName(core.name)
			r.must(err)
			backlog := func() uint32 { return a.host.qdisc(device, netlink.HANDLE_ROOT).Attrs().Statistics.Queue.Backlog }

			most := backlog()
			a.pollBacklogs()
			tagged := r.pass(makeFrame(rand.New(rand.NewPCG(1, 1)), false, packet.ProtoUDP, 443, 100), entering)
			var h pathwise.Header
			r.must(h.Parse(tagged[ethernet+packet.IPv4Len+packet.UDPLen:]))
			if least := backlog(); least < 10000 || h.Delay < least || h.Delay > most {
				t.Errorf("the header has %d ns, for a backlog of %d to %d bytes at a byte to the ns", h.Delay, least, most)
			}
		})
	}
}
