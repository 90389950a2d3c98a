package receive

import (
	"bytes"
	"encoding/binary"
	"net"
	"net/netip"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

func open(t *testing.T, o Options) *Receiver {
	t.Helper()
	if o.Listen == nil {
		o.Listen = []string{"127.0.0.1:0"}
	}
	r, err := Open(o)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(r.Close)
	return r
}

func dial(t *testing.T, from string, to netip.AddrPort) *net.UDPConn {
	t.Helper()
	c, err := net.DialUDP("udp", &net.UDPAddr{IP: net.ParseIP(from)}, net.UDPAddrFromAddrPort(to))
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = c.Close() })
	return c
}

func send(t *testing.T, c net.Conn, data []byte) {
	t.Helper()
	if _, err := c.Write(data); err != nil {
		t.Fatal(err)
	}
}

func collect(t *testing.T, r *Receiver, n int) []Packet {
	t.Helper()
	var got []Packet
	for timeout := time.After(20 * time.Second); len(got) < n; {
		select {
		case <-r.Ready():
			r.Take(func(p *Packet) { got = append(got, Packet{p.Time, p.From, slices.Clone(p.Data), p.IP}) })
		case <-timeout:
			t.Fatalf("got %d of %d packets: %+v", len(got), n, r.Stats())
		}
	}
	return got
}

func await(t *testing.T, r *Receiver, done func(Stats) bool) Stats {
	t.Helper()
	for deadline := time.Now().Add(20 * time.Second); !done(r.Stats()); time.Sleep(time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up at %+v", r.Stats())
		}
	}
	s := r.Stats()
	if s.Received != s.Delivered+s.Refused+s.Shed+s.Queued {
		t.Errorf("the counts do not add up: %+v", s)
	}
	return s
}

func TestDatagramsOfEverySizeArriveOnEveryAddress(t *testing.T) {
	r := open(t, Options{Listen: []string{"127.0.0.1:0", "127.0.0.1:0"}})
	for _, to := range r.Addrs() {
		c := dial(t, "127.0.0.1", to)
		for _, size := range []int{0, 1, 1400, 9000} {
			data, before := bytes.Repeat([]byte{byte(size)}, size), r.Clock.Now()
			send(t, c, data)
			p := collect(t, r, 1)[0]
			if !bytes.Equal(p.Data, data) || p.From.String() != "127.0.0.1" || p.IP {
				t.Errorf("%d bytes came as %d from %v", size, len(p.Data), p.From)
			}
			if p.Time < before.Add(-time.Second) || p.Time > r.Clock.Now() {
				t.Errorf("stamped %v before it was sent", before.Sub(p.Time))
			}
		}
	}
}

func TestPlainReader(t *testing.T) {
	c, _, err := bindUDP("127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	s := &socket{conn: c}
	defer s.close()
	send(t, dial(t, "127.0.0.1", boundTo(c)), []byte("report"))
	got, err := newPlainReader(s, new(Clock)).read()
	if err != nil || len(got) != 1 || string(got[0].Data) != "report" || got[0].From.String() != "127.0.0.1" {
		t.Errorf("read %+v, %v", got, err)
	}
}

func TestAPortInUseIsRefusedEvenWhenSharded(t *testing.T) {
	address := open(t, Options{Shards: 2}).Addrs()[0].String()
	second, err := Open(Options{Listen: []string{address}, Shards: 2})
	if err == nil {
		second.Close()
		t.Fatal("a second receiver shares the port")
	}
	if !strings.Contains(err.Error(), address) {
		t.Errorf("the error does not name the address: %v", err)
	}
}

func TestSendersOutsideTheAllowedNetworksAreCounted(t *testing.T) {
	r := open(t, Options{Allow: []netip.Prefix{netip.MustParsePrefix("192.0.2.0/24")}})
	c := dial(t, "127.0.0.1", r.Addrs()[0])
	send(t, c, []byte("refused"))
	await(t, r, func(s Stats) bool { return s.Refused == 1 })
	r.SetAllow([]netip.Prefix{netip.MustParsePrefix("127.0.0.0/8")})
	send(t, c, []byte("heard"))
	if got := collect(t, r, 1); string(got[0].Data) != "heard" {
		t.Errorf("got %q", got[0].Data)
	}
}

func TestOverloadIsShedEvenly(t *testing.T) {
	const limit, senders, rounds = 1 << 20, 4, 400
	q := newQueue(limit)
	var heard [senders]int
	var offered, last uint64
	var longestGap uint64
	use := func(p *Packet) {
		n := binary.BigEndian.Uint64(p.Data)
		heard[n%senders]++
		longestGap, last = max(longestGap, n-last), n
	}
	data := make([]byte, 100)
	for range rounds {
		for range 2 * blockItems { // twice what is taken
			binary.BigEndian.PutUint64(data, offered)
			q.put([]Packet{{Data: data}}, 0)
			offered++
		}
		q.take(use)
		if s := q.stats(); s.QueueBytes > limit || s.Received != s.Delivered+s.Shed+s.Queued {
			t.Fatalf("%+v", s)
		}
	}
	if share := float64(q.stats().Shed) / float64(offered); share < 0.45 || share > 0.55 {
		t.Errorf("shed %.2f of twice the load", share)
	}
	if least, most := slices.Min(heard[:]), slices.Max(heard[:]); float64(least) < 0.95*float64(most) {
		t.Errorf("senders were heard unevenly: %v", heard)
	}
	if longestGap > 100 {
		t.Errorf("%d datagrams in a row were shed", longestGap)
	}
}

func TestTheQueueDoesNotAllocate(t *testing.T) {
	q := newQueue(DefaultQueueBytes)
	packets := []Packet{{Data: make([]byte, 120)}}
	if n := testing.AllocsPerRun(100, func() { q.put(packets, 0); q.take(func(*Packet) {}) }); n != 0 {
		t.Errorf("%v allocations for a datagram", n)
	}
}

func TestTheClockRidesOutAStepBack(t *testing.T) {
	var c Clock
	wall := model.Time(1000 * time.Hour)
	last := c.step(wall, 0)
	wall = wall.Add(-2 * time.Second)
	for range 200 {
		wall = wall.Add(time.Second)
		now := c.step(wall, time.Second)
		if pace := now.Sub(last); pace < 980*time.Millisecond || pace > time.Second {
			t.Fatalf("a second took %v", pace)
		}
		last = now
	}
	if last != wall {
		t.Errorf("still %v ahead", last.Sub(wall))
	}
}

func TestTheClockGoesBackOnlyToUndoALeap(t *testing.T) {
	const year, begin = 365 * 24 * time.Hour, model.Time(1e18)
	for name, c := range map[string]struct {
		errors []time.Duration // the wall clock's, a second apart
		want   time.Duration
	}{
		"a leap taken back":          {[]time.Duration{year, year, 0}, 0},
		"taken back too far":         {[]time.Duration{year, -time.Minute}, 0},
		"two leaps, one taken back":  {[]time.Duration{year, 2 * year, year}, year},
		"two leaps, both taken back": {[]time.Duration{year, 2 * year, 0}, 0},
		"a leap partly taken back":   {[]time.Duration{year, year - time.Hour}, year},
		"a leap back, and on again":  {[]time.Duration{-year, -year, 0}, 0},
		"a leap back":                {[]time.Duration{-year}, 0},
	} {
		clock, truth := Clock{MayReturn: true}, begin
		now := clock.step(truth, 0)
		for _, wrong := range c.errors {
			truth = truth.Add(time.Second)
			now = clock.step(truth.Add(wrong), time.Second)
		}
		if got := now.Sub(truth); (got - c.want).Abs() > 50*time.Millisecond {
			t.Errorf("after %s, the clock is %v ahead", name, got)
		}
	}
}
