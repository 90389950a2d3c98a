package agent

import (
	"net/netip"

	"github.com/cilium/ebpf"

	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
	"github.com/hopsight/hopsight/internal/dataplane/register"
	"github.com/hopsight/hopsight/internal/wire/pathwise"
)

// dropTables empties the tables in which the programs count drops.
type dropTables struct {
	programs *programs
	explainer
	round uint32
	// counted is the programs' total when the round began, and due says that
	// the rounds before it have entries.
	counted uint64
	due     bool
	keys    []kernel.AgentDropKey
	counts  []kernel.AgentDropCounts
}

// collect passes on the counts of rounds that ended at the last call, and so
// can no longer change. It then ends this round.
func (t *dropTables) collect(to func(now int64, drop *register.Drop)) {
	if t.due {
		t.empty(t.programs.FlowDrops, to)
		t.empty(t.programs.PortDrops, to)
	}
	var counted uint64
	_ = t.programs.DropsCounted.Get(&counted)
	if t.due = counted != t.counted; t.due {
		t.counted = counted
		t.round++
		_ = t.programs.DropRound.Set(t.round)
	}
}

func (t *dropTables) empty(table *ebpf.Map, to func(int64, *register.Drop)) {
	if t.keys == nil {
		t.keys, t.counts = make([]kernel.AgentDropKey, table.MaxEntries()), make([]kernel.AgentDropCounts, table.MaxEntries())
	}
	// Reaching the end of the table comes back as an error.
	n, _ := table.BatchLookup(new(ebpf.MapBatchCursor), t.keys, t.counts, nil)
	for i := range n {
		key, counts := &t.keys[i], &t.counts[i]
		if key.Round == t.round || table.Delete(key) != nil {
			continue
		}
		facts := kernel.AgentDropFact(key.Facts)
		drop := register.Drop{
			Count: counts.Packets, HasFlow: facts&kernel.AgentDropFactDROP_HAS_FLOW != 0, Flow: wireFlow(&key.Flow),
			Port: key.Port, Hops: counts.Hops, Source: counts.Source, Path: counts.Path,
		}
		var dst netip.Addr
		if drop.HasFlow {
			dst = netip.AddrFrom16(drop.Flow.Dst).Unmap()
		}
		drop.Class, drop.Reason = t.explain(key.Reason, facts, key.Port != pathwise.NoPort, dst)
		to(int64(counts.Last), &drop)
	}
}
