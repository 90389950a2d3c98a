package decode

import (
	"maps"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/profile"
	"github.com/hopsight/hopsight/internal/room"
)

// maxNodes bounds the table of nodes, whose ids anyone can make up.
const maxNodes = 65536

// node is what is known about one node's units and clock.
type node struct {
	id   uint32
	last model.Time
	// via is the sender that first reported it, or its own once it reports.
	via *sender
	// latencyTick and clockTick are the units in use, and source says why.
	latencyTick, clockTick time.Duration
	source                 unitSource
	// learning says that its hops are still studied for their units.
	learning bool
	// edition is the table's when the units were last worked out.
	edition uint32
	// nonZero says that it has given a latency above zero.
	nonZero bool
	// How many hops it gave, and how many of their delays were not believed.
	hops, timed, uptimes, zeros, implausible uint64

	configured   time.Duration
	profile      *profile.Profile
	reportsDrops bool
	evidence
}

type nodeTable struct {
	cfg   *config.Config
	byID  map[uint32]*node
	cache [1024]*node
	// unnamed stands for hops without an id, and for nodes that found no room.
	unnamed node
	// common is what the nodes with evidence agree on, for those without.
	common struct {
		tick    time.Duration
		scale   uint32
		divided bool
	}
	// edition goes up when common does, so that nodes work out their units again.
	edition uint32
	// undecided counts the nodes whose units the next few reports should show.
	undecided int
	// warm says that sightings no longer wait for units.
	warm bool
	// profiled says that some node has a profile.
	profiled bool
}

func newNodeTable() nodeTable { return nodeTable{byID: map[uint32]*node{}, edition: 1} }

func (t *nodeTable) slot(id uint32) **node { return &t.cache[id*0x9e3779b1>>22] }

func (t *nodeTable) get(id uint32, now model.Time) *node {
	slot := t.slot(id)
	if n := *slot; n != nil && n.id == id {
		return n
	}
	n := t.byID[id]
	if n == nil {
		if room.Full(len(t.byID), maxNodes) {
			return &t.unnamed
		}
		n = &node{id: id, last: now, learning: true}
		n.configure(t.cfg.Node(model.NodeID(uint64(id))), t)
		t.byID[id] = n
	}
	*slot = n
	return n
}

func (t *nodeTable) configure(cfg *config.Config) {
	t.cfg, t.profiled = cfg, false
	for i := range cfg.Nodes {
		t.profiled = t.profiled || cfg.Nodes[i].Profile != ""
	}
	for id, n := range t.byID {
		n.configure(cfg.Node(model.NodeID(uint64(id))), t)
	}
}

func (n *node) configure(c *config.Node, t *nodeTable) {
	if c == nil {
		c = &config.Node{}
	}
	n.configured, n.profile, n.reportsDrops = c.LatencyUnit, profile.Named(c.Profile), c.ReportsDrops
	n.chooseUnits(t)
}

// forget makes room in a table that is more than half full, or when memory is short.
func (t *nodeTable) forget(now model.Time) {
	if len(t.byID) > maxNodes/2 || room.Tight() {
		maps.DeleteFunc(t.byID, func(_ uint32, n *node) bool { return now.Sub(n.last) > crowdedLife })
		clear(t.cache[:])
	}
}
