package pipeline

import (
	"encoding/json"
	"fmt"
	"hash/crc32"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

const faulty = `
duration: 5s
topology: {kind: leaf-spine, leaves: 2, spines: 1, speed: 10Mbit/s}
hosts: [{name: a, at: leaf1, address: 10.1.0.1}, {name: b, at: leaf2, address: 10.2.0.1}]
slos: [{name: all, loss: 1%, latency: {p95: 20ms}}]
traffic: [{from: a, to: b, rate: 4Mbit/s, connections: 3}]
faults:
  - {kind: blackhole, at: spine1, towards: leaf2, start: 1s, end: 2s}
  - {kind: slow-hop, at: spine1, towards: leaf2, start: 3s, end: 4s, delay: 40ms}
`

func TestTwoCoresGiveWhatOneDoes(t *testing.T) {
	sc, err := scenario.Parse("scenario", []byte(faulty))
	if err != nil {
		t.Fatal(err)
	}
	for _, telemetry := range []sim.Telemetry{sim.Pathwise, sim.INTMD, sim.INTXD, sim.Mirrors} {
		var results [2]string
		for i := range results {
			rows := crc32.NewIEEE()
			e := NewEngine(Options{Config: sc.Config(), OnBatch: func(b *model.Batch) {
				if err := json.NewEncoder(rows).Encode(b); err != nil {
					t.Error(err)
				}
			}})
			if i == 1 {
				e.useTwoCores()
			}
			// The second run steps the clock back, which starts a new front.
			for _, start := range []time.Duration{2 * time.Hour, time.Hour} {
				s, err := sim.New(sc, sim.Options{Seed: 1, Telemetry: telemetry, Start: model.Time(start), OnFrame: e.Frame})
				if err != nil {
					t.Fatal(err)
				}
				s.Run()
			}
			r := e.Close()
			text, err := json.Marshal(r)
			if results[i] = fmt.Sprintf("rows %x, %s", rows.Sum32(), text); err != nil || len(r.Incidents) == 0 {
				t.Fatalf("%s gives %s, %v", telemetry, text, err)
			}
		}
		if results[0] != results[1] {
			t.Errorf("%s on one core gives\n%s\nand on two\n%s", telemetry, results[0], results[1])
		}
	}
}
