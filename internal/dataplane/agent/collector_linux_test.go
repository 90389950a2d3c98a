package agent_test

import (
	"bytes"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
)

// collector keeps the agents' datagrams, to put them through the real pipeline.
type collector struct {
	mu        sync.Mutex
	datagrams []model.Frame
}

// closeUp makes the datagrams so far arrive together, so that a node which the machine keeps
// waiting is not too late with its postcards to have them joined.
func (c *collector) closeUp() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for i := range c.datagrams {
		c.datagrams[i].Time = c.datagrams[0].Time.Add(time.Duration(i) * time.Microsecond)
	}
}

func (c *collector) receive(payload []byte) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.datagrams = append(c.datagrams, model.Frame{Time: model.TimeOf(time.Now()), Data: bytes.Clone(payload)})
}

// findings is what the reports say of traffic to some ports, and of all drops.
type findings struct {
	packets, lost uint64
	delay         model.Histogram
	kinds         map[model.DelayKind]bool
	// paths counts timed packets by path, as "node:in/out" for each step.
	paths map[string]uint64
	// drops counts reported drops by "node/port reason".
	drops map[string]uint64
}

func (c *collector) findings(t testing.TB, ports ...uint16) *findings {
	c.mu.Lock()
	defer c.mu.Unlock()
	f := &findings{kinds: map[model.DelayKind]bool{}, paths: map[string]uint64{}, drops: map[string]uint64{}}
	front := pipeline.NewFront(&config.Config{}, func(b *model.Batch) {
		for i := range b.Flows {
			if r := &b.Flows[i]; slices.Contains(ports, r.Flow.DstPort) {
				f.addRow(r)
			}
		}
		for _, e := range b.Events {
			if e.Kind == model.DropEvent && !e.Inferred {
				place := e.At.Node.String()
				if e.At.Port != model.NoPort {
					place += "/" + strconv.Itoa(int(e.At.Port))
				}
				f.drops[place+" "+e.Reason] += e.Count
			}
		}
	})
	for _, d := range c.datagrams {
		front.Datagram(d.Time, model.Addr4([]byte{192, 0, 2, d.Data[7]}), d.Data)
		front.Advance(d.Time)
	}
	front.Close()
	if totals := front.Totals(); totals.Rejected > 0 {
		t.Fatalf("the collector rejected reports: %v", totals.Reasons)
	}
	return f
}

func (f *findings) addRow(r *model.FlowRow) {
	f.packets += r.Packets
	f.lost += r.Lost
	f.delay.Merge(&r.Delay)
	if r.Packets > 0 {
		var steps []string
		for _, s := range r.Path.Steps {
			steps = append(steps, fmt.Sprintf("%s:%d/%d", s.Node, int32(s.In), int32(s.Out)))
		}
		f.paths[strings.Join(steps, " ")] += r.Delay.Count
		f.kinds[r.DelayKind] = true
	}
}
