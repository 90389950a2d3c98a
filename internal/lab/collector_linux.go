package lab

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"

	"golang.org/x/net/netutil"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/store/memory"
)

const (
	historyBytes = 256 << 20
	maxVisitors  = 256
)

// collector is the live server. It runs inside the lab on its usual ports, and
// a door on the machine's loopback leads to its page and API.
type collector struct {
	door   net.Listener
	server *server.Server
}

func (c *collector) openDoor(address string) error {
	at, err := net.ResolveTCPAddr("tcp", cmp.Or(address, "127.0.0.1:0"))
	if err != nil {
		return fmt.Errorf("cannot serve the page on %s: %w", address, err)
	}
	if !at.IP.IsLoopback() {
		return fmt.Errorf("a lab's page has no token, so it is served only on loopback, and not on %s", address)
	}
	door, err := net.ListenTCP("tcp", at)
	if err != nil {
		return fmt.Errorf("cannot serve the page on %s: %w", at, errors.Unwrap(err))
	}
	c.door = netutil.LimitListener(door, maxVisitors)
	return nil
}

func (c *collector) url() string { return "http://" + c.door.Addr().String() }

func (c *collector) start(ctx context.Context, ns *namespace.Namespace, cfg *config.Config, page http.Handler) error {
	err := ns.Do(func() (err error) {
		c.server, err = server.Start(ctx, server.Options{Config: cfg, Store: memory.New(historyBytes), Page: page})
		return err
	})
	if err != nil {
		return fmt.Errorf("start the collector: %w", err)
	}
	go func() {
		for {
			outside, err := c.door.Accept()
			if err != nil {
				return
			}
			go relay(outside, ns)
		}
	}()
	return nil
}

func relay(outside net.Conn, ns *namespace.Namespace) {
	defer outside.Close()
	var inside net.Conn
	if ns.Do(func() (err error) { inside, err = net.Dial("tcp", api.DefaultAddr); return err }) != nil {
		return
	}
	go func() {
		_, _ = io.Copy(inside, outside)
		_ = inside.Close()
	}()
	_, _ = io.Copy(outside, inside)
}

func (c *collector) close() (err error) {
	if c.door != nil {
		err = c.door.Close()
	}
	if c.server != nil {
		err = errors.Join(err, c.server.Close())
	}
	return err
}
