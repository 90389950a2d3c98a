package cli

import (
	"bytes"
	"encoding/hex"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

func runDecode(t *testing.T, stdin []byte, args ...string) (stdout, stderr string, code int) {
	var out, errs strings.Builder
	code = Run(t.Context(), append([]string{"decode"}, args...), bytes.NewReader(stdin), &out, &errs)
	return out.String(), errs.String(), code
}

func TestDecodePrintsRecordsAndRejections(t *testing.T) {
	good, _ := hex.DecodeString(strings.ReplaceAll("20000001 00000007 140c0320 70000000 00000000 00010002 000004bb 00000000"+
		"4500001c 00000000 40110000 0a000001 0a000002 03e807d0 00080000", " ", ""))
	var capture bytes.Buffer
	w := source.NewWriter(&capture)
	ip := packet.IP{Src: model.Addr4([]byte{192, 0, 2, 7}), Dst: model.Addr4([]byte{192, 0, 2, 200})}
	for _, payload := range [][]byte{good, good[:10]} {
		if err := w.Write(0, packet.AppendUDPFrame(nil, &ip, 1, 32766, payload)); err != nil {
			t.Fatal(err)
		}
	}
	if err := w.Flush(); err != nil {
		t.Fatal(err)
	}
	for flag, want := range map[string]string{
		"--json": `{"frame":1,"format":"report-2.0","reporter":"7","from":"192.0.2.7","hw_id":0,"seq":1,"flags":["tracked"],` +
			`"flow":{"src":"10.0.0.1","dst":"10.0.0.2","proto":"udp","sport":1000,"dport":2000},` +
			`"hops":[{"node":"7","in":1,"out":2,"latency":1211,"queue":0,"queue_id":0}]}` + "\n" +
			`{"frame":2,"rejected":"report ends inside its header"}` + "\n",
		"--json=false": "#1  +0.000000s  report-2.0  node 7  from 192.0.2.7  hw_id 0  seq 1  tracked\n" +
			"    flow    10.0.0.1:1000 -> 10.0.0.2:2000 udp\n" +
			"    hop 1   node 7  in 1  out 2  latency 1211  queue 0\n" +
			"#2  rejected: report ends inside its header\n",
	} {
		stdout, stderr, code := runDecode(t, capture.Bytes(), "-", flag)
		if stdout != want || stderr != "2 packets: 1 record, 1 rejected\n" || code != 0 {
			t.Errorf("%s: exit %d\n%s%s", flag, code, stdout, stderr)
		}
	}
}

func TestDecodeRefusesWhatItCannotRead(t *testing.T) {
	for _, args := range [][]string{{}, {"absent.pcap"}, {"decode.go"}} {
		if stdout, stderr, code := runDecode(t, nil, args...); code != 2 || stdout != "" || strings.Count(stderr, "\n") != 1 {
			t.Errorf("%v: exit %d\n%s%s", args, code, stdout, stderr)
		}
	}
}

func TestDecodeIntSightLogs(t *testing.T) {
	stdout, _, code := runDecode(t, nil, testenv.Shared(t, "data/intsight/e2edelay"), "--json")
	if lines := strings.Count(stdout, "\n"); code != 0 || lines != 4794 || !strings.Contains(stdout, `"src":"10.0.1.1","dst":"10.0.5.10"`) {
		t.Errorf("exit %d, %d lines", code, lines)
	}
}
