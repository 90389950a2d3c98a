package server_test

import (
	"bytes"
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/ingest/receive"
	"github.com/hopsight/hopsight/internal/ingest/source"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/replay"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/server"
	"github.com/hopsight/hopsight/internal/sim"
	"github.com/hopsight/hopsight/internal/store"
)

// The scenarios are slow networks, so that a busy test machine keeps up.
const network = `
duration: 6s
topology: {kind: leaf-spine, leaves: 3, spines: 1, speed: 10Mbit/s, queue: 300}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: backup, at: leaf2, address: 10.2.0.1}
  - {name: checkout, at: leaf3, address: 10.3.0.1, proto: tcp, port: 443}
  - {name: storage, at: leaf3, address: 10.3.0.2, proto: tcp, port: 2049}
slos:
  - {name: checkout, match: {dst: 10.3.0.1}, latency: {p95: 20ms}}
traffic:
  - {from: web, to: checkout, rate: 3Mbit/s, connections: 2}
`

const (
	healthy = network + `  - {from: backup, to: storage, rate: 1Mbit/s}`
	burst   = network + `  - {from: backup, to: storage, rate: 1Mbit/s, bursts: [{start: 3s, end: 3.8s, rate: 9Mbit/s}]}`
	slowHop = healthy + "\nfaults: [{kind: slow-hop, at: spine1, towards: leaf3, start: 3s, end: 4s, delay: 40ms}]"
)

// run is what a simulated network sent to its collector.
type run struct {
	config  *config.Config
	start   model.Time
	frames  []model.Frame
	packets []receive.Packet
}

func tomorrow() model.Time { return model.TimeOf(time.Now().Add(24 * time.Hour)).Floor(time.Minute) }

func simulate(t testing.TB, text string, telemetry sim.Telemetry, start model.Time) *run {
	t.Helper()
	sc, err := scenario.Parse("scenario", []byte(text))
	check(t, err)
	r := &run{config: sc.Config(), start: start}
	s, err := sim.New(sc, sim.Options{
		Seed: 1, Telemetry: telemetry, Start: start,
		OnFrame: func(f *model.Frame) {
			r.frames = append(r.frames, *f)
			r.frames[len(r.frames)-1].Data = slices.Clone(f.Data)
		},
		OnDatagram: func(at model.Time, from model.Addr, payload []byte) {
			r.packets = append(r.packets, receive.Packet{Time: at, From: from, Data: slices.Clone(payload)})
		},
	})
	check(t, err)
	s.Run()
	if len(r.packets) == 0 { // as a raw socket gives them
		const ethernetHeader = 14
		for _, f := range r.frames {
			r.packets = append(r.packets, receive.Packet{Time: f.Time, Data: f.Data[ethernetHeader:], IP: true})
		}
	}
	return r
}

func (r *run) payloads() (all [][]byte) {
	for _, p := range r.packets {
		all = append(all, p.Data)
	}
	return all
}

func (r *run) from(offset time.Duration) *run {
	later := *r
	later.packets = slices.DeleteFunc(slices.Clone(r.packets), func(p receive.Packet) bool { return p.Time < r.start.Add(offset) })
	return &later
}

func (r *run) feed(s *server.Server, until model.Time) {
	for i := 0; i < len(r.packets) && r.packets[i].Time < until; i++ {
		s.Feed(&r.packets[i])
	}
}

// capture writes the run to a file, and returns that with what analyze makes of it.
func (r *run) capture(t testing.TB) (string, *pipeline.Result) {
	t.Helper()
	var file bytes.Buffer
	w := source.NewWriter(&file)
	for _, f := range r.frames {
		check(t, w.Write(f.Time, f.Data))
	}
	check(t, w.Flush())
	path := filepath.Join(t.TempDir(), "reports.pcap")
	check(t, os.WriteFile(path, file.Bytes(), 0o600))
	result, err := pipeline.Analyze(t.Context(), []string{path}, pipeline.Options{Config: r.config})
	check(t, err)
	return path, result
}

func incidents(t testing.TB, s *server.Server) []model.Incident {
	t.Helper()
	return ask[query.Status](t, s.URL(), "status").Incidents
}

// gist is what must not depend on the jitter of a real network.
func gist(all []model.Incident) (text string) {
	for _, in := range all {
		text += fmt.Sprintf("%s at %s:", in.Cause, in.At)
		for _, b := range in.Breaches {
			text += fmt.Sprintf(" %s broke %s;", b.SLO, b.Target)
		}
		for _, c := range in.Culprits {
			text += fmt.Sprintf(" %s did it;", c.FlowLabel)
		}
		text += "\n"
	}
	return text
}

func TestAReplayOverLoopbackGivesTheIncidentsOfAnalyze(t *testing.T) {
	t.Parallel()
	var all sync.WaitGroup // they mostly wait, so all run at once
	for _, c := range []struct {
		name, scenario string
		telemetry      sim.Telemetry
	}{{"burst", burst, sim.Pathwise}, {"burst", burst, sim.INTMD}, {"slow hop", slowHop, sim.INTXD}} {
		all.Go(func() {
			t.Run(fmt.Sprint(c.name, " by ", c.telemetry), func(t *testing.T) {
				run := simulate(t, c.scenario, c.telemetry, 0)
				path, want := run.capture(t)
				if len(want.Incidents) != 1 {
					t.Fatalf("analyze found:\n%s", gist(want.Incidents))
				}
				inRealTime(t, func() error { return replayFinds(t, run.config, path, gist(want.Incidents)) })
			})
		})
	}
	all.Wait()
}

func replayFinds(t *testing.T, cfg *config.Config, capture, want string) error {
	s := start(t, server.Options{Config: cfg, Flags: config.Serve{Data: t.TempDir()}})
	frames, err := source.Open([]string{capture}, nil, func(text string) { t.Error(text) })
	check(t, err)
	defer func() { _ = frames.Close() }()
	sent, err := replay.Run(t.Context(), frames, replay.Options{To: s.Addrs()[0], Speed: 1, Warn: func(text string) { t.Log(text) }})
	check(t, err)
	var got []model.Incident
	ended := time.Now()
	eventually(t, "the incidents have closed", func() bool {
		got = incidents(t, s)
		return (len(got) > 0 || time.Since(ended) > 15*time.Second) && !slices.ContainsFunc(got, func(in model.Incident) bool { return in.Open })
	})
	if gist(got) != want {
		return fmt.Errorf("serve found:\n%sanalyze found:\n%s", gist(got), want)
	}
	if in := ask[query.Doctor](t, s.URL(), "doctor").Intake; in.Used != sent.Sent {
		return fmt.Errorf("of %d datagrams: %+v", sent.Sent, in)
	}
	return nil
}

func TestTheSameArrivalTimesGiveTheSameIncidentsToTheLetter(t *testing.T) {
	for _, telemetry := range []sim.Telemetry{sim.Pathwise, sim.INTMD, sim.INTXD, sim.Mirrors} {
		t.Run(string(telemetry), func(t *testing.T) {
			text := burst
			if telemetry == sim.Mirrors { // they carry no delays
				text = healthy + "\nfaults: [{kind: blackhole, at: spine1, towards: leaf3, start: 1s, end: 2s}]"
			}
			run := simulate(t, text, telemetry, tomorrow())
			_, result := run.capture(t)

			var s *server.Server
			var got []model.Incident
			var broke, shown model.Time
			s = start(t, server.Options{
				Config: run.config,
				OnWindow: func(w model.Window) {
					if w.State == model.Broken && broke == 0 {
						broke = w.End
					}
				},
				OnIncident: func(in model.Incident) {
					if shown == 0 {
						shown = s.EventTime()
					}
					got = append(slices.DeleteFunc(got, func(old model.Incident) bool { return old.ID == in.ID }), in)
				},
			})
			s.StartAt(run.packets[0].Time)
			run.feed(s, store.Always.End)
			check(t, s.Close())

			for i := range got {
				got[i].Evidence = slices.DeleteFunc(got[i].Evidence, func(line string) bool { return line == server.CutShort })
			}
			gotText, err := json.Marshal(got)
			check(t, err)
			wantText, err := json.Marshal(result.Incidents)
			check(t, err)
			if len(got) == 0 || !bytes.Equal(gotText, wantText) {
				t.Errorf("serve found\n%s\nanalyze found\n%s", gotText, wantText)
			}
			if wait := shown.Sub(broke) + server.ClockLag; telemetry != sim.Mirrors && wait > 2*time.Second {
				t.Errorf("the incident showed %v after its window", wait)
			}
		})
	}
}

func TestACaptureIsServedInPlaceOfLiveTraffic(t *testing.T) {
	run := simulate(t, burst, sim.INTMD, 0)
	path, want := run.capture(t)
	s := start(t, server.Options{Config: run.config, Read: []string{path}})
	if got := incidents(t, s); len(got) == 0 || gist(got) != gist(want.Incidents) || len(s.Addrs()) > 0 {
		t.Errorf("listening on %v, it serves:\n%s", s.Addrs(), gist(got))
	}
}
