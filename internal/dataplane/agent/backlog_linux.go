package agent

import (
	"slices"
	"time"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent/kernel"
)

// backlogPeriod is how stale a polled backlog can be.
const backlogPeriod = 5 * time.Millisecond

func (p *port) polled() bool {
	return kernel.AgentBacklogSource(p.BacklogSource) == kernel.AgentBacklogSourceBACKLOG_POLLED
}

// pollBacklogs tells the programs the backlogs that they cannot read for
// themselves, and returns how long to wait before doing so again.
func (a *Agent) pollBacklogs() time.Duration {
	ports := *a.ports.Load()
	if !slices.ContainsFunc(ports, func(p port) bool { return p.polled() }) {
		return time.Second
	}
	var backlogs [config.MaxAgentPorts]kernel.AgentBacklog
	qdiscs, _ := a.host.nl.QdiscList(nil)
	for _, q := range qdiscs {
		attrs := q.Attrs()
		i := slices.IndexFunc(ports, func(p port) bool { return int(p.Ifindex) == attrs.LinkIndex })
		if i >= 0 && attrs.Parent == netlink.HANDLE_ROOT && attrs.Statistics != nil && attrs.Statistics.Queue != nil {
			backlogs[ports[i].Slot] = kernel.AgentBacklog{Bytes: attrs.Statistics.Queue.Backlog, Packets: attrs.Statistics.Queue.Qlen}
		}
	}
	_ = a.programs.PolledBacklog.Set(&backlogs)
	return backlogPeriod
}
