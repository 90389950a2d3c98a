package agent_test

import (
	"bytes"
	"encoding/json"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"

	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/testenv"
)

// output is what a running process has printed so far.
type output struct {
	mu   sync.Mutex
	text bytes.Buffer
}

func (o *output) Write(b []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.Write(b)
}

func (o *output) String() string {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.text.String()
}

type process struct {
	*exec.Cmd
	stdout, stderr output
	ended          chan struct{}
}

func (n *network) spawn(ns *namespace.Namespace, program string, args ...string) *process {
	p := &process{Cmd: exec.Command(program, args...), ended: make(chan struct{})}
	p.Env, p.Stdout, p.Stderr = append(os.Environ(), "HOPSIGHT_TEST_MAIN=1"), &p.stdout, &p.stderr
	n.must(ns.Start(p.Cmd))
	go func() {
		_ = p.Wait()
		close(p.ended)
	}()
	n.Cleanup(func() { p.end(syscall.SIGKILL) })
	return p
}

func (p *process) end(signal os.Signal) int {
	_ = p.Process.Signal(signal)
	return p.exitCode()
}

func (p *process) exitCode() int {
	<-p.ended
	return p.ProcessState.ExitCode()
}

func (n *network) await(p *process, text string) {
	n.Helper()
	n.eventually("the process prints "+text, func() bool {
		select {
		case <-p.ended:
			n.Fatalf("%v ended: %s%s", p.Args, &p.stdout, &p.stderr)
		default:
		}
		return strings.Contains(p.stderr.String(), text) || strings.Contains(p.stdout.String(), text)
	})
}

func (n *network) hopsight(router string, args ...string) *process {
	self, err := os.Executable()
	n.must(err)
	return n.spawn(n.router(router), self, append([]string{"agent"}, args...)...)
}

func (n *network) writeConfig(d domain) string {
	d.settings = "collector: 127.0.0.1:32766; " + d.settings
	path := filepath.Join(n.TempDir(), "hopsight.yaml")
	n.must(os.WriteFile(path, []byte(d.yaml()), 0o600))
	return path
}

func (n *network) agentProcess(router, config string, args ...string) *process {
	n.Helper()
	p := n.hopsight(router, append(args, "--config", config, "--node", router, "--json", "--stats", "20ms")...)
	n.await(p, "is running")
	return p
}

// Stats returns the latest counters that an agent's process has printed.
func (p *process) Stats() (s agent.Stats) {
	p.stdout.mu.Lock()
	defer p.stdout.mu.Unlock()
	text := p.stdout.text.Bytes()
	lines := text[:max(bytes.LastIndexByte(text, '\n'), 0)]
	_ = json.Unmarshal(lines[bytes.LastIndexByte(lines, '\n')+1:], &s)
	return s
}

// state is all that the agent could have changed in a namespace, apart from tcx programs.
func (n *network) state(ns *namespace.Namespace) string {
	return n.run(ns, "ip -d link") + n.run(ns, "tc qdisc") + n.run(ns, "tc filter show dev west ingress") + n.run(ns, "tc filter show dev east egress")
}

func TestASinkStripsWhileDeadAndLeavesNothingWhenRemoved(t *testing.T) {
	for _, args := range [][]string{nil, {"--clsact"}} {
		t.Run(strings.Join(args, ""), func(t *testing.T) {
			t.Parallel()
			n := newNetwork(t)
			before := n.state(n.r3)
			d := domain{settings: "ack_timeout: 2s", queues: []string{"r3"}, queue: "rate: 1Gbit/s, limit: 2MB"}
			config := n.writeConfig(d)
			source, s := n.start(d, "r1")[0], n.stream(b4)
			sink := n.agentProcess("r3", config, args...)
			s.sendUntilTagged(source, 1000)
			if attached := n.state(n.r3); strings.Contains(attached, "clsact") != (args != nil) || strings.Contains(n.run(n.r3, "tc qdisc show dev lo"), "clsact") {
				t.Errorf("attached as\n%s", attached)
			}
			if second := n.hopsight("r3", "--remove"); second.exitCode() != 2 || !strings.Contains(second.stderr.String(), "stop it first") {
				t.Errorf("--remove under a running agent: %s", &second.stderr)
			}

			// On a slow machine the lease can run out while the process dies.
			n.eventually("a packet is tagged for a dead sink", func() bool {
				s.sendUntilTagged(source, 1000)
				sink.end(syscall.SIGKILL)
				tagged := source.Stats().Tagged
				if s.send(10, 1000); source.Stats().Tagged > tagged {
					return true
				}
				sink = n.agentProcess("r3", config, args...)
				return false
			})
			s.sendUntilUntagged(source, 1000)
			s.allArrive()

			sink = n.agentProcess("r3", config, args...)
			s.sendUntilTagged(source, 1000)
			if code := sink.end(syscall.SIGTERM); code != 0 {
				t.Errorf("exit code %d: %s", code, &sink.stderr)
			}
			remove := n.hopsight("r3", "--remove")
			n.eventually("--remove ends", func() bool {
				s.send(1, 1000)
				return remove.stdout.String()+remove.stderr.String() != ""
			})
			if args != nil { // the kernel stops a port for a moment to delete its clsact qdisc
				s.forgetLosses()
			}
			s.allArrive()
			if remove.exitCode() != 0 || !strings.Contains(remove.stdout.String(), "west, east, hopsqi") {
				t.Errorf("--remove: %s%s", &remove.stdout, &remove.stderr)
			}
			if after := n.state(n.r3); after != before {
				t.Errorf("before:\n%s\nafter:\n%s", before, after)
			}
			if left, err := agent.Remove(t.Context(), n.r3, false); len(left) > 0 || err != nil {
				t.Errorf("left on %v, %v", left, err)
			}
		})
	}
}

func TestSIGHUPReloadsAndABadFileChangesNothing(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	config := n.writeConfig(domain{settings: "mode: postcards"})
	n.start(domain{}, "r3")
	source, s := n.agentProcess("r1", config), n.stream(b4)

	n.must(os.Rename(n.writeConfig(domain{}), config), source.Process.Signal(syscall.SIGHUP))
	n.await(source, "reloaded")
	s.sendUntilTagged(source, 100)

	n.must(os.Rename(n.writeConfig(domain{settings: "mod: postcards"}), config), source.Process.Signal(syscall.SIGHUP))
	n.await(source, `was not reloaded: `+config+` line 10: agent: unknown key "mod"`)
	s.sendUntilTagged(source, 100)
	s.allArrive()
}

func TestCheckSaysWhatToMend(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	n.must(n.r1.SetMTU("east", 1500), n.r1.Shape("east", 1e8, 1e6))
	before, config := n.state(n.r1), n.writeConfig(domain{})
	check := n.hopsight("r1", "--check", "--config", config, "--node", "r1")
	if check.exitCode() != 0 || n.state(n.r1) != before {
		t.Errorf("exit code %d, or a change to the host", check.exitCode())
	}
	for _, want := range []string{
		"attach by tcx", "traced, with the kernel's reasons", "estimated at 100Mbit/s from the backlog of tbf",
		"1500 leaves packets over 1460 bytes unmeasured", "ip link set dev east mtu 1540", "GSO packets", "UDP 10.0.1.1:18520",
	} {
		if !strings.Contains(check.stdout.String(), want) {
			t.Errorf("no %q in\n%s%s", want, &check.stdout, &check.stderr)
		}
	}

	n.must(n.r1.Netlink.LinkDel(n.link(n.r1, "west")))
	check = n.hopsight("r1", "--check", "--json", "--config", config, "--node", "r1")
	if check.exitCode() != 1 || !strings.Contains(check.stdout.String(), `there is no interface \"west\"`) {
		t.Errorf("with a port missing: %s%s", &check.stdout, &check.stderr)
	}
	start := n.hopsight("r1", "--config", config, "--node", "r1")
	code := start.exitCode()
	if left, err := agent.Remove(t.Context(), n.r1, false); code != 2 || err != nil || len(left) > 0 {
		t.Errorf("with a port missing the agent said %s and left %v, %v", &start.stderr, left, err)
	}
}

func TestCapabilities(t *testing.T) {
	t.Parallel()
	n := newNetwork(t)
	self, err := os.Executable()
	n.must(err)
	with := func(capabilities string, args ...string) *process {
		return n.spawn(n.r1, testenv.Program(t, "setpriv"), append([]string{"--bounding-set=-all," + capabilities, "--inh-caps=-all",
			self, "agent", "--config", n.writeConfig(domain{}), "--node", "r1"}, args...)...)
	}
	if check := with("+bpf,+net_admin", "--check"); check.exitCode() != 1 || !strings.Contains(check.stdout.String(), "CAP_PERFMON") {
		t.Errorf("without CAP_PERFMON: %s%s", &check.stdout, &check.stderr)
	}
	source := with("+bpf,+net_admin,+perfmon", "--json", "--stats", "20ms")
	n.await(source, "is running")
	n.start(domain{}, "r3")
	s := n.stream(b4)
	s.sendUntilTagged(source, 1000)
	s.allArrive()
	if strings.Contains(source.stderr.String(), "warning") || !strings.Contains(n.state(n.r1), "clsact") {
		t.Errorf("without CAP_SYS_ADMIN: %s%s", &source.stderr, n.state(n.r1))
	}

	source.end(syscall.SIGTERM)
	_, err = agent.Remove(t.Context(), n.r1, false)
	n.must(err)
	n.stop(n.start(domain{}, "r1"))
	n.await(with("+bpf,+net_admin,+perfmon"), "if an earlier agent left them")
}
