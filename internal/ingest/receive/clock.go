package receive

import (
	"slices"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/model"
)

const (
	// slew is the share of its pace that the clock gives up while it is ahead.
	slew = 64
	// Leap is the largest step of the wall clock that is worth riding out, which takes 11 hours.
	Leap     = 10 * time.Minute
	maxLeaps = 8
)

// Clock is the wall clock, made never to go back. After the wall clock steps
// back, it runs 1.6% slow until the two meet, so that no span of history is
// written twice and none stands still. The zero Clock is ready for use.
type Clock struct {
	// Wall, if set, is read in place of the system's clock.
	Wall func() model.Time
	// MayReturn makes one exception. When the wall clock takes back a leap
	// ahead, this one goes on from where it would have been without the leap.
	MayReturn bool

	mu   sync.Mutex
	read time.Time
	last model.Time
	// unleapt is what the time would be without each of the latest leaps.
	unleapt  []model.Time
	returned bool
}

// Now returns the time.
func (c *Clock) Now() model.Time {
	now, _ := c.both()
	return now
}

// Ahead returns how far it is ahead of the wall clock.
func (c *Clock) Ahead() time.Duration {
	now, wall := c.both()
	return now.Sub(wall)
}

// Returned reports whether it has ever gone back.
func (c *Clock) Returned() bool {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.returned
}

// Resume goes on from a time that an earlier run reached, unless that is a leap away.
func (c *Clock) Resume(reached model.Time) {
	if now := c.Now(); reached.Sub(now) <= Leap {
		c.mu.Lock()
		defer c.mu.Unlock()
		c.last = max(c.last, reached)
	}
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
	if c.read, wall = read, model.TimeOf(read); c.Wall != nil {
		wall = c.Wall()
	}
	return c.step(wall, elapsed), wall
}

func (c *Clock) step(wall model.Time, elapsed time.Duration) model.Time {
	for i := range c.unleapt {
		c.unleapt[i] = c.unleapt[i].Add(elapsed)
	}
	switch ahead := c.last.Add(elapsed).Sub(wall); {
	case !c.MayReturn || c.last == 0:
	case ahead < -Leap:
		c.unleapt = append(c.unleapt[max(len(c.unleapt)+1-maxLeaps, 0):], c.last.Add(elapsed))
	case ahead > Leap:
		if i := slices.IndexFunc(c.unleapt, func(t model.Time) bool { return t.Sub(wall).Abs() <= Leap }); i >= 0 {
			c.last, c.returned, elapsed = c.unleapt[i], true, 0
			c.unleapt = c.unleapt[:i]
		}
	}
	c.last = max(wall, c.last.Add(elapsed-elapsed/slew))
	return c.last
}
