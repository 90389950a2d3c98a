package receive_test

import (
	"bytes"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/testenv"
)

func must(t *testing.T, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

// chain is a sender, the collector's host, and a host that it forwards to.
func chain(t *testing.T) (sender, host, beyond *namespace.Namespace) {
	testenv.Root(t)
	for _, n := range []**namespace.Namespace{&sender, &host, &beyond} {
		made, err := namespace.Create(namespace.UniqueName("hs-xdp"))
		must(t, err)
		*n = made
		t.Cleanup(func() { must(t, made.Delete()) })
	}
	prefix, addr := netip.MustParsePrefix, netip.MustParseAddr
	must(t, namespace.Connect(sender, "out", host, "in", 1500), namespace.Connect(host, "on", beyond, "far", 1500), host.Forward(),
		sender.AddAddress("out", prefix("10.0.0.1/24")), host.AddAddress("in", prefix("10.0.0.2/24")),
		sender.AddAddress("out", prefix("fd00::1/64")), host.AddAddress("in", prefix("fd00::2/64")),
		host.AddAddress("on", prefix("10.0.1.1/24")), beyond.AddAddress("far", prefix("10.0.1.2/24")),
		sender.Route(prefix("10.0.1.0/24"), addr("10.0.0.2")), beyond.Route(prefix("10.0.0.0/24"), addr("10.0.1.1")))
	return sender, host, beyond
}

func openIn(t *testing.T, n *namespace.Namespace, listen, device string) (r *receive.Receiver) {
	must(t, n.Do(func() (err error) {
		r, err = receive.Open(receive.Options{Listen: []string{listen}, Raw: true, XDP: device})
		return err
	}))
	t.Cleanup(r.Close)
	return r
}

func sendFrom(t *testing.T, n *namespace.Namespace, network, to string, payloads ...[]byte) {
	must(t, n.Do(func() error {
		c, err := net.Dial(network, to)
		if err != nil {
			return err
		}
		for _, p := range payloads {
			_, failed := c.Write(p)
			err = errors.Join(err, failed)
		}
		return errors.Join(err, c.Close())
	}))
}

func takeAll(t *testing.T, r *receive.Receiver, n int) (got []receive.Packet) {
	t.Helper()
	for timeout := time.After(20 * time.Second); len(got) < n; {
		select {
		case <-r.Ready():
			r.Take(func(p *receive.Packet) {
				got = append(got, *p)
				got[len(got)-1].Data = bytes.Clone(p.Data)
			})
		case <-timeout:
			t.Fatalf("%d of %d packets came: %+v", len(got), n, r.Stats())
		}
	}
	return got
}

func TestXDPTakesTelemetryAndNothingElse(t *testing.T) {
	sender, host, beyond := chain(t)
	r := openIn(t, host, ":32766", "in")
	must(t, r.XDPError())
	gre := func(kind uint16) []byte {
		return append([]byte{0, 0, byte(kind >> 8), byte(kind)}, "a mirrored frame"...)
	}
	for _, c := range []struct {
		name, network, to, from string
		payload                 []byte
		header                  int
		byXDP                   uint64
	}{
		{"a report", "udp", "10.0.0.2:32766", "10.0.0.1", []byte("x"), 0, 1},
		{"a full frame", "udp", "10.0.0.2:32766", "10.0.0.1", bytes.Repeat([]byte("ab"), 736), 0, 1},
		{"to another of the host's addresses", "udp", "10.0.1.1:32766", "10.0.0.1", []byte("other"), 0, 1},
		{"over IPv6", "udp", "[fd00::2]:32766", "fd00::1", []byte("six"), 0, 1},
		{"ERSPAN", "ip4:47", "10.0.0.2", "10.0.0.1", gre(0x88be), 20, 1},
		{"ERSPAN over IPv6", "ip6:47", "fd00::2", "fd00::1", gre(0x22eb), 40, 1},
		{"IntSight", "ip4:224", "10.0.0.2", "10.0.0.1", []byte("an IntSight report"), 20, 1},
		{"fragments", "udp", "10.0.0.2:32766", "10.0.0.1", bytes.Repeat([]byte("cd"), 2000), 0, 0},
		{"GRE that may be a tunnel", "ip4:47", "10.0.0.2", "10.0.0.1", gre(0x6558), 20, 0},
	} {
		before, sent := r.Stats().ByXDP, r.Clock.Now()
		sendFrom(t, sender, c.network, c.to, c.payload)
		p := takeAll(t, r, 1)[0]
		if !bytes.Equal(p.Data[c.header:], c.payload) || p.From.String() != c.from || p.IP != (c.header > 0) || r.Stats().ByXDP-before != c.byXDP {
			t.Errorf("%s came as %+v, with %+v", c.name, p, r.Stats())
		}
		if p.Time < sent.Add(-time.Second) || p.Time > r.Clock.Now() {
			t.Errorf("%s, sent at %v, is stamped %v", c.name, sent, p.Time)
		}
	}

	taken := r.Stats().Received
	for to, n := range map[string]*namespace.Namespace{"10.0.0.2:53": host, "10.0.1.2:32766": beyond} {
		var c net.PacketConn
		must(t, n.Do(func() (err error) { c, err = net.ListenPacket("udp", to); return err }))
		sendFrom(t, sender, "udp", to, []byte("theirs"))
		must(t, c.SetDeadline(time.Now().Add(20*time.Second)))
		size, _, err := c.ReadFrom(make([]byte, 100))
		if must(t, err, c.Close()); size != len("theirs") || r.Stats().Received != taken {
			t.Errorf("%s got %d bytes, and the collector %+v", to, size, r.Stats())
		}
	}

	r.Close()
	device, err := host.Netlink.LinkByName("in")
	if must(t, err); device.Attrs().Xdp != nil && device.Attrs().Xdp.Attached {
		t.Error("the program stays after Close")
	}
}

func TestXDPKeepsOrderAsItsRingWraps(t *testing.T) {
	sender, host, _ := chain(t)
	r := openIn(t, host, "10.0.0.2:32766", "in")
	must(t, r.XDPError())
	sendFrom(t, sender, "udp", "10.0.0.2:32766", []byte("resolves the address"))
	takeAll(t, r, 1)
	const run = 200 // fits a veth's own queue
	for n := 0; n < 14000; n += run {
		var payloads [][]byte
		for i := range run {
			payloads = append(payloads, fmt.Appendf(nil, "%*d", 1300+i%7, n+i))
		}
		sendFrom(t, sender, "udp", "10.0.0.2:32766", payloads...)
		for i, p := range takeAll(t, r, run) {
			if !bytes.Equal(p.Data, payloads[i]) {
				t.Fatalf("datagram %d is %q", n+i, bytes.TrimSpace(p.Data))
			}
		}
	}
	if s := r.Stats(); s.ByXDP != s.Received {
		t.Errorf("%+v", s)
	}
}

func TestXDPSaysWhyAndFallsBack(t *testing.T) {
	sender, host, _ := chain(t)
	must(t, openIn(t, host, ":1", "on").XDPError(), host.Netlink.LinkAdd(&netlink.Bridge{LinkAttrs: netlink.LinkAttrs{Name: "bridge"}}))
	for device, why := range map[string]string{"none": "no such device", "lo": "not Ethernet", "on": "another XDP program", "bridge": "does not support"} {
		r := openIn(t, host, "10.0.0.2:0", device)
		if err := r.XDPError(); err == nil || !strings.Contains(err.Error(), why) {
			t.Errorf("%s gives %v", device, err)
		}
		sendFrom(t, sender, "udp", r.Addrs()[0].String(), []byte("report"))
		takeAll(t, r, 1)
	}
}
