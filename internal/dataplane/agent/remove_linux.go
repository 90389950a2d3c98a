package agent

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/vishvananda/netlink"
	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

// Remove takes away all that any agent has put in a namespace (nil for the
// process's own), and returns the names of the interfaces concerned. With
// drain it first waits for sources to notice that this sink has stopped.
func Remove(ctx context.Context, ns *namespace.Namespace, drain bool) ([]string, error) {
	if !hasCapability(unix.CAP_NET_ADMIN) {
		return nil, errors.New("removing the agent takes root, or CAP_NET_ADMIN")
	}
	h, err := openHost(ns)
	if err != nil {
		return nil, err
	}
	defer h.close()
	if err := h.claim(); err != nil {
		return nil, err
	}
	ports, queues, err := h.leftovers(func(int) bool { return false })
	if err != nil {
		return nil, err
	}
	if drain && len(ports) > 0 {
		select {
		case <-ctx.Done():
			return nil, ctx.Err()
		case <-time.After(lingering):
		}
	}
	return h.remove(ports, queues)
}

// leftovers lists the devices with an agent's programs, and the managed queues' entries.
func (h *host) leftovers(keep func(ifindex int) bool) (ports, queues []netlink.Link, err error) {
	devices, err := h.nl.LinkList()
	if err != nil && !errors.Is(err, netlink.ErrDumpInterrupted) {
		return nil, nil, fmt.Errorf("list the interfaces: %w", err)
	}
	var errs []error
	for _, device := range devices {
		if keep(device.Attrs().Index) {
			continue
		}
		if m := queueDevice.FindStringSubmatch(device.Attrs().Name); m != nil && device.Type() == "veth" {
			if m[1] == "i" {
				queues = append(queues, device)
			}
			continue
		}
		attached, err := h.attached(device)
		if errs = append(errs, err); attached {
			ports = append(ports, device)
		}
	}
	return ports, queues, errors.Join(errs...)
}

// removeAll removes what it can see to be an agent's, except on the devices to keep.
func (h *host) removeAll(keep func(ifindex int) bool) ([]string, error) {
	ports, queues, _ := h.leftovers(keep)
	return h.remove(ports, queues)
}

func (h *host) remove(ports, queues []netlink.Link) (names []string, err error) {
	for _, device := range ports {
		if err := h.detach(device); err != nil {
			// A port that still feeds a queue must keep it.
			return names, err
		}
		names = append(names, device.Attrs().Name)
	}
	for _, device := range queues {
		h.letDrain(device)
		if err := h.nl.LinkDel(device); err != nil {
			return names, fmt.Errorf("delete %s: %w", device.Attrs().Name, err)
		}
		names = append(names, device.Attrs().Name)
	}
	return names, nil
}

// letDrain waits for the packets in a managed queue to leave.
func (h *host) letDrain(entry netlink.Link) {
	for range 400 {
		if stats := h.qdisc(entry, netlink.HANDLE_ROOT).Attrs().Statistics; stats == nil || stats.Queue == nil || stats.Queue.Qlen == 0 {
			return
		}
		time.Sleep(10 * time.Millisecond)
	}
}
