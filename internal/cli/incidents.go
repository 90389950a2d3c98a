package cli

import (
	"slices"

	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newIncidentsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "incidents [FILTER]",
		Short: "List the incidents",
		Long: "Incidents lists the newest incidents, the latest last. A filter keeps those that name a flow which matches, as\n" +
			"victim, culprit or bystander.\n\n" + filterHelp,
		Example: `  hopsight incidents --since 02:00 --until 03:00
  hopsight incidents --cause loop --open
  hopsight incidents --read reports.pcap --config hopsight.yaml host 10.1.2.3`,
	}
	a := newAsker(cmd)
	a.rangeFlags("all history")
	a.listFlags(query.DefaultLimit)
	a.param("slo", "", "only those that broke the objective `NAME`")
	a.param("cause", "", "only this `CAUSE`: contention, slow-hop, drop, blackhole, lossy-link, loop, path-change or unknown")
	open := cmd.Flags().Bool("open", false, "only those that are still going on")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if err := a.connect(args); err != nil {
			return err
		}
		params := a.values("order", "newest")
		if *open {
			params.Set("open", "true")
		}
		var found query.Incidents
		if err := a.Ask(cmd.Context(), "incidents", params, &found); err != nil {
			return err
		}
		slices.Reverse(found.Incidents)
		if a.asJSON {
			return writeJSON(cmd, &found)
		}
		render.Incidents(cmd.OutOrStdout(), &found, a.again(), wantsColour(cmd))
		return nil
	}
	return cmd
}
