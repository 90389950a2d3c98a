package server

import (
	"context"

	"github.com/hopsight/hopsight/internal/offline"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// load reads captures into memory, to be served in place of live traffic.
func (s *Server) load(ctx context.Context) error {
	o := &s.options
	service, result, err := offline.Load(ctx, o.Read, pipeline.Options{
		Config: o.Config, Stdin: o.Stdin, Warn: func(text string) { s.log.Warn(text) },
	})
	if err != nil {
		return err
	}
	s.service = service
	if cfg := o.Config; cfg.InfluxDB != nil || len(cfg.Alerts.Alertmanagers)+len(cfg.Alerts.Webhooks) > 0 {
		s.log.Info("a capture sends no alerts, and nothing to InfluxDB")
	}
	s.log.Info("read the capture", "packets", result.Input.Packets, "records", result.Input.Records, "incidents", len(result.Incidents))
	return nil
}
