package server

import (
	"context"
	"time"

	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/model"
)

// What the collector does about a wall clock that is not to be trusted.

// resumeClock keeps a clock that was set back during a stop from storing a time twice.
func (s *Server) resumeClock(ctx context.Context) {
	// The last rows of a run end a little after it does.
	const overhang = 2 * time.Second
	if info, err := s.folder.Info(ctx); err == nil && info.Span.End.Sub(s.clock.Now()) > overhang {
		s.clock.Resume(info.Span.End)
	}
}

// hasReturned reports whether the engine is at a time that the clock leapt to and has left again.
func (c *collector) hasReturned(now model.Time) bool {
	clock, left := c.server.clock, c.nextTick.Add(-receive.Leap/2)
	return now < left && clock.Returned() && clock.Now() < left
}

// beginAgain is a restart of all that keeps time, none of which can go back.
func (c *collector) beginAgain(now model.Time) {
	c.log.Warn("the system clock took back its leap, so judging begins again; what was stored meanwhile keeps the wrong time",
		"leap", c.nextTick.Sub(now).Round(time.Second))
	c.savePaths()
	c.endEngine()
	c.stopping, c.cached.Now = false, 0
	c.exports = c.server.newExports(c.plan, now)
	c.newEngine(c.lastID+1, now)
}
