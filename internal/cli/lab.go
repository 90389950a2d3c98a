package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"path/filepath"
	"sync"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/lab"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/scenario"
)

// exitInterrupted is what a shell gives for Ctrl-C.
const exitInterrupted exitCode = 130

func newLabCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "lab",
		Short: "Run a scenario on real Linux routers, with agents (needs root)",
		Long: "Lab builds a scenario out of network namespaces: kernel routers with shaped queues and eBPF agents, hosts that\n" +
			"send real packets, real faults, and a collector with its page. It touches none of this machine's own interfaces.",
		Example: `  sudo hopsight lab run intsight-latency
  sudo hopsight lab up healthy
  sudo hopsight lab exec web ping -c 3 10.3.0.1
  sudo hopsight lab down`,
	}
	cmd.AddCommand(newLabRunCommand(), newLabUpCommand(), newLabStatusCommand(), newLabExecCommand(), newLabFaultCommand(), newLabDownCommand())
	return cmd
}

// labFlags is what run and up share.
type labFlags struct {
	options lab.Options
	full    bool
	slow    int
}

func (f *labFlags) add(cmd *cobra.Command) {
	cmd.Long += "\n\nSCENARIO is a scenario file, or one that hopsight sim lists."
	cmd.ValidArgs = scenario.Builtins()
	cmd.Args = cobra.ExactArgs(1)
	flags, o := cmd.Flags(), &f.options
	flags.Func("telemetry", "the `KIND` of reports: pathwise (default), int-md, int-xd or mirrors", setting(&o.Telemetry, lab.ParseTelemetry))
	flags.Func("dataplane", "the `KIND` of nodes: linux (default), or p4 for psa_switch from the PATH", setting(&o.Dataplane, lab.ParseDataplane))
	flags.StringSliceVar(&o.LinuxNodes, "linux-nodes", nil, "with --dataplane p4, keep these `NAMES`, with commas between, as Linux routers")
	flags.Func("slowdown", "divide every rate by `N` (default: as much as P4 switches need)", setting(&f.slow, lab.ParseSlowness))
	flags.StringVar(&o.Out, "out", "", "write the reports and a config for them into `DIR`")
	flags.Func("http", "serve the page on this loopback `ADDR` (default: a free port)", setting(&o.HTTP, config.ParseHTTP))
	flags.BoolVar(&f.full, "full", false, "do not shorten a scenario that lasts over "+model.FormatDuration(lab.ShortRun))
}

// start builds the lab, and says so on standard error.
func (f *labFlags) start(ctx context.Context, cmd *cobra.Command, name string) (*lab.Lab, error) {
	whole, err := scenario.Load(name)
	if err != nil {
		return nil, err
	}
	o := &f.options
	if o.Scenario = whole; !f.full {
		o.Scenario = lab.Shorten(whole)
	}
	o.Page = page.Handler()
	var printing sync.Mutex
	o.Progress = func(text string) {
		printing.Lock()
		defer printing.Unlock()
		cmd.PrintErrln(model.Printable(text))
	}
	o.Warn = func(text string) { o.Progress("hopsight: warning: " + text) }
	wholeLength, shortLength := whole.Duration, o.Scenario.Duration
	if err := o.CheckDataplane(); err != nil {
		return nil, err
	}
	slowed := o.Slow(f.slow)
	if err := lab.Check(o.Scenario); err != nil {
		return nil, err
	}
	if _, err := labsUp(cmd); err != nil {
		return nil, err
	}
	o.Progress(fmt.Sprintf("Building %s: %s and %s", whole.Name, model.Plural(len(whole.Nodes), "router"), model.Plural(len(whole.Hosts), "host")))
	if shortLength < wholeLength && !o.Idle {
		o.Progress(fmt.Sprintf("Its %s are shortened to %s; --full plays them all", model.FormatDuration(wholeLength), model.FormatDuration(shortLength)))
	}
	if slowed.Rates > 1 {
		o.Progress(fmt.Sprintf("Its rates are divided by %d; its latency limits, slow hops and brief bursts are %d times as long", slowed.Rates, slowed.Delays))
	}
	return lab.Start(ctx, *o)
}

// untilSignal ends at the first signal to stop. A second ends the process, and the next lab command cleans up.
func untilSignal(ctx context.Context) (context.Context, context.CancelFunc) {
	// A reader that goes away must not end the process before it has cleaned up.
	signal.Notify(make(chan os.Signal, 1), syscall.SIGPIPE)
	ctx, restore := signal.NotifyContext(ctx, os.Interrupt, syscall.SIGTERM, syscall.SIGHUP)
	context.AfterFunc(ctx, restore)
	return ctx, restore
}

func newLabRunCommand() *cobra.Command {
	var f labFlags
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "run SCENARIO",
		Short: "Build a lab, play its scenario, print the diagnosis and clean up",
		Long: "Run builds a lab, plays its scenario, and prints what analyze makes of the agents' reports.\n" +
			"It exits 0 if the run was completed, whatever broke in it.",
		Example: `  sudo hopsight lab run intsight-latency
  sudo hopsight lab run intsight-latency --dataplane p4
  sudo hopsight lab run blackhole --telemetry int-xd --json --out run`,
		RunE: func(cmd *cobra.Command, args []string) error {
			ctx, restoreSignals := untilSignal(cmd.Context())
			defer restoreSignals()
			err := f.run(ctx, cmd, args[0], asJSON)
			if errors.Is(err, context.Canceled) {
				cmd.PrintErrln("Stopped early, and removed the lab.")
				return exitInterrupted
			}
			return err
		},
	}
	f.add(cmd)
	cmd.Flags().StringVar(&f.options.Name, "name", "", "call the lab `NAME` (default: run and the process id)")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON, as analyze does")
	return cmd
}

func (f *labFlags) run(ctx context.Context, cmd *cobra.Command, name string, asJSON bool) error {
	l, err := f.start(ctx, cmd, name)
	if err != nil {
		return err
	}
	o := &f.options
	o.Progress(fmt.Sprintf("Playing for %s; until then the page is at %s", model.FormatDuration(o.Scenario.Duration), l.Status().URL))
	errPlay := l.Play(ctx, o.Scenario.Duration)
	traffic := l.Status().Traffic
	result, err := l.Close()
	if err != nil {
		return err
	} else if errPlay != nil {
		return errPlay
	}
	o.Progress(fmt.Sprintf("The hosts sent %s and received %s", model.Plural(traffic.Sent, "packet"), model.FormatCount(traffic.Delivered)))
	if o.Out != "" {
		o.Progress(fmt.Sprintf("To browse the run: hopsight serve --read %s --config %s",
			shellWord(filepath.Join(o.Out, lab.ReportsFile)), shellWord(filepath.Join(o.Out, lab.ConfigFile))))
	}
	cmd.PrintErrln()
	return writeResult(cmd, result, asJSON)
}

// labsUp cleans up after labs that crashed, and names the others.
func labsUp(cmd *cobra.Command) ([]string, error) {
	swept, up, err := lab.Sweep()
	for _, name := range swept {
		cmd.PrintErrf("Removed what was left of the lab %s, whose process had died.\n", name)
	}
	return up, err
}
