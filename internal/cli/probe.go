package cli

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/api"
	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/probe"
)

const flowHelp = "A FLOW is a protocol, a source and a destination: tcp 10.1.0.1:40000 checkout:443."

// probeFlags are those of all the probe commands.
type probeFlags struct {
	probe.Prober
	client *api.Client
	serverFlags
	configPath                string
	incident, at, end, tunnel string
	via                       []string
	slow                      time.Duration
	asJSON                    bool
}

type probeAction func(ctx context.Context, args []string) (*probe.Report, error)

func newProbeCommand() *cobra.Command {
	f := &probeFlags{}
	cmd := &cobra.Command{
		Use:   "probe",
		Short: "Inject packets to confirm a loop, a loss or a slow link",
		Long: "These commands inject packets into the network, at a bounded rate and count, and follow them by the nodes' mirrors.\n" +
			"Hosts discard the packets. Try --dry-run first. They exit 0 (no fault), 1 (a fault) or 3 (cannot tell).\n" + flowHelp,
		Example: `  hopsight probe drop 7 --config hopsight.yaml --dry-run
  hopsight probe latency tcp web:40000 checkout:443 --config hopsight.yaml`,
	}
	flags := cmd.PersistentFlags()
	flags.StringVar(&f.configPath, "config", "", "take the nodes' addresses and the key's place from the YAML `FILE`")
	f.add(flags)
	flags.BoolVar(&f.DryRun, "dry-run", false, "say what would be sent, and send nothing")
	flags.IntVar(&f.Count, "count", 0, fmt.Sprintf("send `N` probes, up to %d (default 5 to send, 10 for a loop, 20 a link, 600 for a drop)", probe.MaxCount))
	flags.IntVar(&f.Rate, "rate", 200, fmt.Sprintf("send `N` probes a second, up to %d", config.MaxProbeRate))
	flags.Uint8Var(&f.DSCP, "dscp", 0, "give the probes this `DSCP`, besides the debug bit")
	flags.StringVar(&f.tunnel, "tunnel", string(probe.IPinIP), "wrap probes for switches in this `KIND`: ipip or gre")
	durationFlag(flags, &f.Wait, "wait", time.Second, "take a step to be over when no copy has come for `DURATION`")
	flags.StringVar(&f.incident, "incident", "", "add the result to the evidence of the incident with this `ID`")
	flags.BoolVar(&f.asJSON, "json", false, "print JSON")

	send := f.flowCommand("send FLOW", "Inject probes of a flow at a node, and show the way that they go",
		"tcp web:40000 checkout:443 --at leaf1 --via spine2", false, f.Send)
	send.Flags().StringSliceVar(&f.via, "via", nil, "hand the probes through these `NODES` in turn, to choose their route")
	latency := f.flowCommand("latency (FLOW | INCIDENT)", "Time the round trip of each link on a flow's path", "tcp web:40000 checkout:443", false,
		func(ctx context.Context, t probe.Target) (*probe.Report, error) { return f.Latency(ctx, t, f.slow) })
	link := f.command("link NODE NODE", "Time the round trip of one link", "spine1 leaf3", cobra.ExactArgs(2), f.link)
	for _, timed := range []*cobra.Command{latency, link} {
		durationFlag(timed.Flags(), &f.slow, "slow", 5*time.Millisecond, "call a link slow from a round trip of `DURATION` up")
	}
	cmd.AddCommand(send, link, latency,
		f.flowCommand("drop (INCIDENT | FLOW)", "Say whether a loss is lasting, where, and whether it is tied to certain flows", "7", true, f.Drop),
		f.flowCommand("loop (INCIDENT | FLOW)", "Say whether a loop is still there", "7", false, f.Loop))
	return cmd
}

func (f *probeFlags) command(use, short, example string, args cobra.PositionalArgs, act probeAction) *cobra.Command {
	name, _, _ := strings.Cut(use, " ")
	return &cobra.Command{
		Use: use, Short: short, Args: args, Example: "  hopsight probe " + name + " " + example + " --config hopsight.yaml",
		RunE: func(cmd *cobra.Command, args []string) error { return f.run(cmd, args, act) },
	}
}

// flowCommand begins at the flow's first node, or with fromLastSeen where an incident's packets were last seen.
func (f *probeFlags) flowCommand(use, short, example string, fromLastSeen bool, act func(context.Context, probe.Target) (*probe.Report, error)) *cobra.Command {
	cmd := f.command(use, short, example, cobra.ArbitraryArgs, func(ctx context.Context, args []string) (*probe.Report, error) {
		t, err := f.target(ctx, args, fromLastSeen)
		if err != nil {
			return nil, err
		}
		return act(ctx, t)
	})
	cmd.Long = short + ".\n" + flowHelp
	cmd.Flags().StringVar(&f.at, "at", "", "inject at this `NODE` (default: from the incident, or where the flow enters the network)")
	cmd.Flags().StringVar(&f.end, "end", "", "the `NODE` where the flow should leave the network (default: from the config or history)")
	cmd.Flags().IntVar(&f.Size, "packet-bytes", 0, "make the probes `N` bytes long (default: as the incident's packets, or the least)")
	return cmd
}

func (f *probeFlags) link(ctx context.Context, args []string) (*probe.Report, error) {
	from, errFrom := f.Node(args[0])
	to, errTo := f.Node(args[1])
	if err := cmp.Or(errFrom, errTo); err != nil {
		return nil, err
	}
	return f.Bounce(ctx, from, to, f.slow)
}

func (f *probeFlags) open(cmd *cobra.Command) (err error) {
	if f.configPath == "" {
		return errors.New("probing needs --config, a file that gives the nodes' addresses")
	}
	if cmd.Flags().Changed("count") && f.Count == 0 || f.Rate == 0 || f.slow <= 0 {
		return errors.New("--count, --rate and --slow must be more than zero")
	}
	if f.Config, err = config.Load(f.configPath); err != nil {
		return err
	}
	f.client, err = f.newClient()
	f.Collector, f.Tunnel = f.client, probe.Tunnel(f.tunnel)
	return cmp.Or(err, f.Check())
}

func (f *probeFlags) run(cmd *cobra.Command, args []string, act probeAction) error {
	if err := f.open(cmd); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt)
	defer stop()
	if f.incident != "" { // a wrong id should cost no probes
		if _, err := f.readIncident(ctx); err != nil {
			return err
		}
	}
	r, err := act(ctx, args)
	if errors.Is(err, api.ErrUnreachable) {
		return fmt.Errorf("%w; probes are followed at a running hopsight serve: give --server URL", err)
	} else if err != nil {
		return err
	}
	if r.Incident = f.incident; !f.DryRun {
		if err := f.client.Record(ctx, r.ProbeResult); err != nil {
			warn(cmd, "the result was not recorded: "+err.Error())
			r.Incident = ""
		}
	}
	if f.asJSON {
		err = writeJSON(cmd, r)
	} else {
		err = printProbes(cmd, r)
	}
	switch {
	case err != nil:
		return err
	case r.State == probe.Faulty:
		return exitBroken
	case r.State == probe.Unknown:
		return exitUnknown
	}
	return nil
}

func printProbes(cmd *cobra.Command, r *probe.Report) error {
	w := tabwriter.NewWriter(cmd.OutOrStdout(), 0, 0, 2, ' ', 0)
	fmt.Fprintln(w, model.Printable(r.Verdict))
	if len(r.Paths) > 0 {
		fmt.Fprintln(w, "\nPROBES\tEND\tPATH")
	}
	for _, path := range r.Paths {
		fmt.Fprintf(w, "%d\t%s\t%s\n", path.Probes, path.End, model.Printable(strings.Join(path.Nodes, " -> ")))
	}
	if len(r.Links) > 0 {
		fmt.Fprintln(w, "\nLINK\tTIMED\tLEAST\tMEDIAN\tMOST")
	}
	for _, l := range r.Links {
		times := "-\t-\t-"
		if l.Timed > 0 {
			times = model.FormatDuration(l.Least) + "\t" + model.FormatDuration(l.Median) + "\t" + model.FormatDuration(l.Most)
		}
		fmt.Fprintf(w, "%s\t%d of %d\t%s\n", model.Printable(l.From+" - "+l.To), l.Timed, l.Probes, times)
	}
	heading := "\nSent:"
	if r.State == probe.Planned {
		heading = "\nWould send:"
	}
	fmt.Fprintln(w, heading)
	for _, step := range r.Steps {
		fmt.Fprintln(w, "  "+model.Printable(step))
	}
	if r.Incident != "" && r.State != probe.Planned {
		fmt.Fprintf(w, "\nThis is now in the evidence of incident %s.\n", model.Printable(r.Incident))
	}
	return w.Flush()
}
