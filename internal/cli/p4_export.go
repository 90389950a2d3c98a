package cli

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/signal"
	"syscall"
	"time"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/dataplane/psa"
	"github.com/hopsight/hopsight/internal/model"
)

type p4ExportFlags struct {
	switchFlags
	device string
	json   bool
	stats  time.Duration
}

func newP4ExportCommand() *cobra.Command {
	var f p4ExportFlags
	cmd := &cobra.Command{
		Use:   "export",
		Short: "Turn what a switch counts into reports",
		Long: fmt.Sprintf("Export runs beside a switch, at the far end of its port %d, and reports to a collector as the agent does.\n"+
			"While the switch cannot be read it sends nothing, so the collector takes that node for silent.", psa.ExporterPort),
		Example: `  sudo hopsight p4 export --config hopsight.yaml --node leaf1 --interface cpu0`,
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return f.run(cmd) },
	}
	f.add(cmd)
	flags := cmd.Flags()
	flags.StringVar(&f.device, "interface", "", "reach the switch by the interface called `NAME`")
	flags.BoolVar(&f.json, "json", false, "print the counters as JSON on standard output")
	durationFlag(flags, &f.stats, "stats", time.Minute, "print the counters every `DURATION`; 0 prints them only at the end")
	return cmd
}

func (f *p4ExportFlags) run(cmd *cobra.Command) error {
	cfg, err := f.load()
	if err != nil {
		return err
	}
	node, err := psa.NewNode(cfg, f.node)
	if err != nil {
		return err
	}
	if f.device == "" {
		return errors.New("the exporter needs --interface, the far end of the switch's port for it")
	}
	ctx, stop := signal.NotifyContext(cmd.Context(), os.Interrupt, syscall.SIGTERM)
	defer stop()
	e, err := psa.Start(psa.Options{Node: node, Interface: f.device, Warn: func(text string) { warn(cmd, oneLine(text)) }})
	if err != nil {
		return err
	}
	cmd.PrintErrf("hopsight: exporting for %s in %s mode, to %s\n", model.Printable(node.Name), cfg.Agent.WithDefaults().Mode, model.Printable(cfg.Agent.Collector))
	for stats := time.Tick(f.stats); ; {
		select {
		case <-stats:
			f.printStats(cmd, e.Stats())
		case <-ctx.Done():
			err := e.Close()
			f.printStats(cmd, e.Stats())
			return err
		}
	}
}

func (f *p4ExportFlags) printStats(cmd *cobra.Command, s psa.Stats) {
	if f.json {
		_ = json.NewEncoder(cmd.OutOrStdout()).Encode(s) // a closed pipe must not stop the exporter
	} else {
		cmd.PrintErrln("hopsight:", s)
	}
}
