package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net"
	"os"
	"runtime"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
)

// settling is how long after the last packet queues may take to drain, and
// nodes to be sure of what was lost.
const settling = 1200 * time.Millisecond

// Lab is a scenario's network, up and reporting.
type Lab struct {
	options   Options
	config    *config.Config
	claim     *claim
	network   network
	agents    []*agent.Agent
	faults    faults
	traffic   traffic
	collector collector
	capture   *capture
	control   net.Listener
	timers    sync.WaitGroup

	// down ends when the lab is to go, and gone is closed when it has.
	down     context.Context
	takeDown context.CancelFunc
	gone     chan struct{}
	// mu is held while a request is obeyed.
	mu sync.Mutex
}

// Start builds the network and starts its agents. No host sends until
// [Lab.Play]. After an error, nothing is left.
func Start(ctx context.Context, o Options) (*Lab, error) {
	o.Name, o.Telemetry = cmp.Or(o.Name, fmt.Sprint("run", os.Getpid())), cmp.Or(o.Telemetry, Pathwise)
	for _, tell := range []*func(string){&o.Progress, &o.Warn} {
		if *tell == nil {
			*tell = func(string) {}
		}
	}
	if err := cmp.Or(checkName(o.Name), Check(o.Scenario), o.CheckDataplane(), Usable()); err != nil {
		return nil, err
	}
	l := &Lab{options: o, gone: make(chan struct{})}
	l.down, l.takeDown = context.WithCancel(context.Background())
	if err := l.start(ctx); err != nil {
		_, errClose := l.Close()
		return nil, errors.Join(err, errClose)
	}
	return l, nil
}

func (l *Lab) start(ctx context.Context) (err error) {
	o := &l.options
	if l.config, err = configOf(o.Scenario, o.Telemetry); err != nil {
		return err
	}
	if l.claim, err = newClaim(o.Name); err != nil {
		return err
	}
	var compiled string
	if o.Dataplane == P4 {
		nameNeighbours(l.config, o.Scenario)
		if compiled, err = l.compile(ctx); err != nil {
			return err
		}
	}
	if o.Telemetry == Mirrors {
		if err := l.allowProbes(); err != nil {
			return err
		}
	}
	if err := l.collector.openDoor(o.HTTP); err != nil {
		return err
	}
	if l.capture, err = newCapture(l.config, o.Out, o.Warn); err != nil {
		return err
	}
	raisePriority()
	l.network = network{scenario: o.Scenario, prefix: l.claim.prefix, switches: newSwitches(o)}
	l.faults = faults{network: &l.network, progress: o.Progress, warn: o.Warn}
	if err := l.network.build(ctx); err != nil {
		return err
	}
	if err := l.traffic.open(&l.network); err != nil {
		return err
	}
	if o.Scenario.Telemetry.Start == 0 || o.Idle {
		if err := l.collect(ctx); err != nil {
			return err
		}
	}
	if err := l.startNodes(ctx, compiled); err != nil {
		return err
	}
	if err := l.faults.prepare(); err != nil {
		return err
	}
	return l.listen()
}

func (l *Lab) collect(ctx context.Context) error {
	if err := l.capture.start(l.network.collector); err != nil {
		return err
	}
	return l.collector.start(ctx, l.network.collector, l.config, l.options.Page)
}

func (l *Lab) startNodes(ctx context.Context, compiled string) error {
	nodes := l.options.Scenario.Nodes
	l.agents = make([]*agent.Agent, len(nodes))
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, node := range nodes {
		group.Go(func() (err error) {
			if ctx.Err() != nil {
				return ctx.Err()
			}
			if s := l.network.switches[node]; s != nil {
				return l.startSwitch(ctx, s, compiled)
			}
			l.agents[i], err = agent.Start(agent.Options{
				Config: l.config, Node: node.Name, Namespace: l.network.nodes[i],
				Warn: func(text string) { l.options.Warn("the agent on " + node.Name + ": " + text) },
			})
			if err != nil {
				return fmt.Errorf("start the agent on %s: %w", node.Name, err)
			}
			return nil
		})
	}
	return group.Wait()
}

// Status returns how the lab stands.
func (l *Lab) Status() Status {
	s := Status{
		Name: l.options.Name, Scenario: l.options.Scenario.Name, PID: os.Getpid(), URL: l.collector.url(),
		Places: l.network.places, Faults: []string{}, Traffic: l.traffic.counts(),
	}
	for _, f := range l.faults.list() {
		s.Faults = append(s.Faults, describe(f))
	}
	return s
}

// Play plays the traffic and the faults for a time, which may be longer than
// the scenario's own, and waits for the last reports. If ctx ends or the lab
// is taken down first, it returns [context.Canceled].
func (l *Lab) Play(ctx context.Context, length time.Duration) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	defer context.AfterFunc(l.down, cancel)()
	s, c := l.options.Scenario, &clock{start: time.Now()}
	if l.options.Idle {
		s = &scenario.Scenario{}
	}
	group, playing := errgroup.WithContext(ctx)
	playing, finish := context.WithCancel(playing)
	group.Go(func() error { return l.faults.play(playing, s.Faults, c, l.options.Hold) })
	group.Go(func() error {
		if s.Telemetry.Start > 0 && c.sleepUntil(playing, s.Telemetry.Start) {
			return l.collect(playing)
		}
		return nil
	})
	group.Go(func() error {
		defer finish()
		err := l.traffic.send(playing, s.Flows, c, length)
		if err == nil {
			c.sleepUntil(playing, length+settling)
		}
		return err
	})
	err := group.Wait()
	if skipped := l.traffic.skipped; skipped > l.traffic.sent.Load()/100 {
		l.options.Warn(fmt.Sprintf("this machine was too busy to send %s of the scenario's packets, so rates were lower than it says",
			model.FormatShare(float64(skipped)/float64(skipped+l.traffic.sent.Load()))))
	}
	return cmp.Or(err, ctx.Err())
}

// Close removes the lab, and returns the diagnosis of all that its agents sent. It is called once.
func (l *Lab) Close() (result *pipeline.Result, err error) {
	defer close(l.gone)
	l.mu.Lock()
	l.takeDown()
	l.mu.Unlock()
	l.timers.Wait()
	var group errgroup.Group
	for _, a := range l.agents {
		if a != nil {
			group.Go(a.Close)
		}
	}
	for _, s := range l.network.switches {
		group.Go(s.close)
	}
	err = group.Wait()
	if l.capture != nil {
		var errCapture error
		result, errCapture = l.capture.stop()
		err = errors.Join(err, errCapture)
	}
	err = errors.Join(err, l.collector.close())
	l.faults.close()
	l.traffic.close()
	l.network.close()
	if l.control != nil {
		_ = l.control.Close()
	}
	return result, errors.Join(err, l.claim.release())
}
