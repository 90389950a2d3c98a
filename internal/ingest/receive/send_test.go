package receive

import (
	"net"
	"testing"
	"time"
)

func TestAReplyComesFromTheAddressThatIsListenedOn(t *testing.T) {
	r, err := Open(Options{Listen: []string{"127.0.0.1:0"}})
	if err != nil {
		t.Fatal(err)
	}
	defer r.Close()
	peer, err := net.ListenUDP("udp", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = peer.Close() }()
	r.Reply([]byte("pong"), peer.LocalAddr().(*net.UDPAddr).AddrPort())
	_ = peer.SetReadDeadline(time.Now().Add(10 * time.Second))
	got := make([]byte, 8)
	n, from, err := peer.ReadFromUDPAddrPort(got)
	if err != nil || string(got[:n]) != "pong" || from != r.Addrs()[0] {
		t.Errorf("got %q from %v, %v", got[:n], from, err)
	}
}
