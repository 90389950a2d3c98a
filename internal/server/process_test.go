//go:build unix

package server_test

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/cli"
	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/sim"
)

const asCommand = "HOPSIGHT_TEST_AS_COMMAND"

func TestMain(m *testing.M) {
	if os.Getenv(asCommand) != "" {
		os.Exit(cli.Run(context.Background(), os.Args[1:], os.Stdin, os.Stdout, os.Stderr))
	}
	os.Exit(m.Run())
}

func serveCommand(t testing.TB, dir string, args ...string) *exec.Cmd {
	args = append([]string{"serve", "--log-json", "--data", dir, "--listen", "127.0.0.1:0", "--http", "127.0.0.1:0"}, args...)
	cmd := exec.CommandContext(t.Context(), os.Args[0], args...)
	cmd.Env = append(os.Environ(), asCommand+"=1", "HOPSIGHT_TOKEN=")
	return cmd
}

// process is `hopsight serve` as a user runs it.
type process struct {
	*exec.Cmd
	log      *bufio.Scanner
	udp, url string
}

func spawn(t testing.TB, dir string, args ...string) *process {
	t.Helper()
	p := &process{Cmd: serveCommand(t, dir, args...)}
	stderr, err := p.StderrPipe()
	check(t, errors.Join(err, p.Start()))
	t.Cleanup(func() { _ = p.Wait() })
	p.log = bufio.NewScanner(stderr)
	p.udp, p.url = p.await(t, "listening")["udp"].(string), p.await(t, "serving")["url"].(string)
	return p
}

// await returns the next line of the log whose message starts so.
func (p *process) await(t testing.TB, message string) map[string]any {
	t.Helper()
	var said []string
	for p.log.Scan() {
		var line map[string]any
		if json.Unmarshal(p.log.Bytes(), &line) == nil && strings.HasPrefix(line["msg"].(string), message) {
			return line
		}
		said = append(said, p.log.Text())
	}
	t.Fatalf("it ended without saying %q:\n%s", message, strings.Join(said, "\n"))
	return nil
}

func TestSignalsAndASecondCollector(t *testing.T) {
	dir, file := t.TempDir(), filepath.Join(t.TempDir(), "hopsight.yaml")
	write := func(text string) { check(t, os.WriteFile(file, []byte(text), 0o600)) }
	write("slos: [{name: first, loss: 1%}]")
	p := spawn(t, dir, "--config", file)
	expect := func(objective string, complaint bool) {
		t.Helper()
		current, said := ask[query.Status](t, p.url, "status").Current, problems(ask[query.Doctor](t, p.url, "doctor").Findings)
		if len(current) != 1 || current[0].Name != objective || strings.Contains(said, "not reloaded") != complaint {
			t.Errorf("want %s, and got %+v; doctor says:\n%s", objective, current, said)
		}
	}

	second := serveCommand(t, dir)
	if out, _ := second.CombinedOutput(); second.ProcessState.ExitCode() != 2 || !strings.Contains(string(out), "another hopsight is using it") {
		t.Errorf("a second collector on the folder gives %v: %s", second.ProcessState, out)
	}

	write("slos: [{name: second, los: 1%}]")
	check(t, p.Process.Signal(syscall.SIGHUP))
	p.await(t, "the config was not reloaded")
	expect("first", true)
	write("slos: [{name: second, loss: 1%}]")
	check(t, p.Process.Signal(syscall.SIGHUP))
	p.await(t, "reloaded")
	expect("second", false)

	const reports = 100
	send := dial(t, p.udp)
	for _, report := range simulate(t, healthy, sim.INTMD, 0).payloads()[:reports] {
		send(report)
	}
	eventually(t, "all have come", func() bool { return ask[query.Doctor](t, p.url, "doctor").Intake.Used == reports })
	check(t, p.Process.Signal(syscall.SIGTERM))
	p.await(t, "stopping")
	check(t, p.Wait())
	if got := packetsIn(t, dir); got != reports {
		t.Errorf("%d of %d packets were stored", got, reports)
	}
}

// Kills during merges are tested with the store, which can be made to merge without pause.
func TestAKillLosesAtMostFiveSeconds(t *testing.T) {
	t.Parallel()
	reports := simulate(t, healthy, sim.INTMD, 0).payloads()
	inRealTime(t, func() error { return killWhileSending(t, reports) })
}

func killWhileSending(t *testing.T, reports [][]byte) error {
	dir := t.TempDir()
	p := spawn(t, dir)
	send, began := dial(t, p.udp), time.Now()
	life := 5500*time.Millisecond + rand.N(2*time.Second)
	var sent, owed uint64
	for ; time.Since(began) < life; time.Sleep(10 * time.Millisecond) {
		send(reports[sent])
		if sent++; time.Since(began) < life-5*time.Second {
			owed = sent
		}
	}
	check(t, p.Process.Kill())
	_ = p.Wait()

	p = spawn(t, dir)
	check(t, errors.Join(p.Process.Signal(syscall.SIGTERM), p.Wait()))
	switch got := packetsIn(t, dir); {
	case got > sent:
		t.Errorf("%d packets are stored, and only %d were sent", got, sent)
	case got < owed:
		return fmt.Errorf("killed after %v: %d packets are stored, and %d were owed", life, got, owed)
	}
	return nil
}
