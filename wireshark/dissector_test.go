// Package wireshark_test runs the Lua dissector through tshark.
package wireshark_test

import (
	"bytes"
	"errors"
	"net/netip"
	"os"
	"os/exec"
	"slices"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// dissect returns each frame's values of the fields, joined by "|".
func dissect(t *testing.T, capture []byte, fields ...string) []string {
	t.Helper()
	args := []string{"-n", "-X", "lua_script:hopsight.lua", "-r", "-", "-T", "fields", "-E", "separator=|"}
	for _, field := range fields {
		args = append(args, "-e", field)
	}
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "tshark"), args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = bytes.NewReader(capture), &stderr
	cmd.Env = append(os.Environ(), "HOME="+t.TempDir(), "XDG_CONFIG_HOME=") // an installed copy would clash
	out, err := cmd.Output()
	if said := stderr.String(); strings.Contains(said, "fields aren't valid") && !strings.Contains(said, "Lua") && strings.Contains(said, `"root"`) {
		testenv.Missing(t, "needs a tshark that runs Lua scripts as root, or another user: %s", said)
	} else if err != nil || strings.Contains(said, "Lua") {
		t.Fatalf("tshark: %v: %s", err, said)
	}
	return strings.Split(strings.TrimSuffix(string(out), "\n"), "\n")
}

func udpCapture(t *testing.T, payloads ...[]byte) []byte {
	var b bytes.Buffer
	w := source.NewWriter(&b)
	h := packet.IP{Src: model.Addr4([]byte{192, 0, 2, 1}), Dst: model.Addr4([]byte{192, 0, 2, 2})}
	var err error
	for _, payload := range payloads {
		err = errors.Join(err, w.Write(1, packet.AppendUDPFrame(nil, &h, 50000, 32766, payload)))
	}
	if err := errors.Join(err, w.Flush()); err != nil {
		t.Fatal(err)
	}
	return b.Bytes()
}

func expect(t *testing.T, got []string, want ...string) {
	t.Helper()
	if !slices.Equal(got, want) {
		t.Errorf("got\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

const (
	quoted  = "4500001c 00000000 40110000 0a000001 0a000002 03e807d0 00080000"
	twoHops = "10070000 20000206 a0000000 00000000 00000002 000000c8 00000001 00000064"
)

func TestINTAndReports(t *testing.T) {
	t.Parallel()
	capture := udpCapture(t,
		testenv.Hex(twoHops+"deadbeef"),
		testenv.Hex("0123456789abcdef"+twoHops),
		testenv.Hex("34030035 20000000 a0000000 00000000"),
		testenv.Hex("20000001 00000007 140a0120 20000000 00000000 00000064"+quoted+"140a0120 20000000 00000000 000000c8"+quoted),
		testenv.Hex("20000002 00000003 14000180 00010000 00000000 01500000"+quoted+twoHops),
		testenv.Hex("20000003 00000003 01080000 20070000"+quoted),
		[]byte("plain text that is no telemetry"),
	)
	expect(t, dissect(t, capture, "int.type", "int.node", "int.latency", "int.original_port",
		"intreport.seq", "intreport.latency", "intreport.drop_reason", "intreport.dport", "_ws.expert.message"),
		"1|1,2|100,200||||||", "1|1,2|100,200||||||", "3|||53|||||",
		"||||1|100,200||2000,2000|", "1|1,2|100,200||2||80|2000|", "||||3|||2000|", "||||||||")
}

func pathwiseReport() (datagram []byte) {
	key := pathwise.Key{Source: 300, Flow: pathwise.Flow{
		Src: netip.MustParseAddr("10.0.0.1").As16(), Dst: netip.MustParseAddr("10.0.0.2").As16(), Proto: 6, SrcPort: 1, DstPort: 443,
	}}
	w := pathwise.NewWriter(7, 1, func(b []byte) { datagram = slices.Clone(b) })
	w.SetClock(5e9)
	w.Sent(&pathwise.Sent{Key: key, Packets: 1000, Bytes: 1 << 40, Untagged: 3})
	w.Delivery(&pathwise.Delivery{
		Key: key, Received: 990, ReceivedBytes: 99, HasMarks: true, Marks: pathwise.Marks{High: 1000, HighBytes: 100, Filled: 2},
		Row: pathwise.Row{
			Hops: 4, Path: 0xabcdef, Packets: 12, Contended: 4, Min: 1000, Mean: 2000, Max: 90000,
			Bins:    []pathwise.Bin{{Index: pathwise.DelayBin(1000), Count: 11}, {Index: pathwise.DelayBin(90000), Count: 1}},
			Tallies: []pathwise.Tally{{Limit: 50000, Late: 1}},
		},
	})
	w.Step(&pathwise.Step{Source: 300, Hops: 2, Path: 0x123456, In: pathwise.NoPort, Out: 9})
	w.Port(&pathwise.Port{ID: 9, Speed: 400e9, Packets: 5, Bytes: 6, DelayMax: 8, Received: [2]uint32{20, 30}})
	w.Drop(&pathwise.Drop{HasFlow: true, Flow: key.Flow, Port: 4, Count: 2, Total: 5, Hops: 1, Source: 300, Path: 1, Reason: "ACL"})
	w.Status(&pathwise.Status{Uncounted: 77})
	w.Flush()
	return datagram
}

func TestPathwise(t *testing.T) {
	t.Parallel()
	tagged := make([]byte, pathwise.HeaderLen)
	(&pathwise.Header{Proto: 6, Source: 300, Hops: 3, WorstHop: 2, Path: 0xabcdef, Delay: 4e9, Packets: 8, Bytes: 9}).Put(tagged)
	tagged = packet.AppendTCP(tagged, &packet.TCP{SrcPort: 1, DstPort: 443, Flags: 0x18, Window: 100})
	tagged = append(tagged, "data"...)
	fields := []string{"tcp.dstport", "_ws.expert.message"}
	for name := range strings.FieldsSeq(`source hops path packets bytes worst_hop delay
		kind dport untagged missing filled delay_max bin_packets late in_port out_port speed link_received reason uncounted`) {
		fields = append(fields, "pathwise."+name)
	}
	expect(t, dissect(t, udpCapture(t, tagged, pathwiseReport()), fields...),
		"443||300|3|0xabcdef|8|9|2|4000000000||||||||||||||",
		"||300,300,300,300|4,2,1|0xabcdef,0x123456,0x000001|1000,990,5|1099511627776,99,6|0||"+
			"1,2,3,4,5,6|443,443,443|3|10|2|90000,8|11,1|1||9|400000000000|20,30|ACL|77")
}

func TestDamageIsNoLuaError(t *testing.T) {
	t.Parallel()
	var payloads [][]byte
	for _, whole := range [][]byte{pathwiseReport(), testenv.Hex("20000002 00000003 14000180 00010000 00000000 01500000" + quoted + twoHops)} {
		for i := range whole {
			damaged := slices.Clone(whole)
			damaged[i] = 0xff
			payloads = append(payloads, whole[:i], damaged)
		}
	}
	said := strings.Join(dissect(t, udpCapture(t, payloads...), "_ws.expert.message"), "\n")
	if strings.Contains(said, "Lua Error") || strings.Contains(said, "attempt to") || !strings.Contains(said, "Cut off") {
		t.Errorf("tshark said:\n%s", said)
	}
}

func TestRealCapture(t *testing.T) {
	t.Parallel()
	capture, err := os.ReadFile(testenv.Shared(t, "data/captures/report20-int21md-3hop-a.pcapng"))
	if err != nil {
		t.Fatal(err)
	}
	got := slices.DeleteFunc(dissect(t, capture, "intreport.sport", "int.node", "int.latency"), func(line string) bool { return line == "||" })
	if len(got) != 19 || got[0] != "56604|1,2,3|1211,858,1329" {
		t.Errorf("got %q", got)
	}
}
