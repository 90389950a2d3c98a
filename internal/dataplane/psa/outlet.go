package psa

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"sync/atomic"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/reshuffle"
	"github.com/hopsight/hopsight/internal/model"
)

// sendPatience bounds the wait for a full socket. Reports are numbered, so the
// collector knows of any that are given up.
const sendPatience = 200 * time.Millisecond

// outlet sends reports to the collector, or shares them among several.
type outlet struct {
	socket    *net.UDPConn
	collector netip.AddrPort
	shares    *reshuffle.Reshuffler
	divert    func([]byte)
	opened    time.Time

	datagrams, failures atomic.Uint64
}

func openOutlet(o *Options) (*outlet, error) {
	out := &outlet{divert: o.Send, opened: time.Now()}
	var shared reshuffle.Options
	if out.divert == nil {
		if o.Node.agent.Collector == "" {
			return nil, errors.New(`the config's "agent" section has no "collector"`)
		}
		names, err := config.ParseCollectors(o.Node.agent.Collector)
		if err != nil {
			return nil, fmt.Errorf("the collector: %w", err)
		}
		shared = reshuffle.Options{Collectors: names, DeadAfter: o.Node.config.Serve.DeadAfter}
		if shared.Addrs, err = reshuffle.Resolve(names); err != nil {
			return nil, err
		}
		out.collector = shared.Addrs[0]
	}
	err := o.Namespace.Do(func() (err error) {
		if out.socket, err = net.ListenUDP("udp", nil); err == nil && len(shared.Addrs) > 1 {
			out.shares, err = reshuffle.New(shared)
		}
		return err
	})
	if err != nil {
		out.close()
		return nil, fmt.Errorf("prepare to report: %w", err)
	}
	return out, nil
}

func (o *outlet) now() model.Time { return model.Time(time.Since(o.opened)) }

func (o *outlet) send(payload []byte) {
	switch {
	case o.divert != nil:
		o.divert(payload)
	case o.shares != nil:
		o.shares.Datagram(o.now(), 0, model.Addr{}, payload)
	case !o.write(payload, o.collector):
		o.failures.Add(1)
		return
	}
	o.datagrams.Add(1)
}

func (o *outlet) write(payload []byte, to netip.AddrPort) bool {
	_ = o.socket.SetWriteDeadline(time.Now().Add(sendPatience))
	_, err := o.socket.WriteToUDPAddrPort(payload, to)
	return err == nil
}

func (o *outlet) flush() {
	if o.shares == nil {
		return
	}
	o.shares.Advance(o.now())
	o.shares.Flush()
	var failed uint64
	for _, m := range o.shares.Members() {
		failed += m.Failed
	}
	o.failures.Store(failed)
}

func (o *outlet) close() {
	if o.flush(); o.shares != nil {
		o.shares.Close()
	}
	if o.socket != nil {
		_ = o.socket.Close()
	}
}
