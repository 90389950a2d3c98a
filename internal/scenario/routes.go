package scenario

import (
	"container/heap"
	"math"
	"slices"

	"github.com/hopsight/hopsight/internal/model"
)

// Routes holds the cheapest ways between nodes, found when first asked for.
// It is not safe for concurrent use.
type Routes struct {
	s    *Scenario
	down []*Port
	// next is indexed by destination, then by node.
	next [][][]*Port
}

// Routes returns the routes that avoid the links of the given ports.
func (s *Scenario) Routes(down ...*Port) *Routes {
	return &Routes{s: s, down: down, next: make([][][]*Port, len(s.Nodes))}
}

// Next returns the ports, equal in cost, by which from sends towards the node
// to. There are none if to is from, or cannot be reached.
func (r *Routes) Next(from, to *Node) []*Port {
	if r.next[to.Index] == nil {
		r.next[to.Index] = r.towards(to)
	}
	return r.next[to.Index][from.Index]
}

// Choose returns the port by which a connection with that hash leaves from
// for the host, or nil if there is no route.
func (r *Routes) Choose(from *Node, to *Host, hash uint64) *Port {
	if to.Port.Node == from {
		return to.Port
	}
	switch ports := r.Next(from, to.Port.Node); len(ports) {
	case 0:
		return nil
	case 1:
		return ports[0]
	default:
		// Each node salts the hash, or every tier would make the same choice.
		return ports[(model.Mix(hash, uint64(from.ID))>>16)%uint64(len(ports))]
	}
}

// Path returns the ports that the flow's nth connection leaves by in the simulator.
func (r *Routes) Path(f *Flow, n int) []*Port {
	key := f.Key(n)
	var path []*Port
	for p := r.Choose(f.From.Port.Node, f.To, Hash(&key)); p != nil; p = r.Choose(p.Peer.Node, f.To, Hash(&key)) {
		if path = append(path, p); p.Peer == nil {
			break
		}
	}
	return path
}

// Key returns the flow's nth connection as the collector knows it.
func (f *Flow) Key(n int) model.Flow {
	return model.Flow{
		Src: model.AddrOf(f.From.Address), Dst: model.AddrOf(f.To.Address),
		SrcPort: f.Port(n), DstPort: f.DstPort, Proto: f.Proto, Kind: model.PortFlow,
	}
}

// Hash returns the hash by which a connection is spread over equal routes.
func Hash(key *model.Flow) uint64 { return key.Hash(0) }

func (r *Routes) usable(p *Port) bool {
	return p.Peer != nil && !slices.Contains(r.down, p) && !slices.Contains(r.down, p.Peer)
}

// towards runs Dijkstra's algorithm backwards from a destination.
func (r *Routes) towards(to *Node) [][]*Port {
	cost := slices.Repeat([]int{math.MaxInt}, len(r.s.Nodes))
	cost[to.Index] = 0
	for open := (&frontier{{to, 0}}); open.Len() > 0; {
		at := heap.Pop(open).(reached)
		if at.cost > cost[at.node.Index] {
			continue
		}
		for _, p := range at.node.Ports {
			if r.usable(p) && at.cost+p.Peer.Cost < cost[p.Peer.Node.Index] {
				cost[p.Peer.Node.Index] = at.cost + p.Peer.Cost
				heap.Push(open, reached{p.Peer.Node, at.cost + p.Peer.Cost})
			}
		}
	}
	next := make([][]*Port, len(cost))
	for _, p := range r.s.Ports {
		if r.usable(p) && cost[p.Peer.Node.Index] == cost[p.Node.Index]-p.Cost {
			next[p.Node.Index] = append(next[p.Node.Index], p)
		}
	}
	return next
}

type reached struct {
	node *Node
	cost int
}

type frontier []reached

func (f frontier) Len() int           { return len(f) }
func (f frontier) Less(i, j int) bool { return f[i].cost < f[j].cost }
func (f frontier) Swap(i, j int)      { f[i], f[j] = f[j], f[i] }
func (f *frontier) Push(x any)        { *f = append(*f, x.(reached)) }

func (f *frontier) Pop() any {
	last := (*f)[len(*f)-1]
	*f = (*f)[:len(*f)-1]
	return last
}
