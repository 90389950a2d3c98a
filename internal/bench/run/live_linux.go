package main

import (
	"context"
	"errors"
	"fmt"
	"net/netip"
	"os"
	"strings"
	"time"

	"github.com/hopsight/hopsight/internal/bench"
	"github.com/hopsight/hopsight/internal/bench/traffic"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/store"
	"github.com/hopsight/hopsight/internal/store/local"
)

// The rates are about what one core can send.
const (
	socketRate = 120_000
	xdpRate    = 450_000
	// serveTime takes in the first merge of segments.
	serveTime = 20 * time.Second
	peerTime  = 8 * time.Second
	drainTime = 300 * time.Millisecond
)

// offer sends for a time from a namespace, and returns how many datagrams that was.
func (s *session) offer(from *namespace.Namespace, to string, stream traffic.Stream, perSecond int, length time.Duration) (int64, error) {
	sender, err := bench.NewSender(from, to, perSecond)
	if err != nil {
		return 0, err
	}
	// On loopback the datagrams go one by one, or they would also arrive as one.
	sender.Stream, sender.Segmented = stream, from != nil
	ctx, cancel := context.WithTimeout(s.ctx, scaled(length))
	defer cancel()
	err = errors.Join(sender.Run(ctx), sender.Conn.Close())
	time.Sleep(drainTime)
	return sender.Sent.Load(), err
}

// serve returns the CPU of a collector's whole life for each report that it
// stored, in ns, and says what it stored.
func (s *session) serve(from, in *namespace.Namespace, load traffic.Load, length time.Duration, args ...string) (float64, string, error) {
	dir, err := os.MkdirTemp(s.dir, "data")
	if err != nil {
		return 0, "", err
	}
	c, err := bench.Serve(s.ctx, in, append(args, "--data", dir, "--config", s.config)...)
	if err != nil {
		return 0, "", err
	}
	sent, err := s.offer(from, c.UDP, traffic.Reports(load), load.PerSecond, length)
	doctor, unanswered := c.Doctor()
	if err = errors.Join(err, unanswered, c.Stop()); err != nil {
		return 0, "", err
	}
	for _, f := range doctor.Findings {
		if strings.Contains(f.Problem, "XDP") {
			return 0, "", errors.New(f.Problem)
		}
	}
	history, err := local.Open(dir, local.Options{})
	if err != nil {
		return 0, "", err
	}
	var rows, stored float64
	err = errors.Join(history.Flows(s.ctx, store.Scan{Span: store.Always}, func(r *model.FlowRow) error {
		rows, stored = rows+1, stored+float64(r.Packets)
		return nil
	}), history.Close())
	if rows == 0 {
		return 0, "", errors.Join(err, errors.New("nothing was stored"))
	}
	return float64(bench.CPU(c.Cmd)) / stored, fmt.Sprintf("%.0f,000 a second, %.1f%% stored, %.1f a row",
		float64(sent)/scaled(length).Seconds()/1000, 100*stored/float64(sent), stored/rows), err
}

func (s *session) sockets() error {
	load := traffic.Load{Flows: flows, PerSecond: socketRate, PerRow: perRow + 1} // a few straddle two rows
	profiling("sockets")
	ours, account, err := s.serve(nil, nil, load, serveTime, "--listen", "127.0.0.1:0")
	if err != nil {
		return err
	}
	s.row("`serve` on sockets", ours, account, "", false)
	loop, err := s.loop(load)
	if err != nil {
		return err
	}
	s.row("A loop that only receives", loop, fmt.Sprintf("`serve` takes %.2f times as much", ours/loop), "at most 1.6", ours/loop <= 1.6)
	if err := s.goflow2(load, ours); err != nil {
		return err
	}
	profiling("sockets-one-a-row")
	single, account, err := s.serve(nil, nil, traffic.Load{Flows: flows, PerSecond: 50_000, PerRow: 1}, serveTime, "--listen", "127.0.0.1:0")
	if err == nil {
		s.row("`serve` on sockets, one report a row", single, account, "", false)
	}
	return err
}

func (s *session) xdp() (err error) {
	if os.Geteuid() != 0 {
		s.note("XDP was not run, as it needs root.")
		return nil
	}
	var ends [2]*namespace.Namespace
	for i := range ends {
		if ends[i], err = namespace.Create(namespace.UniqueName("hs-bench")); err != nil {
			return err
		}
		defer func() { err = errors.Join(err, ends[i].Delete()) }()
	}
	from, in := ends[0], ends[1]
	err = errors.Join(namespace.Connect(from, "out", in, "in", 1500),
		from.AddAddress("out", netip.MustParsePrefix("192.0.2.1/24")), in.AddAddress("in", netip.MustParsePrefix("192.0.2.2/24")))
	if err != nil {
		return err
	}
	profiling("xdp")
	load := traffic.Load{Flows: flows, PerSecond: xdpRate, PerRow: perRow + 1}
	ours, account, err := s.serve(from, in, load, serveTime, "--listen", "192.0.2.2:32766", "--xdp", "in")
	if err == nil {
		s.row("`serve --xdp`", ours, account, "at most 0.6 µs", ours <= 600)
	}
	return err
}
