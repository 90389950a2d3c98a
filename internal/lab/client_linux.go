package lab

import (
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/hopsight/hopsight/internal/dataplane/namespace"
)

func askOnce(name string, r request) (Status, error) {
	status, conn, err := ask(name, r)
	if err != nil {
		return status, err
	}
	return status, conn.Close()
}

// Look returns the status of a lab that is up.
func Look(name string) (Status, error) { return askOnce(name, request{}) }

// Inject begins a fault, given as an item of a scenario's "faults", in a lab that is up.
func Inject(name, fault string) (Status, error) { return askOnce(name, request{Fault: fault}) }

// Clear ends every fault that is on.
func Clear(name string) (Status, error) { return askOnce(name, request{Clear: true}) }

// Down ends a lab, and returns once all of it has gone.
func Down(name string) error {
	_, conn, err := ask(name, request{Down: true})
	if err != nil {
		return err
	}
	defer conn.Close()
	if _, err := io.Copy(io.Discard, conn); err != nil {
		return fmt.Errorf("the lab %s has not gone: %w", name, err)
	}
	return nil
}

// Exec runs cmd at a place in a lab, and ends it if the lab ends first, as it
// would else keep its namespace alive. It returns the command's exit code.
func Exec(name, place string, cmd *exec.Cmd) (int, error) {
	status, conn, err := ask(name, request{})
	if err != nil {
		return 0, err
	}
	defer conn.Close()
	ns, err := status.open(place)
	if err != nil {
		return 0, err
	}
	// The terminal sends its signals to the command too, which may mean to outlive them.
	signals := make(chan os.Signal, 1)
	signal.Notify(signals, os.Interrupt, syscall.SIGQUIT, syscall.SIGTERM, syscall.SIGHUP)
	defer signal.Stop(signals)
	if err := errors.Join(ns.Start(cmd), ns.Close()); err != nil {
		return 0, err
	}
	gone, done := make(chan struct{}), make(chan struct{})
	defer close(done)
	go func() {
		_ = conn.SetDeadline(time.Time{})
		_, _ = io.Copy(io.Discard, conn)
		close(gone)
	}()
	go supervise(cmd.Process, signals, gone, done)
	if err := cmd.Wait(); cmd.ProcessState == nil {
		return 0, err
	}
	if state := cmd.ProcessState.Sys().(syscall.WaitStatus); state.Signaled() {
		return 128 + int(state.Signal()), nil
	}
	return cmd.ProcessState.ExitCode(), nil
}

func supervise(p *os.Process, signals <-chan os.Signal, gone, done <-chan struct{}) {
	const grace = 2 * time.Second
	var kill <-chan time.Time
	for {
		select {
		case s := <-signals:
			if s == syscall.SIGTERM || s == syscall.SIGHUP {
				_ = p.Signal(s)
			}
		case <-gone:
			_ = p.Signal(syscall.SIGTERM)
			gone, kill = nil, time.After(grace)
		case <-kill:
			_ = p.Kill()
		case <-done:
			return
		}
	}
}

func (s *Status) open(place string) (*namespace.Namespace, error) {
	if i := slices.IndexFunc(s.Places, func(p Place) bool { return p.Name == place }); i >= 0 {
		return namespace.Open(s.Places[i].Namespace)
	}
	var names []string
	for _, p := range s.Places {
		names = append(names, p.Name)
	}
	return nil, fmt.Errorf("the lab %s has no node or host %q, only %s", s.Name, place, strings.Join(names, ", "))
}

// Detach has cmd start in a session of its own, where it outlives the terminal.
func Detach(cmd *exec.Cmd) { cmd.SysProcAttr = &syscall.SysProcAttr{Setsid: true} }
