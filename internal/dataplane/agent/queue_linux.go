package agent

import (
	"fmt"
	"regexp"

	"github.com/vishvananda/netlink"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

// managedQueue is a veth pair that a port's packets detour through. The qdisc
// sits on its entry and a program on its exit, which so sees each packet after
// its wait, and after the kernel has cut it into segments.
type managedQueue struct{ entry, exit netlink.Link }

// queueDevice matches the names of managed queues, which end in their port's index.
var queueDevice = regexp.MustCompile(`^hopsq([io])\d+$`)

func queueNames(port netlink.Link) (entry, exit string) {
	index := port.Attrs().Index
	return fmt.Sprintf("hopsqi%d", index), fmt.Sprintf("hopsqo%d", index)
}

// makeQueue builds a port's queue, or takes over the one that is there with
// the packets in it.
func (h *host) makeQueue(port netlink.Link, want *config.AgentQueue) (q managedQueue, err error) {
	entry, exit := queueNames(port)
	if _, err := h.nl.LinkByName(entry); err != nil {
		attrs := netlink.NewLinkAttrs()
		attrs.Name, attrs.MTU = entry, 65535 // the port's own MTU is the one that counts
		pair := netlink.NewVeth(attrs)
		pair.PeerName = exit
		if err := h.nl.LinkAdd(pair); err != nil {
			return q, fmt.Errorf("add the veth pair %s: %w", entry, err)
		}
	}
	if q.entry, err = h.raiseQueueEnd(entry); err != nil {
		return q, err
	}
	if q.exit, err = h.raiseQueueEnd(exit); err != nil {
		return q, err
	}
	if err := h.ns.Disable(entry, namespace.Segmentation); err != nil {
		return q, err
	}
	if err := h.nl.QdiscReplace(namespace.TokenBucket(q.entry.Attrs().Index, want.Rate, want.Limit)); err != nil {
		return q, fmt.Errorf("add a tbf qdisc to %s: %w", entry, err)
	}
	return q, nil
}

func (h *host) raiseQueueEnd(name string) (netlink.Link, error) {
	device, err := h.nl.LinkByName(name)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", name, err)
	}
	// Link-local chatter would otherwise go through the queue. That does no
	// harm, and a container or a service may have /proc/sys read-only.
	_ = h.ns.Sysctl("net/ipv6/conf/"+name+"/disable_ipv6", "1")
	return device, h.nl.LinkSetUp(device)
}

// QueueEntry names the device that holds the qdisc of a port's managed queue.
// What befalls a packet there, the agent sees as the port's doing.
func QueueEntry(port netlink.Link) string {
	entry, _ := queueNames(port)
	return entry
}
