package export

import (
	"context"
	"errors"
	"fmt"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/export/alert"
	"github.com/hopsight/hopsight/internal/export/deliver"
	"github.com/hopsight/hopsight/internal/export/influx"
)

// Plan is a config with its secrets read, so that following it cannot fail.
type Plan struct {
	config   *config.Config
	database *influx.Database
	targets  []*alert.Target
}

// NewPlan reads the files and variables that a config names. It calls no server.
func NewPlan(cfg *config.Config) (plan *Plan, err error) {
	plan = &Plan{config: cfg}
	if cfg.InfluxDB != nil {
		if plan.database, err = influx.NewDatabase(*cfg.InfluxDB); err != nil {
			return nil, fmt.Errorf("influxdb: %w", err)
		}
	}
	if err := errors.Join(plan.add(alert.Alertmanager, cfg.Alerts.Alertmanagers), plan.add(alert.Webhook, cfg.Alerts.Webhooks)); err != nil {
		return nil, err
	}
	return plan, nil
}

func (p *Plan) add(kind alert.Kind, endpoints []config.Endpoint) error {
	onHost := map[string]int{}
	for i, endpoint := range endpoints {
		client, err := deliver.NewClient(endpoint, "Bearer")
		if err != nil {
			return fmt.Errorf("alerts: %s %d: %w", kind, i+1, err)
		}
		if kind == alert.Alertmanager {
			client.Under("api/v2/alerts", "api/v2")
		}
		name := fmt.Sprintf("%s %s", kind, client.Host())
		if onHost[client.Host()]++; onHost[client.Host()] > 1 {
			name += fmt.Sprintf(" #%d", onHost[client.Host()])
		}
		p.targets = append(p.targets, &alert.Target{Kind: kind, Name: name, Client: client})
	}
	return nil
}

// ClearDatabase empties the plan's InfluxDB database.
func (p *Plan) ClearDatabase(ctx context.Context) error {
	if p.database == nil {
		return errors.New("there is no InfluxDB database to clear")
	}
	return p.database.Clear(ctx)
}
