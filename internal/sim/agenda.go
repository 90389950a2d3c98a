package sim

import "time"

// actor is something with a next step: a flow, a packet, a port or a timer.
type actor interface{ act(*Sim) }

type event struct {
	at    time.Duration
	actor actor
}

// agenda is a four-way heap of events. It is written out because
// container/heap would allocate on every push.
type agenda []event

func (a *agenda) push(at time.Duration, who actor) {
	*a = append(*a, event{})
	h := *a
	i := len(h) - 1
	for i > 0 && h[(i-1)/4].at > at {
		h[i] = h[(i-1)/4]
		i = (i - 1) / 4
	}
	h[i] = event{at, who}
}

func (a *agenda) pop() event {
	h := *a
	first, last := h[0], h[len(h)-1]
	h = h[:len(h)-1]
	*a = h
	if len(h) == 0 {
		return first
	}
	i := 0
	for child := 1; child < len(h); child = 4*i + 1 {
		least := child
		for c := child + 1; c < min(child+4, len(h)); c++ {
			if h[c].at < h[least].at {
				least = c
			}
		}
		if h[least].at >= last.at {
			break
		}
		h[i], i = h[least], least
	}
	h[i] = last
	return first
}

// tickEvery is how often the nodes' software runs its timers.
const tickEvery = 10 * time.Millisecond

type ticker struct{}

func (t ticker) act(s *Sim) {
	s.plane.tick()
	s.agenda.push(s.now+tickEvery, t)
}
