package namespace

import (
	"errors"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/testenv"
)

func TestTwoNamespacesTalkAndLeaveNoName(t *testing.T) {
	testenv.Root(t)
	must := func(err error) {
		t.Helper()
		if err != nil {
			t.Fatal(err)
		}
	}
	create := func() *Namespace {
		n, err := Create(UniqueName("hopsight-test"))
		must(err)
		t.Cleanup(func() {
			must(n.Delete())
			if _, err := os.Stat(filepath.Join(Dir, n.Name)); err == nil {
				t.Errorf("%s is still there", n.Name)
			}
		})
		return n
	}
	a, b := create(), create()
	must(Connect(a, "tob", b, "toa", 1500))
	must(errors.Join(a.AddAddress("tob", netip.MustParsePrefix("fd00::1/64")), b.AddAddress("toa", netip.MustParsePrefix("fd00::2/64")),
		a.Shape("tob", 1e8, 100000), a.Disable("tob", Segmentation), a.Disable("tob", SendChecksum), b.Disable("toa", ReceiveChecksum)))

	var server net.PacketConn
	var client net.Conn
	must(b.Do(func() (err error) { server, err = net.ListenPacket("udp", "[fd00::2]:9"); return err }))
	defer server.Close()
	must(a.Do(func() (err error) { client, err = net.Dial("udp", "[fd00::2]:9"); return err }))
	defer client.Close()
	_, err := client.Write([]byte("hello"))
	must(errors.Join(err, server.SetDeadline(time.Now().Add(5*time.Second))))
	got := make([]byte, 16)
	n, _, err := server.ReadFrom(got)
	if err != nil || string(got[:n]) != "hello" {
		t.Fatalf("got %q, %v", got[:n], err)
	}
	if _, err := net.InterfaceByName("tob"); err == nil {
		t.Error("the veth is in the process's own namespace")
	}
	if a.Sysctl("net/../kernel/hopsight-no-such-key", "1") == nil {
		t.Error("a setting outside net/ was accepted")
	}
}
