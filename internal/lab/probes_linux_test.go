package lab_test

import (
	"fmt"

	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/probe"
	"github.com/hopsight/hopsight/internal/query"
)

// mirrored is a lab whose only telemetry is mirrors.
type mirrored struct {
	name, api, config string
}

func mirroredLab(t *testing.T) *mirrored {
	file, name := smallLab(t)
	err := os.WriteFile(file, []byte(`
duration: 10m
telemetry: {sample: 2}
topology: {kind: leaf-spine, leaves: 2, spines: 2, speed: 100Mbit/s, queue: 2000}
hosts:
  - {name: web, at: leaf1, address: 10.1.0.1}
  - {name: shop, at: leaf2, address: 10.2.0.1, proto: tcp, port: 443}
  - {name: db, at: leaf2, address: 10.2.0.2, proto: tcp, port: 5432}
  - {name: idle, at: leaf2, address: 10.2.0.3}
traffic:
  - {from: web, to: shop, rate: 3Mbit/s, size: 200, connections: 64}
  - {from: web, to: db, rate: 100kbit/s, size: 200}
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	hopsight(t, 0, "lab", "up", file, "--name", name, "--telemetry", "mirrors", "--full", "--for", "5m")
	eventually(t, "packets are delivered", delivers(name))
	status, err := lab.Look(name)
	if err != nil {
		t.Fatal(err)
	}
	m := &mirrored{name, status.URL + "/api/v1/", filepath.Join("/run/hopsight-lab", name, lab.ConfigFile)}
	eventually(t, "paths are known", func() bool { return strings.Contains(get(t, m.api+"journeys?verdict=delivered"), "leaf2") })
	return m
}

func (m *mirrored) exec(t *testing.T, code int, place string, args ...string) string {
	t.Helper()
	out, _ := hopsight(t, code, append([]string{"lab", "exec", "--name", m.name, place}, args...)...)
	return out
}

func (m *mirrored) run(t *testing.T, code int, args ...string) string {
	t.Helper()
	return m.exec(t, code, "collector", slices.Concat([]string{filepath.Join(binaryDir, "hopsight")}, args, []string{"--config", m.config})...)
}

func (m *mirrored) probe(t *testing.T, code int, words string) probe.Report {
	t.Helper()
	r := decode[probe.Report](t, m.run(t, code, strings.Fields("probe "+words+" --json --rate 1000")...))
	t.Log(r.Verdict)
	return r
}

func (m *mirrored) fault(t *testing.T, text string) {
	t.Cleanup(func() { m.mend(t) })
	hopsight(t, 0, "lab", "fault", "--name", m.name, text)
}

func (m *mirrored) mend(t *testing.T) { hopsight(t, 0, "lab", "fault", "--name", m.name, "--clear") }

func link(at model.PlaceLabel) string { return at.Node + ">" + at.Next }

// found waits for an incident with a cause at a link.
func (m *mirrored) found(t *testing.T, cause model.Cause, at string) (id string) {
	var text string
	defer func() {
		if id == "" {
			t.Log(text)
		}
	}()
	eventually(t, fmt.Sprintf("a %s is found at %s", cause, at), func() bool {
		text = get(t, m.api+"incidents")
		for _, in := range decode[diagnosis](t, text).Incidents {
			if in.Cause == cause && link(in.At.PlaceLabel) == at {
				id = in.ID
			}
		}
		return id != ""
	})
	return id
}

func (m *mirrored) confirms(t *testing.T, words, id string, cause model.Cause, at string) probe.Report {
	r := m.probe(t, 1, words+" "+id)
	if r.Finding != cause || link(r.At) != at {
		t.Errorf("the probes found %q at %s, want %s at %s", r.Finding, link(r.At), cause, at)
	}
	m.hasEvidence(t, id, r)
	return r
}

func (m *mirrored) hasEvidence(t *testing.T, id string, r probe.Report) {
	evidence := decode[model.Incident](t, get(t, m.api+"incidents/"+id)).Evidence
	if n := strings.Count(strings.Join(evidence, "\n"), r.Verdict); n != 1 {
		t.Errorf("the verdict is %d times in %q", n, evidence)
	}
}

func TestMirrorsFindFaultsAndProbesConfirmThem(t *testing.T) {
	m := mirroredLab(t)
	t.Run("a route is followed, and the host discards the probes", func(t *testing.T) {
		for _, spine := range []string{"spine1", "spine2"} {
			r := m.probe(t, 0, "send udp web:40000 idle:53 --via "+spine)
			if want := []string{"leaf1", spine, "leaf2"}; len(r.Paths) != 1 || !slices.Equal(r.Paths[0].Nodes, want) || r.Paths[0].Probes != 5 {
				t.Errorf("the probes went %v, want 5 by %v", r.Paths, want)
			}
		}
		if r := m.probe(t, 0, "send udp web:40000 idle:53 --dry-run"); r.State != probe.Planned || r.Sent != 0 || len(r.Steps) != 1 {
			t.Errorf("the dry run gave %+v", r)
		}
		m.probe(t, 0, "send tcp web:40000 idle:22")
		counts := snmp(m.exec(t, 0, "idle", "cat", "/proc/net/snmp"))
		for name, want := range map[string]string{"Ip:InReceives": "15", "Udp:InCsumErrors": "10", "Tcp:InCsumErrors": "5", "Ip:OutRequests": "0"} {
			if counts[name] != want {
				t.Errorf("the host's %s is %s, want %s", name, counts[name], want)
			}
		}
	})
	t.Run("a mark ends by itself", func(t *testing.T) {
		trace := decode[query.Journeys](t, m.run(t, 0, "trace", "--mark", "dst host shop and tcp", "--for", "1s", "--limit", "1000", "--json"))
		var marked query.Journeys
		eventually(t, "marked packets are in history", func() bool {
			marked = decode[query.Journeys](t, get(t, m.api+"journeys?kept=marked&limit=1000"))
			return len(marked.Journeys) > 0
		})
		for _, j := range append(trace.Journeys, marked.Journeys...) {
			if j.Flow.DstName != "shop" {
				t.Fatalf("%v was marked", j.Flow)
			}
		}
		eventually(t, "no packet is marked", func() bool { return !strings.Contains(get(t, m.api+"journeys?kept=marked&since=3s"), "hops") })
	})
	if text := get(t, m.api+"incidents"); len(decode[diagnosis](t, text).Incidents) > 0 {
		t.Errorf("probes and marks raised an incident: %s", text)
	}
	t.Run("slow link", func(t *testing.T) {
		const flow = "latency tcp web:40000 shop:443 --slow 30ms"
		spine := m.probe(t, 0, flow).Links[0].To
		m.fault(t, "{kind: slow-hop, at: "+spine+", towards: leaf2, delay: 60ms}")
		r := m.probe(t, 1, flow)
		if link(r.At) != spine+">leaf2" || r.Links[0].Slow || r.Links[1].Least < 60*time.Millisecond {
			t.Errorf("the profile is %+v", r.Links)
		}
		if r := m.probe(t, 1, "link leaf2 "+spine+" --slow 30ms"); r.Links[0].Least < 60*time.Millisecond {
			t.Errorf("the bounce took %+v", r.Links)
		}
	})
	t.Run("loop", func(t *testing.T) {
		m.fault(t, "{kind: loop, at: leaf2, towards: spine1, match: {dst: 10.2.0.2}}")
		m.fault(t, "{kind: loop, at: leaf2, towards: spine2, match: {dst: 10.2.0.2}}")
		var in model.Incident
		eventually(t, "a loop is found", func() bool {
			for _, in = range decode[diagnosis](t, get(t, m.api+"incidents?cause=loop")).Incidents {
				return true
			}
			return false
		})
		if in.At.Node != "leaf2" {
			t.Errorf("the loop is placed at %s", in.At)
		}
		there := m.confirms(t, "loop", in.ID, model.Loop, link(in.At.PlaceLabel))
		m.mend(t)
		m.hasEvidence(t, in.ID, m.probe(t, 0, "loop "+in.ID))
		m.hasEvidence(t, in.ID, there)
	})
	t.Run("black hole for one flow in eight", func(t *testing.T) {
		m.fault(t, "{kind: blackhole, at: spine2, towards: leaf2, share: 12.5%}")
		id := m.found(t, model.Blackhole, "spine2>leaf2")
		if r := m.confirms(t, "drop", id, model.Blackhole, "spine2>leaf2"); !strings.Contains(r.Verdict, "tied to certain flows") {
			t.Error("the loss is not said to be tied to flows")
		}
		m.mend(t)
		m.probe(t, 0, "drop --count 20 "+id)
	})
	t.Run("link that loses 2%", func(t *testing.T) {
		m.fault(t, "{kind: lossy-link, at: leaf1, towards: spine1, share: 2%}")
		r := m.confirms(t, "drop --count 1500", m.found(t, model.LossyLink, "leaf1>spine1"), model.LossyLink, "leaf1>spine1")
		if share := float64(r.Failed) / float64(r.Probes); share < 0.003 || share > 0.045 {
			t.Errorf("%d of %d probes were lost", r.Failed, r.Probes)
		}
	})
	if events := decode[query.Events](t, get(t, m.api+"events?kind=probe")).Events; len(events) != 11 {
		t.Errorf("history has %d results of probes, want 11", len(events))
	}
}

// snmp reads /proc/net/snmp, whose lines come in pairs of names and values.
func snmp(text string) map[string]string {
	counts := map[string]string{}
	for pair := range slices.Chunk(strings.Split(strings.TrimSpace(text), "\n"), 2) {
		names, values := strings.Fields(pair[0]), strings.Fields(pair[1])
		for i, name := range names {
			counts[names[0]+name] = values[i]
		}
	}
	return counts
}
