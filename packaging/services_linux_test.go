package main

import (
	"errors"
	"fmt"
	"net/netip"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/testenv"
)

// newRouter makes a namespace with two ports, which lead to another.
func newRouter(t *testing.T) *namespace.Namespace {
	var both [2]*namespace.Namespace
	for i := range both {
		ns, err := namespace.Create(namespace.UniqueName("hopsight-package"))
		check(t, err)
		t.Cleanup(func() { check(t, ns.Delete()) })
		both[i] = ns
	}
	check(t, errors.Join(namespace.Connect(both[0], "eth0", both[1], "eth0", 1500), namespace.Connect(both[0], "eth1", both[1], "eth1", 1540)))
	check(t, both[0].AddAddress("eth1", netip.MustParsePrefix("192.0.2.101/24")))
	return both[0]
}

// configure gives the machine an agent in a mode, which reports to the collector beside it.
func (m machine) configure(t *testing.T, mode string) {
	queues := ", queues: [{port: eth1, rate: 100Mbit/s, limit: 1MB}]"
	if mode == "mirrors" {
		queues = ""
	}
	check(t, os.WriteFile(m.root+"/etc/hopsight/hopsight.yaml", fmt.Appendf(nil, `
nodes: [{id: 101, name: leaf1, address: 192.0.2.101}]
mirrors: {sample: 1}
agent:
  collector: 192.0.2.101:32766
  mode: %s
  nodes: [{node: leaf1, edge: [eth0], core: [eth1], sinks: [10.1.0.0/24]%s}]
`, mode, queues), 0o644))
}

// A service is an installed unit's command, run by setpriv with the unit's user and capabilities.
type service struct {
	cmd   *exec.Cmd
	log   string
	ended chan struct{}
}

func (m machine) setting(t *testing.T, unit, key string) []string {
	found := regexp.MustCompile(`(?m)^`+key+`=(.*)`).FindAllSubmatch(read(t, m.root+"/lib/systemd/system/"+unit), -1)
	if len(found) != 1 {
		t.Fatalf("%s sets %s %d times", unit, key, len(found))
	}
	return strings.Fields(string(found[0][1]))
}

// start withholds the capability named, if any.
func (m machine) start(t *testing.T, ns *namespace.Namespace, unit, withheld string) *service {
	user := regexp.MustCompile(`(?m)^` + m.setting(t, unit, "User")[0] + `:x:(\d+):(\d+):`).FindStringSubmatch(string(read(t, m.root+"/etc/passwd")))
	if user == nil {
		t.Fatalf("the package made no user for %s", unit)
	}
	granted := "-all"
	for _, name := range m.setting(t, unit, "AmbientCapabilities") {
		if name != withheld {
			granted += ",+" + strings.ToLower(strings.TrimPrefix(name, "CAP_"))
		}
	}
	args := []string{"--reuid=" + user[1], "--regid=" + user[2], "--clear-groups", "--no-new-privs",
		"--bounding-set=" + granted, "--inh-caps=" + granted, "--ambient-caps=" + granted}
	for _, word := range m.setting(t, unit, "ExecStart") {
		if strings.HasPrefix(word, "/") {
			word = m.root + word
		}
		args = append(args, word)
	}
	if unit == "hopsight.service" {
		state := m.root + "/var/lib/" + m.setting(t, unit, "StateDirectory")[0]
		uid, err := strconv.Atoi(user[1])
		check(t, errors.Join(err, os.MkdirAll(state, 0o750), os.Chown(state, uid, -1)))
	}
	s := &service{cmd: exec.Command(testenv.Program(t, "setpriv"), args...), log: filepath.Join(t.TempDir(), "log"), ended: make(chan struct{})}
	log, err := os.Create(s.log)
	check(t, err)
	defer log.Close()
	s.cmd.Dir, s.cmd.Env, s.cmd.Stdout, s.cmd.Stderr = m.root, []string{}, log, log
	check(t, ns.Start(s.cmd))
	go func() {
		_ = s.cmd.Wait() // stop judges the exit code
		close(s.ended)
	}()
	t.Cleanup(func() {
		_ = s.cmd.Process.Kill()
		<-s.ended
	})
	return s
}

func (s *service) said() string {
	text, _ := os.ReadFile(s.log) // start made it
	return string(text)
}

func (s *service) await(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(3 * time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		select {
		case <-s.ended:
			deadline = time.Time{}
		default:
		}
		if time.Now().After(deadline) && !done() {
			t.Fatalf("waited in vain for %s:\n%s", what, s.said())
		}
	}
}

func (s *service) awaitLog(t *testing.T, text string) {
	t.Helper()
	s.await(t, text, func() bool { return strings.Contains(s.said(), text) })
}

// wantsRights matches what the collector and the agent say when they are refused something.
var wantsRights = regexp.MustCompile(`CAP_[A-Z_]+|not permitted|permission denied`)

// stop reloads and stops the service as systemd would.
func (s *service) stop(t *testing.T) {
	t.Helper()
	check(t, s.cmd.Process.Signal(syscall.SIGHUP))
	s.awaitLog(t, "reloaded")
	check(t, s.cmd.Process.Signal(syscall.SIGTERM))
	<-s.ended
	// The socket buffer is the one thing that the collector goes without.
	said := regexp.MustCompile(`.*rmem_max.*`).ReplaceAllString(s.said(), "")
	if !s.cmd.ProcessState.Success() || wantsRights.MatchString(said) {
		t.Errorf("%v:\n%s", s.cmd.ProcessState, s.said())
	}
}

func testCapabilitiesSuffice(t *testing.T, m machine) {
	for _, mode := range []string{"pathwise", "mirrors"} {
		ns := newRouter(t)
		collector := m.start(t, ns, "hopsight.service", "") // the first time, with the package's own config
		collector.awaitLog(t, "serving")
		m.configure(t, mode)
		agent := m.start(t, ns, "hopsight-agent.service", "")
		agent.awaitLog(t, "is running")
		if mode == "pathwise" {
			agent.await(t, "the collector to hear a heartbeat", func() bool {
				var answer strings.Builder
				doctor := exec.CommandContext(t.Context(), m.root+"/usr/bin/hopsight", "doctor", "--json")
				doctor.Env, doctor.Stdout = []string{}, &answer
				check(t, ns.Start(doctor))
				_ = doctor.Wait() // its exit code is a verdict on the network
				return strings.Contains(answer.String(), "192.0.2.101")
			})
		}
		agent.stop(t)
		collector.stop(t)
		check(t, os.RemoveAll(m.root+"/var/lib/hopsight"))
	}
}

func testCapabilitiesAreNeeded(t *testing.T, m machine) {
	m.configure(t, "mirrors")
	for _, unit := range []string{"hopsight.service", "hopsight-agent.service"} {
		granted := m.setting(t, unit, "AmbientCapabilities")
		if bound := m.setting(t, unit, "CapabilityBoundingSet"); !slices.Equal(granted, bound) {
			t.Errorf("%s grants %v, and allows %v", unit, granted, bound)
		}
		for _, withheld := range granted {
			m.start(t, newRouter(t), unit, withheld).awaitLog(t, withheld)
		}
	}
}
