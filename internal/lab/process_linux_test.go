package lab_test

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/testenv"
)

var binaryDir string

func TestMain(m *testing.M) {
	m.Run()
	if binaryDir != "" {
		os.RemoveAll(binaryDir)
	}
}

// build makes the real binary: under the race detector, hosts could not keep their rates.
var build = sync.OnceValue(func() (err error) {
	if binaryDir, err = os.MkdirTemp("", "hopsight-lab"); err != nil {
		return err
	}
	if err := testenv.Build(context.Background(), binaryDir); err != nil {
		return err
	}
	return os.Chmod(binaryDir, 0o755)
})

func command(t *testing.T, args ...string) *exec.Cmd {
	t.Helper()
	testenv.Root(t)
	testenv.Program(t, "go")
	if err := build(); err != nil {
		t.Fatal(err)
	}
	return exec.Command(filepath.Join(binaryDir, "hopsight"), args...)
}

// hopsight returns the output of a command that exits with the code.
func hopsight(t *testing.T, code int, args ...string) (stdout, stderr string) {
	t.Helper()
	var out, errs bytes.Buffer
	cmd := command(t, args...)
	cmd.Stdout, cmd.Stderr = &out, &errs
	if err := cmd.Run(); cmd.ProcessState.ExitCode() != code {
		t.Fatalf("%v: %v, want exit %d\n%s%s", args, err, code, &out, &errs)
	}
	return out.String(), errs.String()
}

func decode[T any](t *testing.T, text string) (v T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &v); err != nil {
		t.Fatalf("%v in %s", err, text)
	}
	return v
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(time.Minute); !done(); time.Sleep(50 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatalf("gave up waiting until %s", what)
		}
	}
}

func namespacesOf(name string) []string {
	paths, _ := filepath.Glob(filepath.Join(namespace.Dir, "hopsight-"+name+"-*"))
	return paths
}

// smallLab returns a scenario file, and a name for a lab that is gone after the test.
func smallLab(t *testing.T) (file, name string) {
	file, name = filepath.Join(t.TempDir(), "small.yaml"), fmt.Sprint("test", os.Getpid())
	err := os.WriteFile(file, []byte(`
duration: 10m
topology: {kind: chain, nodes: 2, hosts_per_node: 1}
traffic: [{from: h1, to: h2, rate: 1Mbit/s}]
slos: [{name: east, match: {dst: 10.0.2.2}, loss: 1%}]
`), 0o600)
	if err != nil {
		t.Fatal(err)
	}
	down := command(t, "lab", "down", "--name", name)
	t.Cleanup(func() { _ = down.Run() })
	return file, name
}

func start(t *testing.T, args ...string) *exec.Cmd {
	cmd := command(t, args...)
	if err := cmd.Start(); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { _ = cmd.Process.Kill(); _ = cmd.Wait() })
	return cmd
}

func delivers(name string) func() bool {
	return func() bool {
		status, err := lab.Look(name)
		return err == nil && status.Delivered > 0
	}
}

func get(t *testing.T, url string) string {
	response, err := http.Get(url)
	if err != nil {
		t.Fatal(err)
	}
	defer response.Body.Close()
	body, _ := io.ReadAll(response.Body)
	return string(body)
}

func TestUpExecFaultDown(t *testing.T) {
	file, name := smallLab(t)
	in := func(verb string, args ...string) []string {
		return append([]string{"lab", verb, "--name", name}, args...)
	}
	hopsight(t, 0, in("up", file, "--for", "3m")...)
	eventually(t, "traffic flows", delivers(name))
	out, _ := hopsight(t, 0, in("status", "--json")...)
	status := decode[lab.Status](t, out)
	if page := get(t, status.URL); !strings.Contains(page, "<html") {
		t.Errorf("the page is %q", page)
	}

	if out, _ := hopsight(t, 7, in("exec", "s1", "--", "sh", "-c", "cat /proc/net/dev; exit 7")...); !strings.Contains(out, "eth2:") || !strings.Contains(out, "mgmt:") {
		t.Errorf("s1 has the devices\n%s", out)
	}
	for want, args := range map[string][]string{
		"is up already":          in("up", file),
		"only s1, s2, h1, h2":    in("exec", "s9", "true"),
		`s1 has no link to "h2"`: in("fault", "{kind: blackhole, at: s1, towards: h2}"),
	} {
		if _, errs := hopsight(t, 2, args...); !strings.Contains(errs, want) {
			t.Errorf("%v says %q, want %q", args, errs, want)
		}
	}

	hopsight(t, 0, in("fault", "{kind: acl-drop, at: s2, towards: h2}")...)
	eventually(t, "the live collector has the incident", func() bool {
		return strings.Contains(get(t, status.URL+"/api/v1/incidents"), "at s2 eth1: tc filter")
	})
	if out, _ := hopsight(t, 1, in("exec", "collector", filepath.Join(binaryDir, "hopsight"), "status")...); !strings.Contains(out, "east") {
		t.Errorf("inside the lab, status says\n%s", out)
	}
	if out, _ := hopsight(t, 0, in("fault", "--clear")...); out != "No fault is on.\n" {
		t.Errorf("after --clear: %s", out)
	}

	started := filepath.Join(t.TempDir(), "started")
	sleeper := start(t, in("exec", "h1", "sh", "-c", `touch "$0"; exec sleep 120`, started)...)
	eventually(t, "the command runs", func() bool { _, err := os.Stat(started); return err == nil })
	hopsight(t, 0, in("down")...)
	if left := namespacesOf(name); len(left) > 0 {
		t.Errorf("down left %v", left)
	}
	if err := sleeper.Wait(); sleeper.ProcessState.ExitCode() != 128+int(syscall.SIGTERM) {
		t.Errorf("a command in the lab ended with %v", err)
	}
}

func TestCtrlCLeavesNothing(t *testing.T) {
	file, name := smallLab(t)
	for when, ready := range map[string]func() bool{"building": func() bool { return len(namespacesOf(name)) > 0 }, "playing": delivers(name)} {
		run := start(t, "lab", "run", file, "--full", "--name", name)
		eventually(t, "the lab is "+when, ready)
		_ = run.Process.Signal(os.Interrupt)
		if err := run.Wait(); run.ProcessState.ExitCode() != 130 || len(namespacesOf(name)) > 0 {
			t.Errorf("Ctrl-C while %s gave %v, and left %v", when, err, namespacesOf(name))
		}
	}
}

func TestCrashIsCleanedUpAndNothingElse(t *testing.T) {
	file, name := smallLab(t)
	bystander, err := namespace.Create("hopsight-" + name + "-mine.s1")
	if err != nil {
		t.Fatal(err)
	}
	defer bystander.Delete() //nolint:errcheck // the test has looked at it by then
	run := start(t, "lab", "run", file, "--full", "--name", name)
	eventually(t, "traffic flows", delivers(name))
	if made := namespacesOf(name); len(made) != 6 {
		t.Fatalf("the namespaces are %v", made)
	}
	_ = run.Process.Kill()
	_ = run.Wait()
	hopsight(t, 0, "lab", "down", "--name", name)
	if left := namespacesOf(name); len(left) != 1 || filepath.Base(left[0]) != bystander.Name {
		t.Errorf("what is left is %v", left)
	}
}

func TestWithoutRootItSaysSo(t *testing.T) {
	for _, args := range [][]string{{"run", "healthy"}, {"up", "healthy"}, {"exec", "web", "true"}, {"down"}} {
		cmd := command(t, append([]string{"lab"}, args...)...)
		cmd.Dir, cmd.SysProcAttr = "/", &syscall.SysProcAttr{Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}
		if out, err := cmd.CombinedOutput(); cmd.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "needs root") {
			t.Errorf("%v: %v: %s", args, err, out)
		}
	}
}
