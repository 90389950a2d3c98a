// Package demo runs a simulated network in real time. Its nodes send real
// reports over loopback to a real collector, which is told nothing else.
package demo

import (
	"context"
	_ "embed"
	"errors"
	"fmt"
	"net"
	"net/http"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store/memory"
)

const (
	freePort     = "127.0.0.1:0"
	historyBytes = 256 << 20
	// step is how often the simulation catches up with the clock.
	step = 5 * time.Millisecond
	// maxLag is how far behind the simulation may fall, as when a laptop
	// sleeps, before it gives that time up.
	maxLag = 2 * time.Second
	// lastWord is how long after a scenario's end a diagnosis may still come.
	lastWord = 3 * time.Second
)

//go:embed shop.yaml
var shop []byte

// Load returns a built-in scenario or a file, or for "" the demo's own network.
func Load(name string) (*scenario.Scenario, error) {
	if name == "" {
		return scenario.Parse("shop", shop)
	}
	return scenario.Load(name)
}

// Options says what to run. Only Scenario is needed.
type Options struct {
	Scenario *scenario.Scenario
	// HTTP is where to serve. The default is a free port on loopback.
	HTTP string
	Page http.Handler
	// Once ends the run at the first diagnosis, or failing that with the scenario.
	Once bool
	// OnDiagnosis gets each incident once it has settled, and again if its
	// cause or place then changes.
	OnDiagnosis func(*model.Incident)
}

// Demo is a collector and the network that reports to it.
type Demo struct {
	options Options
	server  *server.Server
	conn    net.Conn
	sim     *sim.Sim
	faults  *faultPanel
	news    *news
	sendErr error
}

// Start opens the collector's ports. The network waits for [Demo.Run].
func Start(ctx context.Context, o Options) (*Demo, error) {
	d := &Demo{options: o, faults: newFaultPanel(o.Scenario), news: newNews()}
	if o.HTTP == "" {
		o.HTTP = freePort
	}
	if host, _, _ := net.SplitHostPort(o.HTTP); host != "localhost" && !net.ParseIP(host).IsLoopback() {
		return nil, fmt.Errorf("the demo has no sign-in, so it serves only on loopback: give an address such as 127.0.0.1:8470, not %s", o.HTTP)
	}
	var err error
	d.server, err = server.Start(ctx, server.Options{
		Config: o.Scenario.Config(), Flags: config.Serve{Listen: []string{freePort}, HTTP: o.HTTP},
		Store: memory.New(historyBytes), UDPOnly: true, Page: o.Page, Routes: d.faults.routes(),
		OnIncident: func(in model.Incident) { d.news.note(in, time.Now()) },
	})
	if err != nil {
		return nil, err
	}
	if d.conn, err = net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(d.server.Addrs()[0])); err != nil {
		return nil, errors.Join(err, d.server.Close())
	}
	if d.sim, err = sim.New(o.Scenario, sim.Options{Seed: 1, Start: model.TimeOf(time.Now()), OnDatagram: d.send}); err != nil {
		return nil, errors.Join(err, d.Close())
	}
	return d, nil
}

// URL returns where the page and the API are served.
func (d *Demo) URL() string { return d.server.URL() }

// Standings returns each objective at present.
func (d *Demo) Standings() []model.Standing { return d.server.Service().State().SLOs }

// Close stops the collector.
func (d *Demo) Close() error { return errors.Join(d.conn.Close(), d.server.Close()) }

func (d *Demo) send(_ model.Time, _ model.Addr, payload []byte) {
	if _, err := d.conn.Write(payload); err != nil {
		d.sendErr = err
	}
}

// Run keeps the network in step with the clock until ctx ends, or Once does.
func (d *Demo) Run(ctx context.Context) error {
	ticker := time.NewTicker(step)
	defer ticker.Stop()
	for began := time.Now(); ; {
		select {
		case <-ctx.Done():
			return nil
		case err := <-d.server.Failed():
			return err
		case <-ticker.C:
		}
		if time.Since(began)-d.sim.Now() > maxLag {
			began = time.Now().Add(-d.sim.Now())
		}
		if err := d.faults.apply(d.sim); err != nil {
			return err
		}
		if d.sim.RunUntil(time.Since(began)); d.sendErr != nil {
			return fmt.Errorf("sending reports to the collector: %w", d.sendErr)
		}
		settled, waiting := d.news.take(time.Now())
		for i := range settled {
			if d.options.OnDiagnosis != nil {
				d.options.OnDiagnosis(&settled[i])
			}
		}
		if d.options.Once && (len(settled) > 0 || !waiting && d.sim.Now() > d.options.Scenario.Duration+lastWord) {
			return nil
		}
	}
}
