package exporter

import (
	"container/heap"

	"github.com/hopsight/hopsight/internal/dataplane/register"
)

// task is anything that reports on a timer.
type task interface {
	// fire runs when the timer is due. It sets the timer to later, or cancels it.
	fire(e *Exporter, now int64, r register.Reader)
	// finish says the task's last word, and leaves the timer alone.
	finish(e *Exporter, now int64, r register.Reader)
}

type timer struct {
	at   int64
	slot int // in the heap, plus one; 0 if the timer is not set
	task task
}

// timers is a heap, earliest first.
type timers []*timer

func (h *timers) due(now int64) *timer {
	if len(*h) == 0 || (*h)[0].at > now {
		return nil
	}
	return (*h)[0]
}

func (h *timers) set(t *timer, at int64) {
	if t.at = at; t.slot == 0 {
		heap.Push(h, t)
	} else {
		heap.Fix(h, t.slot-1)
	}
}

// hasten sets a timer, unless it is already set for sooner.
func (h *timers) hasten(t *timer, at int64) {
	if t.slot == 0 || at < t.at {
		h.set(t, at)
	}
}

func (h *timers) cancel(t *timer) { heap.Remove(h, t.slot-1) }

func (h *timers) Len() int           { return len(*h) }
func (h *timers) Less(i, j int) bool { return (*h)[i].at < (*h)[j].at }

func (h *timers) Swap(i, j int) {
	s := *h
	s[i], s[j] = s[j], s[i]
	s[i].slot, s[j].slot = i+1, j+1
}

func (h *timers) Push(item any) {
	t, _ := item.(*timer)
	*h = append(*h, t)
	t.slot = len(*h)
}

func (h *timers) Pop() any {
	last := len(*h) - 1
	t := (*h)[last]
	(*h)[last], *h, t.slot = nil, (*h)[:last], 0
	return t
}

// after returns the heartbeat that comes d after the latest one.
func after(now, d int64) int64 { return now - (now%beat+beat)%beat + d }
