package agent

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/filter"
	"github.com/hopsight/hopsight/internal/wire/order"
)

// refusalPause is the least time between two warnings of refused orders.
const refusalPause = time.Minute

// orders injects probes and sets marks, when the config lets it and an order is signed.
type orders struct {
	host      *host
	tap       *tapProgram
	warn      func(string)
	listening sync.WaitGroup

	mu     sync.Mutex
	gate   *order.Gate
	policy *policy
	// socket is nil while nothing is accepted, and injector while probes are not.
	socket   *net.UDPConn
	at       netip.AddrPort
	injector *injector

	injected, marked, refused uint64
	warned                    time.Time
}

func newOrders(h *host, tap *tapProgram, node uint32, warn func(string)) *orders {
	return &orders{host: h, tap: tap, warn: warn, gate: order.NewGate(node)}
}

// readKey reads the key if the config has this node take orders.
func (p *policy) readKey() error {
	if p.probes = p.config.Probes.WithDefaults(); !p.mirrors() {
		p.probes.Accept = nil
	}
	if len(p.probes.Accept) == 0 {
		return nil
	}
	if !p.address().IsValid() {
		return errors.New(`orders come to the node's own address: give it an "address" under "nodes"`)
	}
	secret, err := p.probes.Secret()
	p.key = order.NewKey(secret)
	return err
}

// follow opens what a policy accepts, and closes what it does not.
func (o *orders) follow(p *policy) (err error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if p.probes.Accepts(config.AcceptProbes) && o.injector == nil {
		if o.injector, err = newInjector(o.host); err != nil {
			return err
		}
	}
	var at netip.AddrPort
	if len(p.probes.Accept) > 0 {
		at = netip.AddrPortFrom(p.address(), p.probes.Port)
	}
	if err := o.listen(at); err != nil {
		return err
	}
	o.policy = p
	if !p.probes.Accepts(config.AcceptProbes) {
		o.closeInjector()
	}
	if !p.probes.Accepts(config.AcceptMarks) {
		return o.tap.liftMarks()
	}
	return nil
}

// listen moves to an address, or with none stops.
func (o *orders) listen(at netip.AddrPort) error {
	if at == o.at {
		return nil
	}
	var socket *net.UDPConn
	if at.IsValid() {
		err := o.host.ns.Do(func() (err error) {
			socket, err = net.ListenUDP("udp", net.UDPAddrFromAddrPort(at))
			return err
		})
		if err != nil {
			return fmt.Errorf("cannot take orders: %w", err)
		}
		_ = socket.SetReadBuffer(2 << 20)
		o.listening.Go(func() { o.serve(socket) })
	}
	if o.socket != nil {
		_ = o.socket.Close()
	}
	o.socket, o.at = socket, at
	return nil
}

func (o *orders) serve(socket *net.UDPConn) {
	for b := make([]byte, 1<<16); ; {
		n, from, err := socket.ReadFromUDPAddrPort(b)
		if err != nil {
			return
		}
		if answer := o.take(b[:n], from); answer != nil {
			_, _ = socket.WriteToUDPAddrPort(answer, from) // the sender asks again
		}
	}
}

// take obeys or refuses one message, and returns the answer if there is one.
// What is not signed, or is a replay, gets none.
func (o *orders) take(message []byte, from netip.AddrPort) []byte {
	o.mu.Lock()
	defer o.mu.Unlock()
	p, now := o.policy, monotonic()
	if o.socket == nil {
		return nil
	}
	in, err := order.Open(p.key, message)
	if err == nil && in.Kind != order.Hello {
		err = o.gate.Admit(&in, now, p.probes.Rate)
	}
	if err != nil {
		o.refuse(from, err)
		return nil
	}
	answer := order.Order{Kind: order.Answer, Node: o.gate.Node, Boot: o.gate.Boot, Deadline: now, ID: in.ID}
	switch in.Kind {
	case order.Hello:
		answer.Body = order.Terms{Probes: o.injector != nil, Marks: p.probes.Accepts(config.AcceptMarks), Rate: p.probes.Rate}.Append(nil)
		return answer.Seal(p.key)
	case order.Mark:
		if err := o.mark(in.Body, now); err != nil {
			o.refuse(from, err)
			answer.Body = []byte(err.Error())
		}
		return answer.Seal(p.key)
	case order.Inject:
		err = o.inject(in.Body)
	default:
		err = errors.New("the kind of order is not known")
	}
	if err != nil {
		o.refuse(from, err)
	}
	return nil
}

func (o *orders) inject(ip []byte) error {
	if o.injector == nil {
		return errors.New("this agent does not accept probes")
	}
	if !order.Harmless(o.policy.key, o.policy.probes.Port, ip) {
		return errors.New("the packet is not a probe that hosts discard")
	}
	err := o.injector.inject(ip)
	o.injected += uint64(flag(err == nil))
	return err
}

func (o *orders) mark(body []byte, now int64) error {
	if !o.policy.probes.Accepts(config.AcceptMarks) {
		return errors.New("this agent does not accept marks")
	}
	text, length, err := order.ParseMark(body)
	if err != nil {
		return err
	}
	expr, err := filter.Parse(text, o.policy.config)
	if err != nil {
		return err
	}
	matches, err := expr.Matches(config.MaxMarkRules)
	if err != nil {
		return err
	}
	// A mark that is lifted lasts out its fringe, as other nodes may lift it sooner.
	err = o.tap.mark(text, matches, now, now+max(int64(length), fringe))
	o.marked += uint64(flag(err == nil && length > 0))
	return err
}

func (o *orders) refuse(from netip.AddrPort, why error) {
	if o.refused++; time.Since(o.warned) > refusalPause {
		o.warned = time.Now()
		o.warn(fmt.Sprintf("refused an order from %s: %v", from.Addr(), why))
	}
}

// entrance returns the ifindex by which probes come in, or 0.
func (o *orders) entrance() uint32 {
	o.mu.Lock()
	defer o.mu.Unlock()
	if o.injector == nil {
		return 0
	}
	return o.injector.ifindex
}

func (o *orders) addStats(s *Stats) {
	o.mu.Lock()
	defer o.mu.Unlock()
	s.ProbesInjected, s.MarksSet, s.OrdersRefused = o.injected, o.marked, o.refused
}

func (o *orders) closeInjector() {
	if o.injector != nil {
		o.injector.close()
		o.injector = nil
	}
}

func (o *orders) close() {
	o.mu.Lock()
	_ = o.listen(netip.AddrPort{})
	o.closeInjector()
	o.mu.Unlock()
	o.listening.Wait()
}
