package cluster_test

import (
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

// The network is slow, so that a busy test machine keeps up. It has enough
// connections for every collector to get some.
const network = `
duration: 6s
topology: {kind: leaf-spine, leaves: 3, spines: 1, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: backup, at: leaf2, address: 10.2.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
slos:
  - {name: checkout, match: {dst: 10.3.0.1}, latency: {p95: 20ms}, loss: 1%}
traffic:
  - {from: web, to: checkout, rate: 3Mbit/s, connections: 16}
`

const (
	healthy   = network + `  - {from: backup, to: storage, rate: 1Mbit/s}`
	burst     = network + `  - {from: backup, to: storage, rate: 1Mbit/s, bursts: [{start: 3s, end: 3.8s, rate: 9Mbit/s}]}`
	blackhole = healthy + "\nfaults: [{kind: blackhole, at: leaf1, towards: spine1, start: 3s, end: 4.5s}]"
)

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func eventually(t testing.TB, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(200 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never came about that " + what)
		}
	}
}

// run is what a simulated network sent.
type run struct {
	config *config.Config
	frames []model.Frame
}

func simulate(t testing.TB, text string, telemetry sim.Telemetry) *run {
	t.Helper()
	sc, err := scenario.Parse("scenario", []byte(text))
	check(t, err)
	r := &run{config: sc.Config()}
	s, err := sim.New(sc, sim.Options{Seed: 1, Telemetry: telemetry, OnFrame: func(f *model.Frame) {
		r.frames = append(r.frames, *f)
		r.frames[len(r.frames)-1].Data = slices.Clone(f.Data)
	}})
	check(t, err)
	s.Run()
	return r
}

func (r *run) analyze() *pipeline.Result {
	e := pipeline.NewEngine(pipeline.Options{Config: r.config})
	for i := range r.frames {
		e.Frame(&r.frames[i])
	}
	return e.Close()
}

// gist is what must not depend on the jitter of a real network.
func gist(all []model.Incident) (text string) {
	for _, in := range all {
		var parts []string
		for _, b := range in.Breaches {
			parts = append(parts, fmt.Sprintf("%s broke %s", b.SLO, b.Target))
		}
		for _, c := range in.Culprits {
			parts = append(parts, fmt.Sprintf("%s did it", c.FlowLabel))
		}
		slices.Sort(parts)
		text += fmt.Sprintf("%s: %s at %s: %q\n", in.ID, in.Cause, in.At, parts)
	}
	return text
}
