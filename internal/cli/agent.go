package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/dataplane/agent"
	"github.com/hopsight/hopsight/internal/model"
)

type agentFlags struct {
	config, node, collector     string
	check, remove, clsact, json bool
	stats                       time.Duration
}

func newAgentCommand() *cobra.Command {
	var f agentFlags
	cmd := &cobra.Command{
		Use:   "agent",
		Short: "Measure real packets on this Linux router",
		Long: "Agent attaches eBPF programs to the interfaces that the config's \"agent\" section names, and reports to a collector.\n" +
			"SIGHUP reloads the config with no gap. When the agent stops, its programs stay and go on stripping telemetry\n" +
			"from packets; --remove takes them away.",
		Example: `  hopsight agent --config hopsight.yaml --node leaf1 --check
  hopsight agent --config hopsight.yaml --node leaf1
  hopsight agent --remove`,
		Args: cobra.NoArgs,
		RunE: func(cmd *cobra.Command, _ []string) error {
			if f.remove {
				return removeAgent(cmd)
			}
			if f.config == "" && !f.check {
				return errors.New(`the agent needs --config, a file with an "agent" section`)
			}
			cfg, err := f.load()
			if err != nil {
				return err
			}
			o := agent.Options{Config: cfg, Node: f.node, Clsact: f.clsact, Warn: func(text string) { warn(cmd, oneLine(text)) }}
			if f.check {
				return checkAgent(cmd, o, f.json)
			}
			return f.run(cmd, o)
		},
	}
	flags := cmd.Flags()
	flags.StringVar(&f.config, "config", "", "read the agents, watch list and objectives from the YAML `FILE`")
	flags.StringVar(&f.node, "node", "", "be this `NODE` of the config, by name or id (default: the only one, or the host's name)")
	flags.StringVar(&f.collector, "collector", "", "report to `ADDR` (HOST:PORT), or share between several with commas, whatever the config says")
	flags.BoolVar(&f.check, "check", false, "say what this kernel, these capabilities and these MTUs allow, and change nothing")
	flags.BoolVar(&f.remove, "remove", false, "take away all that a stopped agent left on this host")
	flags.BoolVar(&f.clsact, "clsact", false, "attach by a clsact qdisc even where the kernel has tcx")
	flags.BoolVar(&f.json, "json", false, "print the checks, or the counters, as JSON on standard output")
	durationFlag(flags, &f.stats, "stats", time.Minute, "print the counters every `DURATION`; 0 prints them only at the end")
	cmd.MarkFlagsMutuallyExclusive("check", "remove")
	return cmd
}

func (f *agentFlags) load() (*config.Config, error) {
	cfg, err := config.Load(f.config)
	if err == nil && f.collector != "" {
		cfg.Agent.Collector = f.collector
	}
	return cfg, err
}

func (f *agentFlags) run(cmd *cobra.Command, o agent.Options) error {
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	reload := make(chan os.Signal, 1)
	signal.Notify(reload, syscall.SIGHUP)
	defer signal.Stop(reload)
	a, err := agent.Start(o)
	if err != nil {
		return err
	}
	settings := o.Config.Agent.WithDefaults()
	cmd.PrintErrf("hopsight: the agent is running in %s mode, and reports to %s\n", settings.Mode, model.Printable(settings.Collector))
	var stats <-chan time.Time
	if f.stats > 0 {
		stats = time.Tick(f.stats)
	}
	for {
		select {
		case <-reload:
			cfg, err := f.load()
			if err == nil {
				err = a.Reload(cfg)
			}
			if err != nil {
				warn(cmd, "the config was not reloaded: "+oneLine(err.Error()))
			} else {
				cmd.PrintErrln("hopsight: reloaded", model.Printable(f.config))
			}
		case <-stats:
			f.printStats(cmd, a.Stats())
		case <-ctx.Done():
			err := a.Close()
			f.printStats(cmd, a.Stats())
			cmd.PrintErrln("hopsight: stopped. The programs go on stripping telemetry until: hopsight agent --remove")
			return err
		}
	}
}

func (f *agentFlags) printStats(cmd *cobra.Command, s agent.Stats) {
	if f.json {
		_ = json.NewEncoder(cmd.OutOrStdout()).Encode(s) // a closed pipe must not stop the agent
	} else {
		cmd.PrintErrln("hopsight:", s)
	}
}

func checkAgent(cmd *cobra.Command, o agent.Options, asJSON bool) (err error) {
	findings := agent.Check(o)
	if asJSON {
		err = writeJSON(cmd, map[string]any{"findings": findings})
	} else {
		table := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
		for _, f := range findings {
			fmt.Fprintf(table, "%s\t%s\t%s\n", f.Level, model.Printable(f.Subject), model.Printable(f.Text))
			if f.Remedy != "" {
				fmt.Fprintf(table, "\t\tto mend: %s\n", model.Printable(f.Remedy))
			}
		}
		err = table.Flush()
	}
	if err == nil && slices.ContainsFunc(findings, func(f agent.Finding) bool { return f.Level == agent.Failed }) {
		return exitBroken
	}
	return err
}

func removeAgent(cmd *cobra.Command) error {
	names, err := agent.Remove(cmd.Context(), nil, true)
	if len(names) > 0 {
		fmt.Fprintln(cmd.OutOrStdout(), "Removed the agent from", model.Printable(strings.Join(names, ", ")))
	} else if err == nil {
		fmt.Fprintln(cmd.OutOrStdout(), "The agent has left nothing on this host.")
	}
	return err
}
