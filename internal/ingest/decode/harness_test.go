package decode

import (
	"encoding/hex"
	"fmt"
	"net/netip"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/wire/inthdr"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/report"
)

// Pieces of packets in hexadecimal, which our encoders did not make.
const (
	macs     = "020000000002 020000000001"
	ipUDP    = "4500001c 00000000 40110000 0a000001 0a000002 03e807d0 00080000"
	frameUDP = macs + "0800" + ipUDP
	tcp      = "03e807d0 00000001 00000002 50100400 00000000"
	ipTCP    = "45000028 00070000 40060000 0a000001 0a000002" + tcp

	udpFlow = "10.0.0.1:1000 -> 10.0.0.2:2000 udp"
	tcpFlow = "10.0.0.1:1000 -> 10.0.0.2:2000 tcp"
)

func bytesOf(parts ...string) []byte {
	b, err := hex.DecodeString(strings.Join(strings.Fields(strings.Join(parts, "")), ""))
	if err != nil {
		panic(err)
	}
	return b
}

func addr(text string) model.Addr { return model.AddrOf(netip.MustParseAddr(text)) }

// ipFrame puts a payload in a packet from 10.0.0.1 to 10.0.0.2.
func ipFrame(dscp, proto uint8, payload ...string) []byte {
	return packet.AppendFrame(nil, &packet.IP{Src: addr("10.0.0.1"), Dst: addr("10.0.0.2"), DSCP: dscp, Proto: proto}, bytesOf(payload...))
}

func udpFrame(dscp uint8, port uint16, payload ...string) []byte {
	return packet.AppendUDPFrame(nil, &packet.IP{Src: addr("10.0.0.1"), Dst: addr("10.0.0.2"), DSCP: dscp}, 1000, port, bytesOf(payload...))
}

func inBand(payload ...string) []byte { return udpFrame(0x17, 2000, payload...) }

func reportFrame(from string, payload []byte) []byte {
	return packet.AppendUDPFrame(nil, &packet.IP{Src: addr(from), Dst: addr("192.0.2.200")}, 1, 9555, payload)
}

func sent(payload ...string) []byte { return reportFrame("192.0.2.1", bytesOf(payload...)) }

// stackReport returns a sink's 2.0 datagram for a UDP packet with the given hops.
func stackReport(seq uint32, port uint16, flags report.Flags, bitmap inthdr.Bitmap, hops ...inthdr.Hop) []byte {
	stack := inthdr.Append(nil, &inthdr.Header{Fields: inthdr.Fields{Bitmap: bitmap, Remaining: 5}}, hops)
	inner := packet.AppendIP(nil, &packet.IP{Src: addr("10.0.0.1"), Dst: addr("10.0.0.2"), DSCP: 0x17, Proto: 17, ID: uint16(seq)}, 8+len(stack)+1000)
	inner = append(packet.AppendUDP(inner, port, 2000, len(stack)+1000), stack...)
	b := report.AppendGroup(nil, report.Group{Node: hops[len(hops)-1].Node, Sequence: seq})
	return report.Append(b, &report.Report{Inner: inner, Fields: report.Fields{Type: report.INT, InnerType: report.InnerIPv4, Flags: flags}})
}

// postcard05 returns a 0.5 switch-local report from node 1.
func postcard05(flags, unit uint8, seq uint32, frame string) string {
	return fmt.Sprintf("02%02x00%02x %08x 00000064 00000001 00010002 00000000 000000c8 %s", flags, unit, seq, frame)
}

// rig is a decoder and all that it puts out.
type rig struct {
	*Decoder
	now       model.Time
	records   []*Record
	sightings []model.Sighting
	coverage  []model.Coverage
	rows      int
}

type collector struct {
	Discard
	*rig
}

func (c collector) Sighting(s *model.Sighting) {
	kept := *s
	kept.Journey = s.Clone()
	c.sightings = append(c.sightings, kept)
}
func (c collector) Coverage(v *model.Coverage) { c.coverage = append(c.coverage, *v) }
func (c collector) FlowRow(*model.FlowRow)     { c.rows++ }

func newRig(nodes ...config.Node) *rig {
	r := &rig{now: model.Time(1_700_000_000 * time.Second)}
	r.Decoder = New(&config.Config{Nodes: nodes}, collector{rig: r})
	r.Watch(func(rec *Record) { r.records = append(r.records, rec) })
	return r
}

// feed decodes frames a millisecond apart.
func (r *rig) feed(frames ...[]byte) *rig {
	for _, b := range frames {
		r.wait(time.Millisecond)
		r.Frame(&model.Frame{Time: r.now, Number: r.counts.packets + 1, Link: packet.LinkEthernet, Length: uint32(len(b)), Data: b})
	}
	return r
}

func (r *rig) wait(d time.Duration) {
	const tick = 100 * time.Millisecond
	for at := r.now.Floor(tick).Add(tick); at <= r.now.Add(d); at = at.Add(tick) {
		r.Advance(at)
	}
	r.now = r.now.Add(d)
}

func (r *rig) done() *rig {
	r.Flush()
	return r
}

func decodeAll(frames ...[]byte) *rig { return newRig().feed(frames...).done() }

// text returns every record as one string with single spaces.
func (r *rig) text() string {
	var lines []string
	for _, rec := range r.records {
		lines = append(lines, rec.Lines()...)
	}
	return strings.Join(strings.Fields(strings.Join(lines, " ")), " ")
}

func (r *rig) findings() string {
	var all []Finding
	for _, s := range r.Senders() {
		all = append(all, s.Findings...)
	}
	return strings.Join(problems(all), "\n")
}

// delays reads "1:1.211ms 2:-": each hop's node and delay.
func delays(s *model.Sighting) string {
	var hops []string
	for _, h := range s.Hops {
		if h.Has&model.HasDelay != 0 {
			hops = append(hops, fmt.Sprint(h.Node, ":", h.Delay))
		} else {
			hops = append(hops, fmt.Sprint(h.Node, ":-"))
		}
	}
	return strings.Join(hops, " ")
}

func equal[T comparable](t *testing.T, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s = %v, want %v", what, got, want)
	}
}

func contains(t *testing.T, text string, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(text, part) {
			t.Errorf("no %q in:\n%s", part, text)
		}
	}
}

func (r *rig) only(t *testing.T) *model.Sighting {
	t.Helper()
	if len(r.sightings) != 1 {
		t.Fatalf("%d sightings, want 1: %s", len(r.sightings), r.text())
	}
	return &r.sightings[0]
}
