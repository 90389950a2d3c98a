package repetita

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/testenv"
)

const triangle = `NODES 3
label x y
a 0 0
b 1.5 -2
c 2 0

EDGES 3
label src dest weight bw delay
e0 0 1 10 1000 5
e1 1 2 10 2000 7
e2 2 0 10 3000 9
`

func TestGraphReadsTheSameHoweverSaved(t *testing.T) {
	want := &Graph{
		Nodes: []Node{{"a", 0, 0}, {"b", 1.5, -2}, {"c", 2, 0}},
		Edges: []Edge{
			{"e0", 0, 1, 10, 1000, 5 * time.Microsecond},
			{"e1", 1, 2, 10, 2000, 7 * time.Microsecond},
			{"e2", 2, 0, 10, 3000, 9 * time.Microsecond},
		},
	}
	for name, text := range map[string]string{
		"plain":        triangle,
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(triangle, "\n", "\r\n"),
		"blank lines":  strings.ReplaceAll(triangle, "\n", "\n\n# note\n"),
		"tabs, lower":  strings.ToLower(strings.ReplaceAll(triangle, " ", "\t")),
		"no last LF":   strings.TrimSpace(triangle),
	} {
		if got, err := ReadGraph("t", strings.NewReader(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestBadGraphNamesThePlace(t *testing.T) {
	for _, c := range []struct{ old, new, want string }{
		{triangle, "", "line 1: the file ends before its NODES"},
		{triangle, "DEMANDS 3", `line 1: expected "NODES"`},
		{triangle, "N\x00O\x00", "not UTF-8"},
		{"NODES 3", "NODES 4", "line 7: the edges begin after 3 of the 4 nodes"},
		{"NODES 3", "NODES 2", `line 5: expected "EDGES" and a count after the 2 nodes`},
		{"EDGES 3", "EDGES 2", "line 11: the file goes on after the 2 edges"},
		{"EDGES 3", "EDGES many", "line 7: the count"},
		{"2000", "fast", `line 10: bw is "fast"`},
		{"2000", "NaN", `line 10: bw is "NaN"`},
		{"2000", "-1", "line 10: bw is -1"},
		{"e1 1 2", "e1 1 3", `line 10: dest is "3"`},
		{" 3000 9\n", "", "line 11: expected 6 fields"},
		{"e2 2 0 10 3000 9\n", "", "line 10: the file ends after 2 of the 3 edges"},
		{"e1 1 2", "e1 1 0", "from node 0 (a) to node 2 (c)"},
		{"e2 2 0", "e2 1 0", "from node 2 (c) to node 0 (a)"},
	} {
		_, err := ReadGraph("t", strings.NewReader(strings.Replace(triangle, c.old, c.new, 1)))
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("got %v, want %q", err, c.want)
		}
	}
}

func TestDemandsMustFitTheGraph(t *testing.T) {
	g := &Graph{Nodes: make([]Node, 2)}
	got, err := ReadDemands("d", strings.NewReader("DEMANDS 1\nlabel src dest bw\nd0 1 0 2.5\n"), g)
	if err != nil || !reflect.DeepEqual(got, []Demand{{"d0", 1, 0, 2.5}}) {
		t.Errorf("got %v, %v", got, err)
	}
	_, err = ReadDemands("d", strings.NewReader("DEMANDS 1\nd0 2 0 5\n"), g)
	if err == nil || !strings.Contains(err.Error(), `d: line 2: src is "2"`) {
		t.Errorf("got %v", err)
	}
}

func TestPublishedFiles(t *testing.T) {
	g, err := LoadGraph(testenv.Shared(t, "data/topologies/rf1239_real_hard.graph"))
	if err != nil {
		t.Fatal(err)
	}
	d, err := LoadDemands(testenv.Shared(t, "data/topologies/rf1239_real_hard.demands"), g)
	if err != nil || len(g.Nodes) != 315 || len(g.Edges) != 1944 || len(d) != 96057 {
		t.Errorf("%d nodes, %d edges, %d demands, %v", len(g.Nodes), len(g.Edges), len(d), err)
	}
}

func FuzzReadGraph(f *testing.F) {
	f.Add(triangle)
	f.Fuzz(func(t *testing.T, text string) {
		g, err := ReadGraph("t", strings.NewReader(text))
		if err != nil {
			return
		}
		for _, e := range g.Edges {
			if min(e.Src, e.Dst) < 0 || max(e.Src, e.Dst) >= len(g.Nodes) {
				t.Errorf("edge %v leaves the graph", e)
			}
		}
	})
}
