package agent

import (
	"errors"
	"fmt"
	"net/netip"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cilium/ebpf/link"

	"github.com/hopsight/hopsight/internal/config"
)

const (
	tickPeriod   = 20 * time.Millisecond
	reviewPeriod = time.Second
	// heartbeatLife is how long the programs go on tagging after the process has
	// died or stalled, unless leases are longer.
	heartbeatLife = 2 * time.Second
)

// Agent is a running agent. Its methods are safe for concurrent use.
type Agent struct {
	options  Options
	host     *host
	programs *programs
	tracer   link.Link
	reporter *reporter
	ports    atomic.Pointer[[]port]
	life     atomic.Int64 // of a heartbeat
	stop     chan struct{}
	running  sync.WaitGroup

	// mu is held while a config is put in force, and guards the rest.
	mu      sync.Mutex
	policy  *policy
	answer  netip.Addr
	rules   ruleTables
	devices portTable
	trials  *trials // nil until a mode needs it
	// These two are nil until mirrors mode needs them.
	mirrorer *mirrorer
	orders   *orders
	trouble  string // the last thing warned of
	final    *Stats // set once closed
}

// Start attaches the programs, in place of any that an earlier agent left, and
// reports until [Agent.Close].
func Start(o Options) (*Agent, error) {
	if o.Warn == nil {
		o.Warn = func(string) {}
	}
	p, err := o.policy(o.Config)
	if err != nil {
		return nil, err
	}
	o.Node = strconv.Itoa(int(p.node.ID))
	a := &Agent{options: o, stop: make(chan struct{})}
	if a.host, err = openHost(o.Namespace); err != nil {
		return nil, err
	}
	if err := a.start(p); err != nil {
		a.release()
		return nil, err
	}
	a.every(a.tick)
	a.every(a.review)
	a.every(a.pollBacklogs)
	return a, nil
}

func (a *Agent) start(p *policy) (err error) {
	if err := a.host.claim(); err != nil {
		return err
	}
	if a.programs, err = loadPrograms(loadOptions{maxFlows: p.agent.MaxFlows}); err != nil {
		return err
	}
	if a.reporter, err = newReporter(a.host, a.programs, p, a.options.Send); err != nil {
		return err
	}
	a.rules = newRuleTables(a.programs)
	a.devices = portTable{host: a.host, programs: a.programs, clsact: a.options.Clsact, slotOf: map[uint32]uint8{}}
	earlier, _, _ := a.host.leftovers(func(int) bool { return false })
	if len(earlier) > 0 {
		a.rules.linger(p, time.Now()) // it may have been in another mode
	}
	if err := a.apply(p); err != nil {
		if len(earlier) == 0 {
			_, _ = a.host.removeAll(func(int) bool { return false })
		}
		return err
	}
	if err := a.traceDrops(); err != nil {
		a.options.Warn("drops are not traced, so they will be found but not explained: " + err.Error())
	}
	if merging := a.host.merging(*a.ports.Load(), func(*port) bool { return false }); p.mirrors() && len(merging) > 0 {
		a.options.Warn("TCP that GRO merges is not mirrored, and can read as loss: turn GRO and LRO off on " + strings.Join(merging, ", "))
	}
	for _, port := range *a.ports.Load() {
		if err := a.host.hiddenPrograms(port.device); err != nil {
			a.options.Warn(err.Error())
		}
	}
	a.tick()
	return nil
}

func (a *Agent) traceDrops() error {
	program, err := a.programs.drop()
	if err != nil {
		return err
	}
	if err := a.programs.ReasonKinds.Set(reasonKinds()); err != nil {
		return err
	}
	a.tracer, err = link.AttachTracing(link.TracingOptions{Program: program})
	return err
}

// every runs work again and again, each time after the wait that it returns.
func (a *Agent) every(work func() time.Duration) {
	a.running.Go(func() {
		timer := time.NewTimer(tickPeriod)
		defer timer.Stop()
		for {
			select {
			case <-a.stop:
				return
			case <-timer.C:
				timer.Reset(work())
			}
		}
	})
}

func (a *Agent) tick() time.Duration {
	_ = a.programs.AliveUntil.Set(uint64(monotonic() + a.life.Load()))
	a.reporter.tick()
	return tickPeriod
}

// apply puts a policy in force. It changes nothing if a port is missing.
func (a *Agent) apply(p *policy) error {
	ports, err := a.host.findPorts(p)
	if err != nil {
		return err
	}
	answer := a.host.answerAddress(p, ports)
	if !answer.IsValid() && p.hasRemoteSinks() {
		return errNoAnswerAddress
	}
	if p.tags() && a.trials == nil {
		if a.trials, err = startTrials(a.host, a.programs, p); err != nil {
			return err
		}
	}
	if err := a.applyMirrors(p); err != nil {
		return err
	}
	a.life.Store(int64(max(heartbeatLife, p.agent.AckTimeout)))
	if a.trials != nil {
		a.trials.timeout.Store(int64(p.agent.AckTimeout))
	}
	for _, port := range ports {
		p.registers.AllowFor(port.Speed)
	}
	if old := a.policy; old != nil {
		p.registers.Revision = old.registers.Revision + flag(old.registers.Limits != p.registers.Limits)
		if old.tags() {
			a.rules.linger(old, time.Now())
		}
	}
	if err := a.rules.write(p, a.host.inode, answer, time.Now()); err != nil {
		return err
	}
	if err := a.reporter.setCollectors(a.host, p); err != nil {
		return err
	}
	a.policy, a.answer = p, answer
	a.reporter.reconfigure(p)
	return a.install(ports, true)
}

var errNoAnswerAddress = errors.New(`sinks have nowhere to answer, as no core port has an address: give this node an "address" under "nodes"`)

func (a *Agent) install(ports []port, whole bool) error {
	if err := a.devices.install(ports, whole); err != nil {
		return err
	}
	a.ports.Store(&ports)
	a.reporter.setPorts(ports)
	return a.tapPorts(ports)
}

// review follows changes to the devices, such as a new MTU, qdisc or ifindex.
func (a *Agent) review() time.Duration {
	a.mu.Lock()
	defer a.mu.Unlock()
	ports, err := a.host.findPorts(a.policy)
	err = errors.Join(err, a.install(ports, err == nil))
	if answer := a.host.answerAddress(a.policy, ports); answer != a.answer || a.rules.lingers {
		a.answer = answer
		err = errors.Join(err, a.rules.write(a.policy, a.host.inode, answer, time.Now()))
	}
	if err == nil {
		a.trouble = ""
	} else if err.Error() != a.trouble {
		a.trouble = err.Error()
		a.options.Warn(a.trouble)
	}
	return reviewPeriod
}

// Reload puts a new config in force with no gap, and keeps every count. If the
// config cannot be used, the old one stays.
func (a *Agent) Reload(c *config.Config) error {
	p, err := a.options.policy(c)
	if err != nil {
		return err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	switch old := &a.policy.agent; {
	case a.final != nil:
		return errors.New("the agent has stopped")
	case p.agent.UDPPort != old.UDPPort:
		return fmt.Errorf("udp_port cannot change from %d while packets may carry it: stop all the agents first", old.UDPPort)
	case p.agent.MaxFlows != old.MaxFlows:
		return fmt.Errorf("max_flows cannot change from %d without a restart", old.MaxFlows)
	}
	return a.apply(p)
}

// Stats returns the counts so far.
func (a *Agent) Stats() Stats {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.final != nil {
		return *a.final
	}
	return a.stats()
}

func (a *Agent) stats() Stats {
	s := a.programs.stats()
	a.reporter.addStats(&s)
	if a.mirrorer != nil {
		a.mirrorer.addStats(&s)
		a.orders.addStats(&s)
	}
	return s
}

// Close stops tagging and sends the last reports. The programs stay attached
// and go on stripping, until [Remove] or until their devices go.
func (a *Agent) Close() error {
	a.mu.Lock()
	closed := a.final != nil
	if !closed {
		a.final = new(a.stats())
	}
	a.mu.Unlock()
	if closed {
		return nil
	}
	close(a.stop)
	a.running.Wait()
	err := a.programs.AliveUntil.Set(uint64(0))
	a.reporter.finish()
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.mirrorer != nil {
		a.mirrorer.stop()
	}
	*a.final = a.stats()
	a.release()
	return err
}

func (a *Agent) release() {
	if a.mirrorer != nil {
		a.orders.close()
		a.mirrorer.close()
	}
	if a.tracer != nil {
		_ = a.tracer.Close()
	}
	if a.trials != nil {
		a.trials.close()
	}
	if a.reporter != nil {
		a.reporter.close()
	}
	if a.programs != nil {
		a.programs.close()
	}
	a.host.close()
}
