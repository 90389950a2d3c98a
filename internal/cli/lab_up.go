package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/units"
)

const (
	// labChild is set for the process that lab up leaves behind.
	labChild = "HOPSIGHT_LAB_CHILD"
	// labIsUp starts the line after which that process is left alone.
	labIsUp = "The lab is up"
)

func newLabUpCommand() *cobra.Command {
	var f labFlags
	var foreground bool
	lifetime := time.Hour
	cmd := &cobra.Command{
		Use:   "up SCENARIO",
		Short: "Build a lab and leave it running",
		Long: "Up builds a lab and returns once it is running. The scenario plays once, and its steady traffic then goes on\n" +
			"until lab down, or until the time is up.",
		Example: `  sudo hopsight lab up blackhole --hold
  sudo hopsight lab up healthy --idle --name mine --for 10m`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, restoreSignals := untilSignal(cmd.Context())
			defer restoreSignals()
			if !foreground && os.Getenv(labChild) == "" {
				return leaveRunning(ctx, cmd)
			}
			err := f.keepUp(ctx, cmd, args[0], lifetime)
			if errors.Is(err, context.Canceled) {
				return nil
			}
			return err
		},
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.options.Name, "name", "lab", "call the lab `NAME`")
	flags.BoolVar(&f.options.Hold, "hold", false, "keep each of the scenario's faults on once it has begun")
	flags.BoolVar(&f.options.Idle, "idle", false, "leave out the scenario's traffic and faults")
	flags.Func("for", "remove the lab after `DURATION` (default 1h)", setting(&lifetime, parseLifetime))
	flags.BoolVar(&foreground, "foreground", false, "stay, and remove the lab at Ctrl-C")
	return cmd
}

func parseLifetime(text string) (time.Duration, error) {
	d, err := units.ParseDuration(text)
	if err == nil && (d < time.Second || d > 30*24*time.Hour) {
		err = fmt.Errorf("%q is not from 1s to 30d", text)
	}
	return d, err
}

func (f *labFlags) keepUp(ctx context.Context, cmd *cobra.Command, name string, lifetime time.Duration) error {
	l, err := f.start(ctx, cmd, name)
	if err != nil {
		return err
	}
	status := l.Status()
	writeLabStatus(cmd.OutOrStdout(), status)
	f.options.Progress(fmt.Sprintf("%s for %s, or until: hopsight lab down --name %s", labIsUp, model.FormatDuration(lifetime), status.Name))
	errPlay := l.Play(ctx, lifetime)
	if _, err := l.Close(); err != nil {
		return err
	}
	return errPlay
}

// leaveRunning runs this command line again in the background, and passes on what it says until it is up.
func leaveRunning(ctx context.Context, cmd *cobra.Command) error {
	if err := lab.Usable(); err != nil {
		return err
	}
	self, err := os.Executable()
	if err != nil {
		return err
	}
	child := exec.Command(self, os.Args[1:]...)
	child.Env = append(os.Environ(), labChild+"=1")
	lab.Detach(child)
	// It gets none of this command's own output, whose reader waits for it to end.
	stderr, err := child.StderrPipe()
	if err == nil {
		err = child.Start()
	}
	if err != nil {
		return err
	}
	stopForwarding := context.AfterFunc(ctx, func() { _ = child.Process.Signal(syscall.SIGTERM) })
	for lines := bufio.NewScanner(stderr); lines.Scan(); {
		if strings.HasPrefix(lines.Text(), labIsUp) && stopForwarding() {
			name, _ := cmd.Flags().GetString("name")
			status, err := lab.Look(name)
			if err == nil {
				writeLabStatus(cmd.OutOrStdout(), status)
				cmd.PrintErrln(lines.Text())
			}
			return err
		}
		cmd.PrintErrln(lines.Text())
	}
	err = child.Wait()
	switch {
	case ctx.Err() != nil:
		return exitInterrupted
	case child.ProcessState.ExitCode() == int(exitUsage):
		return exitUsage // it has said why
	}
	return errors.Join(errors.New("the lab's process ended before the lab was up"), err)
}

func writeLabStatus(w io.Writer, s lab.Status) {
	line := func(label, text string) { fmt.Fprintf(w, "%-10s%s\n", label, model.Printable(text)) }
	line("Lab", fmt.Sprintf("%s, running %s as process %d", s.Name, s.Scenario, s.PID))
	line("Page", s.URL)
	if s.Sent > 0 {
		line("Traffic", fmt.Sprintf("%s sent, %s received", model.Plural(s.Sent, "packet"), model.FormatCount(s.Delivered)))
	}
	for _, fault := range s.Faults {
		line("Fault", fault)
	}
	label := "Places"
	for _, p := range s.Places {
		line(label, fmt.Sprintf("%-12s %s", p.Name, p.Address))
		label = ""
	}
}
