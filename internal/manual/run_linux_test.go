package manual_test

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"syscall"
	"testing"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
	"github.com/hopsight/hopsight/internal/testenv"
)

// patience bounds every wait. Only a command that hangs comes near it.
const patience = 4 * time.Minute

// TestCommandsRun types each page's commands, in order, into a folder of
// fixtures. A page has a network namespace to itself, so the default ports are
// free and no packet can leave.
func TestCommandsRun(t *testing.T) {
	testenv.Root(t)
	binary := testenv.Binary(t)
	fixtures := makeFixtures(t, binary)
	// Pages mostly wait on demos and replays, so more run at once than t.Parallel would allow.
	var pages sync.WaitGroup
	turns := make(chan struct{}, 4)
	for _, p := range slices.Backward(manual(t)) {
		commands := slices.DeleteFunc(p.commands(t), func(c command) bool { return c.whyNotRun() != "" })
		if len(commands) == 0 {
			continue
		}
		pages.Go(func() {
			turns <- struct{}{}
			defer func() { <-turns }()
			t.Run(strings.ReplaceAll(strings.TrimPrefix(p.name, "docs/"), "/", "_"), func(t *testing.T) {
				s := newShell(t, binary, fixtures)
				for _, c := range commands {
					began := time.Now()
					if err := s.enter(c, p); err != nil {
						t.Errorf("%s: %s: %v", c.snippet, c.text, err)
					}
					t.Logf("%s took %.1fs: %s", c.snippet, time.Since(began).Seconds(), c.text)
				}
			})
		})
	}
	pages.Wait()
}

// A shell is one reader's folder, network and collector.
type shell struct {
	*testing.T
	dir     string
	env     []string
	network *namespace.Namespace
	// collector is the one that the page has left in the background.
	collector *process
}

func newShell(t *testing.T, binary, fixtures string) *shell {
	s := &shell{T: t, dir: t.TempDir()}
	check(t, os.CopyFS(s.dir, os.DirFS(fixtures)))
	s.env = []string{"PATH=" + filepath.Dir(binary) + ":" + os.Getenv("PATH"), "HOME=" + s.dir, "TMPDIR=" + t.TempDir()}
	var err error
	s.network, err = namespace.Create(namespace.UniqueName("hopsight-manual"))
	check(t, err)
	t.Cleanup(func() { check(t, errors.Join(s.stopCollector(), s.network.Delete())) })
	return s
}

// enter runs a command. One that serves is stopped once it is up, unless it ends in "&".
func (s *shell) enter(c command, p *page) error {
	if c.calls[0][0] == "kill" {
		if s.collector == nil {
			return errors.New("the page has left nothing in the background")
		}
		return s.stopCollector()
	}
	script := strings.ReplaceAll(c.text, "go run ./cmd/hopsight", "hopsight")
	name, flags, asks := s.recognise(c)
	if slices.Contains([]string{"serve", "geant"}, name) && !slices.Contains(flags, "help") && !slices.Contains(flags, "check") {
		err := errors.Join(s.stopCollector(), s.serve(script, c.variables))
		if !c.background {
			err = errors.Join(err, s.stopCollector())
		}
		return err
	}
	if s.collector == nil && (asks || name == "replay") {
		standIn := "hopsight serve"
		if asks {
			standIn += " --read reports.pcap --config hopsight.yaml"
		}
		check(s, s.serve(standIn, nil))
		defer func() { check(s, s.stopCollector()) }()
		asks = false // it has its answers from the start
	}
	// A live collector may not yet have the incident that the page asks about.
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(200 * time.Millisecond) {
		run := s.start(script, c.variables)
		if strings.Contains(script, "--once=false") {
			return errors.Join(run.await("http://"), run.stop())
		}
		if err := run.verdict(p); err == nil || !asks || time.Now().After(deadline) {
			return err
		}
	}
}

// recognise finds which of hopsight's commands is meant, and whether a collector must answer.
func (s *shell) recognise(c command) (name string, flags []string, asks bool) {
	for _, call := range c.calls {
		if args, ours := hopsightArgs(call); ours {
			cmd, rest, err := find(args)
			check(s, err)
			name, flags = cmd.Name(), flagNames(rest)
			asks = asks || (cmd.Flag("server") != nil && !slices.Contains(flags, "read"))
		} else if !slices.Contains(runnable, call[0]) {
			s.Fatalf("%s: %s is not among the runnable programs", c.snippet, call[0])
		} else if call[0] != "umask" {
			testenv.Program(s, call[0])
			asks = asks || call[0] == "curl"
		}
	}
	return name, flags, asks
}

func (s *shell) serve(script string, variables []string) error {
	s.collector = s.start(script, variables)
	return s.collector.await("serving")
}

func (s *shell) stopCollector() error {
	collector := s.collector
	if s.collector = nil; collector == nil {
		return nil
	}
	return collector.stop()
}

// A process is a command and its children.
type process struct {
	cmd      *exec.Cmd
	out, log string // files, which can be read while it runs
	ended    chan struct{}
}

func (s *shell) start(script string, variables []string) *process {
	ctx, cancel := context.WithTimeout(context.Background(), patience)
	dir := s.TempDir()
	p := &process{out: filepath.Join(dir, "out"), log: filepath.Join(dir, "log"), ended: make(chan struct{})}
	// The trap lets bash outlive a Ctrl-C, and give its child's exit code. Without --fail, curl takes any answer for success.
	script = fmt.Sprintf("exec >%q 2>%q; trap : INT; curl() { command curl --fail-with-body \"$@\"; }\n%s", p.out, p.log, script)
	p.cmd = exec.CommandContext(ctx, testenv.Program(s, "bash"), "-o", "pipefail", "-c", script)
	p.cmd.Dir, p.cmd.Env, p.cmd.SysProcAttr = s.dir, slices.Concat(s.env, variables), &syscall.SysProcAttr{Setpgid: true}
	p.cmd.Cancel = func() error { return syscall.Kill(-p.cmd.Process.Pid, syscall.SIGKILL) }
	if err := s.network.Start(p.cmd); err != nil {
		cancel()
		s.Fatal(err)
	}
	go func() {
		_ = p.cmd.Wait() // the exit code is judged later
		cancel()
		close(p.ended)
	}()
	return p
}

func contents(path string) string {
	text, _ := os.ReadFile(path) // bash may not have made it yet
	return string(text)
}

func (p *process) failure() error {
	return fmt.Errorf("%v\n%.2000s\n%.2000s", p.cmd.ProcessState, contents(p.log), contents(p.out))
}

func (p *process) await(logged string) error {
	for !strings.Contains(contents(p.log), logged) {
		select {
		case <-p.ended:
			return p.failure()
		case <-time.After(20 * time.Millisecond):
		}
	}
	return nil
}

// stop presses Ctrl-C.
func (p *process) stop() error {
	select {
	case <-p.ended:
	default:
		_ = syscall.Kill(-p.cmd.Process.Pid, syscall.SIGINT) // it may have just ended
	}
	if <-p.ended; !p.cmd.ProcessState.Success() {
		return p.failure()
	}
	return nil
}

// judges matches the commands whose exit codes 1 and 3 are answers.
var judges = regexp.MustCompile(`\bhopsight (analyze|status|doctor|sonic check) ?`)

// verdict waits for the end. A refusal is right only if the page shows that very message.
func (p *process) verdict(shown *page) error {
	<-p.ended
	code, said := p.cmd.ProcessState.ExitCode(), strings.TrimSpace(contents(p.log))
	switch {
	case code == 0:
	case code == 128+int(syscall.SIGPIPE) && strings.Contains(p.cmd.String(), "| head"):
	case (code == 1 || code == 3) && judges.MatchString(p.cmd.String()):
	case code == 2 && strings.HasPrefix(said, "hopsight: ") && slices.ContainsFunc(shown.code, func(s snippet) bool { return strings.Contains(s.text, said) }):
	default:
		return p.failure()
	}
	return nil
}
