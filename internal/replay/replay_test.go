package replay

import (
	"bytes"
	"context"
	"errors"
	"io"
	"maps"
	"math"
	"net"
	"net/netip"
	"runtime"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

var oneReport = testenv.Hex(`20000001 00000007 140a0120 20000000 00000000 00000064
	4500001c 00000000 40110000 0a000001 0a000002 03e807d0 00080000`)

type frameList []model.Frame

func (l *frameList) Next() (*model.Frame, error) {
	if len(*l) == 0 {
		return nil, io.EOF
	}
	f := &(*l)[0]
	*l = (*l)[1:]
	return f, nil
}

func frame(from string, port uint16, payload []byte) model.Frame {
	h := packet.IP{Src: model.AddrOf(netip.MustParseAddr(from)), Dst: model.AddrOf(netip.MustParseAddr("192.0.2.1"))}
	return model.Frame{Link: packet.LinkEthernet, Data: append(packet.AppendUDPFrame(nil, &h, 9, port, payload), "trailer"...)}
}

func listen(t *testing.T) (*net.UDPConn, Options) {
	conn, err := net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = conn.Close() })
	_ = conn.SetReadDeadline(time.Now().Add(time.Minute))
	return conn, Options{To: netip.MustParseAddrPort(conn.LocalAddr().String()), Speed: math.Inf(1)}
}

func TestOnlyReportsAreSentAndSendersStayApart(t *testing.T) {
	conn, o := listen(t)
	frames := frameList{
		frame("10.1.2.3", 1234, oneReport), frame("11.1.2.3", 1234, oneReport), frame("10.1.2.3", 1234, []byte("bad")),
		frame("10.1.2.3", 53, []byte("a private question")), {Link: packet.LinkEthernet, Data: make([]byte, 60)},
	}
	result, err := Run(t.Context(), &frames, o)
	skipped := map[string]uint64{"UDP that is not a report": 1, "not IP": 1}
	if err != nil || result.Sent != 3 || result.Senders != 2 || !maps.Equal(result.Skipped, skipped) {
		t.Fatalf("got %+v, %v", result, err)
	}
	got, b := map[string]string{}, make([]byte, 100)
	for range result.Sent {
		n, from, err := conn.ReadFromUDPAddrPort(b)
		if err != nil {
			t.Fatal(err)
		}
		if bytes.Equal(b[:n], oneReport) {
			n = copy(b, "report")
		}
		got[from.Addr().String()] += string(b[:n]) + " "
	}
	if want := map[string]string{"127.1.2.3": "report bad ", "127.1.2.4": "report "}; runtime.GOOS == "linux" && !maps.Equal(got, want) {
		t.Errorf("received %q", got)
	}
}

func TestNoListenerIsAnError(t *testing.T) {
	conn, o := listen(t)
	_ = conn.Close()
	_, err := Run(t.Context(), &frameList{frame("10.1.2.3", 1234, oneReport)}, o)
	if runtime.GOOS != "windows" && (err == nil || !strings.Contains(err.Error(), "nothing is listening")) {
		t.Errorf("got %v", err)
	}
}

func TestCancellingEndsAWait(t *testing.T) {
	_, o := listen(t)
	o.Rate = 1e-6
	ctx, cancel := context.WithTimeout(t.Context(), 10*time.Millisecond)
	defer cancel()
	f := frame("10.1.2.3", 1234, oneReport)
	if result, err := Run(ctx, &frameList{f, f}, o); !errors.Is(err, context.DeadlineExceeded) || result.Sent > 1 {
		t.Errorf("got %+v, %v", result, err)
	}
}

func TestPace(t *testing.T) {
	for p, want := range map[pacer]time.Duration{
		{speed: 1}: 8 * time.Second, {speed: 4}: 2 * time.Second, {speed: math.Inf(1)}: 0, {speed: 1, rate: 4}: 750 * time.Millisecond,
	} {
		synctest.Test(t, func(t *testing.T) {
			for _, second := range []model.Time{10, 12, 11, 18} {
				p.wait(t.Context(), second*1e9)
			}
			if took := time.Since(p.started); took != want {
				t.Errorf("speed %v, rate %v took %v, want %v", p.speed, p.rate, took, want)
			}
		})
	}
}

func TestRealCaptures(t *testing.T) {
	for name, want := range map[string]uint64{
		"report20-int21md-3hop-a.pcapng": 19, "report05-int05-tcp-3hop.pcap": 1, "sflow-drop-egress-queue.bin": 1,
		"plain-vlan-mpls.pcap": 0, "plain-null-loopback.pcap": 0, "int21mx-udp-inband.pcap": 0, "erspan2-udp.pcap": 0,
	} {
		frames, err := source.Open([]string{testenv.Shared(t, "data/captures/"+name)}, nil, nil)
		if err != nil {
			t.Fatal(err)
		}
		_, o := listen(t)
		if result, err := Run(t.Context(), frames, o); errors.Join(err, frames.Close()) != nil || result.Sent != want {
			t.Errorf("%s: got %+v, %v; want %d sent", name, result, err, want)
		}
	}
}
