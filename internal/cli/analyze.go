package cli

import (
	"errors"
	"os"

	"github.com/spf13/cobra"
	"golang.org/x/term"

	"github.com/hopsight/hopsight/internal/config"
	"github.com/hopsight/hopsight/internal/model"
	"github.com/hopsight/hopsight/internal/pipeline"
	"github.com/hopsight/hopsight/internal/render"
)

func newAnalyzeCommand() *cobra.Command {
	var configPath, htmlPath string
	var asJSON bool
	cmd := &cobra.Command{
		Use:   "analyze INPUT...",
		Short: "Diagnose captures, or a folder of IntSight logs",
		Long: "Analyze reads pcap or pcapng files (plain or compressed, - for standard input, several merged by time) or a\n" +
			"folder of IntSight logs, and says which objective broke, when, at which port, and whose traffic did it. It also\n" +
			"reads GÉANT's int_telemetry points in InfluxDB line protocol.\n\n" +
			"It exits 0 if nothing broke, 1 if something did, 3 if an objective could not be judged, and 2 on bad input.",
		Example: `  hopsight analyze reports.pcap
  hopsight analyze leaf1.pcap.gz leaf2.pcap.gz --config hopsight.yaml --json
  hopsight analyze reports.pcap --html report.html
  tcpdump -c 100000 -w - udp port 32766 | hopsight analyze -`,
		RunE: func(cmd *cobra.Command, args []string) error {
			if len(args) == 0 {
				return errors.New("say what to read, as in: hopsight analyze reports.pcap")
			}
			cfg, err := config.Load(configPath)
			if err != nil {
				return err
			}
			options := pipeline.Options{Config: cfg, Stdin: cmd.InOrStdin(), Warn: func(text string) { warn(cmd, text) }}
			result, err := analyzeWithReport(cmd, args, options, htmlPath)
			if err != nil {
				return err
			}
			if err := writeResult(cmd, result, asJSON); err != nil {
				return err
			}
			return exitFor(result.State())
		},
	}
	cmd.Flags().StringVar(&configPath, "config", "", "read objectives and names from the YAML `FILE`")
	cmd.Flags().BoolVar(&asJSON, "json", false, "print JSON")
	cmd.Flags().StringVar(&htmlPath, "html", "", "also write the incidents, with charts, to one self-contained web page in `FILE`")
	return cmd
}

func writeResult(cmd *cobra.Command, result *pipeline.Result, asJSON bool) error {
	if asJSON {
		return writeJSON(cmd, result)
	}
	render.Result(cmd.OutOrStdout(), result, wantsColour(cmd))
	return nil
}

// exitFor returns the error that gives a state its exit code.
func exitFor(state model.State) error {
	switch state {
	case model.Broken:
		return exitBroken
	case model.Unknown:
		return exitUnknown
	default:
		return nil
	}
}

// wantsColour reports whether results go to a terminal whose user has not opted out.
func wantsColour(cmd *cobra.Command) bool {
	file, ok := cmd.OutOrStdout().(*os.File)
	return ok && term.IsTerminal(int(file.Fd())) && os.Getenv("NO_COLOR") == "" && os.Getenv("TERM") != "dumb"
}
