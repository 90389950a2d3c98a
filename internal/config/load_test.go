package config

import (
	"encoding/binary"
	"net/netip"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"strings"
	"testing"
	"time"
	"unicode/utf16"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/testenv"
)

const sampleText = `nodes:
  - {id: 101, name: leaf1, address: 192.0.2.101, latency_unit: us, reports_drops: yes}
  - address: 2001:db8::1
    ports:
      4: {name: uplink, speed: 100G}
      5: eth5
hosts:
  - {name: café, net: 10.1.0.9/24}
slos:
  - name: checkout
    match: {src: 10.1.0.0/24, dst: 10.3.0.1, proto: tcp, dport: 440-449}
    latency: {max: 20ms, p99.9: 500us}
    loss: 1%
    bandwidth: 20Mbit/s
    window: 200ms
  - {name: rest, loss: {share: 0%, spare: 2}}
`

func sampleConfig() *Config {
	v6 := netip.MustParseAddr("2001:db8::1")
	return &Config{
		Nodes: []Node{
			{ID: model.NodeID(101), Name: "leaf1", Address: netip.MustParseAddr("192.0.2.101"), LatencyUnit: time.Microsecond, ReportsDrops: true},
			{ID: model.NodeAt(model.AddrOf(v6)), Address: v6, Ports: []Port{{ID: 4, Name: "uplink", Speed: 100e9}, {ID: 5, Name: "eth5", Speed: 0}}},
		},
		Hosts: []Host{{"café", netip.MustParsePrefix("10.1.0.0/24")}},
		Objectives: []model.Objective{{
			Name: "checkout", Window: 200 * time.Millisecond, Loss: &model.LossTarget{Share: 0.01}, Bandwidth: 20e6,
			Latency: []model.LatencyTarget{{Quantile: 0.999, Limit: 500 * time.Microsecond}, {Quantile: 1, Limit: 20 * time.Millisecond}},
			Match: model.Match{
				Src: netip.MustParsePrefix("10.1.0.0/24"), Dst: netip.MustParsePrefix("10.3.0.1/32"),
				Proto: new(uint8(6)), DstPort: &model.PortRange{Low: 440, High: 449},
			},
		}, {Name: "rest", Window: time.Second, Loss: &model.LossTarget{Spare: 2}}},
	}
}

func inUTF16(order binary.AppendByteOrder, text string) string {
	var b []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		b = order.AppendUint16(b, unit)
	}
	return string(b)
}

func TestEverySavingGivesTheSameConfig(t *testing.T) {
	replace := func(pairs ...string) string { return strings.NewReplacer(pairs...).Replace(sampleText) }
	written, err := sampleConfig().YAML()
	if err != nil {
		t.Fatal(err)
	}
	for name, text := range map[string]string{
		"plain":           sampleText,
		"written back":    string(written),
		"BOM and CRLF":    "\ufeff" + replace("\n", "\r\n"),
		"CR":              replace("\n", "\r"),
		"blank lines":     replace("\n", "\n\n \t\n"),
		"UTF-16":          inUTF16(binary.LittleEndian, "\ufeff"+sampleText),
		"UTF-16, no BOM":  inUTF16(binary.BigEndian, sampleText),
		"tabs":            replace("  ", "\t"),
		"tabs and spaces": replace("\n  ", "\n\t"),
		"no-break spaces": replace(" ", "\u00a0"),
		"markers":         "---\n" + sampleText + "---\n# the end\n",
		"letter case":     replace("tcp", "TCP", "ms", "MS", "us", "US", "yes", "True", "Mbit/s", "MBIT/S", "db8", "DB8"),
		"units":           replace("20Mbit/s", "20 Mbps", "500us", "500µs", "1%", "1 %", "id: 101", "id: 0x65"),
		"merge key":       replace("loss: 1%", "<<: [{loss: 1%}, {loss: 2%, window: 3s}]"),
	} {
		if got, err := Parse("f.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, sampleConfig()) {
			t.Errorf("%s: got %+v, %v", name, got, err)
		}
	}
}

func TestNoFileAndEmptyFileAreTheZeroConfig(t *testing.T) {
	none, _ := Load("")
	empty, err := Parse("f.yaml", []byte("# nothing yet\nslos:\n"))
	if err != nil || !reflect.DeepEqual(empty, &Config{}) || !reflect.DeepEqual(none, &Config{}) {
		t.Errorf("got %+v and %+v, %v", none, empty, err)
	}
}

func TestErrorsNameLineAndCause(t *testing.T) {
	slo := func(rest string) string { return "slos:\n  - name: a\n    " + rest + "\n" }
	bomb := "a0: &a0 [x, x]\n"
	for _, c := range "bcdefghijklmnopqrstuvwxyz" {
		bomb += strings.NewReplacer("N", string(c), "P", string(c-1)).Replace("N0: &N0 [*P0, *P0]\n")
	}
	for text, want := range map[string]string{
		slo("latncy: {max: 1ms}"):                   `line 3: slos: unknown key "latncy": did you mean "latency"?`,
		"objectives: []":                            `line 1: unknown key "objectives": the nearest is`,
		slo("match: {dport:443}"):                   "put a space after the colon",
		slo("latency: {p95: 5}"):                    `line 3: p95: "5" has no unit`,
		slo("latency: 5ms"):                         "line 3: latency: say which percentile",
		slo("latency: {p999: 5ms}"):                 `"p999" is not a percentile`,
		slo("latency: {p100: 5ms, max: 6ms}"):       "duplicate percentile max",
		slo("latency: {max: 0ms}"):                  "line 3: max: must be more than 0",
		slo("loss: 0.01"):                           `line 3: loss: "0.01" has no unit`,
		slo("loss:"):                                "line 3: loss: has no value",
		slo("window: 1s"):                           `line 2: slos: objective "a" has no target`,
		slo("window: 15ms"):                         `line 3: window: "15ms" is not a multiple of 10ms`,
		slo("name: b"):                              `line 3: slos: duplicate key "name": it is also on line 2`,
		slo("loss: 1%\n  - {name: A, loss: 1%}"):    `line 4: slos: duplicate name "A"`,
		slo("match: {dport: 70000}"):                `line 3: dport: "70000" is neither a port`,
		slo("match: {src: 10.0.0.0/33}"):            `line 3: src: "10.0.0.0/33" is neither`,
		slo("match: {src: 10.0.0.1, dst: '::1'}"):   "mix IPv4 and IPv6",
		slo("match: {proto: icmp, dport: 1}"):       "proto icmp has no ports",
		slo("loss: 1%\n    window: 1s\n   oops: 1"): "line 5: not valid YAML: wrong indentation",
		"slos:\n  name: a":                          "line 2: slos: expected a list",
		"nodes:\n- id: 1\n- id: 1":                  "line 3: nodes: duplicate id 1",
		"nodes:\n- name: x":                         "line 2: nodes: a node needs an id or an address",
		"nodes:\n- id: -1":                          `line 2: id: "-1" is not a whole number`,
		"nodes:\n- {id: 1, ports: {4294967297: x}}": "not a whole number from 0 to 4294967294",
		"nodes:\n- {id: 1, latency_unit: ticks}":    "neither ns, us or ms",
		"hosts:\n- name: x":                         `line 2: hosts: "net" is missing`,
		"nodes: []\n---\nslos: []":                  "line 2: a second YAML document",
		"nodes: &a [*a]":                            "an alias holds itself",
		bomb:                                        "expands to over",
		"\n# caf\xe9\n":                             "line 2: not valid UTF-8",
		"\xd4\xc3\xb2\xa1\x02\x00\x04\x00":          "binary data",
	} {
		_, err := Parse("f.yaml", []byte(text))
		if err == nil || !strings.HasPrefix(err.Error(), "f.yaml") || !strings.Contains(err.Error(), want) || strings.Contains(err.Error(), "\n") {
			t.Errorf("%.80q gave %v, want %s", text, err, want)
		}
	}
}

func TestLoadBoundsTheFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "big.yaml")
	if err := os.WriteFile(path, make([]byte, 9e6), 0o644); err != nil {
		t.Fatal(err)
	}
	if _, err := Load(path); err == nil || err.Error() != path+": larger than the limit of 8MB" {
		t.Errorf("got %v", err)
	}
}

func TestTheManualsExamplesLoad(t *testing.T) {
	page, err := os.ReadFile(testenv.Checkout(t, "docs/config.md"))
	examples := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllSubmatch(page, -1)
	if err != nil || len(examples) == 0 {
		t.Fatalf("no examples: %v", err)
	}
	for _, example := range examples {
		if _, err := Parse("config.md", example[1]); err != nil {
			t.Error(err)
		}
	}
}

func FuzzParse(f *testing.F) {
	f.Add([]byte(sampleText))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := Parse("f.yaml", data)
		if err != nil {
			return
		}
		text, err := c.YAML()
		if err == nil {
			_, err = Parse("written.yaml", text)
		}
		if err != nil {
			t.Fatalf("%v in\n%s", err, text)
		}
	})
}
