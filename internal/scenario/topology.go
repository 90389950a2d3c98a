package scenario

import (
	"fmt"
	"math"
	"net/netip"
	"path/filepath"
	"slices"
	"time"

	"github.com/hopsight/hopsight/internal/config/strict"
	"github.com/hopsight/hopsight/internal/repetita"
)

// The bounds of a topology.
const (
	maxNodes = 2000
	maxQueue = 100_000
	minSpeed = 1000
)

// builder holds a topology between its reading and the numbering of its ports.
type builder struct {
	*Scenario
	// The defaults for nodes, links and hosts' links.
	latency   time.Duration
	link      Link
	hostSpeed float64
	// edges are the nodes that get hosts of their own.
	edges     []*Node
	links     []link
	addresses map[netip.Addr]string
	graph     *repetita.Graph
}

type link struct {
	a, b        *Node
	forth, back Link
}

// shape is the keys of a topology that say which nodes it has.
type shape struct {
	kind, file               string
	nodes, leaves, spines, k int
}

func (b *builder) readTopology(v strict.Value) error {
	var sh shape
	var links, extra *strict.Value
	hostsPerNode := -1
	b.latency, b.link = 2*time.Microsecond, Link{Speed: 100e6, Delay: 10 * time.Microsecond, Queue: 1000, Cost: 1}
	b.addresses = map[netip.Addr]string{}
	fields := strict.Fields{
		"kind":  strict.OneOf(&sh.kind, "chain", "ring", "leaf-spine", "fat-tree", "repetita", "links"),
		"nodes": strict.Int(&sh.nodes, 1, maxNodes), "leaves": strict.Int(&sh.leaves, 1, 512), "spines": strict.Int(&sh.spines, 1, 64),
		"k": strict.Int(&sh.k, 2, 32), "file": strict.Text(&sh.file),
		"hosts_per_node": strict.Int(&hostsPerNode, 0, 64), "latency": readTime(&b.latency), "host_speed": readSpeed(&b.hostSpeed),
		"extra_nodes": keep(&extra), "links": keep(&links),
	}
	if err := v.Map(b.link.fields(fields), "kind"); err != nil {
		return err
	}
	if err := b.lay(sh, filepath.Dir(v.File())); err != nil {
		return v.Errorf("%v", err)
	}
	if extra != nil {
		if err := extra.List(b.readNode); err != nil {
			return err
		}
	}
	if links != nil {
		if err := links.List(b.readLink); err != nil {
			return err
		}
	}
	if len(b.Nodes) == 0 {
		return v.Errorf("has no nodes: give a number under \"nodes\", or names under \"extra_nodes\"")
	}
	if hostsPerNode < 0 && b.graph != nil {
		hostsPerNode = 1
	}
	b.numberHosts(hostsPerNode)
	return nil
}

// lay makes the nodes and links of a shape.
func (b *builder) lay(sh shape, dir string) error {
	uses := map[string][]string{
		"chain": {"nodes"}, "ring": {"nodes"}, "links": {"nodes"}, "leaf-spine": {"leaves", "spines"}, "fat-tree": {"k"}, "repetita": {"file"},
	}[sh.kind]
	given := []bool{sh.nodes > 0, sh.leaves > 0, sh.spines > 0, sh.k > 0, sh.file != ""}
	for i, key := range []string{"nodes", "leaves", "spines", "k", "file"} {
		if used := slices.Contains(uses, key); used && !given[i] && sh.kind != "links" {
			return fmt.Errorf("a %s topology needs %q", sh.kind, key)
		} else if !used && given[i] {
			return fmt.Errorf("%q means nothing to a %s topology", key, sh.kind)
		}
	}
	switch sh.kind {
	case "leaf-spine":
		b.edges = b.addNodes("leaf", sh.leaves)
		b.mesh(b.edges, b.addNodes("spine", sh.spines))
	case "fat-tree":
		return b.layFatTree(sh.k)
	case "repetita":
		return b.layGraph(beside(dir, sh.file))
	default:
		b.edges = b.addNodes("s", sh.nodes)
		for i := 1; i < sh.nodes && sh.kind != "links"; i++ {
			b.mesh(b.edges[i-1:i], b.edges[i:i+1])
		}
		if sh.kind == "ring" && sh.nodes > 2 {
			b.mesh(b.edges[sh.nodes-1:], b.edges[:1])
		}
	}
	return nil
}

func (b *builder) layFatTree(k int) error {
	if k%2 != 0 {
		return fmt.Errorf("a fat tree's k is even, and %d is not", k)
	}
	half := k / 2
	b.edges = b.addNodes("edge", k*half)
	aggs, cores := b.addNodes("agg", k*half), b.addNodes("core", half*half)
	for pod := 0; pod < k*half; pod += half {
		b.mesh(b.edges[pod:pod+half], aggs[pod:pod+half])
		for i := range half {
			b.mesh(aggs[pod+i:pod+i+1], cores[i*half:(i+1)*half])
		}
	}
	return nil
}

// layGraph pairs the file's one-way edges into links. Routes count hops, as
// the planner's do.
func (b *builder) layGraph(path string) (err error) {
	if b.graph, err = repetita.LoadGraph(path); err != nil {
		return err
	}
	if len(b.graph.Nodes) > maxNodes {
		return fmt.Errorf("%s has %d nodes, and the most is %d", path, len(b.graph.Nodes), maxNodes)
	}
	for i, n := range b.graph.Nodes {
		name := n.Label
		if b.nodes[name] != nil {
			name = fmt.Sprintf("%s#%d", name, i)
		}
		b.edges = append(b.edges, b.addNode(name, b.latency))
	}
	unpaired := map[[2]int][]int{}
	for _, e := range b.graph.Edges {
		way := Link{Speed: max(e.Kbps*1000, minSpeed), Delay: min(e.Delay, maxDuration), Queue: b.link.Queue, Cost: 1}
		if back := [2]int{e.Dst, e.Src}; len(unpaired[back]) > 0 {
			b.links[unpaired[back][0]].back, unpaired[back] = way, unpaired[back][1:]
		} else if forth := [2]int{e.Src, e.Dst}; e.Src != e.Dst {
			unpaired[forth] = append(unpaired[forth], len(b.links))
			b.links = append(b.links, link{b.Nodes[e.Src], b.Nodes[e.Dst], way, way})
		}
	}
	return nil
}

func beside(dir, path string) string {
	if filepath.IsAbs(path) {
		return path
	}
	return filepath.Join(dir, path)
}

func (b *builder) addNodes(prefix string, n int) []*Node {
	nodes := make([]*Node, n)
	for i := range nodes {
		nodes[i] = b.addNode(fmt.Sprint(prefix, i+1), b.latency)
	}
	return nodes
}

func (b *builder) addNode(name string, latency time.Duration) *Node {
	id := len(b.Nodes) + 1
	// 198.18.0.0/15 is set aside for test networks.
	address := netip.AddrFrom4([4]byte{198, 18, byte(id >> 8), byte(id)})
	n := &Node{Index: id - 1, ID: uint32(id), Name: name, Address: address, Latency: latency}
	b.Nodes, b.nodes[name] = append(b.Nodes, n), n
	return n
}

// mesh links each node of one group to each of the other.
func (b *builder) mesh(these, those []*Node) {
	for _, this := range these {
		for _, that := range those {
			b.links = append(b.links, link{this, that, b.link, b.link})
		}
	}
}

func (b *builder) readNode(v strict.Value) error {
	name, latency := "", b.latency
	read := strict.Text(&name)
	if v.IsMap() {
		read = func(v strict.Value) error {
			return v.Map(strict.Fields{"name": strict.Text(&name), "latency": readTime(&latency)}, "name")
		}
	}
	switch err := read(v); {
	case err != nil:
		return err
	case b.taken(name):
		return v.Errorf("there is already a node called %q", name)
	case len(b.Nodes) >= maxNodes:
		return v.Errorf("the most nodes is %d", maxNodes)
	}
	b.addNode(name, latency)
	return nil
}

func (l *Link) fields(more strict.Fields) strict.Fields {
	more["speed"], more["delay"] = readSpeed(&l.Speed), readTime(&l.Delay)
	more["queue"], more["cost"] = strict.Int(&l.Queue, 1, maxQueue), strict.Int(&l.Cost, 1, math.MaxUint16)
	return more
}

func readSpeed(to *float64) strict.Reader {
	return func(v strict.Value) error {
		if err := strict.Rate(to)(v); err != nil || *to >= minSpeed {
			return err
		}
		return v.Errorf("the least speed is 1kbit/s")
	}
}

// readLink adds a link, or changes the one that the two nodes have.
func (b *builder) readLink(v strict.Value) error {
	var ends []*Node
	way := b.link
	between := strict.Each(&ends, func(v strict.Value, n **Node) error { return named(n, "node", b.nodes)(v) })
	if err := v.Map(way.fields(strict.Fields{"between": between}), "between"); err != nil {
		return err
	}
	if len(ends) != 2 || ends[0] == ends[1] {
		return v.Errorf("a link is between two different nodes, as in [s1, s2]")
	}
	for i, l := range b.links {
		if slices.Contains(ends, l.a) && slices.Contains(ends, l.b) {
			b.links[i].forth, b.links[i].back = way, way
			return nil
		}
	}
	b.links = append(b.links, link{ends[0], ends[1], way, way})
	return nil
}

func (b *builder) addPort(n *Node, way Link) *Port {
	p := &Port{Index: len(b.Ports), ID: uint32(len(n.Ports) + 1), Node: n, Link: way}
	b.Ports, n.Ports = append(b.Ports, p), append(n.Ports, p)
	return p
}

// connect gives the links their ports, after the hosts have theirs, and checks that they join every node.
func (b *builder) connect(v strict.Value) error {
	for _, l := range b.links {
		this, that := b.addPort(l.a, l.forth), b.addPort(l.b, l.back)
		this.Peer, that.Peer = that, this
	}
	var cut []string
	routes := b.Routes()
	for _, n := range b.Nodes[1:] {
		if len(routes.Next(n, b.Nodes[0])) == 0 {
			cut = append(cut, n.Name)
		}
	}
	if len(cut) > 0 {
		return v.Errorf("the network is not connected: no link leads from %s to %s", b.Nodes[0].Name, list(cut))
	}
	return nil
}
