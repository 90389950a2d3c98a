// Package repetita reads the topology and demand files of the REPETITA data
// set. Errors name the file and the line, or the nodes at fault.
package repetita

import (
	"fmt"
	"io"
	"os"
	"strings"
	"time"
)

// Node is a router. Nodes are numbered from 0 in file order.
type Node struct {
	Label string
	X, Y  float64
}

// Edge is one direction of a link.
type Edge struct {
	Label    string
	Src, Dst int
	Weight   float64
	Kbps     float64
	Delay    time.Duration
}

// Graph is a topology in which every node can reach every other.
type Graph struct {
	Nodes []Node
	Edges []Edge
}

// Demand is traffic between two nodes. Published files hold some with no
// traffic, and some from a node to itself.
type Demand struct {
	Label    string
	Src, Dst int
	Kbps     float64
}

// LoadGraph reads a .graph file.
func LoadGraph(path string) (*Graph, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return ReadGraph(path, f)
}

// LoadDemands reads a .demands file that goes with g.
func LoadDemands(path string, g *Graph) ([]Demand, error) {
	f, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = f.Close() }()
	return ReadDemands(path, f, g)
}

// ReadGraph reads a topology. The name is for messages.
func ReadGraph(name string, r io.Reader) (*Graph, error) {
	t, g := newTable(name, r), &Graph{}
	t.section("NODES", "label x y", maxNodes, func() {
		g.Nodes = append(g.Nodes, Node{Label: t.fields[0], X: t.number(1), Y: t.number(2)})
	})
	if len(g.Nodes) == 0 {
		t.fail("a topology needs at least one node")
	}
	t.section("EDGES", "label src dest weight bw delay", maxRows, func() {
		g.Edges = append(g.Edges, Edge{
			Label: t.fields[0], Src: t.node(1, len(g.Nodes)), Dst: t.node(2, len(g.Nodes)),
			Weight: t.amount(3), Kbps: t.amount(4), Delay: time.Duration(t.amount(5) * float64(time.Microsecond)),
		})
	})
	if err := t.end(); err != nil {
		return nil, err
	}
	if err := g.connected(); err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	return g, nil
}

// ReadDemands reads the demands on g. The name is for messages.
func ReadDemands(name string, r io.Reader, g *Graph) ([]Demand, error) {
	t := newTable(name, r)
	var demands []Demand
	t.section("DEMANDS", "label src dest bw", maxRows, func() {
		demands = append(demands, Demand{
			Label: t.fields[0], Src: t.node(1, len(g.Nodes)), Dst: t.node(2, len(g.Nodes)), Kbps: t.amount(3),
		})
	})
	if err := t.end(); err != nil {
		return nil, err
	}
	return demands, nil
}

// connected checks that node 0 reaches every node, and every node reaches it.
func (g *Graph) connected() error {
	onward, back := make([][]int, len(g.Nodes)), make([][]int, len(g.Nodes))
	for _, e := range g.Edges {
		onward[e.Src] = append(onward[e.Src], e.Dst)
		back[e.Dst] = append(back[e.Dst], e.Src)
	}
	if cut := unreached(onward); len(cut) > 0 {
		return fmt.Errorf("the topology is disconnected: no path leads from %s to %s", g.list([]int{0}), g.list(cut))
	}
	if cut := unreached(back); len(cut) > 0 {
		return fmt.Errorf("the topology is disconnected: no path leads from %s to %s (an edge runs one way only)",
			g.list(cut), g.list([]int{0}))
	}
	return nil
}

func unreached(next [][]int) (cut []int) {
	seen := make([]bool, len(next))
	seen[0] = true
	for queue := []int{0}; len(queue) > 0; queue = queue[1:] {
		for _, n := range next[queue[0]] {
			if !seen[n] {
				seen[n] = true
				queue = append(queue, n)
			}
		}
	}
	for n, ok := range seen {
		if !ok {
			cut = append(cut, n)
		}
	}
	return cut
}

func (g *Graph) list(nodes []int) string {
	const most = 8
	var names []string
	for _, n := range nodes[:min(len(nodes), most)] {
		names = append(names, fmt.Sprintf("node %d (%s)", n, g.Nodes[n].Label))
	}
	text := strings.Join(names, ", ")
	if len(nodes) > most {
		text += fmt.Sprintf(" and %d more", len(nodes)-most)
	}
	return text
}
