package cli

import (
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/scenario"
	"github.com/hopsight/hopsight/internal/sim"
)

func newSimCommand() *cobra.Command {
	var out, telemetry string
	var seed uint64
	var show, asJSON bool
	cmd := &cobra.Command{
		Use:   "sim SCENARIO --out DIR",
		Short: "Simulate a network with a known fault, and write its reports",
		Long: "Sim runs a built-in scenario or a scenario file. It writes the reports that the nodes sent (reports.pcap),\n" +
			"a config for them (hopsight.yaml) and what really happened (truth.json). With no scenario it lists the built-in ones.",
		Example: `  hopsight sim incast --out run
  hopsight sim blackhole --out run --telemetry int-xd --seed 7
  hopsight sim incast --print > mine.yaml`,
		Args:      cobra.MaximumNArgs(1),
		ValidArgs: scenario.Builtins(),
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 && (out != "" || show) {
				return errors.New("say which scenario, as in: hopsight sim incast --out run; hopsight sim lists them")
			} else if len(args) == 0 {
				return listScenarios(cmd, asJSON)
			}
			kind, err := sim.ParseTelemetry(telemetry)
			if err != nil {
				return err
			}
			sc, err := scenario.Load(args[0])
			switch text := scenario.Source(args[0]); {
			case err != nil:
				return err
			case show && text == nil:
				return fmt.Errorf("--print is for built-in scenarios, and %s is a file", args[0])
			case show:
				_, err = cmd.OutOrStdout().Write(text)
				return err
			case out == "":
				return fmt.Errorf("say where to write, as in: hopsight sim %s --out run", shellWord(args[0]))
			}
			return simulate(cmd, sc, sim.Options{Seed: seed, Telemetry: kind}, out, asJSON)
		},
	}
	cmd.Flags().StringVar(&out, "out", "", "write into `DIR`, which is made if need be")
	cmd.Flags().StringVar(&telemetry, "telemetry", string(sim.Pathwise), "the `KIND` of reports: pathwise, int-md, int-mx, int-xd, intsight or mirrors")
	cmd.Flags().Uint64Var(&seed, "seed", 1, "the same seed `N` gives the same bytes")
	cmd.Flags().BoolVar(&show, "print", false, "print a built-in scenario's YAML instead of running it")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON: the files and counts of a run, or the built-in scenarios")
	cmd.MarkFlagsMutuallyExclusive("print", "json")
	cmd.MarkFlagsMutuallyExclusive("print", "out")
	return cmd
}

func listScenarios(cmd *cobra.Command, asJSON bool) error {
	var all []map[string]string
	var text strings.Builder
	text.WriteString("Built-in scenarios:\n")
	for _, name := range scenario.Builtins() {
		sc, err := scenario.Load(name)
		if err != nil {
			return err
		}
		fmt.Fprintf(&text, "  %-20s%s\n", name, sc.About)
		all = append(all, map[string]string{"name": name, "about": sc.About})
	}
	if asJSON {
		return writeJSON(cmd, map[string]any{"scenarios": all})
	}
	text.WriteString("\nRun one with: hopsight sim incast --out run\n")
	_, err := io.WriteString(cmd.OutOrStdout(), text.String())
	return err
}

func simulate(cmd *cobra.Command, sc *scenario.Scenario, opts sim.Options, dir string, asJSON bool) error {
	progress := func(time.Duration) {}
	if f, ok := cmd.ErrOrStderr().(*os.File); ok && term.IsTerminal(int(f.Fd())) {
		var shown time.Time
		progress = func(now time.Duration) {
			if now >= sc.Duration {
				cmd.PrintErr("\r\x1b[K")
			} else if time.Since(shown) > 200*time.Millisecond {
				shown = time.Now()
				cmd.PrintErrf("\rSimulating: %.1f of %g s (%d%%)", now.Seconds(), sc.Duration.Seconds(), 100*now/sc.Duration)
			}
		}
	}
	truth, err := sim.Write(cmd.Context(), sc, opts, dir, progress)
	if err != nil {
		progress(sc.Duration)
		return err
	}
	if asJSON {
		files := []string{filepath.Join(dir, sim.ReportsFile), filepath.Join(dir, sim.ConfigFile), filepath.Join(dir, sim.TruthFile)}
		return writeJSON(cmd, map[string]any{"files": files, "stats": truth.Stats})
	}
	var text strings.Builder
	stats := truth.Stats
	fmt.Fprintf(&text, "Simulated %s of %s: %s, and %s of %s telemetry (%s).\n", model.FormatDuration(sc.Duration), model.Printable(sc.Name),
		model.Plural(stats.Packets, "packet"), model.Plural(stats.Reports, "report"), opts.Telemetry, model.FormatBytes(float64(stats.ReportBytes)))
	fmt.Fprintf(&text, "What really happened is in %s. To diagnose it from the reports alone:\n\n", filepath.Join(dir, sim.TruthFile))
	fmt.Fprintf(&text, "  hopsight analyze %s --config %s\n",
		shellWord(filepath.Join(dir, sim.ReportsFile)), shellWord(filepath.Join(dir, sim.ConfigFile)))
	if opts.Telemetry == sim.IntSight {
		text.WriteString("\nIntSight's reports give flows and paths as numbers that only its controller can explain, so expect no names or ports.\n")
	}
	_, err = io.WriteString(cmd.OutOrStdout(), text.String())
	return err
}
