package server

import (
	"context"
	"fmt"
	"log/slog"
	"maps"
	"slices"
	"strconv"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
)

// cutShort keeps an incident that ended with the collector from reading as a recovery.
const cutShort = "The collector stopped while this incident was open, so it may have lasted longer."

// stillGoing is how near its end must be for an incident not to have been seen to stop.
const stillGoing = 3 * time.Second

// resumeIncidents closes the incidents that a crash left open, and returns the
// last id in use.
func (s *Server) resumeIncidents(ctx context.Context) (last uint64, err error) {
	if s.started.Role == config.CollectorRole {
		return 0, nil // they are the analyzer's
	}
	history := s.options.Store
	var open []model.Incident
	err = history.Incidents(ctx, store.Scan{Span: store.Always}, func(in *model.Incident) error {
		if id, err := strconv.ParseUint(in.ID, 10, 64); err == nil {
			last = max(last, id)
		}
		if in.Open {
			open = append(open, *in)
		}
		return nil
	})
	if err != nil {
		return 0, fmt.Errorf("cannot read the stored incidents: %w", err)
	}
	for _, in := range open {
		in.Open, in.Evidence = false, append(slices.Clip(in.Evidence), cutShort)
		if err := history.PutIncident(in); err != nil {
			return 0, err
		}
		s.log.Info("closed an incident that was left open", "id", in.ID)
		s.exports.LeftOpen(in)
		if s.options.OnIncident != nil {
			s.options.OnIncident(in)
		}
	}
	if s.folder != nil {
		last = max(last, s.folder.LastIncidentID())
	}
	return last, nil
}

func (c *collector) incident(in model.Incident) {
	if id, err := strconv.ParseUint(in.ID, 10, 64); err == nil {
		c.lastID = max(c.lastID, id)
	}
	c.probes.addEvidence(&in)
	interrupted := c.stopping && !in.Open && c.nextTick.Sub(in.End) < stillGoing
	if interrupted {
		in.Evidence = append(slices.Clip(in.Evidence), cutShort)
	}
	o := &c.server.options
	c.stored(o.Store.PutIncident(in))
	c.server.api.Publish(in)
	c.exports.Incident(in, interrupted)
	if o.OnIncident != nil {
		o.OnIncident(in)
	}
	logIncident(c.log, c.open, &in)
}

// logIncident logs an incident as it opens and as it closes, and not for the
// changes that follow either. open says how each was when it was last logged.
func logIncident(log *slog.Logger, open map[string]bool, in *model.Incident) {
	const remembered = 4096
	if wasOpen, known := open[in.ID]; known && wasOpen == in.Open {
		return
	}
	if len(open) >= remembered {
		maps.DeleteFunc(open, func(_ string, isOpen bool) bool { return !isOpen })
	}
	message := "incident closed"
	if open[in.ID] = in.Open; in.Open {
		message = "incident opened"
	}
	log.Info(message, "id", in.ID, "cause", in.Cause, "verdict", in.Verdict)
}
