package scenario

import (
	"fmt"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/testenv"
)

func parse(t *testing.T, text string) *Scenario {
	t.Helper()
	s, err := Parse("test.yaml", []byte(text))
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func TestBuiltinsGiveConfigsThatLoad(t *testing.T) {
	if len(Builtins()) != 11 {
		t.Errorf("built in: %v", Builtins())
	}
	for _, name := range Builtins() {
		s, err := Load(name)
		if err != nil {
			t.Fatal(err)
		}
		text, _ := s.Config().YAML()
		back, err := config.Parse(name, text)
		if err != nil || s.Name != name || s.About == "" || !reflect.DeepEqual(back.Objectives, s.Objectives) || len(back.Nodes) != len(s.Nodes) {
			t.Errorf("%s: %v\n%s", name, err, text)
		}
	}
}

func TestPaperNamesAndRoutes(t *testing.T) {
	for name, want := range map[string]string{
		"intsight-latency":   "10.0.1.1 10.0.5.10 [s1:3 s2:4 s3:4 s4:4 s5:2]",
		"intsight-bandwidth": "10.0.1.1 10.0.7.14 [s1:4 s3:3 s5:3 s7:2]",
	} {
		s, _ := Load(name)
		var steps []string
		for _, p := range s.Routes().Path(s.Flows[0], 0) {
			steps = append(steps, fmt.Sprint(p.Node.Name, ":", p.ID))
		}
		if got := fmt.Sprint(s.Flows[0].From.Address, s.Flows[0].To.Address, steps); got != want {
			t.Errorf("%s: %s", name, got)
		}
	}
}

func TestFatTreeSpreadsOverEveryCore(t *testing.T) {
	s := parse(t, "duration: 1s\ntopology: {kind: fat-tree, k: 4, hosts_per_node: 2}\ntraffic: [{from: h1, to: h16, rate: 4Mbit/s, connections: 400}]")
	if len(s.Nodes) != 20 || len(s.Hosts) != 16 || len(s.Ports) != 80 {
		t.Fatalf("%d nodes, %d hosts, %d ports", len(s.Nodes), len(s.Hosts), len(s.Ports))
	}
	load := s.Load()
	for i := 1; i <= 4; i++ {
		if got := load[s.Node(fmt.Sprint("core", i)).Ports[3].Index]; got < 0.7e6 || got > 1.3e6 {
			t.Errorf("core%d carries %v bit/s", i, got)
		}
	}
}

func TestRoutesAvoidALink(t *testing.T) {
	s, _ := Load("path-change")
	if usual, long := s.Routes().Path(s.Flows[0], 0), s.Routes(s.Faults[0].Port).Path(s.Flows[0], 0); len(usual) != 2 || len(long) != 8 {
		t.Errorf("%v, then %v", usual, long)
	}
}

func TestCosineBurst(t *testing.T) {
	s, _ := Load("intsight-bandwidth")
	for at, want := range map[int]int{5: 20, 10: 20, 20: 25, 30: 30, 40: 25, 50: 20} {
		if got := s.Flows[2].RateAt(time.Duration(at) * time.Second); int(got/1e6+0.5) != want {
			t.Errorf("at %d s: %v", at, got)
		}
	}
}

func TestErrorsNameTheLine(t *testing.T) {
	const head = "duration: 5s\ntopology: {kind: chain, nodes: 3, hosts_per_node: 1}\n"
	const good = head + "traffic: [{from: h1, to: h3, rate: 1Mbit/s}]\n"
	for _, c := range []struct{ text, line, says string }{
		{head, "1", "no traffic"},
		{good + "fault: []", "4", `did you mean "faults"`},
		{head + "traffic: [{from: h1, to: h9, rate: 1Mbit/s}]", "3", `no host "h9"`},
		{head + "traffic: [{from: h1, to: h1, rate: 1Mbit/s}]", "3", "to itself"},
		{head + "traffic: [{from: h1, to: h2, rate: 5}]", "3", "unit"},
		{head + "traffic: [{from: h1, to: h2, rate: 1Mb", "3", ""},
		{head + "traffic: [{from: h1, to: h2, rate: 0, bursts: [{start: 1s, end: 3s, rate: 1Mbit/s}, {start: 2s, end: 4s, rate: 0}]}]", "3", "overlaps"},
		{good + "hosts: [{name: db, at: s1, address: 10.0.1.1}]", "4", "address of h1"},
		{good + "faults: [{kind: loop, at: s1, towards: s3}]", "4", `s1 has no link to "s3", only to h1, s2`},
		{good + "faults: [{kind: loop, at: s1, towards: h1}]", "4", "h1 is a host"},
		{good + "faults: [{kind: slow-hop, at: s1, towards: s2}]", "4", `needs a "delay"`},
		{good + "faults: [{kind: blackhole, at: s1, towards: s2, start: 9s}]", "4", "lasts only 5s"},
		{good + "faults: [{kind: blackhole, at: s1, towards: s2, start: 2s, end: 1s}]", "4", "not after its start"},
		{"duration: 5s\ntopology: {kind: fat-tree, k: 3}", "2", "even"},
		{"duration: 5s\ntopology: {kind: ring, nodes: 4, spines: 2}", "2", `"spines" means nothing`},
		{"duration: 5s\ntopology: {kind: links, nodes: 4, links: [{between: [s1, s2]}, {between: [s3, s4]}]}", "2", "from s1 to s3, s4"},
		{"duration: 5s\ntopology: {kind: repetita, file: none.graph}", "2", "none.graph"},
	} {
		_, err := Parse("test.yaml", []byte(c.text))
		if err == nil || !strings.HasPrefix(err.Error(), "test.yaml line "+c.line+":") || !strings.Contains(err.Error(), c.says) {
			t.Errorf("want line %s and %q, got: %v", c.line, c.says, err)
		}
	}
	if _, err := Load("incats"); err == nil || !strings.Contains(err.Error(), `"incast"`) {
		t.Errorf("got: %v", err)
	}
}

func TestDemandsBesideTheScenario(t *testing.T) {
	dir := t.TempDir()
	for name, text := range map[string]string{
		"net.graph":   "NODES 2\nlabel x y\na 0 0\nb 0 0\n\nEDGES 2\nlabel src dest weight bw delay\ne0 0 1 1 1000 50\ne1 1 0 1 1000 50\n",
		"net.demands": "DEMANDS 2\nlabel src dest bw\nd0 0 1 7000\nd1 1 1 5\n",
		"net.yaml":    "duration: 1s\ntopology: {kind: repetita, file: net.graph}\ndemands: {file: net.demands, max_utilisation: 70%}",
	} {
		if err := os.WriteFile(filepath.Join(dir, name), []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
	}
	s, err := Load(filepath.Join(dir, "net.yaml"))
	if err != nil {
		t.Fatal(err)
	}
	link, _ := s.Node("a").Port("b")
	if len(s.Flows) != 1 || int(link.Speed+0.5) != 10e6 || link.Delay != 50*time.Microsecond {
		t.Errorf("%d flows over %+v", len(s.Flows), link.Link)
	}
	s.Congest(s.Node("a"), Period{0, time.Second}, 1.2)
	if got := s.Flows[0].RateAt(0); int(got+0.5) != 12e6 {
		t.Errorf("bursts to %v", got)
	}
}

func TestPublishedTopology(t *testing.T) {
	path := testenv.Shared(t, "data/topologies/Bellcanada")
	s := parse(t, fmt.Sprintf("duration: 1s\ntopology: {kind: repetita, file: %q}\ndemands: {file: %q}", path+".graph", path+".0000.demands"))
	links := slices.DeleteFunc(slices.Clone(s.Ports), func(p *Port) bool { return p.Peer == nil })
	if len(s.Nodes) != 48 || len(links) != 130 || len(s.Flows) < 2000 {
		t.Errorf("%d nodes, %d links, %d flows", len(s.Nodes), len(links), len(s.Flows))
	}
}

func FuzzParse(f *testing.F) {
	for _, name := range Builtins() {
		f.Add(Source(name))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if strings.Contains(string(data), "file") {
			t.Skip("it would read files")
		}
		s, err := Parse("fuzz", data)
		if err != nil {
			return
		}
		for _, flow := range s.Flows {
			if path := s.Routes().Path(flow, 0); len(path) == 0 || path[len(path)-1] != flow.To.Port {
				t.Fatalf("no way from %s to %s", flow.From.Name, flow.To.Name)
			}
		}
	})
}
