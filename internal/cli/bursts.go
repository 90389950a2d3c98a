package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newBurstsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:        "bursts [FILTER]",
		Short:      "Find the microbursts that averages hide",
		SuggestFor: []string{"microbursts", "queues"},
		Long: "Bursts lists the ports that queued for short spells: how often, how deep, and whom the traffic was for.\n" +
			"With a filter it looks only at the delay of the traffic that matches.\n\n" + filterHelp,
		Example: `  hopsight bursts --node leaf6 --since 5m
  hopsight bursts --read reports.pcap --config hopsight.yaml`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(20)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "bursts", func(b *query.Bursts) { render.Bursts(cmd.OutOrStdout(), b, wantsColour(cmd)) })
	}
	return cmd
}
