package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newLinksCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "links [FILTER]",
		Short:      "Show each link's load, delay and loss",
		SuggestFor: []string{"ports", "topology"},
		Long: "Links lists the egress ports that the telemetry shows. With --node it adds each port's largest flows.\n" +
			"With a filter it counts only the traffic that matches.\n\n" + filterHelp,
		Example: `  hopsight links --sort loss --since 1h
  hopsight links --node leaf3`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(query.DefaultLimit)
	a.param("sort", "delay", "list first by `ORDER`: delay, loss, load or place")
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "links", func(l *query.Links) { render.Links(cmd.OutOrStdout(), l, wantsColour(cmd)) })
	}
	return cmd
}
