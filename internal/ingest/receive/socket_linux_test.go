package receive

import (
	"bytes"
	"fmt"
	"net"
	"net/netip"
	"slices"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

func TestOneSenderStaysInOrderAcrossShards(t *testing.T) {
	const senders, each = 8, 20
	r := open(t, Options{Shards: 4})
	for n := range each {
		for s := range senders {
			// A new source port every time, as switches do.
			send(t, dial(t, fmt.Sprintf("127.0.0.%d", s+1), r.Addrs()[0]), []byte{byte(n)})
		}
	}
	next := map[model.Addr]byte{}
	for _, p := range collect(t, r, senders*each) {
		if p.Data[0] != next[p.From] {
			t.Fatalf("%v: datagram %d came in place of %d", p.From, p.Data[0], next[p.From])
		}
		next[p.From]++
	}
}

func TestSendersAreSpreadOverShards(t *testing.T) {
	const shards, senders = 4, 32
	sockets, to, err := listenUDP("127.0.0.1:0", shards)
	if err != nil {
		t.Fatal(err)
	}
	defer closeAll(sockets)
	for s := range senders {
		send(t, dial(t, fmt.Sprintf("127.0.0.%d", s+1), to), nil)
	}
	for i, s := range sockets {
		_ = s.conn.SetDeadline(time.Now().Add(20 * time.Second))
		for n := range senders / shards / 2 {
			if _, _, err := s.conn.ReadFrom(make([]byte, 1)); err != nil {
				t.Fatalf("socket %d hears only %d of %d senders: %v", i, n, senders, err)
			}
		}
	}
}

func TestAFullBatchWithNothingAfterItIsDelivered(t *testing.T) {
	r := open(t, Options{Shards: 1})
	c := dial(t, "127.0.0.1", r.Addrs()[0])
	r.queue.mu.Lock() // holds the reader up with the first, so that it finds the rest together
	for n := range 1 + batchSize {
		if send(t, c, nil); n == 0 {
			time.Sleep(4 * Nap)
		}
	}
	r.queue.mu.Unlock()
	collect(t, r, 1+batchSize)
}

func TestCoalescedDatagramsAreSplit(t *testing.T) {
	r := open(t, Options{})
	c := dial(t, "127.0.0.1", r.Addrs()[0])
	if err := withFD(c, func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_UDP, unix.UDP_SEGMENT, 4) }); err != nil {
		t.Fatal(err)
	}
	send(t, c, []byte("aaaabbbbcc"))
	got := collect(t, r, 3)
	if text := fmt.Sprintf("%s %s %s", got[0].Data, got[1].Data, got[2].Data); text != "aaaa bbbb cc" {
		t.Errorf("got %s", text)
	}
}

func TestKernelDropsAreCounted(t *testing.T) {
	const sent = 3000
	r := open(t, Options{Shards: 1})
	if err := withFD(r.sockets[0].handle(), func(fd int) error { return unix.SetsockoptInt(fd, unix.SOL_SOCKET, unix.SO_RCVBUF, 4096) }); err != nil {
		t.Fatal(err)
	}
	c := dial(t, "127.0.0.1", r.Addrs()[0])
	r.queue.mu.Lock() // holds the reader up, so that the socket overflows
	for range sent {
		send(t, c, make([]byte, 500))
	}
	r.queue.mu.Unlock()
	s := await(t, r, func(s Stats) bool { return s.Received+s.KernelDrops == sent })
	if !s.KernelDropsKnown || s.KernelDrops == 0 || s.Received == 0 {
		t.Errorf("%+v", s)
	}
}

func TestRawSocketsGiveWholeIPPackets(t *testing.T) {
	testenv.Root(t)
	for _, c := range []struct {
		network, host   string
		header, protoAt int
		proto           byte
	}{
		{"ip4:47", "127.0.47.1", 20, 9, 47},
		{"ip4:224", "127.0.47.1", 20, 9, 224},
		{"ip6:47", "::1", 40, 6, 47},
	} {
		t.Run(c.network, func(t *testing.T) {
			address := net.JoinHostPort(c.host, "0")
			probe, _, err := bindUDP(address)
			if err != nil {
				t.Skipf("needs the loopback address %s", c.host)
			}
			_ = probe.Close()
			r := open(t, Options{Listen: []string{address, address}, Raw: true})
			if err := r.RawError(); err != nil {
				t.Fatal(err)
			}
			out, err := net.Dial(c.network, c.host)
			if err != nil {
				t.Fatal(err)
			}
			defer func() { _ = out.Close() }()
			payload := []byte("\x00\x00\x88\xbea mirrored frame")
			send(t, out, payload)
			var p Packet
			for !bytes.HasSuffix(p.Data, payload) { // other programs may send GRE on loopback
				got := collect(t, r, 1)
				p = got[max(slices.IndexFunc(got, func(p Packet) bool { return bytes.HasSuffix(p.Data, payload) }), 0)]
			}
			if !p.IP || p.Data[c.protoAt] != c.proto || !bytes.Equal(p.Data[c.header:], payload) {
				t.Errorf("got % x", p.Data)
			}
		})
	}
}

func TestNoPacketReachesTwoRawSockets(t *testing.T) {
	for want, listen := range map[string][]string{
		"[10.0.0.1 10.0.0.2]":   {"10.0.0.2:1", "10.0.0.1:1", "10.0.0.1:2"},
		"[0.0.0.0 2001:db8::1]": {"10.0.0.1:1", "0.0.0.0:2", "[2001:db8::1]:1"},
		"[0.0.0.0 ::]":          {"10.0.0.1:1", "[::]:2", "[2001:db8::1]:1"},
	} {
		var addrs []netip.AddrPort
		for _, a := range listen {
			addrs = append(addrs, netip.MustParseAddrPort(a))
		}
		if got := fmt.Sprint(rawHosts(addrs)); got != want {
			t.Errorf("%v: got %s, want %s", listen, got, want)
		}
	}
}
