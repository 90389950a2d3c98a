package receive

import (
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

// slew is the share of its pace that the clock gives up while it is ahead.
const slew = 64

// Clock is the wall clock, made never to go back. After the wall clock steps
// back, it runs 1.6% slow until the two meet, so that no span of history is
// written twice and none stands still. The zero Clock is ready for use.
type Clock struct {
	mu   sync.Mutex
	read time.Time
	last model.Time
}

// Now returns the time.
func (c *Clock) Now() model.Time {
	now, _ := c.both()
	return now
}

// both also returns the wall clock, against which the kernel stamps packets.
func (c *Clock) both() (now, wall model.Time) {
	c.mu.Lock()
	defer c.mu.Unlock()
	read := time.Now()
	var elapsed time.Duration
	if !c.read.IsZero() {
		elapsed = read.Sub(c.read)
	}
	c.read, wall = read, model.TimeOf(read)
	return c.step(wall, elapsed), wall
}

func (c *Clock) step(wall model.Time, elapsed time.Duration) model.Time {
	c.last = max(wall, c.last.Add(elapsed-elapsed/slew))
	return c.last
}
