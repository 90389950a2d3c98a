package trace

import (
	"maps"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/room"
)

const (
	maxReporters  = 1 << 12
	maxSites      = 1 << 14
	maxFlows      = 1 << 17
	maxFacts      = 1 << 18 // in each of the other maps
	maxRouteSteps = 1 << 20

	// A flow outlives its packets even when the table is crowded.
	flowLife, crowdedFlowLife = time.Minute, 15 * time.Second
	factLife                  = 10 * time.Minute
)

// network is what healthy journeys have taught.
type network struct {
	reporters map[model.Node]*reporter
	flows     map[model.Flow]*flowState
	routes    map[uint64]*route
	sites     map[siteKey]*site
	// onward is where a node sends traffic for one destination, and links where one of its ports leads.
	onward map[onwardKey]lead
	links  map[linkKey]lead
	// ends is where traffic for an address leaves the network, and origins where its own comes in.
	ends, origins map[model.Addr]edge
	order         precedence

	// runs counts, over all nodes, how often one, two and three records in a row were lost.
	runs ring[[maxDepth]tally]
	// shorts counts all journeys that stopped short.
	shorts ring[uint32]
	// burstiness is the variance of lost records over that of independent losses.
	burstiness float64

	freeFlows  []*flowState
	stranger   flowState // stands in for the flows that find no room
	routeSteps int
	lastSweep  model.Time
	unlearned  uint64
}

type onwardKey struct {
	dst  model.Addr
	node *reporter
}

type linkKey struct {
	node *reporter
	port uint32
}

// lead is the node that was seen to come next.
type lead struct {
	next    *reporter
	in, out uint32 // the next node's ports
	via     uint32 // this node's egress port
	gap     int16
	several bool // other nodes come next as well
	again   bool // it was seen more than once
	wasEnd  bool // the destination's paths used to end at this node
	seen    model.Time
}

// edge is the first or last node on an address's paths.
type edge struct {
	node        *reporter
	step        model.Step
	ttl         int16 // as packets leave the node; at an end, 0 unless it mirrors them then
	since, seen model.Time
}

// flowState is what is known of one flow.
type flowState struct {
	routes [2]*route // the current one, and the one before
	// proofs is how many packets were seen at every step of the current route.
	proofs uint8
	// patched counts packets in a row that needed filling, since a time.
	patched      uint32
	patchedSince model.Time
	seen         model.Time
	// wary is until when its packets are not finished early, as one went on after it was.
	wary model.Time
	// dropReported is when a node last owned up to a drop, or a loop was found.
	dropReported model.Time
	// unordered says that the order of its nodes is a guess, which must teach nothing and place no loss.
	unordered bool
	// exitTTL is the TTL of the last node's egress copies, or 0 if it sends none.
	exitTTL int16
	tunnels [2]passage
	streak
}

func newNetwork() network {
	return network{
		reporters: map[model.Node]*reporter{}, flows: map[model.Flow]*flowState{}, routes: map[uint64]*route{},
		sites: map[siteKey]*site{}, onward: map[onwardKey]lead{}, links: map[linkKey]lead{},
		ends: map[model.Addr]edge{}, origins: map[model.Addr]edge{}, burstiness: 1,
	}
}

// reporter returns nil if there is no room for another node.
func (n *network) reporter(id model.Node) *reporter {
	r := n.reporters[id]
	if r == nil && !room.Full(len(n.reporters), maxReporters) {
		r = &reporter{id: id}
		n.reporters[id] = r
	}
	return r
}

func (n *network) flow(key *model.Flow, now model.Time) *flowState {
	f := n.flows[*key]
	if f == nil {
		if room.Full(len(n.flows), maxFlows) {
			n.unlearned++
			return &n.stranger
		}
		if last := len(n.freeFlows) - 1; last >= 0 {
			f, n.freeFlows = n.freeFlows[last], n.freeFlows[:last]
			*f = flowState{}
		} else {
			f = new(flowState)
		}
		n.flows[*key] = f
	}
	f.seen = now
	return f
}

// remember stores a fact if there is room for it.
func remember[K comparable, V any](n *network, facts map[K]V, key K, value V) {
	if room.Full(len(facts), maxFacts) {
		if _, ok := facts[key]; !ok {
			n.unlearned++
			return
		}
	}
	facts[key] = value
}

// upkeep runs once a second, and forgets what has not been seen for long.
func (n *network) upkeep(now model.Time) {
	n.measureBursts(binOf(now) - binsPerSecond) // journeys with holes are counted late
	if now.Sub(n.lastSweep) < 5*time.Second {
		return
	}
	n.lastSweep = now
	life := flowLife
	if len(n.flows) > maxFlows/2 || room.Tight() {
		life = crowdedFlowLife
	}
	for key, f := range n.flows {
		if now.Sub(f.seen) > life {
			delete(n.flows, key)
			n.freeFlows = append(n.freeFlows, f)
		}
	}
	stale := func(seen model.Time, size int) bool {
		return now.Sub(seen) > factLife || (size > maxFacts/2 || size > 0 && room.Tight()) && now.Sub(seen) > flowLife
	}
	onward, ends, origins := len(n.onward), len(n.ends), len(n.origins)
	maps.DeleteFunc(n.onward, func(_ onwardKey, l lead) bool { return stale(l.seen, onward) })
	maps.DeleteFunc(n.ends, func(_ model.Addr, e edge) bool { return stale(e.seen, ends) })
	maps.DeleteFunc(n.origins, func(_ model.Addr, e edge) bool { return stale(e.seen, origins) })
	maps.DeleteFunc(n.links, func(_ linkKey, l lead) bool { return stale(l.seen, 0) })
	before := len(n.reporters) + len(n.sites)
	maps.DeleteFunc(n.reporters, func(_ model.Node, r *reporter) bool { return stale(r.seen, 0) })
	maps.DeleteFunc(n.sites, func(_ siteKey, s *site) bool { return stale(s.seen, 0) })
	if len(n.reporters)+len(n.sites) < before || n.routeSteps > maxRouteSteps {
		clear(n.routes)
		n.routeSteps = 0
	}
}
