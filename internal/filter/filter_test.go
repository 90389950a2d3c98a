package filter

import (
	"errors"
	"math/rand/v2"
	"net/netip"
	"strings"
	"testing"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
)

var names = &config.Config{
	Nodes: []config.Node{
		{ID: model.NodeID(1), Name: "leaf1"},
		{ID: model.NodeID(2), Name: "spine (old)", Address: netip.MustParseAddr("192.0.2.2")},
	},
	Hosts: []config.Host{{Name: "db-3", Net: netip.MustParsePrefix("10.3.0.0/24")}},
}

func addr(text string) model.Addr { return model.AddrOf(netip.MustParseAddr(text)) }

var (
	flows = []model.Flow{
		{Src: addr("10.1.0.1"), Dst: addr("10.3.0.1"), Proto: 6, SrcPort: 40000, DstPort: 443, Kind: model.PortFlow},
		{Src: addr("10.3.0.1"), Dst: addr("10.1.0.2"), Proto: 17, SrcPort: 53, DstPort: 40001, Kind: model.PortFlow},
		{Src: addr("2001:db8::1"), Dst: addr("2001:db8::2"), Proto: 58, Kind: model.ProtoFlow},
		model.FlowNumbered(model.NodeID(1), model.NodeID(3), 443),
	}
	paths = [][]model.Step{
		{{Node: model.NodeID(1)}, {Node: model.NodeID(2)}, {Node: model.NodeID(3)}},
		{{Node: model.NodeID(3)}, {Node: model.NodeID(1)}},
		{{Node: model.NodeAt(addr("192.0.2.2"))}},
		nil,
	}
)

func selected(e *Expr) string {
	var out string
	for i := range flows {
		if e.Match(&flows[i], paths[i]) {
			out += string(rune('a' + i))
		}
	}
	return out
}

var meanings = map[string]string{
	" ":                                "abcd",
	"host 10.3.0.1":                    "ab",
	"src 10.3.0.1":                     "b",
	"DST Host 10.3.0.1":                "a",
	"host ::ffff:10.1.0.1":             "a",
	"host 10.1.0.1 and 10.3.0.1":       "a",
	"host db-3":                        "ab",
	"dst net 10.1.0.0/16":              "b",
	"src and dst net 10.0.0.0/8":       "ab",
	"src and dst net 10.1.0.0/16":      "",
	"src or dst port 53":               "b",
	"net 2001:db8::/32":                "c",
	"ip":                               "ab",
	"ip6":                              "c",
	`ip proto \tcp`:                    "a",
	"proto 17":                         "b",
	"icmp6":                            "c",
	"port 443":                         "a",
	"port 0":                           "",
	"udp port 443":                     "",
	"tcp dst port 80 or 443":           "a",
	"port (53 or 443)":                 "ab",
	"portrange 50-60":                  "b",
	"flow 443":                         "d",
	"node leaf1":                       "ab",
	"src node 1":                       "a",
	"dst node LEAF1":                   "b",
	`node "spine (old)"`:               "ac",
	"not tcp":                          "bcd",
	"!(tcp||udp)&&ip6":                 "c",
	"tcp or udp and port 53":           "b",
	"tcp or (udp and port 53)":         "ab",
	"host 10.3.0.1 and not 10.1.0.2":   "a",
	"not not (node 3 and not port 53)": "a",
}

func TestMeaning(t *testing.T) {
	for text, want := range meanings {
		e, err := Parse(text, names)
		if err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := selected(e); got != want {
			t.Errorf("%s (read as %s) selects %q, want %q", text, e, got, want)
		}
	}
}

func TestMistakes(t *testing.T) {
	for text, want := range map[string]string{
		"udp prot 53":             `column 5: expected "and" or "or" before "prot"; did you mean "port"?`,
		"hots 10.0.0.1":           `column 1: unknown word "hots"; did you mean "host"?`,
		"port 80 and hots x":      `column 13: unknown word "hots"; did you mean "host"?`,
		"tcp adn port 80":         `did you mean "and"?`,
		"src prot 80":             `did you mean "port"?`,
		"10.0.0.1":                `did you mean "host 10.0.0.1"?`,
		"udp[8] = 0x21":           "unknown word",
		"vlan and udp":            "unknown word",
		"greater 1000":            "unknown word",
		"host":                    `column 5: "host" needs a value`,
		"host 10.0.0.256":         "not an address",
		"host db3":                `did you mean "db-3"?`,
		"net 10.1.2.3/16":         `did you mean "10.1.0.0/16"?`,
		"node laef1":              `did you mean "leaf1"?`,
		`node ""`:                 "not a node's id",
		"port 65536":              "not a port",
		"portrange 60-50":         "runs backwards",
		"proto tpc":               `did you mean "tcp"?`,
		"src proto 6":             "no source or destination",
		"tcp and":                 "found the end of the filter",
		"tcp & udp":               "column 5",
		"(tcp":                    "column 1: this parenthesis is never closed",
		"tcp)":                    "column 4: this parenthesis was never opened",
		"()":                      "expected a term",
		`node "x`:                 "never closed",
		strings.Repeat("(", 2000): "nests deeper",
		strings.Repeat("x", 5000): "longer than",
		strings.Repeat("tcp or udp and ", 40) + "ip": "nests deeper",
	} {
		e, err := Parse(text, names)
		if _, typed := errors.AsType[*Error](err); !typed || e != nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40s: got %v, want %s", text, err, want)
		}
	}
}

func TestOfFlowSelectsOnlyThatFlow(t *testing.T) {
	for i, f := range flows {
		for _, e := range []*Expr{OfFlow(f), OfFlow(f.Service())} {
			if got := selected(e); got != string(rune('a'+i)) {
				t.Errorf("%s selects %q", e, got)
			}
		}
	}
}

func TestPruningNeverLosesAMatch(t *testing.T) {
	rng := rand.New(rand.NewPCG(1, 2))
	terms := []string{"tcp", "port 53", "node 1", "ip6", "flow 443", "src net 10.0.0.0/8"}
	var random func(int) string
	random = func(depth int) string {
		if depth == 0 {
			return terms[rng.IntN(len(terms))]
		}
		return []string{"", "not "}[rng.IntN(2)] + "(" + random(depth-1) + []string{" and ", " or "}[rng.IntN(2)] + random(rng.IntN(depth)) + ")"
	}
	pruned := 0
	for range 2000 {
		e, err := Parse(random(3), nil)
		if err != nil {
			t.Fatal(err)
		}
		i := rng.IntN(len(flows))
		if !e.Possible(func(term *Expr) bool { return term.Match(&flows[i], paths[i]) }) {
			pruned++
			if e.Match(&flows[i], paths[i]) {
				t.Fatalf("%s was pruned, but matches %s", e, flows[i])
			}
		}
	}
	if pruned < 200 {
		t.Errorf("only %d of 2000 were pruned", pruned)
	}
}

func FuzzParse(f *testing.F) {
	for text := range meanings {
		f.Add(text)
	}
	f.Fuzz(func(t *testing.T, text string) {
		e, err := Parse(text, names)
		if err != nil || len(e.String()) > MaxLength || e != nil && e.depth() > MaxDepth/2 {
			return
		}
		again, err := Parse(e.String(), nil)
		if err != nil || again.String() != e.String() || selected(again) != selected(e) {
			t.Fatalf("%q prints as %q, which reads as %q, %v", text, e, again, err)
		}
	})
}
