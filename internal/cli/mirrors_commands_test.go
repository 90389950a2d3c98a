package cli_test

import (
	"bytes"
	"fmt"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/gopacket/gopacket"
	"github.com/gopacket/gopacket/layers"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/testenv"
)

// serve answers questions about the capture, with debug bit 1.
func (m *mirrors) serve() *onCall {
	o := &onCall{t: m.t}
	service, _, err := offline.Load(m.t.Context(), []string{m.write()}, pipeline.Options{Config: &config.Config{Mirrors: config.Mirrors{DebugBit: 1}}})
	o.check(err)
	server := httptest.NewServer(api.New(service, api.Options{}))
	m.t.Cleanup(server.Close)
	o.server = []string{"--server", server.URL}
	return o
}

func tshark(t *testing.T, capture string, fields ...string) []string {
	args := []string{"-r", capture, "-T", "fields", "-E", "separator=/s", "-o", "tcp.relative_sequence_numbers:false"}
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	out, err := exec.CommandContext(t.Context(), testenv.Program(t, "tshark"), args...).Output()
	if err != nil {
		t.Fatal(err)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

func signals(t *testing.T) *mirrors {
	m := newMirrors(t)
	pfc := func(quanta byte) []byte {
		return m.bytes(ethernet(0x8808), gopacket.Payload{1, 1, 0, 0x08, 0, 0, 0, 0, 0, 0, quanta, quanta, 0, 0, 0, 0, 0, 0, 0, 0})
	}
	for n := range 300 {
		at := time.Duration(n) * 10 * time.Millisecond
		m.port = 12
		m.send(at, 3, pfc(byte(n%3/2*0xff))) // two in three end a pause
		m.port = 5
		syndrome := "\x1f"
		if n%10 == 0 {
			syndrome = "\x60"
		}
		m.travel(at, []sight{{4, 64, 0}, {3, 63, 0}, {1, 62, 0}}, func(s sight) []byte {
			return m.roce("10.0.4.1", "10.0.1.1", s.ttl, 0x11, n, syndrome+"\x00\x00\x01icrc")
		})
		m.travel(at, straight, func(s sight) []byte {
			parts := segment("10.0.1.1", "10.0.4.1", s.ttl, layers.TCP{Seq: uint32(n)})
			if n%50 == 0 {
				parts[1].(*layers.IPv4).TOS = 11 << 2
			}
			return m.bytes(parts...)
		})
	}
	bgp := segment("10.8.0.1", "10.8.0.2", 1, layers.TCP{DstPort: 179})
	bgp[3] = gopacket.Payload(strings.Repeat("\xff", 16) + "\x00\x6a\x03\x06\x02" + secret)
	m.send(3*time.Second, 2, m.bytes(bgp...))
	return m
}

func TestPausesAndKeptJourneys(t *testing.T) {
	o := signals(t).serve()
	o.expect(0, "pauses", "PAUSED 100 pause frames", "at 192.0.2.3 port 12: PFC pause of priority 3 from 02:00:00:00:00:a1",
		"30 RoCE NACKs", "from 10.0.4.1 at 192.0.2.4 port 5", "sequence error")
	o.expect(0, "pauses --node 192.0.2.4", "NACKS 30 RoCE NACKs")
	o.expect(0, "pauses --node 192.0.2.2", "NONE")
	o.expect(0, "pauses --since 2020-01-01 --until 2020-01-02", "UNKNOWN")
	o.expect(0, "incidents", "No incidents")
	o.expect(0, "trace --kept protocol --limit 8", "BGP NOTIFICATION", "PFC pause of priority 3", "end of a pause")
	o.expect(0, "trace --kept protocol udp", "RoCE NACK (sequence error)", "Showing 5 of 30")
	o.expect(0, "trace --kept marked --limit 1", "DELIVERED (marked)", "Showing 1 of 6")
	if text, _ := o.run(0, append([]string{"drops"}, o.server...)...); strings.Contains(text, "pause") || strings.Contains(text, "NACK") {
		t.Errorf("pauses or NACKs count as drops:\n%s", text)
	}

	all, marked := filepath.Join(t.TempDir(), "all.pcap"), filepath.Join(t.TempDir(), "marked.pcap")
	o.expect(0, "trace --limit 1000 --pcap "+all, "Wrote the headers of")
	o.expect(2, "trace --pcap "+all, "exists")
	o.expect(2, "trace port 9 --pcap "+marked, "nothing to write")
	if data, err := os.ReadFile(all); err != nil || bytes.Contains(data, []byte(secret[:3])) {
		t.Errorf("the export holds payload, or cannot be read: %v", err)
	}
	o.expect(0, "trace --kept marked --limit 2 --pcap "+marked, "2 packets, of 6")
	want := fmt.Sprintf("54 %[1]d 64 11 200 |54 %[1]d 64 11 250 ", 54+len(secret))
	if got := strings.Join(tshark(t, marked, "frame.cap_len", "frame.len", "ip.ttl", "ip.dsfield.dscp", "tcp.seq", "_ws.malformed"), "|"); got != want {
		t.Errorf("tshark reads %q, want %q", got, want)
	}
	read := strings.Join(tshark(t, all, "macc.cbfc.pause_time.c3", "infiniband.aeth.syndrome"), "|")
	if !strings.Contains(read, "|65535 |") || strings.Count(read, " 96") != 30 {
		t.Errorf("tshark reads the pauses and NACKs as %q", read)
	}
}

func TestECMP(t *testing.T) {
	// Node 1 reaches node 4 by 2 or 3. via gives the node and the flow of the nth packet.
	profile := func(packets int, via func(n int) (node uint8, flow int)) *onCall {
		m := newMirrors(t)
		for n := range packets {
			node, flow := via(n)
			at := time.Duration(n) * time.Millisecond
			m.travel(at, []sight{{1, 64, 0}, {node, 63, 0}, {4, 62, 0}}, func(s sight) []byte {
				return m.bytes(segment("10.0.1.1", "10.0.4.1", s.ttl, layers.TCP{SrcPort: layers.TCPPort(40000 + flow), Seq: uint32(n)})...)
			})
			for i, way := range [][]sight{{{4, 64, 0}, {3, 63, 0}, {1, 62, 0}}, {{5, 64, 0}, {3, 63, 0}, {4, 62, 0}}} {
				if n%50 == 0 {
					m.travel(at, way, func(s sight) []byte {
						return m.bytes(segment(fmt.Sprint("10.7.0.", i), fmt.Sprint("10.7.1.", i), s.ttl, layers.TCP{Seq: uint32(n)})...)
					})
				}
			}
		}
		return m.serve()
	}
	fair := func(n int) (uint8, int) { return uint8(2 + n%2), n % 40 }
	o := profile(1000, fair)
	o.expect(0, "ecmp 192.0.2.1", "EVEN The busiest link is near its share")
	o.expect(0, "ecmp 192.0.2.2", "UNKNOWN No two links")
	o.expect(2, "ecmp leaf9", "leaf9")
	profile(20, fair).expect(0, "ecmp 192.0.2.1", "UNKNOWN Too few packets")
	profile(1000, func(n int) (uint8, int) { return 2, n % 40 }).expect(0, "ecmp 192.0.2.1",
		"UNEVEN 192.0.2.1 towards 192.0.2.2 carries 100%", "look at the hash", "10.0.1.1 -> 10.0.4.1:443")
	profile(1000, func(n int) (uint8, int) {
		if n%3 > 0 {
			return 3, 99
		}
		return fair(n / 3)
	}).expect(0, "ecmp 192.0.2.1", "UNEVEN 192.0.2.1 towards 192.0.2.3", "too few or too large", "Behind the imbalance - 10.0.1.1:40099 ->")
}

func TestEvidenceHoldsHeaders(t *testing.T) {
	m := newMirrors(t)
	for n := range 300 {
		way := straight
		if n > 200 {
			way = goRound(straight[:2])
		}
		m.travel(time.Duration(n)*10*time.Millisecond, way, func(s sight) []byte { return plainTCP(m, n, s) })
	}
	dir := filepath.Join(t.TempDir(), "evidence")
	m.serve().expect(0, "why 1 --export "+dir, "headers.pcap")
	if got := tshark(t, filepath.Join(dir, "headers.pcap"), "ip.dst", "frame.cap_len"); got[0] != "10.0.4.1 54" {
		t.Errorf("tshark reads %q", got)
	}
}
