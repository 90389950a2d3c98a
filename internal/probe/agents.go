package probe

import (
	"context"
	"crypto/rand"
	"encoding/binary"
	"errors"
	"fmt"
	"net"
	"net/netip"
	"os"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/wire/order"
)

const (
	// orderLife leaves room under [order.MaxLife] for clocks that run at different rates.
	orderLife = order.MaxLife / 2
	patience  = time.Second
	tries     = 5
)

// agents holds a command's dealings with agents.
type agents struct {
	key   *order.Key
	known map[uint32]*agent
}

// agent is one that has answered.
type agent struct {
	order.Terms
	key    order.Key
	socket *net.UDPConn
	id     uint32
	boot   [16]byte
	// clock is the agent's at the time heard.
	clock int64
	heard time.Time
}

func (as *agents) close() {
	for _, a := range as.known {
		_ = a.socket.Close()
	}
	as.known = nil
}

func (as *agents) loadKey(cfg *config.Config) error {
	if as.key != nil {
		return nil
	}
	secret, err := cfg.Probes.Secret()
	if err == nil {
		as.key, as.known = new(order.NewKey(secret)), map[uint32]*agent{}
	}
	return err
}

// greet learns an agent's boot id and clock. The key must be loaded.
func (as *agents) greet(ctx context.Context, cfg *config.Config, id uint32, n *config.Node) (*agent, error) {
	at := netip.AddrPortFrom(n.Address, cfg.Probes.WithDefaults().Port)
	socket, err := net.DialUDP("udp", nil, net.UDPAddrFromAddrPort(at))
	if err != nil {
		return nil, fmt.Errorf("cannot reach the agent on %s: %w", cfg.NodeName(n.ID), err)
	}
	a := &agent{key: *as.key, socket: socket, id: id}
	answer, err := a.ask(ctx, order.Hello, nil)
	if err == nil && answer.Node != id {
		err = fmt.Errorf("that is the address of node %d", answer.Node)
	}
	if err != nil {
		_ = socket.Close()
		return nil, fmt.Errorf("the agent on %s, at UDP %s: %w", cfg.NodeName(n.ID), at, err)
	}
	a.Terms, a.boot, a.clock, a.heard = order.ParseTerms(answer.Body), answer.Boot, answer.Deadline, time.Now()
	return a, nil
}

// order returns a new order that this agent will take for a few seconds.
func (a *agent) order(kind order.Kind, body []byte) order.Order {
	var id [8]byte
	_, _ = rand.Read(id[:]) // it never fails
	return order.Order{
		Kind: kind, Node: a.id, Boot: a.boot, Deadline: a.clock + int64(time.Since(a.heard)+orderLife),
		ID: binary.BigEndian.Uint64(id[:]), Body: body,
	}
}

var errSilent = errors.New(`no answer; it answers only in mirrors mode, with "accept" under "probes", and to the same key`)

// ask sends an order until it is answered. Each try is a new order, so it must do no harm twice.
func (a *agent) ask(ctx context.Context, kind order.Kind, body []byte) (order.Order, error) {
	b, asked := make([]byte, 4096), map[uint64]bool{}
	for range tries {
		o := a.order(kind, body)
		asked[o.ID] = true
		_, err := a.socket.Write(o.Seal(a.key))
		_ = a.socket.SetReadDeadline(time.Now().Add(patience))
		for err == nil {
			var n int
			n, err = a.socket.Read(b)
			if answer, bad := order.Open(a.key, b[:n]); bad == nil && answer.Kind == order.Answer && asked[answer.ID] {
				return answer, nil
			}
		}
		if ctx.Err() != nil {
			return order.Order{}, ctx.Err()
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return order.Order{}, fmt.Errorf("%w (%w)", errSilent, errors.Unwrap(err))
		}
	}
	return order.Order{}, errSilent
}
