package cli_test

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestTsharkAgreesOnTheMirrorsThatWeWrite(t *testing.T) {
	o, dir := &onCall{t: t}, t.TempDir()
	scenario, capture := filepath.Join(dir, "small.yaml"), filepath.Join(dir, "out", "reports.pcap")
	o.check(os.WriteFile(scenario, []byte(`
duration: 300ms
topology: {kind: chain, nodes: 3, hosts_per_node: 1, speed: 100Mbit/s}
traffic:
  - {from: h1, to: h3, rate: 4Mbit/s, proto: tcp, dport: 443, connections: 3}
  - {from: h3, to: h1, rate: 200kbit/s, proto: udp, dport: 5000, size: 100}
telemetry: {sample: 2}
`), 0o600))
	o.run(0, "sim", scenario, "--out", filepath.Dir(capture), "--telemetry", "mirrors")
	text, _ := o.run(0, "decode", "--json", capture)
	ours := strings.Split(strings.TrimSpace(text), "\n")
	theirs := tshark(t, capture, "ip.src", "gre.sequence_number", "erspan.spanid", "erspan.timestamp", "erspan.direction", "erspan.truncated",
		"tcp.srcport", "udp.srcport", "_ws.malformed")
	if len(ours) < 200 || len(ours) != len(theirs) {
		t.Fatalf("we read %d copies, and tshark %d", len(ours), len(theirs))
	}
	bit := map[bool]int{true: 1}
	for i, line := range ours {
		var r struct {
			Reporter string
			Sequence uint32 `json:"seq"`
			Flow     struct {
				Src   string
				Sport int
			}
			Details struct {
				Session           int `json:"session_id"`
				Timestamp         uint32
				Egress, Truncated bool
			}
		}
		o.check(json.Unmarshal([]byte(line), &r))
		d := r.Details
		want := fmt.Sprintf("%s,%s %d %d %d %d %d %d", r.Reporter, r.Flow.Src, r.Sequence, d.Session, d.Timestamp, bit[d.Egress], bit[d.Truncated], r.Flow.Sport)
		if got := strings.Join(strings.Fields(theirs[i]), " "); got != want {
			t.Fatalf("copy %d: tshark reads %q, and we %q in %s", i+1, got, want, line)
		}
	}
}
