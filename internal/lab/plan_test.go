package lab

import (
	"fmt"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/wire/packet"
)

func load(t *testing.T, name string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Load(name)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func parse(t *testing.T, text string) *scenario.Scenario {
	t.Helper()
	s, err := scenario.Parse("test", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

const twoNodes = "topology: {kind: chain, nodes: 2, hosts_per_node: 1}\n"

func TestShortenKeepsABurstWhole(t *testing.T) {
	whole := load(t, "intsight-latency")
	short := Shorten(whole)
	burst := short.Flows[4].Bursts[0]
	if burst.Start != steadyStretch || burst.End-burst.Start != 100*time.Millisecond || short.Duration != burst.End+lastStretch {
		t.Errorf("the burst is %+v in a run of %s", burst, short.Duration)
	}
	if !reflect.DeepEqual(whole.Flows[4].Bursts, load(t, "intsight-latency").Flows[4].Bursts) || short.Flows[0].End != scenario.Forever {
		t.Error("the original changed, or a flow came to an end")
	}
}

func TestShortenKeepsTheShapeOfRamps(t *testing.T) {
	whole := load(t, "intsight-bandwidth")
	short := Shorten(whole)
	long, brief := whole.Flows[2].Bursts[0], short.Flows[2].Bursts[0]
	for step := range 100 {
		for i := range whole.Flows {
			want := whole.Flows[i].RateAt(long.Start + (long.End-long.Start)*time.Duration(step)/100)
			if got := short.Flows[i].RateAt(brief.Start + (brief.End-brief.Start)*time.Duration(step)/100); math.Abs(got-want) > want/1000 {
				t.Fatalf("flow %d sends %g at step %d, and not %g", i, got, step, want)
			}
		}
	}
}

func TestShortenKeepsManyEventsInOrder(t *testing.T) {
	text := "duration: 1h\n" + twoNodes + "traffic: [{from: h1, to: h2, rate: 1Mbit/s, end: 2h}]\nfaults:\n"
	for i := range 40 {
		text += fmt.Sprintf("  - {kind: blackhole, at: s1, towards: s2, start: %ds, end: %ds}\n", 60*i+1, 60*i+9)
	}
	short, last := Shorten(parse(t, text)), time.Duration(0)
	for _, f := range short.Faults {
		if f.Start <= last || f.End <= f.Start {
			t.Fatalf("a fault from %s to %s follows one that ended at %s", f.Start, f.End, last)
		}
		last = f.End
	}
	if short.Duration > ShortRun || short.Duration <= last || short.Flows[0].End <= short.Duration {
		t.Errorf("the run lasts %s, its last fault ends at %s and its flow at %s", short.Duration, last, short.Flows[0].End)
	}
}

// What --out writes must be a config that agents could run from.
func TestEveryBuiltinHasAValidConfig(t *testing.T) {
	for _, name := range scenario.Builtins() {
		s := Shorten(load(t, name))
		c, err := configOf(s, Pathwise)
		if err != nil || Check(s) != nil || s.Duration > ShortRun {
			t.Fatalf("%s lasts %s: %v, %v", name, s.Duration, err, Check(s))
		}
		text, _ := c.YAML()
		if read, err := config.Parse(name, text); err != nil || !reflect.DeepEqual(read.Agent.Nodes, c.Agent.Nodes) {
			t.Errorf("%s: %v in\n%s", name, err, text)
		}
	}
}

func TestOnlyMonitoredFlowsAreWatched(t *testing.T) {
	s := parse(t, "duration: 1s\n"+twoNodes+"traffic: [{from: h1, to: h2, rate: 1Mbit/s}, {from: h1, to: h2, dport: 9, rate: 1Mbit/s, monitored: false}]")
	list, seen, unseen := watches(s), s.Flows[0].Key(0), s.Flows[1].Key(0)
	if len(list) != 1 || !list[0].Matches(&seen) || list[0].Matches(&unseen) {
		t.Errorf("the agents watch %+v", list)
	}
}

func TestCheckSaysWhatDoesNotFit(t *testing.T) {
	const flow = "traffic: [{from: h1, to: h2, rate: 1Mbit/s}]\n"
	for text, want := range map[string]string{
		"topology: {kind: chain, nodes: 65, hosts_per_node: 1}\n" + flow:                                          "65 nodes",
		"topology: {kind: chain, nodes: 2, hosts_per_node: 64}\n" + flow:                                          "s1 has 65 ports",
		twoNodes + flow + "hosts: [{name: odd, at: s1, address: 198.19.0.1}]":                                     "odd cannot have the address",
		twoNodes + flow + "hosts: [{name: odd, at: s1, address: 127.0.0.2}]":                                      "odd cannot have the address",
		twoNodes + "traffic: [{from: h1, to: h2, rate: 1Mbit/s, bursts: [{start: 1s, end: 2s, rate: 10Gbit/s}]}]": "1,000,000 packets a second",
	} {
		if err := Check(parse(t, "duration: 5s\n"+text)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
}

func TestFlowsKeepTheirRates(t *testing.T) {
	s := parse(t, "duration: 4s\n"+twoNodes+`traffic:
  - {from: h1, to: h2, rate: 1Mbit/s, size: 125, start: 1s, end: 3s, bursts: [{start: 2s, end: 2.5s, rate: 9Mbit/s}]}
  - {from: h1, to: h2, proto: tcp, rate: 768kbit/s, size: 64, end: 4s, pattern: poisson, connections: 3, lifetime: 1s}`)
	for i, wantPorts := range []int{1, 14} {
		f, ports := newFlow(s.Flows[i], i), map[string]bool{}
		for f.due != scenario.Forever {
			due := f.due
			frame := f.next(nil)
			var p packet.Packet
			if err := p.ParseEthernet(frame); err != nil || len(frame) != f.Size || p.End() != f.Size || !f.Holds(due) {
				t.Fatalf("at %s: %v in %x", due, err, frame)
			}
			ports[string(p.Transport()[:2])] = true
		}
		if f.sent < 5800 || f.sent > 6200 || len(ports) != wantPorts {
			t.Errorf("flow %d sent %d packets from %d ports, want about 6000 from %d", i, f.sent, len(ports), wantPorts)
		}
	}
}
