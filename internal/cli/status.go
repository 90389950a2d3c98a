package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newStatusCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "status [FILTER]",
		Short: "Say what is broken, and whether the telemetry can be trusted",
		Long: "Status gives each objective as met, broken or unknown, the incidents, and the health of the telemetry.\n" +
			"It exits 0 if nothing broke in the range, 1 if something did, 3 if something could not be judged, and 2 on\n" +
			"bad usage or no answer. A filter selects among the incidents.\n\n" + filterHelp,
		Example: `  hopsight status
  hopsight status --since 8h --server https://collector.example:8470 --token-file token
  hopsight status --read reports.pcap --config hopsight.yaml --json`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.connect(args); err != nil {
			return err
		}
		var status query.Status
		if err := a.Ask(cmd.Context(), "status", a.values(), &status); err != nil {
			return err
		}
		if !a.asJSON {
			render.Status(cmd.OutOrStdout(), &status, a.again(), wantsColour(cmd))
		} else if err := writeJSON(cmd, &status); err != nil {
			return err
		}
		return exitFor(status.State)
	}
	return cmd
}
