package lab

import (
	"container/heap"
	"context"
	"errors"
	"fmt"
	"os"
	"runtime"
	"strconv"
	"sync/atomic"
	"time"

	"golang.org/x/sys/unix"

	"github.com/hopsight/hopsight/internal/scenario"
)

const (
	// A sender that was kept from running catches up on at most maxCatchUp:
	// more, sent at once, would be a burst that the scenario does not have.
	maxCatchUp = 3 * time.Millisecond
	// In a burst it catches up on more, or the queue would drain in each stall and never fill.
	maxBurstCatchUp = 100 * time.Millisecond
	// For a longer stall the scenario's clock stands still, and then gains one
	// part in regain until it is level, so that rates are right over a second.
	regain = 5
	// maxSlip bounds how far the clock falls behind, so that a run ends on
	// time. After that, packets are left out.
	maxSlip = 3 * time.Second
	// The sender sleeps between these, to batch packets and to see a stop.
	leastSleep, mostSleep = 200 * time.Microsecond, 50 * time.Millisecond
	priority              = -10
)

// clock is a scenario's time.
type clock struct {
	start time.Time
	slip  atomic.Int64
}

func (c *clock) now() time.Duration { return time.Since(c.start) - time.Duration(c.slip.Load()) }

// sleepUntil reports whether t came before ctx ended.
func (c *clock) sleepUntil(ctx context.Context, t time.Duration) bool {
	for c.now() < t && ctx.Err() == nil {
		select {
		case <-ctx.Done():
		case <-time.After(t - c.now()):
		}
	}
	return ctx.Err() == nil
}

// traffic sends the scenario's packets from its hosts, and counts them in.
type traffic struct {
	sockets   map[*scenario.Host]int
	delivered counter
	sent      atomic.Uint64
	// skipped counts the packets that there was no time to send.
	skipped uint64
}

func (t *traffic) open(n *network) (err error) {
	t.sockets = map[*scenario.Host]int{}
	if t.delivered, err = newCounter(); err != nil {
		return err
	}
	for _, h := range n.scenario.Hosts {
		host := n.hosts[h.Port.Index]
		if _, err := host.attach(ingress, firstFilter, withTrailer, t.delivered.add(), verdict(stolen)); err != nil {
			return err
		}
		err := host.ns.Do(func() error {
			fd, err := unix.Socket(unix.AF_PACKET, unix.SOCK_RAW|unix.SOCK_CLOEXEC, 0)
			if err != nil {
				return err
			}
			t.sockets[h] = fd
			return unix.Bind(fd, &unix.SockaddrLinklayer{Ifindex: host.index})
		})
		if err != nil {
			return fmt.Errorf("open a packet socket on %s: %w", h.Name, err)
		}
	}
	return nil
}

func (t *traffic) close() {
	for _, fd := range t.sockets {
		_ = unix.Close(fd)
	}
	_ = t.delivered.Close()
}

func (t *traffic) counts() Traffic {
	return Traffic{Sent: t.sent.Load(), Delivered: t.delivered.read()}
}

// send plays the flows until the scenario's time is end, or ctx ends.
func (t *traffic) send(ctx context.Context, specs []*scenario.Flow, c *clock, end time.Duration) error {
	// Go's timers wake up to a millisecond late, so this thread sleeps by itself.
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	var flows agenda
	for i, spec := range specs {
		heap.Push(&flows, newFlow(spec, i))
	}
	frame := make([]byte, 0, scenario.MaxSize)
	var played time.Duration
	for ctx.Err() == nil && len(flows) > 0 && flows[0].due < end {
		f := flows[0]
		c.slip.Add(-min(c.slip.Load(), int64((f.due-played)/(regain+1))))
		played = f.due
		switch late := c.now() - f.due; {
		case late < 0:
			_ = unix.Nanosleep(new(unix.NsecToTimespec(int64(min(max(-late, leastSleep), mostSleep)))), nil)
		case late <= maxCatchUp, late <= maxBurstCatchUp && inStepBurst(specs, f.due):
			if err := t.write(f, f.next(frame)); err != nil {
				return err
			}
		case time.Duration(c.slip.Load())+late < maxSlip:
			c.slip.Add(int64(late))
		default:
			t.skipped++
			f.skip()
		}
		heap.Fix(&flows, 0)
	}
	c.sleepUntil(ctx, end)
	return nil
}

func inStepBurst(flows []*scenario.Flow, t time.Duration) bool {
	return anyBurst(flows, func(b scenario.Burst) bool { return !b.Cosine && b.Holds(t) })
}

func (t *traffic) write(f *flow, frame []byte) error {
	switch err := unix.Send(t.sockets[f.From], frame, unix.MSG_DONTWAIT); {
	case err == nil:
		t.sent.Add(1)
	case errors.Is(err, unix.ENOBUFS), errors.Is(err, unix.EAGAIN), errors.Is(err, unix.ENETDOWN):
		// The host's link is full, or someone has taken it down.
	default:
		return fmt.Errorf("send from %s: %w", f.From.Name, err)
	}
	return nil
}

// raisePriority keeps other work on the machine from showing as delay in the
// network. Linux keeps a priority for each thread, and new threads inherit it.
func raisePriority() {
	threads, _ := os.ReadDir("/proc/self/task")
	for _, thread := range threads {
		id, _ := strconv.Atoi(thread.Name())
		// The system call returns 20 less the nice value.
		if now, err := unix.Getpriority(unix.PRIO_PROCESS, id); err == nil && 20-now > priority {
			_ = unix.Setpriority(unix.PRIO_PROCESS, id, priority) // the lab works without, on a quiet machine
		}
	}
}
