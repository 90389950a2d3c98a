package cli

import (
	"errors"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/demo"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/page"
	"github.com/hopsight/hopsight/internal/render"
	"github.com/hopsight/hopsight/internal/scenario"
)

func newDemoCommand() *cobra.Command {
	o := demo.Options{Page: page.DemoHandler()}
	cmd := &cobra.Command{
		Use:   "demo [SCENARIO]",
		Short: "Watch a simulated network break, and see it diagnosed",
		Long: "Demo runs a simulated network whose nodes send real reports over loopback to a real collector. It prints each\n" +
			"diagnosis and serves the web page, which has buttons for more faults. It needs no root and leaves no files.\n\n" +
			"SCENARIO is a scenario file, or one that hopsight sim lists.",
		Example: `  hopsight demo
  hopsight demo lossy-link --once`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: scenario.Builtins(),
		RunE: func(cmd *cobra.Command, args []string) (err error) {
			if o.Scenario, err = demo.Load(strings.Join(args, "")); err != nil {
				return err
			}
			if !cmd.Flags().Changed("once") {
				file, ok := cmd.OutOrStdout().(*os.File)
				o.Once = !ok || !term.IsTerminal(int(file.Fd()))
			}
			return runDemo(cmd, o)
		},
	}
	cmd.Flags().BoolVar(&o.Once, "once", false, "exit after the first diagnosis (the default if output is not a terminal; --once=false keeps running)")
	cmd.Flags().Func("http", "serve the page on this loopback `ADDR` (default: a free port)", setting(&o.HTTP, config.ParseHTTP))
	return cmd
}

func runDemo(cmd *cobra.Command, o demo.Options) error {
	ctx, restoreSignals := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer restoreSignals()
	out, colour := cmd.OutOrStdout(), wantsColour(cmd)
	var d *demo.Demo
	told := false
	o.OnDiagnosis = func(in *model.Incident) {
		fmt.Fprintln(out)
		render.Incident(out, in, colour)
		fmt.Fprintf(out, "  %-12s%s/#/incidents/%s\n", "Page", d.URL(), in.ID)
		if !told && !o.Once {
			cmd.PrintErrln("\nThe page has buttons for other faults. Ctrl-C stops the demo.")
		}
		told = true
	}
	d, err := demo.Start(ctx, o)
	if err != nil {
		return err
	}
	sc := o.Scenario
	cmd.PrintErrf("Simulating %s\n", model.Printable(strings.TrimSuffix(sc.Name+": "+sc.About, ": ")))
	cmd.PrintErrf("Reports from %s go over loopback to a collector at %s\n", model.Plural(len(sc.Nodes), "node"), d.URL())
	err = d.Run(ctx)
	switch {
	case err != nil || !o.Once || ctx.Err() != nil:
	case told:
		cmd.PrintErrln("\nThe demo has ended, and its page with it. To keep it running: hopsight demo --once=false")
	default:
		fmt.Fprintf(out, "\nNo incident in the scenario's %s.\n", model.FormatDuration(sc.Duration))
		render.Standings(out, d.Standings(), colour)
	}
	return errors.Join(err, d.Close())
}
