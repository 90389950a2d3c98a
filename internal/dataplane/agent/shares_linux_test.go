package agent_test

import (
	"net"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/wire/relay"
)

func TestAnAgentSharesItsReportsBetweenCollectors(t *testing.T) {
	n := newNetwork(t)
	var names []string
	var items [2]atomic.Int64
	var readers sync.WaitGroup
	defer readers.Wait()
	for i := range items {
		var conn *net.UDPConn
		n.must(n.r1.Do(func() (err error) {
			conn, err = net.ListenUDP("udp4", &net.UDPAddr{IP: net.IPv4(127, 0, 0, 1)})
			return err
		}))
		defer conn.Close()
		names = append(names, conn.LocalAddr().String())
		readers.Go(func() {
			for b := make([]byte, 2000); ; {
				size, err := conn.Read(b)
				if err != nil {
					return
				}
				var h relay.Header
				for body, err := h.Parse(b[:size]); err == nil && h.Kind == relay.Bundle && len(body) > 0; items[i].Add(1) {
					body, err = new(relay.Item).Parse(body)
				}
			}
		})
	}
	cfg := n.config(domain{settings: "mode: postcards"})
	cfg.Agent.Collector = strings.Join(names, ",")
	a, err := agent.Start(agent.Options{Config: cfg, Node: "r1", Namespace: n.r1})
	n.must(err)
	defer func() { n.must(a.Close()) }()
	const flows = 40
	n.must(n.a.Do(func() error {
		for port := range flows {
			conn, err := net.DialUDP("udp4", nil, &net.UDPAddr{IP: b4.AsSlice(), Port: 9100 + port})
			if err != nil {
				return err
			}
			_, _ = conn.Write(payload(100))
			_ = conn.Close()
		}
		return nil
	}))
	n.eventually("each collector has a share of the postcards", func() bool {
		time.Sleep(20 * time.Millisecond)
		return items[0].Load() > 0 && items[1].Load() > 0 && items[0].Load()+items[1].Load() >= flows
	})
}
