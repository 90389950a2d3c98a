package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newLinksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "links [FILTER]",
		Short: "Show each link's load, delay and loss, or its microbursts",
		Long: "Links lists the egress ports that the telemetry shows. With --node it adds each port's largest flows.\n" +
			"With a filter it counts only the traffic that matches.\n\n" + filterHelp,
		Example: `  hopsight links --sort loss --since 1h
  hopsight links --node leaf3
  hopsight links --bursts --node leaf6 --since 5m`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(query.DefaultLimit)
	a.param("sort", "delay", "list first by `ORDER`: delay, loss, load or place")
	bursts := cmd.Flags().Bool("bursts", false, "list short spells of queueing, which averages hide")
	cmd.MarkFlagsMutuallyExclusive("bursts", "sort")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		if *bursts {
			delete(a.params, "sort")
			return askAndShow(a, args, "bursts", func(b *query.Bursts) { render.Bursts(cmd.OutOrStdout(), b, wantsColour(cmd)) })
		}
		return askAndShow(a, args, "links", func(l *query.Links) { render.Links(cmd.OutOrStdout(), l, wantsColour(cmd)) })
	}
	return cmd
}
