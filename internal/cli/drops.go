package cli

import (
	"github.com/spf13/cobra"

	"github.com/hopsight/hopsight/internal/query"
	"github.com/hopsight/hopsight/internal/render"
)

func newDropsCommand() *cobra.Command {
	cmd := &cobra.Command{
		Use:   "drops [FILTER]",
		Short: "Show where packets are lost, and why",
		Long: "Drops lists lost packets by place and reason, and the loops. Each says whether a node reported it or hopsight\n" +
			"inferred it, and whether it is still going on.\n\n" + filterHelp,
		Example: `  hopsight drops --since 10m dst net 10.9.0.0/24
  hopsight drops --node leaf4 --json
  hopsight drops --read reports.pcap`,
	}
	a := newAsker(cmd)
	a.rangeFlags(recentOrAll)
	a.listFlags(20)
	cmd.RunE = func(cmd *cobra.Command, args []string) error {
		return askAndShow(a, args, "drops", func(d *query.Drops) { render.Drops(cmd.OutOrStdout(), d, wantsColour(cmd)) })
	}
	return cmd
}
